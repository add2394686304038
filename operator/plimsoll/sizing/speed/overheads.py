"""What a step costs besides its bytes and FLOPs. This is where vLLM's releases differ most."""

from typing import NamedTuple

from plimsoll.sizing.architecture.formats import Format
from plimsoll.sizing.replica import ASYNC_PIPELINES_SINCE, Replica, Version
from plimsoll.sizing.speed.constants import Calibration
from plimsoll.sizing.speed.kernels import Kernels, arithmetic_bits
from plimsoll.sizing.speed.work import Routed, Work

_ASYNC_BY_DEFAULT_SINCE: Version = (0, 14, 0)
_UNSORTED_SAMPLING_SINCE: Version = (0, 17, 0)
# Overheads fell between these two measured releases. Those between get their share, and later ones no more.
_LEANER_AFTER, _LEANEST_SINCE = 19, 31
# Block-FP8 experts of more than this width went to DeepGEMM at any batch. Runs on 0.17 no longer show it.
_PADDED_EXPERTS_WIDTH = 512
_PADDED_EXPERTS_RELEASES: tuple[Version, Version] = ((0, 11, 1), (0, 17, 0))
_LORA_KERNELS = 2  # for each matrix: down to the adapter's rank, and up again


class Overheads(NamedTuple):
    """A replica's fixed costs."""

    is_async: bool
    floor_seconds: float  # of all kernels, at one token
    logit_passes: float
    host_exposed: float  # the share of the CPU's time that GPUs wait for, summed over the stages
    launch_seconds: float  # all layers' kernels, where no CUDA graph holds them
    scan_seconds: float  # launching what recurrent layers do with a prompt, which no graph ever holds
    speculation_seconds: float


def overheads_of(replica: Replica, work: Work, kernels: Kernels, fit: Calibration) -> Overheads:
    """The overheads of `replica`, whose model asks for `work`."""
    engine = replica.engine
    async_since = _ASYNC_BY_DEFAULT_SINCE if replica.pipeline_parallel == 1 else ASYNC_PIPELINES_SINCE
    is_async = engine.version >= async_since if engine.async_scheduling is None else engine.async_scheduling
    recency = _recency(engine.version)
    runner_scale = fit.recent_runner_scale**recency
    sorts = engine.version < _UNSORTED_SAMPLING_SINCE
    launch = fit.eager_layer_seconds if engine.enforce_eager else fit.launch_layer_seconds
    return Overheads(
        is_async,
        _floor_seconds(replica, work, kernels, fit) * fit.recent_floor_scale**recency,
        fit.sorting_logit_passes if sorts else fit.logit_passes * runner_scale,
        (fit.host_exposed * runner_scale if is_async else 1.0) * replica.pipeline_parallel,
        launch * replica.model.layers,
        fit.launch_scan_seconds * work.recurrent_layers * runner_scale,
        fit.speculation_seconds * runner_scale,
    )


def _recency(version: Version) -> float:
    major, minor, _ = version
    return 1.0 if major else min(1.0, max(0.0, (minor - _LEANER_AFTER) / (_LEANEST_SINCE - _LEANER_AFTER)))


def _floor_seconds(replica: Replica, work: Work, kernels: Kernels, fit: Calibration) -> float:
    attention = kernels.fp8_attention if replica.kv_dtype == "fp8" else kernels.attention
    mixers = work.recurrent_layers + sum(context.layers for context in work.contexts)
    matrices = (*work.dense, *(each.weights for each in work.routed))
    chained = (
        replica.model.layers * fit.layer_seconds
        + mixers * attention.floor_seconds
        + sum(each.kernels * _matrix_seconds(replica, each.format, kernels, fit) for each in matrices)
    )
    return (
        chained * (fit.blackwell_floor_scale if kernels.compute_capability >= 10 else 1.0)
        + sum(each.layers * _routing_seconds(replica, each, fit) for each in work.routed)
        + sum(context.layers for context in work.contexts if context.chunk) * fit.chunked_attention_seconds
    )


def _matrix_seconds(replica: Replica, stored: Format, kernels: Kernels, fit: Calibration) -> float:
    floor = kernels.gemm.floor_seconds if stored.bits >= 16 else kernels.quantized_gemm_floor_seconds
    if _is_block_fp8(replica, stored):
        floor += fit.block_quantize_seconds
    return floor + (_LORA_KERNELS * kernels.gemm.floor_seconds if replica.engine.lora else 0.0)


def _routing_seconds(replica: Replica, routed: Routed, fit: Calibration) -> float:
    stored = routed.weights.format
    if stored.dtype in ("mxfp4", "nvfp4"):
        return fit.fused_routing_seconds
    since, until = _PADDED_EXPERTS_RELEASES
    if _is_block_fp8(replica, stored) and since <= replica.engine.version < until:
        hidden, whole = replica.model.hidden_size, replica.engine.expert_parallel
        down = routed.experts.matrices(hidden, replica.expert_gpus, whole)[1]
        if down.inputs > _PADDED_EXPERTS_WIDTH:
            return fit.routing_seconds + down.copies * fit.padded_expert_seconds
    return fit.routing_seconds


def _is_block_fp8(replica: Replica, stored: Format) -> bool:
    return bool(stored.block) and arithmetic_bits(replica.gpu, stored) == 8
