"""Pipeline stages, expert parallel, and replicas that span nodes."""

from dataclasses import replace

import pytest

from plimsoll.errors import PlimsollError
from plimsoll.messages.refusal import refusal
from plimsoll.planning.choice import decide
from tests.planning.scenes import (
    DEEPSEEK,
    LLAMA_8B,
    LLAMA_70B,
    deployment,
    fleet,
    loser,
    node,
    outcome,
    plans,
    pool,
    request,
)

QWEN_MOE = "Qwen/Qwen3-235B-A22B-FP8"
EFA = "network: {gbitPerSecond: 3200, resources: {vpc.amazonaws.com/efa: 32}}"


def split(plan):
    return plan.tensor_parallel, plan.pipeline_parallel, plan.nodes_per_replica


def nodes(gpu, count):
    return [node(f"{gpu}-{index}".lower(), gpu) for index in range(count)]


def container(template):
    return template["spec"]["containers"][0]


def flag(template, name):
    args = container(template)["args"]
    return args[args.index(name) + 1]


@pytest.mark.parametrize("model", [DEEPSEEK, "meta-llama/Llama-3.1-405B"])
def test_what_no_node_holds_takes_two_and_says_what_that_rests_on(model):
    found = plans(deployment(model), pool("h100"))
    plan = found.deployments[0].outcome.plan
    assert (split(plan), plan.replicas, plan.cost.per_hour) == ((8, 2, 2), 1, 16 * 2.10)
    assert "no single node holds the model" in plan.reason
    assert "few measured runs across nodes" in plan.confidence.extrapolations
    assert any("LeaderWorkerSet is installed" in each for each in found.assumptions)


def test_one_node_wins_even_at_a_higher_price():
    found = plans(deployment(DEEPSEEK), pool("h100", "pricePerGPUHour: 0.1"), pool("h200"))
    result = found.deployments[0].outcome
    assert (result.plan.pool, split(result.plan)) == ("h200", (8, 1, 1))
    assert {each.nodes_per_replica for each in result.alternatives} == {1}
    assert not any("LeaderWorkerSet" in each for each in found.assumptions)


def test_a_missed_slo_is_no_reason_to_cross_nodes():
    result = outcome(LLAMA_70B, "slo: {tpot: 1ms}", pool("h100"))
    assert {each.nodes_per_replica for each in result.alternatives} == {1}


def test_a_full_pool_is_waited_for_and_one_without_nodes_is_not():
    first, second = (deployment(DEEPSEEK, name=name) for name in ("first", "second"))
    waiting = plans(first, second, *nodes("H200-SXM", 1), *nodes("H100-SXM", 2)).deployments[1].outcome
    assert waiting.state.notice.reason == "NoRoom"
    assert "set placement.pools to [h100] (1 replica of 16 × H100-SXM" in waiting.state.notice.message
    assert outcome(DEEPSEEK, "", pool("h100"), pool("h200", "maxNodes: 0")).plan.pool == "h100"


def test_without_leader_worker_set_it_is_refused_with_the_way_out():
    refused = refusal(
        decide(request(DEEPSEEK), replace(fleet(pool("h100", "maxNodes: 4")), runs_groups=False))
    )
    assert refused.reason == "NeedsLeaderWorkerSet"
    assert "It would work if you install LeaderWorkerSet (1 replica of 16 × H100-SXM" in refused.message


def test_groups_are_booked_whole():
    wanted = [
        deployment(DEEPSEEK, "replicas: 2", "big"),
        deployment(LLAMA_70B, "placement: {tensorParallel: 8}"),
    ]
    big, other = (each.outcome for each in plans(*wanted, *nodes("H100-SXM", 3)).deployments)
    assert (big.plan.replicas, big.plan.missing_replicas) == (1, 1)
    assert "2 whole nodes free, and a replica takes 2" in big.state.notice.message
    assert other.plan.replicas == 1  # the odd node is left to it


def test_a_node_with_one_gpu_taken_is_no_part_of_a_group():
    small, big = plans(
        deployment(LLAMA_8B), deployment(DEEPSEEK, name="big"), *nodes("H100-SXM", 2)
    ).deployments
    assert small.is_placed
    assert "1 whole node free" in big.outcome.state.notice.message


@pytest.mark.parametrize(("present", "most", "replicas", "added"), [(0, 5, 2, 4), (1, 4, 2, 3), (1, 3, 1, 1)])
def test_a_pool_grows_by_whole_groups(present, most, replicas, added):
    fields = "replicas: 2, placement: {pipelineParallel: 2}"
    plan = outcome(DEEPSEEK, fields, pool("h100", f"maxNodes: {most}"), *nodes("H100-SXM", present)).plan
    assert (plan.replicas, plan.nodes_to_add) == (replicas, added)
    assert plan.cost.per_hour_with_new_nodes == plan.cost.per_hour


@pytest.mark.parametrize(
    ("model", "pins", "expected"),
    [
        (LLAMA_70B, "pipelineParallel: 2", (1, 2, 1)),
        (LLAMA_70B, "pipelineParallel: 2, tensorParallel: 4", (4, 2, 1)),
        (LLAMA_70B, "pipelineParallel: 2, tensorParallel: 8", (8, 2, 2)),
        (DEEPSEEK, "tensorParallel: 8", (8, 2, 2)),
        (DEEPSEEK, "pipelineParallel: 3", (8, 3, 3)),
        (DEEPSEEK, "pipelineParallel: 4, tensorParallel: 4", (4, 4, 2)),
    ],
)
def test_pins(model, pins, expected):
    gpu = "h200" if expected == (1, 2, 1) else "h100"
    assert split(outcome(model, f"placement: {{{pins}}}", pool(gpu)).plan) == expected


def test_a_pin_that_fills_no_whole_nodes_is_refused():
    result = outcome(DEEPSEEK, "placement: {pipelineParallel: 3, tensorParallel: 4}", pool("h100"))
    assert "neither fits in the 8 GPUs of a node nor fills whole nodes" in result.state.notice.message


def test_stages_stand_in_where_tp_is_illegal():
    result = outcome("Qwen/Qwen2.5-7B-Instruct", "", pool("h100"))  # 28 heads
    assert loser(result, "h100", 8).verdict == "Illegal"
    assert loser(result, "h100", 4, stages=2).verdict == "CostsMore"
    assert {each.pipeline_parallel for each in outcome(LLAMA_8B, "", pool("h100")).alternatives} == {1}


def test_without_nvlink_stages_win_at_a_high_rate_of_prompts():
    traffic = "traffic: {requestsPerSecond: 10, requests: [{inputTokens: 2000, outputTokens: 100}]}"
    plan = outcome(LLAMA_70B, traffic, pool("l40s")).plan
    assert plan.pipeline_parallel > 1
    assert plan.nodes_per_replica == 1


def test_experts_that_do_not_split_are_dealt_out_whole():
    result = outcome(QWEN_MOE, "placement: {tensorParallel: 8}", pool("h100"))
    assert result.plan.expert_parallel
    assert "--enable-expert-parallel" in container(result.objects[0]["spec"]["template"])["args"]
    assert not outcome(QWEN_MOE, "placement: {tensorParallel: 4}", pool("h200")).plan.expert_parallel
    declined = "placement: {tensorParallel: 8}, engine: {args: [--no-enable-expert-parallel]}"
    assert not outcome(QWEN_MOE, declined, pool("h100")).plan.expert_parallel


def test_a_group_is_a_leader_that_serves_and_headless_workers():
    args = "engine: {args: [--api-server-count=2, --distributed-executor-backend, ray]}"
    groups, service, _ = outcome(DEEPSEEK, args, pool("h100", EFA)).objects
    group = groups["spec"]["leaderWorkerTemplate"]
    leader, worker = group["leaderTemplate"], group["workerTemplate"]
    assert (groups["kind"], group["size"]) == ("LeaderWorkerSet", 2)
    assert [flag(each, "--node-rank") for each in (leader, worker)] == ["0", "$(LWS_WORKER_INDEX)"]
    for template, serves in ((leader, True), (worker, False)):
        engine = container(template)
        assert [flag(template, name) for name in ("--nnodes", "--master-addr")] == [
            "2",
            "$(LWS_LEADER_ADDRESS)",
        ]
        assert engine["resources"]["limits"] == {"nvidia.com/gpu": "8", "vpc.amazonaws.com/efa": "32"}
        assert "ray" not in engine["args"]
        assert ("--headless" not in engine["args"]) == ("--api-server-count=2" in engine["args"]) == serves
        assert any(key.endswith("Probe") for key in engine) == serves
        assert (service["spec"]["selector"].items() <= template["metadata"]["labels"].items()) == serves


def test_the_network_is_asked_for_only_across_nodes_and_its_speed_counts():
    (small, *_) = outcome(LLAMA_8B, "", pool("h100", EFA)).objects
    assert container(small["spec"]["template"])["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    slow, fast = (outcome(DEEPSEEK, "", pool("h100", fields)).plan for fields in ("", EFA))
    assert fast.predicted.ttft_ms < slow.predicted.ttft_ms
    without_efa = outcome(DEEPSEEK, "", pool("h100", EFA), *nodes("H100-SXM", 2))
    assert "0 vpc.amazonaws.com/efa free, and a pod requests 32" in without_efa.state.notice.message


def test_a_long_name_leaves_room_for_the_groups_own_labels():
    made = [plans(deployment(DEEPSEEK, name="a" * 60 + end), pool("h100")) for end in "xy"]
    names = {each.deployments[0].outcome.objects[0]["metadata"]["name"] for each in made}
    assert [len(name) for name in names] == [48, 48]


def test_an_image_without_nnodes_is_told_so():
    result = outcome(DEEPSEEK, "engine: {image: 'vllm/vllm-openai:v0.10.2'}", pool("h100"))
    assert result.plan is None
    assert "0.11.1" in loser(result, "h100", 8, stages=2).reason


def test_a_network_resource_must_be_a_device():
    with pytest.raises(PlimsollError, match="not a network device"):
        outcome(DEEPSEEK, "", pool("h100", "network: {resources: {cpu: 4}}"))
