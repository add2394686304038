from dataclasses import replace

import pytest

from plimsoll.headroom.drift import DriftWatch
from plimsoll.headroom.report import Missing
from plimsoll.sizing.architecture.layers import Attention
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import Load
from plimsoll.telemetry.vllm import read_vllm
from tests.headroom.scenes import MIX, MODEL, REPLICA, deployment, minute, pod, reasons, report
from tests.telemetry.captures import capture
from tests.telemetry.synthetic import SyntheticEngine

TOKENS = estimate_memory(REPLICA).kv_cache_tokens


def with_cache(labels):
    return (read_vllm(f"{SyntheticEngine().text()}vllm:cache_config_info{{{labels}}} 1\n", 0),)


def test_traffic_is_held_against_the_declared():
    drift = report(deployment(), minute(4, inputs=3000, outputs=125)).drift
    assert (drift["load"], drift["input_tokens"], drift["output_tokens"]) == pytest.approx((0.5, 3, 0.5))


def test_load_is_unknown_while_a_pod_is_silent():
    found = report(deployment(pod("a"), pod("b")), minute(4), Missing("VLLMScrapeFailed", ""))
    assert ("load" in found.drift, "input_tokens" in found.drift, found.usage) == (False, True, None)


@pytest.mark.parametrize("factor", [0.5, 1, 2, 20])
def test_token_time_is_known_even_when_no_capacity_is_left(factor):
    tpot = factor * predict(REPLICA, MIX, Load("concurrency", 8)).tpot_mean_seconds
    found = report(deployment(kind="concurrency"), minute(7 / (250 * tpot), running=7.5, tpot=tpot))
    assert found.drift["token_time"] == pytest.approx(factor, rel=0.05)
    assert ("NoCapacityEstimate" in reasons(found)) == (factor == 20)


def test_an_idle_pod_has_no_token_time():
    assert report(deployment(), minute()).drift == {"load": 0}


def test_the_smallest_cache_counts_and_a_stated_size_beats_blocks():
    stated = with_cache(f'block_size="16",num_gpu_blocks="1",kv_cache_size_tokens="{TOKENS // 2}"')
    blocks = with_cache(f'block_size="16",num_gpu_blocks="{TOKENS // 16}",kv_cache_size_tokens="None"')
    assert report(deployment(), blocks).drift == pytest.approx({"kv_cache_tokens": 1}, abs=0.001)
    both = report(deployment(pod("a"), pod("b")), blocks, stated)
    assert both.drift == pytest.approx({"kv_cache_tokens": 0.5}, abs=0.001)


def test_blocks_say_nothing_of_a_model_with_windows():
    layers = replace(MODEL.groups[0], attention=Attention(32, 8, 128, window=1024))
    windowed = pod(replica=replace(REPLICA, model=replace(MODEL, groups=(layers,))))
    assert report(deployment(windowed), with_cache('block_size="16",num_gpu_blocks="9000"')).drift == {}


def test_the_cache_of_a_real_scrape():
    assert read_vllm(capture("vllm-idle.prom"), 0).kv_cache_block_tokens == 101_625 * 16


def findings(quantity, ratios):
    """One a minute."""
    watch, found = DriftWatch(), []
    for index, ratio in enumerate(ratios):
        watch = watch.after({quantity: ratio} if ratio else {}, REPLICA, index * 60, 60)
        found.append(watch.finding())
    return found


@pytest.mark.parametrize(
    ("quantity", "ratio", "reason"),
    [
        ("token_time", 1.6, "TokensSlower"),
        ("token_time", 0.6, "TokensFaster"),
        ("token_time", 1.45, None),
        ("kv_cache_tokens", 0.8, "KVCacheSmaller"),
        ("kv_cache_tokens", 1.2, "KVCacheLarger"),
        ("kv_cache_tokens", 0.9, None),
        ("load", 5, None),
    ],
)
def test_large_drift_is_raised_after_five_minutes(quantity, ratio, reason):
    assert [each and each.reason for each in findings(quantity, [ratio] * 6)] == [None] * 5 + [reason]


def test_drift_that_comes_and_goes_is_not_raised():
    assert not any(findings("token_time", [2, 2, 2, 1.4] * 5))


def test_a_raised_condition_keeps_its_words_until_it_has_long_been_gone():
    found = findings("token_time", [2] * 6 + [1.4] * 6 + [None, 1, 3] + [1.3] * 5)
    assert (len(set(found[5:-1])), found[-1]) == (1, None)
    assert "2.0 times" in found[-2].message
