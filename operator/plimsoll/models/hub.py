"""Shapes from the Hugging Face Hub, cached on disk."""

import contextlib
import hashlib
import json
import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from plimsoll.api.units import SECONDS_PER_DAY
from plimsoll.errors import HubUnreachableError
from plimsoll.models.limits import Reading
from plimsoll.sizing.architecture.model import ModelShape, with_stated_bytes, with_task
from plimsoll.sizing.architecture.reading import shape_from_config

_DEFAULT_TIMEOUT_SECONDS = 20.0

_BRANCH_FRESH_SECONDS = SECONDS_PER_DAY
_MAX_CACHE_BYTES = 64 * 2**20  # the operator's pod is evicted when its volume is full
_SIZE_TOLERANCE = 0.01
# Not in a folder, and not a second copy in Mistral's format or another precision.
_WEIGHT_FILE = re.compile(r"(?!consolidated|adapter|.*\.(?:fp16|bf16|fp32)[-.])[^/]+\.safetensors")
_FLOAT_BYTES = {"F32": 4, "F16": 2, "BF16": 2}


def fetch_shape(
    model_id: str,
    revision: str = "main",
    token: str | None = None,
    timeout_seconds: float = _DEFAULT_TIMEOUT_SECONDS,
    *,
    weight_bytes: int | None = None,
    kv_bytes_per_token: int | None = None,
) -> ModelShape:
    """The shape of a model on the Hub. Without `token`, HF_TOKEN or a stored login is used. Blocks."""
    with Reading(timeout_seconds) as reading:
        files = _cached_files(model_id, revision, token, timeout_seconds, reading)
        return _shape(files, weight_bytes, kv_bytes_per_token)


def _shape(files: dict[str, Any], weight_bytes: int | None, kv_bytes_per_token: int | None) -> ModelShape:
    info, config = _object(files.get("info")), files["config.json"]
    counts = _parameter_counts(info)
    if counts and isinstance(config, dict):  # the files know their dtype better than the config does
        config = {
            **config,
            "dtype": "float32" if max(counts, key=lambda key: counts[key]) == "F32" else "bfloat16",
        }
    shape = shape_from_config(
        config,
        quant_config=files.get("hf_quant_config.json"),
        weight_bytes=weight_bytes,
        kv_bytes_per_token=kv_bytes_per_token,
    )
    shape = _as_sentence_transformer(shape, files)
    if size := _checkpoint_bytes(info):
        shape = replace(shape if weight_bytes else _reconciled(shape, size), checkpoint_bytes=size)
    return shape


def _cached_files(
    model_id: str, revision: str, token: str | None, timeout_seconds: float, reading: Reading
) -> dict[str, Any]:
    """The files, not the shape, are kept: a later release may read them better."""
    from huggingface_hub import constants

    from plimsoll.models.hub_files import Repository

    repository = Repository(model_id, revision, token, timeout_seconds, reading)
    name = hashlib.sha256(repository.cache_key.encode()).hexdigest()
    path = Path(constants.HF_ASSETS_CACHE, "plimsoll", f"{name}.json")
    cached, age_seconds = _read_cache(path, reading)
    if cached and (re.fullmatch("[0-9a-f]{40}", revision) or age_seconds < _BRANCH_FRESH_SECONDS):
        return cached
    try:
        files = repository.read()
    except HubUnreachableError:
        if cached:
            return cached
        raise
    with contextlib.suppress(OSError):  # a read-only file system only costs a fetch next time
        _write_cache(path, json.dumps(files))
    return files


def _write_cache(path: Path, text: str) -> None:
    """The oldest answers make room, and one that would push out many is not kept."""
    if len(text) > _MAX_CACHE_BYTES // 16:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    room = _MAX_CACHE_BYTES - len(text)
    entries = {each: each.stat() for each in path.parent.glob("*.json")}
    for entry in sorted(entries, key=lambda each: -entries[each].st_mtime):
        if (room := room - entries[entry].st_size) < 0:
            entry.unlink(missing_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as partial:
        partial.write(text)
    Path(partial.name).replace(path)


def _read_cache(path: Path, reading: Reading) -> tuple[dict[str, Any] | None, float]:
    try:
        reading.expect(path.stat().st_size)
        files = _object(json.loads(path.read_bytes()))
        return files if "config.json" in files else None, time.time() - path.stat().st_mtime
    except (OSError, ValueError):
        return None, 0


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _positive(value: Any) -> int:
    return value if isinstance(value, int) and 0 < value < 2**50 else 0


def _as_sentence_transformer(shape: ModelShape, files: dict[str, Any]) -> ModelShape:
    """vLLM serves a model with a pooling module as an embedder, up to the length it was trained on."""
    if files.get("modules.json") and shape.task != "score":
        ranks = _object(files.get("info")).get("pipeline_tag") == "text-ranking"
        shape = with_task(shape, "score" if ranks else "embed")
    length = _positive(_object(files.get("sentence_bert_config.json")).get("max_seq_length"))
    return replace(shape, max_context=length) if length else shape


def _parameter_counts(info: dict[str, Any]) -> dict[str, int]:
    counts = _object(_object(info.get("safetensors")).get("parameters"))
    return {dtype: count for dtype, count in counts.items() if _positive(count)}


def _checkpoint_bytes(info: dict[str, Any]) -> int:
    """The size of the safetensors files, without other formats' copies. Zero when the Hub does not say."""
    siblings = info.get("siblings")
    listed = sum(
        _positive(file.get("size"))
        for file in map(_object, siblings if isinstance(siblings, list) else ())
        if _WEIGHT_FILE.fullmatch(str(file.get("rfilename")))
    )
    # The Hub counts packed tensors' weights in more than one way, so only plain ones can be added up.
    counts = _parameter_counts(info)
    plain = sum(count * _FLOAT_BYTES.get(dtype, 0) for dtype, count in counts.items())
    packed = counts.keys() - _FLOAT_BYTES.keys() - {"I64"}
    return (
        listed or _positive(_object(info.get("safetensors")).get("totalFileSize")) or (0 if packed else plain)
    )


def _reconciled(shape: ModelShape, file_bytes: int) -> ModelShape:
    """The files' size wins, unless they differ only by what vLLM is known not to load."""
    widening = 2 if shape.checkpoint_bytes >= 2 * shape.weight_bytes else 1
    # A tied or unused head may be stored anyway, and each prediction layer may have its own two tables.
    spare_tables = (not shape.has_own_head) + 2 * shape.draft_layers
    least = shape.weight_bytes * widening
    most = shape.checkpoint_bytes + spare_tables * shape.embedding().bytes * widening
    if least * (1 - _SIZE_TOLERANCE) <= file_bytes <= most * (1 + _SIZE_TOLERANCE):
        return shape
    return with_stated_bytes(shape, max(1, round(file_bytes * shape.weight_bytes / shape.checkpoint_bytes)))
