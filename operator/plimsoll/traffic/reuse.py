"""How much of a log's prompts caches would serve, by their size and by how many share the requests."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plimsoll.traffic.lengths import CellKey

_REPLICAS = (1, 2, 4, 8, 16, 32)
_FEWEST_REQUESTS_EACH = 40  # with fewer, a replica's misses are only those of a cold start
_STEPS_PER_DOUBLING = 8
_SMALLEST_CACHE_REQUESTS = 2
_PARTS = (1 / 8, 3 / 8, 5 / 8, 7 / 8)


class Visit(NamedTuple):
    """A request, with the stretches of its prompt that others have too: the name and tokens of each."""

    cell: CellKey
    input_tokens: float
    output_tokens: float
    stretches: list[tuple[int, float]]


class Point(NamedTuple):
    """The share of prompt tokens served by so many caches, each of which remembers so many requests."""

    replicas: int
    requests: float
    hits: float


def reuse_points(visits: Sequence[Visit]) -> list[Point]:
    """Requests are dealt at random, as a Service does."""
    counts = [each for each in _REPLICAS if each == 1 or len(visits) >= each * _FEWEST_REQUESTS_EACH]
    return [point for replicas in counts for point in _points(visits, replicas)]


def _points(visits: Sequence[Visit], replicas: int) -> Iterator[Point]:
    rng, by_step = random.Random(replicas), defaultdict[int, float](float)
    dealt: list[list[Visit]] = [[] for _ in range(replicas)]
    for visit in visits:
        dealt[rng.randrange(replicas)].append(visit)
    for own in dealt:
        for _, cache_tokens, tokens in distances(own):
            for part in _PARTS:  # a stretch is evicted from its end
                size = max(1.0, cache_tokens - tokens * part)
                by_step[math.ceil(math.log2(size) * _STEPS_PER_DOUBLING)] += tokens / len(_PARTS)
    prompts = sum(each.input_tokens for each in visits)
    everything = prompts + sum(each.output_tokens for each in visits)
    smallest = _SMALLEST_CACHE_REQUESTS * everything / len(visits)
    last = max(max(by_step, default=0), int(math.log2(smallest + 1) * _STEPS_PER_DOUBLING))
    hits = remembered = below = 0.0
    for step in range(last + 2 * _STEPS_PER_DOUBLING + 1):
        # Only misses take more room, so a token more of cache remembers as many requests more as that takes.
        size = 2 ** (step / _STEPS_PER_DOUBLING)
        remembered += (size - below) * len(visits) / max(1.0, everything - hits - by_step[step] / 2)
        hits, below = hits + by_step[step], size
        if size >= smallest and step % _STEPS_PER_DOUBLING == 0:
            yield Point(replicas, remembered, hits / prompts)


def distances(visits: Sequence[Visit]) -> Iterator[tuple[Visit, float, float]]:
    """For each stretch that comes again: the least LRU cache that still has it, and its tokens (Mattson)."""
    last_visit: dict[int, int] = {}
    held = _Sums(len(visits))  # the tokens that each visit was the last to touch
    for now, visit in enumerate(visits):
        taken: dict[int, float] = {}
        for name, tokens in visit.stretches:
            if (then := last_visit.get(name)) is not None:
                taken[then] = taken.get(then, 0.0) + tokens
            last_visit[name] = now
        for then, tokens in taken.items():
            yield visit, held.after(then) + tokens, tokens
        for then, tokens in taken.items():
            held.add(then, -tokens)
        held.add(now, visit.input_tokens + visit.output_tokens)


class _Sums:
    """A Fenwick tree."""

    def __init__(self, size: int) -> None:
        self._tree, self._total = [0.0] * (size + 1), 0.0

    def add(self, index: int, amount: float) -> None:
        self._total += amount
        tree, at = self._tree, index + 1
        while at < len(tree):
            tree[at] += amount
            at += at & -at

    def after(self, index: int) -> float:
        total, at = self._total, index + 1
        while at:
            total -= self._tree[at]
            at &= at - 1
        return total
