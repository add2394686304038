"""Plans as a comment for a pull request."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.status import Plan
from plimsoll.api.units import parse_duration_seconds
from plimsoll.explanation.plan_facts import DOWNTIME_WARNING, plan_facts
from plimsoll.fleet.change import Action
from plimsoll.messages.figures import (
    TARGET_NAMES,
    counted,
    duration,
    first_names,
    plan_split_words,
    signed_dollars,
)
from plimsoll.preview.cost_limit import CostLimit
from plimsoll.preview.plans import Planned, Plans
from plimsoll.reports.markdown import code, fitting, size_bytes, text
from plimsoll.reports.plan import applying_words, total_words

MARKER = "<!-- plimsoll-plan -->"  # by which a workflow finds its earlier comment
_MOST_BYTES = 60_000  # of GitHub's 65,536; the rest is for headings, and for a workflow's own lines
_MOST_NAME_CHARACTERS = 100
_MOST_NAMES_IN_A_NOTE = 5
_ACTION_ORDER: tuple[Action, ...] = ("Blocked", "Delete", "Move", "Restart", "Create", "Scale", "Unchanged")


def error_as_markdown(message: str) -> str:
    """Takes the place of the last good plan's comment."""
    faults = fitting([f"- {text(line)}" for line in message.split("\n")], _MOST_BYTES)
    return "\n".join([MARKER, "### Plimsoll plan: the input cannot be planned", "", *faults, ""])


def as_markdown(plans: Plans, limit: CostLimit | None = None) -> str:
    """What matters most comes first, and is the last to be cut."""
    deployments = sorted(plans.deployments, key=_urgency)
    lines = [MARKER, *_summary(plans, limit)]

    def add(before: str, items: Sequence[str], noun: str, share: float, after: Sequence[str] = ()) -> None:
        shown = fitting(items, int((_MOST_BYTES - size_bytes(lines)) * share))
        if items:
            lines.extend(["", before, *shown])
            if left_out := len(items) - len(shown):
                lines.extend(["", f"*Not shown: {counted(left_out, noun)}. `-o json` has them all.*"])
            lines.extend(after)

    has_changes = plans.cost_per_month_change is not None
    problems = [
        f"- {_name(each)}: {text(each.outcome.state.notice.message)}"
        for each in deployments
        if not each.is_placed
    ]
    add("#### Problems\n", problems, "more problem", 0.25)
    add(_table_head(has_changes), [_row(each) for each in deployments], "more deployment", 0.65)
    add("#### Warnings\n", _warnings(deployments), "more warning", 0.5)
    add("#### Assumptions\n", [f"- {text(each)}" for each in plans.assumptions], "more assumption", 0.5)
    reasons = [_reasons(each) for each in deployments if each.outcome.plan or each.change]
    add("<details><summary>Reasons</summary>\n", reasons, "more reason", 1, ["", "</details>"])
    return "\n".join(lines) + "\n"


def _urgency(planned: Planned) -> tuple[bool, int, float]:
    change = planned.change
    if change is None:
        return planned.is_placed, 0, 0
    return planned.is_placed, _ACTION_ORDER.index(change.action), -abs(change.cost_per_month_change)


def _summary(plans: Plans, limit: CostLimit | None) -> Iterator[str]:
    unplaced = sum(not each.is_placed for each in plans.deployments)
    failures = [f"{counted(unplaced, 'deployment')} cannot be placed"] * bool(unplaced)
    failures += ["over the cost limit"] * bool(limit and limit.is_exceeded)
    yield f"### Plimsoll plan{': ' * bool(failures)}{', and '.join(failures)}\n"
    if plans.cost_per_month_change is not None:
        yield f"- **{text(applying_words(plans))}**"
        counts = Counter(each.change.action for each in plans.deployments if each.change)
        if counts:
            yield "- " + ", ".join(f"{each}: {counts[each]:,}" for each in _ACTION_ORDER if counts[each])
    yield f"- {text(total_words(plans))}{' (placeholder prices)' * plans.has_reference_prices}"
    if limit:
        yield f"- **{text(limit.message)}**" if limit.is_exceeded else f"- {text(limit.message)}"


def _name(planned: Planned) -> str:
    return code("/".join(planned.resource.key), _MOST_NAME_CHARACTERS)


def _table_head(has_changes: bool) -> str:
    return (
        f"| Deployment |{' Change |' * has_changes} Placement | Replicas | Monthly cost "
        f"| Predicted latency | Trust |\n|-|{'-|' * has_changes}-|-:|-:|-|-|"
    )


def _row(planned: Planned) -> str:
    plan, change, spec = planned.outcome.plan, planned.change, planned.resource.spec
    cells = [f"{_name(planned)}<br>{code(spec.model.id, _MOST_NAME_CHARACTERS)}"]
    cost = text(f"${planned.cost_per_month:,.0f}")
    if change:
        action = change.action if change.action == "Unchanged" else f"**{change.action}**"
        replaced = f"<br>replaces {counted(change.restarts, 'pod')}" * bool(change.restarts)
        cells.append(action + replaced + "<br>**downtime**" * change.downtime)
        if change.cost_per_month_change:
            cost += f"<br>({text(signed_dollars(change.cost_per_month_change))})"
    if plan:
        missing = f"<br>**{plan.missing_replicas} missing**" * bool(plan.missing_replicas)
        cells += [_placement(plan), f"{plan.replicas}{missing}", cost, _latency(plan, spec), _trust(plan)]
    else:
        state = "–" if planned.is_deleted else "paused" if planned.is_placed else "**cannot be placed**"
        cells += [state, "–", cost if change else "–", "–", "–"]
    return f"| {' | '.join(cells)} |"


def _placement(plan: Plan) -> str:
    layout = f"{plan.gpu}, {plan_split_words(plan)}, {plan.weights}"
    return f"{code(plan.pool, _MOST_NAME_CHARACTERS)}<br>{text(layout)}"


def _latency(plan: Plan, spec: InferenceDeploymentSpec) -> str:
    """Each time that has a target, against it; with no target, the first that apply."""
    if (predicted := plan.predicted) is None:
        return "–"
    times = {"ttft": predicted.ttft_ms, "tpot": predicted.tpot_ms, "latency": predicted.latency_ms}
    targets = {name: parse_duration_seconds(each) for name in times if (each := getattr(spec.slo, name))}
    parts = []
    for name in targets or [name for name, ms in times.items() if ms][:2]:
        seconds, target = times[name] / 1000, targets.get(name)
        part = f"P{predicted.percentile} {TARGET_NAMES[name]} {duration(seconds)}"
        if target and seconds > target:
            part = f"**{part}, misses {duration(target)}**"
        elif target:
            part += f" ≤ {duration(target)}"
        parts.append(part)
    return "<br>".join(parts)


def _trust(plan: Plan) -> str:
    confidence = plan.confidence
    if confidence.profile:
        return "measured"
    if confidence.level == "Extrapolated":
        return f"extrapolated, ±{confidence.latency_error_percent}% or worse"
    return f"estimated, ±{confidence.latency_error_percent}%"


def _warnings(deployments: Sequence[Planned]) -> list[str]:
    """One line for each, however many deployments share it."""
    names: dict[str, list[str]] = defaultdict(list)
    for each in deployments:
        plan = each.outcome.plan
        downtime = [DOWNTIME_WARNING] * bool(each.change and each.change.downtime)
        advice = (advice.message for advice in each.outcome.advice)
        for message in (*downtime, *(plan.warnings if plan else ()), *advice):
            names[message].append(_name(each))
    ordered = sorted(names, key=lambda message: message != DOWNTIME_WARNING)
    return [f"- {first_names(names[each], _MOST_NAMES_IN_A_NOTE)}: {text(each)}" for each in ordered]


def _reasons(planned: Planned) -> str:
    facts = [("Change", planned.change.summary)] if planned.change else []
    facts += plan_facts(planned.outcome.plan) if planned.outcome.plan else ()
    lines = (f"  - {label}: {text(words)}" for label, words in facts if label != "Warning")
    return "\n".join([f"- {_name(planned)}", *lines])
