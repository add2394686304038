"""Listens to the wakers, and keeps what they and the scrapes say of each model that may sleep."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import aiohttp

from plimsoll.api.names import ENGINE_PORT
from plimsoll.api.resource import Key
from plimsoll.api.status import stored_phase
from plimsoll.api.units import parse_duration_seconds
from plimsoll.controller.cache.cluster import Cache
from plimsoll.headroom.fleet import SleepInfo
from plimsoll.headroom.report import Headroom
from plimsoll.rollout.endpoint.sleep import Signs
from plimsoll.waker.protocol import CALLS_PATH, POLL_SECONDS, Calls
from plimsoll.workload.names import owner_for

_PAUSE_SECONDS, _RETRY_SECONDS = 0.5, 2.0
_LONGEST_ANSWER_BYTES = 4096

_logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Line:
    """To one waker."""

    task: asyncio.Task[None]
    calls: Calls | None = None  # None: its last poll failed


class Sleepers:
    """Its memory is lost at a restart, which only delays sleep: the wakers remember their calls."""

    def __init__(self, cache: Cache, look_at: Callable[[Key], None]) -> None:
        self._cache, self._look_at = cache, look_at
        self._session: aiohttp.ClientSession | None = None
        self._lines: dict[Key, dict[tuple[str, str], _Line]] = {}  # by pod name and address
        self._idle: dict[Key, tuple[float, float]] = {}  # for how long, and when it was scraped
        self._called_at: dict[Key, float] = {}
        self._unheard_since: dict[Key, float] = {}
        self._refused: Counter[Key] = Counter()

    def take_in(self, reports: Mapping[Key, Headroom], scraped_at: float) -> None:
        """One round's reports. `scraped_at` is when it began."""
        self._idle = {key: (report.idle_seconds, scraped_at) for key, report in reports.items()}
        for key, resource in self._cache.resources.items():
            phase = stored_phase(resource.status)
            if phase == "Awake" and key in reports and (in_force := self._cache.in_force(resource)).is_valid:
                is_due = reports[key].idle_seconds >= parse_duration_seconds(
                    in_force.spec.scaling.scale_down_after
                )
            else:
                is_due = phase == "FallingAsleep"
            if is_due:
                self._look_at(key)

    def signs(self, key: Key, now: float) -> Signs:
        """Each reconcile asks, and so the polls follow the pods."""
        pods = [each for each in self._cache.wakers.of(owner_for(key)) if each.address]
        before = self._lines.pop(key, {})
        lines = {
            place: before.get(place) or _Line(asyncio.create_task(self._listen(key, place)))
            for place in (pod[:2] for pod in pods)
        }
        for place in before.keys() - lines.keys():
            before[place].task.cancel()
        if lines:
            self._lines[key] = lines
        ready = [lines[pod[:2]].calls for pod in pods if pod.is_ready]
        has_begun = stored_phase(self._cache.resources[key].status) and self._cache.children.inventory(key)
        if (ready and all(ready)) or not has_begun:
            self._unheard_since.pop(key, None)
        unheard_since = None if ready and all(ready) else self._unheard_since.setdefault(key, now)
        is_busy = any(line.calls and line.calls.quiet_seconds == 0 for line in lines.values())
        return Signs(
            *self._idle.get(key, (0.0, 0.0)), now if is_busy else self._called_at.get(key), unheard_since
        )

    async def _listen(self, key: Key, pod: tuple[str, str]) -> None:
        known: Calls | None = None
        while True:
            line = self._lines[key][pod]
            calls = await self._poll(pod[1], line.calls)
            is_news = bool(calls) != bool(line.calls)
            if calls:
                if calls.quiet_seconds is not None:
                    self._called_at[key] = max(self._called_at.get(key, 0), time.time() - calls.quiet_seconds)
                if known:  # a waker that has restarted counts from zero
                    self._refused[key] += calls.refused - known.refused * (calls.refused >= known.refused)
                resource = self._cache.resources.get(key)
                is_awake = resource and stored_phase(resource.status) == "Awake"
                is_news |= calls.changes != (known and known.changes) and not is_awake
                known = calls
            line.calls = calls
            if is_news:
                self._look_at(key)
            await asyncio.sleep(_PAUSE_SECONDS if calls else _RETRY_SECONDS)

    async def _poll(self, address: str, last: Calls | None) -> Calls | None:
        """With `last`, it returns when there is news."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(total=POLL_SECONDS + 10, sock_connect=5),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )
        url = f"http://{f'[{address}]' if ':' in address else address}:{ENGINE_PORT}{CALLS_PATH}"
        try:
            after = {"after": str(last.changes)} if last else {}
            async with self._session.get(url, params=after, allow_redirects=False) as answer:
                if answer.status == 200 and 0 < (answer.content_length or 0) <= _LONGEST_ANSWER_BYTES:
                    return Calls.from_json(await answer.read())
        except (aiohttp.ClientError, OSError, ValueError, RecursionError) as error:
            _logger.debug("the waker at %s does not answer: %r", address, error)
        return None

    def infos(self) -> dict[Key, SleepInfo]:
        """For /metrics."""
        found = {}
        for key, resource in self._cache.resources.items():
            phase, condition = stored_phase(resource.status), resource.condition("SleepBlocked")
            blocked = condition["reason"] if condition else None
            if phase or blocked:
                held = sum(line.calls.held for line in self._lines.get(key, {}).values() if line.calls)
                found[key] = SleepInfo(phase, held, self._refused[key], blocked)
        return found

    def forget(self, key: Key) -> None:
        """The resource is gone."""
        for line in self._lines.pop(key, {}).values():
            line.task.cancel()
        for kept in (self._called_at, self._unheard_since, self._refused):
            kept.pop(key, None)

    async def close(self) -> None:
        """Ends the polls."""
        for key in list(self._lines):
            self.forget(key)
        if self._session:
            await self._session.close()
