"""Memory that is neither weights nor KV cache.

vLLM measures it with one dummy step of max-num-batched-tokens tokens and max-num-seqs sequences.
The formulas follow the tensors of that step; the constants are read from logged start-ups
(benchmarks/README.md).
"""

from typing import NamedTuple

from plimsoll.sizing.architecture.layers import Experts, LatentAttention, LayerGroup, shard
from plimsoll.sizing.hardware.gpus import GIB, GPU
from plimsoll.sizing.memory.weights import Stage
from plimsoll.sizing.replica import Replica, Version


class Fitted(NamedTuple):
    """The constants of releases from RECENT on. benchmarks/startup_memory.py fits them."""

    compiler_hidden_states: float = 5.4  # beside the copy of the token table
    kernel_gib: float = 0.064
    hopper_kernel_gib: float = 0.46  # and later GPUs'
    multicast_gib: float = 0.27
    graph_pool_gib: float = 0.032
    graph_layer_gib: float = 0.0084
    graph_expert_gib: float = 0.24
    graph_layer_peaks: float = 2.2  # in the pool, at the largest captured step


FITTED = Fitted()
# No log shows which release after 0.20 changed what, so those between get the larger of each part.
_LAST_EARLY: Version = (0, 20, 99)
RECENT: Version = (0, 31, 0)

# Bytes that the sampler holds for each logit of each sequence, from the release that changed it:
# FlashInfer's rejection sampling, then a full sort with 64-bit indices, then a Triton top-k and top-p kernel.
_SAMPLER_BYTES_PER_LOGIT: tuple[tuple[Version, float], ...] = (
    ((0, 0, 0), 10.0),
    ((0, 10, 2), 37.9),
    ((0, 17, 0), 14.4),
)
_DRAFT_BYTES_PER_LOGIT = 8  # the draft's and the target's FP32 probabilities
_LIBRARY_WORKSPACE_BYTES = 0.066 * GIB  # cuBLAS and the like, allocated through PyTorch
_LIVE_HIDDEN_STATES = 3.5  # a layer's input, residual and output, and the quantized copy of one of them
_KEEPS_EXPERT_WORKSPACE: Version = (0, 16, 0)  # before, it was freed ahead of the sampler
# Just before that, experts took a step in chunks of this size. Earlier chunks were larger.
_SMALL_EXPERT_CHUNKS: Version = (0, 15, 0)
_EXPERT_CHUNK_TOKENS = 16 * 1024
_MLA_CONTEXT_CHUNK_TOKENS = 64 * 1024

# Kernels that the driver loads: more of them from 0.18.
_KERNEL_BYTES: tuple[tuple[Version, float], ...] = (((0, 0, 0), 0.13 * GIB), ((0, 18, 0), 0.25 * GIB))
# NCCL's and the all-reduce kernels' buffers. From Hopper on, NVSwitch multicast adds its own.
_MULTICAST_BYTES: tuple[tuple[Version, float], ...] = (((0, 0, 0), 1.25 * GIB), ((0, 18, 0), 1.85 * GIB))
_PEER_TO_PEER_BYTES: tuple[tuple[Version, float], ...] = (((0, 0, 0), 0.15 * GIB), ((0, 18, 0), 0.75 * GIB))

# CUDA graphs for the 51 batch sizes up to 512: their shared pool, each layer's nodes, and experts' buffers.
_GRAPH_SIZES = 51
_GRAPH_POOL_BYTES = 0.55 * GIB
_GRAPH_LAYER_BYTES = 0.008 * GIB
_GRAPH_EXPERT_BYTES = 0.4 * GIB
COUNTS_CUDA_GRAPHS: Version = (0, 20, 0)
# On Blackwell, later releases capture twice as far, and prefill steps too.
_WIDE_GRAPHS: Version = (0, 33, 0)
_PREFILL_GRAPH_TOKENS = 8192

# Recent releases profile the warm-up's own sampling, so only what fragments must fit outside the budget.
_UNPROFILED_SAMPLER_SHARE = 0.25

_CUDA_CONTEXT_BYTES = 0.6 * GIB
# The part of it that is threads' stacks: 1 KiB for each of 2,048 threads on each of 132 multiprocessors.
_THREAD_STACK_BYTES = 0.25 * GIB


def cuda_context_bytes(gpu: GPU) -> float:
    """Taken before vLLM starts counting, so from outside the budget."""
    return _CUDA_CONTEXT_BYTES - _THREAD_STACK_BYTES * (1 - gpu.compute_share)


def _for_version(table: tuple[tuple[Version, float], ...], version: Version) -> float:
    return next(value for since, value in reversed(table) if version >= since)


def _by_release(replica: Replica, early: float, recent: float) -> float:
    if replica.engine.version <= _LAST_EARLY:
        return early
    return recent if replica.engine.version >= RECENT else max(early, recent)


def _value_bytes(replica: Replica) -> float:
    return replica.model.plain_format.bits / 8


def sampler_bytes(replica: Replica) -> float:
    """The sampler's peak. Every GPU gathers the whole vocabulary, so TP does not shrink it."""
    engine = replica.engine
    if replica.model.task != "generate":
        return 0
    per_logit = _for_version(_SAMPLER_BYTES_PER_LOGIT, engine.version) + _value_bytes(replica) - 2
    if engine.speculation:
        per_logit += _DRAFT_BYTES_PER_LOGIT * engine.speculation.tokens
    return per_logit * min(engine.max_num_seqs, engine.max_num_batched_tokens) * replica.model.vocab_size


def _expert_values(replica: Replica, experts: Experts) -> int:
    """Two rows for each expert that a token visits, each at least as wide as the hidden state."""
    hidden, engines = replica.model.hidden_size, replica.data_parallel
    up, down, _ = experts.matrices(hidden, replica.expert_gpus, replica.engine.expert_parallel)
    values = experts.active * (max(up.outputs, down.outputs) + max(down.inputs, down.outputs))
    # Each GPU gathers the tokens of every engine, and holds their results until it has scattered them.
    return values if engines == 1 else engines * (values + 2 * hidden)


def expert_workspace_bytes(replica: Replica, stage: Stage) -> float:
    """The routed experts' intermediate results, in one buffer that all layers share."""
    values = max(
        (_expert_values(replica, group.experts) for group, _ in stage.layers if group.experts), default=0
    )
    tokens = replica.engine.max_num_batched_tokens
    if _SMALL_EXPERT_CHUNKS <= replica.engine.version < _KEEPS_EXPERT_WORKSPACE:
        tokens = min(tokens, _EXPERT_CHUNK_TOKENS)
    return values * tokens * _value_bytes(replica)


def _keeps_expert_workspace(replica: Replica) -> bool:
    # Hopper's MXFP4 kernels allocate as they go.
    own_buffers = replica.model.weight_dtype == "mxfp4" and replica.gpu.compute_capability == 9
    return replica.engine.version >= _KEEPS_EXPERT_WORKSPACE and not own_buffers


def _block_values(replica: Replica, group: LayerGroup) -> float:
    """Values alive inside a layer's widest block: its first projection's output and its last one's input."""
    engine, hidden, tp = replica.engine, replica.model.hidden_size, replica.tensor_parallel
    widest = 0
    for block in (group.attention, group.recurrent, group.mlp):
        if block is None:
            continue
        matrices = block.matrices(hidden, tp)
        values = engine.max_num_batched_tokens * (sum(m.outputs for m in matrices[:-1]) + matrices[-1].inputs)
        if isinstance(block, LatentAttention):
            # Prefill expands cached latents into keys and values, a chunk of context at a time.
            chunk = max(8 * engine.max_context, 4 * engine.max_num_seqs * engine.block_size)
            values += min(chunk, _MLA_CONTEXT_CHUNK_TOKENS) * matrices[2].outputs
        widest = max(widest, values)
    return widest


def encoder_bytes(replica: Replica, stage: Stage) -> float:
    """Only the first stage runs the towers."""
    return encoder_peak_bytes(replica) if stage.first else 0


def encoder_cache_bytes(replica: Replica) -> float:
    """The towers' outputs wait here for their step: as many tokens as a step takes, or the largest input."""
    step = replica.engine.max_num_batched_tokens
    rows = (max(step, tower.max_item_tokens) * (1 + tower.side_outputs) for tower in replica.towers)
    return max(rows, default=0) * replica.model.hidden_size * _value_bytes(replica)


def encoder_peak_bytes(replica: Replica) -> float:
    """The towers' peak on as many of the largest inputs as one step takes."""
    engine, peak = replica.engine, 0.0
    for tower in replica.towers:
        positions = max(engine.max_num_batched_tokens, tower.max_item_tokens) * tower.patches_per_token
        inner = 2 * shard(tower.intermediate_size, replica.tensor_parallel if tower.sharded else 1)
        peak = max(peak, positions * (inner + _LIVE_HIDDEN_STATES * tower.hidden_size))
    return peak * _value_bytes(replica)


def _indexer_bytes(replica: Replica, stage: Stage) -> float:
    """Sparse attention gathers up to 40 contexts of FP8 index keys, and keeps each token's choices."""
    engine = replica.engine
    for group, _ in stage.layers:
        if isinstance(attention := group.attention, LatentAttention) and attention.top_k:
            keys = 40 * engine.max_context * (attention.index_head_size + 4)
            return keys + 4 * attention.top_k * engine.max_num_batched_tokens
    return 0


def _hidden_state_bytes(replica: Replica) -> float:
    return replica.engine.max_num_batched_tokens * replica.model.hidden_size * _value_bytes(replica)


def _layer_peak_bytes(replica: Replica, stage: Stage) -> float:
    block = max(_block_values(replica, group) for group, _ in stage.layers) * _value_bytes(replica)
    if not _keeps_expert_workspace(replica):
        block = max(block, expert_workspace_bytes(replica, stage))
    return block + _LIVE_HIDDEN_STATES * _hidden_state_bytes(replica)


def _compiler_bytes(replica: Replica, stage: Stage) -> float:
    """Inductor times its fused kernels on random copies of their inputs, of which the token table is one.

    A pod starts with nothing compiled, so this falls inside the dummy step. With towers, tokens are looked up
    outside the compiled graph.
    """
    model = replica.model
    if replica.engine.enforce_eager or not stage.first or encoder_bytes(replica, stage):
        return 0
    table = shard(model.vocab_size, replica.tensor_parallel) * model.hidden_size * _value_bytes(replica)
    return _by_release(replica, 0, table + FITTED.compiler_hidden_states * _hidden_state_bytes(replica))


def lasting_bytes(replica: Replica, stage: Stage) -> float:
    """PyTorch's workspaces, which outlive the dummy step. Recent releases log them as non-torch."""
    experts = expert_workspace_bytes(replica, stage) if _keeps_expert_workspace(replica) else 0
    return _LIBRARY_WORKSPACE_BYTES + _indexer_bytes(replica, stage) + experts


def activation_bytes(replica: Replica, stage: Stage) -> float:
    """PyTorch's peak in the dummy step: what stays, plus the largest of its passing needs."""
    hidden_state = _hidden_state_bytes(replica)
    kept = lasting_bytes(replica, stage)
    if replica.pipeline_parallel > 1:
        kept += 2 * hidden_state  # the hidden state and residual that pass between stages
    if encoder := encoder_bytes(replica, stage):
        kept += encoder_cache_bytes(replica) + hidden_state  # and the merged input
    sampler = sampler_bytes(replica) + hidden_state if stage.last else 0
    return kept + max(encoder, _compiler_bytes(replica, stage), _layer_peak_bytes(replica, stage), sampler)


def _has_multicast(replica: Replica) -> bool:
    gpu = replica.gpu
    return replica.expert_gpus > 1 and bool(gpu.nvlink_bytes_per_second) and gpu.compute_capability >= 9


def most_communication_bytes(replica: Replica) -> float:
    """The most that all-reduce's buffers have been seen to take on such GPUs, up to this release."""
    if replica.expert_gpus == 1:
        return 0
    table = _MULTICAST_BYTES if _has_multicast(replica) else _PEER_TO_PEER_BYTES
    return _for_version(table, replica.engine.version)


def _communication_bytes(replica: Replica) -> float:
    """What all-reduce allocates once vLLM has started counting."""
    recent = _has_multicast(replica) * FITTED.multicast_gib * GIB
    return _by_release(replica, most_communication_bytes(replica), recent)


def non_torch_bytes(replica: Replica) -> float:
    """What the driver and the communication libraries allocate for themselves."""
    early = _for_version(_KERNEL_BYTES, replica.engine.version)
    recent = FITTED.hopper_kernel_gib if replica.gpu.compute_capability >= 9 else FITTED.kernel_gib
    return _by_release(replica, early, recent * GIB) + _communication_bytes(replica)


def unbudgeted_bytes(replica: Replica, stage: Stage) -> float:
    """What vLLM takes and does not count."""
    graphs = cuda_graph_bytes(replica, stage) if replica.engine.version < COUNTS_CUDA_GRAPHS else 0
    return cuda_context_bytes(replica.gpu) + graphs


def warmup_bytes(replica: Replica, stage: Stage) -> float:
    """What must fit outside the budget when the sampler warms up, after the KV cache is allocated."""
    # By then graph capture may have pinned the profiled peak, and communication buffers have grown.
    sampler = sampler_bytes(replica)
    unprofiled = _by_release(replica, sampler, sampler * _UNPROFILED_SAMPLER_SHARE)
    return unbudgeted_bytes(replica, stage) + _communication_bytes(replica) + unprofiled


def cuda_graph_bytes(replica: Replica, stage: Stage) -> float:
    """Graphs are captured at 1, 2 and 4 tokens, every 8 to 256, then every 16."""
    engine = replica.engine
    if engine.enforce_eager:
        return 0
    per_sequence = 1 + (engine.speculation.tokens if engine.speculation else 0)
    wide = replica.gpu.compute_capability // 1 == 10 and engine.version >= _WIDE_GRAPHS
    largest = min(
        1024 if wide else min(2 * engine.max_num_seqs * per_sequence, 512), engine.max_num_batched_tokens
    )
    sizes = 3 + min(largest, 256) // 8 + max(0, largest - 256) // 16
    if stated := [each for each in engine.graph_sizes if each <= engine.max_num_batched_tokens]:
        largest, sizes = stated[-1], len(stated)
    layers = sum(count for _, count in stage.layers)
    early = _GRAPH_POOL_BYTES + layers * _GRAPH_LAYER_BYTES + replica.model.is_moe * _GRAPH_EXPERT_BYTES
    share, peak = sizes / _GRAPH_SIZES, _layer_peak_bytes(replica, stage)
    nodes_gib = layers * FITTED.graph_layer_gib + replica.model.is_moe * FITTED.graph_expert_gib
    recent = (FITTED.graph_pool_gib + share * nodes_gib) * GIB
    recent += FITTED.graph_layer_peaks * peak * largest / engine.max_num_batched_tokens
    prefill_share = min(1, _PREFILL_GRAPH_TOKENS / engine.max_num_batched_tokens) if wide else 0
    return _by_release(replica, share * early, recent) + prefill_share * peak
