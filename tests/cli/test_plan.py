"""`plimsoll plan`, as a user runs it."""

import json

import pytest
import yaml

from tests.command import plimsoll
from tests.planning.scenes import DEEPSEEK, LLAMA_8B, LLAMA_70B, deployment, node, pool

LLAMA_2 = deployment(
    "meta-llama/Llama-2-70b-hf",
    "precision: {weights: fp8}, "
    "traffic: {concurrency: 32, requests: [{inputTokens: 3840, outputTokens: 256}]}",
)


@pytest.fixture
def run(tmp_path):
    def plan(*objects, output="text", arguments=()):
        path = tmp_path / "manifests.yaml"
        path.write_text(yaml.safe_dump_all(objects))
        done = plimsoll("plan", "-f", path, "-o", output, *arguments)
        return done.code, done.out + done.err

    return plan


@pytest.fixture
def planned(run):
    def plan(*objects, code=0):
        exit_code, text = run(*objects, output="json")
        assert exit_code == code
        return json.loads(text)["deployments"]

    return plan


def shape(entry):
    return entry["plan"]["gpu"], entry["plan"]["tensorParallel"], entry["plan"]["replicas"]


def losers(entry):
    return {(each["pool"], each["tensorParallel"]): each for each in entry["alternatives"]}


def test_llama_2_70b_in_fp8_takes_one_h200(planned):
    (entry,) = planned(LLAMA_2)
    assert shape(entry) == ("H200-SXM", 1, 1)
    assert "KV cache" in losers(entry)["h100", 1]["reason"]
    assert losers(entry)["h100", 2]["reason"] == "$4.20/h against $2.50/h"


def test_with_only_h100s_it_takes_one_replica_at_tp2(planned):
    assert shape(planned(LLAMA_2, pool("h100"))[0]) == ("H100-SXM", 2, 1)


def test_llama_8b_at_light_load_takes_one_h100(planned):
    assert shape(planned(deployment(LLAMA_8B))[0]) == ("H100-SXM", 1, 1)


def test_llama_70b_in_bf16_never_takes_one_gpu(planned):
    (entry,) = planned(deployment(LLAMA_70B, "model: {maxContext: 512}, traffic: {concurrency: 1}"))
    assert shape(entry)[1] > 1
    assert {losers(entry)[name, 1]["verdict"] for name in ("h100", "h200")} == {"DoesNotFit"}


def test_deepseek_r1_takes_8_h200s_and_not_8_h100s(planned):
    (entry,) = planned(deployment(DEEPSEEK))
    assert shape(entry) == ("H200-SXM", 8, 1)
    assert losers(entry)["h100", 8]["verdict"] == "DoesNotFit"


@pytest.mark.parametrize(
    ("objects", "code", "cause"),
    [
        ([deployment(DEEPSEEK, "placement: {pipelineParallel: 1}"), pool("h100")], 1, "the weights need"),
        (
            [deployment(LLAMA_8B, "placement: {tensorParallel: 3}")],
            1,
            "does not divide the 32 attention heads",
        ),
        ([deployment("acme/unknown", "model: {configFrom: {name: gone}}")], 2, "ConfigMap gone"),
        ([deployment(LLAMA_8B, "trafic: {concurrency: 3}")], 2, "trafic"),
        ([deployment(LLAMA_8B, "placement: {gpus: [H300]}")], 2, "unknown GPU 'H300'"),
        ([pool("h100")], 2, "no InferenceDeployment"),
    ],
)
def test_what_cannot_be_planned_names_its_cause(run, objects, code, cause):
    exit_code, text = run(*objects)
    assert exit_code == code
    assert cause in " ".join(text.split())


def test_a_refusal_in_json_leaves_the_others_planned(planned):
    big = deployment(DEEPSEEK, "placement: {pipelineParallel: 1}", "big")
    refused, placed = planned(big, deployment(LLAMA_8B), pool("h100"), code=1)
    assert (refused["namespace"], refused["name"], refused["plan"]) == ("default", "big", None)
    assert refused["problem"]["reason"] == "DoesNotFit"
    assert (shape(placed), placed["problem"]) == (("H100-SXM", 1, 1), None)


def test_deployments_share_the_nodes_in_the_files_order(planned):
    wanted = [deployment(LLAMA_70B, "model: {maxContext: 64K}", f"d{index}") for index in range(4)]
    entries = planned(*wanted, node("a", "H100-SXM", 4), node("b", "H200-SXM", 4), code=1)
    assert [shape(each) for each in entries[:3]] == [("H200-SXM", 2, 1)] * 2 + [("H100-SXM", 4, 1)]
    assert entries[3]["problem"]["reason"] == "NoRoom"


def test_a_higher_priority_is_served_first(planned):
    urgent = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "up"},
        "value": 9,
    }
    later = deployment(LLAMA_8B, "podTemplate: {spec: {priorityClassName: up}}", name="later")
    entries = planned(deployment(LLAMA_8B), later, urgent, node("a", "H100-SXM", 1), code=1)
    assert [each["plan"] is not None for each in entries] == [False, True]


def test_missing_replicas_fail_the_command(planned):
    (entry,) = planned(deployment(LLAMA_8B, "replicas: 3"), node("a", "H100-SXM", 2), code=1)
    assert (entry["plan"]["replicas"], entry["plan"]["missingReplicas"]) == (2, 1)


def test_the_total_counts_a_shared_new_node_once(run):
    _, text = run(*(deployment(LLAMA_8B, name=name) for name in "abc"), pool("h100", "maxNodes: 4"))
    assert "3 of 3 placed: $6.30/h, $4,599 a month; $16.80/h with new nodes paid in full" in text


@pytest.mark.parametrize(
    ("others", "assumed"),
    [
        ([], "assuming unlimited h100 and h200 pools at placeholder prices"),
        ([pool("h100")], "Assuming unlimited nodes"),
        ([node("a", "L40S")], "form pools by their labels"),
        ([node("t4", labels={"nvidia.com/gpu.product": "Tesla-T4"})], "that we know: 1 node (t4)"),
    ],
)
def test_assumptions_are_stated(run, others, assumed):
    assert assumed in " ".join(run(deployment(LLAMA_8B), *others)[1].split())


def test_the_report_is_tidy_and_users_text_stays_text(run):
    odd = node("a", "H200-SXM", labels={"karpenter.sh/nodepool": "[bold]x[/]:smile:\x1b[2J" + "y" * 200})
    cheapest = deployment(LLAMA_70B, "precision: {weights: cheapest}", name="n" * 250)
    _, text = run(cheapest, deployment(DEEPSEEK), odd, node("b", "L4"), arguments=["--detail"])
    assert "[bold]x[/]:smile:\\x1b[2J" in text
    assert "\x1b" not in text
    assert all(line == line.rstrip() and len(line) <= 100 for line in text.splitlines())
    assert "fp8/bf16" in text
