"""Asks vLLM the table's questions that its release has not answered, and prints what moved.

Each answer is saved as it comes, so a run that was stopped goes on where it ended.
"""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

from plimsoll.sizing.hardware.gpus import find_gpu
from tools.vllm_oracle.cases import Answer, Case, Gpu
from tools.vllm_oracle.client import ask
from tools.vllm_oracle.table import CACHE_BYTES, COMMON_ARGS, TABLE, Row, model_files, read_table, write_table

_ROOMY_BYTES = 2**43
_REASON_CHARACTERS = 110
# vLLM opens these only with files or keys that the copies lack. So changed, it builds the language model.
_CHANGES = {
    "minimax_m3": {"model_type": "minimax_m3_vl_text", "architectures": ["MiniMaxM3SparseForCausalLM"]},
    "nemotron-nas": {"model_type": "llama", "intermediate_size": 1},
    "phi3_v": {"model_type": "phi3", "architectures": ["Phi3ForCausalLM"]},
    "step3p7": {
        "model_type": "step3p5",
        "architectures": ["Step3p5ForCausalLM"],
        "need_fp32_gate": True,
        "norm_expert_weight": True,
    },
}


def _case(row: Row, configs: Path, scratch: Path) -> Case:
    folder, gpu = scratch / row.model, find_gpu(row.gpu)
    folder.mkdir(exist_ok=True)
    for name, path in model_files(row.model, configs).items():
        document = json.loads(path.read_text())
        document.pop("auto_map", None)  # the repository's code is not here, so vLLM's own has to do
        document |= _CHANGES.get(document.get("model_type"), {})
        if name == "hf_quant_config.json":  # vLLM ignores or refuses a copy that has lost these
            document.setdefault("producer", {"name": "modelopt"})
            document["quantization"] = {"group_size": 16, "exclude_modules": ["lm_head"]} | document[
                "quantization"
            ]
        (folder / name).write_text(json.dumps(document))
    args = [row.model, *COMMON_ARGS, "--kv-cache-memory-bytes", str(CACHE_BYTES), *shlex.split(row.args)]
    return Case(
        row.question, str(folder), Gpu(f"NVIDIA {gpu.name}", _ROOMY_BYTES, gpu.compute_capability), args
    )


def answered(row: Row, answer: Answer) -> Row:
    """`row` with `answer` in place of its own."""
    stage = answer.stages[-1] if answer.stages else None
    return Row(
        *(row.model, row.gpu, row.args, answer.vllm_version, answer.verdict),
        weights_bytes=stage.weights_bytes if stage else 0,
        cache_bytes_per_token=round(stage.cache_bytes_per_token) if stage else 0,
        block_size=answer.block_size or 0,
        cache_tokens=answer.cache_tokens or 0,
        backends=" ".join(stage.attention_backends) if stage else "",
        reason=" ".join(answer.reason.replace(tempfile.gettempdir(), "").split())[:_REASON_CHARACTERS],
    )


def moved(before: Row, after: Row) -> str:
    """What differs between two answers, bar the release and the wording of a reason."""
    old, new = asdict(before), asdict(after)
    keys = (key for key in old if key not in ("vllm", "reason") and old[key] != new[key])
    return ", ".join(f"{key} {old[key] or '-'} → {new[key] or '-'}" for key in keys)


def _release(vllm: Path) -> str:
    program = "from importlib.metadata import version; print(version('vllm'))"
    return subprocess.check_output([vllm.with_name("python"), "-c", program], text=True).strip()


def main() -> None:
    """A config that has no row is given one."""
    parser = argparse.ArgumentParser(prog="python -m tools.vllm_oracle.refresh", description=__doc__)
    parser.add_argument("configs", type=Path, help="a folder of OWNER--NAME.json, with any sidecars/")
    parser.add_argument("--vllm", type=Path, default=os.environ.get("VLLM"), help="the program ($VLLM)")
    parser.add_argument("--table", type=Path, default=TABLE)
    parser.add_argument("--log", type=Path, help="a file to add vLLM's log and the tracebacks to")
    options = parser.parse_args()
    if not (options.vllm and options.vllm.with_name("python").exists()):
        parser.error("give --vllm a `vllm` with a `python` beside it: tools/build_vllm.py prints one")
    known = read_table(options.table)
    unasked = {path.stem for path in options.configs.glob("*.json")} - {row.model for row in known}
    rows = {row.question: row for row in (*known, *(Row(name, "H200-SXM", "") for name in sorted(unasked)))}
    release = _release(options.vllm)
    due = [row for row in rows.values() if row.vllm != release and model_files(row.model, options.configs)]
    with tempfile.TemporaryDirectory(prefix="vllm-oracle-") as scratch:
        cases = [_case(row, options.configs, Path(scratch)) for row in due]
        for answer in ask(cases, options.vllm, options.log):
            before = rows[answer.id]
            rows[answer.id] = after = answered(before, answer)
            write_table(rows.values(), options.table)
            if change := moved(before, after):
                print(f"{answer.id}: {change}", flush=True)


if __name__ == "__main__":
    main()
