"""Which shape wins, and what is said of it and of the losers."""

import json

import pytest

from tests.planning.scenes import DEEPSEEK, LLAMA_8B, LLAMA_70B, loser, node, outcome, pool, shape
from tests.sizing.model_configs import MINI_LM

DRIVER = "nvidia.com/cuda.driver-version.major"
BUSY = "traffic: {requestsPerSecond: 20}"


@pytest.mark.parametrize(
    ("model", "fields", "expected"),
    [
        ("Qwen/Qwen3-14B", "model: {maxContext: 8192}", ("h100", 1)),
        ("Qwen/Qwen3-32B", "model: {maxContext: 8192}", ("h100", 1)),
        (
            LLAMA_8B,
            "traffic: {requestsPerSecond: 50, requests: [{inputTokens: 7000, outputTokens: 20}]}",
            ("h100", 1),
        ),
        (LLAMA_70B, "model: {maxContext: 128K}", ("h200", 2)),
        (LLAMA_70B, "precision: {weights: fp8}, traffic: {concurrency: 64}", ("h200", 1)),
    ],
    ids=["14B", "32B", "prefill-heavy", "70B-long", "70B-busy"],
)
def test_rules_of_thumb_come_out_by_calculation(model, fields, expected):
    assert shape(outcome(model, fields).plan)[:2] == expected


def test_a_small_model_grows_by_replicas_and_not_by_splitting():
    plan = outcome(LLAMA_8B, "traffic: {requestsPerSecond: 100}", pool("h100")).plan
    assert plan.tensor_parallel == 1
    assert plan.replicas > 3
    assert plan.predicted.headroom_percent >= 15


def test_a_large_model_at_long_context_takes_b200s_where_there_are_some():
    fields = "model: {maxContext: 128K}, traffic: {concurrency: 4}"
    result = outcome("meta-llama/Llama-3.1-405B", fields, pool("h100"), pool("b200"))
    assert shape(result.plan) == ("b200", 8, 1)


def test_a_tight_per_token_target_splits_the_model_further():
    easy = outcome(LLAMA_70B, "traffic: {concurrency: 1}").plan
    tight = outcome(
        LLAMA_70B, f"traffic: {{concurrency: 1}}, slo: {{tpot: {easy.predicted.tpot_ms * 0.65:.1f}ms}}"
    )
    assert tight.plan.tensor_parallel > easy.tensor_parallel
    missed = loser(tight, easy.pool, easy.tensor_parallel)
    assert missed.verdict == "MissesSLO"
    assert missed.reason.startswith("P95 TPOT is ")


@pytest.mark.parametrize(("tokens", "warned"), [("5M", True), ("10M", False), ("200M", False)])
def test_low_volume_is_told_of_managed_apis(tokens, warned):
    plan = outcome(LLAMA_8B, f"traffic: {{tokensPerDay: {tokens}}}").plan
    assert any("explain --api-price" in each for each in plan.warnings) == warned


def test_long_prompts_with_short_answers_are_not_low_volume():
    fields = "traffic: {tokensPerDay: 5M, requests: [{inputTokens: 7000, outputTokens: 20}]}"
    assert outcome(LLAMA_8B, fields).plan.warnings == []


def test_cost_per_million_tokens_follows_from_price_and_throughput():
    plan = outcome(LLAMA_8B, "traffic: {requestsPerSecond: 3.2}").plan
    assert plan.predicted.output_tokens_per_second == pytest.approx(800)
    assert plan.cost.per_million_output_tokens == 0.729
    assert plan.cost.reference_prices


def test_level_costs_go_to_more_memory_and_the_reason_does_not_claim_the_cheapest():
    result = outcome(
        LLAMA_8B, "", pool("h100", "pricePerGPUHour: 2.10"), pool("h200", "pricePerGPUHour: 2.15")
    )
    assert shape(result.plan) == ("h200", 1, 1)
    assert "within 3% of the cheapest way" in result.plan.reason
    assert loser(result, "h100", 1).verdict == "LostTie"
    assert loser(result, "h100", 1).reason.endswith("its GPU has more memory")


def test_the_tie_is_measured_from_the_cheapest_and_not_from_the_winner():
    prices = {"h100": 2.0, "h200": 2.05, "b200": 2.1}
    result = outcome(
        LLAMA_8B, "", *(pool(name, f"pricePerGPUHour: {price}") for name, price in prices.items())
    )
    assert result.plan.pool == "h200"
    assert loser(result, "b200", 1).verdict == "CostsMore"


@pytest.mark.parametrize(
    ("objects", "beaten", "why"),
    [
        (
            [
                pool("h100", "pricePerGPUHour: 2"),
                node("a", "H100-SXM"),
                pool("h200", "pricePerGPUHour: 2, gpusPerNode: 1, maxNodes: 1"),
            ],
            ("h200", 1),
            "its GPUs are free now",
        ),
        ([pool("z", "gpu: h100"), pool("h100")], ("z", 1), "its pool is first alphabetically"),
    ],
)
def test_tie_breaks(objects, beaten, why):
    result = outcome(LLAMA_8B, "", *objects)
    assert shape(result.plan) == ("h100", 1, 1)
    assert loser(result, *beaten).verdict == "LostTie"
    assert loser(result, *beaten).reason.endswith(why)


def test_new_nodes_count_whole_for_every_loser():
    result = outcome(LLAMA_8B, "", pool("h100", "maxNodes: 2"), pool("h200"), node("a", "H200-SXM"))
    assert shape(result.plan) == ("h200", 1, 1)
    for degree in (1, 2, 4):
        assert (
            loser(result, "h100", degree).reason == "$16.80/h against $2.50/h, with 1 new node paid in full"
        )
    assert "next is 1 replica of 2 × H200-SXM" in result.plan.reason


def test_a_plan_that_adds_a_node_shows_both_figures():
    plan = outcome(LLAMA_8B, "", pool("h100", "maxNodes: 2")).plan
    assert (plan.nodes_to_add, plan.cost.per_hour, plan.cost.per_hour_with_new_nodes) == (1, 2.1, 16.8)
    assert "at $2.10/h ($16.80/h with 1 new node paid in full)" in plan.reason


def test_a_full_pool_loses_for_want_of_room():
    result = outcome(LLAMA_8B, "", pool("h100", "maxNodes: 0"), pool("h200"))
    assert result.plan.pool == "h200"
    assert ", given the GPUs available; next is" in result.plan.reason
    assert loser(result, "h100", 1).verdict == "NoRoom"


def test_the_latency_objective_takes_the_cheapest_near_the_fastest():
    pools = pool("h200"), pool("dear", "gpu: h200, pricePerGPUHour: 9")
    result = outcome(LLAMA_70B, "objective: latency", *pools)
    fastest = min(each.latency_ms for each in result.alternatives if each.latency_ms)
    assert result.plan.pool == "h200"
    assert result.plan.predicted.latency_ms <= 1.1 * fastest
    assert loser(result, "h200", 2).verdict == "Slower"
    assert loser(result, "dear", result.plan.tensor_parallel).verdict == "CostsMore"


def test_cheapest_precision_quantizes_before_it_splits():
    plan = outcome(LLAMA_70B, "precision: {weights: cheapest, kvCache: cheapest}").plan
    assert (plan.tensor_parallel, plan.weights) == (1, "fp8")


def test_of_free_gpus_the_fewest_are_taken():
    result = outcome(LLAMA_8B, "", pool("h100", "pricePerGPUHour: 0"))
    assert loser(result, "h100", 2).reason.endswith("takes 2 GPUs against 1")


def test_cheapest_precision_drops_nothing_that_saves_nothing():
    fields = "precision: {weights: cheapest, kvCache: cheapest}"
    result = outcome(LLAMA_8B, fields, pool("h200", "pricePerGPUHour: 2.5"))
    assert (result.plan.weights, result.plan.kv_cache) == ("bf16", "bf16")
    assert result.alternatives[0].reason.endswith("it keeps a higher precision")


def test_a_pin_is_obeyed_against_the_slo_with_a_warning_and_no_headroom():
    plan = outcome(LLAMA_70B, "slo: {tpot: 2ms}, placement: {tensorParallel: 2}").plan
    assert shape(plan) == ("h100", 2, 1)
    assert "pinned by placement.tensorParallel, although P95 TPOT" in plan.reason
    assert plan.warnings[0].startswith("this layout is predicted to fail")
    assert (plan.predicted.headroom_percent, plan.predicted.limited_by) == (0, "tpot")


def _context_inside_the_margin():
    memory = outcome(LLAMA_8B, "model: {maxContext: 2048}", pool("l4")).plan.memory
    return int(memory.kv_cache_gib * 2**30 / 131_072)


def test_only_a_pin_tries_a_fit_inside_the_margin():
    model = f"model: {{maxContext: {_context_inside_the_margin()}}}"
    assert loser(outcome(LLAMA_8B, model, pool("l4")), "l4", 1).verdict == "DoesNotFit"
    plan = outcome(LLAMA_8B, f"{model}, placement: {{tensorParallel: 1}}", pool("l4")).plan
    assert shape(plan) == ("l4", 1, 1)
    assert "margin" in plan.warnings[0]


def test_a_forced_pin_would_rather_be_slow_than_not_start():
    fields = f"model: {{maxContext: {_context_inside_the_margin()}}}, placement: {{tensorParallel: 1}}"
    assert outcome(LLAMA_8B, f"{fields}, slo: {{tpot: 1ms}}", pool("l4"), pool("h100")).plan.pool == "h100"


@pytest.mark.parametrize(
    ("degree", "reason", "cause"),
    [
        (1, "DoesNotFit", "the weights need 131 GiB a GPU"),
        (3, "IllegalLayout", "TP 3 does not divide the 64 attention heads"),
        (16, "IllegalLayout", "TP 16 is more than the 8 GPUs of a node"),
    ],
)
def test_a_pin_that_cannot_start_is_refused(degree, reason, cause):
    result = outcome(LLAMA_70B, f"placement: {{tensorParallel: {degree}}}")
    assert (result.plan, result.objects, result.state.notice.reason) == (None, (), reason)
    assert cause in result.state.notice.message


def test_a_target_that_only_idle_replicas_meet_is_a_miss():
    def planned(ttft_ms):
        fields = f"traffic: {{requestsPerSecond: 500}}, slo: {{ttft: {ttft_ms:.3f}ms, percentile: 99}}"
        return outcome(LLAMA_8B, f"model: {{task: embed}}, {fields}", pool("h100", "gpusPerNode: 1"))

    missing, meeting = 1.0, 1000.0
    for _ in range(14):
        middle = (missing + meeting) / 2
        missing, meeting = (missing, middle) if planned(middle).plan else (middle, meeting)
    assert "only on an almost idle replica" in planned(missing).state.notice.message
    assert planned(meeting).plan.replicas < 50 * planned(1000).plan.replicas


@pytest.mark.parametrize("fields", ["placement: {pools: [h200]}", "placement: {gpus: [NVIDIA-H200]}"])
def test_placement_limits_bar_a_pool_and_qualify_the_reason(fields):
    result = outcome(LLAMA_8B, fields)
    assert result.plan.pool == "h200"
    assert ", given the spec's limits; next is" in result.plan.reason
    assert loser(result, "h100").verdict == "NotAllowed"


@pytest.mark.parametrize("fields", ["replicas: 3", "scaling: {minReplicas: 3}"])
def test_more_replicas_than_the_load_needs(fields):
    result = outcome(LLAMA_8B, fields)
    assert shape(result.plan) == ("h100", 1, 3)
    assert "given the spec's limits" in result.plan.reason
    assert loser(result, "h200", 1).reason == "$7.50/h against $6.30/h, for 3 replicas"


@pytest.mark.parametrize(
    "fields",
    ["replicas: 1", "scaling: {maxReplicas: 1}", "replicas: 1, scaling: {mode: External, maxReplicas: 1}"],
)
def test_a_replica_limit_takes_a_shape_that_carries_the_load(fields):
    result = outcome(LLAMA_8B, f"{fields}, traffic: {{requestsPerSecond: 30}}")
    assert (result.plan.replicas, result.plan.warnings) == (1, [])
    assert result.plan.predicted.headroom_percent >= 15
    assert loser(result, "h100", 1).verdict == "TooFewReplicas"


def test_a_replica_limit_that_nothing_meets_is_obeyed_with_warnings():
    plan = outcome(LLAMA_70B, "scaling: {maxReplicas: 2}, traffic: {requestsPerSecond: 500}").plan
    assert (plan.tensor_parallel, plan.replicas, plan.predicted.headroom_percent) == (8, 2, 0)
    assert "nothing that the spec allows carries 500 requests/s" in plan.reason
    assert plan.warnings[0].startswith("scaling.maxReplicas is 2, but it takes")
    assert "more than 2 replicas can serve" in plan.warnings[1]


@pytest.mark.parametrize("count", [0, 1, 50])
def test_an_autoscalers_count_does_not_sway_the_shape(count):
    plan = outcome(LLAMA_70B, f"{BUSY}, replicas: {count}, scaling: {{mode: External}}").plan
    assert shape(plan) == (*shape(outcome(LLAMA_70B, BUSY).plan)[:2], count)


def test_headroom_applies_once():
    def planned(percent):
        return outcome(
            LLAMA_8B, f"traffic: {{requestsPerSecond: 2000}}, headroomPercent: {percent}", pool("h100")
        )

    assert planned(70).plan.replicas in (2 * planned(40).plan.replicas, 2 * planned(40).plan.replicas - 1)


def test_spot_is_used_only_when_allowed():
    pools = pool("h100"), pool("cheap", "gpu: h100, spot: true, pricePerGPUHour: 1")
    assert "allowSpot" in loser(outcome(LLAMA_8B, "", *pools), "cheap").reason
    assert outcome(LLAMA_8B, "placement: {allowSpot: true}", *pools).plan.pool == "cheap"


def test_an_old_driver_rules_a_pool_out_unless_the_image_is_older():
    nodes = node("a", "H100-SXM", labels={DRIVER: "535"}), node("b", "H200-SXM", labels={DRIVER: "580"})
    result = outcome(LLAMA_8B, "", *nodes)
    assert result.plan.pool == "h200"
    assert loser(result, "h100", 1).verdict == "Illegal"
    assert "driver 580 or later, and the nodes have 535" in loser(result, "h100", 1).reason
    assert outcome(LLAMA_8B, "engine: {image: 'vllm/vllm-openai:v0.19.0'}", *nodes).plan.pool == "h100"


def test_a_described_gpu_is_planned_and_called_extrapolated():
    gpu = "{name: A40, memoryGiB: 44, bandwidthGBPerSecond: 696, bf16TFLOPS: 150, computeCapability: 8.6}"
    described = pool("a40", f"gpuSpec: {gpu}, pricePerGPUHour: 0.6, nodeSelector: {{gpu: a40}}")
    plan = outcome(LLAMA_8B, "placement: {gpus: [A40]}", described, pool("l4")).plan
    assert (plan.gpu, plan.memory.total_gib, plan.cost.per_hour) == ("A40", 44, 0.6)
    assert (plan.confidence.level, plan.cost.reference_prices) == ("Extrapolated", False)


def test_an_encoder_is_priced_by_its_input_and_takes_its_context_in_one_step():
    data = {"config.json": json.dumps(MINI_LM)}
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mini"}, "data": data}
    fields = f"model: {{configFrom: {{name: mini}}}}, {BUSY}, slo: {{tpot: 1ms}}"
    plan = outcome("acme/mini", fields, config, pool("l4"), pool("h100")).plan
    assert shape(plan) == ("l4", 1, 1)
    assert plan.cost.per_million_output_tokens is None
    assert plan.cost.per_million_input_tokens > 0
    assert plan.max_num_batched_tokens >= plan.max_context


def test_too_many_recurrent_states_are_named_as_the_cause():
    fields = "engine: {args: [--max-num-seqs=1000]}, placement: {tensorParallel: 1}"
    result = outcome("Qwen/Qwen3.5-27B", fields, pool("h100"))
    assert result.plan is None
    assert "the recurrent states of 1,000 sequences" in result.state.notice.message


def test_the_losers_that_tell_something_come_first():
    result = outcome(LLAMA_70B, "model: {maxContext: 64K}")
    first = {(each.pool, each.tensor_parallel) for each in result.alternatives[:3]}
    assert first == {("h100", 4), ("h100", 2), ("h200", 1)}
    assert len(result.alternatives) == 7


def test_a_long_list_of_losers_keeps_every_pool():
    pools = [pool(f"p{index}", "gpu: h100") for index in range(20)]
    result = outcome(DEEPSEEK, "", *pools, pool("h200"), pool("b200", "spot: true"))
    assert len(result.alternatives) == 64
    assert len({each.pool for each in result.alternatives}) == 22


def test_a_pin_that_misses_one_target_is_still_sized_for_the_others():
    fields = "traffic: {requestsPerSecond: 20}, placement: {tensorParallel: 2}"
    plan = outcome(LLAMA_70B, f"{fields}, slo: {{ttft: 5ms, tpot: 40ms}}", pool("h200")).plan
    assert plan.replicas == outcome(LLAMA_70B, f"{fields}, slo: {{tpot: 40ms}}", pool("h200")).plan.replicas
    assert plan.replicas > outcome(LLAMA_70B, fields, pool("h200")).plan.replicas
    assert plan.predicted.tpot_ms <= 40
    assert "slo.ttft cannot be met" in plan.warnings[1]


def test_surplus_replicas_without_room_are_not_said_to_leave_the_load_uncarried():
    plan = outcome(LLAMA_8B, "replicas: 12", node("a", "H100-SXM")).plan
    assert plan.reason.endswith("all that there is room for, of the 12 replicas asked for.")


@pytest.mark.parametrize(
    ("flag", "warned"), [("--trust-remote-code", False), ("--no-trust-remote-code", True)]
)
def test_remote_code_is_warned_of_unless_it_is_trusted(flag, warned):
    plan = outcome("nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", {"engine": {"args": [flag]}}).plan
    assert any("model.trustRemoteCode" in each for each in plan.warnings) == warned
