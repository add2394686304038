"""Every candidate with its figures and verdict: from a decision, or from what status keeps of one."""

from collections.abc import Sequence

from plimsoll.api.status import Alternative, Plan
from plimsoll.explanation.conversions import split_of, stored_split, times_of
from plimsoll.explanation.model import Considered
from plimsoll.messages.reasons import plan_reason
from plimsoll.messages.rejections import rejection_words
from plimsoll.messages.split import split_reason
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import Decision
from plimsoll.planning.losers import barred_pools, why_lost
from plimsoll.planning.sizing import predict_fleet
from plimsoll.planning.split import Part, Split

CHOSEN = "Chosen"


def considered(decision: Decision) -> list[Considered]:
    """The chosen one, those that work from the cheapest up, those that fail, then barred pools."""

    def order(each: Candidate) -> tuple[bool, bool, float, str, int]:
        fails = each.sizing.verdict is not None
        cost = 0.0 if fails else each.cost
        return each is not decision.chosen, fails, cost, each.pool.name, each.memory_bytes

    barred = [
        Considered(pool=pool.name, gpu=pool.gpu.name, verdict=why.verdict.value, reason=rejection_words(why))
        for pool, why in barred_pools(decision)
    ]
    split = decision.split
    groups = [_group(split, each) for each in split.parts] if split else []
    others = (each for each in decision.candidates if not (split and decision.uses(each)))
    return [*groups, *(_considered(decision, each) for each in sorted(others, key=order)), *barred]


def _group(split: Split, part: Part) -> Considered:
    """Its replicas get the same share of the load as all others, or that of their weight."""
    shape = part.candidate
    sharing = split.equivalent(shape.pool.name) or split.placed
    return Considered(
        pool=shape.pool.name,
        gpu=shape.gpu.name,
        layout=split_of(shape.layout, shape.sizing.replica),
        replicas=part.replicas,
        cost_per_hour=round(part.replicas * shape.replica_cost, 2),
        verdict=CHOSEN,
        reason=split_reason(split),
        **(
            times_of(predict_fleet(shape.request.demand, shape.sizing.replica, sharing)).model_dump()
            if shape.prediction
            else {}
        ),
    )


def _considered(decision: Decision, candidate: Candidate) -> Considered:
    why = None if candidate is decision.chosen else why_lost(decision, candidate)
    found = Considered(
        pool=candidate.pool.name,
        gpu=candidate.gpu.name,
        layout=split_of(candidate.layout, candidate.sizing.replica),
        verdict=why.verdict.value if why else CHOSEN,
        reason=rejection_words(why) if why else plan_reason(decision, candidate),
    )
    # A count that leaves a target out would make a shape that misses it look cheap.
    if (candidate.sizing.rejection and why) or candidate.prediction is None:
        return found
    figures = {"replicas": candidate.planned_replicas, "cost_per_hour": round(candidate.list_cost, 2)}
    return found.model_copy(update=figures | times_of(candidate.prediction).model_dump())


def stored_candidates(plan: Plan | None, alternatives: Sequence[Alternative]) -> list[Considered]:
    """Status keeps no loser's TTFT or TPOT."""
    losers = [
        Considered(
            **each.model_dump(include={"pool", "gpu", "replicas", "cost_per_hour", "latency_ms", "verdict"}),
            layout=stored_split(each),
            reason=each.reason,
        )
        for each in alternatives
    ]
    losers.sort(key=lambda each: (each.cost_per_hour is None, each.cost_per_hour or 0))
    if plan is None:
        return losers
    if len(plan.groups) > 1:  # status does not say which of them its times are of
        groups = [
            Considered(
                **each.model_dump(include={"pool", "gpu", "replicas"}),
                layout=stored_split(each),
                cost_per_hour=round(each.cost_per_hour, 2),
                verdict=CHOSEN,
                reason=plan.reason,
            )
            for each in plan.groups
        ]
        return [*groups, *losers]
    predicted = plan.predicted
    chosen = Considered(
        pool=plan.pool,
        gpu=plan.gpu,
        layout=stored_split(plan),
        replicas=plan.replicas,
        cost_per_hour=round(plan.cost.per_hour, 2),
        ttft_ms=predicted.ttft_ms if predicted else None,
        tpot_ms=(predicted.tpot_ms or None) if predicted else None,
        latency_ms=predicted.latency_ms if predicted else None,
        verdict=CHOSEN,
        reason=plan.reason,
    )
    return [chosen, *losers]
