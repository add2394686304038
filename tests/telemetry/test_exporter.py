import aiohttp
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from plimsoll.errors import PlimsollError
from plimsoll.headroom.fleet import PlanInfo, PoolUsage, SliceUsage
from plimsoll.headroom.report import RESOURCES, Headroom, Latency, Missing, PodHeadroom
from plimsoll.telemetry.exporter import FleetMetrics, OperatorMetrics
from plimsoll.telemetry.server import serve
from tests.telemetry.loopback import HOST

CHAT = ("team", "chat")
FULL = Headroom(
    ratios=dict.fromkeys(RESOURCES, 0.25),
    bottleneck="compute",
    recommended_replicas=3,
    missing=(Missing("WarmingUp", "soon"),),
    pods=(PodHeadroom("a", "h100", 1, {"kv_cache": 0.2}), PodHeadroom("b", "h100", 3, {"kv_cache": 0.6})),
    requests_per_second=4,
    ttft_p95_seconds=0.3,
    tpot_p95_seconds=0.02,
    latencies={"ttft": Latency(0.6, 99, 0.5, missed=True), "tpot": Latency(0.03, 99)},
)


def series(metrics):
    text = generate_latest(metrics.registry).decode()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    found = {
        (
            sample.name.removeprefix("plimsoll_"),
            *(f"{k}={v}" for k, v in sorted(sample.labels.items())),
        ): sample.value
        for sample in samples
    }
    assert len(found) == len(samples), "Prometheus refuses a series that comes twice"
    return found


def filled(**options):
    metrics = FleetMetrics(**options)
    metrics.set_headroom({CHAT: FULL})
    metrics.set_pools([PoolUsage("h100", 16, 12, 8, 1)])
    metrics.set_plans([PlanInfo(*CHAT, 'odd/"model"', "h100", "H100-SXM", 2, 3, 2, 12.6)])
    return metrics


def test_names_and_labels():
    found, chat = series(filled()), ("deployment=chat", "namespace=team")
    for resource in ("kv_cache", "memory_bandwidth", "compute", "vram", "throughput"):
        assert found["headroom_ratio", *chat, f"resource={resource}"] == 0.25
    assert found["recommended_replicas", *chat] == 3
    assert [found["pool_gpus", "pool=h100", f"state={s}"] for s in ("total", "free", "wanted")] == [16, 12, 8]
    assert found["pod_headroom_ratio", *chat, "pod=a", "resource=kv_cache"] == 0.2
    assert found["pool_headroom_ratio", "pool=h100", "resource=kv_cache"] == pytest.approx(0.5)
    assert found["bottleneck", "bottleneck=compute", *chat] == 1
    assert found["telemetry_missing", *chat, "reason=WarmingUp"] == 1
    assert found["replicas", *chat, "state=ready"] == 2


def test_slices_and_pipeline_stages():
    metrics = FleetMetrics()
    metrics.set_pools([PoolUsage("h100", 8, 0, 0, 0, (SliceUsage("1g.10gb", 7, 2, 1),))])
    metrics.set_plans([PlanInfo(*CHAT, "m", "h100", "H100-SXM", 8, 1, 1, 33.6, pipeline_parallel=2)])
    found = series(metrics)
    states = ("total", "free", "wanted")
    assert [found["pool_slices", "pool=h100", "profile=1g.10gb", f"state={s}"] for s in states] == [7, 2, 1]
    assert {"tensor_parallel=8", "pipeline_parallel=2"} < set(next(k for k in found if k[0] == "plan_info"))


def test_latencies_stand_beside_their_targets():
    found = {
        (key[0], key[2], key[4]): value for key, value in series(filled()).items() if "percentile" in key[-1]
    }
    assert found == {
        ("latency_seconds", "latency=ttft", "percentile=95"): 0.3,
        ("latency_seconds", "latency=tpot", "percentile=95"): 0.02,
        ("latency_seconds", "latency=ttft", "percentile=99"): 0.6,
        ("latency_seconds", "latency=tpot", "percentile=99"): 0.03,
        ("latency_target_seconds", "latency=ttft", "percentile=99"): 0.5,
        ("slo_missed", "latency=ttft", "percentile=99"): 1,
    }


def test_what_is_not_known_has_no_series():
    metrics = FleetMetrics()
    metrics.set_headroom({CHAT: Headroom()})
    assert {key[0] for key in series(metrics)} == {"cost_per_hour", "oom_restarts"}


def test_series_go_with_their_object():
    metrics = filled()
    metrics.forget("team", "another")
    assert series(metrics) == series(filled())
    metrics.forget(*CHAT)
    assert {key[0] for key in series(metrics)} == {"pool_gpus", "pool_wanted_nodes"}
    metrics.set_pools([])
    assert series(metrics) == {}


def test_stale_headroom_is_dropped_and_plans_stay():
    now = 0
    metrics = filled(clock=lambda: now)
    now = 301
    names = {key[0] for key in series(metrics)}
    assert "plan_info" in names
    assert not names & {"headroom_ratio", "recommended_replicas", "pool_headroom_ratio"}


async def test_the_server_answers_metrics_and_probes():
    metrics, problem = filled(), "caches are filling"
    OperatorMetrics(metrics.registry).reconciles.inc()
    async with (
        serve(metrics.registry, HOST, 0, alive=lambda: None, ready=lambda: problem) as port,
        aiohttp.ClientSession(f"http://{HOST}:{port}") as session,
    ):

        async def get(path):
            async with session.get(path) as answer:
                return answer.status, answer.content_type, await answer.text()

        status, content_type, text = await get("/metrics")
        assert (status, content_type) == (200, "text/plain")
        assert "plimsoll_reconciles_total 1.0" in text
        assert 'plimsoll_recommended_replicas{deployment="chat",namespace="team"} 3.0' in text
        assert await get("/healthz") == (200, "text/plain", "ok\n")
        assert await get("/readyz") == (503, "text/plain", "caches are filling\n")
        problem = None
        assert (await get("/readyz"))[0] == 200


async def test_a_port_in_use_names_the_flag(servers):
    port = await servers.page(str)
    with pytest.raises(PlimsollError, match=f"port {port} .*--metrics-port"):
        async with serve(FleetMetrics().registry, HOST, port, alive=lambda: None, ready=lambda: None):
            pass
