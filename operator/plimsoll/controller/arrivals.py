"""New resources that come together are given room together, as `plimsoll plan` gives it."""

import math
from collections.abc import Callable
from itertools import chain

from plimsoll.api.resource import Key, Resource
from plimsoll.controller.cache.cluster import Cache
from plimsoll.fleet.assignment import MOST_TOGETHER, is_newcomer, is_untried, set_room_aside
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.observed import unix_time

# One `kubectl apply` creates its resources one after another. One that comes alone does not wait.
_FOLLOWS_SECONDS, _QUIET_SECONDS, _LONGEST_SECONDS = 0.2, 0.5, 5.0


class Arrivals:
    """All is lost at a restart, and then only the resources that have no workload yet are new again."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._gathered: dict[Key, float] = {}  # and when, in that order
        self._last_alone_at = -math.inf
        self._released: set[Key] = set()
        self._assigned: set[Key] = set()

    def forget(self, key: Key) -> None:
        """The resource is gone."""
        self._gathered.pop(key, None)
        self._released.discard(key)
        self._assigned.discard(key)

    def seconds_to_wait(self, resource: Resource, now: float) -> float | None:
        """For others that may be on their way; None once it can be planned."""
        key = resource.key
        if key not in self._gathered:
            if not self._has_just_come(resource, now):
                return None
            if not self._gathered and self._is_alone(key, now):
                self._last_alone_at = now
                self._released.add(key)
                return None
            self._gathered[key] = now
        first, last = next(iter(self._gathered.values())), next(reversed(self._gathered.values()))
        due = min(first + _LONGEST_SECONDS, last + _QUIET_SECONDS)
        if last <= now < due and len(self._gathered) < MOST_TOGETHER:
            return due - now
        gathered, self._gathered = self._gathered, {}
        self._released.update(gathered)
        self._cache.look_again(gathered)  # this one too, so that all take their turn by rank
        return 0.0

    def set_room_aside(self, snapshot: Snapshot, snapshot_of: Callable[[Resource], Snapshot]) -> None:
        """Before a newcomer is planned: for it and those behind it. Each one's plan replaces its booking."""
        cache, key = self._cache, snapshot.resource.key
        if key in self._assigned or not is_newcomer(snapshot):
            return
        self._assigned.add(key)
        new = [each.key for each in cache.resources.values() if self._is_unassigned(each)]
        if not new:
            return
        first, last = (cache.rank(key), key), max((cache.rank(each), each) for each in new)
        places = sorted((cache.rank(each), each) for each in cache.resources)
        behind = (cache.resources[place[1]] for place in places if first < place <= last)
        others = (each for each in behind if not (each.key in self._assigned and is_untried(each)))
        assigned = set_room_aside(chain([snapshot], map(snapshot_of, others)), snapshot.view)
        self._assigned |= assigned
        self._cache.look_again(assigned - {key})

    def _has_just_come(self, resource: Resource, now: float) -> bool:
        if resource.key in self._released or not self._is_unassigned(resource):
            return False
        return now - (unix_time(resource.created) or 0) < _LONGEST_SECONDS

    def _is_alone(self, key: Key, now: float) -> bool:
        return now - self._last_alone_at > _FOLLOWS_SECONDS and not any(
            each.key != key and self._has_just_come(each, now) for each in self._cache.resources.values()
        )

    def _is_unassigned(self, resource: Resource) -> bool:
        return resource.key not in self._assigned and not resource.deleting and is_untried(resource)
