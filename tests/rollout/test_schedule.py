"""A schedule in the operator, on the model of Kubernetes, and in `plan`."""

import json

import pytest
import yaml

from plimsoll.api.kinds import INFERENCE_DEPLOYMENT
from plimsoll.rollout.scaling.starts import recent_starts, start_seconds
from plimsoll.workload.observed import EnginePod
from tests.command import plimsoll
from tests.manifests import infd
from tests.rollout.world import World

HOUR = 3600
UNTIL_THREE = 4400  # the world begins at 01:46:40 UTC


def chat(replicas=4, cron="0 3 * * *", **scaling):
    schedule = [{"cron": cron, "timeZone": "UTC", "minReplicas": replicas}]
    return infd("chat", tp=1, scaling={"schedule": schedule, **scaling})


def status(world):
    return world.resource("chat")["status"]


def condition(world, kind):
    return next((each for each in status(world)["conditions"] if each["type"] == kind), None)


def has_measured(world, seconds):
    starts = [{"pod": "old", "readyAt": "2001-01-01T00:00:00Z", "seconds": seconds}]
    body = world.resource("chat")
    world.kubernetes.put(INFERENCE_DEPLOYMENT, body | {"status": body["status"] | {"recentStarts": starts}})
    return world.settle()


@pytest.mark.parametrize("mode", ["Planned", "Headroom"])
def test_replicas_start_early_and_go_again_with_no_restart(mode):
    world = World(h100=1)
    world.observed["chat"] = 1
    first = has_measured(world.apply(chat(mode=mode)).settle(), 240).serving("chat")
    assert status(world)["plan"]["schedule"]["nextAt"] == "2001-09-09T03:00:00Z"
    assert world.settle(UNTIL_THREE - 301).serving("chat") == first
    raised = world.settle(1).serving("chat")
    assert (len(raised), first < raised) == (4, True)
    assert "scaling.schedule sets the replica count" in status(world)["plan"]["reason"]

    writes = world.writes
    has_measured(world, 10).restart()
    assert (world.settle(20 * HOUR).serving("chat"), world.writes) == (raised, writes)
    assert world.settle(2 * HOUR).serving("chat") < raised
    assert (len(world.serving("chat")), world.rules.broken) == (1, [])


def test_a_bad_entry_leaves_the_last_good_schedule_running():
    world = World(h100=1).apply(chat()).settle().apply(chat(8, "0 25 * * *")).settle()
    assert len(world.settle(2 * HOUR).serving("chat")) == 4
    assert "spec.scaling.schedule[0].cron" in condition(world, "Stalled")["message"]
    assert len(world.settle(22 * HOUR).serving("chat")) == 1


@pytest.mark.parametrize(
    ("bound", "count", "reason"), [({"maxReplicas": 3}, 3, "MaxReplicas"), ({}, 32, "GPUCeiling")]
)
def test_it_stays_within_the_ceilings(bound, count, reason):
    world = World(h100=5).apply(chat(600, **bound)).settle()
    assert "scaling.schedule" in status(world)["plan"]["warnings"][0]
    assert not condition(world, "ScalingLimited")
    assert len(world.settle(2 * HOUR).serving("chat")) == count
    assert (condition(world, "ScalingLimited")["reason"], condition(world, "Stalled")) == (reason, None)


def test_it_overflows_to_another_pool_and_comes_back():
    world = World(h100=1, h200=1).apply(chat(10)).settle(2 * HOUR)
    assert (len(world.serving("chat")), status(world)["plan"]["schedule"]["minReplicas"]) == (10, 10)
    assert len(world.settle(22 * HOUR).serving("chat")) == 1


def test_a_stated_count_wins_with_a_warning():
    manifest = chat(cron="* * * * *")
    manifest["spec"]["replicas"] = 2
    world = World(h100=1).apply(manifest).settle()
    assert len(world.serving("chat")) == 2
    assert "scaling.schedule is ignored" in status(world)["plan"]["warnings"][0]


def test_files_are_planned_for_the_highest_count(tmp_path):
    (path := tmp_path / "chat.yaml").write_text(yaml.safe_dump(chat(cron="0 3 29 2 *")))
    assert '"0 3 29 2 *" (UTC) until midnight' in " ".join(plimsoll("plan", "-f", path)[1].split())
    (planned,) = json.loads(plimsoll("plan", "-f", path, "-o", "json")[1])["deployments"]
    assert planned["plan"]["replicas"] == 4


def test_the_start_time_outlives_its_pods_and_passes_over_mishaps():
    def pod(name, waited, loaded):
        times = {"created_at": 1, "scheduled_at": 1 + waited, "ready_at": 1 + waited + loaded}
        return EnginePod(name, name, "", "", ready=True, **times)

    def after(stored, *pods):
        return {"recentStarts": [each.to_object() for each in recent_starts(stored, pods)]}

    stored = after(
        {}, pod("warm", 0, 60), pod("cold", 200, 100), pod("no-room", 9000, 60), pod("blip", 0, 9000)
    )
    assert [each["seconds"] for each in stored["recentStarts"]] == [60, 300, 960]
    assert (start_seconds(stored), after(stored, pod("warm", 0, 2000))) == (300, stored)
    assert len(after(stored, *(pod(str(n), 0, n) for n in range(20)))["recentStarts"]) == 8
