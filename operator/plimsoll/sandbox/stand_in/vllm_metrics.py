"""A simulated engine's state under vLLM's metric names, labels and buckets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from plimsoll.sandbox.stand_in.engine import SimulatedEngine
from plimsoll.sizing.memory.kv_cache import block_tokens

_HELP = "Simulated."
_Kind = type[GaugeMetricFamily | CounterMetricFamily]


@dataclass(frozen=True)
class _Scrape(Collector):
    engine: SimulatedEngine
    model_name: str

    def collect(self) -> Iterator[Metric]:
        engine, gauges = self.engine, self.engine.advance()
        yield GaugeMetricFamily("process_start_time_seconds", _HELP, engine.started_at)
        yield self._single(GaugeMetricFamily, "num_requests_running", gauges.running)
        yield self._single(GaugeMetricFamily, "num_requests_waiting", gauges.waiting)
        yield self._single(GaugeMetricFamily, "kv_cache_usage_perc", gauges.kv_cache_usage)
        by_reason = {"capacity": gauges.waiting, "deferred": 0}
        yield self._split(GaugeMetricFamily, "num_requests_waiting_by_reason", "reason", by_reason)
        for name, count in engine.counters.items():
            if name == "request_success":
                ends = dict.fromkeys(("stop", "abort", "error", "repetition"), 0.0) | {"length": count}
                yield self._split(CounterMetricFamily, name, "finished_reason", ends)
            else:
                yield self._single(CounterMetricFamily, name, count)
        answers = CounterMetricFamily("http_requests", _HELP, labels=["handler", "method", "status"])
        for status, count in (("2xx", engine.counters["request_success"]), ("5xx", engine.failed_requests)):
            answers.add_metric(["/v1/completions", "POST", status], count)
        yield answers
        rejections = CounterMetricFamily("vllm:admission_rejections", _HELP, labels=["model_name", "reason"])
        for reason in ("max_num_queued_reqs", "max_num_queued_tokens"):
            rejections.add_metric([self.model_name, reason], 0)
        yield rejections
        for name, histogram in engine.histograms.items():
            family = HistogramMetricFamily(f"vllm:{name}", _HELP, labels=["engine", "model_name"])
            bounds = [*(str(float(bound)) for bound in histogram.bounds), "+Inf"]
            buckets = list(zip(bounds, histogram.counts, strict=True))
            family.add_metric(["0", self.model_name], buckets, histogram.total)
            yield family
        yield self._cache_config()

    def _single(self, kind: _Kind, name: str, value: float) -> Metric:
        family = kind(f"vllm:{name}", _HELP, labels=["engine", "model_name"])
        family.add_metric(["0", self.model_name], value)
        return family

    def _split(self, kind: _Kind, name: str, label: str, values: Mapping[str, float]) -> Metric:
        family = kind(f"vllm:{name}", _HELP, labels=["engine", "model_name", label])
        for part, value in values.items():
            family.add_metric(["0", self.model_name, part], value)
        return family

    def _cache_config(self) -> Metric:
        replica, tokens = self.engine.replica, self.engine.memory.kv_cache_tokens
        labels = {
            "block_size": block_tokens(replica),
            "cache_dtype": "auto" if replica.kv_dtype == replica.model.kv_dtype else replica.kv_dtype,
            "enable_prefix_caching": replica.engine.prefix_caching,
            "engine": 0,
            "gpu_memory_utilization": replica.engine.gpu_memory_utilization,
            "kv_cache_memory_bytes": None,
            "kv_cache_size_tokens": tokens,
            "num_gpu_blocks": tokens // block_tokens(replica),
        }
        family = GaugeMetricFamily("vllm:cache_config_info", _HELP, labels=list(labels))
        family.add_metric([str(value) for value in labels.values()], 1)
        return family


def render_vllm(engine: SimulatedEngine, model_name: str) -> str:
    """One scrape of /metrics."""
    return generate_latest(_Scrape(engine, model_name)).decode()
