"""A paid node whose replicas would fit on the others, so that the node autoscaler could let it go."""

from plimsoll.cluster.holds import Hold, Way
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.needs import is_gpu_resource
from plimsoll.cluster.nodes import Owner, Pod
from plimsoll.cluster.pools import Pool
from plimsoll.fleet.clearing import fit_elsewhere

_MOST_PODS = 4


def holder_for(pool: Pool) -> Owner:
    """In whose name the ledger keeps the node."""
    return "", f"emptying {pool.name}"


def node_to_empty(ledger: Ledger, pool: Pool) -> Hold | None:
    """The hold that it has while that still stands, or else one on the node with the fewest GPUs in use."""
    members = ledger.selected_nodes(pool.membership)
    fewest = 2 if pool.spec.spot else 1  # one spot node may go at any moment, with every replica on it
    if (
        not pool.spec.max_nodes
        or len(members) <= max(fewest, pool.spec.reserved_nodes)
        or ledger.unseated(pool.name)
    ):
        return None
    if any(hold.rank and hold.pool == pool.name for hold in ledger.holds.values()):
        return None
    pods = ledger.pods_on({node.name for node in members})
    if before := ledger.holds.get(holder_for(pool)):
        there = [pod for name in before.nodes for pod in pods.get(name, ())]
        is_leaving = all(
            pod.terminating or (before.displaces(pod) and _may_move(ledger, pod)) for pod in there
        )
        return before if there and is_leaving else None
    # Replacements would only fill an empty node in place of this one.
    if any(node.problem or node.name not in pods for node in members):
        return None
    for node in sorted(members, key=lambda each: (_gpus(pods[each.name]), each.name)):
        there = pods[node.name]
        if (
            len(there) <= _MOST_PODS
            and all(_may_move(ledger, pod) for pod in there)
            and fit_elsewhere(ledger, there, [node.name])
        ):
            gpus = {name: count for name, count in node.allocatable.items() if is_gpu_resource(name)}
            return Hold(
                Way.MOVING,
                pool.name,
                {node.name: gpus},
                leaving={pod.uid: pod.owner for pod in there if pod.owner},
            )
    return None


def _may_move(ledger: Ledger, pod: Pod) -> bool:
    return bool(pod.owner and (occupant := ledger.occupants.get(pod.owner)) and occupant.may_move)


def _gpus(pods: list[Pod]) -> int:
    return sum(count for pod in pods for name, count in pod.resources.items() if is_gpu_resource(name))
