"""The exact optimum of a fleet, as a mixed-integer program. It shares no code with the planner's search.

One total for each pool is exact: replica sizes divide each other and the node's, so seating the largest
first leaves no gap that a later replica cannot use.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from fleet_cases import GPUS_PER_NODE, Deployment, Pool
from scipy.optimize import LinearConstraint, OptimizeResult, milp

Terms = Mapping[object, float]  # by variable


class Program:
    """Each deployment takes one count of replicas or none, shared out among shapes that need no more."""

    def __init__(self, fleet: Sequence[Deployment], pools: Sequence[Pool]) -> None:
        self._rows: list[tuple[Terms, float, float]] = []
        self._placed: dict[int, dict[object, float]] = defaultdict(dict)  # by priority
        used: dict[Pool, dict[object, float]] = defaultdict(dict)
        for each in fleet:
            counts = sorted({shape.replicas for shape in each.shapes})
            self._rows.append(({(each, count): 1 for count in counts}, 0, 1))
            for count in counts:
                self._placed[each.priority][each, count] = 1
                replicas, on_spot = {}, {}
                for pool in pools:
                    if sizes := [s.gpus for s in each.shapes if s.gpu == pool.gpu and s.replicas <= count]:
                        used[pool][each, count, pool] = min(sizes)
                        replicas[each, count, pool], on_spot[each, count, pool] = 1, pool.spot
                self._rows.append((replicas | {(each, count): -count}, 0, 0))
                most_on_spot = count * each.max_spot_percent // 100
                self._rows.append((on_spot | {(each, count): -most_on_spot}, -math.inf, 0))
        self._cost: dict[object, float] = {}
        for pool in pools:  # its variable is what is paid for: nodes if it grows, and GPUs if not
            gpus = GPUS_PER_NODE if pool.grows else 1
            self._rows.append((used[pool] | {pool: -gpus}, -math.inf, 0))
            self._rows.append(({pool: gpus}, pool.reserved * GPUS_PER_NODE, pool.nodes * GPUS_PER_NODE))
            self._cost[pool] = gpus * pool.price
        self._variables = list(dict.fromkeys(name for terms, _, _ in self._rows for name in terms))

    def _least(self, objective: Terms, gap: float) -> OptimizeResult:
        terms, lower, upper = zip(*self._rows, strict=True)
        result = milp(
            [objective.get(name, 0) for name in self._variables],
            constraints=LinearConstraint(
                [[row.get(name, 0) for name in self._variables] for row in terms], lower, upper
            ),
            integrality=1,
            options={"mip_rel_gap": gap, "time_limit": 120},
        )
        if result.status != 0:
            raise SystemExit(f"the optimum was not proven: {result.message}")
        return result

    def most_placed(self) -> dict[int, int]:
        """By priority: the most of the highest, then of the next. Later answers keep to these counts."""
        most = {}
        for priority, terms in sorted(self._placed.items(), reverse=True):
            most[priority] = round(-self._least(dict.fromkeys(terms, -1), 0).fun)
            self._rows.append((terms, most[priority], math.inf))
        return most

    def least_cost(self) -> float:
        """A proven lower bound, within 0.1% of the cost of a real placement."""
        return self._least(self._cost, 0.001).mip_dual_bound
