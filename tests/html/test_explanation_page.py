"""The page of `plimsoll explain`."""

import pytest
from pydantic import BaseModel

from plimsoll.api.status import HeadroomSummary
from plimsoll.explanation.assemble import Market, explain_outcome
from plimsoll.explanation.break_even import ApiPrices
from plimsoll.explanation.model import Explanation, Explanations
from plimsoll.reports.explain.report import explain_report
from plimsoll.reports.formats.html.render import as_html
from tests.html.parsed import HOSTILE, charts, labels, marks, parse, rules, text
from tests.planning.scenes import DEEPSEEK, LLAMA_8B, LLAMA_70B, deployment, plans, pool


def explained(model, fields, *pools):
    (planned,) = plans(deployment(model, fields), *pools).deployments
    market = Market(api_prices=ApiPrices(0.9, None, 0))
    return explain_outcome(planned.resource, planned.outcome, None, market)


def page_of(*explanations):
    found = Explanations(deployments=list(explanations), assumptions=["Taken so."])
    return parse(as_html(explain_report(found)))


@pytest.fixture(scope="module")
def chat():
    return explained(
        LLAMA_70B, "traffic: {requestsPerSecond: 3}, slo: {tpot: 40ms}", pool("h100"), pool("h200")
    )


def test_every_sentence_of_the_explanation_is_on_the_page(chat):
    shown = text(page_of(chat))
    assert chat.savings.offers
    for sentence in (
        "Taken so.",
        chat.bottleneck.summary,
        chat.cost_by_load.summary,
        chat.break_even.summary,
        *chat.break_even.assumptions,
        *chat.plan.confidence.extrapolations,
        *(each.reason for each in chat.candidates[1:]),
        *(each.reason for each in chat.comparison.options if each.reason),
        *(words for each in chat.savings.offers for words in (each.title, each.action, each.catch)),
        chat.plan.reason,
    ):
        assert sentence in shown


def test_every_candidate_with_a_cost_is_drawn_inside_the_slo(chat):
    found = charts(page_of(chat))
    assert {"Cost against TTFT", f"Roofline of one {chat.plan.gpu}", "Cost against load"} < set(found)
    chart = found["Cost against TPOT"]
    at, ((slo_x, _),) = marks(chart), rules(chart)
    assert len(at) == sum(each.replicas is not None for each in chat.candidates) > 2
    assert all(x <= slo_x for x, _ in at.values())
    (chosen_y,) = (y for hint, (_, y) in at.items() if hint.endswith("Chosen"))
    assert chosen_y == max(y for _, y in at.values())
    assert f"{chat.plan.pool} TP{chat.plan.tensor_parallel}" in labels(chart)


def test_losers_known_only_from_status_are_still_drawn(chat):
    losers = [each.model_copy(update={"ttft_ms": None, "tpot_ms": None}) for each in chat.candidates[1:]]
    found = charts(page_of(chat.model_copy(update={"candidates": [chat.candidates[0], *losers]})))
    assert "Cost against TTFT" not in found
    assert len(marks(found["Cost against latency"])) == sum(bool(each.replicas) for each in chat.candidates)


def test_the_memory_bar_is_to_scale(chat):
    widths = {
        each.findtext("title"): float(each.get("width").rstrip("%")) / 100
        for each in page_of(chat).findall(".//rect[title]")
    }
    assert widths["Weights"] == pytest.approx(chat.memory.weights_gib / chat.memory.total_gib, abs=0.002)
    assert sum(widths.values()) == pytest.approx(1, abs=0.002)


def test_labels_of_candidates_at_one_spot_do_not_collide(chat):
    crowd = chat.model_copy(update={"candidates": [chat.candidates[0]] * 12})
    assert len(labels(charts(page_of(crowd))["Cost against TPOT"])) > 4  # `parse` holds them apart


def test_refused_sliced_spanning_and_bare_deployments_share_a_page(chat):
    sliced = pool("h100", "mig: {strategy: mixed, slicesPerNode: {3g.40gb: 16}}")
    status_only = Explanation(
        namespace="a", name="b", placed=True, plan=chat.plan, observed=HeadroomSummary(percent=12)
    )
    page = page_of(
        explained(DEEPSEEK, "placement: {pipelineParallel: 1}", pool("h100")),
        explained(LLAMA_8B, "model: {task: embed, maxContext: 2048}", sliced),
        explained(DEEPSEEK, "", pool("h100")),
        status_only,
        Explanation(namespace="a", name="unreadable", placed=False),
    )
    articles = list(page.iter("article"))
    expected = (
        "over the budget",
        "Ways to partition one GPU",
        "Ways to span nodes",
        "12% headroom",
        "unreadable",
    )
    assert [words in text(each) for each, words in zip(articles, expected, strict=True)] == [True] * 5
    assert "TPOT" not in text(articles[1])
    assert [link.get("href") for link in page.iter("a")] == [f"#{each.get('id')}" for each in articles]


def test_any_string_stays_text(chat):
    def spoiled(value):
        if isinstance(value, BaseModel):
            return value.model_copy(update={name: spoiled(each) for name, each in value})
        if isinstance(value, list):
            return [spoiled(each) for each in value]
        return HOSTILE if isinstance(value, str) else value

    roofline = chat.roofline.model_copy(update={"gpu": HOSTILE})
    found = spoiled(chat).model_copy(update={"asked": chat.asked, "roofline": roofline})
    page = page_of(found, found)
    assert HOSTILE in charts(page)[f"Roofline of one {HOSTILE}"].get("aria-label")
    assert all(HOSTILE in hint for hint in marks(charts(page)["Cost against TPOT"]))
    assert page.findtext(".//h1") == f"{HOSTILE}/{HOSTILE} "
