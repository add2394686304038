"""The capacities here are the sizing engine's: these test how they are used, not whether they are right."""

import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll.headroom import missing
from plimsoll.sizing.hardware.gpus import GPUS
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load, Prefixes, RequestClass
from tests.headroom.scenes import MIX, REPLICA, TARGETS, deployment, minute, pod, reasons, report

RATE = capacity(REPLICA, MIX, TARGETS, "rate").load
CLIENTS = capacity(REPLICA, MIX, TARGETS, "concurrency").load
TWO = deployment(pod("a"), pod("b"))
SILENT = missing.vllm_failed(pod(), "it hangs")


def as_predicted(kind, amount, slowdown=1.0):
    predicted = predict(REPLICA, MIX, Load(kind, amount))
    ttft, tpot = predicted.ttft_mean_seconds, predicted.tpot_mean_seconds * slowdown
    rate = amount if kind == "rate" else amount / (ttft + 250 * tpot)
    running = amount if kind == "concurrency" else rate * (ttft + 250 * tpot)
    return minute(rate, running=running, ttft=ttft, tpot=tpot)


@pytest.mark.parametrize(("kind", "limit"), [("rate", RATE), ("concurrency", CLIENTS)])
@pytest.mark.parametrize("share", [0.2, 0.5, 0.85])
def test_a_plan_at_its_declared_load_shows_the_planned_headroom(kind, limit, share):
    found = report(deployment(kind=kind), as_predicted(kind, share * limit))
    assert found.ratios["throughput"] == pytest.approx(1 - share)
    assert (found.recommended_replicas, found.missing, found.slo_missed) == (1, (), False)


def test_an_idle_pod_has_all_its_headroom_and_costs_without_serving():
    found = report(deployment(), minute(kv=0))
    assert (found.ratio, found.recommended_replicas, found.idle_cost_per_hour) == (1, 1, 2)
    assert {found.cost_per_million_tokens, found.ttft_p95_seconds, found.input_tokens} == {None}


def test_headroom_is_applied_once():
    assert report(TWO, *[minute(0.84 * RATE)] * 2).recommended_replicas == 2
    assert report(TWO, *[minute(0.86 * RATE)] * 2).recommended_replicas == 3
    assert report(TWO, *[minute(0.42 * RATE)] * 2).recommended_replicas == 1


def test_observed_lengths_win_over_declared_ones():
    longer = capacity(REPLICA, (RequestClass(3000, 500),), TARGETS, "rate").load
    found = report(deployment(), minute(longer / 2, inputs=3000, outputs=500))
    assert longer < RATE / 2
    assert found.ratios["throughput"] == pytest.approx(0.5, abs=0.05)
    assert (found.input_tokens, found.output_tokens) == pytest.approx((3000, 500))


def test_a_declared_shape_that_cannot_stretch_so_far_gives_way_to_the_means():
    skewed = (RequestClass(500, 250, weight=9), RequestClass(5500, 250))
    found = report(deployment(mix=skewed), minute(2, inputs=3000))
    assert found.ratio == pytest.approx(report(deployment(), minute(2, inputs=3000)).ratio)


def test_prefix_cache_hits_add_headroom():
    hits = {"prefix_cache_queries": 1000, "prefix_cache_hits": 800}
    assert report(deployment(), minute(RATE / 2, per_second=hits)).ratios["throughput"] > 0.6


def test_hits_close_to_the_declared_prefix_leave_the_plan_as_it_is():
    mix = (RequestClass(1000, 250, shared_prefix=0.73),)
    hits = {"prefix_cache_queries": 1000, "prefix_cache_hits": 735}
    samples = minute(0.85 * capacity(REPLICA, mix, TARGETS, "rate").load, per_second=hits)
    assert report(deployment(mix=mix), samples).ratio == pytest.approx(0.15)


def test_a_slower_replica_loses_headroom_before_it_misses_anything():
    usual, close, slow = (
        report(deployment(), as_predicted("rate", RATE / 4, slowdown)) for slowdown in (1, 1.1, 2)
    )
    assert not slow.slo_missed
    assert usual.ratio == close.ratio == pytest.approx(0.75)
    assert 0.2 < slow.ratio < 0.6


@pytest.mark.parametrize("kind", ["rate", "concurrency"])
@pytest.mark.parametrize(
    "trouble", [{"waiting": 40}, {"ttft": 2.0}, {"tpot": 0.045}, {"per_second": {"admission_rejections": 2}}]
)
def test_waiting_or_a_missed_slo_is_no_headroom_whatever_the_estimate(kind, trouble):
    found = report(deployment(kind=kind), minute(RATE / 3, running=CLIENTS / 3, **trouble))
    assert found.ratio == found.pods[0].ratios["throughput"] == 0
    assert found.recommended_replicas >= 2


@pytest.mark.parametrize("waiting", [1, [0, 0, 0, 0, 60], [0, 90, 0, 90, 0]])
def test_a_short_or_passing_queue_is_not_saturation(waiting):
    assert report(deployment(), minute(RATE / 2, running=30, waiting=waiting)).ratio > 0.4


def test_a_growing_queue_counts_as_arrivals_and_must_be_drained():
    waiting = [2 * RATE * seconds for seconds in range(0, 61, 15)]
    found = report(deployment(), minute(RATE, running=200, waiting=waiting))
    assert found.requests_per_second == pytest.approx(3 * RATE)
    assert found.recommended_replicas == math.ceil(3 * 1.25 / 0.95 / 0.85)


def test_a_stalled_replica_asks_for_a_bounded_number():
    found = report(deployment(), minute(running=5, waiting=[RATE / 2 * at for at in range(0, 61, 15)]))
    assert (found.ratio, found.recommended_replicas) == (0, 3)


def test_requests_that_miss_the_slo_alone_ask_for_no_more_replicas():
    found = report(deployment(), minute(0.2, running=0.5, ttft=2.0))
    assert (found.ratio, found.slo_missed, found.recommended_replicas) == (0, True, 1)


def test_an_slo_beyond_the_estimate_leaves_throughput_absent_unless_it_is_missed():
    strict = deployment(slo=SLO(tpot_seconds=0.001))
    idle = report(strict, minute())
    assert (idle.ratio, idle.recommended_replicas, reasons(idle)) == (None, None, ["NoCapacityEstimate"])
    assert report(strict, minute(2, running=3, tpot=0.02)).ratio == 0


def test_requests_too_brief_for_the_gauges_are_still_load():
    served = deployment(kind="concurrency", mix=(RequestClass(200, 1),))
    assert report(served, minute(100, inputs=200, outputs=1, ttft=0.1, tpot=0, kv=0)).ratio < 0.97


def test_loading_pods_add_cost_but_no_capacity():
    served = deployment(pod("a"), pod("b", ready=False, oom_restarts=2), pod("c", ready=False, node=None))
    found = report(served, minute(RATE / 2))
    assert (found.ratio, found.idle_cost_per_hour) == pytest.approx((0.5, 3))
    assert (found.cost_per_hour, found.oom_restarts, found.missing) == (4, 2, ())
    assert [each.name for each in found.pods] == ["a"]


def test_no_ready_pod_means_nothing_is_known():
    found = report(deployment(pod(ready=False)))
    assert (found.ratios, found.recommended_replicas, reasons(found)) == ({}, None, ["NoReadyPods"])


def test_one_sample_gives_the_cache_but_no_headline():
    found = report(deployment(), minute(5, kv=0.25)[:1])
    assert (found.ratios["kv_cache"], found.ratio, reasons(found)) == (0.75, None, ["WarmingUp"])


def test_silent_pods_are_taken_to_be_as_busy_until_most_are_silent():
    found = report(TWO, minute(0.8 * RATE), SILENT)
    assert (found.recommended_replicas, reasons(found)) == (2, ["VLLMScrapeFailed"])
    assert found.ratio == pytest.approx(0.2)
    assert report(deployment(*map(pod, "abc")), minute(1), SILENT, SILENT).recommended_replicas is None


def test_a_pod_that_has_just_come_adds_no_load():
    assert report(TWO, minute(0.8 * RATE), minute()[:1]).recommended_replicas == 1


def test_two_shapes_add_their_own_capacities():
    small = replace(REPLICA, gpu=GPUS["A100-80GB"])
    small_rate = capacity(small, MIX, TARGETS, "rate").load
    served = deployment(pod("a"), pod("b", replica=small), planned=small)
    found = report(served, minute(0.8 * RATE), minute(0.4 * small_rate))
    load = 0.8 * RATE + 0.4 * small_rate
    assert [each.ratios["throughput"] for each in found.pods] == pytest.approx([0.2, 0.6])
    assert found.ratio == pytest.approx(1 - load / (RATE + small_rate))
    assert found.recommended_replicas == math.ceil(load / small_rate / 0.85) > 2


def test_a_full_cache_takes_the_headline_and_asks_for_a_replica():
    found = report(deployment(), minute(RATE / 4, kv=0.9))
    assert (found.ratio, found.bottleneck, found.recommended_replicas) == (pytest.approx(0.1), "kv_cache", 2)


def test_preemptions_show_a_cache_that_filled_between_samples():
    found = report(deployment(), minute(10, kv=0.6, per_second={"num_preemptions": 1}))
    assert (found.ratios["kv_cache"], found.preemptions_per_second) == (0, 1)


def test_cost_per_token_is_of_the_tokens_served():
    found = report(deployment(pod(cost_per_hour=2.10)), minute(3.2))  # 800 output tokens a second
    assert found.cost_per_million_output_tokens == pytest.approx(0.729, abs=0.001)
    assert found.cost_per_million_tokens == pytest.approx(0.729 / 5, abs=0.001)


_AMOUNTS = st.sampled_from([0, 1e-9, 0.3, 1, 40, 3000, 1e12])
_FIELDS = dict.fromkeys(("rate", "running", "waiting", "inputs", "outputs", "ttft", "tpot", "kv"), _AMOUNTS)


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(st.fixed_dictionaries(_FIELDS), st.sampled_from(["rate", "concurrency"]))
def test_any_readings_give_ratios_in_range(readings, kind):
    found = report(deployment(kind=kind), minute(**readings))
    assert all(0 <= ratio <= 1 for ratio in found.ratios.values())
    assert found.ratio is not None or found.missing
    assert found.recommended_replicas is None or found.recommended_replicas >= 1


@pytest.mark.parametrize("factor", [0.8, 1.6])
def test_a_profile_sets_what_is_expected_of_a_replica(factor):
    calibrated = replace(deployment(), planned=REPLICA, time_factor=factor)
    found = report(calibrated, as_predicted("concurrency", 40, factor))
    assert found.drift["token_time"] == pytest.approx(1, abs=0.1)
    targets = replace(
        TARGETS, ttft_seconds=TARGETS.ttft_seconds / factor, tpot_seconds=TARGETS.tpot_seconds / factor
    )
    carried = capacity(REPLICA, MIX, targets, "rate").load / factor
    assert found.ratios["throughput"] == pytest.approx(1 - found.requests_per_second / carried)


@pytest.mark.parametrize("hits", [0.2, 0.8, 0.95])
def test_observed_hits_replace_those_planned_for_many_prefixes(hits):
    planned = (RequestClass(4000, 250, shared_prefix=0.9, prefixes=Prefixes(500, found=0.5)),)
    real = replace(planned[0], shared_prefix=max(0.9, hits), prefixes=Prefixes(500, found=min(1, hits / 0.9)))
    counters = {"prefix_cache_queries": 1000, "prefix_cache_hits": 1000 * hits}
    samples = minute(capacity(REPLICA, (real,), TARGETS, "rate").load / 2, inputs=4000, per_second=counters)
    assert report(deployment(mix=planned), samples).ratios["throughput"] == pytest.approx(0.5, abs=0.03)
