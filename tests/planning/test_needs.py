"""Requests, selectors and tolerations, by kube-scheduler's rules."""

import pytest

from plimsoll.cluster.needs import Taint, constraints_of, requests_of
from plimsoll.cluster.nodes import node_from_object, pod_from_object
from plimsoll.sandbox.nodes import simulated_node
from tests.manifests import gpu_pod

LABELS = {"zone": "a", "gpus": "8", "metadata.name": "node-1"}


def cpus(amount, **more):
    return {"resources": {"requests": {"cpu": amount}}, **more}


def required(*terms, **spec):
    affinity = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}
    return constraints_of({"affinity": {"nodeAffinity": affinity}, **spec})


def term(key, operator, *values, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [cpus("1"), cpus("250m")]}, 1250),
        ({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, 2000),
        ({"containers": [{"resources": {"limits": {"cpu": 2}, "requests": {"cpu": 1}}}]}, 1000),
        ({"containers": [cpus("1")], "initContainers": [cpus("3"), cpus("2")]}, 3000),
        ({"containers": [cpus("1")], "initContainers": [cpus("2", restartPolicy="Always"), cpus("3")]}, 5000),
        ({"containers": [cpus("2")], "initContainers": [cpus("3"), cpus("2", restartPolicy="Always")]}, 4000),
        ({"containers": [cpus("1")], "overhead": {"cpu": "100m"}}, 1100),
        ({"containers": [cpus("1")], **cpus("4")}, 4000),
    ],
    ids=["sum", "limit", "request", "init", "after a sidecar", "before a sidecar", "overhead", "pod level"],
)
def test_requests(spec, millicores):
    assert requests_of(spec) == {"cpu": millicores, "pods": 1}


@pytest.mark.parametrize(
    ("terms", "selected"),
    [
        ([term("zone", "In", "a", "b")], True),
        ([term("rack", "In", "")], False),
        ([term("rack", "NotIn", "1")], True),
        ([term("zone", "NotIn", "a")], False),
        ([term("zone", "Exists")], True),
        ([term("zone", "DoesNotExist")], False),
        ([term("gpus", "Gt", "7")], True),
        ([term("gpus", "Lt", "8")], False),
        ([term("zone", "Gt", "0")], False),
        ([term("zone", "In", "b"), term("gpus", "Exists")], True),
        ([term("zone", "In", "a") | term("metadata.name", "In", "node-2", kind="matchFields")], False),
        ([{}], False),
        ([{"matchExpressions": []}], False),
    ],
)
def test_node_affinity(terms, selected):
    assert required(*terms).select(LABELS) is selected


def test_the_node_selector_and_the_affinity_must_both_hold():
    assert not required(term("zone", "Exists"), nodeSelector={"gpus": "4"}).select(LABELS)


def test_a_future_node_is_judged_by_the_labels_that_are_known():
    assert required(term("rack", "In", "1")).could_select(LABELS)
    assert not required(term("zone", "In", "b")).could_select(LABELS)


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "team", "operator": "Exists"}, True),
        ({"key": "team", "value": "ml", "effect": "NoSchedule"}, True),
        ({"key": "team"}, False),
        ({"key": "team", "value": "ml", "effect": "NoExecute"}, False),
        ({"key": "other", "operator": "Exists"}, False),
    ],
)
def test_tolerations(toleration, tolerated):
    taint = constraints_of({"tolerations": [toleration]}).untolerated([Taint("team", "ml", "NoSchedule")])
    assert (taint is None) is tolerated


def test_a_taint_that_only_prefers_keeps_nothing_away():
    node = simulated_node("h100") | {"spec": {"taints": [{"key": "a", "effect": "PreferNoSchedule"}]}}
    assert node_from_object(node).taints == ()


def test_finished_and_gated_pods_hold_nothing():
    assert pod_from_object(gpu_pod("job", 1)).constraints
    assert not pod_from_object(gpu_pod("job", 1, nodeName="x") | {"status": {"phase": "Succeeded"}})
    assert not pod_from_object(gpu_pod("job", 1, schedulingGates=[{"name": "queue"}])).constraints
