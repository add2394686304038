"""Any number of logs, whatever their names, read in one pass."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, groupby

from plimsoll.errors import PlimsollError
from plimsoll.messages.figures import first_names
from plimsoll.request_logs.batch import Batch, Omissions
from plimsoll.request_logs.columns import Columns, rate_role
from plimsoll.request_logs.csv_records import csv_batches, find_header
from plimsoll.request_logs.json_records import JsonReader, is_one_a_line
from plimsoll.request_logs.streams import Chunks, read_file
from plimsoll.request_logs.tally import Tally
from plimsoll.request_logs.times import Clock, DateOrder, TimeUnit
from plimsoll.traffic.observed import Observed

# A torn last line or a row of totals is passed over. More than this is a file that we misread.
_UNREADABLE_ROWS, _UNREADABLE_SHARE = 2, 0.01
_UNUSED_ROWS, _UNUSED_FOR_EACH_USED = 100_000, 100
_MOST_STEPS = 100_000  # in one batch


@dataclass(frozen=True, slots=True)
class Hints:
    """What the user says of the files."""

    columns: Columns = field(default_factory=dict)
    time_unit: TimeUnit | None = None
    date_order: DateOrder | None = None
    model: str | None = None


@dataclass(frozen=True, slots=True)
class Logs:
    """What they hold, and how they were read."""

    observed: Observed
    files: int
    columns: Columns
    is_table: bool
    omissions: Omissions
    guessed_seconds: bool
    overlaid: int  # files or conversations that each count from their own start


def read_logs(
    paths: Sequence[str],
    hints: Hints,
    on_bytes: Callable[[int], None] | None = None,
    into: Observed | None = None,
) -> Logs:
    """`on_bytes` is told the size of each read from disk."""
    if repeated := [path for path, times in Counter(paths).items() if times > 1]:
        raise PlimsollError(f"{repeated[0]} is given twice, which would double its load: give it once")
    reader = _Reader(hints, into or Observed())
    for path in paths:
        read_file(path, reader.read, on_bytes or (lambda _: None))
    tally = reader.tally
    if not tally.rows:
        raise PlimsollError(f"there are no requests in {first_names(paths, 3)}: give a log that has some")
    if hints.model and not tally.observed.models:
        others = first_names([name for name, _ in tally.other_models.most_common()], 10)
        raise PlimsollError(f"no request is for the model {hints.model}: there are {others}")
    overlaid = 0 if tally.observed.is_dated else max(reader.overlapping + 1, next(reader.sessions) - 1)
    return Logs(
        tally.observed, reader.files, tally.columns, tally.is_table, tally.omissions, reader.guessed, overlaid
    )


class _Reader:
    def __init__(self, hints: Hints, observed: Observed) -> None:
        self._hints, self.tally, self.sessions = hints, Tally(hints.model, observed), count(1)
        self.files, self.overlapping, self.guessed = 0, 0, False

    def read(self, name: str, chunks: Chunks) -> None:
        if not (start := next((each for each in chunks if not each.isspace()), "")):
            return  # as a log is just after its rotation
        if "\0" in start[:100]:
            raise PlimsollError(f"{name} is not UTF-8 text: save it as UTF-8")
        chunks, tally, chosen = chain([start], chunks), self.tally, self._hints.columns
        json = JsonReader(name, chosen, tally.omissions, self.sessions)
        is_json = re.match(r"\s*(\{|\[\s*[{\]])", start)
        if not is_json and (header := find_header(start, chosen)):
            batches = csv_batches(name, chunks, header, chosen, tally.omissions)
        elif is_json or '{"' in start:
            batches = json.batches(chunks, is_one_a_line(start))
        else:
            first = start.strip().partition("\n")[0][:100]
            raise PlimsollError(
                f"{name} is not JSON, and has no header that names a time and tokens or a rate. It starts "
                f"{first!r}: save it as UTF-8 with a header like timestamp,input_tokens,output_tokens, "
                "or name its columns with --column time=NAME --column input=NAME --column output=NAME"
            )
        self._add(name, batches, json)

    def _add(self, name: str, batches: Iterable[Batch], json: JsonReader) -> None:
        tally, clock = self.tally, Clock(self._hints.time_unit, self._hints.date_order)
        incomplete, unreadable = tally.omissions.incomplete, tally.omissions.unreadable
        before = tally.rows, incomplete.count, unreadable.count
        so_far = tally.observed.first_seconds, tally.observed.last_seconds
        earlier, unreadable.first = unreadable.first, ""

        def check(is_whole: bool) -> None:
            rows, gaps, faults = (
                tally.rows - before[0],
                incomplete.count - before[1],
                unreadable.count - before[2],
            )
            allowed = max(_UNREADABLE_ROWS, _UNREADABLE_SHARE * rows) if is_whole else max(1000, rows)
            if faults > allowed or (is_whole and faults and not rows):
                more = f", and {faults - 1:,} more rows cannot be read" * (faults > 1)
                raise PlimsollError(
                    f"{unreadable.first}{more}: fix the file, or choose columns with --column"
                )
            if gaps > _UNUSED_ROWS + _UNUSED_FOR_EACH_USED * rows:
                raise PlimsollError(
                    f"{name}: {gaps:,} records lack a time or tokens, and {rows:,} have them: keep only the "
                    "requests, or choose columns with --column"
                )
            if is_whole and gaps and not rows:
                raise PlimsollError(f"{name}: {json.problem or 'no row has both a time and its tokens'}")

        for batch in _whole_tables(batches):
            if batch.lines:
                tally.add(name, batch, clock)
            check(is_whole=False)
        check(is_whole=True)
        unreadable.first = earlier or unreadable.first
        self.overlapping += clock.first_seconds < so_far[1] and so_far[0] < clock.last_seconds
        self.files, self.guessed = self.files + 1, self.guessed or clock.guessed_seconds


def _whole_tables(batches: Iterable[Batch]) -> Iterator[Batch]:
    """A table's step shows only in many rows, and a usage report gives them one at a time."""
    for columns, alike in groupby(batches, key=lambda batch: batch.columns):
        if not rate_role(columns):
            yield from alike
            continue
        for first in alike:
            values, lines = {role: list(each) for role, each in first.values.items()}, list(first.lines)
            while len(lines) < _MOST_STEPS and (batch := next(alike, None)):
                lines += batch.lines
                for role, each in batch.values.items():
                    values[role] += each
            yield replace(first, values={**values}, lines=lines)
