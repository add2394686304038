"""Resources for small models, and a client of the pods that serve them."""

import json
import time
from dataclasses import dataclass

import urllib3

from plimsoll.api.names import API_VERSION
from plimsoll.sandbox import controls
from tests.cluster.harness import condition, is_ready

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
API_KEY = "open-sesame"
START_SECONDS = 1200  # several servers may start at once on two cores


def resource(name, model_id, model=None, **fields):
    traffic = {"requestsPerSecond": 0.5, "requests": [{"inputTokens": 40, "outputTokens": 10}]}
    return {
        "apiVersion": API_VERSION,
        "kind": "InferenceDeployment",
        "metadata": {"name": name, "annotations": {controls.LOAD_FACTOR: "0"}},
        "spec": {"model": {"id": model_id, **(model or {})}, "traffic": traffic, **fields},
    }


def secret(name, key):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": key}}


def claim_of(cluster, name, folder):
    """A bound claim of a folder, as `model.source`."""
    size = {"storage": "1Gi"}
    common = {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
    for kind, spec in (
        ("PersistentVolume", {"capacity": size, "hostPath": {"path": str(folder)}}),
        ("PersistentVolumeClaim", {"resources": {"requests": size}, "volumeName": name}),
    ):
        cluster.apply({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": common | spec})
    return {"volume": {"persistentVolumeClaim": {"claimName": name}}}


@dataclass(frozen=True)
class Server:
    """One pod's vLLM, real or simulated."""

    manifest: dict
    pod: str
    url: str
    model: str
    api_key: str | None

    def request(self, path, body=None, *, key=API_KEY, headers=None, **options):
        """A GET, or a POST of `body`: a dictionary, or text that is sent as it is."""
        headers = {"Content-Type": "application/json", **(headers or {})}
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        text = json.dumps({"model": self.model, **body}) if isinstance(body, dict) else body
        method = options.pop("method", "GET" if body is None else "POST")
        return urllib3.request(
            method, self.url + path, body=text, headers=headers, timeout=300, retries=False, **options
        )

    def stream(self, path, body):
        """Each event's data, and the seconds after the request at which it came."""
        began = time.monotonic()
        body = {"stream": True, "stream_options": {"include_usage": True}, **body}
        response = self.request(path, body, preload_content=False)
        assert response.status == 200, response.data
        assert response.headers["Content-Type"] == "text/event-stream; charset=utf-8"
        return [
            (line.decode().removeprefix("data: ").strip(), time.monotonic() - began)
            for line in response
            if line.strip()
        ]


def wait_until_serving(cluster, name):
    """Gives up at once, with the pod's log, on a resource that stalls."""

    def settled():
        found = cluster.get("infd", name)
        return (is_ready(found) or condition(found, "Stalled")) and found

    found = cluster.wait_for(settled, f"{name} to be Ready", START_SECONDS)
    log = cluster.kubectl("logs", f"--selector=plimsoll.dev/deployment={name}", "--tail=60", check=False)
    assert is_ready(found), f"{condition(found, 'Stalled')}\n{log.stdout}"


def deploy(cluster, *manifests):
    """Applies them together, and returns a Server for the first pod of each."""
    cluster.apply(*manifests)
    servers = []
    for manifest in manifests:
        name, spec = manifest["metadata"]["name"], manifest["spec"]
        wait_until_serving(cluster, name)
        pod = cluster.pods(name)[0]
        model = spec["model"].get("servedNames", [spec["model"]["id"]])[0]
        url, key = f"http://{pod['status']['podIP']}:8000", API_KEY if "endpoint" in spec else None
        servers.append(Server(manifest, pod["metadata"]["name"], url, model, key))
    return servers
