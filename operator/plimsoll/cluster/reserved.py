"""What is left of a pool's reservation. Providers do not say which nodes it covers, only how many."""

from typing import NamedTuple

from plimsoll.api.names import GPU_RESOURCE
from plimsoll.cluster.ledger import ByNode, Ledger, by_node
from plimsoll.cluster.nodes import Node, Owner
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.supply import nodes_for, unseated_gpus
from plimsoll.sizing.hardware.gpus import mig_slices


class Prepaid(NamedTuple):
    """What one owner can have for nothing more."""

    gpus: float = 0.0  # of those on the nodes that exist or are on their way
    nodes: int = 0  # reserved, but not yet started


def prepaid(ledger: Ledger, pool: Pool, owner: Owner) -> Prepaid:
    """What the owner holds already counts as left."""
    if not pool.reserved_gpus:
        return Prepaid()
    own = ledger.seats_of(owner)
    for name, held in by_node(ledger.pods_of(owner)).items():
        own[name] = own[name] + held if name in own else held
    members, waiting = ledger.selected_nodes(pool.membership), unseated_gpus(ledger, pool, besides=owner)
    taken = sum(_taken_gpus(ledger, pool, node, own) for node in members)
    taken += sum(count * _share(pool, kind and kind.profile) for kind, count in waiting.items())
    unstarted = pool.spec.reserved_nodes - len(members) - nodes_for(ledger, pool, waiting)
    return Prepaid(max(0.0, pool.reserved_gpus - taken), max(0, unstarted))


def _taken_gpus(ledger: Ledger, pool: Pool, node: Node, own: ByNode) -> float:
    whole = node.gpus and node.gpus - ledger.free(node, GPU_RESOURCE, own)
    return whole + sum(
        (count - ledger.free(node, each.resource, own)) * _share(pool, each.profile)
        for each, count in node.slices.items()
    )


def _share(pool: Pool, profile: str | None) -> float:
    gpu = mig_slices(pool.gpu).get(profile) if profile else None
    return gpu.mig.price_share if gpu and gpu.mig else 1.0
