"""One group of a resource, from a snapshot to the objects that should exist."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from plimsoll.api.record import Withdrawal
from plimsoll.errors import PlimsollError
from plimsoll.messages import reasons
from plimsoll.messages.plan import plan_of
from plimsoll.messages.refusal import refusal
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.groups import ReplicaGroup, Shape, with_outgoing
from plimsoll.rollout import notices, progress
from plimsoll.rollout.choice.last_good import last_good
from plimsoll.rollout.choice.target import Target, beside_what_runs, choose_target, is_edited, is_intruding
from plimsoll.rollout.endpoint.front import endpoint_objects, still_needs_router
from plimsoll.rollout.name_clash import NameClashError, clashes, without_clashes
from plimsoll.rollout.outcome import Notice, Outcome, reconciling, stalled
from plimsoll.rollout.scaling import learnt, scheduled
from plimsoll.rollout.scaling.at_zero import replicas_awake, with_sleep_costs
from plimsoll.rollout.scaling.replicas import gpu_ceiling
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps import bookings, canary, giving_way, withdrawal
from plimsoll.rollout.steps.placeholders import without_evictions
from plimsoll.rollout.steps.step import Step, next_step, within_quota
from plimsoll.rollout.tenancy import check_permitted, within_access
from plimsoll.workload import objects
from plimsoll.workload.endpoint.access import check_endpoint
from plimsoll.workload.observed import Workload
from plimsoll.workload.privileges import check_pool_privileges
from plimsoll.workload.request import ModelInput
from plimsoll.workload.templates import has_own_placement

UNTOUCHED = " Running pods are left unchanged."


def reconcile_group(snapshot: Snapshot) -> Outcome:
    """A change that cannot be had is frozen, and all else goes on."""
    outcome = _whatever_is_named(snapshot)
    if not (taken := clashes(snapshot, outcome)):
        return outcome
    return without_clashes(snapshot, _whatever_is_named(replace(snapshot, model=NameClashError(taken[0]))))


def _whatever_is_named(snapshot: Snapshot) -> Outcome:
    try:
        if snapshot.resource.is_paused:
            return Outcome(progress.while_paused(snapshot))
        if isinstance(snapshot.model, PlimsollError):
            raise snapshot.model
        if snapshot.model is None:
            state = reconciling("ResolvingModel", "reading the model's config from the Hub")
            return frozen(snapshot, Outcome(state))
        return _as_specified(snapshot, snapshot.model)
    except PlimsollError as error:
        state = stalled(error.reason, f"{error}.{UNTOUCHED}" if snapshot.workloads else str(error))
        return frozen(snapshot, Outcome(state, error=error))


def _as_specified(snapshot: Snapshot, model: ModelInput) -> Outcome:
    check_permitted(snapshot)
    if standing := withdrawal.standing_withdrawal(snapshot):
        return _withdrawn(snapshot, standing)
    if snapshot.blip_until and is_edited(snapshot, model):
        return frozen(snapshot, Outcome(progress.during_a_blip(), wake_at=snapshot.blip_until))
    target = choose_target(snapshot, model)
    if (chosen := target.decision.chosen) is None:
        refused, gives_back = refusal(target.decision), is_intruding(snapshot)
        state = stalled(
            refused.reason, refused.message + UNTOUCHED * bool(snapshot.workloads and not gives_back)
        )
        alternatives = reasons.alternatives(target.decision)
        blocked = Outcome(state, alternatives=alternatives, wants_room=True, decision=target.decision)
        return replace(blocked, kept={}, claims={}) if gives_back else frozen(snapshot, blocked)
    live = snapshot.workload_of(chosen.workload_id)
    failed = live and (canary.failure(snapshot, live) or withdrawal.new_withdrawal(snapshot, live))
    if failed := failed or canary.interruption(snapshot, chosen):
        outcome = _withdrawn(_at_what_serves(snapshot), failed)
        if outcome.plan_in_force:  # or no good spec is on record
            return replace(
                outcome, warnings=[Notice("Withdrawn", outcome.state.notice.message)] * (failed.tries == 1)
            )
    target, step = _with_step(snapshot, target, keep=False)
    outcome = _carrying_out(snapshot, target, step)
    return _held(snapshot, target, step, outcome) if outcome.is_held else outcome


def _at_what_serves(snapshot: Snapshot) -> Snapshot:
    """A group's count and layout were allotted to the change that failed, and are of no use without it."""
    if not (siblings := snapshot.siblings):
        return snapshot
    serving = len(snapshot.in_service(*snapshot.workloads))
    allotted = siblings.allotted._replace(replicas=serving, pool=None, layout=None)
    return replace(snapshot, siblings=replace(siblings, allotted=allotted))


def _with_step(snapshot: Snapshot, target: Target, *, keep: bool) -> tuple[Target, Step]:
    """A change that would have to wait, or stop the last replica, looks for room in any allowed pool."""
    chosen = _chosen(target)
    step = next_step(snapshot, chosen)
    has_begun = any(pod.node for pod in snapshot.pods_of(chosen.workload_id))
    may_look = step.hold and not (keep or snapshot.siblings or has_begun or snapshot.blip_until)
    if may_look and (elsewhere := beside_what_runs(snapshot, target)):
        target, chosen = elsewhere, _chosen(elsewhere)
        step = next_step(snapshot, chosen)
    if canary.trial_of(snapshot, chosen):
        step = canary.within_trial(snapshot, chosen, step)
    return target, within_access(snapshot, chosen, step)


def _chosen(target: Target) -> Candidate:
    assert target.decision.chosen
    return target.decision.chosen


def _carrying_out(
    snapshot: Snapshot, target: Target, step: Step, withdrawn: Withdrawal | None = None
) -> Outcome:
    resource, decision, chosen = snapshot.resource, target.decision, _chosen(target)
    assert target.identity
    if not snapshot.policy.allow_privileged:
        check_pool_privileges(resource.spec, chosen.pool, chosen.layout.nodes)
    step, newest = giving_way.giving_way(snapshot, chosen, step), snapshot.newest_record
    stays_until = newest.stays_until if newest and (newest.stays_until or 0) > snapshot.now else None
    if step.cannot_move and not stays_until:
        stays_until = snapshot.now + snapshot.policy.pool_avoid_seconds
    trial = canary.trial_of(snapshot, chosen)
    record = target.identity.record.model_copy(
        update={"served": step.served, "withdrawn": withdrawn, "stays_until": stays_until, "trial": trial}
    )
    record = withdrawal.remembering_service(snapshot, record, chosen.workload_id)
    awake = replicas_awake(chosen)
    gpus = awake * chosen.shape.whole_gpus
    is_over = not snapshot.siblings and awake > 1 and gpus > gpu_ceiling(snapshot) + 1e-9
    over = [progress.ceiling_words(snapshot, awake, gpus)] * is_over
    warnings = [*over, *notices.warnings(snapshot, target, chosen, record)]
    plan = plan_of(decision, chosen, image=record.image, model_source=record.model_source, warnings=warnings)
    plan = with_sleep_costs(plan, resource.spec, chosen)
    if floor := scheduled.floor_in(snapshot):
        plan = plan.model_copy(update={"schedule": scheduled.schedule_status(snapshot, floor)})
    state = progress.progress(snapshot, chosen, step)
    outcome = Outcome(
        canary.state_of(snapshot, chosen, trial, state) if trial else state,
        plan,
        declared_cost_per_hour=chosen.list_cost,
        alternatives=reasons.alternatives(decision),
        advice=[*learnt.plan_advice(decision, chosen), *notices.advice(snapshot, target, chosen, record)],
        decision=decision,
    )
    if is_over and snapshot.policy.holds_at_max_gpus:
        state = stalled("GPUCeiling", f"{over[0]}.{UNTOUCHED * bool(snapshot.workloads)}")
        return replace(outcome, state=state, is_held=True)
    live = snapshot.workload_of(chosen.workload_id)
    staying = [(each, count) for each in snapshot.workloads if (count := step.outgoing.get(each.workload_id))]
    is_unseeded = resource.spec.scaling.mode == "External" and resource.spec.replicas is None
    service, *beside_service = endpoint_objects(snapshot, keeps_router=still_needs_router(snapshot, chosen))
    claims, step = (
        bookings.claims(snapshot, chosen, step, is_refused=chosen.pool.name in record.out_of_stock),
        without_evictions(snapshot, chosen, step),
    )
    step, unadmitted = within_quota(snapshot, chosen, step), step
    placeholder_pods = step.placeholders * chosen.layout.nodes
    times = (
        target.setbacks.next_change(snapshot),
        snapshot.look_again_at,
        snapshot.blip_until,
        stays_until,
        canary.patience_ends(snapshot, trial) if trial else None,
        floor and floor.look_again_at,
        withdrawal.deadline(snapshot, live) if live else None,
    )
    moves, preemptions = giving_way.notices(snapshot, chosen, step)
    events = notices.events(snapshot, target, chosen, record, step, plan)
    return replace(
        outcome,
        plan_in_force=with_outgoing(plan, _outgoing_groups(snapshot, chosen, staying)),
        is_held=step.hold is not None,
        conditions=notices.conditions(snapshot, chosen, record),
        objects=[
            objects.workload(resource, record, target.identity.template, step.replicas),
            service,
            objects.disruption_budget(resource, _guarded_pods(snapshot, chosen, step, staying)),
            *beside_service,
            *(
                [objects.placeholder(resource, target.identity.template, placeholder_pods, snapshot.group)]
                if placeholder_pods
                else ()
            ),
        ],
        kept=withdrawal.fallbacks(snapshot, record, chosen.workload_id)
        | {each.name: count for each, count in staying},
        first_to_go=step.first_to_go,
        nominations=step.nominations,
        seed_replicas=record.followed_replicas if is_unseeded else None,
        events=moves if step.moving else [*events, *canary.events(snapshot, chosen, trial)],
        warnings=[*[notices.DOWNTIME] * step.downtime, *preemptions],
        downtime=step.downtime,
        claims=claims,
        # An autoscaler's refusal of a tenant's own requests says nothing of the pool.
        out_of_stock={} if has_own_placement(record.spec) else target.setbacks.out_of_stock,
        wants_room=outcome.state.kind == "Stalled"
        or chosen.room.present < chosen.wanted_replicas
        or step.replicas < unadmitted.replicas
        or bool(staying),
        wake_at=snapshot.soonest(*times),
    )


def _outgoing_groups(
    snapshot: Snapshot, chosen: Candidate, staying: Sequence[tuple[Workload, int]]
) -> list[ReplicaGroup]:
    """Replicas that the plan does not count. Those of its own shape stand in for its own."""
    groups = [
        ReplicaGroup(Shape.of_record(each.record, snapshot.view.pools), count)
        for each, count in staying
        if each.record
    ]
    surplus = sum(each.replicas for each in groups if each.shape.is_like(chosen.shape)) - chosen.room.replicas
    others = [each for each in groups if not each.shape.is_like(chosen.shape)]
    return [*others, ReplicaGroup(chosen.shape, surplus)] if surplus > 0 else others


def _guarded_pods(
    snapshot: Snapshot, chosen: Candidate, step: Step, staying: Sequence[tuple[Workload, int]]
) -> int:
    """A lone replica's pods, with its replacement's workers: they count as ready before it serves."""
    if (
        max([step.replicas, *(count for _, count in staying)]) != 1
        or snapshot.resource.spec.rollout.allow_downtime
    ):
        return 0
    sizes = [chosen.layout.nodes * step.replicas, *(each.pods_per_replica for each, _ in staying)]
    return 1 + sum(size - 1 for size in sizes if size)


def _held(snapshot: Snapshot, target: Target, step: Step, outcome: Outcome) -> Outcome:
    """Until a change has begun to serve, the last good spec keeps all the scaling."""
    workload_id = _chosen(target).workload_id
    if not outcome.objects:
        return frozen(snapshot, outcome)
    if snapshot.blip_until or any(pod.is_in_service for pod in snapshot.pods_of(workload_id)):
        return outcome
    blocked = replace(outcome, events=outcome.events if step.replicas else ())
    earlier = frozen(snapshot, blocked, besides=workload_id)
    if earlier.objects is blocked.objects or not step.replicas:
        return earlier
    assert outcome.claims
    return replace(
        earlier,
        objects=[outcome.objects[0], *earlier.objects],
        kept={
            name: count
            for name, count in (earlier.kept or {}).items()
            if name != outcome.objects[0]["metadata"]["name"]
        },
        claims={**(earlier.claims or {}), workload_id: outcome.claims[workload_id]},
    )


def _withdrawn(snapshot: Snapshot, record: Withdrawal) -> Outcome:
    until, failed = withdrawal.lingers_until(snapshot, record), snapshot.workload_of(record.workload_id)
    wake_at = snapshot.soonest(until, record.retry_at)
    blocked = Outcome(progress.withdrawn(snapshot, record), is_held=True, wake_at=wake_at)
    outcome = frozen(snapshot, blocked, besides=record.workload_id, withdrawn=record)
    if not (failed and outcome.plan_in_force and outcome.kept is not None and snapshot.now < until):
        return outcome
    serving = len(snapshot.in_service(*snapshot.workloads))
    is_spare = (
        serving >= outcome.plan_in_force.groups[0].replicas and not outcome.plan_in_force.missing_replicas
    )
    return replace(outcome, kept={**outcome.kept, failed.name: 1}) if is_spare else outcome


def frozen(
    snapshot: Snapshot, blocked: Outcome, *, besides: str | None = None, withdrawn: Withdrawal | None = None
) -> Outcome:
    """`blocked` says why the spec is not carried out. What exists then comes from the last good one."""
    for earlier in last_good(snapshot, besides):
        with suppress(PlimsollError):
            if going_on := _going_on(snapshot, earlier, withdrawn, is_instead=besides is not None):
                return replace(
                    going_on,
                    state=progress.more_urgent(blocked.state, going_on.state),
                    plan=blocked.plan,
                    is_held=blocked.is_held,
                    declared_cost_per_hour=blocked.declared_cost_per_hour,
                    error=blocked.error,
                    alternatives=blocked.alternatives,
                    events=[*blocked.events, *going_on.events],
                    wants_room=blocked.wants_room or going_on.wants_room,
                    wake_at=min(filter(None, (blocked.wake_at, going_on.wake_at)), default=None),
                    decision=blocked.decision,
                )
    if snapshot.workloads and not blocked.objects:
        with suppress(PlimsollError):
            check_endpoint(snapshot.resource.spec)
            return replace(blocked, objects=list(endpoint_objects(snapshot)))
    return blocked


def _going_on(
    snapshot: Snapshot, earlier: Snapshot, withdrawn: Withdrawal | None, *, is_instead: bool
) -> Outcome | None:
    assert isinstance(earlier.model, ModelInput)
    check_permitted(earlier)
    # Left to move, the same spec would only arrive at the same change again.
    keep = is_instead and withdrawal.attempt(earlier) == withdrawal.attempt(snapshot)
    target = choose_target(earlier, earlier.model, keep=keep)
    if target.decision.chosen is None:
        return None
    outcome = _carrying_out(earlier, *_with_step(earlier, target, keep=keep), withdrawn)
    return outcome if outcome.objects else None
