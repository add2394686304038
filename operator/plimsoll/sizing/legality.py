"""What vLLM refuses whatever the memory, and what it runs with a catch."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from math import floor, gcd

from plimsoll.sizing.architecture.formats import Format
from plimsoll.sizing.architecture.layers import Attention, Experts, LatentAttention, LayerGroup, Recurrent
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.sizing.memory.overhead import cuda_context_bytes
from plimsoll.sizing.memory.weights import Stage, stages
from plimsoll.sizing.replica import ASYNC_PIPELINES_SINCE, Replica

# From get_min_capability in vLLM's quantization methods.
_LEAST_CAPABILITY = {"fp8": 7.5, "int8": 7.5, "int4": 7.5, "nvfp4": 7.5, "mxfp4": 8.0}
# The first release known to split block-scaled experts into finer blocks, and the finest it makes.
_REFINES_EXPERT_BLOCKS = (0, 33, 0)
_FINEST_EXPERT_BLOCK = 32
NODES_SINCE = (0, 11, 1)  # the first release with --nnodes
EXPERT_PARALLEL_SINCE = (0, 8, 0)  # and with --enable-expert-parallel
_DRAFTING_PIPELINES = (0, 33, 0)  # the first release known to run a drafting model on the last stage alone
# EAGLE-3 reads layers of every stage, which a family must pass on (supports_aux_hidden_states_over_pp).
_EAGLE3_PIPELINES = {
    **dict.fromkeys(("llama", "qwen2", "qwen3"), _DRAFTING_PIPELINES),
    **dict.fromkeys(("gemma4_text", "gpt_oss", "qwen3_vl_moe_text"), (0, 35, 0)),
}


def why_illegal(replica: Replica) -> str | None:
    """Why vLLM would refuse to start `replica` on any amount of memory, or None."""
    faults = chain(_setting_faults(replica), _pipeline_faults(replica), _slice_faults(replica))
    return why_unsplittable(replica) or next(faults, None)


@lru_cache(maxsize=4096)
def why_unsplittable(replica: Replica) -> str | None:
    """Why the model does not divide among the replica's GPUs, or None."""
    return next(_split_faults(replica), None)


def needs_expert_parallel(replica: Replica) -> bool:
    """Whether the experts do not split by TP in whole blocks, but can be dealt out whole to its GPUs."""
    if replica.engine.expert_parallel or replica.tensor_parallel <= 1:
        return False
    if replica.engine.version < EXPERT_PARALLEL_SINCE:
        return False
    banks = (group.experts for group in replica.model.groups if group.experts)
    if not any(_is_refined(replica, each) or any(_expert_faults(replica, each)) for each in banks):
        return False
    return why_unsplittable(replace(replica, engine=replace(replica.engine, expert_parallel=True))) is None


def _layout_faults(replica: Replica) -> Iterator[str]:
    model, tp, pp = replica.model, replica.tensor_parallel, replica.pipeline_parallel
    if tp < 1 or pp < 1:
        yield f"TP {tp} and PP {pp} must both be at least 1"
    if replica.gpu.mig and replica.gpus > 1:
        yield f"MIG slices cannot work together, so a replica takes one and not {replica.gpus}"
    if replica.nodes < 1 or replica.gpus % replica.nodes:
        yield f"{replica.nodes} nodes do not divide TP {tp} x PP {pp}, which is {replica.gpus}"
    if pp > model.layers:
        yield f"PP {pp} is more stages than the model's {model.layers} layers"
    if pp > 1 and _is_encoder(replica):
        yield f"an encoder cannot be split into {pp} pipeline stages"
    if pp > 1 and any(_borrows_a_cache(stage) for stage in stages(model, pp)):
        yield f"PP {pp} parts layers from the earlier ones whose KV cache they read"


def _borrows_a_cache(stage: Stage) -> bool:
    caches = {group.attention.cache for group, _ in stage.layers if isinstance(group.attention, Attention)}
    return caches == {"shared"}


def _split_faults(replica: Replica) -> Iterator[str]:
    model, tp = replica.model, replica.tensor_parallel
    yield from _layout_faults(replica)
    if replica.engine.expert_parallel and not model.is_moe:
        yield "expert parallelism needs a mixture of experts, and this model is dense"
    if tp == 1:
        return
    for group in model.groups:
        yield from _mixer_faults(group, tp)
    if (padded := model.embedding().outputs) % tp:
        yield f"TP {tp} does not divide the vocabulary of {padded:,}"
    for group in model.groups:
        if group.mlp:
            yield from _width_faults("MLP", group.mlp.intermediate_size, group.mlp.format, tp)
        if group.experts:
            yield from _expert_faults(replica, group.experts)


def _mixer_faults(group: LayerGroup, tp: int) -> Iterator[str]:
    if attention := group.attention:
        if attention.heads % tp:
            yield f"TP {tp} does not divide the {attention.heads} attention heads"
        if isinstance(attention, Attention) and attention.kv_heads % tp and tp % attention.kv_heads:
            yield f"TP {tp} neither divides nor is a multiple of the {attention.kv_heads} KV heads"
        width = attention.matrices(1)[-1].inputs
        yield from _width_faults("attention", width, attention.format, tp)
    if group.recurrent:
        yield from _recurrent_faults(group.recurrent, tp)


def _recurrent_faults(mixer: Recurrent, tp: int) -> Iterator[str]:
    kind, groups = ("linear-attention", "key heads") if mixer.kind == "delta" else ("Mamba", "groups")
    if mixer.heads % tp:
        yield f"TP {tp} does not divide the {mixer.heads} {kind} heads"
    if mixer.groups % tp and (mixer.kind == "delta" or mixer.groups > 1):
        yield f"TP {tp} does not divide the {mixer.groups} {kind} {groups}"


def _width_faults(block: str, width: int, format_: Format, tp: int) -> Iterator[str]:
    if width % tp:
        yield f"TP {tp} does not divide the {block} width of {width:,}"
    for step in (format_.group, format_.block):
        if step and width // tp % step:
            unit = "block" if format_.block else "group"
            yield (
                f"TP {tp} leaves {width // tp:,} of the {block} width of {width:,} on each GPU, "
                f"which is not a multiple of the {format_.dtype} {unit} of {step}"
            )


def _is_refined(replica: Replica, experts: Experts) -> bool:
    """Whether vLLM makes the experts' scales finer so that a GPU's part holds whole groups."""
    format_, width = experts.format, experts.intermediate_size // replica.tensor_parallel
    if replica.engine.expert_parallel or not format_.group or width % format_.group == 0:
        return False
    able = format_.dtype.startswith("int") or replica.engine.version >= _REFINES_EXPERT_BLOCKS
    return able and gcd(width, format_.group) >= _FINEST_EXPERT_BLOCK


def _expert_faults(replica: Replica, experts: Experts) -> Iterator[str]:
    tp = replica.tensor_parallel
    if replica.engine.expert_parallel:
        if experts.count < tp:
            yield f"{experts.count} experts cannot be dealt to {tp} GPUs"
        return
    # MXFP4 kernels pad their part.
    any_width = experts.format.dtype == "mxfp4" or _is_refined(replica, experts)
    yield from _width_faults(
        "expert", experts.intermediate_size, Format() if any_width else experts.format, tp
    )


def _is_encoder(replica: Replica) -> bool:
    return any(
        isinstance(g.attention, Attention) and g.attention.cache == "none" for g in replica.model.groups
    )


def _setting_faults(replica: Replica) -> Iterator[str]:
    model, gpu, engine = replica.model, replica.gpu, replica.engine
    if replica.nodes > 1 and engine.version < NODES_SINCE:
        yield "a replica on several nodes needs --nnodes, which came with vLLM 0.11.1"
    has = f"and the {gpu.name} has {gpu.compute_capability}"
    for format_ in model.formats:
        if gpu.compute_capability < (least := _LEAST_CAPABILITY.get(format_.dtype, 0)):
            yield f"{format_.dtype} weights need compute capability {least}, {has}"

    latent = [group.attention for group in model.groups if isinstance(group.attention, LatentAttention)]
    if gpu.compute_capability < 9 and any(attention.top_k for attention in latent):
        yield f"sparse attention needs compute capability 9.0, {has}"
    if gpu.compute_capability < 8.9 and latent and replica.kv_dtype == "fp8":
        yield f"an fp8 KV cache with latent attention needs compute capability 8.9, {has}"
    if engine.max_context > model.max_context:
        yield f"a context of {engine.max_context:,} tokens is beyond the model's {model.max_context:,}"
    batched = f"max-num-batched-tokens is {engine.max_num_batched_tokens:,}"
    if engine.max_num_batched_tokens < engine.max_num_seqs:
        yield f"{batched}, below max-num-seqs of {engine.max_num_seqs:,}"
    if engine.max_num_batched_tokens < engine.max_context and _is_encoder(replica):
        yield f"{batched}, but an encoder must take its context of {engine.max_context:,} in one step"


def _pipeline_faults(replica: Replica) -> Iterator[str]:
    engine, speculation, family = replica.engine, replica.engine.speculation, replica.model.family
    if replica.pipeline_parallel == 1:
        return
    if engine.async_scheduling and engine.version < ASYNC_PIPELINES_SINCE:
        yield "pipeline stages with --async-scheduling need vLLM 0.15"
    if not speculation or speculation.is_lookup:
        return
    if engine.version < _DRAFTING_PIPELINES:
        yield f"pipeline stages with {speculation.method} speculation need vLLM 0.33"
    since = _EAGLE3_PIPELINES.get(family)
    if speculation.method == "eagle3" and not (since and engine.version >= since):
        yield f"this vLLM is not known to run eagle3 speculation across the pipeline stages of {family}"


def _slice_faults(replica: Replica) -> Iterator[str]:
    """At start-up vLLM wants its whole budget free, and a slice has little to spare beside it."""
    gpu, asked = replica.gpu, replica.engine.gpu_memory_utilization
    if gpu.mig and asked > (most := 1 - cuda_context_bytes(gpu) / gpu.memory_bytes):
        yield (
            f"gpu-memory-utilization is {asked:g}, but CUDA takes {cuda_context_bytes(gpu) / GIB:.2f} GiB "
            f"of the {gpu.name} first, which leaves {floor(most * 100) / 100:g} at most"
        )


def cautions(replica: Replica) -> tuple[str, ...]:
    """What the owner of a legal replica should know."""
    model, gpu = replica.model, replica.gpu
    dtypes = {format_.dtype for format_ in model.formats}
    found = []
    if "fp8" in dtypes and gpu.fp8_flops is None:
        found.append(
            f"the {gpu.name} has no FP8 arithmetic: FP8 weights save memory but no compute, "
            "and some models fail to load on it"
        )
    if replica.kv_dtype == "fp8" and gpu.fp8_flops is None:
        found.append(
            f"an FP8 KV cache on the {gpu.name} is converted in software, by a slower attention kernel"
        )
    if "nvfp4" in dtypes and gpu.compute_capability < 10:
        found.append(f"the {gpu.name} has no FP4 arithmetic: NVFP4 weights save memory but no compute")
    if any(group.experts and _is_refined(replica, group.experts) for group in model.groups):
        found.append(
            f"TP {replica.tensor_parallel} cuts the experts' quantization blocks, which takes slower kernels"
        )
    if not model.understood:
        found.append(
            f"{model.family} is sized from the stated bytes; its speed and legal TP degrees are guesses"
        )
    return tuple(found)
