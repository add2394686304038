from dataclasses import replace

import pytest

from plimsoll.errors import PlimsollError
from plimsoll.models.catalogue import lookup
from plimsoll.sizing.architecture.model import with_weight_dtype
from plimsoll.sizing.architecture.reading import shape_from_config
from plimsoll.sizing.hardware.gpus import GPUS
from plimsoll.sizing.replica import Lora, Speculation
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load, RequestClass
from plimsoll.sizing.trust import extrapolations
from tests.sizing.model_configs import MINI_LM, replica

SMALL = "meta-llama/Llama-3.1-8B-Instruct"
LARGE = "meta-llama/Llama-3.3-70B-Instruct"
MINIMAX = "MiniMaxAI/MiniMax-M2.5"
CHAT = (RequestClass(1000, 250),)
ALONE = Load("concurrency", 1)

# Measured by SemiAnalysis (InferenceMAX and InferenceX), NVIDIA (aiconfigurator), IBM's llm-inferno project
# (all Apache-2.0) and Scicom AI Enterprise. They were among the runs that the constants were fitted to.
# Model, weights, GPU, TP, KV cache, vLLM, tokens in and out, concurrency; then mean TTFT and TPOT in ms.
MEASURED = [
    (LARGE, "fp8", "h200", 1, "fp8", (0, 10, 2), 922, 922, 64, 712.1, 37.13),
    (LARGE, "fp8", "h100", 2, "fp8", (0, 10, 2), 922, 922, 16, 190.0, 19.72),
    (LARGE, "fp8", "h100", 8, "fp8", (0, 10, 2), 922, 7373, 4, 71.3, 8.95),
    (LARGE, "nvfp4", "b200", 2, "fp8", (0, 10, 2), 7373, 922, 32, 805.3, 20.94),
    ("openai/gpt-oss-120b", "mxfp4", "h100", 2, "bf16", (0, 18, 0), 7373, 922, 32, 581.1, 16.51),
    ("openai/gpt-oss-120b", "mxfp4", "h200", 4, "bf16", (0, 18, 0), 922, 922, 8, 47.0, 4.56),
    (MINIMAX, "fp8", "b200", 2, "fp8", (0, 19, 0), 922, 922, 128, 329.8, 27.96),
    ("Qwen/Qwen3-32B", "bf16", "h100", 2, "bf16", (0, 12, 0), 1024, 1024, 32, 236.8, 20.06),
    ("Qwen/Qwen3-32B", "bf16", "h100", 8, "bf16", (0, 12, 0), 4096, 128, 64, 588.1, 52.16),
    (SMALL, "bf16", "h100", 1, "bf16", None, 4001, 252, 1, 109.9, 6.89),
    ("Qwen/Qwen3-8B", "bf16", "h100", 8, "bf16", None, 1024, 128, 25, 152.0, 4.6),
    ("Qwen/Qwen3-8B", "bf16", "h100", 8, "bf16", None, 1024, 128, 100, 355.3, 9.78),
]


@pytest.mark.parametrize("run", MEASURED, ids=lambda run: "-".join(map(str, run[:4])))
def test_latency_is_near_a_measured_run(run):
    model, weights, gpu, tp, kv, version, tokens_in, tokens_out, concurrency, ttft_ms, tpot_ms = run
    settings = {"version": version, "async_scheduling": version != (0, 12, 0)} if version else {}
    server = replica(with_weight_dtype(lookup(model), weights), gpu, tp, kv=kv, **settings)
    found = predict(server, (RequestClass(tokens_in, tokens_out),), Load("concurrency", concurrency))
    assert found.latency_mean_seconds * 1000 == pytest.approx(ttft_ms + tpot_ms * (tokens_out - 1), rel=0.1)


def test_launching_is_overestimated_where_equal_requests_come_in_waves():
    """Scicom's run between the last two: its prompts share few steps, and ours are spread over many."""
    found = predict(replica("Qwen/Qwen3-8B", "h100", 8), (RequestClass(1024, 128),), Load("concurrency", 50))
    assert 1 < found.latency_mean_seconds / (0.2225 + 0.00631 * 127) < 1.15


def test_an_open_loop_run_that_llm_inferno_measured():
    mix = (RequestClass(1028, 257, spread=0.5),)
    found = predict(replica(SMALL), mix, Load("rate", 12.461), evenly_spaced=True)
    assert found.tpot_mean_seconds == pytest.approx(0.01291, rel=0.1)
    assert found.tpot_seconds == pytest.approx(0.01353, rel=0.1)
    assert found.ttft_seconds == pytest.approx(0.0567, rel=0.35)


def test_an_h200_gains_less_than_its_bandwidth():
    model = with_weight_dtype(lookup(LARGE), "fp8")
    h100, h200 = (predict(replica(model, gpu, 4), CHAT, Load("concurrency", 16)) for gpu in ("h100", "h200"))
    assert 1.08 < h200.output_tokens_per_second / h100.output_tokens_per_second < 1.3


@pytest.mark.parametrize(
    ("server", "requests", "concurrency", "bottleneck"),
    [
        (replica(SMALL), RequestClass(100, 500), 4, "memory_bandwidth"),
        (replica(SMALL), RequestClass(4000, 10), 16, "compute"),
        (replica("Qwen/Qwen3-32B"), RequestClass(3000, 500), 64, "kv_cache"),
        (replica(LARGE, "l40s", 8), RequestClass(4000, 50), 16, "interconnect"),
        (replica("Qwen/Qwen3-0.6B", enforce_eager=True), RequestClass(100, 100), 4, "software"),
    ],
)
def test_the_bottleneck_is_named(server, requests, concurrency, bottleneck):
    assert predict(server, (requests,), Load("concurrency", concurrency)).bottleneck == bottleneck


@pytest.mark.parametrize("kind", ["rate", "concurrency"])
@pytest.mark.parametrize(
    ("server", "slo", "limit"),
    [
        (replica(SMALL), SLO(ttft_seconds=0.1), "ttft"),
        (replica(SMALL), SLO(tpot_seconds=0.012), "tpot"),
        (replica(SMALL), SLO(latency_seconds=3), "latency"),
        (replica(SMALL, seqs=16), SLO(), "max_num_seqs"),
        (replica("Qwen/Qwen3-32B"), SLO(), "kv_cache"),
    ],
)
def test_the_limit_is_named(server, slo, limit, kind):
    most = capacity(server, CHAT, slo, kind)
    assert (most.limit, most.load > 0) == (limit, True)


def test_the_largest_batch_is_the_last_that_meets_the_target():
    batch = capacity(replica(SMALL), CHAT, SLO(tpot_seconds=0.015), "concurrency").load
    at, above = (predict(replica(SMALL), CHAT, Load("concurrency", batch + more)) for more in (0, 1))
    assert at.tpot_seconds <= 0.015 < above.tpot_seconds


@pytest.mark.parametrize("kind", ["rate", "concurrency"])
def test_no_load_is_carried_when_a_lone_request_misses_or_does_not_fit(kind):
    too_slow = capacity(replica(SMALL), CHAT, SLO(tpot_seconds=0.001), kind)
    assert (too_slow.load, too_slow.limit) == (0, "tpot")
    assert too_slow.prediction.tpot_seconds == pytest.approx(
        predict(replica(SMALL), CHAT, ALONE).tpot_seconds, 0.01
    )
    too_large = capacity(replica(LARGE), CHAT, SLO(), kind)
    assert (too_large.load, too_large.limit) == (0, "kv_cache")


def test_a_rate_above_the_throughput_saturates():
    rate = capacity(replica(SMALL), CHAT, SLO(), "rate").load
    within, beyond = (predict(replica(SMALL), CHAT, Load("rate", rate * each)) for each in (1, 2))
    assert (within.saturated, beyond.saturated) == (False, True)
    assert rate < beyond.requests_per_second < 1.2 * rate
    assert within.ttft_mean_seconds < 1 < 100 < beyond.ttft_mean_seconds


def test_an_idle_replica_has_the_times_of_a_lone_request():
    idle, alone = (predict(replica(SMALL), CHAT, load) for load in (Load("rate", 0), ALONE))
    assert idle.latency_mean_seconds == pytest.approx(alone.latency_mean_seconds)
    assert idle.bandwidth_usage < 1e-6 < 0.5 < alone.bandwidth_usage


def test_an_embedding_model_is_prefill_only():
    server = replica(shape_from_config(MINI_LM), "l4", context=512)
    short, long = (capacity(server, (RequestClass(256, out),), SLO(), "rate") for out in (1, 500))
    assert short == long
    assert short.load > 100
    assert (short.prediction.tpot_seconds, short.prediction.output_tokens_per_second) == (0, 0)
    assert short.prediction.latency_seconds == pytest.approx(short.prediction.ttft_seconds)


def test_a_shared_prefix_saves_prefill_and_cache_only_with_prefix_caching():
    plain, shared = (RequestClass(4000, 100),), (RequestClass(4000, 100, shared_prefix=0.75),)
    server, uncached = replica(SMALL, seqs=1024), replica(SMALL, prefix_caching=False)
    assert predict(server, shared, ALONE).ttft_seconds < 0.5 * predict(server, plain, ALONE).ttft_seconds
    batches = [capacity(server, mix, SLO(), "concurrency").load for mix in (plain, shared)]
    assert batches[1] > 3 * batches[0]
    assert predict(uncached, shared, ALONE) == predict(uncached, plain, ALONE)


def test_speculation_helps_a_small_batch_more_than_a_large_one():
    plain, drafting = replica(SMALL), replica(SMALL, speculation=Speculation("eagle", 3))
    small, large = (
        predict(drafting, CHAT, load).tpot_mean_seconds / predict(plain, CHAT, load).tpot_mean_seconds
        for load in (ALONE, Load("concurrency", 200))
    )
    assert 0.4 < small < 0.8 < large
    drafted = replica(SMALL, speculation=Speculation("draft_model", 3, lookup("meta-llama/Llama-3.2-1B")))
    assert predict(drafted, CHAT, ALONE).tpot_seconds > predict(drafting, CHAT, ALONE).tpot_seconds


def test_a_described_gpu_takes_the_kernels_of_its_architecture():
    whole = replica("Qwen/Qwen3-8B")
    h100 = GPUS["H100-SXM"]
    half = replace(h100, name="slice", bandwidth_bytes_per_second=h100.bandwidth_bytes_per_second / 2)
    sliced = replace(whole, gpu=half)
    assert 1.5 < predict(sliced, CHAT, ALONE).tpot_seconds / predict(whole, CHAT, ALONE).tpot_seconds < 2
    assert extrapolations(sliced, CHAT) == ("no measured runs on slice",)


@pytest.mark.parametrize(
    ("server", "mix", "word"),
    [
        (replica(SMALL, "l4"), CHAT, "L4"),
        (replica(SMALL, "h100-nvl", 2), CHAT, "PCIe"),
        (replica(SMALL, pp=2), CHAT, "pipeline"),
        (replica(SMALL, lora=Lora()), CHAT, "LoRA"),
        (replica(SMALL, speculation=Speculation("ngram", 3)), CHAT, "acceptance"),
        (replica(SMALL), (RequestClass(1000, 250, shared_prefix=0.5),), "prefix"),
        (replica(SMALL), (RequestClass(60_000, 250),), "10,000"),
    ],
)
def test_what_is_unlike_the_measured_runs_is_said(server, mix, word):
    assert not extrapolations(replica(SMALL), CHAT)
    assert word in " ".join(extrapolations(server, mix))


@pytest.mark.parametrize(
    ("mix", "load"),
    [
        ((), ALONE),
        ((RequestClass(0, 10),), ALONE),
        (CHAT, Load("rate", -1)),
        (CHAT, Load("rate", float("nan"))),
    ],
)
def test_traffic_that_makes_no_sense_is_refused(mix, load):
    with pytest.raises(PlimsollError):
        predict(replica(SMALL), mix, load)
