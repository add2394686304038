"""What an unquoted word means to kubectl.

No library reads as Go's does. To PyYAML, `y`, `1e3`, `08` and `0o17` are text, `1:30` is 90 and a date is no
text. To those of YAML 1.2, `no` is text and `010` is ten.
"""

import math
import re
from functools import lru_cache

_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), (" ~ null", None))
    for word in words.split(" ")
    for spelling in (word, word.capitalize(), word.upper())
}
_INTEGER = re.compile(r"([-+]?)(?:(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|[1-9][0-9]{0,18})|0([0-7]*))")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_NUMBER_STARTS = tuple("-+.0123456789")


@lru_cache(maxsize=2**14)  # which also makes the copies of a word one object
def unquoted(text: str) -> str | float | bool | None:
    """Raises ValueError for a number that JSON lacks."""
    if not text.startswith(_NUMBER_STARTS):
        return _WORDS.get(text, text)
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(text)
    return text if (number := _number(text)) is None else number


def tagged(text: str, kind: str) -> float | bool:
    """The value of `!!bool`, `!!int` or `!!float`. Raises ValueError."""
    if (value := _WORDS.get(text.lower()) if kind == "bool" else _number(text)) is None:
        raise ValueError(text)
    return value


def _number(text: str) -> float | None:
    digits = text if text.startswith("._") else text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        value = int(match[1] + (match[2] or f"0o0{match[3]}"), 0)
        if -(2**63) <= value < 2**63:
            return value
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else None
