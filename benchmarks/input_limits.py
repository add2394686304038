"""Time and memory up to each limit on input, and past it, with the address space capped at 2 GiB.

    python -m benchmarks.input_limits [WORD...]    # only the cases with one of these words

Exits with 1 if growth is not linear, a refusal is slow, or a command ends in another way than expected.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import input_samples as samples

CAP_BYTES = 2 * 2**30
MOST_GROWTH = 6  # for four times the input: linear is 4, and quadratic 16
MOST_REFUSAL_SECONDS = 5
PLAN, COMPARE = "plan -f chat.json -f input", "compare input input"
CASES, CONFIG = "estimate --cases input", "estimate ./input --gpu H100-SXM"

GROWTH = {
    "nodes with 15 pods each, YAML": (PLAN, 1200, lambda nodes: samples.cluster_dump(nodes, "yaml")),
    "nodes with 15 pods each, JSON": (PLAN, 1200, lambda nodes: samples.cluster_dump(nodes, "json")),
    "stages to compare": (COMPARE, 2000, samples.sweep),
    "stages on a page": ("report input -o html", 2000, samples.sweep),
    "requests saved in detail": (COMPARE, 5900, samples.detailed_run),
    "rows of a request log": ("traffic input", 800_000, samples.request_log),
    "workloads to import": ("import -f input", 1000, samples.workloads),
}
# The command, its input, and words of the refusal. With none, it is within the limits and is answered.
EXTREMES = {
    "a string repeated by aliases": (PLAN, samples.repeated_string(), "aliases that expand"),
    "20 MB of one-digit YAML": (PLAN, samples.list_of("1", 10**7, "a: ["), "5,000,000 values"),
    "60 MB of empty JSON objects": (PLAN, samples.list_of("{}", 2 * 10**7), "5,000,000 values"),
    "a million objects": (PLAN, samples.list_of("{}", 10**6), "200,000 objects"),
    "a cluster of 1,300 nodes": (PLAN, samples.cluster_dump(1300, "yaml"), "5,000,000 values"),
    "300 MB of text": (PLAN, ["#" * 10**6] * 300, "larger than 256 MiB"),
    "a result of 60 MB of empty lists": (COMPARE, samples.list_of("[]", 2 * 10**7), "6,000,000 values"),
    "a result of 20,000 stages": (COMPARE, samples.sweep(20_000), "2,000 stages"),
    "a config of 30 MB of empty objects": (CONFIG, samples.list_of("{}", 10**7), "500,000 values"),
    "30 MB of short cases": (CASES, ["config,gpu\n", "a,b\n" * 7_500_000], "100,000 lines"),
    "a log of 30 MB of empty objects": (
        "traffic input",
        samples.list_of("{}", 10**7, '{"data": [', "]}"),
        "input",
    ),
    "4,990,000 distinct JSON keys": (PLAN, samples.distinct_keys(4_990_000), ""),
}


class Run(NamedTuple):
    megabytes: float
    cpu_seconds: float
    peak_mib: float
    code: int
    message: str

    def __str__(self):
        return f"{self.megabytes:6.1f} MB {self.cpu_seconds:5.1f} s {self.peak_mib:5.0f} MiB"


def _cap():
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def run(folder, command, parts):
    with (folder / "input").open("w") as file:
        file.writelines(parts)
    with (folder / "errors").open("w") as errors:
        child = subprocess.Popen(
            [sys.executable, "-m", "plimsoll", *command.split()],
            cwd=folder,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            stdout=subprocess.DEVNULL,
            stderr=errors,
            preexec_fn=_cap,
        )
        _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    megabytes, message = (folder / "input").stat().st_size / 1e6, (folder / "errors").read_text()
    return Run(megabytes, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, child.returncode, message)


def grows_linearly(folder, name, command, most, make):
    start, quarter, whole = (
        run(folder, command, make(size)) for size in (max(1, most // 100), most // 4, most)
    )
    # From a hundredth, which takes start-up out: (1 - 0.01) / (0.25 - 0.01) is about 4 too.
    growth = (whole.cpu_seconds - start.cpu_seconds) / max(0.1, quarter.cpu_seconds - start.cpu_seconds)
    is_good = growth <= MOST_GROWTH and start.code == quarter.code == whole.code == 0
    print(f"{most:>9,} {name:30} {quarter} | {whole} | x{growth:.1f}", flush=True)
    if not is_good:
        print(f"FAILED with {whole.code}: {whole.message[-300:]}")
    return is_good


def ends_as_expected(folder, name, command, parts, words):
    done = run(folder, command, parts)
    is_refused = done.code == 2 and words in done.message and done.cpu_seconds <= MOST_REFUSAL_SECONDS
    is_good = is_refused if words else done.code == 0
    print(f"{name:40} {done} {'' if is_good else 'FAILED '}{done.message[:110].strip()}", flush=True)
    return is_good


def main():
    def chosen(cases):
        return [(name, *each) for name, each in cases.items() if any(w in name for w in sys.argv[1:] or [""])]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "chat.json").write_text(json.dumps(samples.CHAT))
        print("A quarter of the input | all of it | growth in CPU time, without start-up")
        good = [grows_linearly(folder, *each) for each in chosen(GROWTH)]
        good += [ends_as_expected(folder, *each) for each in chosen(EXTREMES)]
    sys.exit(not all(good))


if __name__ == "__main__":
    main()
