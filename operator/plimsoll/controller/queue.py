"""The level-triggered work queue: a key is in it once, and is worked on by one worker at a time."""

import asyncio
import heapq
from collections.abc import Callable

from plimsoll.api.resource import Key

Rank = tuple[int, str]
_Order = tuple[bool, Rank]  # routine work goes last


class WorkQueue:
    """Keys come out by priority, then age, which is how waiting resources get their turn at new room."""

    def __init__(
        self, rank: Callable[[Key], Rank], could_use_room: Callable[[Key], bool] = lambda _: True
    ) -> None:
        self._rank, self._could_use_room = rank, could_use_room
        self._heap: list[tuple[_Order, Key]] = []
        self._queued: dict[Key, _Order] = {}
        self._active: set[Key] = set()
        self._for_room: set[Key] = set()  # queued because room appeared
        self._only_for_room: set[Key] = set()  # of those, the ones that nothing else has asked for
        self._held: set[Key] = set()  # of those, the ones whose turn has not come
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._filled = asyncio.Event()

    def __len__(self) -> int:
        return len(self._queued)

    def add(self, key: Key, *, routine: bool = False) -> None:
        """Asks for a reconcile."""
        self._only_for_room.discard(key)
        if routine and key in self._queued:
            return
        order = (routine, self._rank(key))
        if self._queued.get(key) != order:
            self._queued[key] = order
            self._offer(key)

    def add_for_room(self, key: Key) -> None:
        """The same, but it also waits for such keys ahead of it whose last reconcile is still writing.

        It is dropped if, when its turn comes, those ahead have left nothing that it could use.
        """
        is_only_for_room = key in self._only_for_room or key not in self._queued
        self._for_room.add(key)
        self.add(key)
        if is_only_for_room:
            self._only_for_room.add(key)

    def put_off(self, key: Key) -> None:
        """If it is queued, and not for room, it becomes routine until it is asked for again."""
        if key in self._queued and key not in self._for_room:
            del self._queued[key]
            self.add(key, routine=True)

    def add_after(self, key: Key, seconds: float | None) -> None:
        """Replaces the key's timer; None only cancels it."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if seconds is not None:
            self._timers[key] = asyncio.get_running_loop().call_later(seconds, self.add, key)

    def _offer(self, key: Key) -> None:
        if key in self._queued and key not in self._active:
            heapq.heappush(self._heap, (self._queued[key], key))
            self._filled.set()

    async def take(self) -> Key:
        """The next key, which must be handed back with `done`."""
        while True:
            while self._heap:
                order, key = heapq.heappop(self._heap)
                if self._queued.get(key) != order or key in self._active:
                    continue
                if key in self._for_room and any(
                    self._queued[each] < order for each in self._active & self._for_room
                ):
                    self._held.add(key)
                    continue
                is_needless = key in self._only_for_room and not self._could_use_room(key)
                del self._queued[key]
                self._for_room.discard(key)
                self._only_for_room.discard(key)
                if not is_needless:
                    self._active.add(key)
                    return key
            self._filled.clear()
            await self._filled.wait()

    def done(self, key: Key) -> None:
        """Lets the key be taken again."""
        self._active.discard(key)
        self._offer(key)
        while key in self._for_room and self._held:
            self._offer(self._held.pop())
