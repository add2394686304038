"""For replicas that no free GPU or new node holds: move small ones, preempt, or keep an emptying node."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from plimsoll.cluster.holds import Hold, Way
from plimsoll.cluster.ledger import Ledger, by_node
from plimsoll.fleet.clearing import Clearing
from plimsoll.messages.figures import counted
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.outcome import Notice, Outcome, reconciling
from plimsoll.rollout.resource import reconcile
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.giving_way import others_words

SHORT_OF_ROOM = ("NoRoom", "ReplicasMissing")
_MOST_SHAPES = 8


def with_room_made(snapshot: Snapshot, outcome: Outcome, before: Hold | None) -> Outcome:
    """`snapshot.view` has the outcome's claims booked, and not the hold that it had `before`."""
    if before and snapshot.view.ledger.intruders(before):
        return replace(outcome, hold=before)
    if outcome.state.notice.reason not in SHORT_OF_ROOM or not outcome.decision or snapshot.blip_until:
        return outcome
    if not (wanting := [pair for pair in shapes_wanted(snapshot, outcome) if _lacks_only_nodes(pair[0])]):
        return outcome
    hold = _by_moving(snapshot, outcome, wanting, before) or _by_preempting(
        snapshot, outcome, wanting, before
    )
    if hold is None:
        return replace(outcome, hold=_by_waiting(snapshot, wanting))
    is_new = bool(hold.leaving.keys() - (before.leaving.keys() if before else ()))
    notice = _notice(snapshot, hold)
    is_enough = hold.way is Way.MOVING or any(hold.replicas >= missing for _, missing in wanting)
    return replace(
        outcome,
        hold=hold,
        state=reconciling(*notice) if is_enough else outcome.state,
        events=[*outcome.events, *[notice] * is_new],
    )


def could_make_room(snapshot: Snapshot, wanted: Sequence[tuple[Candidate, int]]) -> bool:
    """False only where `with_room_made` is sure to find no way. This searches for none."""
    ledger, wanting = snapshot.view.ledger, [pair for pair in wanted if _lacks_only_nodes(pair[0])]
    return bool(wanting) and (
        _could_preempt(ledger, snapshot)
        or any(_could_repack(ledger, each) for each, _ in wanting)
        or _by_waiting(snapshot, wanting) is not None
    )


def shapes_wanted(snapshot: Snapshot, outcome: Outcome) -> list[tuple[Candidate, int]]:
    """The shapes of which more would help, and how many more."""
    decision, plan = outcome.decision, outcome.plan_in_force
    assert decision
    sound = sorted(
        (each for each in decision.candidates if not each.sizing.verdict), key=lambda each: each.list_cost
    )
    if not (plan and decision.chosen and plan.replicas):
        shapes = [decision.chosen] if decision.chosen and snapshot.workloads else []
        shapes += [each for each in sound if each.holds >= sound[0].holds][:_MOST_SHAPES]
        return [(each, each.sufficient_replicas) for each in shapes if each.sufficient_replicas]
    own = [each.candidate for each in decision.split.parts] if decision.split else [decision.chosen]
    wanted, pools = max(each.sufficient_replicas for each in own), {each.pool.name for each in own}
    others = {}
    for each in sorted(sound, key=lambda each: -each.shape.whole_gpus):
        if each.pool.name not in pools and each.sufficient_replicas <= wanted:
            others[each.pool.name] = each
    # kube-scheduler evicts by itself for a pod that exists and has no room.
    unplaced = max(0, sum(not pod.terminating for pod in snapshot.pods) - plan.replicas)
    missing = plan.missing_replicas - unplaced * snapshot.preempts
    return [(each, missing) for each in (*own, *others.values())] if missing > 0 else []


def _lacks_only_nodes(candidate: Candidate) -> bool:
    """Room is of no use to a replica that its namespace would not admit."""
    quota = candidate.room_query.quota
    return quota is None or quota.replicas() > candidate.room.replicas


def _by_moving(
    snapshot: Snapshot, outcome: Outcome, wanting: Sequence[tuple[Candidate, int]], before: Hold | None
) -> Hold | None:
    """One replica's room at a time, in one hold a pool."""
    ledger = snapshot.view.ledger
    if before and before.way is Way.MOVING and _is_under_way(ledger, before, wanting):
        return before
    scattered = [(each, 1) for each, _ in wanting if _could_repack(ledger, each)]
    return _best(snapshot, outcome, scattered, Way.MOVING, before)


def _could_repack(ledger: Ledger, candidate: Candidate) -> bool:
    """Whether its pool has the free GPUs for a replica, wherever they are, and no move under way."""
    busy = (hold.pool for hold in ledger.holds.values() if hold.way is Way.MOVING and hold.rank)
    if candidate.gpus == 1 or candidate.pool.name in busy:
        return False
    needs = candidate.room_query.needs
    nodes = ledger.nodes_with_gpus(needs, 1, {})
    return sum(ledger.free(node, needs.gpu_resource, {}) for node in nodes) >= candidate.gpus


def _is_under_way(ledger: Ledger, hold: Hold, wanting: Sequence[tuple[Candidate, int]]) -> bool:
    """Its pods' replacements have taken the room that they were counted on, so that is not checked again."""
    pods = [pod for there in ledger.pods_on(hold.nodes.keys()).values() for pod in there]
    leaving = [pod for pod in pods if pod.terminating or hold.displaces(pod)]
    occupants = (ledger.occupants.get(pod.owner) for pod in leaving if pod.owner and not pod.terminating)
    if not all(occupant and occupant.may_move for occupant in occupants):
        return False
    freed = by_node(leaving)
    return any(
        all(
            (node := ledger.nodes.get(name))
            and not node.problem
            and ledger.fits(node, each.room_query.needs, freed)
            for name in hold.nodes
        )
        for each, _ in wanting
        if each.pool.name == hold.pool
    )


def _by_preempting(
    snapshot: Snapshot, outcome: Outcome, wanting: Sequence[tuple[Candidate, int]], before: Hold | None
) -> Hold | None:
    if not _could_preempt(snapshot.view.ledger, snapshot):
        return None
    return _best(snapshot, outcome, wanting, Way.PREEMPTING, before)


def _could_preempt(ledger: Ledger, snapshot: Snapshot) -> bool:
    """Whether it is allowed to, and anybody has a lower priority."""
    return snapshot.may_preempt and any(
        each.priority < snapshot.priority for each in ledger.occupants.values()
    )


def _best(
    snapshot: Snapshot,
    outcome: Outcome,
    wanting: Sequence[tuple[Candidate, int]],
    way: Way,
    before: Hold | None,
) -> Hold | None:
    """That gives most of what is missing for the least harm, and that a plan would then really use."""
    found = [(_cleared(snapshot, each, missing, way, before), missing) for each, missing in wanting]
    in_order = sorted(
        (pair for pair in found if pair[0].leaving),
        key=lambda pair: (
            not (before and pair[0].hold().nodes == before.nodes),
            -pair[0].replicas / pair[1],
            pair[0].harm,
        ),
    )
    for clearing, _ in in_order:
        if (used := _replicas_gained(snapshot, outcome, clearing)) >= clearing.replicas:
            return clearing.hold()
        if used > 0:  # a quota or the share of spot allows no more
            return _cleared(snapshot, clearing.candidate, used, way, before).hold()
    return None


def _cleared(
    snapshot: Snapshot, candidate: Candidate, replicas: int, way: Way, before: Hold | None
) -> Clearing:
    clearing = Clearing(snapshot.view.ledger, candidate, snapshot.rank, way, before)
    while clearing.replicas < replicas and clearing.add_replica():
        pass
    return clearing


def _replicas_gained(snapshot: Snapshot, outcome: Outcome, clearing: Clearing) -> int:
    ledger = snapshot.view.ledger.fork()
    for uid in clearing.leaving:
        ledger.set_pod(uid, None)
    ledger.hold(snapshot.owner, clearing.hold())
    after = reconcile(replace(snapshot, view=replace(snapshot.view, ledger=ledger))).plan_in_force
    if after and not after.missing_replicas:
        return clearing.replicas
    now = outcome.plan_in_force
    return (after.without_outgoing().replicas if after else 0) - (
        now.without_outgoing().replicas if now else 0
    )


def _by_waiting(snapshot: Snapshot, wanting: Sequence[tuple[Candidate, int]]) -> Hold | None:
    """The node nearest to having room. One in a pool, so that a slip idles no more than that."""
    ledger = snapshot.view.ledger
    taken = {hold.pool for hold in ledger.holds.values() if hold.way is Way.WAITING}
    narrowest = min((each for each, _ in wanting), key=lambda each: each.gpus)
    if not snapshot.resource.created or narrowest.gpus == 1 or narrowest.layout.nodes > 1:
        return None
    options = []
    for candidate in (
        each for each, _ in wanting if each.gpus == narrowest.gpus and each.pool.name not in taken
    ):
        needs = candidate.room_query.needs
        own = defaultdict(Counter[str], by_node(ledger.pods_of(snapshot.owner)))
        for node in ledger.nodes_with_gpus(needs, 1, {}):
            could_be = node.allocatable.get(needs.gpu_resource, 0) - own[node.name][needs.gpu_resource]
            if could_be >= needs.gpus > (free := ledger.free(node, needs.gpu_resource, {})) > 0:
                options.append((free, node.name, candidate))
    if not options:
        return None
    free, name, candidate = max(options, key=lambda each: each[:2])
    # Only what is free, so that those who are there can still replace their pods.
    kept = {name: {candidate.room_query.needs.gpu_resource: free}}
    return Hold(Way.WAITING, candidate.pool.name, kept, snapshot.rank, 1)


def _notice(snapshot: Snapshot, hold: Hold) -> Notice:
    pods, others = counted(len(hold.leaving), "pod"), others_words(snapshot, hold.leaving.values())
    room = f"room for {counted(hold.replicas, 'replica')} in pool {hold.pool}"
    if not hold.leaving:
        return Notice("Repacking", f"Pods that are stopping will leave {room}.")
    if hold.way is Way.MOVING:
        return Notice(
            "Repacking", f"The free GPUs are scattered, so {pods} of {others} will move to make {room}."
        )
    return Notice(
        "Preempting",
        f"The fleet is full, so {pods} of {others}, of a lower priority, will stop to make {room}.",
    )
