"""The comparison, on noisy requests whose latency rises with the load."""

import math
from random import Random
from types import SimpleNamespace

import pytest

from plimsoll.headroom.canary import CanaryWatch
from plimsoll.headroom.fleet import CanaryTerms
from plimsoll.headroom.histogram import Histogram
from plimsoll.headroom.readings import EngineSample

TERMS = CanaryTerms(since=0, seconds=600, requests=100, most_slowdown=1.2, most_extra_errors=0.01)
PODS = SimpleNamespace(pods=[SimpleNamespace(uid=n, is_canary=n == 0) for n in range(5)])


def verdict(seed, slowdown=1.0, errors=0.01, rates=(1, 1, 1, 1, 1)):
    """True if it passes within an hour, and False if it fails. Pod 0 is the canary."""
    random, watch = Random(seed), CanaryWatch(0)
    sums, history = [[0, 0.0, 0] for _ in rates], {}
    for at in range(0, 3600, 30):
        for n, rate in enumerate(rates):
            count = max(1, round(random.gauss(30 * rate, math.sqrt(30 * rate))))
            mean = 0.1 * (1 + count / 30) * random.lognormvariate(0, 0.2) * (1 if n else slowdown)
            sums[n][0] += count
            sums[n][1] += sum(random.expovariate(1 / mean) for _ in range(count))
            sums[n][2] += sum(random.random() < (0.01 if n else errors) for _ in range(count))
            ttft = Histogram((math.inf,), (sums[n][0],), sums[n][1])
            sample = EngineSample(
                at, 0, 0, None, {"answered": sums[n][0], "failed": sums[n][2]}, {"ttft": ttft}
            )
            history[n] = (*history.get(n, ())[-1:], sample)
        watch.take_in(PODS, history, 60)
        if (found := watch.comparison(TERMS)).has_passed or found.failed_on:
            return found.has_passed
    return None


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({}, True),
        ({"rates": (3, 1, 1, 1, 3)}, True),  # it is slower than most, but only as it has more to do
        ({"slowdown": 1.6}, False),
        ({"slowdown": 1.6, "rates": (1, 3, 3, 3, 1)}, False),  # and here its light load would hide it
        ({"errors": 0.08}, False),
    ],
)
def test_chance_and_uneven_load_decide_nothing(case, expected):
    assert [verdict(seed, **case) for seed in range(20)] == [expected] * 20
