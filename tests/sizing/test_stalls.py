import pytest

from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load, RequestClass
from tests.sizing.batching_simulation import Simulation
from tests.traffic.planning import planned

MIX = (RequestClass(8000, 4, weight=3), RequestClass(1000, 200, weight=7, spread=0.5))


@pytest.fixture(scope="module")
def replica():
    return planned({"id": "Qwen/Qwen3-32B"}, "H100-SXM", {"ttft": "2s"}, {"requestsPerSecond": 10})[0]


def test_short_answers_behind_long_prompts_set_the_tpot(replica):
    """One distribution for the whole mix gives a fifth of it."""
    load = Load("rate", 0.4 * capacity(replica, MIX, SLO(), "rate").load)
    simulated = Simulation(replica, MIX).run(load, 1000).percentile("tpot", 95)
    assert predict(replica, MIX, load).tpot_seconds == pytest.approx(simulated, rel=0.35)


def test_it_rises_with_the_load(replica):
    most = capacity(replica, MIX, SLO(), "rate").load
    times = [predict(replica, MIX, Load("rate", most * step / 40)).tpot_seconds for step in range(1, 41)]
    assert times == sorted(times)
