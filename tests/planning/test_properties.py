"""What holds for every plan. The examples are seeded."""

import csv
from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from plimsoll.models.catalogue import lookup, model_ids
from plimsoll.planning.choice import COST_TIE, decide
from plimsoll.planning.margin import times_over_target
from plimsoll.planning.sizing import predict_fleet, size
from plimsoll.sizing.hardware.gpus import GPUS
from plimsoll.sizing.legality import why_illegal
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.queueing import server_for
from plimsoll.sizing.traffic import Load
from tests.planning.scenes import LLAMA_8B, LLAMA_70B, fleet, node, outcome, pool, request
from tests.sizing.model_configs import SHARED, needs_shared

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)

models = st.sampled_from(
    [
        LLAMA_8B,
        LLAMA_70B,
        "Qwen/Qwen3-30B-A3B",
        "Qwen/Qwen3.5-27B",
        "google/gemma-3-27b-it",
        "openai/gpt-oss-120b",
    ]
)
lengths = st.fixed_dictionaries(
    {
        "inputTokens": st.sampled_from([20, 300, 1000, 6000]),
        "outputTokens": st.sampled_from([1, 30, 250, 1500]),
        "spreadPercent": st.sampled_from([0, 50]),
        "weight": st.sampled_from([1, 9]),
    }
)
loads = st.one_of(
    st.fixed_dictionaries({"concurrency": st.integers(1, 2000)}),
    st.fixed_dictionaries({"requestsPerSecond": st.sampled_from([0.01, 0.7, 5, 33, 400])}),
)
traffics = st.builds(
    lambda load, mix: load | {"requests": mix}, loads, st.lists(lengths, min_size=1, max_size=2)
)
slos = st.fixed_dictionaries(
    {"percentile": st.sampled_from([50, 90, 95, 99])},
    optional={
        "ttft": st.sampled_from(["150ms", "500ms", "3s"]),
        "tpot": st.sampled_from(["12ms", "30ms", "100ms"]),
        "latency": st.sampled_from(["5s", "20s", "2m"]),
    },
)
specs = st.fixed_dictionaries(
    {"traffic": traffics, "slo": slos, "headroomPercent": st.sampled_from([0, 15, 40])}
)
FLEETS = [
    fleet(),
    fleet(pool("h100", "maxNodes: 9999"), pool("h200", "maxNodes: 9999"), node("a", "H200-SXM")),
]
fleets = st.sampled_from(FLEETS)


def with_demand(wanted, **changes):
    return replace(wanted, demand=replace(wanted.demand, **changes))


def assert_no_dearer(cluster, harder, easier):
    """The one exception is that the easier demand has a plan that holds, where the harder had none."""
    before, after = decide(harder, cluster), decide(easier, cluster)
    if not (before.chosen and before.chosen.share >= 1):
        return
    assert after.chosen.share >= 1
    assert after.chosen.holds >= before.chosen.holds
    rivals = [after.chosen]
    if after.chosen.holds and not before.chosen.holds:
        rivals = [each for each in after.candidates if not each.sizing.verdict and each.share >= 1]
    assert min(each.cost for each in rivals) <= before.chosen.cost * COST_TIE


@seeded
@given(models, specs, fleets, st.sampled_from(["ttft", "tpot", "latency"]), st.sampled_from([1.05, 1.5, 4]))
def test_a_looser_slo_never_costs_more(model, spec, cluster, field, factor):
    wanted = request(model, spec | {"slo": {field: {"tpot": "20ms"}.get(field, "2s")} | spec["slo"]})
    slo = wanted.demand.slo
    looser = replace(slo, **{f"{field}_seconds": getattr(slo, f"{field}_seconds") * factor})
    assert_no_dearer(cluster, wanted, with_demand(wanted, slo=looser))


@seeded
@given(models, specs, fleets, st.sampled_from([2, 3, 10]))
def test_more_load_never_costs_less(model, spec, cluster, factor):
    wanted = request(model, spec)
    more = Load(wanted.demand.load.kind, wanted.demand.load.amount * factor)
    assert_no_dearer(cluster, with_demand(wanted, load=more), wanted)


@seeded
@given(models, specs, st.sampled_from(["cost", "latency"]))
def test_every_plan_starts_and_meets_its_slo(model, spec, objective):
    wanted = request(model, spec | {"objective": objective})
    chosen = decide(wanted, FLEETS[0]).chosen
    assume(chosen)
    memory, slo, predicted = estimate_memory(chosen.sizing.replica), wanted.demand.slo, chosen.prediction
    assert (why_illegal(chosen.sizing.replica), memory.outcome, memory.warmup_risk) == (
        None,
        "started",
        False,
    )
    assert not predicted.saturated
    for field in ("ttft_seconds", "tpot_seconds", "latency_seconds"):
        assert getattr(predicted, field) <= (getattr(slo, field) or float("inf")) * 1.001
    if chosen.holds:
        demand, replica = wanted.demand, chosen.sizing.replica
        slow = predict_fleet(demand, replica, chosen.planned_replicas, demand.error(replica).slow)
        assert not slow.saturated
        assert times_over_target(slow, slo) <= 1.001


@seeded
@given(models, specs, specs)
def test_traffic_never_changes_a_shapes_flags(model, one, other):
    def engines(spec):
        found = decide(request(model, spec | {"model": {"maxContext": 16384}}), FLEETS[0]).candidates
        return {each.workload_id: each.sizing.replica.engine for each in found}

    assert engines(one) == engines(other)


@settings(seeded, max_examples=10)
@given(models, specs)
def test_same_input_same_answer_whatever_the_pools_order_and_the_caches(model, spec):
    first = outcome(model, spec, pool("h100"), pool("h200"))
    for cached in (size, predict_fleet, capacity, server_for):
        cached.cache_clear()
    second = outcome(model, spec, pool("h200"), pool("h100"))
    assert (first.plan, first.objects, first.state) == (second.plan, second.objects, second.state)
    assert first.alternatives == second.alternatives


@pytest.mark.parametrize("model", {lookup(each): each for each in model_ids()}.values())
def test_every_catalogue_model_on_every_catalogue_gpu(model):
    pools = [pool(name.lower(), f"gpu: {name}") for name in GPUS]
    result = outcome(model, "", *pools)
    assert result.plan.memory.max_concurrency >= 1
    assert {each.pool for each in result.alternatives} == {name.lower() for name in GPUS}
    assert all(each.reason for each in result.alternatives)


@needs_shared
def test_no_plan_matches_a_start_up_that_died_in_its_warm_up():
    with (SHARED / "measurements/startup.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["outcome"] == "warmup_oom"]
    assert rows
    for row in rows:

        def planned(*args, row=row):
            spec = {
                "model": {"maxContext": int(row["max_model_len"])},
                "engine": {"version": row["vllm_version"], "args": list(args)},
            }
            found = decide(request(row["model"], spec), fleet(pool("p", f"gpu: {row['gpu']}"))).candidates
            return next(each.sizing for each in found if each.gpus == int(row["tp"]))

        # They ran vLLM's default of 1024 sequences.
        assert planned().replica.engine.max_num_seqs < 1024
        utilization = f"--gpu-memory-utilization={row['gpu_memory_utilization']}"
        batched = ["--max-num-batched-tokens=32768"] if "32768 batched" in row["notes"] else []
        assert planned(utilization, "--max-num-seqs=1024", *batched).verdict == "DoesNotFit", row["origin"]
