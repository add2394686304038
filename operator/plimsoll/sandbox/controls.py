"""The labels and annotations that steer the simulation."""

import logging
import math

from plimsoll.api.base import Object

SIMULATED_LABEL = "sandbox.plimsoll.dev/simulated"  # on a Node: the stand-in kubelet runs its pods
DCGM_SWITCH_LABEL = "nvidia.com/gpu.deploy.dcgm-exporter"  # on a Node, as for the GPU Operator

# On a pod, or on a Node for all its pods.
LOAD_SECONDS = "sandbox.plimsoll.dev/load-seconds"
DRAIN_SECONDS = "sandbox.plimsoll.dev/drain-seconds"
ERROR_PERCENT = "sandbox.plimsoll.dev/error-percent"
FAIL = "sandbox.plimsoll.dev/fail"
TIME_FACTOR = "sandbox.plimsoll.dev/time-factor"  # or on the InferenceDeployment

# On a pod, in a sandbox that has the real vLLM.
ENGINE = "sandbox.plimsoll.dev/engine"
KV_CACHE_BYTES = "sandbox.plimsoll.dev/kv-cache-bytes"

# On a Node.
DRA_GPUS = "sandbox.plimsoll.dev/dra-gpus"  # such as H100-SXM=8: what its ResourceSlice is to offer
GPU_FAULT = "sandbox.plimsoll.dev/gpu-fault"
GPU_MODEL = "sandbox.plimsoll.dev/gpu-model"

LOAD_FACTOR = "sandbox.plimsoll.dev/load-factor"  # on an InferenceDeployment

DCGM_NAMESPACE = "gpu-operator"
DCGM_APP = "nvidia-dcgm-exporter"

_logger = logging.getLogger(__name__)


def annotation(name: str, *objects: Object) -> str | None:
    """The annotation's value on the first object that has it."""
    values = ((item["metadata"].get("annotations") or {}).get(name) for item in objects)
    return next((value for value in values if value is not None), None)


def number(name: str, default: float, *objects: Object) -> float:
    """An annotation that holds a number of 0 or more. Anything else is logged, and the default used."""
    text = annotation(name, *objects)
    if text is None:
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isfinite(value) and value >= 0:
        return value
    _logger.warning("%s is %r, not a number of 0 or more: using %g", name, text, default)
    return default
