"""What one replica can carry for the traffic that is really served, at the speed that is really seen."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean

from plimsoll.errors import PlimsollError
from plimsoll.headroom import missing
from plimsoll.headroom.activity import Activity
from plimsoll.headroom.report import Bottleneck, Missing
from plimsoll.sizing.prefix_cache import has_many_prefixes
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.capacity import Capacity, capacity
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load, LoadKind, Mix, Prefixes, RequestClass

# Observations are rounded to steps, so that noise neither misses the engine's cache nor moves the answer.
_STEP = 1.05
_PREFIX_STEPS = 20
_FEWEST_MISSES = 0.001

# A replica up to this much slower than predicted is within the estimate's own error.
_TOLERATED_SLOWDOWN = 1.15
_FEWEST_TIMED_REQUESTS = 10
_NEAR_TIE = 0.08  # of the datasheet's peaks


@dataclass(frozen=True, slots=True)
class Estimate:
    """One replica at the edge of its SLO."""

    load: float  # requests in flight or per second, as the deployment declares its traffic
    limit: Bottleneck
    busiest: Bottleneck  # of bandwidth and compute
    ttft_seconds: float  # the mean
    nominal_requests_per_second: float  # had it been as fast as predicted


def mean_lengths(activity: Activity) -> tuple[float | None, float | None]:
    """Input and output tokens of a request. None until one has finished."""
    inputs = activity.quotient("sized_input_tokens", "sized")
    if inputs is not None:
        return inputs, activity.quotient("sized_output_tokens", "sized")
    # These count unfinished requests too, so they are only the second choice.
    return activity.quotient("input_tokens", "finished"), activity.quotient("output_tokens", "finished")


def observed_load(seen: Activity, kind: LoadKind) -> float:
    """In the deployment's own terms. A closed loop sends as fast as it is served, so its rate is always
    near the limit, and only the number of clients says how much room is left."""
    return seen.in_flight if kind == "concurrency" else seen.arrivals_per_second


def observed_mix(declared: Mix, activity: Activity, max_context: int) -> Mix:
    """The declared mix, stretched to the observed means: vLLM's 1-2-5 buckets hide its shape."""
    hits = activity.quotient("prefix_hits", "prefix_queries")
    return stretched_mix(declared, *mean_lengths(activity), hits, max_context)


def stretched_mix(
    declared: Mix, inputs: float | None, outputs: float | None, hits: float | None, max_context: int
) -> Mix:
    """The declared mix with these mean lengths and this share of prefix cache hits.

    Both the observed and the declared prompts hold their images' tokens.
    """
    weight = sum(each.weight for each in declared)
    declared_inputs = sum(each.weight * each.input_tokens for each in declared) / weight
    declared_outputs = sum(each.weight * each.output_tokens for each in declared) / weight
    input_scale, output_scale = _scale(inputs, declared_inputs), _scale(outputs, declared_outputs)
    mix = tuple(
        replace(
            each,
            input_tokens=_stretched(each.input_tokens, input_scale),
            output_tokens=_stretched(each.output_tokens, output_scale),
        )
        for each in declared
    )
    longest = max(each.longest_tokens for each in mix)
    if mix != declared and longest > max_context:
        # vLLM serves nothing that long, so the declared shape cannot be the real one.
        inputs, outputs = declared_inputs * input_scale, declared_outputs * output_scale
        fit = min(1.0, (max_context - 2) / (inputs + outputs))
        images = max(declared, key=lambda each: each.weight * each.image_tokens).images
        mix = (RequestClass(_stretched(inputs, fit), _stretched(outputs, fit), images=images),)
        if has_many_prefixes(declared):
            most = max(declared, key=lambda each: (bool(each.prefixes), each.weight * each.input_tokens))
            mix = (replace(mix[0], shared_prefix=most.shared_prefix, prefixes=most.prefixes),)
    return _with_prefix_hits(mix, hits)


def _with_prefix_hits(mix: Mix, hits: float | None) -> Mix:
    tokens = [each.weight * each.input_tokens for each in mix]
    declared = fmean([each.shared_prefix for each in mix], tokens)
    if hits is not None and has_many_prefixes(mix) and hits <= declared:
        # The prefixes are as long as declared, and were found this often.
        found = 1 - _stepped(max(1 - hits / declared, _FEWEST_MISSES))
        return tuple(_found(each, found) for each in mix)
    if hits is not None and has_many_prefixes(mix):
        mix = tuple(_found(each, 1.0) for each in mix)
    if hits is None or abs(hits - declared) < 0.5 / _PREFIX_STEPS:
        return mix
    shared = min(round(hits * _PREFIX_STEPS), _PREFIX_STEPS - 1) / _PREFIX_STEPS
    return tuple(replace(each, shared_prefix=shared) for each in mix)


def _found(requests: RequestClass, share: float) -> RequestClass:
    return replace(requests, prefixes=replace(requests.prefixes or Prefixes(1), found=share))


def estimate(
    replica: Replica,
    mix: Mix,
    slo: SLO,
    kind: LoadKind,
    seen: Activity | None,
    pods: int,
    expected_slowdown: float = 1.0,
) -> Estimate | Missing:
    """`seen` is the total of the `pods` that have this shape, if any has been measured."""
    try:
        # A replica that is twice as slow is a normal one with half the time for everything.
        observed = token_time_ratio(replica, mix, kind, seen, pods) if seen else None
        slowdown = expected_slowdown * _beyond_tolerance(observed and observed / expected_slowdown)
        nominal = capacity(replica, mix, slo, kind)
        found = capacity(replica, mix, _tightened(slo, slowdown), kind)
    except PlimsollError as error:
        return missing.no_capacity(f"a replica's capacity cannot be estimated ({error})")
    if found.load <= 0:
        return missing.no_capacity("by the estimate, even one request of the observed lengths misses the SLO")
    edge = found.prediction
    return Estimate(
        load=found.load / slowdown if kind == "rate" else found.load,
        limit=_limit(found),
        busiest="compute" if edge.compute_usage > edge.bandwidth_usage else "memory_bandwidth",
        ttft_seconds=edge.ttft_mean_seconds * slowdown,
        nominal_requests_per_second=nominal.prediction.requests_per_second / expected_slowdown,
    )


def _scale(observed: float | None, declared: float) -> float:
    return _stepped(observed / declared) if observed and declared else 1.0


def _stepped(value: float) -> float:
    return _STEP ** round(math.log(value, _STEP))


def _stretched(tokens: float, scale: float) -> int:
    return max(1, round(tokens * scale)) if tokens else 0


def token_time_ratio(replica: Replica, mix: Mix, kind: LoadKind, seen: Activity, pods: int) -> float | None:
    """Observed over predicted token time at the observed batch. None with too few requests to tell."""
    tpot = seen.latencies.get("tpot")
    if tpot is None or tpot.count < _FEWEST_TIMED_REQUESTS or not tpot.mean:
        return None
    # Little's law gives the batch more steadily than a few samples of the gauges, but leaves out prefills.
    batch = max(1.0, seen.in_flight / pods, seen.rates.get("output_tokens", 0.0) * tpot.mean / pods)
    batch = min(batch, replica.most_running)
    predicted = _predicted_tpot(replica, mix, Load("concurrency", math.ceil(_stepped(batch))))
    if kind == "rate" and seen.admitted_per_second and predicted < tpot.mean / _TOLERATED_SLOWDOWN:
        # Random arrivals bunch up, which slows tokens more than a steady batch of the same mean does.
        rate = Load("rate", _stepped(seen.admitted_per_second / pods))
        predicted = max(predicted, _predicted_tpot(replica, mix, rate))
    return tpot.mean / predicted if predicted > 0 else None


def _beyond_tolerance(slowdown: float | None) -> float:
    """A faster replica gets no credit."""
    if slowdown is None or slowdown <= _TOLERATED_SLOWDOWN:
        return 1.0
    # Eased in, so that headroom does not jump at the tolerance.
    return _stepped(min(slowdown, 1 + 2 * (slowdown - _TOLERATED_SLOWDOWN)))


@lru_cache(maxsize=8192)
def _predicted_tpot(replica: Replica, mix: Mix, load: Load) -> float:
    return predict(replica, mix, load).tpot_mean_seconds


def _tightened(slo: SLO, slowdown: float) -> SLO:
    def scaled(seconds: float | None) -> float | None:
        return None if seconds is None else seconds / slowdown

    return SLO(
        scaled(slo.ttft_seconds), scaled(slo.tpot_seconds), scaled(slo.latency_seconds), slo.percentile
    )


def _limit(found: Capacity) -> Bottleneck:
    if found.limit in ("kv_cache", "max_num_seqs"):
        return found.limit
    edge = found.prediction
    if edge.bottleneck not in ("compute", "memory_bandwidth"):
        return edge.bottleneck
    # By what the counters will read there, as they are shown beside it. Up to there bandwidth reads the
    # higher, so it also takes a near tie.
    return "compute" if edge.compute_usage > edge.bandwidth_usage + _NEAR_TIE else "memory_bandwidth"
