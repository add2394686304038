"""`engine.args`: passed on, taken into account, or refused with the field to use."""

import re
from dataclasses import replace

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.validation import SpecError
from plimsoll.errors import PlimsollError
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.replica import Engine
from plimsoll.vllm import known_flags
from plimsoll.vllm.engine_args import engine_with_flags, state_types
from plimsoll.vllm.flags import Flags, count_flag, mapping_flag, read_flags, switch_flag
from plimsoll.vllm.pooling import POOLING_OVERRIDES, named_task

_UNSIZED = "we cannot size its effect; remove it"
_FIXED_ADDRESS = "the Service, probes and scrapes expect plain HTTP on port 8000; remove it"
_PLANNED_CACHE = "the KV cache is sized from --gpu-memory-utilization; use that"
_ONE_REPLICA = "a replica's engines are all in one pod; use --data-parallel-size alone, or replicas"
_REFUSED = {
    "tensor-parallel-size": "use placement.tensorParallel",
    "pipeline-parallel-size": "use placement.pipelineParallel",
    **dict.fromkeys(
        ("nnodes", "node-rank", "master-addr"),
        "the plan sets the nodes; use placement.pipelineParallel",
    ),
    **dict.fromkeys(known_flags.DATA_PARALLEL, _ONE_REPLICA),
    "speculative-model": "use --speculative-config, with vLLM 0.8.5 or later",
    "max-model-len": "use model.maxContext",
    "quantization": "use precision.weights; a quantized checkpoint needs no flag",
    "quantization-config": "use precision.weights",
    "kv-cache-dtype": "use precision.kvCache",
    "model": "use model.id, or model.source",
    "served-model-name": "use model.servedNames",
    "revision": "use model.revision",
    "hf-token": "use model.tokenFrom, which keeps the token in a Secret",
    "config": "we cannot read the file; put its settings in engine.args",
    "disable-log-stats": "headroom needs vLLM's metrics; remove it",
    **dict.fromkeys(known_flags.TASK, "use model.task"),
    **dict.fromkeys(known_flags.ADDRESS, _FIXED_ADDRESS),
    **dict.fromkeys(known_flags.CACHE_SIZE, _PLANNED_CACHE),
    **dict.fromkeys(known_flags.UNSIZED, _UNSIZED),
}
# Values that change nothing, and come along with a copied command line. An IPv6 cluster needs `--host ::`.
_HARMLESS = {
    "host": ("0.0.0.0", "::"),
    "port": ("8000",),
    "pipeline-parallel-size": ("1",),
    "cpu-offload-gb": ("0",),
}
REFUSED_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "the plan sets the pod's GPUs; use placement.tensorParallel",
    "VLLM_DP_SIZE": _ONE_REPLICA,
    "VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS": _UNSIZED,
    "VLLM_MLA_DISABLE": _UNSIZED,
}
_CONTEXT_OVERRIDES = {"rope_scaling", "rope_parameters", "rope_theta", "max_position_embeddings"}
_BUCKET_LOADERS = ("auto", "runai_streamer", "modelexpress")
ARGS_PATH = ("spec", "engine", "args")


def user_flags(spec: InferenceDeploymentSpec) -> Flags:
    """The flags in `engine.args` that we act on, or a SpecError for one that we cannot honour."""
    for index, variable in enumerate(spec.engine.env):
        if fix := REFUSED_VARIABLES.get(variable.name):
            raise SpecError(("spec", "engine", "env", index), f"{variable.name} is not allowed here: {fix}")
    args = spec.engine.args
    for index, arg in enumerate(args):
        if flag := re.match(r"(--?[A-Za-z][^=\s]*)\s", arg):
            # The value is not shown: it may be a token, and this message goes into status and Events.
            raise SpecError(
                (*ARGS_PATH, index),
                f"{flag[1]:.80} with its value is two words: make them two items, or join them with =",
            )
    if args and not args[0].startswith("-"):
        raise SpecError((*ARGS_PATH, 0), "this is not a flag; the model is named by model.id")
    try:
        flags = read_flags(args)
        engine_with_flags(Engine(1, 1, 1), flags)
        state_types(flags)
        count_flag(flags, "data-parallel-size", 1)
        drain_seconds(flags)
        switch_flag(flags, "trust-remote-code", False)  # `--trust-remote-code false` must not turn it on
        refused = _refused_values(spec, flags) | {
            name: _REFUSED[name]
            for name, value in flags.items()
            if name in _REFUSED and value is not False and value not in _HARMLESS.get(name, ())
        }
    except PlimsollError as error:
        raise SpecError(ARGS_PATH, str(error)) from None
    if refused:
        raise SpecError(
            ARGS_PATH, "; ".join(f"--{name} is not allowed here: {fix}" for name, fix in refused.items())
        )
    return flags


def _refused_values(spec: InferenceDeploymentSpec, flags: Flags) -> dict[str, str]:
    refused = {}
    pools = (spec.model.task or named_task(spec.model.id)) in ("embed", "score")
    if flags.get("dtype") in ("float", "float32"):
        refused["dtype"] = "plans are for 16-bit or smaller weights; use precision.weights"
    if switch_flag(flags, "enable-extensible-kv-cache", False):
        refused["enable-extensible-kv-cache"] = "no measurement covers it; remove it"
    if (
        not switch_flag(flags, "enable-chunked-prefill", True) and not pools
    ):  # those are sized for whole prompts
        refused["no-enable-chunked-prefill"] = _UNSIZED
    load_format = str(flags.get("load-format", "auto"))
    if load_format in ("bitsandbytes", "gguf"):
        refused["load-format"] = (
            f"we cannot size {load_format}; use precision.weights, or a quantized checkpoint"
        )
    elif spec.model.source and spec.model.source.uri and not load_format.startswith(_BUCKET_LOADERS):
        refused["load-format"] = "a bucket is read by runai_streamer; remove it"
    overridden = _overridden_fields(flags)
    if spec.model.config_from is None:
        fix = "it changes the model's config; give the config as changed in model.configFrom too"
        if "hf-config-path" in flags:
            refused["hf-config-path"] = fix
        if not overridden <= _CONTEXT_OVERRIDES | (POOLING_OVERRIDES if pools else set()):
            refused["hf-overrides"] = fix
    return refused


def _overridden_fields(flags: Flags) -> set[str]:
    """The config's fields that --hf-overrides sets. A multimodal model keeps them under text_config."""
    overrides = dict(mapping_flag(flags, "hf-overrides"))
    if isinstance(overrides.get("text_config"), dict):
        overrides |= overrides.pop("text_config")
    return {key.removeprefix("text_config.").partition(".")[0] for key in overrides}


def drain_seconds(flags: Flags) -> int:
    """How long running requests may take to finish at shutdown."""
    return 0 if flags.get("shutdown-timeout") == "0" else count_flag(flags, "shutdown-timeout", 120)


def with_stretched_context(model: ModelShape, flags: Flags, wanted: int | None) -> ModelShape:
    """RoPE overrides lengthen the model's context. vLLM checks by how much, so the user's word stands."""
    stretched = "rope-scaling" in flags or _overridden_fields(flags) & _CONTEXT_OVERRIDES
    if wanted and wanted > model.max_context and stretched:
        return replace(model, max_context=wanted)
    return model
