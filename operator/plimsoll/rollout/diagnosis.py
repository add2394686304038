"""Why a pod does not run. Messages are our own words, so nothing secret in a log reaches status."""

import re
from dataclasses import dataclass

from plimsoll.api.names import DRA_DRIVER
from plimsoll.vllm.logs import Cause, cause_in
from plimsoll.workload.observed import EnginePod


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """`of_sizing` means that a larger shape would cure it."""

    reason: str
    message: str
    of_sizing: bool = False


_CUDA_OUT_OF_MEMORY = Diagnosis("CUDAOutOfMemory", "vLLM ran out of GPU memory", of_sizing=True)
_HOST_OUT_OF_MEMORY = Diagnosis(
    "HostOutOfMemory",
    "it was killed for using too much host memory: raise the vllm container's memory in podTemplate",
)
_UNKNOWN = Diagnosis(
    "Crashing", "vLLM keeps exiting, for a cause that we do not recognise: run kubectl logs --previous on it"
)
_NOT_STARTED = Diagnosis(
    "Crashing", "the runtime cannot start its container, so there is no log: run kubectl describe on it"
)
_START_FAILURES = ("StartError", "ContainerCannotRun")

_OF_CAUSE = {
    Cause.GPU_IN_USE: Diagnosis(
        "GPUInUse", "another process holds memory on its GPU: stop that process, or drain the node"
    ),
    Cause.ACCESS_DENIED: Diagnosis(
        "ModelAccessDenied",
        "the Hub refused the download: set model.tokenFrom to a Secret whose token may read the model",
    ),
    Cause.WEIGHTS_NOT_FOUND: Diagnosis(
        "WeightsNotFound", "vLLM found no model there: check model.id, model.revision and model.source"
    ),
    Cause.WEIGHTS_UNREADABLE: Diagnosis(
        "WeightsUnreadable",
        "vLLM cannot read the model's files: check that they are complete, and that user 2000 may read them",
    ),
    Cause.HUB_UNREACHABLE: Diagnosis(
        "WeightsNotFound",
        "vLLM cannot reach the Hub: allow the pod's egress, set a proxy in engine.env, or use model.source",
    ),
    Cause.CONTEXT_TOO_LONG: Diagnosis(
        "ContextTooLong",
        "the checkpoint has a shorter context than the config.json used for the plan: lower "
        "model.maxContext, or put the checkpoint's own config.json in model.configFrom",
    ),
    Cause.NO_GPU: Diagnosis(
        "NoGPU",
        "vLLM sees no GPU: check the node's NVIDIA driver and container toolkit, "
        "and whether the pool's podTemplate needs runtimeClassName: nvidia",
    ),
    Cause.BAD_API_KEY: Diagnosis(
        "BadAPIKey",
        "the key in endpoint.apiKeyFrom is empty, or has a space or line break around it: correct the Secret",
    ),
    Cause.NO_LORA: Diagnosis(
        "AdaptersUnsupported",
        "vLLM has no LoRA for this model: remove model.adapters, and merge them into it",
    ),
    Cause.REMOTE_CODE_NEEDED: Diagnosis(
        "RemoteCodeNeeded", "the model ships its own code: review it, then set model.trustRemoteCode"
    ),
    Cause.DRIVER_TOO_OLD: Diagnosis(
        "DriverTooOld", "the node's NVIDIA driver cannot run the image: upgrade it, or set engine.image"
    ),
    Cause.BAD_ARGUMENTS: Diagnosis(
        "BadArguments",
        "vLLM refused its arguments: check engine.args and engine.version against the image",
    ),
    Cause.SHARED_MEMORY_FULL: Diagnosis(
        "SharedMemoryFull", "/dev/shm is full: enlarge the volume named shm in podTemplate"
    ),
    Cause.DISK_FULL: Diagnosis(
        "DiskFull", "its disk is full: enlarge the model.cache claim, or the node's disk"
    ),
    Cause.KV_CACHE_TOO_SMALL: Diagnosis(
        "KVCacheTooSmall", "vLLM found too little memory for its KV cache", of_sizing=True
    ),
    Cause.CUDA_OUT_OF_MEMORY: _CUDA_OUT_OF_MEMORY,
}
_MISSING_CLAIM = re.compile(r'persistentvolumeclaim "([a-z0-9.-]+)" not found')
_IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def read_log(tail: str) -> Diagnosis:
    """The cause in the end of a crashed container's log."""
    return _OF_CAUSE[cause] if (cause := cause_in(tail)) else _UNKNOWN


def has_crashed(pod: EnginePod) -> bool:
    """Whether its previous log is worth reading."""
    return not pod.ready and not pod.terminating and pod.exit_reason not in (None, "OOMKilled")


def waits_for_claim(pod: EnginePod) -> bool:
    """Whether the scheduler refuses it for a volume claim that is missing or unbound, which no node cures."""
    message = pod.unschedulable or ""
    return bool(_MISSING_CLAIM.search(message)) or "unbound immediate PersistentVolumeClaims" in message


def _exit_cause(pod: EnginePod, from_log: Diagnosis | None) -> Diagnosis:
    if pod.exit_reason == "OOMKilled":
        return _HOST_OUT_OF_MEMORY
    # A container that never started has an empty log, and its cause in the termination message.
    cause = from_log if from_log and from_log != _UNKNOWN else read_log(pod.exit_message)
    return _NOT_STARTED if cause == _UNKNOWN and pod.exit_reason in _START_FAILURES else cause


def diagnose(pod: EnginePod, from_log: Diagnosis | None) -> Diagnosis | None:
    """What keeps the pod from running, if it is more than a slow start or one passing crash."""
    if pod.ready or pod.terminating:
        return None
    if claim := _MISSING_CLAIM.search(pod.unschedulable or ""):
        return Diagnosis(
            "MissingReference",
            f"there is no PersistentVolumeClaim {claim[1]}: "
            "create it, or correct model.cache or model.source",
        )
    if f"device class {DRA_DRIVER} does not exist" in (pod.unschedulable or ""):
        return Diagnosis(
            "MissingReference",
            f"there is no DeviceClass {DRA_DRIVER}: install NVIDIA's DRA driver with its GPUs enabled",
        )
    if pod.waiting_reason in _IMAGE_REASONS:
        return Diagnosis(
            "ImagePullFailed", "its image cannot be pulled: check engine.image and any pull secret"
        )
    if pod.waiting_reason == "CreateContainerConfigError":
        return Diagnosis(
            "MissingReference",
            f"{pod.waiting_message[:200]}: "
            "create it, or correct model.tokenFrom, endpoint.apiKeyFrom or engine.env",
        )
    if pod.exit_reason is None:
        return None
    cause = _exit_cause(pod, from_log)
    # One crash under load is no reason to pay for a larger shape for ever.
    repeats = pod.waiting_reason == "CrashLoopBackOff" or pod.restarts >= 2
    may_pass = cause in (_UNKNOWN, _NOT_STARTED, _CUDA_OUT_OF_MEMORY, _HOST_OUT_OF_MEMORY)
    return cause if repeats or not may_pass else None
