"""A workload's observed load: its history in Prometheus, else its pods' counters since they started."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from plimsoll.api import kinds
from plimsoll.api.base import Object
from plimsoll.api.names import ENGINE_PORT
from plimsoll.audit.model import Load
from plimsoll.audit.running import Running
from plimsoll.headroom.histogram import merged
from plimsoll.headroom.readings import EngineSample
from plimsoll.importing.arguments import known_flags_of
from plimsoll.json_values import at, items
from plimsoll.kube.client import ApiError, Client
from plimsoll.telemetry.exposition import ScrapeError
from plimsoll.telemetry.fetch import fetch_metrics
from plimsoll.telemetry.history import NoHistoryError, label_is, label_matches, literal_pattern, read_history
from plimsoll.telemetry.prometheus_api import PrometheusAPI
from plimsoll.telemetry.vllm import read_vllm
from plimsoll.traffic.summary import summarise
from plimsoll.vllm import metrics
from plimsoll.vllm.flags import number

# Counters give a mean and no peak. The busiest minute of Azure's published code trace is 4.1 times its mean.
ASSUMED_PEAK_OVER_MEAN = 4
_LEAST_RATE = 0.001
_LABEL_NAMES = (("namespace", "pod"), ("kubernetes_namespace", "kubernetes_pod_name"))
_SCRAPE_SECONDS = 5
_MOST_BYTES = 8 * 2**20
_SCRAPES_AT_ONCE = 32


async def load_in_history(api: PrometheusAPI, running: Running, days: float) -> Load | None:
    """None if Prometheus has no request of it. Raises QueryError."""
    namespace, name, kind = running.key
    ending = "-[a-z0-9]{1,10}-[a-z0-9]{5}" if kind == "Deployment" else r"-\d+"
    present = [each["metadata"]["name"] for each in running.servers]  # a long name is cut short in its pods'
    pattern = "|".join([literal_pattern(name) + ending, *map(literal_pattern, present)])
    for namespace_label, pod_label in _LABEL_NAMES:
        matchers = [label_is(namespace_label, namespace), label_matches(pod_label, pattern)]
        try:
            observed = await read_history(api, matchers, days)
        except NoHistoryError:
            continue
        labels = "{" + ",".join(matchers) + "}"
        _, scraped = await api.query(f"count by ({pod_label}) ({metrics.RUNNING}{labels})")
        over = f"{labels}[{max(60, round(observed.seconds))}s]"
        tpot_seconds = await _ratio(api, [(f"{each}_sum", f"{each}_count") for each in metrics.TPOT], over)
        preempted = [(metrics.COUNTERS["preemptions"][0], metrics.COUNTERS["finished"][0])]
        return Load(
            source="Prometheus",
            observed_hours=round(observed.seconds / 3600, 3),
            mean_requests_per_second=observed.requests / observed.seconds,
            traffic=summarise(observed).traffic.to_object(),
            unobserved_pods=len(set(present) - {each.get(pod_label) for _, each, _ in scraped}),
            preemptions_per_request=await _ratio(api, preempted, over),
            tpot_mean_ms=tpot_seconds and 1000 * tpot_seconds,
        )
    return None


async def _ratio(api: PrometheusAPI, pairs: Sequence[tuple[str, str]], over: str) -> float | None:
    """Of the first pair of counters that there is."""
    each = (f"(sum(increase({top}{over})) / (sum(increase({bottom}{over})) > 0))" for top, bottom in pairs)
    _, samples = await api.query(" or ".join(each))
    return samples[0][2] if samples else None


class PodReader:
    """Asks through the API server and, where that is refused, at the pod's own address."""

    def __init__(self, client: Client) -> None:
        self._client, self._turns = client, asyncio.Semaphore(_SCRAPES_AT_ONCE)

    async def load(self, running: Running) -> Load | str:
        """Or why there is none."""
        launch, servers = running.imported.launch, running.servers
        port = int(number(known_flags_of(launch).get("port")) or ENGINE_PORT) if launch else ENGINE_PORT
        answers = await asyncio.gather(*(self._sample(each, port) for each in servers))
        samples = [each for each in answers if isinstance(each, EngineSample)]
        if not samples:
            return str(answers[0]) if answers else "none of its pods is known to be ready"
        return load_since_start(samples, len(servers) - len(samples))

    async def _sample(self, pod: Object, port: int) -> EngineSample | str:
        metadata = pod["metadata"]
        path = kinds.POD.path(metadata["namespace"], f"{metadata['name']}:{port}", "proxy/metrics")
        async with self._turns:
            try:
                body: bytes | bytearray = await self._proxied(path)
            except ApiError as refusal:
                try:
                    async with asyncio.timeout(_SCRAPE_SECONDS):
                        body = await fetch_metrics(str(at(pod, "status", "podIP")), port, _MOST_BYTES)
                except (ScrapeError, TimeoutError):
                    why = (
                        "you may not get pods/proxy"
                        if refusal.status == 403
                        else "the API server's proxy failed"
                    )
                    return f"{why}, and its pods cannot be reached from here"
        try:
            sample = read_vllm(body.decode(errors="replace"), time.time())
        except ScrapeError as error:
            return str(error)
        started = sample.process_started or _started(pod)
        return (
            replace(sample, process_started=started) if started else "its pods do not say when they started"
        )

    async def _proxied(self, path: str) -> bytearray:
        body = bytearray()
        async with self._client.open("GET", path, timeout_seconds=_SCRAPE_SECONDS) as response:
            async for chunk in response.content.iter_any():
                if len(body := body + chunk) > _MOST_BYTES:
                    raise ApiError(0, "too long")
        return body


def _started(pod: Object) -> float | None:
    """With several API servers, vLLM does not export its start."""
    times = [at(each, "state", "running", "startedAt") for each in items(pod, "status", "containerStatuses")]
    return max((datetime.fromisoformat(each).timestamp() for each in times if each), default=None)


def load_since_start(samples: Sequence[EngineSample], unobserved_pods: int) -> Load:
    """Pods that did not answer are taken to be as busy as those that did."""

    def total(counter: metrics.CounterName) -> float:
        return sum(each.counters.get(counter, 0.0) for each in samples)

    ages = [max(1.0, each.at_seconds - (each.process_started or 0)) for each in samples]
    rate = sum(each.counters.get("finished", 0.0) / age for each, age in zip(samples, ages, strict=True))
    rate *= 1 + unobserved_pods / len(samples)
    traffic: Object = {"requestsPerSecond": float(f"{max(_LEAST_RATE, ASSUMED_PEAK_OVER_MEAN * rate):.3g}")}
    if finished := total("finished"):
        lengths = {
            "inputTokens": max(1, round(total("input_tokens") / finished)),
            "outputTokens": max(1, round(total("output_tokens") / finished)),
            "sharedPrefixPercent": min(99, int(100 * total("prefix_hits") / (total("prefix_queries") or 1))),
        }
        traffic["requests"] = [lengths]
    tpot = merged(each.latencies.get("tpot") for each in samples)
    return Load(
        source="Pods",
        observed_hours=round(min(ages) / 3600, 3),
        mean_requests_per_second=rate,
        traffic=traffic,
        unobserved_pods=unobserved_pods,
        preemptions_per_request=total("preemptions") / finished if finished else None,
        tpot_mean_ms=1000 * tpot.mean if tpot and tpot.mean else None,
        kv_cache_tokens=min(filter(None, (each.kv_cache_tokens for each in samples)), default=None),
    )
