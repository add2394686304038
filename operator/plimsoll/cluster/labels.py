"""What node labels say of a node's GPU, pool and capacity type."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from plimsoll.cluster.dra.request import PRODUCT_FIELD
from plimsoll.sizing.hardware.gpus import GPU, GPUS, known_gpu

PRODUCT_LABEL = "nvidia.com/gpu.product"
# As GPU Feature Discovery spells them.
PRODUCT_NAMES = {
    "H100-SXM": "NVIDIA-H100-80GB-HBM3",
    "H100-PCIe": "NVIDIA-H100-PCIe",
    "H100-NVL": "NVIDIA-H100-NVL",
    "H200-SXM": "NVIDIA-H200",
    "H200-NVL": "NVIDIA-H200-NVL",
    "B200": "NVIDIA-B200",
    "A100-80GB": "NVIDIA-A100-SXM4-80GB",
    "A100-80GB-PCIe": "NVIDIA-A100-80GB-PCIe",
    "A100-40GB": "NVIDIA-A100-SXM4-40GB",
    "L40S": "NVIDIA-L40S",
    "L4": "NVIDIA-L4",
}
_INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
_INSTANCE_TYPES = {
    r"p5\..*|a3-(high|mega|edge)gpu-.*|Standard_ND96isr_H100_v5": "H100-SXM",
    r"Standard_NC\d+adi?s_H100_v5": "H100-NVL",
    r"p5en?\..*|a3-ultragpu-.*|Standard_ND96isr_H200_v5": "H200-SXM",
    r"p6-b200\..*|a4-highgpu-.*": "B200",
    r"p4de\..*|a2-ultragpu-.*|Standard_ND96amsr_A100_v4": "A100-80GB",
    r"Standard_NC\d+ads_A100_v4": "A100-80GB-PCIe",
    r"p4d\..*|a2-highgpu-.*": "A100-40GB",
    r"gr?6\..*|g2-standard-.*": "L4",
    r"g6e\..*": "L40S",
}
_FRACTIONAL_INSTANCE_TYPES = ("g6f.", "gr6f.")  # a slice of an L4, under the name of a whole one
# The clouds' labels come first: a node has them from birth, and node autoscalers know them.
_GPU_LABELS = (
    "cloud.google.com/gke-accelerator",
    _INSTANCE_TYPE_LABEL,
    "karpenter.k8s.aws/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
    "k8s.amazonaws.com/accelerator",
    PRODUCT_LABEL,
    PRODUCT_FIELD,
)
_POOL_LABELS = (
    "cloud.google.com/gke-nodepool",
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
)
_SPOT_VALUES = {
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
AKS_SPOT_TAINT_KEY = "kubernetes.azure.com/scalesetpriority"


@dataclass(frozen=True, slots=True)
class NodeIdentity:
    """The pool that a node would form, and the labels that select it."""

    pool_name: str
    gpu: GPU
    spot: bool
    selector: dict[str, str]


def _gpu_named(label: str, value: str) -> GPU | None:
    if label != _INSTANCE_TYPE_LABEL:
        return known_gpu(value.partition("-MIG-")[0])
    return next(
        (GPUS[name] for pattern, name in _INSTANCE_TYPES.items() if re.fullmatch(pattern, value)), None
    )


def _is_spot(labels: Mapping[str, str]) -> bool:
    """Whether the cloud may take the node away."""
    return any(labels.get(label) == value for label, value in _SPOT_VALUES.items())


def identify(labels: Mapping[str, str]) -> NodeIdentity | None:
    """None when no label names a GPU in the catalogue."""
    named = {label: gpu for label in _GPU_LABELS if (gpu := _gpu_named(label, labels.get(label, "")))}
    # The driver's own word wins, also when it names a GPU that we do not know.
    drivers = next((label for label in (PRODUCT_FIELD, PRODUCT_LABEL) if label in labels), None)
    gpu = named.get(drivers) if drivers else next(iter(named.values()), None)
    if gpu is None or labels.get(_INSTANCE_TYPE_LABEL, "").startswith(_FRACTIONAL_INSTANCE_TYPES):
        return None
    gpu_label = next(label for label, each in named.items() if each == gpu)
    pool_label = next((label for label in _POOL_LABELS if label in labels), None)
    selector = {
        label: labels[label]
        for label in (pool_label, gpu_label, *_SPOT_VALUES)
        if label and label in labels and label != PRODUCT_FIELD
    }
    pool_name = labels[pool_label] if pool_label else gpu.name.lower().removesuffix("-sxm")
    if not pool_label and (profile := labels[gpu_label].partition("-MIG-")[2]):
        pool_name += f"-mig-{profile}"
    return NodeIdentity(pool_name, gpu, _is_spot(labels), selector)
