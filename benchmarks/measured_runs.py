"""Measured serving runs, and the model's error on them. Shared by the fit and the plot."""

import statistics
from dataclasses import dataclass, replace
from pathlib import Path

from plimsoll.estimate.cases import Case, parse_case, read_cases
from plimsoll.estimate.csv_table import Row
from plimsoll.sizing.speed.constants import Calibration
from plimsoll.sizing.speed.queueing import Server
from plimsoll.sizing.speed.runs import run

FIGURES = ("latency", "throughput", "tpot", "ttft")
# Sources of one lab, which must be left out together.
_SAME_LAB = {
    **dict.fromkeys(("inferencemax", "inferencex"), "semianalysis"),
    **dict.fromkeys(("mlenergy-dense", "mlenergy-moe"), "mlenergy"),
    "gpustack-rate": "gpustack",
}


@dataclass(frozen=True)
class MeasuredRun:
    """A case with what was measured, by the names in FIGURES, in seconds and tokens a second."""

    row: Row
    case: Case
    lab: str
    measured: dict[str, float]


def load_runs(*paths: Path) -> list[MeasuredRun]:
    """The runs of tables of cases that also have a `source` and measured columns."""
    runs = []
    for folder, row in [(path.parent, row) for path in paths for row in read_cases(str(path))[1]]:
        case, source = parse_case(row, folder), row.text("source")
        # TPOT is a mean over each request's tokens, so its median over requests is near its mean.
        ttft, tpot = row.number("ttft_mean_ms"), row.number("tpot_mean_ms") or row.number("tpot_p50_ms")
        measured = {"throughput": row.number("output_tokens_per_s")}
        if ttft and tpot and "burst" not in row.text("flags"):
            measured |= _times(case, ttft / 1000, tpot / 1000)
        known = {name: value for name, value in measured.items() if value}
        runs.append(MeasuredRun(row, case, _SAME_LAB.get(source, source), known))
    return runs


def predicted(case: Case, calibration: Calibration) -> dict[str, float]:
    """The means that `plimsoll estimate --cases` would give with `calibration`."""
    assert case.load
    server, engines = Server(case.replica, case.mix, calibration), case.replica.data_parallel
    load = replace(case.load, amount=case.load.amount / engines)
    outcome = run(server, load, case.evenly_spaced, case.requests and case.requests / engines)
    ttft = outcome.state.ttft_seconds + outcome.extra_ttft_seconds
    tpot = (outcome.state.token_seconds + outcome.extra_step_seconds) / server.mix_work.tokens_per_step
    throughput = outcome.requests_per_second * case.mix[0].output_tokens * case.replicas * engines
    return {"throughput": throughput, **_times(case, ttft, tpot)}


def errors(runs: list[MeasuredRun], calibration: Calibration, figure: str) -> list[float]:
    """Predicted over measured, less one, for the runs that measured `figure`."""
    return [
        predicted(each.case, calibration)[figure] / each.measured[figure] - 1
        for each in runs
        if figure in each.measured
    ]


def summary(signed: list[float]) -> str:
    """The count, the median and P90 of the absolute errors, and the median signed error."""
    if not signed:
        return f"{0:5}" + " " * 24
    ordered = sorted(map(abs, signed))
    p90 = ordered[int(0.9 * (len(ordered) - 1))]
    return f"{len(signed):5} {statistics.median(ordered):7.1%} {p90:7.1%} {statistics.median(signed):+7.1%}"


def _times(case: Case, ttft: float, tpot: float) -> dict[str, float]:
    return {"ttft": ttft, "tpot": tpot, "latency": ttft + tpot * (case.mix[0].output_tokens - 1)}
