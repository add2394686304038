"""CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from plimsoll.errors import PlimsollError

MOST_TABLE_BYTES = 32 * 2**20
MOST_LINES, MOST_COLUMNS, MOST_CELLS = 100_000, 1000, 3_000_000
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20
_NOTHING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})
_PLAIN_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Also after a semicolon or a tab, where a spreadsheet in another locale starts a cell.
_FORMULA = re.compile(r"^(?=\s*[-+=@\uff0b\uff0d\uff1d\uff20])|(?<=[;\t])(?=[ \"]*(?:[=@]|[-+][^;\t]*[(|]))")


@dataclass(frozen=True, slots=True)
class Row:
    """One record, by column name in lower case with underscores."""

    line: int
    cells: dict[str, str]
    decimal_mark: str = "."  # empty where the file does not show which it uses
    fault: str = ""  # why the record does not line up with the header

    def text(self, column: str) -> str:
        """The cell without padding; empty if it is missing or says that there is no value."""
        value = self.cells.get(column, "").strip().removeprefix("'")
        return "" if value.lower() in _NOTHING else value

    def number(self, column: str, *, often_fractional: bool = False) -> float | None:
        """The cell as a number of 0 or more. One that could be thousands or a fraction is an error."""
        if not (written := self.text(column)):
            return None
        text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)", "", written)
        mark = self.decimal_mark
        if (
            not mark
            and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text)
            and not (often_fractional and "." in text)
        ):
            raise self.error(
                column, f"{written!r} may be thousands or a fraction: write it like 1024 or 1.0240"
            )
        point, group = (",", ".") if mark == "," else (".", ",")
        if re.fullmatch(rf"[1-9]\d{{0,2}}([{group}]\d{{3}})+([{point}]\d+)?", text):
            text = text.replace(group, "")
        text = text.replace(",", ".")
        digits = text.removesuffix("%").rstrip()
        if not _PLAIN_NUMBER.fullmatch(digits) or math.isinf(float(digits)):
            raise self.error(column, f"{written!r} is not a number of 0 or more")
        in_percent = text.endswith("%") and not column.endswith("_percent")
        return float(digits) / (100 if in_percent else 1)

    def count(self, column: str) -> int | None:
        """The cell as a whole number above 0."""
        value = self.number(column)
        if value is not None and not (value.is_integer() and 0 < value < 2**40):
            raise self.error(column, f"{self.text(column)!r} is not a whole number above 0")
        return None if value is None else int(value)

    def error(self, column: str, problem: str) -> PlimsollError:
        """An error that says where the cell is."""
        return PlimsollError(f"line {self.line}, column {column}: {problem}")


def as_cell(text: str) -> str:
    """Text that neither a spreadsheet runs as a formula nor a terminal as a command."""
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    return text if re.fullmatch(r"[-+]?[0-9.,]*([eE][-+]?[0-9]+)?%?", text) else _FORMULA.sub("'", text)


def read_table(text: str, name: str, required: Collection[str]) -> tuple[list[str], list[Row]]:
    """The columns and records under the first line that names every `required` column."""
    lines = list(islice(io.StringIO(text, newline=None), MOST_LINES + 1))
    if len(lines) > MOST_LINES:
        raise PlimsollError(f"{name} has more than {MOST_LINES:,} lines: split it")
    start, delimiter = _find_header(lines, name, required)
    width = lines[start].count(delimiter) + 1
    if width > MOST_COLUMNS:
        raise PlimsollError(f"{name} has more than {MOST_COLUMNS:,} columns: remove some")
    if max(text.count(delimiter), width * len(lines)) > MOST_CELLS:
        raise PlimsollError(f"{name} has more than {MOST_CELLS:,} cells: split it")
    records = _records(lines[start:], delimiter, start, name)
    header = [_column_name(cell) for cell in next(records)[1]]
    columns = [column for column in header if column]
    if repeated := [column for column in columns if columns.count(column) > 1]:
        raise PlimsollError(
            f"{name}, line {start + 1}: column {as_cell(repeated[0])} appears twice: remove one"
        )
    rows, body = [], list(records)
    mark = _decimal_mark([cell.strip() for _, cells in body for cell in cells], delimiter)
    for line, cells in body:
        # In a column of the user's own, #1 or #N/A is a value.
        is_value = (
            header[0] not in required and len(cells) == len(header) and re.match(r"#(\d|N/A)", cells[0])
        )
        is_comment = bool(cells) and cells[0].lstrip().startswith(("#", "```")) and not is_value
        if is_comment or not "".join(cells).strip() or _is_header(cells, header):
            continue
        surplus = "".join(cells[len(header) :]).strip()
        fault = (
            f"line {line} has more cells than the header: quote any that hold {delimiter!r}"
            if surplus
            else ""
        )
        named = {column: cell for column, cell in zip_longest(header, cells, fillvalue="") if column}
        rows.append(Row(line, named, mark, fault))
    return columns, rows


def _is_header(cells: list[str], header: list[str]) -> bool:
    return len(cells) == len(header) and all(map(str.__eq__, map(_column_name, cells), header))


def _decimal_mark(cells: list[str], delimiter: str) -> str:
    """The mark in those numbers that have only one reading, such as 0,85 and 2.5."""
    if delimiter == ",":
        return "."
    plain = (re.fullmatch(r"(?:0([.,])\d+|\d+([.,])(?:\d{1,2}|\d{4,}))%?", cell) for cell in cells)
    marks = {match[1] or match[2] for match in plain if match}
    return marks.pop() if len(marks) == 1 else ""


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _find_header(lines: list[str], name: str, required: Collection[str]) -> tuple[int, str]:
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            if {_column_name(cell.strip().strip('"')) for cell in line.split(delimiter, MOST_COLUMNS)} >= set(
                required
            ):
                return index, delimiter
    raise PlimsollError(f"{name} has no header line with the columns {' and '.join(required)}: add one")


def _records(lines: list[str], delimiter: str, skipped: int, name: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise PlimsollError(f"{name}, line {line}: {error}: check its quotes") from None
