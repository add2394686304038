"""Replica counts that follow something other than the declared traffic, and their ceiling."""

import math
from dataclasses import replace

from plimsoll.api.status import Plan
from plimsoll.planning.groups import Shape
from plimsoll.planning.request import PlanRequest
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.observed import Workload


def current_replicas(workload: Workload) -> int:
    """The count last asked of a workload, which a full pool or a rollout may not have let it reach yet."""
    return (workload.record and workload.record.followed_replicas) or workload.replicas


def gpu_ceiling(snapshot: Snapshot) -> float:
    """The most whole GPUs that it may start or grow towards. What already runs is never cut."""
    spec = snapshot.resource.spec
    is_counted = spec.replicas is not None and spec.scaling.mode in (None, "External")
    if is_counted or spec.scaling.max_replicas is not None:
        return math.inf
    running = (
        each.replicas * Shape.of_record(each.record).whole_gpus for each in snapshot.workloads if each.record
    )
    return max(snapshot.policy.max_gpus, sum(running))


def with_live_count(snapshot: Snapshot, request: PlanRequest, needed: float | None = None) -> PlanRequest:
    """Carries the running count over, so that no edit, change of mode or deleted workload resets it.

    `needed` is what the newest shape needs for the declared load, if that has changed since it was recorded.
    """
    spec, rule = snapshot.resource.spec, request.replicas
    is_unseeded = spec.scaling.mode == "External" and spec.replicas is None
    if spec.scaling.mode != "Headroom" and not is_unseeded:
        return request
    if not snapshot.planned:
        stored = snapshot.resource.status.get("plan")
        count = Plan.model_validate(stored).replicas if stored else 0
        return replace(request, replicas=replace(rule, external=rule.planned(count))) if count else request
    workload, record = snapshot.planned[-1]
    if is_unseeded:
        return replace(request, replicas=replace(rule, external=current_replicas(workload)))
    # As a ratio, so that it holds for other shapes too.
    observed = (snapshot.observed_replicas or current_replicas(workload)) / (needed or record.needed_replicas)
    return replace(request, replicas=replace(rule, observed=observed, observed_gpus=gpu_ceiling(snapshot)))
