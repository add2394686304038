"""Fit the speed model's constants to measured runs, and test the fit on labs that it has not seen.

    python benchmarks/fit_speed.py SERVING.csv [--no-cross-validation]

It prints values for plimsoll/sizing/calibration.py. Every fit starts from PRIORS, so a lab that is left
out has no part in the constants that predict it.
"""

import argparse
import math
from collections import Counter
from pathlib import Path

import numpy as np
from measured_runs import FIGURES, MeasuredRun, errors, load_runs, predicted, summary

from plimsoll.sizing.speed.constants import Calibration
from plimsoll.sizing.trust import extrapolations

# What each constant should be on physical grounds, and the factor by which that may be off (one sigma).
PRIORS = {
    "layer_seconds": (15e-6, 2.0),
    "routing_seconds": (25e-6, 2.0),
    "unfused_layer_seconds": (10e-6, 2.0),
    "activation_passes": (12.0, 1.5),
    "logit_passes": (30.0, 1.5),
    "gemm_overlap": (3.0, 1.5),
    "block_quantize_seconds": (3e-6, 1.5),
    "floor_growth": (0.3, 2.0),
    "gemm_bandwidth_scale": (1.0, 1.04),
    "gemm_flops_scale": (1.0, 1.1),
    "attention_bandwidth_scale": (1.0, 1.04),
    "prefill_attention_scale": (1.0, 1.15),
    "all_reduce_floor_scale": (1.0, 1.25),
    "all_reduce_rate_scale": (1.0, 1.2),
    "widening_flops_scale": (0.85, 1.1),
    "fp4_gemm_flops": (0.4, 1.3),
    "widening_bandwidth_scale": (1.0, 1.15),
    "fp8_expert_flops_scale": (0.8, 1.3),
    "widened_expert_flops_scale": (0.65, 1.2),
    "early_fp8_attention": (0.6, 1.3),
    "early_four_bit": (0.55, 1.3),
    "pcie_contention": (1.4, 1.3),
    "expert_evenness": (1.0, 2.0),
    "expert_bandwidth_scale": (0.95, 1.05),
    "expert_flops_scale": (0.6, 1.3),
    "expert_activation_passes": (4.0, 1.5),
    "pcie_hop_seconds": (8e-6, 2.0),
    "pcie_bytes_per_second": (19e9, 1.3),
    "pipeline_fill": (0.4, 1.5),
    "host_step_seconds": (1e-3, 2.0),
    "host_sequence_seconds": (20e-6, 2.0),
    "host_exposed": (0.2, 2.0),
    "launch_layer_seconds": (400e-6, 1.5),
    "eager_layer_seconds": (600e-6, 1.3),
    "request_seconds": (6e-3, 2.0),
    "tokenize_seconds": (2e-6, 2.0),
}
# Labs split a request's time between TTFT and TPOT very differently, so the parts count for less.
WEIGHTS = {"latency": 1.0, "throughput": 0.7, "tpot": 0.5, "ttft": 0.25}
# Errors beyond this count less and less: some runs had settings that nobody recorded.
OUTLIER = 0.08
# A constant that is one sigma from its prior costs as much as one run that is off by this much.
PRIOR_WEIGHT = 0.08


def calibration_at(logs: np.ndarray) -> Calibration:
    """The constants that are `logs` prior sigmas away from their priors."""
    pairs = zip(PRIORS.items(), logs.tolist(), strict=True)
    return Calibration(**{name: value * factor**log for (name, (value, factor)), log in pairs})


class Problem:
    """Robust least squares on the logarithms, pulled towards the priors."""

    def __init__(self, runs: list[MeasuredRun]) -> None:
        self.runs = runs
        sizes = Counter(each.lab for each in runs)
        self.labs = np.array([each.lab for each in runs for _ in each.measured])
        # A lab's runs share its quirks, so a large lab counts by the root of its size.
        self.weights = np.array([(100 / max(sizes[lab], 100)) ** 0.5 for lab in self.labs])

    def residuals(self, logs: np.ndarray) -> np.ndarray:
        """The weighted log error of every measured figure."""
        calibration, found = calibration_at(logs), []
        for each in self.runs:
            figures = predicted(each.case, calibration)
            found += [
                WEIGHTS[name] * math.log(figures[name] / value) for name, value in each.measured.items()
            ]
        return np.array(found)

    def slopes(self, logs: np.ndarray) -> np.ndarray:
        """The Jacobian, which is what takes the time."""
        here, nudge = self.residuals(logs), 0.05
        return np.array(
            [(self.residuals(logs + nudge * unit) - here) / nudge for unit in np.eye(len(logs))]
        ).T

    def descend(self, logs: np.ndarray, slopes: np.ndarray, without: str = "") -> np.ndarray:
        """Reweighted Gauss-Newton steps on a Cauchy loss, while they help. Lab `without` has no weight."""
        weights = self.weights * (self.labs != without)

        def loss(at: np.ndarray, found: np.ndarray) -> float:
            return float(OUTLIER**2 * weights @ np.log1p((found / OUTLIER) ** 2) + PRIOR_WEIGHT**2 * at @ at)

        found, length = self.residuals(logs), 1.0
        for _ in range(8):
            weighted = slopes.T * weights / (1 + (found / OUTLIER) ** 2)
            curvature = weighted @ slopes + PRIOR_WEIGHT**2 * np.eye(len(logs))
            trial = logs - length * np.linalg.solve(curvature, weighted @ found + PRIOR_WEIGHT**2 * logs)
            trial_found = self.residuals(trial)
            if loss(trial, trial_found) < loss(logs, found):
                logs, found = trial, trial_found
            else:
                length /= 3
        return logs


def report(title: str, by_figure: dict[str, list[float]]) -> None:
    """One line of the table."""
    print(f"{title:<24}" + " |".join(summary(by_figure[figure]) for figure in FIGURES), flush=True)


def main() -> None:
    """Fit, then cross-validate."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--no-cross-validation", action="store_true")
    args = parser.parse_args()
    runs = load_runs(args.file)
    problem, logs = Problem(runs), np.zeros(len(PRIORS))
    at_priors = problem.slopes(logs)

    def fit(without: str = "") -> Calibration:
        found = problem.descend(logs, at_priors, without)
        for _ in range(2):
            found = problem.descend(found, problem.slopes(found), without)
        return calibration_at(found)

    fitted = fit()
    for name, (prior, _) in PRIORS.items():
        print(f"{name}: float = {getattr(fitted, name):.3g}  # prior {prior:g}")
    print(f"\n{'n, median, P90, bias of':<24}" + " |".join(f"{figure:>29}" for figure in FIGURES))
    labs = sorted({each.lab for each in runs})
    groups = {lab: [each for each in runs if each.lab == lab] for lab in labs} | {"all": runs}
    for title, group in groups.items():
        report(f"fitted: {title}", {figure: errors(group, fitted, figure) for figure in FIGURES})
    if args.no_cross_validation:
        return
    unseen: dict[str, dict[str, list[float]]] = {}
    for lab in labs:
        without = fit(lab)
        report(f"left out: {lab}", {figure: errors(groups[lab], without, figure) for figure in FIGURES})
        for each in groups[lab]:
            kind = "extrapolated" if extrapolations(each.case.replica, each.case.mix) else "like measured"
            for title in (kind, "all"):
                pooled = unseen.setdefault(title, {figure: [] for figure in FIGURES})
                for figure in FIGURES:
                    pooled[figure] += errors([each], without, figure)
    for title in sorted(unseen, reverse=True):
        report(f"left out: {title}", unseen[title])


if __name__ == "__main__":
    main()
