"""The status of a GPUPool."""

from plimsoll.api.base import Output
from plimsoll.api.pool import PoolCounts
from plimsoll.api.status import Condition


class PoolBill(Output):
    """What the provider charges. Used, idle reserved and overflow add up to it, and so do the last four."""

    nodes: int | None = None
    """Nodes paid for: the greater of those reserved and those that exist or are being added."""
    reserved_nodes: int | None = None
    """Those of them that are reserved."""
    per_hour: float = 0.0
    """Their price."""
    used_per_hour: float = 0.0
    """The part of the reservation that pods hold."""
    idle_reserved_per_hour: float = 0.0
    """The rest of the reservation."""
    overflow_per_hour: float = 0.0
    """What is paid beyond the reservation."""
    deployments_per_hour: float = 0.0
    """The GPUs of InferenceDeployments' plans."""
    other_pods_per_hour: float = 0.0
    """Those of pods that no plan counts."""
    unavailable_per_hour: float = 0.0
    """Unused GPUs on nodes that take no pods, such as cordoned and NotReady ones."""
    idle_per_hour: float = 0.0
    """All other GPUs."""


class GPUPoolStatus(PoolCounts):
    """What the pool has now."""

    bill: PoolBill | None = None
    """What the provider charges for it."""
    observed_generation: int = -1
    """The generation that this status describes."""
    conditions: list[Condition] = []
    """Ready, or Stalled when the spec cannot be used."""
