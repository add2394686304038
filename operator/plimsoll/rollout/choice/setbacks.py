"""What has gone wrong for a running plan, and when that reopens it."""

from dataclasses import dataclass, field, replace
from typing import Literal

from plimsoll.api.record import Failure, PlanRecord, Strike, Wait
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.diagnosis import waits_for_claim
from plimsoll.rollout.outcome import Notice
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.sizing.rejection import Verdict
from plimsoll.workload.observed import Workload

WANT_OF_ROOM = ("NoRoom", "OutOfStock")  # of the causes
_MAX_MEMORY_MOVES = 3


@dataclass(frozen=True, slots=True)
class Setbacks:
    """What has gone wrong for a resource. `cause` is set when that reopens its plan."""

    failures: tuple[Failure, ...] = ()
    out_of_stock: dict[str, float] = field(default_factory=dict)
    short_since: float | None = None
    waiting_for: Wait | None = None
    strikes: tuple[Strike, ...] = ()
    cause: Notice | None = None

    @property
    def suspect_nodes(self) -> list[str]:
        """Those on which a shape failed that has failed nowhere else."""
        condemned = max(
            (each.memory_bytes for each in self.failures if each.cause == "OutOfMemory"), default=0
        )
        return sorted(each.node for each in self.strikes if each.memory_bytes > condemned)

    def next_change(self, snapshot: Snapshot) -> float | None:
        """When a wait or an avoidance next runs out."""
        times = [*self.out_of_stock.values(), *(failure.until for failure in self.failures if failure.until)]
        if self.short_since is not None:
            times.append(self.short_since + snapshot.policy.node_wait_seconds)
            times += [self.short_since + snapshot.policy.answer_seconds] * bool(snapshot.refused_pods)
        return min((time for time in times if time > snapshot.now), default=None)


def inherited(snapshot: Snapshot) -> Setbacks:
    """What the plan's other groups have learnt, which must outlast any one of them."""
    siblings = snapshot.siblings
    return Setbacks(siblings.failures, dict(siblings.out_of_stock)) if siblings else Setbacks()


def remembered(snapshot: Snapshot, record: PlanRecord, *, resized: bool) -> Setbacks:
    """The recorded setbacks that still count."""
    others = inherited(snapshot)
    failures = [*record.failures, *(each for each in others.failures if each not in record.failures)]
    out_of_stock = record.out_of_stock | others.out_of_stock
    return Setbacks(
        tuple(each for each in failures if (each.until > snapshot.now if each.until else not resized)),
        {pool: until for pool, until in out_of_stock.items() if until > snapshot.now},
        record.short_since,
        record.waiting_for,
        () if resized else tuple(record.strikes),
    )


def after_crashes(setbacks: Setbacks, snapshot: Snapshot, workload: Workload, current: Candidate) -> Setbacks:
    """A pod that dies of sizing makes its node suspect. Two nodes rule out all shapes of no more memory."""
    troubles = [pair for pair in snapshot.troubles(workload.workload_id) if pair[1].of_sizing]
    known = [each.memory_bytes for each in setbacks.failures if each.cause == "OutOfMemory"]
    if not troubles or snapshot.in_service(workload):
        return setbacks
    cause = Notice(troubles[0][1].reason, troubles[0][1].message)
    if current.memory_bytes <= max(known, default=0):
        return replace(setbacks, cause=cause)
    if len(known) >= _MAX_MEMORY_MOVES:
        return setbacks
    largest = {each.node: each.memory_bytes for each in setbacks.strikes}
    largest |= {
        pod.node: max(current.memory_bytes, largest.get(pod.node, 0)) for pod, _ in troubles if pod.node
    }
    strikes = tuple(Strike(node=node, memory_bytes=size) for node, size in sorted(largest.items()))
    setbacks = replace(setbacks, strikes=strikes, cause=cause)
    if len(largest) < 2 or (proven := sorted(largest.values())[-2]) <= max(known, default=0):
        return setbacks
    failure = _failure("OutOfMemory", current, None).model_copy(update={"memory_bytes": proven})
    return replace(setbacks, failures=(*setbacks.failures, failure))


def after_waiting(setbacks: Setbacks, snapshot: Snapshot, workload: Workload, current: Candidate) -> Setbacks:
    """One group of several does not move for want of room: another makes up for it."""
    found = _after_waiting(setbacks, snapshot, workload, current)
    is_covered = snapshot.siblings and found.cause and found.cause.reason in WANT_OF_ROOM
    return replace(found, cause=None) if is_covered else found


def _after_waiting(
    setbacks: Setbacks, snapshot: Snapshot, workload: Workload, current: Candidate
) -> Setbacks:
    """Replicas without a node reopen the plan: after a wait, or at once when waiting protects nothing."""
    pods = snapshot.pods_of(workload.workload_id)
    pending = (pod for pod in pods if not pod.node and not pod.nominated_node)
    unschedulable = [pod for pod in pending if pod.unschedulable is not None]
    if any(map(waits_for_claim, unschedulable)):  # an autoscaler refuses these too, whatever its stock
        return replace(setbacks, short_since=None, waiting_for=None)
    # Pods that were never made ask no autoscaler for a node, so their wait says nothing of the pool.
    is_stopped = (
        workload.creation_failure
        or any(pod.is_gated for pod in pods)
        or not current.pool.admits(snapshot.resource.namespace)
    )
    if (is_stopped or current.room.present >= current.wanted_replicas) and not unschedulable:
        return replace(setbacks, short_since=None, waiting_for=None)
    now, policy = snapshot.now, snapshot.policy
    # Time spent waiting for one thing is not held against the next: an autoscaler that has only now
    # been asked, or a scheduler that has only now been given room.
    wait, since = _waiting_for(snapshot, workload, current), setbacks.short_since
    since = now if since is None or wait != setbacks.waiting_for else since
    waited = now - since >= policy.node_wait_seconds
    setbacks = replace(setbacks, short_since=since, waiting_for=wait)
    pool, avoid_until = current.pool, now + policy.pool_avoid_seconds
    # Another autoscaler may answer a moment later, and a booting node is on its way whatever was said.
    asking = {*snapshot.placeholders, *(pod.name for each in unschedulable for pod in each.pods)}
    is_refused = (
        not asking.isdisjoint(snapshot.refused_pods)
        and now - since >= policy.answer_seconds
        and not any(node.is_starting for node in snapshot.view.ledger.selected_nodes(pool.membership))
    )
    if wait == "Nodes" and (waited or is_refused):
        cause = Notice("OutOfStock", f"the node autoscaler supplied no node in pool {pool.name}")
        out_of_stock = setbacks.out_of_stock | {pool.name: avoid_until}
        return replace(setbacks, out_of_stock=out_of_stock, short_since=now, waiting_for="Room", cause=cause)
    if current.room.replicas < current.wanted_replicas:
        has_no_node = not any(pod.node in snapshot.view.ledger.nodes for pod in pods)
        is_established = workload.has_completed and len(snapshot.workloads) == 1
        if waited or has_no_node or not is_established or not current.room_query.may_grow:
            return replace(
                setbacks, cause=Notice("NoRoom", f"pool {pool.name} has no room for all its replicas")
            )
    elif wait == "Scheduler" and waited:
        cause = Notice("Unschedulable", f"the scheduler would not place its pods in pool {pool.name}")
        if current.sizing.verdict is not Verdict.FAILED_BEFORE:
            failures = (*setbacks.failures, _failure("Unschedulable", current, avoid_until))
            setbacks = replace(setbacks, failures=failures)
        return replace(setbacks, cause=cause)
    return setbacks


def _waiting_for(snapshot: Snapshot, workload: Workload, current: Candidate) -> Wait:
    wanted, room, is_rollout = current.wanted_replicas, current.room, len(snapshot.workloads) > 1
    if is_rollout:
        wanted = min(wanted, max(1, workload.replicas + bool(snapshot.placeholders)))
        room = current.room_query.room_beside_others(wanted)
    if room.replicas > room.present:
        return "Nodes"
    if room.replicas < wanted:
        return "Room"
    # A rollout that has replicas serving is not undone for one more.
    return "Surge" if is_rollout and snapshot.in_service(workload) else "Scheduler"


def _failure(
    cause: Literal["OutOfMemory", "Unschedulable"], current: Candidate, until: float | None
) -> Failure:
    return Failure(
        cause=cause,
        pool=current.pool.name,
        gpus=current.gpus,
        memory_bytes=current.memory_bytes,
        data_parallel=current.layout.data_parallel if current.layout.data_parallel > 1 else None,
        until=until,
    )
