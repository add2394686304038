"""Each series that we read means what we take it to: under a known load we see what the client saw."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean

import pytest

from plimsoll.headroom.activity import activity
from plimsoll.headroom.estimate import mean_lengths
from plimsoll.telemetry.vllm import read_vllm
from tests.cluster.harness import condition
from tests.cluster.prometheus import Prometheus, chart_job

_WORDS = random.Random(1)


@dataclass
class Answer:
    input_tokens: int
    output_tokens: int
    ttft: float
    tpot: float
    e2e: float


def words(count):
    return " ".join(_WORDS.choices(["cat", "dog", "red", "sun", "car", "sea", "map", "ice"], k=count))


def ask(server, prompt, tokens):
    body = {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True}
    *chunks, (usage, _), _ = server.stream("/v1/completions", body)
    usage, first, last = json.loads(usage)["usage"], chunks[0][1], chunks[-1][1]
    return Answer(
        usage["prompt_tokens"], usage["completion_tokens"], first, (last - first) / (tokens - 1), last
    )


def sample(server):
    return read_vllm(server.request("/metrics").data.decode(), time.monotonic())


def idle_sample(cluster, server):
    return cluster.wait_for(lambda: not (found := sample(server)).running and found, "it to be idle", 120)


def test_counts_lengths_and_latencies_are_the_clients(cluster, chat):
    before = idle_sample(cluster, chat)
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda n: ask(chat, words(100 + 20 * n), 8 + n), range(6)))
    after = idle_sample(cluster, chat)
    seen, seconds = activity([before, after]), after.at_seconds - before.at_seconds

    assert seen.arrivals_per_second * seconds == pytest.approx(6)
    assert seen.rates["finished"] * seconds == pytest.approx(6)
    lengths = [fmean(each.input_tokens for each in answers), fmean(each.output_tokens for each in answers)]
    assert list(mean_lengths(seen)) == pytest.approx(lengths)
    counted = [seen.rates[name] * seconds / 6 for name in ("input_tokens", "output_tokens")]
    assert counted == pytest.approx(lengths)
    assert (seen.rates["preemptions"], seen.rates["rejected"], seen.rates["prefix_hits"]) == (0, 0, 0)
    for kind, histogram in seen.latencies.items():
        client = [getattr(each, kind) for each in answers]
        assert histogram.count == 6
        assert histogram.total / 6 == pytest.approx(fmean(client), rel=0.2), kind
    assert seen.latencies.keys() == {"ttft", "tpot", "e2e"}


def test_prefix_hits_are_counted_in_tokens(cluster, chat):
    prompt = words(300)
    ask(chat, prompt, 2)
    before = idle_sample(cluster, chat)
    asked = ask(chat, prompt, 2).input_tokens
    seen = activity([before, idle_sample(cluster, chat)])
    assert seen.quotient("prefix_hits", "prefix_queries") == pytest.approx(256 / asked)  # whole blocks of 128
    assert mean_lengths(seen)[0] == pytest.approx(asked)  # cached tokens still count as input


def test_cache_use_is_the_share_of_its_tokens_that_running_requests_hold(cluster, chat):
    assert idle_sample(cluster, chat).kv_cache_usage == 0  # cached prefixes count as free
    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            pool.submit(ask, chat, words(300), 60)  # three blocks of 128 from start to end
        busy = cluster.wait_for(lambda: (found := sample(chat)).running == 2 and found, "both to run", 120)
    # 30 layers, K and V, 3 heads of 64, 2 bytes each.
    assert busy.kv_cache_tokens == busy.kv_cache_block_tokens == pytest.approx(2**30 / 23_040, abs=128)
    assert busy.kv_cache_usage * busy.kv_cache_tokens == pytest.approx(2 * 3 * 128, rel=0.01)
    assert busy.waiting == 0
    assert 0 < time.time() - busy.process_started < 86_400


def test_a_steady_load_becomes_headroom_in_prometheus(cluster, chat):
    rate, ended = 0.5, threading.Event()

    def send(pool):
        for _ in range(150):
            pool.submit(ask, chat, words(20), 3)
            if ended.wait(1 / rate):
                return

    def value(name, selector=""):
        return prometheus.query(f'plimsoll_{name}{{deployment="chat"{selector}}}')[0][1]

    def agrees():
        assert value("requests_per_second") == pytest.approx(rate, rel=0.1)
        assert (value("request_input_tokens"), value("request_output_tokens")) == pytest.approx((20, 3))
        assert 0 < value("headroom_ratio", ',resource="throughput"') < 1
        assert 0.9 < value("headroom_ratio", ',resource="kv_cache"') <= 1
        return value("latency_seconds", ',latency="ttft"') > 0

    job = chart_job(cluster.sandbox, cluster.operators[0].url)
    with Prometheus(cluster.sandbox, [job]) as prometheus, ThreadPoolExecutor(8) as pool:
        pool.submit(send, pool)
        try:
            cluster.wait_for(agrees, "Prometheus to show the client's load", 240)
        finally:
            ended.set()
    assert condition(cluster.get("infd", "chat"), "HeadroomMeasured")["status"] == "True"
