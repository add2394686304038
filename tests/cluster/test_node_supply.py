"""Pools that grow from zero, pools that do not deliver, and nodes that go."""

from tests.cluster.autoscaler import NodeAutoscaler
from tests.cluster.harness import values
from tests.cluster.scenario import (
    event,
    nodes_of,
    pod_uids,
    pools_of,
    ready,
    reconciling,
    stalled,
    status,
    workloads,
)
from tests.manifests import LLAMA_2_70B, infd, pool

# Cheap enough that a whole new node beats two H100s that are there.
CHEAP_H200 = pool("h200", maxNodes=2, pricePerGPUHour=0.25)


def lose_patience(operator, new_operator):
    """A short wait from the start could run out before the test has looked."""
    operator.stop()
    new_operator("--node-wait=1s").start()


def test_a_pool_at_zero_gets_pending_pods_and_a_slow_autoscaler_is_waited_for(cluster, operator):
    cluster.apply(pool("h200", maxNodes=1), *(infd(name, tp=4) for name in "abc"))
    first = reconciling(cluster, "a", "WaitingForNodes")["plan"]
    reconciling(cluster, "b", "WaitingForNodes")
    assert "maxNodes is 1" in stalled(cluster, "c", "NoRoom")
    assert first["cost"]["perHour"] == 10
    cluster.wait_for(
        lambda: values(operator.metrics(), "plimsoll_pool_gpus", pool="h200", state="wanted") == [8]
    )
    assert values(operator.metrics(), "plimsoll_pool_wanted_nodes", pool="h200") == [1]
    cluster.wait_for(lambda: cluster.get("gpupool", "h200")["status"]["wantedNodes"] == 1)

    with NodeAutoscaler(cluster, "h200", delay_seconds=2) as autoscaler:
        ready(cluster, "a", nodesToAdd=0)
        ready(cluster, "b")
    assert len(autoscaler.added) == 1
    cluster.wait_for(lambda: cluster.get("gpupool", "h200")["status"]["wantedGPUs"] == 0)


def test_when_no_node_comes_in_time_the_next_candidate_is_taken(cluster, operator, new_operator):
    cluster.add_nodes("h100")
    cluster.apply(pool("h100"), CHEAP_H200)
    cluster.apply(infd("long", **LLAMA_2_70B))
    plan = reconciling(cluster, "long", "WaitingForNodes")["plan"]
    assert (plan["nodesToAdd"], plan["cost"]["perHour"], plan["cost"]["perHourWithNewNodes"]) == (1, 0.25, 2)

    lose_patience(operator, new_operator)
    ready(cluster, "long", pool="h100", tensorParallel=2)
    assert "supplied no node in pool h200" in event(cluster, "long", "Moving")["message"]
    assert len(workloads(cluster, "long")) == 1


def test_an_autoscalers_refusal_is_believed_at_once_and_the_pool_avoided_for_a_while(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(pool("h100"), CHEAP_H200)
    with NodeAutoscaler(cluster, "h200", in_stock=False):
        cluster.apply(infd("first", **LLAMA_2_70B))
        ready(cluster, "first", pool="h100", tensorParallel=2)

    operator.restart()
    cluster.apply(infd("second", **LLAMA_2_70B))
    found = ready(cluster, "second", pool="h100")
    assert any("failed to add nodes" in each["reason"] for each in found["alternatives"])


def test_an_avoided_pool_returns_as_advice(cluster, new_operator):
    new_operator("--pool-avoid=3s").start()
    cluster.add_nodes("h100")
    with NodeAutoscaler(cluster, "h200", in_stock=False):
        cluster.apply(pool("h100"), CHEAP_H200, infd("first", **LLAMA_2_70B))
        ready(cluster, "first", pool="h100")
    cluster.wait_for(lambda: status(cluster, "first")["advice"][0]["reason"] == "CheaperPlan")


def test_a_lost_node_is_covered_from_another_pool(cluster, operator):
    lost, kept = cluster.add_nodes("h100", 2)
    cluster.add_nodes("h200", 2)
    cluster.apply(infd("chat", tp=8, replicas=2))
    ready(cluster, "chat", pool="h100")

    cluster.remove_node(lost)
    cluster.wait_for(lambda: len(status(cluster, "chat")["plan"]["groups"]) == 2, "a second group")
    ready(cluster, "chat", replicas=2)
    assert (pools_of(cluster, "chat"), kept in nodes_of(cluster, "chat")) == ({"h100", "h200"}, True)


def test_pods_that_the_scheduler_refuses_for_its_own_reasons_try_another_pool(
    cluster, operator, new_operator
):
    cluster.add_nodes("h100")
    cluster.add_nodes("h200", 2)
    term = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"plimsoll.dev/deployment": "apart"}},
    }
    apart = {
        "spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    }
    cluster.apply(infd("apart", tp=1, replicas=2, podTemplate=apart))
    assert reconciling(cluster, "apart", "Unschedulable")["plan"]["pool"] == "h100"
    lose_patience(operator, new_operator)
    ready(cluster, "apart", replicas=2)
    assert (len(pod_uids(cluster, "apart")), pools_of(cluster, "apart")) == (2, {"h100", "h200"})
