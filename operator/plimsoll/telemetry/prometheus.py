"""Readings from an existing Prometheus, in two queries a round.

The queries fetch raw samples and no rates, so that both sources share all the arithmetic.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from plimsoll.headroom import missing
from plimsoll.headroom.fleet import Exporter, ServedDeployment, ServingPod
from plimsoll.headroom.readings import EngineSample, GPUReading
from plimsoll.headroom.report import Missing
from plimsoll.telemetry.dcgm import DCGM_METRICS, gpu_holder, gpu_readings
from plimsoll.telemetry.exposition import Sample, ScrapeError
from plimsoll.telemetry.prometheus_api import PrometheusAPI, PrometheusSettings, QueryError
from plimsoll.telemetry.sources import Engines, Nodes
from plimsoll.telemetry.vllm import engine_sample
from plimsoll.vllm.metrics import RUNNING, TPOT, TPOT_FALLBACKS, VLLM_METRICS

_STALE_SECONDS = 150  # two scrapes missed at Prometheus's default interval of a minute
_LAG_SECONDS = 45  # a copy this far behind another is from a Prometheus, or a job, that has stopped

# A query's own time is on every value, so the time of the scrape is asked for as a series, with this label.
_TIME_LABEL = "plimsoll_scrape_time"
_VLLM_ANCHOR = RUNNING
_DCGM_ANCHORS = (
    "DCGM_FI_DEV_GPU_TEMP",
    "DCGM_FI_DEV_FB_USED",
    "DCGM_FI_DEV_FB_USED_BYTES",
    "DCGM_FI_PROF_DRAM_ACTIVE",
)
_OWN_LABELS = (_TIME_LABEL, "engine", "model_name")  # the anchor's other labels say who scraped it
_NODE_LABELS = ("node", "kubernetes_node", "Hostname", "hostname")

_PodKey = tuple[str | None, str | None]  # namespace, name
_Target = tuple[str, ...]


def _named(names: Iterable[str], *matchers: str) -> str:
    return "{" + ",".join((f'__name__=~"{"|".join(names)}"', *matchers)) + "}"


def _times(selectors: Iterable[str]) -> str:
    times = " or ".join(f"timestamp({selector})" for selector in selectors)
    return f'label_replace({times}, "{_TIME_LABEL}", "1", "", "")'


def _vllm_query(namespaces: Iterable[str]) -> str:
    ours = f'namespace=~"{"|".join(sorted(set(namespaces)))}"'
    best = TPOT[0]
    rest = [name for name in VLLM_METRICS if name not in TPOT_FALLBACKS]
    return (
        f"({_named(rest, ours)} and on (namespace, pod) {_VLLM_ANCHOR}{{{ours}}})"
        # `or` passes over what matches its left side in all but the name, unless the name is listed.
        f" or on (__name__) ({_named(TPOT_FALLBACKS, ours)} unless on (namespace, pod) {best}_sum{{{ours}}})"
        f" or {_times([f'{_VLLM_ANCHOR}{{{ours}}}'])}"
    )


_DCGM_QUERY = f"{_named(DCGM_METRICS)} or {_times(_DCGM_ANCHORS)}"


class PrometheusSource:
    """Finds vLLM by the `namespace` and `pod` labels that a PodMonitor or ServiceMonitor attaches."""

    def __init__(self, settings: PrometheusSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self._api, self._clock = PrometheusAPI(settings), clock
        self._awaited: dict[str, float | None] = {}  # by pod UID: since when; None once it has had series

    async def read(
        self, deployments: Sequence[ServedDeployment], exporters: Sequence[Exporter]
    ) -> tuple[Engines, Nodes]:
        """`exporters` only help to tell which node a series is from."""
        pods = {(each.namespace, pod.name): pod for each in deployments for pod in each.pods}
        holders: dict[_PodKey, str] = {
            (namespace, member.name): member.node
            for (namespace, _), pod in pods.items()
            for member in pod.members
            if member.node
        }
        if not holders:
            return {}, {}
        return await asyncio.gather(self._engines(pods), self._nodes(holders, exporters))

    async def close(self) -> None:
        """No connection outlives its query."""

    async def _engines(self, pods: Mapping[tuple[str, str], ServingPod]) -> Engines:
        ready = {key: pod for key, pod in pods.items() if pod.ready}
        self._awaited = {pod.uid: self._awaited.get(pod.uid, self._clock()) for pod in ready.values()}
        try:
            now, samples = await self._api.query(_vllm_query(namespace for namespace, _ in pods))
        except QueryError as error:
            return {pod.uid: error.missing for pod in ready.values()}
        by_pod: dict[_PodKey, list[Sample]] = defaultdict(list)
        for sample in samples:
            by_pod[sample[1].get("namespace"), sample[1].get("pod")].append(sample)
        scraped = {namespace for namespace, _ in by_pod}
        engines: dict[str, EngineSample | Missing] = {}
        for key, pod in ready.items():
            since = self._awaited[pod.uid]
            if key in by_pod:
                engines[pod.uid], self._awaited[pod.uid] = _engine(pod, by_pod[key], now), None
            elif since is not None and key[0] in scraped and self._clock() - since < _STALE_SECONDS:
                engines[pod.uid] = missing.not_discovered(pod)
            else:
                engines[pod.uid] = missing.no_vllm_series(pod)
            await asyncio.sleep(0)
        return engines

    async def _nodes(self, holders: Mapping[_PodKey, str], exporters: Sequence[Exporter]) -> Nodes:
        names = set(holders.values())
        try:
            now, samples = await self._api.query(_DCGM_QUERY)
        except QueryError as error:
            return dict.fromkeys(names, error.missing)
        addresses = {exporter.address: exporter.node for exporter in exporters}
        by_node = await asyncio.to_thread(_by_node, samples, holders, addresses)
        nodes: dict[str, tuple[GPUReading, ...] | Missing] = {}
        for name in names:
            nodes[name] = _gpus(by_node.get(name, ()), now) or missing.no_dcgm_series(name)
            await asyncio.sleep(0)
        return nodes


def _engine(pod: ServingPod, samples: Sequence[Sample], now: float) -> EngineSample | Missing:
    """From one copy alone, where an HA pair or two monitors scrape the pod: copies must not be added up."""
    anchors = [(labels, at) for _, labels, at in samples if _TIME_LABEL in labels]
    names = sorted({name for labels, _ in anchors for name in labels}.difference(_OWN_LABELS))

    def target(labels: Mapping[str, str]) -> _Target:
        return tuple([labels.get(name, "") for name in names])

    times = {target(labels): at for labels, at in anchors if now - at <= _STALE_SECONDS}
    if not times:
        return missing.stale_vllm_series(pod, _STALE_SECONDS)
    # The same copy each round, while it keeps up: between two, a counter could seem to fall.
    chosen = min(each for each, at in times.items() if max(times.values()) - at <= _LAG_SECONDS)
    try:
        return engine_sample((each for each in samples if target(each[1]) == chosen), times[chosen])
    except ScrapeError as error:
        return missing.no_vllm_series(pod, str(error))


def _by_node(
    samples: Iterable[Sample], holders: Mapping[_PodKey, str], addresses: Mapping[str, str]
) -> dict[str, list[Sample]]:
    """`Hostname` is tried last, as it may hold the exporter pod's name."""
    by_exporter: dict[_Target, list[Sample]] = defaultdict(list)
    for sample in samples:
        by_exporter[tuple([sample[1].get(name, "") for name in ("instance", *_NODE_LABELS)])].append(sample)
    by_node: dict[str, list[Sample]] = defaultdict(list)
    for (instance, *named), found in by_exporter.items():
        held = next(filter(None, (holders.get(gpu_holder(labels)) for _, labels, _ in found)), None)
        address = instance.rpartition(":")[0].strip("[]")
        by_node[held or addresses.get(address) or next(filter(None, named), "")] += found
    return by_node


def _gpus(samples: Sequence[Sample], now: float) -> tuple[GPUReading, ...]:
    """Where there are copies of a field, the latest wins."""

    def series(labels: Mapping[str, str]) -> frozenset[tuple[str, str]]:
        return frozenset(
            each for each in labels.items() if each[0] not in (_TIME_LABEL, "err_code", "err_msg")
        )

    times = {series(labels): at for _, labels, at in samples if _TIME_LABEL in labels}
    oldest = max(now - _STALE_SECONDS, max(times.values(), default=now) - _LAG_SECONDS)
    dated = ((times.get(series(each[1]), 0.0), each) for each in samples if each[0])
    return gpu_readings(each for at, each in sorted(dated, key=lambda pair: pair[0]) if at >= oldest)
