"""Who sets the replica count: `kubectl scale`, the real HPA controller, KEDA's schema, and Headroom mode."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.cluster.harness import REPOSITORY, condition, values
from tests.cluster.scenario import edit, event, pod_uids, ready, status
from tests.command import plimsoll
from tests.manifests import infd

EXAMPLES = REPOSITORY / "examples" / "autoscaling"
METRICS_API = "external.metrics.k8s.io"
LOAD_FACTOR = "sandbox.plimsoll.dev/load-factor"


@contextmanager
def metrics_adapter(cluster, operator):
    """A stand-in for prometheus-adapter that serves the operator's own metrics to the real API server."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = {"kind": "APIResourceList", "groupVersion": f"{METRICS_API}/v1beta1", "resources": []}
            if "/namespaces/" in (path := urlsplit(self.path).path):
                namespace, name = path.split("/")[-2:]
                found = values(operator.metrics(), name, namespace=namespace, deployment="chat")
                items = [{"metricName": name, "value": f"{value:g}", "timestamp": None} for value in found]
                answer = {
                    "kind": "ExternalMetricValueList",
                    "apiVersion": answer["groupVersion"],
                    "items": items,
                }
            self.send_response(200 if path.startswith(f"/apis/{METRICS_API}/") else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.control_plane.certificate, cluster.control_plane.key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # An ExternalName keeps the API server on loopback; a cluster IP would lead nowhere.
        service = {"type": "ExternalName", "externalName": "127.0.0.1"}
        api = {
            "group": METRICS_API,
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "insecureSkipTLSVerify": True,
            "service": {"namespace": cluster.namespace, "name": "adapter", "port": server.server_port},
        }
        name = f"v1beta1.{METRICS_API}"
        try:
            cluster.apply(
                {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "adapter"}, "spec": service},
                {
                    "apiVersion": "apiregistration.k8s.io/v1",
                    "kind": "APIService",
                    "metadata": {"name": name},
                    "spec": api,
                },
            )
            cluster.wait_for(
                lambda: condition(cluster.get("apiservice", name), "Available")["status"] == "True"
            )
            yield
        finally:
            cluster.delete("apiservice", name)
            server.shutdown()


def replicas_in_spec(cluster):
    return cluster.get("infd", "chat")["spec"]["replicas"]


def test_external_mode_is_seeded_once_obeys_kubectl_scale_and_goes_to_zero(cluster, operator):
    cluster.add_nodes("h100")
    manifest = infd("chat", scaling={"mode": "External", "minReplicas": 2})
    cluster.apply(manifest)
    assert cluster.wait_for(lambda: replicas_in_spec(cluster)) == 2
    ready(cluster, "chat", replicas=2)
    scale = cluster.api.request("GET", f"{cluster.api.path('infd', 'chat', cluster.namespace)}/scale")
    assert scale["status"] == {"replicas": 2, "selector": "plimsoll.dev/deployment=chat"}
    first = pod_uids(cluster, "chat")

    cluster.kubectl("scale", "infd/chat", "--replicas=3")
    cluster.apply(manifest)
    ready(cluster, "chat", replicas=3)
    assert first < pod_uids(cluster, "chat")
    edit(cluster, "chat", replicas=None)
    assert cluster.wait_for(lambda: replicas_in_spec(cluster)) == 3

    cluster.kubectl("scale", "infd/chat", "--replicas=0")
    assert ready(cluster, "chat", replicas=0)["plan"]["cost"]["perHour"] == 0
    assert not cluster.pods("chat")
    cluster.kubectl("scale", "infd/chat", "--replicas=1")
    assert ready(cluster, "chat", replicas=1)["readyReplicas"] == 1

    edit(cluster, "chat", scaling={"mode": "Planned"})
    assert "spec.replicas is ignored" in ready(cluster, "chat", replicas=2)["plan"]["warnings"][0]


def test_the_real_hpa_controller_follows_the_recommendation(cluster, new_operator):
    operator = new_operator("--scrape-interval=500ms").start()
    cluster.add_nodes("h100")
    with metrics_adapter(cluster, operator):
        cluster.kubectl("apply", "-f", EXAMPLES / "hpa.yaml")
        one_carries = ready(cluster, "chat", replicas=1)["plan"]["predicted"]["replicaRequestsPerSecond"]
        cluster.annotate("infd", "chat", {LOAD_FACTOR: str(0.95 * one_carries / 5)})
        ready(cluster, "chat", replicas=2)
        assert replicas_in_spec(cluster) == 2
        cluster.holds_for(2, lambda: replicas_in_spec(cluster) == 2, "nobody fighting the HPA")


def test_headroom_mode_keeps_to_its_bounds_and_holds_without_data(cluster, new_operator):
    operator = new_operator("--scrape-interval=300ms").start()
    cluster.add_nodes("h100")
    scaling = {"mode": "Headroom", "maxReplicas": 3, "scaleDownAfter": "1s"}
    cluster.apply(infd("chat", tp=1, traffic={"requestsPerSecond": 5}, scaling=scaling))
    ready(cluster, "chat", replicas=1)
    cluster.annotate("infd", "chat", {LOAD_FACTOR: "30"})
    assert "observed traffic" in ready(cluster, "chat", replicas=3)["plan"]["reason"]
    cluster.wait_for(lambda: status(cluster, "chat")["headroom"]["recommendedReplicas"] > 3)
    pods = pod_uids(cluster, "chat")

    # One scrape gives no rate, so this operator never has a recommendation.
    operator.kill()
    cluster.annotate("infd", "chat", {LOAD_FACTOR: "1"})
    operator = new_operator("--scrape-interval=1h").start()
    edit(cluster, "chat", traffic={"requestsPerSecond": 2})
    ready(cluster, "chat", replicas=3)
    cluster.holds_for(1.5, lambda: pod_uids(cluster, "chat") == pods, "the count")


def test_the_keda_example_is_valid_against_kedas_crd(cluster):
    crd = REPOSITORY.parent / "shared" / "peer-crds" / "scaledobjects.yaml"
    if not crd.is_file():
        pytest.skip("KEDA's CRD is not beside the repository")
    cluster.kubectl("apply", "--server-side", "-f", crd)
    cluster.kubectl("wait", "--for=condition=Established", "-f", crd)
    accepted = cluster.kubectl("apply", "-ndefault", "--dry-run=server", "-f", EXAMPLES / "keda.yaml")
    assert "scaledobject.keda.sh/chat created" in accepted.stdout
    misspelt = (EXAMPLES / "keda.yaml").read_text().replace("cooldownPeriod", "coolDownPeriod")
    assert (
        "coolDownPeriod"
        in cluster.kubectl(
            "apply", "-ndefault", "--dry-run=server", "-f-", stdin=misspelt, check=False
        ).stderr
    )


def test_a_slow_engine_gets_replicas_and_what_was_learnt_outlives_the_operator(cluster, new_operator):
    operator = new_operator("--scrape-interval=300ms").start()
    cluster.add_nodes("h100", 2)
    manifest = infd("chat", tp=1, traffic={"requestsPerSecond": 40}, slo={"ttft": "500ms", "tpot": "25ms"})
    manifest["metadata"]["annotations"] = {LOAD_FACTOR: "0", "sandbox.plimsoll.dev/time-factor": "1.6"}
    cluster.apply(manifest)
    ready(cluster, "chat")
    first = pod_uids(cluster, "chat")
    cluster.annotate("infd", "chat", {LOAD_FACTOR: "1"})
    assert "times as long as estimated" in event(cluster, "chat", "SlowerThanPlanned")["message"]
    cluster.wait_for(lambda: len(pod_uids(cluster, "chat")) > len(first), "more pods")
    cluster.wait_for(lambda: condition(cluster.get("infd", "chat"), "SLOMet")["status"] == "True", "the SLO")
    assert values(operator.metrics(), "plimsoll_slo_met", namespace=cluster.namespace) == [1]

    operator.kill()
    new_operator("--scrape-interval=1h").start()
    manifest["metadata"]["name"] = "same"
    cluster.apply(manifest)
    assert ready(cluster, "same")["plan"]["confidence"]["learntTimeFactor"] == pytest.approx(1.6, rel=0.1)
    assert first < pod_uids(cluster, "chat")


def test_a_schedule_raises_the_count_and_a_bad_one_is_refused(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("chat", tp=1))
    assert ready(cluster, "chat", replicas=1)["recentStarts"][0]["seconds"] < 60
    first = pod_uids(cluster, "chat")
    always = {"cron": "* * * * *", "timeZone": "Europe/Berlin", "minReplicas": 3}
    edit(cluster, "chat", scaling={"schedule": [always]})
    assert ready(cluster, "chat", replicas=3)["plan"]["schedule"]["minReplicas"] == 3
    raised = pod_uids(cluster, "chat")
    assert first < raised
    shown = plimsoll("status", "--kubeconfig", cluster.sandbox.kubeconfig, no_proxy="127.0.0.1").out
    assert "chat asks for at least 3 replicas now" in " ".join(shown.split())

    edit(cluster, "chat", scaling={"schedule": [always | {"timeZone": "Berlin", "minReplicas": 5}]})
    refusal = cluster.wait_for(lambda: condition(cluster.get("infd", "chat"), "Stalled"))
    assert "did you mean Europe/Berlin" in refusal["message"]
    assert pod_uids(cluster, "chat") == raised
