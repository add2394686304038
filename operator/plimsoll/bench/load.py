"""Holds one load on a server: warm up, measure, and keep it on until the measured requests have ended."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from time import monotonic, process_time

from plimsoll.bench.prompts import Prompt
from plimsoll.bench.samples import Recording, Sample
from plimsoll.sizing.traffic import Load

Send = Callable[[Prompt, float | None], Awaitable[Sample]]

_TICK_SECONDS = 0.02
# A server that refuses at once would otherwise be asked thousands of times a second.
_PAUSE_AFTER_FAILURE_SECONDS = 0.05
_FEWEST_STARTS = 8


@dataclass(frozen=True, slots=True)
class Timing:
    """How long a stage's parts take."""

    seconds: float
    warmup_seconds: float  # at least
    request_seconds: float  # a guess
    requests: int | None = None  # this many from an idle server, in place of a warm-up and a time


class Driver:
    """One stage. Its public attributes show how far it is."""

    def __init__(
        self, send: Send, prompts: Iterator[Prompt], load: Load, timing: Timing, rng: random.Random
    ) -> None:
        self.load = load
        self.timing = timing
        self.samples: list[Sample] = []
        self.failures = 0
        self.opened_at: float | None = None
        self.closed_at: float | None = None
        self._send = send
        self._prompts = prompts
        self._rng = rng
        self._in_flight: dict[object, float] = {}  # when each was due
        self.sent = 0
        self._warm_workers = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._crash: BaseException | None = None

    @property
    def in_flight(self) -> int:
        """Requests sent and not ended."""
        return len(self._in_flight)

    async def run(self) -> Recording:
        """Waits for the requests that count, and drops the others."""
        try:
            recording = await (
                self._counted(self.timing.requests) if self.timing.requests else self._steady()
            )
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        return replace(recording, samples=tuple(self.samples))

    async def _steady(self) -> Recording:
        warm = self._warm_closed_loop if self.load.kind == "concurrency" else self._warm_open_loop
        self.opened_at = await warm()
        recording = await self._measure(self.opened_at)
        closed_at = self.closed_at = recording.closed_at
        # With the load off, the last requests would finish on an ever emptier server.
        while min(self._in_flight.values(), default=closed_at) < closed_at:
            await self._tick()
        return recording

    async def _counted(self, requests: int) -> Recording:
        """As `vllm bench serve` does it: the first requests go together, and all of them count."""

        async def work() -> None:
            while self.sent < requests:
                await self._request(None)

        opened_at = self.opened_at = monotonic()
        cpu_before, lags_seconds = process_time(), []
        for _ in range(int(self.load.amount)):
            self._spawn(work())
        while len(self.samples) < requests:
            lags_seconds.append(await self._tick())
        self.closed_at = max(each.ended_at for each in self.samples)
        cpu_seconds = process_time() - cpu_before
        return Recording(self.load, (), opened_at, self.closed_at, cpu_seconds, lags_seconds, from_idle=True)

    async def _measure(self, opened_at: float) -> Recording:
        # The window stays open until a closed loop has begun enough requests to have latencies.
        fewest = min(self.load.amount, _FEWEST_STARTS) if self.load.kind == "concurrency" else 0
        cpu_before, sent_before, lags_seconds = process_time(), self.sent, []
        while monotonic() < opened_at + self.timing.seconds or self.sent - sent_before < fewest:
            lags_seconds.append(await self._tick())
        return Recording(self.load, (), opened_at, monotonic(), process_time() - cpu_before, lags_seconds)

    async def _warm_closed_loop(self) -> float:
        # Started together, requests of one length stay in step for ever, and every prompt meets a burst.
        # So the first answers are cut to different lengths. Delays would not do: requests that arrive
        # during one step of the server join the same batch.
        workers, began_at = int(self.load.amount), monotonic()
        for index in range(workers):
            self._spawn(self._work((index + 1) / workers))
        while monotonic() < began_at + self.timing.warmup_seconds or self._warm_workers < workers:
            await self._tick()
        return monotonic()

    async def _work(self, first_share: float) -> None:
        await self._request(None, first_share)
        self._warm_workers += 1
        while True:
            await self._request(None)

    async def _warm_open_loop(self) -> float:
        began_at = monotonic()
        warmup_seconds = max(self.timing.warmup_seconds, 2 * self.timing.request_seconds)
        self._spawn(self._arrive(began_at, warmup_seconds))
        while monotonic() < began_at + warmup_seconds:
            await self._tick()
        return began_at + warmup_seconds

    async def _arrive(self, began_at: float, warmup_seconds: float) -> None:
        for offset in arrivals(self.load.amount, warmup_seconds, self.timing.seconds, self._rng):
            # Timed from when it was due, so a late client or a slow server hides no waiting.
            await asyncio.sleep(began_at + offset - monotonic())
            self._spawn(self._request(began_at + offset))

    async def _request(self, due_at: float | None, share: float = 1) -> None:
        prompt, key = next(self._prompts), object()
        if share < 1:
            prompt = replace(prompt, max_tokens=math.ceil(share * prompt.max_tokens))
        self._in_flight[key] = due_at or monotonic()
        self.sent += 1
        try:
            sample = await self._send(prompt, due_at)
        finally:
            del self._in_flight[key]
        self.samples.append(sample)
        if sample.error:
            self.failures += 1
            await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)

    def _spawn(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._crash = self._crash or task.exception()

    async def _tick(self) -> float:
        """Sleeps a moment, and returns how late it woke."""
        before = monotonic()
        await asyncio.sleep(_TICK_SECONDS)
        if self._crash:
            raise self._crash
        return max(0.0, monotonic() - before - _TICK_SECONDS)


def arrivals(rate: float, warmup_seconds: float, seconds: float, rng: random.Random) -> Iterator[float]:
    """Poisson arrival times, given that the window holds the expected number: a stage offers its rate."""
    start, span = 0.0, warmup_seconds
    while True:
        position = 0.0
        for left in range(max(1, round(rate * span)), 0, -1):
            position += (1 - position) * (1 - rng.random() ** (1 / left))  # the least of `left` uniforms
            yield start + span * position
        start, span = start + span, seconds
