"""Durations, counts and Kubernetes quantities as people write them."""

import re
from datetime import UTC, datetime

from plimsoll.errors import PlimsollError

# The CRDs carry these patterns too, so they keep to what Python and Go read alike.
DURATION_PATTERN = r"^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$"
_COUNT_SUFFIX = "(k|K|Ki|M|Mi|B|G|Gi|T|Ti)"
# A point needs a suffix: 8.192 may mean 8192.
COUNT_PATTERN = (
    rf"^([1-9][0-9]{{0,14}}|([1-9][0-9]{{0,5}}(\.[0-9]{{1,6}})?|0\.0?[1-9][0-9]{{0,4}}){_COUNT_SUFFIX})$"
)

SECONDS_PER_DAY = 86_400

_SECONDS = {"ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_SPELT_UNITS = {"msec|millisecond": "ms", "sec|second": "s", "min|minute": "m", "hr|hour": "h"}
_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15, "E": 10**18}
# As vLLM and model cards use it, a context of 32K is 32,768 tokens.
_COUNT_SUFFIXES = _BINARY | _DECIMAL | {"K": 2**10, "B": 10**9}
_QUANTITY_SUFFIXES: dict[str, float] = {**_BINARY, **_DECIMAL, "m": 1e-3, "u": 1e-6, "n": 1e-9}


def parse_duration_seconds(text: str) -> float:
    """`500ms`, `0.5s` or `1m30s` in seconds."""
    if not re.fullmatch(DURATION_PATTERN, text):
        fix = _meant_duration(text) or "write a number and a unit, like 500ms, 0.5s or 2m"
        raise PlimsollError(f"{text!r} is not a duration: {fix}")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([0-9.]+)(ms|s|m|h)", text))


def _meant_duration(text: str) -> str | None:
    meant = re.sub(r"(?<![0-9])\.", "0.", "".join(text.lower().split()))
    for spelt, unit in _SPELT_UNITS.items():
        meant = re.sub(rf"(?<=[0-9])({spelt})s?(?![a-z])", unit, meant)
    return f"did you mean {meant}?" if re.fullmatch(DURATION_PATTERN, meant) else None


def _meant_count(text: str) -> str | None:
    meant = re.sub(r"\s|[,_'](?=[0-9]{3}(?![0-9]))", "", text)
    if match := re.fullmatch(r"(?i)([0-9.]+)([kmgt])(i?)b?", meant):
        meant = match[1] + match[2].upper() + match[3].lower()
    return f"did you mean {meant}?" if re.fullmatch(COUNT_PATTERN, meant) else None


def parse_count(value: int | str) -> int:
    """`8192`, `32K` (32,768), `32k` (32,000), `200M` or `70Gi` as a whole number."""
    match = re.fullmatch(COUNT_PATTERN, str(value))
    if not match:
        fix = _meant_count(str(value)) or "write it like 8192, 32K, 200M or 70Gi"
        raise PlimsollError(f"{value!r} is not a count above zero: {fix}")
    suffix = match[4] or ""
    return round(float(match[0].removesuffix(suffix)) * _COUNT_SUFFIXES[suffix])


def parse_quantity(value: float | str) -> float:
    """A Kubernetes resource quantity (`500m`, `16Gi`, `1e3`) in cores or bytes."""
    match = re.fullmatch(
        r"\+?((?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?)(\w*)", str(value)
    )
    if not match or match[2] not in _QUANTITY_SUFFIXES:
        raise PlimsollError(f"{value!r} is not a Kubernetes quantity: write it like 4, 500m or 16Gi")
    return float(match[1]) * _QUANTITY_SUFFIXES[match[2]]


def quantity_text(resource: str, amount: int) -> str:
    """A whole amount, of millicores for CPU, exactly as Kubernetes would write it."""
    if resource.rpartition(".")[2] == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if resource.endswith(("memory", "storage")) or "hugepages-" in resource:
        for suffix, unit in (*reversed(_BINARY.items()), *reversed(_DECIMAL.items())):
            if amount and not amount % unit:
                return f"{amount // unit}{suffix}"
    return str(amount)


def significant(value: float, digits: int = 4) -> float:
    """Rounded to this many digits, for figures that are stored or printed."""
    return float(f"{value:.{digits}g}")


def timestamp(unix_seconds: float) -> str:
    """As Kubernetes writes times."""
    return datetime.fromtimestamp(unix_seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
