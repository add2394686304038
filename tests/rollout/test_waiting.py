"""Replicas without a node: what is waited for, for how long, and what happens then."""

import pytest

from plimsoll.api.kinds import NODE, POD
from tests.manifests import gpu_pod, infd
from tests.rollout.world import POLICY, World

WAIT, AVOID = POLICY.node_wait_seconds, POLICY.pool_avoid_seconds


def test_raising_max_nodes_gives_the_autoscaler_its_full_time_after_a_long_shortage():
    world = World(h100=1)
    world.apply(infd("chat", tp=8, replicas=2))
    assert world.settle(2 * WAIT).state("chat") == ("ReplicasMissing", "h100")
    world.set_pool("h100", maxNodes=2)
    assert world.settle(WAIT - 1).state("chat") == ("WaitingForNodes", "h100")
    assert len(world.pods("chat")) == 2


def test_a_pool_that_was_out_of_stock_gets_a_full_wait_again():
    world = World()
    world.set_pool("h100", maxNodes=2)
    world.apply(infd("chat", tp=8))
    assert world.settle(WAIT + 1).state("chat") == ("ReplicasMissing", "h100")
    assert world.settle(AVOID).state("chat") == ("WaitingForNodes", "h100")
    assert len(world.pods("chat")) == 1


@pytest.mark.parametrize("seed", range(4))
def test_room_that_returns_after_a_long_wait_is_not_blamed_on_the_scheduler(seed):
    world = World(seed, h100=2)
    world.apply(infd("chat", tp=8, replicas=2))
    world.settle()
    world.kubernetes.delete(NODE, world.pods("chat")[0]["spec"]["nodeName"])
    world.settle(2 * WAIT).kubernetes.add_node("h100")
    world.reconcile(("default", "chat"))  # before the scheduler has tried the pending pod again
    assert world.settle().state("chat") == ("Serving", "h100")
    assert not world.cache.snapshot(
        world.cache.resources["default", "chat"], POLICY, 0
    ).newest_record.failures


@pytest.mark.parametrize("key", ["node.kubernetes.io/not-ready", "node.cilium.io/agent-not-ready"])
def test_a_new_node_that_still_has_its_start_up_taint_is_waited_for(key):
    world = World(h100=1)
    world.set_pool("h200", maxNodes=1, pricePerGPUHour=0.1)
    world.apply(infd("chat", tp=8))
    assert world.settle().state("chat") == ("WaitingForNodes", "h200")
    world.kubernetes.add_node("h200", taints=[{"key": key, "effect": "NoSchedule"}])
    assert world.settle(60).state("chat") == ("WaitingForNodes", "h200")


def test_a_change_that_is_held_back_does_not_count_against_the_pool():
    world = World(h100=1)
    world.set_pool("h100", maxNodes=1)
    chat = {"tp": 8, "rollout": {"allowDowntime": False}}
    world.apply(infd("chat", **chat))
    world.settle().apply(infd("chat", **chat, engine={"env": [{"name": "A", "value": "b"}]}))
    assert world.settle(3 * WAIT).state("chat") == ("DowntimeForbidden", "h100")
    assert not world.cache.out_of_stock


def test_a_move_whose_target_loses_its_room_turns_back_before_the_old_shape_goes():
    world = World(h100=4, h200=4)
    world.apply(infd("chat", tp=8, replicas=4, pools=["h100"]))
    world.settle().set_pool("h200", pricePerGPUHour=0.1)
    before = world.pods("chat")
    world.apply(infd("chat", tp=8, replicas=4))
    world.reconcile(("default", "chat"))
    for node in world.kubernetes.all(NODE)[5:]:
        name = node["metadata"]["name"]
        world.kubernetes.put(POD, gpu_pod(f"job-{name}", 8, nodeName=name))
    assert world.settle().state("chat") == ("Serving", "h100")
    assert world.pods("chat") == before


def test_a_plan_that_lost_its_only_node_is_not_said_to_be_running():
    world = World(h100=1)
    world.apply(infd("chat"))
    world.settle().kubernetes.delete(NODE, world.pods("chat")[0]["spec"]["nodeName"])
    reason = world.settle().resource("chat")["status"]["plan"]["reason"]
    assert reason.endswith("kept while it waits for room.")


def test_disk_is_requested_only_where_nodes_report_it():
    world = World(h100=1)
    world.apply(infd("before"))
    before = world.settle().pods("before")
    (node,) = world.kubernetes.all(NODE)
    del node["status"]["allocatable"]["ephemeral-storage"]
    world.kubernetes.put(NODE, node)
    world.apply(infd("after"))
    pods = [*world.settle().pods("before"), *world.pods("after")]
    disks = [pod["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"] for pod in pods]
    assert disks == ["26Gi", "0"]
    assert world.pods("before") == before
