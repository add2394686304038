"""Cron expressions and time zones: their checks, and the times that they name."""

from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

_FORM = 'write minute, hour, day of the month, month and weekday, as in "0 8 * * 1-5"'
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST_CLOCK_CHANGE_SECONDS = 3 * 3600


def cron_fields(cron: str) -> list[str]:
    """With what a CronJob takes too, @daily and ?, spelt out."""
    return ["*" if each == "?" else each for each in _MACROS.get(cron.strip(), cron).split()]


def checked_cron(cron: str) -> str:
    """Raises ValueError, for pydantic."""
    fields = cron_fields(cron)
    if "TZ=" in cron:
        raise ValueError(f"{cron!r} names a time zone: move that to timeZone")
    if len(fields) != 5:
        raise ValueError(f"{cron!r} should have 5 fields, not {len(fields)}: {_FORM}")
    try:
        first = next(CronSim(" ".join(fields), datetime(2000, 1, 1, tzinfo=UTC)), None)
    except CronSimError as error:
        raise ValueError(f"{cron!r} has a {str(error).lower()}: {_FORM}") from None
    except (AssertionError, TypeError):  # a step after a weekday's # or L
        raise ValueError(f"{cron!r} has a bad day-of-week: {_FORM}") from None
    if first is None:
        raise ValueError(f"{cron!r} names a day that never comes: {_FORM}")
    return cron


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def checked_zone(name: str) -> str:
    """Raises ValueError, for pydantic."""
    zones, folded = _zones(), name.lower().replace(" ", "_")
    if zones.get(folded) == name:
        return name
    cities = [each for each in sorted(zones) if each.endswith(f"/{folded}")]
    close = cities or get_close_matches(folded, zones, n=1, cutoff=0.85)
    fix = f"did you mean {zones[close[0]]}?" if close else "use an IANA name, such as Europe/Berlin or UTC"
    raise ValueError(f"{name!r} is not a time zone; {fix}")


def times_around(cron: str, zone: str, now: float) -> tuple[float, float]:
    """The Unix times at which it last fired, `now` included, and at which it next will."""
    return _times_around(" ".join(cron_fields(cron)), zone, int(now // 60) * 60)


@lru_cache(maxsize=16_384)
def _times_around(cron: str, zone: str, now: int) -> tuple[float, float]:
    start, earlier = (
        datetime.fromtimestamp(each + 0.5, ZoneInfo(zone))
        for each in (now, now - _LONGEST_CLOCK_CHANGE_SECONDS)
    )
    if start.utcoffset() != earlier.utcoffset():  # cronsim cannot start in an hour's second run
        start = earlier
    before = next(CronSim(cron, start, reverse=True), None)
    last = before.timestamp() if before else float("-inf")
    for each in CronSim(cron, start):
        if each.timestamp() > now:
            return last, each.timestamp()
        last = each.timestamp()
    return last, float("inf")
