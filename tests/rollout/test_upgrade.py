"""A new estimate restarts no model. The first release wrote released_workloads.json: never edit it."""

import json
from copy import deepcopy
from pathlib import Path

import pytest

from plimsoll.api.kinds import DEPLOYMENT
from tests.rollout.world import World

RELEASED = json.loads(Path(__file__).with_name("released_workloads.json").read_text())
SETTINGS = ("tensorParallel", "maxContext", "maxNumSeqs", "maxNumBatchedTokens", "gpuMemoryUtilization")


def settings(plan):
    return {name: plan[name] for name in SETTINGS}


def recorded(workload):
    return settings(json.loads(workload["metadata"]["annotations"]["plimsoll.dev/plan"]))


def left_by_the_release(case):
    world = World(h100=1).apply(RELEASED[case]["resource"])
    workload = deepcopy(RELEASED[case]["workload"])
    workload["metadata"]["ownerReferences"][0]["uid"] = world.resource("chat")["metadata"]["uid"]
    world.kubernetes.put(DEPLOYMENT, workload)
    while actions := world.kubernetes.actions():
        actions[0]()
    world.restart()
    return world


@pytest.mark.parametrize("case", RELEASED)
def test_a_released_plan_keeps_its_pods_and_settings_though_a_fresh_one_differs(case):
    old = RELEASED[case]["workload"]
    fresh = World(h100=1).apply(RELEASED[case]["resource"]).settle()
    assert settings(fresh.resource("chat")["status"]["plan"]) != recorded(old)

    world = left_by_the_release(case)
    pods = world.serving("chat")
    world.settle(24 * 3600)
    (workload,) = world.workloads("chat")
    plan = world.resource("chat")["status"]["plan"]
    assert world.serving("chat") == pods != set()
    assert workload["spec"]["template"] == old["spec"]["template"]
    assert settings(plan) == recorded(workload) == recorded(old)
    assert "To make it fit" not in plan["reason"]


def test_what_the_new_estimate_thinks_is_only_said():
    cheaper, doubted = (
        left_by_the_release(case).settle().resource("chat")["status"]
        for case in ("now-cheaper", "now-doubted")
    )
    assert "CheaperPlan" in [each["reason"] for each in cheaper["advice"]]
    assert "this layout is predicted to fail" in doubted["plan"]["warnings"][0]
    assert doubted["conditions"][0]["status"] == "True"
