"""What a pool has, what its new nodes would bring, and how many are wanted."""

import math
from collections import Counter
from collections.abc import Sequence

from plimsoll.api.names import GPU_RESOURCE
from plimsoll.api.pool import PoolCounts, SliceCounts
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.needs import Constraints
from plimsoll.cluster.nodes import Node, Owner
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.slices import PROFILE_FIELD, Slice, unlabelled
from plimsoll.sizing.hardware.gpus import mig_slices


def slices_of(ledger: Ledger, pool: Pool) -> Sequence[Slice]:
    """The slices that the pool states or its nodes offer, of the profiles that we can size."""
    present, stated = ledger.slices_on(pool.membership), pool.stated_slices
    if pool.uses_claims or not (present or stated):
        return ()
    # A stated slice selects no label that an autoscaler may not know. But where nvidia.com/gpu means
    # several things in one pool, only that label keeps a pod off a whole GPU or a smaller slice.
    meanings = {
        node.labels.get(PROFILE_FIELD)
        for node in (ledger.selected_nodes(pool.membership) if stated else ())
        if node.allocatable.get(GPU_RESOURCE)
    }
    found = {each.kind: each for each in ((*stated, *present) if len(meanings) > 1 else (*present, *stated))}
    return [each for profile in mig_slices(pool.gpu) for each in found.values() if each.profile == profile]


def on_a_new_node(ledger: Ledger, pool: Pool, wanted: Slice | None) -> int:
    """Such slices or, for None, whole GPUs. Unless the pool says, it is like those that are there."""
    stated = sum(count for each, count in pool.stated_slices.items() if wanted and each.kind == wanted.kind)
    if mig := pool.spec.mig:
        return stated if wanted else mig.whole_gpus_per_node
    nodes = (node for node in ledger.selected_nodes(pool.membership) if not node.problem)
    if wanted:  # nodes that differ were partitioned by hand, and a new one will not be
        return min((node.offers(wanted) for node in nodes), default=stated)
    is_all_sliced = ledger.slices_on(pool.membership) and not any(node.gpus for node in nodes)
    return 0 if is_all_sliced or pool.only_slice else pool.spec.gpus_per_node


def has_only_slices(ledger: Ledger, pool: Pool) -> bool:
    """Whether it has no whole GPU, and would get none by growing."""
    nodes = ledger.selected_nodes(pool.membership)
    return not (on_a_new_node(ledger, pool, None) or any(node.gpus for node in nodes))


def unseated_gpus(
    ledger: Ledger, pool: Pool, *, besides: Owner | None = None, with_set_aside: bool = True
) -> Counter[Slice | None]:
    """The slices, and under None the whole GPUs, that pods wait for."""
    wanted: Counter[Slice | None] = Counter()
    for claim, count in ledger.unseated(pool.name, besides=besides):
        if with_set_aside or not claim.is_set_aside:
            wanted[unlabelled(claim.slice)] += claim.needs.gpus * count
    return wanted


def nodes_for(ledger: Ledger, pool: Pool, wanted: Counter[Slice | None]) -> int:
    """Nodes that would bring all that. Powers of two pack without gaps."""
    brought = {kind: on_a_new_node(ledger, pool, kind) for kind in wanted}
    return max((math.ceil(wanted[kind] / each) for kind, each in brought.items() if each), default=0)


def idle_cost_per_hour(ledger: Ledger, pool: Pool) -> float:
    """Of the GPUs that the pool's wanted nodes bring and no pod waits for."""
    if not pool.spec.max_nodes:
        return 0.0
    wanted = unseated_gpus(ledger, pool)
    brought = nodes_for(ledger, pool, wanted) * pool.spec.gpus_per_node * pool.price_per_gpu_hour
    return max(0.0, brought - sum(count * pool.price_of(kind) for kind, count in wanted.items()))


def pool_counts(ledger: Ledger, pool: Pool, constraints: Constraints) -> PoolCounts:
    """What the pool has and lacks now, for a pod with these constraints."""
    usable = [node for node in ledger.usable_nodes(constraints) if node.gpu_resource == pool.gpu_resource]
    free = [ledger.free(node, pool.gpu_resource, {}) for node in usable if node.gpus]
    wanted = unseated_gpus(ledger, pool)
    profiles = dict.fromkeys(each.profile for each in slices_of(ledger, pool))
    slices = [_slice_counts(ledger, usable, wanted, profile) for profile in profiles]
    return PoolCounts(
        nodes=len(ledger.selected_nodes(pool.membership)),
        total_gpus=sum(node.gpus for node in usable),
        free_gpus=sum(free),
        largest_free_replica_gpus=2 ** max(free, default=0).bit_length() // 2,
        wanted_gpus=wanted[None],
        wanted_nodes=nodes_for(ledger, pool, wanted),
        slices=slices or None,
    )


def _slice_counts(
    ledger: Ledger, nodes: Sequence[Node], wanted: Counter[Slice | None], profile: str
) -> SliceCounts:
    held = [(node, each) for node in nodes for each in node.slices if each.profile == profile]
    return SliceCounts(
        profile=profile,
        total=sum(node.slices[each] for node, each in held),
        free=sum(ledger.free(node, each.resource, {}) for node, each in held),
        wanted=sum(count for each, count in wanted.items() if each and each.profile == profile),
    )
