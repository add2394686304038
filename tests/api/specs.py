"""Specs, and whether they are valid. The files' reader and the API server must both agree."""

from tests.workload.rendering import MODEL


def _deployment(model=None, **fields):
    return "InferenceDeployment", {"model": {"id": MODEL, **(model or {})}, **fields}


def _pool(**fields):
    return "GPUPool", {"gpu": "H100-SXM", **fields}


def _profile(**fields):
    stage = {"concurrency": 8, "requests": [{}], "outputTokensPerSecond": 900}
    return "PerformanceProfile", {"model": MODEL, "gpu": "H100-SXM", "stages": [stage], **fields}


def _mig(strategy="mixed", **fields):
    return _pool(mig={"strategy": strategy, "slicesPerNode": {"1g.10gb": 7}, **fields})


_GPU = {"memoryGiB": 24, "bandwidthGBPerSecond": 600.5, "bf16TFLOPS": 125, "computeCapability": 8.6}

GOOD = [
    _deployment(),
    _deployment(trafic=None),  # kubectl drops it unseen
    *(_deployment({"maxContext": count}) for count in (8192, 8192.0, "8192", "32K", "1.5k", "0.5Mi")),
    *(_deployment(slo={"ttft": time}) for time in ("500ms", "0.5s", "1m30s")),
    _deployment(slo=None, replicas=None, traffic={"concurrency": 4, "requestsPerSecond": None}),
    _deployment(slo={"percentile": 99}, replicas=0, headroomPercent=0),
    _deployment(traffic={"tokensPerDay": "200M", "requests": [{"weight": 0.5}, {}]}),
    _deployment({"source": {"uri": "gs://b/m"}, "tokenFrom": {"name": "a.b"}}),
    _deployment({"source": {"volume": {"nfs": {"server": "s", "path": "/"}}, "path": "m"}}),
    _deployment({"adapters": [{"name": "a", "source": {"uri": "s3://b/a"}, "rank": 8}]}),
    _deployment({"adapters": [{"name": "a", "id": "b/a", "revision": "v1"}]}),
    _deployment(scaling={"minReplicas": 2, "maxReplicas": 2}),
    _deployment(scaling={"minReplicas": 0, "wake": {"timeout": "5m"}}),
    _deployment(scaling={"schedule": [{"cron": "0 8 * * *", "minReplicas": 2}]}),
    _deployment(traffic={"requests": [{"images": {"width": 64, "height": 64}}]}),
    _deployment(rollout={"canary": {"percent": 10}}),
    _deployment(endpoint={"gateway": {"name": "llm", "hostnames": ["a.example"]}}),
    _deployment(engine={"env": [{"name": "A", "valueFrom": {"fieldRef": {}}}], "version": "0.19"}),
    _deployment(podTemplate={"spec": {"runtimeClassName": "nvidia"}}),
    _pool(nodeSelector={"a": "b", "c": None}),
    _pool(pricePerGPUHour=2, maxNodes=0, tolerations=[{"operator": "Exists"}]),
    _pool(gpu=None, gpuSpec=_GPU, pricePerGPUHour=1, nodeSelector={"a": "b"}),
    _deployment(
        endpoint={"apiKeyFrom": {"name": "keys"}, "networkPolicy": {"allowFrom": [{"podSelector": {}}]}}
    ),
    ("GPUPool", {"gpu": "h100", "namespaces": ["search", "ads"]}),
    _deployment({"configFrom": {"name": "c"}, "cache": {"claimName": "c"}, "servedNames": ["a"]}),
    _deployment(placement={"pipelineParallel": 2, "allowMIG": False, "pools": ["a"], "gpus": ["h100"]}),
    _deployment(precision={"weights": "fp8"}, rollout={"allowDowntime": False}, engine={"args": ["-O3"]}),
    _pool(network={"gbitPerSecond": 400, "resources": {"vpc.amazonaws.com/efa": 32, "rdma/ib": "1"}}),
    _pool(network={"resources": {"rdma/ib": None}, "podTemplate": {"spec": {}}}),
    _mig(wholeGPUsPerNode=7),
    _mig(slicesPerNode={"1g.10gb": 7.0}),
    _mig("single", wholeGPUsPerNode=0),
    _profile(nodes=2, tensorParallel=8, pipelineParallel=2, engineArgs=["-O3"]),
]

# With the field that the message must name.
BAD = [
    (("InferenceDeployment", {}), "model"),
    (_deployment(trafic={"concurrency": 1}), "trafic"),
    (_deployment({"maxcontext": 8192}), "maxcontext"),
    (_deployment({"max_context": 8192}), "max_context"),
    *((_deployment({"id": name}), "id") for name in ("--port", "a/b/c", "a/b\n", "")),
    *(
        (_deployment({"maxContext": count}), "maxContext")
        for count in (0, -1, 1.5, True, "8.192", "8,192", "32KB", "0K", 10**15)
    ),
    *((_deployment(slo={"ttft": time}), "ttft") for time in (500, "500", "0s", "-1s", "5 s", "1d")),
    (_deployment(slo={"percentile": 97}), "percentile"),
    (_deployment(traffic={"concurrency": 1, "tokensPerDay": 1}), "traffic"),
    (_deployment(traffic={"requestsPerSecond": 0}), "requestsPerSecond"),
    (_deployment(traffic={"requestsPerSecond": "5"}), "requestsPerSecond"),
    (_deployment(traffic={"requests": []}), "requests"),
    (_deployment(traffic={"requests": [None]}), "requests"),
    (_deployment({"source": {}}), "source"),
    (_deployment({"adapters": [{"name": "a"}]}), "adapters"),
    (_deployment({"adapters": [{"name": "a", "id": "b/a", "source": {"uri": "s3://b/a"}}]}), "adapters"),
    (_deployment({"source": {"uri": "s3://b/m", "path": "m"}}), "source"),
    (_deployment({"source": {"uri": "https://b/m"}}), "uri"),
    (_deployment({"cache": {"claimName": "a..b"}}), "claimName"),
    (_deployment(scaling={"minReplicas": 3, "maxReplicas": 2}), "scaling"),
    (_deployment(precision={"weights": "FP8"}), "weights"),
    (_deployment(replicas=1.5), "replicas"),
    (_deployment(paused="true"), "paused"),
    (_deployment(engine={"args": ["--max-loras", 4]}), "args"),
    (_deployment(engine={"env": [{"name": "A", "value": "b", "valueFrom": {"fieldRef": {}}}]}), "env"),
    (_pool(gpu=None), "spec"),
    (_pool(gpuSpec=_GPU), "spec"),
    (_pool(nodeSelector={"a": 1}), "nodeSelector"),
    (_pool(pricePerGPUHour=-1), "pricePerGPUHour"),
    (_deployment(endpoint={"apiKeyFrom": {"key": "k"}}), "name"),
    (("GPUPool", {"gpu": "h100", "namespaces": []}), "namespaces"),
    (("GPUPool", {"gpu": "h100", "namespaces": ["team-*"]}), "namespaces"),
    *((_deployment(placement={"pipelineParallel": count}), "pipelineParallel") for count in (0, 129, "2")),
    (_deployment(placement={"allowMIG": "no"}), "allowMIG"),
    (_deployment(placement={"allowMig": False}), "allowMig"),
    (_pool(network={"gbitPerSecond": 0}), "gbitPerSecond"),
    *((_pool(network={"resources": {"rdma/ib": count}}), "resources") for count in (0, "many")),
    (_pool(tolerations=[{"tolerationSeconds": 2**63}]), "tolerationSeconds"),
    (_mig("Mixed"), "strategy"),
    (_mig("single", wholeGPUsPerNode=1), "mig"),
    (_mig("single", slicesPerNode={"1g.10gb": 1, "2g.20gb": 1}), "mig"),
    *((_mig(slicesPerNode=slices), "slicesPerNode") for slices in ({}, {"1g.10gb": None})),
    *((_profile(nodes=count), "nodes") for count in (0, 129, 1.5)),
    (_profile(stages=[{"requests": [{}], "outputTokensPerSecond": 900}]), "stages"),
]

_OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "u"}
METADATA = [
    *(({"name": name}, True) for name in ("70b", "llama-3.1", "a" * 253)),
    *(({"name": name}, False) for name in ("", "Chat", "a_b", "a.", "a..b", "a\n", "a" * 254, 1)),
    *(({"namespace": name}, name == "default") for name in ("default", True)),
    *(({"labels": {key: "a"}}, True) for key in ("A_b.c", "a.io/B", "a" * 63)),
    *(({"labels": {key: "a"}}, False) for key in ("", "a b", "a/b/c", "/a", "A.io/b", "a-", "a" * 64)),
    *(({"labels": {"a": value}}, True) for value in ("", None, "a" * 63)),
    *(({"labels": {"a": value}}, False) for value in ("Qwen/Qwen3-32B", "-a", "é", "a" * 64, 1, True)),
    ({"labels": ["a"]}, False),
    ({"label": {"a": "b"}}, False),
    ({"annotations": {"A.io/b": "any text\n"}}, True),
    ({"annotations": {"a b": "c"}}, False),
    *(({"annotations": {"a": "x" * (2**18 - spare)}}, bool(spare)) for spare in (0, 1)),
    *(({"finalizers": [name]}, name == "a.io/b") for name in ("a.io/b", "a b", 1)),
    *(({"ownerReferences": [owner]}, bool(owner)) for owner in (_OWNER, {})),
    *(({"generateName": prefix}, prefix == "a-") for prefix in ("a-", "A")),
    *(({"creationTimestamp": time}, True) for time in ("2026-01-31T12:00:00Z", None)),
    ({"creationTimestamp": "2026-01-31"}, False),
]

# Each is one value, as typed.
YAML_VALUES = [
    *"no On y N yEs ~ Null = << . 0 -0 +1 1. .5 -.5 +.5 ._5 .5_0 0.10 1.2.3 1e3 1E-3 1e_3 1_e3".split(),  # noqa: SIM905
    *"0x10 0X10 0x 0x_ 010 08 09.5 0_8 0o17 0O17 0b11 -0B11 0_x1 1_000 1__0 _1 1_ 1:30 1:30.5".split(),  # noqa: SIM905
    *"1e999 123e4567 1234567890123456789012345678901234567890 2026-01-01 2026-01-01T00:00:00Z".split(),  # noqa: SIM905
    *("!!str 1", "!!float 1", "!!int '1'", "!Ref a", "!reference [a, b]", "'010'", "a\t# tab"),
    *("{on: 1, N: 2}", "{'on': 1}", "{010: a, 1.0: b, 1.10: c}"),
    *("{<<: {a: 1, b: 1}, a: 2}", "{b: 2, <<: [{a: 1}, {a: 2}]}", "{'<<': {a: 1}}", "[&a {k: 1}, *a]"),
]


def manifest(kind, spec):
    return {"apiVersion": "plimsoll.dev/v1alpha1", "kind": kind, "metadata": {"name": "case"}, "spec": spec}
