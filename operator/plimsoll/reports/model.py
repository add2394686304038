"""A report, in blocks that every format can render. Its strings are never markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from plimsoll.api.base import Object
from plimsoll.reports.pictures import Chart, Gauges, MemoryBar

Tone = Literal["good", "bad", "doubt", "aside"]


@dataclass(frozen=True, slots=True)
class Strong:
    """Words that stand out."""

    text: str


@dataclass(frozen=True, slots=True)
class Name:
    """One that a user chose."""

    text: str


@dataclass(frozen=True, slots=True)
class LineBreak:
    """Within a table's cell."""


Words: TypeAlias = "str | Strong | Name | LineBreak | list[Words]"


def plain(words: Words) -> str:
    """On one line, with no emphasis."""
    if isinstance(words, list):
        return "".join(map(plain, words))
    return words if isinstance(words, str) else " " if isinstance(words, LineBreak) else words.text


@dataclass(frozen=True, slots=True)
class Note:
    """A paragraph."""

    words: Words
    tone: Tone | None = None


@dataclass(frozen=True, slots=True)
class Listing:
    """Lines to copy, which keep their spaces and never wrap."""

    text: str


@dataclass(frozen=True, slots=True)
class Gap:
    """An empty line in the terminal. The other formats space all blocks."""


class Fact(NamedTuple):
    """A labelled line."""

    label: str
    text: str
    tone: Tone | None = None


def problem(text: str) -> Fact:
    return Fact("Problem", text, "bad")


def warning(text: str) -> Fact:
    return Fact("Warning", text, "doubt")


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    figure: str
    remark: str


@dataclass(frozen=True, slots=True)
class Facts:
    """A page shows the `tiles` in their place, if there are any."""

    facts: Sequence[Fact]
    tiles: Sequence[Tile] = ()
    label_width: int = 10


class Cut(NamedTuple):
    """Where a format has a size limit, a block takes at most this share of the room that is left."""

    share: float
    noun: str  # by which the rest are counted


class Bullet(NamedTuple):
    words: Words
    details: Sequence[Fact] = ()


@dataclass(frozen=True, slots=True)
class Bullets:
    items: Sequence[Bullet]
    tone: Tone | None = None
    cut: Cut | None = None


class Column(NamedTuple):
    """Only the last may be prose, which wraps, or remarks, which go below a row that they do not fit beside.

    The other fields are for the terminal.
    """

    title: str
    kind: Literal["text", "figure", "prose", "remark"] = "text"
    may_cut: bool = False
    least_width: int = 0
    most_width: int | None = None  # a longer cell loses its middle


class Row(NamedTuple):
    """One of a single cell is a heading. A good one is marked as the choice."""

    cells: Sequence[Words]
    tone: Tone | None = None


@dataclass(frozen=True, slots=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Row]
    cut: Cut | None = None
    numbered: bool = False  # on a page, whose charts name rows by number
    sideways: bool = False  # in the terminal, where a few rows of many columns would not fit
    gap: int = 2  # between the terminal's columns


@dataclass(frozen=True, slots=True)
class Charts:
    """Only a page draws them, and their remark."""

    charts: Sequence[Chart]
    remark: str = ""


@dataclass(frozen=True, slots=True)
class Section:
    """Blocks under a heading."""

    title: str
    blocks: Sequence["Block"]
    remark: str = ""
    beside: Chart | Gauges | None = None  # on a page
    untitled_in_text: bool = False
    folded: bool = False  # in Markdown


@dataclass(frozen=True, slots=True)
class Article:
    """One subject of a report that may have several, such as a deployment."""

    title: str
    subtitle: str
    blocks: Sequence["Block"]
    flag: str = ""  # beside its title in a page's contents


Block: TypeAlias = (
    Note | Listing | Gap | Facts | Bullets | Table | Charts | Gauges | MemoryBar | Section | Article
)


@dataclass(frozen=True, slots=True)
class Report:
    """All that a command has to say. The terminal leaves out its titles: the user has just typed them."""

    command: str
    title: str
    blocks: Sequence[Block]
    payload: Object | None  # what `-o json` prints
    subtitle: str = ""
    assumptions: Sequence[str] = ()
    findings: Sequence[Fact] = ()  # where the eye lands: last in the terminal, and high on a page
    digest: Sequence[Block] = ()  # stands for all of the above in Markdown, where a comment must be short
    payload_is_ascii: bool = False
    page_carries_payload: bool = False
