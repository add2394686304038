"""`scaling.schedule`: the fewest replicas, as a function of the spec and the time."""

import math
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from plimsoll.api.cron import cron_fields, times_around
from plimsoll.api.deployment import Scaling, ScheduleEntry
from plimsoll.api.units import parse_duration_seconds

End = Literal["Duration", "Hours", "NextEntry", "Midnight"]
_MOST_STEPS = 200  # of a search for the next change; some schedules have none


class Floor(NamedTuple):
    """The fewest replicas at one moment, and what comes next. Times are Unix times."""

    replicas: int
    ready_by: float | None = None  # set while they are started for a time that has yet to come
    next_replicas: int | None = None
    next_at: float | None = None
    look_again_at: float | None = None


def floor_at(scaling: Scaling, now: float, lead_seconds: float = 0.0) -> Floor:
    """A rise comes `lead_seconds` early, and a fall on time. `scaling.minReplicas` always holds."""
    stated = replicas = _level(scaling, now)
    ready_by, at = None, None
    for at, level in _steps(scaling, now):
        if at > now + lead_seconds:
            break
        if level > replicas:
            replicas, ready_by = level, at
    following, wakes, before = None, [], stated
    for at, level in _steps(scaling, now):
        if level > before and at - lead_seconds > now:
            wakes.append(at - lead_seconds)
        if level != before:
            wakes.append(at)
        if following is None and level != replicas and at > (ready_by or now):
            following = level, at
        if following and at > following[1] + lead_seconds:
            break
        before = level
    if not wakes and at is not None:
        wakes.append(max(now + 60, at - lead_seconds))
    next_replicas, next_at = following or (None, None)
    return Floor(replicas, ready_by, next_replicas, next_at, min(wakes, default=None))


def highest_floor(scaling: Scaling) -> Floor:
    """For a plan that is of no particular time."""
    return Floor(max([scaling.min_replicas, *(each.min_replicas for each in scaling.schedule)]))


def end_of(entry: ScheduleEntry, scaling: Scaling) -> End:
    """What ends an entry, once it has fired."""
    if entry.duration:
        return "Duration"
    if _names_hours(entry):
        return "Hours"
    others = (each for each in scaling.schedule if not (each.duration or _names_hours(each)))
    is_alone = all((each.cron, each.time_zone) == (entry.cron, entry.time_zone) for each in others)
    return "Midnight" if is_alone else "NextEntry"


def _names_hours(entry: ScheduleEntry) -> bool:
    """As `* 8-17 * * *` does."""
    return cron_fields(entry.cron)[0].startswith(("*", "0-59"))


class _Run(NamedTuple):
    """An entry's latest."""

    replicas: int
    start: float
    end: float | None  # None: when another starts
    next_start: float


def _runs(scaling: Scaling, now: float) -> Iterator[_Run]:
    for entry in scaling.schedule:
        kind = end_of(entry, scaling)
        # Unlike 0, */60 fires in both runs of an hour that the clock repeats.
        cron = " ".join(["*/60", *cron_fields(entry.cron)[1:]]) if kind == "Hours" else entry.cron
        start, next_start = times_around(cron, entry.time_zone, now)
        end = None
        if kind == "Midnight" and math.isfinite(start):
            zone = ZoneInfo(entry.time_zone)
            day = datetime.fromtimestamp(start, zone).date()
            end = datetime.combine(day + timedelta(days=1), time(), zone).timestamp()
        elif kind != "NextEntry":
            end = start + parse_duration_seconds(entry.duration or "1h")
        yield _Run(entry.min_replicas, start, end, next_start)


def _level(scaling: Scaling, now: float) -> int:
    runs = list(_runs(scaling, now))
    _, latest = max(((each.start, each.replicas) for each in runs if each.end is None), default=(0, 0))
    lasting = (each.replicas for each in runs if each.end is not None and now < each.end)
    return max(scaling.min_replicas, latest, *lasting)


def _steps(scaling: Scaling, now: float) -> Iterator[tuple[float, int]]:
    """The times at which an entry starts or ends, and the floor from each on."""
    for _ in range(_MOST_STEPS):
        times = (at for each in _runs(scaling, now) for at in (each.end, each.next_start) if at and at > now)
        if (now := min(times, default=math.inf)) == math.inf:
            return
        yield now, _level(scaling, now)
