"""Routes and InferencePools against their real CRDs. The tests speak for the Gateway's controller."""

import pytest
import yaml

from tests.cluster.harness import REPOSITORY, RESTRICTED, condition, values
from tests.cluster.scenario import edit, pod_uids, ready, serving, versions
from tests.command import plimsoll
from tests.manifests import infd, pool

CRDS = REPOSITORY.parent / "shared" / "peer-crds"
GATEWAY = {"gateway": {"name": "llm"}}
OF_THE_PICKER = ("deployments", "services", "serviceaccounts", "roles", "rolebindings")

pytestmark = pytest.mark.skipif(not CRDS.is_dir(), reason="Gateway API's CRDs are not beside the checkout")


@pytest.fixture
def install(cluster):
    files = []

    def crds(*plurals):
        files.extend(f"--filename={CRDS / each}.yaml" for each in plurals)
        cluster.kubectl("apply", "--server-side", *files)
        cluster.kubectl("wait", "--for=condition=Established", *files)

    yield crds
    if files:
        cluster.kubectl("delete", *files)


def said(cluster, reason):
    def found():
        each = condition(cluster.get("inferencedeployments", "chat"), "GatewayReady")
        return each.get("reason") == reason and each["message"]

    return cluster.wait_for(found, f"GatewayReady to say {reason}")


def answer(cluster, kind, **verdicts):
    """A verdict is True, or the reason why not."""
    conditions = [
        {
            "type": name,
            "status": str(verdict is True),
            "reason": name if verdict is True else verdict,
            "message": "as the test has it",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }
        for name, verdict in ({"Accepted": True, "ResolvedRefs": True} | verdicts).items()
    ]
    parent = {"parentRef": {"name": "llm"}, "controllerName": "example.com/gateway", "conditions": conditions}
    cluster.patch(kind, "chat", {"status": {"parents": [parent]}}, subresource="status")


def backends(cluster):
    return cluster.get("httproutes", "chat")["spec"]["rules"][0]["backendRefs"]


def test_the_route_comes_with_its_crd_weighs_unequal_groups_and_goes_with_its_field(
    cluster, install, operator
):
    cluster.add_nodes("H100-PCIe", pool="ours", gpus=4)
    cluster.add_nodes("h200", pool="cloud")
    cluster.apply(
        pool("ours", "H100-PCIe", pricePerGPUHour=2, reservedNodes=1, gpusPerNode=4),
        pool("cloud", "h200", pricePerGPUHour=4),
    )
    cluster.wait_for(lambda: [each["status"]["nodes"] for each in cluster.list("gpupools")] == [1, 1])
    endpoint = {"gateway": {"name": "llm", "hostnames": ["*.example.com"]}}
    load = {"traffic": {"requestsPerSecond": 5}, "slo": {"tpot": "40ms"}}
    cluster.apply(infd("chat", tp=1, endpoint=endpoint, **load))
    assert "httproutes.gateway.networking.k8s.io" in said(cluster, "CRDsMissing")
    ready(cluster, "chat")
    before = pod_uids(cluster, "chat")

    install("httproutes")
    said(cluster, "RoutePending")
    answer(cluster, "httproutes", Accepted="NotAllowedByListeners")
    assert "NotAllowedByListeners" in said(cluster, "RouteNotAccepted")
    cluster.wait_for(lambda: values(operator.metrics(), "plimsoll_gateway_ready") == [0])
    assert pod_uids(cluster, "chat") == before

    answer(cluster, "httproutes")
    assert f"/{cluster.namespace}/chat/v1" in said(cluster, "Routed")
    edit(cluster, "chat", traffic={"requestsPerSecond": 45})
    ready(cluster, "chat", replicas=6, pools="ours+cloud")
    assert "weights by capacity" in said(cluster, "Routed")
    selected = []
    for ref in backends(cluster):
        selector = cluster.get("services", ref["name"])["spec"]["selector"].items()
        selected.append([x for x in serving(cluster, "chat") if selector <= x["metadata"]["labels"].items()])
    assert len(selected) == 2
    assert all(selected)
    assert sum(map(len, selected)) == len(serving(cluster, "chat"))
    written = versions(cluster, "httproutes", "services")
    operator.restart()
    edit(cluster, "chat", rollout={"maxSurge": 2})
    ready(cluster, "chat")
    assert versions(cluster, "httproutes", "services") == written

    edit(cluster, "chat", endpoint={"gateway": {"hostnames": None}})
    cluster.wait_for(lambda: "hostnames" not in cluster.get("httproutes", "chat")["spec"])
    edit(cluster, "chat", endpoint=None)
    cluster.wait_for(lambda: not cluster.list("httproutes") and len(cluster.list("services")) == 1)
    ready(cluster, "chat", pools="cloud")  # with equal shares, the weak replicas no longer pay
    assert not condition(cluster.get("inferencedeployments", "chat"), "GatewayReady")


def test_the_inference_pool_gets_traffic_only_while_the_gateway_can_use_it(cluster, install, operator):
    cluster.kubectl("label", "namespace", cluster.namespace, *(f"{k}={v}" for k, v in RESTRICTED.items()))
    cluster.add_nodes("h100")
    install("httproutes", "inferencepools")
    cluster.apply(infd("chat", endpoint=GATEWAY | {"routing": "CacheAware", "networkPolicy": {}}))
    cluster.wait_for(lambda: cluster.get("deployments", "chat-picker")["status"]["readyReplicas"])
    cluster.wait_for(lambda: serving(cluster, "chat"))
    assert cluster.get("inferencepools", "chat")["spec"]["endpointPickerRef"]["name"] == "chat-picker"
    account = f"--as=system:serviceaccount:{cluster.namespace}:chat-picker"
    asked = (("watch", "pods"), ("watch", "inferencepools"), ("get", "secrets"), ("list", "pods", "-A"))
    answers = [cluster.kubectl("auth", "can-i", account, *each, check=False).returncode for each in asked]
    assert answers == [0, 0, 1, 1]

    answer(cluster, "httproutes", ResolvedRefs="InvalidKind")
    assert "endpoint.gateway.picker" in said(cluster, "RefsNotResolved")
    assert [each["kind"] for each in backends(cluster)] == ["Service"]
    answer(cluster, "httproutes")
    assert "until the picker is ready and the InferencePool is accepted" in said(cluster, "Routed")
    answer(cluster, "inferencepools")
    cluster.wait_for(lambda: [each["kind"] for each in backends(cluster)] == ["InferencePool"])

    edit(cluster, "chat", endpoint={"gateway": {"picker": False}})
    left = (*OF_THE_PICKER, "networkpolicies", "poddisruptionbudgets")
    cluster.wait_for(lambda: not any(cluster.get(kind, "chat-picker") for kind in left))
    assert (cluster.list("inferencepools"), backends(cluster)[0]["kind"]) == ([], "Service")


def test_a_refused_route_stops_nothing_else(cluster, install, operator):
    cluster.add_nodes("h100")
    install("httproutes")
    hard = {"count/httproutes.gateway.networking.k8s.io": "0"}
    cluster.apply(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}}
    )
    cluster.patch("resourcequotas", "q", {"status": {"hard": hard, "used": hard}}, subresource="status")
    cluster.apply(infd("chat", endpoint=GATEWAY))
    assert "quota" in said(cluster, "RouteRefused")
    ready(cluster, "chat")


def test_what_render_prints_is_valid(cluster, install, tmp_path):
    install("httproutes", "inferencepools")
    endpoint = {
        "gateway": {"name": "llm", "namespace": "edge", "sectionName": "https"},
        "routing": "CacheAware",
    }
    (path := tmp_path / "chat.yaml").write_text(
        yaml.safe_dump_all([pool("h100", maxNodes=1), infd("chat.v2", endpoint=endpoint)])
    )
    done = plimsoll("render", "-f", path, "--namespace", cluster.namespace)
    assert "pods demand no API key" in done.err
    created = cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", stdin=done.out).stdout
    assert {"httproute", "inferencepool", "rolebinding"} <= {
        each.split(".")[0] for each in created.splitlines()
    }
