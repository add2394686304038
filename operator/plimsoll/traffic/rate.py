"""The rate to size for.

A plan is made for random (Poisson) arrivals. Real ones come in bursts, so the rate is the one at which
random arrivals would bunch as densely as the log's do, and never less than its busiest minute.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from plimsoll.traffic.lengths import SIDES, Cell, mean, quantile, variance, weighted_quantile
from plimsoll.traffic.observed import Observed

# Batching and a plan's headroom absorb a shorter burst. benchmarks/replay.py is the evidence.
BURST_SECONDS = 3
_MINUTE_SECONDS = 60
_LEVELS_PER_E = 200  # windows are counted by level, each 0.5% wide
_WHOLE_REQUESTS = 0.75  # a count is whole and skewed, which puts its percentile above a normal one's

Measure = Literal["requests", "inputTokens", "outputTokens"]


@dataclass(frozen=True, slots=True)
class Peak:
    """The busiest minute or, where the times are coarser, the busiest step."""

    requests_per_second: float
    seconds: float
    start_seconds: float | None


@dataclass(frozen=True, slots=True)
class Burst:
    """`percentile` of the requests come in windows of `seconds` with at most `size` mean requests."""

    requests_per_second: float  # of random arrivals that do the same
    seconds: float
    measure: Measure
    size: float
    percentile: int


@dataclass(frozen=True, slots=True)
class Rates:
    mean: float
    peak: Peak
    burst: Burst
    resolution_seconds: float

    @property
    def is_for_bursts(self) -> bool:
        return self.burst.requests_per_second > self.peak.requests_per_second

    @property
    def to_size_for(self) -> float:
        return max(self.peak.requests_per_second, self.burst.requests_per_second)


def rates_of(observed: Observed, cells: Sequence[Cell], percentile: int) -> Rates:
    """`cells` is empty where lengths are not known."""
    # Two or three lone requests say nothing of the clock.
    shows_clock = observed.requests > 10 and not observed.is_in_steps
    tick = observed.timeline.resolution_seconds() if shows_clock else observed.timeline.step_seconds
    short, minute = (tick * math.ceil(each / tick - 1e-6) for each in (BURST_SECONDS, _MINUTE_SECONDS))
    average = observed.requests / observed.seconds
    busiest = max(observed.timeline.windows(minute), key=lambda window: window.requests)
    seconds = min(minute, observed.seconds)
    peak = Peak(max(average, busiest.requests / seconds), seconds, busiest.start_seconds)
    if observed.stated_minute_rate > peak.requests_per_second:
        peak = Peak(observed.stated_minute_rate, _MINUTE_SECONDS, None)
    bursts = (
        burst for each in sorted({short, minute}) for burst in _bursts(observed, cells, each, percentile)
    )
    return Rates(average, peak, max(bursts, key=lambda burst: burst.requests_per_second), tick)


def _bursts(observed: Observed, cells: Sequence[Cell], seconds: float, percentile: int) -> Iterator[Burst]:
    """By tokens too, as long requests may come together."""
    counts, prompts, answers = levels = [Counter[int]() for _ in range(3)]
    for _, requests, input_tokens, output_tokens in observed.timeline.windows(seconds):
        weight = math.ceil(requests)
        counts[round(math.log1p(requests) * _LEVELS_PER_E)] += weight
        prompts[round(math.log1p(input_tokens) * _LEVELS_PER_E)] += weight
        answers[round(math.log1p(output_tokens) * _LEVELS_PER_E)] += weight
    share = percentile / 100
    size, *tokens = (math.expm1(weighted_quantile(each.items(), share) / _LEVELS_PER_E) for each in levels)
    yield Burst(_poisson_mean(size - 1, 1.0, share) / seconds, seconds, "requests", size, percentile)
    measures: tuple[Measure, ...] = ("inputTokens", "outputTokens")
    for measure, side, amount in zip(measures, SIDES, tokens, strict=True):
        if cells and (usual := mean(cells, side)) > 0:
            # One long request is no burst: the classes have it already.
            others = (amount - quantile(cells, side, share)) / usual
            random = _poisson_mean(others, 1 + variance(cells, side) / usual**2, share)
            yield Burst(random / seconds, seconds, measure, amount / usual, percentile)


def _poisson_mean(reached: float, mean_square: float, share: float) -> float:
    """The mean count at which a sum of random arrivals, of mean size 1, has its percentile at `reached`."""
    half = NormalDist().inv_cdf(share) * math.sqrt(mean_square) / 2
    return (math.sqrt(half**2 + max(0.0, reached - _WHOLE_REQUESTS)) - half) ** 2
