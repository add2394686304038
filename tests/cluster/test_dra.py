"""GPUs by ResourceClaim. The scheduler and the claim controller are real; NVIDIA's driver is simulated."""

import json
import subprocess
import sys

import pytest

from tests.cluster.harness import condition
from tests.cluster.scenario import (
    edit,
    nodes_of,
    pod_uids,
    ready,
    reconciling,
    serving,
    stalled,
    status,
    versions,
)
from tests.cluster.test_plan_cluster import by_name, plan
from tests.manifests import claiming_pod, gpu_pod, infd, manifest, pool, resource_claim

NEW_SETTING = {"env": [{"name": "A", "value": "b"}]}


def devices(cluster, name):
    """What the scheduler allocated to each of its pods."""
    claims = (
        cluster.get("resourceclaim", pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"])
        for pod in cluster.pods(name)
    )
    return [
        {(each["pool"], each["device"]) for each in claim["status"]["allocation"]["devices"]["results"]}
        for claim in claims
    ]


def templates(cluster):
    return sorted(each["metadata"]["name"] for each in cluster.list("resourceclaimtemplates"))


def wait_for_free(cluster, name, free, total):
    def counted():
        counts = cluster.get("gpupool", name)["status"]
        assert (counts["freeGPUs"], counts["totalGPUs"]) == (free, total)
        return True

    cluster.wait_for(counted)


def wait_until_refused(cluster, name):
    cluster.wait_for(lambda: condition(cluster.get("pod", name), "PodScheduled")["reason"] == "Unschedulable")


def fewest_serving(cluster, name, change, **plan):
    path = cluster.api.path("pods", None, cluster.namespace)
    version, held = cluster.api.request("GET", path)["metadata"]["resourceVersion"], pod_uids(cluster, name)
    change()
    ready(cluster, name, timeout=60, **plan)
    counts = []
    for pod in (each["object"] for each in cluster.replay(path, version)):
        metadata = pod["metadata"]
        if metadata.get("labels", {}).get("plimsoll.dev/deployment") == name:
            serves = condition(pod, "Ready").get("status") == "True" and "deletionTimestamp" not in metadata
            (held.add if serves else held.discard)(metadata["uid"])
            counts.append(len(held))
    return min(counts)


def test_unlabelled_nodes_form_pools_and_pods_get_claims(cluster, new_operator):
    operator = new_operator("--scrape-interval=0.5s").start()
    (h100,) = cluster.add_nodes("h100", dra=True)
    (h200,) = cluster.add_nodes("h200", dra=True)
    for node in (h100, h200):  # only the claim's own selector now tells the two apart
        cluster.patch("node", node, {"metadata": {"labels": {"cloud.google.com/gke-nodepool": None}}})
    cluster.apply(infd("chat", tp=2, replicas=3, pools=["h200"]))
    ready(cluster, "chat", pool="h200")
    held = devices(cluster, "chat")
    assert ([len(each) for each in held], len(set().union(*held))) == ([2, 2, 2], 6)
    assert set(nodes_of(cluster, "chat")) == {h200}
    cluster.wait_for(lambda: "memoryBandwidth" in status(cluster, "chat")["headroom"])

    shown = subprocess.run(
        [sys.executable, "-m", "plimsoll", "status", "-o", "json"],
        env=cluster.sandbox.environment(),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert {each["name"]: each["counts"]["freeGPUs"] for each in json.loads(shown.stdout)["pools"]} == {
        "h100": 8,
        "h200": 2,
    }
    more = [infd("fits", tp=2, pools=["h200"]), infd("late", tp=2, pools=["h200"])]
    foreseen = by_name(plan(cluster, more, "-o", "json"))
    assert [foreseen[name]["change"]["action"] for name in ("fits", "late")] == ["Create", "Blocked"]

    before = versions(cluster, "pods", "resourceclaimtemplates")
    operator.restart()
    cluster.holds_for(1, lambda: versions(cluster, "pods", "resourceclaimtemplates") == before)


def test_a_template_is_owned_repaired_and_pruned(cluster, operator):
    cluster.add_nodes("h100", dra=True)
    cluster.apply(manifest("GPUPool", "h100", {"gpu": "h100"}), infd("chat", tp=2))
    ready(cluster, "chat")
    (made,) = cluster.list("resourceclaimtemplates")
    name, pods = made["metadata"]["name"], pod_uids(cluster, "chat")
    assert made["metadata"]["ownerReferences"][0]["uid"] == cluster.get("infd", "chat")["metadata"]["uid"]

    operator.stop()
    cluster.delete("resourceclaimtemplate", name)
    metadata = {key: made["metadata"][key] for key in ("name", "labels", "annotations", "ownerReferences")}
    other = {"spec": resource_claim("", 1)["spec"]}
    cluster.apply(
        {
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceClaimTemplate",
            "metadata": metadata,
            "spec": other,
        }
    )
    operator.start()
    cluster.wait_for(lambda: cluster.get("resourceclaimtemplate", name)["spec"] == made["spec"])
    assert pod_uids(cluster, "chat") == pods

    edit(cluster, "chat", placement={"tensorParallel": 4})
    ready(cluster, "chat", tensorParallel=4)
    cluster.wait_for(lambda: templates(cluster) == ["chat.4x-h100-sxm-r580"])
    cluster.delete("infd", "chat")
    cluster.wait_for(lambda: not templates(cluster) and not cluster.list("resourceclaims"))


def test_others_claims_are_counted_once_and_pending_ones_take_their_turn(cluster, operator):
    cluster.add_nodes("h100", dra=True)
    cluster.apply(pool("h100"), resource_claim("shared", 3), resource_claim("unused", 2))
    cluster.apply(claiming_pod("a", "shared"), claiming_pod("b", "shared"))
    wait_for_free(cluster, "h100", 5, 8)
    cluster.apply(resource_claim("queued", 2), claiming_pod("c", "queued", schedulerName="slow"))
    wait_for_free(cluster, "h100", 3, 8)
    cluster.apply(infd("chat", tp=4))
    stalled(cluster, "chat", "NoRoom")
    cluster.delete("pod", "a")
    cluster.holds_for(1, lambda: not cluster.pods("chat"))
    cluster.delete("pod", "b")
    ready(cluster, "chat")
    wait_for_free(cluster, "h100", 2, 8)


@pytest.mark.parametrize(("dra", "winner"), [(False, "new"), (True, "rival")], ids=["device plugin", "DRA"])
def test_a_nomination_keeps_no_claimed_gpu(cluster, dra, winner):
    """Why a change waits as Contested. If the scheduler ever keeps them, that rule may go."""

    def start(name):
        cluster.apply(*([resource_claim(name, 8), claiming_pod(name, name)] if dra else [gpu_pod(name, 8)]))

    (node,) = cluster.add_nodes("h100", dra=dra)
    start("old")
    cluster.wait_until_ready("old", "pod")
    for name in ("rival", "new"):
        start(name)
        wait_until_refused(cluster, name)
    cluster.patch("pod", "new", {"status": {"nominatedNodeName": node}}, subresource="status")
    cluster.delete("pod", "old")
    cluster.wait_until_ready(winner, "pod")


def test_a_full_node_is_handed_over_only_while_nobody_else_waits(cluster, operator):
    cluster.add_nodes("h100", dra=True)
    cluster.apply(infd("chat", tp=4, replicas=2))
    ready(cluster, "chat")
    before = pod_uids(cluster, "chat")
    cluster.apply(resource_claim("job", 1), claiming_pod("job", "job"))
    wait_until_refused(cluster, "job")
    edit(cluster, "chat", engine=NEW_SETTING)
    assert "another waiting pod" in stalled(cluster, "chat", "Contested")
    cluster.holds_for(1, lambda: before == {pod["metadata"]["uid"] for pod in serving(cluster, "chat")})

    assert fewest_serving(cluster, "chat", lambda: cluster.delete("pod", "job")) == 1
    assert not before & pod_uids(cluster, "chat")


def test_two_changes_on_a_full_node_take_turns(cluster, operator):
    cluster.add_nodes("h100", dra=True)
    cluster.apply(infd("a", tp=2, replicas=2), infd("b", tp=1, replicas=4))
    ready(cluster, "a")
    ready(cluster, "b")
    before = pod_uids(cluster, "a") | pod_uids(cluster, "b")

    def change_both():
        edit(cluster, "a", engine=NEW_SETTING)
        edit(cluster, "b", engine=NEW_SETTING)

    assert fewest_serving(cluster, "a", change_both) == 1
    ready(cluster, "b", timeout=60)
    assert not before & (pod_uids(cluster, "a") | pod_uids(cluster, "b"))


def test_a_driver_that_restarts_moves_nothing_even_if_the_operator_restarts_too(cluster, operator):
    (node,) = cluster.add_nodes("h100", dra=True)
    cluster.add_nodes("h200", dra=True)
    cluster.apply(infd("chat", tp=4, replicas=2))
    ready(cluster, "chat", pool="h100")
    before = pod_uids(cluster, "chat")
    cluster.delete("resourceslice", f"{node}-gpu.nvidia.com")
    cluster.holds_for(2, lambda: pod_uids(cluster, "chat") == before)
    operator.restart()
    cluster.holds_for(2, lambda: pod_uids(cluster, "chat") == before)


def test_a_pool_at_zero_asks_with_placeholders_that_have_claims(cluster, operator):
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1000}
    cluster.apply(urgent | {"metadata": {"name": "urgent-dra"}})
    cluster.add_nodes("h200", dra=True)  # brings the DeviceClass
    template = {"spec": {"priorityClassName": "urgent-dra"}}
    cluster.apply(pool("h100", maxNodes=1, gpuAllocation="DRA"), infd("chat", tp=8, podTemplate=template))
    assert reconciling(cluster, "chat", "WaitingForNodes")["plan"]["nodesToAdd"] == 1
    (placeholder,) = cluster.wait_for(lambda: cluster.list("pods"))
    assert placeholder["spec"]["resourceClaims"][0]["resourceClaimTemplateName"] in templates(cluster)
    wait_until_refused(cluster, placeholder["metadata"]["name"])

    cluster.add_nodes("h100", dra=True)
    ready(cluster, "chat")
    assert [len(each) for each in devices(cluster, "chat")] == [8]


def test_each_pod_of_a_group_claims_its_node(cluster, operator):
    cluster.install_leader_worker_set()
    cluster.add_nodes("h100", 2, dra=True)
    cluster.apply(infd("r1", "deepseek-ai/DeepSeek-R1"))
    ready(cluster, "r1", nodesPerReplica=2)
    assert len(set().union(*devices(cluster, "r1"))) == 16


def test_a_missing_device_class_is_named(cluster, operator):
    cluster.add_nodes("h100", dra=True)
    cluster.delete("deviceclass", "gpu.nvidia.com")
    cluster.apply(infd("chat"))
    assert "no DeviceClass gpu.nvidia.com" in stalled(cluster, "chat", "MissingReference")
