"""Money, times, volumes and lists as reports write them."""

from collections.abc import Sequence

from plimsoll.api.units import significant
from plimsoll.messages.figures import duration

NO_FIGURE = "-"


def dollars(amount: float) -> str:
    """`$1,825`, `$0.42`."""
    return f"${amount:,.{0 if amount >= 10 else 2}f}"


def signed_dollars(amount: float) -> str:
    """`+$1,533`."""
    return f"{'+' if amount > 0 else '-'}${abs(amount):,.0f}"


def figure_words(value: float | None) -> str:
    """`2,617`, `24.5`, or a dash."""
    if value is None:
        return NO_FIGURE
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def time_words(milliseconds: float | None) -> str:
    """`420 ms`, or a dash."""
    return duration(milliseconds / 1000) if milliseconds else NO_FIGURE


def tokens_words(count: float) -> str:
    """`27.5M`, `1.2B`, `850`."""
    count = significant(count, 3)
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if count >= size:
            return f"{count / size:,.12g}{suffix}"
    return f"{count:,.0f}"


def first_names(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
