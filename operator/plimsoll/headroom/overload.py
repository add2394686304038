"""Signs that there is no headroom whatever the estimate says, and the name of what ran out."""

from collections.abc import Mapping
from dataclasses import dataclass

from plimsoll.headroom.activity import Activity
from plimsoll.headroom.estimate import Estimate
from plimsoll.headroom.report import Bottleneck, Latency, LatencyKind, Ratios
from plimsoll.sizing.traffic import SLO

_BRIEF_WAIT_SECONDS = 1.0
_QUEUE_SHARE_OF_BATCH = 0.05
NOTABLE_SHARE = 0.01  # of requests preempted or rejected

FULL_KV_CACHE_RATIO = 0.1  # vLLM stops admitting before the last block is taken
_FULL_BATCH_SHARE = 0.95
# Prefill, decode and all-reduce take turns, so on a saturated GPU no single counter is near its
# limit, but together they are.
BUSY_SUM = 0.85
# Some kernels (FP8, experts) are the limit at far lower readings. So above this sum, software is
# blamed only if the replica also serves well under its estimate.
SLACK_SUM = 0.5
_SHORTFALL_SHARE = 0.8
_ON_THE_GPU: tuple[Bottleneck, ...] = ("memory_bandwidth", "compute")
_NEAR_CAPACITY_RATIO = 0.5
_CLEARLY_BUSIER = 0.1


@dataclass(frozen=True, slots=True)
class Overload:
    """`queueing`: requests wait for longer than batching explains, or are turned away."""

    queueing: bool
    slo_missed: bool
    excess_requests: float  # those of the queue that wait too long

    def __bool__(self) -> bool:
        return self.queueing or self.slo_missed


def latencies(activity: Activity, slo: SLO) -> dict[LatencyKind, Latency]:
    """What was observed, beside its target."""
    targets, missed = _targets(slo), _missed(activity, slo)
    return {
        kind: Latency(seconds, slo.percentile, targets[kind], kind in missed)
        for kind, histogram in activity.latencies.items()
        if (seconds := histogram.percentile(slo.percentile)) is not None
    }


def _targets(slo: SLO) -> dict[LatencyKind, float | None]:
    return {"ttft": slo.ttft_seconds, "tpot": slo.tpot_seconds, "e2e": slo.latency_seconds}


def _missed(activity: Activity, slo: SLO) -> set[LatencyKind]:
    observed = activity.latencies
    return {
        kind
        for kind, target in _targets(slo).items()
        if target is not None and kind in observed and observed[kind].exceeds(target, slo.percentile)
    }


def overload(activity: Activity, slo: SLO, expected_ttft_seconds: float) -> Overload:
    """A few waiting requests are normal: prompts take turns, and a busy replica has a short queue."""
    patience = max(_BRIEF_WAIT_SECONDS, 2 * expected_ttft_seconds)
    if slo.ttft_seconds is not None:
        patience = min(patience, slo.ttft_seconds)
    tolerated = max(
        _QUEUE_SHARE_OF_BATCH * activity.running,
        patience * activity.admitted_per_second,  # Little's law: the queue at which the wait is too long
    )
    excess = max(0.0, activity.standing_queue - tolerated)
    return Overload(
        queueing=excess > 0 or activity.per_request("rejected") > NOTABLE_SHARE,
        slo_missed=bool(_missed(activity, slo)),
        excess_requests=excess,
    )


def preempting(activity: Activity) -> bool:
    """Whether the KV cache filled up between samples, more than once in a while."""
    return activity.per_request("preemptions") > NOTABLE_SHARE


def what_ran_out(
    ratios: Ratios,
    busy: Mapping[Bottleneck, float],
    activity: Activity,
    max_num_seqs: int,
    estimate: Estimate | None,
    *,
    crosses_nodes: bool = False,
) -> Bottleneck | None:
    """The bottleneck of a overloaded replica."""
    if ratios.get("kv_cache", 1.0) <= FULL_KV_CACHE_RATIO:
        return "kv_cache"
    if activity.running >= _FULL_BATCH_SHARE * max_num_seqs:
        return "max_num_seqs"
    if sum(busy.values()) >= BUSY_SUM:
        return _busiest(busy)
    if _profiled(busy):
        expected = estimate.nominal_requests_per_second if estimate else 0.0
        falls_short = activity.admitted_per_second < _SHORTFALL_SHARE * expected
        if crosses_nodes and estimate and estimate.limit == "interconnect" and not falls_short:
            return "interconnect"  # as was expected: no counter shows GPUs that wait for the network
        idles = activity.standing_queue >= 1 and sum(busy.values()) < SLACK_SUM
        return "software" if falls_short or idles else _busiest(busy)
    # Without DCGM, software cannot be told from hardware. The cache and the batch are not full.
    return estimate.busiest if estimate else None


def what_runs_out_first(
    ratios: Ratios, busy: Mapping[Bottleneck, float], estimate: Estimate | None
) -> Bottleneck | None:
    """For a replica that copes. Counters at light load say little, as bandwidth use falls with the batch."""
    if estimate is None:
        return None
    if ratios.get("kv_cache", 1.0) < ratios["throughput"]:
        return "kv_cache"
    if "interconnect" in busy and sum(busy.values()) >= BUSY_SUM and _busiest(busy) == "interconnect":
        return "interconnect"
    if estimate.limit in _ON_THE_GPU and _profiled(busy) and ratios["throughput"] <= _NEAR_CAPACITY_RATIO:
        # This near to capacity, the counters are better evidence than the estimate.
        other = next(each for each in _ON_THE_GPU if each != estimate.limit)
        return other if busy[other] > busy[estimate.limit] + _CLEARLY_BUSIER else estimate.limit
    return estimate.limit


def _profiled(busy: Mapping[Bottleneck, float]) -> bool:
    return "memory_bandwidth" in busy and "compute" in busy


def _busiest(busy: Mapping[Bottleneck, float]) -> Bottleneck:
    return max(busy, key=busy.__getitem__)
