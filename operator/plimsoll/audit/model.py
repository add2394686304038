"""What an audit finds. This is its JSON."""

from typing import Literal

from pydantic import Field

from plimsoll.api.base import Object, Output

RiskKind = Literal[
    "Overloaded",
    "CacheTooSmall",
    "Preemptions",
    "SmallSharedMemory",
    "ProbeKillsStart",
    "NoReadinessProbe",
    "OutOfMemory",
    "UnusedGPUs",
    "CredentialInManifest",
]
# Why a saving is possible, and not backed.
Doubt = Literal[
    "MeanLoadOnly",
    "ShortHistory",
    "PodsUnobserved",
    "Idle",
    "SlowerThanEstimated",
    "Extrapolated",
    "ModelAssumed",
    "UnsizedFlags",
    "ReferencePrices",
    "CapacityUnknown",
    "AutoscalersUnknown",
]
# Why there is no plan.
Obstacle = Literal["NotRunning", "NotImportable", "GPUUnknown", "ModelUnknown", "LoadUnknown", "NoPlanHolds"]


class Risk(Output):
    """`found` is what the workload has and `needed` what it would take, in the unit of its kind."""

    kind: RiskKind
    found: float | None = None
    needed: float | None = None


class Load(Output):
    """Of all replicas together. `traffic` is as in a spec, and is what was sized for."""

    source: Literal["Prometheus", "Pods"]
    observed_hours: float
    mean_requests_per_second: float
    traffic: Object
    unobserved_pods: int = 0
    preemptions_per_request: float | None = None
    tpot_mean_ms: float | None = None
    kv_cache_tokens: float | None = None


class Setup(Output):
    """What runs, or what would. Times are estimates of the P95 at the load that was sized for."""

    replicas: int
    gpus: int
    gpu: str | None = None
    layout: str | None = None
    cost_per_month: float | None = None
    headroom_percent: int | None = None
    ttft_ms: float | None = None
    tpot_ms: float | None = None


class Finding(Output):
    """One workload."""

    kind: str
    namespace: str
    name: str
    model: str | None = None
    now: Setup
    autoscaler_min_replicas: int | None = None
    load: Load | None = None
    risks: list[Risk] = Field(default_factory=list)
    slo: Object | None = None
    plan: Setup | None = None
    latency_error_percent: int | None = None
    obstacle: Obstacle | None = None
    cause: str | None = None
    saving_per_month: float = 0.0
    doubts: list[Doubt] = Field(default_factory=list)


class Totals(Output):
    """A saving is backed if nothing is in doubt, and possible otherwise."""

    workloads: int
    gpus: int
    cost_per_month: float
    backed_saving_per_month: float
    possible_saving_per_month: float


class Audit(Output):
    """`notes` say what could not be read."""

    namespace: str | None = None
    totals: Totals
    workloads: list[Finding]
    reference_prices: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
