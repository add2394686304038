"""Some thousands of records, column by column, as they were written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from plimsoll.request_logs.columns import Columns, Role


@dataclass(frozen=True, slots=True)
class Batch:
    """Columns are converted whole, which is several times faster than row by row."""

    columns: Columns
    names: Sequence[str]  # all that the records have
    values: dict[Role, Sequence[Any]]
    lines: Sequence[int]
    has_decimal_point: bool = True  # False: its numbers may be written as in any country
    session: int | None = None  # of a conversation whose blocks are numbered within it
    offset_seconds: float = 0.0  # of a conversation within another


@dataclass(slots=True)
class LeftOut:
    """Records that were not used, and the first of them."""

    count: int = 0
    first: str = ""

    def add(self, where: str, count: int = 1) -> None:
        self.count, self.first = self.count + count, self.first or where


@dataclass(slots=True)
class Omissions:
    incomplete: LeftOut = field(default_factory=LeftOut)  # no time or no tokens, as for a failed request
    unreadable: LeftOut = field(default_factory=LeftOut)
