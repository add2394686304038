"""What a learnt speed does to a running plan: more replicas at once, and fewer only when asked."""

import math
from dataclasses import replace

from plimsoll.api.record import PlanRecord
from plimsoll.api.status import Advice
from plimsoll.messages import reasons
from plimsoll.messages.figures import HOURS_PER_MONTH, counted
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import COST_TIE, Decision
from plimsoll.planning.request import PlanRequest, Running
from plimsoll.planning.search import running_candidate
from plimsoll.planning.sizing import Demand, size, whole_replicas
from plimsoll.rollout.outcome import Notice
from plimsoll.rollout.progress import ceiling_words
from plimsoll.rollout.scaling.replicas import gpu_ceiling
from plimsoll.rollout.snapshot import Snapshot

# Near a target that is barely in reach, the count has no limit. Past this, the cure is another shape.
_MOST_GROWTH = 3


def with_learnt_count(snapshot: Snapshot, request: PlanRequest, running: Running) -> Running:
    """The count only rises, so it cannot flap, even if the speed that is learnt changes with the load."""
    if not (snapshot.speeds and running.needed_replicas) or _follows_the_load(snapshot):
        return running
    held = running_candidate(request, snapshot.view, running)
    if not (recounted := _recounted(held)):
        return running
    most = min(
        _MOST_GROWTH * whole_replicas(_needed(held, request.demand.unlearnt)),
        math.floor(min(gpu_ceiling(snapshot), 1e9) / held.shape.whole_gpus + 1e-9),
    )
    needed = min(recounted.sizing.needed_replicas, most)
    return replace(running, needed_replicas=max(running.needed_replicas, needed))


def _follows_the_load(snapshot: Snapshot) -> bool:
    return snapshot.resource.spec.scaling.mode == "Headroom"


def _needed(held: Candidate, demand: Demand) -> float:
    return size(
        replace(demand, engine=held.sizing.replica.engine), held.pool.gpu, held.layout
    ).needed_replicas


def _recounted(held: Candidate) -> Candidate | None:
    """At the speed that was learnt for its shape, if one was."""
    demand = held.request.demand
    if not demand.correction(held.sizing.replica).learnt:
        return None
    return replace(held, sizing=replace(held.sizing, needed_replicas=_needed(held, demand)))


def _seen_words(chosen: Candidate) -> str:
    learnt = chosen.request.demand.correction(chosen.sizing.replica)
    return (
        f"live traffic shows that a token takes {learnt.time:.2f} times as long as estimated, and the first "
        f"token {learnt.ttft:.2f} times"
    )


def growth_event(chosen: Candidate, before: PlanRecord, record: PlanRecord) -> Notice | None:
    """For the step in which a slow engine adds replicas."""
    rule = chosen.request.replicas
    was = rule.planned(before.needed_replicas)
    is_planned = rule.external is None and rule.observed is None and record.spec_hash == before.spec_hash
    if not (is_planned and chosen.planned_replicas > was and _recounted(chosen)):
        return None
    count = f"{counted(chosen.planned_replicas, 'replica')} in place of {was}"
    more = (chosen.planned_replicas - was) * chosen.replica_cost * HOURS_PER_MONTH
    return Notice(
        "SlowerThanPlanned",
        f"The declared traffic needs {count}, for ${more:,.0f} more a month: {_seen_words(chosen)}.",
    )


def limit_condition(snapshot: Snapshot, chosen: Candidate) -> Notice | None:
    """Why a slow engine has not been given all the replicas that it needs."""
    rule, recounted = chosen.request.replicas, _recounted(chosen)
    if not recounted or rule.pinned or rule.external is not None or rule.observed is not None:
        return None
    if (needed := recounted.needed_replicas) <= chosen.planned_replicas:
        return None
    seen, gpus = _seen_words(chosen), needed * chosen.shape.whole_gpus
    if rule.maximum and chosen.planned_replicas == rule.maximum:
        return Notice("MaxReplicas", f"{seen}: raise scaling.maxReplicas from {rule.maximum} to {needed}")
    if gpus > gpu_ceiling(snapshot):
        return Notice("GPUCeiling", f"{seen}, so {ceiling_words(snapshot, needed, gpus)}")
    return Notice(
        "SteepGrowth",
        f"{seen}, so this layout needs {needed} replicas, over {_MOST_GROWTH} times the estimate: relax "
        "spec.slo, or set the annotation plimsoll.dev/replan to a new value for the cheapest plan that "
        "meets it",
    )


def plan_advice(decision: Decision, chosen: Candidate) -> list[Advice]:
    """What a replan would gain, which may now be fewer replicas of the same shape."""
    recounted, best, rule = _recounted(chosen), decision.best, chosen.request.replicas
    if not recounted or not best or rule.external is not None or rule.observed is not None:
        return reasons.advice(decision)
    is_beaten = best is not chosen and best.cost * COST_TIE < recounted.cost
    if recounted.planned_replicas >= chosen.planned_replicas or is_beaten or chosen.sizing.rejection:
        return reasons.advice(decision)
    saving = (chosen.list_cost - recounted.list_cost) * HOURS_PER_MONTH
    message = (
        f"{_seen_words(chosen)}, so {counted(recounted.planned_replicas, 'replica')} would be enough "
        f"instead of {chosen.planned_replicas}, and save ${saving:,.0f} a month: set the annotation "
        "plimsoll.dev/replan to a new value to scale down"
    )
    return [Advice(reason="FasterThanPlanned", message=message, saving_per_month=round(saving, 2))]
