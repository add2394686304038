"""All that a plan knows of the cluster."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from plimsoll.api.resource import Key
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
    # By kind, namespace and name, of the kinds that we make: the resource that it belongs to, if any.
    object_parents: Mapping[tuple[str, str, str], Key | None] = field(default_factory=dict)
