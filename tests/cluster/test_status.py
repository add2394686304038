"""`plimsoll status`, before and after the operator starts, for an administrator and for a tenant."""

import json

from tests.cluster.prometheus import Prometheus, chart_job
from tests.cluster.scenario import ready
from tests.cluster.test_explain import tenant_kubeconfig
from tests.cluster.test_monitoring import dashboard_queries
from tests.cluster.test_plan_cluster import plan
from tests.command import plimsoll
from tests.manifests import gpu_pod, infd, pool


def test_it_shows_the_fleet(cluster, new_operator, tmp_path):
    def status(*arguments, kubeconfig=cluster.sandbox.kubeconfig):
        done = plimsoll("status", "--kubeconfig", kubeconfig, *arguments, no_proxy="127.0.0.1")
        assert done.code == 0, done.err
        return json.loads(done.out) if "-ojson" in arguments else done.out

    def free_gpus(source):
        pools = status("-ojson")["pools"]
        return [each.get("counts", {}).get("freeGPUs") for each in pools if each["source"] == source]

    tenant = tenant_kubeconfig(cluster, tmp_path / "tenant")
    assert status("-n", cluster.namespace).startswith(f"No InferenceDeployments in {cluster.namespace}:")

    cluster.add_nodes("h100")
    cluster.apply(infd("chat"))
    cluster.wait_for(lambda: free_gpus("NodeLabels") == [8], "a pool from the node's labels")
    assert "StatusBehind" in status()
    assert status("-ojson")["bill"]["total"]["idleOverflowPerMonth"] == 8 * 2.1 * 730

    cluster.apply(pool("h100", pricePerGPUHour=3))
    new_operator().start()
    ready(cluster, "chat")
    cluster.wait_for(lambda: free_gpus("GPUPool") == [7], "the pool's status")
    fleet = status("-A", "-ojson")
    expected = {"name": "chat", "state": "Ready", "pool": "h100", "layout": "TP1", "costPerMonth": 3 * 730}
    assert expected.items() <= fleet["deployments"][0].items()
    assert not {"NotRunning", "StatusBehind"} & {each["reason"] for each in fleet["attention"]}

    own = status("-ojson", kubeconfig=tenant)
    assert own["bill"]["total"] == {"costPerMonth": 3 * 730}
    assert (own["namespace"], own["pools"], own["totals"]) == (cluster.namespace, [], fleet["totals"])
    assert "You may not list every namespace" in own["notes"][0]
    refused = plimsoll("status", "-n", "default", "--kubeconfig", tenant, no_proxy="127.0.0.1")
    assert (refused.code, "that you may read" in refused.err) == (2, True)


def test_status_the_plan_and_the_dashboard_show_the_same_bill(cluster, operator):
    def bill(by):
        arguments = ("status", "--kubeconfig", cluster.sandbox.kubeconfig, f"--by={by}", "-ojson")
        found = json.loads(plimsoll(*arguments, no_proxy="127.0.0.1").out)["bill"]
        lines = {each.get("name", each["kind"]): each["costPerMonth"] / 730 for each in found["lines"]}
        return lines, found["total"]

    cluster.add_nodes("h100")
    (node,) = cluster.add_nodes("h200")
    pools = [pool("h100", pricePerGPUHour=2, reservedNodes=2), pool("h200", pricePerGPUHour=3)]
    cluster.apply(*pools, gpu_pod("job", 2, nodeName=node))
    cluster.kubectl("cordon", node)
    chat = infd("chat", tp=1, pools=["h100"], replicas=3)
    chat["metadata"]["labels"] = {"team": "search"}
    cluster.apply(chat)
    ready(cluster, "chat", replicas=3)
    held = {"search": 3 * 2, "OtherPods": 2 * 3, "UnavailableNodes": 6 * 3, "Idle": 13 * 2}
    cluster.wait_for(lambda: bill("label=team")[0] == held, "every GPU in a line")
    lines, total = bill("pool")
    assert lines == {"h100": 16 * 2, "h200": 8 * 3}
    amounts = [total[f"{name}PerMonth"] for name in ("cost", "used", "idleReserved", "overflow")]
    assert amounts == [56 * 730, 6 * 730, 26 * 730, 24 * 730]

    columns = dict(
        zip(*map(str.split, cluster.kubectl("get", "gpupool", "h100").stdout.splitlines()), strict=True)
    )
    assert (columns["RESERVED"], columns["COST/H"]) == ("2", "32")
    assert " h100 " in cluster.kubectl("get", "infd", "chat").stdout

    same = json.loads(plan(cluster, [chat], "-ojson").stdout)
    assert (same["bill"]["total"], same["billPerMonthChange"]) == (total, 0)
    # The limit of a team that does not state the reservation is on its own GPUs.
    more = infd("chat", tp=1, pools=["h100"], replicas=5)
    grown = json.loads(plan(cluster, [more], "-ojson", "--max-monthly-cost=7300").stdout)
    assert (grown["costPerMonthChange"], grown["billPerMonthChange"]) == (4 * 730, 0)
    assert not grown["costLimit"]["exceeded"]

    growth = json.loads(plan(cluster, [chat], "-ojson", "--traffic-factor=6").stdout)["growth"]
    assert growth["reserve"][0] == {"pool": "h100", "moreNodes": 1, "reservedNodes": 3, "maxNodes": 3}
    assert growth["stillShort"] == []

    queries = [query for query, _ in dashboard_queries(cluster.sandbox, "", "") if query.startswith("730 *")]
    with Prometheus(cluster.sandbox, [chart_job(cluster.sandbox, operator.url)], [], "500ms") as prometheus:
        cluster.wait_for(
            lambda: [value for query in queries for _, value in prometheus.query(query)] == amounts,
            "the same figures on the dashboard",
        )
