"""Compare the memory model with logged vLLM start-ups.

    python benchmarks/startup_memory.py STARTUPS.csv

Each row gives a config (relative to the CSV), a GPU, vLLM's version and flags, and what vLLM logged.
"""

import csv
import sys
from pathlib import Path

import numpy as np

from plimsoll.models.sources import shape_from_file
from plimsoll.sizing.architecture.model import with_weight_dtype
from plimsoll.sizing.hardware.gpus import GIB, find_gpu
from plimsoll.sizing.memory.estimate import Memory, estimate_memory
from plimsoll.vllm.engine_args import replica_from_flags
from plimsoll.vllm.flags import read_flags

FLAGS = {
    "tp": "--tensor-parallel-size",
    "pp": "--pipeline-parallel-size",
    "kv_dtype": "--kv-cache-dtype",
    "max_model_len": "--max-model-len",
    "gpu_memory_utilization": "--gpu-memory-utilization",
}
FIGURES = {
    "weights_gib": lambda memory: memory.weights_bytes / GIB,
    "kv_gib": lambda memory: memory.kv_cache_bytes / GIB,
    "max_concurrency": lambda memory: memory.max_concurrency,
}


def predict(row: dict[str, str], folder: Path) -> Memory:
    shape = shape_from_file(folder / row["config"])
    shape = with_weight_dtype(shape, row["weight_dtype"] or shape.weight_dtype)
    flags = row["engine_args"].split() + [
        f"{flag}={row[column]}" for column, flag in FLAGS.items() if row[column]
    ]
    version = tuple(int(part) for part in row["vllm_version"].split(".")[:3])
    return estimate_memory(replica_from_flags(shape, find_gpu(row["gpu"]), read_flags(flags), version))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    path = Path(sys.argv[1])
    with path.open(newline="") as file:
        cases = [(row, predict(row, path.parent)) for row in csv.DictReader(file)]
    started = [(row, memory) for row, memory in cases if row["outcome"] == "started"]
    died_warming = [memory for row, memory in cases if row["outcome"] == "warmup_oom"]
    failed = [memory for row, memory in cases if row["outcome"] not in ("started", "warmup_oom")]

    for column, figure in FIGURES.items():
        errors = [abs(figure(memory) / float(row[column]) - 1) for row, memory in started if row[column]]
        median, p90, worst = np.percentile(errors, [50, 90, 100])
        print(f"{column:<16} {len(errors)} rows  median {median:.2%}  P90 {p90:.2%}  worst {worst:.1%}")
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
        print(f"{label}: {sum(found)} of {len(found)}")


if __name__ == "__main__":
    main()
