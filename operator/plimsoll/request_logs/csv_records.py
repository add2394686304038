"""Delimited text, under the first line that names columns which we know."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat
from operator import add, itemgetter

from plimsoll.errors import PlimsollError
from plimsoll.request_logs.batch import Batch, Omissions
from plimsoll.request_logs.columns import Columns, find_columns, is_header, why_unusable
from plimsoll.request_logs.streams import MOST_RECORD_CHARACTERS, Chunks, line_batches, too_long

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 30
_MOST_COLUMNS = 2000
_BATCH_ROWS, _BATCH_CHARACTERS = 4096, 4 * 2**20
_SAMPLE_ROWS = 200


def find_header(text: str, chosen: Columns) -> tuple[int, str, list[str]] | None:
    """Its index among the lines, its delimiter and its names."""
    for index, line in enumerate(text.split("\n", _MOST_TITLE_LINES)[:_MOST_TITLE_LINES]):
        if '{"' in line or len(line) > csv.field_size_limit():
            continue
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True), [])
            names = [each.strip() for each in cells]
            # A comment may list the columns too, but no numbers follow it.
            is_prose = line.startswith("#") and any(each.count(" ") > 2 or ":" in each for each in names)
            if len(names) <= _MOST_COLUMNS and not is_prose and is_header(names, chosen):
                return index, delimiter, names
    return None


class _Rows:
    """Records and the lines that they end on, in batches of a bounded size."""

    def __init__(self, name: str, chunks: Chunks, skipped: int, delimiter: str) -> None:
        self._name, self._skipped = name, skipped
        self._characters = 0  # since the batch began
        lines = islice(chain.from_iterable(self._lines(chunks, delimiter)), skipped, None)
        self._reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True)

    def _lines(self, chunks: Chunks, delimiter: str) -> Iterator[Iterator[str]]:
        for number, lines in line_batches(self._name, chunks):
            self._characters += sum(map(len, lines)) + len(lines)
            if self._characters > MOST_RECORD_CHARACTERS + 2 * _BATCH_CHARACTERS:
                raise too_long(self._name, number)
            if max(lines, key=len).count(delimiter) > MOST_RECORD_CHARACTERS // 32:
                raise PlimsollError(
                    f"{self._name}, near line {number:,}: too many cells: write one request per line"
                )
            yield map(add, lines, repeat("\n"))

    def __iter__(self) -> Iterator[tuple[list[list[str]], list[int]]]:
        reader, skipped, rows, lines = self._reader, self._skipped, [], []
        try:
            for row in reader:
                rows.append(row)
                lines.append(skipped + reader.line_num)
                if len(rows) == _BATCH_ROWS or self._characters > _BATCH_CHARACTERS:
                    yield rows, lines
                    rows, lines, self._characters = [], [], 0
        except csv.Error as error:
            line = lines[-1] + 1 if lines else skipped + reader.line_num
            raise PlimsollError(f"{self._name}, line {line:,}: {error}: check its quotes") from None
        if rows:
            yield rows, lines


def csv_batches(
    name: str, chunks: Chunks, header: tuple[int, str, list[str]], chosen: Columns, omissions: Omissions
) -> Iterator[Batch]:
    index, delimiter, written = header
    names = [
        each if not each or written.index(each) == at else f"{each}#{at + 1}"
        for at, each in enumerate(written)
    ]
    csv.field_size_limit(MOST_RECORD_CHARACTERS)  # a column may hold the prompt itself
    columns: Columns = {}
    for rows, lines in _Rows(name, chunks, index + 1, delimiter):
        columns = columns or _columns(name, names, rows[:_SAMPLE_ROWS], chosen)
        times = itemgetter(names.index(columns["time"]))
        if set(map(len, rows)) != {len(names)} or columns["time"] in map(times, rows):
            rows, lines = _regular(name, written, rows, lines, omissions)
        values = {role: list(map(itemgetter(names.index(each)), rows)) for role, each in columns.items()}
        yield Batch(columns, names, {**values}, lines, has_decimal_point=delimiter == ",")


def _columns(name: str, names: list[str], rows: Sequence[list[str]], chosen: Columns) -> Columns:
    def values(column: str) -> list[str]:
        at = names.index(column)
        return [row[at].strip() for row in rows if len(row) > at]

    try:
        columns = find_columns(names, chosen, values)
    except PlimsollError as error:
        raise PlimsollError(f"{name}: {error}") from None
    if problem := why_unusable(columns, names, chosen):
        raise PlimsollError(f"{name}: {problem}")
    return columns


def _regular(
    name: str, header: list[str], rows: list[list[str]], lines: list[int], omissions: Omissions
) -> tuple[list[list[str]], list[int]]:
    """Without empty lines, comments and repeats of the header, and all of the header's width."""
    kept, numbers, width = [], [], len(header)
    for row, line in zip(rows, lines, strict=True):
        cells = [each.strip().lstrip("\ufeff") for each in row]
        if not any(cells) or re.match(r"#(?!\d|N/A)|```", cells[0]) or cells == header:
            continue
        if any(cells[width:]):
            omissions.unreadable.add(f"{name}, line {line:,} has more cells than the header")
            continue
        kept.append(cells[:width] + [""] * (width - len(cells)))
        numbers.append(line)
    return kept, numbers
