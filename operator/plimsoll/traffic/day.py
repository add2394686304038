"""The load over time: by hour of the day or, for a short log, from its start to its end."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from plimsoll.traffic.observed import Observed

_HOUR_SECONDS, _HOURS = 3600, 24
_DAY_SECONDS = _HOURS * _HOUR_SECONDS
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


class Period(NamedTuple):
    """Its rates are requests a second."""

    start_seconds: float  # of the day if the log is folded, else as in the log
    mean: float
    peak: float  # in its busiest minute or step


@dataclass(frozen=True, slots=True)
class Day:
    periods: tuple[Period, ...]
    period_seconds: float
    is_folded: bool  # several days lie on top of each other


def day_of(observed: Observed, tick_seconds: float) -> Day:
    """At most 24 periods."""
    is_folded = observed.seconds > _DAY_SECONDS and tick_seconds <= _HOUR_SECONDS

    def in_ticks(seconds: float) -> float:
        return tick_seconds * math.ceil(seconds / tick_seconds - 1e-6)

    even = observed.seconds / _HOURS
    round_ = next((each for each in _ROUND_SECONDS if each >= even), even)
    period = _HOUR_SECONDS if is_folded else in_ticks(round_)
    window = in_ticks(60) if period % in_ticks(60) == 0 or is_folded else period
    first = 0.0 if is_folded else observed.first_seconds
    count = _HOURS if is_folded else max(1, round(observed.seconds / period))
    requests, peaks = [0.0] * count, [0.0] * count
    for each in observed.timeline.windows(window):
        index = int((each.start_seconds + window / 2 - first) // period)
        index = index % count if is_folded else max(0, min(index, count - 1))
        requests[index] += each.requests
        peaks[index] = max(peaks[index], each.requests / window)

    def covered_seconds(index: int) -> float:
        if is_folded:
            return _in_hour(observed.last_seconds, index) - _in_hour(observed.first_seconds, index)
        return period if index < count - 1 else observed.seconds - index * period

    means = [each / covered_seconds(index) for index, each in enumerate(requests)]
    periods = (Period(first + at * period, means[at], max(means[at], peaks[at])) for at in range(count))
    return Day(tuple(periods), period, is_folded)


def _in_hour(until_seconds: float, hour: int) -> float:
    """The seconds since time 0 that lay in this hour of a day."""
    days, rest = divmod(until_seconds, _DAY_SECONDS)
    return days * _HOUR_SECONDS + max(0.0, min(_HOUR_SECONDS, rest - hour * _HOUR_SECONDS))
