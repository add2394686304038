"""Data-parallel attention: several engines in one pod, which share a model's experts."""

from dataclasses import replace

import pytest

from plimsoll.api.record import Failure
from plimsoll.api.validation import SpecError
from plimsoll.planning.correction import layout_key
from plimsoll.planning.search import find_candidates
from plimsoll.sandbox.pods.ranks import check_gpus, read_rank
from plimsoll.sizing.memory.estimate import estimate_memory, highest_safe_utilization
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.queueing import server_for
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load, RequestClass
from plimsoll.vllm.flags import read_flags
from tests.manifests import infd
from tests.planning.scenes import fleet, outcome, pool, request
from tests.rollout.world import World
from tests.sizing.model_configs import replica
from tests.workload.rendering import container

R1, QWEN = "deepseek-ai/DeepSeek-R1", "Qwen/Qwen3-30B-A3B"
ASKED = "engine: {args: [-dp, '8', --enable-expert-parallel]}"
H200 = pool("h200")
CHAT = (RequestClass(1000, 250),)


def engines(model, dp, tp=1, expert_parallel=True):
    return replace(replica(model, "h200", tp, expert_parallel=expert_parallel), data_parallel=dp)


def offered(model, fields="", in_pool=H200):
    layouts = (each.layout for each in outcome(model, fields, in_pool).decision.candidates)
    return {(each.tensor_parallel, each.data_parallel) for each in layouts if each.data_parallel > 1}


def test_the_users_flags_are_planned_rendered_and_shown():
    result = outcome(R1, ASKED, H200)
    plan, engine = result.plan, container(result.objects[0]["spec"]["template"])
    assert (plan.tensor_parallel, plan.data_parallel, plan.expert_parallel) == (1, 8, True)
    assert (plan.groups[0].data_parallel, plan.cost.per_hour) == (8, 8 * 2.5)
    assert "TP 1 × DP 8" in plan.reason
    assert "no measured runs with data-parallel attention" in plan.confidence.model_dump_json()
    assert (engine["args"].count("--data-parallel-size"), engine["args"].count("-dp")) == (1, 0)
    assert read_flags(engine["args"])["data-parallel-size"] == "8"
    assert engine["resources"]["limits"] == {"nvidia.com/gpu": "8"}
    assert engine["resources"]["requests"]["cpu"] == "24"
    assert "postStart" in engine["lifecycle"]


def test_the_recorded_plan_outlives_the_operator():
    world = World(h100=1).apply(infd("moe", QWEN, tp=2, engine={"args": ["-dp=2", "-ep"]})).settle()
    before = world.serving("moe")
    world.restart()
    assert world.settle().serving("moe") == before != set()
    assert world.resource("moe")["status"]["plan"]["dataParallel"] == 2
    assert world.pods("moe")[0]["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "4"}


def test_what_it_cannot_be_is_said():
    with pytest.raises(SpecError, match="use replicas"):
        outcome("Qwen/Qwen3-8B", ASKED)
    message = outcome(R1, "engine: {args: [-dp=16, -ep]}", H200).state.notice.message
    assert "DP 16 × TP 1 is more than the 8 GPUs" in message
    assert "remove --data-parallel-size" in message


def test_it_is_offered_where_tp_would_copy_the_cache():
    assert offered(R1) == {(1, 2), (1, 4), (1, 8)}
    assert offered(QWEN) == {(4, 2)}  # 4 KV heads
    assert offered("Qwen/Qwen3-32B") == offered(QWEN, in_pool=pool("l40s")) == set()


@pytest.mark.parametrize(
    "fields",
    [
        "engine: {args: [-dp=1]}",
        "engine: {args: [--no-enable-expert-parallel]}",
        "engine: {version: 0.10.0}",
        "placement: {tensorParallel: 4}",
    ],
)
def test_it_can_be_declined(fields):
    assert offered(QWEN, fields) == set()


def test_it_wins_only_where_the_cache_runs_out():
    long = "traffic: {concurrency: 100, requests: [{inputTokens: 20000, outputTokens: 4000}]}"
    light, heavy = outcome(R1, "", H200).plan, outcome(R1, long, H200).plan
    assert (light.data_parallel, heavy.data_parallel) == (1, 8)
    assert heavy.replicas < outcome(R1, f"{long}, engine: {{args: [-dp=1]}}", H200).plan.replicas


@pytest.mark.parametrize(
    ("case", "vllm_bytes"),
    [
        (engines(QWEN, 2, tp=4), 8_047_981_312),
        (engines(QWEN, 2, expert_parallel=False), 32_083_702_528),
        (engines(R1, 8), 102_908_540_208),
    ],
)
def test_a_gpu_holds_what_vllm_loads(case, vllm_bytes):
    # From tools/vllm_oracle, with vLLM 0.35.0.
    assert estimate_memory(case).weights_bytes == pytest.approx(vllm_bytes, rel=0.01)


def test_engines_need_buffers_for_each_others_tokens():
    alone, together = (estimate_memory(engines(QWEN, dp)) for dp in (1, 8))
    assert together.non_torch_bytes > alone.non_torch_bytes
    assert together.activation_bytes > alone.activation_bytes
    assert highest_safe_utilization(engines(QWEN, 8)) == 0  # so it is never raised to make them fit


def test_the_sandbox_counts_every_engines_gpus():
    check_gpus(read_rank(read_flags(["-tp=2", "-dp=4"])).world, 8)


def test_the_replica_carries_what_all_its_engines_do():
    case = replace(engines(QWEN, 2, tp=4), engine=replace(engines(QWEN, 2).engine, max_num_seqs=16))
    assert capacity(case, CHAT, SLO(), "concurrency").load == case.most_running == 32
    served = predict(case, CHAT, Load("rate", 4))
    assert served.requests_per_second == pytest.approx(4, rel=0.001)
    assert served.running_requests == pytest.approx(4 * served.latency_mean_seconds, rel=0.05)


def test_every_engine_waits_for_any_ones_prompt():
    state = server_for(engines(R1, 8), CHAT).open_state(0.001)
    one_prompt = state.prefill_seconds - state.decode_seconds
    assert state.step_seconds - state.decode_seconds == pytest.approx(8 * 0.001 * one_prompt, rel=0.1)


def test_running_out_of_memory_leaves_one_engine_on_the_same_gpus():
    memory_bytes = 8 * engines(R1, 8).gpu.memory_bytes
    failure = Failure(cause="OutOfMemory", pool="h200", gpus=8, memory_bytes=memory_bytes, data_parallel=8)
    found = find_candidates(replace(request(R1), failures=(failure,)), fleet(H200))
    verdicts = {each.layout.data_parallel: each.sizing.verdict for each in found if each.gpus == 8}
    assert verdicts == {1: None, 8: "FailedBefore"}


def test_a_profile_of_one_engine_says_nothing_of_several():
    assert layout_key(engines(QWEN, 2)) != layout_key(engines(QWEN, 1))
