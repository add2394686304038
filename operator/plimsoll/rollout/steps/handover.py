"""Passing GPUs from a resource's outgoing pods to their replacement, so that nobody else takes them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from plimsoll.cluster.ledger import ByNode, Claim
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.observed import EnginePod, Workload


def _freed(snapshot: Snapshot, chosen: Candidate, leaving: Iterable[EnginePod]) -> ByNode:
    uids = {pod.uid for each in leaving for pod in each.pods}
    ids = {each.workload_id for each in snapshot.workloads}  # the pods of a deleted one are about to stop
    own = snapshot.view.ledger.pods_of(snapshot.owner)
    return chosen.room_query.returned_by(
        [pod for pod in own if pod.terminating or pod.uid in uids or pod.workload_id not in ids]
    )


def _places(snapshot: Snapshot, chosen: Candidate, leaving: Iterable[EnginePod]) -> Counter[str]:
    """New pods that each node would hold, once these replicas and those already stopping have gone."""
    ledger, needs, freed = snapshot.view.ledger, chosen.room_query.needs, _freed(snapshot, chosen, leaving)
    nodes = (node for node in ledger.usable_nodes(needs.constraints) if node.name in freed)
    return +Counter({node.name: ledger.fits(node, needs, freed) for node in nodes})


def fewest_to_give_up(snapshot: Snapshot, chosen: Candidate, older: Sequence[Workload]) -> list[EnginePod]:
    """The outgoing replicas whose going makes room for one more. None if no number of them would."""
    needed = _places(snapshot, chosen, ()).total() + chosen.room_query.pods_short_of_a_replica(
        chosen.wanted_replicas
    )
    leaving: list[EnginePod] = []
    for option in _options(snapshot, chosen, older):
        leaving += option
        if _places(snapshot, chosen, leaving).total() >= needed:
            return leaving
    return []


def _options(snapshot: Snapshot, chosen: Candidate, older: Sequence[Workload]) -> Iterator[list[EnginePod]]:
    """Sets of replicas that can be given up together, in the order to try them."""
    ledger, needs = snapshot.view.ledger, chosen.room_query.needs
    on_node = defaultdict(list)
    for workload in sorted(older, key=lambda each: len(snapshot.in_service(each))):
        pods = snapshot.pods_of(workload.workload_id)
        if workload.kind.removes_last_first:
            yield from ([pod] for pod in sorted(pods, key=lambda pod: -(pod.index or 0)))
        else:
            for pod in pods:
                on_node[pod.node].append(pod)
    freed, options = _freed(snapshot, chosen, ()), []
    held = {pod.uid: pod.resources for pod in ledger.pods_of(snapshot.owner)}
    for node in (each for each in ledger.usable_nodes(needs.constraints) if each.name in on_node):
        pods = sorted(on_node[node.name], key=lambda pod: (pod.is_in_service, not pod.goes_first, pod.name))
        returned, before = Counter(freed.get(node.name, {})), ledger.fits(node, needs, freed)
        for count, pod in enumerate(pods, 1):
            returned.update(held.get(pod.uid, {}))
            if ledger.fits(node, needs, {node.name: returned}) > before:
                options.append(pods[:count])
                break
    yield from sorted(
        options,
        key=lambda pods: (sum(pod.is_in_service for pod in pods), sum(not pod.goes_first for pod in pods)),
    )


def is_outranked(
    snapshot: Snapshot, chosen: Candidate, leaving: Sequence[EnginePod], *, by_any: bool = False
) -> bool:
    """Whether a waiting pod of a higher priority would get their GPUs. No nomination holds against that."""
    waiting = snapshot.view.ledger.waiting(besides=snapshot.owner)
    return _would_take(
        snapshot, chosen, leaving, (each for each in waiting if by_any or each.rank[0] < snapshot.rank[0])
    )


def _would_take(
    snapshot: Snapshot, chosen: Candidate, leaving: Sequence[EnginePod], rivals: Iterable[Claim]
) -> bool:
    ledger, freed = snapshot.view.ledger, _freed(snapshot, chosen, leaving)
    nodes = {pod.node for each in leaving for pod in each.pods}
    return any(
        node.name in nodes and ledger.fits(node, claim.needs, freed)
        for claim in rivals
        for node in ledger.usable_nodes(claim.needs.constraints)
    )


def is_contested(snapshot: Snapshot, chosen: Candidate, older: Sequence[Workload]) -> bool:
    """Whether any other pod that waits could take the GPUs that would be given up next, under DRA.

    The scheduler keeps a nominated pod's CPU and memory for it, but not the devices of its claims.
    """
    if not chosen.pool.uses_claims:
        return False
    leaving = fewest_to_give_up(snapshot, chosen, older)
    return any(pod.is_in_service for pod in leaving) and _would_take(
        snapshot, chosen, leaving, snapshot.view.ledger.unplaced(besides=snapshot.owner)
    )


def nominations(snapshot: Snapshot, chosen: Candidate, leaving: Sequence[EnginePod] = ()) -> dict[str, str]:
    """The node for each new pod that waits for GPUs which are being given up.

    The scheduler keeps a nominated pod's room from all pods of the same or a lower priority.
    """
    waiting = [
        pod
        for each in snapshot.pods_of(chosen.workload_id)
        if each.lacks_room
        for pod in each.pods
        if not pod.node
    ]
    if not waiting:
        return {}
    ids = {each.workload_id for each in snapshot.workloads}
    going = [*leaving, *(each for each in snapshot.pods if each.terminating or each.workload_id not in ids)]
    vacated = {pod.node for each in going for pod in each.pods}
    places = Counter({node: n for node, n in _places(snapshot, chosen, leaving).items() if node in vacated})
    found = {}
    for pod in sorted(waiting, key=lambda pod: (pod.nominated_node not in places, pod.index or 0, pod.name)):
        if node := pod.nominated_node if places[pod.nominated_node or ""] else next(iter(+places), None):
            found[pod.name] = node
            places[node] -= 1
    return found
