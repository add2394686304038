"""The GPUs we know, and the names they go by."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from types import MappingProxyType

from plimsoll.errors import PlimsollError

MIB = 2**20
GIB = 2**30


@dataclass(frozen=True, slots=True)
class Mig:
    """What makes a GPU a MIG slice of a larger one."""

    profile: str  # "1g.10gb"
    parent: str  # the whole GPU's name in GPUS
    price_share: float  # the larger of its shares of the compute slices and of the memory slices


@dataclass(frozen=True, slots=True)
class GPU:
    """Datasheet peaks (dense, without sparsity). Kernels reach a fraction of them."""

    name: str
    memory_bytes: int  # what CUDA sees: the label's figure less the driver's reserve
    bandwidth_bytes_per_second: float
    bf16_flops: float
    fp8_flops: float | None
    compute_capability: float
    nvlink_bytes_per_second: float | None  # both directions summed; None means PCIe
    reference_price_per_hour: float  # a placeholder for pools that state no price
    network_bytes_per_second: float | None = None  # a node's, in one direction; None means unstated
    mig: Mig | None = None

    @property
    def compute_share(self) -> float:
        """A slice's share of the whole GPU's multiprocessors; else 1."""
        return self.bf16_flops / GPUS[self.mig.parent].bf16_flops if self.mig else 1.0


# Bridged NVLink joins only two or four cards, and may not be fitted: those count as PCIe.
GPUS = {
    gpu.name: gpu
    for gpu in (
        GPU("H100-SXM", 81_081 * MIB, 3350e9, 989e12, 1978e12, 9.0, 900e9, 2.10),
        GPU("H100-PCIe", 81_008 * MIB, 2000e9, 756e12, 1513e12, 9.0, None, 1.90),
        GPU("H100-NVL", 95_320 * MIB, 3900e9, 835e12, 1670e12, 9.0, None, 2.20),
        GPU("H200-SXM", 143_166 * MIB, 4800e9, 989e12, 1978e12, 9.0, 900e9, 2.50),
        GPU("H200-NVL", 143_166 * MIB, 4800e9, 835e12, 1670e12, 9.0, None, 2.40),
        GPU("B200", 182_632 * MIB, 7700e9, 2250e12, 4500e12, 10.0, 1800e9, 4.50),
        GPU("A100-80GB", 81_152 * MIB, 2039e9, 312e12, None, 8.0, 600e9, 1.40),
        GPU("A100-80GB-PCIe", 81_152 * MIB, 1935e9, 312e12, None, 8.0, None, 1.30),
        GPU("A100-40GB", 40_442 * MIB, 1555e9, 312e12, None, 8.0, 600e9, 1.10),
        GPU("L40S", 45_460 * MIB, 864e9, 362e12, 733e12, 8.9, None, 1.00),
        GPU("L4", 22_564 * MIB, 300e9, 121e12, 242e12, 8.9, None, 0.50),
    )
}

# The profiles that every MIG GPU here has, as (compute slices of 7, memory slices of 8), smallest first.
_SLICES = ((1, 1), (1, 2), (2, 2), (3, 4), (4, 4), (7, 8))
# From NVIDIA's MIG User Guide and `nvidia-smi mig -lgip`; where drivers differ, the smaller figure.
# For 1, 2, 4 and 8 memory slices: the GB in the profile's name, and the GiB that CUDA sees.
_H100_MEMORY = {1: (10, 9.75), 2: (20, 19.62), 4: (40, 39.5), 8: (80, 79.25)}
_H100_NVL_MEMORY = {1: (12, 10.75), 2: (24, 21.62), 4: (47, 46.38), 8: (94, 93.0)}
_H200_MEMORY = {1: (18, 16.0), 2: (35, 32.25), 4: (71, 69.5), 8: (141, 139.5)}
_A100_80_MEMORY = {1: (10, 9.5), 2: (20, 19.5), 4: (40, 39.25), 8: (80, 78.75)}
_A100_40_MEMORY = {1: (5, 4.75), 2: (10, 9.62), 4: (20, 19.5), 8: (40, 39.25)}
# The multiprocessors of the whole GPU, and of each of _SLICES.
_HOPPER_SMS = (132, (16, 26, 32, 60, 64, 132))
_H100_PCIE_SMS = (114, (14, 14, 30, 46, 62, 114))
_A100_SMS = (108, (14, 14, 28, 42, 56, 98))
_MIG_TABLES = {
    "H100-SXM": (_H100_MEMORY, _HOPPER_SMS),
    "H100-PCIe": (_H100_MEMORY, _H100_PCIE_SMS),
    "H100-NVL": (_H100_NVL_MEMORY, _HOPPER_SMS),
    "H200-SXM": (_H200_MEMORY, _HOPPER_SMS),
    "H200-NVL": (_H200_MEMORY, _HOPPER_SMS),
    "A100-80GB": (_A100_80_MEMORY, _A100_SMS),
    "A100-80GB-PCIe": (_A100_80_MEMORY, _A100_SMS),
    "A100-40GB": (_A100_40_MEMORY, _A100_SMS),
}


@lru_cache(maxsize=256)
def mig_slices(gpu: GPU) -> Mapping[str, GPU]:
    """The slices that `gpu` can be cut into, by profile, smallest first. Empty if we know of none."""
    if gpu.name not in _MIG_TABLES or replace(gpu, network_bytes_per_second=None) != GPUS[gpu.name]:
        return MappingProxyType({})
    memories, (whole_sms, slice_sms) = _MIG_TABLES[gpu.name]
    found = {}
    for (compute, memory), sms in zip(_SLICES, slice_sms, strict=True):
        label_gb, visible_gib = memories[memory]
        mig = Mig(f"{compute}g.{label_gb}gb", gpu.name, max(compute / 7, memory / 8))
        found[mig.profile] = GPU(
            name=f"{gpu.name}-MIG-{mig.profile}",
            memory_bytes=min(round(visible_gib * 1024) * MIB, gpu.memory_bytes),
            bandwidth_bytes_per_second=gpu.bandwidth_bytes_per_second * memory / 8,
            bf16_flops=gpu.bf16_flops * sms / whole_sms,
            fp8_flops=gpu.fp8_flops and gpu.fp8_flops * sms / whole_sms,
            compute_capability=gpu.compute_capability,
            nvlink_bytes_per_second=None,
            reference_price_per_hour=gpu.reference_price_per_hour * mig.price_share,
            mig=mig,
        )
    return MappingProxyType(found)


# Driver product names, GKE accelerator values and short forms, as `_folded` leaves them.
_ALIASES = {
    "H100-SXM": ("h100", "h100sxm5", "h10080gb", "h10080gbhbm3", "h100mega80gb", "h100sxm580gb"),
    "H100-PCIe": ("h100pcie80gb",),
    "H200-SXM": ("h200", "h200sxm5", "h200141gb"),
    "A100-80GB": ("a100sxm480gb", "a100sxm80gb"),
    "A100-40GB": ("a100sxm440gb", "a100sxm40gb", "teslaa100"),
}


def _folded(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower()).removeprefix("nvidia")


_BY_FOLDED_NAME = {
    folded: gpu for gpu in GPUS.values() for folded in (_folded(gpu.name), *_ALIASES.get(gpu.name, ()))
}


def spellings(gpu: GPU) -> list[str]:
    """Its names in lower case, with only their letters and digits, and without NVIDIA in front."""
    return [folded for folded, each in _BY_FOLDED_NAME.items() if each == gpu]


def known_gpu(name: str) -> GPU | None:
    """The GPU or slice that `name` means in any usual spelling (`NVIDIA-H200`, `h100-mig-1g.10gb`)."""
    whole, is_slice, profile = _folded(name).partition("mig")
    gpu = _BY_FOLDED_NAME.get(whole)
    if not (gpu and is_slice):
        return gpu
    return next((each for key, each in mig_slices(gpu).items() if _folded(key) == profile), None)


def find_gpu(name: str) -> GPU:
    """Like `known_gpu`, but an unknown name is an error that lists the known ones."""
    if gpu := known_gpu(name):
        return gpu
    if whole := _BY_FOLDED_NAME.get(_folded(name).partition("mig")[0]):
        known = ", ".join(each.name for each in mig_slices(whole).values())
        fix = f"use one of {known}" if known else f"none is known for the {whole.name}, so use it whole"
        raise PlimsollError(f"unknown MIG slice {name!r}: {fix}")
    raise PlimsollError(
        f"unknown GPU {name!r}: use one of {', '.join(GPUS)}, or describe it in a GPUPool's gpuSpec"
    )
