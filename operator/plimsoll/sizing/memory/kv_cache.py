"""How vLLM lays a stage's KV cache and recurrent state out in blocks."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from math import inf

from plimsoll.sizing.architecture.formats import KV_VALUE_BYTES
from plimsoll.sizing.architecture.layers import Attention, CompressedAttention, LatentAttention, shard
from plimsoll.sizing.memory.weights import Stage, draft_layers
from plimsoll.sizing.replica import Replica

# Releases after 0.21 may keep a second state for prefix caching, and a window for each batch in flight.
_STATE_CHECKPOINTS = _COUNTS_BATCHES_IN_FLIGHT = (0, 22, 0)
_PREFILL_CHECKPOINTS = (0, 33, 0)  # and a third state, from the middle of a step
_FREES_OLD_CHUNKS = (0, 15, 0)
_PLAIN_SPARSE_FP8 = (0, 27, 0)
_GLM_FP8_ON_BLACKWELL = (0, 33, 0)  # what --kv-cache-dtype auto then means
# The blocks, in tokens, that the kernels of these kinds of attention take.
_INDEXED_LATENT_BLOCK = 64
_INDEXED_BLOCK = _HYBRID_LATENT_BLOCK = 128
_COMPRESSED_BLOCK = 256

Span = tuple[float, float]  # bytes a token, and tokens kept


@dataclass(frozen=True, slots=True)
class CacheLayout:
    """One GPU's cache. Layer counts include the padding that makes vLLM's layer groups equal."""

    spans: tuple[Span, ...]  # for each kind of attention
    state_bytes: float  # one copy of a sequence's recurrent state
    state_copies: int  # held by a running request
    block_tokens: int
    block_bytes: float  # the unit of allocation: one block of every layer in a group
    groups: int

    def held_bytes(self, tokens: float) -> float:
        """What a running request of `tokens` holds. Its last block is half full on average."""
        slack = self.block_tokens / 2
        total = self.state_bytes * self.state_copies
        for token_bytes, kept in self.spans:
            total += token_bytes * (min(tokens, kept + slack) + slack)
        return total


def _plain_span(replica: Replica, attention: Attention) -> Span:
    values = attention.kv_values(replica.tensor_parallel) * (attention.cache == "own")
    chunk = attention.chunk if replica.engine.version >= _FREES_OLD_CHUNKS else None
    index_key = 2 * attention.index_head_size
    return values * KV_VALUE_BYTES[replica.kv_dtype] + index_key, attention.window or chunk or inf


def _index_key_bytes(attention: LatentAttention) -> int:
    """FP8, with an FP32 scale for each 128 values."""
    return attention.index_head_size + 4 * shard(attention.index_head_size, 128)


def _latent_span(replica: Replica, attention: LatentAttention) -> Span:
    dtype, is_blackwell = replica.kv_dtype, replica.gpu.compute_capability == 10
    if (
        is_blackwell
        and replica.model.family == "glm_moe_dsa"
        and replica.engine.version >= _GLM_FP8_ON_BLACKWELL
    ):
        dtype = "fp8"
    latent = attention.kv_values() * KV_VALUE_BYTES[dtype]
    # Blackwell's sparse kernel reads plain FP8. The others' has scales, and a 16-bit rotary part.
    if (
        attention.top_k
        and dtype == "fp8"
        and not (is_blackwell and replica.engine.version >= _PLAIN_SPARSE_FP8)
    ):
        latent += attention.rope_size + 4 * shard(attention.kv_rank, 128)
    return latent + _index_key_bytes(attention), inf


def _compressed_spans(attention: CompressedAttention) -> list[Span]:
    """The window, the summaries, and in FP32 what the summaries that are still open are made from."""
    entry = attention.kv_rank + 2 * attention.rope_size + shard(attention.kv_rank, 64) + 1
    spans: list[Span] = [(entry, attention.window)]
    if attention.compression:
        inputs = attention.summary_inputs(attention.kv_values() + attention.index_head_size)
        spans.append(((entry + _index_key_bytes(attention)) / attention.compression, inf))
        spans.append((4 * inputs, attention.summarized_tokens))
    return spans


def layer_spans(replica: Replica, attention: Attention | LatentAttention) -> list[Span]:
    """What one layer caches on one GPU."""
    if isinstance(attention, CompressedAttention):
        spans = _compressed_spans(attention)
    elif isinstance(attention, LatentAttention):
        spans = [_latent_span(replica, attention)]
    else:
        spans = [_plain_span(replica, attention)]
    return [(each * replica.model.kv_scale, kept) for each, kept in spans if each]


def _state_page_bytes(replica: Replica) -> int:
    drafted = replica.engine.speculation.tokens if replica.engine.speculation else 0
    mixers = (group.recurrent for group in replica.model.groups if group.recurrent)
    return max((mixer.state_bytes(replica.tensor_parallel, drafted) for mixer in mixers), default=0)


def _least_block(attention: Attention | LatentAttention, is_hybrid: bool) -> int:
    if isinstance(attention, CompressedAttention):
        return _COMPRESSED_BLOCK
    if isinstance(attention, Attention):
        return _INDEXED_BLOCK if attention.top_k else 1
    return _HYBRID_LATENT_BLOCK if is_hybrid else _INDEXED_LATENT_BLOCK if attention.top_k else 1


@lru_cache(maxsize=4096)
def block_tokens(replica: Replica) -> int:
    """Tokens in one GPU's block of the cache."""
    attentions = [group.attention for group in replica.model.groups if group.attention]
    state = _state_page_bytes(replica)
    block = max([replica.engine.block_size, *(_least_block(each, state > 0) for each in attentions)])
    widest = max((size for each in attentions for size, _ in layer_spans(replica, each)), default=0)
    # All pages are one size, so blocks grow until one holds a layer's whole state.
    return block * int(-(-state // (widest * block))) if state and widest else block


def _group_size(counts: list[int]) -> int:
    """Groups are as large as the rarest kind of layer, or as the commonest if that is not much more."""
    return max(counts) if max(counts) < 1.5 * min(counts) else min(counts)


def cache_layout(replica: Replica, stage: Stage) -> CacheLayout:
    """The cache of one of `stage`'s GPUs. Under decode context parallelism it has a part of each block."""
    whole, ways = _undivided_layout(replica, stage), replica.engine.context_parallel
    spans = tuple((token_bytes / ways, kept) for token_bytes, kept in whole.spans)
    return replace(whole, spans=spans, block_tokens=whole.block_tokens * ways)


def _undivided_layout(replica: Replica, stage: Stage) -> CacheLayout:
    engine, block = replica.engine, block_tokens(replica)
    kinds: Counter[Span] = Counter()
    state_layers = 0
    for group, count in (*stage.layers, *(draft_layers(replica) if stage.last else ())):
        for span in layer_spans(replica, group.attention) if group.attention else ():
            kinds[span] += count
        state_layers += count * bool(group.recurrent)
    if not (kinds or state_layers):
        return CacheLayout((), 0, 0, block, 0, 1)

    widest = max((token_bytes for token_bytes, _ in kinds), default=0)
    page = max(_state_page_bytes(replica), widest * block)
    if not state_layers and len({kept for _, kept in kinds}) == 1:
        # Layers that keep the same tokens share one block table, with no padding.
        token_bytes = sum(each * count for (each, _), count in kinds.items())
        spans = ((token_bytes, next(iter(kinds))[1]),)
        return CacheLayout(spans, 0, 0, block, token_bytes * block, 1)

    counts = [count for count in (*kinds.values(), state_layers) if count]
    size = _group_size(counts)
    return CacheLayout(
        spans=tuple((each * shard(count, size) * size, kept) for (each, kept), count in kinds.items()),
        state_bytes=page * shard(state_layers, size) * size,
        state_copies=1 + (engine.speculation.tokens if engine.speculation else 0),
        block_tokens=block,
        block_bytes=size * page,
        groups=sum(shard(count, size) for count in counts),
    )


def reserved_bytes(replica: Replica, layout: CacheLayout) -> float:
    """The most that one request of the full context can hold, which must fit for vLLM to start."""
    engine, block = replica.engine, layout.block_tokens
    in_flight = engine.max_num_batched_tokens
    if engine.version >= _COUNTS_BATCHES_IN_FLIGHT:
        in_flight *= replica.pipeline_parallel + (engine.async_scheduling is not False)
    checkpoints = engine.prefix_caching * sum(
        engine.version >= each for each in (_STATE_CHECKPOINTS, _PREFILL_CHECKPOINTS)
    )
    total = layout.state_bytes * (layout.state_copies + checkpoints)
    for token_bytes, kept in layout.spans:
        tokens = int(min(engine.max_context, kept - 1 + in_flight))
        total += token_bytes * block * (shard(tokens, block) + (kept != inf))  # a window starts mid-block
    return total
