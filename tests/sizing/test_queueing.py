"""The analytic queueing against a step-by-step simulation. This checks the arithmetic, not the accuracy."""

import pytest

from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load, RequestClass
from tests.sizing.batching_simulation import Simulation
from tests.sizing.model_configs import replica

LLAMA = "meta-llama/Llama-3.1-8B-Instruct"
CHAT = (RequestClass(1000, 60, spread=0.5),)
CASES = {
    "chat": (replica(LLAMA), CHAT),
    "synchronous": (replica(LLAMA, async_scheduling=False), CHAT),
    "a tenth are long": (replica(LLAMA), (RequestClass(1000, 50, 9, 0.5), RequestClass(7000, 100, 1, 0.2))),
    "chunked prompts": (replica(LLAMA, "l40s", tokens=2048), (RequestClass(5000, 60, spread=0.3),)),
    "few sequences": (replica(LLAMA, seqs=8), CHAT),
    "small cache": (replica(LLAMA, gpu_memory_utilization=0.26), (RequestClass(1000, 100, spread=0.5),)),
}


def assert_close(predicted, simulated, *, means, tails):
    assert predicted.requests_per_second == pytest.approx(simulated.requests_per_second, rel=0.08)
    for name, slack in (("tpot", 1), ("latency", 1), ("ttft", 1.5)):
        mean, tail = getattr(predicted, f"{name}_mean_seconds"), getattr(predicted, f"{name}_seconds")
        assert mean == pytest.approx(simulated.mean(name), rel=means * slack), name
        assert tail == pytest.approx(simulated.percentile(name, 95), rel=tails * slack), name


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("concurrency", [4, 48])
def test_closed_loop(case, concurrency):
    server, mix = CASES[case]
    load = Load("concurrency", concurrency)
    assert_close(predict(server, mix, load), Simulation(server, mix).run(load, 800), means=0.1, tails=0.15)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("share", [0.35, 0.7])
def test_poisson_arrivals(case, share):
    server, mix = CASES[case]
    load = Load("rate", share * capacity(server, mix, SLO(), "rate").load)
    assert_close(predict(server, mix, load), Simulation(server, mix).run(load, 5000), means=0.12, tails=0.2)


@pytest.mark.parametrize("rate", [2, 10])
def test_the_tail_at_a_light_load_is_of_requests_that_find_the_server_busy(rate):
    server, mix, load = replica(LLAMA, tp=4), (RequestClass(700, 40, spread=0.2),), Load("rate", rate)
    simulated = Simulation(server, mix).run(load, 2000)
    for percentile in (50, 90, 95):
        predicted = predict(server, mix, load, percentile=percentile)
        assert predicted.ttft_seconds == pytest.approx(simulated.percentile("ttft", percentile), rel=0.08)


@pytest.mark.parametrize("case", ["chat", "few sequences", "small cache"])
def test_an_overloaded_run_of_random_arrivals_ends_when_its_work_is_done(case):
    server, mix = CASES[case]
    load = Load("rate", 2 * capacity(server, mix, SLO(), "rate").load)
    predicted = predict(server, mix, load, requests=1500)
    simulated = Simulation(server, mix).run(load, 1500, steady=False)
    assert predicted.saturated
    assert predicted.requests_per_second == pytest.approx(simulated.requests_per_second, rel=0.08)
    assert predicted.ttft_seconds == pytest.approx(simulated.percentile("ttft", 95), rel=0.3)


def test_evenly_spaced_arrivals():
    server, mix = CASES["chat"]
    load = Load("rate", 0.7 * capacity(server, mix, SLO(), "rate").load)
    even = predict(server, mix, load, evenly_spaced=True)
    assert_close(even, Simulation(server, mix).run(load, 800, evenly_spaced=True), means=0.12, tails=0.2)
    assert even.ttft_seconds < 0.8 * predict(server, mix, load).ttft_seconds


@pytest.mark.parametrize("case", ["chat", "few sequences", "small cache"])
@pytest.mark.parametrize("concurrency", [64, 256])
def test_a_run_that_opens_with_a_burst(case, concurrency):
    server, mix = CASES[case]
    load = Load("concurrency", concurrency)
    predicted = predict(server, mix, load, requests=256)
    simulated = Simulation(server, mix).run(load, 256, steady=False)
    assert predicted.requests_per_second == pytest.approx(simulated.requests_per_second, rel=0.08)
    assert predicted.latency_mean_seconds == pytest.approx(simulated.mean("latency"), rel=0.12)
    assert predicted.ttft_mean_seconds == pytest.approx(simulated.mean("ttft"), rel=0.25)


@pytest.mark.parametrize("case", CASES)
def test_a_rate_within_capacity_meets_its_targets_and_a_higher_one_does_not(case):
    server, mix = CASES[case]
    alone = predict(server, mix, Load("concurrency", 1))
    slo = SLO(ttft_seconds=3 * alone.ttft_seconds, tpot_seconds=3 * alone.tpot_seconds)
    rate = capacity(server, mix, slo, "rate").load

    def meets(share):
        simulated = Simulation(server, mix).run(Load("rate", share * rate), 1500)
        ttft, tpot = (simulated.percentile(name, 95) for name in ("ttft", "tpot"))
        return ttft <= slo.ttft_seconds and tpot <= slo.tpot_seconds

    assert meets(0.85)
    assert not meets(1.3)
