"""When `decide` keeps a running shape."""

from dataclasses import replace

import pytest

from plimsoll.api.record import Failure
from plimsoll.messages.reasons import advice, alternatives, plan_reason
from plimsoll.planning.choice import decide
from plimsoll.planning.request import Running, shape_hash
from plimsoll.planning.sizing import Layout
from tests.planning.scenes import LLAMA_8B, LLAMA_70B, fleet, node, pool, request


def running(cluster, state, degree=1, **recorded):
    """On the pool h200."""
    h200 = next(each for each in cluster.pools if each.name == "h200")
    layout = Layout(degree, "bf16", "bf16")
    return Running(shape_hash(h200, layout), h200, layout, state, **recorded)


def priced(h200_price):
    pools = pool("h100", "pricePerGPUHour: 2"), pool("h200", f"pricePerGPUHour: {h200_price}")
    return fleet(*pools, node("a", "H100-SXM"), node("b", "H200-SXM"))


@pytest.mark.parametrize(
    ("state", "price", "kept"),
    [("held", 9, True), ("troubled", 9, True), ("edited", 2.19, True), ("edited", 2.21, False)],
)
def test_price_moves_only_an_edited_shape_and_only_beyond_ten_percent(state, price, kept):
    cluster = priced(price)
    decision = decide(request(LLAMA_8B), cluster, running(cluster, state))
    assert (decision.kept, decision.chosen.pool.name) == (kept, "h200" if kept else "h100")
    assert decision.best.pool.name == "h100"


def test_a_held_shape_says_what_a_move_would_save():
    cluster = priced(3)
    decision = decide(request(LLAMA_8B), cluster, running(cluster, "held"))
    assert "kept because it is running" in plan_reason(decision, decision.chosen)
    assert [(each.reason, each.saving_per_month) for each in advice(decision)] == [("CheaperPlan", 730)]
    assert alternatives(decision)[0].verdict == "NotWorthMoving"


def test_a_running_shape_that_is_the_best_gets_no_advice():
    cluster = priced(1)
    decision = decide(request(LLAMA_8B), cluster, running(cluster, "edited"))
    assert (decision.kept, advice(decision), len(alternatives(decision))) == (True, [], 7)


@pytest.mark.parametrize("fields", ["placement: {pools: [h100]}", "precision: {weights: fp8}"])
def test_an_edit_that_bars_the_shape_moves_it(fields):
    cluster = priced(1)
    decision = decide(request(LLAMA_8B, fields), cluster, running(cluster, "edited"))
    assert not decision.kept
    assert "the spec no longer allows it" in [each.reason for each in alternatives(decision)]


def test_an_edit_that_nothing_meets_chooses_nothing():
    cluster = priced(2)
    assert decide(request(LLAMA_8B, "slo: {tpot: 0.1ms}"), cluster, running(cluster, "edited")).chosen is None


def test_a_held_shape_stays_though_it_fails_our_estimate():
    cluster = priced(2)
    decision = decide(request(LLAMA_70B), cluster, running(cluster, "held"))
    assert (decision.kept, decision.chosen.sizing.verdict) == (True, "DoesNotFit")
    assert [each.reason for each in advice(decision)] == ["BetterPlan"]


@pytest.mark.parametrize(("state", "kept"), [("held", True), ("edited", False)])
def test_a_slow_shape_under_the_latency_objective(state, kept):
    cluster = priced(2)
    decision = decide(request(LLAMA_70B, "objective: latency"), cluster, running(cluster, state, 2))
    assert decision.kept == kept
    assert [each.reason for each in advice(decision)] == ["FasterPlan"] * kept


@pytest.mark.parametrize(("nodes", "chosen"), [([node("a", "H100-SXM")], "h100"), ([], "h200")])
def test_a_troubled_shape_moves_only_where_there_is_room(nodes, chosen):
    cluster = fleet(pool("h100"), pool("h200"), *nodes)
    assert decide(request(LLAMA_8B), cluster, running(cluster, "troubled")).chosen.pool.name == chosen


def test_running_out_of_memory_rules_out_every_shape_with_no_more():
    cluster = priced(2.5)
    shape = running(cluster, "troubled")
    failure = Failure(cause="OutOfMemory", pool="h200", gpus=1, memory_bytes=shape.pool.gpu.memory_bytes)
    decision = decide(replace(request(LLAMA_8B), failures=(failure,)), cluster, shape)
    assert (decision.chosen.pool.name, decision.chosen.gpus) == ("h100", 2)
    failed = {(e.pool, e.tensor_parallel) for e in alternatives(decision) if e.verdict == "FailedBefore"}
    assert failed == {("h100", 1), ("h200", 1)}


def test_the_recorded_flags_and_count_stand():
    cluster, wanted = priced(2), request(LLAMA_8B)
    engine = replace(
        wanted.demand.engine, max_num_seqs=77, max_num_batched_tokens=4096, gpu_memory_utilization=0.93
    )
    chosen = decide(wanted, cluster, running(cluster, "held", engine=engine, needed_replicas=2.5)).chosen
    assert (chosen.sizing.replica.engine, chosen.planned_replicas) == (engine, 3)
