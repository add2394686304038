"""A simulated vLLM engine. Its readings are the sizing engine's own prediction, so they prove no accuracy.

Declared traffic is a fluid: counters advance by fractions of a request, and gauges hold means.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist

from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.validation import parse_spec
from plimsoll.errors import PlimsollError
from plimsoll.messages.rejections import rejection_words
from plimsoll.planning.correction import Correction
from plimsoll.sandbox import controls
from plimsoll.sandbox.stand_in import failures
from plimsoll.sandbox.stand_in.dcgm import GPUActivity
from plimsoll.sizing.images import with_image_tokens
from plimsoll.sizing.legality import why_illegal
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.prefix_cache import on_replica
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.serving import Prediction, predict
from plimsoll.sizing.traffic import Load, Mix, RequestClass

# vLLM's default buckets (v1/metrics/buckets.py).
_TTFT = (0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80)
_TTFT_BOUNDS = (*_TTFT, 160, 640, 2560)
_TPOT_BOUNDS = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80)
_LATENCY = (0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60)
_LATENCY_BOUNDS = (*_LATENCY, 120, 240, 480, 960, 1920, 7680)

_COUNTERS = ("request_success", "prompt_tokens", "generation_tokens", "num_preemptions")
_PREFIX_COUNTERS = ("prefix_cache_queries", "prefix_cache_hits")
_CLIENT_PATIENCE_SECONDS = 600  # bounds the queue of an overloaded server
_Z95 = NormalDist().inv_cdf(0.95)

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Traffic:
    """What is sent to one pod."""

    mix: Mix
    load: Load
    time_factor: float = 1.0  # how many times as long as predicted the engine takes over it
    error_share: float = 0.0  # of further requests, which get a 5xx


@dataclass(frozen=True, slots=True)
class Gauges:
    """The engine at one moment."""

    running: float = 0
    waiting: float = 0
    kv_cache_usage: float = 0


def declared_traffic(resource: Object, pods: int) -> Traffic | None:
    """One pod's share of an InferenceDeployment's declared traffic, times its load factor."""
    try:
        declared = parse_spec(InferenceDeploymentSpec, resource["spec"]).traffic
        mix, load = declared.mix(), declared.load()
    except PlimsollError as error:
        _logger.warning("sending no traffic to %s: %s", resource["metadata"]["name"], error)
        return None
    amount = load.amount * controls.number(controls.LOAD_FACTOR, 1, resource) / pods
    return Traffic(mix, Load(load.kind, amount)) if amount else None


class Histogram:
    """Cumulative counts; the last is that of +Inf."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self.counts = [0.0] * (len(bounds) + 1)
        self.total = 0.0

    def add(self, count: float, mean: float, p95: float = 0) -> None:
        """Add `count` values that are log-normal with this mean and 95th percentile, or else all alike."""
        self.total += count * mean
        self.counts[-1] += count
        spread = None
        if 0 < mean < p95:
            sigma = _Z95 - math.sqrt(max(0, _Z95**2 - 2 * math.log(p95 / mean)))
            spread = NormalDist(math.log(mean) - sigma**2 / 2, max(sigma, 1e-9))
        for index, bound in enumerate(self.bounds):
            self.counts[index] += count * (spread.cdf(math.log(bound)) if spread else mean <= bound)


@lru_cache(maxsize=1024)
def _prediction(replica: Replica, traffic: Traffic) -> Prediction | None:
    try:
        speed = Correction(time=traffic.time_factor, ttft=traffic.time_factor, tpot=traffic.time_factor)
        steady = speed.predict(replica, traffic.mix, traffic.load, 95)
        if not steady.saturated or traffic.load.kind == "concurrency":
            return replace(steady, saturated=False)
        # The queue is kept by the engine, so what is wanted here is a full server with none.
        full = speed.predict(replica, traffic.mix, Load("concurrency", max(1, steady.running_requests)), 95)
        return replace(full, saturated=True)
    except PlimsollError as error:
        _logger.warning("a pod stays idle: %s", error)
        return None


class SimulatedEngine:
    """Nothing runs between readings: each one first catches up with the clock."""

    def __init__(self, replica: Replica, clock: Callable[[], float] = time.monotonic) -> None:
        self.replica, self._clock = replica, clock
        self.memory = estimate_memory(replica)
        self.started_at = time.time()
        self.counters = dict.fromkeys((*_COUNTERS, *_PREFIX_COUNTERS), 0.0)
        lengths = (step * 10**power for power in range(8) for step in (1, 2, 5))
        token_bounds = tuple(length for length in lengths if length <= replica.engine.max_context)
        self.histograms = {
            "time_to_first_token_seconds": Histogram(_TTFT_BOUNDS),
            "inter_token_latency_seconds": Histogram(_TPOT_BOUNDS),
            "request_time_per_output_token_seconds": Histogram(_TPOT_BOUNDS),
            "e2e_request_latency_seconds": Histogram(_LATENCY_BOUNDS),
            "request_queue_time_seconds": Histogram(_LATENCY_BOUNDS),
            "request_prompt_tokens": Histogram(token_bounds),
            "request_generation_tokens": Histogram(token_bounds),
        }
        self.running = 0  # requests of real clients, which come on top of the declared traffic
        self.failed_requests = 0.0
        self._held_tokens = 0
        self._traffic: Traffic | None = None
        self._backlog = 0.0
        self._caught_up_at = self._clock()

    def failure(self) -> failures.Failure | None:
        """Why vLLM would not start, if by the estimate it would not."""
        memory = self.memory
        if illegal := why_illegal(self.replica):
            return failures.Failure(failures.BAD_ARGUMENTS, f"ValueError: {rejection_words(illegal)}")
        if memory.weights_bytes + memory.activation_bytes > memory.total_bytes:
            return failures.failure_of(failures.CUDA_OOM, "", self.replica.gpu)
        if memory.outcome != "started":
            context = self.replica.engine.max_context
            return failures.kv_too_small(context, memory.needed_kv_cache_bytes, memory.kv_cache_bytes)
        return None

    def set_traffic(self, traffic: Traffic | None) -> None:
        """Serve this from now on."""
        if traffic:
            mix = with_image_tokens(traffic.mix, self.replica.model, self.replica.engine.media)
            traffic = replace(traffic, mix=on_replica(mix, self.replica))
        if traffic != self._traffic:
            self.advance()
            self._traffic = traffic

    async def serve(self, input_tokens: int, output_tokens: int) -> AsyncGenerator[int, None]:
        """One client's request: each output token's number, at the pace predicted for those in flight."""
        mix = (RequestClass(input_tokens, output_tokens),)
        predicted = predict(self.replica, mix, Load("concurrency", self.running + 1))
        self.running += 1
        self._held_tokens += input_tokens
        try:
            await asyncio.sleep(predicted.ttft_mean_seconds)
            for number in range(1, output_tokens + 1):
                await asyncio.sleep(predicted.tpot_mean_seconds * (number > 1))
                yield number
            self._count_tokens(mix, 1)
            self._count_times(predicted, 1, 0)
        finally:
            self.running -= 1
            self._held_tokens -= input_tokens

    def advance(self) -> Gauges:
        """Count what was served since the last call."""
        flow = self._advance_flow()
        usage = (
            flow.kv_cache_usage
            + self._held_tokens / max(1, self.memory.kv_cache_tokens) / self.replica.data_parallel
        )
        return Gauges(flow.running + self.running, flow.waiting, min(1.0, usage))

    def _advance_flow(self) -> Gauges:
        now = self._clock()
        seconds, self._caught_up_at = now - self._caught_up_at, now
        predicted = self._predicted()
        if not self._traffic or not predicted or predicted.requests_per_second <= 0:
            self._backlog = 0
            return Gauges()
        rate = predicted.requests_per_second
        excess = max(0, self._traffic.load.amount - rate) * seconds
        self._backlog = min(self._backlog + excess, rate * _CLIENT_PATIENCE_SECONDS) * predicted.saturated
        self.failed_requests += self._traffic.error_share * rate * seconds
        self._count_tokens(self._traffic.mix, rate * seconds)
        self._count_times(predicted, rate * seconds, self._backlog / rate)
        waiting = predicted.waiting_requests + self._backlog
        return Gauges(predicted.running_requests, waiting, predicted.kv_cache_usage)

    def gpu_activity(self) -> GPUActivity:
        """What DCGM reads on each of its GPUs. vLLM takes its memory at start, whatever the load."""
        used_bytes = self.memory.budget_bytes
        if not (predicted := self._predicted()):
            return GPUActivity(used_bytes)
        # As on a real GPU, utilization is full whenever any request is running.
        in_flight = predicted.running_requests
        closed_loop = self._traffic and self._traffic.load.kind == "concurrency"
        busy = min(1.0, in_flight) if closed_loop else -math.expm1(-in_flight)
        return GPUActivity(used_bytes, busy, predicted.bandwidth_usage, predicted.compute_usage)

    def _predicted(self) -> Prediction | None:
        return _prediction(self.replica, self._traffic) if self._traffic else None

    def _count_tokens(self, mix: Mix, requests: float) -> None:
        self.counters["request_success"] += requests
        total_weight = sum(each.weight for each in mix)
        for each in mix:
            count = requests * each.weight / total_weight
            output_tokens = each.output_tokens if self.replica.model.task == "generate" else 0
            self.counters["prompt_tokens"] += count * each.input_tokens
            self.counters["generation_tokens"] += count * output_tokens
            if self.replica.engine.prefix_caching:
                self.counters["prefix_cache_queries"] += count * each.input_tokens
                self.counters["prefix_cache_hits"] += (
                    count * each.input_tokens * each.shared_prefix * each.found
                )
            for name, tokens in (("prompt", each.input_tokens), ("generation", output_tokens)):
                self.histograms[f"request_{name}_tokens"].add(count, tokens, tokens * (1 + 0.9 * each.spread))

    def _count_times(self, predicted: Prediction, requests: float, backlog_seconds: float) -> None:
        rate, wait = predicted.requests_per_second, backlog_seconds
        gaps = max(0, predicted.output_tokens_per_second / rate - 1) * requests
        tpot = predicted.tpot_mean_seconds, predicted.tpot_seconds
        histograms = self.histograms
        histograms["time_to_first_token_seconds"].add(
            requests, predicted.ttft_mean_seconds + wait, predicted.ttft_seconds + wait
        )
        histograms["e2e_request_latency_seconds"].add(
            requests, predicted.latency_mean_seconds + wait, predicted.latency_seconds + wait
        )
        histograms["request_queue_time_seconds"].add(requests, predicted.waiting_requests / rate + wait)
        histograms["request_time_per_output_token_seconds"].add(requests, *tpot)
        histograms["inter_token_latency_seconds"].add(gaps, *tpot)
