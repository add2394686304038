"""Plans as JSON, and for the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console

from plimsoll.api.base import Object
from plimsoll.api.status import Alternative
from plimsoll.explanation.plan_facts import Fact, change_facts, cost_change_words, plan_facts
from plimsoll.messages.figures import (
    HOURS_PER_MONTH,
    counted,
    per_hour,
    split_name,
)
from plimsoll.preview.cost_limit import CostLimit
from plimsoll.preview.plans import Planned, Plans
from plimsoll.reports.terminal import aligned, new_console, print_facts, print_row

_MOST_POOL_WIDTH = 24


def as_json(plans: Plans, limit: CostLimit | None = None) -> Object:
    """The plan and alternatives are as in status."""
    change = plans.cost_per_month_change
    return {
        "deployments": [_deployment_json(each) for each in plans.deployments],
        "assumptions": plans.assumptions,
        "costPerMonth": plans.cost_per_month,
        "costPerMonthWithNewNodes": plans.cost_per_month_with_new_nodes,
        "referencePrices": plans.has_reference_prices,
        **({} if change is None else {"costPerMonthChange": change}),
        **({"costLimit": limit.to_object()} if limit else {}),
    }


def _deployment_json(planned: Planned) -> Object:
    outcome = planned.outcome
    return {
        "namespace": planned.resource.namespace,
        "name": planned.resource.name,
        "plan": outcome.plan.to_object() if outcome.plan else None,
        "alternatives": [alternative.to_object() for alternative in outcome.alternatives or ()],
        "advice": [advice.to_object() for advice in outcome.advice],
        "problem": None if planned.is_placed else outcome.state.notice._asdict(),
        **({"change": planned.change.to_object()} if planned.change else {}),
    }


def print_plans(plans: Plans, limit: CostLimit | None = None) -> None:
    """Each decision with its losers, then the total."""
    console = new_console()
    for assumption in plans.assumptions:
        print_row(console, "", assumption, "dim")
    for index, planned in enumerate(plans.deployments):
        console.line(int(bool(index or plans.assumptions)))
        print_row(console, "", f"{'/'.join(planned.resource.key)}  {planned.resource.spec.model.id}", "bold")
        print_facts(console, _facts(planned), "  ")
        if planned.outcome.alternatives and not _is_unchanged(planned):
            console.line()
            _print_losers(console, planned.outcome.alternatives)
    if len(plans.deployments) > 1:
        console.line()
        print_row(console, "", total_words(plans), "bold")
    if plans.cost_per_month_change is not None:
        console.line()
        print_row(console, "", applying_words(plans), "bold")
    if limit:
        console.line()
        print_row(console, "", limit.message, "bold red" if limit.is_exceeded else "")


def total_words(plans: Plans) -> str:
    """How many have a place, and what they cost together."""
    staying = [each for each in plans.deployments if not each.is_deleted]
    count = f"{sum(each.is_placed for each in staying):,} of {len(staying):,} placed"
    monthly = plans.cost_per_month
    words = f"{count}: {per_hour(monthly / HOURS_PER_MONTH)}, ${monthly:,.0f} a month"
    if plans.idle_cost_per_hour:
        whole = plans.cost_per_month_with_new_nodes
        words += f"; {per_hour(whole / HOURS_PER_MONTH)} with new nodes counted whole"
    return words


def applying_words(plans: Plans) -> str:
    """All the changes in one line."""
    restarts = sum(each.change.restarts for each in plans.deployments if each.change)
    deleted = sum(each.is_deleted for each in plans.deployments)
    deletes = f"deletes {counted(deleted, 'deployment')} and " * bool(deleted)
    cost = cost_change_words(plans.cost_per_month_change or 0)
    return f"Applying this {deletes}replaces {counted(restarts, 'pod')}: {cost}"


def _is_unchanged(planned: Planned) -> bool:
    """These are told briefly, so that the changes stand out."""
    return planned.is_placed and planned.change is not None and planned.change.action == "Unchanged"


def _facts(planned: Planned) -> Iterator[Fact]:
    if planned.change:
        yield from change_facts(planned.change)
    if not planned.is_placed:
        yield "Problem", planned.outcome.state.notice.message
    if plan := planned.outcome.plan:
        is_brief = _is_unchanged(planned)
        yield from (fact for fact in plan_facts(plan) if not is_brief or fact[0] in ("Plan", "Warning"))
    for advice in planned.outcome.advice:
        yield "Advice", advice.message


def _print_losers(console: Console, alternatives: Sequence[Alternative]) -> None:
    show_precision = len({(each.weights, each.kv_cache) for each in alternatives if each.weights}) > 1
    rows = [("Pool", "Layout", "Weights/KV", "Verdict", "Why it lost")]
    for each in alternatives:
        pool = short_pool_name(each.pool)
        precision = f"{each.weights}/{each.kv_cache}" if each.weights else "-"
        rows.append((pool, _short_layout(each), precision, each.verdict, each.reason))
    columns = (0, 1, 2, 3) if show_precision else (0, 1, 3)
    leads = aligned([[row[column] for column in columns] for row in rows])
    for index, (lead, row) in enumerate(zip(leads, rows, strict=True)):
        print_row(console, f"  {lead}  ", row[-1], "" if index else "dim")


def _short_layout(each: Alternative) -> str:
    if profile := each.gpu.partition("-MIG-")[2]:
        return profile
    if each.tensor_parallel is None:
        return "-"
    return split_name(each.tensor_parallel, each.pipeline_parallel or 1, bool(each.expert_parallel))


def short_pool_name(name: str) -> str:
    """Pools of one cloud tend to differ at their ends."""
    half = _MOST_POOL_WIDTH // 2
    return name if len(name) <= _MOST_POOL_WIDTH else f"{name[: half - 1]}…{name[-half:]}"
