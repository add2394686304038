"""A simulated NVIDIA DRA driver: what it publishes, and the GPUs that it prepares for a container."""

import re
import uuid

from plimsoll.api.base import Object
from plimsoll.api.kinds import RESOURCE_CLAIM
from plimsoll.api.names import DRA_DRIVER, DRA_RESOURCE
from plimsoll.cluster.labels import PRODUCT_NAMES
from plimsoll.sandbox.devices import Device, devices_of, whole_gpu
from plimsoll.sandbox.nodes import DRIVER_VERSION, machine_for
from plimsoll.sandbox.patient_api import PatientApi


def driver_objects(node: Object) -> list[Object]:
    """The DeviceClass, and the Node's ResourceSlice. None if it has a device plugin instead."""
    gpu, name = whole_gpu(node), node["metadata"]["name"]
    indexes = [each.index for each in devices_of(node) if each.resource == DRA_RESOURCE]
    if not (gpu and indexes):
        return []
    attributes = {
        "type": {"string": "gpu"},
        "productName": {"string": PRODUCT_NAMES[gpu.name].replace("-", " ")},
        "driverVersion": {"version": ".".join(str(int(each)) for each in DRIVER_VERSION.split("."))},
        "cudaComputeCapability": {"version": f"{gpu.compute_capability}.0"},
    }
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": attributes
            | {"uuid": {"string": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{index}.{name}')}"}},
            "capacity": {"memory": {"value": f"{machine_for(gpu).gpu_memory_mib}Mi"}},
        }
        for index in indexes
    ]
    metadata: Object = {"name": f"{name}-{DRA_DRIVER}"}
    if uid := node["metadata"].get("uid"):
        metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}]
    whole_gpus = f"device.driver == '{DRA_DRIVER}' && device.attributes['{DRA_DRIVER}'].type == 'gpu'"
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    return [
        {
            "apiVersion": RESOURCE_CLAIM.api_version,
            "kind": "DeviceClass",
            "metadata": {"name": DRA_DRIVER},
            "spec": {"selectors": [{"cel": {"expression": whole_gpus}}]},
        },
        {
            "apiVersion": RESOURCE_CLAIM.api_version,
            "kind": "ResourceSlice",
            "metadata": metadata,
            "spec": {"driver": DRA_DRIVER, "nodeName": name, "pool": pool, "devices": devices},
        },
    ]


async def claimed_devices(api: PatientApi, pod: Object, container: Object) -> list[Device]:
    """The GPUs that the scheduler allocated to the claims which the container names."""
    used = {each["name"] for each in container.get("resources", {}).get("claims", ())}
    found = []
    for each in (*pod["spec"].get("resourceClaims", ()), *pod["status"].get("resourceClaimStatuses", ())):
        if each["name"] in used and (name := each.get("resourceClaimName")):
            claim = await api.get(RESOURCE_CLAIM.path(pod["metadata"]["namespace"], name))
            results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
            found += [
                Device(DRA_RESOURCE, int(match[1]))
                for result in results
                if result["driver"] == DRA_DRIVER and (match := re.fullmatch(r"gpu-(\d+)", result["device"]))
            ]
    return found
