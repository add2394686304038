"""The pages of `bench`, `report` and `compare`, on made-up runs."""

import asyncio
import json
import threading

import pytest

from tests.bench.known_server import KnownServer
from tests.bench.stored_runs import H100, plimsoll, result, spread, stage, vllm_result
from tests.html.parsed import HOSTILE, charts, labels, marks, parse, rules, text

__all__ = ["plimsoll"]

TTFT, TPOT = "Time to the first token", "Time per output token"
SEARCH = result(
    stage(500, ttft=40, role="saturation", concurrency=4),
    stage(2000, ttft=900, role="saturation", concurrency=64),
    stage(1500, ttft=200, role="search", concurrency=None, offeredRequestsPerSecond=6),
    slo={"ttftMs": 300},
    saturation={"stage": 1, "requestsPerSecond": 8, "outputTokensPerSecond": 2000, "lowerBound": True},
    highestWithinSLO={"stage": 2, "requestsPerSecond": 6.2, "outputTokensPerSecond": 1550},
)


@pytest.fixture
def drawn(plimsoll):
    def draw(*arguments, code=0):
        status, page, errors = plimsoll(*arguments, "-o", "html")
        assert (status, errors) == (code, "")
        return parse(page)

    return draw


def test_stages_stand_where_they_belong_against_the_slo_and_the_ceilings(drawn):
    chart = charts(drawn("report", SEARCH))[TTFT]
    at = {hint.split(",")[0]: point for hint, point in marks(chart).items()}
    (_, slo_y), (saturated_x, _), (within_x, _) = rules(chart)
    assert at["stage 2"][1] < slo_y == at["stage 3"][1] < at["stage 1"][1]  # the third's P95 is the target
    assert at["stage 1"][0] < at["stage 3"][0] < within_x < saturated_x == at["stage 2"][0]
    assert {"SLO 300 ms", "saturated ≥ 2,000", "in SLO 1,550", "1", "2", "3"} == set(labels(chart))


def test_one_stage_is_a_point_and_a_latency_target_has_its_chart(drawn):
    found = charts(drawn("report", result(stage(latencyMs=spread(4000)), slo={"latencyMs": 5000})))
    assert [len(marks(found[title])) for title in (TTFT, TPOT, "End to end")] == [1, 1, 1]


@pytest.mark.parametrize("stages", [[], [stage(0, ttftMs=None, tpotMs=None, errors={"http_500": 480})]])
def test_without_a_success_nothing_is_drawn_and_the_page_says_so(drawn, stages):
    page = drawn("report", result() | {"stages": stages})
    assert not charts(page)
    assert "Nothing to draw" in text(page)
    assert ("failed 480 http_500" in text(page)) == bool(stages)


@pytest.mark.parametrize("size", [0, 1e-12, 1e300])
def test_absurd_figures_still_draw(drawn, size):
    page = drawn("report", result(stage(size, ttft=size, tpot=size), stage(size, ttft=1, tpot=size)))
    assert len(marks(charts(page)[TTFT])) == 2


def test_a_stage_with_failures_is_hollow(drawn):
    chart = charts(drawn("report", result(stage(), stage(900, errors={"stalled": 50}))))[TTFT]
    assert [each.get("class") for each in chart.findall("g/path")] == ["mark", "mark hollow"]


def test_users_text_stays_text_and_the_page_gives_the_result_back(plimsoll):
    name = HOSTILE + "\x1b\u202e"
    stored = result(
        stage(errors={name: 1}), model=name, url=name, warnings=[name], environment=H100 | {"gpu": name}
    )
    _, page, _ = plimsoll("report", stored, "-o", "html")
    shown = HOSTILE + r"\x1b\u202e"
    assert [shown in each.text for each in parse(page).iter("dd")].count(True) == 4
    _, direct, _ = plimsoll("report", stored, "-o", "json")
    for encoding in ("utf-8", "utf-16"):
        assert plimsoll("report", page.encode(encoding), "-o", "json") == (0, direct, "")
    _, compared, _ = plimsoll("compare", stored, page.encode(), "-o", "html")
    assert text(parse(compared)).count(shown) == 4


def test_a_comparison_overlays_both_runs_and_keeps_its_exit_status(drawn):
    page = drawn("compare", result(), result(stage(1000)), "--max-regression", 5, code=1)
    at = {hint[0]: x for hint, (x, _) in marks(charts(page)[TPOT]).items()}
    assert at["B"] < at["A"]
    worse = [(row[0].text, row[-1].text) for row in page.findall(".//tr[@class='bad']")]
    assert ("output tokens/s", "regressed") in worse


def test_a_target_is_not_drawn_against_another_percentile(drawn):
    chart = charts(drawn("compare", SEARCH, vllm_result()))[TTFT]
    assert "P99 TTFT" in chart.get("aria-label")
    assert not any("SLO" in each for each in labels(chart))


def test_bad_input_names_the_fix(plimsoll):
    code, _, errors = plimsoll("report", b"<html></html>")
    assert (code, "1.json: not JSON" in errors) == (2, True)
    code, _, errors = plimsoll("bench", "--url", "http://127.0.0.1:1", "--output-file", "run.html")
    assert (code, "-o html > run.html" in errors) == (2, True)


@pytest.fixture
def url():
    """Of a server in a thread, as the command needs the main one for its signals."""
    loop, running = asyncio.new_event_loop(), (server := KnownServer()).running()
    loop.run_until_complete(running.__aenter__())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield server.url
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(running.__aexit__(None, None, None))
    loop.close()


def test_bench_prints_only_the_page(plimsoll, url, tmp_path):
    one_stage = ["--concurrency=2", "--output-tokens=5", "--duration=100ms", "--warmup=0s"]
    kept = tmp_path / "run.json"
    _, page, progress = plimsoll("bench", "--url", url, *one_stage, "-o", "html", "--output-file", kept)
    assert page.startswith("<!DOCTYPE html>")
    assert "Stage 1" in progress
    assert json.loads(parse(page).findtext(".//pre")) == json.loads(kept.read_text())
