"""A log's sets of prefixes, dealt to its classes of lengths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from plimsoll.api.deployment import Request
from plimsoll.traffic.lengths import Cell
from plimsoll.traffic.prefix_sets import MOST_SHARED, PrefixSet, prefix_sets
from plimsoll.traffic.prefixes import PromptSample
from plimsoll.traffic.reuse import Visit, distances, reuse_points

_SLIVER = 0.003  # of all prompt tokens: less is not worth a class
_EVEN_ENOUGH = 0.75  # of a class's requests. If fewer have a prefix, the rest get a class without one


@dataclass(slots=True)
class _Seen:
    """Tokens of one class of lengths. The last two are sums over the repeated ones."""

    prompts: float = 0.0
    repeated: float = 0.0
    log_distance: float = 0.0
    depth: float = 0.0  # the part of its prompt that is shared


class _Part(NamedTuple):
    request: Request
    weight: float
    shared: float
    prefixes: PrefixSet | None


def with_prefixes(
    requests: Sequence[Request], classes: Sequence[Sequence[Cell]], prompts: PromptSample
) -> list[Request]:
    """Each of `requests` stands for one of `classes`, and becomes one for each set that it draws on.

    The sets keep their shares of all tokens, and the busiest go to the lengths that are reused soonest.
    """
    visits = prompts.visits()
    sets = [
        each if each.is_always_cached else each._replace(distinct=round(each.distinct * prompts.crowding))
        for each in prefix_sets(reuse_points(visits), len(visits))
    ]
    seen = _by_class(classes, visits)
    tokens = [each.weight * each.input_tokens for each in requests]
    sizes = [each / sum(tokens) for each in tokens]
    shared = _shared_parts(seen, sizes, sum(each.share for each in sets))
    left = {each: each.share for each in sets}
    parts: list[list[_Part]] = [[] for _ in requests]
    for index in sorted(range(len(seen)), key=lambda at: seen[at].log_distance / (seen[at].repeated or 1)):
        taken = _take(left, shared[index] * sizes[index])
        parts[index] = _parts(requests[index], taken, shared[index], seen[index])
    flat = [part for each in parts for part in each]
    return [_written(part, flat, sets) for part in flat]


def _by_class(classes: Sequence[Sequence[Cell]], visits: Sequence[Visit]) -> list[_Seen]:
    seen = [_Seen() for _ in classes]
    of_cell = {cell.key: each for cells, each in zip(classes, seen, strict=True) for cell in cells}
    for visit in visits:
        of_cell[visit.cell].prompts += visit.input_tokens
    for visit, cache_tokens, tokens in distances(visits):
        each = of_cell[visit.cell]
        each.repeated += tokens
        each.log_distance += tokens * math.log1p(max(0.0, cache_tokens))
        each.depth += tokens * sum(size for _, size in visit.stretches) / visit.input_tokens
    return seen


def _shared_parts(seen: Sequence[_Seen], sizes: Sequence[float], total: float) -> list[float]:
    """In proportion to what each class repeats. They add up to more, as a prefix's first use is no repeat."""
    overall = sum(each.repeated for each in seen) / sum(each.prompts for each in seen)
    repeated = [each.repeated / each.prompts if each.prompts else overall for each in seen]
    low, high = 0.0, 100.0
    for _ in range(30):
        scale = (low + high) / 2
        parts = [min(MOST_SHARED, each * scale) for each in repeated]
        is_short = sum(part * size for part, size in zip(parts, sizes, strict=True)) < total
        low, high = (scale, high) if is_short else (low, scale)
    return parts


def _take(left: dict[PrefixSet, float], wanted: float) -> dict[PrefixSet, float]:
    taken: dict[PrefixSet, float] = {}
    for each, rest in left.items():
        taken[each] = min(rest, wanted - sum(taken.values()))
        left[each] -= taken[each]
    most = max(taken.values(), default=0.0)
    return {each: share for each, share in taken.items() if share > 0 and share >= min(most, _SLIVER)}


def _parts(request: Request, taken: dict[PrefixSet, float], shared: float, seen: _Seen) -> list[_Part]:
    """A router follows only a long prefix, so a few long ones must not pass for many short ones."""
    if not taken:
        return [_Part(request, request.weight, 0.0, None)]
    depth = min(MOST_SHARED, seen.depth / seen.repeated) if seen.repeated else shared
    depth = depth if shared < _EVEN_ENOUGH * depth else shared
    sharing = request.weight * shared / depth
    parts = [
        _Part(request, sharing * share / sum(taken.values()), depth, each) for each, share in taken.items()
    ]
    return parts + [_Part(request, request.weight - sharing, 0.0, None)] * (depth > shared)


def _written(part: _Part, parts: Sequence[_Part], sets: Sequence[PrefixSet]) -> Request:
    percent = round(100 * part.shared)
    fields: dict[str, object] = {"weight": float(f"{part.weight:.3g}"), "shared_prefix_percent": percent}
    if percent and (prefixes := part.prefixes) and not prefixes.is_always_cached:
        weights = [each.weight for each in parts if each.prefixes == prefixes]
        distinct = prefixes.distinct * sum(weights) / sum(each.weight for each in parts)
        fields["distinct_prefixes"] = max(1, round(distinct))
        if prefixes.uses < math.inf:
            fields["requests_per_prefix"] = prefixes.uses
        if len(weights) > 1:
            fields["prefix_set"] = "abcdefgh"[sets.index(prefixes)]
    return part.request.model_copy(update=fields)
