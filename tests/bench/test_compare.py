"""`plimsoll compare`, as a user runs it."""

import json
import math

import pytest

from tests.bench import stored_runs
from tests.bench.stored_runs import H100, result, stage, vllm_result

plimsoll = stored_runs.plimsoll
SLO = {"ttftMs": 500}


@pytest.fixture
def compared(plimsoll):
    def compare(a, b, *options):
        code, out, _ = plimsoll("compare", a, b, "-o", "json", *options)
        return code, json.loads(out)

    return compare


def searched(ceiling=4000, within=3000, **fields):
    def at(index, tokens):
        return {"stage": index, "requestsPerSecond": tokens / 250, "outputTokensPerSecond": tokens}

    stages = [stage(ceiling, role="saturation", concurrency=ceiling // 10, ttft=ceiling)]
    if within:
        stages.append(stage(within, role="search", concurrency=None, offeredRequestsPerSecond=within / 250))
    found = {"saturation": at(0, ceiling), "highestWithinSLO": at(1, within) if within else None}
    return result(*stages, **{"slo": SLO} | found | fields)


def test_eight_gpus_are_held_against_one_per_gpu_and_per_cost(compared):
    eight = result(stage(8000), environment=H100 | {"gpus": 8}, pricePerHour=16)
    code, found = compared(result(stage(2000), pricePerHour=2), eight)
    figures = found["sections"][0]["figures"]
    assert (code, found["verdict"]) == (0, None)
    assert figures["outputTokensPerSecond"]["changePercent"] == 300
    assert figures["outputTokensPerSecondPerGPU"]["changePercent"] == -50
    assert figures["costPerMillionOutputTokens"]["a"] == pytest.approx(2 / 7.2, abs=1e-4)
    assert figures["costPerMillionOutputTokens"]["changePercent"] == 100
    assert "per GPU" in found["warnings"][0]


@pytest.mark.parametrize(
    ("b", "code"),
    [
        (stage(), 0),
        (stage(1800), 0),
        (stage(1799), 1),
        (stage(4000, ttft=50, tpot=7), 0),
        (stage(tpot=17), 1),
        (stage(ttft=115), 1),
        (stage(errors={"timeout": 10}), 1),
        (stage(errors={"timeout": 1}), 0),
        (stage(0, errors={"connect": 480}, ttftMs=None, tpotMs=None, outputTokensPerSecond=None), 1),
    ],
)
def test_the_gate(compared, b, code):
    assert compared(result(), result(b), "--max-regression", "10%")[0] == code


def test_noise_is_no_regression(compared):
    def code(a, b):
        return compared(result(a), result(b), "--max-regression", 10)[0]

    assert code(stage(ttft=6), stage(ttft=9)) == 0
    tail = {"mean": 100, "p50": 100, "p95": 300, "p99": 900}
    assert code(stage(requests=50), stage(requests=50, ttftMs=tail)) == 0
    assert code(stage(), stage(ttftMs=tail)) == 1


def test_a_farther_client_is_no_regression(compared):
    later = stage(ttftMs={name: ms + 270 for name, ms in stage()["ttftMs"].items()})
    code, found = compared(result(), result(later, roundTripMs=272), "--max-regression", 10)
    assert code == 0
    assert "round trips differ" in found["warnings"][0]
    assert compared(result(), result(later), "--max-regression", 10)[0] == 1


@pytest.mark.parametrize(
    ("b", "code"),
    [(searched(8000), 0), (searched(3000), 1), (searched(within=2000), 1), (searched(within=None), 1)],
)
def test_searches_are_judged_by_their_ceilings(compared, b, code):
    assert compared(searched(), b, "--max-regression", 10)[0] == code


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        (result(), result(model="other"), "models differ"),
        (result(), result(mix=[{"inputTokens": 100, "outputTokens": 250}]), "lengths differ"),
        (result(), result(stage(meanOutputTokens=20)), "mean output lengths"),
        (result(), result(stage(concurrency=64)), "in common"),
        (result(), result(stages=[]), "in common"),
        (result(), result(interrupted=True), "interrupted"),
        (result(stage(), stage(concurrency=64)), result(), "did not measure concurrency 64"),
        (result(stage(clientLimited=True)), result(), "limited by the client"),
        (result(stage(0, errors={"connect": 480})), result(), "no request"),
        (searched(), searched(slo={"ttftMs": 5000}), "SLO"),
    ],
)
def test_unlike_runs_are_warned_of_and_never_pass(compared, a, b, reason):
    code, found = compared(a, b)
    assert code == 0
    assert reason in " ".join(found["warnings"])
    code, found = compared(a, b, "--max-regression", 10)
    assert (code, found["verdict"]) == (2, "notComparable")
    assert reason in " ".join(found["reasons"])


def test_unlike_runs_can_be_allowed(compared):
    assert compared(result(), result(model="chat"), "--max-regression", 5, "--allow-unlike")[0] == 0


def test_the_report_names_the_runs_the_doubts_and_the_regression(plimsoll):
    b = result(stage(1500, clientLimited=True, errors={"stalled": 3}), environment={"gpu": "B200\x1b[2J"})
    code, out, _ = plimsoll("compare", result(), b, "--max-regression", 10)
    words = " ".join(out.split())
    assert code == 1
    assert "output tokens/s 2,000 1,500 -25.0% regressed" in words
    for part in ("1 × H100-SXM", "hardware of B is unverified", "by the client", "errors in 3 of 480"):
        assert part in words
    assert "\x1b" not in out


def test_vllms_json_compares_with_ours_and_with_itself(compared):
    code, found = compared(result(), vllm_result(1000), "--max-regression", 10, "--gpus", 1, 2)
    assert code == 1
    assert found["sections"][0]["figures"]["outputTokensPerSecondPerGPU"]["b"] == 500
    assert "tools differ" in found["warnings"][0]

    def sweep(busiest):
        runs = vllm_result(request_rate=math.inf), vllm_result(busiest, max_concurrency=None, failed=0)
        return "\n".join(map(json.dumps, runs)).encode()

    code, found = compared(sweep(5000), sweep(4000), "--max-regression", 10)
    assert [each["title"] for each in found["sections"]] == ["At concurrency 32", "At concurrency 320"]
    assert (code, len(found["reasons"])) == (1, 1)


def test_ttft_and_tpot_are_held_only_against_requests_that_began_alike(compared):
    def in_step(ttft, tpot):
        times = {"ttft": ttft, "tpot": tpot}
        return vllm_result(
            **{f"{name}_{kind}_ms": times[kind] for name in ("mean", "median") for kind in times}
        )

    same_latency = in_step(100 + 249 * 3, 15 - 3)
    code, found = compared(result(), same_latency, "--max-regression", 10)
    assert (code, found["sections"][0]["figures"]["latencyMeanMs"]["changePercent"]) == (0, 0)
    assert "--concurrency 32 --requests 320" in found["warnings"][0]
    assert compared(same_latency, result(), "--max-regression", 10)[0] == 0
    assert compared(result(), in_step(100 + 249 * 3, 15), "--max-regression", 10)[0] == 1
    assert compared(result(stage(fromIdle=True)), same_latency, "--max-regression", 10)[0] == 1


def test_an_upgrade_does_not_fail_against_a_baseline_that_was_partly_in_step(compared):
    baseline, now = stage(ttft=100 + 249 * 3, tpot=15 - 3), result(stage(staggered=True))
    code, found = compared(result(baseline), now, "--max-regression", 10)
    assert (code, "A is from an earlier release" in found["warnings"][0]) == (0, True)
    assert compared(result(baseline | {"staggered": True}), now, "--max-regression", 10)[0] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([b""], "not the result"),
        ([b"[1]"], "not the result"),
        ([b'{"stages": ['], "cut short"),
        ([json.dumps(vllm_result()).encode() + b'\n{"date": '], "line 2"),
        (["absent.json"], "cannot read"),
        ([result(format=2)], "upgrade"),
        ([vllm_result(output_throughput=math.nan)], "output_throughput"),
        ([{"model_id": "embedder", "num_prompts": 1}], "generates text"),
        ([(json.dumps(vllm_result()) + json.dumps(vllm_result(model_id="x"))).encode()], "one model"),
        ([result(), "--max-regression", "nan"], "percentage"),
        ([result(), "--gpus", 0, 1], "above 0"),
    ],
)
def test_bad_input(plimsoll, arguments, message):
    code, out, error = plimsoll("compare", result(), *arguments)
    assert (code, out) == (2, "")
    assert message in error
