"""All that a plan knows of the cluster."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.pools import Pool


@dataclass(frozen=True, slots=True)
class ClusterView:
    """The cluster at one moment."""

    pools: Sequence[Pool]
    ledger: Ledger
    out_of_stock: Collection[str] = ()  # pools that cannot be grown for now
    runs_groups: bool = True  # LeaderWorkerSet is installed, or taken to be
    invalid_pools: Collection[str] = ()  # the names of GPUPools that are left out of `pools`
