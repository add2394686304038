"""How vLLM lays a stage's KV cache and recurrent state out in blocks."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, inf

from plimsoll.sizing.architecture.layers import Attention, CompressedAttention, LatentAttention, shard
from plimsoll.sizing.memory.spans import SUMMARY_BLOCK, Span, layer_spans
from plimsoll.sizing.memory.weights import Stage, draft_layers
from plimsoll.sizing.replica import Replica

# Releases after 0.21 may keep a second state for prefix caching, and a window for each batch in flight.
_STATE_CHECKPOINTS = _COUNTS_BATCHES_IN_FLIGHT = (0, 22, 0)
_PREFILL_CHECKPOINTS = (0, 33, 0)  # and a third state, from the middle of a step
# The blocks, in tokens, that the kernels of these kinds of attention take.
_INDEXED_LATENT_BLOCK = 64
_INDEXED_BLOCK = _HYBRID_LATENT_BLOCK = 128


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
        total = self.state_bytes * self.state_copies
        for token_bytes, kept, own_block in self.spans:
            slack = (own_block or self.block_tokens) / 2
            total += token_bytes * (min(tokens, kept + slack) + slack)
        return total


def _state_page_bytes(replica: Replica) -> int:
    drafted = replica.engine.speculation.tokens if replica.engine.speculation else 0
    mixers = (group.recurrent for group in replica.model.groups if group.recurrent)
    return max((mixer.state_bytes(replica.tensor_parallel, drafted) for mixer in mixers), default=0)


def _least_block(attention: Attention | LatentAttention, is_hybrid: bool) -> int:
    if isinstance(attention, CompressedAttention):
        return SUMMARY_BLOCK
    if isinstance(attention, Attention):
        return _INDEXED_BLOCK if attention.top_k else 1
    return _HYBRID_LATENT_BLOCK if is_hybrid else _INDEXED_LATENT_BLOCK if attention.top_k else 1


@lru_cache(maxsize=4096)
def block_tokens(replica: Replica) -> int:
    """Tokens in one GPU's block of the cache."""
    attentions = [group.attention for group in replica.model.groups if group.attention]
    state = _state_page_bytes(replica)
    block = max([replica.engine.block_size, *(_least_block(each, state > 0) for each in attentions)])
    widest = max((span.token_bytes for each in attentions for span in layer_spans(replica, each)), default=0)
    # All pages are one size, so blocks grow until one holds a layer's whole state.
    return block * int(-(-state // (widest * block))) if state and widest else block


def _group_size(counts: list[int]) -> int:
    """Groups are as large as the rarest kind of layer, or as the commonest if that is not much more."""
    return max(counts) if max(counts) < 1.5 * min(counts) else min(counts)


def cache_layout(replica: Replica, stage: Stage) -> CacheLayout:
    """The cache of one of `stage`'s GPUs. Under decode context parallelism it has a part of each block."""
    whole, ways = _undivided_layout(replica, stage), replica.engine.context_parallel
    if ways == 1:
        return whole
    spans = tuple(span._replace(token_bytes=span.token_bytes / ways) for span in whole.spans)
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

    if any(span.block_tokens for span in kinds):
        return _packed_layout(kinds, block)

    widest = max((span.token_bytes for span in kinds), default=0)
    page = max(_state_page_bytes(replica), widest * block)
    if not state_layers and len({span.kept for span in kinds}) == 1:
        # Layers that keep the same tokens share one block table, with no padding.
        token_bytes = sum(span.token_bytes * count for span, count in kinds.items())
        spans = (Span(token_bytes, next(iter(kinds)).kept),)
        return CacheLayout(spans, 0, 0, block, token_bytes * block, 1)

    counts = [count for count in (*kinds.values(), state_layers) if count]
    size = _group_size(counts)
    return CacheLayout(
        spans=tuple(
            Span(span.token_bytes * shard(count, size) * size, span.kept) for span, count in kinds.items()
        ),
        state_bytes=page * shard(state_layers, size) * size,
        state_copies=1 + (engine.speculation.tokens if engine.speculation else 0),
        block_tokens=block,
        block_bytes=size * page,
        groups=sum(shard(count, size) for count in counts),
    )


def _packed_layout(kinds: Counter[Span], block: int) -> CacheLayout:
    """A block holds a page of each layer that keeps every token. The other kinds each fill whole blocks."""
    pages: dict[tuple[float, int], float] = defaultdict(float)
    for span, count in kinds.items():
        pages[span.kept, span.block_tokens] += count * span.token_bytes * span.block_tokens
    size = pages.get((inf, block)) or max(pages.values())
    spans = tuple(Span(ceil(total / size) * size / own, kept, own) for (kept, own), total in pages.items())
    return CacheLayout(spans, 0, 0, block, size, sum(ceil(total / size) for total in pages.values()))


def reserved_bytes(replica: Replica, layout: CacheLayout) -> float:
    """The most that one request of the full context can hold, which must fit for vLLM to start."""
    engine = replica.engine
    in_flight = engine.max_num_batched_tokens
    if engine.version >= _COUNTS_BATCHES_IN_FLIGHT:
        in_flight *= replica.pipeline_parallel + (engine.async_scheduling is not False)
    checkpoints = engine.prefix_caching * sum(
        engine.version >= each for each in (_STATE_CHECKPOINTS, _PREFILL_CHECKPOINTS)
    )
    total = layout.state_bytes * (layout.state_copies + checkpoints)
    for token_bytes, kept, own_block in layout.spans:
        block = own_block or layout.block_tokens
        tokens = int(min(engine.max_context, kept - 1 + in_flight))
        total += token_bytes * block * (shard(tokens, block) + (kept != inf))  # a window starts mid-block
    return total
