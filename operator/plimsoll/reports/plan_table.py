"""Several plans at a glance: a line for each, and what needs attention."""

from collections.abc import Iterator, Sequence

from plimsoll.api.status import Plan
from plimsoll.messages.figures import counted, first_names, signed_dollars
from plimsoll.preview.plans import Planned
from plimsoll.reports.model import Column, Fact, Row, Table, problem, warning
from plimsoll.reports.plan_facts import warnings_shared

_MOST_NAMES, _MOST_WARNINGS = 3, 5


def fleet_table(deployments: Sequence[Planned]) -> Table:
    """In the files' order. Namespaces are named only where there are several."""
    has_changes = any(each.change for each in deployments)
    columns = [
        Column("Deployment", most_width=26),
        Column("Model", may_cut=True, most_width=30),
        *[Column("Change")] * has_changes,
        Column("Where", most_width=22),
        Column("Replicas", "figure"),
        Column("A month", "figure"),
        Column("Needs attention", "remark"),
    ]
    rows = []
    for each, name in zip(deployments, _names(deployments), strict=True):
        plan, change = each.outcome.plan, each.change
        cost = f"${each.cost_per_month:,.0f}" if plan or change else "-"
        if change and change.cost_per_month_change:
            cost += f" ({signed_dollars(change.cost_per_month_change)})"
        cells = [
            name,
            each.resource.spec.model.id.rpartition("/")[2],
            *[change.action if change else "-"] * has_changes,
            _where(plan) if plan else "-",
            str(plan.replicas) if plan else "-",
            cost,
            ", ".join(_attention(each)),
        ]
        rows.append(Row(cells, None if each.is_placed else "bad"))
    return Table(columns, rows)


def _names(deployments: Sequence[Planned]) -> list[str]:
    is_one = len({each.resource.namespace for each in deployments}) == 1
    return [each.resource.name if is_one else "/".join(each.resource.key) for each in deployments]


def _where(plan: Plan) -> str:
    if len(plan.groups) > 1:
        return " + ".join(each.pool for each in plan.groups)
    gpus = plan.tensor_parallel * plan.pipeline_parallel * plan.data_parallel
    return f"{plan.pool}, {plan.mig_profile or counted(gpus, 'GPU')}"


def _attention(planned: Planned) -> Iterator[str]:
    plan, change = planned.outcome.plan, planned.change
    if plan and plan.missing_replicas:
        yield f"{plan.missing_replicas} missing"
    elif not planned.is_placed:
        yield planned.outcome.state.notice.reason
    if change and change.downtime:
        yield "downtime"
    if change and change.restarts:
        yield f"replaces {counted(change.restarts, 'pod')}"
    if plan and plan.warnings:
        yield counted(len(plan.warnings), "warning")
    if planned.outcome.advice:
        yield "advice"


def fleet_findings(deployments: Sequence[Planned]) -> Iterator[Fact]:
    """Every problem, and the first warnings, each once however many share it."""
    names = dict(zip((each.resource.key for each in deployments), _names(deployments), strict=True))
    for each in deployments:
        if not each.is_placed:
            yield problem(f"{names[each.resource.key]}: {each.outcome.state.notice.message}")
    shared = list(warnings_shared(deployments, with_advice=False).items())
    for message, keys in shared[:_MOST_WARNINGS]:
        yield warning(f"{first_names([names[key] for key in keys], _MOST_NAMES)}: {message}")
    if more := shared[_MOST_WARNINGS:]:
        yield warning(f"{len(more)} more, which --detail shows")
