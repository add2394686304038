"""Remembers what each deployment's traffic has asked for, for those that follow it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from plimsoll.api.base import Object
from plimsoll.api.resource import Key, Resource
from plimsoll.api.status import DailyLoad
from plimsoll.api.units import parse_duration_seconds
from plimsoll.controller.cache.cluster import Cache
from plimsoll.headroom.daily import DailyPattern
from plimsoll.headroom.look_ahead import LookAhead, Terms
from plimsoll.headroom.report import Headroom
from plimsoll.headroom.scaling import Recommendations
from plimsoll.rollout.scaling.replicas import counted_in, current_replicas
from plimsoll.rollout.scaling.scheduled import floor_of
from plimsoll.rollout.scaling.starts import start_seconds
from plimsoll.workload.observed import Workload


@dataclass(slots=True)
class _Memory:
    uid: str
    ahead: LookAhead
    workload_id: str = ""  # counts mean nothing in another shape
    seen: Recommendations = field(default_factory=Recommendations)


class Autoscaler:
    """A restart loses the last hours, which only delays a scale-down. Status keeps the daily pattern."""

    def __init__(self, cache: Cache, wake: Callable[[Key], None], window_seconds: float = 60) -> None:
        self._cache, self._wake, self._window_seconds = cache, wake, window_seconds
        self._memories: dict[Key, _Memory] = {}

    def take_in(self, reports: Mapping[Key, Headroom], now: float) -> None:
        """One round's reports, at this Unix time. Wakes the resources whose count or status should change."""
        earlier, self._memories = self._memories, {}
        for key in self._cache.resources:
            if not (followed := self._followed(key)):
                continue
            resource, workload = followed
            if (memory := earlier.get(key)) is None or memory.uid != resource.uid:
                stored = [DailyLoad.model_validate(each) for each in resource.status.get("dailyLoad", ())]
                memory = _Memory(resource.uid, LookAhead(DailyPattern(stored)))
            self._memories[key], before = memory, memory.ahead.pattern.stored
            if memory.workload_id != workload.workload_id:
                memory.workload_id, memory.seen = workload.workload_id, Recommendations()
                memory.ahead.change_shape()
            load = reports[key].needed_replicas if key in reports else None
            count = None if load is None else memory.ahead.replicas(now, load, self._terms(resource))
            memory.seen = memory.seen.after(now, count, _hold_seconds(resource))
            is_news = memory.ahead.pattern.stored != before
            if key in reports and (is_news or self._is_off(resource, workload, now)):
                self._wake(key)

    def replicas(self, key: Key) -> int | None:
        """What the observed traffic asks of the newest shape, before bounds; None if it is not followed."""
        if not (followed := self._followed(key)):
            return None
        (resource, workload), memory = followed, self._memories.get(key)
        if memory and (memory.uid, memory.workload_id) == (resource.uid, workload.workload_id):
            return memory.seen.replicas(current_replicas(workload), _hold_seconds(resource))
        return current_replicas(workload)

    def remembered(self, resource: Resource) -> Object:
        """The part of status that outlives the operator."""
        if (memory := self._memories.get(resource.key)) and memory.uid == resource.uid:
            days = [each.to_object() for each in memory.ahead.pattern.stored]
        else:
            days = resource.status.get("dailyLoad", [])
        return {"dailyLoad": days} if days else {}

    def _terms(self, resource: Resource) -> Terms:
        return Terms(
            start_seconds(resource.status), self._window_seconds, resource.spec.headroom_percent / 100
        )

    def _is_off(self, resource: Resource, workload: Workload, now: float) -> bool:
        wanted = max(self.replicas(resource.key) or 0, floor_of(resource, now).replicas)
        is_limited = resource.condition("ScalingLimited") is not None
        most = resource.spec.scaling.max_replicas or wanted
        return min(wanted, most) != current_replicas(workload) or is_limited

    def _followed(self, key: Key) -> tuple[Resource, Workload] | None:
        written = self._cache.resources.get(key)
        resource = written and self._cache.in_force(written)
        if not (resource and resource.is_valid and resource.spec.scaling.mode == "Headroom"):
            return None
        workloads = self._cache.children.workloads(key)
        return (resource, counted_in(workloads)) if workloads else None


def _hold_seconds(resource: Resource) -> float:
    return parse_duration_seconds(resource.spec.scaling.scale_down_after)
