"""An explanation agrees with the plan that it explains."""

from dataclasses import replace

import pytest

from plimsoll.explanation.assemble import explain_outcome, explain_status
from plimsoll.planning.groups import ReplicaGroup, with_outgoing
from plimsoll.reports.explain.facts import opening_facts
from plimsoll.reports.model import problem
from plimsoll.rollout.outcome import stalled
from plimsoll.rollout.status import status_of
from tests.planning.scenes import DEEPSEEK, LLAMA_8B, LLAMA_70B, deployment, plans, pool

H100 = pool("h100")
CHAT = "traffic: {requestsPerSecond: 5}, slo: {ttft: 500ms, tpot: 40ms}"


def planned(model, fields="", *others):
    return plans(deployment(model, fields), *others).deployments[0]


def explained(model, fields="", *others):
    found = planned(model, fields, *others)
    return explain_outcome(found.resource, found.outcome)


def options(explanation):
    return {each.name: each for each in explanation.comparison.options}


def as_stored(found):
    status = status_of(
        found.resource, found.outcome, [], has_workloads=True, more_conditions={}, headroom=None, now=0
    )
    return found.resource.with_status(status)


def test_the_candidates_are_the_plan_and_its_alternatives():
    found = planned(LLAMA_70B, CHAT)
    chosen, *losers = explain_outcome(found.resource, found.outcome).candidates
    plan = found.outcome.plan
    assert (chosen.verdict, chosen.replicas, chosen.ttft_ms, chosen.tpot_ms) == (
        "Chosen",
        plan.replicas,
        plan.predicted.ttft_ms,
        plan.predicted.tpot_ms,
    )
    assert {(e.pool, e.layout.tensor_parallel, e.verdict, e.cost_per_hour, e.reason) for e in losers} == {
        (e.pool, e.tensor_parallel, e.verdict, e.cost_per_hour, e.reason) for e in found.outcome.alternatives
    }


def test_the_memory_adds_up_and_the_bottleneck_names_its_target():
    explanation = explained(LLAMA_8B, CHAT, H100)
    memory, limit = explanation.memory, explanation.bottleneck
    parts = memory.weights_gib + memory.overhead_gib + memory.kv_cache_gib + memory.outside_budget_gib
    assert parts == pytest.approx(memory.total_gib, abs=0.03)
    assert "P95 TPOT exceeds its 40 ms target" in limit.summary
    assert options(explanation)["8×TP1"].load_per_unit == pytest.approx(8 * limit.replica_load, rel=1e-3)


def test_a_layout_has_the_figures_of_a_plan_pinned_to_it():
    ways = options(explained(LLAMA_70B, CHAT, H100))
    assert list(ways) == ["TP8", "TP4×2", "PP2×TP4", "TP2×4", "8×TP1"]
    assert (ways["8×TP1"].verdict, ways["8×TP1"].times) == ("DoesNotFit", None)
    staged = ways["PP2×TP4"]
    pin = f"{CHAT}, placement: {{tensorParallel: 4, pipelineParallel: 2}}"
    pinned = planned(LLAMA_70B, pin, H100).outcome.plan
    assert (staged.kv_cache_tokens, staged.load_per_unit, staged.units_needed, staged.times.tpot_ms) == (
        pinned.memory.kv_cache_tokens,
        pinned.predicted.replica_requests_per_second,
        pinned.replicas,
        pinned.predicted.tpot_ms,
    )


@pytest.mark.parametrize(
    ("model", "gpus", "names"),
    [
        (LLAMA_8B, "gpusPerNode: 4", ["TP4", "TP2×2", "PP2×TP2", "4×TP1"]),
        ("Qwen/Qwen3-235B-A22B-FP8", "", ["TP8+EP", "TP4×2", "PP2×TP4", "TP2×4", "8×TP1"]),
        (DEEPSEEK, "", ["TP8", "PP2×TP8", "PP4×TP4", "PP3×TP8", "PP6×TP4"]),
    ],
)
def test_the_layouts_follow_the_node_and_the_model(model, gpus, names):
    ways = options(explained(model, "", pool("h100", gpus)))
    assert list(ways) == names
    assert sum(each.chosen for each in ways.values()) == 1


def test_slices_are_compared_by_the_gpu():
    sliced = pool("h100", "mig: {strategy: mixed, slicesPerNode: {3g.40gb: 16}}")
    ways = options(explained(LLAMA_8B, "", sliced))
    assert ways["2×3g.40gb"].chosen
    assert (ways["7g.80gb"].verdict, ways["7×1g.10gb"].verdict) == ("NotOffered", "DoesNotFit")


def test_what_cannot_be_placed_shows_its_nearest_miss():
    explanation = explained(DEEPSEEK, "placement: {pipelineParallel: 1}", H100)
    assert (explanation.placed, explanation.plan, explanation.state.kind) == (False, None, "Stalled")
    memory = explanation.memory
    assert memory.layout.name == "TP8"
    over = memory.weights_gib + memory.overhead_gib - memory.budget_gib
    assert memory.over_budget_gib == pytest.approx(over, abs=0.01)


def test_status_wins_over_a_decision_that_disagrees():
    found = planned(LLAMA_8B, CHAT)
    stored = as_stored(found)
    agreed = explain_status(stored, found.outcome.decision)
    assert agreed.comparison
    assert not agreed.notes
    other = explain_status(stored, planned(LLAMA_8B, CHAT, pool("h200")).outcome.decision)
    assert (other.plan, other.comparison, other.candidates[0].pool) == (found.outcome.plan, None, "h100")
    assert "a different result" in other.notes[0]
    edited = explain_status(replace(stored, generation=2), found.outcome.decision)
    assert "yet to act on the latest spec" in edited.notes[0]


def test_during_a_move_the_new_shape_is_explained_and_the_old_one_noted():
    found = planned(LLAMA_8B, CHAT, pool("h200"))
    old = ReplicaGroup(planned(LLAMA_70B, CHAT, H100).outcome.decision.chosen.shape, 3)
    in_force = with_outgoing(found.outcome.plan, [old])
    moving = replace(found, outcome=replace(found.outcome, plan_in_force=in_force))
    explanation = explain_status(as_stored(moving), found.outcome.decision)
    assert (in_force.pool, explanation.plan) == ("h100", found.outcome.plan)
    assert explanation.comparison
    assert ["3 replicas in pool h100" in each for each in explanation.notes] == [True]


def test_a_resource_without_a_status_is_not_called_placed():
    found = planned(LLAMA_8B)
    explanation = explain_status(found.resource, found.outcome.decision)
    assert (explanation.placed, explanation.candidates) == (False, [])
    assert "has not planned" in explanation.notes[0]


def test_a_plan_that_may_not_be_rolled_out_is_not_placed():
    found = planned(LLAMA_70B, CHAT)
    held = replace(
        found,
        outcome=replace(found.outcome, state=stalled("DowntimeForbidden", "no spare GPUs"), is_held=True),
    )
    explanation = explain_outcome(held.resource, held.outcome)
    assert (explanation.placed, held.is_placed) == (False, False)
    assert problem("no spare GPUs") in next(opening_facts(explanation)).facts


@pytest.mark.parametrize(
    ("model", "fields", "others"),
    [
        (LLAMA_8B, "slo: {tpot: 1ms}", [pool("l4"), H100]),
        (LLAMA_8B, "slo: {ttft: 2ms}", [pool("l40s"), pool("a100-80gb", "gpusPerNode: 2")]),
        (LLAMA_70B, "slo: {ttft: 5ms, tpot: 2ms}", [H100, pool("h200", "gpusPerNode: 4")]),
        (DEEPSEEK, "placement: {pipelineParallel: 1}", [pool("l40s"), pool("h200", "gpusPerNode: 2")]),
        (LLAMA_70B, "placement: {pipelineParallel: 1}", [pool("l4", "gpusPerNode: 4")]),
        (LLAMA_70B, "", [pool("h100", "maxNodes: 0"), pool("h200", "maxNodes: 0")]),
    ],
)
def test_a_refusal_and_its_explanation_name_the_same_nearest_miss(model, fields, others):
    explanation = explained(model, fields, *others)
    memory = explanation.memory
    nearest = f"TP {memory.layout.tensor_parallel}"
    if memory.layout.pipeline_parallel > 1:
        nearest += f" × PP {memory.layout.pipeline_parallel}"
    assert explanation.plan is None
    assert f"The closest option is {nearest} on {memory.gpu} in pool" in explanation.state.message
