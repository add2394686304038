"""What vLLM refuses whatever the memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from math import floor, gcd, inf

from plimsoll.sizing.architecture.formats import Format
from plimsoll.sizing.architecture.layers import Attention, Experts, LatentAttention, LayerGroup, Recurrent
from plimsoll.sizing.drafting import speculation_faults
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.sizing.memory.overhead import cuda_context_bytes
from plimsoll.sizing.memory.weights import Stage, stages
from plimsoll.sizing.rejection import Illegal, Rejection
from plimsoll.sizing.replica import ASYNC_PIPELINES_SINCE, Replica

# From get_min_capability in vLLM's quantization methods.
_LEAST_CAPABILITY = {"fp8": 7.5, "int8": 7.5, "int4": 7.5, "nvfp4": 7.5, "mxfp4": 8.0}
# The first release known to split block-scaled experts into finer blocks, and the finest it makes.
_REFINES_EXPERT_BLOCKS = (0, 33, 0)
_FINEST_EXPERT_BLOCK = 32
NODES_SINCE = (0, 11, 1)  # the first release with --nnodes
EXPERT_PARALLEL_SINCE = (0, 8, 0)  # and with --enable-expert-parallel
DATA_PARALLEL_SINCE = (0, 11, 0)  # from here engines exchange tokens by gathering them, which we size
_DRAFTING_PIPELINES = (0, 33, 0)  # the first release known to run a drafting model on the last stage alone
# EAGLE-3 reads layers of every stage, which a family must pass on (supports_aux_hidden_states_over_pp).
_EAGLE3_PIPELINES = {
    **dict.fromkeys(("llama", "qwen2", "qwen3"), _DRAFTING_PIPELINES),
    **dict.fromkeys(("gemma4_text", "gpt_oss", "qwen3_vl_moe_text"), (0, 35, 0)),
}
_ONE_ENGINE = (0, 11, 0)  # before, vLLM fell back on its V0 engine, which had other attention backends
_FLASHINFER_HEAD_SIZES = (64, 128, 256, 512)
_ATTENTION_SINKS = ("gpt_oss", "mimo_v2")


@lru_cache(maxsize=256)
def why_illegal(replica: Replica) -> Rejection | None:
    """Why vLLM would refuse to start `replica` on any amount of memory, or None."""
    faults = chain(
        _setting_faults(replica),
        _fp8_cache_faults(replica),
        speculation_faults(replica),
        _pipeline_faults(replica),
        _slice_faults(replica),
    )
    return why_unsplittable(replica) or next(faults, None)


@lru_cache(maxsize=4096)
def why_unsplittable(replica: Replica) -> Rejection | None:
    """Why the model does not divide among the replica's GPUs, or None."""
    return next(_split_faults(replica), None)


def needs_expert_parallel(replica: Replica) -> bool:
    """Whether the experts do not split by TP in whole blocks, but can be dealt out whole to its GPUs."""
    if replica.engine.expert_parallel or replica.expert_gpus <= 1:
        return False
    if replica.engine.version < EXPERT_PARALLEL_SINCE:
        return False
    banks = (group.experts for group in replica.model.groups if group.experts)
    if not any(_is_refined(replica, each) or any(_expert_faults(replica, each)) for each in banks):
        return False
    return why_unsplittable(replace(replica, engine=replace(replica.engine, expert_parallel=True))) is None


def _layout_faults(replica: Replica) -> Iterator[Rejection]:
    model, tp, pp = replica.model, replica.tensor_parallel, replica.pipeline_parallel
    if tp < 1 or pp < 1:
        yield Rejection(Illegal.DEGREE_BELOW_ONE, tp=tp, pp=pp)
    if replica.gpu.mig and replica.gpus > 1:
        yield Rejection(Illegal.SEVERAL_SLICES, gpus=replica.gpus)
    if replica.nodes < 1 or replica.gpus % replica.nodes:
        yield Rejection(Illegal.UNEVEN_NODES, nodes=replica.nodes, tp=tp, pp=pp, gpus=replica.gpus)
    if replica.data_parallel > 1 and (pp > 1 or replica.nodes > 1):
        yield Rejection(Illegal.ENGINES_IN_STAGES)
    if pp > model.layers:
        yield Rejection(Illegal.MORE_STAGES_THAN_LAYERS, pp=pp, layers=model.layers)
    if pp > 1 and _is_encoder(replica):
        yield Rejection(Illegal.ENCODER_IN_STAGES, pp=pp)
    if pp > 1 and any(_borrows_a_cache(stage) for stage in stages(model, pp)):
        yield Rejection(Illegal.SHARED_CACHE_PARTED, pp=pp)


def _borrows_a_cache(stage: Stage) -> bool:
    caches = {group.attention.cache for group, _ in stage.layers if isinstance(group.attention, Attention)}
    return caches == {"shared"}


def _split_faults(replica: Replica) -> Iterator[Rejection]:
    model, tp = replica.model, replica.tensor_parallel
    yield from _layout_faults(replica)
    if replica.engine.expert_parallel and not model.is_moe:
        yield Rejection(Illegal.EXPERT_PARALLEL_ON_DENSE)
    yield from _context_parallel_faults(replica)
    if replica.expert_gpus == 1:
        return
    for group in model.groups if tp > 1 else ():
        yield from _mixer_faults(group, tp)
    if (padded := model.embedding().outputs) % tp:
        yield Rejection(Illegal.VOCABULARY, tp=tp, tokens=padded)
    for group in model.groups:
        if group.mlp and tp > 1:
            yield from _width_faults("MLP", group.mlp.intermediate_size, group.mlp.format, tp)
        if group.experts:
            yield from _expert_faults(replica, group.experts)


def _context_parallel_faults(replica: Replica) -> Iterator[Rejection]:
    """The cache can be dealt out only among GPUs that would otherwise hold copies of it."""
    tp, ways = replica.tensor_parallel, replica.engine.context_parallel
    if ways == 1:
        return
    if tp % ways:
        yield Rejection(Illegal.CONTEXT_PARALLEL_DEGREE, tp=tp, ways=ways)
    for each in _attentions(replica):
        if each.window or each.chunk:
            yield Rejection(Illegal.CONTEXT_PARALLEL_WINDOW)
        if ways > tp // each.kv_heads or each.heads // each.kv_heads % ways:
            yield Rejection(Illegal.CONTEXT_PARALLEL_HEADS, tp=tp, ways=ways, attention=each)


def _mixer_faults(group: LayerGroup, tp: int) -> Iterator[Rejection]:
    if attention := group.attention:
        if attention.heads % tp:
            yield Rejection(Illegal.ATTENTION_HEADS, tp=tp, heads=attention.heads)
        if isinstance(attention, Attention) and attention.kv_heads % tp and tp % attention.kv_heads:
            yield Rejection(Illegal.KV_HEADS, tp=tp, heads=attention.kv_heads)
        width = attention.matrices(1)[-1].inputs
        yield from _width_faults("attention", width, attention.format, tp)
    if group.recurrent:
        yield from _recurrent_faults(group.recurrent, tp)


def _recurrent_faults(mixer: Recurrent, tp: int) -> Iterator[Rejection]:
    if mixer.kind == "delta":
        if mixer.heads % tp:
            yield Rejection(Illegal.LINEAR_ATTENTION_HEADS, tp=tp, heads=mixer.heads)
        if mixer.groups % tp:
            yield Rejection(Illegal.LINEAR_ATTENTION_KEY_HEADS, tp=tp, heads=mixer.groups)
        return
    if mixer.heads % tp:
        yield Rejection(Illegal.MAMBA_HEADS, tp=tp, heads=mixer.heads)
    if mixer.groups % tp and mixer.groups > 1:
        yield Rejection(Illegal.MAMBA_GROUPS, tp=tp, groups=mixer.groups)


def _width_faults(layer: str, width: int, format_: Format, tp: int) -> Iterator[Rejection]:
    if width % tp:
        yield Rejection(Illegal.WIDTH, tp=tp, layer=layer, width=width)
    part = width // tp
    for step in (format_.group, format_.block):
        if step and part % step:
            cause = Illegal.QUANTIZATION_BLOCK if format_.block else Illegal.QUANTIZATION_GROUP
            yield Rejection(cause, tp=tp, layer=layer, width=width, part=part, dtype=format_.dtype, step=step)


def _is_refined(replica: Replica, experts: Experts) -> bool:
    """Whether vLLM makes the experts' scales finer so that a GPU's part holds whole groups."""
    format_, width = experts.format, experts.intermediate_size // replica.expert_gpus
    if replica.engine.expert_parallel or not format_.group or width % format_.group == 0:
        return False
    # Without FP8 arithmetic the kernel is Marlin's, which takes only the checkpoint's own blocks.
    refines_fp8 = replica.engine.version >= _REFINES_EXPERT_BLOCKS and replica.gpu.fp8_flops is not None
    able = format_.dtype.startswith("int") or refines_fp8
    return able and gcd(width, format_.group) >= _FINEST_EXPERT_BLOCK


def _expert_faults(replica: Replica, experts: Experts) -> Iterator[Rejection]:
    tp = replica.expert_gpus
    if replica.engine.expert_parallel:
        if experts.count < tp:
            yield Rejection(Illegal.TOO_FEW_EXPERTS, experts=experts.count, tp=tp)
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


def _setting_faults(replica: Replica) -> Iterator[Rejection]:
    model, gpu, engine = replica.model, replica.gpu, replica.engine
    if replica.nodes > 1 and engine.version < NODES_SINCE:
        yield Rejection(Illegal.NODES_ON_OLD_VLLM)
    if replica.data_parallel > 1 and engine.version < DATA_PARALLEL_SINCE:
        yield Rejection(Illegal.ENGINES_ON_OLD_VLLM)
    for format_ in model.formats:
        if gpu.compute_capability < (least := _LEAST_CAPABILITY.get(format_.dtype, 0)):
            yield Rejection(Illegal.WEIGHTS_CAPABILITY, dtype=format_.dtype, least=least, gpu=gpu)

    latent = [group.attention for group in model.groups if isinstance(group.attention, LatentAttention)]
    if gpu.compute_capability < 9 and any(attention.top_k for attention in latent):
        yield Rejection(Illegal.SPARSE_ATTENTION_CAPABILITY, gpu=gpu)
    if gpu.compute_capability < 8.9 and latent and replica.kv_dtype == "fp8":
        yield Rejection(Illegal.LATENT_FP8_CAPABILITY, gpu=gpu)
    if engine.max_context > model.max_context:
        yield Rejection(Illegal.CONTEXT_BEYOND_MODEL, tokens=engine.max_context, most=model.max_context)
    if engine.max_num_batched_tokens < engine.max_num_seqs:
        yield Rejection(Illegal.BATCH_BELOW_SEQUENCES, engine=engine)
    if engine.max_num_batched_tokens < engine.max_context and _is_encoder(replica):
        yield Rejection(Illegal.BATCH_BELOW_ENCODER_CONTEXT, engine=engine)
    # Gemma 4's small models, which share caches between layers, read images causally.
    is_causal = any(each.cache == "shared" for each in _attentions(replica)) and not engine.media.whole_items
    if engine.max_num_batched_tokens < (tokens := whole_item_tokens(replica)) and not is_causal:
        yield Rejection(Illegal.BATCH_BELOW_MEDIA_ITEM, engine=engine, tokens=tokens)


def whole_item_tokens(replica: Replica) -> int:
    """The largest multimodal item that a step must take whole. Gemma attends both ways within an image."""
    if not (replica.engine.media.whole_items or replica.model.family in ("gemma3_text", "gemma4_text")):
        return 0
    return max((tower.max_item_tokens for tower in replica.towers), default=0)


def _attentions(replica: Replica) -> list[Attention]:
    return [group.attention for group in replica.model.groups if isinstance(group.attention, Attention)]


def _fp8_cache_faults(replica: Replica) -> Iterator[Rejection]:
    """FlashAttention takes one from Hopper, Triton from Ada, FlashInfer anywhere, and FlexAttention never."""
    gpu, backend, family = replica.gpu, replica.engine.attention_backend, replica.model.family
    cached = [each for each in _attentions(replica) if each.cache != "none"]
    if replica.kv_dtype != "fp8" or not cached or replica.engine.version < _ONE_ENGINE:
        return
    least = {"FLASH_ATTN": 9.0, "TRITON_ATTN": 8.9, "FLEX_ATTENTION": inf}.get(backend or "", 0)
    if gpu.compute_capability < least:
        yield Rejection(Illegal.FP8_CACHE_BACKEND, backend=backend, gpu=gpu)
    needs_triton = (
        family.startswith(_ATTENTION_SINKS)
        or any(each.head_size not in _FLASHINFER_HEAD_SIZES for each in cached)
        or (family == "gemma4_text" and not backend)  # vLLM picks it for heads of two sizes
    )
    if gpu.compute_capability < 8.9 and needs_triton and replica.model.understood:
        yield Rejection(Illegal.FP8_CACHE_CAPABILITY, gpu=gpu)
    # Before Hopper vLLM picks FlashInfer, whose blocks are smaller than an indexer's.
    if gpu.compute_capability < 9 and backend != "TRITON_ATTN" and any(each.top_k for each in cached):
        yield Rejection(Illegal.SPARSE_FP8_CAPABILITY, gpu=gpu)


def _pipeline_faults(replica: Replica) -> Iterator[Rejection]:
    engine, speculation, family = replica.engine, replica.engine.speculation, replica.model.family
    if replica.pipeline_parallel == 1:
        return
    if engine.async_scheduling and engine.version < ASYNC_PIPELINES_SINCE:
        yield Rejection(Illegal.ASYNC_STAGES_ON_OLD_VLLM)
    if not speculation or speculation.is_lookup:
        return
    if engine.version < _DRAFTING_PIPELINES:
        yield Rejection(Illegal.SPECULATING_STAGES_ON_OLD_VLLM, method=speculation.method)
    since = _EAGLE3_PIPELINES.get(family)
    if speculation.method == "eagle3" and not (since and engine.version >= since):
        yield Rejection(Illegal.EAGLE3_IN_STAGES, family=family)


def _slice_faults(replica: Replica) -> Iterator[Rejection]:
    """At start-up vLLM wants its whole budget free, and a slice has little to spare beside it."""
    gpu, asked = replica.gpu, replica.engine.gpu_memory_utilization
    if gpu.mig and asked > (most := 1 - cuda_context_bytes(gpu) / gpu.memory_bytes):
        cuda_gib, most = cuda_context_bytes(gpu) / GIB, floor(most * 100) / 100
        yield Rejection(Illegal.SLICE_UTILIZATION, asked=asked, cuda_gib=cuda_gib, gpu=gpu, most=most)


def cuts_expert_blocks(replica: Replica) -> bool:
    """Whether it is legal only because vLLM makes the experts' scales finer."""
    return any(group.experts and _is_refined(replica, group.experts) for group in replica.model.groups)
