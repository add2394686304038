"""Replica counts that follow something other than the declared traffic."""

from dataclasses import replace

from plimsoll.planning.request import PlanRequest
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.observed import Workload


def current_replicas(workload: Workload) -> int:
    """The count last asked of a shape, which a full pool or a move may not have let it reach yet."""
    return (workload.record and workload.record.followed_replicas) or workload.replicas


def with_live_count(snapshot: Snapshot, request: PlanRequest, needed: float | None = None) -> PlanRequest:
    """Carries the running count over, so that neither an edit nor a change of mode resets it.

    `needed` is what the newest shape needs for the declared load, if that has changed since it was recorded.
    """
    spec, record = snapshot.resource.spec, snapshot.newest_record
    if record is None:
        return request
    current = next(current_replicas(each) for each in snapshot.workloads if each.record is record)
    if spec.scaling.mode == "Headroom":
        # As a ratio, so that it holds for other shapes too.
        observed = (snapshot.observed_replicas or current) / (needed or record.needed_replicas)
        return replace(request, replicas=replace(request.replicas, observed=observed))
    if spec.scaling.mode == "External" and spec.replicas is None:
        return replace(request, replicas=replace(request.replicas, external=current))
    return request
