"""Fit the speed model's constants to measured runs, and test the fit on labs that it has not seen.

    python benchmarks/fit_speed.py SERVING.csv [MORE.csv ...] [--exact] [--left-out FILE.json]

It prints values for plimsoll/sizing/speed/constants.py. Every fit starts from PRIORS, and a lab that is left
out has no weight in it. The Jacobian takes the time, so those fits borrow the full fit's unless --exact.
"""

import argparse
import json
import math
import random
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from measured_runs import FIGURES, MeasuredRun, errors, load_runs, predicted, summary

from plimsoll.estimate.cases import Case
from plimsoll.sizing.speed.constants import Calibration
from plimsoll.sizing.trust import extrapolations

# What each constant should be on physical grounds, and the factor by which that may be off (one sigma).
PRIORS = {
    "layer_seconds": (15e-6, 1.5),
    "routing_seconds": (25e-6, 1.5),
    "fused_routing_seconds": (12e-6, 1.5),
    "padded_expert_seconds": (2e-6, 2.0),
    "chunked_attention_seconds": (50e-6, 2.0),
    "block_quantize_seconds": (3e-6, 1.5),
    "floor_growth": (0.3, 1.5),
    "blackwell_floor_scale": (0.8, 1.2),
    "activation_passes": (12.0, 1.5),
    "logit_passes": (30.0, 1.5),
    "sorting_logit_passes": (60.0, 1.5),
    "recent_floor_scale": (0.75, 1.2),
    "recent_runner_scale": (0.5, 1.4),
    "gemm_overlap": (2.3, 1.15),
    "gemm_flops_scale": (0.9, 1.1),
    "card_flops_scale": (0.8, 1.15),
    "widening_flops_scale": (0.85, 1.1),
    "fp4_gemm_flops": (0.4, 1.3),
    "early_fp8_attention": (0.6, 1.3),
    "early_four_bit": (0.55, 1.3),
    "expert_evenness": (1.0, 2.0),
    "expert_overlap": (1.3, 1.15),
    "expert_flops_scale": (0.6, 1.3),
    "fp8_expert_flops_scale": (0.8, 1.3),
    "widened_expert_flops_scale": (0.65, 1.2),
    "expert_activation_passes": (7.0, 1.5),
    "pcie_hop_seconds": (8e-6, 1.5),
    "pcie_bytes_per_second": (19e9, 1.15),
    "pcie_contention": (1.7, 1.08),
    "pipeline_fill": (0.5, 1.3),
    "host_step_seconds": (1e-3, 2.0),
    "host_sequence_seconds": (20e-6, 2.0),
    "host_exposed": (0.2, 2.0),
    "launch_layer_seconds": (400e-6, 1.5),
    "eager_layer_seconds": (600e-6, 1.3),
    "launch_scan_seconds": (700e-6, 1.6),
    "speculation_seconds": (1e-3, 2.0),
    "request_seconds": (6e-3, 2.0),
    "tokenize_seconds": (2e-6, 2.0),
}
# Labs split a request's time between TTFT and TPOT very differently, so the parts count for less.
WEIGHTS = {"latency": 1.0, "throughput": 0.7, "tpot": 0.5, "ttft": 0.25}
# Errors beyond this count less and less: some runs had settings that nobody recorded.
OUTLIER = 0.08
# A constant that is one sigma from its prior costs as much as one run that is off by this much.
PRIOR_WEIGHT = 0.08
# A lab's runs share its quirks, so its say grows only by the root of its size, from this many runs on.
INDEPENDENT_RUNS = 25
# A sweep's neighbours say the same, so a larger lab is fitted by a sample of this size.
MOST_RUNS = 220
# A run that records no release is estimated as the default image, but may be much older. One in three is
# fitted as older: more would make the default image faster on one lab's word, and the others' runs hopeful.
OLDER_RELEASE = (0, 19, 0)


def calibration_at(logs: np.ndarray) -> Calibration:
    """The constants that are `logs` prior sigmas away from their priors."""
    pairs = zip(PRIORS.items(), logs.tolist(), strict=True)
    return Calibration(**{name: value * factor**log for (name, (value, factor)), log in pairs})


def by_lab(runs: list[MeasuredRun]) -> dict[str, list[MeasuredRun]]:
    """Each lab's runs, in the order of their names."""
    return {lab: [each for each in runs if each.lab == lab] for lab in sorted({each.lab for each in runs})}


def backdated(run: MeasuredRun) -> MeasuredRun:
    """The run as if on OLDER_RELEASE."""
    replica = replace(run.case.replica, engine=replace(run.case.replica.engine, version=OLDER_RELEASE))
    return replace(run, case=replace(run.case, replica=replica))


def noisiness(run: MeasuredRun) -> float:
    """The error to expect of a run, in those of a closed loop whose lengths are known."""
    case, priors = run.case, calibration_at(np.zeros(len(PRIORS)))

    def change(other: Case) -> float:
        return math.log(predicted(case, priors)["latency"] / predicted(other, priors)["latency"])

    if "input_assumed" in run.row.text("flags"):  # it may be twice what was sent
        mix = tuple(replace(each, input_tokens=each.input_tokens // 2) for each in case.mix)
        return math.hypot(1, 2 * change(replace(case, mix=mix)) / OUTLIER)
    if case.load and case.load.kind == "rate":  # a slower server is also a fuller one
        lighter = replace(case.load, amount=case.load.amount / 1.1)
        return 1 + change(replace(case, load=lighter)) / math.log(1.1)
    return 1.0


class Problem:
    """Robust least squares on the logarithms, pulled towards the priors."""

    def __init__(self, runs: list[MeasuredRun]) -> None:
        sizes = Counter(each.lab for each in runs)
        self.runs = [
            backdated(each) if index % 3 == 0 and not each.row.text("vllm_version") else each
            for group in by_lab(runs).values()
            for index, each in enumerate(random.Random(0).sample(group, min(len(group), MOST_RUNS)))
        ]
        say = {lab: min(size, math.sqrt(size * INDEPENDENT_RUNS)) for lab, size in sizes.items()}
        weights = [say[each.lab] / min(sizes[each.lab], MOST_RUNS) for each in self.runs]
        figures = [len(each.measured) for each in self.runs]
        self.weights = np.repeat(weights, figures)
        self.noise = np.repeat([noisiness(each) for each in self.runs], figures)
        self.labs = np.repeat([each.lab for each in self.runs], figures)

    def residuals(self, logs: np.ndarray) -> np.ndarray:
        """The weighted log error of every measured figure."""
        calibration, found = calibration_at(logs), []
        for each in self.runs:
            figures = predicted(each.case, calibration)
            found += [
                WEIGHTS[name] * math.log(figures[name] / value) for name, value in each.measured.items()
            ]
        return np.array(found) / self.noise

    def slopes(self, logs: np.ndarray) -> np.ndarray:
        """The Jacobian."""
        here, nudge = self.residuals(logs), 0.05
        return np.array(
            [(self.residuals(logs + nudge * unit) - here) / nudge for unit in np.eye(len(logs))]
        ).T

    def descend(self, logs: np.ndarray, slopes: np.ndarray, without: str = "") -> np.ndarray:
        """Gauss-Newton steps on a Cauchy loss, while they help. Lab `without` has no weight."""
        weights = self.weights * (self.labs != without)

        def loss(at: np.ndarray, found: np.ndarray) -> float:
            return float(OUTLIER**2 * weights @ np.log1p((found / OUTLIER) ** 2) + PRIOR_WEIGHT**2 * at @ at)

        def linear_best(at: np.ndarray, found: np.ndarray) -> np.ndarray:
            step = np.zeros(len(at))
            for _ in range(10):  # reweighting needs no prediction
                weighted = slopes.T * weights / (1 + ((found + slopes @ step) / OUTLIER) ** 2)
                curvature = weighted @ slopes + PRIOR_WEIGHT**2 * np.eye(len(at))
                step = -np.linalg.solve(curvature, weighted @ found + PRIOR_WEIGHT**2 * at)
            return step

        found, length = self.residuals(logs), 1.0
        for _ in range(6):
            trial = logs + length * linear_best(logs, found)
            trial_found = self.residuals(trial)
            gain = 1 - loss(trial, trial_found) / loss(logs, found)
            if gain > 0:
                logs, found = trial, trial_found
            else:
                length /= 3
            if abs(gain) < 0.001:
                break
        return logs

    def refine(self, logs: np.ndarray, without: str = "") -> tuple[np.ndarray, np.ndarray]:
        """Descend along a fresh Jacobian, which is returned too."""
        slopes = self.slopes(logs)
        return self.descend(logs, slopes, without), slopes


def report(title: str, runs: list[MeasuredRun], constants: dict[str, Calibration]) -> None:
    """One line of the table. Each run is predicted with the constants under its lab's name."""
    signed = (
        [error for each in runs for error in errors([each], constants[each.lab], figure)]
        for figure in FIGURES
    )
    print(f"{title:<24}" + " |".join(map(summary, signed)), flush=True)


def write_left_out(path: Path, runs: list[MeasuredRun], constants: dict[str, Calibration]) -> None:
    """The constants fitted without each lab, and what they predict for its runs, in the tables' order."""
    rows = [
        {
            "line": each.row.line,
            "lab": each.lab,
            "measured": each.measured,
            "predicted": predicted(each.case, constants[each.lab]),
        }
        for each in runs
    ]
    written = {"constants": {lab: asdict(each) for lab, each in constants.items()}, "runs": rows}
    path.write_text(json.dumps(written), encoding="utf-8")


def main() -> None:
    """Fit, then cross-validate."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--no-cross-validation", action="store_true")
    parser.add_argument("--exact", action="store_true", help="give each left-out fit its own Jacobians")
    parser.add_argument("--left-out", type=Path, help="write the left-out constants and predictions as JSON")
    args = parser.parse_args()
    runs = load_runs(*args.files)
    problem, priors, labs = Problem(runs), np.zeros(len(PRIORS)), by_lab(runs)
    logs, at_priors = problem.refine(priors)
    for _ in range(3):
        logs, slopes = problem.refine(logs)
    fitted = calibration_at(logs)
    for name, (prior, _) in PRIORS.items():
        print(f"{name}: float = {getattr(fitted, name):.3g}  # prior {prior:g}")
    print(f"\n{'n, median, P90, bias of':<24}" + " |".join(f"{figure:>29}" for figure in FIGURES))
    for title, group in (labs | {"all": runs}).items():
        report(f"fitted: {title}", group, dict.fromkeys(labs, fitted))
    if args.no_cross_validation:
        return
    unseen = {}
    for lab, group in labs.items():
        logs = problem.descend(priors, at_priors, lab)
        for _ in range(2):
            logs = problem.refine(logs, lab)[0] if args.exact else problem.descend(logs, slopes, lab)
        unseen[lab] = calibration_at(logs)
        report(f"left out: {lab}", group, unseen)
    report("left out: all", runs, unseen)
    for title, is_far in (("like measured", False), ("extrapolated", True)):
        group = [each for each in runs if bool(extrapolations(each.case.replica, each.case.mix)) == is_far]
        report(f"left out: {title}", group, unseen)
    if args.left_out:
        write_left_out(args.left_out, runs, unseen)


if __name__ == "__main__":
    main()
