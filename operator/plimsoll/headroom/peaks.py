"""The busiest minutes of each day, which status keeps so that they outlive the operator."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from statistics import fmean

from plimsoll.api.status import TrafficPeak
from plimsoll.api.units import SECONDS_PER_DAY, significant
from plimsoll.headroom.report import Usage

_PEAK_WINDOWS = 5
_KEPT_DAYS = 10
# Steps, so that status is seldom written.
_HIGHER = 1.05
_HOURS_STEP = 6
_LONGEST_ROUND_WINDOWS = 2  # a longer gap was not observed


@dataclass(slots=True)
class PeakWatch:
    """One deployment's peaks, the oldest day first."""

    days: tuple[TrafficPeak, ...] = ()
    _spell: list[tuple[Usage, float]] = field(default_factory=list)  # with the seconds that each stands for
    _seen_at: float | None = None
    _uncounted_seconds: float = 0.0

    def take_in(self, usage: Usage | None, now: float, window_seconds: float) -> None:
        """One round, at this Unix time."""
        seconds, self._seen_at = 0.0 if self._seen_at is None else now - self._seen_at, now
        if usage is None or not 0 < seconds <= _LONGEST_ROUND_WINDOWS * window_seconds:
            return
        self._spell.append((usage, seconds))
        if (spell_seconds := sum(each for _, each in self._spell)) < _PEAK_WINDOWS * window_seconds:
            return
        self._uncounted_seconds += spell_seconds
        steps, self._uncounted_seconds = divmod(self._uncounted_seconds, _HOURS_STEP * 3600)
        peak, self._spell = _mean(self._spell, _date(now)), []
        days = {day.date: day for day in self.days if day.date > _date(now - _KEPT_DAYS * SECONDS_PER_DAY)}
        today = days.get(peak.date, peak)
        hours = today.observed_hours + _HOURS_STEP * int(steps)
        higher = peak if peak.gpus > today.gpus * _HIGHER else today
        days[peak.date] = higher.model_copy(update={"observed_hours": hours})
        self.days = tuple(days[date] for date in sorted(days))


def _date(unix_seconds: float) -> str:
    return datetime.fromtimestamp(unix_seconds, UTC).date().isoformat()


def _mean(spell: Sequence[tuple[Usage, float]], date: str) -> TrafficPeak:
    seconds = [each for _, each in spell]
    requests = [usage.requests_per_second * each for usage, each in spell]
    columns = list(zip(*(usage for usage, _ in spell), strict=True))
    by_time = Usage(*(fmean(column, seconds) for column in columns))
    by_request = Usage(*(fmean(column, requests if any(requests) else seconds) for column in columns))
    return TrafficPeak(
        date=date,
        gpus=significant(by_time.gpus, 3),
        requests_per_second=significant(by_time.requests_per_second, 3),
        concurrency=significant(by_time.concurrency, 3),
        input_tokens=round(by_request.input_tokens),
        output_tokens=round(by_request.output_tokens),
        shared_prefix_percent=math.floor(round(100 * by_request.shared_prefix, 6)),
    )
