"""The chart's monitors, dashboard and counter list, and its alerts beside a real operator under load."""

import csv
import json
import math
import re

import pytest
import yaml

from plimsoll.sandbox.controls import DCGM_NAMESPACE, FAIL, GPU_MODEL, LOAD_FACTOR
from plimsoll.telemetry import dcgm
from tests.cluster.harness import OPERATOR_NAMESPACE, REPOSITORY, condition
from tests.cluster.prometheus import Prometheus, chart_job, chart_rules, hurried, monitor_job, monitoring
from tests.cluster.scenario import ready, status, workloads
from tests.manifests import LARGE, infd, pool

SHARED = REPOSITORY.parent / "shared"
PEER_CRDS = [SHARED / "peer-crds" / name for name in ("servicemonitors.yaml", "prometheusrules.yaml")]
# The panels that are empty without a canary, and without sleep. test_alerts.py gives them data.
OCCASIONAL = ("[Cc]anary", "plimsoll_(sleep|wake)_")


@pytest.mark.skipif(
    not PEER_CRDS[0].exists(), reason="Prometheus Operator's CRDs are not beside the checkout"
)
def test_the_real_crds_accept_the_monitors_and_rules(cluster, release):
    files = [f"--filename={path}" for path in PEER_CRDS]
    cluster.kubectl("apply", "--server-side", *files)
    cluster.kubectl("wait", "--for=condition=Established", *files)
    objects = monitoring(cluster.sandbox)
    ours = [
        each
        for (kind, _), each in objects.items()
        if kind in ("ServiceMonitor", "PrometheusRule", "ConfigMap")
    ]
    assert len(ours) == 5

    def create(text):
        arguments = ("create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f-")
        return cluster.sandbox.kubectl(*arguments, stdin=text)

    text = yaml.safe_dump_all(ours)
    assert (done := create(text)).returncode == 0, done.stderr
    assert "honorLabel" in create(text.replace("honorLabels", "honorLabel")).stderr  # so it does judge them


def test_the_monitor_selects_the_operators_service(sandbox):
    objects = monitoring(sandbox, "--set=monitoring.serviceMonitor.labels.release=stack")
    monitor = objects["ServiceMonitor", "plimsoll"]
    assert selects(monitor, objects["Service", "plimsoll-metrics"])
    assert monitor["metadata"]["labels"]["release"] == "stack"


def selects(monitor, service):
    (endpoint,) = monitor["spec"]["endpoints"]
    labelled = monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    return labelled and endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]


def counters(sandbox, *settings):
    config_map = monitoring(sandbox, *settings)["ConfigMap", "plimsoll-dcgm"]
    assert config_map["metadata"]["namespace"] == DCGM_NAMESPACE
    assert config_map["data"]["metrics"] == config_map["data"]["dcgm-metrics.csv"]
    lines = [line for line in config_map["data"]["metrics"].splitlines() if line and line[0] != "#"]
    rows = list(csv.reader(lines, skipinitialspace=True))
    assert all(
        len(row) == 3 and row[1] in ("gauge", "counter", "label") for row in rows
    )  # or it will not start
    assert len({row[0] for row in rows}) == len(rows)
    return {row[0] for row in rows}


def test_the_counter_list_turns_on_all_that_we_read(sandbox):
    listed = counters(
        sandbox, r"--set=monitoring.dcgmCounters.extraLines[0]=DCGM_FI_PROF_SM_ACTIVE\, gauge\, Busy."
    )
    assert "DCGM_FI_PROF_SM_ACTIVE" in listed

    def meanings(names):  # a renamed field has two names, and either will do
        return {dcgm._FIELDS[name][0] if name in dcgm._FIELDS else name for name in names}

    assert meanings(dcgm.DCGM_METRICS) - meanings(listed) == set()


@pytest.mark.skipif(not (SHARED / "scrapes").exists(), reason="real scrapes are not beside the checkout")
def test_the_counter_list_keeps_what_real_exporters_give_by_default(sandbox):
    text = "".join((SHARED / "scrapes" / f"dcgm-{gpu}-idle.prom").read_text() for gpu in ("l4", "l40s"))
    given = set(re.findall(r"^# TYPE (DCGM_\w+)", text, re.MULTILINE))
    assert len(given) > 20
    assert given - counters(sandbox) == set()


def dashboard_queries(sandbox, namespace, deployment):
    """Each query of the dashboard, with its variables filled in as Grafana would."""
    dashboard = json.loads(monitoring(sandbox)["ConfigMap", "plimsoll-grafana"]["data"]["plimsoll.json"])
    queries = [
        (target["expr"], re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        for panel in dashboard["panels"]
        if panel["type"] != "row"
        for target in panel["targets"]
    ]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append((selector, [label]))
    filled = {"namespace": namespace, "deployment": deployment, "__rate_interval": "1m"}
    return [(re.sub(r"\$(\w+)", lambda match: filled[match[1]], query), labels) for query, labels in queries]


def lacking_data(prometheus, queries):
    """The queries that give no number, or lack a label that their legend shows."""
    return [
        (query, labels)
        for query, labels in queries
        if not any(
            set(labels) <= found.keys() and math.isfinite(value) for found, value in prometheus.query(query)
        )
    ]


def vllm_jobs(cluster, pod):
    """The chart's monitor of vLLM for this pod, and for the same pod as if it were still loading."""
    monitor = monitoring(cluster.sandbox)["ServiceMonitor", "plimsoll-vllm"]
    assert selects(monitor, cluster.get("service", "chat"))
    found = {
        f"__meta_kubernetes_pod_label_{re.sub(r'[^a-z]', '_', key)}": value
        for key, value in pod["metadata"]["labels"].items()
    }
    address = f"{pod['status']['podIP']}:8000"
    return [
        monitor_job(monitor, address, {**found, "__meta_kubernetes_pod_ready": is_ready}) | {"job_name": job}
        for job, is_ready in (("vllm", "true"), ("loading", "false"))
    ]


def test_a_spike_is_seen_alerted_on_and_scaled_for_and_a_lost_exporter_is_named(cluster, new_operator):
    operator = new_operator("--scrape-interval=300ms").start()
    (node,) = cluster.add_nodes("h200")
    chat = infd(
        "chat",
        LARGE,
        tp=1,
        precision={"weights": "fp8"},
        traffic={"requestsPerSecond": 2},
        slo={"ttft": "2s", "tpot": "60ms", "latency": "60s"},
        scaling={"mode": "Headroom", "maxReplicas": 8, "scaleDownAfter": "3s"},
    )
    # A rate over one 300 ms interval is noisy, so the calm load lies well within one replica.
    chat["metadata"]["annotations"] = {LOAD_FACTOR: "0.4"}
    cluster.apply(pool("h200"), chat)
    ready(cluster, "chat", replicas=1)
    (workload,) = workloads(cluster, "chat")
    ours = f'namespace="{cluster.namespace}",deployment="chat"'
    jobs = [chart_job(cluster.sandbox, operator.url), *vllm_jobs(cluster, cluster.pods("chat")[0])]

    with Prometheus(cluster.sandbox, jobs, hurried(chart_rules(cluster.sandbox)), "500ms") as prometheus:

        def headroom():
            found = prometheus.query(f"plimsoll_headroom_ratio{{{ours}}}")
            return {labels["resource"]: ratio for labels, ratio in found}

        def firing(of_pools=False):
            return {
                alert["labels"]["alertname"]: alert["annotations"]["description"]
                for alert in prometheus.alerts()
                if alert["state"] == "firing" and ("pool" in alert["labels"]) == of_pools
            }

        def calm():
            assert firing() == {}
            return len(headroom()) == 5 and headroom()["throughput"] > 0.1

        cluster.wait_for(calm, "five kinds of headroom, and no alert")
        cluster.wait_for(
            lambda: firing(of_pools=True)["PlimsollPoolIdle"].startswith("87.5% of the bill of pool h200"),
            "seven of the node's eight GPUs to be called idle",
        )
        cluster.wait_for(
            lambda: prometheus.query('vllm:num_requests_running{deployment="chat"}'), "vLLM's own"
        )
        assert not prometheus.query(f'plimsoll_recommended_replicas{{namespace="{OPERATOR_NAMESPACE}"}}')

        def overloaded():
            described, now = firing()["PlimsollHeadroomLow"], status(cluster, "chat")
            assert now["headroom"]["percent"] == headroom()["throughput"] == 0
            assert f"The bottleneck is {now['headroom']['bottleneck']}." in described
            return now["plan"]["replicas"] >= 3

        # Real replicas load for minutes. These load until the alert has fired.
        cluster.annotate("node", node, {FAIL: "never-ready"})
        cluster.annotate("infd", "chat", {LOAD_FACTOR: "3"})
        cluster.wait_for(overloaded, "no headroom, the alert with its bottleneck, and more replicas")
        path = f"/apis/apps/v1/namespaces/{cluster.namespace}/deployments"
        changes = cluster.replay(path, workload["metadata"]["resourceVersion"])
        counts = [change["object"]["spec"]["replicas"] for change in changes]
        assert counts == sorted(counts), "it flapped"
        assert max(counts) <= 4, "it kept adding replicas while others loaded"
        cluster.annotate("node", node, {FAIL: None})
        cluster.wait_for(lambda: status(cluster, "chat")["readyReplicas"] >= 3 and calm(), "relief")
        cluster.annotate("infd", "chat", {LOAD_FACTOR: "0.4"})
        ready(cluster, "chat", replicas=1)

        # With a fault and then a gap in the readings, every panel has had something to show.
        cluster.annotate("node", node, {GPU_MODEL: "NVIDIA H100 80GB HBM3"})
        cluster.wait_for(lambda: firing().keys() == {"PlimsollGPUFault"}, "only the fault's alert")
        panels = dashboard_queries(cluster.sandbox, cluster.namespace, "chat")
        panels = [each for each in panels if not re.search("|".join(OCCASIONAL), each[0])]

        def only_the_gaps_panel_is_empty():
            empty = lacking_data(prometheus, panels)
            assert ["plimsoll_telemetry_missing" in query for query, _ in empty] == [True], empty
            return empty

        empty_panels = cluster.wait_for(only_the_gaps_panel_is_empty)

        cluster.patch(
            "node", node, {"metadata": {"labels": {"nvidia.com/gpu.deploy.dcgm-exporter": "false"}}}
        )
        cluster.wait_for(
            lambda: firing().keys() - {"PlimsollGPUFault"} == {"PlimsollGPUTelemetryMissing"},
            "the exporter's alert, and no other new one",
        )
        cluster.wait_for(lambda: headroom().keys() == {"throughput", "kv_cache"}, "vLLM's headroom alone")
        measured = condition(cluster.get("infd", "chat"), "HeadroomMeasured")
        assert (measured["status"], measured["reason"]) == ("False", "DCGMExporterNotFound")
        assert "from vLLM alone" in measured["message"]
        assert status(cluster, "chat")["headroom"]["percent"] > 10
        cluster.wait_for(lambda: lacking_data(prometheus, empty_panels) == [], "the gap's panel")
        assert not prometheus.query('up{job="loading"}')
        assert set(prometheus.rule_health().values()) == {"ok"}
