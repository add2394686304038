"""What a running plan remembers, and when it is reopened."""

from dataclasses import dataclass, field, replace
from typing import Literal

from plimsoll.api.hashing import short_hash
from plimsoll.api.record import Failure, PlanRecord, Wait
from plimsoll.api.resource import Resource
from plimsoll.cluster.pools import Pool, pool_from_spec
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.request import PlanRequest, Running
from plimsoll.planning.sizing import Layout
from plimsoll.rollout.diagnosis import waits_for_claim
from plimsoll.rollout.snapshot import Notice, Snapshot
from plimsoll.sizing.rejection import Verdict
from plimsoll.workload.observed import Workload

_MAX_MEMORY_MOVES = 3
_NOT_PLANNED_FROM = ("replicas", "scaling", "paused", "rollout", "endpoint")


def spec_hash(resource: Resource) -> str:
    """Of the spec as written, so that a later release's new defaults do not look like an edit."""
    written = resource.spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    return short_hash({key: value for key, value in written.items() if key not in _NOT_PLANNED_FROM})


def sizing_hash(resource: Resource, request: PlanRequest, model_hash: str, image: str) -> str:
    """Of all that vLLM's memory depends on, the shape aside."""
    spec = resource.spec
    return short_hash(
        model_hash,
        spec.model.task,
        spec.engine.args,
        spec.engine.version,
        image,
        request.demand.engine.max_context,
    )


def incumbent(snapshot: Snapshot, *, edited: bool) -> tuple[Workload, PlanRecord]:
    """The workload to hold on to: the last one planned or, after an edit, the one that serves most."""

    def order(pair: tuple[Workload, PlanRecord]) -> tuple[int, int]:
        serving = sum(pod.ready for pod in snapshot.pods_of(pair[0].workload_id)) if edited else 0
        return serving, pair[1].sequence

    return max(((each, each.record) for each in snapshot.workloads if each.record), key=order)


def _todays_pool(snapshot: Snapshot, workload: Workload, recorded: Pool) -> Pool | None:
    """The pool that the workload runs in, under whatever name it has now."""
    alike = [pool for pool in snapshot.view.pools if pool.gpu.name == recorded.gpu.name]
    nodes = snapshot.view.ledger.nodes
    labels = [nodes[pod.node].labels for pod in snapshot.pods_of(workload.workload_id) if pod.node in nodes]
    matches = (
        *(pool for pool in alike if pool.name == recorded.name),
        *(pool for pool in alike if pool.node_selector == recorded.node_selector),
        *(pool for pool in alike if any(pool.membership.select(each) for each in labels)),
    )
    return next(iter(matches), None)


def _running_pool(snapshot: Snapshot, workload: Workload, record: PlanRecord) -> Pool:
    """Today's name, price and size, with the settings that the pods were given, so that none restarts."""
    recorded = pool_from_spec(record.pool.name, record.pool.spec)
    today = _todays_pool(snapshot, workload, recorded)
    if today is None:
        return replace(recorded, spec=recorded.spec.model_copy(update={"max_nodes": None}))
    pods = snapshot.pods_of(workload.workload_id)
    stuck = snapshot.trouble(workload.workload_id) or any(pod.unschedulable is not None for pod in pods)
    if stuck and not any(pod.ready for pod in pods):
        return today  # nothing serves, and the new settings may be the cure
    if today.pod_settings(record.nodes) == recorded.pod_settings(record.nodes):
        return today
    kept = ("node_selector", "tolerations", "pod_template", "spot", "network")
    return replace(
        today, spec=today.spec.model_copy(update={name: getattr(recorded.spec, name) for name in kept})
    )


def running(
    snapshot: Snapshot,
    workload: Workload,
    record: PlanRecord,
    request: PlanRequest,
    *,
    edited: bool,
    resized: bool,
) -> Running:
    """The incumbent as the planner sees it. What has not been edited stays as it was recorded."""
    engine = replace(
        request.demand.engine,
        max_num_seqs=record.max_num_seqs,
        max_num_batched_tokens=record.max_num_batched_tokens,
        gpu_memory_utilization=record.gpu_memory_utilization,
    )
    state: Literal["held", "edited"] = "edited" if edited else "held"
    return Running(
        workload.workload_id,
        _running_pool(snapshot, workload, record),
        Layout.of_record(record),
        state,
        engine=None if resized else engine,
        needed_replicas=None if edited else record.needed_replicas,
    )


@dataclass(frozen=True, slots=True)
class Setbacks:
    """What has gone wrong for a resource. `cause` is set when that reopens its plan."""

    failures: tuple[Failure, ...] = ()
    out_of_stock: dict[str, float] = field(default_factory=dict)
    short_since: float | None = None
    waiting_for: Wait | None = None
    cause: Notice | None = None

    def next_change(self, snapshot: Snapshot) -> float | None:
        """When a wait or an avoidance next runs out."""
        times = [*self.out_of_stock.values(), *(failure.until for failure in self.failures if failure.until)]
        if self.short_since is not None:
            times.append(self.short_since + snapshot.policy.node_wait_seconds)
        return min((time for time in times if time > snapshot.now), default=None)


def remembered(snapshot: Snapshot, record: PlanRecord, *, resized: bool) -> Setbacks:
    """The recorded setbacks that still count."""
    return Setbacks(
        tuple(each for each in record.failures if (each.until > snapshot.now if each.until else not resized)),
        {pool: until for pool, until in record.out_of_stock.items() if until > snapshot.now},
        record.short_since,
        record.waiting_for,
    )


def after_crashes(setbacks: Setbacks, snapshot: Snapshot, workload: Workload, current: Candidate) -> Setbacks:
    """Pods that die of sizing rule out every shape with no more memory, a bounded number of times."""
    trouble = snapshot.trouble(workload.workload_id, workload.template_hash)
    if not trouble or not trouble[1].of_sizing:
        return setbacks
    failure = _failure("OutOfMemory", current, None)
    known = [each.memory_bytes for each in setbacks.failures if each.cause == "OutOfMemory"]
    if failure.memory_bytes > max(known, default=0):
        if len(known) >= _MAX_MEMORY_MOVES:
            return setbacks
        setbacks = replace(setbacks, failures=(*setbacks.failures, failure))
    return replace(setbacks, cause=Notice(trouble[1].reason, trouble[1].message))


def after_waiting(setbacks: Setbacks, snapshot: Snapshot, workload: Workload, current: Candidate) -> Setbacks:
    """Replicas without a node reopen the plan: after a wait, or at once when waiting protects nothing."""
    pods = snapshot.pods_of(workload.workload_id)
    unschedulable = [pod for pod in pods if pod.unschedulable is not None and not pod.node]
    if any(map(waits_for_claim, unschedulable)):  # an autoscaler refuses these too, whatever its stock
        return replace(setbacks, short_since=None, waiting_for=None)
    # Pods that were never made ask no autoscaler for a node, so their wait says nothing of the pool.
    is_stopped = workload.creation_failure or not current.pool.admits(snapshot.resource.namespace)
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
    is_refused = any(pod.name in snapshot.refused_pods for each in unschedulable for pod in each.pods)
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
    wanted, room = current.wanted_replicas, current.room
    surges = workload.is_rolling and workload.surges and room.present >= wanted
    if surges:
        room = current.room_query.room_for_one_more(wanted)
    elif len(snapshot.workloads) > 1:
        room = current.room_query.room_beside_others(wanted)
    if room.replicas > room.present:
        return "Nodes"
    if room.replicas < wanted + surges:
        return "Room"
    # Several replicas can do without the extra pod. A lone one is better moved than stopped.
    return "Surge" if surges and wanted > 1 else "Scheduler"


def _failure(
    cause: Literal["OutOfMemory", "Unschedulable"], current: Candidate, until: float | None
) -> Failure:
    return Failure(
        cause=cause, pool=current.pool.name, gpus=current.gpus, memory_bytes=current.memory_bytes, until=until
    )
