"""The arithmetic of distributions."""

import random
import statistics

import pytest

from plimsoll.sizing.speed.tails import Band, Delay, quantile, share_above, summed


@pytest.mark.parametrize(
    "delays",
    [
        (Delay(0.9, 0.02), Delay(0.03, 5.0)),
        (Delay(0.5, 1.0), Delay(0.7, 1.0)),
        (Delay(0.0, 0.0), Delay(1.0, 0.3)),
    ],
)
def test_percentiles_are_those_of_a_band_and_two_waits_drawn_at_random(delays):
    draw = random.Random(0)
    times = [
        draw.uniform(0.1, 0.3) + sum(scale * draw.expovariate(1) for p, scale in delays if draw.random() < p)
        for _ in range(60_000)
    ]
    drawn = statistics.quantiles(times, n=100)
    for percentile in (50, 90, 99):
        found = quantile([Band(1.0, 0.1, 0.3)], summed(*delays), percentile)
        assert found == pytest.approx(drawn[percentile - 1], rel=0.05)


def test_a_percentile_between_two_classes_is_the_slower_one():
    bands = [Band(0.95, 0.1, 0.2), Band(0.05, 3.0, 4.0)]
    assert quantile(bands, [], 95) == pytest.approx(3.0, rel=0.001)


def test_a_wait_shorter_than_the_rounding_error_changes_nothing():
    for step in range(1, 100):
        seconds = 0.1 + step / 7
        assert share_above([Band(1.0, 0.1, 20.1)], [Delay(1.0, 1e-25)], seconds) == pytest.approx(
            1 - step / 140
        )
