"""A plan over several pools, as status shows it."""

from collections.abc import Mapping

from plimsoll.api.status import Plan, PlanGroup
from plimsoll.messages.figures import counted, per_hour
from plimsoll.messages.plan import with_token_costs
from plimsoll.messages.rejections import rejection_words
from plimsoll.messages.shapes import load_asked, shape_words
from plimsoll.planning.split import Part, Split


def split_plan(split: Split, plans: Mapping[str, Plan]) -> Plan:
    """`plans` are the groups' own, by pool. What they hold beyond the split's counts is outgoing."""
    counts = {each.candidate.pool.name: each.replicas for each in split.parts}
    staying, outgoing = list[PlanGroup](), list[PlanGroup]()
    for pool in sorted(plans, key=lambda name: [*counts, name].index(name)):
        for group in plans[pool].groups:
            count = 0 if group.outgoing else min(group.replicas, counts.get(pool, 0))
            price = group.cost_per_hour / group.replicas if group.replicas else 0.0
            for kept, replicas, leaves in ((staying, count, None), (outgoing, group.replicas - count, True)):
                if replicas:
                    figures = {"replicas": replicas, "cost_per_hour": round(replicas * price, 4)}
                    kept.append(group.model_copy(update=figures | {"outgoing": leaves}))
    largest = max((pool for pool in (*counts, *plans) if pool in plans), key=lambda pool: counts.get(pool, 0))
    plan, weakest = plans[largest], plans.get(split.weakest.pool.name, plans[largest])
    idle = sum(each.cost.per_hour_with_new_nodes - each.cost.per_hour for each in plans.values())
    cost = {
        "per_hour_with_new_nodes": round(plan.cost.per_hour + idle, 4),
        "reference_prices": any(each.cost.reference_prices for each in plans.values()),
    }
    if plan.cost.awake_per_hour is not None:
        cost["awake_per_hour"] = round(sum(each.cost_per_hour for each in staying), 4)
    missing = max(0, split.wanted - split.placed)
    warnings = [each for one in plans.values() for each in one.warnings]
    plan = plan.model_copy(
        update={
            "missing_replicas": missing,
            "nodes_to_add": sum(each.nodes_to_add for each in plans.values()),
            "predicted": weakest.predicted,
            "confidence": weakest.confidence,
            "cost": plan.cost.model_copy(update=cost),
            "reason": split_reason(split),
            "warnings": [f"no room for {counted(missing, 'more replica')}"] * bool(missing)
            + list(dict.fromkeys(warnings)),
        }
    )
    plan = with_token_costs(plan.with_groups(staying or plan.groups))
    return plan.with_groups([*plan.groups, *outgoing])


def split_reason(split: Split) -> str:
    """The decision in a sentence or two."""
    groups = " and ".join(map(part_words, split.parts))
    if split.placed < split.wanted:
        why = f"all that there is room for, of the {counted(split.wanted, 'replica')} needed"
    else:
        why = f"the cheapest GPUs available for {load_asked(split.weakest)}"
    is_unequal = any(each.candidate.sufficient_replicas < split.wanted for each in split.parts)
    weakest = (
        f" Traffic is spread evenly, so the slowest replicas, in pool {split.weakest.pool.name}, set the "
        "count."
    )
    if split.is_weighted:
        is_unequal, weakest = (
            True,
            " The Gateway's route weights each pool by its capacity, so every replica is fully used.",
        )
    return f"{groups} at {per_hour(split.list_cost)}: {why}.{weakest * is_unequal}"


def part_words(part: Part) -> str:
    """`8 replicas of 1 × H100-SXM in pool h100 (reserved)`."""
    pricing, spec = part.candidate.pricing, part.candidate.pool.spec
    kind = " (spot)" if spec.spot else " (reserved)" if any(pricing.prepaid) else ""
    return shape_words(part.candidate, part.replicas) + kind


def shortage_words(split: Split) -> str:
    """Why each of its pools takes no more."""
    for part in reversed(split.parts):
        quota, others = part.offer.quota, split.pods_beside(part)
        if quota and quota.replicas_afresh(others) <= part.replicas:
            return rejection_words(quota.shortage(others, part.replicas + split.wanted - split.placed))
    return "; ".join(
        f"in pool {each.candidate.pool.name}, {_limit_words(split, each)}" for each in split.parts
    )


def _limit_words(split: Split, part: Part) -> str:
    if part.replicas >= part.offer.room.replicas:
        return rejection_words(part.candidate.room_query.shortage())
    if part.candidate.pool.spec.spot and part.candidate.request.max_spot_percent < 100:
        return f"placement.maxSpotPercent allows {part.candidate.request.spot_replicas(split.wanted)}"
    return f"more would exceed the limit of {split.gpus:g} GPUs: set scaling.maxReplicas to raise it"
