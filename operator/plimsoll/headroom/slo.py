"""Whether the SLO is met, and if not, why. A verdict must last, so that the condition does not flap."""

from dataclasses import dataclass, replace

from plimsoll.headroom.fleet import ServedDeployment
from plimsoll.headroom.report import Headroom, Latency, SLOVerdict

MISS_WINDOWS = 2
_CLEAR_WINDOWS, _QUIET_WINDOWS = 3, 60
_NOTABLE = 1.1
_NEW_FIGURE = 1.5  # a verdict keeps its figures until one moves by this factor


@dataclass(frozen=True, slots=True)
class SLOWatch:
    """One deployment's latencies over time."""

    verdict: SLOVerdict | None = None  # None: there is too little to tell
    missed_since: float | None = None
    missed_at: float = 0.0
    timed_at: float = 0.0

    def after(
        self, deployment: ServedDeployment, report: Headroom, now: float, window_seconds: float
    ) -> "SLOWatch":
        """With one more round taken in."""
        found, before = _verdict(deployment, report), self.verdict
        if found and not found.is_met:
            since = now if self.missed_since is None else self.missed_since
            is_lasting = now - since >= MISS_WINDOWS * window_seconds or (before and not before.is_met)
            return SLOWatch(_steady(before, found) if is_lasting else before, since, now, now)
        # A miss at the edge comes and goes from round to round, so one good round does not end it.
        is_fresh = now - self.missed_at < window_seconds
        watch = replace(self, missed_since=self.missed_since if is_fresh else None)
        if before and not before.is_met and now - self.missed_at < _CLEAR_WINDOWS * window_seconds:
            return watch
        if found:
            return replace(watch, verdict=_steady(before, found), timed_at=now)
        is_idle = report.requests_per_second is not None  # as against unmeasured
        patience = (_QUIET_WINDOWS if is_idle else _CLEAR_WINDOWS) * window_seconds
        stands = before and before.is_met and now - self.timed_at < patience
        return watch if stands else replace(watch, verdict=None)


def _verdict(deployment: ServedDeployment, report: Headroom) -> SLOVerdict | None:
    latencies = {kind: each for kind, each in report.latencies.items() if each.target_seconds is not None}
    if not latencies:
        return None
    if not report.slo_missed:
        return SLOVerdict(latencies, "Met")
    drift, ready = report.drift, sum(pod.ready for pod in deployment.pods)
    learnt = deployment.learnt_factor and deployment.learnt_factor / deployment.time_factor
    factors = {
        "MoreLoad": drift.get("load", 1.0),
        "LongerRequests": max(drift.get("input_tokens", 1.0), drift.get("output_tokens", 1.0)),
        "SlowerEngine": drift.get("token_time") or learnt or 1.0,
        "TooFewReplicas": deployment.needed_replicas * min(1.0, drift.get("load", 1.0)) / max(1, ready),
    }
    causes = {cause: factor for cause, factor in factors.items() if factor >= _NOTABLE}
    cause = max(causes, key=causes.__getitem__, default="Unexplained")
    return SLOVerdict(latencies, cause, dict(sorted(causes.items(), key=lambda pair: -pair[1])))


def _steady(before: SLOVerdict | None, found: SLOVerdict) -> SLOVerdict:
    """The earlier verdict while it still tells the truth, so that status is seldom written."""
    if before is None or before.is_met != found.is_met or before.latencies.keys() != found.latencies.keys():
        return found
    if found.causes and found.causes.get(before.cause, 0) * _NOTABLE < found.causes[found.cause]:
        return found
    pairs = [(each, found.latencies[kind]) for kind, each in before.latencies.items()]
    is_same = bool(before.causes) == bool(found.causes) and all(
        (old.target_seconds, old.percentile) == (new.target_seconds, new.percentile)
        # Far inside its target, a time may wander.
        and (max(old.seconds, new.seconds) <= max(_NEW_FIGURE * min(old.seconds, new.seconds), _far(new)))
        for old, new in pairs
    )
    return before if is_same else found


def _far(latency: Latency) -> float:
    return (latency.target_seconds or 0) / 2
