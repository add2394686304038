"""JSON lines, arrays of records, and conversations that hold their requests."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, repeat
from typing import Any

from pydantic_core import from_json

from plimsoll.errors import PlimsollError
from plimsoll.request_logs.batch import Batch, Omissions
from plimsoll.request_logs.columns import Columns, find_columns, why_unusable
from plimsoll.request_logs.streams import MOST_RECORD_CHARACTERS, Chunks, line_batches, too_long

_LISTS = ("requests", "data", "results", "records", "logs", "items")  # keys that may hold the records
_MOST_DEPTH = 5
_MOST_KEYS = 500
_MOST_LAYOUTS = 6  # in one batch
_SLICE_RECORDS = 50_000
_SAMPLE_RECORDS = 24
_PAUSE = Batch({}, (), {}, ())  # so that limits are checked even where no record is of use
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\x1e\ufeff]*")

Path = tuple[str, ...]
_Records = tuple[list[Any], Sequence[int]]  # and their lines


def is_one_a_line(text: str) -> bool:
    """Whether the start of a file is JSON lines, perhaps each after a logger's words."""
    if re.match(r"\s*\[\s*[{\]]", text):
        return False
    first = text.lstrip().partition("\n")[0]
    return not first.startswith("{") or (first.rstrip().endswith("}") and '}{"' not in first)


def _lines(name: str, chunks: Chunks, omissions: Omissions) -> Iterator[_Records]:
    for first, lines in line_batches(name, chunks):
        try:
            yield list(map(from_json, lines)), range(first, first + len(lines))
            continue
        except ValueError:
            records, numbers = [], []
        for number, line in enumerate(lines, first):
            if "{" not in line or line.lstrip().startswith(("#", "//")):
                continue
            try:
                records.append(_DECODER.raw_decode(line, line.index("{"))[0])
                numbers.append(number)
            except (ValueError, RecursionError):
                omissions.unreadable.add(f"{name}, line {number:,} is not JSON")
        yield records, numbers


_DECODER = json.JSONDecoder()


def _values(name: str, chunks: Chunks) -> Iterator[_Records]:
    """The members of an array, or values one after another, however they are laid out."""
    text, line, has_more = "", 1, True
    while has_more:
        parts, wanted = [text], min(2 * len(text), MOST_RECORD_CHARACTERS)  # doubling keeps retries cheap
        while has_more and sum(map(len, parts)) <= wanted:
            parts.append(next(chunks, ""))
            has_more = bool(parts[-1])
        text, at, records, lines = "".join(parts), 0, [], []
        del parts
        while (gap := _BETWEEN_RECORDS.match(text, at)) and gap.end() < len(text):
            line, at = line + text.count("\n", at, gap.end()), gap.end()
            try:
                record, end = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                if has_more and _is_cut_short(error, text):
                    break
                line += text.count("\n", at, getattr(error, "pos", at))
                raise PlimsollError(
                    f"{name}, line {line:,} is not JSON: fix it, or write one record per line"
                ) from None
            records.append(record)
            lines.append(line)
            line, at = line + text.count("\n", at, end), end
        else:
            line, at = line + text.count("\n", at), len(text)
        if len(text := text[at:]) > MOST_RECORD_CHARACTERS:
            raise too_long(name, line)
        yield records, lines


def _is_cut_short(error: Exception, text: str) -> bool:
    return isinstance(error, json.JSONDecodeError) and (
        error.pos > len(text) - 20 or error.msg.startswith("Unterminated")
    )


@dataclass(frozen=True, slots=True)
class _Within:
    session: int | None = None
    offset_seconds: float = 0.0
    depth: int = 0


class JsonReader:
    """Records of one file may differ, as chat's and embeddings' do, so the keys are found for each batch."""

    def __init__(self, name: str, chosen: Columns, omissions: Omissions, sessions: Iterator[int]) -> None:
        self._name, self._chosen, self._omissions, self._sessions = name, chosen, omissions, sessions
        self._known: dict[tuple[str, ...], Columns] = {}
        self.problem: str | None = None  # with the first record that was of no use

    def batches(self, chunks: Chunks, one_a_line: bool) -> Iterator[Batch]:
        read = _lines(self._name, chunks, self._omissions) if one_a_line else _values(self._name, chunks)
        for records, lines in read:
            yield from self._in_slices(records, lines, _Within(), {})
            yield _PAUSE

    def _in_slices(
        self, records: list[Any], lines: Sequence[int], within: _Within, shared: dict[str, Any]
    ) -> Iterator[Batch]:
        for start in range(0, len(records), _SLICE_RECORDS):
            if start:
                yield _PAUSE
            part = records[start : start + _SLICE_RECORDS]
            if shared:
                part = [shared | each if isinstance(each, dict) else {} for each in part]
            yield from self._batches(part, lines[start : start + _SLICE_RECORDS], within)

    def _batches(self, records: list[Any], lines: Sequence[int], within: _Within) -> Iterator[Batch]:
        if set(map(type, records)) != {dict}:
            records = [each if isinstance(each, dict) else {} for each in records]
        for _ in range(_MOST_LAYOUTS):
            if not (found := self._layout(records)):
                break
            columns, paths = found
            values = {role: _column(records, paths[name]) for role, name in columns.items()}
            batch = Batch(
                columns, list(paths), {**values}, lines, True, within.session, within.offset_seconds
            )
            keys = [values[role] for role in ("time", "input") if role in values]
            if not any(None in each for each in keys):
                yield batch
                return
            fits = [None not in each for each in zip(*keys, strict=True)]
            kept = {role: list(compress(each, fits)) for role, each in values.items()}
            yield replace(batch, values={**kept}, lines=list(compress(lines, fits)))
            others = [not each for each in fits]
            records, lines = list(compress(records, others)), list(compress(lines, others))
        for record, line in zip(records, lines, strict=True):
            yield from self._inside(record, line, within)

    def _inside(self, record: dict[str, Any], line: int, within: _Within) -> Iterator[Batch]:
        key = next((each for each in _LISTS if isinstance(record.get(each), list)), None)
        if key is None or within.depth == _MOST_DEPTH:
            self._omissions.incomplete.add(f"{self._name}, line {line:,}")
            return
        is_own = key == "requests" and not within.depth and record.get("hash_id_scope") != "global"
        start = record.get("t") if within.depth else 0.0
        inner = _Within(
            next(self._sessions) if is_own else within.session,
            within.offset_seconds + (start if isinstance(start, int | float) and 0 < start < 1e9 else 0.0),
            within.depth + 1,
        )
        # A bucket of a usage report has the time, and its results have the figures.
        shared = {name: record[name] for name in ("start_time",) if name in record}
        yield from self._in_slices(record[key], [line] * len(record[key]), inner, shared)

    def _layout(self, records: list[dict[str, Any]]) -> tuple[Columns, dict[str, Path]] | None:
        """That of the fullest usable record among a few, or else of any usable one."""
        sample = records[:: 1 + len(records) // _SAMPLE_RECORDS]
        for paths in sorted(map(_paths, sample), key=len, reverse=True):
            if columns := self._columns(paths, sample):
                return columns, paths
        for record in records if len(records) > len(sample) else ():
            if columns := self._columns(paths := _paths(record), [record]):
                return columns, paths
        return None

    def _columns(self, paths: dict[str, Path], sample: list[dict[str, Any]]) -> Columns:
        names = tuple(paths)
        if names not in self._known:
            if len(self._known) > 1000:
                self._known.clear()
            try:
                found = find_columns(names, self._chosen, lambda name: _column(sample, paths[name]))
            except PlimsollError as error:
                raise PlimsollError(f"{self._name}: {error}") from None
            problem = why_unusable(found, names, self._chosen)
            self.problem = self.problem or problem
            self._known[names] = {} if problem else found
        return self._known[names]


def _paths(record: dict[str, Any], above: Path = ()) -> dict[str, Path]:
    """Of its values, by their dotted names."""
    paths: dict[str, Path] = {}
    if isinstance(record.get("requests"), list):  # a conversation, whose own figures are totals
        return paths
    for key, value in record.items():
        if isinstance(value, dict):
            paths |= _paths(value, (*above, key)) if len(above) < _MOST_DEPTH else {}
        elif value is not None and not (key in _LISTS and isinstance(value, list)):
            paths[".".join((*above, key))] = (*above, key)
        if len(paths) > _MOST_KEYS:
            break
    return paths


def _column(records: list[Any], path: Path) -> list[Any]:
    """None where a record lacks it."""
    for key in path:
        try:
            records = list(map(dict.get, records, repeat(key)))
        except TypeError:
            records = [each.get(key) if isinstance(each, dict) else None for each in records]
    return records
