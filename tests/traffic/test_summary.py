"""The rate, the classes, the prefixes and the day, on logs whose truth is known."""

import itertools
import random
import statistics
import textwrap

import pytest
import yaml

from plimsoll.api.deployment import Traffic
from plimsoll.sizing.traffic import Load, RequestClass
from plimsoll.traffic import timeline
from tests.sizing.batching_simulation import Simulation
from tests.traffic.planning import planned
from tests.traffic.replay import attainment, replay

MODEL, TARGETS = {"id": "Qwen/Qwen3-32B"}, {"ttft": "2s", "tpot": "50ms"}


def poisson(rate, seconds, start=0.0):
    dice = random.Random(start)
    times = itertools.accumulate(iter(lambda: dice.expovariate(rate), None))
    return [start + each for each in itertools.takewhile(lambda at: at < seconds, times)]


def log(rows):
    return "time_s,input_tokens,output_tokens\n" + "".join(f"{at},{i},{o}\n" for at, i, o in rows)


@pytest.mark.parametrize("rate", [0.2, 2, 20])
def test_random_arrivals_need_no_more_than_their_busiest_minute(traffic, rate):
    dice = random.Random(1)
    rows = [(at, int(dice.lognormvariate(7, 1)) + 1, 100) for at in poisson(rate, 1800)]
    found = traffic(files=[log(rows)]).json
    assert found["traffic"]["requestsPerSecond"] == pytest.approx(found["rate"]["peak"], rel=0.1)
    assert rate * 0.9 < found["rate"]["bursts"] < rate * (1.2 if rate > 1 else 1.8)


def test_a_plan_for_the_bursts_holds_where_one_for_the_busiest_minute_does_not(traffic):
    rows = [(at, 2000, 20) for minute in range(6) for at in poisson(25, 6, 60.0 * minute)]
    found = traffic(files=[log(rows)]).json
    assert found["rate"]["basis"] == "bursts"

    def within(rate):
        replica, count, slo = planned(
            MODEL, "H100-SXM", TARGETS, found["traffic"] | {"requestsPerSecond": rate}
        )
        return attainment(replay(replica, count, rows), slo)

    assert within(found["traffic"]["requestsPerSecond"]) >= 0.95
    assert within(found["rate"]["peak"]) < 0.7


def test_the_replay_agrees_with_the_simulation_that_takes_every_step():
    block = {"requestsPerSecond": 1, "requests": [{"inputTokens": 1000, "outputTokens": 200}]}
    replica, _, _ = planned(MODEL, "H100-SXM", TARGETS, block)
    slow = Simulation(replica, (RequestClass(1000, 200),)).run(Load("rate", 2), 60, True, steady=False)
    quick = replay(replica, 1, [(at / 2, 1000, 200) for at in range(60)])
    assert statistics.fmean(each.last - each.sent for each in quick) == pytest.approx(
        slow.mean("latency"), rel=0.01
    )
    assert statistics.fmean(each.first - each.sent for each in quick) == pytest.approx(
        slow.mean("ttft"), rel=0.05
    )


def test_long_requests_that_come_together_are_a_burst(traffic):
    rows = [(at / 5, 5000 if 1500 <= at < 1800 else 500, 100) for at in range(3000)]
    found = traffic(files=[log(rows)]).json
    assert found["rate"]["peak"] == pytest.approx(5, rel=0.02)
    assert found["traffic"]["requestsPerSecond"] * 950 > 0.85 * 5 * 5000


def test_a_higher_percentile_counts_a_rarer_burst(traffic):
    files = [log((at, 500, 100) for at in [*range(3000), *[1500] * 90])]
    usual, rare = (traffic(f"--percentile={each}", files=files).json["traffic"] for each in (95, 99))
    assert usual["requestsPerSecond"] == 2.5
    assert 20 < rare["requestsPerSecond"] < 31


def test_a_clock_that_ticks_each_minute_is_no_burst(traffic):
    result = traffic(files=[log((at // 60 * 60, 500, 100) for at in range(1800))])
    assert result.json["traffic"]["requestsPerSecond"] == pytest.approx(1, rel=0.05)
    assert "60 s apart" in result.err


def test_the_classes_keep_the_means_and_a_rare_long_request(traffic):
    dice = random.Random(2)
    rows = [(at, dice.randint(100, 2000), dice.randint(10, 400)) for at in range(5000)]
    rows += [(at * 400, 60_000, 50) for at in range(10)]
    mix = Traffic.model_validate(traffic(files=[log(rows)]).json["traffic"]).mix()
    weights = [each.weight for each in mix]
    for column, lengths in enumerate(
        ([each.input_tokens for each in mix], [each.output_tokens for each in mix]), 1
    ):
        assert statistics.fmean(lengths, weights) == pytest.approx(
            statistics.fmean(row[column] for row in rows), rel=0.01
        )
    assert (mix[-1].input_tokens, mix[-1].weight, mix[-1].spread) == (60_000, 0.2, 0)
    assert len(mix) <= 8


def test_the_text_has_the_same_block_to_copy(traffic):
    files = [log([(0, 500, 100), (86_400 * 40, 90_000, 100)])]
    shown = traffic(files=files, output="text").out.partition("For the spec\n")[2].partition("\n\n")[0]
    block = yaml.safe_load(textwrap.dedent(shown))["traffic"]
    assert Traffic.model_validate(block) == Traffic.model_validate(traffic(files=files).json["traffic"])


def test_the_common_and_the_repeated_tokens_are_told_apart(traffic):
    """Four blocks: the system prompt, two that a pair of requests share, and one of its own."""
    records = [
        {
            "timestamp": at * 500,
            "input_length": 2048,
            "output_length": 9,
            "hash_ids": [0, at // 2 + 1, 7, at + 500],
        }
        for at in range(200)
    ]
    found = traffic(files=[records]).json
    assert found["prefixes"]["commonPercent"] == pytest.approx(25, abs=0.2)
    assert found["prefixes"]["repeatedPercent"] == pytest.approx(50, abs=0.2)


def test_conversations_do_not_share_their_numbers(traffic):
    session = {"requests": [{"t": at, "in": 128, "out": 9, "hash_ids": [1, 2]} for at in (0, 30)]}
    found = traffic(files=[[session] * 5]).json
    assert (found["prefixes"]["repeatedPercent"], found["prefixes"]["commonPercent"]) == (50, 0)
    assert "5 logs or conversations" in found["warnings"][-1]


def test_cached_tokens_are_taken_as_the_server_reported_them(traffic):
    usage = {"prompt_tokens": 1000, "completion_tokens": 9}
    cached = usage | {"prompt_tokens_details": {"cached_tokens": 800}}
    records = [{"created": 1_737_000_000 + at, "usage": cached if at % 4 else usage} for at in range(20)]
    assert traffic(files=[records]).json["traffic"]["requests"][0]["sharedPrefixPercent"] == 60


def test_days_are_laid_on_top_of_each_other(traffic):
    rows = (
        f"2025-03-{1 + at // 24:02}T{at % 24:02}:00:00Z,{at // 24 + 4 if at % 24 == 9 else 1}"
        for at in range(5, 60)
    )
    day = traffic(files=["time,rps\n" + "\n".join(rows)]).json["day"]
    assert (day["mean"], day["peak"][9]) == ([1] * 9 + [5] + [1] * 14, 6)


def test_a_long_timeline_takes_longer_steps_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(timeline, "_MOST_PAGES", 10)
    line = timeline.Timeline()
    line.add((at, 1, 10, 2) for at in range(3000))
    assert line.step_seconds == 8
    assert [sum(each) for each in list(zip(*line.windows(64), strict=True))[1:]] == [3000, 30_000, 6000]
