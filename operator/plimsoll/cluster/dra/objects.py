"""ResourceSlices, ResourceClaims and DeviceClasses, cut down to what they say of NVIDIA's GPUs."""

import re
from collections.abc import Iterator
from sys import intern
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.names import DRA_DRIVER
from plimsoll.cluster.dra.request import GPURequest, product_of
from plimsoll.sizing.hardware.gpus import known_gpu

DeviceId = tuple[str, str]  # the driver's pool, and the name in it
_POD_CLAIM_ANNOTATION = "resource.kubernetes.io/pod-claim-name"
_NOT_WHOLE = re.compile(r"""==\s*["'](mig|vfio)["']""")


class Device(NamedTuple):
    """A whole GPU, or something else that may take up a part of one."""

    name: str
    node: str
    product: str
    driver_major: str
    is_usable: bool  # whole, and without a taint
    counters: tuple[str, ...]  # a GPU that is partitioned on demand shares these with its parts


class ResourceSlice(NamedTuple):
    """Only the slices of a pool's highest generation count."""

    pool: str
    generation: int
    devices: tuple[Device, ...]


def slice_from_object(body: Object) -> ResourceSlice | None:
    """None for another driver's."""
    spec = body["spec"]
    if spec["driver"] != DRA_DRIVER:
        return None
    devices = (_device(each, spec.get("nodeName", "")) for each in spec.get("devices") or ())
    return ResourceSlice(
        intern(spec["pool"]["name"]),
        int(spec["pool"].get("generation", 0)),
        tuple(each for each in devices if each.node),
    )


def _device(device: Object, node: str) -> Device:
    attributes = device.get("attributes") or {}

    def text(name: str, kind: str = "string") -> str:
        return str((attributes.get(name) or attributes.get(f"{DRA_DRIVER}/{name}") or {}).get(kind, ""))

    is_tainted = any(each["effect"] in ("NoSchedule", "NoExecute") for each in device.get("taints") or ())
    return Device(
        intern(device["name"]),
        intern(device.get("nodeName") or node),
        intern(product_of(known_gpu(text("productName")))),
        intern(text("driverVersion", "version").partition(".")[0]),
        text("type") == "gpu" and not is_tainted,
        tuple(intern(each["counterSet"]) for each in device.get("consumesCounters") or ()),
    )


class ResourceClaim(NamedTuple):
    """What it holds or, until it is allocated, what it wants."""

    held: tuple[DeviceId, ...] = ()
    wanted: tuple[tuple[str, int | None], ...] = ()  # a DeviceClass and a count; None is all of a node's


def claim_from_object(body: Object) -> ResourceClaim | None:
    """None for one that takes no GPU, or none that a pod of ours does not account for."""
    status, metadata = body.get("status") or {}, body["metadata"]
    if (allocation := status.get("allocation")) is None:
        return ResourceClaim(wanted=tuple(_wanted(body["spec"])))
    held = tuple(
        (intern(each["pool"]), intern(each["device"]))
        for each in (allocation.get("devices") or {}).get("results") or ()
        if each["driver"] == DRA_DRIVER and not each.get("adminAccess")
    )
    own = GPURequest.named((metadata.get("annotations") or {}).get(_POD_CLAIM_ANNOTATION, ""))
    owners = {each["uid"] for each in metadata.get("ownerReferences") or ()}
    # Ours is counted with its pod, unless another pod has joined it and would keep the GPUs.
    if own and owners and all(each["uid"] in owners for each in status.get("reservedFor") or ()):
        held = held[own.gpus :]
    return ResourceClaim(held) if held else None


def _wanted(spec: Object) -> Iterator[tuple[str, int | None]]:
    for request in (spec.get("devices") or {}).get("requests") or ():
        first = request.get("exactly") or request["firstAvailable"][0]
        if not first.get("adminAccess"):  # which takes a device from nobody
            count = None if first.get("allocationMode") == "All" else int(first.get("count", 1))
            yield intern(first["deviceClassName"]), count


def selects_gpus(device_class: Object) -> bool:
    """A guess from the words of its CEL, which we do not evaluate."""
    selectors = device_class["spec"].get("selectors") or ()
    text = " ".join((each.get("cel") or {}).get("expression", "") for each in selectors)
    return DRA_DRIVER in text and not _NOT_WHOLE.search(text)


def claims_of(pod: Object) -> list[str]:
    """The names of the pod's ResourceClaims that exist so far."""
    made = (pod.get("status") or {}).get("resourceClaimStatuses") or ()
    listed = (*(pod.get("spec") or {}).get("resourceClaims", ()), *made)
    return [name for each in listed if (name := each.get("resourceClaimName"))]
