"""Every remedy that a refusal offers is typed in as printed, and must then work."""

import re
from copy import deepcopy
from dataclasses import replace

import pytest

from plimsoll.messages.refusal import refusal
from plimsoll.planning.choice import decide
from tests.planning.scenes import (
    DEEPSEEK,
    LLAMA_8B,
    LLAMA_70B,
    deployment,
    fleet,
    node,
    outcome,
    plans,
    pool,
    request,
)

DRIVER = "nvidia.com/cuda.driver-version.major"
BOTH = [pool("h100"), pool("h200")]
ONE_NODE = "placement: {pipelineParallel: 1}"
ONE_L4 = [pool("l4", "gpusPerNode: 1")]


def typed_in(remedy, objects):
    objects = deepcopy(objects)
    spec = objects[0]["spec"]
    if match := re.match(r"remove (--\S+) from engine.args", remedy):
        spec["engine"]["args"] = [arg for arg in spec["engine"]["args"] if not arg.startswith(match[1])]
    elif match := re.match(r"remove (\w+)\.(\w+)", remedy):
        del spec[match[1]][match[2]]
    elif match := re.match(r"add a pool with (\d+) × (\S+) on a node", remedy):
        objects.append(pool("new", f"gpu: {match[2]}, gpusPerNode: {match[1]}, nodeSelector: {{pool: new}}"))
        if "name it in placement.pools" in remedy:
            spec["placement"]["pools"].append("new")
    elif match := re.match(r"upgrade the NVIDIA driver in pool \S+ to (\d+)", remedy):
        objects[1]["metadata"]["labels"][DRIVER] = match[1]
    elif match := re.match(r"make room for 1 replica of (\d+) × (\S+)", remedy):
        objects.append(node("new", match[2], int(match[1])))
    else:
        for group, field, value in re.findall(r"(\w+)\.(\w+) to (\w+)", remedy):
            spec.setdefault(group, {})[field] = True if value == "true" else value
    return objects


@pytest.mark.parametrize(
    ("model", "fields", "others", "expected"),
    [
        (LLAMA_70B, "placement: {tensorParallel: 1}", BOTH, "remove placement.tensorParallel"),
        (LLAMA_70B, "placement: {tensorParallel: 3}", BOTH, "remove placement.tensorParallel"),
        (LLAMA_70B, "placement: {pools: [h10]}", BOTH, "remove placement.pools"),
        (LLAMA_8B, "placement: {gpus: [L40S]}", BOTH, "add a pool with 1 × L40S"),
        (
            DEEPSEEK,
            "placement: {pools: [h100], pipelineParallel: 1}",
            [pool("h100")],
            "and name it in placement.pools",
        ),
        (DEEPSEEK, ONE_NODE, [pool("h100")], "add a pool with 8 × H200-SXM"),
        (DEEPSEEK, ONE_NODE, [pool("h100")], "remove placement.pipelineParallel"),
        (LLAMA_8B, "", [pool("h100", "spot: true")], "set placement.allowSpot to true"),
        (LLAMA_70B, "slo: {tpot: 2ms}", BOTH, "loosen slo.tpot"),
        (LLAMA_70B, "slo: {tpot: 2ms, ttft: 5ms}", BOTH, "ms and slo.tpot to"),
        (LLAMA_70B, "slo: {latency: 0.001ms}, traffic: {requestsPerSecond: 15}", BOTH, "loosen slo.latency"),
        (
            LLAMA_8B,
            "slo: {ttft: 10ms, percentile: 99}, traffic: {requestsPerSecond: 9}",
            [pool("l40s")],
            "slo.ttft",
        ),
        (LLAMA_8B, f"model: {{maxContext: 40000}}, {ONE_NODE}", ONE_L4, "set model.maxContext to"),
        (LLAMA_8B, f"model: {{maxContext: 40000}}, {ONE_NODE}", ONE_L4, "set precision.kvCache to fp8"),
        ("meta-llama/Llama-3.1-405B", ONE_NODE, [pool("h100")], "set precision.weights to fp8"),
        (
            LLAMA_8B,
            "engine: {args: [--gpu-memory-utilization=0.01]}",
            BOTH,
            "remove --gpu-memory-utilization",
        ),
        (LLAMA_8B, "engine: {args: [--max-num-seqs=30000]}", [pool("h100")], "remove --max-num-seqs"),
        (LLAMA_8B, "", [node("old", "H200-SXM", labels={DRIVER: "535"})], "upgrade the NVIDIA driver"),
        (LLAMA_70B, "", [pool("h200", "maxNodes: 0")], "make room for 1 replica of 2 × H200-SXM"),
    ],
)
def test_every_remedy_works_as_printed(model, fields, others, expected):
    objects = [deployment(model, fields), *others]
    refused = plans(*objects).deployments[0].outcome
    assert refused.plan is None
    remedies = refused.state.notice.message.partition("It would work if you ")[2]
    assert expected in remedies
    for remedy in remedies.removesuffix(".").split(", or "):
        (planned,) = plans(*typed_in(remedy, objects)).deployments
        assert planned.is_placed, remedy
        plan = planned.outcome.plan
        assert plan.warnings == [], remedy
        if promised := re.search(r"\((\d+ replica.*), (\$\S+/h)\)$", remedy):
            assert plan.reason.startswith(f"{promised[1]} at {promised[2]}")


def test_a_looser_target_is_not_one_that_takes_a_replica_for_each_request():
    message = outcome(LLAMA_70B, "slo: {tpot: 2ms, ttft: 5ms}").state.notice.message
    assert "(1 replica of" in message


def test_a_model_that_fits_nowhere_says_so():
    notice = outcome(
        "moonshotai/Kimi-K2-Instruct", "placement: {gpus: [L4]}", pool("l4", "gpusPerNode: 4")
    ).state.notice
    assert notice.reason == "DoesNotFit"
    assert "The closest option is TP 4 × PP 8 on 8 nodes of L4" in notice.message
    assert "We found no single change that fixes it: it needs a smaller" in notice.message


def test_no_pool_at_all():
    assert outcome(LLAMA_8B, "", node("cpu", gpus=0)).state.notice.reason == "NoPool"


def test_a_disk_too_small_for_the_download_points_to_the_cache():
    small = node("eks", "H200-SXM")
    small["status"]["allocatable"]["ephemeral-storage"] = "80Gi"
    assert "with model.cache or model.source" in outcome(LLAMA_70B, "", small).state.notice.message
    assert outcome(LLAMA_70B, "model: {cache: {claimName: models}}", small).plan
    small["status"]["allocatable"]["cpu"] = "1"
    assert "model.cache" not in outcome(LLAMA_70B, "", small).state.notice.message


@pytest.mark.parametrize(
    ("fields", "valid", "reason", "is_named"),
    [
        ("", False, "NoPool", True),
        ("placement: {pools: [typo]}", True, "NoPool", True),
        ("placement: {tensorParallel: 3}", True, "IllegalLayout", True),
        ("placement: {tensorParallel: 3, pools: [h100]}", True, "IllegalLayout", False),
    ],
)
def test_an_invalid_pool_is_named_where_it_might_have_served(fields, valid, reason, is_named):
    cluster = replace(fleet(), invalid_pools=["typo"], pools=fleet().pools if valid else [])
    refused = refusal(decide(request(LLAMA_8B, fields), cluster))
    assert (refused.reason, "kubectl describe gpupool typo" in refused.message) == (reason, is_named)
    assert "there is no GPUPool" not in refused.message
