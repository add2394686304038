"""What the planner would do if the traffic observed were the traffic declared."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import yaml

from plimsoll.api.base import Object
from plimsoll.api.status import Advice, Plan, TrafficPeak
from plimsoll.fleet.plan import plan_fleet
from plimsoll.headroom.estimate import stretched_mix
from plimsoll.messages import reasons
from plimsoll.messages.figures import HOURS_PER_MONTH, counted, load_words
from plimsoll.messages.split import part_words
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import COST_TIE, Decision
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.sizing.architecture.model import shape_from_json, with_task
from plimsoll.sizing.images import as_declared
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.traffic import Load, Mix, Prefixes, RequestClass
from plimsoll.workload.request import ModelInput, declared_mix

_HOURS_TO_SHRINK = 7 * 24  # any less may be a night or a weekend
_OF_THE_PLAN = ("BetterPlan", "CheaperPlan", "FasterPlan", "FasterThanPlanned")
_LEAST_EXCESS = 1.1  # a load this near the declared one is the declared one, seen by chance


def observed_advice(
    snapshot: Snapshot, model: ModelInput, outcome: Outcome, days: Sequence[TrafficPeak], *, may_shrink: bool
) -> list[Advice]:
    """The outcome's advice, with all that is about the plan judged at the highest of the daily peaks."""
    plan = outcome.plan
    if plan is None or (peak := _at_the_peak(snapshot, model, plan, days, may_shrink=may_shrink)) is None:
        return list(outcome.advice)
    others = [each for each in outcome.advice if each.reason not in _OF_THE_PLAN]
    declare = f"In the same edit, under spec, set traffic: {peak.paste}"
    moves = [
        each.model_copy(update={"message": f"{peak.seen}. At that load, {each.message}. {declare}"})
        for each in reasons.advice(peak.decision)
    ]
    return [*moves, *others, *filter(None, [_on_traffic(snapshot, plan, peak)])]


class _Peak(NamedTuple):
    """What would be decided if the peak were declared."""

    day: TrafficPeak
    decision: Decision
    is_more: bool
    may_shrink: bool
    seen: str
    paste: str


def _at_the_peak(
    snapshot: Snapshot, model: ModelInput, plan: Plan, days: Sequence[TrafficPeak], *, may_shrink: bool
) -> _Peak | None:
    """None while the declared traffic is the better guide."""
    peak = max(days, key=lambda day: day.gpus, default=None)
    if peak is None or not peak.input_tokens or not (peak.requests_per_second and peak.concurrency):
        return None
    spec = snapshot.resource.spec
    shape = shape_from_json(model.shape)
    declared = declared_mix(spec, with_task(shape, spec.model.task or shape.task))
    hits = peak.shared_prefix_percent / 100
    mix = stretched_mix(declared, peak.input_tokens, peak.output_tokens, hits, plan.max_context)
    said = spec.traffic.load(declared)
    load = Load(said.kind, peak.requests_per_second if said.kind == "rate" else math.ceil(peak.concurrency))
    hours = sum(day.observed_hours for day in days)
    may_shrink = may_shrink and hours >= _HOURS_TO_SHRINK
    is_more = load.amount > said.amount * _LEAST_EXCESS or any(map(_is_heavier, mix, declared))
    if not (is_more or may_shrink):
        return None
    block = _block(mix, load)
    written = spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    edited = replace(snapshot.resource, raw_spec=written | {"traffic": block})
    what_if = plan_fleet(
        [replace(snapshot, resource=edited, model=model)], snapshot.view, explained=[edited.key]
    )
    if (decision := what_if.outcomes[edited.key].decision) is None:
        return None  # a block that would be refused is no advice
    span = counted(hours // 24, "day") if hours >= 48 else f"{hours} hours" if hours else "under 6 hours"
    seen = (
        f"the peak in {span} of observation, on {peak.date}, was {load_words(load)} of "
        f"{peak.input_tokens:,} tokens in and {peak.output_tokens:,} out; {load_words(said)} are declared"
    )
    paste = yaml.safe_dump(block, default_flow_style=True, sort_keys=False, width=math.inf).strip()
    return _Peak(peak, decision, is_more, may_shrink, seen, paste)


def _on_traffic(snapshot: Snapshot, plan: Plan, found: _Peak) -> Advice | None:
    """If declaring the peak would change the plan."""
    spec, chosen = snapshot.resource.spec, found.decision.chosen
    peak, _, is_more, may_shrink, seen, paste = found
    is_followed = spec.scaling.mode in ("Headroom", "External")
    split = found.decision.split
    if is_followed and (chosen is None or split or _is_running(chosen, plan)):
        return None

    cost = split.list_cost if split else chosen.list_cost if chosen else plan.cost.per_hour
    saving = (plan.cost.per_hour - cost) * HOURS_PER_MONTH
    share = split.merit[0] if split else chosen.share if chosen else 0
    falls_short = chosen is None or share < 1 or chosen.sizing.verdict is not None
    if is_followed:  # the plan's cost is that of the replicas of the moment
        reason = "TrafficAboveDeclared" if is_more else "TrafficBelowDeclared"
    elif chosen is None or falls_short or cost > plan.cost.per_hour * COST_TIE:
        if not is_more:
            return None
        reason = "TrafficAboveDeclared"
    elif may_shrink and plan.cost.per_hour > cost * COST_TIE:
        # `peak.gpus` allows for the speed that was seen, and the planner does not.
        spare = 1 - spec.headroom_percent / 100
        gpus = split.gpus if split else chosen.planned_replicas * chosen.sizing.replica.whole_gpus
        if _is_running(chosen, plan) and peak.gpus > gpus * spare * COST_TIE:
            return None
        reason = "TrafficBelowDeclared"
    else:
        return None

    is_priced = not (is_followed or falls_short)
    shapes = [each.candidate for each in split.parts] if split else [chosen]
    is_in_place = any(each and snapshot.workload_of(each.workload_id) for each in shapes)
    restarts = " No pod restarts." * (is_in_place and not falls_short)
    effect = _effect(chosen, falls_short, is_followed)
    if split and not falls_short:
        effect = f"Declaring that traffic would run {' and '.join(map(part_words, split.parts))}"
    money = f", and {'save' if saving > 0 else 'cost another'} ${abs(saving):,.0f} a month" * is_priced
    return Advice(
        reason=reason,
        message=f"{seen}. {effect}{money}.{restarts} Under spec, set traffic: {paste}",
        saving_per_month=round(saving, 2) if is_priced else None,
    )


def _is_heavier(seen: RequestClass, said: RequestClass) -> bool:
    return (
        seen.input_tokens * (1 - seen.shared_prefix)
        > said.input_tokens * (1 - said.shared_prefix) * _LEAST_EXCESS
        or seen.output_tokens > said.output_tokens * _LEAST_EXCESS
    )


def _is_running(chosen: Candidate, plan: Plan) -> bool:
    layout, replica = chosen.layout, chosen.sizing.replica
    return (
        (chosen.pool.name, replica.gpu.name) == (plan.pool, plan.gpu)
        and (replica.tensor_parallel, replica.pipeline_parallel, replica.data_parallel)
        == (plan.tensor_parallel, plan.pipeline_parallel, plan.data_parallel)
        and (layout.weights, layout.kv_cache) == (plan.weights, plan.kv_cache)
    )


def _effect(chosen: Candidate | None, falls_short: bool, is_followed: bool) -> str:
    if chosen is None or falls_short:
        return "No plan carries that with its headroom: add GPUs, allow more replicas or relax spec.slo"
    count = "replicas" if is_followed else counted(chosen.planned_replicas, "replica")
    return (
        f"Declaring that traffic would run {count} {_shape_words(chosen.sizing.replica)} in pool "
        f"{chosen.pool.name}"
    )


def _shape_words(replica: Replica) -> str:
    if mig := replica.gpu.mig:
        return f"on {mig.profile} slices"
    stages = f" × PP {replica.pipeline_parallel}" * (replica.pipeline_parallel > 1)
    stages += f" × DP {replica.data_parallel}" * (replica.data_parallel > 1)
    return f"at TP {replica.tensor_parallel}{stages}" + f" on {replica.nodes} nodes each" * (
        replica.nodes > 1
    )


def _block(mix: Mix, load: Load) -> Object:
    def request(each: RequestClass) -> Object:
        images, prefixes = each.images, each.prefixes or Prefixes(1)
        fields = {
            "weight": _plain(each.weight) if len(mix) > 1 else None,
            "inputTokens": each.input_tokens,
            "outputTokens": each.output_tokens,
            "spreadPercent": round(100 * each.spread),
            "sharedPrefixPercent": round(100 * each.shared_prefix),
            "distinctPrefixes": round(prefixes.distinct) if prefixes.distinct > 1 else None,
            "requestsPerPrefix": _plain(prefixes.uses) if prefixes.uses < math.inf else None,
            "prefixSet": prefixes.name,
            "images": images and {"count": images.count, "width": images.width, "height": images.height},
        }
        return {name: value for name, value in fields.items() if value}

    key = "requestsPerSecond" if load.kind == "rate" else "concurrency"
    return {key: _plain(load.amount), "requests": [request(as_declared(each)) for each in mix]}


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number
