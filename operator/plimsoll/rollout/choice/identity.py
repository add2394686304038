"""Which workload runs a candidate: one that already has its pod template, or else a new one."""

from dataclasses import dataclass, replace

from plimsoll.api.base import Object
from plimsoll.api.hashing import short_hash
from plimsoll.api.names import TEMPLATE_HASH_ANNOTATION
from plimsoll.api.record import PlanRecord
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.request import shape_hash
from plimsoll.planning.sizing import Layout
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.observed import Workload
from plimsoll.workload.pod import pod_template


@dataclass(frozen=True, slots=True)
class Identity:
    """A workload's id, and what it is to hold."""

    workload_id: str
    record: PlanRecord
    template: Object


def identify(
    snapshot: Snapshot, chosen: Candidate, record: PlanRecord, *, renew: bool, keep: bool
) -> Identity:
    """Pods of an earlier version stay, unless `renew` is set. With `keep`, so do those that should move."""
    resource = snapshot.resource
    alike = [pair for pair in reversed(snapshot.planned) if Layout.of_record(pair[1]) == chosen.layout]
    alike.sort(key=lambda pair: not snapshot.in_service(pair[0]))
    found = []
    for workload, recorded in alike:
        kept = record if renew else record.model_copy(update={"pod_version": recorded.pod_version})
        if not renew and snapshot.pods_of(workload.workload_id):  # a new quota or LimitRange restarts nothing
            kept = kept.model_copy(update={"added_resources": recorded.added_resources})
        template = pod_template(resource.name, resource.spec, kept, chosen.pool, workload.workload_id)
        if template["metadata"]["annotations"][TEMPLATE_HASH_ANNOTATION] == workload.template_hash:
            found.append((workload, Identity(workload.workload_id, kept, template)))
    if found:  # a replan that has renewed the pods is not undone while the earlier ones serve
        _, latest = max(found, key=lambda pair: pair[0].sequence)
        found = [pair for pair in found if _settings(pair[1].record) == _settings(latest.record)]
    for workload, identity in found:
        if keep or not _needs_replacing(snapshot, workload, has_successor=len(found) > 1):
            return _in_sequence(snapshot, identity)
    workload_id = shape_hash(chosen.pool, chosen.layout)
    if _next_sequence(snapshot) > 1 or snapshot.workloads:
        workload_id = short_hash(workload_id, _next_sequence(snapshot), length=6)
    template = pod_template(resource.name, resource.spec, record, chosen.pool, workload_id)
    return _in_sequence(snapshot, Identity(workload_id, record, template))


def _settings(record: PlanRecord) -> object:
    return record.pod_version, record.added_resources


def _next_sequence(snapshot: Snapshot) -> int:
    last = snapshot.siblings.last_sequence if snapshot.siblings else 0
    return 1 + max([last, *(each.sequence for each in snapshot.workloads)])


def _in_sequence(snapshot: Snapshot, identity: Identity) -> Identity:
    newest = [
        workload for workload, _ in snapshot.planned[-1:] if workload.workload_id == identity.workload_id
    ]
    sequence = newest[0].sequence if newest else _next_sequence(snapshot)
    return replace(identity, record=identity.record.model_copy(update={"sequence": sequence}))


def draining_node(snapshot: Snapshot, workload: Workload) -> str | None:
    """The node from which the workload's lone replica cannot be evicted, as our budget holds it there."""
    serving, nodes = snapshot.in_service(workload), snapshot.view.ledger.nodes
    if workload.replicas != 1 or not serving or snapshot.resource.spec.rollout.allow_downtime:
        return None
    if snapshot.siblings and snapshot.siblings.serving:
        return None
    held = (nodes.get(pod.node or "") for pod in serving[0].pods)
    return next((node.name for node in held if node and node.is_draining), None)


def _needs_replacing(snapshot: Snapshot, workload: Workload, *, has_successor: bool) -> bool:
    """Its own controller can neither move a lone replica first, nor restart pods without a spare GPU."""
    pods = snapshot.pods_of(workload.workload_id)
    is_restarting = any(not pod.is_of(workload) for pod in pods)
    is_stuck = has_successor or any(pod.lacks_room and pod.is_of(workload) for pod in pods)
    return (is_restarting and is_stuck) or bool(draining_node(snapshot, workload))
