"""Cost as a step function of load: each shape carries a load in whole replicas."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from plimsoll.cluster.view import ClusterView
from plimsoll.planning.candidates import Candidate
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
    load: float  # on each replica, with the headroom taken off
    fewest: int
    most: float  # replicas; finite where the SLO is met only on all but idle ones

    @property
    def unit_cost(self) -> float:
        """An hour of a unit of load, on full replicas."""
        return self.candidate.replica_cost / self.load

    def reach(self, replicas: int) -> float:
        """The highest load that so many replicas carry."""
        load = replicas * self.load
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
        if each.sizing.verdict is None and each.sizing.capacity:
            load = each.sizing.capacity.load * (1 - lightest.headroom_fraction)
            load = max(1.0, load) if kind == "concurrency" else load
            fewest = request.replicas.pinned or request.replicas.minimum
            found.append(ShapeCapacity(each, load, fewest, max(fewest, _most_replicas(each, load))))
    return found


def _most_replicas(candidate: Candidate, replica_load: float) -> float:
    demand = candidate.request.demand

    def fails_at(amount: float) -> bool:
        loaded = replace(demand, load=Load(demand.load.kind, amount))
        return size(loaded, candidate.pool.gpu, candidate.layout).verdict is not None

    if not fails_at(_HEAVIEST_LOAD):
        return math.inf
    return next(replicas for replicas in count(1) if fails_at((replicas + 0.5) * replica_load))


def cheapest_steps(shapes: Sequence[ShapeCapacity]) -> Iterator[LoadStep]:
    """The least cost of each load, from none upwards, for as long as any shape carries it."""
    load = 0.0
    while options := [
        LoadStep(each.reach(replicas), round(replicas * each.candidate.replica_cost, 6), replicas, each)
        for each in shapes
        if (replicas := each.replicas_above(load)) <= each.most
    ]:
        best = min(options, key=lambda each: (each.cost, -each.up_to, each.shape.candidate.gpus))
        yield best
        load = best.up_to
