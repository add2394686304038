"""What a resource's workloads ask of the ledger."""

from collections.abc import Sequence
from dataclasses import replace

from plimsoll.cluster.ledger import Claim
from plimsoll.cluster.needs import needs_of
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.sizing import Layout
from plimsoll.rollout.diagnosis import waits_for_claim
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.step import Step
from plimsoll.workload.observed import Workload

_NOMINATED = (-(2**32), "")  # the scheduler keeps its room, whoever else waits


def standing_claims(workloads: Sequence[Workload], rank: tuple[int, str]) -> dict[str, Claim]:
    """What workloads want as they are. Bookings are rebuilt from this after a restart."""
    return {each.workload_id: _claim(each, each.replicas, rank) for each in workloads}


def _claim(workload: Workload, replicas: int, rank: tuple[int, str]) -> Claim:
    record = workload.record
    return Claim(
        needs_of(workload.pod_spec),
        _bookable(workload, replicas * workload.pods_per_replica),
        record.pool.name if record else None,
        rank,
        Layout.of_record(record).slice if record else None,
    )


def _bookable(workload: Workload, count: int) -> int:
    """Pods that a quota or an admission policy refuses may never come, so no GPUs wait for them."""
    return min(count, workload.created_pods) if workload.creation_failure else count


def claims(snapshot: Snapshot, chosen: Candidate, step: Step, *, is_refused: bool) -> dict[str, Claim]:
    """A move books all that it will take. What may wait for ever books nothing, lest it block others.

    `is_refused` says that the node autoscaler would not supply its nodes.
    """
    is_moving = not (step.hold or step.is_edit or step.is_trial) and chosen.pool.admits(
        snapshot.resource.namespace
    )
    count = max(step.replicas, chosen.room.replicas * is_moving) * chosen.layout.nodes
    if live := snapshot.workload_of(chosen.workload_id):
        count = _bookable(live, count)
    pods = [pod for each in snapshot.pods_of(chosen.workload_id) for pod in each.pods]
    count = max(0, count - sum(pod.is_gated or waits_for_claim(pod) for pod in pods))
    if is_refused:
        count = min(count, chosen.room.present * chosen.layout.nodes)
    rank = _NOMINATED if step.nominations or any(pod.nominated_node for pod in pods) else snapshot.rank
    outgoing = {
        each.workload_id: _claim(each, replicas, snapshot.rank)
        for each in snapshot.workloads
        if (replicas := step.outgoing.get(each.workload_id))
    }
    own = Claim(chosen.room_query.needs, count, chosen.pool.name, rank, chosen.layout.slice)
    if quota := chosen.room_query.quota:
        counts = (
            min(step.replicas, quota.replicas_beside_others),
            0 if step.hold or step.is_trial else chosen.room.replicas,
        )
        now, at_the_end = (n * chosen.layout.nodes for n in counts)
        is_refused = live is not None and live.creation_failure is not None
        own = replace(own, quota_pods=(min(now, count), 0) if is_refused else (now, at_the_end))
    return outgoing | {chosen.workload_id: own}
