"""Advice is held to the planner: its edits are typed in, and its curves are planned load by load."""

import copy
import json
import re
from dataclasses import replace

import pytest
import yaml

from plimsoll.cli.explain import _checkpoints_named_after
from plimsoll.explanation.assemble import Market, explain_outcome
from plimsoll.explanation.break_even import ApiPrices
from plimsoll.explanation.priced import Priced
from plimsoll.explanation.savings import savings_of
from plimsoll.models import catalogue
from plimsoll.planning.choice import decide
from plimsoll.sizing.architecture.model import shape_to_json, with_weight_dtype
from plimsoll.sizing.traffic import Load
from tests.planning.scenes import LLAMA_8B, LLAMA_70B, deployment, fleet, plans, pool, request

H100 = pool("h100")
BUSY = "traffic: {requestsPerSecond: 12, requests: [{inputTokens: 3000, outputTokens: 500}]}"
CHAT = "traffic: {requestsPerSecond: 30}, slo: {ttft: 500ms, tpot: 12ms}"
LONG = "model: {maxContext: 64K}, traffic: {concurrency: 2}"


def explained(manifest, *others, prices=None):
    found = plans(manifest, *others).deployments[0]
    return explain_outcome(found.resource, found.outcome, market=Market(_checkpoints_named_after, prices))


def typed_in(manifest, action):
    edited = copy.deepcopy(manifest)
    for section, field, value in re.findall(r"(\w+)\.(\w+) to (\S+)", action):
        edited["spec"].setdefault(section, {})[field] = yaml.safe_load(value)
    return edited


def cost_of(manifest, *others):
    return plans(manifest, *others).deployments[0].outcome.plan.cost.per_hour


@pytest.mark.parametrize(
    ("model", "fields", "kinds"),
    [
        (LLAMA_70B, BUSY, {"fp8Weights", "fp8KVCache", "fp8Both"}),
        (LLAMA_8B, CHAT, {"looserSLO"}),
        (LLAMA_70B, LONG, {"shorterContext"}),
    ],
)
def test_each_printed_edit_gives_the_promised_cost(model, fields, kinds):
    manifest = deployment(model, fields)
    found = explained(manifest, H100)
    offers = [each for each in found.savings.offers if each.edits]
    assert kinds <= {each.kind for each in offers}
    for offer in offers:
        cost = cost_of(typed_in(manifest, offer.action), H100)
        assert cost == offer.cost_per_hour < found.plan.cost.per_hour
        assert offer.saves_per_month == pytest.approx((found.plan.cost.per_hour - cost) * 730)


def test_the_looser_target_is_the_mildest_that_saves():
    manifest = deployment(LLAMA_8B, CHAT.replace("12ms", "9ms"))
    found = explained(manifest, H100)
    ((edit,),) = (each.edits for each in found.savings.offers if each.kind == "looserSLO")
    costs = {ms: cost_of(typed_in(manifest, f"slo.tpot to {ms}ms"), H100) for ms in (10, 12, 15, 20)}
    mildest = min(ms for ms, cost in costs.items() if cost < found.plan.cost.per_hour)
    assert (edit.path, edit.value) == ("slo.tpot", f"{mildest}ms")


def test_a_four_bit_checkpoint_is_named_if_the_catalogue_has_one(monkeypatch):
    def four_bit():
        return next(each for each in explained(manifest, H100).savings.offers if each.kind == "fourBit")

    manifest, name = deployment(LLAMA_70B), "acme/Llama-3.1-70B-Instruct-AWQ"
    unnamed = four_bit()
    assert (unnamed.edits, "int4" in unnamed.action) == ([], True)
    shape = json.loads(shape_to_json(with_weight_dtype(catalogue.lookup(LLAMA_70B), "int4")))
    monkeypatch.setitem(catalogue._entries(), name.lower(), (name, shape))
    named = four_bit()
    assert named.action == f"set model.id to {name}"
    assert cost_of(typed_in(manifest, named.action), H100) == named.cost_per_hour == unnamed.cost_per_hour


def test_nothing_is_offered_that_leaves_the_bill_as_it_is():
    assert explained(deployment(LLAMA_8B)).savings.offers == []
    assert explained(deployment(LLAMA_70B), H100).savings.offers
    one_new_node = explained(deployment(LLAMA_70B), pool("h100", "maxNodes: 1")).savings
    assert (one_new_node.offers, "FP8 weights" in one_new_node.no_saving) == ([], True)


def test_a_running_resource_is_told_what_happens_to_its_pods():
    found = plans(deployment(LLAMA_8B, CHAT + ", placement: {tensorParallel: 1}"), H100).deployments[0]
    savings = savings_of(
        Priced.of(found.outcome.decision), found.resource.spec.model, lambda _: {}, is_running=True
    )
    catches = {each.kind: each.catch for each in savings.offers}
    assert "replaces the running pods" in catches["fp8Weights"]
    assert "No pod restarts" in catches["looserSLO"]


def least_cost(asked, pools, load):
    loaded = replace(asked, demand=replace(asked.demand, load=Load(asked.demand.load.kind, load)))
    return min(each.list_cost for each in decide(loaded, pools).candidates if not each.sizing.verdict)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (LLAMA_70B, "precision: {weights: fp8}, traffic: {concurrency: 9, requests: [{inputTokens: 15000}]}"),
        (LLAMA_8B, "traffic: {requestsPerSecond: 5}, slo: {tpot: 40ms}, scaling: {minReplicas: 2}"),
    ],
)
def test_curves_and_swaps_are_those_of_the_planner(model, fields):
    found, asked = explained(deployment(model, fields)).cost_by_load, request(model, fields)
    is_rate = asked.demand.load.kind == "rate"
    edges = {step.up_to_load for curve in found.curves for step in curve.steps} - {found.up_to_load}
    loads = range(1, int(found.up_to_load) + 1)
    if is_rate:
        loads = sorted({0.01, *(edge * side for edge in edges for side in (0.9999, 1.0001))})
    fleets = {curve.gpu: fleet(pool("only", {"gpu": curve.gpu})) for curve in found.curves}
    leader, swaps = None, []
    for load in loads:
        costs = {gpu: round(least_cost(asked, pools, load), 4) for gpu, pools in fleets.items()}
        for curve in found.curves:
            assert (
                next(each.cost_per_hour for each in curve.steps if load <= each.up_to_load)
                == costs[curve.gpu]
            )
        if len(set(costs.values())) > 1:
            cheaper = min(costs, key=costs.get)
            if leader not in (None, cheaper):
                swaps.append((pytest.approx(load if is_rate else load - 1, rel=2e-4), cheaper))
            leader = cheaper
    assert swaps
    assert [(each.load, each.cheaper_above) for each in found.swaps] == swaps
    assert found.cheaper_at_scale == min(fleets, key=lambda gpu: least_cost(asked, fleets[gpu], 1e6))


def test_a_gpu_that_always_wins_is_said_to():
    found = explained(deployment(LLAMA_8B), H100, pool("h200", "pricePerGPUHour: 20")).cost_by_load
    assert (found.swaps, "H100-SXM is cheaper at every load" in found.summary) == ([], True)


@pytest.mark.parametrize("prices", [ApiPrices(0.2), ApiPrices(0.1, 0.05, 5000), ApiPrices(3)])
def test_the_break_even_is_where_the_planners_bill_first_falls_below_the_apis(prices):
    fields = "traffic: {tokensPerDay: 100M}"
    found = explained(deployment(LLAMA_8B, fields), H100, prices=prices).break_even
    asked, pools = request(LLAMA_8B, fields), fleet(H100)
    per_token = (prices.per_million_tokens + 4 * (prices.per_million_input_tokens or 0)) / 1e6

    def api_is_cheaper(daily):
        ours = least_cost(asked, pools, daily / 86_400 / 250) * 730 + prices.fixed_per_month
        return daily * 730 / 24 * per_token < ours

    assert all(api_is_cheaper(found.tokens_per_day * step / 20 * 0.999) for step in range(1, 21))
    assert not api_is_cheaper(found.tokens_per_day * 1.001)
    assert not any(api_is_cheaper(found.always_above_tokens_per_day * (1.001 + n / 10)) for n in range(20))
    assert found.tokens_per_month == pytest.approx(found.tokens_per_day * 730 / 24, rel=1e-3)
    assert found.api_per_month == pytest.approx(100e6 * 730 / 24 * per_token, abs=0.01)
    assert found.self_hosted_per_month == 2.10 * 730 + prices.fixed_per_month


def test_an_api_below_the_cost_of_full_gpus_always_wins():
    found = explained(deployment(LLAMA_70B), H100, prices=ApiPrices(0.05)).break_even
    assert (found.tokens_per_day, "cheaper at every volume" in found.summary) == (None, True)


def test_a_single_price_is_for_input_where_the_model_writes_nothing():
    manifest = deployment(LLAMA_8B, "model: {task: embed, maxContext: 2048}, traffic: {tokensPerDay: 24M}")
    found = explained(manifest, H100, prices=ApiPrices(0.1))
    assert (found.break_even.counted, found.break_even.api_per_month) == ("input", 73)
    assert {each.phase for each in found.roofline.points} == {"prefill"}


def test_steps_lie_under_the_roof_with_decode_left_of_the_ridge():
    roof = explained(deployment(LLAMA_8B, "traffic: {concurrency: 1}"), H100).roofline
    points = {(each.phase, each.at): each for each in roof.points}
    ridge = roof.peak_tflops * 1000 / roof.bandwidth_gb_per_second
    # Alone, a request does two FLOPs with each weight of two bytes.
    assert points["decode", "declared"].flops_per_byte == pytest.approx(1, rel=0.1)
    assert points["decode", "limit"].flops_per_byte < ridge < points["prefill", "declared"].flops_per_byte
    for each in roof.points:
        assert 0.2 < each.tflops / (roof.peak_tflops * min(1, each.flops_per_byte / ridge)) < 1
