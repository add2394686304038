"""Remembers each deployment's recommended replicas, for those that follow them."""

import time
from collections.abc import Callable, Mapping

from plimsoll.api.resource import Key
from plimsoll.api.units import parse_duration_seconds
from plimsoll.controller.cache import Cache
from plimsoll.headroom.report import Headroom
from plimsoll.headroom.scaling import Recommendations
from plimsoll.rollout.replicas import counted_in, current_replicas
from plimsoll.rollout.scheduled import floor_of
from plimsoll.workload.observed import Workload


class Autoscaler:
    """Its memory is lost at a restart, which only delays a scale-down by one window."""

    def __init__(self, cache: Cache, wake: Callable[[Key], None]) -> None:
        self._cache, self._wake = cache, wake
        self._seen: dict[tuple[Key, str], Recommendations] = {}  # counts mean nothing in another shape

    def take_in(self, reports: Mapping[Key, Headroom], now: float) -> None:
        """One round's reports. Wakes the resources whose count should change."""
        earlier, self._seen = self._seen, {}
        for key, report in reports.items():
            if followed := self._followed(key):
                workload, window_seconds = followed
                seen = earlier.get((key, workload.workload_id), Recommendations())
                self._seen[key, workload.workload_id] = seen.after(
                    now, report.recommended_replicas, window_seconds
                )
                resource = self._cache.in_force(self._cache.resources[key])
                scaling = resource.spec.scaling
                wanted = max(self.replicas(key) or 0, floor_of(resource, time.time()).replicas)
                is_limited = any(
                    each["type"] == "ScalingLimited" for each in resource.status.get("conditions", ())
                )
                if min(wanted, scaling.max_replicas or wanted) != current_replicas(workload) or is_limited:
                    self._wake(key)

    def replicas(self, key: Key) -> int | None:
        """What the observed traffic asks of the newest shape, before bounds; None if it is not followed."""
        if not (followed := self._followed(key)):
            return None
        workload, window_seconds = followed
        return self._seen.get((key, workload.workload_id), Recommendations()).replicas(
            current_replicas(workload), window_seconds
        )

    def _followed(self, key: Key) -> tuple[Workload, float] | None:
        written = self._cache.resources.get(key)
        resource = written and self._cache.in_force(written)
        if not (resource and resource.is_valid and resource.spec.scaling.mode == "Headroom"):
            return None
        workloads = self._cache.children.workloads(key)
        window_seconds = parse_duration_seconds(resource.spec.scaling.scale_down_after)
        return (counted_in(workloads), window_seconds) if workloads else None
