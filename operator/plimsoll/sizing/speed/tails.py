"""Just enough of a latency's distribution to give its percentiles."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

_MAX_ITERATIONS = 60
_NEVER = 1e-7


class Delay(NamedTuple):
    """A wait that happens with `probability`, and is then exponential with mean `scale_seconds`."""

    probability: float
    scale_seconds: float

    @property
    def mean_seconds(self) -> float:
        """The mean over all requests, delayed or not."""
        return self.probability * self.scale_seconds


class Band(NamedTuple):
    """A `share` of requests, whose time is uniform between two bounds before any `Delay`."""

    share: float
    low_seconds: float
    high_seconds: float


def shifted_delay(mean_seconds: float, variance: float) -> tuple[float, Delay]:
    """A wait with this mean and variance, as a part that all requests have and a `Delay`."""
    if mean_seconds <= 0 or variance <= 0:
        return max(0.0, mean_seconds), Delay(0.0, 0.0)
    if variance < mean_seconds**2:
        return mean_seconds - math.sqrt(variance), Delay(1.0, math.sqrt(variance))
    scale = (variance / mean_seconds + mean_seconds) / 2
    return 0.0, Delay(mean_seconds / scale, scale)


def summed(first: Delay, second: Delay) -> list[Delay]:
    """The sum of two independent delays, as terms whose tails add up to its own. One may weigh below 0."""
    delays = [each for each in (first, second) if each.probability > _NEVER and each.scale_seconds > 0]
    if len(delays) < 2:
        return delays
    (short_chance, short), (long_chance, long) = sorted(delays, key=lambda each: each.scale_seconds)
    long = max(long, short * 1.0001)  # equal scales have another formula, which is the limit of this one
    return [
        Delay(short_chance * (1 - long_chance * long / (long - short)), short),
        Delay(long_chance * (1 + short_chance * short / (long - short)), long),
    ]


def share_above(bands: Sequence[Band], delays: Sequence[Delay], seconds: float) -> float:
    """The share of requests that take longer than `seconds`, with the delays that `summed` gives."""
    total = 0.0
    for share, low, high in bands:
        if seconds <= low:
            total += share
            continue
        width = high - low + 1e-9
        reached, beyond = (seconds - low, 0.0) if seconds - low < width else (width, seconds - low - width)
        above = width - reached
        for probability, scale in delays:
            above -= probability * scale * math.exp(-beyond / scale) * math.expm1(-reached / scale)
        total += share * above / width
    return total


def allowed_share(percentile: float) -> float:
    """The share of requests above a percentile. One that falls between two classes goes to the slower."""
    return (1 - percentile / 100) * (1 - 1e-4)


def quantile(bands: Sequence[Band], delays: Sequence[Delay], percentile: float) -> float:
    """The time that `percentile` per cent of requests stay within."""
    allowed = allowed_share(percentile)
    low = min(band.low_seconds for band in bands)
    high = max(band.high_seconds for band in bands) + 1e-8
    if (beyond := share_above(bands, delays, high)) > allowed:
        if len(delays) == 1:
            return high + delays[0].scale_seconds * math.log(beyond / allowed)
        low, high = high, high - sum(each.scale_seconds for each in delays) * math.log(allowed / 2)
        # On a log scale an exponential tail is nearly a straight line, which the root finder crosses at once.
        return find_root(lambda x: math.log(allowed / share_above(bands, delays, x)), low, high, 1e-5)
    return find_root(lambda x: 1 - share_above(bands, delays, x) / allowed, low, high, 1e-5)


def find_root(rising: Callable[[float], float], low: float, high: float, tolerance: float) -> float:
    """Where a rising function crosses zero, or the bound that it comes nearest at (the Illinois method)."""
    below, above = rising(low), rising(high)
    if below >= 0 or above <= 0:
        return low if below >= 0 else high
    point, side = low, 0
    for _ in range(_MAX_ITERATIONS):
        point = low + (high - low) * min(max(below / (below - above), 1e-6), 1 - 1e-6)
        value = rising(point)
        if abs(value) <= tolerance or high - low <= tolerance * abs(high):
            break
        if value < 0:
            low, below, above, side = point, value, above / 2 if side < 0 else above, -1
        else:
            high, above, below, side = point, value, below / 2 if side > 0 else below, 1
    return point
