"""Rollouts and moves on full clusters, sticky plans, and learning from failure."""

import pytest

from tests.cluster.harness import condition, values
from tests.cluster.scenario import (
    edit,
    event,
    nodes_of,
    pod_uids,
    pools_of,
    ready,
    reconciling,
    serving,
    stalled,
    status,
    versions,
    workloads,
)
from tests.manifests import LLAMA_2_70B, gpu_pod, infd, pool

NEW_SETTING = {"env": [{"name": "VLLM_LOGGING_LEVEL", "value": "DEBUG"}]}


def fewest_gpus_serving(cluster, name, change, **plan):
    """Makes the change, and returns the fewest GPUs that served at any moment until it was done."""
    path = cluster.api.path("pods", None, cluster.namespace)
    listed = cluster.api.request("GET", path)
    change()
    ready(cluster, name, timeout=60, **plan)

    def gpus(pod):
        serves = (
            condition(pod, "Ready").get("status") == "True" and "deletionTimestamp" not in pod["metadata"]
        )
        is_ours = pod["metadata"].get("labels", {}).get("plimsoll.dev/deployment") == name
        return int(pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]) * (
            serves and is_ours
        )

    held = {pod["metadata"]["uid"]: gpus(pod) for pod in listed["items"]}
    totals = []
    for change in cluster.replay(path, listed["metadata"]["resourceVersion"]):
        held[change["object"]["metadata"]["uid"]] = gpus(change["object"]) * (change["type"] != "DELETED")
        totals.append(sum(held.values()))
    return min(totals)


@pytest.mark.parametrize(("nodes", "fewest"), [(2, 8), (1, 4)], ids=["spare GPUs", "full"])
def test_an_edit_surges_if_it_can_and_otherwise_replaces_one_at_a_time(cluster, operator, nodes, fewest):
    cluster.add_nodes("h100", nodes)
    cluster.apply(infd("chat", tp=4, replicas=2))
    ready(cluster, "chat")
    before = pod_uids(cluster, "chat")
    assert fewest_gpus_serving(cluster, "chat", lambda: edit(cluster, "chat", engine=NEW_SETTING)) == fewest
    assert not before & pod_uids(cluster, "chat")
    assert "Downtime" not in {each["reason"] for each in cluster.events("chat")}


def test_kubectl_rollout_restart_finishes_on_a_full_node(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("chat", tp=4, replicas=2))
    ready(cluster, "chat")
    before = pod_uids(cluster, "chat")
    cluster.kubectl("rollout", "restart", "deployment")
    cluster.wait_for(lambda: not before & pod_uids(cluster, "chat"), "both pods to be replaced")
    ready(cluster, "chat")


@pytest.mark.parametrize(
    "change", [{"engine": NEW_SETTING}, {"placement": {"tensorParallel": 4}}], ids=["edit", "move"]
)
def test_downtime_can_be_forbidden_and_is_announced_when_it_is_not(cluster, operator, change):
    cluster.add_nodes("h100")
    cluster.apply(infd("chat", tp=8))
    ready(cluster, "chat")
    before = pod_uids(cluster, "chat")
    edit(cluster, "chat", **change)
    assert "rollout.allowDowntime" in stalled(cluster, "chat", "DowntimeForbidden")
    cluster.holds_for(1, lambda: before == {pod["metadata"]["uid"] for pod in serving(cluster, "chat")})

    edit(cluster, "chat", rollout={"allowDowntime": True})
    ready(cluster, "chat")
    assert event(cluster, "chat", "Downtime")["type"] == "Warning"
    assert not before & pod_uids(cluster, "chat")


def test_a_move_to_another_pool_brings_the_new_shape_up_first(cluster, operator):
    cluster.add_nodes("h100")
    cluster.add_nodes("h200")
    cluster.apply(infd("long", **LLAMA_2_70B))
    ready(cluster, "long", pool="h200", tensorParallel=1)
    service = cluster.get("service", "long")

    def move():
        edit(cluster, "long", placement={"pools": ["h100"]})

    assert fewest_gpus_serving(cluster, "long", move, pool="h100", tensorParallel=2) == 1
    assert pools_of(cluster, "long") == {"h100"}
    assert len(workloads(cluster, "long")) == 1
    assert cluster.get("service", "long") == service
    assert service["spec"]["selector"].items() <= cluster.pods("long")[0]["metadata"]["labels"].items()


def test_shapes_that_compete_trade_a_node_at_a_time_and_nobody_slips_in(cluster, operator):
    cluster.add_nodes("h100", 2)
    cluster.apply(infd("chat", tp=2, replicas=8))
    ready(cluster, "chat")
    cluster.apply(infd("waiting"))
    stalled(cluster, "waiting", "NoRoom")

    def move():
        edit(cluster, "chat", placement={"tensorParallel": 8}, replicas=2)

    assert fewest_gpus_serving(cluster, "chat", move, tensorParallel=8, replicas=2) == 8
    assert not workloads(cluster, "waiting")


def test_a_new_shape_that_never_gets_ready_leaves_the_old_one_serving(cluster, operator):
    cluster.add_nodes("h100")
    (node,) = cluster.add_nodes("h200")
    cluster.annotate("node", node, {"sandbox.plimsoll.dev/fail": "never-ready"})
    cluster.apply(infd("chat"))
    ready(cluster, "chat", pool="h100")
    before = pod_uids(cluster, "chat")

    edit(cluster, "chat", placement={"pools": ["h200"]})
    cluster.wait_for(lambda: node in nodes_of(cluster, "chat"), "the new shape's pod")
    # The real deadline is over half an hour, so it is shortened while the operator is not there to undo that.
    operator.kill()
    (new,) = (
        each["metadata"]["name"]
        for each in workloads(cluster, "chat")
        if not each["status"].get("readyReplicas")
    )
    cluster.patch("deployment", new, {"spec": {"progressDeadlineSeconds": 1}})
    cluster.wait_for(lambda: condition(cluster.get("deployment", new), "Progressing")["status"] == "False")
    operator.start()
    assert "earlier pods keep serving" in stalled(cluster, "chat", "ProgressDeadlineExceeded")
    assert {pod["metadata"]["uid"] for pod in serving(cluster, "chat")} == before

    edit(cluster, "chat", placement=None)
    ready(cluster, "chat", pool="h100")
    assert pod_uids(cluster, "chat") == before


def test_a_drain_is_not_blocked_and_the_replica_finds_another_pool(cluster, operator):
    (node,) = cluster.add_nodes("h200")
    cluster.apply(infd("long", **LLAMA_2_70B))
    ready(cluster, "long", pool="h200")
    cluster.wait_for(lambda: cluster.get("pdb", "long")["status"]["currentHealthy"] == 1)
    drain = ("drain", node, "--delete-emptydir-data", "--pod-selector=plimsoll.dev/deployment")
    assert "disruption budget" in cluster.kubectl(*drain, "--timeout=2s", check=False).stderr
    assert node in stalled(cluster, "long", "DrainBlocked")

    def make_room():
        cluster.add_nodes("h100")
        cluster.kubectl(*drain, "--timeout=40s")

    assert fewest_gpus_serving(cluster, "long", make_room, pool="h100", tensorParallel=2) == 1


def test_gpus_that_an_edit_frees_go_to_its_new_pods_and_not_to_queued_jobs(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("chat", tp=2, replicas=4))
    ready(cluster, "chat")
    cluster.apply(*(gpu_pod(f"job-{number}", 1) for number in range(4)))
    assert fewest_gpus_serving(cluster, "chat", lambda: edit(cluster, "chat", engine=NEW_SETTING)) == 6
    assert not any("nodeName" in cluster.get("pod", f"job-{number}")["spec"] for number in range(4))


def test_a_bad_release_is_withdrawn_and_the_good_one_scales_and_is_guarded(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("chat", tp=4, replicas=2))
    ready(cluster, "chat")
    bad = {"tp": 4, "fail": "image-pull"}
    cluster.apply(infd("chat", replicas=2, **bad))
    assert "rolled back" in event(cluster, "chat", "Withdrawn")["message"]
    cluster.wait_for(lambda: len(serving(cluster, "chat")) == 2, "full strength")

    cluster.add_nodes("h100")
    cluster.delete("service", "chat")
    cluster.apply(infd("chat", replicas=3, endpoint={"networkPolicy": {}}, **bad))
    cluster.wait_for(lambda: len(serving(cluster, "chat")) == 3, "the good release to scale")
    assert cluster.get("service", "chat")
    assert cluster.get("networkpolicy", "chat")
    stalled(cluster, "chat", "ImagePullFailed")


def test_a_running_plan_is_sticky_and_a_better_one_is_only_advice(cluster, new_operator):
    operator = new_operator().start()
    cluster.add_nodes("h100")
    (node,) = cluster.add_nodes("h200")
    cluster.apply(pool("h100"), pool("h200"), gpu_pod("job", 8, nodeName=node))
    cluster.wait_for(lambda: cluster.get("gpupool", "h200")["status"]["freeGPUs"] == 0)
    cluster.apply(infd("long", **LLAMA_2_70B))
    image = ready(cluster, "long", pool="h100")["plan"]["image"]
    pods = pod_uids(cluster, "long")

    def advice():
        return {each["reason"]: each for each in status(cluster, "long").get("advice", ())}

    cluster.delete("pod", "job")
    assert cluster.wait_for(lambda: advice()["CheaperPlan"])["savingPerMonth"] == pytest.approx(1.7 * 730)
    renamed = pool("h100", pricePerGPUHour=3) | {"metadata": {"name": "hopper"}}
    cluster.apply(renamed)
    cluster.delete("gpupool", "h100")
    assert ready(cluster, "long", pool="hopper")["plan"]["cost"]["perHour"] == 6
    edit(cluster, "long", scaling={"maxReplicas": 4})
    ready(cluster, "long", pool="hopper")

    before = versions(cluster, "deployments", "services", "pdb", "infd")
    operator.restart()
    cluster.holds_for(
        1.5, lambda: versions(cluster, "deployments", "services", "pdb", "infd") == before, "no writes"
    )
    cluster.patch("infd", "long", {"status": None}, subresource="status")
    ready(cluster, "long", pool="hopper")
    operator.kill()
    new_operator("--vllm-image=vllm/vllm-openai:v0.36.0").start()
    cluster.wait_for(lambda: advice()["NewImage"])
    ready(cluster, "long", pool="hopper", image=image)
    assert pod_uids(cluster, "long") == pods

    cluster.annotate("infd", "long", {"plimsoll.dev/replan": "1"})
    ready(cluster, "long", pool="h200", tensorParallel=1, image="vllm/vllm-openai:v0.36.0")
    assert not advice()


def test_an_edit_moves_a_plan_only_when_it_is_over_a_tenth_dearer(cluster, operator):
    cluster.add_nodes("h100")
    cluster.add_nodes("h200")
    cluster.apply(pool("h100", pricePerGPUHour=2), pool("h200", pricePerGPUHour=3), infd("chat"))
    ready(cluster, "chat", pool="h100")
    for price, change, expected in (
        (1.9, {"slo": {"tpot": "90ms"}}, "h100"),
        (1.7, {"traffic": {"concurrency": 10}}, "h100"),
        (1.7, {"slo": {"tpot": "80ms"}}, "h200"),
    ):
        cluster.apply(pool("h200", pricePerGPUHour=price))
        saving = pytest.approx((2 - price) * 730)
        cluster.wait_for(
            lambda saving=saving: status(cluster, "chat")["advice"][0]["savingPerMonth"] == saving
        )
        edit(cluster, "chat", **change)
        ready(cluster, "chat", pool=expected)


@pytest.mark.parametrize("failure", ["kv-too-small", "cuda-oom"])
def test_pods_that_die_of_sizing_move_to_the_next_larger_shape_for_good(cluster, operator, failure):
    cluster.add_nodes("h100", 2)
    cluster.add_nodes("h200", 2)
    cluster.apply(infd("chat", fail=f"{failure},max-tp=1"))
    found = ready(cluster, "chat", timeout=60, pool="h100", tensorParallel=2)
    assert [each["verdict"] for each in found["alternatives"] if each["tensorParallel"] == 1] == [
        "FailedBefore"
    ] * 2
    assert "memory" in event(cluster, "chat", "Moving")["message"]
    pods = pod_uids(cluster, "chat")

    operator.restart()
    edit(cluster, "chat", traffic={"concurrency": 4})
    ready(cluster, "chat", tensorParallel=2)
    assert pod_uids(cluster, "chat") == pods


def test_moves_for_memory_are_bounded(cluster, operator):
    cluster.add_nodes("h100", 2)
    cluster.add_nodes("h200", 2)
    cluster.apply(infd("chat", fail="kv-too-small"))
    assert "model.maxContext" in stalled(cluster, "chat", "KVCacheTooSmall")
    operator.restart()
    cluster.holds_for(1.5, lambda: sum(each["reason"] == "Moving" for each in cluster.events("chat")) == 3)
    assert (status(cluster, "chat")["plan"]["pool"], status(cluster, "chat")["plan"]["tensorParallel"]) == (
        "h200",
        2,
    )


def test_other_failures_are_named_and_cause_no_replan(cluster, operator):
    cluster.add_nodes("h100")
    cluster.add_nodes("h200")
    causes = {
        "image-pull": ("ImagePullFailed", "engine.image"),
        "gated": ("ModelAccessDenied", "model.tokenFrom"),
        "host-oom": ("HostOutOfMemory", "podTemplate"),
        "gpu-busy": ("GPUInUse", "another process"),
    }
    cluster.apply(*(infd(name, fail=name) for name in causes))
    for name, (reason, fix) in causes.items():
        assert fix in stalled(cluster, name, reason)
        assert (status(cluster, name)["plan"]["pool"], len(workloads(cluster, name))) == ("h100", 1)
        assert "Moving" not in {each["reason"] for each in cluster.events(name)}


def test_a_canary_that_fails_requests_is_withdrawn_and_a_sound_one_promoted(cluster, new_operator):
    operator = new_operator("--scrape-interval=300ms").start()
    cluster.add_nodes("h100")
    rollout = {"maxSurge": 2, "canary": {"duration": "2s", "minRequests": 10}}
    cluster.apply(infd("chat", tp=1, replicas=2, traffic={"requestsPerSecond": 30}, rollout=rollout))
    ready(cluster, "chat")
    first = pod_uids(cluster, "chat")

    failing = {"sandbox.plimsoll.dev/error-percent": "50"}
    edit(cluster, "chat", podTemplate={"metadata": {"annotations": failing}})
    assert "and the old pods 0.0%" in stalled(cluster, "chat", "CanaryFailed")
    cluster.wait_for(lambda: pod_uids(cluster, "chat") == first, "the canary to go")

    rollout["canary"]["promotion"] = "Manual"
    edit(cluster, "chat", podTemplate=None, rollout=rollout, engine={"env": [{"name": "A", "value": "b"}]})
    reconciling(cluster, "chat", "AwaitingPromotion")
    assert len(values(operator.metrics(), "plimsoll_canary_latency_ratio", namespace=cluster.namespace)) == 2
    created = {"namespace": cluster.namespace, "state": "created"}
    cluster.wait_for(lambda: values(operator.metrics(), "plimsoll_replicas", **created) == [3])
    cluster.annotate("infd", "chat", {"plimsoll.dev/promote": "now"})
    ready(cluster, "chat")
    assert "passed" in event(cluster, "chat", "Promoted")["message"]
    assert not first & pod_uids(cluster, "chat")
