"""`scaling.minReplicas: 0`: when a model sleeps and wakes, and what its wakers and its status are told.

Awake → FallingAsleep (the wakers take the Service, and pass requests on) → Asleep (no replicas) → Waking.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.status import SleepPhase, SleepStatus, stored_phase
from plimsoll.api.units import parse_duration_seconds, timestamp
from plimsoll.errors import PlimsollError
from plimsoll.messages import sleep as words
from plimsoll.rollout.endpoint.front import is_unguarded
from plimsoll.rollout.outcome import Notice, Outcome, State, reconciling
from plimsoll.rollout.scaling.scheduled import floor_in
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.withdrawal import failure_of
from plimsoll.waker.protocol import Briefing
from plimsoll.workload.endpoint import proxy, waker
from plimsoll.workload.endpoint.access import has_own_key
from plimsoll.workload.endpoint.helpers import Helper
from plimsoll.workload.observed import unix_time

SETTLE_SECONDS = 3  # for a new selector to reach every node; a stopping replica serves for longer still
UNHEARD_SECONDS = 120  # after which wakers that do not answer are no blip
_ON_THE_WAY = ("Moving", "RollingOut", "Scaling", "Starting")


@dataclass(frozen=True, slots=True)
class Signs:
    """What the scrapes and the wakers say. Times are Unix times."""

    idle_seconds: float = 0.0  # for which every replica is proven to have had no request
    scraped_at: float = 0.0
    called_at: float | None = None  # when a waker last had a request in hand
    unheard_since: float | None = None  # None: there is a ready waker, and each of them answers


def _spec(snapshot: Snapshot) -> InferenceDeploymentSpec | None:
    resource = snapshot.resource_in_force
    return resource.spec if resource.is_valid else None


def _since(snapshot: Snapshot) -> float:
    return unix_time((snapshot.resource.status.get("sleep") or {}).get("since")) or 0.0


def advanced(snapshot: Snapshot, signs: Signs) -> Snapshot:
    """In its next phase. `snapshot.sleep` is the one in status."""
    if snapshot.resource.is_paused or (spec := _spec(snapshot)) is None:
        return snapshot
    phase = _next_phase(snapshot, spec, signs)
    return snapshot if phase == snapshot.sleep else replace(snapshot, sleep=phase)


def _next_phase(snapshot: Snapshot, spec: InferenceDeploymentSpec, signs: Signs) -> SleepPhase | None:
    before, is_behind_wakers = snapshot.sleep, snapshot.front is Helper.WAKER
    if not snapshot.policy.waker_image or not (waker.sleeps(spec) or is_behind_wakers):
        return None
    if is_unguarded(snapshot, Helper.WAKER):
        return "Awake"
    runs = any(each.replicas for each in snapshot.workloads)
    serves = runs and any(pod.serves for pod in snapshot.pods)
    if not waker.sleeps(spec):  # any more: what the wakers hold must still be answered
        is_stopped = spec.replicas == 0 and not spec.leaves_count_to_us
        return None if is_stopped else "Awake" if serves else "Waking"
    if before is None and is_behind_wakers:  # status was lost
        before = "Waking" if runs else "Asleep"
    window_seconds = parse_duration_seconds(spec.scaling.scale_down_after)
    floor = floor_in(replace(snapshot, resource=snapshot.resource_in_force))
    is_called = signs.called_at is not None and snapshot.now - signs.called_at < window_seconds
    is_scheduled = bool(floor and floor.replicas)
    may_sleep = not (is_called or is_scheduled) and signs.unheard_since is None
    if before == "Asleep" or (before == "FallingAsleep" and not runs):
        is_new = is_called and (signs.called_at or 0) >= _since(snapshot)
        return "Waking" if is_new or is_scheduled or _wakers_are_lost(snapshot, signs) else "Asleep"
    if before == "Waking" or (before == "FallingAsleep" and not serves):
        return _while_waking(snapshot, may_sleep=may_sleep, serves=serves)
    if not (may_sleep and serves and signs.idle_seconds >= window_seconds) or _is_changing(snapshot):
        return "Awake"
    # A request may have reached a replica after the last scrape, and before the Service let go of it.
    # A router's kept-alive connections must be gone too, as it could answer nothing on them.
    routed = proxy.LET_GO_SECONDS + proxy.IDLE_SECONDS if Helper.ROUTER in snapshot.helpers else 0
    is_proven = (
        signs.idle_seconds >= window_seconds + SETTLE_SECONDS
        and signs.scraped_at >= _since(snapshot) + SETTLE_SECONDS + routed
    )
    return "Asleep" if before == "FallingAsleep" and is_behind_wakers and is_proven else "FallingAsleep"


def _while_waking(snapshot: Snapshot, *, may_sleep: bool, serves: bool) -> SleepPhase:
    """One that has GPUs goes on, so that a failure stays in sight. One that has none can give up."""
    if serves:  # at first, that may be a replica which is about to stop
        return "Awake" if snapshot.now >= _since(snapshot) + SETTLE_SECONDS else "Waking"
    is_placed = any(pod.node for each in snapshot.pods if not each.terminating for pod in each.pods)
    return "Asleep" if may_sleep and not is_placed else "Waking"


def _is_changing(snapshot: Snapshot) -> bool:
    """An unready replica may be busy. And at zero, an untried change would replace the good one."""
    is_on_trial = any(record.trial for _, record in snapshot.planned)
    return is_on_trial or any(pod.node and not pod.ready and not pod.terminating for pod in snapshot.pods)


def _wakers_are_lost(snapshot: Snapshot, signs: Signs) -> bool:
    return signs.unheard_since is not None and snapshot.now - signs.unheard_since >= UNHEARD_SECONDS


def with_sleep_reported(snapshot: Snapshot, outcome: Outcome, signs: Signs) -> Outcome:
    """With its state in these terms, the wakers' briefing, and when to look again."""
    spec = _spec(snapshot)
    if spec is None or not (snapshot.sleep or snapshot.wakers or waker.asks_to_sleep(spec)):
        return outcome
    briefing = _briefing(snapshot, spec, outcome).to_json()
    stale = (pod.name for pod in snapshot.wakers if pod.briefing != briefing)
    outcome = replace(outcome, briefings=dict.fromkeys(stale, briefing))
    if snapshot.resource.is_paused:
        return outcome
    window_seconds = parse_duration_seconds(spec.scaling.scale_down_after)
    since = _since(snapshot) if stored_phase(snapshot.resource.status) == snapshot.sleep else snapshot.now
    times = [outcome.wake_at, signs.unheard_since and signs.unheard_since + UNHEARD_SECONDS]
    if snapshot.sleep == "Waking":
        times += [since + SETTLE_SECONDS, signs.called_at and signs.called_at + window_seconds]
    blocked = _why_never(snapshot, spec, signs)
    return replace(
        outcome,
        state=_state(snapshot, outcome.state),
        conditions={**outcome.conditions, **({"SleepBlocked": blocked} if blocked else {})},
        wake_at=snapshot.soonest(*times),
    )


def _state(snapshot: Snapshot, state: State) -> State:
    is_plain = state.kind == "Ready" or (state.kind == "Reconciling" and state.notice.reason in _ON_THE_WAY)
    if snapshot.sleep == "Asleep" and is_plain:
        return State("Ready", Notice("Asleep", words.ASLEEP))
    if snapshot.sleep == "Waking" and state.notice.reason in ("Starting", "Moving"):
        return reconciling("Waking", state.notice.message)
    return state


def _why_never(snapshot: Snapshot, spec: InferenceDeploymentSpec, signs: Signs) -> Notice | None:
    if not waker.asks_to_sleep(spec):
        return None
    if has_own_key(spec):
        return Notice("OwnAPIKey", words.OWN_KEY)
    if not snapshot.policy.waker_image:
        return Notice("NoWakerImage", words.NO_IMAGE)
    if snapshot.workloads and _wakers_are_lost(snapshot, signs):
        return Notice("WakerUnreachable", words.unreachable(*snapshot.resource.key))
    return None


def _briefing(snapshot: Snapshot, spec: InferenceDeploymentSpec, outcome: Outcome) -> Briefing:
    servers = sorted(pod.address for pod in snapshot.pods if pod.serves and pod.address)
    record, adapters = snapshot.newest_record, [each.name for each in spec.model.adapters]
    if record and record.spec:  # and not an edit that was refused
        with suppress(PlimsollError):
            spec = replace(snapshot.resource, raw_spec=record.spec).spec
    reason = _why_waiting_is_useless(snapshot, outcome)
    return Briefing(
        () if snapshot.sleep == "Asleep" else tuple(servers),
        (*(spec.model.served_names or [spec.model.id]), *(adapters if record and record.adapters else ())),
        record.max_context if record else None,
        waker.allowed_origins(spec),
        words.for_callers(reason) if reason and not servers else None,
    )


def _why_waiting_is_useless(snapshot: Snapshot, outcome: Outcome) -> str | None:
    """A refused edit stalls the resource, and does not keep the last good spec from waking."""
    if snapshot.resource.is_paused:
        return None if any(each.replicas for each in snapshot.workloads) else "Paused"
    if snapshot.sleep != "Waking" or outcome.state.kind != "Stalled":
        return None
    if not (plan := outcome.plan_in_force):
        return outcome.state.notice.reason
    if not plan.replicas:
        return "NoRoom"
    failures = []
    for workload in (each for each in snapshot.workloads if each.replicas):
        troubled = len(snapshot.troubles(workload.workload_id))
        if 0 < troubled < len(snapshot.pods_of(workload.workload_id)):
            return None
        failures.append(failure_of(snapshot, workload))
    return failures[0].reason if failures and failures[0] and all(failures) else None


def sleep_status(snapshot: Snapshot) -> Object:
    """Its part of status."""
    if snapshot.sleep is None:
        return {}
    if snapshot.sleep == stored_phase(snapshot.resource.status):
        return {"sleep": snapshot.resource.status["sleep"]}
    return {"sleep": SleepStatus(phase=snapshot.sleep, since=timestamp(snapshot.now)).to_object()}
