"""How much room a deployment has left. What is not known is absent or None, never 0 or 1."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from plimsoll.headroom.adapters import PodAdapters

Resource = Literal["kv_cache", "memory_bandwidth", "compute", "vram", "throughput"]
Bottleneck = Literal["kv_cache", "memory_bandwidth", "compute", "interconnect", "max_num_seqs", "software"]
LatencyKind = Literal["ttft", "tpot", "e2e"]
Quantity = Literal["kv_cache_tokens", "token_time", "load", "input_tokens", "output_tokens"]
FaultKind = Literal["throttled", "slow", "xid", "wrong_model"]
Ratios = Mapping[Resource, float]  # 0: none left, 1: all

RESOURCES: tuple[Resource, ...] = get_args(Resource)


class Missing(NamedTuple):
    """Why something is absent from a report, in the form of a condition."""

    reason: str  # CamelCase
    message: str  # says what to enable


class Finding(NamedTuple):
    """Something that is wrong and has lasted, in the form of a condition."""

    reason: str
    message: str


class Fault(NamedTuple):
    """What is wrong with one GPU."""

    pod: str
    node: str
    gpu: str  # its index on the node
    kind: FaultKind


class Usage(NamedTuple):
    """All of a deployment's traffic, and the whole GPUs that it would fill in the planned shape."""

    gpus: float
    requests_per_second: float
    concurrency: float
    input_tokens: float
    output_tokens: float
    shared_prefix: float


@dataclass(frozen=True, slots=True)
class Latency:
    """An observed latency at the SLO's percentile.

    `seconds` is interpolated within one of vLLM's coarse buckets, so it may pass the target while
    `missed` is false: that is set only when the counts prove it.
    """

    seconds: float
    percentile: int
    target_seconds: float | None = None
    missed: bool = False


@dataclass(frozen=True, slots=True)
class SLOVerdict:
    """The latencies that have a target and, for a miss, what differs from the plan and by what factor."""

    latencies: Mapping[LatencyKind, Latency]
    cause: str  # Met, Unexplained, or the largest of `causes`
    causes: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_met(self) -> bool:
        """Whether no target is missed."""
        return self.cause == "Met"


class Speed(NamedTuple):
    """Observed over estimated times."""

    time: float  # of every step
    ttft: float | None  # None behind a queue


class Lesson(NamedTuple):
    """What one window teaches."""

    speed: Speed | None = None
    requests: float = 0.0
    is_overloaded: bool = False
    is_flooded: bool = False  # and by more load than was planned for


@dataclass(frozen=True, slots=True)
class PodHeadroom:
    """One replica's ratios, each from its worst GPU on any of its nodes."""

    name: str
    pool: str
    gpus: float  # whole ones: a slice is a fraction
    ratios: Ratios
    bottleneck: Bottleneck | None = None


@dataclass(frozen=True, slots=True)
class Comparison:
    """A canary beside the old pods, over all its trial so far."""

    since: float
    requests: float
    slowdowns: Mapping[LatencyKind, float]  # its mean over theirs, at like load
    errors: float  # as a share of its requests
    old_errors: float
    has_passed: bool = False
    failed_on: LatencyKind | Literal["errors"] | None = None


@dataclass(frozen=True, slots=True)
class Headroom:
    """One deployment over the latest window."""

    ratios: Ratios = field(default_factory=dict)
    bottleneck: Bottleneck | None = None  # what has run out, or else what will run out first
    recommended_replicas: int | None = None
    needed_replicas: float | None = None  # the same, before headroom and rounding
    missing: tuple[Missing, ...] = ()  # the gravest first
    pods: tuple[PodHeadroom, ...] = ()

    requests_per_second: float | None = None  # arrivals, served or not
    running_requests: float | None = None
    waiting_requests: float | None = None
    input_tokens: float | None = None  # the mean of a request
    output_tokens: float | None = None
    ttft_p95_seconds: float | None = None
    tpot_p95_seconds: float | None = None
    latencies: Mapping[LatencyKind, Latency] = field(default_factory=dict)
    preemptions_per_second: float | None = None
    oom_restarts: int = 0
    idle_seconds: float = 0.0  # for which every ready pod is proven to have had no request

    cost_per_hour: float = 0.0
    idle_cost_per_hour: float | None = None
    cost_per_million_output_tokens: float | None = None
    cost_per_million_tokens: float | None = None  # input and output together

    usage: Usage | None = None  # only when every ready pod is measured
    drift: Mapping[Quantity, float] = field(default_factory=dict)  # observed over predicted or declared
    drifted: Finding | None = None
    faults: tuple[Fault, ...] = ()
    faulty: Finding | None = None
    slo: SLOVerdict | None = None
    canary: Comparison | None = None
    adapters: PodAdapters = field(default_factory=dict)
    lesson: Lesson | None = None  # in one round of each window

    @property
    def ratio(self) -> float | None:
        """The headline figure."""
        return headline(self.ratios)

    @property
    def slo_missed(self) -> bool:
        """Whether any latency is proven to be over its target."""
        return any(latency.missed for latency in self.latencies.values())


def headline(ratios: Ratios) -> float | None:
    """The lesser of throughput and KV cache. An empty cache alone says too little to stand for both."""
    if "throughput" not in ratios:
        return None
    return min(ratios["throughput"], ratios.get("kv_cache", 1.0))


def combined_ratios(pods: Iterable[PodHeadroom]) -> dict[Resource, float]:
    """Means weighted by GPUs, since load can move between pods. Memory cannot: `vram` is the least."""
    found: dict[Resource, list[tuple[float, float]]] = defaultdict(list)
    for pod in pods:
        for resource, ratio in pod.ratios.items():
            found[resource].append((ratio, pod.gpus))
    return {
        resource: min(ratio for ratio, _ in pairs)
        if resource == "vram"
        else sum(ratio * gpus for ratio, gpus in pairs) / sum(gpus for _, gpus in pairs)
        for resource, pairs in found.items()
    }


def pool_ratios(reports: Iterable[Headroom]) -> dict[str, dict[Resource, float]]:
    """Headroom of the pods in each pool. GPUs that run none of ours are not counted."""
    by_pool: dict[str, list[PodHeadroom]] = defaultdict(list)
    for report in reports:
        for pod in report.pods:
            by_pool[pod.pool].append(pod)
    return {pool: combined_ratios(pods) for pool, pods in by_pool.items()}
