"""Under DRA a pod gets its GPUs through a claim, which is made from a ResourceClaimTemplate."""

import json

from plimsoll.api.base import Object
from plimsoll.api.names import DRA_DRIVER, ENGINE_CONTAINER, GPU_RESOURCE
from plimsoll.cluster.dra.request import CLAIM_PREFIX, GPURequest
from plimsoll.sizing.hardware.gpus import known_gpu, spellings
from plimsoll.workload.containers import engine_container
from plimsoll.workload.merge import merged
from plimsoll.workload.names import service_name

_GPU = f'device.attributes["{DRA_DRIVER}"]'


def template_name(resource_name: str, request: GPURequest) -> str:
    """Another request is another template, as a template's spec cannot be changed."""
    return f"{service_name(resource_name)}.{request.claim_name.removeprefix(CLAIM_PREFIX)}"


def is_template_name(resource_name: str, name: str) -> bool:
    """Whether `template_name` could have given it."""
    request = GPURequest.named(CLAIM_PREFIX + name.partition(".")[2])
    return request is not None and name == template_name(resource_name, request)


def with_claim(template: Object, resource_name: str, request: GPURequest) -> Object:
    """The pod template, with a claim in place of the device plugin's resource."""
    pod_spec, name = template["spec"], request.claim_name
    engine = engine_container(pod_spec)
    resources = {
        "requests": {GPU_RESOURCE: None},
        "limits": {GPU_RESOURCE: None},
        "claims": [{"name": name}, *engine["resources"].get("claims", ())],
    }
    claim = {"name": name, "resourceClaimTemplateName": template_name(resource_name, request)}
    changes = {
        "containers": [{"name": ENGINE_CONTAINER, "resources": resources}],
        "resourceClaims": [claim, *pod_spec.get("resourceClaims", ())],
    }
    return merged(template, {"spec": changes})


def claim_spec(request: GPURequest) -> Object:
    """Whole GPUs of the model that was sized for, under a driver that runs the image."""
    tests = [f'{_GPU}.type == "gpu"']
    if gpu := known_gpu(request.product):
        folded = f'{_GPU}.productName.lowerAscii().replace(" ", "").replace("-", "")'
        names = [prefix + each for each in spellings(gpu) for prefix in ("nvidia", "")]
        tests.append(f"{folded} in {json.dumps(names)}")
    tests.append(
        f"(!has({_GPU}.driverVersion) || {_GPU}.driverVersion.major() >= {request.min_driver_major})"
    )
    exactly = {
        "deviceClassName": DRA_DRIVER,
        "allocationMode": "ExactCount",
        "count": request.gpus,
        "selectors": [{"cel": {"expression": " && ".join(tests)}}],
    }
    return {"devices": {"requests": [{"name": "gpus", "exactly": exactly}]}}
