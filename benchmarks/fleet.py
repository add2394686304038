"""Fleets of 50 deployments on limited pools: the planner, the usual rule, and the exact optimum.

python benchmarks/fleet.py [--seeds N]

Every figure rests on Plimsoll's own estimates, so this judges the choices and not the estimates.
benchmarks/README.md has the method.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from unittest.mock import patch

import numpy as np
from fleet_cases import (
    GPUS_PER_NODE,
    Deployment,
    Nodes,
    Placement,
    Shape,
    draw_fleet,
    plan_in_order,
    shape_of,
    size_pools,
)
from scipy.optimize import Bounds, LinearConstraint, milp

from plimsoll.planning import choice
from plimsoll.planning.candidates import Candidate
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.rejection import Verdict

SUPPLY_RATIOS = {"roomy": 2.5, "tight": 1.2, "full": 1.0, "over-full": 0.7}
H200_SHARE = 0.4
OURS, USUAL, RAISED, OPTIMUM = "Plimsoll", "usual rule", "rule, TP raised", "optimum"


def cost(shapes: Iterable[Shape]) -> float:
    return sum(shape.cost_per_hour for shape in shapes)


def check_packs(shapes: Iterable[Shape], nodes: Nodes) -> None:
    """Seats every replica on a node, the largest first, and fails if one is left over."""
    free = {pool: [GPUS_PER_NODE] * count for pool, count in nodes.items()}
    for shape in sorted(shapes, key=lambda shape: -shape.gpus_per_replica):
        left = free[shape.pool]
        for _ in range(shape.replicas):
            seat = next((index for index, gpus in enumerate(left) if gpus >= shape.gpus_per_replica), None)
            if seat is None:
                raise SystemExit(f"{shape} does not fit on the nodes")
            left[seat] -= shape.gpus_per_replica


def optimum(fleet: Sequence[Deployment], nodes: Nodes, *, by_demand: bool = False) -> Placement:
    """The most deployments (or demand) placed, then the least cost. Fails unless the solver proves both.

    One total for each pool is exact: replica sizes divide each other and the node's, so seating the
    largest first leaves no gap that a later replica cannot use.
    """
    options = [(deployment, shape) for deployment in fleet for shape in deployment.working]
    one_shape_each = LinearConstraint([[owner is each for owner, _ in options] for each in fleet], ub=1)
    within_pools = LinearConstraint(
        [[shape.gpus * (shape.pool == pool) for _, shape in options] for pool in nodes],
        ub=[count * GPUS_PER_NODE for count in nodes.values()],
    )
    worth = np.array([each.demand if by_demand else 1 for each, _ in options])

    def solve(objective: Iterable[float], *more: LinearConstraint) -> Placement:
        result = milp(
            list(objective),
            constraints=[one_shape_each, within_pools, *more],
            integrality=1,
            bounds=Bounds(0, 1),
            options={"mip_rel_gap": 0, "time_limit": 20},
        )
        if result.status != 0:
            raise SystemExit(f"the optimum was not proven: {result.message}")
        return dict(option for option, taken in zip(options, result.x, strict=True) if taken > 0.5)

    most = sum(each.demand if by_demand else 1 for each in solve(-worth))
    return solve((shape.cost_per_hour for _, shape in options), LinearConstraint(worth, lb=most))


def usual_candidate(deployment: Deployment) -> Candidate | None:
    """The smallest legal TP whose share of the weights is within what vLLM may use of an H100."""
    for each in sorted(deployment.candidates, key=lambda each: each.gpus):
        if each.pool.name == "h100" and each.sizing.verdict is not Verdict.ILLEGAL:
            memory = estimate_memory(each.sizing.replica)
            if memory.weights_bytes <= memory.budget_bytes:
                return each
    return None


def usual_shapes(deployment: Deployment) -> list[Shape]:
    """The rule's shape if it works, then the same TP on H200, for when the H100s are taken."""
    usual = usual_candidate(deployment)
    if usual is None or usual.sizing.verdict:
        return []
    same_tp = (shape for shape in deployment.working if shape.gpus_per_replica == usual.gpus)
    return [shape_of(usual), *(shape for shape in same_tp if shape.pool == "h200")]


def raised_shapes(deployment: Deployment) -> list[Shape]:
    """What trial and error would reach: the smallest TP that works on H100, then likewise on H200."""
    by_tp = sorted(deployment.working, key=lambda shape: shape.gpus_per_replica)
    firsts = (next((shape for shape in by_tp if shape.pool == pool), None) for pool in ("h100", "h200"))
    return [shape for shape in firsts if shape]


def by_rule(
    fleet: Sequence[Deployment], nodes: Nodes, rule: Callable[[Deployment], list[Shape]]
) -> Placement:
    """Arrival order, with perfect packing. What is not served holds no GPUs."""
    free = {pool: count * GPUS_PER_NODE for pool, count in nodes.items()}
    placed: Placement = {}
    for deployment in fleet:
        if shape := next((shape for shape in rule(deployment) if shape.gpus <= free[shape.pool]), None):
            free[shape.pool] -= shape.gpus
            placed[deployment] = shape
    return placed


def hindsight_order(fleet: Sequence[Deployment], best: Placement) -> list[Deployment]:
    """Those that the optimum gives their cheapest shape come first, and those that it leaves out last."""
    placed = sorted(best, key=lambda each: best[each].cost_per_hour > each.working[0].cost_per_hour)
    return [*placed, *(each for each in fleet if each not in best)]


def without_causes(fleet: Sequence[Deployment], nodes: Nodes, best: Placement) -> dict[str, Placement]:
    """The real planner again, with one more suspected cause of the gap taken away each time."""
    plan = partial(plan_in_order, nodes=nodes, one_large_node=True)
    runs = {"no fragmentation": plan(fleet), "and no partial placements": plan(fleet, book_partial=False)}
    with patch.object(choice, "COST_TIE", 1 + 1e-9):
        runs["and no 3% tie"] = plan(fleet, book_partial=False)
        runs["and arrival in hindsight order"] = plan(hindsight_order(fleet, best), book_partial=False)
    return {name: placed for name, (placed, _) in runs.items()}


@dataclass(frozen=True)
class Trial:
    """One fleet on one pair of pools."""

    fleet: Sequence[Deployment]
    nodes: Nodes
    methods: dict[str, Placement]
    partial: list[Shape]
    ablations: dict[str, Placement]

    def costs(self, placed: Placement) -> tuple[float, float]:
        """What a placement costs, and the least that the same deployments could on the same pools."""
        best = optimum(list(placed), self.nodes)
        paid, least = cost(placed.values()), cost(best.values())
        if len(best) != len(placed) or least > paid + 1e-6:
            raise SystemExit("a placement beats the optimum, so the comparison is wrong")
        return paid, least


def run_trial(fleet: Sequence[Deployment], nodes: Nodes) -> Trial:
    ours, held = plan_in_order(fleet, nodes)
    methods = {
        OURS: ours,
        USUAL: by_rule(fleet, nodes, usual_shapes),
        RAISED: by_rule(fleet, nodes, raised_shapes),
        OPTIMUM: optimum(fleet, nodes),
        "optimum by demand": optimum(fleet, nodes, by_demand=True),
    }
    for name, placed in methods.items():
        check_packs([*placed.values(), *(held if name == OURS else ())], nodes)
    if any(shape not in deployment.working for deployment, shape in ours.items()):
        raise SystemExit("the planner chose a shape that the solver was not offered")
    return Trial(
        fleet, nodes, methods, held, {"as it is": ours} | without_causes(fleet, nodes, methods[OPTIMUM])
    )


def spread(values: Sequence[float], style: str) -> str:
    return f"{np.mean(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def excess(pairs: Sequence[tuple[float, float]]) -> str:
    """How far the first costs are above the second: the mean over fleets, and the range."""
    return spread([round(paid / least - 1, 9) + 0.0 for paid, least in pairs], ".1%")


def method_rows(trials: Sequence[Trial]) -> Iterator[list[str]]:
    for name in trials[0].methods:
        runs = [(trial, trial.methods[name]) for trial in trials]
        shares = [
            sum(each.demand for each in placed) / sum(each.demand for each in trial.fleet)
            for trial, placed in runs
        ]
        yield [
            name,
            spread([len(placed) for _, placed in runs], ".3g"),
            f"{np.mean(shares):.0%}",
            f"{np.mean([cost(placed.values()) for _, placed in runs]):.0f}",
            excess([trial.costs(placed) for trial, placed in runs]),
            excess([shared_costs(placed, trial.methods[OURS]) for trial, placed in runs])
            if name in (USUAL, RAISED)
            else "",
        ]


def shared_costs(one: Placement, other: Placement) -> tuple[float, float]:
    both = [each for each in one if each in other]
    return cost(one[each] for each in both), cost(other[each] for each in both)


def ablation_rows(trials: Sequence[Trial]) -> Iterator[list[str]]:
    for name in trials[0].ablations:
        short = [len(trial.methods[OPTIMUM]) - len(trial.ablations[name]) for trial in trials]
        yield [name, spread(short, ".3g"), excess([trial.costs(trial.ablations[name]) for trial in trials])]


def pools_row(trials: Sequence[Trial]) -> Iterator[list[str]]:
    yield [
        *(spread([trial.nodes[pool] for trial in trials], ".3g") for pool in ("h100", "h200")),
        spread([len(trial.partial) for trial in trials], ".3g"),
        spread([sum(shape.gpus for shape in trial.partial) for trial in trials], ".3g"),
        f"{np.mean([cost(trial.partial) for trial in trials]):.0f}",
    ]


def print_table(
    header: str, trials: dict[str, list[Trial]], rows: Callable[[Sequence[Trial]], Iterator[list[str]]]
) -> None:
    print(f"\n| Pools | {header} |\n|{'-|' * (header.count('|') + 2)}")
    for supply, each in trials.items():
        for index, row in enumerate(rows(each)):
            print(f"| {' | '.join(['' if index else supply, *row])} |")


def usual_verdict(deployment: Deployment) -> str:
    usual = usual_candidate(deployment)
    if usual is None:
        return "no TP holds the weights"
    if usual.sizing.verdict is Verdict.DOES_NOT_FIT:
        return "too close to call, counted as not starting" if usual.sizing.doubtful else "does not start"
    return "misses the SLO" if usual.sizing.verdict else "works"


def on_h100_alone(fleet: Sequence[Deployment]) -> tuple[float, float]:
    """The raised rule's cost and the cheapest shapes', with unlimited H100s and no H200."""
    shapes = [on_h100 for each in fleet if (on_h100 := [s for s in each.working if s.pool == "h100"])]
    smallest = (min(each, key=lambda shape: shape.gpus_per_replica) for each in shapes)
    return cost(smallest), cost(each[0] for each in shapes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5, help="fleets to draw, from seed 0 (default 5)")
    seeds = parser.parse_args().seeds
    if seeds < 1:
        parser.error("--seeds must be at least 1")
    started = time.perf_counter()
    fleets, dropped = zip(*map(draw_fleet, range(seeds)), strict=True)
    trials = {
        supply: [run_trial(fleet, size_pools(fleet, ratio, H200_SHARE)) for fleet in fleets]
        for supply, ratio in SUPPLY_RATIOS.items()
    }
    print(f"Means (and ranges) over {seeds} fleets, by Plimsoll's own estimates and at reference prices.")
    print(f"Draws replaced because no shape serves them: {sum(dropped)}.")
    verdicts = Counter(usual_verdict(each) for fleet in fleets for each in fleet)
    print(f"The usual rule, room aside: {'; '.join(f'{name}: {n}' for name, n in verdicts.most_common())}.")
    print(f"On H100s alone, TP raised is above the least cost by {excess([*map(on_h100_alone, fleets)])}.")
    print_table("Method | Placed | Demand | $/hour | Above least cost | Above Plimsoll", trials, method_rows)
    print_table("H100 nodes | H200 nodes | Partly placed | Their GPUs | Their $/hour", trials, pools_row)
    print_table("Planner | Placed fewer than the optimum | Above least cost", trials, ablation_rows)
    print(f"\nEvery optimum was proven. {time.perf_counter() - started:.0f} s.")


if __name__ == "__main__":
    main()
