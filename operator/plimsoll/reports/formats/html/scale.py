"""An axis: its ends, its ticks, and where a value falls on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_LOG_FROM_RATIO = 6
_MOST_TICKS = 7
_LEAST, _MOST = 1e-9, 1e15  # what lies beyond is drawn at the edge


@dataclass(frozen=True, slots=True)
class Scale:
    """From `low` to `high`."""

    low: float
    high: float
    is_log: bool
    ticks: tuple[float, ...]

    def share(self, value: float) -> float:
        """From 0 to 1."""
        value = min(max(value, self.low), self.high)
        if self.is_log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def scale_for(values: Sequence[float], *, from_zero: bool) -> Scale:
    """Unless `from_zero`, it is logarithmic where a linear one would crush the small values together."""
    most = min(max([*values, _LEAST]), _MOST)
    least = 0 if from_zero else max(0, min([*values, most]))
    if least >= _LEAST and most / least > _LOG_FROM_RATIO:
        return _log_scale(least / 1.4, most * 1.5)
    # Wide enough that a difference of a few percent looks as small as it is.
    margin = max(0.12 * (most - least), 0.3 * most - (most - least) / 2)
    low, high = max(0, least - margin), most + margin if most > _LEAST else 1
    power = 10.0 ** math.floor(math.log10((high - low) / _MOST_TICKS))
    step = next(each * power for each in (1, 2, 5, 10, 20) if (high - low) / (each * power) < _MOST_TICKS)
    steps = range(math.ceil(low / step), math.floor(high / step) + 1)
    return Scale(low, high, False, tuple(step * each for each in steps))


def _log_scale(low: float, high: float) -> Scale:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for leads in ((1, 2, 5), (1, 3), (1,)):
        ticks = [tick for power in powers for lead in leads if low <= (tick := lead * 10.0**power) <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return Scale(low, high, True, tuple(ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]))


def tick_words(value: float) -> str:
    """`0.5`, `2,000`, `20k`."""
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value / 1000:g}k" if value >= 10_000 else f"{value:,g}"
