"""A column of times, as seconds. Dates without a zone are taken as UTC."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from itertools import repeat
from operator import methodcaller, mul, sub
from typing import Any, Literal

from plimsoll.request_logs.batch import Batch
from plimsoll.request_logs.columns import bare
from plimsoll.request_logs.numbers import AmbiguousError, OnFault, numbers, text_of

TimeUnit = Literal["s", "ms", "us", "ns", "min", "h", "d"]
DateOrder = Literal["dmy", "mdy"]

FIRST_DATE_SECONDS, LAST_DATE_SECONDS = 1e9, 4e9  # 2001 and 2096. Less is a time since the log's start
_SECONDS: dict[TimeUnit, float] = {
    "s": 1,
    "ms": 1e-3,
    "us": 1e-6,
    "ns": 1e-9,
    "min": 60,
    "h": 3600,
    "d": 86400,
}
_UNIT_WORDS: dict[TimeUnit, str] = {
    "s": "s|secs?|seconds?",
    "ms": "ms|millis|milliseconds?",
    "us": "us|micros|microseconds?",
    "ns": "ns|nanos?|nanoseconds?",
    "min": "mins?|minutes?",
    "h": "hours?",
}
# Public formats that count from their start, by the names that set them apart. The first that fits counts.
_FORMATS: tuple[tuple[frozenset[str], TimeUnit], ...] = (
    (frozenset({"timestamp", "chatid", "inputlength"}), "s"),  # Qwen Bailian
    (frozenset({"timestamp", "hashids", "inputlength"}), "ms"),  # Mooncake
    (frozenset({"timestamp", "requesttokens", "responsetokens"}), "s"),  # BurstGPT
    (frozenset({"t", "in", "out"}), "s"),  # kv-cache-tester's sessions
    (frozenset({"arrivedat", "numprefilltokens"}), "s"),  # Vidur
)
_NUMBER = re.compile(r"[-+]?\d[\d ,.'_\u00a0\u202f]*(e[-+]?\d+)?", re.IGNORECASE)
_DATE = re.compile(
    r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})(?:(?:T|,? +)(\d{1,2})(:[\d:.,]+) ?([AP]M)? ?(.*))?", re.I
)
_EPOCH = datetime(1970, 1, 1)


class Clock:
    """Of one file. Its first values settle how all are read."""

    def __init__(self, unit: TimeUnit | None, date_order: DateOrder | None) -> None:
        self._unit, self._order = unit, date_order
        self.guessed_seconds = False
        self.first_seconds, self.last_seconds = math.inf, -math.inf  # of times that are numbers

    def seconds(self, batch: Batch, on_fault: OnFault) -> list[Any]:
        """None for each that is missing or is no time."""
        values = batch.values["time"]
        sample = [text for each in values[:: 1 + len(values) // 20] if (text := text_of(each))]
        if "date" in batch.values and any(re.match(r"\d\d?:\d\d", each) for each in sample):
            values = [f"{day} {time}" for day, time in zip(batch.values["date"], values, strict=True)]
        elif 2 * sum(bool(_NUMBER.fullmatch(each)) and not _DATE.fullmatch(each) for each in sample) > len(
            sample
        ):
            return self._from_numbers(batch, on_fault)
        try:
            dates = list(map(datetime.fromisoformat, values))
            epoch = _EPOCH.replace(tzinfo=UTC) if dates and dates[0].tzinfo else _EPOCH
            found = list(map(methodcaller("total_seconds"), map(sub, dates, repeat(epoch))))
        except (ValueError, TypeError):
            found = self._from_spellings(list(map(text_of, values)), on_fault)
        return _within(found, FIRST_DATE_SECONDS, values, on_fault)

    def _from_numbers(self, batch: Batch, on_fault: OnFault) -> list[Any]:
        values = batch.values["time"]
        if any(re.fullmatch(r"\d[.,]\d{1,6}E\+(09|1\d)", str(each)) for each in values[:1]):
            raise AmbiguousError(
                0, f"{values[0]!r} has lost its last digits: save the column as whole numbers"
            )
        found = numbers(values, 1e19, on_fault, has_decimal_point=batch.has_decimal_point)
        if not (known := [each for each in found if each is not None] if None in found else found):
            return found
        self._unit = self._unit or self._find_unit(batch, sorted(known))
        scale = _SECONDS[self._unit]
        self.first_seconds = min(self.first_seconds, min(known) * scale)
        self.last_seconds = max(self.last_seconds, max(known) * scale)
        if len(known) == len(found):
            found = list(map(mul, found, repeat(scale)))
        else:
            found = [each and each * scale for each in found]
        is_dated = known[len(known) // 2] * scale >= FIRST_DATE_SECONDS or max(known[:20]) * scale >= 1.5e9
        return _within(found, FIRST_DATE_SECONDS * is_dated, values, on_fault)

    def _find_unit(self, batch: Batch, ordered: Sequence[float]) -> TimeUnit:
        name, middle = batch.columns["time"], ordered[len(ordered) // 2]
        last_word = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", f"_ x {name}")[-1].lower()
        for unit, words in _UNIT_WORDS.items():
            if re.fullmatch(words, last_word) and middle * _SECONDS[unit] < LAST_DATE_SECONDS:
                return unit
        for unit in ("s", "ms", "us", "ns"):
            if FIRST_DATE_SECONDS <= middle * _SECONDS[unit] < LAST_DATE_SECONDS:
                return unit
        for names, unit in _FORMATS:
            if names <= set(map(bare, batch.names)):
                return unit
        # Fractions of a second are usual. As milliseconds, these would be over 100 requests a second.
        span, are_fractions = ordered[-1] - ordered[0], any(each % 1 for each in ordered)
        may_be_days = ordered[0] > 36_000 and ordered[-1] < 60_000  # as a spreadsheet counts them
        if are_fractions and span < 10 * len(ordered) and not may_be_days:
            self.guessed_seconds = True
            return "s"
        raise AmbiguousError(
            0,
            f"its times, from {ordered[0]:.12g} to {ordered[-1]:.12g}, could be seconds or milliseconds: "
            f"give --time-unit s or --time-unit ms{', or d for days' * may_be_days}",
        )

    def _from_spellings(self, texts: list[str], on_fault: OnFault) -> list[Any]:
        matches = list(map(_DATE.fullmatch, texts))
        self._order = self._order or _date_order(matches)
        found: list[Any] = []
        for index, (text, match) in enumerate(zip(texts, matches, strict=True)):
            try:
                date = _numeric_date(match, self._order) if match else _other_date(text) if text else None
            except (ValueError, OverflowError):
                on_fault(index, f"{text!r} is not a time like 2025-01-31T18:00:00Z")
                date = None
            found.append(date and (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp())
        return found


def _within(found: list[Any], least: float, values: Sequence[Any], on_fault: OnFault) -> list[Any]:
    """One zero among Unix times would stretch the log over decades."""
    if None in found or (found and not least <= min(found) <= max(found) < LAST_DATE_SECONDS):
        for index, each in enumerate(found):
            if each is not None and not least <= each < LAST_DATE_SECONDS:
                on_fault(index, f"{text_of(values[index])!r} is not between the years 2001 and 2096")
                found[index] = None
    return found


def _date_order(matches: Sequence[re.Match[str] | None]) -> DateOrder | None:
    year_last = {index: each for index, each in enumerate(matches) if each and len(each[1]) <= 2}
    for each in year_last.values():
        if each[2] == "." or int(each[1]) > 12:
            return "dmy"
        if int(each[3]) > 12:
            return "mdy"
    for index, each in year_last.items():
        if int(each[1]) != int(each[3]):
            raise AmbiguousError(
                index, f"{each[0]!r} may have the day or the month first: give --date-order dmy or mdy"
            )
    return None


def _numeric_date(match: re.Match[str], order: DateOrder | None) -> datetime:
    first, _, second, third, hour, rest, half, zone = match.groups("")
    year, month, day = (
        (first, second, third)
        if len(first) > 2
        else (third, first, second)
        if order == "mdy"
        else (third, second, first)
    )
    hours = int(hour or 0) % 12 + 12 * (half.upper() == "PM") if half else int(hour or 0)
    zone = re.sub(r"^(UTC|GMT|z)| [A-Z]{3,4}$", "", zone)
    year = "20" + year if len(year) == 2 else year
    return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hours:02}{rest}{zone}")


def _in_access_log(text: str) -> datetime:
    return datetime.strptime(text.strip("[]"), "%d/%b/%Y:%H:%M:%S %z")


def _with_month_name(text: str) -> datetime:
    fraction = re.search(r"(?<=:\d\d)\.\d+", text)
    date = parsedate_to_datetime(text.replace(fraction[0], "") if fraction else text)
    return date + timedelta(seconds=float(fraction[0]) if fraction else 0)


def _other_date(text: str) -> datetime:
    read: Callable[[str], datetime] = datetime.fromisoformat
    if re.match(r"\[?\d\d/\w{3}/", text):
        read = _in_access_log
    elif re.search(r"[A-Z][a-z]{2}", text) and not re.search(r"(?i)[AP]M\b", text):
        read = _with_month_name
    return read(text)
