"""What vLLM's flags and defaults mean for memory and speed."""

import math
from dataclasses import replace
from typing import Any

from plimsoll.errors import PlimsollError
from plimsoll.sizing.architecture.layers import Recurrent
from plimsoll.sizing.architecture.model import ModelShape, with_weight_dtype
from plimsoll.sizing.hardware.gpus import GIB, GPU
from plimsoll.sizing.legality import whole_item_tokens
from plimsoll.sizing.media import MOST_IMAGES, Media
from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION, Engine, KVDtype, Lora, Replica, Speculation, Version
from plimsoll.vllm.flags import (
    Flags,
    count_flag,
    fraction_flag,
    mapping_flag,
    number,
    settings_flag,
    switch_flag,
)
from plimsoll.vllm.known_flags import UNMEASURED
from plimsoll.vllm.releases import HIGHER_UTILIZATION_SINCE, LARGEST_BATCHES_SINCE, has_large_a100_batches

_LEAST_PIXELS_PER_TOKEN = 28 * 28
_USUAL_LARGEST_GRAPH = 512
_LARGEST_GRAPH = 2**17  # beyond any step


def replica_from_flags(
    model: ModelShape,
    gpu: GPU,
    flags: Flags,
    version: Version = DEFAULT_VLLM_VERSION,
    draft: ModelShape | None = None,
) -> Replica:
    """What `vllm serve` runs with these flags. Those that change no sizing are passed over."""
    if flags.get("dtype") in ("float", "float32"):
        model = with_weight_dtype(model, "fp32")
    if flags.get("quantization") in ("fp8", "fp8_per_tensor") and not model.is_quantized:
        model = with_weight_dtype(model, "fp8")
    is_automatic = flags.get("max-model-len") in ("auto", "-1")
    max_context = model.max_context if is_automatic else count_flag(flags, "max-model-len", model.max_context)
    replica = Replica(
        model=model_with_flags(model, flags),
        gpu=gpu,
        engine=engine_with_flags(_default_engine(gpu, version, max_context), flags, draft),
        tensor_parallel=count_flag(flags, "tensor-parallel-size", 1),
        pipeline_parallel=count_flag(flags, "pipeline-parallel-size", 1),
        kv_dtype=_kv_dtype(flags, model),
        nodes=count_flag(flags, "nnodes", 1),
        data_parallel=data_parallel(flags, model),
    )
    if "max-num-batched-tokens" in flags:
        return replica
    tokens = max(replica.engine.max_num_batched_tokens, whole_item_tokens(replica))
    return replace(replica, engine=replace(replica.engine, max_num_batched_tokens=tokens))


def data_parallel(flags: Flags, model: ModelShape) -> int:
    """Engines in a replica. Those of a dense model share nothing, so each is a replica of its own."""
    return count_flag(flags, "data-parallel-size", 1) if model.is_moe else 1


def model_with_flags(model: ModelShape, flags: Flags) -> ModelShape:
    """The model with the types of recurrent state and the split of encoders that are asked for."""
    if _is_encoder_data_parallel(flags):
        model = replace(model, towers=tuple(replace(tower, sharded=False) for tower in model.towers))
    both, state = state_types(flags)
    if not both and state is None:
        return model

    def retyped(mixer: Recurrent) -> Recurrent:
        return replace(mixer, fp32_state=state is not False, fp32_convolution=bool(both))

    groups = (replace(each, recurrent=each.recurrent and retyped(each.recurrent)) for each in model.groups)
    return replace(model, groups=tuple(groups))


def state_types(flags: Flags) -> tuple[bool | None, bool | None]:
    """Whether FP32 is asked for the whole recurrent cache, and for its state alone. None: no say."""
    return _is_fp32(flags, "mamba-cache-dtype"), _is_fp32(flags, "mamba-ssm-cache-dtype")


def _is_fp32(flags: Flags, name: str) -> bool | None:
    dtype = flags.get(name, "auto")
    if dtype not in ("auto", "float32", "float16", "bfloat16"):
        raise PlimsollError(f"--{name} takes auto, float32, float16 or bfloat16, not {dtype!r:.40}")
    return None if dtype == "auto" else dtype == "float32"


def _kv_dtype(flags: Flags, model: ModelShape) -> KVDtype:
    asked = str(flags.get("kv-cache-dtype", "auto"))
    if asked == "auto":
        return model.kv_dtype
    if asked.startswith("fp8"):
        return "fp8"
    if asked in ("bfloat16", "float16"):
        return "bf16"
    raise PlimsollError(f"cannot size --kv-cache-dtype {asked}: use auto, bfloat16 or fp8")


def _default_engine(gpu: GPU, version: Version, max_context: int) -> Engine:
    """vLLM's batch limits depend on the GPU's memory (engine/arg_utils.py)."""
    if gpu.mig:  # in a container, vLLM may not ask for the memory, and falls back to its smallest limits
        sequences, tokens = 256, 2048
    elif gpu.memory_bytes >= 160 * GIB and version >= LARGEST_BATCHES_SINCE:
        sequences, tokens = 1024, 16384
    elif gpu.memory_bytes >= 70 * GIB and ("A100" not in gpu.name or has_large_a100_batches(version)):
        sequences, tokens = 1024, 8192
    else:
        sequences, tokens = 256, 2048
    utilization = 0.92 if version >= HIGHER_UTILIZATION_SINCE else 0.90
    return Engine(max_context, sequences, tokens, version, utilization)


def engine_with_flags(engine: Engine, flags: Flags, draft: ModelShape | None = None) -> Engine:
    """`engine` changed by the flags given. `draft` is the model that `draft_model_id` names."""
    lora = Lora(count_flag(flags, "max-loras", 1), count_flag(flags, "max-lora-rank", 16))
    return replace(
        engine,
        max_num_seqs=count_flag(flags, "max-num-seqs", engine.max_num_seqs),
        max_num_batched_tokens=count_flag(flags, "max-num-batched-tokens", engine.max_num_batched_tokens),
        gpu_memory_utilization=fraction_flag(flags, "gpu-memory-utilization", engine.gpu_memory_utilization),
        enforce_eager=switch_flag(flags, "enforce-eager", engine.enforce_eager) or _graphs_off(flags),
        async_scheduling=(
            switch_flag(flags, "async-scheduling", False)
            if "async-scheduling" in flags
            else engine.async_scheduling
        ),
        prefix_caching=switch_flag(flags, "enable-prefix-caching", engine.prefix_caching),
        expert_parallel=switch_flag(flags, "enable-expert-parallel", engine.expert_parallel),
        stated_block_size=count_flag(flags, "block-size", 0)
        if "block-size" in flags
        else engine.stated_block_size,
        text_only=switch_flag(flags, "language-model-only", engine.text_only),
        media=media_of(flags),
        context_parallel=count_flag(flags, "decode-context-parallel-size", engine.context_parallel),
        graph_sizes=_graph_sizes(flags),
        unmeasured_flags=tuple(name for name in UNMEASURED if flags.get(name, False) not in (False, "auto")),
        attention_backend=_attention_backend(flags),
        lora=lora if switch_flag(flags, "enable-lora", False) else engine.lora,
        speculation=_speculation(flags, draft) or engine.speculation,
    )


def _is_encoder_data_parallel(flags: Flags) -> bool:
    return flags.get("mm-encoder-tp-mode") == "data" or bool(
        flags.get("enable-multimodal-encoder-data-parallel")
    )


def media_of(flags: Flags) -> Media:
    """What the flags say of images, video and audio."""
    limits = settings_flag(flags, "limit-mm-per-prompt")
    most_images = number(limits.get("image", limits.get("image.count")))
    processor = {
        path.rpartition(".")[2]: number(text) or 0
        for path, text in settings_flag(flags, "mm-processor-kwargs").items()
    }
    image_tokens = (
        processor.get("max_soft_tokens") or processor.get("max_pixels", 0) / _LEAST_PIXELS_PER_TOKEN
    )
    return Media(
        off=frozenset(path.removesuffix(".count") for path, text in limits.items() if number(text) == 0),
        image_tokens=math.ceil(image_tokens) or None,
        video_frames=int(number(limits.get("video.num_frames")) or 0) or None,
        whole_items=flags.get("disable-chunked-mm-input") is True,
        most_images=MOST_IMAGES if most_images is None else int(most_images),
        processor_settings=tuple((key, int(value)) for key, value in processor.items() if value >= 1),
        encoder_data_parallel=_is_encoder_data_parallel(flags),
    )


def _attention_backend(flags: Flags) -> str | None:
    name = flags.get("attention-backend") or settings_flag(flags, "attention-config").get("backend")
    return None if str(name).upper() in ("NONE", "AUTO") else str(name).upper()


def _graph_sizes(flags: Flags) -> tuple[int, ...]:
    config = settings_flag(flags, "compilation-config")
    listed = [text for path, text in config.items() if path.startswith("cudagraph_capture_sizes")]
    listed += flags.get("cudagraph-capture-sizes", ())
    largest = flags.get("max-cudagraph-capture-size") or config.get("max_cudagraph_capture_size")
    if len(older := flags.get("cuda-graph-sizes", ())) == 1:  # alone, it is the largest
        (largest,) = older
    else:
        listed += older
    if sizes := {int(number(each) or 0) for text in listed for each in text.split(",")} - {0}:
        return tuple(sorted(sizes))
    is_fine = flags.get("performance-mode") == "interactivity"
    most = min(int(number(largest) or is_fine * _USUAL_LARGEST_GRAPH), _LARGEST_GRAPH)
    ladder = {*(range(1, 33) if is_fine else (1, 2, 4)), *range(8, 256, 8), *range(256, most + 1, 16)}
    return tuple(sorted(each for each in ladder if each <= most))


def _graphs_off(flags: Flags) -> bool:
    if flags.get("optimization-level") == "0" or flags.get("compilation-config") == "0":
        return True
    if str(flags.get("compilation-config", "")).isdigit():
        return False
    return str(mapping_flag(flags, "compilation-config").get("cudagraph_mode", "")).upper() in ("NONE", "0")


def _speculative_config(flags: Flags) -> dict[str, Any]:
    shorthands = {"spec-method": "method", "spec-model": "model", "spec-tokens": "num_speculative_tokens"}
    given = {key: flags[flag] for flag, key in shorthands.items() if flag in flags}
    config = mapping_flag(flags, "speculative-config")
    return {key.replace("-", "_"): value for key, value in config.items()} | given


def lacks_speculative_tokens(flags: Flags) -> bool:
    """Other methods may take the count from a checkpoint, or have a default."""
    config = _speculative_config(flags)
    return str(config.get("method")).startswith("ngram") and "num_speculative_tokens" not in config


def draft_model_id(flags: Flags) -> str | None:
    """The separate checkpoint that speculative decoding loads, if any."""
    model = _speculative_config(flags).get("model")
    return None if model in (None, "ngram", "[ngram]") else str(model)


def _speculation(flags: Flags, draft: ModelShape | None) -> Speculation | None:
    config = _speculative_config(flags)
    if not config:
        return None
    method = str(config.get("method") or _implied_method(str(config.get("model")).lower()))
    method = "mtp" if method.endswith("_mtp") else method.strip("[]")  # older names
    tokens = count_flag(config, "num_speculative_tokens", 1)
    return Speculation(method, tokens, draft, bool(draft_model_id(flags) or config.get("subfolder")))


def _implied_method(checkpoint: str) -> str:
    marks = {"eagle-": "eagle", "eagle3": "eagle3", "dflash": "dflash"}
    if checkpoint in ("ngram", "[ngram]"):
        return "ngram"
    return next((method for mark, method in marks.items() if mark in checkpoint), "draft_model")
