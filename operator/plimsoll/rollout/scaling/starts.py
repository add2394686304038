"""How long a replica takes from being asked for to being ready. Status keeps the latest few."""

from collections.abc import Iterable

from plimsoll.api.base import Object
from plimsoll.api.status import ReplicaStart
from plimsoll.api.units import timestamp
from plimsoll.workload.observed import EnginePod

_KEPT = 8
_LONGEST_LOAD_SECONDS = 3600  # any later, and the pod was ready before and has recovered from something
_LONGEST_NODE_SECONDS = 900  # any longer, and it waited for room, which an earlier start does not cure


def recent_starts(status: Object, pods: Iterable[EnginePod]) -> list[ReplicaStart]:
    """Those in status and those of the pods, the latest last."""
    starts = {start.pod: start for pod in pods if (start := _start_of(pod))}
    starts |= {each["pod"]: ReplicaStart.model_validate(each) for each in status.get("recentStarts", ())}
    return sorted(starts.values(), key=lambda each: (each.ready_at, each.pod))[-_KEPT:]


def start_seconds(status: Object) -> float:
    """The longest but one, so that a single mishap sets nothing. 0 until a replica has been ready."""
    seconds = sorted(float(each["seconds"]) for each in status.get("recentStarts", ()))
    return seconds[-2] if len(seconds) > 2 else max(seconds, default=0.0)


def _start_of(pod: EnginePod) -> ReplicaStart | None:
    if not (pod.ready and pod.ready_at and pod.created_at) or pod.restarts:
        return None
    scheduled_at = pod.scheduled_at or pod.created_at
    if not 0 <= (loading := pod.ready_at - scheduled_at) <= _LONGEST_LOAD_SECONDS:
        return None
    waiting = min(max(0.0, scheduled_at - pod.created_at), _LONGEST_NODE_SECONDS)
    return ReplicaStart(pod=pod.name, ready_at=timestamp(pod.ready_at), seconds=round(waiting + loading))
