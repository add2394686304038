"""How long requests are: a fine histogram of prompt by answer, and the few classes that stand for it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

_CELLS_PER_E = 16  # a cell is 6% wide
_MOST_CLASSES = 8
_LEAST_GAIN = 0.004  # of a split, as a variance of lengths over their mean squared
_LEAST_ANSWER_SHARE = 0.05  # of the prompt. Shorter answers are little of the work, and get fewer classes

CellKey = int  # the prompt's column times _ROWS, plus the answer's row
_ROWS = 1024


@lru_cache(maxsize=2**16)
def _level(tokens: float) -> int:
    return int(math.log1p(tokens) * _CELLS_PER_E)


def cell_key(input_tokens: float, output_tokens: float) -> CellKey:
    return _level(input_tokens) * _ROWS + _level(output_tokens)


class Cell(NamedTuple):
    """Requests of about the same lengths, and their means."""

    key: CellKey
    requests: float
    input_tokens: float
    output_tokens: float
    cached_tokens: float  # that the server found in its prefix cache


Side = Callable[[Cell], float]
SIDES: tuple[Side, Side] = (lambda cell: cell.input_tokens, lambda cell: cell.output_tokens)


class Lengths:
    """Its size does not grow with the number of requests."""

    def __init__(self) -> None:
        self._sums: dict[CellKey, list[float]] = {}

    def add(self, rows: Iterable[tuple[float, float, float, float]]) -> None:
        """Each is a number of requests above 0, and the prompt, answer and cached tokens of one of them."""
        cells = self._sums
        for requests, prompt, answer, cached in rows:
            key = _level(prompt) * _ROWS + _level(answer)  # cell_key, but no call
            if (sums := cells.get(key)) is None:
                sums = cells[key] = [0.0] * 4
            sums[0] += requests
            sums[1] += requests * prompt
            sums[2] += requests * answer
            if cached:
                sums[3] += requests * min(cached, prompt)

    def cells(self) -> list[Cell]:
        return [
            Cell(key, count, prompts / count, answers / count, cached / count)
            for key, (count, prompts, answers, cached) in sorted(self._sums.items())
        ]


def mean(cells: Sequence[Cell], side: Side) -> float:
    return math.fsum(each.requests * side(each) for each in cells) / sum(each.requests for each in cells)


def variance(cells: Sequence[Cell], side: Side) -> float:
    middle = mean(cells, side)
    return mean(cells, lambda cell: (side(cell) - middle) ** 2)


def quantile(cells: Sequence[Cell], side: Side, share: float) -> float:
    return weighted_quantile([(side(each), each.requests) for each in cells], share)


def weighted_quantile(values_and_weights: Iterable[tuple[float, float]], share: float) -> float:
    """The least value with `share` of the weight at or below it."""
    ordered = sorted(values_and_weights)
    sums = list(accumulate(weight for _, weight in ordered))
    return next(value for (value, _), below in zip(ordered, sums, strict=True) if below >= share * sums[-1])


@dataclass(frozen=True, slots=True)
class _Split:
    gain: float
    parts: tuple[list[Cell], ...]


def _brevity(cell: Cell) -> float:
    """A short answer has few steps over which to average a stall, so it misses a TPOT target first."""
    return 1 / math.sqrt(max(1.0, cell.output_tokens))


def classes_of(cells: list[Cell]) -> list[list[Cell]]:
    """Splits where that explains the most variance. Long requests hold most of it, so the tail is kept."""
    total = sum(each.requests for each in cells)
    prompt, answer = (mean(cells, side) for side in SIDES)
    scales = [
        total * each**2 for each in (prompt, max(answer, prompt * _LEAST_ANSWER_SHARE), mean(cells, _brevity))
    ]
    groups = [(cells, _best_split(cells, scales))]
    while len(groups) < _MOST_CLASSES:
        best = max(range(len(groups)), key=lambda index: groups[index][1].gain)
        if groups[best][1].gain < _LEAST_GAIN:
            break
        groups += [(part, _best_split(part, scales)) for part in groups.pop(best)[1].parts]
    return sorted((group for group, _ in groups), key=lambda group: [mean(group, side) for side in SIDES])


def _best_split(cells: list[Cell], scales: Sequence[float]) -> _Split:
    best = _Split(0.0, ())
    for axis in (0, 1):
        ordered = sorted(cells, key=lambda cell: divmod(cell.key, _ROWS)[axis])
        levels = [divmod(each.key, _ROWS)[axis] for each in ordered]
        counts = list(accumulate(each.requests for each in ordered))
        sums = [
            list(accumulate(each.requests * side(each) for each in ordered)) for side in (*SIDES, _brevity)
        ]
        for last in range(len(ordered) - 1):
            below, above = counts[last], counts[-1] - counts[last]
            if levels[last] == levels[last + 1] or above <= 0:
                continue
            apart = sum(
                (each[last] / below - (each[-1] - each[last]) / above) ** 2 / scale
                for each, scale in zip(sums, scales, strict=True)
            )
            if (gain := apart * below * above / counts[-1]) > best.gain:
                best = _Split(gain, (ordered[: last + 1], ordered[last + 1 :]))
    return best


def spread_of(cells: Sequence[Cell]) -> float:
    """The even spread with the same variance, short of lengths that no request has."""
    prompt, answer = (mean(cells, side) for side in SIDES)
    even = math.sqrt(3 * sum(variance(cells, side) for side in SIDES)) / math.hypot(prompt, answer)
    longest = max(each.input_tokens + each.output_tokens for each in cells)
    return max(0.0, min(1.0, even, longest / (prompt + answer) - 1))
