"""Fetching many /metrics pages at once, within limits that no target can stretch."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from plimsoll.telemetry.exposition import ScrapeError
from plimsoll.telemetry.fetch import fetch_metrics

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Limits:
    """What one target, and one round, may cost."""

    target_seconds: float = 5.0
    round_seconds: float = 20.0
    body_bytes: int = 4 * 2**20
    connections: int = 32


@dataclass(frozen=True, slots=True)
class Target(Generic[_T]):
    """A pod to scrape. `read` runs as each answer arrives, so a round never holds all the bodies."""

    address: str
    port: int
    read: Callable[[str], _T]


class Scraper:
    """Keeps no connection: idle ones to thousands of pods would use up the file descriptors."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._slow: set[tuple[str, int]] = set()
        self._unreached: set[tuple[str, int]] = set()

    async def scrape(self, targets: Sequence[Target[_T]]) -> list[_T | ScrapeError]:
        """Each target's result or error, in the order given."""
        late = ScrapeError(f"the round of scrapes ran out of its {self._limits.round_seconds:g} s")
        results: list[_T | ScrapeError] = [late] * len(targets)
        endpoints = [(target.address, target.port) for target in targets]
        self._slow &= set(endpoints)
        reading = asyncio.Lock()

        async def work(indexes: Iterator[int]) -> None:
            for index in indexes:
                try:
                    text = await self._fetch(*endpoints[index])
                    async with reading:  # one answer in a turn of the event loop, however many came
                        await asyncio.sleep(0)
                        results[index] = targets[index].read(text)
                except ScrapeError as error:
                    results[index] = ScrapeError(str(error))  # without the frames, which hold the body

        # Those that timed out go last, so that a dead rack cannot use up every round. Those that the
        # last round did not reach go first, so that it is not always the same ones.
        def turn(index: int) -> tuple[bool, bool]:
            return endpoints[index] in self._slow, endpoints[index] not in self._unreached

        queue = iter(sorted(range(len(targets)), key=turn))
        try:
            async with asyncio.timeout(self._limits.round_seconds), asyncio.TaskGroup() as workers:
                for _ in range(min(self._limits.connections, len(targets))):
                    workers.create_task(work(queue))
        except TimeoutError:
            pass
        self._unreached = {where for where, result in zip(endpoints, results, strict=True) if result is late}
        return results

    async def _fetch(self, address: str, port: int) -> str:
        try:
            async with asyncio.timeout(self._limits.target_seconds):
                body = await fetch_metrics(address, port, self._limits.body_bytes)
        except TimeoutError:
            self._slow.add((address, port))
            raise ScrapeError(f"no full answer within {self._limits.target_seconds:g} s") from None
        self._slow.discard((address, port))
        return body.decode(errors="replace")
