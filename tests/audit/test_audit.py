"""What an audit makes of what it has read. tests/cluster/test_migrating.py has the reading."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from plimsoll.audit.load import PodReader
from plimsoll.audit.model import Load
from plimsoll.audit.reading import Seen
from plimsoll.audit.run import audit_of
from plimsoll.audit.running import Hardware, running_of
from plimsoll.importing.convert import import_objects
from plimsoll.reports.audit import audit_report
from plimsoll.reports.formats.html.render import as_html
from plimsoll.sandbox.nodes import simulated_node
from tests.command import plimsoll
from tests.importing.spellings import deployment, mounted
from tests.manifests import LARGE, SMALL

MONTH = 730
PRICES = {"H100-SXM": 2.0, "H200-SXM": 1.0}
READY = {"readinessProbe": {"httpGet": {"path": "/health", "port": 8000}}}
LENGTHS = [{"inputTokens": 1000, "outputTokens": 250}]


def week(peak, **fields):
    traffic = {"requestsPerSecond": peak, "requests": LENGTHS}
    usual = {"source": "Prometheus", "observed_hours": 168, "mean_requests_per_second": peak / 3}
    return Load(traffic=traffic, **usual | fields)


def chat(name="llm", replicas=4, args=(), model=SMALL, **container):
    body = deployment(
        name, replicas=replicas, args=[model, "--max-model-len=8192", *args], **READY | container
    )
    body["metadata"]["namespace"] = "team"
    return body


def pods_of(workload, node):
    name, spec = workload["metadata"]["name"], workload["spec"]
    metadata = {
        "namespace": "team",
        "labels": {"pod-template-hash": "h"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": f"{name}-h"}],
    }
    return [
        {
            "metadata": metadata | {"name": f"{name}-h-{index}"},
            "spec": spec["template"]["spec"] | {"nodeName": node["metadata"]["name"]},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }
        for index in range(spec["replicas"])
    ]


def scene(*workloads, nodes=("h100",), prices=PRICES, others=None):
    """Each workload runs on a node of its own, in order."""
    made = [simulated_node(gpu, index) for index, gpu in enumerate(nodes)]
    pods = [pod for each, node in zip(workloads, made, strict=False) for pod in pods_of(each, node)]
    seen = Seen(objects={"Deployment": list(workloads), "Node": made, "Pod": pods} | (others or {}))
    hardware = Hardware(seen, prices)
    imported = import_objects(seen.to_import, allow_privileged=True)
    return seen, hardware, [running_of(each, seen, hardware) for each in imported]


def audited(*pairs, **options):
    seen, hardware, running = scene(*(workload for workload, _ in pairs), **options)
    return audit_of(seen, hardware, list(zip(running, (load for _, load in pairs), strict=True)), {})


def test_a_week_of_light_load_backs_a_saving_and_keeps_two_replicas():
    audit = audited((chat(), week(5)))
    (found,) = audit.workloads
    assert (found.now.cost_per_month, found.plan.replicas, found.doubts, found.risks) == (
        8 * MONTH,
        2,
        [],
        [],
    )
    assert (audit.totals.backed_saving_per_month, audit.totals.possible_saving_per_month) == (4 * MONTH, 0)
    assert found.now.headroom_percent > found.plan.headroom_percent


@pytest.mark.parametrize(
    ("doubt", "workload", "load", "prices"),
    [
        ("MeanLoadOnly", chat(), week(5, source="Pods"), PRICES),
        ("ShortHistory", chat(), week(5, observed_hours=48), PRICES),
        ("PodsUnobserved", chat(), week(5, unobserved_pods=1), PRICES),
        ("SlowerThanEstimated", chat(), week(5, tpot_mean_ms=40), PRICES),
        ("UnsizedFlags", chat(args=["--cpu-offload-gb=4"]), week(5), PRICES),
        (
            "ModelAssumed",
            chat(model="/m/Llama-3.1-8B-Instruct", **mounted("/m", {"nfs": {"path": "/"}})),
            week(5),
            PRICES,
        ),
        ("ReferencePrices", chat(), week(5), {}),
    ],
)
def test_a_saving_in_doubt_is_not_in_the_total(doubt, workload, load, prices):
    audit = audited((workload, load), prices=prices)
    assert audit.workloads[0].doubts == [doubt]
    assert audit.totals.backed_saving_per_month == 0 < audit.totals.possible_saving_per_month


def test_no_saving_is_claimed_without_a_load_or_under_too_much():
    audit = audited((chat("a"), "no pod answers"), (chat("b", replicas=2), week(80)), nodes=["h100"] * 3)
    unknown, busy = sorted(audit.workloads, key=lambda each: each.name)
    assert (unknown.obstacle, unknown.now.cost_per_month, unknown.plan) == ("LoadUnknown", 8 * MONTH, None)
    assert ([each.kind for each in busy.risks], busy.now.headroom_percent) == (["Overloaded"], 0)
    assert busy.plan.replicas > 2
    assert audit.totals.backed_saving_per_month == audit.totals.possible_saving_per_month == 0


def test_cheaper_gpus_that_another_workload_holds_are_not_counted_on():
    for holder_load in ("unknown", week(5000)):
        audit = audited(
            (chat("a"), week(5)), (chat("holder", replicas=8), holder_load), nodes=("h100", "h200")
        )
        assert audit.workloads[0].plan.gpu == "H100-SXM"
    assert audited((chat("a"), week(5)), nodes=("h100", "h200")).workloads[0].plan.gpu == "H200-SXM"


def test_an_autoscaled_workload_is_compared_at_its_minimum():
    scaler = {
        "metadata": {"namespace": "team"},
        "spec": {"minReplicas": 3, "scaleTargetRef": {"name": "llm"}},
    }
    audit = audited((chat(replicas=8), week(5)), others={"HorizontalPodAutoscaler": [scaler]})
    assert audit.totals.backed_saving_per_month == 2 * MONTH


def test_risks_are_found_and_no_key_is_shown():
    def risks(workload, load="unknown"):
        return {each.kind: each for each in audited((workload, load)).workloads[0].risks}

    probe = {"livenessProbe": {"initialDelaySeconds": 60}}
    tight = chat(
        replicas=1, model=LARGE, args=["-tp=2", "--max-model-len=65536", "--api-key=s3cr3t"], gpus=4, **probe
    )
    found = risks(tight, week(0.1, preemptions_per_request=0.2))
    assert found.keys() >= {"CacheTooSmall", "Preemptions", "UnusedGPUs", "CredentialInManifest"}
    assert (found["SmallSharedMemory"].found, found["ProbeKillsStart"].found) == (64 * 2**20, 90)
    report = audit_report(audited((tight, week(0.1))))
    assert "a probe kills it after 90 s, and a slow start takes about 1,530 s" in as_html(report)
    assert "s3cr3t" not in as_html(report) + json.dumps(report.payload)

    shm = mounted("/dev/shm", {"emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}})
    patient = {"startupProbe": {"failureThreshold": 300}}
    assert risks(chat(replicas=1, model=LARGE, args=["-tp=4"], gpus=4, **probe | patient | shm)) == {}


def test_pods_are_read_through_the_api_servers_proxy(monkeypatch):
    """The real one refuses the sandbox's loopback addresses, so a stand-in answers."""
    counters = {"request_success": 3600, "prompt_tokens": 360_000, "generation_tokens": 36_000}
    page = "vllm:num_requests_running 0\nvllm:num_requests_waiting 0\nprocess_start_time_seconds 400\n"
    page += "".join(f"vllm:{name}_total {count}\n" for name, count in counters.items())
    paths = []

    async def chunks():
        yield page.encode()

    @asynccontextmanager
    async def opened(_, path, **__):
        paths.append(path)
        yield SimpleNamespace(content=SimpleNamespace(iter_any=chunks))

    monkeypatch.setattr("plimsoll.audit.load.time", SimpleNamespace(time=lambda: 4000))
    (running,) = scene(chat(replicas=2, args=["--port=8080"]))[2]
    load = asyncio.run(PodReader(SimpleNamespace(open=opened)).load(running))
    assert paths[0] == "/api/v1/namespaces/team/pods/llm-h-0:8080/proxy/metrics"
    assert (load.mean_requests_per_second, load.observed_hours) == (2, 1)
    lengths = {"inputTokens": 100, "outputTokens": 10, "sharedPrefixPercent": 0}
    assert load.traffic == {"requestsPerSecond": 8, "requests": [lengths]}


@pytest.mark.parametrize(
    ("option", "fix"),
    [("--price=h100", "h100=2.50"), ("--ttft=0s", "longer than zero"), ("--days=3", "need --prometheus-url")],
)
def test_bad_options_are_refused_before_the_cluster_is_asked(option, fix, tmp_path):
    done = plimsoll("audit", option, KUBECONFIG=str(tmp_path / "none"))
    assert (done.code, fix in done.err) == (2, True)
