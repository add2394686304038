"""Made-up files as large as users bring, and files made to cost the most for their size."""

import json

import yaml

from tests.bench.stored_runs import result, stage, vllm_result

CHAT = {
    "apiVersion": "plimsoll.dev/v1alpha1",
    "kind": "InferenceDeployment",
    "metadata": {"name": "chat"},
    "spec": {"model": {"id": "meta-llama/Llama-3.1-8B-Instruct", "maxContext": 8192}},
}
PODS_A_NODE = 15
_WHEN = "2026-01-31T12:00:00Z"
_IMAGE = "registry.example.com/team/service@sha256:" + "0123456789abcdef" * 4


def _conditions(count):
    return [
        {"lastProbeTime": None, "lastTransitionTime": _WHEN, "status": "True", "type": f"Condition{at}"}
        for at in range(count)
    ]


def _node():
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{at}": "true" for at in range(80)}
    labels |= {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3", "nvidia.com/gpu.count": "8"}
    offers = {"cpu": "192", "memory": "2000Gi", "nvidia.com/gpu": "8", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"creationTimestamp": _WHEN, "labels": labels, "name": "node-NODE", "uid": "node-NODE"},
        "status": {
            "allocatable": offers,
            "capacity": dict(offers),
            "conditions": [*_conditions(3), {"status": "True", "type": "Ready"}],
            "images": [{"names": [_IMAGE, f"{_IMAGE[:33]}:{at}"], "sizeBytes": 10**9} for at in range(30)],
        },
    }


def _pod():
    def mounts():
        return [{"mountPath": f"/var/run/data-{at}", "name": f"data-{at}"} for at in range(4)]

    def probe():
        return {"failureThreshold": 3, "httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}

    containers = [
        {
            "env": [{"name": f"SETTING_{at}", "value": f"value-{at}"} for at in range(10)],
            "image": _IMAGE,
            "livenessProbe": probe(),
            "name": name,
            "readinessProbe": probe(),
            "resources": {"limits": {"memory": "1Gi"}, "requests": {"cpu": "500m", "memory": "1Gi"}},
            "volumeMounts": mounts(),
        }
        for name in ("main", "sidecar")
    ]
    states = [
        {"imageID": _IMAGE, "name": each["name"], "ready": True, "volumeMounts": mounts()}
        for each in containers
    ]
    labels = {f"app.kubernetes.io/label-{at}": "service" for at in range(8)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"labels": labels, "name": "service-POD", "namespace": "team", "uid": "pod-POD"},
        "spec": {
            "containers": containers,
            "nodeName": "node-NODE",
            "tolerations": [
                {"effect": "NoExecute", "key": f"k{at}", "operator": "Exists"} for at in range(4)
            ],
            "volumes": [{"configMap": {"name": "settings"}, "name": f"data-{at}"} for at in range(4)],
        },
        "status": {"conditions": _conditions(5), "containerStatuses": states, "phase": "Running"},
    }


def cluster_dump(nodes, form):
    """Laid out as `kubectl get nodes,pods -A -o FORM` prints it."""
    if form == "yaml":
        node, pod = (yaml.safe_dump([each]) for each in (_node(), _pod()))
        start, gap, end = "apiVersion: v1\nitems:\n", "", "kind: List\n"
    else:
        node, pod = (
            f"\n{json.dumps(each, indent=4)}".replace("\n", "\n" + " " * 8) for each in (_node(), _pod())
        )
        start, gap, end = (
            '{\n    "apiVersion": "v1",\n    "items": [',
            ",",
            '\n    ],\n    "kind": "List"\n}\n',
        )
    yield start
    for at in range(nodes):
        yield gap * bool(at) + node.replace("NODE", str(at))
    for at in range(nodes * PODS_A_NODE):
        yield gap + pod.replace("POD", str(at)).replace("NODE", str(at // PODS_A_NODE))
    yield end


def sweep(stages):
    """Every stage at one load, so that each could pair with any other."""
    yield json.dumps(result(*(stage(2000 + at, meanInputTokens=100 + at) for at in range(stages))))


def detailed_run(requests):
    """`vllm bench serve --save-detailed`, with 1,000 tokens in each answer."""
    each = {"output_lens": [1000] * requests, "ttfts": [0.1] * requests, "itls": "GAPS"}
    start, end = json.dumps(vllm_result(completed=requests, num_prompts=requests, **each)).split('"GAPS"')
    gaps = json.dumps([0.015 + at / 3e7 for at in range(999)])
    yield from (start, "[", gaps, *[f", {gaps}"] * (requests - 1), "]", end)


def request_log(rows):
    for at in range(rows):
        tokens = f'"input_tokens": {500 + at % 997}, "output_tokens": {50 + at % 89}'
        yield f'{{"time": {1.7e9 + at / 20}, {tokens}}}\n'


def workloads(count):
    container = {"name": "vllm", "image": "vllm/vllm-openai:v0.11.0", "args": ["Qwen/Qwen3-8B"]}
    container |= {"resources": {"limits": {"nvidia.com/gpu": 1}}}
    for at in range(count):
        labels = {"app": f"model-{at}"}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
        for kind, version, spec in (
            ("Deployment", "apps/v1", {"selector": {"matchLabels": labels}, "template": template}),
            ("Service", "v1", {"selector": labels, "ports": [{"port": 8000}]}),
        ):
            yield json.dumps(
                {"apiVersion": version, "kind": kind, "metadata": {"name": f"m{at}"}, "spec": spec}
            )


def repeated_string():
    """440 kB that stand for 4 GB."""
    yield yaml.safe_dump(CHAT)
    args = f"[&a {'x' * 400_000}, {'*a, ' * 9_900}]"
    yield "  podTemplate: {spec: {containers: [{name: side, image: side, args: " + args + "}]}}\n"


def list_of(item, count, start="[", end="]"):
    yield from (start, *[f"{item}," * 1000] * (count // 1000), item, end)


def distinct_keys(count):
    """The most memory for each value."""
    yield '{"a": 1'
    yield from (f',"k{at:x}":"v{at:x}"' for at in range(count))
    yield "}"
