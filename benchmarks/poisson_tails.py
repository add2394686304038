"""Errors of percentiles under random arrivals, and whether overloaded runs are called saturated.

python benchmarks/poisson_tails.py POISSON.csv

The table of cases also has `model`, `kept_up`, `request_throughput` and `{ttft,tpot,e2el}_p{50,90,99}_ms`.
A series is one server at several loads. Nothing here is fitted for the product.
"""

import argparse
import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from plimsoll.estimate.cases import Case, parse_case, read_cases
from plimsoll.estimate.csv_table import Row
from plimsoll.sizing.speed.serving import Prediction
from plimsoll.sizing.speed.tails import find_root
from plimsoll.sizing.traffic import Load

FIELDS = {"ttft": "ttft_seconds", "tpot": "tpot_seconds", "e2el": "latency_seconds"}
PERCENTILES = (50, 90, 99)
GOAL = 0.2  # for P99 TTFT

Figure = tuple[str, int]
Ratios = dict[Figure, float]  # predicted over measured


@dataclass(frozen=True, eq=False)
class Run:
    """One measured load."""

    row: Row
    case: Case
    rate: float
    kept_up: bool
    seconds: dict[Figure, float]

    def predict(self, percentile: int, slowdown: float = 1.0) -> Prediction:
        """A server that is twice as slow behaves as a normal one does at twice the rate, by its own clock."""
        return replace(self.case, load=Load("rate", self.rate * slowdown)).predict(percentile)

    def ratios(self, slowdown: float = 1.0) -> Ratios:
        """For each figure that was measured."""
        found = {each: self.predict(each, slowdown) for each in PERCENTILES}
        return {
            (name, each): getattr(found[each], FIELDS[name]) * slowdown / seconds
            for (name, each), seconds in self.seconds.items()
        }


def load_series(path: Path, requests: int) -> list[list[Run]]:
    """Each server's runs, from the lightest load up."""
    series = defaultdict(list)
    for row in read_cases(str(path))[1]:
        case = parse_case(row, path.parent)
        assert case.load
        times = {(name, each): row.number(f"{name}_p{each}_ms") for name in FIELDS for each in PERCENTILES}
        seconds = {figure: ms / 1000 for figure, ms in times.items() if ms}
        case = replace(case, requests=case.requests or requests)
        run = Run(row, case, case.load.amount, bool(row.number("kept_up")), seconds)
        series[case.replica, case.mix].append(run)
    return [sorted(runs, key=lambda run: run.rate) for runs in series.values()]


def corrected(runs: list[Run]) -> dict[Run, Ratios]:
    """With the series' own speed, as a profile would give it: one factor for steps, one more for TTFT."""

    def mean_error(figure: Figure, slowdown: float) -> float:
        return statistics.fmean(math.log(run.ratios(slowdown)[figure]) for run in runs)

    slowdown = find_root(lambda each: mean_error(("tpot", 50), each), 0.2, 5.0, 1e-3)
    first = math.exp(mean_error(("ttft", 50), slowdown))
    return {
        run: {key: ratio / (first if key[0] == "ttft" else 1) for key, ratio in run.ratios(slowdown).items()}
        for run in runs
    }


def stalled(runs: list[Run]) -> list[Run]:
    """Runs whose P99 TTFT is above that of a heavier load: a pause of the server, which no queue explains."""
    tails = [run.seconds["ttft", 99] for run in runs]
    return [run for index, run in enumerate(runs[:-1]) if tails[index] > min(tails[index + 1 :])]


def print_errors(title: str, ratios: dict[Run, Ratios], stalls: list[Run]) -> None:
    """The median absolute error and the median signed error, in per cent, for each group of runs."""
    groupings: list[Callable[[Run], str]] = [
        lambda run: "all",
        lambda run: run.case.replica.gpu.name,
        lambda run: "" if run in stalls else f"{run.case.replica.gpu.name}, no stall",
        lambda run: run.row.text("model").rpartition("/")[2][:26],
        lambda run: f"{run.rate:3g} a second",
    ]
    figures = list(next(iter(ratios.values())))
    print(f"\n{title}\n{'error, bias in %':<27}runs" + "".join(f"{f'{a} P{b}':>10}" for a, b in figures))
    for grouping in groupings:
        for name in sorted({grouping(run) for run in ratios} - {""}):
            group = [each for run, each in ratios.items() if grouping(run) == name]
            line = f"{name:<27}{len(group):4}"
            for figure in figures:
                errors = [100 * (each[figure] - 1) for each in group]
                line += f"{statistics.median(map(abs, errors)):5.0f}{statistics.median(errors):+5.0f}"
            print(line)


def print_overload(runs: list[Run]) -> None:
    """Throughput counts the last request's time, so a short run may fall behind without a queue."""
    print(f"\n{'':<42}runs  called saturated  throughput: error, bias")
    queued = [run for run in runs if run.seconds["ttft", 90] > 1]
    groups = {
        "kept up": [run for run in runs if run.kept_up],
        "did not keep up": [run for run in runs if not run.kept_up],
        "  of those, with P90 TTFT above 1 s": [run for run in queued if not run.kept_up],
    }
    for name, group in groups.items():
        found = [(run.predict(50), run.row.number("request_throughput") or math.nan) for run in group]
        errors = [ours.requests_per_second / measured - 1 for ours, measured in found] or [math.nan]
        saturated = sum(ours.saturated for ours, _ in found)
        error, bias = statistics.median(map(abs, errors)), statistics.median(errors)
        print(f"{name:<42}{len(group):4}{saturated:18}{error:19.0%}{bias:+6.0%}")


def main() -> None:
    """Print the tables, and how P99 TTFT stands against its goal."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--requests",
        type=int,
        default=500,
        help="in a run with no num_requests; vllm-cost-meter's throughputs and times imply 500",
    )
    arguments = parser.parse_args()
    series = load_series(arguments.file, arguments.requests)
    steady = [kept for runs in series if (kept := [run for run in runs if run.kept_up])]
    stalls = [run for runs in series for run in stalled(runs) if run.kept_up]
    plain = {run: run.ratios() for runs in steady for run in runs}
    print_errors("Runs that kept up, as predicted", plain, stalls)
    own_speed = {run: ratios for runs in steady for run, ratios in corrected(runs).items()}
    print_errors("The same with each series' own speed, which leaves the tail's shape", own_speed, stalls)
    print_overload([run for runs in series for run in runs])
    within = sum(abs(each["ttft", 99] - 1) <= GOAL for each in plain.values())
    print(f"\nP99 TTFT is within {GOAL:.0%} in {within} of {len(plain)} runs; {len(stalls)} have a stall")


if __name__ == "__main__":
    main()
