"""`plimsoll profile`, as a user runs it."""

import json

import pytest
import yaml

from tests.bench import stored_runs
from tests.bench.stored_runs import H100, MODEL, result, stage, vllm_result

plimsoll = stored_runs.plimsoll
ON_H100 = ("--gpu", "h100", "--tp", 1)


@pytest.fixture
def made(plimsoll):
    def make(*arguments):
        code, out, notes = plimsoll("profile", *arguments)
        assert code == 0, notes
        return yaml.safe_load(out)["spec"], notes

    return make


def test_a_verified_result_needs_no_options(plimsoll):
    seen = H100 | {"vllmVersion": "0.35.0rc2.dev5+cu129", "driverVersion": "580.105.08"}
    code, out, notes = plimsoll("profile", result(stage(meanInputTokens=1012.4), environment=seen))
    assert code == 0
    assert "times as long as estimated" in notes
    assert yaml.safe_load(out) == {
        "apiVersion": "plimsoll.dev/v1alpha1",
        "kind": "PerformanceProfile",
        "metadata": {"name": "llama-3-1-8b-instruct-h100-sxm-tp1"},
        "spec": {
            "model": MODEL,
            "gpu": "H100-SXM",
            "tensorParallel": 1,
            "pipelineParallel": 1,
            "kvCache": "native",
            "vllmVersion": "0.35.0",
            "driverVersion": "580.105.08",
            "hardwareVerified": True,
            "measuredAt": "2026-01-31T12:00:00Z",
            "stages": [
                {
                    "concurrency": 32,
                    "requests": [{"inputTokens": 1012, "outputTokens": 250}],
                    "outputTokensPerSecond": 2000,
                    "ttftMeanMs": 98,
                    "tpotMeanMs": 15,
                }
            ],
        },
    }


def test_the_profile_of_a_slow_h100_moves_the_plan_to_h200(plimsoll):
    deployment = {
        "apiVersion": "plimsoll.dev/v1alpha1",
        "kind": "InferenceDeployment",
        "metadata": {"name": "chat"},
        "spec": {
            "model": {"id": MODEL},
            "traffic": {"requestsPerSecond": 10},
            "placement": {"tensorParallel": 1},
        },
    }

    def planned(*files):
        _, out, _ = plimsoll("plan", "-f", deployment, *files, "-o", "json")
        return json.loads(out)["deployments"][0]["plan"]["gpu"]

    _, profile, _ = plimsoll("profile", result(stage(1300, tpot=24, ttft=160)))
    assert (planned(), planned("-f", profile.encode())) == ("H100-SXM", "H200-SXM")


def test_a_version_that_is_no_release_counts_as_unknown(made):
    spec, notes = made(result(environment=H100 | {"vllmVersion": "dev"}))
    assert "vllmVersion" not in spec
    assert "--vllm-version" in notes


def test_a_limit_other_than_the_gpu_is_pointed_out(made):
    assert "--engine-arg" in made(result(stage(evidence={"bottleneck": "max_num_seqs"})))[1]
    assert "--engine-arg" not in made(result(stage(evidence={"bottleneck": "compute"})))[1]


def test_the_load_of_several_replicas_is_shared_out(made):
    loads = stage(8000, concurrency=128), stage(4000, concurrency=None, offeredRequestsPerSecond=16)
    spec, _ = made(result(*loads), "--replicas", 4)
    closed, poisson = spec["stages"]
    assert (closed["concurrency"], closed["outputTokensPerSecond"], closed["tpotMeanMs"]) == (32, 2000, 15)
    assert (poisson["requestsPerSecond"], poisson["outputTokensPerSecond"]) == (4, 1000)


def test_a_mix_keeps_its_shape_at_the_lengths_that_the_server_counted(made):
    mix = [
        {"weight": 9, "inputTokens": 500, "outputTokens": 250, "spreadPercent": 50},
        {"weight": 1, "inputTokens": 5500, "outputTokens": 250},
    ]
    spec, _ = made(result(stage(meanInputTokens=1100), mix=mix))
    assert spec["stages"][0]["requests"] == [mix[0] | {"inputTokens": 550}, mix[1] | {"inputTokens": 6050}]


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ({"errors": {"timeout": 20}}, "errors"),
        ({"clientLimited": True}, "client was the limit"),
        ({"outputTokensPerSecond": None}, "count its tokens"),
        ({"requests": 2}, "fewer than"),
        ({"evidence": {"otherTraffic": True}}, "other traffic"),
        ({"evidence": {"counters": {"prefixCacheHitPercent": 80}}}, "prefix cache"),
    ],
)
def test_stages_that_cannot_be_trusted_are_left_out_aloud(made, plimsoll, flaw, reason):
    flawed = stage(concurrency=64, **flaw)
    spec, notes = made(result(stage(), flawed))
    assert [each["concurrency"] for each in spec["stages"]] == [32]
    assert "at concurrency 64" in notes
    assert reason in notes
    code, out, error = plimsoll("profile", result(flawed))
    assert (code, out) == (2, "")
    assert reason in error


@pytest.mark.parametrize(
    ("fields", "load"),
    [
        ({}, {"concurrency": 32}),
        ({"max_concurrency": None, "request_rate": float("inf")}, {"concurrency": 320}),
        ({"max_concurrency": None, "request_rate": 8.0}, {"requestsPerSecond": 8}),
        ({"max_concurrency": 200, "request_rate": 8.0}, {"requestsPerSecond": 8}),
        ({"request_rate": 100.0}, {"concurrency": 32}),
    ],
)
def test_vllms_json_becomes_a_profile(made, fields, load):
    spec, notes = made(vllm_result(**fields), *ON_H100)
    assert spec["stages"][0].items() >= (load | {"requestCount": 320}).items()
    assert not spec["hardwareVerified"]
    assert "--vllm-version" in notes
    assert "--seed" in notes


@pytest.mark.parametrize(
    ("stored", "in_step"),
    [
        (vllm_result(), True),
        (result(stage(fromIdle=True)), True),
        (vllm_result(total_output_tokens=80_123), False),
        (vllm_result(max_concurrency=None, request_rate=8.0), False),
        (vllm_result(66, max_concurrency=1), False),
    ],
)
def test_requests_that_stayed_in_step_correct_only_the_throughput(made, stored, in_step):
    spec, notes = made(stored, *ON_H100)
    times = {"ttftMeanMs", "tpotMeanMs"} & spec["stages"][0].keys()
    assert (len(times), "only the throughput" in notes) == (0 if in_step else 2, in_step)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([vllm_result()], "give --gpu and --tp"),
        ([result(environment=H100 | {"gpus": 8})], "give --tp"),
        ([result(environment=H100 | {"replicas": 2})], "give --replicas"),
        ([result(environment=H100 | {"gpus": 8}), "--tp", 2], "recorded 8 GPUs"),
        ([result(), "--gpu", "h200"], "recorded H100-SXM"),
        ([result(), "--vllm-version", "0.19.0"], "recorded 0.35.0"),
        ([result(), result(environment=H100 | {"gpu": "H200-SXM"})], "a profile of each"),
        ([result(), "--vllm-version", "latest"], "not a release"),
        ([result(), "--name", "Not_A_Name"], "--name"),
        ([result(stage(60_000, tpot=0.5))], "physical limit"),
        ([result(model="meta-llama/Llama-3.3-70B-Instruct")], "cannot have run"),
        ([result(model="/models/private")], "--model"),
        ([vllm_result(completed=300), *ON_H100], "20 of its 320"),
        ([vllm_result(ramp_up_strategy="linear"), *ON_H100], "rising rate"),
        ([vllm_result(max_concurrency=None, max_concurrent_requests=9), *ON_H100], "never reached"),
        ([vllm_result(request_rate=8.0, max_concurrency=44), *ON_H100], "held back"),
    ],
)
def test_refusals_name_the_cause(plimsoll, arguments, message):
    code, out, error = plimsoll("profile", *arguments)
    assert (code, out) == (2, "")
    assert message in error


def test_a_slices_profile_is_held_to_the_slices_own_limit(plimsoll, made):
    sliced = H100 | {"gpu": "H100-SXM-MIG-3g.40gb"}
    spec, notes = made(result(stage(outputTokensPerSecond=900), environment=sliced))
    assert (spec["gpu"], "times as long" in notes) == ("H100-SXM-MIG-3g.40gb", True)
    made(result(stage(outputTokensPerSecond=3200), environment=H100))
    code, _, error = plimsoll("profile", result(stage(outputTokensPerSecond=3200), environment=sliced))
    assert (code, "physical limit" in error) == (2, True)


def test_the_nodes_of_a_group_follow_from_the_gpus_on_the_leaders(plimsoll, made):
    def run():
        return result(stage(), environment=H100 | {"gpus": 8})

    spec, notes = made(run(), "--tp", 4, "--pp", 4)
    assert (spec["nodes"], "one of the 2 nodes" in notes) == (2, True)
    assert "nodes" not in made(run(), "--tp", 4, "--pp", 2)[0]
    for nodes, words in ((4, "recorded 8 GPUs"), (3, "cannot share")):
        code, _, error = plimsoll("profile", run(), "--tp", 8, "--pp", 2, "--nodes", nodes)
        assert (code, words in error) == (2, True)


def test_engines_that_share_experts_are_one_replica(made):
    run = result(stage(outputTokensPerSecond=4000), environment=H100 | {"gpus": 8})
    flags = ("--engine-arg=-dp=2", "--engine-arg=-ep")
    spec, _ = made(run, "--model", "Qwen/Qwen3-30B-A3B", "--tp", 4, *flags)
    assert (spec["tensorParallel"], spec["stages"][0]["outputTokensPerSecond"]) == (4, 4000)


def test_a_page_is_read_like_the_result_that_it_carries(plimsoll):
    stored = result(stage(), environment=H100)
    page = plimsoll("report", stored, "-o", "html").out
    assert plimsoll("profile", page.encode())[:2] == (0, plimsoll("profile", stored).out)


def test_a_result_far_from_the_estimate_is_printed_with_a_note_that_it_is_not_used(made):
    assert "plans will not use this profile" in made(result(stage(200, tpot=150, ttft=1000)))[1]


@pytest.mark.parametrize("written", ["15", "15 ms", "15,0", "", "n/a", [15], -15])
@pytest.mark.parametrize("tool", ["ours", "vllm"])
def test_a_latency_written_as_text_is_read_or_refused_and_never_dropped(plimsoll, tool, written):
    if tool == "vllm":
        stored = vllm_result(max_concurrency=None, request_rate=8.0, mean_tpot_ms=written)
    else:
        stored = result(stage(tpotMs=stage()["tpotMs"] | {"mean": written}))
    code, out, error = plimsoll("profile", stored, *ON_H100)
    if code == 0:
        assert (written, yaml.safe_load(out)["spec"]["stages"][0]["tpotMeanMs"]) == ("15", 15)
    else:
        assert (code, "tpot" in error) == (2, True)
