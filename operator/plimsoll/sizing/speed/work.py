"""The bytes and FLOPs that a forward pass asks of one GPU in each pipeline stage, summed over the stages."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from plimsoll.sizing.architecture.formats import Format
from plimsoll.sizing.architecture.layers import (
    Attention,
    CompressedAttention,
    Experts,
    LatentAttention,
    Matrix,
    shard,
)
from plimsoll.sizing.architecture.model import ModelShape

# FlashMLA's sparse kernels take no fewer, so vLLM pads a GPU's heads and tensor parallelism stops helping.
_SPARSE_KERNEL_HEADS = 64


class Weights(NamedTuple):
    """All matrices of one format."""

    format: Format
    kernels: int
    bytes: float
    flops_per_token: float
    adapter_rows: int  # a LoRA adapter's values, for each unit of its rank
    adapter_flops_per_token: float  # the same


class Routed(NamedTuple):
    """Layers with the same routed experts. `weights.bytes` is what touching every expert reads."""

    layers: int
    experts: Experts
    weights: Weights


class Context(NamedTuple):
    """Layers that attend alike. Figures are for one pair of a query and a token that it sees."""

    layers: int
    cache_bytes: float
    decode_flops: float
    prefill_flops: float
    head_size: int
    window: int | None = None
    chunk: int | None = None
    causal: bool = True

    def seen(self, position: float) -> float:
        """Tokens that the token at `position` attends to."""
        if self.chunk:
            return min(position, self.chunk)  # the most: a mean over requests is lower, but not monotonic
        return min(position, self.window) if self.window else position

    def pairs(self, tokens: float) -> float:
        """Pairs of a query and a key in a whole prompt."""
        if not self.causal:
            return tokens * self.seen(tokens)
        if self.chunk:
            whole, rest = divmod(tokens, self.chunk)
            return (whole * self.chunk**2 + rest**2) / 2
        reach = self.seen(tokens)
        return reach * (tokens - reach / 2)


@dataclass(frozen=True, slots=True)
class Work:
    """What a model's structure decides, whatever the GPU."""

    dense: tuple[Weights, ...]
    routed: tuple[Routed, ...]
    head: Weights | None
    contexts: tuple[Context, ...]
    recurrent_layers: int
    state_bytes: float  # a sequence's recurrent state
    recurrent_flops_per_token: float
    inner_values_per_token: float  # outputs of the dense matrices, which small kernels then pass over
    all_reduces: int


@lru_cache(maxsize=4096)
def count_work(model: ModelShape, tp: int, expert_parallel: bool, kv_value_bytes: int, dp: int = 1) -> Work:
    """The work of `model` split `tp` ways, and its routed experts `tp * dp` ways."""
    hidden, scale = model.hidden_size, model.weight_scale
    dense: list[tuple[int, Matrix]] = []
    routed_layers: Counter[Experts] = Counter()
    attending_layers: Counter[Attention | LatentAttention] = Counter()
    all_reduces = 1
    for group in model.groups:
        blocks = [block for block in (group.attention, group.recurrent, group.mlp) if block]
        dense += [(group.count, matrix) for block in blocks for matrix in block.matrices(hidden, tp)]
        if group.experts:
            routed_layers[group.experts] += group.count
            dense += [(group.count, router) for router in group.experts.matrices(hidden, tp)[2:]]
        if group.attention:
            attending_layers[group.attention] += group.count
        mixes, feeds = group.attention or group.recurrent, group.mlp or group.experts
        all_reduces += group.count * (bool(mixes) + bool(feeds))
    recurrent = [(group.count, group.recurrent) for group in model.groups if group.recurrent]
    formats = dict.fromkeys(matrix.format for _, matrix in dense)
    return Work(
        dense=tuple(_weights([each for each in dense if each[1].format == f], scale) for f in formats),
        routed=tuple(
            _routed(layers, experts, experts.matrices(hidden, tp * dp, expert_parallel)[:2], scale)
            for experts, layers in routed_layers.items()
        ),
        head=_weights([(1, model.head(tp))], scale) if model.task == "generate" else None,
        contexts=tuple(
            context
            for attention, layers in attending_layers.items()
            for context in _contexts(layers, attention, tp, kv_value_bytes * model.kv_scale)
        ),
        recurrent_layers=sum(layers for layers, _ in recurrent),
        state_bytes=sum(layers * block.state_bytes(tp) for layers, block in recurrent),
        # A chunked scan multiplies by the state about four times: to decay, correct, update and read it.
        recurrent_flops_per_token=sum(
            layers * 8 * shard(block.heads, tp) * block.head_size * block.state_size
            for layers, block in recurrent
        ),
        inner_values_per_token=sum(layers * matrix.outputs for layers, matrix in dense),
        all_reduces=all_reduces if tp > 1 else 0,
    )


def _weights(matrices: list[tuple[int, Matrix]], scale: float) -> Weights:
    rows = sum(layers * matrix.copies * (matrix.inputs + matrix.outputs) for layers, matrix in matrices)
    return Weights(
        matrices[0][1].format,
        kernels=sum(layers for layers, _ in matrices),
        bytes=scale * sum(layers * matrix.bytes for layers, matrix in matrices),
        flops_per_token=2 * scale * sum(layers * matrix.parameters for layers, matrix in matrices),
        adapter_rows=rows,
        adapter_flops_per_token=2 * rows,
    )


def _routed(layers: int, experts: Experts, matrices: tuple[Matrix, ...], scale: float) -> Routed:
    every = _weights([(layers, matrix) for matrix in matrices], scale)
    share = experts.active / experts.count
    active = every._replace(
        flops_per_token=every.flops_per_token * share,
        adapter_flops_per_token=every.adapter_flops_per_token * share,
    )
    return Routed(layers, experts, active)


def _contexts(
    layers: int, attention: Attention | LatentAttention, tp: int, value_bytes: float
) -> tuple[Context, ...]:
    heads = layers * shard(attention.heads, tp)
    cache_bytes = layers * attention.kv_values(tp) * value_bytes
    if isinstance(attention, Attention):
        flops = 2 * heads * (attention.head_size + (attention.value_head_size or attention.head_size))
        size, causal = attention.head_size, attention.cache != "none"
        reach = attention.window or attention.top_k
        plain = Context(layers, cache_bytes, flops, flops, size, reach, attention.chunk, causal)
        if not (index_size := attention.index_head_size):
            return (plain,)
        index_flops = 2 * layers * shard(attention.kv_heads, tp) * index_size
        return plain, Context(layers, 2 * layers * index_size, index_flops, index_flops, index_size)
    if attention.top_k:
        heads = max(heads, layers * _SPARSE_KERNEL_HEADS)
    if isinstance(attention, CompressedAttention):
        return _compressed_contexts(layers, attention, 4 * heads * attention.kv_values(), cache_bytes)
    # Decoding attends in the latent space; prefill expands the latent to heads first.
    size = attention.nope_size + attention.rope_size
    decode_flops = 2 * heads * (attention.kv_values() + attention.kv_rank)
    prefill_flops = decode_flops if attention.top_k else 2 * heads * (size + attention.value_head_size)
    latent = Context(layers, cache_bytes, decode_flops, prefill_flops, size, attention.top_k)
    return latent, *_indexer_contexts(layers, attention)


def _compressed_contexts(
    layers: int, attention: CompressedAttention, flops: float, cache_bytes: float
) -> tuple[Context, ...]:
    """A summary costs what one token does, spread over the tokens that it stands for."""
    size, ratio = attention.kv_values(), attention.compression
    window = Context(layers, cache_bytes, flops, flops, size, attention.window)
    if not ratio:
        return (window,)
    reach = attention.top_k and attention.top_k * ratio
    summaries = Context(layers, cache_bytes / ratio, flops / ratio, flops / ratio, size, reach)
    return window, summaries, *_indexer_contexts(layers, attention, ratio)


def _indexer_contexts(
    layers: int, attention: LatentAttention, tokens_per_key: int = 1
) -> tuple[Context, ...]:
    """The indexer scores every earlier key in FP8, which counts as half the FLOPs."""
    if not attention.index_heads:
        return ()
    key_bytes = layers * attention.index_head_size / tokens_per_key
    flops = key_bytes * attention.index_heads
    return (Context(layers, key_bytes, flops, flops, attention.index_head_size),)
