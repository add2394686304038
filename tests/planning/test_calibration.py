"""Profiles correct the estimate. The measurements here are synthetic: our own predictions, scaled."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from plimsoll.api.profile import PerformanceProfileSpec
from plimsoll.api.validation import parse_spec
from plimsoll.cli.main import app
from plimsoll.messages.rejections import rejection_words
from plimsoll.models.catalogue import lookup
from plimsoll.planning.calibration import check_profile
from plimsoll.planning.correction import layout_key
from plimsoll.sizing.hardware.gpus import GPUS, find_gpu
from plimsoll.sizing.rejection import Rejection
from plimsoll.sizing.replica import Engine, Replica
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load, RequestClass
from tests.manifests import SMALL, infd, profile

REPLICA = Replica(lookup(SMALL), GPUS["H100-SXM"], Engine(1250, 512, 8192))
MIX = (RequestClass(1000, 250),)
CHAT = infd("chat", traffic={"requestsPerSecond": 12}, slo={"tpot": "30ms"})


def stage(kind, amount, factor):
    """What a replica that takes `factor` times as long would have measured."""
    seen = predict(REPLICA, MIX, Load(kind, amount * factor if kind == "rate" else amount))
    return {
        "requestsPerSecond" if kind == "rate" else "concurrency": amount,
        "requests": [{"inputTokens": 1000, "outputTokens": 250}],
        "outputTokensPerSecond": seen.output_tokens_per_second / factor,
        "ttftMeanMs": 1000 * seen.ttft_mean_seconds * factor,
        "tpotMeanMs": 1000 * seen.tpot_mean_seconds * factor,
    }


def correction(*stages, **spec):
    return check_profile(
        parse_spec(PerformanceProfileSpec, profile("p", stages, **spec)["spec"]), REPLICA.model
    )


def planned(*manifests):
    done = CliRunner().invoke(app, ["plan", "-f", "-", "-ojson"], input=yaml.safe_dump_all(manifests))
    return json.loads(done.stdout)["deployments"][0]["plan"]


@pytest.mark.parametrize("factor", [0.85, 1.0, 2.0])
@pytest.mark.parametrize("load", [("concurrency", 4), ("concurrency", 128), ("rate", 5), ("rate", 60)])
def test_the_factor_is_recovered_from_closed_open_and_saturated_loads(load, factor):
    found = correction(stage(*load, factor))
    assert (found.time, found.ttft, found.tpot) == pytest.approx((factor,) * 3, rel=0.02)


def test_a_slow_first_token_binds_the_ttft_target_alone():
    slow_start = stage("concurrency", 8, 1.0)
    slow_start["ttftMeanMs"] *= 2
    found, plain = correction(slow_start), correction(stage("concurrency", 8, 1.0))
    assert (found.ttft, found.tpot) == pytest.approx((2, 1), rel=0.02)
    by_ttft, by_tpot = SLO(ttft_seconds=0.2), SLO(tpot_seconds=0.02)
    assert (
        found.capacity(REPLICA, MIX, by_ttft, "rate").load
        < 0.9 * plain.capacity(REPLICA, MIX, by_ttft, "rate").load
    )
    assert (
        found.capacity(REPLICA, MIX, by_tpot, "rate").load
        == plain.capacity(REPLICA, MIX, by_tpot, "rate").load
    )


@pytest.mark.parametrize(
    ("stages", "spec", "cause"),
    [
        ([stage("concurrency", 4, 0.5)], {}, "beyond the physical limit"),
        ([stage("rate", 5, 0.3)], {}, "beyond the physical limit"),
        ([stage("concurrency", 4, 1)], {"tensorParallel": 3}, "cannot have run"),
        ([stage("concurrency", 4, 1)], {"gpu": "H1000"}, "unknown GPU"),
        ([stage("rate", 5, 1) | {"tpotMeanMs": None}], {}, "shows nothing about speed without"),
    ],
)
def test_what_cannot_be_so_is_refused(stages, spec, cause):
    assert cause in rejection_words(correction(*stages, **spec))


def test_a_profile_changes_a_plan_from_h100_to_h200():
    before = planned(CHAT)
    assert (before["pool"], before["confidence"]["basis"]) == ("h100", "estimated")
    slow = profile("slow-h100", [stage("concurrency", 64, 1.5)])
    after = planned(CHAT, slow)
    assert (after["pool"], after["confidence"]["basis"]) == ("h200", "estimated")

    held = planned(
        infd("chat", tp=1, pools=["h100"], traffic=CHAT["spec"]["traffic"], slo=CHAT["spec"]["slo"]), slow
    )
    assert held["replicas"] == 2
    assert {"basis": "measured", "profile": "slow-h100", "timeFactor": 1.5}.items() <= held[
        "confidence"
    ].items()


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"namespace": "other"}, None),
        ({"model": "Qwen/Qwen3-8B"}, None),
        ({"kvCache": "fp8"}, None),
        ({"vllmVersion": "0.19.0"}, "it measured vLLM 0.19.0"),
        ({"stages": [stage("concurrency", 4, 0.1)]}, "beyond the physical limit"),
    ],
)
def test_a_profile_of_something_else_changes_nothing(changes, warning):
    plan = planned(CHAT, profile("other", **{"stages": [stage("concurrency", 64, 1.5)], **changes}))
    assert (plan["pool"], plan["replicas"], plan["confidence"]["basis"]) == ("h100", 1, "estimated")
    assert [warning in each for each in plan["warnings"]] == ([True] if warning else [])


def test_the_later_of_two_profiles_wins():
    old = profile("z-old", [stage("concurrency", 64, 1.5)], measuredAt="2026-01-01T00:00:00Z")
    new = profile("a-new", [stage("concurrency", 64, 1.0)], measuredAt="2026-06-01T00:00:00Z")
    assert planned(CHAT, new, old)["confidence"]["profile"] == "a-new"


def test_the_manuals_profile_is_used():
    page = (Path(__file__).parents[2] / "docs" / "benchmarking.md").read_text()
    example = yaml.safe_load(page.split("```yaml\n")[1].split("```")[0])
    assert planned(infd("chat"), example)["confidence"]["profile"] == example["metadata"]["name"]


@pytest.mark.parametrize(
    ("measured", "spec"),
    [
        (replace(REPLICA, gpu=find_gpu("H100-SXM-MIG-3g.40gb")), {"gpu": "H100-SXM-MIG-3g.40gb"}),
        (replace(REPLICA, pipeline_parallel=2, nodes=2), {"pipelineParallel": 2, "nodes": 2}),
        (
            replace(REPLICA, tensor_parallel=8, pipeline_parallel=2, nodes=2),
            {"tensorParallel": 8, "pipelineParallel": 2},
        ),
    ],
)
def test_a_slice_or_a_group_is_corrected_by_its_own_profile_alone(measured, spec):
    seen = predict(measured, MIX, Load("concurrency", 4))
    slow = stage("concurrency", 4, 1) | {"outputTokensPerSecond": seen.output_tokens_per_second / 1.5}
    found = correction(slow, **spec)
    assert (found.layout, found.time) == (layout_key(measured), pytest.approx(1.5, rel=0.02))
    assert found.layout != correction(stage("concurrency", 4, 1)).layout


@pytest.mark.parametrize("slip", [0.001, 0.1, 10, 1000])
@pytest.mark.parametrize("load", [("concurrency", 4), ("concurrency", 64), ("rate", 3), ("rate", 12)])
@pytest.mark.parametrize("figure", ["load", "outputTokensPerSecond", "ttftMeanMs", "tpotMeanMs"])
def test_a_slip_in_any_figure_of_any_stage_is_refused(figure, load, slip):
    sound, other = stage(*load, 1.2), stage("concurrency", 32, 1.2)
    key = next(iter(sound)) if figure == "load" else figure
    found = correction(other, sound | {key: sound[key] * slip})
    if (figure, load, slip) == ("tpotMeanMs", ("rate", 12), 10):  # a nearly full replica is that slow
        assert found.time < 1.6
    else:
        assert isinstance(found, Rejection), found


def test_a_profile_over_three_times_off_leaves_the_plan_alone_and_says_why():
    assert correction(stage("concurrency", 64, 2.9)).time == pytest.approx(2.9, rel=0.02)
    plan = planned(CHAT, profile("slip", [stage("concurrency", 64, 3.2)]))
    assert plan | {"warnings": []} == planned(CHAT)
    (warning,) = plan["warnings"]
    assert "slip is not used: by stages[0].outputTokensPerSecond, it takes 3.2 times as long" in warning


def test_one_stages_first_token_may_stray_further_than_the_whole_profiles():
    noisy = stage("concurrency", 4, 1)
    noisy["ttftMeanMs"] *= 4
    assert correction(noisy, stage("concurrency", 32, 1)).ttft < 2
    assert "stages[0].ttftMeanMs, it takes 4 times" in rejection_words(correction(noisy))
