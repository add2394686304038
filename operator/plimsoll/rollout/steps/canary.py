"""A trial of new pods on a share of the traffic. The old ones stay at full strength until it is promoted."""

from contextlib import suppress
from dataclasses import replace

from plimsoll.api.names import PROMOTE_ANNOTATION, WITHDRAW_ANNOTATION
from plimsoll.api.record import Trial, Withdrawal
from plimsoll.api.units import parse_duration_seconds
from plimsoll.cluster.holds import Way
from plimsoll.errors import PlimsollError
from plimsoll.messages.figures import counted
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.choice import sticky
from plimsoll.rollout.choice.last_good import last_good
from plimsoll.rollout.choice.target import choose_target
from plimsoll.rollout.outcome import Notice, State, reconciling, stalled
from plimsoll.rollout.snapshot import CanaryVerdict, Snapshot
from plimsoll.rollout.steps import withdrawal
from plimsoll.rollout.steps.step import Step
from plimsoll.workload.observed import Workload
from plimsoll.workload.request import ModelInput

_PATIENCE = 6  # durations, after which somebody should look
_BY_HAND = f"set the annotation {PROMOTE_ANNOTATION} or {WITHDRAW_ANNOTATION} to a new value"


def _recorded(workload: Workload | None) -> Trial | None:
    return workload.record.trial if workload and workload.record else None


def _baseline(snapshot: Snapshot, chosen: Candidate) -> list[Workload]:
    """The other workloads that run, less earlier canaries. The loss of their pods ends no trial."""
    has_begun = bool(_recorded(snapshot.workload_of(chosen.workload_id)))
    return [
        each
        for each in snapshot.workloads
        if each.workload_id != chosen.workload_id
        and not _recorded(each)
        and (_has_a_node(snapshot, each) or (has_begun and each.replicas))
    ]


def _has_a_node(snapshot: Snapshot, workload: Workload) -> bool:
    return any(pod.node in snapshot.view.ledger.nodes for pod in snapshot.pods_of(workload.workload_id))


def _verdict(snapshot: Snapshot, trial: Trial) -> CanaryVerdict | None:
    return snapshot.canary if snapshot.canary and snapshot.canary.since == trial.since else None


def trial_of(snapshot: Snapshot, chosen: Candidate) -> Trial | None:
    """The one that begins or goes on. Moves that Plimsoll starts by itself have none."""
    resource, baseline = snapshot.resource, _baseline(snapshot, chosen)
    settings = resource.spec.rollout.canary
    if not (settings and baseline and chosen.wanted_replicas) or snapshot.policy.skips_to_the_end:
        return None
    live = snapshot.workload_of(chosen.workload_id)
    if live and (trial := _recorded(live)):
        verdict = _verdict(snapshot, trial)
        has_passed = verdict and verdict.has_passed and settings.promotion == "Automatic"
        return None if has_passed or resource.promote not in (None, trial.promote) else trial
    asked = sticky.spec_hash(resource), resource.replan
    is_known = any(
        each.record and (each.record.spec_hash, each.record.replan) == asked and not _recorded(each)
        for each in snapshot.workloads
    )
    is_proven = snapshot.siblings is not None and snapshot.siblings.serve_this_spec
    if live or is_known or is_proven or not snapshot.in_service(*baseline):
        return None
    return Trial(since=snapshot.now, promote=resource.promote, withdraw=resource.withdraw)


def _size(snapshot: Snapshot, chosen: Candidate) -> int:
    settings = snapshot.resource.spec.rollout.canary
    assert settings
    return max(1, round(chosen.wanted_replicas * settings.percent / (100 - settings.percent)))


def within_trial(snapshot: Snapshot, chosen: Candidate, step: Step) -> Step:
    """Only the first canary may take an old replica's GPUs, so a withdrawal is at most that one short."""
    size, baseline = _size(snapshot, chosen), _baseline(snapshot, chosen)
    pods = snapshot.pods_of(chosen.workload_id)
    if not any(pod.is_in_service for pod in pods):
        outgoing = {each.workload_id: step.outgoing.get(each.workload_id, 0) for each in baseline}
        outgoing |= {each.workload_id: each.replicas for each in baseline if not _has_a_node(snapshot, each)}
        return replace(step, replicas=min(step.replicas, 1), outgoing=outgoing, is_trial=True)
    outgoing = {each.workload_id: each.replicas for each in baseline}
    if len(baseline) == 1:
        outgoing[baseline[0].workload_id] = _scaled(snapshot, chosen, baseline[0])
    is_settled = all(len(snapshot.pods_of(key)) == count for key, count in outgoing.items())
    room = chosen.room_query.room_beside_others(size).replicas if is_settled else 0
    return Step(min(size, max(room, len(pods))), outgoing, step.is_edit, served=step.served, is_trial=True)


def _scaled(snapshot: Snapshot, chosen: Candidate, old: Workload) -> int:
    """The old pods take all scaling, in their own shape."""
    others = [each for each in snapshot.workloads if each is old or each.workload_id == chosen.workload_id]
    for earlier in last_good(replace(snapshot, workloads=others), chosen.workload_id):
        assert isinstance(earlier.model, ModelInput)
        with suppress(PlimsollError):
            kept = choose_target(earlier, earlier.model, keep=True).decision.chosen
            if kept and kept.workload_id == old.workload_id:
                wanted = kept.wanted_replicas
                return max(min(old.replicas, wanted), kept.room_query.room_beside_others(wanted).replicas)
    return old.replicas


def failure(snapshot: Snapshot, live: Workload) -> Withdrawal | None:
    """Of a canary, by hand, by a crash or by the comparison."""
    others = (each for each in snapshot.workloads if each is not live)
    trial = _recorded(live)
    if not (trial and snapshot.resource.spec.rollout.canary and snapshot.in_service(*others)):
        return None
    verdict = _verdict(snapshot, trial)
    replicas = snapshot.pods_of(live.workload_id)
    crashed = [pod.name for each in replicas for pod in each.pods if pod.restarts]
    if snapshot.resource.withdraw not in (None, trial.withdraw):
        notice = Notice("CanaryWithdrawn", f"The annotation {WITHDRAW_ANNOTATION} stopped the canary.")
    elif snapshot.resource.promote not in (None, trial.promote):
        return None
    elif verdict and not verdict.has_passed:
        notice = Notice("CanaryFailed", f"The canary failed: {verdict.evidence}.")
    elif crashed and any(each.is_in_service for each in replicas):
        notice = Notice("CanaryFailed", f"The canary failed: pod {crashed[0]} has restarted. Read its log.")
    else:
        return None
    return _withdrawal(snapshot, live, notice)


def interruption(snapshot: Snapshot, chosen: Candidate) -> Withdrawal | None:
    """With the old pods gone for want of room, the untried change would be all that comes back."""
    live, record = snapshot.planned[-1] if snapshot.planned else (None, None)
    resource = snapshot.resource
    if not (live and record and (trial := record.trial) and resource.spec.rollout.canary):
        return None
    is_the_same = (record.spec_hash, record.replan) == (sticky.spec_hash(resource), resource.replan)
    if not is_the_same or resource.promote not in (None, trial.promote) or snapshot.blip_until:
        return None
    old, ledger = [each for each in snapshot.workloads if not _recorded(each)], snapshot.view.ledger
    replicas = [pod for each in old for pod in snapshot.pods_of(each.workload_id)]
    preempted = ledger.displaced(snapshot.owner, Way.PREEMPTING)
    staying = [each for each in replicas if not any(pod.uid in preempted for pod in each.pods)]
    if not old or any(pod.node in ledger.nodes for pod in staying):
        return None
    is_moving = chosen.workload_id != live.workload_id
    if not (is_moving or len(staying) < len(replicas) or any(pod.lacks_room for pod in replicas)):
        return None  # their replacements are on the way
    message = "The canary was stopped, as the pods that it is compared with have lost their GPUs."
    return _withdrawal(snapshot, live, Notice("CanaryWithdrawn", message))


def _withdrawal(snapshot: Snapshot, live: Workload, notice: Notice) -> Withdrawal:
    return Withdrawal(
        attempt=withdrawal.attempt(snapshot),
        workload_id=live.workload_id,
        reason=notice.reason,
        message=notice.message,
        since=snapshot.now,
        was_canary=True,
    )


def patience_ends(snapshot: Snapshot, trial: Trial) -> float:
    """When a trial that has no verdict yet asks for attention."""
    settings = snapshot.resource.spec.rollout.canary
    assert settings
    return trial.since + _PATIENCE * parse_duration_seconds(settings.duration)


def state_of(snapshot: Snapshot, chosen: Candidate, trial: Trial, otherwise: State) -> State:
    """`otherwise` says why no canary serves yet."""
    settings, serving = snapshot.resource.spec.rollout.canary, snapshot.in_service(*snapshot.workloads)
    if not (settings and (canaries := sum(pod.workload_id == chosen.workload_id for pod in serving))):
        return otherwise
    share = f"The canary has {canaries} of the {counted(len(serving), 'serving replica')}"
    if _verdict(snapshot, trial):
        return reconciling("AwaitingPromotion", f"{share}, and has passed: {_BY_HAND}.")
    needs = f"{settings.duration} and {settings.min_requests:,} requests at a load similar to the old pods'"
    if snapshot.now >= patience_ends(snapshot, trial):
        why = "it has had too little traffic, its metrics are missing, or it is too near a limit to tell"
        return stalled(
            "CanaryUndecided", f"{share}, and there is no result after {needs}: {why}. Wait, or {_BY_HAND}."
        )
    return reconciling("Canary", f"{share}. It is judged after {needs}; to decide sooner, {_BY_HAND}.")


def events(snapshot: Snapshot, chosen: Candidate, trial: Trial | None) -> list[Notice]:
    """When a trial begins, and when it is promoted."""
    before = _recorded(snapshot.workload_of(chosen.workload_id))
    if trial and not before:
        return [
            Notice("Canary", f"The change is tried on {counted(_size(snapshot, chosen), 'replica')} first.")
        ]
    if trial or not before:
        return []
    verdict = _verdict(snapshot, before)
    why = (
        f"passed: {verdict.evidence}"
        if verdict and verdict.has_passed
        else ("was promoted before its test had a result")
    )
    return [Notice("Promoted", f"The canary {why}. The change goes to all replicas.")]
