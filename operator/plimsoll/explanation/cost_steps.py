"""Cost as a step function of load: each shape carries a load in whole replicas."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from plimsoll.cluster.view import ClusterView
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import likeliest
from plimsoll.planning.request import PlanRequest
from plimsoll.planning.search import find_candidates
from plimsoll.planning.sizing import size
from plimsoll.sizing.traffic import Load

_SLACK = 1e-9  # as in ReplicaRule
_LIGHTEST_RATE, _HEAVIEST_LOAD = 1e-9, 1e12


@dataclass(frozen=True, slots=True)
class ShapeCapacity:
    """A shape that meets the SLO, apart from any one load."""

    candidate: Candidate
    load: float  # on each replica, with the margin taken off
    sure_load: float  # as much of that as an engine at the slow end of its range carries
    fewest: int
    most: float  # replicas; finite where the SLO is met only on all but idle ones

    @property
    def unit_cost(self) -> float:
        """An hour of a unit of load, on full replicas."""
        return self.candidate.replica_cost / self.load

    def reach(self, replicas: int) -> float:
        """The highest load that so many replicas carry."""
        return self._whole(replicas * self.load)

    def sure_reach(self, replicas: int) -> float:
        """The highest load at which so many replicas hold."""
        return self._whole(replicas * self.sure_load)

    def _whole(self, load: float) -> float:
        return math.floor(load + _SLACK) if self._counts_requests else load

    def replicas_above(self, load: float) -> int:
        """The fewest replicas that carry more than `load`."""
        if self._counts_requests:
            return max(self.fewest, math.ceil((load + 1) / self.load - _SLACK))
        return max(self.fewest, math.floor(load / self.load + _SLACK) + 1)

    @property
    def _counts_requests(self) -> bool:
        return self.candidate.request.demand.load.kind == "concurrency"


@dataclass(frozen=True, slots=True)
class LoadStep:
    """The loads above the step before, up to `up_to`."""

    up_to: float
    cost: float
    replicas: int
    shape: ShapeCapacity


def shape_capacities(request: PlanRequest, view: ClusterView) -> list[ShapeCapacity]:
    """The planner's shapes, whatever room there is. A pinned count is taken as the least."""
    kind = request.demand.load.kind
    lightest = replace(request.demand, load=Load(kind, 1 if kind == "concurrency" else _LIGHTEST_RATE))
    found = []
    for each in find_candidates(replace(request, demand=lightest), view):
        if each.sizing.verdict is None and each.sizing.margin:
            load = each.sizing.margin.counted_load
            load = max(1.0, load) if kind == "concurrency" else load
            fewest = request.replicas.pinned or request.replicas.minimum
            sure_load = min(load, each.sizing.margin.if_slow.load)
            found.append(
                ShapeCapacity(each, load, sure_load, fewest, max(fewest, _most_replicas(each, load)))
            )
    return found


def chosen_at_scale(shapes: Sequence[ShapeCapacity]) -> list[ShapeCapacity]:
    """Those that the planner takes for a load that fills their replicas."""
    return [each for each in shapes if each.sure_load == each.load] or _likeliest(shapes)


def _likeliest(shapes: Sequence[ShapeCapacity]) -> list[ShapeCapacity]:
    kept = likeliest([each.candidate for each in shapes])
    return [each for each in shapes if each.candidate in kept]


def _most_replicas(candidate: Candidate, replica_load: float) -> float:
    demand = candidate.request.demand

    def fails_at(amount: float) -> bool:
        loaded = replace(demand, load=Load(demand.load.kind, amount))
        return size(loaded, candidate.pool.gpu, candidate.layout).verdict is not None

    if not fails_at(_HEAVIEST_LOAD):
        return math.inf
    return next(replicas for replicas in count(1) if fails_at((replicas + 0.5) * replica_load))


def cheapest_steps(shapes: Sequence[ShapeCapacity]) -> Iterator[LoadStep]:
    """The planner's cost of each load, from none upwards, for as long as any shape carries it."""
    load = 0.0
    while counts := {
        each: replicas for each in shapes if (replicas := each.replicas_above(load)) <= each.most
    }:
        holding = [_step(each, replicas, each.sure_reach(replicas)) for each, replicas in counts.items()]
        holding = [each for each in holding if each.up_to > load]
        options = holding or [
            _step(each, counts[each], each.reach(counts[each])) for each in _likeliest([*counts])
        ]
        best = min(options, key=lambda each: (each.cost, -each.up_to, each.shape.candidate.gpus))
        # A shape that does not hold here may do so again once the load has earned it another replica.
        comebacks = [
            each.reach(replicas)
            for each, replicas in counts.items()
            if each.sure_reach(replicas + 1) > each.reach(replicas)
            and (not holding or (replicas + 1) * each.candidate.replica_cost < best.cost)
        ]
        load = min([best.up_to, *comebacks])
        yield replace(best, up_to=load)


def _step(shape: ShapeCapacity, replicas: int, up_to: float) -> LoadStep:
    return LoadStep(up_to, round(replicas * shape.candidate.replica_cost, 6), replicas, shape)
