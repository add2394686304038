"""Samples vLLM's and DCGM's metrics while a stage runs. A scrape that fails never fails the run."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlsplit

import aiohttp

from plimsoll.bench.evidence import judge_stage
from plimsoll.bench.identity import attribute, describe
from plimsoll.bench.result import Environment, Evidence
from plimsoll.bench.trace import GPUSample, Setting, Trace, replicas_seen
from plimsoll.telemetry.dcgm import DCGM_METRICS, read_dcgm
from plimsoll.telemetry.exposition import Reader, ScrapeError
from plimsoll.telemetry.scraper import Limits
from plimsoll.telemetry.vllm import read_vllm
from plimsoll.vllm.metrics import CACHE_CONFIG

_LIMITS = Limits(target_seconds=2.0)
# Often at first, so that a short stage has enough; then seldom, as each scrape costs the server CPU.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _PAUSE_SHARE = 0.1, 5.0, 0.05
_FIRST_SCRAPES = 6  # on new connections, so that a Service shows more than one of its pods
_SHORT_TEXT = re.compile(r"[\w.+-]{1,64}", re.ASCII)
_CACHE_CONFIG = Reader([CACHE_CONFIG])
_GPU_LABELS = Reader(DCGM_METRICS)


@dataclass(frozen=True)
class Sampled:
    """One stage's scrapes."""

    _trace: Trace
    _setting: Setting
    _stages: list[Trace]

    def evidence(
        self, sent_requests: int | None = None, measured: tuple[float, float] | None = None
    ) -> Evidence | None:
        """Call it once the stage is over. None when no scrape succeeded.

        `sent_requests` counts all that the stage sent, warm-up too, and shows others' traffic.
        `measured` is the span that its figures rest on, by `time.monotonic`.
        """
        devices = frozenset(gpu.device for gpu in attribute(self._setting, self._stages).gpus)
        return judge_stage(self._trace, self._setting, devices, sent_requests, measured)


class Watcher:
    """Enter it before any load, to see the server at rest. `headers` go to vLLM alone, never to DCGM."""

    def __init__(
        self,
        metrics_url: str | None,
        dcgm_url: str | None,
        headers: Mapping[str, str] | None = None,
        pod: str | None = None,
    ) -> None:
        self._metrics_url, self._dcgm_url = metrics_url, dcgm_url
        self._headers = dict(headers or {})
        self._setting = Setting(Trace(), pod)
        self._stages: list[Trace] = []
        self._drivers: dict[str, str] = {}
        self._version: str | None = None
        self._kv_cache: str | None = None
        self._session: aiohttp.ClientSession | None = None

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=_LIMITS.target_seconds),
        )
        before = self._setting.before
        try:
            await asyncio.gather(
                self._sample_at_rest(before), self._sample_gpus(before), self._read_version()
            )
        except BaseException:
            await self._session.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._session:
            await self._session.close()

    async def environment(self) -> Environment:
        """Ask after the stages: without a pod's name, only the load shows which GPUs are the server's."""
        engines = [each for trace in (self._setting.before, *self._stages) for each in trace.engines]
        found = attribute(self._setting, self._stages)
        seen = describe(found, replicas_seen(engines), self._drivers, self._version, self._kv_cache)
        if engines or not (failure := self._setting.before.failures.get("vllm")):
            return seen
        note = f"the queue is unconfirmed, as vLLM's metrics could not be read: {failure}"
        return seen.model_copy(update={"notes": [*(seen.notes or ()), note]})

    @asynccontextmanager
    async def during_stage(self) -> AsyncIterator[Sampled]:
        """Samples while the body runs, and never delays it."""
        trace = Trace()
        self._stages.append(trace)
        pollers = [
            asyncio.create_task(_poll(each, trace)) for each in (self._sample_engine, self._sample_gpus)
        ]
        try:
            yield Sampled(trace, self._setting, self._stages)
        finally:
            for poller in pollers:
                poller.cancel()
            await asyncio.wait(pollers)

    async def _sample_at_rest(self, trace: Trace) -> None:
        for _ in range(_FIRST_SCRAPES):
            if not await self._sample_engine(trace):
                return

    async def _sample_engine(self, trace: Trace) -> bool:
        if not self._metrics_url:
            return False
        try:
            text = await self._get(self._metrics_url, self._headers)
            trace.engines.append(replace(read_vllm(text, time.monotonic()), latencies={}))
            if self._kv_cache is None:
                dtypes = (labels.get("cache_dtype") for _, labels, _ in _CACHE_CONFIG.read(text))
                self._kv_cache = _short(next(dtypes, None))
        except ScrapeError as error:
            trace.failures["vllm"] = str(error)
            return False
        return True

    async def _sample_gpus(self, trace: Trace) -> bool:
        if not self._dcgm_url:
            return False
        try:
            text = await self._get(self._dcgm_url, {})
            gpus = read_dcgm(text)
            if not self._drivers:
                for _, labels, _ in _GPU_LABELS.read(text):
                    if driver := _short(labels.get("DCGM_FI_DRIVER_VERSION")):
                        self._drivers[labels.get("UUID") or labels.get("uuid") or labels.get("gpu", "")] = (
                            driver
                        )
            trace.gpus.append(GPUSample(time.monotonic(), gpus))
        except ScrapeError as error:
            trace.failures["dcgm"] = str(error)
            return False
        return True

    async def _read_version(self) -> None:
        with suppress(ScrapeError, ValueError, RecursionError):
            url = urlsplit(self._metrics_url or "")
            if (path := url.path.rstrip("/")).endswith("/metrics"):
                beside = url._replace(path=path.removesuffix("metrics") + "version")
                answer = json.loads(await self._get(beside.geturl(), self._headers))
                self._version = _short(answer.get("version")) if isinstance(answer, dict) else None

    async def _get(self, url: str, headers: Mapping[str, str]) -> str:
        if self._session is None:
            raise RuntimeError("a Watcher is used in `async with`")
        try:
            # A redirect would take a gateway's headers to another host.
            async with self._session.get(url, headers=headers, allow_redirects=False) as response:
                if response.status != 200:
                    raise ScrapeError(f"it answered HTTP {response.status}")
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _LIMITS.body_bytes:
                        raise ScrapeError(f"its answer is over {_LIMITS.body_bytes:,} bytes")
        except TimeoutError:
            raise ScrapeError(f"no full answer within {_LIMITS.target_seconds:g} s") from None
        except aiohttp.ClientConnectorError:
            raise ScrapeError("cannot connect") from None
        except ValueError:
            raise ScrapeError("its URL or headers are not valid") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            raise ScrapeError("the answer was cut short or is not HTTP") from None
        return body.decode(errors="replace")


async def _poll(sample: Callable[[Trace], Awaitable[bool]], trace: Trace) -> None:
    started, backoff = time.monotonic(), 1
    while True:
        backoff = 1 if await sample(trace) else min(64, 2 * backoff)
        pause = max(backoff * _SHORTEST_PAUSE_SECONDS, _PAUSE_SHARE * (time.monotonic() - started))
        await asyncio.sleep(min(_LONGEST_PAUSE_SECONDS, pause))


def _short(text: object) -> str | None:
    """What a server says of itself ends up in files and on terminals."""
    return text if isinstance(text, str) and _SHORT_TEXT.fullmatch(text) else None
