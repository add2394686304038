"""The stand-in LeaderWorkerSet controller, vLLM across nodes, and MIG slices."""

import pytest

from plimsoll.sandbox import controls
from plimsoll.sandbox.leader_worker_set import groups
from plimsoll.sandbox.pods.command_line import command_line, environment
from plimsoll.sandbox.stand_in.vllm import SimulatedVLLM
from plimsoll.sizing.hardware.gpus import GPUS
from tests.cluster.harness import condition, is_ready, scrape, values
from tests.cluster.test_sandbox import container_status, declare, exporter_url, refuses, vllm_pod

LABEL = "leaderworkerset.sigs.k8s.io"
ACROSS = ("-pp=2", "--nnodes=$(LWS_GROUP_SIZE)", "--node-rank=$(LWS_WORKER_INDEX)")


def leader_worker_set(replicas=1, *, surge=0, version="1", master="$(LWS_LEADER_ADDRESS)", name="big"):
    def template(*flags):
        pod = vllm_pod("", *ACROSS, f"--master-addr={master}", *flags, annotations={"version": version})
        return {"metadata": {"annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]}

    limits = {"maxSurge": surge, "maxUnavailable": 1 - surge}
    return {
        "apiVersion": "leaderworkerset.x-k8s.io/v1",
        "kind": "LeaderWorkerSet",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdateConfiguration": limits},
            "leaderWorkerTemplate": {
                "size": 2,
                "leaderTemplate": template(),
                "workerTemplate": template("--headless"),
            },
        },
    }


def settled(cluster, count):
    """Wait until `big` has just this many groups, all updated and ready. Returns the pods, by name."""

    def pods():
        lws = cluster.get("lws", "big")
        status = lws["status"]
        assert status["observedGeneration"] == lws["metadata"]["generation"]
        assert [status[name] for name in ("replicas", "readyReplicas", "updatedReplicas")] == [count] * 3
        assert condition(lws, "Available")["status"] == "True"
        found = cluster.list("pods", labels=f"{LABEL}/name=big")
        assert len(found) == 2 * count
        assert all(is_ready(pod) and "deletionTimestamp" not in pod["metadata"] for pod in found)
        return {pod["metadata"]["name"]: pod for pod in found}

    return cluster.wait_for(pods, f"{count} settled groups")


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods.values()}


def test_a_group_serves_from_its_leader_and_is_replaced_whole(cluster):
    cluster.install_leader_worker_set()
    (first,) = cluster.add_nodes("h100", gpus=1)
    declare(cluster, concurrency=8)
    cluster.apply(leader_worker_set())
    cluster.wait_for(lambda: "Waiting for 1 more" in cluster.kubectl("logs", "big-0").stdout)
    assert not is_ready(cluster.get("pod", "big-0"))
    assert "LeaderWorkerSet big" in cluster.describe()

    (second,) = cluster.add_nodes("h100", gpus=1)
    pods = settled(cluster, 1)
    leader, worker = pods["big-0"], pods["big-0-1"]
    assert [pod["metadata"]["labels"][f"{LABEL}/worker-index"] for pod in (leader, worker)] == ["0", "1"]
    assert worker["metadata"]["ownerReferences"][0]["uid"] == leader["metadata"]["uid"]
    assert refuses(f"http://{worker['status']['podIP']}:8000/health")

    def activity(node, pod):
        return values(scrape(exporter_url(cluster, node)), "DCGM_FI_PROF_DRAM_ACTIVE", pod=pod)

    assert activity(second, "big-0-1") == activity(first, "big-0") > [0]

    cluster.delete("pod", "big-0-1", gracePeriodSeconds=0)
    cluster.wait_for(lambda: not uids(settled(cluster, 1)) & uids(pods), "a new group")

    cluster.sandbox.uninstall_leader_worker_set()
    cluster.wait_for(lambda: not cluster.list("pods") and not cluster.list("services"), "all of it to go")


def test_an_update_surges_and_a_scale_down_takes_the_highest_group(cluster):
    cluster.sandbox.install_leader_worker_set()
    cluster.add_nodes("h100")
    cluster.apply(leader_worker_set(2, surge=1))
    before = settled(cluster, 2)
    cluster.apply(leader_worker_set(1, surge=1))
    assert uids(settled(cluster, 1)) == uids({name: before[name] for name in ("big-0", "big-0-1")})

    cluster.apply(leader_worker_set(1, surge=1, version="2"))
    after = settled(cluster, 1)
    assert {name: pod["metadata"]["annotations"]["version"] for name, pod in after.items()} == {
        "big-0": "2",
        "big-0-1": "2",
    }


def test_a_leader_needs_its_own_address_and_dies_with_a_follower(cluster):
    cluster.sandbox.install_leader_worker_set()
    cluster.add_nodes("h100")
    cluster.apply(leader_worker_set(name="lost", master="elsewhere"), leader_worker_set(name="x" * 51))
    cluster.wait_until_ready("lost-0-1", "pod")
    cluster.apply(leader_worker_set())
    settled(cluster, 1)
    assert not is_ready(cluster.get("pod", "lost-0"))
    cluster.wait_for(lambda: "63" in cluster.events("x" * 51 + "-0")[0]["message"], "the long name's refusal")

    cluster.annotate("pod", "big-0-1", {controls.FAIL: "host-oom"})
    cluster.wait_for(lambda: container_status(cluster, "big-0")["lastState"]["terminated"]["exitCode"] == 1)


def ready_group(revision, ready=True):
    metadata = {
        "labels": {f"{LABEL}/template-revision-hash": revision},
        "annotations": {f"{LABEL}/size": "1"},
    }
    status = {"conditions": [{"type": "Ready", "status": str(ready)}], "containerStatuses": []}
    return groups.Group({"metadata": metadata, "status": status}, {})


@pytest.mark.parametrize(
    ("surge", "order", "fewest", "most"), [(0, [2, 1, 0], 2, 3), (1, [3, 2, 1, 0], 3, 4)]
)
def test_groups_are_updated_from_the_highest_within_the_budget(surge, order, fewest, most):
    rollout = groups.advance(None, leader_worker_set(3, surge=surge), {})
    found = {index: ready_group(rollout.revision) for index in range(3)}
    lws, started, serving, counts = leader_worker_set(3, surge=surge, version="2"), [], [], []
    for step in range(40):
        rollout = groups.advance(rollout, lws, found)
        going = list(groups.to_delete(rollout, found))
        found = {i: group for i, group in found.items() if all(group.leader is not pod for pod in going)}
        for index in set(range(rollout.count)) - found.keys():
            found[index] = ready_group(rollout.revision, ready=False)
            started.append(index)
        serving.append(sum(group.ready for group in found.values()))
        counts.append(len(found))
        if step % 5 == 4:
            found = {index: ready_group(group.revision) for index, group in found.items()}
    assert (started, min(serving), max(counts), counts[-1]) == (order, fewest, most, 3)


def test_a_restarted_container_recreates_its_group():
    group, lws = ready_group("a"), leader_worker_set()
    assert not groups.must_be_recreated(lws, group, groups.Memory())
    group.leader["status"]["containerStatuses"].append({"restartCount": 1})
    assert groups.must_be_recreated(lws, group, groups.Memory())
    lws["spec"]["leaderWorkerTemplate"]["restartPolicy"] = "None"
    assert not groups.must_be_recreated(lws, group, groups.Memory())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-tp=8 -pp=2", "World size (16) is larger"),
        ("-tp=4 -pp=2 --nnodes=2", "World size (8) is smaller"),
        ("-tp=8 -pp=2 --nnodes=2 --node-rank=$(UNSET) --headless", "--node-rank"),
        ("-tp=8 -pp=2 --nnodes=2 --node-rank=1", "--headless"),
    ],
)
def test_a_layout_that_does_not_match_its_pods_is_refused(flags, cause):
    vllm = SimulatedVLLM(vllm_pod("a"), "vllm", ["org/model", *flags.split()], {}, GPUS["H100-SXM"], 8)
    assert cause in vllm.failure.cause


async def test_variables_expand_as_for_a_kubelet():
    pod = {"metadata": {"name": "a", "namespace": "b", "uid": "c"}, "spec": {"nodeName": "d"}}
    variables = [
        {"name": "EARLY", "value": "$(IP)"},
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "LATE", "value": "$(IP):1"},
    ]
    container = {"env": variables, "args": ["$(EARLY)", "$(LATE)", "$$(IP)", "$IP"]}
    found = await environment(None, pod, container, "127.0.0.9")
    assert command_line(container, found) == ["$(IP)", "127.0.0.9:1", "$(IP)", "$IP"]


def test_pods_run_on_slices_and_the_exporter_names_them(cluster):
    (mixed,) = cluster.add_nodes("h100", gpus=2, mig={"3g.40gb": 1, "1g.10gb": 2})
    (single,) = cluster.add_nodes("h100", gpus=1, mig={"3g.40gb": 2}, mig_strategy="single")
    wanted = {"fits": "mig-3g.40gb", "too-big": "mig-1g.10gb", "whole": "gpu", "single": "gpu"}
    for name, resource in wanted.items():
        pod = vllm_pod(name)
        pod["spec"]["containers"][0]["resources"]["limits"] = {f"nvidia.com/{resource}": 1}
        pod["spec"]["nodeSelector"] = {"kubernetes.io/hostname": single if name == "single" else mixed}
        cluster.apply(pod)
    for name in ("fits", "whole", "single"):
        cluster.wait_until_ready(name, "pod")
    cluster.wait_for(lambda: container_status(cluster, "too-big")["lastState"]["terminated"])

    samples = scrape(exporter_url(cluster, mixed))
    memory = [each for each in samples if each.name == "DCGM_FI_DEV_FB_USED"]
    slices = [each.labels for each in memory if "GPU_I_ID" in each.labels]
    assert len({each["GPU_I_ID"] for each in slices}) == 3
    assert len({each["UUID"] for each in slices}) == 1
    assert [each.labels["pod"] for each in samples if each.name == "DCGM_FI_DEV_GPU_UTIL"] == ["whole"]
    for node, pod in ((mixed, "fits"), (single, "single")):
        samples = scrape(exporter_url(cluster, node))
        (used_mib,) = values(samples, "DCGM_FI_DEV_FB_USED", pod=pod, GPU_I_PROFILE="3g.40gb")
        assert 30_000 < used_mib < 40_960
