"""How much of a replica's GPUs is in use, by DCGM's counters. A replica waits for its worst GPU."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from plimsoll.headroom import missing
from plimsoll.headroom.devices import gpus_of
from plimsoll.headroom.fleet import ServingPod, Worker
from plimsoll.headroom.readings import GPUReading
from plimsoll.headroom.report import Bottleneck, Missing, Resource
from plimsoll.sizing.hardware.gpus import GPU

# What each counter reads when its resource is the limit: none reaches its nominal peak.
DRAM_ACTIVE_CEILING = 0.8  # DCGM's documentation
TENSOR_ACTIVE_CEILING = 0.8  # large BF16 matrix products on Hopper reach 0.8 of peak FLOPs
LINK_CEILING = 0.6  # large all-reduces move 0.5 to 0.75 of a link's peak

_PCIE_4_BYTES_PER_SECOND = 64e9  # 16 lanes, both directions summed; Hopper and later have twice that
_MOST_OVER_SLICE = 1.25  # an instance that shows more memory than this shows its parent's


@dataclass(frozen=True, slots=True)
class Hardware:
    """`busy` is the use of each resource that takes time, as a share of what it can really reach.

    In a pipeline it is of the stage's own turn, and passes 1 where turns overlap. `ratios` are of all time.
    """

    busy: dict[Bottleneck, float] = field(default_factory=dict)
    ratios: dict[Resource, float] = field(default_factory=dict)
    gaps: tuple[Missing, ...] = ()


def hardware(
    namespace: str, pod: ServingPod, nodes: Mapping[str, Sequence[GPUReading] | Missing]
) -> Hardware:
    """What is unknown on one of a group's nodes is unknown of the group, as its worst GPU may be there."""
    if sum(1 for each in pod.members if each.node) < pod.size > 1:
        return Hardware(gaps=(missing.incomplete_group(pod),))
    parts = [_of_member(namespace, pod, each, nodes.get(each.node or "")) for each in pod.members]
    # Stages wait for one another, and that is no slack which better software could use.
    stages = pod.replica.pipeline_parallel
    return Hardware(
        busy={
            name: stages * max(part.busy[name] for part in parts)
            for name in parts[0].busy
            if all(name in part.busy for part in parts)
        },
        ratios={
            name: min(part.ratios[name] for part in parts)
            for name in parts[0].ratios
            if all(name in part.ratios for part in parts)
        },
        gaps=tuple(gap for part in parts for gap in part.gaps),
    )


def _of_member(
    namespace: str, pod: ServingPod, member: Worker, node: Sequence[GPUReading] | Missing | None
) -> Hardware:
    """One pod's share of what its node's exporter said; `node` is None when there is no exporter."""
    if node is None:
        return Hardware(gaps=(missing.no_exporter(member),))
    if isinstance(node, Missing):
        return Hardware(gaps=(node,))
    if not (gpus := gpus_of(namespace, pod, member.name, node)):
        return Hardware(gaps=(missing.not_attributed(member),))

    busy: dict[Bottleneck, float] = {}
    ratios: dict[Resource, float] = {}
    absent = []
    if (dram := _highest(gpu.dram_active for gpu in gpus)) is None:
        absent.append("DCGM_FI_PROF_DRAM_ACTIVE")
    else:
        busy["memory_bandwidth"] = min(1.0, dram / DRAM_ACTIVE_CEILING)
        ratios["memory_bandwidth"] = 1 - busy["memory_bandwidth"]
    if (tensor := _highest(gpu.tensor_active for gpu in gpus)) is None:
        absent.append("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE")
    else:
        busy["compute"] = min(1.0, tensor / TENSOR_ACTIVE_CEILING)
        ratios["compute"] = 1 - busy["compute"]
    if (vram := _highest(_vram_used(gpu, pod.replica.gpu) for gpu in gpus)) is not None:
        ratios["vram"] = 1 - vram
    elif not any(gpu.mig_instance for gpu in gpus):  # some exporters have none for instances, listed or not
        absent.append("DCGM_FI_DEV_FB_USED and DCGM_FI_DEV_FB_FREE")
    if (link := _link_used(pod, gpus)) is not None:
        busy["interconnect"] = link
    return Hardware(busy, ratios, (missing.no_fields(member, absent),) if absent else ())


def _highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _vram_used(gpu: GPUReading, planned: GPU) -> float | None:
    # The driver's reserve is in neither figure, and is of no use to vLLM.
    used, free = gpu.vram_used_bytes, gpu.vram_free_bytes
    if used is None or free is None or used + free == 0:
        return None
    if planned.mig and used + free > _MOST_OVER_SLICE * planned.memory_bytes:
        return None
    return used / (used + free)


def _link_used(pod: ServingPod, gpus: Sequence[GPUReading]) -> float | None:
    """Of the links within a node. DCGM does not see the network between nodes."""
    replica = pod.replica
    if pod.gpus_per_member == 1:
        return None
    if peak := replica.gpu.nvlink_bytes_per_second:
        moved = _highest(gpu.nvlink_bytes_per_second for gpu in gpus)
    else:
        peak = _PCIE_4_BYTES_PER_SECOND * (2 if replica.gpu.compute_capability >= 9 else 1)
        moved = _highest(gpu.pcie_bytes_per_second for gpu in gpus)
    return None if moved is None else min(1.0, moved / (peak * LINK_CEILING))
