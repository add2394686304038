"""Tables on a page."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from plimsoll.messages.figures import NO_FIGURE
from plimsoll.reports.formats.html.markup import tag
from plimsoll.reports.model import Column, Table, plain

_LONG_CELL = 28  # characters, beyond which a cell may wrap


def draw_table(table: Table) -> Element | None:
    """A column with nothing in it is left out, and so is a table with nothing but its first.

    On a phone each row becomes a block, unless the first column has no title to label it with.
    """
    columns = list(table.columns)
    rows = [[*map(plain, row.cells), *[""] * (len(columns) - len(row.cells))] for row in table.rows]
    stacks = bool(columns[0].title)
    if table.numbered:
        columns.insert(0, Column("#", "figure"))
        rows = [[str(number), *row] for number, row in enumerate(rows, 1)]
    shown = [at for at in range(len(columns)) if any(row[at] not in (NO_FIGURE, "") for row in rows)]
    if len(shown) < 2:
        return None

    def cells(name: str, row: Sequence[str]) -> Iterator[Element]:
        for at in shown:
            text, column = row[at], columns[at]
            kind = "figure" if column.kind == "figure" else "prose" if len(text) > _LONG_CELL else None
            yield tag(name, text, class_=kind, data_heading=column.title if stacks else None)

    head = tag("tr", cells("th", [column.title for column in columns]))
    body = (
        tag("tr", cells("td", texts), class_=row.tone) for texts, row in zip(rows, table.rows, strict=True)
    )
    whole = tag("table", tag("thead", head), tag("tbody", body))
    return tag("div", whole, class_="scroll" + " stacks" * stacks, tabindex="0")
