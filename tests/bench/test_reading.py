"""Every command that reads a result reads every form of one."""

import json
import math
from pathlib import Path

import pytest

from tests.bench import stored_runs
from tests.bench.stored_runs import vllm_result

plimsoll = stored_runs.plimsoll


def lines(*runs):
    return "\n".join(map(json.dumps, runs)).encode()


@pytest.fixture
def reported(plimsoll):
    def report(stored):
        code, out, error = plimsoll("report", stored, "-o", "json")
        assert code == 0, error
        return json.loads(out)

    return report


def test_vllms_json_is_reported_with_what_it_lacks_left_out(plimsoll, reported):
    code, out, _ = plimsoll("report", vllm_result(completed=300, total_output_tokens=75_000))
    words = " ".join(out.split())
    assert code == 0
    for part in ("32 at once 320 20 8.00 2,000", "250 out on average", "stay in step", "--seed"):
        assert part in words
    assert "None" not in words
    assert reported(vllm_result())["stages"][0]["ttftMs"] == {"mean": 100, "p50": 100, "p99": 200}


@pytest.mark.parametrize("output", ["json", "html"])
@pytest.mark.parametrize(
    "stored",
    [
        (Path(__file__).parent / "result-format-1.json").read_bytes(),
        lines(
            vllm_result(spec_decode_acceptance_rate=60),
            vllm_result(max_concurrency=None, request_rate=8.0, burstiness=math.inf),
        ),
    ],
    ids=["ours", "vllm"],
)
def test_what_report_prints_means_the_same_to_every_command(plimsoll, stored, output):
    printed = plimsoll("report", stored, "-o", output).out.encode()
    server = ("--gpu", "h100", "--tp", 1, "--model", stored_runs.MODEL)
    for command, *options in (("report",), ("compare", stored, "-o", "json"), ("profile", *server)):
        first = plimsoll(command, stored, *options)
        assert first.code == 0, first.err
        assert plimsoll(command, printed, *options) == first


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"request_rate": math.inf}, {"concurrency": 32}),
        ({"request_rate": 2.5, "max_concurrency": None}, {"offeredRequestsPerSecond": 2.5}),
        ({"num_prompts": -1, "failed": 0, "max_concurrency": None}, {"concurrency": 320, "requests": 320}),
        ({"num_prompts": 1000, "failed": 0, "max_concurrency": None}, {"concurrency": 320}),
        ({"completed": 0, "failed": 320, "mean_ttft_ms": 0, "median_ttft_ms": 0}, {"ttftMs": None}),
        ({"date": None, "mean_tpot_ms": None, "median_tpot_ms": None}, {"tpotMs": None}),
        ({"mean_e2el_ms": 9.0, "median_e2el_ms": "8.0"}, {"latencyMs": {"mean": 9, "p50": 8}}),
    ],
)
def test_what_vllms_options_do_to_its_json(plimsoll, reported, fields, expected):
    (stage,) = reported(vllm_result(**fields))["stages"]
    assert {key: stage.get(key) for key in expected} == expected
    assert [plimsoll("report", vllm_result(**fields), "-o", each).code for each in ("text", "html")] == [0, 0]


def test_appended_runs_and_a_sweeps_summary_are_stages(reported):
    runs = [vllm_result(max_concurrency=each) for each in (8, 16)]
    for stored in (lines(*runs), json.dumps(runs, indent=4).encode()):
        assert [each["concurrency"] for each in reported(stored)["stages"]] == [8, 16]


def test_a_detailed_result_gives_the_percentiles_that_were_not_asked_for(reported):
    detailed = {"output_lens": [3, 0, 3], "ttfts": [0.05, 0, 0.15], "itls": [[0.01, 0.01], [], [0.04]]}
    (stage,) = reported(vllm_result(completed=2, failed=1, **detailed))["stages"]
    assert (stage["ttftMs"]["p95"], stage["tpotMs"]["p95"], stage["latencyMs"]["mean"]) == (145, 19.5, 130)
    assert stage["ttftMs"]["p99"] == 200
