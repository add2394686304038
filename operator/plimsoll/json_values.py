"""JSON from outside: how much of it there is, and its fields where their form is not known.

A value of 3 bytes in a file can take 70 in memory.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

MOST_LEVELS = 100
_SPACE = re.compile(r"[\s\ufeff]*")  # `cat` leaves each file's byte order mark in
_PUNCTUATION_BYTES = 3


def most_values(text: str | bytes | bytearray) -> int:
    """No fewer than the JSON holds, without parsing it: a comma or a bracket stands before each."""
    if isinstance(text, str):
        return sum(map(text.count, ",[{"))
    return sum(map(text.count, b",[{"))


def skip_space(text: str, at: int) -> int:
    """Where the next token starts."""
    return _SPACE.match(text, at).end()  # type: ignore[union-attr]


def values_in(text: str, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Values one after another, as jq prints them, and where each starts. Raises what `json.loads` does."""
    end = 0
    while (start := skip_space(text, end)) < len(text):
        value, end = decoder.raw_decode(text, start)
        yield start, value


def excess(value: Any, most_bytes: int) -> str | None:
    """In words, how it is too large as JSON or too deep. Level by level, so that neither costs much."""
    level, size = [value], 0
    for _ in range(MOST_LEVELS):
        below: list[Any] = []
        for each in level:
            if isinstance(each, str):
                size += len(each)
            elif isinstance(each, dict):
                size += sum(map(len, each)) + 2 * _PUNCTUATION_BYTES * len(each)
                below += each.values()
            elif isinstance(each, list):
                size += _PUNCTUATION_BYTES * len(each)
                below += each
            if size > most_bytes:
                return f"larger than {most_bytes // 2**20} MiB"
        if not (level := below):
            return None
    return f"nested more than {MOST_LEVELS} deep"


def at(value: Any, *keys: str) -> Any:
    """A nested field, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping(value: Any, *keys: str) -> dict[str, Any]:
    """A nested mapping; empty where there is none."""
    found = at(value, *keys)
    return found if isinstance(found, dict) else {}


def items(value: Any, *keys: str) -> list[Any]:
    """A nested list; empty where there is none."""
    found = at(value, *keys)
    return found if isinstance(found, list) else []
