"""How vLLM lays a stage's KV cache and recurrent state out in blocks."""

from collections import Counter
from dataclasses import dataclass, replace
from math import inf

from plimsoll.sizing.architecture.formats import KV_VALUE_BYTES
from plimsoll.sizing.architecture.layers import Attention, LatentAttention, shard
from plimsoll.sizing.memory.weights import Stage, draft_layers
from plimsoll.sizing.replica import Replica

# Releases after 0.21 may keep a second state for prefix caching, and a window for each batch in flight.
_STATE_CHECKPOINTS = _COUNTS_BATCHES_IN_FLIGHT = (0, 22, 0)
_FREES_OLD_CHUNKS = (0, 15, 0)


@dataclass(frozen=True, slots=True)
class CacheLayout:
    """One GPU's cache. Layer counts include the padding that makes vLLM's layer groups equal."""

    spans: tuple[tuple[float, float], ...]  # (bytes a token, tokens kept) for each kind of attention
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


def _token_bytes(replica: Replica, attention: Attention | LatentAttention) -> float:
    value_bytes = KV_VALUE_BYTES[replica.kv_dtype]
    if isinstance(attention, Attention):
        own = attention.cache == "own"
        return own * attention.kv_values(replica.tensor_parallel) * value_bytes * replica.model.kv_scale
    latent = attention.kv_values() * value_bytes
    index = 0
    if attention.top_k:
        # Index keys are FP8 with an FP32 scale for each 128. So is an FP8 latent, bar its rotary part.
        index = attention.index_head_size + 4 * shard(attention.index_head_size, 128)
        if replica.kv_dtype == "fp8":
            latent += attention.rope_size + 4 * shard(attention.kv_rank, 128)
    return (latent + index) * replica.model.kv_scale


def _tokens_kept(replica: Replica, attention: Attention | LatentAttention) -> float:
    if isinstance(attention, LatentAttention):
        return inf
    chunk = attention.chunk if replica.engine.version >= _FREES_OLD_CHUNKS else None
    return attention.window or chunk or inf


def _group_size(counts: list[int]) -> int:
    """Groups are as large as the rarest kind of layer, or as the commonest if that is not much more."""
    return max(counts) if max(counts) < 1.5 * min(counts) else min(counts)


def cache_layout(replica: Replica, stage: Stage) -> CacheLayout:
    """The cache of one of `stage`'s GPUs. Under decode context parallelism it has a part of each block."""
    whole, ways = _undivided_layout(replica, stage), replica.engine.context_parallel
    spans = tuple((token_bytes / ways, kept) for token_bytes, kept in whole.spans)
    return replace(whole, spans=spans, block_tokens=whole.block_tokens * ways)


def _undivided_layout(replica: Replica, stage: Stage) -> CacheLayout:
    engine = replica.engine
    kinds: Counter[tuple[float, float]] = Counter()
    state_layers, state_page = 0, 0.0
    for group, count in (*stage.layers, *(draft_layers(replica) if stage.last else ())):
        if group.attention and (token_bytes := _token_bytes(replica, group.attention)):
            kinds[token_bytes, _tokens_kept(replica, group.attention)] += count
        if group.recurrent:
            state_layers += count
            state_page = max(state_page, group.recurrent.state_bytes(replica.tensor_parallel))
    if not (kinds or state_layers):
        return CacheLayout((), 0, 0, engine.block_size, 0, 1)

    block_tokens = engine.block_size
    widest = max((token_bytes for token_bytes, _ in kinds), default=0)
    if state_layers and widest:
        # All pages are one size, so blocks grow until one holds a layer's whole state.
        block_tokens *= int(-(-state_page // (widest * block_tokens)))
        state_page = widest * block_tokens
    if not state_layers and len({kept for _, kept in kinds}) == 1:
        # Layers that keep the same tokens share one block table, with no padding.
        token_bytes = sum(each * count for (each, _), count in kinds.items())
        spans = ((token_bytes, next(iter(kinds))[1]),)
        return CacheLayout(spans, 0, 0, block_tokens, token_bytes * block_tokens, 1)

    counts = [count for count in (*kinds.values(), state_layers) if count]
    size = _group_size(counts)
    return CacheLayout(
        spans=tuple((each * shard(count, size) * size, kept) for (each, kept), count in kinds.items()),
        state_bytes=state_page * shard(state_layers, size) * size,
        state_copies=1 + (engine.speculation.tokens if engine.speculation else 0),
        block_tokens=block_tokens,
        block_bytes=size * max(widest * block_tokens, state_page),
        groups=sum(shard(count, size) for count in counts),
    )


def reserved_bytes(replica: Replica, layout: CacheLayout) -> float:
    """The most that one request of the full context can hold, which must fit for vLLM to start."""
    engine, block = replica.engine, layout.block_tokens
    in_flight = engine.max_num_batched_tokens
    if engine.version >= _COUNTS_BATCHES_IN_FLIGHT:
        in_flight *= replica.pipeline_parallel + (engine.async_scheduling is not False)
    checkpoints = engine.prefix_caching and engine.version >= _STATE_CHECKPOINTS
    total = layout.state_bytes * (layout.state_copies + checkpoints)
    for token_bytes, kept in layout.spans:
        tokens = int(min(engine.max_context, kept - 1 + in_flight))
        total += token_bytes * block * (shard(tokens, block) + (kept != inf))  # a window starts mid-block
    return total
