"""Columns of numbers, as programs and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

_NOTHING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
_PLAIN = re.compile(r"\+?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_IN_THOUSANDS = {mark: re.compile(rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}\d]\d+)?") for mark in ".,"}
_ONE_READING = re.compile(r"(?:0|\d{4,})([.,])\d+|\d+([.,])(?:\d{1,2}|\d{4,})")
_MOST_CHARACTERS = 64

OnFault = Callable[[int, str], None]  # the index of a value that cannot be used, and why


class AmbiguousError(Exception):
    """A value with two readings, at an index. Leaving it out would not do: its like are all over the file."""

    def __init__(self, index: int, words: str) -> None:
        super().__init__(words)
        self.index = index


def text_of(value: object) -> str:
    """Empty for what says that there is no value."""
    text = "" if value is None else str(value)[: _MOST_CHARACTERS + 1].strip().removeprefix("'")
    return "" if text.lower() in _NOTHING else text


def numbers(
    values: Sequence[Any], most: float, on_fault: OnFault, *, has_decimal_point: bool, are_whole: bool = False
) -> list[Any]:
    """Floats from 0 to `most`, and None for each that is missing or is not one."""
    try:
        found = list(map(float if has_decimal_point else int, values))
        if not found or (min(found) >= 0 and max(found) <= most and sum(found) >= 0):  # NaN fails the last
            return found
    except (ValueError, TypeError, OverflowError):
        pass
    texts = [each if type(each) is int else text_of(each) for each in values]
    mark = "." if has_decimal_point else _decimal_mark([each for each in texts if isinstance(each, str)])
    read: list[Any] = []
    for index, text in enumerate(texts):
        number = text if isinstance(text, int) else _number(index, text, mark, are_whole) if text else None
        if text != "" and (number is None or not 0 <= number <= most):
            on_fault(index, f"{text_of(text)!r} is not a number from 0 to {most:,.0f}")
            number = None
        read.append(number)
    return read


def _decimal_mark(texts: Sequence[str]) -> str:
    """That of the numbers with only one reading, such as 0,85 and 2.5."""
    marks = {match[1] or match[2] for match in map(_ONE_READING.fullmatch, texts) if match}
    return marks.pop() if len(marks) == 1 else ""


def _number(index: int, written: str, mark: str, is_whole: bool) -> float | None:
    text = re.sub(r"(?<=\d)[\s_'\u2019](?=\d{3})", "", unicodedata.normalize("NFKC", written))
    if not mark and not is_whole and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise AmbiguousError(
            index, f"{written!r} may be thousands or a fraction: write it like 1024 or 1.0240"
        )
    for group in ".,".replace(mark, "") if mark else ".,":
        if _IN_THOUSANDS[group].fullmatch(text):
            text = text.replace(group, "")
            break
    text = text.replace(",", ".")
    return float(text) if len(text) <= _MOST_CHARACTERS and _PLAIN.fullmatch(text) else None
