"""The SLOMet condition's message."""

from plimsoll.headroom.report import Finding, Latency, LatencyKind, SLOVerdict
from plimsoll.messages.figures import duration

UNKNOWN = Finding(
    "NotMeasured", "no request latency was measured recently; if some were sent, see HeadroomMeasured"
)

_NAMES: dict[LatencyKind, str] = {"ttft": "TTFT", "tpot": "TPOT", "e2e": "latency"}
_CAUSES = {
    "MoreLoad": (
        "the load is {:.1f} times what is declared",
        "Raise spec.traffic (status.advice will suggest the values), or set scaling.mode to Headroom",
    ),
    "LongerRequests": (
        "requests are {:.1f} times as long as declared",
        "Correct spec.traffic.requests (status.advice will suggest the values)",
    ),
    "SlowerEngine": (
        "a token takes {:.1f} times as long as predicted",
        "Replicas are added if that lasts and they would help. Check the conditions GPUFault and "
        "ScalingLimited, and status.advice",
    ),
    "TooFewReplicas": (
        "the load needs {:.1f} times the replicas that are ready",
        "See the Ready condition, and the bounds in spec.replicas and spec.scaling",
    ),
}


def slo_finding(verdict: SLOVerdict) -> Finding:
    """Observed against target and, for a miss, its causes and what to do about the largest."""
    times = "; ".join(_against_target(kind, each) for kind, each in verdict.latencies.items())
    if verdict.is_met:
        return Finding(verdict.cause, times)
    if not verdict.causes:
        return Finding(
            verdict.cause,
            f"{times}. Load, lengths and speed are as planned on average, so look for bursts, a few very "
            "long requests, or a pod that gets more than its share, and raise headroomPercent",
        )
    why = ", and ".join(_CAUSES[cause][0].format(factor) for cause, factor in verdict.causes.items())
    return Finding(verdict.cause, f"{times}, because {why}. {_CAUSES[verdict.cause][1]}")


def _against_target(kind: LatencyKind, latency: Latency) -> str:
    target = latency.target_seconds or 0.0
    words = f"P{latency.percentile} {_NAMES[kind]} is about {duration(latency.seconds)}"
    doubt = ", too close for vLLM's histogram buckets to confirm a miss" * (
        latency.seconds > target and not latency.missed
    )
    return f"{words} against a target of {duration(target)}{doubt}"
