"""Only unbroken proof counts as idle."""

from dataclasses import replace

import pytest

from plimsoll.headroom.idleness import Idleness
from plimsoll.headroom.readings import EngineSample


def still(at_seconds, **changes):
    return replace(
        EngineSample(at_seconds, 0, 0, counters={"finished": 5, "answered": at_seconds}), **changes
    )


def idle_seconds(*rounds):
    idleness = Idleness()
    for samples in rounds:
        idleness = idleness.after(samples)
    return idleness.seconds


def both(at_seconds):
    return {"a": still(at_seconds), "b": still(at_seconds)}


def test_time_runs_by_the_samples_and_a_listing_of_models_is_no_work():
    assert idle_seconds(both(0), both(15), both(30)) == 30
    assert idle_seconds(both(0), both(15), both(30) | {"b": still(15)}) == 15
    assert idle_seconds({}, {}) == 0


@pytest.mark.parametrize(
    "other",
    [
        {"b": None},
        {"b": still(15, running=1)},
        {"b": still(15, waiting=1)},
        {"b": still(15, counters={})},
        {"b": still(15, counters={"finished": 6})},
        {"b": still(15, process_started=14)},
        {"b": still(15), "c": still(15)},
        {},
    ],
)
def test_work_or_a_gap_on_any_pod_starts_it_again(other):
    assert idle_seconds(both(0), {"a": still(15)} | other, both(30), both(45)) == 15
