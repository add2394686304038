from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll.models.catalogue import lookup, model_ids
from plimsoll.sizing.architecture.model import with_weight_dtype
from plimsoll.sizing.architecture.reading import shape_from_config
from plimsoll.sizing.hardware.gpus import GIB, GPUS, find_gpu
from plimsoll.sizing.memory.estimate import estimate_memory, highest_safe_utilization, request_cache_bytes
from plimsoll.sizing.memory.kv_cache import block_tokens
from plimsoll.sizing.memory.weights import stages
from plimsoll.sizing.replica import Lora, Speculation
from plimsoll.sizing.speed.request_work import reduce_mix
from plimsoll.sizing.speed.step import StepModel
from plimsoll.sizing.traffic import RequestClass
from tests.sizing.model_configs import LLAMA_8B, MINI_LM, replica

LLAMA, GEMMA, R1 = "meta-llama/Llama-3.1-8B", "google/gemma-3-27b-it", "deepseek-ai/DeepSeek-R1"
OSS, NEXT, QWEN_FP8 = (
    "openai/gpt-oss-20b",
    "Qwen/Qwen3-Next-80B-A3B-Instruct",
    "Qwen/Qwen3-235B-A22B-Instruct-2507-FP8",
)
swept = partial(replica, context=8192, seqs=1024, version=(0, 19, 0), gpu_memory_utilization=0.95)


# vLLM's logs, as published by the llm-d planner's developers (Apache-2.0); the last two by
# dennislee22/vLLM-benchmarking and in an anonymous public log.
@pytest.mark.parametrize(
    ("candidate", "weights_gib", "kv_gib", "concurrency"),
    [
        (swept(LLAMA), 14.99, 58.11, 58.11),
        (swept(LLAMA, kv="fp8"), 14.99, 58.11, 116.21),
        (swept(LLAMA, tp=4), 3.77, 67.44, 269.75),
        (swept(with_weight_dtype(lookup(LLAMA), "fp8")), 8.49, 64.61, 64.61),
        (swept(with_weight_dtype(lookup(LLAMA), "fp32"), kv="fp32"), 29.98, 42.8, 21.40),
        (swept("Qwen/Qwen3-14B", version=(0, 16, 0)), 27.52, 41.94, 33.55),
        (swept("Qwen/Qwen3-14B", version=(0, 17, 0)), 27.52, 45.34, 36.27),
        (swept("Qwen/Qwen3-30B-A3B"), 56.88, 15.41, 20.54),
        (swept("deepseek-ai/DeepSeek-V2-Lite"), 29.43, 43.61, 183.78),
        (swept(GEMMA), 51.45, 19.53, 4.46),
        (swept("meta-llama/Llama-4-Scout-17B-16E-Instruct", tp=4), 53.12, 16.75, 44.68),
        (
            replica(
                "openai/gpt-oss-120b",
                "A100-80GB",
                4,
                context=16384,
                tokens=2048,
                version=(0, 10, 1),
                gpu_memory_utilization=0.8,
            ),
            17.22,
            45.32,
            284.25,
        ),
        (replica(NEXT, "h200", 2, context=262144, seqs=1024, version=(0, 10, 2)), 74.28, 44.59, 14.77),
    ],
)
def test_logged_start_ups(candidate, weights_gib, kv_gib, concurrency):
    memory = estimate_memory(candidate)
    assert memory.outcome == "started"
    assert memory.weights_bytes / GIB == pytest.approx(weights_gib, rel=0.005)
    assert memory.kv_cache_bytes / GIB == pytest.approx(kv_gib, rel=0.006)
    assert memory.max_concurrency == pytest.approx(concurrency, rel=0.006)
    assert memory.extrapolations == ()


# vLLM 0.31 on the H100, as logged by the cotcodec project.
@pytest.mark.parametrize(
    ("model", "tp", "kv_gib"),
    [
        ("Qwen/Qwen3-0.6B", 1, 68.9),
        ("Qwen/Qwen3-1.7B", 1, 66.5),
        ("Qwen/Qwen3-32B", 1, 6.89),
        ("Qwen/Qwen3-32B", 2, 38.0),
        ("Qwen/Qwen3-32B", 4, 53.6),
    ],
)
def test_logged_start_ups_of_a_recent_release(model, tp, kv_gib):
    memory = estimate_memory(replica(model, tp=tp, context=16384, seqs=256, tokens=8192, version=(0, 31, 0)))
    assert memory.kv_cache_bytes / GIB == pytest.approx(kv_gib, abs=0.25)
    assert (memory.outcome, memory.extrapolations) == ("started", ())


@pytest.mark.parametrize(("model", "gpu", "tp"), [(LLAMA, "L4", 1), (GEMMA, "h100", 2), (OSS, "h100", 1)])
def test_a_release_between_the_logged_ones_is_given_no_more_than_either(model, gpu, tp):
    early, between, recent = (
        estimate_memory(replica(model, gpu, tp, version=(0, minor, 0))) for minor in (20, 25, 31)
    )
    assert between.kv_cache_bytes <= min(early.kv_cache_bytes, recent.kv_cache_bytes)
    assert "memory was measured only on vLLM" in between.extrapolations[0]


@pytest.mark.parametrize("tp", [1, 2])
def test_a_24_gb_card_warms_up_at_95_percent_but_not_with_no_room_for_cuda(tp):
    assert not estimate_memory(replica(LLAMA, "L4", tp, seqs=256, gpu_memory_utilization=0.95)).warmup_risk
    assert estimate_memory(replica(LLAMA, "L4", tp, seqs=1, gpu_memory_utilization=0.98)).warmup_risk


def test_no_higher_utilization_is_called_safe_where_nothing_was_logged():
    whole = replica(LLAMA, tp=2)
    assert highest_safe_utilization(whole) == 0.95
    assert highest_safe_utilization(replace(whole, nodes=2)) == 0
    assert highest_safe_utilization(replace(replica(LLAMA), gpu=find_gpu("h100-mig-3g.40gb"))) == 0


def test_early_releases_run_experts_on_a_long_step_in_chunks():
    kimi = partial(replica, "moonshotai/Kimi-K2-Instruct", tp=8, seqs=64, tokens=32768)
    chunked, whole = (estimate_memory(kimi(version=(0, minor, 1))).activation_bytes for minor in (15, 19))
    assert whole - chunked > 3.5 * GIB


def test_logged_failures():
    assert estimate_memory(swept("meta-llama/Llama-4-Scout-17B-16E-Instruct", tp=2)).outcome == "oom"
    # Logged by kaitakuai (Apache-2.0): 65,536 batched tokens left 4.15 GiB, and 8,192 started.
    qwen = partial(
        replica, QWEN_FP8, tp=4, context=240000, seqs=128, version=(0, 20, 0), expert_parallel=True
    )
    starved = estimate_memory(qwen(tokens=65536, gpu_memory_utilization=0.92))
    assert (starved.outcome, starved.kv_cache_bytes / GIB) == ("kv_too_small", pytest.approx(4.15, abs=0.2))
    assert estimate_memory(qwen(tokens=8192, gpu_memory_utilization=0.92)).outcome == "started"


def test_logged_deaths_in_the_warm_up_are_flagged():
    assert estimate_memory(swept(OSS)).warmup_risk
    assert estimate_memory(swept(OSS, tp=2)).warmup_risk
    assert estimate_memory(swept(QWEN_FP8, tp=4, version=(0, 15, 1), gpu_memory_utilization=0.9)).warmup_risk
    assert not estimate_memory(swept(OSS, tp=2, gpu_memory_utilization=0.9)).warmup_risk


def test_a_fit_inside_the_uncertainty_is_no_fit():
    roomy = estimate_memory(replica(LLAMA, "L4"))
    tight = estimate_memory(replica(LLAMA, "L4", context=roomy.kv_cache_tokens - 64))
    assert tight.request_bytes < tight.kv_cache_bytes < tight.needed_kv_cache_bytes
    assert tight.outcome == "kv_too_small"


def test_kv_heads_are_copied_beyond_their_number_and_latents_always():
    def per_token(model, tp):
        return estimate_memory(replica(model, tp=tp)).request_bytes / 4096

    assert [per_token("meta-llama/Llama-2-70b-hf", tp) for tp in (1, 8, 16)] == [327_680, 40_960, 40_960]
    assert per_token(R1, 1) == per_token(R1, 8) == 61 * 576 * 2


def test_sparse_attention_caches_its_index_too():
    assert estimate_memory(replica("zai-org/GLM-5-FP8", tp=8, kv="fp8")).request_bytes == 4096 * 78 * (
        656 + 132
    )


def test_windows_stop_growing_and_states_never_do():
    gemma = replica(GEMMA, context=65536)
    assert request_cache_bytes(gemma, 50001) - request_cache_bytes(gemma, 50000) == 10 * 8192
    assert request_cache_bytes(replica(NEXT, tp=2), 1) > 36 * 16 * 128 * 128 * 2


def test_a_hybrid_needs_a_state_block_for_every_sequence():
    assert estimate_memory(replica("Qwen/Qwen3.5-27B", seqs=128)).outcome == "started"
    assert estimate_memory(replica("Qwen/Qwen3.5-27B", seqs=1024)).outcome == "kv_too_small"


def test_an_encoder_has_no_cache():
    encoder = replica(shape_from_config(MINI_LM), "L4", context=512)
    memory = estimate_memory(encoder)
    assert (memory.outcome, memory.request_bytes, request_cache_bytes(encoder, 512)) == ("started", 0, 0)
    assert len(memory.extrapolations) == 3  # version, GPU and task


def test_graphs_come_out_of_the_budget_from_0_20():
    before, after = (estimate_memory(swept(LLAMA, version=(0, minor, 0))) for minor in (19, 20))
    assert before.kv_cache_bytes - after.kv_cache_bytes == pytest.approx(after.cuda_graph_bytes, abs=2)
    assert after.cuda_graph_bytes / GIB == pytest.approx(0.91, abs=0.15)
    assert estimate_memory(replica(LLAMA, enforce_eager=True)).cuda_graph_bytes == 0


def test_spare_layers_go_to_the_stages_before_the_last():
    assert [sum(count for _, count in stage.layers) for stage in stages(lookup(R1), 4)] == [15, 15, 16, 15]


def added_bytes(model, tp=1, **engine):
    with_it, without = (estimate_memory(replica(model, tp=tp, **each)) for each in (engine, {}))
    return with_it.weights_bytes - without.weights_bytes, with_it.request_bytes - without.request_bytes


def test_adapter_slots_count():
    adapter_bytes = 2 * (
        41_943_040 + 2 * 16 * (128256 + 4096)
    )  # rank 16 on seven projections and both tables
    assert added_bytes(LLAMA, lora=Lora(4, 16))[0] == 4 * adapter_bytes


def test_draft_models_count():
    small = lookup("meta-llama/Llama-3.2-1B")
    weights, cache = added_bytes(LLAMA, speculation=Speculation("draft_model", 3, small))
    assert (weights, cache) == (pytest.approx(small.weight_bytes, rel=0.01), 4096 * 16 * 8 * 128 * 2)
    eagle = shape_from_config(LLAMA_8B | {"num_hidden_layers": 1})
    assert added_bytes(LLAMA, speculation=Speculation("eagle", 3, eagle))[0] < eagle.weight_bytes - 10**9
    weights, cache = added_bytes(R1, 8, speculation=Speculation("mtp", 1))
    assert (weights, cache) == (pytest.approx(11.5e9 / 8, rel=0.2), 4096 * 576 * 2)
    assert added_bytes(LLAMA, speculation=Speculation("ngram", 3)) == (0, 0)


def test_towers_can_be_left_out():
    assert added_bytes(GEMMA, text_only=True)[0] == -2 * lookup(GEMMA).towers[0].parameters


REPLICAS = st.builds(
    replica,
    st.sampled_from(model_ids()),
    st.sampled_from(list(GPUS)),
    tp=st.sampled_from([1, 2, 4, 8]),
    context=st.integers(16, 100_000),
    seqs=st.integers(1, 1024),
    tokens=st.integers(1024, 32768),
    version=st.sampled_from([(0, 10, 0), (0, 15, 1), (0, 19, 0), (0, 35, 0)]),
)
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def spare_bytes(candidate):
    memory = estimate_memory(candidate)
    return memory.kv_cache_bytes - memory.request_bytes


@seeded
@given(
    REPLICAS, st.sampled_from(["max_context", "max_num_seqs", "max_num_batched_tokens"]), st.integers(1, 9999)
)
def test_a_higher_limit_never_needs_less(candidate, limit, more):
    engine = replace(candidate.engine, **{limit: getattr(candidate.engine, limit) + more})
    assert spare_bytes(replace(candidate, engine=engine)) <= spare_bytes(candidate) + 1


@seeded
@given(REPLICAS)
def test_more_precision_never_needs_less(candidate):
    dtypes = ("int4", "fp8", "bf16", "fp32")
    spare = [
        spare_bytes(replace(candidate, model=with_weight_dtype(candidate.model, each))) for each in dtypes
    ]
    assert spare == sorted(spare, reverse=True)
    if not any(group.recurrent for group in candidate.model.groups):  # their blocks are rounded to the state
        assert spare_bytes(replace(candidate, kv_dtype="fp8")) >= spare_bytes(candidate)


@seeded
@given(REPLICAS, st.floats(0, 1), st.floats(0, 1))
def test_a_longer_request_never_holds_less(candidate, one, other):
    short, long = sorted(share * candidate.engine.max_context for share in (one, other))
    assert request_cache_bytes(candidate, short) <= request_cache_bytes(candidate, long)
    assert (request_cache_bytes(candidate, short) > 0) != candidate.model.family.endswith(("bert", "berta"))
    if (memory := estimate_memory(candidate)).outcome == "started":
        assert memory.max_concurrency >= 1
        assert request_cache_bytes(candidate, long) <= memory.kv_cache_bytes


@pytest.mark.parametrize(
    ("model", "version", "tokens"),
    [
        (LLAMA, (0, 33, 0), 16),
        (LLAMA, (0, 34, 0), 64),
        (R1, (0, 19, 0), 16),
        ("deepseek-ai/DeepSeek-V3.2", (0, 19, 0), 64),
        ("Qwen/Qwen3.5-27B", (0, 19, 0), 784),
        ("Qwen/Qwen3.5-35B-A3B", (0, 19, 0), 1056),
        ("nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", (0, 19, 0), 2096),
    ],
)
def test_blocks_follow_the_release_and_the_model(model, version, tokens):
    assert block_tokens(replica(model, version=version)) == tokens


@pytest.mark.parametrize(("input_tokens", "computed"), [(800, 800), (1000, 1000 - 832)])
def test_a_hybrid_shares_only_its_own_large_blocks(input_tokens, computed):
    hybrid = replica("Qwen/Qwen3.5-27B")
    mix = (RequestClass(input_tokens=input_tokens, output_tokens=50, shared_prefix=0.9),)
    assert reduce_mix(hybrid, mix, StepModel(hybrid)).prompt_tokens == pytest.approx(computed)
