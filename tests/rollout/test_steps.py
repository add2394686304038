"""Rollouts and moves where the order of events matters."""

import pytest

from plimsoll.api.kinds import NODE, POD
from tests.manifests import gpu_pod, infd
from tests.placement_oracle import gpus, serves
from tests.rollout.kubernetes_model import BROKEN
from tests.rollout.world import World

EDITED = {"env": [{"name": "SETTING", "value": "new"}]}


def fewest_serving(world, measure=lambda pod: 1):
    totals = []
    while world.step():
        totals.append(sum(measure(pod) for pod in world.pods("chat") if serves(pod)))
    assert not world.faults()
    return min(totals)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("nodes", "fewest"), [(2, 4), (1, 3)], ids=["spare GPUs", "full"])
def test_an_edit_takes_at_most_one_replica_down_and_none_with_spare_gpus(nodes, fewest, seed):
    world = World(seed, h100=nodes)
    world.apply(infd("chat", tp=2, replicas=4))
    world.settle().apply(infd("chat", tp=2, replicas=4, engine=EDITED))
    assert fewest_serving(world) == fewest


@pytest.mark.parametrize("seed", range(3))
def test_competing_shapes_trade_one_node_at_a_time(seed):
    world = World(seed, h100=3)
    world.apply(infd("chat", tp=4, replicas=6))
    world.settle().apply(infd("chat", tp=8, replicas=3))
    assert fewest_serving(world, gpus) == 16


def test_a_move_is_not_blocked_by_the_pod_of_a_broken_edit():
    world = World(h100=1)
    world.apply(infd("chat", tp=2, replicas=1))
    world.settle().apply(infd("chat", tp=2, replicas=1, engine={"env": [BROKEN]}))
    world.settle().apply(infd("chat", tp=8, replicas=1, rollout={"allowDowntime": True}))
    assert not world.settle().faults()
    assert ("chat", "Downtime") in world.events


def test_each_pod_template_is_a_workload_and_a_move_lists_both_groups():
    world = World(h100=1, h200=1)
    world.apply(infd("chat", tp=2, replicas=3, pools=["h100"]))
    (first,) = world.settle().workloads("chat")
    world.apply(infd("chat", tp=2, replicas=3, pools=["h100"], engine=EDITED)).reconcile(("default", "chat"))
    assert [each["spec"]["replicas"] for each in world.workloads("chat")] == [3, 1]
    assert len(world.resource("chat")["status"]["plan"]["groups"]) == 1
    assert first not in world.settle().workloads("chat")

    world.apply(infd("chat", tp=4, replicas=2, pools=["h200"], engine=EDITED)).reconcile(("default", "chat"))
    plan = world.resource("chat")["status"]["plan"]
    groups = [(each["pool"], each["replicas"], each.get("outgoing")) for each in plan["groups"]]
    assert groups == [("h200", 2, None), ("h100", 3, True)]
    assert (plan["pool"], plan["tensorParallel"], plan["replicas"]) == ("h100", 2, 5)
    assert plan["cost"]["perHour"] == pytest.approx(8 * 2.5 + 6 * 2.1)
    assert len(world.settle().resource("chat")["status"]["plan"]["groups"]) == 1


def test_an_edit_that_is_taken_back_in_time_restarts_nothing():
    world = World(h100=1)
    world.apply(infd("chat", tp=8, replicas=1))
    before = world.settle().serving("chat")
    world.apply(infd("chat", tp=8, replicas=1, engine=EDITED)).settle()
    world.apply(infd("chat", tp=8, replicas=1)).settle()
    assert (world.serving("chat"), len(world.pods("chat")), world.faults()) == (before, 1, [])


def test_a_move_that_loses_its_spare_gpus_takes_the_old_shapes_instead():
    world = World(h100=1)
    world.apply(infd("chat", tp=4, replicas=2))
    spare = world.settle().kubernetes.add_node("h100")
    world.apply(infd("chat", tp=8, replicas=1, rollout={"allowDowntime": True}))
    world.reconcile(("default", "chat"))
    world.kubernetes.put(POD, gpu_pod("quicker", 8, nodeName=spare))
    assert not world.settle().faults()


@pytest.mark.parametrize("seed", range(6))
def test_scaling_to_one_during_a_one_at_a_time_rollout_causes_no_outage(seed):
    world = World(seed, h100=1)
    world.apply(infd("chat", tp=4, replicas=2))
    world.settle().apply(infd("chat", tp=4, replicas=2, engine=EDITED))
    world.reconcile(("default", "chat"))
    world.apply(infd("chat", tp=4, replicas=1, engine=EDITED))
    world.reconcile(("default", "chat"))
    assert fewest_serving(world) == 1


def test_a_cordon_restarts_nothing_that_an_eviction_could_take():
    world = World(h100=1, h200=1)
    world.apply(infd("chat", tp=4, replicas=2))
    writes, node = world.settle().writes, world.kubernetes.all(NODE)[0]
    world.kubernetes.put(NODE, node | {"spec": node["spec"] | {"unschedulable": True}})
    assert world.settle(10_000).state("chat") == ("Serving", "h100")
    assert world.writes == writes
