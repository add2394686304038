"""Memory that is neither weights nor KV cache.

vLLM measures it with one dummy step of max-num-batched-tokens tokens and max-num-seqs sequences.
The formulas follow the tensors of that step; the constants are read from logged start-ups
(benchmarks/README.md).
"""

from plimsoll.sizing.architecture.layers import Experts, LatentAttention, LayerGroup, shard
from plimsoll.sizing.hardware.gpus import GIB, GPU
from plimsoll.sizing.memory.weights import Stage
from plimsoll.sizing.replica import Replica, Version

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

_CUDA_CONTEXT_BYTES = 0.6 * GIB
# The part of it that is threads' stacks: 1 KiB for each of 2,048 threads on each of 132 multiprocessors.
_THREAD_STACK_BYTES = 0.25 * GIB


def cuda_context_bytes(gpu: GPU) -> float:
    """Taken before vLLM starts counting, so from outside the budget."""
    return _CUDA_CONTEXT_BYTES - _THREAD_STACK_BYTES * (1 - gpu.compute_share)


def _for_version(table: tuple[tuple[Version, float], ...], version: Version) -> float:
    return next(value for since, value in reversed(table) if version >= since)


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
    return values * replica.engine.max_num_batched_tokens * _value_bytes(replica)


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
    """The towers' peak on as many of the largest inputs as one step takes."""
    engine, peak = replica.engine, 0.0
    if not stage.first:
        return 0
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


def activation_bytes(replica: Replica, stage: Stage) -> float:
    """PyTorch's peak in the dummy step: what stays, plus the largest of towers, layer and sampler."""
    hidden_state = _hidden_state_bytes(replica)
    kept = _LIBRARY_WORKSPACE_BYTES + _indexer_bytes(replica, stage)
    if replica.pipeline_parallel > 1:
        kept += 2 * hidden_state  # the hidden state and residual that pass between stages
    if encoder := encoder_bytes(replica, stage):
        kept += 2 * hidden_state  # the towers' cached output, and the merged input
    if _keeps_expert_workspace(replica):
        kept += expert_workspace_bytes(replica, stage)
    sampler = sampler_bytes(replica) + hidden_state if stage.last else 0
    return kept + max(encoder, _layer_peak_bytes(replica, stage), sampler)


def non_torch_bytes(replica: Replica) -> float:
    """What the driver and the communication libraries allocate for themselves."""
    gpu, version = replica.gpu, replica.engine.version
    total = _for_version(_KERNEL_BYTES, version)
    if replica.tensor_parallel > 1:
        multicast = gpu.nvlink_bytes_per_second and gpu.compute_capability >= 9
        total += _for_version(_MULTICAST_BYTES if multicast else _PEER_TO_PEER_BYTES, version)
    return total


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
    full = _GRAPH_POOL_BYTES + layers * _GRAPH_LAYER_BYTES + replica.model.is_moe * _GRAPH_EXPERT_BYTES
    prefill_share = min(1, _PREFILL_GRAPH_TOKENS / engine.max_num_batched_tokens) if wide else 0
    return full * sizes / _GRAPH_SIZES + prefill_share * _layer_peak_bytes(replica, stage)
