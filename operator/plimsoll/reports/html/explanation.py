"""The page of `plimsoll explain`."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from plimsoll.api.status import Confidence, Plan
from plimsoll.explanation.facts import (
    SAVINGS_REMARK,
    leading_facts,
    no_saving_words,
    offer_facts,
    offer_title,
    trailing_facts,
    trust_sentence,
)
from plimsoll.explanation.model import BreakEven, Explanation, Explanations, Savings
from plimsoll.explanation.plan_facts import cost_details, engine_words, limit_words, throughput_words
from plimsoll.messages.figures import counted, per_hour, plan_split_words, time_words
from plimsoll.reports.html.bars import bill_bars, gauges, memory_bar
from plimsoll.reports.html.explanation_charts import candidate_charts, cost_by_load_chart, roofline_chart
from plimsoll.reports.html.explanation_tables import candidate_tables, comparison_section
from plimsoll.reports.html.markup import facts, note, page, section, side_by_side, tag, tiles


def explanation_page(found: Explanations) -> str:
    """Every deployment in turn, under a list of them if there are several."""
    names = [f"{each.namespace}/{each.name}" for each in found.deployments]
    links = (
        tag("li", tag("a", name, href=f"#deployment-{number}"), " (not placed)" * (not each.placed))
        for number, (name, each) in enumerate(zip(names, found.deployments, strict=True), 1)
    )
    assumed = [("Assumed", each) for each in found.assumptions]
    is_single = len(names) == 1
    return page(
        names[0] if is_single else counted(len(names), "deployment"),
        "explain",
        None if is_single else [tag("nav", tag("ul", links, class_="links")), facts(assumed)],
        (
            tag("article", _parts(each, assumed * is_single), id=f"deployment-{number}")
            for number, each in enumerate(found.deployments, 1)
        ),
    )


def _parts(explanation: Explanation, assumed: list[tuple[str, str]]) -> Iterator[Element | None]:
    plan, asked = explanation.plan, explanation.asked
    yield tag("h1", f"{explanation.namespace}/{explanation.name} ", tag("small", explanation.model))
    yield facts([*leading_facts(explanation), *([("Plan", plan.reason)] if plan else [])])
    yield tiles(_headline_figures(plan)) if plan else None
    yield facts([*trailing_facts(explanation), *assumed])
    if explanation.memory:
        yield memory_bar(explanation.memory, plan.max_context if plan else None)
    if explanation.candidates:
        charts = candidate_charts(explanation.candidates, asked)
        yield section("Candidates", charts, candidate_tables(explanation.candidates, asked))
    yield _bottleneck(explanation)
    if plan:
        yield _trust(plan.confidence)
    if explanation.savings:
        yield _savings(explanation.savings)
    if (costs := explanation.cost_by_load) and asked:
        yield section(
            "At other loads", side_by_side(tag("p", costs.summary), cost_by_load_chart(costs, asked))
        )
    if explanation.break_even:
        yield _break_even(explanation.break_even)
    if explanation.comparison and asked:
        yield comparison_section(explanation.comparison, asked)


def _headline_figures(plan: Plan) -> Iterator[tuple[str, str, str]]:
    yield (
        f"{counted(plan.replicas, 'replica')} of",
        plan_split_words(plan),
        f"{plan.gpu}, {engine_words(plan)}",
    )
    yield "Cost", per_hour(plan.cost.per_hour), cost_details(plan)
    if not (predicted := plan.predicted):
        return
    label, latency = f"Predicted P{predicted.percentile}", time_words(predicted.latency_ms)
    if predicted.tpot_ms:
        yield f"{label} TTFT", time_words(predicted.ttft_ms), f"{latency} end to end"
        yield f"{label} TPOT", time_words(predicted.tpot_ms), throughput_words(predicted)
    else:
        yield f"{label} latency", latency, throughput_words(predicted)
    yield "Headroom", f"{predicted.headroom_percent}%", limit_words(predicted)


def _bottleneck(explanation: Explanation) -> Element | None:
    bottleneck, roofline = explanation.bottleneck, explanation.roofline
    if not bottleneck and not roofline:
        return None
    words = tag("div", tag("p", bottleneck.summary), gauges(bottleneck)) if bottleneck else None
    return section("Bottleneck", side_by_side(words, roofline_chart(roofline) if roofline else None))


def _trust(confidence: Confidence) -> Element:
    doubts = facts(("Doubt", each) for each in confidence.extrapolations)
    return section("Trust", tag("p", trust_sentence(confidence)), doubts)


def _savings(savings: Savings) -> Element:
    offers = [
        tag("div", tag("h3", offer_title(each)), facts(offer_facts(each)), class_="offer")
        for each in savings.offers
    ]
    return section(
        "Ways to pay less",
        side_by_side(offers) if offers else None,
        tag("p", no_saving_words(savings)) if savings.no_saving else None,
        map(note, savings.notes),
        remark=SAVINGS_REMARK,
    )


def _break_even(found: BreakEven) -> Element:
    words = tag("div", tag("p", found.summary), map(note, found.assumptions))
    return section("Against a managed API", side_by_side(words, bill_bars(found)))
