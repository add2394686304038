"""Plans in brief, for a comment on a pull request."""

from collections import Counter
from collections.abc import Iterator, Sequence

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.status import Plan, PlanGroup
from plimsoll.api.units import parse_duration_seconds
from plimsoll.fleet.change import Action
from plimsoll.fleet.statement import by_pool
from plimsoll.messages.figures import TARGET_NAMES, counted, duration, plan_split_words, signed_dollars
from plimsoll.preview.cost_limit import CostLimit
from plimsoll.preview.growth import Growth
from plimsoll.preview.plans import Planned, Plans
from plimsoll.reports.bill import bill_table, bill_words
from plimsoll.reports.growth import growth_facts, growth_title
from plimsoll.reports.model import (
    Block,
    Bullet,
    Bullets,
    Column,
    Cut,
    Fact,
    LineBreak,
    Name,
    Row,
    Section,
    Strong,
    Table,
    Words,
)
from plimsoll.reports.plan_facts import applying_words, plan_facts, shows_bill, total_words, warnings_shared

_MOST_NAMES_IN_A_NOTE = 5
_ACTION_ORDER: tuple[Action, ...] = ("Blocked", "Delete", "Move", "Restart", "Create", "Scale", "Unchanged")


def headline(plans: Plans, limit: CostLimit | None, growth: Growth | None) -> str:
    """It says what fails."""
    unplaced = sum(not each.is_placed for each in plans.deployments)
    failures = [f"{counted(unplaced, 'deployment')} cannot be placed"] * bool(unplaced)
    failures += ["over the cost limit"] * bool(limit and limit.is_exceeded)
    at = f" {growth_title(growth).lower()}" if growth else ""
    return f"Plimsoll plan{at}{': ' * bool(failures)}{', and '.join(failures)}"


def digest(plans: Plans, limit: CostLimit | None, growth: Growth | None) -> list[Block]:
    """What matters most comes first, and is the last to be cut."""
    deployments = sorted(plans.deployments, key=_urgency)
    unplaced = (each for each in deployments if not each.is_placed)
    problems = [Bullet([_name(each), ": ", each.outcome.state.notice.message]) for each in unplaced]
    reasons = [_reasons(each) for each in deployments if each.outcome.plan or each.change]
    outlook = [
        Bullet([Strong(each.label), ": ", each.text]) for each in (growth_facts(growth) if growth else ())
    ]
    columns = _columns(has_changes=plans.cost_per_month_change is not None)
    return [
        Bullets([Bullet(each) for each in _summary(plans, limit)]),
        *_listed(growth_title(growth) if growth else "", outlook, Cut(0.25, "more line")),
        *_listed("Problems", problems, Cut(0.25, "more problem")),
        Table(columns, [_row(each) for each in deployments], Cut(0.65, "more deployment")),
        *[Section("The bill", [bill_table(by_pool(plans.costs.bill))])] * shows_bill(plans),
        *_listed("Warnings", _warnings(deployments), Cut(0.5, "more warning")),
        *_listed("Assumptions", [Bullet(each) for each in plans.assumptions], Cut(0.5, "more assumption")),
        *_listed("Reasons", reasons, Cut(1, "more reason"), folded=True),
    ]


def _listed(title: str, items: Sequence[Bullet], cut: Cut, *, folded: bool = False) -> list[Section]:
    return [Section(title, [Bullets(items, cut=cut)], folded=folded)] if items else []


def _joined(parts: Sequence[Words], between: Words) -> list[Words]:
    return [each for part in parts for each in (between, part)][1:]


def _urgency(planned: Planned) -> tuple[bool, int, float]:
    change = planned.change
    if change is None:
        return planned.is_placed, 0, 0
    return planned.is_placed, _ACTION_ORDER.index(change.action), -abs(change.cost_per_month_change)


def _summary(plans: Plans, limit: CostLimit | None) -> Iterator[Words]:
    if plans.cost_per_month_change is not None:
        yield Strong(applying_words(plans))
        if counts := Counter(each.change.action for each in plans.deployments if each.change):
            yield ", ".join(f"{each}: {counts[each]:,}" for each in _ACTION_ORDER if counts[each])
    yield total_words(plans) + " (placeholder prices)" * plans.has_reference_prices
    if shows_bill(plans):
        yield f"The bill is {bill_words(by_pool(plans.costs.bill).total)}"
    if limit:
        yield Strong(limit.message) if limit.is_exceeded else limit.message


def _name(planned: Planned) -> Name:
    return Name("/".join(planned.resource.key))


def _columns(*, has_changes: bool) -> list[Column]:
    return [
        Column("Deployment"),
        *[Column("Change")] * has_changes,
        Column("Placement"),
        Column("Replicas", "figure"),
        Column("Monthly cost", "figure"),
        Column("Predicted latency"),
        Column("Trust"),
    ]


def _row(planned: Planned) -> Row:
    plan, change, spec = planned.outcome.plan, planned.change, planned.resource.spec
    cells: list[Words] = [[_name(planned), LineBreak(), Name(spec.model.id)]]
    cost: list[Words] = [f"${planned.cost_per_month:,.0f}"]
    if change:
        action: list[Words] = [change.action if change.action == "Unchanged" else Strong(change.action)]
        action += [f"replaces {counted(change.restarts, 'pod')}"] * bool(change.restarts)
        action += [Strong("downtime")] * change.downtime
        cells.append(_joined(action, LineBreak()))
        if change.cost_per_month_change:
            cost += [LineBreak(), f"({signed_dollars(change.cost_per_month_change)})"]
    if not plan:
        state: Words = (
            "–" if planned.is_deleted else "paused" if planned.is_placed else Strong("cannot be placed")
        )
        return Row([*cells, state, "–", cost if change else "–", "–", "–"])
    placement = _joined(
        [_placement(each, is_alone=len(plan.groups) == 1) for each in plan.groups], LineBreak()
    )
    replicas: list[Words] = [str(plan.replicas)]
    if plan.missing_replicas:
        replicas += [LineBreak(), Strong(f"{plan.missing_replicas} missing")]
    return Row([*cells, placement, replicas, cost, _latency(plan, spec), _trust(plan)])


def _placement(group: PlanGroup, *, is_alone: bool) -> Words:
    shape = f"{group.gpu}, {plan_split_words(group)}, {group.weights}"
    return (
        [Name(group.pool), LineBreak(), shape]
        if is_alone
        else [f"{group.replicas} in ", Name(group.pool), f": {shape}"]
    )


def _latency(plan: Plan, spec: InferenceDeploymentSpec) -> Words:
    """Each time that has a target, against it; with no target, the first that apply."""
    if (predicted := plan.predicted) is None:
        return "–"
    times = {"ttft": predicted.ttft_ms, "tpot": predicted.tpot_ms, "latency": predicted.latency_ms}
    targets = {name: parse_duration_seconds(each) for name in times if (each := getattr(spec.slo, name))}
    parts: list[Words] = []
    for name in targets or [name for name, ms in times.items() if ms][:2]:
        seconds, target = times[name] / 1000, targets.get(name)
        part = f"P{predicted.percentile} {TARGET_NAMES[name]} {duration(seconds)}"
        if target and seconds > target:
            parts.append(Strong(f"{part}, misses {duration(target)}"))
        elif target and predicted.high and getattr(predicted.high, f"{name}_ms") / 1000 > target:
            parts.append(Strong(f"{part}, may miss {duration(target)}"))
        else:
            parts.append(f"{part} ≤ {duration(target)}" if target else part)
    return _joined(parts, LineBreak())


def _trust(plan: Plan) -> str:
    confidence = plan.confidence
    if confidence.basis == "measured":
        return "measured"
    if confidence.level == "Extrapolated":
        return f"extrapolated, ±{confidence.latency_error_percent}% or worse"
    return f"estimated, ±{confidence.latency_error_percent}%"


def _warnings(deployments: Sequence[Planned]) -> list[Bullet]:
    return [
        Bullet([_first_names([Name("/".join(key)) for key in keys]), ": ", message])
        for message, keys in warnings_shared(deployments, with_advice=True).items()
    ]


def _first_names(names: Sequence[Name]) -> Words:
    others = len(names) - _MOST_NAMES_IN_A_NOTE
    return [_joined(names[:_MOST_NAMES_IN_A_NOTE], ", "), f" and {others:,} more" * (others > 0)]


def _reasons(planned: Planned) -> Bullet:
    facts = [Fact("Change", planned.change.summary)] if planned.change else []
    facts += plan_facts(planned.outcome.plan) if planned.outcome.plan else ()
    return Bullet(_name(planned), facts)
