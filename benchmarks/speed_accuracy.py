"""The shipped constants' errors on measured runs, and what choosing GPUs by them would have cost.

python benchmarks/speed_accuracy.py SERVING.csv [MORE.csv ...]
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np
from measured_runs import FIGURES, MeasuredRun, errors, load_runs, predicted, summary

from plimsoll.sizing.speed.constants import CALIBRATION

COMPARED_GPUS = {"H100-SXM", "H200-SXM"}
TPOT_TARGETS_SECONDS = (0.007, 0.010, 0.015, 0.020, 0.030, 0.050)


def tail_errors(runs: list[MeasuredRun], figure: str) -> list[float]:
    """Errors at the 95th percentile, for the runs that report it."""
    found = []
    for each in runs:
        case, measured_ms = each.case, each.row.number(f"{figure}_p95_ms")
        if measured_ms and case.load and figure in each.measured:
            ours = case.predict()
            found.append(getattr(ours, f"{figure}_seconds") * 1000 / measured_ms - 1)
    return found


def tokens_per_dollar(sweep: list[MeasuredRun], target_seconds: float, *, measured: bool) -> float:
    """What one layout yields at a TPOT target, interpolating between the concurrencies that were run."""
    points = [each.measured if measured else predicted(each.case, CALIBRATION) for each in sweep]
    tpots, throughputs = zip(*sorted((point["tpot"], point["throughput"]) for point in points), strict=True)
    replica = sweep[0].case.replica
    reached = np.interp(target_seconds, tpots, np.maximum.accumulate(throughputs), left=0.0)
    return float(reached) / (replica.gpus * replica.gpu.reference_price_per_hour)


def regrets(runs: list[MeasuredRun]) -> list[float]:
    """The extra cost of our choice of GPU and TP, wherever one lab swept a workload on both GPUs."""
    workloads: dict[tuple, dict[tuple, list[MeasuredRun]]] = defaultdict(lambda: defaultdict(list))
    for each in runs:
        replica = each.case.replica
        if replica.gpu.name in COMPARED_GPUS and {"tpot", "throughput"} <= each.measured.keys():
            workloads[each.lab, replica.model, each.case.mix][replica.gpu.name, replica.gpus].append(each)
    found = []
    for layouts in workloads.values():
        if {gpu for gpu, _ in layouts} != COMPARED_GPUS:
            continue
        for target in TPOT_TARGETS_SECONDS:
            real = {key: tokens_per_dollar(sweep, target, measured=True) for key, sweep in layouts.items()}
            ours = {key: tokens_per_dollar(sweep, target, measured=False) for key, sweep in layouts.items()}
            choice, best = max(ours, key=ours.__getitem__), max(real.values())
            if best:  # a choice that misses the target counts as twice the cost
                found.append(min(1.0, best / real[choice] - 1) if real[choice] and ours[choice] else 1.0)
    return found


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    runs = load_runs(*parser.parse_args().files)
    print(f"{'':<12} runs  median     P90    bias")
    for figure in FIGURES:
        print(f"{figure:<12}{summary(errors(runs, CALIBRATION, figure))}")
    for figure in ("ttft", "tpot"):
        print(f"{figure + ' P95':<12}{summary(tail_errors(runs, figure))}")
    if extra := regrets(runs):
        print(f"regret: mean {statistics.mean(extra):.1%}, worst {max(extra):.1%}, {len(extra)} decisions")


if __name__ == "__main__":
    main()
