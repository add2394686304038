"""From observed rounds to daily peaks, to advice, and back through the planner."""

import pytest
import yaml

from plimsoll.api.kinds import NODE
from plimsoll.api.status import TrafficPeak
from plimsoll.fleet.traffic_advice import observed_advice
from plimsoll.headroom.peaks import PeakWatch
from plimsoll.headroom.report import Usage
from plimsoll.sandbox.nodes import simulated_node
from tests.manifests import infd
from tests.rollout.world import World, plan

MIDNIGHT = 1_800_057_600  # of 2027-01-16
SLO = {"ttft": "500ms", "tpot": "30ms"}
MIXED = [
    {"weight": 9, "inputTokens": 1000, "outputTokens": 250, "spreadPercent": 50},
    {"weight": 1, "inputTokens": 7000, "outputTokens": 500},
]


def usage(rate, inputs=1000, outputs=250):
    return Usage(rate * inputs / 50_000, rate, 3 * rate, inputs, outputs, 0)


def watch(*spells, days=(), start=MIDNIGHT):
    """Each spell is minutes and a usage."""
    peaks, now = PeakWatch(days), start
    for minutes, seen in spells:
        for _ in range(minutes):
            peaks.take_in(seen, now := now + 60, 60)
    return peaks.days


def week(rate, **lengths):
    return watch((169 * 60, usage(rate, **lengths)))


def all_advice(world, days, may_shrink=True):
    snapshot = world.snapshot("chat")
    found = observed_advice(snapshot, snapshot.model, plan(snapshot), days, may_shrink=may_shrink)
    return {each.reason: each for each in found}


def advised(world, days, may_shrink=True):
    found = all_advice(world, days, may_shrink)
    return found.get("TrafficAboveDeclared") or found.get("TrafficBelowDeclared")


def running(traffic, **spec):
    world = World(h100=2)
    world.apply(infd("chat", traffic=traffic, slo=SLO, **spec))
    return world.settle()


def test_a_peak_is_the_most_work_in_five_minutes():
    (day,) = watch((11, usage(10)), (1, usage(60)), (9, usage(10)), (10, usage(5, inputs=8000)))
    assert (day.date, day.requests_per_second, day.input_tokens) == ("2027-01-16", 5, 8000)
    assert watch((11, usage(10)), (1, usage(60)), (9, usage(10)))[0].requests_per_second == 20


def test_only_observed_hours_count_and_a_restart_keeps_them():
    days = watch((7 * 60, usage(50)), (12 * 60, None))
    stored = tuple(TrafficPeak.model_validate(day.to_object()) for day in days)
    (day,) = watch((60, usage(1)), days=stored, start=MIDNIGHT + 20 * 3600)
    assert (day.observed_hours, day.requests_per_second) == (6, 50)
    (later,) = watch((60, usage(1)), days=stored, start=MIDNIGHT + 10 * 86_400)
    assert later.requests_per_second == 1


@pytest.mark.parametrize(
    ("traffic", "rate", "lengths", "reason"),
    [
        ({"requestsPerSecond": 100}, 20, {}, "TrafficBelowDeclared"),
        ({"requestsPerSecond": 10, "requests": MIXED}, 40, {"inputs": 2400}, "TrafficAboveDeclared"),
        ({"concurrency": 16}, 150, {}, "TrafficAboveDeclared"),
        ({"tokensPerDay": "2000M"}, 0.00002, {}, "TrafficBelowDeclared"),
    ],
)
def test_the_pasted_block_gives_the_plan_and_the_bill_that_were_promised(traffic, rate, lengths, reason):
    world, days = running(traffic), week(rate, **lengths)
    before = world.resource("chat")["status"]["plan"]["cost"]["perHour"]
    advice = advised(world, days)
    assert (advice.reason, "in 7 days of observation" in advice.message) == (reason, True)

    world.apply(infd("chat", slo=SLO, **yaml.safe_load(advice.message.partition("Under spec, set ")[2])))
    plan = world.settle().resource("chat")["status"]["plan"]
    assert world.state("chat") == ("Serving", "h100")
    assert f"run {plan['replicas']} replica" in advice.message
    assert f"TP {plan['tensorParallel']} in pool h100" in advice.message
    assert advice.saving_per_month == pytest.approx((before - plan["cost"]["perHour"]) * 730)
    assert advised(world, days) is None


def test_nothing_short_of_a_quiet_week_advises_shrinking():
    world = running({"requestsPerSecond": 100})
    assert advised(world, watch((60, usage(5)))) is None
    assert advised(world, watch((6 * 24 * 60, usage(5)))) is None
    assert advised(world, watch((10, usage(100)), (169 * 60, usage(5)))) is None
    assert advised(world, week(5), may_shrink=False) is None
    assert advised(world, [day.model_copy(update={"gpus": 3.0}) for day in week(5)]) is None
    assert advised(world, week(5)).saving_per_month > 0


def test_growth_is_advised_at_once_and_says_when_no_plan_carries_it():
    world = running({"requestsPerSecond": 10})
    assert "in under 6 hours" in advised(world, watch((6, usage(100)))).message
    beyond = advised(world, watch((6, usage(5000))))
    assert ("No plan carries that" in beyond.message, beyond.saving_per_month) == (True, None)


def test_replicas_that_follow_the_traffic_need_no_advice():
    world = running({"requestsPerSecond": 10}, scaling={"mode": "Headroom"}, tp=1)
    assert advised(world, watch((6, usage(100)))) is None


def planned(world, manifest):
    """Advice needs a plan, and no pod."""
    world.apply(manifest)
    world.reconcile(("default", "chat"))
    return world.resource("chat")["status"]["plan"]


def test_a_peak_on_slices_is_held_against_their_share_of_a_gpu():
    world = World(h100=0)
    product = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3-MIG-3g.40gb"}
    world.kubernetes.put(NODE, simulated_node("h100", gpus=16, labels=product))
    assert planned(world, infd("chat", traffic={"requestsPerSecond": 20}))["replicas"] > 1
    assert "1 replica on 3g.40gb slices" in advised(world, week(1)).message
    assert advised(world, [day.model_copy(update={"gpus": 0.7}) for day in week(1)]) is None


def test_advice_names_the_stages_of_a_pipeline():
    world = World(h100=4)
    pinned = {"tensorParallel": 2, "pipelineParallel": 2}
    planned(world, infd("chat", traffic={"requestsPerSecond": 1}, placement=pinned))
    assert "at TP 2 × PP 2 in pool h100" in advised(world, week(100)).message


def test_declaring_the_peak_restarts_nothing_and_a_better_shape_is_judged_at_that_load():
    model = {"model": "Qwen/Qwen3-32B", "slo": {"tpot": "60ms"}}
    world = World(h100=4).apply(infd("chat", traffic={"requestsPerSecond": 0.5}, **model)).settle()
    first, advice = world.serving("chat"), all_advice(world, watch((6, usage(30))))
    assert "CheaperPlan" not in all_advice(world, ())
    assert "No pod restarts" in advice["TrafficAboveDeclared"].message
    assert "30 requests/s" in advice["CheaperPlan"].message

    pasted = yaml.safe_load(advice["TrafficAboveDeclared"].message.partition("Under spec, set ")[2])
    world.apply(infd("chat", **model, **pasted)).settle()
    assert first < world.serving("chat")
    assert all_advice(world, ())["CheaperPlan"].saving_per_month == advice["CheaperPlan"].saving_per_month


def test_a_shape_that_is_cheaper_only_for_the_declared_load_is_not_advised():
    model = {"model": "Qwen/Qwen3-32B", "slo": {"tpot": "60ms"}}
    world = World(h100=4).apply(infd("chat", traffic={"requestsPerSecond": 30}, **model)).settle()
    before = world.serving("chat")
    world.apply(infd("chat", traffic={"requestsPerSecond": 0.5}, **model)).settle()
    assert world.serving("chat") < before
    assert "CheaperPlan" in all_advice(world, ())
    assert "CheaperPlan" not in all_advice(world, watch((6, usage(30))))


def test_a_peak_that_would_overflow_is_advised_with_both_pools():
    world = (
        World(h100=1, h200=2).apply(infd("chat", tp=1, traffic={"requestsPerSecond": 5}, slo=SLO)).settle()
    )
    advice = advised(world, watch((6, usage(300))))
    assert all(words in advice.message for words in ("in pool h100", "in pool h200", "No pod restarts"))
    before, pasted = world.resource("chat")["status"]["plan"], advice.message.partition("Under spec, set ")[2]
    after = (
        world.apply(infd("chat", tp=1, slo=SLO, **yaml.safe_load(pasted)))
        .settle()
        .resource("chat")["status"]["plan"]
    )
    assert advice.saving_per_month == pytest.approx(
        (before["cost"]["perHour"] - after["cost"]["perHour"]) * 730
    )
