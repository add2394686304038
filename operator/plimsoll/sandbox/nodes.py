"""Simulated GPU nodes, labelled as GKE and GPU Feature Discovery label real ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from plimsoll.api.base import Object
from plimsoll.api.names import GPU_RESOURCE, MIG_RESOURCE_PREFIX
from plimsoll.cluster.labels import PRODUCT_LABEL, PRODUCT_NAMES
from plimsoll.errors import PlimsollError
from plimsoll.sandbox.controls import DCGM_SWITCH_LABEL, DRA_GPUS, SIMULATED_LABEL
from plimsoll.sandbox.devices import compute_slices, partition
from plimsoll.sizing.hardware.gpus import GPU, MIB, find_gpu, mig_slices

DRIVER_VERSION = "595.58.03"
POOL_LABEL = "cloud.google.com/gke-nodepool"

MigStrategy = Literal["mixed", "single"]


@dataclass(frozen=True, slots=True)
class Machine:
    """A cloud machine type, per GPU: its host resources scale with the GPU count."""

    pool: str
    family: str
    gpu_memory_mib: int  # as labelled, the driver's reserve included
    power_limit_watts: int
    cpus: int
    memory_gib: int
    disk_gib: int


_MACHINES = {
    "H100-SXM": Machine("h100", "hopper", 81_559, 700, 26, 234, 750),
    "H100-PCIe": Machine("h100-pcie", "hopper", 81_559, 350, 26, 200, 750),
    "H100-NVL": Machine("h100-nvl", "hopper", 95_830, 400, 40, 320, 750),
    "H200-SXM": Machine("h200", "hopper", 143_771, 700, 28, 369, 1500),
    "H200-NVL": Machine("h200-nvl", "hopper", 143_771, 600, 24, 256, 750),
    "B200": Machine("b200", "blackwell", 183_359, 1000, 28, 496, 1500),
    "A100-80GB": Machine("a100-80gb", "ampere", 81_920, 400, 12, 170, 375),
    "A100-80GB-PCIe": Machine("a100-80gb-pcie", "ampere", 81_920, 300, 24, 220, 750),
    "A100-40GB": Machine("a100-40gb", "ampere", 40_960, 400, 12, 85, 375),
    "L40S": Machine("l40s", "ada-lovelace", 46_068, 350, 24, 192, 750),
    "L4": Machine("l4", "ada-lovelace", 23_034, 72, 12, 48, 375),
}


def machine_for(gpu: GPU) -> Machine:
    """The machine that simulated nodes with this GPU imitate."""
    if gpu.mig:
        raise PlimsollError(
            f"{gpu.name} is a slice: name the whole GPU, {gpu.mig.parent}, and then its slices"
        )
    return _MACHINES[gpu.name]


def simulated_node(
    gpu: str,
    index: int = 0,
    *,
    gpus: int = 8,
    pool: str | None = None,
    labels: Mapping[str, str] = {},
    mig: Mapping[str, int] = {},
    mig_strategy: MigStrategy = "mixed",
    dra: bool = False,
) -> Object:
    """A Ready Node named `sim-<pool>-<index>`. Nodes alternate between two zones.

    `mig` counts the slices of each profile on the whole node. With `dra` it has neither a device plugin
    nor the labels of GPU Feature Discovery, which comes with that.
    """
    model = find_gpu(gpu)
    machine = machine_for(model)
    mig_labels, offered = _sliced(model, gpus, mig, mig_strategy) if mig else ({}, {})
    pool = pool or machine.pool
    name = f"sim-{pool}-{index}"
    major, minor = str(model.compute_capability).split(".")
    driver_major, driver_minor, driver_revision = DRIVER_VERSION.split(".")
    node: Object = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {
                SIMULATED_LABEL: "true",
                POOL_LABEL: pool,
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/os": "linux",
                "kubernetes.io/hostname": name,
                "topology.kubernetes.io/region": "simulated",
                "topology.kubernetes.io/zone": f"simulated-{'ab'[index % 2]}",
                PRODUCT_LABEL: PRODUCT_NAMES[model.name],
                "nvidia.com/gpu.present": "true",
                "nvidia.com/gpu.count": str(gpus),
                "nvidia.com/gpu.memory": str(machine.gpu_memory_mib),
                "nvidia.com/gpu.family": machine.family,
                "nvidia.com/gpu.compute.major": major,
                "nvidia.com/gpu.compute.minor": minor,
                "nvidia.com/gpu.replicas": "1",
                "nvidia.com/gpu.sharing-strategy": "none",
                "nvidia.com/mig.strategy": "single",  # the GPU Operator's default, even on whole GPUs
                "nvidia.com/cuda.driver-version.full": DRIVER_VERSION,
                "nvidia.com/cuda.driver-version.major": driver_major,
                "nvidia.com/cuda.driver-version.minor": driver_minor,
                "nvidia.com/cuda.driver-version.revision": driver_revision,
                "nvidia.com/cuda.driver.major": driver_major,
                "nvidia.com/cuda.driver.minor": driver_minor,
                "nvidia.com/cuda.driver.rev": driver_revision,
                DCGM_SWITCH_LABEL: "true",
                **mig_labels,
                **labels,
            },
        },
        "spec": {"taints": [{"key": GPU_RESOURCE, "value": "present", "effect": "NoSchedule"}]},
        "status": _node_status(machine, gpus, offered),
    }
    if dra:
        if mig:
            raise PlimsollError("a simulated DRA node has only whole GPUs: leave out the slices, or dra")
        kept, metadata = (DCGM_SWITCH_LABEL, *labels), node["metadata"]
        metadata["labels"] = {
            key: value for key, value in metadata["labels"].items() if key in kept or "nvidia.com/" not in key
        }
        metadata["annotations"] = {DRA_GPUS: f"{model.name}={gpus}"}
        del node["status"]["capacity"][GPU_RESOURCE], node["status"]["allocatable"][GPU_RESOURCE]
    return node


def _sliced(
    gpu: GPU, gpus: int, slices: Mapping[str, int], strategy: MigStrategy
) -> tuple[dict[str, str], dict[str, int]]:
    """The labels and resources that GPU Feature Discovery and the device plugin change under MIG."""
    cut = len(partition(gpu, slices))
    if not 0 < cut <= gpus or not all(slices.values()):
        asked = " and ".join(f"{count} of {profile}" for profile, count in slices.items())
        raise PlimsollError(
            f"cannot cut {gpus} {gpu.name} into {asked}: ask for 1 or more, and only what fits"
        )
    if strategy == "single" and (len(slices) > 1 or cut < gpus):
        raise PlimsollError("the single MIG strategy needs one profile, on every GPU of the node: use mixed")
    labels = {"nvidia.com/mig.capable": "true", "nvidia.com/mig.strategy": strategy}
    offered = {GPU_RESOURCE: gpus - cut}
    if strategy == "mixed" and cut == gpus:
        labels[f"{GPU_RESOURCE}.replicas"] = "0"
    for profile, count in slices.items():
        resource = GPU_RESOURCE if strategy == "single" else MIG_RESOURCE_PREFIX + profile
        offered[resource] = count
        facts = {
            "product": f"{PRODUCT_NAMES[gpu.name]}-MIG-{profile}",
            "count": count,
            "memory": mig_slices(gpu)[profile].memory_bytes // MIB,
            "replicas": 1,
            "sharing-strategy": "none",
            "slices.gi": compute_slices(profile),
            "slices.ci": compute_slices(profile),
        }
        labels |= {f"{resource}.{name}": str(value) for name, value in facts.items()}
    return labels, offered


def _node_status(machine: Machine, gpus: int, offered: Mapping[str, int] = {}) -> Object:
    """What a kubelet reports as it registers. `offered` adds resources, or overrides the GPUs'."""

    def resources(cpu_share: float, memory_share: float, disk_share: float) -> Object:
        return {
            "cpu": f"{round(machine.cpus * gpus * 1000 * cpu_share)}m",
            "memory": f"{round(machine.memory_gib * gpus * 2**20 * memory_share)}Ki",
            "ephemeral-storage": str(round(machine.disk_gib * gpus * 2**30 * disk_share)),
            "pods": "110",
            GPU_RESOURCE: str(gpus),
            **{resource: str(count) for resource, count in offered.items()},
        }

    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "the node is simulated"}
    return {
        "capacity": resources(1, 1, 1),
        "allocatable": resources(0.995, 0.97, 0.9),  # less the system's reserve and the eviction thresholds
        "conditions": [ready],
        "nodeInfo": {"kubeletVersion": "simulated", "operatingSystem": "linux", "architecture": "amd64"},
    }
