"""What sleep changes in a plan: its count, its costs and its warnings."""

from collections.abc import Iterator
from dataclasses import replace

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.status import Plan
from plimsoll.messages.sleep import OWN_KEY
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.request import PlanRequest
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.endpoint import waker


def with_sleep(snapshot: Snapshot, request: PlanRequest) -> PlanRequest:
    """The shape is still chosen for the declared load, so an edit is checked as ever."""
    if snapshot.sleep != "Asleep" or not waker.sleeps(snapshot.resource.spec):
        return request
    return replace(request, replicas=replace(request.replicas, is_asleep=True))


def replicas_awake(chosen: Candidate) -> int:
    """Those that are wanted now or, if it sleeps, at its wake."""
    if not chosen.request.replicas.is_asleep:
        return chosen.wanted_replicas
    awake = replace(chosen.request.replicas, is_asleep=False)
    return awake.to_run(chosen.sizing.needed_replicas, chosen.shape.whole_gpus)


def with_sleep_costs(plan: Plan, spec: InferenceDeploymentSpec, chosen: Candidate) -> Plan:
    """Both figures, whichever holds now."""
    if not waker.sleeps(spec):
        return plan
    replicas = replicas_awake(chosen)
    both = {
        "asleep_per_hour": waker.COST_PER_HOUR,
        "awake_per_hour": round(replicas * chosen.replica_cost, 4),
    }
    return plan.model_copy(update={"cost": plan.cost.model_copy(update=both)})


def warnings(spec: InferenceDeploymentSpec) -> Iterator[str]:
    """Why `minReplicas: 0` does nothing, as far as the spec shows."""
    if spec.scaling.min_replicas == 0 and not waker.sleeps(spec):
        fix = "set scaling.mode to Planned or Headroom"
        yield (
            OWN_KEY if spec.leaves_count_to_us else f"it never sleeps, as spec.replicas sets the count: {fix}"
        )
