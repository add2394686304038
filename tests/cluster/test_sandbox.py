"""What the sandbox's simulated nodes do, on the real control plane."""

import ipaddress

import pytest
import urllib3

from plimsoll.api.names import API_VERSION, MODEL_SHAPE_ANNOTATION, RESOURCE_ANNOTATION
from plimsoll.sandbox import controls
from plimsoll.sandbox.stand_in.failures import injected_kind
from plimsoll.sizing.architecture.layers import MLP, Attention, LayerGroup
from plimsoll.sizing.architecture.model import ModelShape, shape_to_json
from plimsoll.sizing.hardware.gpus import GPUS
from tests.cluster.harness import EVERYWHERE, condition, http_get, is_ready, scrape, values

LLAMA_8B = ModelShape(
    "llama", 4096, 128_256, 131_072, (LayerGroup(tuple(range(32)), Attention(32, 8, 128), mlp=MLP(14_336)),)
)


def vllm_pod(name, *flags, gpus=1, annotations=None):
    arguments = ["org/model", "--served-model-name", "chat", "--max-model-len=8192", f"-tp={gpus}", *flags]
    container = {
        "name": "vllm",
        "image": "vllm",
        "command": ["vllm", "serve"],
        "args": arguments,
        "resources": {"limits": {"nvidia.com/gpu": gpus}},
    }
    ours = {RESOURCE_ANNOTATION: "chat", MODEL_SHAPE_ANNOTATION: shape_to_json(LLAMA_8B)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": {**ours, **(annotations or {})}},
        "spec": {"containers": [container], "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]},
    }


def declare(cluster, **traffic):
    spec = {"model": {"id": "org/model"}, "traffic": traffic}
    return cluster.apply(
        {"apiVersion": API_VERSION, "kind": "InferenceDeployment", "metadata": {"name": "chat"}, "spec": spec}
    )


def serve(cluster, name, *flags, **options):
    """Start a pod, and return its URL."""
    cluster.apply(vllm_pod(name, *flags, **options))
    return f"http://{cluster.wait_until_ready(name, 'pod')['status']['podIP']}:8000"


def exporter_url(cluster, node):
    pod = cluster.wait_until_ready(f"nvidia-dcgm-exporter-{node}", "pod", "gpu-operator")
    return f"http://{pod['status']['podIP']}:9400/metrics"


def container_status(cluster, name):
    return cluster.get("pod", name)["status"]["containerStatuses"][0]


def refuses(url):
    try:
        http_get(url)
    except urllib3.exceptions.HTTPError:
        return True
    return False


def test_the_real_scheduler_fills_a_node_and_no_more(cluster):
    (node,) = cluster.add_nodes("h100")
    first, second = serve(cluster, "first", gpus=4), serve(cluster, "second", gpus=4)
    assert first != second
    models = http_get(f"{first}/v1/models").json()["data"]
    assert [(model["id"], model["max_model_len"]) for model in models] == [("chat", 8192)]
    assert http_get(f"{first}/health").status == 200

    cluster.apply(vllm_pod("third"))
    cluster.wait_for(
        lambda: "nvidia.com/gpu" in condition(cluster.get("pod", "third"), "PodScheduled")["message"]
    )
    cluster.kubectl("delete", "pod", "first")
    assert refuses(f"{first}/health")
    assert cluster.wait_until_ready("third", "pod")["spec"]["nodeName"] == node

    addresses = [pod["status"]["podIP"] for pod in cluster.list("pods", EVERYWHERE) if is_ready(pod)]
    addresses += [each["address"] for each in cluster.get("node", node)["status"]["addresses"]]
    assert len(set(addresses)) == 4
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses)


def test_a_pod_that_bypasses_the_scheduler_gets_no_gpu_that_is_held(cluster):
    (node,) = cluster.add_nodes("h100", gpus=1)
    serve(cluster, "first")
    intruder = vllm_pod("intruder")
    intruder["spec"]["nodeName"] = node
    cluster.apply(intruder)
    cluster.wait_for(lambda: cluster.get("pod", "intruder")["status"]["reason"] == "OutOfnvidia.com/gpu")


def test_readings_follow_the_declared_load_split_over_ready_pods(cluster):
    (node,) = cluster.add_nodes("h100")
    declare(cluster, concurrency=24, requests=[{"inputTokens": 2000, "outputTokens": 300}])
    url = serve(cluster, "first") + "/metrics"

    def in_flight():
        samples = scrape(url)
        return sum(
            values(samples, "vllm:num_requests_running") + values(samples, "vllm:num_requests_waiting")
        )

    cluster.wait_for(lambda: in_flight() == pytest.approx(24, rel=0.05))
    before = scrape(url)
    serve(cluster, "second")
    cluster.wait_for(lambda: in_flight() == pytest.approx(12, rel=0.05))
    after = scrape(url)

    def gain(name):
        return sum(values(after, name, model_name="chat")) - sum(values(before, name))

    finished = gain("vllm:request_success_total")
    assert finished > 0
    assert gain("vllm:generation_tokens_total") / finished == pytest.approx(300)
    assert gain("vllm:request_prompt_tokens_sum") / finished == pytest.approx(2000)
    assert gain("vllm:time_to_first_token_seconds_count") == pytest.approx(finished)
    buckets = values(after, "vllm:time_to_first_token_seconds_bucket")
    assert buckets == sorted(buckets)
    assert (
        0 < values(after, "vllm:kv_cache_usage_perc")[0] < values(before, "vllm:kv_cache_usage_perc")[0] < 1
    )

    gpus = scrape(exporter_url(cluster, node))
    held = {"pod": "first", "namespace": cluster.namespace, "container": "vllm"}
    assert 70_000 < values(gpus, "DCGM_FI_DEV_FB_USED", **held)[0] < 81_559
    assert 0 < values(gpus, "DCGM_FI_PROF_DRAM_ACTIVE", **held)[0] < 1
    assert 0 < values(gpus, "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", **held)[0] < 1
    assert values(gpus, "DCGM_FI_DEV_FB_USED").count(0) == 6

    cluster.annotate("infd", "chat", {controls.LOAD_FACTOR: "3"})
    cluster.wait_for(lambda: in_flight() == pytest.approx(36, rel=0.05))
    cluster.annotate("infd", "chat", {controls.LOAD_FACTOR: "0"})
    cluster.wait_for(lambda: in_flight() == 0)


def test_a_rate_beyond_capacity_queues(cluster):
    cluster.add_nodes("h100")
    declare(cluster, requestsPerSecond=2)
    url = serve(cluster, "first") + "/metrics"
    cluster.wait_for(lambda: values(scrape(url), "vllm:num_requests_running")[0] > 0)
    assert values(scrape(url), "vllm:num_requests_waiting")[0] < 1
    cluster.annotate("infd", "chat", {controls.LOAD_FACTOR: "200"})
    cluster.wait_for(lambda: values(scrape(url), "vllm:num_requests_waiting")[0] > 100)
    cluster.annotate("infd", "chat", {controls.LOAD_FACTOR: None})
    cluster.wait_for(lambda: values(scrape(url), "vllm:num_requests_waiting")[0] < 1)


def test_a_model_that_does_not_fit_crashes_with_its_cause_far_up_the_log(cluster):
    cluster.add_nodes("l4")
    cluster.apply(vllm_pod("long", "--max-model-len=131072"))
    cluster.wait_for(lambda: container_status(cluster, "long")["restartCount"] >= 1)
    cluster.wait_for(
        lambda: container_status(cluster, "long")["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    )
    assert container_status(cluster, "long")["lastState"]["terminated"]["exitCode"] == 1
    assert "larger than the available KV cache memory" in cluster.kubectl("logs", "long", "--previous").stdout
    tail = cluster.kubectl("logs", "long", "--previous", "--tail=50").stdout
    assert len(tail.splitlines()) == 50
    assert "See root cause above" in tail
    assert "KV cache" not in tail


def test_each_injected_failure_leaves_its_own_trace(cluster):
    cluster.add_nodes("h100")
    phrases = {
        "kv-too-small": "larger than the available KV cache memory",
        "cuda-oom": "CUDA out of memory",
        "gated": "gated repo",
        "gpu-busy": "less than desired GPU memory utilization",
    }
    for kind in (*phrases, "host-oom", "image-pull", "never-ready"):
        cluster.apply(vllm_pod(kind, annotations={controls.FAIL: kind}))
    cluster.apply(vllm_pod("spared", annotations={controls.FAIL: "cuda-oom,gpu=h200"}))

    def ending(name):
        return cluster.wait_for(lambda: container_status(cluster, name)["lastState"]["terminated"], name)

    for kind, phrase in phrases.items():
        assert ending(kind)["reason"] == "Error"
        assert phrase in cluster.kubectl("logs", kind, "--previous").stdout
    assert (ending("host-oom")["reason"], ending("host-oom")["exitCode"]) == ("OOMKilled", 137)
    assert container_status(cluster, "image-pull")["state"]["waiting"]["reason"] == "ImagePullBackOff"
    cluster.wait_until_ready("spared", "pod")
    assert "running" in container_status(cluster, "never-ready")["state"]
    assert not is_ready(cluster.get("pod", "never-ready"))
    assert cluster.kubectl("logs", "spared", "--previous", check=False).returncode != 0
    assert "GPU KV cache size" in cluster.kubectl("logs", "spared").stdout

    for kind in ("never-ready", "image-pull", "cuda-oom"):
        cluster.annotate("pod", kind, {controls.FAIL: None})
        cluster.wait_until_ready(kind, "pod")
    cluster.annotate("pod", "spared", {controls.FAIL: "host-oom"})
    assert ending("spared")["reason"] == "OOMKilled"


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ("cuda-oom, gpu=H100-SXM, max-tp=2", "cuda-oom"),
        ("cuda-oom,max-tp=1", None),
        ("cuda-oom,gpu=h200", None),
        ("cuda-oom,max-tp=two", None),
        ("meteor", None),
    ],
)
def test_an_injected_failure_can_be_limited(annotation, expected):
    assert injected_kind(annotation, GPUS["H100-SXM"], 2) == expected


def test_a_deleted_pod_serves_while_it_drains(cluster):
    cluster.add_nodes("h100")
    url = serve(cluster, "slow", annotations={controls.DRAIN_SECONDS: "3"})
    cluster.delete("pod", "slow")
    cluster.holds_for(1, lambda: cluster.get("pod", "slow") and not refuses(f"{url}/health"))
    cluster.wait_for(lambda: cluster.get("pod", "slow") is None)


def test_an_exporter_stops_when_deleted_or_switched_off(cluster):
    switched, deleted = cluster.add_nodes("h200", 2)
    urls = [exporter_url(cluster, node) for node in (switched, deleted)]
    cluster.kubectl("label", "node", switched, "--overwrite", f"{controls.DCGM_SWITCH_LABEL}=false")
    cluster.delete("pod", f"nvidia-dcgm-exporter-{deleted}", "gpu-operator")
    cluster.wait_for(lambda: all(map(refuses, urls)) and not cluster.list("pods", "gpu-operator"))
    cluster.kubectl("label", "node", switched, "--overwrite", f"{controls.DCGM_SWITCH_LABEL}=true")
    assert len(values(scrape(exporter_url(cluster, switched)), "DCGM_FI_DEV_FB_FREE", Hostname=switched)) == 8


def test_a_removed_node_takes_its_pods_and_can_come_back(cluster):
    (node,) = cluster.add_nodes("h100")
    url = serve(cluster, "first", gpus=8)
    cluster.remove_node(node)
    assert refuses(f"{url}/health")
    assert cluster.add_nodes("h100") == [node]
    serve(cluster, "first", gpus=8)


def test_pods_keep_serving_and_the_kubelet_reconnects_across_an_outage(cluster):
    cluster.add_nodes("h100")
    url = serve(cluster, "before")
    cluster.control_plane.stop_part("kube-apiserver")
    assert not cluster.api.answers("/readyz")
    assert http_get(f"{url}/health").status == 200
    cluster.control_plane.start_part("kube-apiserver")
    cluster.apply(vllm_pod("after"))
    cluster.wait_until_ready("after", "pod", timeout=60)
    assert container_status(cluster, "before")["restartCount"] == 0


def test_the_garbage_collector_knows_our_kinds_from_the_start(cluster):
    uid = declare(cluster)["metadata"]["uid"]
    owner = {"apiVersion": API_VERSION, "kind": "InferenceDeployment", "name": "chat", "uid": uid}
    metadata = {"name": "owned", "ownerReferences": [owner]}
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    cluster.delete("infd", "chat")
    cluster.wait_for(lambda: cluster.get("configmap", "owned") is None, timeout=15)
