"""Pipeline stages, replicas that span nodes, and MIG slices."""

from dataclasses import replace

import pytest

from plimsoll.errors import PlimsollError
from plimsoll.messages.rejections import rejection_words
from plimsoll.models.catalogue import lookup
from plimsoll.sizing.hardware.gpus import GPUS, find_gpu, known_gpu, mig_slices
from plimsoll.sizing.legality import needs_expert_parallel, why_illegal
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.memory.weights import stage_weight_bytes, stages
from plimsoll.sizing.replica import Speculation
from plimsoll.sizing.speed.links import nodes_of_a_stage
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import Load, RequestClass
from plimsoll.sizing.trust import extrapolations
from plimsoll.vllm.engine_args import replica_from_flags
from plimsoll.vllm.flags import read_flags
from tests.sizing.model_configs import replica

LLAMA, R1, SMALL = "meta-llama/Llama-3.1-70B", "deepseek-ai/DeepSeek-R1", "Qwen/Qwen3-0.6B"
BLOCK_FP8 = "Qwen/Qwen3-235B-A22B-FP8"
SLICE = "h100-mig-1g.10gb"
MIX = (RequestClass(1000, 250),)
OLD = (0, 19, 0)


def across(nodes, one, gbit=None):
    return replace(one, nodes=nodes, gpu=replace(one.gpu, network_bytes_per_second=gbit and gbit * 1e9 / 8))


def at(concurrency, candidate):
    return predict(candidate, MIX, Load("concurrency", concurrency))


@pytest.mark.parametrize("model", [R1, "meta-llama/Llama-3.1-405B"])
def test_the_largest_models_start_on_two_nodes_of_h100s_and_not_on_one(model):
    pair = across(2, replica(model, tp=8, pp=2, context=32768))
    assert (why_illegal(pair), estimate_memory(pair).outcome) == (None, "started")
    assert estimate_memory(replica(model, tp=8, context=32768)).outcome == "oom"


def test_layers_left_over_go_to_the_stages_before_the_last():
    counts = [sum(count for _, count in each.layers) for each in stages(lookup(R1), 3)]
    assert counts == [20, 21, 20]


@pytest.mark.parametrize(("model", "copies"), [(LLAMA, 0), ("mistralai/Mixtral-8x7B-v0.1", 6)])
def test_some_families_hold_both_tables_on_every_stage(model, copies):
    whole, split = (
        sum(stage_weight_bytes(replica(model, pp=pp), stage) for stage in stages(lookup(model), pp))
        for pp in (1, 4)
    )
    shape = lookup(model)
    on_every_stage = 2 * (shape.rotary_values + shape.extra_parameters)
    assert split - whole == pytest.approx(3 * on_every_stage + copies * shape.embedding().bytes)


def test_stages_decode_a_lone_request_slower_on_nvlink_and_carry_more_over_pcie():
    assert at(1, replica(LLAMA, tp=4, pp=2)).tpot_mean_seconds > at(1, replica(LLAMA, tp=8)).tpot_mean_seconds
    staged, split = (at(64, replica(LLAMA, "l40s", tp, pp)) for tp, pp in ((2, 4), (8, 1)))
    assert staged.requests_per_second > split.requests_per_second


def test_a_slower_network_delays_the_first_token():
    one = replica(R1, tp=8, pp=2)
    times = [at(1, each).ttft_mean_seconds for each in (one, *(across(2, one, g) for g in (400, None, 1)))]
    assert times == sorted(set(times))
    # 1,000 tokens of two 7,168-wide tensors, at 80% of 1 Gbit/s.
    assert times[-1] - times[0] == pytest.approx(1000 * 2 * 7168 * 2 / 100e6, rel=0.02)


def test_tensor_parallelism_across_an_ordinary_network_is_far_slower_than_stages():
    wide, staged = (at(32, across(2, replica(R1, tp=tp, pp=pp))) for tp, pp in ((16, 1), (8, 2)))
    assert staged.requests_per_second > 3 * wide.requests_per_second


@pytest.mark.parametrize(("tp", "pp", "nodes", "spanned"), [(8, 2, 2, 1), (16, 1, 2, 2), (2, 3, 2, 2)])
def test_a_stage_spans_nodes_unless_it_divides_a_node(tp, pp, nodes, spanned):
    assert nodes_of_a_stage(across(nodes, replica(LLAMA, tp=tp, pp=pp))) == spanned


@pytest.mark.parametrize(
    ("candidate", "words"),
    [
        (across(3, replica(LLAMA, tp=8, pp=2)), "3 nodes do not divide TP 8 x PP 2, which is 16"),
        (across(2, replica(LLAMA, pp=2, version=(0, 11, 0))), "0.11.1"),
        (replica(LLAMA, pp=2, version=(0, 12, 0), async_scheduling=True), "--async-scheduling"),
        (replica(R1, tp=8, pp=2, version=OLD, speculation=Speculation("mtp", 1)), "need vLLM 0.33"),
        (replica(R1, tp=8, pp=2, speculation=Speculation("eagle3", 3, names_checkpoint=True)), "eagle3"),
        (replica(SMALL, SLICE, tp=2), "MIG slices cannot work together"),
        (replica(SMALL, SLICE, pp=2), "MIG slices cannot work together"),
        (replica(SMALL, "a100-40gb-mig-1g.5gb", gpu_memory_utilization=0.95), "0.91 at most"),
    ],
)
def test_a_layout_that_vllm_refuses_says_why(candidate, words):
    assert words in rejection_words(why_illegal(candidate))


@pytest.mark.parametrize(
    "candidate",
    [
        across(2, replica(LLAMA, pp=2, version=(0, 11, 1))),
        replica(LLAMA, pp=3, version=OLD, speculation=Speculation("ngram", 3)),
        replica(LLAMA, pp=2, speculation=Speculation("eagle3", 3, names_checkpoint=True)),
        replica(R1, tp=8, pp=2, speculation=Speculation("mtp", 1)),
    ],
)
def test_their_neighbours_are_legal(candidate):
    assert why_illegal(candidate) is None


def test_expert_parallelism_is_needed_only_where_tp_cuts_blocks_and_it_would_help():
    assert needs_expert_parallel(replica(BLOCK_FP8, tp=8))
    assert needs_expert_parallel(replica(BLOCK_FP8, tp=8, version=OLD))
    assert not needs_expert_parallel(replica(BLOCK_FP8, tp=8, expert_parallel=True))
    assert not any(needs_expert_parallel(replica(BLOCK_FP8, tp=tp)) for tp in (1, 4, 7))
    assert not needs_expert_parallel(replica(BLOCK_FP8, tp=8, version=(0, 7, 3)))
    assert not needs_expert_parallel(replica(LLAMA, tp=8))


def test_flags_give_the_layout():
    found = replica_from_flags(
        lookup(R1), GPUS["H100-SXM"], read_flags(["-tp=8", "-pp=2", "--nnodes=2", "-ep"])
    )
    assert (found.gpus, found.nodes, found.engine.expert_parallel) == (16, 2, True)


def test_estimates_say_what_no_measurement_backs():
    pair = replica(R1, tp=8, pp=2)
    two_nodes, sliced = across(2, pair), replica(SMALL, SLICE)
    assert "few measured runs across nodes" in extrapolations(two_nodes, MIX)
    assert ("multi-node memory estimates are not checked against measurements") in estimate_memory(
        two_nodes
    ).extrapolations
    assert "MIG estimates are not checked against measurements" in extrapolations(sliced, MIX)
    assert "MIG estimates are not checked against measurements" in estimate_memory(sliced).extrapolations
    assert "10 Gbit/s is assumed" in str(extrapolations(across(2, pair), MIX))
    assert "Gbit/s" not in str(extrapolations(across(2, pair, 400), MIX))
    assert "nodes" not in str(extrapolations(pair, MIX))


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("NVIDIA-H100-80GB-HBM3-MIG-1g.10gb", "H100-SXM-MIG-1g.10gb"),
        ("NVIDIA H100 NVL MIG 3g.47gb", "H100-NVL-MIG-3g.47gb"),
        ("h200-mig-1g.18gb", "H200-SXM-MIG-1g.18gb"),
        ("NVIDIA-A100-SXM4-40GB-MIG-2g.10gb", "A100-40GB-MIG-2g.10gb"),
    ],
)
def test_slices_go_by_their_usual_names(written, name):
    assert find_gpu(written).name == name


def test_an_unknown_slice_lists_those_of_its_gpu():
    assert known_gpu("NVIDIA-H100-80GB-HBM3-MIG-INVALID") is None
    with pytest.raises(PlimsollError, match=r"H200-SXM-MIG-1g\.18gb"):
        find_gpu("h200-mig-1g.10gb")
    with pytest.raises(PlimsollError, match="use it whole"):
        find_gpu("l4-mig-1g.6gb")


def test_only_the_catalogues_gpus_have_slices():
    whole = GPUS["H100-SXM"]
    assert mig_slices(replace(whole, network_bytes_per_second=1e9)) == mig_slices(whole) != {}
    assert mig_slices(replace(whole, memory_bytes=2**36)) == mig_slices(GPUS["L4"]) == {}
    shares = [each.mig.price_share for each in mig_slices(whole).values()]
    assert shares == [1 / 7, 2 / 8, 2 / 7, 4 / 8, 4 / 7, 1]


@pytest.mark.parametrize("whole", [gpu for gpu in GPUS.values() if mig_slices(gpu)], ids=lambda gpu: gpu.name)
def test_a_small_model_runs_on_every_slice_and_no_slower_on_a_larger_one(whole):
    names = [*(each.name for each in mig_slices(whole).values()), whole.name]
    candidates = [replica(SMALL, name, seqs=32, tokens=2048) for name in names]
    for each in candidates:
        memory = estimate_memory(each)
        assert (why_illegal(each), memory.outcome, memory.warmup_risk) == (None, "started", False)
    times = [at(1, each).latency_mean_seconds for each in candidates]
    assert times == sorted(times, reverse=True)
    assert times[0] < 7 * times[-1]  # the CPU's work and the kernels' floors do not grow
