"""Nodes and pods, cut down to the fields that planning uses."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from sys import intern

from plimsoll.api.base import Object
from plimsoll.api.names import DEPLOYMENT_LABEL, DRA_RESOURCE, GPU_RESOURCE, PLACEHOLDER_LABEL, SHAPE_LABEL
from plimsoll.cluster.charges import Charge, charge_of
from plimsoll.cluster.dra.request import PRODUCT_FIELD
from plimsoll.cluster.labels import PRODUCT_LABEL
from plimsoll.cluster.needs import (
    NODE_NAME_FIELD,
    Constraints,
    Resources,
    Taint,
    amounts,
    constraints_of,
    is_gpu_resource,
    requests_of,
)
from plimsoll.cluster.slices import PROFILE_FIELD, Slice, offered_slices, single_slice

DRIVER_LABEL = "nvidia.com/cuda.driver-version.major"
SHARING_LABEL = "nvidia.com/gpu.sharing-strategy"
_OLD_DRIVER_LABEL = "nvidia.com/cuda.driver.major"
_LEAVING_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
# Put on a new node by Kubernetes, autoscalers, and network and storage drivers, until it is set up.
_START_UP_TAINT = re.compile(
    r"not-ready|uninitialized|unregistered|network-unavailable|^(startup|ignore)-taint\."
)
_LACK_OF_ROOM = ("Insufficient ", "Too many pods", "cannot allocate all claims")
_UNLIMITED = 2**62

Owner = tuple[str, str]  # a namespace, and the value of our deployment label


class NodeProblem(Enum):
    """The gravest first."""

    DELETING = auto()
    CORDONED = auto()
    SHARES_GPUS = auto()
    NOT_READY = auto()
    NO_GPUS = auto()


@dataclass(frozen=True, slots=True)
class Node:
    """A node. `problem` says why it takes no new pods, whatever they tolerate."""

    name: str
    labels: Mapping[str, str]
    allocatable: Resources
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    problem: NodeProblem | None = None
    uid: str = ""
    slices: Mapping[Slice, int] = field(default_factory=dict)
    has_device_plugin: bool = False  # even if none of its GPUs is healthy just now

    @property
    def gpu_resource(self) -> str:
        """The name under which it offers whole GPUs."""
        return DRA_RESOURCE if PRODUCT_FIELD in self.labels else GPU_RESOURCE

    @property
    def gpus(self) -> int:
        """Whole GPUs on offer."""
        return 0 if PROFILE_FIELD in self.labels else self.allocatable.get(self.gpu_resource, 0)

    @property
    def has_gpus(self) -> bool:
        """Whole or in slices."""
        return bool(self.gpus or self.slices)

    def offers(self, wanted: Slice | None) -> int:
        """Its slices of that kind or, for None, its whole GPUs."""
        if wanted is None:
            return self.gpus
        return sum(count for each, count in self.slices.items() if each.kind == wanted.kind)

    @property
    def shares_gpus(self) -> bool:
        """Whether it offers each GPU several times over."""
        return _shares_gpus(self.labels)

    @property
    def reports_disk(self) -> bool:
        """A kubelet without local storage isolation does not, nor do most fake nodes."""
        return self.allocatable.get("ephemeral-storage") != _UNLIMITED

    @property
    def driver_major(self) -> int | None:
        """The NVIDIA driver's branch, where it is labelled."""
        text = self.labels.get(DRIVER_LABEL, "")
        return int(text) if text.isdecimal() else None

    @property
    def is_starting(self) -> bool:
        """Whether it looks as a new node does before it takes GPU pods."""
        if self.problem is None:
            return any(_START_UP_TAINT.search(taint.key) for taint in self.taints)
        return self.is_unwell

    @property
    def is_unwell(self) -> bool:
        """Whether its problem is one that may pass by itself."""
        return self.problem in (NodeProblem.NOT_READY, NodeProblem.NO_GPUS)

    @property
    def is_draining(self) -> bool:
        """Whether its pods are likely to be evicted. A refused eviction leaves no other trace."""
        return self.problem in (NodeProblem.DELETING, NodeProblem.CORDONED)


def node_from_object(node: Object) -> Node:
    """Reads a Node. One written by hand may leave out its conditions and all but its GPUs."""
    metadata, spec, status = (node.get(key) or {} for key in ("metadata", "spec", "status"))
    labels = {intern(key): intern(str(value)) for key, value in (metadata.get("labels") or {}).items()}
    labels[NODE_NAME_FIELD] = metadata["name"]
    if _OLD_DRIVER_LABEL in labels:
        labels.setdefault(DRIVER_LABEL, labels[_OLD_DRIVER_LABEL])
    if single := single_slice(labels):
        labels[PROFILE_FIELD] = single.profile
    unstated = dict.fromkeys(("cpu", "memory", "ephemeral-storage", "pods"), _UNLIMITED)
    allocatable = unstated | amounts(status.get("allocatable") or status.get("capacity"))
    taints = tuple(
        Taint(taint["key"], taint.get("value", ""), taint["effect"])
        for taint in spec.get("taints") or ()
        if taint["effect"] != "PreferNoSchedule"
    )
    ready = all(
        each["status"] == "True" for each in status.get("conditions") or () if each["type"] == "Ready"
    )
    slices = offered_slices(labels, allocatable)
    problems = {
        NodeProblem.DELETING: "deletionTimestamp" in metadata
        or any(taint.key in _LEAVING_TAINTS for taint in taints),
        NodeProblem.CORDONED: spec.get("unschedulable"),
        NodeProblem.SHARES_GPUS: _shares_gpus(labels),
        NodeProblem.NOT_READY: not ready,
        NodeProblem.NO_GPUS: not (allocatable.get(GPU_RESOURCE) or slices),
    }
    problem = next((each for each, present in problems.items() if present), None)
    uid = metadata.get("uid", "")
    stated = (*amounts(status.get("capacity")).items(), *allocatable.items())
    has_plugin = any(count and is_gpu_resource(name) for name, count in stated)
    return Node(metadata["name"], labels, allocatable, taints, ready, problem, uid, slices, has_plugin)


def _shares_gpus(labels: Mapping[str, str]) -> bool:
    return (
        labels.get(PRODUCT_LABEL, "").endswith("-SHARED")
        or labels.get("nvidia.com/gpu.replicas", "1") not in ("0", "1")
        or labels.get(SHARING_LABEL, "none") != "none"
        or "cloud.google.com/gke-gpu-sharing-strategy" in labels
    )


@dataclass(frozen=True, slots=True)
class Pod:
    """Any pod that holds resources or quota."""

    uid: str
    node: str | None
    resources: Resources
    terminating: bool = False
    owner: Owner | None = None  # set on our own pods, with their workload
    workload_id: str = ""
    constraints: Constraints | None = None  # set on others' pods while they wait
    rank: tuple[int, str] = (0, "")  # sorts by priority, then age
    is_refused: bool = False  # the scheduler has tried it
    charge: Charge | None = None

    @property
    def uses_gpus(self) -> bool:
        """Whether it holds or wants GPUs or slices."""
        return any(map(is_gpu_resource, self.resources))


def scheduler_refusal(pod: Object) -> str | None:
    """What the scheduler said of a pod that it could not place."""
    conditions = (pod.get("status") or {}).get("conditions") or ()
    return next(
        (each.get("message", "") for each in conditions if each.get("reason") == "Unschedulable"), None
    )


def is_for_room(refusal: str | None) -> bool:
    """Whether the scheduler refused some node for want of GPUs, CPU or memory."""
    return any(words in (refusal or "") for words in _LACK_OF_ROOM)


def pod_uid(pod: Object) -> str:
    """One written by hand has only a name."""
    metadata = pod["metadata"]
    return str(metadata.get("uid") or f"{metadata.get('namespace')}/{metadata['name']}")


def pod_from_object(pod: Object, *, has_claims: bool = False) -> Pod | None:
    """Reads a Pod; None for one that neither holds nor waits for anything that we plan with.

    With `has_claims`, it may wait for GPUs that its spec does not show.
    """
    metadata, spec = pod["metadata"], pod.get("spec") or {}
    if (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed"):
        return None
    uid = pod_uid(pod)
    node, resources, terminating = spec.get("nodeName"), requests_of(spec), "deletionTimestamp" in metadata
    labels = metadata.get("labels") or {}
    if PLACEHOLDER_LABEL in labels:
        return None  # the replica that it stands for is booked already
    charge = charge_of(metadata.get("namespace", "default"), spec)
    if DEPLOYMENT_LABEL in labels and SHAPE_LABEL in labels:
        owner = (metadata.get("namespace", "default"), labels[DEPLOYMENT_LABEL])
        return Pod(uid, node, resources, terminating, owner, labels[SHAPE_LABEL], charge=charge)
    if node:
        return Pod(uid, intern(node), resources, terminating, charge=charge)
    if terminating or spec.get("schedulingGates") or not (has_claims or any(map(is_gpu_resource, resources))):
        return Pod(uid, None, {}, terminating, charge=charge)
    if (refusal := scheduler_refusal(pod)) and not is_for_room(refusal):
        return Pod(uid, None, {}, charge=charge)  # no number of free GPUs would place it
    rank = (-spec.get("priority", 0), metadata.get("creationTimestamp", ""))
    return Pod(
        uid,
        None,
        resources,
        constraints=constraints_of(spec),
        rank=rank,
        is_refused=refusal is not None,
        charge=charge,
    )
