import pytest

from plimsoll.telemetry.exposition import ScrapeError
from plimsoll.telemetry.vllm import read_vllm
from tests.telemetry.captures import capture
from tests.telemetry.synthetic import TPOT_BOUNDS, SyntheticEngine, histogram_lines

GAUGES = "vllm:num_requests_running 3\nvllm:num_requests_waiting 5\n"


def test_a_real_idle_server():
    sample = read_vllm(capture("vllm-idle.prom"), 12.0)
    assert (sample.at_seconds, sample.running, sample.waiting, sample.kv_cache_usage) == (12, 0, 0, 0)
    assert sample.process_started == 1.7740113846e9
    assert len(sample.counters) == 10  # all but the rejections, which are newer, and HTTP answers
    assert {kind: len(each.bounds) for kind, each in sample.latencies.items()} == {
        "ttft": 23,
        "tpot": 20,
        "e2e": 22,
    }


def test_old_names_read_as_the_new_ones():
    engine = SyntheticEngine(
        running=4, kv_usage=0.3, counters={"prefix_cache_hits": 5, "prefix_cache_queries": 9}
    )
    engine.serve(10)
    old = (
        engine.text()
        .replace("kv_cache_usage", "gpu_cache_usage")
        .replace("prefix_cache", "gpu_prefix_cache")
        .replace("request_time_per_output", "absent")
        .replace("inter_token_latency", "time_per_output_token")
    )
    assert read_vllm(old, 0) == read_vllm(engine.text(), 0)


def test_a_metric_under_both_names_counts_once():
    text = GAUGES + "vllm:prefix_cache_hits_total 7\nvllm:gpu_prefix_cache_hits_total 7\n"
    assert read_vllm(text, 0).counters == {"prefix_hits": 7}


def test_tpot_is_that_of_requests_rather_than_of_single_tokens():
    lines = histogram_lines("vllm:inter_token_latency_seconds", TPOT_BOUNDS, {0.01: 900, 0.3: 100})
    lines += histogram_lines("vllm:request_time_per_output_token_seconds", TPOT_BOUNDS, {0.039: 10})
    assert read_vllm(GAUGES + "\n".join(lines), 0).latencies["tpot"].count == 10


def test_engines_add_up_but_the_fullest_cache_counts():
    first, second = SyntheticEngine(running=2, kv_usage=0.2), SyntheticEngine(running=3, kv_usage=0.7)
    first.serve(4)
    second.serve(6)
    sample = read_vllm(first.text() + second.text().replace('engine="0"', 'engine="1"'), 0)
    assert (sample.running, sample.kv_cache_usage, sample.counters["finished"]) == (5, 0.7, 10)
    assert sample.latencies["ttft"].count == 10


def test_deferred_requests_are_not_waiting_for_capacity():
    text = GAUGES + "\n".join(
        f'vllm:num_requests_waiting_by_reason{{reason="{reason}"}} {count}'
        for reason, count in (("capacity", 0), ("deferred", 5))
    )
    assert read_vllm(text, 0).waiting == 0


@pytest.mark.parametrize("usage", ["NaN", "-0.1", "37", "+Inf"])
def test_an_impossible_cache_usage_is_absent(usage):
    assert read_vllm(SyntheticEngine(kv_usage=usage).text(), 0).kv_cache_usage is None


def test_a_server_without_stats_names_the_flag():
    with pytest.raises(ScrapeError, match="--disable-log-stats"):
        read_vllm("process_start_time_seconds 1\n", 0)
