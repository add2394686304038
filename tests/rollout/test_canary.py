"""Canaries and maxSurge, under simulated traffic on the model of Kubernetes."""

from collections import Counter

import pytest

from plimsoll.api.kinds import POD
from plimsoll.api.names import PROMOTE_ANNOTATION, WITHDRAW_ANNOTATION
from tests.manifests import infd
from tests.rollout.live_world import LiveWorld
from tests.rollout.world import World

NEW = {"env": [{"name": "SETTING", "value": "new"}]}


def chat(replicas=4, tp=1, annotations=None, canary=None, **spec):
    rollout = {"canary": {"percent": 30, "duration": "3m"} | (canary or {})}
    manifest = infd(
        "chat", tp=tp, replicas=replicas, traffic={"requestsPerSecond": 20}, rollout=rollout, **spec
    )
    manifest["metadata"]["annotations"] = annotations or {}
    return manifest


class Trial(LiveWorld):
    def __init__(self, replicas=4, nodes=2, **first):
        super().__init__(load_seconds=60, h100=nodes)
        self.old = self.apply(chat(replicas, **first)).run(1).serving("chat")

    def split(self):
        """Old pods that serve, and others."""
        return len(self.serving("chat") & self.old), len(self.serving("chat") - self.old)

    def reasons(self):
        return [reason for _, reason in self.events]


@pytest.mark.parametrize(("replicas", "tp", "canaries"), [(4, 1, 2), (1, 1, 1), (4, 2, 2)])
def test_a_sound_change_takes_its_share_and_is_promoted(replicas, tp, canaries):
    world = Trial(replicas).apply(chat(replicas, tp, engine=NEW)).run(3)
    assert (world.split(), world.state("chat")[0]) == ((replicas, canaries), "Canary")
    world.run(10)
    assert (world.split(), world.state("chat")[0]) == ((0, replicas), "Serving")
    assert [Counter(world.reasons())[each] for each in ("Canary", "Promoted")] == [1, 1]
    assert world.rules.broken == []


@pytest.mark.parametrize(
    ("knob", "good", "bad", "words"),
    [
        ("time_factor", 1.0, 1.5, "times the old pods' at a similar load"),
        ("error_share", 0.0, 0.1, "it failed 9.1%"),
    ],
)
def test_a_worse_one_is_withdrawn_and_no_old_pod_has_stopped(knob, good, bad, words):
    world = Trial()
    setattr(world, knob, lambda number: bad if number >= 4 else good)
    world.apply(chat(engine=NEW)).run(8)
    world.restart()
    world.run(2)
    assert (world.split(), len(world.workloads("chat")), world.state("chat")[0]) == (
        (4, 0),
        1,
        "CanaryFailed",
    )
    assert words in world.condition("Ready")["message"]
    assert "learntSpeeds" not in world.status() or world.status()["learntSpeeds"][0]["timeFactor"] < 1.1


def test_trouble_that_both_sides_have_fails_nothing():
    world = Trial()
    world.time_factor, world.error_share = lambda _: 1.5, lambda _: 0.1
    assert world.apply(chat(engine=NEW)).run(13).split() == (0, 4)


def test_by_hand_only_a_new_value_of_the_annotation_counts_and_the_old_pods_scale_meanwhile():
    manual = {"canary": {"promotion": "Manual"}, "engine": NEW}
    stale = {PROMOTE_ANNOTATION: "1", WITHDRAW_ANNOTATION: "1"}
    world = Trial(annotations=stale).apply(chat(annotations=stale, **manual)).run(8)
    assert (world.split(), world.state("chat")[0]) == ((4, 2), "AwaitingPromotion")
    world.apply(chat(5, annotations=stale, **manual)).run(2)
    assert sorted(each["spec"]["replicas"] for each in world.workloads("chat")) == [2, 5]
    world.apply(chat(5, annotations=stale | {PROMOTE_ANNOTATION: "2"}, **manual)).run(5)
    assert (world.split(), world.state("chat")[0]) == ((0, 5), "Serving")


@pytest.mark.parametrize("how", ["annotation", "revert", "crash"])
def test_in_a_full_pool_it_costs_one_old_replica_which_comes_back(how):
    world = Trial(8, nodes=1).apply(chat(8, engine=NEW)).run(2)
    assert world.split() == (7, 1)
    if how == "crash":
        (name,) = world.serving("chat") - world.old
        pod = world.kubernetes.get(POD, name)
        statuses = [{"name": "vllm", "ready": True, "restartCount": 1, "state": {"running": {}}}]
        world.kubernetes.put(POD, pod | {"status": pod["status"] | {"containerStatuses": statuses}})
    else:
        world.apply(
            chat(8) if how == "revert" else chat(8, annotations={WITHDRAW_ANNOTATION: "1"}, engine=NEW)
        )
    world.run(2)
    reason = {"annotation": "CanaryWithdrawn", "revert": "Serving", "crash": "CanaryFailed"}[how]
    assert (world.split(), len(world.workloads("chat")), world.state("chat")[0]) == ((7, 1), 1, reason)
    assert world.rules.broken == []


def test_a_further_edit_replaces_the_canary():
    world = Trial().apply(chat(engine=NEW)).run(3)
    first = world.serving("chat") - world.old
    world.apply(chat(engine={"env": [{"name": "SETTING", "value": "newer"}]})).run(3)
    assert (world.split(), first & world.serving("chat"), len(world.workloads("chat"))) == ((4, 2), set(), 2)


def test_without_traffic_it_is_never_promoted_and_asks_for_attention():
    world = Trial()
    world.load_factor = 0
    world.apply(chat(engine=NEW)).run(19)
    assert (world.split(), world.state("chat")[0]) == ((4, 2), "CanaryUndecided")


def test_a_drain_of_a_lone_replica_waits_for_no_trial():
    world = Trial(1)
    world.kubernetes.cordon(world.pods("chat")[0]["spec"]["nodeName"], True)
    assert (world.run(2).split(), "Canary" in world.reasons()) == ((0, 1), False)


@pytest.mark.parametrize("surge", [1, 3])
def test_max_surge_bounds_the_extra_replicas(surge):
    world, most = World(h100=2).apply(infd("chat", tp=1, replicas=8)).settle(), 0
    world.apply(infd("chat", tp=1, replicas=8, engine=NEW, rollout={"maxSurge": surge}))
    while world.step():
        most = max(most, sum(each["spec"]["replicas"] for each in world.workloads("chat")))
    assert (most, world.faults()) == (8 + surge, [])
