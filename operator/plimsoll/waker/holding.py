"""The requests that wait, within their limits, and the account of them that the operator polls."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from plimsoll.waker.protocol import Calls

_PIECE_BYTES = 2**16


class Limits(NamedTuple):
    """Of one waker."""

    seconds: float
    requests: int
    total_bytes: int


class RefusedError(Exception):
    """The caller gets 503, with this code and message."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Signal:
    """Lets tasks wait for the next change."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def fire(self) -> None:
        """Ends every wait."""
        self._event.set()
        self._event = asyncio.Event()

    async def wait(self, seconds: float) -> None:
        """At most this long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()


class Hall:
    """Counts every request for the model, from its arrival to the end of its answer."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.changed = limits, Signal()
        self.held = self.held_bytes = self.in_hand = self.refused = 0
        self._changes = 0
        self._called_at: float | None = None

    @contextmanager
    def call(self) -> Iterator[None]:
        """Even one that is refused shows that the model is wanted."""
        self.in_hand += 1
        self._note()
        try:
            yield
        except RefusedError:
            self.refused += 1
            raise
        finally:
            self.in_hand -= 1
            self._note()

    def _note(self) -> None:
        self._changes, self._called_at = self._changes + 1, time.monotonic()
        self.changed.fire()

    def calls(self) -> Calls:
        """As they stand."""
        quiet = None if self._called_at is None else time.monotonic() - self._called_at
        return Calls(self._changes, 0.0 if self.in_hand else quiet, self.held, self.refused)


class Seat:
    """One held request's body, and its part of the limits."""

    def __init__(self, hall: Hall) -> None:
        if hall.held >= hall.limits.requests:
            raise RefusedError(
                "too_many_waiting", f"{hall.held} requests already wait for it (scaling.wake.maxRequests)"
            )
        hall.held += 1
        self._hall, self._taken_bytes, self._is_taken = hall, 0, True
        self.body = bytearray()

    def take(self, size_bytes: int) -> None:
        """Makes its part this large, before the bytes are read."""
        hall, more = self._hall, max(0, size_bytes - self._taken_bytes)
        if hall.held_bytes + more > hall.limits.total_bytes:
            raise RefusedError(
                "too_large_to_wait",
                f"waiting requests may take {hall.limits.total_bytes:,} bytes in all (scaling.wake.maxBytes)",
            )
        hall.held_bytes += more
        self._taken_bytes += more

    async def pieces(self) -> AsyncIterator[bytes]:
        """The body, never copied whole. Once it is sent, the seat is free."""
        for start in range(0, len(self.body), _PIECE_BYTES):
            yield bytes(self.body[start : start + _PIECE_BYTES])
        self.leave()

    def leave(self) -> None:
        """It may be called again."""
        self._hall.held -= self._is_taken
        self._hall.held_bytes -= self._taken_bytes
        self._is_taken, self._taken_bytes, self.body = False, 0, bytearray()
