"""The count for the load that a replica started now would meet. Loads are in replicas, with no headroom."""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from plimsoll.headroom.daily import QUIET_REPLICAS, DailyPattern
from plimsoll.headroom.scaling import replicas_for

_SWINGS = 1.5  # kept in hand
_HEADROOM_OVER_FORECAST = 2 / 3  # the rest is for the very changes that are forecast
_SWING_MEMORY_SECONDS = 1200  # rough spells come in runs
_LARGEST_SWING = 0.3  # so that one jump does not pass for a rough spell
_LONGEST_GAP_SECONDS = 600
_TREND_SPANS = 3  # a single jump shows in two at most
_SAMPLES_A_SPAN = 3


class Terms(NamedTuple):
    """What a deployment's count must allow for."""

    start_seconds: float
    window_seconds: float  # that a load is the mean of
    headroom_fraction: float


@dataclass(slots=True)
class LookAhead:
    """One deployment's. All but the pattern is learnt again within an hour."""

    pattern: DailyPattern = field(default_factory=DailyPattern)
    _recent: deque[tuple[float, float]] = field(default_factory=deque)  # times and loads
    _swing: float = 0.0  # the mean change over one horizon, as the log of a ratio

    def change_shape(self) -> None:
        """Loads so far were in other replicas than those to come."""
        self._recent.clear()
        self.pattern.change_shape()

    def replicas(self, now: float, load: float, terms: Terms) -> int:
        """Takes in one round, at this Unix time. Never fewer than the present load asks for."""
        horizon_seconds = terms.start_seconds + terms.window_seconds
        span_seconds = max(horizon_seconds / 2, terms.window_seconds)
        self._take_in(now, load, horizon_seconds, span_seconds)
        forecast = max(
            load * math.exp(_SWINGS * self._swing),
            load + horizon_seconds * self._rise_per_second(now, load, span_seconds),
            self.pattern.expected(now + horizon_seconds),
        )
        ahead = replicas_for(forecast, _HEADROOM_OVER_FORECAST * terms.headroom_fraction)
        return max(ahead, replicas_for(load, terms.headroom_fraction))

    def _take_in(self, now: float, load: float, horizon_seconds: float, span_seconds: float) -> None:
        self.pattern.take_in(now, load)
        recent = self._recent
        seconds = now - recent[-1][0] if recent else math.inf
        if not 0 <= seconds <= span_seconds + _LONGEST_GAP_SECONDS:
            recent.clear()
            self._swing = 0.0
        elif seconds < span_seconds / _SAMPLES_A_SPAN:
            return
        if earlier := self._latest_by(now - horizon_seconds):
            swing = abs(math.log((load + QUIET_REPLICAS) / (earlier[1] + QUIET_REPLICAS)))
            weight = -math.expm1(-seconds / _SWING_MEMORY_SECONDS)
            self._swing += weight * (min(swing, _LARGEST_SWING) - self._swing)
        recent.append((now, load))
        while now - recent[0][0] > 2 * _TREND_SPANS * span_seconds:
            recent.popleft()

    def _rise_per_second(self, now: float, load: float, span_seconds: float) -> float:
        """The least of the last few spans', so that only a rise that goes on counts."""
        points = [(now, load)]
        for _ in range(_TREND_SPANS):
            if not (earlier := self._latest_by(points[-1][0] - span_seconds)):
                return 0.0
            points.append(earlier)
        return min((after - before) / (end - start) for (end, after), (start, before) in pairwise(points))

    def _latest_by(self, time: float) -> tuple[float, float] | None:
        return next((each for each in reversed(self._recent) if each[0] <= time), None)
