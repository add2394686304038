"""When requests came: sums for each second or longer step, in any order and in bounded memory."""

import math
from array import array
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import NamedTuple

_PAGE_STEPS = 64
_MOST_PAGES = 120_000  # about 110 MiB, and 88 days of seconds. Past it, the steps double in length
_EMPTY_PAGE = array("f", [0.0] * 3 * _PAGE_STEPS)


class Window(NamedTuple):
    """What arrived in a stretch of time."""

    start_seconds: float
    requests: float
    input_tokens: float
    output_tokens: float


class Timeline:
    """Times go to the nearest step, counted from `origin_seconds`."""

    def __init__(self, step_seconds: float = 1.0, origin_seconds: float = 0.0) -> None:
        self.step_seconds, self._origin_seconds = step_seconds, origin_seconds
        self._pages: dict[int, array[float]] = {}

    def add(self, windows: Iterable[tuple[float, float, float, float]]) -> None:
        """Each has the fields of a Window."""
        pages, step, shift = self._pages, self.step_seconds, self.step_seconds / 2 - self._origin_seconds
        page, at, low, high = _EMPTY_PAGE, 0, math.inf, math.inf
        for seconds, requests, input_tokens, output_tokens in windows:
            if not low <= seconds < high:  # most rows of a large log are in the step of the one before
                index = math.floor((seconds + shift) / step)
                low, high, at = index * step - shift, (index + 1) * step - shift, index % _PAGE_STEPS * 3
                if (number := index // _PAGE_STEPS) not in pages:
                    pages[number] = _EMPTY_PAGE[:]
                page = pages[number]
            page[at] += requests
            page[at + 1] += input_tokens
            page[at + 2] += output_tokens
        if len(pages) > _MOST_PAGES:
            self._double_steps()

    def _double_steps(self) -> None:
        old, step = self._pages, self.step_seconds
        self._pages, self.step_seconds = {}, 2 * step
        while old:
            self.add((self._origin_seconds + index * step, *sums) for index, sums in _filled(*old.popitem()))

    def _steps(self) -> Iterator[tuple[int, tuple[float, float, float]]]:
        for number in sorted(self._pages):
            yield from _filled(number, self._pages[number])

    def resolution_seconds(self) -> float:
        """Of the clock. One that ticks each minute shows no burst shorter than that."""
        first, ticks = None, 0
        for index, _ in self._steps():
            first = index if first is None else first
            if (ticks := math.gcd(ticks, index - first)) == 1:
                break
        return max(1, ticks) * self.step_seconds

    def windows(self, seconds: float) -> Iterator[Window]:
        """Those that are not empty, in order, from the first request on. `seconds` is in whole steps."""
        width, start = round(seconds / self.step_seconds), None
        requests = inputs = outputs = 0.0
        for index, (count, input_tokens, output_tokens) in self._steps():
            if start is None:
                start = index
            elif index >= start + width:
                yield Window(self._origin_seconds + start * self.step_seconds, requests, inputs, outputs)
                start, requests, inputs, outputs = index - (index - start) % width, 0.0, 0.0, 0.0
            requests += count
            inputs += input_tokens
            outputs += output_tokens
        if start is not None:
            yield Window(self._origin_seconds + start * self.step_seconds, requests, inputs, outputs)


def _filled(number: int, page: "array[float]") -> Iterator[tuple[int, tuple[float, float, float]]]:
    counts = page[::3]
    sums = zip(counts, page[1::3], page[2::3], strict=True)
    return compress(enumerate(sums, number * _PAGE_STEPS), counts)
