"""A whole explanation: of a plan just made, or of the one that a resource's status holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from plimsoll.api.resource import Resource
from plimsoll.api.status import InferenceDeploymentStatus, Plan, PlanGroup
from plimsoll.explanation.bottleneck import bottleneck_of
from plimsoll.explanation.break_even import ApiPrices, break_even
from plimsoll.explanation.candidates import considered, stored_candidates
from plimsoll.explanation.comparison import compare_layouts
from plimsoll.explanation.conversions import asked_of, estimated_memory, gpu_memory, split_of, stored_split
from plimsoll.explanation.cost_by_load import cost_by_load
from plimsoll.explanation.model import Explanation, State
from plimsoll.explanation.priced import Priced, at_the_declared_load
from plimsoll.explanation.roofline import roofline_of
from plimsoll.explanation.savings import Checkpoints, savings_of
from plimsoll.fleet.change import Change
from plimsoll.messages.figures import counted, per_hour
from plimsoll.planning.choice import Decision
from plimsoll.planning.nearest import nearest_miss
from plimsoll.rollout.outcome import Outcome
from plimsoll.sizing.rejection import Verdict
from plimsoll.sizing.traffic import Mix

_UNPLANNED = (
    "The operator has not planned this resource yet: check that it is running. "
    "To see what it would do, explain the manifest with -f and --cluster."
)
_LEFT_OUT = (
    "This report uses only the resource's status and spec, so it lacks savings, costs at other loads, the "
    "layout comparison and the alternatives' TTFT and TPOT"
)
_NO_BREAK_EVEN = (
    "There is no comparison with the API: it needs a plan that this command can recalculate, and that "
    "carries the load."
)


@dataclass(frozen=True, slots=True)
class Market:
    """What could be had besides the cluster's GPUs."""

    checkpoints: Checkpoints = lambda _: {}
    api_prices: ApiPrices | None = None


_NO_MARKET = Market()


def explain_outcome(
    resource: Resource, outcome: Outcome, change: Change | None = None, market: Market = _NO_MARKET
) -> Explanation:
    """What the operator would do."""
    state = State(kind=outcome.state.kind, **outcome.state.notice._asdict())
    placed = _is_placed(outcome.plan, state) and not outcome.is_held
    explanation = Explanation(
        namespace=resource.namespace,
        name=resource.name,
        placed=placed,
        state=None if placed and outcome.plan else state,
        change=change,
        plan=outcome.plan,
        advice=list(outcome.advice),
    )
    explanation = _detailed(explanation, resource, outcome.decision)
    is_running = change is not None and change.action != "Create"
    return _advised(explanation, resource, outcome.decision, market, is_running=is_running)


def explain_status(
    resource: Resource, decision: Decision | None, why_not: str = "", market: Market = _NO_MARKET
) -> Explanation:
    """What the operator holds. `decision` is made again here, and adds detail only if it agrees.

    `why_not` says why there is none.
    """
    status = InferenceDeploymentStatus.model_validate(resource.status)
    state, notes, plan = _state(status), [], status.plan and status.plan.without_outgoing()
    if status.observed_generation != resource.generation:
        decision, why_not = None, "the operator has yet to act on the latest spec"
    elif decision and not _agrees(decision, plan):
        decision, why_not = None, "planning again now gives a different result from the one in status"
    if not status.conditions:
        notes.append(_UNPLANNED)
    elif decision is None:
        notes.append(f"{_LEFT_OUT}, because {why_not}.")
    notes += [
        f"Left out, as a move replaces them: {counted(each.replicas, 'replica')} in pool {each.pool}, "
        f"at {per_hour(each.cost_per_hour)}."
        for each in (status.plan.groups if status.plan else ())
        if each.outgoing
    ]
    explanation = Explanation(
        namespace=resource.namespace,
        name=resource.name,
        placed=state is not None and _is_placed(plan, state),
        state=state,
        plan=plan,
        observed=status.headroom,
        candidates=stored_candidates(plan, status.alternatives),
        advice=status.advice,
        notes=notes,
    )
    return _advised(_detailed(explanation, resource, decision), resource, decision, market, is_running=True)


def _is_placed(plan: Plan | None, state: State) -> bool:
    return not plan.missing_replicas if plan else state.kind != "Stalled"


def _state(status: InferenceDeploymentStatus) -> State | None:
    by_type = {each.type: each for each in status.conditions}
    for kind in ("Stalled", "Reconciling", "Paused", "Ready"):
        if (found := by_type.get(kind)) and found.status == "True":
            return State(kind=kind, reason=found.reason, message=found.message)
    return None


def _agrees(decision: Decision, plan: Plan | None) -> bool:
    chosen = decision.chosen
    if chosen is None or plan is None:
        return chosen is None and plan is None
    shapes = [each.candidate for each in decision.split.parts] if decision.split else [chosen]
    decided = {each.pool.name: (each.gpu.name, split_of(each.layout, each.sizing.replica)) for each in shapes}
    groups: Sequence[Plan | PlanGroup] = plan.groups or [plan]
    return decided == {each.pool: (each.gpu, stored_split(each)) for each in groups}


def _mix(resource: Resource, plan: Plan | None) -> Mix:
    """Without the model, only the plan shows that it writes nothing."""
    mix = resource.spec.traffic.mix()
    if plan and plan.predicted and not plan.predicted.output_tokens_per_second:
        return tuple(replace(each, output_tokens=0) for each in mix)
    return mix


def _detailed(explanation: Explanation, resource: Resource, decision: Decision | None) -> Explanation:
    plan, chosen = explanation.plan, decision.chosen if decision else None
    more: dict[str, object] = {}
    if plan and (layout := stored_split(plan)):
        more["memory"] = gpu_memory(plan.memory, plan.gpu, layout)
    if resource.is_valid:
        mix = decision.request.demand.mix if decision else _mix(resource, plan)
        asked = asked_of(resource.spec, mix, chosen.sizing.replica if chosen else None)
        weakest = decision.split.weakest if decision and decision.split else chosen
        carried = weakest and (weakest.sizing.missed or weakest.sizing.capacity)
        more |= {"model": resource.spec.model.id, "asked": asked}
        more["bottleneck"] = plan and bottleneck_of(plan, asked, carried.prediction if carried else None)
    if decision:
        more["candidates"] = considered(decision)
        focus = chosen or nearest_miss(decision.candidates)
        # Memory says nothing of a layout that is ruled out whatever it has.
        if focus and (chosen or focus.sizing.verdict not in (Verdict.ILLEGAL, Verdict.NOT_ALLOWED)):
            more.setdefault("memory", estimated_memory(focus.layout, focus.sizing.replica))
            more["comparison"] = compare_layouts(focus, is_chosen=focus is chosen)
    return explanation.model_copy(update=more)


def _advised(
    explanation: Explanation,
    resource: Resource,
    decision: Decision | None,
    market: Market,
    *,
    is_running: bool,
) -> Explanation:
    """A plan that fails has no cost worth comparing with."""
    more: dict[str, object] = {}
    if decision and (plan := Priced.of(decision)) and not any(each.sizing.verdict for each in plan.shapes):
        plan = at_the_declared_load(plan)
        more["roofline"] = roofline_of(plan.weakest)
        more["cost_by_load"] = cost_by_load(plan.weakest)
        if plan.share >= 1:
            more["savings"] = savings_of(plan, resource.spec.model, market.checkpoints, is_running=is_running)
        if market.api_prices and plan.weakest.load_share >= 1:
            more["break_even"] = break_even(plan, market.api_prices)
    if market.api_prices and not more.get("break_even"):
        more["notes"] = [*explanation.notes, _NO_BREAK_EVEN]
    return explanation.model_copy(update=more)
