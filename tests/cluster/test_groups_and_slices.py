"""Replicas larger than a node and smaller than a GPU. LeaderWorkerSet's controller is a stand-in."""

from tests.cluster.harness import values
from tests.cluster.scenario import (
    edit,
    event,
    nodes_of,
    pod_uids,
    ready,
    stalled,
    status,
    versions,
    workloads,
)
from tests.manifests import LARGE, infd, pool

DEEPSEEK = "deepseek-ai/DeepSeek-R1"
TWO_NODES = {"tensorParallel": 8, "pipelineParallel": 2}
FREE = ("totalGPUs", "freeGPUs")


def endpoints(cluster, name):
    selector = ",".join(map("=".join, cluster.get("service", name)["spec"]["selector"].items()))
    return sorted(pod["metadata"]["name"] for pod in cluster.list("pods", labels=selector))


def group_sets(cluster):
    return cluster.list("leaderworkersets")


def test_deepseek_on_h100s_waits_for_leader_worker_set_and_then_runs_in_groups(cluster, new_operator):
    operator = new_operator("--scrape-interval=0.5s").start()
    cluster.add_nodes("h100", 5)
    cluster.apply(pool("h100"), infd("r1", DEEPSEEK))
    assert "install LeaderWorkerSet" in stalled(cluster, "r1", "NeedsLeaderWorkerSet")

    cluster.install_leader_worker_set()
    served = ready(cluster, "r1", **TWO_NODES, nodesPerReplica=2)
    (made,) = group_sets(cluster)
    name = made["metadata"]["name"]
    assert made["metadata"]["ownerReferences"][0]["uid"] == cluster.get("infd", "r1")["metadata"]["uid"]
    assert (served["replicas"], served["readyReplicas"], len(set(nodes_of(cluster, "r1")))) == (1, 1, 2)
    cluster.wait_for(lambda: endpoints(cluster, "r1") == [f"{name}-0"])
    cluster.wait_for(lambda: "memoryBandwidth" in status(cluster, "r1")["headroom"])
    cluster.wait_for(lambda: values(operator.metrics(), "plimsoll_pool_gpus", state="free") == [24])

    before = versions(cluster, "pods"), made["metadata"]["generation"]
    operator.restart()
    edit(cluster, "r1", headroomPercent=20)
    ready(cluster, "r1")
    assert (versions(cluster, "pods"), group_sets(cluster)[0]["metadata"]["generation"]) == before

    old = pod_uids(cluster, "r1")
    edit(cluster, "r1", engine={"env": [{"name": "A", "value": "b"}]})
    assert "settings changed" in event(cluster, "r1", "RollingOut")["message"]
    ready(cluster, "r1")
    cluster.wait_for(lambda: not old & pod_uids(cluster, "r1"), "the old workers to follow their leaders")

    edit(cluster, "r1", replicas=3)
    assert "a replica takes 2" in stalled(cluster, "r1", "ReplicasMissing")
    cluster.wait_for(lambda: status(cluster, "r1")["readyReplicas"] == 2)
    name = group_sets(cluster)[0]["metadata"]["name"]
    cluster.wait_for(lambda: endpoints(cluster, "r1") == [f"{name}-0", f"{name}-1"])

    cluster.add_nodes("h200")
    cluster.apply(pool("h200"))
    cluster.patch(
        "infd", "r1", {"spec": {"replicas": 1}, "metadata": {"annotations": {"plimsoll.dev/replan": "1"}}}
    )
    ready(cluster, "r1", pool="h200", pipelineParallel=1, nodesPerReplica=1)
    assert not group_sets(cluster)


def test_a_move_to_a_group_frees_whole_nodes_and_a_crashing_group_says_why(cluster, new_operator):
    cluster.sandbox.install_leader_worker_set()
    new_operator().start()
    cluster.add_nodes("h100", 3)
    cluster.apply(infd("chat", LARGE, tp=8, replicas=3))
    ready(cluster, "chat", replicas=3)
    edit(cluster, "chat", placement=TWO_NODES, replicas=1)
    ready(cluster, "chat", **TWO_NODES)
    assert not workloads(cluster, "chat")
    assert "Downtime" not in {each["reason"] for each in cluster.events("chat")}

    edit(cluster, "chat", podTemplate=infd("chat", fail="gated")["spec"]["podTemplate"])
    assert "model.tokenFrom" in stalled(cluster, "chat", "ModelAccessDenied")
    edit(cluster, "chat", podTemplate=None)
    ready(cluster, "chat", **TWO_NODES)


def test_groups_on_a_full_pool_are_replaced_one_at_a_time_and_a_lone_one_outlives_a_drain(
    cluster, new_operator
):
    cluster.sandbox.install_leader_worker_set()
    new_operator().start()
    cluster.add_nodes("h100", 4)
    cluster.apply(infd("chat", LARGE, placement=TWO_NODES, replicas=2))
    ready(cluster, "chat", replicas=2)
    old, path = pod_uids(cluster, "chat"), cluster.api.path("infd", None, cluster.namespace)
    since = cluster.api.request("GET", path)["metadata"]["resourceVersion"]
    edit(cluster, "chat", engine={"env": [{"name": "A", "value": "b"}]})
    ready(cluster, "chat", timeout=60)
    cluster.wait_for(lambda: not old & pod_uids(cluster, "chat"), "the old pods to go")

    edit(cluster, "chat", replicas=1)
    ready(cluster, "chat", replicas=1)
    cluster.wait_for(lambda: len(cluster.list("pods")) == 2, "one group to be left")
    node = nodes_of(cluster, "chat")[1]
    cluster.kubectl("drain", node, "--delete-emptydir-data", "--force", "--timeout=40s")
    ready(cluster, "chat")
    assert node not in nodes_of(cluster, "chat")
    assert min(each["object"]["status"]["readyReplicas"] for each in cluster.replay(path, since)) == 1


def test_data_parallel_engines_share_a_pod_and_are_measured_as_one_replica(cluster, new_operator):
    new_operator("--scrape-interval=0.5s").start()
    cluster.add_nodes("h200")
    engine = {"args": ["--data-parallel-size=8", "--enable-expert-parallel"]}
    cluster.apply(infd("r1", DEEPSEEK, engine=engine))
    assert ready(cluster, "r1", tensorParallel=1, dataParallel=8)["readyReplicas"] == 1
    (pod,) = cluster.pods("r1")
    assert pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "8"
    cluster.wait_for(lambda: status(cluster, "r1")["headroom"]["recommendedReplicas"] == 1)


def test_seven_small_models_share_one_h100(cluster, new_operator):
    operator = new_operator("--scrape-interval=0.5s").start()
    (gpu,) = cluster.add_nodes("h100", gpus=1, mig={"1g.10gb": 7}, mig_strategy="mixed")
    names = [f"small-{index}" for index in range(7)]
    cluster.apply(*(infd(name, "Qwen/Qwen3-0.6B") for name in names))
    for name in names:
        ready(cluster, name, migProfile="1g.10gb", replicas=1)
        assert nodes_of(cluster, name) == [gpu]
    cluster.wait_for(lambda: len(values(operator.metrics(), "plimsoll_headroom_ratio", resource="vram")) == 7)
    cluster.wait_for(lambda: values(operator.metrics(), "plimsoll_pool_slices", state="free") == [0])

    cluster.apply(infd("eighth", "Qwen/Qwen3-0.6B"))
    assert "0 1g.10gb slices free" in stalled(cluster, "eighth", "NoRoom")
    cluster.delete("infd", names[0])
    ready(cluster, "eighth", migProfile="1g.10gb")


def test_under_the_single_strategy_slices_and_whole_gpus_go_to_their_own_nodes(cluster, operator):
    sliced = cluster.add_nodes("h100", mig={"1g.10gb": 56}, mig_strategy="single")
    whole = cluster.add_nodes("h100", gpus=2)
    cluster.apply(pool("h100"), infd("small", "Qwen/Qwen3-0.6B"))
    ready(cluster, "small", migProfile="1g.10gb")
    cluster.apply(infd("chat"))  # our own packing draws it to the partitioned node
    ready(cluster, "chat", gpu="H100-SXM")
    assert (nodes_of(cluster, "small"), nodes_of(cluster, "chat")) == (sliced, whole)
    slices = [{"profile": "1g.10gb", "total": 56, "free": 55, "wanted": 0}]
    cluster.wait_for(lambda: cluster.get("gpupool", "h100")["status"]["slices"] == slices)
    cluster.wait_for(lambda: [cluster.get("gpupool", "h100")["status"][key] for key in FREE] == [2, 1])
