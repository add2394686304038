"""A schedule's floor at a given time, and the refusal of a bad entry."""

from datetime import datetime
from random import Random

import pytest

from plimsoll.api.deployment import InferenceDeploymentSpec, Scaling
from plimsoll.api.validation import SpecError, parse_spec
from plimsoll.planning.schedule import floor_at


def entry(cron, replicas=6, zone="Europe/Berlin", **more):
    return {"cron": cron, "timeZone": zone, "minReplicas": replicas, **more}


def scaling(*entries, **more):
    return Scaling.model_validate({"schedule": list(entries), **more})


def at(text):
    return datetime.fromisoformat(text).timestamp()


LONE = scaling(entry("0 8 * * 1-5"))
PAIR = scaling(entry("0 22 * * 1-5"), entry("0 6 * * *", 2))
HOURS = scaling(entry("* 8-17 * * 1-5"))
MIXED = scaling(entry("0 8 * * *", 4), entry("30 23 * * *", 9, duration="90m"), minReplicas=2)
NIGHT = scaling(entry("30 2 * * *", duration="2h"))


@pytest.mark.parametrize(
    ("schedule", "when", "replicas"),
    [
        (LONE, "2026-03-27T07:59:59+01:00", 1),  # a Friday
        (LONE, "2026-03-27T08:00+01:00", 6),
        (LONE, "2026-03-27T23:59+01:00", 6),
        (LONE, "2026-03-28T00:00+01:00", 1),
        (LONE, "2026-03-28T12:00+01:00", 1),
        (LONE, "2026-03-30T07:59+02:00", 1),  # the clocks have gone forward
        (LONE, "2026-03-30T08:00+02:00", 6),
        (PAIR, "2026-03-28T05:59+01:00", 6),
        (PAIR, "2026-03-28T23:00+01:00", 2),
        (HOURS, "2026-03-27T17:59:59+01:00", 6),
        (HOURS, "2026-03-27T18:00+01:00", 1),
        (MIXED, "2026-03-27T23:29+01:00", 4),
        (MIXED, "2026-03-28T00:59+01:00", 9),
        (MIXED, "2026-03-28T01:00+01:00", 2),
        (NIGHT, "2026-03-29T01:59+01:00", 1),  # 02:30 is skipped
        (NIGHT, "2026-03-29T03:00+02:00", 6),
        (NIGHT, "2026-10-25T02:10+02:00", 1),  # and here repeated
        (NIGHT, "2026-10-25T02:10+01:00", 6),
        (NIGHT, "2026-10-25T03:30+01:00", 1),
        (scaling(entry("* 0-5 * * *")), "2026-10-25T02:30+01:00", 6),
        (scaling(entry("@monthly")), "2026-10-01T12:00+02:00", 6),
        (scaling(entry("* * * * *", 1), minReplicas=3), "2026-10-01T12:00Z", 3),
    ],
)
def test_the_floor(schedule, when, replicas):
    assert floor_at(schedule, at(when)).replicas == replicas


def test_a_rise_comes_early_and_a_fall_on_time():
    eight, six = at("2026-03-27T08:00+01:00"), at("2026-03-27T18:00+01:00")
    assert floor_at(HOURS, eight - 601, 600) == (1, None, 6, eight, eight - 600)
    assert floor_at(HOURS, eight - 600, 600) == (6, eight, 1, six, eight)
    assert floor_at(HOURS, six - 1, 600) == (6, None, 1, six, six)


@pytest.mark.parametrize("schedule", [LONE, PAIR, HOURS, MIXED, NIGHT, scaling(entry("* * * * *"))])
@pytest.mark.parametrize("start", ["2026-03-27T00:00Z", "2026-10-23T00:00Z"])
def test_nothing_changes_before_the_time_to_look_again(schedule, start):
    now, chance = at(start), Random(1)
    while now < at(start) + 4 * 86_400:
        floor = floor_at(schedule, now, 450)
        assert floor.look_again_at > now
        for time in (floor.look_again_at - 1, *(chance.uniform(now, floor.look_again_at) for _ in range(2))):
            assert floor_at(schedule, time, 450).replicas == floor.replicas
        now = floor.look_again_at


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (entry("0 25 * * *"), r"schedule\[0\].cron: '0 25 \* \* \*' has a bad hour"),
        (entry("0 0 8 * * *"), "should have 5 fields, not 6"),
        (entry(""), "should have 5 fields, not 0"),
        (entry("0 0 30 2 *"), "bad day-of-month"),
        (entry("0 0 * * 1#2/3"), "bad day-of-week"),
        (entry("0 0 */20 * 1#2"), "never comes"),
        (entry("CRON_TZ=UTC 0 8 * * *"), "move that to timeZone"),
        (entry("0 8 * * *", zone="Berlin"), r"schedule\[0\].timeZone: .*did you mean Europe/Berlin"),
        (entry("0 8 * * *", zone="Europe/Berln"), "did you mean Europe/Berlin"),
        (entry("0 8 * * *", zone="+02:00"), "use an IANA name"),
    ],
)
def test_a_bad_entry_is_refused_with_its_field(bad, words):
    with pytest.raises(SpecError, match=words):
        parse_spec(InferenceDeploymentSpec, {"model": {"id": "a/b"}, "scaling": {"schedule": [bad]}})
