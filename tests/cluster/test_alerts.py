"""The chart's alerts on a real Prometheus, fed by the real exporter, and their runbook."""

import re
import time
from dataclasses import dataclass, replace
from itertools import count

import pytest
import yaml
from prometheus_client import start_http_server

from plimsoll.api.pool_status import PoolBill
from plimsoll.fleet.bill import Bill
from plimsoll.headroom.fleet import PlanInfo, SleepInfo
from plimsoll.headroom.missing import REASONS
from plimsoll.headroom.report import Comparison, Fault, Headroom, Latency, Missing, SLOVerdict
from plimsoll.telemetry.exporter import FleetMetrics, OperatorMetrics
from tests.cluster.harness import CHART, OPERATOR_NAMESPACE, REPOSITORY
from tests.cluster.prometheus import Prometheus, chart_job, chart_rules, hurried
from tests.cluster.test_monitoring import OCCASIONAL, dashboard_queries, lacking_data

# VRAM and bandwidth are nearly spent in a healthy vLLM.
ROOMY = {"throughput": 0.15, "kv_cache": 0.15, "vram": 0.02, "memory_bandwidth": 0.05, "compute": 0.05}
HEALTHY = Headroom(
    ratios=ROOMY,
    bottleneck="compute",
    recommended_replicas=2,
    latencies={"ttft": Latency(0.55, 95, 0.5, missed=False)},
    slo=SLOVerdict({}, "Met"),
    oom_restarts=2,  # long ago
    cost_per_hour=40,
    idle_cost_per_hour=6,
)


@dataclass(frozen=True)
class Deployment:
    report: Headroom | None = HEALTHY
    planned: int | None = 2
    ready: int = 2
    state: tuple[str, str] = ("Ready", "Serving")
    adapter: tuple[str, str] = ("Loaded", "Loaded")
    sleep: SleepInfo | None = None
    route: tuple[bool, str] = (True, "Routed")
    created: int = 2


def reporting(**changes):
    return Deployment(replace(HEALTHY, **changes))


def lacking(reason, **changes):
    return reporting(missing=(Missing(reason, ""),), **changes)


def drifting(**ratios):
    return reporting(drift=ratios)


UNSERVED = Headroom(missing=(Missing("NoReadyPods", ""),))
LOADING = Deployment(UNSERVED, ready=0, state=("Reconciling", "Starting"))
ASLEEP = Deployment(
    UNSERVED, planned=0, ready=0, state=("Ready", "Asleep"), sleep=SleepInfo("Asleep", 0, 0, None)
)


def on_trial(*state, ready=3):
    """One canary beside two old replicas, for a spec of eight smaller ones. It looks like a spare, too."""
    report = replace(HEALTHY, canary=Comparison(0, 100, {"ttft": 1.1}, 0.01, 0))
    return Deployment(report, planned=8, created=3, ready=ready, state=state)


# These come close to an alert, and must never raise one.
QUIET = {
    "healthy": Deployment(),
    "asleep": ASLEEP,
    "moving": Deployment(ready=3, report=replace(HEALTHY, recommended_replicas=3)),
    "long-canary": on_trial("Reconciling", "Canary"),
    "one-pod-is-new": lacking("WarmingUp"),
    "better-than-planned": drifting(token_time=0.5, kv_cache_tokens=2),
    "near-the-plan": drifting(token_time=1.4, kv_cache_tokens=0.9, input_tokens=1.4, output_tokens=0.7),
    "rush-hour": drifting(load=3),
    "idle-but-cheap": reporting(recommended_replicas=1, idle_cost_per_hour=1.5),
}

# Each is healthy at first, then turns into this, and raises just these.
TROUBLE = {
    "down": (LOADING, "DeploymentDown", "ReplicasMissing"),
    "first-start": (LOADING, "ReplicasMissing"),
    "waking": (LOADING, "ReplicasMissing"),
    "turns-away": (ASLEEP, "WakeFailing"),
    "sleepless": (Deployment(sleep=SleepInfo(None, 0, 0, "NoWakerImage")), "SleepBlocked"),
    "paused": (replace(LOADING, state=("Ready", "Paused")),),
    "cordoned": (Deployment(state=("Stalled", "DrainBlocked")), "DrainBlocked"),
    "unrouted": (Deployment(route=(False, "RouteNotAccepted")), "GatewayNotReady"),
    "passed": (on_trial("Reconciling", "AwaitingPromotion"), "CanaryWaiting"),
    "undecided": (on_trial("Stalled", "CanaryUndecided"), "CanaryWaiting"),
    "old-pod-lost": (on_trial("Reconciling", "Canary", ready=2), "ReplicasMissing"),
    "failed": (Deployment(state=("Stalled", "CanaryFailed")), "CanaryWithdrawn"),
    "stopped": (Deployment(state=("Stalled", "CanaryWithdrawn")), "CanaryWithdrawn"),
    "no-plan": (Deployment(None, None, state=("Stalled", "DoesNotFit")), "DeploymentStalled"),
    "no-room": (Deployment(ready=1, state=("Stalled", "ReplicasMissing")), "DeploymentStalled"),
    "slow": (reporting(latencies={"tpot": Latency(0.09, 99, 0.04, missed=True)}), "SLOMissed"),
    "not-mended": (reporting(slo=SLOVerdict({}, "SlowerEngine")), "SLONotMet"),
    "busy": (reporting(ratios=ROOMY | {"throughput": 0.05}, recommended_replicas=3), "HeadroomLow"),
    "cache-full": (reporting(ratios=ROOMY | {"kv_cache": 0.05}), "HeadroomLow"),
    "killed": (reporting(oom_restarts=3), "OOMRestarts"),
    "killed-pod-gone": (reporting(oom_restarts=0),),
    "bad-adapter": (Deployment(adapter=("Failed", "Invalid")), "AdapterFailed"),
    "faulty": (reporting(faults=(Fault("pod", "node", "3", "xid"),)), "GPUFault"),
    "unreachable": (lacking("VLLMScrapeFailed", ratios={}), "TelemetryMissing"),
    "half-reachable": (lacking("VLLMScrapeFailed"), "TelemetryMissing"),
    "unreported": (Deployment(None), "TelemetryMissing"),
    "no-exporter": (lacking("DCGMExporterNotFound"),),  # its alert is the fleet's
    "slow-tokens": (drifting(token_time=1.6), "TokenTimeDrift"),
    "small-cache": (drifting(kv_cache_tokens=0.8), "KVCacheDrift"),
    "long-prompts": (drifting(input_tokens=2), "TrafficDrift"),
    "short-answers": (drifting(output_tokens=0.5), "TrafficDrift"),
    "oversized": (reporting(recommended_replicas=1, idle_cost_per_hour=24), "IdleSpend"),
}


def publish(metrics, deployments):
    fleet = {("team", name): each for name, each in deployments.items() if each}
    metrics.set_headroom({key: each.report for key, each in fleet.items() if each.report})
    metrics.set_states({key: each.state for key, each in fleet.items()})
    metrics.set_sleepers({key: each.sleep for key, each in fleet.items() if each.sleep})
    metrics.set_routes({key: each.route for key, each in fleet.items()})
    metrics.set_adapters([(*key, "sql", *each.adapter) for key, each in fleet.items()])
    metrics.set_plans(
        [
            PlanInfo(
                *key,
                "model",
                "h100",
                "H100-SXM",
                8,
                each.planned,
                each.ready,
                40,
                created_replicas=each.created,
            )
            for key, each in fleet.items()
            if each.planned is not None
        ]
    )


def bill(per_hour, idle_share):
    unheld = per_hour * idle_share
    parts = {
        "deployments_per_hour": per_hour - unheld,
        "idle_per_hour": unheld / 2,
        "unavailable_per_hour": unheld / 2,
    }
    return Bill({"h100": PoolBill(overflow_per_hour=per_hour, **parts), "empty": PoolBill()})


@pytest.fixture
def exporter():
    metrics = FleetMetrics()
    own = OperatorMetrics(metrics.registry)
    server, _ = start_http_server(0, "127.0.0.1", metrics.registry)
    yield metrics, own, server
    server.shutdown()
    server.server_close()


def test_every_alert_is_quiet_in_health_and_fires_on_its_trouble(cluster, exporter):
    metrics, own, server = exporter
    rules = chart_rules(cluster.sandbox)
    before = QUIET | dict.fromkeys(TROUBLE, Deployment()) | {"first-start": None, "turns-away": ASLEEP}
    publish(metrics, before)
    metrics.set_bill(bill(100, idle_share=0.4))
    job = chart_job(cluster.sandbox, f"http://127.0.0.1:{server.server_port}")

    with Prometheus(cluster.sandbox, [job], hurried(rules), "500ms") as prometheus:

        def raised(*states):
            return {
                (
                    alert["labels"].get("deployment"),
                    alert["labels"]["alertname"].removeprefix("Plimsoll"),
                ): alert
                for alert in prometheus.alerts()
                if alert["state"] in states
            }

        def quiet():
            own.scrape_seconds.observe(0.1)
            own.reconciles.inc()
            # One scrape that times out makes the operator's own alerts pending, and rightly.
            return not raised("firing") and not any(deployment for deployment, _ in raised("pending"))

        cluster.wait_for(lambda: quiet() and prometheus.query("up == 1"), "the first scrapes")
        publish(metrics, before | {"waking": ASLEEP})
        cluster.holds_for(2.5, quiet, "no alert in a healthy fleet")

        troubled, refusals = QUIET | {name: trouble[0] for name, trouble in TROUBLE.items()}, count(9, 9)
        expected = {(name, alert) for name, (_, *alerts) in TROUBLE.items() for alert in alerts}
        expected |= {(None, "GPUTelemetryMissing"), (None, "OperatorFailing"), (None, "OperatorStuck")}
        expected |= {(None, "BillJump"), (None, "PoolIdle")}
        began = time.monotonic()

        def all_firing():
            own.reconcile_errors.inc()
            turning_away = replace(ASLEEP, sleep=SleepInfo("Waking", 0, next(refusals), None))
            publish(metrics, troubled | {"turns-away": turning_away})
            # It keeps rising, as a new level soon counts as usual.
            metrics.set_bill(bill(100 * 2 ** (time.monotonic() - began), idle_share=0.6))
            firing = raised("firing")
            assert (firing.keys() ^ expected, raised("pending")) == (set(), {})
            return firing

        firing = cluster.wait_for(all_firing, "each trouble's alerts, and no other")
        assert prometheus.query('plimsoll_deployment_state{deployment="paused", state="Paused"}')
        for name, metric in zip(("passed", "turns-away"), OCCASIONAL, strict=True):
            panels = dashboard_queries(cluster.sandbox, "team", name)
            assert (panels := [each for each in panels if re.search(metric, each[0])])
            assert lacking_data(prometheus, panels) == []
        assert set(prometheus.rule_health().values()) == {"ok"}

        server.shutdown()
        server.server_close()
        firing[None, "OperatorDown"] = cluster.wait_for(lambda: raised("firing")[None, "OperatorDown"])

    assert {f"Plimsoll{alert}" for _, alert in firing} == {rule["alert"] for rule in rules}
    said = {key: alert["annotations"]["description"] for key, alert in firing.items()}
    for (deployment, _), alert in firing.items():
        assert alert["labels"]["namespace"] == ("team" if deployment else OPERATOR_NAMESPACE)
        assert not {"instance", "job"} & alert["labels"].keys()
    assert [text for text in said.values() if re.search(r"error expanding|no value|%!|  |\n", text)] == []
    assert re.fullmatch(
        r"team/busy has [\d.]+% headroom. The bottleneck is compute. Replicas recommended: 3.",
        said["busy", "HeadroomLow"],
    )
    assert "team/no-plan is Stalled (DoesNotFit)." in said["no-plan", "DeploymentStalled"]
    assert "(VLLMScrapeFailed)" in said["unreachable", "TelemetryMissing"]
    assert "team/failed was withdrawn (CanaryFailed)" in said["failed", "CanaryWithdrawn"]
    assert "of the bill of pool h100" in said[None, "PoolIdle"]


def test_only_a_bill_beyond_the_weeks_peak_is_a_jump(sandbox):
    """The rule as it is shipped, over a past of three days."""
    (rule,) = (each for each in chart_rules(sandbox) if each["alert"] == "PlimsollBillJump")
    now, hours = int(time.time()), [step / 15 for step in range(72 * 15, -1, -1)]  # ago, every 4 minutes
    pasts = {
        "daily-peak": {"h100": lambda ago: 300 if ago % 24 < 3 else 100},
        "moved": {"h100": lambda ago: 100 * (ago >= 2), "h200": lambda ago: 120 * (ago < 2)},
        "old-news": {"h100": lambda ago: 200 if ago < 7 else 100},
        "jump": {"h100": lambda ago: 200 if ago < 2 else 100},
    }
    name = "plimsoll_pool_bill_per_hour"
    series = [
        (
            {"__name__": name, "past": past, "pool": pool, "line": "overflow"},
            [(now - ago * 3600, cost(ago)) for ago in hours],
        )
        for past, pools in pasts.items()
        for pool, cost in pools.items()
    ]
    with Prometheus(sandbox, []) as prometheus:
        prometheus.write(series)
        fired = {
            past: prometheus.query(rule["expr"].replace(name, f'{name}{{past="{past}"}}')) for past in pasts
        }
    assert fired == {"daily-peak": [], "moved": [], "old-news": [], "jump": [({}, 200)]}


def test_the_reasons_that_rules_name_exist(sandbox):
    text = "".join(rule["expr"] for rule in chart_rules(sandbox))
    patterns = re.findall(r'plimsoll_telemetry_missing{reason.~"(.*?)"', text)
    assert patterns
    for name in "|".join(patterns).split("|"):
        assert any(re.fullmatch(name, reason) for reason in REASONS), name
    states = "|".join(re.findall(r'plimsoll_deployment_state{reason=~?"(.*?)"', text)).split("|")
    known = re.findall(r"`(\w+)`", (REPOSITORY / "docs" / "troubleshooting.md").read_text())
    assert "Canary" in states
    assert set(states) - set(known) == set()


def test_values_tune_the_alerts(sandbox):
    settings = (
        "alerts.headroomLow.threshold=0.25",
        "alerts.headroomLow.for=1m",
        "alerts.headroomLow.severity=page",
        "alerts.idleSpend.enabled=false",
        "alertLabels.team=ml",
        "runbookURL=https://wiki.example/alerts",
    )
    tuned = chart_rules(sandbox, *(f"--set=monitoring.prometheusRule.{each}" for each in settings))
    rules = {rule["alert"]: rule for rule in tuned}
    assert "PlimsollIdleSpend" not in rules
    rule = rules["PlimsollHeadroomLow"]
    assert rule["expr"].endswith("< 0.25\n")
    assert (rule["for"], rule["labels"]) == ("1m", {"severity": "page", "team": "ml"})
    assert rule["annotations"]["runbook_url"] == "https://wiki.example/alerts#plimsollheadroomlow"


def test_every_alert_has_a_runbook_and_defaults(sandbox):
    runbook = (REPOSITORY / "docs" / "monitoring.md").read_text()
    names = [rule["alert"] for rule in chart_rules(sandbox)]
    assert sorted(re.findall(r"^### (Plimsoll\w+)", runbook, re.MULTILINE)) == sorted(names)
    rules = yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())["monitoring"]["prometheusRule"]["alerts"]
    assert rules.keys() == defaults.keys()
    for key, default in defaults.items():
        assert ("THRESHOLD" in rules[key]["expr"]) == ("threshold" in default)
