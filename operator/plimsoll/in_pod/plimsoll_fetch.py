"""Copies one adapter into the pod, with the pod's own credentials, and checks it.

The cause of a failure is shown on /metrics, which takes no key, so it quotes no address and no file.
"""

import errno
import glob
import importlib
import json
import os
import resource
import shutil
import sys
import traceback
from typing import Any

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_MOST_JSON_BYTES = 64 * 2**20
_READ_THE_HIDDEN_STATE = ("q_proj", "k_proj", "v_proj", "qkv_proj", "gate_proj", "up_proj", "gate_up_proj")


class UnfitError(Exception):
    """Its arguments are a reason in one word, and the detail."""


def fetch(job: dict[str, Any], to: str) -> None:
    """Takes the two files and no others, so nothing is unpickled."""
    if "uri" in job:
        uri = job["uri"].rstrip("/") + "/"
        keys = [glob.escape(uri.split("/", 3)[3] + name) for name in (CONFIG, WEIGHTS)]
        importlib.import_module("runai_model_streamer").pull_files(uri, to, keys, None)
    elif "id" in job:
        importlib.import_module("huggingface_hub").snapshot_download(
            job["id"], revision=job["revision"], allow_patterns=[CONFIG, WEIGHTS], local_dir=to
        )
    elif not os.path.isdir(job["mount"]):
        raise UnfitError("VolumeNotMounted", "")
    else:
        for name in (CONFIG, WEIGHTS):
            if os.path.isfile(source := os.path.join(job["mount"], job["path"], name)):
                shutil.copyfile(source, os.path.join(to, name))


def check(job: dict[str, Any], folder: str) -> None:
    """What vLLM would word badly, or take without a word: it pads the tensors of a smaller model."""
    for name in (CONFIG, WEIGHTS):
        if not os.path.isfile(os.path.join(folder, name)):
            raise UnfitError("NotFound", f"its source has no {name}")
    try:
        with open(os.path.join(folder, CONFIG), "rb") as file:
            config = json.loads(file.read(_MOST_JSON_BYTES))
        rank = max([int(config["r"]), *map(int, (config.get("rank_pattern") or {}).values())])
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UnfitError("Invalid", f"{CONFIG} is not the JSON of a LoRA adapter") from None
    if rank > job["maxRank"]:
        raise UnfitError("RankTooHigh", f"its rank is {rank}, and the pod has room for {job['maxRank']}")
    try:
        with open(os.path.join(folder, WEIGHTS), "rb") as file:
            header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), _MOST_JSON_BYTES)))
        factors = {name: each["shape"] for name, each in header.items() if ".lora_" in name}
        ends = tuple(f".{module}.lora_A.weight" for module in _READ_THE_HIDDEN_STATE)
        widths = {int(shape[-1]) for name, shape in factors.items() if name.endswith(ends)}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UnfitError("Invalid", f"{WEIGHTS} is not a safetensors file") from None
    if not factors:
        raise UnfitError("Invalid", f"{WEIGHTS} holds no LoRA weights")
    if widths and job["hiddenSize"] and job["hiddenSize"] not in widths:
        raise UnfitError("OtherModel", f"it is {max(widths)} wide, and the model {job['hiddenSize']}")


def _cause(error: Exception, most_bytes: int) -> tuple[str, ...]:
    if isinstance(error, UnfitError):
        return error.args
    traceback.print_exception(error)
    if getattr(error, "errno", None) == errno.EFBIG or os.strerror(errno.EFBIG) in str(error):
        return "RankTooHigh", f"it is over the {most_bytes // 2**20:,} MiB that the pod's rank allows"
    return "Unreadable", type(error).__name__


def main(job: dict[str, Any]) -> int:
    """The folder appears only once it is whole."""
    partial = f"{job['to']}.part"
    sys.dont_write_bytecode = True  # the limit could cut a file short
    resource.setrlimit(resource.RLIMIT_FSIZE, (job["maxBytes"],) * 2)  # a full disk would evict the pod
    try:
        os.makedirs(partial)
        fetch(job, partial)
        check(job, partial)
        os.rename(partial, job["to"])
    except Exception as error:
        sys.stdout.write(f"\n{json.dumps(_cause(error, job['maxBytes']))}\n")
        return 3
    return 0


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
