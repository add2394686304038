"""Reports in the terminal: at most 100 columns, and users' text stays text."""

import os
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

_WIDTH = 100
_LEAST_TEXT_WIDTH = 30
_LEAST_CELL_WIDTH = 10
_GAP = "  "
_STYLES = {"Problem": "red", "Warning": "yellow"}


class Column(NamedTuple):
    """Of a table. Only one that may be cut is ever shortened."""

    title: str
    right: bool = False
    may_cut: bool = False


def new_console() -> Console:
    """It honours NO_COLOR, and reads no markup."""
    is_plain = bool(os.environ.get("NO_COLOR"))  # rich by itself would keep bold and dim
    console = Console(markup=False, highlight=False, emoji=False, color_system=None if is_plain else "auto")
    console.width = min(console.width, _WIDTH) if console.is_terminal else _WIDTH
    return console


def print_row(console: Console, lead: str, text: str, style: str = "") -> None:
    """`text` wraps in a column to the right of `lead`, or below it where that leaves too little room."""
    lead = printable(lead)
    if lead and console.width - cell_len(lead) < _LEAST_TEXT_WIDTH:
        console.print(Text(lead.rstrip(), style), soft_wrap=True)
        lead = "    "
    for line in Text(printable(text)).wrap(console, max(1, console.width - cell_len(lead)), overflow="fold"):
        console.print(Text((lead + line.plain).rstrip(), style), soft_wrap=True)
        lead = " " * cell_len(lead)


def print_facts(console: Console, facts: Iterable[tuple[str, str]], indent: str = "") -> None:
    """Labelled lines, with problems and warnings in colour."""
    for label, text in facts:
        print_row(console, f"{indent}{label:<10}", text, _STYLES.get(label, ""))


def print_heading(console: Console, title: str, remark: str = "") -> None:
    """After an empty line."""
    console.line()
    for line in Text.assemble((title, "bold"), _GAP, (printable(remark), "dim")).wrap(console, console.width):
        line.rstrip()
        console.print(line, soft_wrap=True)


def aligned(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """Rows as lines of one width, for a table with prose beside it. `right` are the columns of figures."""
    table = [[*map(printable, row)] for row in rows]
    widths = [max(map(cell_len, cells)) for cells in zip(*table, strict=True)]
    columns = [Column("", at in right) for at in range(len(widths))]
    return [_GAP.join(map(_fitted, row, columns, widths)) for row in table]


def print_table(
    console: Console, columns: Sequence[Column], rows: Sequence[tuple[Sequence[str], str]]
) -> None:
    """Rows are cells and a style; one of a single cell is a heading.

    The first column holds names, which people copy: one that is too long gets a line of its own.
    """
    titles = [column.title for column in columns]
    table = [([*map(printable, cells)], style) for cells, style in ((titles, "bold"), *rows)]
    widths = _widths(console.width, columns, [cells for cells, _ in table if len(cells) > 1])
    for (name, *others), style in table:
        if not others or cell_len(name) > widths[0]:
            print_row(console, " " * (len(name) - len(name.lstrip())), name.lstrip(), style)
            name = ""
        if others:
            line = _GAP.join(map(_fitted, (name, *others), columns, widths))
            console.print(Text(line.rstrip(), style), soft_wrap=True)


def _widths(room: int, columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> list[int]:
    """The widest column that can give way does, until all fit. Names count half: moving one costs a line."""
    widths = [min(room, max(map(cell_len, cells))) for cells in zip(*rows, strict=True)]
    yielding = [at for at, column in enumerate(columns) if column.may_cut or at == 0]
    while sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        wide = [at for at in yielding if widths[at] > _LEAST_CELL_WIDTH]
        if not wide:
            break
        widest = max(wide, key=lambda at: widths[at] if at else widths[0] // 2)
        widths[widest] -= 1
        if widest == 0:  # a name that has gone to its own line needs no room here
            widths[0] = max(size for row in rows if (size := cell_len(row[0])) <= widths[0])
    return widths


def _fitted(text: str, column: Column, width: int) -> str:
    if cell_len(text) > width:
        return set_cell_size(text, width - 1) + "…"
    padding = " " * (width - cell_len(text))
    return padding + text if column.right else text + padding


def printable(text: str) -> str:
    """Names and labels come from files, and must not steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
