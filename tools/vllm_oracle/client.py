"""Puts cases to the oracle, from an environment that has no vLLM."""

import json
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

from tools.vllm_oracle.cases import Answer, Case

_ROOT = Path(__file__).parents[2]
_FIXED_ENVIRONMENT = {
    "VLLM_TARGET_DEVICE": "cuda",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HAS_FLASHINFER_CUBIN": "1",  # as in the makers' image
    "OMP_NUM_THREADS": "1",  # a pool of threads does not survive a fork
    "PYTHONPATH": str(_ROOT),
}


def ask(cases: Iterable[Case], vllm: Path, log: Path | None = None) -> Iterator[Answer]:
    """One answer for each case, not in order. `vllm` is the program; its log is added to `log`."""
    batches = defaultdict(list)
    for case in cases:
        batch = batches[case.gpu.compute_capability, frozenset(case.env.items())]
        batch.append(replace(case, model=str(Path(case.model).absolute())))
    for batch in batches.values():
        with tempfile.TemporaryDirectory(prefix="vllm-oracle-") as home:
            yield from _ask_batch(batch, vllm.absolute().with_name("python"), home, log or Path(home, "log"))


def _ask_batch(cases: list[Case], python: Path, home: str, log: Path) -> Iterator[Answer]:
    questions = Path(home, "cases.jsonl")
    questions.write_text("".join(f"{json.dumps(asdict(case))}\n" for case in cases))
    # The caller's own VLLM_ variables and caches must not change an answer.
    places = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "TMPDIR": home}
    environment = cases[0].env | places | _FIXED_ENVIRONMENT
    command, answered = [python, "-m", "tools.vllm_oracle.judge"], 0
    with (
        questions.open() as stdin,
        log.open("a") as stderr,
        subprocess.Popen(
            command, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, env=environment, cwd=home
        ) as process,
    ):
        for line in process.stdout:
            answered += 1
            yield Answer.from_json(json.loads(line))
    last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
    for case in cases[answered:]:
        yield Answer(case.id, "unjudged", reason=f"the oracle ended with {process.returncode}: {last_words}")
