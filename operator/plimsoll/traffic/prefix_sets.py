"""The few sets of equally popular prefixes that together are reused as a log's are."""

import math
from collections.abc import Sequence
from functools import cache
from operator import mul
from typing import NamedTuple

from plimsoll.sizing.prefix_cache import Reuse
from plimsoll.traffic.reuse import Point

MOST_SHARED = 0.99  # of a prompt, in a spec
_MOST_SETS = 4
_CLOSE_ENOUGH = 0.01  # of prompt tokens, as the root mean square over the points
_USES = (math.inf, 200, 100, 50, 30, 20, 14, 10, 7, 5, 4, 3, 2.5, 2, 1.6, 1.3)
_DISTINCT = (1, 1.5, 2, 3, 4, 5, 7)  # in each power of ten
_SWEEPS = 6
_NEARLY_ONE = 0.9

_Kind = tuple[int, float]  # prefixes for all the requests, and the uses of each
_ALWAYS_CACHED: _Kind = (1, math.inf)


class PrefixSet(NamedTuple):
    """`share` of the prompts' tokens are in these prefixes."""

    share: float
    distinct: int  # were all requests to draw on them
    uses: float

    @property
    def is_always_cached(self) -> bool:
        return (self.distinct, self.uses) == _ALWAYS_CACHED


def prefix_sets(points: Sequence[Point], requests: int) -> list[PrefixSet]:
    """By least squares, with no more sets than it takes. The most often used come first."""
    if not any(each.hits for each in points):
        return []
    counts = sorted({round(each * 10**power) for power in range(7) for each in _DISTINCT})
    kinds = [(count, uses) for count in counts if count <= requests for uses in _USES]
    curves = {kind: [_hits(kind, point) for point in points] for kind in kinds}
    wanted = [each.hits for each in points]
    towards = {kind: sum(map(mul, curve, wanted)) for kind, curve in curves.items()}
    whole = sum(map(mul, wanted, wanted))

    @cache
    def product(one: _Kind, other: _Kind) -> float:
        return math.fsum(map(mul, curves[one], curves[other]))

    def fitted(chosen: Sequence[_Kind]) -> tuple[float, list[float]]:
        products = [[product(one, other) for other in chosen] for one in chosen]
        shares = _solved(products, [towards[each] for each in chosen])
        if not shares or min(shares) <= 0:
            return math.inf, []
        # A set has only its share of the requests, and at least one prefix for them.
        pairs = zip(chosen, shares, strict=True)
        if any(
            kind != _ALWAYS_CACHED and kind[0] * share < _NEARLY_ONE * sum(shares) for kind, share in pairs
        ):
            return math.inf, []
        shares = [each * min(1.0, MOST_SHARED / sum(shares)) for each in shares]
        squares = whole + sum(
            share * (sum(map(mul, row, shares)) - 2 * towards[kind])
            for share, row, kind in zip(shares, products, chosen, strict=True)
        )
        return math.sqrt(max(0.0, squares) / len(points)), shares

    def best_beside(others: Sequence[_Kind]) -> list[_Kind]:
        return min(([*others, kind] for kind in kinds), key=lambda each: fitted(each)[0])

    chosen = [_ALWAYS_CACHED]
    for size in range(1, _MOST_SETS + 1):
        if fitted(chosen)[0] <= _CLOSE_ENOUGH:
            break
        tried = best_beside(chosen[: size - 1])
        for _ in range(_SWEEPS * (size > 1)):
            before = set(tried)
            for _ in range(size):
                tried = best_beside(tried[1:])
            if set(tried) == before:
                break
        chosen = min(chosen, tried, key=lambda each: fitted(each)[0])
    found = (PrefixSet(share, *kind) for share, kind in zip(fitted(chosen)[1], chosen, strict=True))
    return sorted(found, key=lambda each: (each.distinct, -each.uses))


def _hits(kind: _Kind, point: Point) -> float:
    if kind == _ALWAYS_CACHED:
        return 1.0
    distinct, uses = kind
    return Reuse.of(1 / distinct, 1 - 1 / uses, point.replicas, 1 / point.replicas).within(point.requests)


def _solved(matrix: list[list[float]], right: list[float]) -> list[float]:
    """By Gauss and Jordan, for a matrix of products. Empty if two of its rows say the same."""
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for at in range(len(rows)):
        if rows[at][at] <= 1e-9 * matrix[at][at]:
            return []
        pivot = [each / rows[at][at] for each in rows[at]]
        rows = [[one - row[at] * other for one, other in zip(row, pivot, strict=True)] for row in rows]
        rows[at] = pivot
    return [row[-1] for row in rows]
