"""Plans allow for the estimate's error. The cases are derived from the estimate, so a refit changes none."""

import math
from dataclasses import replace

import pytest

from plimsoll.messages.plan import plan_of
from plimsoll.messages.reasons import advice
from plimsoll.planning.choice import decide
from plimsoll.planning.correction import Correction, layout_key
from plimsoll.planning.request import Running
from plimsoll.sizing.trust import TIME_ERRORS, Evidence
from tests.planning.scenes import LLAMA_8B, LLAMA_70B, fleet, loser, outcome, pool, request

H100 = pool("h100")
PINNED = "placement: {tensorParallel: 1}, scaling: {maxReplicas: 9999}"
BUSY = f"traffic: {{requestsPerSecond: 2000}}, {PINNED}"


def plan(fields, model=LLAMA_8B):
    return outcome(model, fields, H100).plan


def lone_request(model=LLAMA_8B, tp=1):
    return plan(f"traffic: {{concurrency: 1}}, placement: {{tensorParallel: {tp}}}", model).predicted


def tpot_in_doubt(model=LLAMA_8B, tp=1):
    """Met by the estimate, and at no load by an engine at the slow end."""
    alone = lone_request(model, tp)
    return f"slo: {{tpot: {(alone.tpot_ms + alone.high.tpot_ms) / 2:.2f}ms}}"


def by_the_estimate(found, load):
    return load / (found.predicted.replica_requests_per_second or found.predicted.replica_concurrency)


def test_the_range_widens_with_the_distance_from_the_evidence():
    ranges = [TIME_ERRORS[each] for each in Evidence]
    assert all(each.fast < 1 < each.slow for each in ranges)
    assert [each.slow for each in ranges] == sorted({each.slow for each in ranges})
    like = plan("").confidence
    unlike = plan("engine: {args: [--enforce-eager]}").confidence
    unmeasured = plan("engine: {args: [--enable-lora]}").confidence
    assert (like.level, unlike.level) == ("LikeMeasuredRuns", "Extrapolated")
    assert 1 < like.time_factor_high < unlike.time_factor_high < unmeasured.time_factor_high


@pytest.mark.parametrize("traffic", ["concurrency: 2000", "requestsPerSecond: 500"])
@pytest.mark.parametrize(("field", "times_alone"), [("tpot", 2), ("ttft", 12), ("latency", 2)])
def test_the_fewest_replicas_that_meet_a_target_on_a_slow_engine_are_planned(traffic, field, times_alone):
    target_ms = round(times_alone * getattr(lone_request(), f"{field}_ms"))
    asked = f"traffic: {{{traffic}}}, slo: {{{field}: {target_ms}ms}}, headroomPercent: 0, {PINNED}"
    found = plan(asked)
    predicted = found.predicted
    low, central, high = (getattr(each, f"{field}_ms") for each in (predicted.low, predicted, predicted.high))
    assert low < central < high <= target_ms
    assert predicted.holds
    assert not [each for each in found.warnings if "SLO" in each]
    if predicted.limited_by == field:
        assert not plan(f"{asked}, replicas: {math.floor(found.replicas * 0.97) - 1}").predicted.holds


def test_headroom_and_the_margin_for_error_are_not_added():
    def planned(percent):
        return plan(f"{BUSY}, slo: {{tpot: 20ms}}, headroomPercent: {percent}")

    bare = planned(0)
    central = by_the_estimate(bare, 2000)
    assert bare.replicas > central * 1.05
    assert planned(3).replicas == bare.replicas
    assert planned(50).replicas == pytest.approx(2 * central, abs=1.1)


def test_without_an_slo_a_slow_engine_must_keep_up_and_a_cache_needs_no_margin():
    by_rate = plan(f"{BUSY}, headroomPercent: 0")
    slowdown = by_rate.confidence.time_factor_high
    assert by_rate.replicas == pytest.approx(slowdown * by_the_estimate(by_rate, 2000), abs=1.1)
    in_flight = plan(f"traffic: {{concurrency: 9000}}, headroomPercent: 0, {PINNED}")
    assert in_flight.replicas == math.ceil(by_the_estimate(in_flight, 9000))


def test_a_target_within_the_error_of_an_idle_replica_gets_twice_the_replicas_and_a_warning():
    found = plan(f"traffic: {{concurrency: 900}}, {tpot_in_doubt()}, {PINNED}")
    assert found.predicted.replica_concurrency > 2
    assert found.replicas == math.ceil(2 * by_the_estimate(found, 900))
    assert found.predicted.holds is False
    (warning,) = (each for each in found.warnings if "SLO" in each)
    assert warning.startswith(f"the SLO may not hold with {found.replicas} replicas: at the slow end")
    assert "plimsoll bench" in warning
    assert "no option is certain to carry" in found.reason


def test_a_shape_that_holds_beats_a_cheaper_one_that_may_not():
    found = outcome(LLAMA_70B, f"traffic: {{concurrency: 1}}, {tpot_in_doubt(LLAMA_70B, 4)}", H100)
    assert (found.plan.tensor_parallel, found.plan.predicted.holds) == (8, True)
    assert "given the estimate's error" in found.plan.reason
    cheaper = loser(found, "h100", 4)
    assert cheaper.verdict == "MayMissSLO"
    assert "P95 TPOT is" in cheaper.reason


@pytest.mark.parametrize("state", ["held", "edited"])
def test_a_running_shape_that_may_not_hold_stays_and_is_advised_of_one_that_does(state):
    wanted = request(LLAMA_70B, f"traffic: {{concurrency: 1}}, {tpot_in_doubt(LLAMA_70B, 4)}")
    view = replace(fleet(), pools=fleet().pools[:1])
    small = decide(replace(wanted, tensor_parallel=4), view).chosen
    decision = decide(wanted, view, Running(small.workload_id, small.pool, small.layout, state))
    assert (decision.kept, decision.chosen.layout) == (True, small.layout)
    assert [(each.reason, each.saving_per_month < 0) for each in advice(decision)] == [("SaferPlan", True)]


def test_a_running_count_from_a_bolder_estimate_stays_and_is_told_to_replan():
    wanted, view = request(LLAMA_8B, f"{BUSY}, slo: {{tpot: 20ms}}, headroomPercent: 0"), fleet()
    fresh = decide(wanted, view).chosen
    recorded = 2000 / fresh.sizing.capacity.load
    running = Running(fresh.workload_id, fresh.pool, fresh.layout, "held", needed_replicas=recorded)
    decision = decide(wanted, view, running)
    found = plan_of(decision, decision.chosen, image="", model_source="", warnings=[])
    assert found.replicas == math.ceil(recorded) < fresh.planned_replicas
    assert any("may not hold" in each and "plimsoll.dev/replan" in each for each in found.warnings)


@pytest.mark.parametrize("bound", ["replicas: {}", "scaling: {{maxReplicas: {}}}"])
def test_a_bounded_count_says_whether_it_may_miss_or_will(bound):
    asked = "traffic: {concurrency: 2000}, slo: {tpot: 12ms}, placement: {tensorParallel: 1}"
    central = math.ceil(by_the_estimate(plan(asked), 2000))
    for replicas, words in ((central, "may not hold"), (central * 2 // 3, "will not hold")):
        found = plan(f"{asked}, {bound.format(replicas)}")
        assert (found.replicas, found.predicted.holds) == (replicas, False)
        assert any(each.startswith(f"the SLO {words} with {replicas} replicas") for each in found.warnings)


@pytest.mark.parametrize("source", [{"profile": "ours"}, {"learnt": True}])
def test_a_measurement_narrows_the_margin_and_leaves_the_central_estimate(source):
    wanted = request(LLAMA_8B, f"{BUSY}, slo: {{tpot: 20ms}}, headroomPercent: 0")
    estimated = decide(wanted, fleet()).chosen.sizing
    as_estimated = Correction(layout=layout_key(estimated.replica), **source)
    measured = replace(wanted.demand, corrections=(as_estimated,)).margin(estimated.replica)
    assert measured.expected == estimated.capacity
    assert estimated.margin.counted_load < measured.counted_load < measured.expected.load
