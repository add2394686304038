"""Which of DCGM's GPUs and MIG instances are a replica's, and what they are."""

import re
from collections.abc import Sequence
from functools import lru_cache

from plimsoll.headroom.fleet import ServingPod
from plimsoll.headroom.readings import GPUReading
from plimsoll.sizing.hardware.gpus import GPU, known_gpu, mig_slices

_PROFILE = re.compile(r"(\d{1,2})g\.(\d{1,4})gb")
# Tools may round an instance's memory differently. Two profiles of one width differ about twofold.
_SAME_MEMORY_FACTOR = 1.25


def gpus_of(namespace: str, pod: ServingPod, member: str, node: Sequence[GPUReading]) -> Sequence[GPUReading]:
    """Those of a node's GPUs that `member` holds: the pod itself, or one of its workers."""
    # An exporter that names no pods is no obstacle to a pod that has the whole node.
    if len(node) == pod.gpus_per_member and not any(gpu.pod for gpu in node):
        # A parent's figures are of all its instances.
        return [gpu for gpu in node if gpu.mig_instance or not pod.replica.gpu.mig]
    held = [gpu for gpu in node if gpu.pod == member and gpu.namespace == namespace]
    return [gpu for gpu in held if gpu.mig_instance] or held


def tensor_group(pod: ServingPod, gpu: GPUReading, held: Sequence[GPUReading]) -> Sequence[GPUReading]:
    """Those of one member's GPUs that share layers with `gpu`. Empty when that cannot be told."""
    width = pod.replica.tensor_parallel
    if pod.gpus_per_member <= width:
        return held
    if len(held) != pod.gpus_per_member or not all((each.index or "").isdecimal() for each in held):
        return ()
    # vLLM gives each stage consecutive ranks, and ranks take the pod's GPUs in order.
    ranked = sorted(held, key=lambda each: int(each.index or 0))
    first = ranked.index(gpu) // width * width
    return ranked[first : first + width]


def is_same_profile(reported: str, listed: str) -> bool:
    """Whether two names, such as `MIG 1g.10gb+me` and `1g.10gb`, mean the same share of a GPU."""
    one, other = _PROFILE.search(reported), _PROFILE.search(listed)
    if not one or not other:
        return False
    less, more = sorted((int(one[2]), int(other[2])))
    return one[1] == other[1] and more <= less * _SAME_MEMORY_FACTOR


@lru_cache(maxsize=256)
def known_slice(model_name: str, profile: str) -> GPU | None:
    """The slice that DCGM's `modelName` and `GPU_I_PROFILE` describe."""
    parent = known_gpu(model_name)
    slices = mig_slices(parent) if parent else {}
    return next((gpu for listed, gpu in slices.items() if is_same_profile(profile, listed)), None)
