"""How near to a GPU's datasheet vLLM's kernels come.

The figures are statistics over NVIDIA's kernel measurements in aiconfigurator-core 0.12.0 (Apache-2.0).
Nothing here is fitted to serving runs; what is fitted is in constants.py.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from plimsoll.sizing.architecture.formats import Format
from plimsoll.sizing.hardware.gpus import GPU, GPUS


class Stream(NamedTuple):
    """A kernel that takes a floor, plus its bytes over a fraction of the peak bandwidth."""

    floor_seconds: float
    fraction: float


@dataclass(frozen=True, slots=True)
class Kernels:
    """One measured GPU. Fields that end in `_flops` are fractions of the peak for their precision."""

    compute_capability: float
    bandwidth_bytes_per_second: float
    gemm: Stream
    quantized_gemm_floor_seconds: float  # with the kernel that scales its input
    gemm_flops: float
    fp8_gemm_flops: float
    block_fp8_gemm_flops: float
    attention: Stream
    fp8_attention: Stream
    prefill_attention_flops: float
    widened_four_bit: float  # of the bandwidth. Unpacking is the limit, so faster memory gains little


def _us(microseconds: float, fraction: float) -> Stream:
    return Stream(microseconds * 1e-6, fraction)


# Not measured, so borrowed: the A100's 8- and 4-bit figures, and the L40S's floors. With a floor taken out,
# the L40S's fractions are 0.05 above its medians, as those of the other GPUs are.
# fmt: off
_A100 = Kernels(8.0, 2039e9, _us(5.5, .74), 5.5e-6, .88, .56, .56, _us(21, .74), _us(21, .74), .55, .74)
_L40S = Kernels(8.9, 864e9, _us(4.0, .85), 7.0e-6, .61, .48, .37, _us(13, .86), _us(16, .83), .49, .81)
_H100 = Kernels(9.0, 3350e9, _us(3.7, .87), 6.6e-6, .80, .56, .59, _us(12, .90), _us(16, .79), .59, .75)
_H200 = Kernels(9.0, 4800e9, _us(4.0, .85), 7.0e-6, .79, .63, .58, _us(13, .87), _us(16, .62), .58, .54)
_B200 = Kernels(10.0, 7700e9, _us(3.9, .85), 7.5e-6, .69, .45, .47, _us(9, .92), _us(10, .91), .51, .46)
# fmt: on


def kernels_for(gpu: GPU) -> Kernels:
    """The measured GPU of the nearest architecture and, within it, the nearest bandwidth."""
    if gpu.mig:
        whole = GPUS[gpu.mig.parent]
        kernels = kernels_for(whole)
        # Unpacking takes multiprocessors, of which some slices have a smaller share than of the bandwidth.
        bandwidth_share = gpu.bandwidth_bytes_per_second / whole.bandwidth_bytes_per_second
        unpacking = min(1.0, gpu.compute_share / bandwidth_share)
        return replace(kernels, widened_four_bit=kernels.widened_four_bit * unpacking)
    if gpu.compute_capability >= 12 or 8.0 < gpu.compute_capability < 9.0:
        return _L40S  # graphics chips, with GDDR memory and power-limited tensor cores
    return min(
        (_A100, _H100, _H200, _B200),
        key=lambda known: (
            abs(known.compute_capability - gpu.compute_capability),
            abs(math.log(known.bandwidth_bytes_per_second / gpu.bandwidth_bytes_per_second)),
        ),
    )


def is_pcie_card(gpu: GPU) -> bool:
    """Whether it has the chip of a measured SXM module, and little more than half of its power to run on."""
    listed = GPUS.get(gpu.mig.parent if gpu.mig else gpu.name, gpu)
    return gpu.compute_capability in (8.0, 9.0) and not listed.nvlink_bytes_per_second


def arithmetic_bits(gpu: GPU, stored: Format) -> int:
    """The width that a matrix is multiplied in. Without the hardware, weights are widened to BF16."""
    if stored.dtype in ("mxfp4", "nvfp4") and gpu.compute_capability >= 10 and gpu.fp8_flops:
        return 4 if stored.activation_bits == 4 else 8  # Blackwell multiplies FP4 weights by FP8 inputs too
    if stored.activation_bits == 8 and (gpu.fp8_flops or stored.dtype == "int8"):
        return 8
    return max(16, stored.activation_bits)


def peak_flops(gpu: GPU, bits: int) -> float:
    """The datasheet's rate for arithmetic of this width. FP32 does not use the tensor cores."""
    narrow = gpu.fp8_flops or 2 * gpu.bf16_flops
    return {4: 2 * narrow, 8: narrow, 16: gpu.bf16_flops, 32: gpu.bf16_flops / 15}[bits]


class AllReduce(NamedTuple):
    """One all-reduce over NVLink: its floor, its time for 1 MiB, and its rate for large tensors."""

    floor_seconds: float
    mebibyte_seconds: float
    bytes_per_second: float


# By compute capability: the NVLink bandwidth measured with, then µs, µs and GB/s at TP2, TP4 and TP8.
_ALL_REDUCES = {
    8.0: (600e9, ((4.9, 10.7, 162), (5.2, 18.3, 120), (5.8, 21.7, 103))),
    9.0: (900e9, ((4.4, 8.4, 226), (4.6, 12.5, 194), (4.8, 14.6, 198))),
    10.0: (1800e9, ((7.0, 13.1, 409), (7.1, 18.4, 320), (7.8, 17.2, 301))),
}


def nvlink_all_reduce(gpu: GPU, ranks: int) -> AllReduce | None:
    """The all-reduce among `ranks` GPUs, or None where they have no NVLink."""
    if not gpu.nvlink_bytes_per_second:
        return None
    measured_link, by_ranks = _ALL_REDUCES[min(_ALL_REDUCES, key=lambda c: abs(c - gpu.compute_capability))]
    floor, mebibyte, rate = by_ranks[0 if ranks <= 2 else 1 if ranks <= 4 else 2]
    faster = gpu.nvlink_bytes_per_second / measured_link
    return AllReduce(floor * 1e-6, (floor + (mebibyte - floor) / faster) * 1e-6, rate * 1e9 * faster)
