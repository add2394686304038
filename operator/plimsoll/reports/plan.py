"""The report of `plimsoll plan`."""

from collections.abc import Iterator, Sequence

from plimsoll.api.base import Object
from plimsoll.api.status import Alternative
from plimsoll.fleet.statement import by_pool
from plimsoll.messages.figures import split_name
from plimsoll.preview.cost_limit import CostLimit
from plimsoll.preview.growth import Growth
from plimsoll.preview.plans import Planned, Plans
from plimsoll.reports.bill import bill_table, bill_words
from plimsoll.reports.growth import growth_facts, growth_title
from plimsoll.reports.model import (
    Article,
    Block,
    Bullet,
    Bullets,
    Column,
    Fact,
    Facts,
    Gap,
    Note,
    Report,
    Row,
    Strong,
    Table,
    problem,
    warning,
)
from plimsoll.reports.plan_digest import digest, headline
from plimsoll.reports.plan_facts import (
    POOL_COLUMN,
    applying_words,
    change_facts,
    plan_facts,
    shows_bill,
    total_words,
)
from plimsoll.reports.plan_table import fleet_findings, fleet_table


def plan_report(
    plans: Plans, limit: CostLimit | None = None, growth: Growth | None = None, *, detail: bool = False
) -> Report:
    """One decision with its losers. Several lead with a table, and have those only with `detail`."""
    deployments, is_fleet = plans.deployments, len(plans.deployments) > 1
    blocks: list[Block] = [] if is_fleet else [_article(each) for each in deployments]
    if is_fleet:
        prices = " (placeholder prices)" * plans.has_reference_prices
        blocks += [fleet_table(deployments), Gap(), Note([Strong(total_words(plans)), prices])]
    if shows_bill(plans):
        bill = by_pool(plans.costs.bill)
        blocks += [Gap(), bill_table(bill), Gap(), Note(Strong(f"The bill is {bill_words(bill.total)}."))]
    if plans.cost_per_month_change is not None:
        blocks += [Gap(), Note(Strong(applying_words(plans)))]
    if growth:
        blocks.append(Article(growth_title(growth), "", [Facts(list(growth_facts(growth)))]))
    if is_fleet:
        blocks += _fleet_notes(plans, detail)
    if limit:
        blocks += [Gap(), Note(Strong(limit.message), "bad") if limit.is_exceeded else Note(limit.message)]
    return Report(
        "plan",
        headline(plans, limit, growth),
        blocks,
        _payload(plans, limit) | ({"growth": growth.to_object()} if growth else {}),
        assumptions=() if is_fleet else plans.assumptions,
        digest=digest(plans, limit, growth),
    )


def _fleet_notes(plans: Plans, detail: bool) -> list[Block]:
    assumed = [Note(each, "aside") for each in plans.assumptions]
    if detail:
        return [*[Gap()] * bool(assumed), *assumed, *map(_article, plans.deployments)]
    findings = list(fleet_findings(plans.deployments))
    more = Note("--detail shows each plan, its advice, and the shapes that lost.", "aside")
    found: list[Block] = [Gap(), Facts(findings)] if findings else []
    return [*found, Gap(), *assumed, more]


def bad_input_report(message: str) -> Report:
    """In a pull request, it takes the place of the last good plan."""
    faults = Bullets([Bullet(line.strip()) for line in message.split("\n")])
    return Report("plan", "Plimsoll plan: the input cannot be planned", [faults], None)


def _article(planned: Planned) -> Article:
    # What is unchanged is told briefly, so that the changes stand out.
    is_brief = planned.is_placed and planned.change is not None and planned.change.action == "Unchanged"
    blocks: list[Block] = [Facts(list(_facts(planned, is_brief)))]
    if planned.outcome.alternatives and not is_brief:
        blocks += [Gap(), _losers(planned.outcome.alternatives)]
    return Article("/".join(planned.resource.key), planned.resource.spec.model.id, blocks)


def _facts(planned: Planned, is_brief: bool) -> Iterator[Fact]:
    if planned.change:
        yield from change_facts(planned.change)
    if not planned.is_placed:
        yield problem(planned.outcome.state.notice.message)
    if plan := planned.outcome.plan:
        yield from [Fact("Plan", plan.reason)] if is_brief else plan_facts(plan)
        yield from map(warning, plan.warnings)
    for advice in planned.outcome.advice:
        yield Fact("Advice", advice.message)


def _losers(alternatives: Sequence[Alternative]) -> Table:
    precisions_differ = len({(each.weights, each.kv_cache) for each in alternatives if each.weights}) > 1
    columns = [POOL_COLUMN, Column("Layout"), *[Column("Weights/KV")] * precisions_differ]
    rows = []
    for each in alternatives:
        precision = [f"{each.weights}/{each.kv_cache}" if each.weights else "-"] * precisions_differ
        rows.append(Row([each.pool, _short_layout(each), *precision, each.verdict, each.reason]))
    return Table([*columns, Column("Verdict"), Column("Why it lost", "prose")], rows)


def _short_layout(each: Alternative) -> str:
    if profile := each.gpu.partition("-MIG-")[2]:
        return profile
    if each.tensor_parallel is None:
        return "-"
    return split_name(
        each.tensor_parallel, each.pipeline_parallel or 1, bool(each.expert_parallel), each.data_parallel or 1
    )


def _payload(plans: Plans, limit: CostLimit | None) -> Object:
    """The plan and alternatives are as in status."""
    change, asleep = plans.cost_per_month_change, plans.cost_per_month_asleep
    return {
        "deployments": [_deployment_json(each) for each in plans.deployments],
        "assumptions": plans.assumptions,
        "costPerMonth": plans.cost_per_month,
        "costPerMonthWithNewNodes": plans.cost_per_month_with_new_nodes,
        **({} if asleep is None else {"costPerMonthAsleep": asleep}),
        "referencePrices": plans.has_reference_prices,
        **({} if change is None else {"costPerMonthChange": change}),
        "bill": by_pool(plans.costs.bill).to_object(),
        **({} if plans.bill_before is None else {"billPerMonthChange": plans.bill_per_month_change}),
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
