"""Settings that cost nothing are turned before a model is given more GPUs."""

from itertools import product

import pytest

from plimsoll.planning.sizing import Layout, size
from plimsoll.sizing.hardware.gpus import GIB, GPUS
from plimsoll.sizing.memory.estimate import estimate_memory
from tests.planning.scenes import LLAMA_8B, LLAMA_70B, outcome, pool, request

QWEN = "Qwen/Qwen3-32B"


def planned(model, context, *args, gpu="h100", node="", more=""):
    fields = f"model: {{maxContext: {context}}}, traffic: {{concurrency: 2}}, engine: {{args: {list(args)}}}"
    return outcome(model, f"{fields}, {more}", pool(gpu, node)).plan


def test_a_model_that_fits_is_left_as_usual():
    plan = planned(QWEN, 16384)
    assert (plan.tensor_parallel, plan.gpu_memory_utilization, plan.max_num_batched_tokens) == (1, 0.9, 8192)
    assert "To make it fit" not in plan.reason


def test_the_utilization_goes_first_and_the_plan_says_so():
    plan = planned(QWEN, 32768)
    assert (plan.tensor_parallel, plan.gpu_memory_utilization, plan.max_num_batched_tokens) == (1, 0.95, 8192)
    assert plan.reason.endswith(" To make it fit, --gpu-memory-utilization is 0.95 instead of 0.9.")
    assert plan.warnings == []


def test_then_the_batch_limits():
    plan = planned(QWEN, 40960)
    assert (plan.tensor_parallel, plan.max_num_batched_tokens) == (1, 4096)
    assert "--max-num-batched-tokens is 4096 instead of 8192" in plan.reason


def test_what_the_user_set_stays_even_at_our_own_default():
    plan = planned(QWEN, 32768, "--gpu-memory-utilization=0.9")
    assert (plan.tensor_parallel, plan.gpu_memory_utilization) == (2, 0.9)
    plan = planned(QWEN, 40960, "--max-num-batched-tokens=8192", "--max-num-seqs=128")
    assert (plan.tensor_parallel, plan.max_num_seqs, plan.max_num_batched_tokens) == (2, 128, 8192)


def test_the_other_settings_still_turn_beside_one_that_the_user_set():
    plan = planned(QWEN, 32768, "--gpu-memory-utilization=0.92")
    assert (plan.tensor_parallel, plan.gpu_memory_utilization) == (1, 0.92)
    assert "To make it fit, --max-num-" in plan.reason


def test_they_come_before_a_second_node():
    assert planned(LLAMA_70B, 16384, node="gpusPerNode: 2").nodes_per_replica == 1
    assert (
        planned(LLAMA_70B, 16384, "--gpu-memory-utilization=0.9", node="gpusPerNode: 2").nodes_per_replica
        == 2
    )


def test_a_small_card_keeps_more_of_itself_free():
    plan = planned(LLAMA_8B, 25000, gpu="l4")
    assert (plan.tensor_parallel, plan.gpu_memory_utilization) == (1, 0.92)


@pytest.mark.parametrize("model", [LLAMA_8B, QWEN, LLAMA_70B])
def test_whatever_is_turned_starts_with_its_margin(model):
    turned = 0
    for context in range(8192, 40961, 4096):
        demand = request(model, f"model: {{maxContext: {context}}}").demand
        for gpu, tp in product(GPUS.values(), (1, 2, 4)):
            sizing = size(demand, gpu, Layout(tp, "bf16", "bf16"))
            if sizing.replica.engine.gpu_memory_utilization != 0.9:
                turned += 1
                memory = estimate_memory(sizing.replica)
                assert sizing.rejection is None
                assert sizing.replica.engine.gpu_memory_utilization <= 0.95
                assert memory.kv_cache_bytes >= memory.request_bytes + memory.uncertainty_bytes
                assert memory.total_bytes - memory.budget_bytes >= 1.6 * GIB
    assert turned
