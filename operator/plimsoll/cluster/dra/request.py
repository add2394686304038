"""What a pod of ours asks of NVIDIA's DRA driver."""

import re
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.sizing.hardware.gpus import GPU, GPUS

# Among a node's labels in the ledger alone: the GPU that its ResourceSlices offer, as `product_of` names it.
PRODUCT_FIELD = "dra.product"
ANY_PRODUCT = "any"
CLAIM_PREFIX = "plimsoll-"
_CLAIM_NAME = re.compile(CLAIM_PREFIX + r"(\d{1,3})x-([a-z0-9-]+)-r(\d{1,4})")


def product_of(gpu: GPU | None) -> str:
    """A catalogue GPU's name, fit for an object's. Any other is known by its nodes' labels alone."""
    return gpu.name.lower() if gpu and gpu.name in GPUS else ANY_PRODUCT


class GPURequest(NamedTuple):
    """The name of the pod's claim spells it out, so that a pod or a workload can be read by itself."""

    gpus: int
    product: str
    min_driver_major: int

    @property
    def claim_name(self) -> str:
        """Within the pod, such as plimsoll-4x-h100-sxm-r580."""
        return f"{CLAIM_PREFIX}{self.gpus}x-{self.product}-r{self.min_driver_major}"

    @classmethod
    def named(cls, claim_name: str) -> "GPURequest | None":
        """None for a claim that is not ours."""
        match = _CLAIM_NAME.fullmatch(claim_name)
        return cls(int(match[1]), match[2], int(match[3])) if match else None

    @classmethod
    def of_pod(cls, pod_spec: Object) -> "GPURequest | None":
        """None for a pod without such a claim."""
        for claim in pod_spec.get("resourceClaims") or ():
            if request := cls.named(claim["name"]):
                return request
        return None
