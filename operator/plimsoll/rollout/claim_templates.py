"""A ResourceClaimTemplate exists for as long as a workload may make a pod from it."""

from dataclasses import replace

from plimsoll.cluster.dra.request import GPURequest
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.kinds import WORKLOAD_KINDS, is_workload
from plimsoll.workload.objects import claim_template


def with_claim_templates(snapshot: Snapshot, outcome: Outcome) -> Outcome:
    """The outcome, and the templates of the workloads that it writes or keeps."""
    written = (each for each in outcome.objects if is_workload(each))
    pod_specs = (
        *(WORKLOAD_KINDS[each["kind"]].pod_template(each)["spec"] for each in written),
        *(each.pod_spec for each in snapshot.workloads if each.name in (outcome.kept or ())),
    )
    requests = sorted({request for each in pod_specs if (request := GPURequest.of_pod(each))})
    templates = [claim_template(snapshot.resource, each) for each in requests]
    return replace(outcome, objects=[*outcome.objects, *templates]) if templates else outcome
