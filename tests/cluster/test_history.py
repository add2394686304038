"""`plimsoll traffic --prometheus-url`, on a real Prometheus that is given three hours of history."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from plimsoll.sandbox.processes import Workspace
from tests.cli.planning import Planner
from tests.cluster.prometheus import Prometheus

ODD = 'a"} or vector(9) #\\.*'
SCRAPE_SECONDS, SCRAPES = 30, 360


def series(start, labels, rate_at, restart_at=None):
    """Nine in ten prompts have 750 tokens and the rest 7,500. Answers have 150, and the cache has 40%."""
    each_request = [
        ("request_success_total", {"finished_reason": "stop"}, 0.75),
        ("request_success_total", {"finished_reason": "length"}, 0.25),
        ("prompt_tokens_total", {}, 1425),
        ("generation_tokens_total", {}, 150),
        ("request_prompt_tokens_sum", {}, 1425),
        ("request_generation_tokens_sum", {}, 150),
        ("prefix_cache_queries_total", {}, 1425),
        ("prefix_cache_hits_total", {}, 570),
    ]
    for bound in ("100.0", "200.0", "500.0", "1000.0", "5000.0", "10000.0", "+Inf"):
        prompts = 0.9 * (float(bound) >= 750) + 0.1 * (float(bound) >= 7500)
        each_request.append(("request_prompt_tokens_bucket", {"le": bound}, prompts))
        each_request.append(("request_generation_tokens_bucket", {"le": bound}, float(bound) >= 150))
    totals, requests = [], 0
    for scrape in range(SCRAPES):
        requests = requests * (scrape != restart_at) + rate_at(scrape) * SCRAPE_SECONDS
        totals.append((start + scrape * SCRAPE_SECONDS, requests))
    for name, own, amount in each_request:
        yield {"__name__": f"vllm:{name}", **labels, **own}, [(at, count * amount) for at, count in totals]


@pytest.fixture(scope="module")
def url():
    """Two pods take 1 a second each, and 5 for ten minutes. One restarts, and one is scraped twice."""

    def busy(scrape):
        return 5 if 200 <= scrape < 220 else 1

    chat = {"namespace": "chat", "model_name": "big", "job": "one"}
    start = int(time.time()) - SCRAPE_SECONDS * SCRAPES - 3600
    history = [
        *series(start, chat | {"pod": "a"}, busy, restart_at=100),
        *series(start, chat | {"pod": "b"}, busy),
        *series(start, chat | {"pod": "b", "job": "two"}, busy),
        *series(start, {"namespace": "other", "model_name": ODD, "pod": "c"}, lambda _: 0.5),
    ]
    with (
        closing(Workspace()) as workspace,
        Prometheus(SimpleNamespace(workspace=workspace, environment=dict), []) as prometheus,
    ):
        prometheus.write(history)
        yield prometheus.url


@pytest.fixture
def traffic(url, tmp_path, monkeypatch, capsys):
    runner = Planner(tmp_path, monkeypatch, capsys)
    return lambda *arguments: runner.run("traffic", "--prometheus-url", url, "-o", "json", *arguments)


def test_the_peak_the_tail_and_the_cache_come_from_the_history(traffic):
    found = traffic("--selector", "namespace=chat").json
    assert found["traffic"]["requestsPerSecond"] == pytest.approx(10, rel=0.02)
    assert found["rate"]["mean"] == pytest.approx(2 + 8 / 18, rel=0.02)
    fields = ("weight", "inputTokens", "outputTokens", "spreadPercent", "sharedPrefixPercent")
    classes = [[each[field] for field in fields] for each in found["traffic"]["requests"]]
    assert classes == [
        pytest.approx(each, rel=0.01) for each in ([90, 750, 150, 0, 40], [10, 7500, 150, 0, 40])
    ]


def test_a_name_stays_text(traffic):
    assert traffic("--model", ODD).json["traffic"]["requestsPerSecond"] == pytest.approx(0.5, rel=0.02)
    assert "has no request in" in traffic("--model", ".*").err
    assert "not the name of a Prometheus label" in traffic("--selector", "a}=b").err


def test_several_models_are_named(traffic):
    assert "adds up the requests for big, a" in traffic().err


def test_a_time_without_requests_is_no_rate(traffic):
    result = traffic("--days", "0.01")
    assert (result.code, result.out) == (2, "")
    assert "in the last 0.01 days" in result.err
