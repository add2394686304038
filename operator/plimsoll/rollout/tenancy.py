"""What the administrator lets a resource do."""

from dataclasses import replace

from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.adapters import check_adapter_list
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.step import Step
from plimsoll.workload.endpoint.access import check_endpoint
from plimsoll.workload.privileges import check_privileges, check_service_account
from plimsoll.workload.templates import check_template


def check_permitted(snapshot: Snapshot) -> None:
    """Raises SpecError before anything is planned, so what runs is left alone."""
    resource = snapshot.resource
    check_template(resource.spec.pod_template)
    check_endpoint(resource.spec)
    if not snapshot.policy.allow_privileged:
        check_privileges(resource.name, resource.spec)
    check_adapter_list(snapshot)
    check_service_account(resource.namespace, resource.spec, snapshot.allowed_accounts)


def within_access(snapshot: Snapshot, chosen: Candidate, step: Step) -> Step:
    """A workload stays in a pool that has been closed to its namespace, but does not grow there."""
    if chosen.pool.admits(snapshot.resource.namespace):
        return step
    here = {each.workload_id: each.replicas for each in snapshot.workloads}
    outgoing = {key: min(count, here[key]) for key, count in step.outgoing.items()}
    running = sum(here.values()) if step.is_edit else here.get(chosen.workload_id, 0)
    return replace(step, replicas=min(step.replicas, running), outgoing=outgoing)
