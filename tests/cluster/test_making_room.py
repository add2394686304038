"""Preemption and repacking, against the real scheduler and controller manager."""

from tests.cluster.scenario import edit, event, nodes_of, pod_uids, ready, serving, stalled
from tests.cluster.test_capacity import priority_class
from tests.cluster.test_plan_cluster import by_name, plan
from tests.manifests import gpu_pod, infd, pool

PRODUCTION = {"podTemplate": {"spec": {"priorityClassName": "production"}}}


def full_of_batch(cluster):
    cluster.add_nodes("h100")
    cluster.apply(pool("h100"), priority_class("production", 1000), infd("batch", tp=1, replicas=8))
    ready(cluster, "batch")
    return pod_uids(cluster, "batch")


def test_a_higher_priority_takes_what_it_needs_as_planned_and_gives_it_back(cluster, operator):
    before, chat = full_of_batch(cluster), infd("chat", tp=1, replicas=3, **PRODUCTION)
    planned = by_name(plan(cluster, [chat], "-ojson"))
    assert {name: each["plan"]["replicas"] for name, each in planned.items()} == {"chat": 3, "batch": 5}

    cluster.apply(chat)
    ready(cluster, "chat", replicas=3)
    stalled(cluster, "batch", "ReplicasMissing")
    assert len(pod_uids(cluster, "batch") & before) == 5
    assert "3 pods of batch" in event(cluster, "chat", "Preempting")["message"]
    assert "for chat" in event(cluster, "batch", "Preempted")["message"]

    edit(cluster, "chat", replicas=1)
    cluster.wait_for(lambda: len(serving(cluster, "batch")) == 7, "batch to get two GPUs back")


def test_queued_jobs_that_take_the_cleared_gpus_cost_the_victim_no_more(cluster, operator):
    before = full_of_batch(cluster)
    cluster.apply(*(gpu_pod(f"queued-{n}", 1) for n in range(8)))
    cluster.apply(infd("chat", tp=1, replicas=2, **PRODUCTION))
    ready(cluster, "chat", replicas=2)
    assert len(pod_uids(cluster, "batch") & before) == 6


def test_small_replicas_move_to_open_a_node(cluster, operator):
    nodes = cluster.add_nodes("h100", 2)
    cluster.apply(pool("h100"), *(gpu_pod(f"job-{node}", 6, nodeName=node) for node in nodes))
    cluster.apply(infd("small", tp=1, replicas=4))
    ready(cluster, "small")
    for node in nodes:
        cluster.delete("pod", f"job-{node}")
    cluster.apply(infd("large", tp=8))
    ready(cluster, "large", timeout=60)
    ready(cluster, "small", replicas=4)
    assert not set(nodes_of(cluster, "small")) & set(nodes_of(cluster, "large"))
    assert "replacements start first" in event(cluster, "small", "Repacking")["message"]
