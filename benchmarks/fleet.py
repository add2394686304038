"""Fleets of 50 deployments on limited pools: the planner, its baselines, and the exact optimum.

python benchmarks/fleet.py [--seeds N] [--first-seed N]

Every figure rests on Plimsoll's own estimates, so this judges the choices and not the estimates.
benchmarks/README.md has the method.
"""

import argparse
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import truediv
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from fleet_cases import GPUS_PER_NODE, Deployment, Placement, Pool, draw_fleet, plan, sized, write
from fleet_optimum import Program

from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.plan import FleetPlan, plan_fleet
from plimsoll.rollout.snapshot import Snapshot

OVER_FULL = [Pool("h100", "h100", 2.1, 42), Pool("h200", "h200", 2.5, 28)]
MIXED = [
    Pool("reserved", "h200", 2.2, 40, reserved=40),
    Pool("h100", "h100", 2.9, 150, grows=True),
    Pool("h200", "h200", 3.8, 100, grows=True),
    Pool("spot", "h100", 1.3, 25, grows=True, spot=True),
]
# Nodes are in percent of the fleet's need.
SCENES = {
    "Tight": [Pool("h100", "h100", 2.1, 80), Pool("h200", "h200", 2.5, 45)],
    "Reserved": [Pool("h100", "h100", 2.9, 120, reserved=35), Pool("h200", "h200", 3.8, 80, reserved=25)],
    "Growing": [Pool("h100", "h100", 2.9, 200, grows=True), Pool("h200", "h200", 3.8, 200, grows=True)],
    "Mixed": MIXED,
    "Over-full": OVER_FULL,
    "Over-full, one priority": OVER_FULL,
}
_TIMED = """
import sys, time
from plimsoll.fleet.plan import plan_fleet
from plimsoll.preview.files import as_running, read_inputs, view_of
inventory, policy = read_inputs([sys.argv[1]], "default", None)
view, _ = view_of(inventory)
snapshots = as_running(inventory, view, policy)
for _ in range(2):
    began = time.process_time()
    plan_fleet(snapshots, view, together=sys.argv[2] == "True")
    print(time.process_time() - began)
"""


class Score(NamedTuple):
    placed: int
    most: int
    by_priority: float  # of the optimum's, each counting for the value of its priority
    above_least: float  # that the same deployments could cost


def first_alone(snapshots: Sequence[Snapshot], view: ClusterView, **options: Any) -> FleetPlan:
    """As the operator plans a burst: it does not keep the first waiting."""
    first = plan_fleet(snapshots[:1], view, **options)
    rest = plan_fleet(snapshots[1:], first.view, **options)
    return FleetPlan({**first.outcomes, **rest.outcomes}, rest.view)


def by_rule(fleet: Sequence[Deployment], pools: Sequence[Pool]) -> Placement:
    """The smallest replica that works, in the first pool but spot that holds them all, packed perfectly."""
    free, placed = {pool: pool.nodes * GPUS_PER_NODE for pool in pools if not pool.spot}, Placement()
    for each in sorted(fleet, key=lambda each: -each.priority):
        for pool in free:
            shape = min((one for one in each.shapes if one.gpu == pool.gpu), default=None)
            if shape and (gpus := shape.gpus * shape.replicas) <= free[pool]:
                free[pool] -= gpus
                placed[each] = {pool.name: gpus}
                break
    return placed


METHODS = {
    "together": partial(plan, planner=plan_fleet),
    "the first alone": partial(plan, planner=first_alone),
    "one at a time": partial(plan, planner=partial(plan_fleet, together=False)),
    "rule of thumb": by_rule,
}


def cost(placed: Placement, pools: Sequence[Pool]) -> float:
    used = sum(map(Counter, placed.values()), Counter())
    if any(used[pool.name] > pool.nodes * GPUS_PER_NODE for pool in pools):
        raise SystemExit("a plan takes more GPUs than a pool has")
    return sum(pool.cost(used[pool.name]) for pool in pools)


def scores(fleet: Sequence[Deployment], pools: Sequence[Pool]) -> Iterator[Score]:
    most, least = Program(fleet, pools).most_placed(), {}
    for method in METHODS.values():
        placed = method(fleet, pools)
        if (same := frozenset(placed)) not in least:
            program = Program(list(placed), pools)
            if sum(program.most_placed().values()) < len(placed):
                raise SystemExit("a plan places what the optimum cannot, so the comparison is wrong")
            least[same] = program.least_cost()
        if cost(placed, pools) < least[same] - 1e-6:
            raise SystemExit("a plan costs less than the optimum, so the comparison is wrong")
        worth = sum(each.priority for each in placed) / sum(value * n for value, n in most.items())
        yield Score(len(placed), sum(most.values()), worth, max(0.0, cost(placed, pools) / least[same] - 1))


def compare(seeds: range) -> None:
    print("| Pools | Planned | Placed | Of the optimum's | By priority | Above the least cost |")
    print("|-|-|-|-|-|-|")
    fleets = [draw_fleet(seed, 50) for seed in seeds]
    for scene, pools in SCENES.items():
        if scene.endswith("one priority"):
            fleets = [[replace(each, priority=1) for each in fleet] for fleet in fleets]
        trials = [list(scores(fleet, sized(pools, fleet))) for fleet in fleets]
        for index, method in enumerate(METHODS):
            placed, most, worth, above = zip(*(each[index] for each in trials), strict=True)
            shares = list(map(truediv, placed, most))
            print(
                f"| {'' if index else scene} | {method} | {fmean(placed):.1f} "
                f"| {fmean(shares):.1%} ({min(shares):.1%}) "
                f"| {fmean(worth):.1%} ({min(worth):.1%}) | {fmean(above):.1%} ({max(above):.1%}) |",
                flush=True,
            )


def time_200(seed: int) -> None:
    fleet = draw_fleet(seed, 200)
    print("\nCPU seconds of `plan_fleet` for 200 deployments, in a new process and then again:")
    for scene in ("Mixed", "Over-full"):
        with TemporaryDirectory() as folder:
            path = write(folder, fleet, sized(SCENES[scene], fleet))
            for method, together in (("together", True), ("one at a time", False)):
                seconds = subprocess.check_output([sys.executable, "-c", _TIMED, path, str(together)])
                cold, warm = map(float, seconds.split())
                print(f"{scene}, {method}: {cold:.1f}, {warm:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10, help="fleets to draw (default 10)")
    parser.add_argument("--first-seed", type=int, default=100, help="the search was tuned on seeds below 100")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    print(f"Means over {options.seeds} fleets, with the worst in brackets, by Plimsoll's own estimates.\n")
    compare(range(options.first_seed, options.first_seed + options.seeds))
    time_200(options.first_seed)


if __name__ == "__main__":
    main()
