"""Steps within a namespace's quota. No pod is asked for that it would refuse: Kubernetes retries slowly."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from plimsoll.cluster.charges import Charge
from plimsoll.cluster.needs import needs_of
from plimsoll.cluster.quotas import QuotaQuery
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps import handover
from plimsoll.workload.observed import EnginePod, Workload


def admitted_replicas(snapshot: Snapshot, chosen: Candidate, replicas: int) -> int:
    """As many of these as may be asked of the workload now."""
    if not (quota := chosen.room_query.quota):
        return replicas
    live = snapshot.workload_of(chosen.workload_id)
    asked = live.replicas if live else 0
    if not (live and live.kind.removes_last_first):  # whose last replica may be one that serves
        asked = min(asked, quota.replicas_beside_others)
    return min(replicas, max(asked, quota.replicas_now))


def is_full(chosen: Candidate, replicas: int) -> bool:
    """Whether the quota admits no more than these beside the resource's other pods."""
    quota = chosen.room_query.quota
    return quota is not None and quota.replicas_beside_others <= replicas


def fewest_to_give_up(
    snapshot: Snapshot, chosen: Candidate, older: Sequence[Workload], room: int
) -> tuple[list[EnginePod], bool]:
    """The outgoing replicas whose going admits one more than `room`, and whether that is sure of a node.

    Its pod cannot be made until they have gone, so no nomination keeps their GPUs from pods that wait.
    """
    quota = chosen.room_query.quota
    assert quota
    is_sure = replace(chosen.room_query, quota=None).room_beside_others(room + 1).present > room
    leaving = [] if is_sure else handover.fewest_to_give_up(snapshot, chosen, older)
    if leaving:
        is_sure = not handover.is_outranked(snapshot, chosen, leaving, by_any=True)
    older = sorted(older, key=lambda each: len(snapshot.in_service(each)))
    others = [pod for each in older for pod in _in_order_of_going(snapshot, each) if pod not in leaving]
    while quota.replicas(_staying(snapshot, quota, leaving)) <= room:
        if not others:
            return [], is_sure
        leaving.append(others.pop(0))
    return leaving, is_sure


def _in_order_of_going(snapshot: Snapshot, workload: Workload) -> list[EnginePod]:
    pods = snapshot.pods_of(workload.workload_id)
    if workload.kind.removes_last_first:
        return sorted(pods, key=lambda pod: -(pod.index or 0))
    return sorted(pods, key=lambda pod: (pod.is_in_service, not pod.goes_first, pod.name))


def _staying(snapshot: Snapshot, quota: QuotaQuery, leaving: Sequence[EnginePod]) -> Counter[Charge]:
    uids = {pod.uid for each in leaving for pod in each.pods}
    own = snapshot.view.ledger.pods_of(snapshot.owner)
    return Counter(quota.outgoing) - Counter(pod.charge for pod in own if pod.uid in uids and pod.charge)


def quota_of(snapshot: Snapshot, workload: Workload) -> QuotaQuery | None:
    """For more pods of the template that the workload has, where the namespace has rules."""
    admission, namespace = snapshot.view.ledger.admission, snapshot.resource.namespace
    if not admission.governs(namespace):
        return None
    pod = admission.admit(namespace, needs_of(workload.pod_spec), may_add=False)
    return admission.query(
        snapshot.owner, workload.workload_id, pod, workload.pods_per_replica, workload.replicas
    )
