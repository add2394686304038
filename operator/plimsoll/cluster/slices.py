"""MIG slices, as nodes offer them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from plimsoll.api.names import GPU_RESOURCE, MIG_RESOURCE_PREFIX
from plimsoll.cluster.labels import PRODUCT_LABEL
from plimsoll.cluster.needs import Requirement, Resources, Selector

GKE_PARTITION_LABEL = "cloud.google.com/gke-gpu-partition-size"
# Among a node's labels in the ledger alone: the profile that its nvidia.com/gpu stands for.
PROFILE_FIELD = "mig.profile"


class Slice(NamedTuple):
    """One kind of slice, and how a pod asks for it."""

    profile: str
    resource: str
    node_label: tuple[str, str] | None = None  # tells its nodes apart, where the resource does not

    @property
    def kind(self) -> tuple[str, str]:
        """Equal for slices that one pod could take, however their nodes are labelled."""
        return self.profile, self.resource


def unlabelled(wanted: Slice | None) -> Slice | None:
    """What wanted GPUs are counted under: one key for each kind of slice, and None for whole GPUs."""
    return wanted and wanted._replace(node_label=None)


def single_slice(labels: Mapping[str, str]) -> Slice | None:
    """What nvidia.com/gpu means on a node with the single strategy; None where it means whole GPUs."""
    if profile := labels.get(GKE_PARTITION_LABEL):
        return Slice(profile, GPU_RESOURCE, (GKE_PARTITION_LABEL, profile))
    if match := re.search(r"-MIG-(.+)$", product := labels.get(PRODUCT_LABEL, "")):
        return Slice(match[1], GPU_RESOURCE, (PRODUCT_LABEL, product))
    return None


def offered_slices(labels: Mapping[str, str], allocatable: Resources) -> dict[Slice, int]:
    """A node's slices. Time-sliced ones are left out, as their count says nothing of their memory."""
    offered = {
        Slice(name.removeprefix(MIG_RESOURCE_PREFIX), name): count
        for name, count in allocatable.items()
        if name.startswith(MIG_RESOURCE_PREFIX) and labels.get(f"{name}.replicas", "1") in ("0", "1")
    }
    if single := single_slice(labels):
        offered[single] = allocatable.get(GPU_RESOURCE, 0)
    return {each: count for each, count in offered.items() if count}


def meaning_selector(wanted: Slice | None) -> Selector:
    """Selects the nodes where the pod's GPU resource is the slice wanted or, for None, a whole GPU."""
    if wanted and wanted.resource == GPU_RESOURCE:
        return ((Requirement(PROFILE_FIELD, "In", (wanted.profile,)),),)
    return ((Requirement(PROFILE_FIELD, "DoesNotExist"),),)
