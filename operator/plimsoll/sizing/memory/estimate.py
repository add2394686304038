"""One GPU's memory, as vLLM counts it at start-up. benchmarks/README.md has the equations."""

from dataclasses import dataclass
from functools import lru_cache
from math import floor
from typing import Literal

from plimsoll.sizing.architecture.layers import LatentAttention
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.sizing.legality import why_unsplittable
from plimsoll.sizing.memory import overhead
from plimsoll.sizing.memory.kv_cache import CacheLayout, cache_layout, reserved_bytes
from plimsoll.sizing.memory.weights import Stage, stage_weight_bytes, stages
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.trust import UNMEASURED_MIG, UNMEASURED_NODES

StartUp = Literal["started", "oom", "kv_too_small", "invalid_tp"]

# What the logged start-ups cover.
_MEASURED_VERSIONS = (((0, 10), (0, 20)), ((0, 31), (0, 32)))
_UNMEASURED_VERSION = "memory was measured only on vLLM 0.10 to 0.20, 0.31 and 0.32"
_MEASURED_GPUS = ("H100-SXM", "H200-SXM", "B200", "A100-80GB", "A100-40GB")

_CHECKS_STATE_BLOCKS = (0, 20, 0)
_LOGS_TOKENS_BY_CONCURRENCY = (0, 21, 0)

# The highest that more than one start-up was logged at.
HIGHEST_UTILIZATION = 0.95
# What vLLM itself keeps free when it sizes the cache by measuring (v1/worker/extensible_kv_cache.py).
_LEAST_SPARE_BYTES = 1.0 * GIB
_SPARE_SHARE_OF_PEAK = 0.75

# How far each part may be off.
_LEAST_DOUBT_BYTES = 0.25 * GIB
_WEIGHTS_DOUBT = 0.005
_GUESSED_WEIGHTS_DOUBT = 0.03
_NON_TORCH_DOUBT = 0.5  # under TP it has been anything from 0.7 to 2.1 GiB on the same GPUs
_MOST_EXPERT_DOUBT_BYTES = 1.0 * GIB
_ENCODER_DOUBT = 0.5
_NETWORK_DOUBT_BYTES = 0.5 * GIB  # NCCL's buffers for other nodes
_UNMEASURED_VERSION_DOUBT = 0.25  # of activations and graphs


@dataclass(frozen=True, slots=True)
class Memory:
    """One GPU of the pipeline stage that holds fewest requests."""

    total_bytes: int
    budget_bytes: int
    weights_bytes: int
    activation_bytes: int
    non_torch_bytes: int
    cuda_graph_bytes: int  # comes out of the budget from vLLM 0.20, and from outside it before
    kv_cache_bytes: int  # what is left of the budget; may be negative
    request_bytes: int  # one request of max_context
    kv_cache_tokens: int
    max_concurrency: float  # requests of max_context; max_num_seqs for an encoder, which has no cache
    outcome: StartUp  # "started" only if kv_cache_bytes is at least needed_kv_cache_bytes
    warmup_risk: bool  # the sampler's warm-up might not fit outside the budget
    uncertainty_bytes: int  # how far off kv_cache_bytes may be
    extrapolations: tuple[str, ...]  # why this is unlike any measured start-up
    needed_kv_cache_bytes: int  # what vLLM insists on, plus uncertainty_bytes

    @property
    def overhead_bytes(self) -> int:
        """All of the budget that is neither weights nor KV cache."""
        return self.budget_bytes - self.weights_bytes - self.kv_cache_bytes


@lru_cache(maxsize=4096)
def estimate_memory(replica: Replica) -> Memory:
    """What vLLM would log on starting `replica`, and whether it would get that far."""
    return _tightest_stage(replica)[0]


def request_cache_bytes(replica: Replica, tokens: float) -> float:
    """What one running request of `tokens` holds of `kv_cache_bytes`. Zero for an encoder."""
    return _tightest_stage(replica)[1].held_bytes(tokens)


def highest_safe_utilization(replica: Replica) -> float:
    """In whole percent, leaving outside the budget what serving may take. Zero where no log says."""
    if replica.gpu.mig or replica.nodes > 1 or replica.data_parallel > 1 or not replica.model.understood:
        return 0
    outside = max(_spare_bytes(replica, stage) for stage in stages(replica.model, replica.pipeline_parallel))
    return min(HIGHEST_UTILIZATION, floor(100 * (1 - outside / replica.gpu.memory_bytes)) / 100)


def _spare_bytes(replica: Replica, stage: Stage) -> float:
    serving = max(_LEAST_SPARE_BYTES, _SPARE_SHARE_OF_PEAK * overhead.activation_bytes(replica, stage))
    unseen = overhead.unbudgeted_bytes(replica, stage) + overhead.most_communication_bytes(replica)
    return max(unseen + serving, overhead.warmup_bytes(replica, stage))


@lru_cache(maxsize=4096)
def _tightest_stage(replica: Replica) -> tuple[Memory, CacheLayout]:
    each = (_stage_memory(replica, stage) for stage in stages(replica.model, replica.pipeline_parallel))
    return min(each, key=lambda pair: _slack(pair[0]))


def _slack(memory: Memory) -> tuple[bool, float, int]:
    return memory.outcome == "started", memory.max_concurrency, memory.kv_cache_bytes


def _stage_memory(replica: Replica, stage: Stage) -> tuple[Memory, CacheLayout]:
    engine, total = replica.engine, replica.gpu.memory_bytes
    budget = total * engine.gpu_memory_utilization
    weights = stage_weight_bytes(replica, stage)
    activation = overhead.activation_bytes(replica, stage)
    non_torch = overhead.non_torch_bytes(replica)
    graphs = overhead.cuda_graph_bytes(replica, stage)
    budgeted_graphs = graphs if engine.version >= overhead.COUNTS_CUDA_GRAPHS else 0
    kv_cache = budget - weights - activation - non_torch - budgeted_graphs

    layout = cache_layout(replica, stage)
    request = reserved_bytes(replica, layout)
    blocks = max(0, kv_cache // layout.block_bytes) if request else 0
    uncertainty = _uncertainty_bytes(replica, stage, weights, non_torch, activation + graphs)
    # Decode graphs address one state block for each sequence, so vLLM wants that many blocks.
    checked = layout.state_bytes and not engine.enforce_eager and engine.version >= _CHECKS_STATE_BLOCKS
    state_blocks = engine.max_num_seqs if checked else 0
    needed = max(request, state_blocks * layout.block_bytes) + uncertainty

    concurrency = blocks * layout.block_bytes / request if request else float(engine.max_num_seqs)
    tokens = blocks // layout.groups * layout.block_tokens
    if request and engine.version >= _LOGS_TOKENS_BY_CONCURRENCY:
        tokens = concurrency * engine.max_context

    outcome: StartUp = "started"
    if why_unsplittable(replica):
        outcome = "invalid_tp"
    elif kv_cache <= 0:
        outcome = "oom"
    elif kv_cache < needed:
        outcome = "kv_too_small"

    memory = Memory(
        total_bytes=total,
        budget_bytes=round(budget),
        weights_bytes=round(weights),
        activation_bytes=round(activation),
        non_torch_bytes=round(non_torch),
        cuda_graph_bytes=round(graphs),
        kv_cache_bytes=round(kv_cache),
        request_bytes=round(request),
        kv_cache_tokens=int(tokens),
        max_concurrency=concurrency,
        outcome=outcome,
        warmup_risk=overhead.warmup_bytes(replica, stage) > total - budget,
        uncertainty_bytes=round(uncertainty),
        extrapolations=_extrapolations(replica),
        needed_kv_cache_bytes=round(needed),
    )
    return memory, layout


def _is_measured_version(replica: Replica) -> bool:
    return any(first <= replica.engine.version[:2] <= last for first, last in _MEASURED_VERSIONS)


def _uncertainty_bytes(
    replica: Replica, stage: Stage, weights: float, non_torch: float, transient: float
) -> float:
    # Start-ups of quantized experts without expert parallelism have taken more than the formula gives.
    unsure_experts = replica.model.is_quantized and not replica.engine.expert_parallel
    return (
        _LEAST_DOUBT_BYTES
        + weights * (_WEIGHTS_DOUBT if replica.model.understood else _GUESSED_WEIGHTS_DOUBT)
        + max(non_torch, overhead.most_communication_bytes(replica)) * _NON_TORCH_DOUBT
        + (replica.nodes > 1) * _NETWORK_DOUBT_BYTES
        + unsure_experts * min(overhead.expert_workspace_bytes(replica, stage), _MOST_EXPERT_DOUBT_BYTES)
        + overhead.encoder_bytes(replica, stage) * _ENCODER_DOUBT
        + (0 if _is_measured_version(replica) else transient * _UNMEASURED_VERSION_DOUBT)
    )


def _extrapolations(replica: Replica) -> tuple[str, ...]:
    model, engine, gpu = replica.model, replica.engine, replica.gpu
    sparse = any(isinstance(g.attention, LatentAttention) and g.attention.top_k for g in model.groups)
    reasons = (
        (not _is_measured_version(replica), _UNMEASURED_VERSION),
        (not gpu.mig and gpu.name not in _MEASURED_GPUS, f"no start-up was measured on the {gpu.name}"),
        (gpu.mig is not None, UNMEASURED_MIG),
        (replica.nodes > 1, UNMEASURED_NODES),
        (not model.understood, "the architecture is unknown, so the sizes in the spec are used unchecked"),
        (model.task != "generate", "no start-up of an embedding or scoring model was measured"),
        (
            any(g.recurrent and g.recurrent.kind != "delta" for g in model.groups),
            "no Mamba start-up was measured",
        ),
        (sparse, "no start-up with sparse attention was measured"),
        (replica.data_parallel > 1, "no start-up with data-parallel attention was measured"),
        (engine.context_parallel > 1, "no start-up with decode context parallelism was measured"),
        *((True, f"no start-up with --{name} was measured") for name in engine.unmeasured_flags),
        (engine.lora is not None, "no start-up with LoRA was measured"),
        (engine.speculation is not None, "no start-up with speculative decoding was measured"),
    )
    return tuple(reason for applies, reason in reasons if applies)
