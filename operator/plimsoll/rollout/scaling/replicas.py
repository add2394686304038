"""Replica counts that follow something other than the declared traffic, and their ceiling."""

import math
from collections.abc import Sequence
from dataclasses import replace

from plimsoll.api.status import Plan, PlanGroup
from plimsoll.planning.groups import Shape
from plimsoll.planning.request import PlanRequest
from plimsoll.planning.sizing import whole_replicas
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.observed import Workload


def current_replicas(workload: Workload) -> int:
    """The count last asked of a workload, which a full pool or a rollout may not have let it reach yet."""
    return (workload.record and workload.record.followed_replicas) or workload.replicas


def counted_in(workloads: Sequence[Workload]) -> Workload:
    """The workload in whose replicas the load is counted: of each group's newest, the weakest."""
    newest = {each.group: each for each in sorted(workloads, key=lambda each: each.sequence)}
    return max(newest.values(), key=lambda each: each.record.needed_replicas if each.record else 0)


def gpu_ceiling(snapshot: Snapshot) -> float:
    """The most whole GPUs that it may start or grow towards. What already runs is never cut."""
    spec = snapshot.resource.spec
    is_counted = spec.replicas is not None and spec.scaling.mode in (None, "External")
    if is_counted or spec.scaling.max_replicas is not None:
        return math.inf
    return max(snapshot.policy.max_gpus, _gpus_granted(snapshot))


def _gpus_granted(snapshot: Snapshot) -> float:
    newest = snapshot.newest_record
    # Its workload may have been deleted. Or overflow is returning, and runs twice for a while.
    if newest is None or len({each.group for each in snapshot.workloads}) > 1:
        stored = _stored_plan(snapshot)
        groups: Sequence[Plan | PlanGroup] = (stored.groups or [stored]) if stored else []
        return sum(
            each.replicas * each.tensor_parallel * each.pipeline_parallel * each.data_parallel
            for each in groups
            if not each.mig_profile
        )
    if (
        snapshot.sleep in ("Asleep", "Waking") and newest.followed_replicas is None
    ):  # what it had, or may have
        most = ((newest.spec or {}).get("scaling") or {}).get("maxReplicas") or math.inf
        return min(most, whole_replicas(newest.needed_replicas)) * Shape.of_record(newest).whole_gpus
    if newest.followed_replicas:  # a rollout's extra pod is no reason to follow the load further
        return newest.followed_replicas * Shape.of_record(newest).whole_gpus
    return sum(
        each.replicas * Shape.of_record(each.record).whole_gpus for each in snapshot.workloads if each.record
    )


def _stored_plan(snapshot: Snapshot) -> Plan | None:
    stored = snapshot.resource.status.get("plan")
    return Plan.model_validate(stored).without_outgoing() if stored else None


def with_live_count(snapshot: Snapshot, request: PlanRequest, needed: float | None = None) -> PlanRequest:
    """Carries the running count over, so that no edit, change of mode or deleted workload resets it.

    `needed` is what the newest shape needs for the declared load, if that has changed since it was recorded.
    """
    spec, rule = snapshot.resource.spec, request.replicas
    is_unseeded = spec.scaling.mode == "External" and spec.replicas is None
    if spec.scaling.mode != "Headroom" and not is_unseeded:
        return request
    if not snapshot.planned:
        count = stored.replicas if (stored := _stored_plan(snapshot)) else 0
        return replace(request, replicas=replace(rule, external=rule.planned(count))) if count else request
    workload, record = snapshot.planned[-1]
    if is_unseeded:
        return replace(request, replicas=replace(rule, external=current_replicas(workload)))
    # As a ratio, so that it holds for other shapes too.
    observed = (snapshot.observed_replicas or current_replicas(workload)) / (needed or record.needed_replicas)
    return replace(request, replicas=replace(rule, observed=observed, observed_gpus=gpu_ceiling(snapshot)))
