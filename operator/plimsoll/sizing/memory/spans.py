"""What one layer of each kind of attention caches on one GPU."""

from math import inf
from typing import NamedTuple

from plimsoll.sizing.architecture.formats import KV_VALUE_BYTES
from plimsoll.sizing.architecture.layers import Attention, CompressedAttention, LatentAttention, shard
from plimsoll.sizing.replica import Replica

_FREES_OLD_CHUNKS = (0, 15, 0)
_PLAIN_SPARSE_FP8 = (0, 27, 0)
_GLM_FP8_ON_BLACKWELL = (0, 33, 0)  # what --kv-cache-dtype auto then means

# Compressed attention: tokens in a block of summaries, of the window, and of open summaries by compression.
SUMMARY_BLOCK = 256
_WINDOW_BLOCK = 64
_OPEN_BLOCKS = {4: 4, 128: 8}
_PAGE_STEP_BYTES = 576


class Span(NamedTuple):
    """A cache of each of the latest `kept` tokens."""

    token_bytes: float
    kept: float = inf
    block_tokens: int = 0  # 0: the model's


def layer_spans(replica: Replica, attention: Attention | LatentAttention) -> list[Span]:
    """None for an encoder's layer, or one that reads another's cache."""
    if isinstance(attention, CompressedAttention):
        spans = _compressed(attention)
    elif isinstance(attention, LatentAttention):
        spans = [_latent(replica, attention)]
    else:
        spans = [_plain(replica, attention)]
    scale = replica.model.kv_scale
    return [span._replace(token_bytes=span.token_bytes * scale) for span in spans if span.token_bytes]


def _plain(replica: Replica, attention: Attention) -> Span:
    values = attention.kv_values(replica.tensor_parallel) * (attention.cache == "own")
    chunk = attention.chunk if replica.engine.version >= _FREES_OLD_CHUNKS else None
    index_key = 2 * attention.index_head_size
    return Span(values * KV_VALUE_BYTES[replica.kv_dtype] + index_key, attention.window or chunk or inf)


def _index_key_bytes(attention: LatentAttention) -> int:
    """FP8, with an FP32 scale for each 128 values."""
    return attention.index_head_size + 4 * shard(attention.index_head_size, 128)


def _latent(replica: Replica, attention: LatentAttention) -> Span:
    dtype, version = replica.kv_dtype, replica.engine.version
    is_blackwell = replica.gpu.compute_capability == 10
    if is_blackwell and replica.model.family == "glm_moe_dsa" and version >= _GLM_FP8_ON_BLACKWELL:
        dtype = "fp8"
    latent = attention.kv_values() * KV_VALUE_BYTES[dtype]
    # Blackwell's sparse kernel reads plain FP8. The others' has scales, and a 16-bit rotary part.
    if attention.top_k and dtype == "fp8" and not (is_blackwell and version >= _PLAIN_SPARSE_FP8):
        latent += attention.rope_size + 4 * shard(attention.kv_rank, 128)
    return Span(latent + _index_key_bytes(attention))


def _paged(token_bytes: float, kept: float, block: int) -> Span:
    page = shard(round(token_bytes * block), _PAGE_STEP_BYTES) * _PAGE_STEP_BYTES
    return Span(page / block, kept, block)


def _compressed(attention: CompressedAttention) -> list[Span]:
    """The window, the summaries, and in FP32 what the summaries that are still open are made from."""
    entry = attention.kv_rank + 2 * attention.rope_size + shard(attention.kv_rank, 64) + 1
    spans = [_paged(entry, attention.window, _WINDOW_BLOCK)]
    if ratio := attention.compression:
        for size, stored in (
            (attention.kv_values(), entry),
            (attention.index_head_size, _index_key_bytes(attention)),
        ):
            spans.append(_paged(stored / ratio, inf, SUMMARY_BLOCK))
            spans.append(
                _paged(4 * attention.summary_inputs(size), attention.summarized_tokens, _OPEN_BLOCKS[ratio])
            )
    return spans
