"""vLLM's samples, under their old and new names, as one sample of a pod."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

from plimsoll.headroom.adapters import AdapterReading
from plimsoll.headroom.histogram import Histogram
from plimsoll.headroom.readings import EngineSample
from plimsoll.headroom.report import LatencyKind
from plimsoll.in_pod import ADAPTER_METRIC
from plimsoll.telemetry.exposition import Reader, Sample, ScrapeError
from plimsoll.vllm import metrics

_LATENCIES: Mapping[LatencyKind, tuple[str, ...]] = {
    "ttft": metrics.TTFT,
    "tpot": metrics.TPOT,
    "e2e": metrics.E2E,
}
_READER = Reader(metrics.VLLM_METRICS)
_LEAN_READER = Reader(set(metrics.VLLM_METRICS) - set(metrics.TPOT_FALLBACKS))  # a quarter fewer lines
_MOST_ADAPTERS = 64
_LARGEST = 1e18  # no true count comes near it, and sums of such values stay finite

_Series = Mapping[str, Sequence[tuple[Mapping[str, str], float]]]


def read_vllm(text: str, at_seconds: float) -> EngineSample:
    """The pod's state in one scrape."""
    sample = engine_sample(_LEAN_READER.read(text), at_seconds) if metrics.TPOT[0] in text else None
    return sample if sample and "tpot" in sample.latencies else engine_sample(_READER.read(text), at_seconds)


def engine_sample(samples: Iterable[Sample], at_seconds: float) -> EngineSample:
    """One pod's samples. Its engines are added up, but the KV cache is that of the fullest."""
    series: dict[str, list[tuple[Mapping[str, str], float]]] = defaultdict(list)
    for name, labels, value in samples:
        if 0 <= value <= _LARGEST:  # NaN fails too
            series[name].append((labels, value))
    running, waiting = _values(series, metrics.RUNNING), _values(series, metrics.WAITING)
    if not running or not waiting:
        raise ScrapeError("it has no vllm:num_requests_* metrics, which --disable-log-stats turns off")
    # Requests deferred for an adapter or a KV transfer are not waiting for capacity.
    for_capacity = [
        value for labels, value in series[metrics.WAITING_BY_REASON] if labels.get("reason") == "capacity"
    ]
    latencies = {kind: _histogram(series, names) for kind, names in _LATENCIES.items()}
    config: Mapping[str, str] = next((labels for labels, _ in series[metrics.CACHE_CONFIG]), {})
    counters = {
        ours: sum(found) for ours, names in metrics.COUNTERS.items() if (found := _values(series, *names))
    }
    return EngineSample(
        at_seconds=at_seconds,
        running=sum(running),
        waiting=sum(for_capacity or waiting),
        kv_cache_usage=max(
            (usage for usage in _values(series, *metrics.KV_CACHE_USAGE) if usage <= 1), default=None
        ),
        counters=counters
        | ({"failed": _failed(series)} if counters.keys() & {"answered", "finished"} else {}),
        latencies={kind: histogram for kind, histogram in latencies.items() if histogram},
        process_started=max(_values(series, metrics.STARTED), default=None),
        kv_cache_tokens=_size(config, "kv_cache_size_tokens") or None,
        # Data-parallel engines add their blocks up, and each shows the sum.
        kv_cache_block_tokens=_size(config, "num_gpu_blocks") * _size(config, "block_size") / len(running)
        or None,
        adapters=tuple(
            AdapterReading(*(labels.get(name, "") for name in AdapterReading._fields))
            for labels, _ in series[ADAPTER_METRIC][:_MOST_ADAPTERS]
        ),
    )


def _failed(series: _Series) -> float:
    """A 4xx counts, as after an edit that shortens the context. A stream that breaks has had its 200."""
    (answers,), (ends,) = metrics.COUNTERS["answered"], metrics.COUNTERS["finished"]
    refused = sum(value for labels, value in series[answers] if labels.get("status", "2") >= "4")
    return refused + sum(value for labels, value in series[ends] if labels.get("finished_reason") == "error")


def _size(labels: Mapping[str, str], name: str) -> int:
    """0 for one that is absent or reads "None"."""
    text = labels.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 16 else 0


def _values(series: _Series, *names: str) -> list[float]:
    for name in names:
        if found := series.get(name):
            return [value for _, value in found]
    return []


def _histogram(series: _Series, names: Sequence[str]) -> Histogram | None:
    for name in names:
        if not (buckets := series.get(f"{name}_bucket")):
            continue
        try:
            bounds, places = _layout(tuple([labels["le"] for labels, _ in buckets]))
        except (KeyError, ValueError):
            raise ScrapeError(f"a bucket of {name} has no numeric bound") from None
        if math.inf in bounds and (totals := _values(series, f"{name}_sum")):
            counts = [0.0] * (len(bounds) + 1)  # the last takes those whose bound is no use
            for place, (_, value) in zip(places, buckets, strict=True):
                counts[place] += value
            counts.pop()
            rising = counts if counts == sorted(counts) else accumulate(counts, max)
            return Histogram(bounds, tuple(rising), sum(totals))
    return None


@lru_cache(maxsize=16)
def _layout(texts: tuple[str, ...]) -> tuple[tuple[float, ...], tuple[int, ...]]:
    """The bounds in order, and each bucket's place among them. All pods of a release have the same."""
    numbers = list(map(float, texts))
    bounds = tuple(sorted({bound for bound in numbers if 0 <= bound <= _LARGEST or bound == math.inf}))
    places = {bound: place for place, bound in enumerate(bounds)}
    return bounds, tuple(places.get(bound, -1) for bound in numbers)
