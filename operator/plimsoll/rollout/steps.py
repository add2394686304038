"""The next safe step from the pods that run to the pods that are planned."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.observed import EnginePod, Workload


@dataclass(frozen=True, slots=True)
class Step:
    """What each workload should look like now."""

    replicas: int
    rolling: bool = False  # pods of the same shape are being replaced
    surge: bool = True
    outgoing: Mapping[str, int] = field(default_factory=dict)  # every older workload's replicas
    first_to_go: Sequence[str] = ()
    downtime: bool = False  # the last serving pod stops now
    held_back: bool = False  # it would have, but the spec forbids that


def next_step(snapshot: Snapshot, chosen: Candidate, template_hash: str, *, has_waited: bool) -> Step:
    """`has_waited` says that some pod has been without a node for too long."""
    live = snapshot.workload_of(chosen.workload_id)
    older = [each for each in snapshot.workloads if each is not live]
    wanted = chosen.wanted_replicas
    room = chosen.room_query.room_beside_others(wanted) if older else chosen.room
    # Pods that have lost their node stay pending: that is what brings a new one.
    step = Step(replicas=max(room.replicas, min(live.replicas, wanted) if live else 0))
    if live and live.group_size > 1:
        step = Step(_groups_to_keep(snapshot, chosen, live, step.replicas, room.replicas))
    if live and step.replicas:
        step = _in_place(step, snapshot, chosen, live, template_hash, room.replicas, has_waited)
    return _beside_older(step, snapshot, chosen, older, template_hash, room.replicas) if older else step


def _groups_to_keep(snapshot: Snapshot, chosen: Candidate, live: Workload, count: int, room: int) -> int:
    """Nothing schedules a group as one, so parts of groups can hold every node and wait for each other."""
    groups = [pod for pod in snapshot.pods_of(live.workload_id) if (pod.group or 0) < live.replicas]
    serving = sorted(pod.group or 0 for pod in groups if pod.serves)
    unplaced = [pod for pod in groups if not pod.node]
    blocks_its_own = len(groups) - len(unplaced) < room
    blocks_another = any(pod.node for each in unplaced for pod in each.pods) and any(
        claim.rank < snapshot.rank
        for claim, _ in snapshot.view.ledger.unseated(chosen.pool.name, besides=snapshot.owner)
    )
    if blocks_its_own or blocks_another:
        count = min(count, max(room, serving[-1] + 1 if serving else 0))
    # The last groups go first, even when they alone serve.
    if serving and 0 < count <= serving[0]:
        is_loading = any(pod.node and (pod.group or 0) < count for pod in groups)
        if is_loading or not snapshot.resource.spec.rollout.allow_downtime:
            return serving[0] + 1
    return count


def _in_place(
    step: Step,
    snapshot: Snapshot,
    chosen: Candidate,
    live: Workload,
    template_hash: str,
    beside: int,
    has_waited: bool,
) -> Step:
    """Surge when there are spare GPUs; otherwise replace one pod at a time."""
    pods = snapshot.pods_of(chosen.workload_id)
    starts_now = live.template_hash != template_hash
    if not (starts_now or live.is_rolling or any(pod.template_hash != template_hash for pod in pods)):
        # Until its controller has caught up, a rollout that we began does not show yet.
        return step if live.is_current else replace(step, surge=live.surges)
    # The pods of a workload that has been deleted are about to stop.
    serving = {pod.workload_id for pod in snapshot.pods if pod.serves} & {
        each.workload_id for each in snapshot.workloads
    }
    # A pod with nowhere to go uses up maxUnavailable, and so halts the rollout. That is wanted only
    # where going on would stop the one replica that is left.
    if beside > (serving == {chosen.workload_id}):
        step = replace(step, replicas=min(step.replicas, beside))
    step = replace(step, rolling=True)
    is_last = serving == {chosen.workload_id} and step.replicas == 1
    if not live.surges and not starts_now and not is_last:
        return replace(step, surge=False)
    room = chosen.room_query.room_for_one_more(step.replicas)
    # A new node is worth waiting for only to avoid an outage.
    has_room = (room.replicas if is_last else room.present) > step.replicas
    if has_room and (is_last or not has_waited):
        return step
    if is_last and not snapshot.resource.spec.rollout.allow_downtime:
        return replace(step, held_back=True)
    is_news = live.surges or starts_now or live.replicas > 1
    return replace(step, surge=False, downtime=is_last and is_news)


def _beside_older(
    step: Step, snapshot: Snapshot, chosen: Candidate, older: list[Workload], template_hash: str, beside: int
) -> Step:
    """The new shape comes up first, taking the old one's GPUs a replica at a time where it must.

    `beside` of its replicas have room while the older pods stay.
    """
    ready = sum(
        pod.ready and pod.template_hash == template_hash for pod in snapshot.pods_of(chosen.workload_id)
    )
    placed = chosen.room.replicas
    if ready >= placed and (ready or not chosen.wanted_replicas):
        return replace(step, outgoing={each.name: 0 for each in older})
    competing = beside < placed
    outgoing = {each.name: _still_useful(snapshot, each, competing) for each in older}
    step = replace(step, outgoing=outgoing)
    is_quiet = all(outgoing[each.name] == each.replicas and _is_at_size(snapshot, each) for each in older)
    if not (competing and ready >= beside and is_quiet):
        return step
    leaving = _fewest_to_free_a_replica(snapshot, chosen)
    after = {
        each.name: max(0, each.replicas - sum(pod.workload_id == each.workload_id for pod in leaving))
        for each in older
    }
    shrinking = {each.workload_id for each in older if after[each.name] and each.group_size == 1}
    lasting = {
        chosen.workload_id,
        *(each.workload_id for each in older if after[each.name] >= _fewest_that_serve(each)),
    }
    serving = [pod for pod in snapshot.pods if pod.serves]
    staying = [pod for pod in serving if pod not in leaving and pod.workload_id in lasting]
    downtime = bool(serving and leaving) and not staying
    if downtime and not snapshot.resource.spec.rollout.allow_downtime:
        return replace(step, held_back=True)
    if unmarked := [pod.name for pod in leaving if pod.workload_id in shrinking and not pod.goes_first]:
        return replace(step, first_to_go=unmarked)  # or the ReplicaSet would pick pods on other nodes
    return replace(step, outgoing=after, downtime=downtime)


def _is_at_size(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether its last scaling is done. A rollout that is stuck keeps its extra pod for ever."""
    extra = len(snapshot.pods_of(workload.workload_id)) - workload.replicas
    return extra == 0 or (extra == 1 and workload.is_current and workload.is_rolling and workload.surges)


def _still_useful(snapshot: Snapshot, workload: Workload, competing: bool) -> int:
    """Replicas that an outgoing workload keeps for now."""
    pods = snapshot.pods_of(workload.workload_id)
    bound = sum(pod.node in snapshot.view.ledger.nodes for pod in pods)
    if not any(pod.ready for pod in pods) and (not bound or snapshot.trouble(workload.workload_id)):
        return 0
    # Its pending pods would take the GPUs that are freed for the new shape.
    last_serving = max((pod.group or 0 for pod in pods if pod.serves), default=0)  # groups go from the end
    kept = max(bound, _fewest_that_serve(workload), last_serving + 1)
    return min(workload.replicas, kept) if competing else workload.replicas


def _fewest_that_serve(workload: Workload) -> int:
    """A rollout without surge stops one pod, even the only one."""
    return 2 if not workload.surges and (workload.is_rolling or not workload.is_current) else 1


def _fewest_to_free_a_replica(snapshot: Snapshot, chosen: Candidate) -> list[EnginePod]:
    ledger, room_query = snapshot.view.ledger, chosen.room_query
    groups = [
        pod
        for pod in snapshot.pods
        if pod.members and pod.workload_id != chosen.workload_id and not pod.terminating
    ]
    if groups:  # a LeaderWorkerSet gives up its last group, and no other
        return [max(groups, key=lambda pod: pod.group or 0)]
    held = {pod.uid: pod for pod in ledger.pods_of(snapshot.owner)}
    stopping = [pod for pod in held.values() if pod.terminating]
    on_node = defaultdict(list)
    for pod in sorted(snapshot.pods, key=lambda pod: (pod.ready, not pod.goes_first, pod.name)):
        if pod.workload_id != chosen.workload_id and not pod.terminating and pod.uid in held:
            on_node[pod.node].append(pod)
    options = []
    for node in ledger.usable_nodes(room_query.needs.constraints):
        pods = on_node.get(node.name, [])
        fits = [
            ledger.fits(
                node,
                room_query.needs,
                room_query.returned_by([*stopping, *(held[pod.uid] for pod in pods[:count])]),
            )
            for count in range(len(pods) + 1 if pods else 0)
        ]
        if count := next((count for count, fit in enumerate(fits) if fit > fits[0]), 0):
            options.append(pods[:count])
    options.sort(key=lambda pods: (sum(pod.ready for pod in pods), sum(not pod.goes_first for pod in pods)))
    return [
        pod for pods in options[: room_query.pods_short_of_a_replica(chosen.wanted_replicas)] for pod in pods
    ]
