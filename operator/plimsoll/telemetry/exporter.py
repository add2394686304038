"""Our Prometheus metrics. Their names and labels are public: add to them, never change them."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from plimsoll.fleet.bill import Bill
from plimsoll.headroom.fleet import DeploymentKey, PlanInfo, PoolUsage, SleepInfo
from plimsoll.headroom.report import Headroom, pool_ratios

_DEPLOYMENT = ("namespace", "deployment")

# One number for each deployment: the metric, the field of Headroom, and the help text.
_SCALARS = (
    ("recommended_replicas", "recommended_replicas", "Replicas that the observed load needs."),
    ("requests_per_second", "requests_per_second", "Requests arriving, served or not."),
    ("running_requests", "running_requests", "Requests being served."),
    ("waiting_requests", "waiting_requests", "Requests waiting for room in a batch."),
    ("request_input_tokens", "input_tokens", "Mean input length of a request."),
    ("request_output_tokens", "output_tokens", "Mean output length of a request."),
    ("preemptions_per_second", "preemptions_per_second", "Requests evicted from a full KV cache."),
    ("oom_restarts", "oom_restarts", "Out-of-memory restarts of the current pods."),
    ("cost_per_hour", "cost_per_hour", "Price of the GPUs that the pods hold."),
    (
        "idle_cost_per_hour",
        "idle_cost_per_hour",
        "The part of the pods' price that is headroom, or still loading.",
    ),
    ("cost_per_million_output_tokens", "cost_per_million_output_tokens", "Cost of the output served."),
    ("cost_per_million_tokens", "cost_per_million_tokens", "Cost of the input and output served."),
)


class FleetMetrics(Collector):
    """Series built afresh from the latest snapshots, so they go when their object goes.

    Scrapes are rendered in another thread: snapshots are replaced whole, never changed in place.
    """

    def __init__(self, *, max_age_seconds: float = 300.0, clock: Callable[[], float] = time.monotonic):
        self._max_age_seconds = max_age_seconds
        self._clock = clock
        self._reported_at = clock()
        self._reports: Mapping[DeploymentKey, Headroom] = {}
        self._pools: Sequence[PoolUsage] = ()
        self._plans: Mapping[DeploymentKey, PlanInfo] = {}
        self._states: Mapping[DeploymentKey, tuple[str, str]] = {}
        self._sleepers: Mapping[DeploymentKey, SleepInfo] = {}
        self._routes: Mapping[DeploymentKey, tuple[bool, str]] = {}
        self._adapters: Sequence[tuple[str, ...]] = ()
        self._bill = Bill()
        self.registry = CollectorRegistry()
        self.registry.register(self)

    def set_headroom(self, reports: Mapping[DeploymentKey, Headroom]) -> None:
        """Replace every report. They are dropped as stale unless replaced within `max_age_seconds`."""
        self._reports = dict(reports)
        self._reported_at = self._clock()

    def set_pools(self, pools: Sequence[PoolUsage]) -> None:
        """Replace every pool."""
        self._pools = tuple(pools)

    def set_bill(self, bill: Bill) -> None:
        """Replace the bill."""
        self._bill = bill

    def set_plans(self, plans: Sequence[PlanInfo]) -> None:
        """Replace every plan."""
        self._plans = {(plan.namespace, plan.name): plan for plan in plans}

    def set_states(self, states: Mapping[DeploymentKey, tuple[str, str]]) -> None:
        """Replace every resource's state and its reason. A resource with no plan has one too."""
        self._states = dict(states)

    def set_sleepers(self, sleepers: Mapping[DeploymentKey, SleepInfo]) -> None:
        """Replace all that is known of sleep."""
        self._sleepers = dict(sleepers)

    def set_routes(self, routes: Mapping[DeploymentKey, tuple[bool, str]]) -> None:
        """Replace whether each route to a Gateway works, and its reason."""
        self._routes = dict(routes)

    def set_adapters(self, adapters: Sequence[tuple[str, ...]]) -> None:
        """Replace every adapter's namespace, deployment, name, state and reason."""
        self._adapters = tuple(adapters)

    def forget(self, namespace: str, name: str) -> None:
        """Drop a deleted deployment's series now, rather than at the next snapshot."""
        gone = (namespace, name)
        self._reports = {key: report for key, report in self._reports.items() if key != gone}
        self._plans = {key: plan for key, plan in self._plans.items() if key != gone}
        self._states = {key: state for key, state in self._states.items() if key != gone}
        self._routes = {key: route for key, route in self._routes.items() if key != gone}
        self._adapters = [each for each in self._adapters if each[:2] != gone]

    def clear(self) -> None:
        """Drop every series: only the leader speaks for the fleet."""
        self._reports, self._pools, self._plans, self._states = {}, (), {}, {}
        self._bill, self._sleepers, self._routes, self._adapters = Bill(), {}, {}, ()

    def collect(self) -> Iterator[Metric]:
        """Every family, with or without samples."""
        fresh = self._clock() - self._reported_at <= self._max_age_seconds
        reports = self._reports if fresh else {}
        yield from _headroom_families(reports)
        yield from _latency_families(reports)
        yield from _scalar_families(reports)
        yield from _drift_families(reports)
        yield from _canary_families(reports)
        yield from _plan_families(self._plans)
        yield _state_family(self._states)
        yield from _sleep_families(self._sleepers)
        yield _route_family(self._routes)
        yield _adapter_family(self._adapters)
        yield from _pool_families(self._pools)
        yield from _bill_families(self._bill)


class OperatorMetrics:
    """The operator's own health, as plain prometheus_client metrics for the controller to update."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.reconciles = Counter(
            "plimsoll_reconciles_total", "Reconciles, failed or not.", registry=registry
        )
        self.reconcile_errors = Counter(
            "plimsoll_reconcile_errors_total", "Reconciles that failed.", registry=registry
        )
        self.leader = Gauge("plimsoll_leader", "1 on the replica that holds the Lease.", registry=registry)
        self.ready = Gauge("plimsoll_ready", "1 while /readyz answers 200.", registry=registry)
        self.queue_depth = Gauge(
            "plimsoll_queue_depth", "Objects waiting for a reconcile.", registry=registry
        )
        self.plan_seconds = Histogram(
            "plimsoll_plan_duration_seconds",
            "Time to plan one deployment.",
            buckets=(0.001, 0.005, 0.025, 0.1, 0.25, 1, 5),
            registry=registry,
        )
        self.scrape_seconds = Histogram(
            "plimsoll_scrape_duration_seconds",
            "Time for one round of scraping vLLM and dcgm-exporter.",
            buckets=(0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30),
            registry=registry,
        )
        ProcessCollector(registry=registry)


def _gauge(name: str, documentation: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"plimsoll_{name}", documentation, labels=labels)


def _headroom_families(reports: Mapping[DeploymentKey, Headroom]) -> Iterator[Metric]:
    scale = "0 is none left, 1 is all."
    kinds = "throughput, kv_cache, memory_bandwidth, compute or vram"
    deployments = _gauge("headroom_ratio", f"Headroom in {kinds}: {scale}", *_DEPLOYMENT, "resource")
    pods = _gauge("pod_headroom_ratio", f"A pod's headroom: {scale}", *_DEPLOYMENT, "pod", "resource")
    pools = _gauge("pool_headroom_ratio", f"Headroom of a pool's pods: {scale}", "pool", "resource")
    bottlenecks = _gauge("bottleneck", "1 for what runs out first.", *_DEPLOYMENT, "bottleneck")
    missing = _gauge("telemetry_missing", "1 for each reason that series are absent.", *_DEPLOYMENT, "reason")
    for key, report in reports.items():
        for resource, ratio in report.ratios.items():
            deployments.add_metric((*key, resource), ratio)
        for pod in report.pods:
            for resource, ratio in pod.ratios.items():
                pods.add_metric((*key, pod.name, resource), ratio)
        if report.bottleneck:
            bottlenecks.add_metric((*key, report.bottleneck), 1)
        for reason, _ in report.missing:
            missing.add_metric((*key, reason), 1)
    for pool, ratios in pool_ratios(reports.values()).items():
        for resource, ratio in ratios.items():
            pools.add_metric((pool, resource), ratio)
    yield from (deployments, pods, pools, bottlenecks, missing)


def _latency_families(reports: Mapping[DeploymentKey, Headroom]) -> Iterator[Metric]:
    labels = (*_DEPLOYMENT, "latency", "percentile")
    observed = _gauge("latency_seconds", "Observed ttft, tpot or e2e, from vLLM's buckets.", *labels)
    targets = _gauge("latency_target_seconds", "The SLO's target.", *labels)
    missed = _gauge("slo_missed", "1 when vLLM's counts prove that the target is missed.", *labels)
    met = _gauge("slo_met", "The SLOMet condition: 1 or 0, with its reason.", *_DEPLOYMENT, "reason")
    for key, report in reports.items():
        if report.slo:
            met.add_metric((*key, report.slo.cause), int(report.slo.is_met))
        seconds = {("ttft", "95"): report.ttft_p95_seconds, ("tpot", "95"): report.tpot_p95_seconds}
        for kind, latency in report.latencies.items():
            series = (kind, str(latency.percentile))
            seconds[series] = latency.seconds
            if latency.target_seconds is not None:
                targets.add_metric((*key, *series), latency.target_seconds)
                missed.add_metric((*key, *series), int(latency.missed))
        for labelled, value in seconds.items():
            if value is not None:
                observed.add_metric((*key, *labelled), value)
    yield from (observed, targets, missed, met)


def _scalar_families(reports: Mapping[DeploymentKey, Headroom]) -> Iterator[Metric]:
    for name, field, documentation in _SCALARS:
        family, read = _gauge(name, documentation, *_DEPLOYMENT), attrgetter(field)
        for key, report in reports.items():
            if (value := read(report)) is not None:
                family.add_metric(key, value)
        yield family


def _drift_families(reports: Mapping[DeploymentKey, Headroom]) -> Iterator[Metric]:
    kinds = "kv_cache_tokens, token_time, load, input_tokens or output_tokens"
    drift = _gauge("drift_ratio", f"Observed over predicted or declared {kinds}.", *_DEPLOYMENT, "quantity")
    faults = _gauge("gpu_fault", "1 for each fault of a GPU.", *_DEPLOYMENT, "pod", "node", "gpu", "fault")
    for key, report in reports.items():
        for quantity, ratio in report.drift.items():
            drift.add_metric((*key, quantity), ratio)
        for fault in report.faults:
            faults.add_metric((*key, *fault), 1)
    yield from (drift, faults)


def _canary_families(reports: Mapping[DeploymentKey, Headroom]) -> Iterator[Metric]:
    times = _gauge(
        "canary_latency_ratio",
        "A canary's mean ttft or tpot over the old pods', at like load.",
        *_DEPLOYMENT,
        "latency",
    )
    errors = _gauge(
        "canary_error_ratio", "Share of requests that the canary or old pods failed.", *_DEPLOYMENT, "pods"
    )
    for key, report in reports.items():
        if found := report.canary:
            for kind, ratio in found.slowdowns.items():
                times.add_metric((*key, kind), ratio)
            errors.add_metric((*key, "canary"), found.errors)
            errors.add_metric((*key, "old"), found.old_errors)
    yield from (times, errors)


def _plan_families(plans: Mapping[DeploymentKey, PlanInfo]) -> Iterator[Metric]:
    labels = ("model", "pool", "gpu", "tensor_parallel", "pipeline_parallel")
    info = _gauge("plan_info", "The plan in force, by its largest group.", *_DEPLOYMENT, *labels)
    replicas = _gauge("replicas", "Replicas planned, created and ready.", *_DEPLOYMENT, "state")
    cost = _gauge("plan_cost_per_hour", "Price of the planned replicas.", *_DEPLOYMENT)
    groups = _gauge("group_replicas", "Replicas planned in each pool.", *_DEPLOYMENT, *labels[1:])
    for key, plan in plans.items():
        for *shape, count in plan.groups:
            groups.add_metric((*key, *map(str, shape)), count)
        degrees = str(plan.tensor_parallel), str(plan.pipeline_parallel)
        info.add_metric((*key, plan.model, plan.pool, plan.gpu, *degrees), 1)
        replicas.add_metric((*key, "planned"), plan.replicas)
        replicas.add_metric((*key, "created"), plan.created_replicas)
        replicas.add_metric((*key, "ready"), plan.ready_replicas)
        cost.add_metric(key, plan.cost_per_hour)
    yield from (info, groups, replicas, cost)


def _state_family(states: Mapping[DeploymentKey, tuple[str, str]]) -> Metric:
    family = _gauge(
        "deployment_state", "1 for Ready, Reconciling, Stalled or Paused.", *_DEPLOYMENT, "state", "reason"
    )
    for key, (state, reason) in states.items():
        # A paused resource holds Ready only so that no pipeline waits for it.
        family.add_metric((*key, "Paused" if reason == "Paused" else state, reason), 1)
    return family


def _sleep_families(sleepers: Mapping[DeploymentKey, SleepInfo]) -> Iterator[Metric]:
    phases = _gauge("sleep_phase", "1 for Awake, FallingAsleep, Asleep or Waking.", *_DEPLOYMENT, "phase")
    blocked = _gauge("sleep_blocked", "1 for the reason that a model cannot sleep.", *_DEPLOYMENT, "reason")
    held = _gauge("wake_held_requests", "Requests that wait for a model to wake.", *_DEPLOYMENT)
    refused = CounterMetricFamily(
        "plimsoll_wake_refused_requests_total", "Requests that a model's wakers gave 503.", labels=_DEPLOYMENT
    )
    for key, each in sleepers.items():
        if each.blocked_by:
            blocked.add_metric((*key, each.blocked_by), 1)
        if each.phase:
            phases.add_metric((*key, each.phase), 1)
            held.add_metric(key, each.held_requests)
            refused.add_metric(key, each.refused_requests)
    yield from (phases, blocked, held, refused)


def _route_family(routes: Mapping[DeploymentKey, tuple[bool, str]]) -> Metric:
    family = _gauge("gateway_ready", "1 while the Gateway serves the route.", *_DEPLOYMENT, "reason")
    for key, (is_ready, reason) in routes.items():
        family.add_metric((*key, reason), is_ready)
    return family


def _adapter_family(adapters: Sequence[tuple[str, ...]]) -> Metric:
    family = _gauge(
        "adapter_state", "1 for each LoRA adapter's state.", *_DEPLOYMENT, "adapter", "state", "reason"
    )
    for labels in adapters:
        family.add_metric(labels, 1)
    return family


def _bill_families(bill: Bill) -> Iterator[Metric]:
    pools = _gauge(
        "pool_bill_per_hour", "What a pool costs: used, idle_reserved and overflow.", "pool", "line"
    )
    holders = _gauge(
        "pool_held_per_hour",
        "A pool's cost by holder: deployments, other_pods, unavailable or idle.",
        "pool",
        "holder",
    )
    shares = _gauge(
        "bill_per_hour",
        "A deployment's part of a pool's cost: used or overflow.",
        *_DEPLOYMENT,
        "pool",
        "line",
    )
    for name, pool in bill.pools.items():
        for line in ("used", "idle_reserved", "overflow"):
            pools.add_metric((name, line), getattr(pool, f"{line}_per_hour"))
        for holder in ("deployments", "other_pods", "unavailable", "idle"):
            holders.add_metric((name, holder), getattr(pool, f"{holder}_per_hour"))
    for each in bill.charges():
        if each.key:
            shares.add_metric((*each.key, each.pool, "used"), each.used)
            shares.add_metric((*each.key, each.pool, "overflow"), each.overflow)
    yield from (pools, holders, shares)


def _pool_families(pools: Sequence[PoolUsage]) -> Iterator[Metric]:
    gpus = _gauge("pool_gpus", "A pool's GPUs: total, free, and wanted but not there yet.", "pool", "state")
    nodes = _gauge("pool_wanted_nodes", "Nodes that the pool must gain for its plans.", "pool")
    slices = _gauge("pool_slices", "A pool's MIG slices: total, free and wanted.", "pool", "profile", "state")
    for pool in pools:
        for each in pool.slices:
            slices.add_metric((pool.name, each.profile, "total"), each.total)
            slices.add_metric((pool.name, each.profile, "free"), each.free)
            slices.add_metric((pool.name, each.profile, "wanted"), each.wanted)
        gpus.add_metric((pool.name, "total"), pool.total_gpus)
        gpus.add_metric((pool.name, "free"), pool.free_gpus)
        gpus.add_metric((pool.name, "wanted"), pool.wanted_gpus)
        nodes.add_metric((pool.name,), pool.wanted_nodes)
    yield from (gpus, nodes, slices)
