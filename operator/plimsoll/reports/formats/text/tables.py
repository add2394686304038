"""Tables in the terminal.

rich.table takes nine times as long, 0.8 s for 1,000 rows (benchmarks/plumbing.py), and can only cut or fold
a name that people copy.
"""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from plimsoll.messages.figures import NO_FIGURE
from plimsoll.reports.formats.text.console import STYLES, print_row, printable
from plimsoll.reports.model import Column, Table, Words, plain

_LEAST_CELL_WIDTH = 10
_CHOICE_MARK = "* "
_REMARK_INDENT = "    "


def print_table(console: Console, table: Table, indent: str) -> None:
    """Under a heading, which indents it, its own titles are dim."""
    titles = [column.title * (column.kind != "remark") for column in table.columns]
    rows = [titles, *([*map(_cell, row.cells, table.columns)] for row in table.rows)]
    styles = ["dim" if indent else "bold", *(STYLES[row.tone] for row in table.rows)]
    if table.sideways:
        _print_sideways(console, table, rows[1:], indent)
    elif table.columns[-1].kind in ("prose", "remark"):
        _print_with_prose(console, table, rows, styles, indent)
    else:
        _print_fitted(console, table, rows, styles, indent)


def _cell(words: Words, column: Column) -> str:
    text, most = plain(words), column.most_width
    if most and len(text) > most:  # the names of one cloud tend to differ at their ends
        text = f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"
    return printable(text)


def _print_fitted(
    console: Console, table: Table, rows: list[list[str]], styles: list[str], indent: str
) -> None:
    """The first column holds names, which people copy: one that is too long gets a line of its own."""
    widths = _widths(
        console.width - len(indent), table.gap, table.columns, [row for row in rows if len(row) > 1]
    )
    for (name, *others), style in zip(rows, styles, strict=True):
        if not others or cell_len(name) > widths[0]:
            lead = indent + " " * (len(name) - len(name.lstrip()))
            print_row(console, lead, name.lstrip(), style if others else "bold")
            name = ""
        if others:
            line = (" " * table.gap).join(map(_fitted, (name, *others), table.columns, widths))
            console.print(Text((indent + line).rstrip(), style), soft_wrap=True)


def _print_with_prose(
    console: Console, table: Table, rows: list[list[str]], styles: list[str], indent: str
) -> None:
    gap = " " * table.gap
    *columns, last = table.columns
    widths = _full_widths(columns, [row[:-1] for row in rows])
    margins = [indent, *(_CHOICE_MARK if row.tone == "good" else indent for row in table.rows)]
    for (*cells, prose), style, margin in zip(rows, styles, margins, strict=True):
        line = gap.join(map(_fitted, cells, columns, widths))
        lead = margin + line + gap
        if last.kind == "prose":
            print_row(console, lead, prose, style)
        elif prose and cell_len(lead + prose) <= console.width:
            console.print(Text.assemble((lead, style), (prose, style or "dim")), soft_wrap=True)
        else:
            print_row(console, margin, line, style)
            if prose:
                print_row(console, indent + _REMARK_INDENT, prose, style or "dim")


def _print_sideways(console: Console, table: Table, rows: list[list[str]], indent: str) -> None:
    """A column for each row, in as many blocks as the width takes. Only figures need their titles."""
    gap = " " * table.gap
    labels = [column.title * (column.kind == "figure") for column in table.columns]
    turned = [
        (_CHOICE_MARK * (row.tone == "good") + name, *cells)
        for row, (name, *cells) in zip(table.rows, rows, strict=True)
    ]
    width = max(len(cell) for cells in turned for cell in cells)
    abreast = max(1, (console.width - len(indent) - max(map(len, labels))) // (width + table.gap))
    for start in range(0, len(turned), abreast):
        console.line(int(start > 0))
        block = zip(labels, *turned[start : start + abreast], strict=True)
        lines = [(label, cells) for label, *cells in block if set(cells) - {NO_FIGURE, ""}]
        label_width = max(len(label) for label, _ in lines)
        for index, (label, cells) in enumerate(lines):
            line = gap.join([label.ljust(label_width), *(cell.rjust(width) for cell in cells)])
            print_row(console, indent, line, "" if index else "bold")


def _full_widths(columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> list[int]:
    return [
        max(column.least_width, *map(cell_len, cells)) for column, *cells in zip(columns, *rows, strict=True)
    ]


def _widths(room: int, gap: int, columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> list[int]:
    """The widest column that can give way does, until all fit. Names count half: moving one costs a line."""
    widths = [min(room, width) for width in _full_widths(columns, rows)]
    yielding = [at for at, column in enumerate(columns) if column.may_cut or at == 0]
    while sum(widths) + gap * (len(widths) - 1) > room:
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
    return padding + text if column.kind == "figure" else text + padding
