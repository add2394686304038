"""What must hold of every prediction, whatever the constants."""

import math
from dataclasses import astuple, replace
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll.models.catalogue import lookup
from plimsoll.sizing.architecture.model import with_task, with_weight_dtype
from plimsoll.sizing.hardware.gpus import GPUS
from plimsoll.sizing.memory.estimate import estimate_memory, request_cache_bytes
from plimsoll.sizing.replica import Speculation
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.queueing import server_for
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load, RequestClass
from tests.sizing.model_configs import replica

DENSE = ["meta-llama/Llama-3.1-8B", "meta-llama/Llama-3.1-70B", "Qwen/Qwen3-32B", "Qwen/Qwen3-0.6B"]
OTHERS = [
    "deepseek-ai/DeepSeek-V2-Lite",
    "google/gemma-3-27b-it",
    "meta-llama/Llama-4-Scout-17B-16E-Instruct",
    "mistralai/Mixtral-8x7B-v0.1",
    "openai/gpt-oss-120b",
    "Qwen/Qwen3.6-35B-A3B",
]
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def log_uniform(low, high):
    return st.floats(math.log(low), math.log(high)).map(math.exp)


def replicas(models, **engine):
    return st.builds(
        replica,
        models,
        st.sampled_from(list(GPUS)),
        tp=st.sampled_from([1, 2, 4, 8]),
        pp=st.sampled_from([1, 1, 2]),
        kv=st.sampled_from(["bf16", "fp8"]),
        seqs=st.sampled_from([1, 4, 64, 256, 1024]),
        tokens=st.sampled_from([2048, 8192]),
        enforce_eager=st.sampled_from([False, False, True]),
        async_scheduling=st.booleans(),
        **engine,
    )


dense_models = st.builds(
    with_weight_dtype, st.sampled_from(DENSE).map(lookup), st.sampled_from(["bf16", "fp8", "int4"])
)
any_replicas = replicas(
    st.one_of(dense_models, st.sampled_from(OTHERS), st.just(with_task(lookup("Qwen/Qwen3-0.6B"), "embed"))),
    expert_parallel=st.booleans(),
    speculation=st.sampled_from([None, None, Speculation("eagle", 3)]),
)
classes = st.builds(
    RequestClass,
    log_uniform(1, 60_000).map(round),
    log_uniform(1, 8000).map(round),
    weight=st.sampled_from([1, 9]),
    spread=st.sampled_from([0, 0.5, 0.9]),
)
mixes = st.lists(classes, min_size=1, max_size=3).map(tuple)
kinds = st.sampled_from(["rate", "concurrency"])
loads = st.builds(Load, kinds, log_uniform(0.01, 3000))
slos = st.builds(
    SLO,
    st.none() | log_uniform(0.05, 20),
    st.none() | log_uniform(0.005, 0.3),
    st.none() | log_uniform(1, 300),
    st.sampled_from([50, 90, 95, 99]),
)


@seeded
@given(any_replicas, mixes, loads, st.booleans(), st.sampled_from([None, 1, 500]))
def test_every_figure_is_finite_and_in_range(server, mix, load, evenly_spaced, requests):
    found = predict(server, mix, load, evenly_spaced=evenly_spaced, requests=requests)
    assert all(0 <= figure < math.inf for figure in astuple(found)[:-1])
    assert max(found.kv_cache_usage, found.bandwidth_usage, found.compute_usage) <= 1
    assert found.running_requests <= server.engine.max_num_seqs
    assert found.ttft_mean_seconds <= found.latency_mean_seconds * (1 + 1e-9)


@seeded
@given(replicas(dense_models), classes, loads)
def test_no_prediction_beats_the_roofline(server, requests, load):
    found, model, gpu = predict(server, (requests,), load), server.model, server.gpu
    matrices = [(g.count, m) for g in model.groups for m in g.matrices(model.hidden_size)]
    flops = 2 * sum(layers * matrix.parameters for layers, matrix in matrices)
    peak = (model.weight_dtype == "fp8" and gpu.fp8_flops) or gpu.bf16_flops
    tokens_per_second = (
        found.input_tokens_per_second + found.output_tokens_per_second - found.requests_per_second
    )
    assert tokens_per_second * flops <= peak * server.gpus
    assert found.ttft_mean_seconds >= requests.input_tokens * flops / (peak * server.gpus)
    if requests.output_tokens > 1:
        weights = sum(layers * matrix.bytes for layers, matrix in matrices) / server.tensor_parallel
        assert found.tpot_mean_seconds >= weights / gpu.bandwidth_bytes_per_second


@seeded
@given(any_replicas, mixes, loads, st.floats(1.02, 3))
def test_more_load_never_lowers_latency(server, mix, load, factor):
    light, heavy = (predict(server, mix, replace(load, amount=load.amount * each)) for each in (1, factor))
    assert heavy.latency_mean_seconds >= light.latency_mean_seconds * 0.999
    assert heavy.tpot_mean_seconds >= light.tpot_mean_seconds * 0.999


@settings(seeded, max_examples=300)
@given(any_replicas, mixes, kinds, st.sampled_from([50, 90, 95, 99]))
def test_more_load_never_lowers_a_percentile(server, mix, kind, percentile):
    engine = server_for(server, mix)
    highest = engine.open_state(engine.most_per_step).rate
    rates = [highest * share for share in (0.001, 0.03, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 1.2)]
    amounts = rates if kind == "rate" else [1, 2, 4, 8, 24, 64, 200, 500, 1500]
    sweep = [predict(server, mix, Load(kind, amount), percentile=percentile) for amount in amounts]
    for light, heavy in combinations(sweep, 2):
        assert heavy.tpot_seconds >= light.tpot_seconds * 0.99
        # A batch too large for a CUDA graph pays for its launch already, so a prompt delays it less.
        if heavy.running_requests < 256:
            assert heavy.ttft_seconds >= light.ttft_seconds * 0.98
            assert heavy.latency_seconds >= light.latency_seconds * 0.98


def test_a_second_client_makes_no_prompt_faster_in_a_pipeline():
    server = replica(DENSE[1], "h200", tp=2, pp=2, tokens=8192)
    mix = (RequestClass(7000, 300, spread=0.5),)
    one, two = (predict(server, mix, Load("concurrency", each), percentile=5) for each in (1, 2))
    assert two.ttft_seconds >= one.ttft_seconds


@seeded
@given(any_replicas, mixes, slos, kinds, st.sampled_from(["ttft", "tpot", "latency"]), st.floats(1.001, 3))
def test_a_looser_slo_never_lowers_capacity(server, mix, slo, kind, target, factor):
    field = f"{target}_seconds"
    looser = replace(slo, **{field: getattr(slo, field) and getattr(slo, field) * factor})
    carried = [capacity(server, mix, each, kind).load for each in (slo, looser, SLO())]
    assert carried == sorted(carried)


@seeded
@given(any_replicas, mixes, slos, kinds)
def test_the_prediction_at_capacity_meets_the_slo(server, mix, slo, kind):
    most = capacity(server, mix, slo, kind)
    if most.load:
        found = predict(server, mix, Load(kind, most.load), percentile=slo.percentile)
        assert not found.saturated
        for field in ("ttft_seconds", "tpot_seconds", "latency_seconds"):
            assert getattr(found, field) <= 1.002 * (getattr(slo, field) or math.inf)


@seeded
@given(replicas(dense_models), classes, slos)
def test_a_batch_within_capacity_fits_the_cache_at_full_length(server, requests, slo):
    batch = capacity(server, (requests,), slo, "concurrency").load
    each = request_cache_bytes(server, requests.input_tokens + requests.output_tokens)
    assert batch == int(batch) <= server.engine.max_num_seqs
    assert batch * each <= max(0, estimate_memory(server).kv_cache_bytes)


@settings(seeded, max_examples=30)
@given(any_replicas, mixes, slos, loads)
def test_the_same_input_gives_the_same_answer(server, mix, slo, load):
    first = predict(server, mix, load), capacity(server, mix, slo, load.kind)
    capacity.cache_clear()
    server_for.cache_clear()
    assert (predict(server, mix, load), capacity(server, mix, slo, load.kind)) == first
