"""Batches of records, added up into what was observed."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, pairwise, repeat
from operator import add
from typing import Any

from pydantic_core import from_json

from plimsoll.errors import PlimsollError
from plimsoll.request_logs.batch import Batch, Omissions
from plimsoll.request_logs.columns import Columns, Role, bare, rate_role
from plimsoll.request_logs.numbers import AmbiguousError, OnFault, numbers
from plimsoll.request_logs.times import FIRST_DATE_SECONDS, Clock
from plimsoll.traffic.observed import Observed
from plimsoll.traffic.timeline import Timeline

MOST_TOKENS = 100_000_000  # of a prompt or an answer
_MOST_IN_A_STEP = 1e15
_MOST_MODELS = 1000
_PERIOD_SECONDS: dict[Role, int] = {"per-second": 1, "per-minute": 60, "per-hour": 3600}


@dataclass(slots=True)
class Tally:
    """Of all files together."""

    model: str | None = None  # only requests for this one count
    observed: Observed = field(default_factory=Observed)
    omissions: Omissions = field(default_factory=Omissions)
    rows: int = 0  # that were read and could be used
    is_table: bool = False
    columns: Columns = field(default_factory=dict)  # of the first batch
    other_models: Counter[str] = field(default_factory=Counter)

    def add(self, name: str, batch: Batch, clock: Clock) -> None:
        cells = _Cells(name, batch, self.omissions)
        rate = rate_role(batch.columns)
        times = cells.times(clock)
        figures = _step_figures(cells, rate) if rate else _request_figures(cells)
        fits = cells.complete(times, *figures[: 1 if rate else 2], needs_tokens=not rate)
        if not (usable := sum(fits)):
            return
        self._check_kind(name, bool(rate), next(compress(times, fits)) >= FIRST_DATE_SECONDS)
        if rate and not self.rows:
            self.observed.timeline = _steps(name, list(compress(times, fits)))
        elif rate:
            _check_step(name, list(compress(times, fits)), self.observed.timeline)
        self.rows, self.columns = self.rows + usable, self.columns or batch.columns
        fits = self._for_model(name, batch, fits)
        columns: list[Any] = [times, *figures, batch.values.get("blocks", ())]
        times, *figures, blocks = columns if all(fits) else [list(compress(each, fits)) for each in columns]
        if times and rate:
            self._add_steps(rate, times, *figures)
        elif times:
            self._add_requests(times, *figures)
            self._add_blocks(times, blocks, figures[0], figures[1], batch.session)

    def _check_kind(self, name: str, is_table: bool, is_dated: bool) -> None:
        if self.rows and is_table != self.is_table:
            raise PlimsollError(
                f"{name}: tables of rates and logs of requests cannot be added up: give one kind"
            )
        if self.rows and is_dated != self.observed.is_dated:
            raise PlimsollError(
                f"{name}: some times are dates and some count from a start: give one kind, or --time-unit"
            )
        self.is_table, self.observed.is_dated = is_table, is_dated

    def _for_model(self, name: str, batch: Batch, fits: list[bool]) -> list[bool]:
        if "model" not in batch.values:
            if self.model:
                raise PlimsollError(f"{name} names no model: drop --model, or give --column model=NAME")
            return fits
        models = list(map(str.strip, map(str, batch.values["model"])))
        for model, count in Counter(compress(models, fits)).items():
            counts = self.other_models if self.model not in (None, model) else self.observed.models
            if model not in ("", "None") and (model in counts or len(counts) < _MOST_MODELS):
                counts[model[:200]] += count
        return (
            [fit and each == self.model for fit, each in zip(fits, models, strict=True)]
            if self.model
            else fits
        )

    def _add_requests(self, times: Sequence[float], *figures: Sequence[float]) -> None:
        observed, (prompts, answers, cached) = self.observed, figures
        observed.timeline.add(zip(times, repeat(1.0), prompts, answers))
        observed.lengths.add(zip(repeat(1.0), prompts, answers, cached))
        observed.requests += len(times)
        observed.cover(min(times), max(times))
        observed.longest_tokens = max(observed.longest_tokens or 0, max(map(add, prompts, answers)))

    def _add_blocks(
        self,
        times: Sequence[float],
        blocks: Sequence[Any],
        prompts: Sequence[float],
        answers: Sequence[float],
        session: int | None,
    ) -> None:
        prefixes = self.observed.prefixes
        for row, (at, ids, prompt, answer) in enumerate(zip(times, blocks, prompts, answers, strict=False)):
            if prefixes.is_full:
                prefixes.pass_over(times[row:])
                return
            try:
                listed = from_json(ids) if isinstance(ids, str) else ids
                prefixes.add(at, listed if isinstance(listed, list) else (), prompt, answer, session)
            except (ValueError, TypeError):
                prefixes.add(at, (), prompt, answer, session)

    def _add_steps(self, rate: Role, times: Sequence[float], *figures: Sequence[Any]) -> None:
        observed, step = self.observed, self.observed.timeline.step_seconds
        observed.is_in_steps = observed.has_only_means = True
        observed.cover(min(times), max(times) + step)
        for at, amount, prompt, answer, busiest in zip(times, *figures, strict=True):
            if requests := amount * step / _PERIOD_SECONDS.get(rate, step):
                observed.requests += requests
                observed.timeline.add([(at, requests, requests * (prompt or 0), requests * (answer or 0))])
                observed.lengths.add([(requests, prompt, answer or 0, 0)] if prompt else [])
                observed.stated_minute_rate = max(observed.stated_minute_rate, (busiest or 0) / 60)


class _Cells:
    """A batch's columns as numbers. What cannot be read is counted, with its place."""

    def __init__(self, name: str, batch: Batch, omissions: Omissions) -> None:
        self.name, self.batch, self._omissions = name, batch, omissions
        self._faults: dict[int, str] = {}

    def _place(self, role: Role, index: int) -> str:
        return f"{self.name}, line {self.batch.lines[index]:,}, column {self.batch.columns[role]}"

    def _on_fault(self, role: Role) -> OnFault:
        def note(index: int, words: str) -> None:
            self._faults.setdefault(index, f"{self._place(role, index)}: {words}")

        return note

    def times(self, clock: Clock) -> list[Any]:
        try:
            times = clock.seconds(self.batch, self._on_fault("time"))
        except AmbiguousError as error:
            raise PlimsollError(f"{self._place('time', error.index)}: {error}") from None
        offset = self.batch.offset_seconds
        return [None if each is None else each + offset for each in times] if offset else times

    def numbers(self, role: Role, most: float = MOST_TOKENS, *, are_whole: bool = True) -> list[Any]:
        """All None if there is no such column."""
        if role not in self.batch.values:
            return [None] * len(self.batch.lines)
        values, has_point = self.batch.values[role], self.batch.has_decimal_point
        try:
            return numbers(
                values, most, self._on_fault(role), has_decimal_point=has_point, are_whole=are_whole
            )
        except AmbiguousError as error:
            raise PlimsollError(f"{self._place(role, error.index)}: {error}") from None

    def complete(self, times: list[Any], *figures: list[Any], needs_tokens: bool) -> list[bool]:
        """Which rows can be used. The others are counted."""
        has_gaps = any(None in each for each in (times, *figures)) or (needs_tokens and 0 in figures[0])
        fits = [True] * len(times)
        for index, row in enumerate(zip(times, *figures, strict=True) if has_gaps or self._faults else ()):
            fits[index] = None not in row and index not in self._faults and (row[1] > 0 or not needs_tokens)
            if index in self._faults:
                self._omissions.unreadable.add(self._faults[index])
            elif not fits[index] and any(each is not None for each in row):
                self._omissions.incomplete.add(f"{self.name}, line {self.batch.lines[index]:,}")
        return fits


def _request_figures(cells: _Cells) -> list[list[Any]]:
    """The prompt's, the answer's and the cached tokens."""
    has = cells.batch.values
    prompts, answers, cached = cells.numbers("input"), cells.numbers("output"), cells.numbers("cached")
    if "output" not in has or any(each.endswith("usage.total_tokens") for each in cells.batch.names):
        answers = [each or 0 for each in answers] if None in answers else answers
    if "cache-read" in has or "cache-write" in has:
        cached = cells.numbers("cache-read")
        if bare(cells.batch.columns["input"]).endswith("inputtokens"):
            parts = zip(prompts, cached, cells.numbers("cache-write"), strict=True)
            prompts = [None if own is None else own + (read or 0) + (new or 0) for own, read, new in parts]
    return [prompts, answers, cached]


def _step_figures(cells: _Cells, rate: Role) -> list[list[Any]]:
    """The rate or count, the mean prompt and answer, and the requests of the busiest minute."""
    columns = cells.batch.columns
    amounts = cells.numbers(rate, _MOST_IN_A_STEP, are_whole=rate == "count")

    def means(plain: Role, mean: Role, total: Role) -> list[Any]:
        if mean in columns or (rate != "count" and plain in columns):
            return cells.numbers(mean if mean in columns else plain, are_whole=False)
        is_usage_report = bare(columns[rate]) == "nummodelrequests"  # OpenAI's, which has sums
        if total not in columns and plain in columns and not is_usage_report and set(amounts) - {1, None}:
            raise PlimsollError(
                f"{cells.name}: beside {columns[rate]}, {columns[plain]} could be a mean or a sum: give "
                f"--column {mean}={columns[plain]} or --column {total}={columns[plain]}"
            )
        if total in columns and rate != "count":
            raise PlimsollError(f"{cells.name}: {columns[total]} needs a count beside it: give means instead")
        sums = cells.numbers(total if total in columns else plain, _MOST_IN_A_STEP)
        pairs = zip(sums, amounts, strict=True)
        return [min(MOST_TOKENS, each / count) if each and count else None for each, count in pairs]

    prompts, answers = (
        means("input", "mean-input", "total-input"),
        means("output", "mean-output", "total-output"),
    )
    return [amounts, prompts, answers, cells.numbers("busiest-minute", _MOST_IN_A_STEP, are_whole=False)]


def _usual_gap(times: Sequence[float]) -> float | None:
    gaps = [round(later - earlier, 3) for earlier, later in pairwise(sorted(set(times)))]
    return min(statistics.multimode(gaps)) if gaps else None


def _steps(name: str, times: Sequence[float]) -> Timeline:
    if not (step := _usual_gap(times)):
        raise PlimsollError(f"{name} has rates for one time only, so its step is not known: give more rows")
    return Timeline(step, min(times))


def _check_step(name: str, times: Sequence[float], timeline: Timeline) -> None:
    if len(times) > 10 and (step := _usual_gap(times)) and abs(step / timeline.step_seconds - 1) > 0.05:
        raise PlimsollError(
            f"{name} has a row every {step:g} s, after rows every {timeline.step_seconds:g} s: "
            "give tables of one step"
        )
