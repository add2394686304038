"""The next safe step from the replicas that run to those that are planned.

Unless the spec allows downtime, no step leaves fewer replicas serving than one below the lesser of what
served and what is wanted, nor none. And a replica is given up only for a pod that is sure to get its GPUs.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from plimsoll.api.record import Served
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.sizing import Layout
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps import handover, quota
from plimsoll.workload.observed import EnginePod, Workload


class HoldReason(Enum):
    """Why a change waits."""

    TOO_LITTLE_ROOM = auto()  # it would end with fewer replicas than serve now
    NO_SPARE_GPUS = auto()  # on the way, too few would serve
    OUTRANKED = auto()  # the GPUs given up would go to another pod
    CONTESTED = auto()  # under DRA, where nothing keeps them, they might
    NO_SPARE_QUOTA = auto()  # and no replica may safely give up its own


@dataclass(frozen=True, slots=True)
class Step:
    """What each workload should look like now."""

    replicas: int
    outgoing: Mapping[str, int] = field(default_factory=dict)  # the other workloads' replicas, by id
    is_edit: bool = False  # they have the same shape, and are replaced one for one
    first_to_go: Sequence[str] = ()
    nominations: Mapping[str, str] = field(default_factory=dict)
    served: Served | None = None  # to remember, once the change has begun to tell
    downtime: bool = False  # the last serving replica stops now
    hold: HoldReason | None = None
    placeholders: int = 0  # more replicas, for which only a node is asked
    moving: int = 0  # replicas that are leaving their node, beside their replacements
    cannot_move: bool = False
    is_trial: bool = False  # a canary, which may never take more than this


@dataclass(frozen=True, slots=True)
class _Rollout:
    """One resource's workloads, seen from the one that is planned."""

    snapshot: Snapshot
    chosen: Candidate
    live: Workload | None
    older: Sequence[Workload]

    @property
    def wanted(self) -> int:
        return self.chosen.wanted_replicas

    @property
    def asked(self) -> int:
        """Pods that have lost their node stay pending: that is what brings a new one."""
        return min(self.live.replicas, self.wanted) if self.live else 0

    @property
    def ready(self) -> int:
        return sum(pod.ready for pod in self.snapshot.pods_of(self.chosen.workload_id))

    @property
    def allows_downtime(self) -> bool:
        return self.snapshot.resource.spec.rollout.allow_downtime

    @property
    def recorded(self) -> Served | None:
        records = (each.record.served for each in self.snapshot.workloads if each.record)
        return max(filter(None, records), key=lambda each: each.replicas, default=None)

    @property
    def served(self) -> Served:
        counts = [(len(self.snapshot.in_service(each)), each.record) for each in self.older]
        gpus = sum(count * (Layout.of_record(record).gpus if record else 1) for count, record in counts)
        return self.recorded or Served(replicas=sum(count for count, _ in counts), gpus=gpus)

    @property
    def required(self) -> int:
        """New replicas that there must be room for, before the last old one may go."""
        if self.allows_downtime or not self.snapshot.in_service(*self.older):
            return 0
        served = self.served
        return min(self.wanted, max(served.replicas, math.ceil(served.gpus / self.chosen.gpus)))

    @property
    def is_proven(self) -> bool:
        """Another group serves this spec, so none of these replicas is the last one."""
        return bool(self.snapshot.siblings and self.snapshot.siblings.serve_this_spec)

    @property
    def fewest_serving(self) -> int:
        serving = len(self.snapshot.in_service(*self.snapshot.workloads))
        return max(not self.is_proven, min(self.wanted, max(self.served.replicas, serving)) - 1)

    @property
    def is_edit(self) -> bool:
        records = [each.record for each in self.older if self.snapshot.in_service(each)]
        shape = self.chosen.pool.name, self.chosen.layout
        return bool(records) and all(
            each and (each.pool.name, Layout.of_record(each)) == shape for each in records
        )


def next_step(snapshot: Snapshot, chosen: Candidate) -> Step:
    """`chosen` has the id of the workload that is to stay."""
    live = snapshot.workload_of(chosen.workload_id)
    rollout = _Rollout(snapshot, chosen, live, [each for each in snapshot.workloads if each is not live])
    placed, ready = chosen.room.replicas, rollout.ready
    is_all_that_fits = ready >= max(placed, rollout.required, 1) and not snapshot.blip_until
    if rollout.older and ready < rollout.wanted and not is_all_that_fits:
        step = _beside_older(rollout)
        return within_quota(snapshot, chosen, step) if step.hold else step
    replicas = max(placed, rollout.asked)
    if live and live.kind.removes_last_first:
        replicas = _sparing_those_that_serve(rollout, live, replicas)
    return Step(replicas, nominations=handover.nominations(snapshot, chosen))


def within_quota(snapshot: Snapshot, chosen: Candidate, step: Step) -> Step:
    """The step, less the new replicas that the namespace would not admit yet."""
    return replace(step, replicas=quota.admitted_replicas(snapshot, chosen, step.replicas))


def _sparing_those_that_serve(rollout: _Rollout, live: Workload, count: int) -> int:
    """Nothing schedules a replica's pods as one, so one without room for them all gives up the rest."""
    snapshot, room = rollout.snapshot, rollout.chosen.room.replicas
    replicas = [pod for pod in snapshot.pods_of(live.workload_id) if (pod.index or 0) < live.replicas]
    serving = sorted(pod.index or 0 for pod in replicas if pod.is_in_service)
    unplaced = [pod for pod in replicas if not pod.node]
    blocks_its_own = len(replicas) - len(unplaced) < room
    is_partly_placed = any(pod.node for each in unplaced for pod in each.pods) and not snapshot.blip_until
    if blocks_its_own or is_partly_placed:
        count = min(count, max(room, serving[-1] + 1 if serving else 0))
    is_loading = any(pod.node and not pod.is_in_service and (pod.index or 0) < count for pod in replicas)
    if serving and count and (is_loading or not rollout.allows_downtime):
        return max(count, serving[max(1, min(len(serving), count) - 1) - 1] + 1)
    return count


def _beside_older(rollout: _Rollout) -> Step:
    """The new workload comes up first, taking the old ones' GPUs a replica at a time where it must."""
    snapshot, chosen, wanted, ready = rollout.snapshot, rollout.chosen, rollout.wanted, rollout.ready
    placed, beside = chosen.room.replicas, chosen.room_query.room_beside_others(wanted)
    served, is_edit = rollout.served if ready else rollout.recorded, rollout.is_edit
    if placed < rollout.required:
        unchanged = {each.workload_id: each.replicas for each in rollout.older}
        # A lone replica's pending pod keeps its place in the scheduler's queue, and may bring a node.
        return Step(
            1 if wanted == 1 else rollout.asked,
            unchanged,
            is_edit,
            served=served,
            hold=HoldReason.TOO_LITTLE_ROOM,
        )
    outgoing = {
        each.workload_id: _still_useful(rollout, each, beside.replicas < placed) for each in rollout.older
    }
    replicas, room = min(placed, beside.replicas + 1), beside.replicas
    if is_edit:
        at_a_time = wanted if snapshot.policy.skips_to_the_end else snapshot.resource.spec.rollout.max_surge
        surge = min(ready + at_a_time, max(beside.present, ready) + 1)
        # Until one is ready, it starts only with what the edit itself adds.
        added = wanted - sum(outgoing.values()) + (not ready) if ready or not rollout.asked else 0
        replicas, room = min(replicas, max(surge, added)), beside.present
    step = Step(max(replicas, rollout.asked), outgoing, is_edit, served=served)
    if is_edit:
        step = replace(step, outgoing=_one_for_one(rollout, step))
    step = replace(step, nominations=handover.nominations(snapshot, chosen))
    is_quiet = all(
        step.outgoing[each.workload_id] == each.replicas and _is_at_size(snapshot, each)
        for each in rollout.older
    )
    if room >= min(step.replicas, placed) or not is_quiet or snapshot.blip_until:
        return step
    if quota.is_full(chosen, room):
        return _giving_up_quota(rollout, step, room)
    may_grow = beside.replicas > room
    trading = _giving_up(rollout, step, room, may_grow=may_grow)
    if trading.hold is HoldReason.NO_SPARE_GPUS or not handover.is_contested(snapshot, chosen, rollout.older):
        return trading
    # Its own waiting pod goes too, or two such changes would wait for each other.
    return step if may_grow else replace(step, replicas=room, hold=HoldReason.CONTESTED)


def _still_useful(rollout: _Rollout, workload: Workload, is_competing: bool) -> int:
    """Replicas that an outgoing workload keeps for now."""
    snapshot = rollout.snapshot
    pods, serving = snapshot.pods_of(workload.workload_id), snapshot.in_service(workload)
    bound = sum(pod.node in snapshot.view.ledger.nodes for pod in pods)
    # Even a broken pod stays until its GPUs can be handed over, unless it holds the quota that is wanted.
    is_handed_over = is_competing and not (rollout.live and rollout.live.creation_failure)
    is_broken = workload.workload_id in snapshot.set_aside or snapshot.troubles(workload.workload_id)
    if not serving and (not bound or (is_broken and not is_handed_over)):
        return 0
    # Its pending pods would take the GPUs that are freed.
    needed = max(bound, 1 + max((pod.index or 0 for pod in serving), default=0))
    return min(workload.replicas, needed) if is_competing else workload.replicas


def _one_for_one(rollout: _Rollout, step: Step) -> dict[str, int]:
    """An old replica goes for each new one that is ready. Until one is, the old ones take all growth."""
    snapshot, wanted, counts = rollout.snapshot, rollout.wanted, dict(step.outgoing)
    older = sorted(rollout.older, key=lambda each: -len(snapshot.in_service(each)))
    left = wanted - rollout.ready
    for workload in older:
        serving = sorted(pod.index for pod in snapshot.in_service(workload) if pod.index is not None)[:left]
        keeping_them = serving[-1] + 1 if serving else 0
        counts[workload.workload_id] = min(counts[workload.workload_id], max(left, keeping_them))
        left -= min(left, len(snapshot.in_service(workload)))
    main = older[0]
    if not rollout.ready and counts[main.workload_id] == main.replicas:
        traded = rollout.recorded is not None
        total = rollout.chosen.room_query.room(wanted + 1 - traded).replicas
        counts[main.workload_id] += max(0, min(wanted, total - step.replicas) - sum(counts.values()))
    return counts


def _is_at_size(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether its last scaling is done. A restart by kubectl that is stuck keeps its extra pod for ever."""
    pods = snapshot.pods_of(workload.workload_id)
    return 0 <= len(pods) - workload.replicas <= any(not pod.is_of(workload) for pod in pods)


def _giving_up(rollout: _Rollout, step: Step, room: int, *, may_grow: bool) -> Step:
    """Nominates the new pod and marks the old ones. They stop once the cluster shows both."""
    snapshot, chosen = rollout.snapshot, rollout.chosen
    leaving = handover.fewest_to_give_up(snapshot, chosen, rollout.older)
    serving = snapshot.in_service(*snapshot.workloads)
    lost = sum(pod.is_in_service for pod in leaving)
    if not leaving or (lost and rollout.ready < room):
        return step
    if lost and len(serving) - lost < rollout.fewest_serving:
        if may_grow:
            return step
        if not rollout.allows_downtime:
            return replace(step, hold=HoldReason.NO_SPARE_GPUS)
    if lost and handover.is_outranked(snapshot, chosen, leaving):
        return step if may_grow else replace(step, hold=HoldReason.OUTRANKED)
    nominations = handover.nominations(snapshot, chosen, leaving)
    if len(nominations) <= len(step.nominations):
        return step  # the new pod has yet to be made, or the scheduler has more against it than room
    after = _without(step, leaving)
    step = replace(
        step, nominations=nominations, served=rollout.served, first_to_go=_unmarked(rollout, leaving, after)
    )
    new_pods = [pod for each in snapshot.pods_of(chosen.workload_id) for pod in each.pods]
    if step.first_to_go or any(
        pod.nominated_node != nominations[pod.name] for pod in new_pods if pod.name in nominations
    ):
        return step
    return replace(step, outgoing=after, downtime=0 < lost == len(serving) and not rollout.is_proven)


def _giving_up_quota(rollout: _Rollout, step: Step, room: int) -> Step:
    """The old replica goes first, as the new pod cannot even be made beside it."""
    snapshot = rollout.snapshot
    leaving, is_sure = quota.fewest_to_give_up(snapshot, rollout.chosen, rollout.older, room)
    serving, lost = len(snapshot.in_service(*snapshot.workloads)), sum(pod.is_in_service for pod in leaving)
    if not leaving or (lost and rollout.ready < room):
        return step
    siblings = snapshot.siblings
    if lost and siblings and serving + siblings.serving < siblings.allotted.placed:
        return step  # another group has given one up, whose replacement may not even exist yet
    if lost and not rollout.allows_downtime and (not is_sure or serving - lost < rollout.fewest_serving):
        return replace(step, hold=HoldReason.NO_SPARE_QUOTA)
    after = _without(step, leaving)
    step = replace(step, served=rollout.served, first_to_go=_unmarked(rollout, leaving, after))
    is_last = 0 < lost == serving and not rollout.is_proven
    return step if step.first_to_go else replace(step, outgoing=after, downtime=is_last)


def _without(step: Step, leaving: Sequence[EnginePod]) -> dict[str, int]:
    return {
        key: max(0, n - sum(pod.workload_id == key for pod in leaving)) for key, n in step.outgoing.items()
    }


def _unmarked(rollout: _Rollout, leaving: Sequence[EnginePod], after: Mapping[str, int]) -> list[str]:
    """Unmarked, a ReplicaSet would pick pods on other nodes."""
    shrinking = {
        each.workload_id
        for each in rollout.older
        if after[each.workload_id] and not each.kind.removes_last_first
    }
    return [pod.name for pod in leaving if pod.workload_id in shrinking and not pod.goes_first]
