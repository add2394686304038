"""`plimsoll plan` and `render`, with ResourceQuotas and LimitRanges among the files."""

import json

import pytest
import yaml

from tests.command import plimsoll
from tests.manifests import LLAMA_2_70B, gpu_pod, infd, limit_range, pool, quota

GPUS = "requests.nvidia.com/gpu"


@pytest.fixture
def saved(tmp_path):
    def save(*objects, name="head"):
        (path := tmp_path / f"{name}.yaml").write_text(yaml.safe_dump_all(objects))
        return path

    return save


def planned(path, *flags):
    done = plimsoll("plan", "-f", path, "-ojson", *flags)
    return {each["name"]: each for each in json.loads(done.out)["deployments"]}


def counts(entries):
    return {name: each["plan"]["replicas"] if each.get("plan") else 0 for name, each in entries.items()}


def test_one_run_books_a_quota_once_and_counts_the_files_pods(saved):
    elsewhere = infd("elsewhere", tp=1, replicas=9)
    elsewhere["metadata"]["namespace"] = "other"
    wanted = [infd(name, tp=1, replicas=3) for name in "abc"]
    entries = planned(saved(quota({GPUS: 6}), gpu_pod("job", 1), *wanted, elsewhere), "-nteam")
    assert counts(entries) == {"a": 3, "b": 2, "c": 0, "elsewhere": 9}
    assert entries["c"]["problem"]["reason"] == "NoRoom"
    assert "to 6, others take 6 and a replica takes 1: raise it to 9" in entries["c"]["problem"]["message"]


def test_a_shape_that_fits_the_quota_beats_a_cheaper_one_that_does_not(saved):
    files = pool("h100", pricePerGPUHour=1), pool("h200", pricePerGPUHour=9), infd("chat", **LLAMA_2_70B)
    assert planned(saved(*files))["chat"]["plan"]["pool"] == "h100"
    plan = planned(saved(*files, quota({GPUS: 1})))["chat"]["plan"]
    assert (plan["pool"], plan["replicas"], plan["missingReplicas"]) == ("h200", 1, 0)


def test_a_scope_takes_in_the_default_priority_class(saved):
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["batch"]}]}
    batch = {"kind": "PriorityClass", "metadata": {"name": "batch"}, "value": 1, "globalDefault": True}
    urgent = infd("urgent", replicas=2, podTemplate={"spec": {"priorityClassName": "high"}})
    files = saved(batch, quota({"pods": 1}, scopeSelector=scope), infd("plain", replicas=2), urgent)
    assert counts(planned(files)) == {"plain": 1, "urgent": 2}


def test_against_a_base_a_full_quota_lets_several_replicas_change_but_not_a_lone_one(saved):
    def files(name, gpus, **spec):
        wanted = infd("three", tp=1, replicas=3, **spec), infd("lone", tp=1, replicas=1, **spec)
        return saved(quota({GPUS: gpus}), *wanted, name=name)

    def actions(head):
        entries = planned(head, "--base", files("base", 4))
        return [entries[name]["change"]["action"] for name in ("three", "lone")]

    edit = {"engine": {"args": ["--seed=1"]}}
    assert actions(files("head", 4, **edit)) == ["Restart", "Blocked"]
    assert actions(files("head", 5, **edit)) == ["Restart", "Restart"]
    assert actions(files("head", 1)) == ["Unchanged", "Unchanged"]


def test_render_gives_the_pod_the_limit_that_a_quota_demands(saved):
    done = plimsoll("render", "-f", saved(quota({"limits.memory": "1Ti"}), infd("chat", tp=1)))
    (workload,) = (each for each in yaml.safe_load_all(done.out) if each["kind"] == "Deployment")
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"] == {"memory": "24Gi", "nvidia.com/gpu": "1"}


def test_what_cannot_safely_be_fitted_is_refused_with_the_cause_and_the_fix(saved):
    problem = planned(saved(limit_range(max={"memory": "8Gi"}), infd("chat", tp=1)))["chat"]["problem"]
    assert (
        "LimitRange bounds has a max of 8Gi memory, and container vllm needs 12Gi: "
        "raise the max, or ask for less in podTemplate"
    ) in problem["message"]


@pytest.mark.parametrize("rule", [quota({"memory": "8GB"}), limit_range(max={"memory": "8GB"})])
def test_a_bad_quantity_is_named_with_its_file(saved, rule):
    done = plimsoll("plan", "-f", saved(rule, infd("chat")))
    assert done.code == 2
    assert "head.yaml" in done.err
    assert "'8GB' is not a Kubernetes quantity" in done.err
