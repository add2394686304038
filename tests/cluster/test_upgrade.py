"""The last release's operator starts some models, and today's takes them over."""

import signal
from contextlib import contextmanager

import pytest

from plimsoll.api.crds import custom_resource_definitions
from tests.cluster import released
from tests.cluster.harness import condition
from tests.cluster.recording import Recording
from tests.cluster.scenario import edit, pod_uids, ready, status, workloads
from tests.manifests import LARGE, infd, pool

SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"api-key": "k"}}
EDITED = {"env": [{"name": "SETTING", "value": "new"}]}
AT_REST = {
    "plain": infd("plain", tp=1, replicas=2),
    "keyed": infd("keyed", endpoint={"apiKeyFrom": {"name": "keys"}}),
    "followed": infd("followed", scaling={"mode": "Headroom", "minReplicas": 2}),
    "sliced": infd("sliced", "Qwen/Qwen3-0.6B"),
    "grouped": infd(
        "grouped", LARGE, placement={"tensorParallel": 8, "pipelineParallel": 2, "pools": ["h200"]}
    ),
}
UNDER_WAY = {"rolling": {"engine": EDITED}, "moving": {"placement": {"tensorParallel": 2}}}
NAMES = [*AT_REST, *UNDER_WAY]


@pytest.fixture
def old_operator(tmp_path, cluster, release, new_operator):
    """With its own CRDs. `new_operator` ends it."""
    checkout = released.unpack(tmp_path)
    cluster.install_leader_worker_set()
    cluster.control_plane.install_crds(released.crds_of(checkout))
    yield released.operator_of(checkout, cluster, release)
    cluster.control_plane.install_crds(custom_resource_definitions())


@contextmanager
def no_pod_gets_ready(cluster):
    cluster.sandbox.kubelet.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        cluster.sandbox.kubelet.send_signal(signal.SIGCONT)


def templates(cluster):
    """What a change to which would replace pods."""
    return {
        each["metadata"]["uid"]: each["spec"].get("template") or each["spec"]["leaderWorkerTemplate"]
        for kind in ("deployments", "leaderworkersets")
        for each in cluster.list(kind)
    }


def advice(cluster, name):
    return {each["reason"] for each in status(cluster, name).get("advice", ())}


def test_an_upgrade_restarts_no_model_and_finishes_what_was_under_way(cluster, old_operator, new_operator):
    with Recording(cluster) as recording:
        cluster.add_nodes("h100", 2)
        cluster.add_nodes("h100", gpus=1, mig={"1g.10gb": 7})
        cluster.add_nodes("h200", 2)
        cluster.apply(SECRET, pool("h100"), pool("h200"))
        old_operator.start()
        cluster.apply(*AT_REST.values(), *(infd(name, tp=1, replicas=2) for name in UNDER_WAY))
        plans = {name: ready(cluster, name, timeout=60)["plan"] for name in NAMES}
        assert not any("groups" in plan for plan in plans.values())
        assert (plans["sliced"]["migProfile"], plans["grouped"]["nodesPerReplica"]) == ("1g.10gb", 2)
        first = {name: pod_uids(cluster, name) for name in NAMES}

        with no_pod_gets_ready(cluster):
            for name, change in UNDER_WAY.items():
                edit(cluster, name, **change)
            cluster.wait_for(
                lambda: all(pod_uids(cluster, n) > first[n] for n in UNDER_WAY), "their new pods"
            )
            assert old_operator.stop() == 0
            begun, written = (
                {name: pod_uids(cluster, name) - first[name] for name in UNDER_WAY},
                templates(cluster),
            )
            cluster.control_plane.install_crds(custom_resource_definitions())
            operator = new_operator().start()
            cluster.wait_for(
                lambda: all(status(cluster, n)["plan"]["groups"] for n in NAMES), "today's status"
            )
            assert templates(cluster) == written

        for name in AT_REST:
            plan = ready(cluster, name)["plan"]
            assert [(each["pool"], each["replicas"]) for each in plan["groups"]] == [
                (plans[name]["pool"], plans[name]["replicas"])
            ]
            assert plan["cost"]["perHour"] == plans[name]["cost"]["perHour"]
        for name in UNDER_WAY:
            assert len(ready(cluster, name, timeout=60, replicas=2)["plan"]["groups"]) == 1
            assert begun[name] <= pod_uids(cluster, name)
            assert not first[name] & pod_uids(cluster, name)
        assert templates(cluster).items() <= written.items()
        assert all(pod_uids(cluster, name) == first[name] for name in AT_REST)
        assert condition(cluster.get("infd", "keyed"), "EndpointOpen")["status"] == "True"
        assert "NewPodSettings" in advice(cluster, "keyed")

        for name in ("plain", "keyed"):
            edit(cluster, name, engine=EDITED)
        for name in ("plain", "keyed"):
            ready(cluster, name, timeout=60)
            assert not first[name] & pod_uids(cluster, name)
            assert "NewPodSettings" not in advice(cluster, name)
        cluster.wait_for(lambda: len(workloads(cluster, "plain")) == 1, "the adopted workload to go")
        assert condition(cluster.get("infd", "keyed"), "EndpointOpen").get("status") != "True"
        assert all(pod_uids(cluster, name) == first[name] for name in ("followed", "sliced", "grouped"))
        assert not recording.broken_rules()
    assert "Traceback" not in operator.log()
