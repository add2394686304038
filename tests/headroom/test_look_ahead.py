"""The count that a load's trend, its swings and its daily pattern ask for."""

from random import Random
from types import SimpleNamespace

import pytest

from plimsoll.api.kinds import INFERENCE_DEPLOYMENT
from plimsoll.api.status import DailyLoad
from plimsoll.controller.observing.autoscaler import Autoscaler
from plimsoll.headroom.daily import DailyPattern
from plimsoll.headroom.look_ahead import LookAhead, Terms
from tests.manifests import infd
from tests.rollout.world import World

DAY, NINE = 1440, 540
TERMS = Terms(start_seconds=300, window_seconds=60, headroom_fraction=0.15)
KEY = ("default", "chat")


def counts(loads, terms=TERMS, ahead=None):
    """A minute apart, from a midnight."""
    ahead = ahead or LookAhead()
    return [ahead.replicas(minute * 60, load, terms) for minute, load in enumerate(loads)]


def office_day(start=NINE):
    return [20.0 if start <= minute < 1020 else 4.0 for minute in range(DAY)]


def test_a_calm_load_gets_its_headroom_and_no_more():
    assert set(counts([18.0] * 90)) == {22}


@pytest.mark.parametrize("start_minutes", [2, 5, 15])
def test_a_steady_rise_is_met_by_replicas_started_in_time(start_minutes):
    loads = [2.0] * 70 + [2.0 + 2 * minute for minute in range(60)]
    found = counts(loads, TERMS._replace(start_seconds=60 * start_minutes))
    lead = start_minutes + 1
    assert all(found[minute] >= loads[minute + lead] for minute in range(70 + 2 * lead, 130 - lead))


def test_one_jump_is_no_trend():
    assert max(counts([4.0] * 70 + [12.0] + [20.0] * 60)) <= 26


def test_a_rough_load_gets_more_room_than_a_calm_one_of_the_same_peak():
    chance = Random(1)
    rough = [chance.uniform(10, 20) for _ in range(90)]
    assert counts([*rough, 20.0])[-1] > counts([20.0] * 91)[-1] + 2


def test_a_daily_rise_counts_once_it_has_come_twice_and_outlasts_a_weekend():
    quiet = [4.0] * DAY
    found = counts([*office_day() * 5, *quiet * 2, *office_day()])
    assert [found[day * DAY + NINE - 6] >= 20 for day in (0, 1, 2, 7)] == [False, False, True, True]
    assert found[7 * DAY + NINE - 7] == 5


def test_a_spike_on_one_day_teaches_nothing():
    assert max(counts([*[4.0] * DAY, *office_day(), *[4.0] * 2 * DAY])[2 * DAY :]) == 5


def test_a_rise_that_came_early_is_not_added_again():
    assert max(counts([*office_day() * 2, *office_day(NINE - 60)])[2 * DAY + NINE - 10 :]) <= 25


def test_the_pattern_is_bounded_seldom_stored_and_passes_over_a_spoilt_day():
    pattern, versions = DailyPattern([DailyLoad(date="never", peaks="?")]), set()
    for slot in range(20 * 144):
        pattern.take_in(slot * 600, slot * 10.0)
        versions.add(pattern.stored)
    assert len(versions) == 4 * 20
    assert [len(each.peaks) for each in pattern.stored] == [192] * 8


def test_the_operator_acts_on_the_pattern_that_the_last_one_left_in_status():
    world = World(h100=1).apply(infd("chat", scaling={"mode": "Headroom"})).settle()
    autoscaler = Autoscaler(world.cache, lambda _: None)

    def run(minutes):
        for minute in minutes:
            load = 20.0 if NINE <= minute % DAY < 1020 else 4.0
            autoscaler.take_in({KEY: SimpleNamespace(needed_replicas=load)}, minute * 60)
        return autoscaler.replicas(KEY)

    run(range(0, 2 * DAY + 1, 5))
    kept = autoscaler.remembered(world.cache.resources[KEY])
    starts = {"recentStarts": [{"pod": "a", "readyAt": "2001-01-01T00:00:00Z", "seconds": 300}]}
    body = world.resource("chat")
    world.kubernetes.put(INFERENCE_DEPLOYMENT, body | {"status": body["status"] | kept | starts})

    autoscaler = Autoscaler(world.cache, lambda _: None)
    assert autoscaler.remembered(world.cache.resources[KEY]) == kept
    assert run(range(2 * DAY + NINE - 30, 2 * DAY + NINE - 6)) == 5
    assert run([2 * DAY + NINE - 6]) == 23
