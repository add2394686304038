"""What `scaling.schedule` asks of a resource now, within its ceilings."""

import math
from collections.abc import Iterator
from dataclasses import replace

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.resource import Resource
from plimsoll.api.status import ScheduleStatus
from plimsoll.api.units import timestamp
from plimsoll.messages.schedule import schedule_words
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.request import PlanRequest
from plimsoll.planning.schedule import Floor, floor_at, highest_floor
from plimsoll.rollout.outcome import Notice
from plimsoll.rollout.progress import ceiling_words
from plimsoll.rollout.scaling.starts import start_seconds
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.observed import unix_time

_START_MARGIN = 1.25  # no two starts take the same time


def follows_schedule(spec: InferenceDeploymentSpec) -> bool:
    """Whether it has one, and the count is ours to choose."""
    return bool(spec.scaling.schedule) and spec.leaves_count_to_us


def floor_of(resource: Resource, now: float) -> Floor:
    """Early enough for the replicas to be ready on time."""
    begun = ((resource.status.get("plan") or {}).get("schedule") or {}).get("readyBy")
    # Quick starts shorten the lead, which must not stop the very replicas that made them.
    lead_seconds = max(_START_MARGIN * start_seconds(resource.status), (unix_time(begun) or now) - now)
    return floor_at(resource.spec.scaling, now, lead_seconds)


def floor_in(snapshot: Snapshot) -> Floor | None:
    """None where no schedule counts."""
    resource = snapshot.resource
    if not follows_schedule(resource.spec):
        return None
    return highest_floor(resource.spec.scaling) if snapshot.is_timeless else floor_of(resource, snapshot.now)


def with_schedule(snapshot: Snapshot, request: PlanRequest) -> PlanRequest:
    """The floor sets a count, and has no say in the shape."""
    if not (floor := floor_in(snapshot)):
        return request
    most_gpus = math.inf if request.replicas.maximum else snapshot.policy.max_gpus
    return replace(
        request, replicas=replace(request.replicas, scheduled=floor.replicas, scheduled_gpus=most_gpus)
    )


def schedule_status(snapshot: Snapshot, floor: Floor) -> ScheduleStatus:
    """For the plan."""
    return ScheduleStatus(
        min_replicas=floor.replicas,
        ready_by=timestamp(floor.ready_by) if floor.ready_by else None,
        next_min_replicas=floor.next_replicas,
        next_at=timestamp(floor.next_at) if floor.next_at else None,
        summary=schedule_words(snapshot.resource.spec.scaling, is_timeless=snapshot.is_timeless),
    )


def limit_condition(snapshot: Snapshot, chosen: Candidate) -> Notice | None:
    """Why fewer run than the schedule asks for now."""
    return _limit(snapshot, chosen, chosen.request.replicas.scheduled)


def warnings(snapshot: Snapshot, chosen: Candidate) -> Iterator[str]:
    """Of any hour, so that they are seen when the schedule is written."""
    spec = snapshot.resource.spec
    if follows_schedule(spec):
        if limit := _limit(snapshot, chosen, highest_floor(spec.scaling).replicas):
            yield limit.message
    elif spec.scaling.schedule:
        fix = "set scaling.mode to Planned or Headroom"
        yield f"scaling.schedule is ignored, as spec.replicas sets the count: {fix}"


def _limit(snapshot: Snapshot, chosen: Candidate, asked: int) -> Notice | None:
    rule, gpus = replace(chosen.request.replicas, scheduled=asked), chosen.shape.whole_gpus
    if asked <= rule.to_run(chosen.sizing.needed_replicas, gpus):
        return None
    if rule.maximum:
        words = f"scaling.schedule asks for {asked} replicas, and gets {rule.maximum}"
        return Notice("MaxReplicas", f"{words}: raise scaling.maxReplicas")
    return Notice("GPUCeiling", f"for scaling.schedule, {ceiling_words(snapshot, asked, asked * gpus)}")
