"""The capacity ledger against the real scheduler."""

from collections import Counter

from tests.cluster.autoscaler import NodeAutoscaler
from tests.cluster.harness import condition, values
from tests.cluster.scenario import (
    edit,
    kstatus,
    nodes_of,
    pod_uids,
    pools_of,
    ready,
    reconciling,
    stalled,
    status,
    workloads,
)
from tests.manifests import LLAMA_2_70B, gpu_pod, infd, pool


def priority_class(name, value):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    }


def pool_status(cluster, name, **wanted):
    cluster.wait_for(
        lambda: wanted.items() <= cluster.get("gpupool", name)["status"].items(), f"{name}: {wanted}"
    )


def test_scattered_gpus_are_no_room_and_a_freed_node_wakes_the_resource(cluster, operator):
    nodes = cluster.add_nodes("h100", 4)
    cluster.apply(pool("h100"), *(gpu_pod(f"job-{node}", 7, nodeName=node) for node in nodes))
    pool_status(cluster, "h100", nodes=4, totalGPUs=32, freeGPUs=4, largestFreeReplicaGPUs=1)
    cluster.apply(infd("wide", tp=4))
    assert "4 GPUs free, at most 1 on one node" in stalled(cluster, "wide", "NoRoom")
    assert not workloads(cluster, "wide")

    cluster.delete("pod", f"job-{nodes[2]}")
    ready(cluster, "wide")
    assert nodes_of(cluster, "wide") == [nodes[2]]
    pool_status(cluster, "h100", freeGPUs=7, largestFreeReplicaGPUs=4)


def test_nodes_that_cannot_take_the_pod_do_not_count(cluster, operator):
    cordoned, unready, tainted, leaving, empty, busy = cluster.add_nodes("h100", 6)
    cluster.add_nodes(
        "h100", labels={"nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.sharing-strategy": "time-slicing"}
    )
    cluster.add_nodes("h100", labels={"nvidia.com/cuda.driver-version.major": "550"})
    cluster.add_nodes("h200")
    cluster.kubectl("cordon", cordoned)
    cluster.kubectl("taint", "node", tainted, "team=research:NoSchedule")
    cluster.kubectl("taint", "node", leaving, "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
    cluster.patch(
        "node",
        unready,
        {"status": {"conditions": [{"type": "Ready", "status": "False"}]}},
        subresource="status",
    )
    cluster.patch("node", empty, {"status": {"allocatable": {"nvidia.com/gpu": "0"}}}, subresource="status")
    cluster.apply(pool("h100"), pool("h200"), gpu_pod("cpu-hog", 0, cpu="205", nodeName=busy))
    pool_status(cluster, "h100", nodes=8, totalGPUs=16)

    cluster.apply(infd("chat"))
    found = ready(cluster, "chat", pool="h200")
    (loser,) = (
        each for each in found["alternatives"] if (each["pool"], each["tensorParallel"]) == ("h100", 1)
    )
    assert loser["verdict"] == "NoRoom"
    for cause in (
        "CPUs free",
        "cordoned",
        "not ready",
        "tainted team",
        "being deleted",
        "no GPUs",
        "sharing",
        "driver",
    ):
        assert cause in loser["reason"]
    assert pools_of(cluster, "chat") == {"h200"}


def test_twenty_at_once_never_claim_the_same_gpus_even_across_a_restart(cluster, operator):
    cluster.add_nodes("h100", 2)
    cluster.add_nodes("h200")
    cluster.apply(pool("h100"), pool("h200"))
    pool_status(cluster, "h200", freeGPUs=8)
    # With no scheduler, nothing but the bookings keeps them apart.
    cluster.control_plane.stop_part("kube-scheduler")
    cluster.apply(*(infd(f"m{number:02}", tp=2) for number in range(10)))
    cluster.wait_for(lambda: len(cluster.list("deployments")) == 10, "ten workloads")
    operator.restart()
    cluster.apply(*(infd(f"m{number:02}", tp=2) for number in range(10, 20)))
    cluster.wait_for(lambda: all(each["status"]["observedGeneration"] == 1 for each in cluster.list("infd")))
    assert len(cluster.list("deployments")) == 12
    cluster.control_plane.start_part("kube-scheduler")

    verdicts = {"Current": 12, "Failed": 8}
    cluster.wait_for(
        lambda: Counter(map(kstatus, cluster.list("infd"))) == verdicts, "12 to run and 8 to wait"
    )
    assert Counter(pod["spec"]["nodeName"] for pod in cluster.list("pods")).total() == 12


def test_a_pending_pod_of_somebody_else_holds_its_gpus(cluster, operator):
    cluster.add_nodes("h100")
    cluster.add_nodes("h200")
    waiting = gpu_pod("queued", 8, schedulerName="batch", nodeSelector=pool("h100")["spec"]["nodeSelector"])
    cluster.apply(pool("h100"), pool("h200"), waiting)
    pool_status(cluster, "h100", totalGPUs=8, freeGPUs=0)
    cluster.apply(infd("chat"))
    ready(cluster, "chat", pool="h200")


def test_those_that_wait_are_served_by_priority_then_age(cluster, operator):
    cluster.apply(pool("h100"), priority_class("urgent", 1000), infd("z-old", tp=8))
    stalled(cluster, "z-old", "NoRoom")
    cluster.holds_for(1.1, lambda: not cluster.list("pods"))  # ages are in whole seconds
    cluster.apply(
        infd("a-young", tp=8), infd("urgent", tp=8, podTemplate={"spec": {"priorityClassName": "urgent"}})
    )
    stalled(cluster, "a-young", "NoRoom")
    stalled(cluster, "urgent", "NoRoom")

    for name, still_waiting in (("urgent", 2), ("z-old", 1), ("a-young", 0)):
        cluster.add_nodes("h100")
        ready(cluster, name)
        assert len(cluster.list("deployments")) == 3 - still_waiting


def test_a_high_priority_waits_for_its_new_node_and_evicts_nobody(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(pool("h100", maxNodes=3), priority_class("urgent", 1000), infd("many", tp=1, replicas=8))
    ready(cluster, "many")
    before = pod_uids(cluster, "many")
    cluster.apply(infd("urgent", tp=8, replicas=2, podTemplate={"spec": {"priorityClassName": "urgent"}}))
    reconciling(cluster, "urgent", "WaitingForNodes")
    cluster.wait_for(lambda: len(cluster.list("pods")) == 10, "pods that ask for two nodes")
    with NodeAutoscaler(cluster, "h100") as autoscaler:
        ready(cluster, "urgent", replicas=2)
    assert (pod_uids(cluster, "many"), len(autoscaler.added)) == (before, 2)
    assert len(cluster.list("deployments")) == 2


def test_small_replicas_pack_and_leave_whole_nodes_free(cluster, operator):
    cluster.add_nodes("h100", 4)
    cluster.apply(*(infd(f"small-{number}") for number in range(4)))
    for number in range(4):
        ready(cluster, f"small-{number}")
    cluster.apply(*(infd(f"whole-{number}", tp=8) for number in range(3)))
    for number in range(3):
        ready(cluster, f"whole-{number}")


def test_one_deployments_replicas_span_zones_and_still_pack(cluster, operator):
    cluster.add_nodes("h100", 6)
    cluster.apply(infd("chat", replicas=6))
    ready(cluster, "chat")
    nodes = set(nodes_of(cluster, "chat"))
    assert len(nodes) == 2
    assert (
        len(
            {cluster.get("node", node)["metadata"]["labels"]["topology.kubernetes.io/zone"] for node in nodes}
        )
        == 2
    )


def test_as_many_replicas_run_as_fit_and_the_rest_follow(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(pool("h100"), infd("chat", tp=4, replicas=3))
    assert "1 of 3 replicas missing" in stalled(cluster, "chat", "ReplicasMissing")
    cluster.wait_for(lambda: status(cluster, "chat")["readyReplicas"] == 2)
    assert status(cluster, "chat")["plan"]["missingReplicas"] == 1
    assert len(cluster.pods("chat")) == 2

    cluster.add_nodes("h100")
    ready(cluster, "chat", replicas=3, missingReplicas=0)
    cluster.wait_for(
        lambda: values(operator.metrics(), "plimsoll_pool_gpus", pool="h100", state="free") == [4]
    )


def test_the_pods_own_selectors_and_volume_zone_are_honoured(cluster, operator):
    cluster.add_nodes("h100")
    _, in_zone_b = cluster.add_nodes("h200", 2)
    zone = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["simulated-b"]}
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = {
        "capacity": {"storage": "1Ti"},
        "csi": {"driver": "disk.example", "volumeHandle": "models"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
    }
    claim = {"volumeName": cluster.namespace, "resources": {"requests": {"storage": "1Ti"}}}
    cluster.apply(
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": cluster.namespace},
            "spec": volume | storage,
        },
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "models"},
            "spec": claim | storage,
        },
    )
    cluster.wait_for(lambda: cluster.get("pvc", "models")["status"]["phase"] == "Bound")
    cached = {"id": LLAMA_2_70B["model"].replace("70b", "7b"), "cache": {"claimName": "models"}}
    cluster.apply(infd("cached", cached, replicas=2))
    cluster.apply(infd("selective", podTemplate={"spec": {"nodeSelector": {zone["key"]: "simulated-b"}}}))

    assert "ReadWriteOnce" in ready(cluster, "cached", pool="h200")["plan"]["warnings"][0]
    ready(cluster, "selective", pool="h200")
    assert {*nodes_of(cluster, "cached"), *nodes_of(cluster, "selective")} == {in_zone_b}


def test_spot_pools_are_used_only_when_allowed(cluster, operator):
    cluster.add_nodes("h100", pool="spot", labels={"cloud.google.com/gke-spot": "true"})
    cluster.apply(infd("chat"))
    assert "placement.allowSpot" in stalled(cluster, "chat", "NoPool")
    edit(cluster, "chat", placement={"allowSpot": True})
    ready(cluster, "chat", pool="spot")


def test_a_booking_that_loses_its_gpus_is_reopened(cluster, operator):
    (node,) = cluster.add_nodes("h200")
    cluster.add_nodes("h100")
    cluster.control_plane.stop_part("kube-scheduler")
    cluster.apply(infd("long", **LLAMA_2_70B))
    cluster.wait_for(lambda: status(cluster, "long")["plan"]["pool"] == "h200")
    cluster.apply(gpu_pod("quicker", 8, nodeName=node))
    cluster.control_plane.start_part("kube-scheduler")

    ready(cluster, "long", pool="h100", tensorParallel=2)
    assert len(workloads(cluster, "long")) == 1
    assert condition(cluster.get("infd", "long"), "Available")["status"] == "True"


def test_a_pool_that_cannot_be_used_is_named(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(pool("h100", gpu="H101"), infd("chat", pools=["h100"]))
    assert "The spec of GPUPool h100 is invalid" in stalled(cluster, "chat", "NoPool")
