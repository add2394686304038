"""Compare the memory model with logged vLLM start-ups, and fit its constants for recent releases.

    python benchmarks/startup_memory.py STARTUPS.csv

Each row gives a config (relative to the CSV), a GPU, vLLM's version and flags, and what vLLM logged.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plimsoll.estimate.cases import parse_case, read_cases
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.sizing.memory import estimate, overhead
from plimsoll.sizing.memory.estimate import Memory, estimate_memory
from plimsoll.sizing.memory.overhead import Fitted
from plimsoll.sizing.memory.weights import stages
from plimsoll.sizing.replica import Replica

FIGURES = {
    "weights_gib": lambda memory: memory.weights_bytes / GIB,
    "kv_gib": lambda memory: memory.kv_cache_bytes / GIB,
    "max_concurrency": lambda memory: memory.max_concurrency,
}
# Where a fit starts, and what a constant stays at when no row bears on it: the earlier releases' values.
PRIOR = np.array(
    Fitted(
        compiler_hidden_states=3.5,
        kernel_gib=0.25,
        hopper_kernel_gib=0.25,
        multicast_gib=1.85,
        graph_pool_gib=0.55,
        graph_layer_gib=0.008,
        graph_expert_gib=0.4,
        graph_layer_peaks=1.0,
    )
)
PRIOR_WEIGHT_GIB = 0.1  # the miss that costs as much as doubling a constant


class Log(NamedTuple):
    row: dict[str, str]
    replica: Replica

    @property
    def is_recent(self) -> bool:
        return self.replica.engine.version >= overhead.RECENT

    @property
    def has_towers(self) -> bool:
        """Their peak hides the other parts, and depends on limits that no row gives."""
        return overhead.encoder_bytes(self.replica, stages(self.replica.model, 1)[0]) > 0


@contextmanager
def using(constants: Fitted) -> Iterator[None]:
    def install(values: Fitted) -> None:
        overhead.FITTED = values
        estimate_memory.cache_clear()
        estimate._tightest_stage.cache_clear()

    shipped = overhead.FITTED
    install(constants)
    yield
    install(shipped)


def missed_gib(log: Log) -> Iterator[float]:
    """Of the KV cache, and of each part that was logged, so that one part cannot stand in for another."""
    memory = estimate_memory(log.replica)
    lasting = overhead.lasting_bytes(log.replica, stages(log.replica.model, 1)[0])
    for column, size_bytes in {
        "kv_gib": memory.kv_cache_bytes,
        "cuda_graph_gib": memory.cuda_graph_bytes,
        "non_torch_gib": memory.non_torch_bytes + lasting,
    }.items():
        if log.row[column]:
            yield size_bytes / GIB - float(log.row[column])


def misses(logs: list[Log], values: np.ndarray) -> np.ndarray:
    with using(Fitted(*values)):
        found = [miss for log in logs for miss in missed_gib(log)]
    return np.array([*found, *(PRIOR_WEIGHT_GIB * (values / PRIOR - 1))])


def fit(logs: list[Log]) -> Fitted:
    """Least squares by damped Gauss-Newton steps. A start-up that was logged twice counts once."""
    logs = list({(log.row["model"], log.row["kv_gib"]): log for log in logs if not log.has_towers}.values())
    values = PRIOR.copy()
    for _ in range(15):
        now = misses(logs, values)
        slopes = np.array([(misses(logs, values + step) - now) * 100 for step in np.diag(PRIOR / 100)]).T
        values = np.maximum(0, values - 0.6 * PRIOR * np.linalg.lstsq(slopes, now)[0])
    return Fitted(*(float(f"{value:.2g}") for value in values))


def predicted(logs: list[Log]) -> list[tuple[dict[str, str], Memory]]:
    return [(log.row, estimate_memory(log.replica)) for log in logs]


def left_out(logs: list[Log], column: str) -> list[tuple[dict[str, str], Memory]]:
    """Each value of `column` in turn, predicted by a fit to the others."""
    found = []
    for value in sorted({log.row[column] for log in logs}):
        with using(fit([log for log in logs if log.row[column] != value])):
            found += predicted([log for log in logs if log.row[column] == value])
    return found


def report(title: str, cases: list[tuple[dict[str, str], Memory]], figures: tuple[str, ...]) -> None:
    print(f"\n{title}")
    started = [(row, memory) for row, memory in cases if row["outcome"] == "started"]
    died_warming = [memory for row, memory in cases if row["outcome"] == "warmup_oom"]
    failed = [memory for row, memory in cases if row["outcome"] not in ("started", "warmup_oom")]
    for column in figures:
        figure = FIGURES[column]
        errors = [abs(figure(memory) / float(row[column]) - 1) for row, memory in started if row[column]]
        median, p90, worst = np.percentile(errors, [50, 90, 100], method="lower")
        print(f"  {column:<16} {len(errors)} rows  median {median:.2%}  P90 {p90:.2%}  worst {worst:.1%}")
    covered = [
        abs(memory.kv_cache_bytes - float(row["kv_gib"]) * GIB) <= memory.uncertainty_bytes
        for row, memory in started
        if row["kv_gib"]
    ]
    for label, found in {
        "KV memory within the stated uncertainty": covered,
        "failures said to fit": [memory.outcome == "started" for memory in failed],
        "good start-ups refused": [memory.outcome != "started" for _, memory in started],
        "warm-up deaths flagged": [memory.warmup_risk for memory in died_warming],
        "good start-ups flagged": [memory.warmup_risk for _, memory in started],
    }.items():
        if found:
            print(f"  {label}: {sum(found)} of {len(found)}")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    path = Path(sys.argv[1])
    logs = [Log(dict(row.cells), parse_case(row, path.parent).replica) for row in read_cases(str(path))[1]]
    report("All", predicted(logs), tuple(FIGURES))
    for source in sorted({log.row["source"] for log in logs}):
        report(source, predicted([log for log in logs if log.row["source"] == source]), ("kv_gib",))
    recent = [log for log in logs if log.is_recent]
    report("Recent releases", predicted(recent), ("kv_gib",))
    for column in ("model", "source"):
        report(f"Recent releases, each {column} left out of the fit", left_out(recent, column), ("kv_gib",))
    print(f"\nShipped: {overhead.FITTED}\nFit:     {fit(recent)}")


if __name__ == "__main__":
    main()
