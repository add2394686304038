"""One deployment's readings, turned into its report."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from plimsoll.headroom import missing
from plimsoll.headroom.activity import Activity, activity, total
from plimsoll.headroom.drift import cache_drift, speed_drift, traffic_drift
from plimsoll.headroom.estimate import Estimate, estimate, mean_lengths, observed_load, observed_mix
from plimsoll.headroom.fleet import ServedDeployment, ServingPod
from plimsoll.headroom.hardware import Hardware, hardware
from plimsoll.headroom.overload import (
    Overload,
    latencies,
    overload,
    preempting,
    what_ran_out,
    what_runs_out_first,
)
from plimsoll.headroom.readings import EngineSample, Readings
from plimsoll.headroom.report import (
    Bottleneck,
    Headroom,
    Missing,
    PodHeadroom,
    Resource,
    Usage,
    combined_ratios,
    headline,
)
from plimsoll.headroom.scaling import replicas_for
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.traffic import LoadKind

# A overloaded replica can carry less than it has now, by an unknown amount: this much is assumed.
_OVERLOADED_SHARE = 0.95
# One that has all but stopped is broken rather than small, and must not ask for the whole cluster.
_LEAST_SHARE_OF_ESTIMATE = 0.25
# Requests that miss the SLO with a replica to themselves gain nothing from more replicas.
_ALONE_IN_FLIGHT = 1.5
_DRAIN_SECONDS = 60.0  # a standing queue should be gone in this time
_MOST_FOR_DRAINING = 0.25  # of the arrivals

_Estimates = Mapping[Replica, Estimate | Missing]


@dataclass(slots=True)
class _Pod:
    """A ready pod, filled in as far as its readings go."""

    pod: ServingPod
    hardware: Hardware
    ratios: dict[Resource, float]
    gaps: list[Missing] = field(default_factory=list)
    answered: bool = False
    latest: EngineSample | None = None
    activity: Activity | None = None
    overloaded: bool = False
    capacity: float | None = None
    bottleneck: Bottleneck | None = None


def assess(deployment: ServedDeployment, readings: Readings) -> Headroom:
    """Only ready pods carry load or add capacity. Those still loading count towards cost alone."""
    pods = [_read(deployment, pod, readings) for pod in deployment.pods if pod.ready]
    measured = [each.activity for each in pods if each.activity]
    seen = total(measured) if measured else None
    estimates = _estimates(deployment, pods, seen) if seen else {}
    for each in pods:
        if each.activity:
            _judge(deployment, each, each.activity, estimates[each.pod.replica])

    per_pod = tuple(
        PodHeadroom(each.pod.name, each.pod.pool, each.pod.replica.whole_gpus, each.ratios, each.bottleneck)
        for each in pods
    )
    gaps = [gap for each in pods for gap in each.gaps] if pods else [missing.NO_READY_PODS]
    gaps += [found for found in estimates.values() if isinstance(found, Missing)]
    report = Headroom(
        ratios=combined_ratios(per_pod),
        missing=missing.gravest_first(gaps),
        pods=per_pod,
        oom_restarts=sum(pod.oom_restarts for pod in deployment.pods),
        cost_per_hour=sum(pod.held_cost_per_hour for pod in deployment.pods),
    )
    report = _with_drift(report, deployment, pods, seen, estimates)
    if seen is None:
        return report
    report = _with_throughput(report, deployment, pods, seen, estimates)
    return _with_costs(_with_traffic(report, deployment, seen), deployment, pods, seen)


def _read(deployment: ServedDeployment, pod: ServingPod, readings: Readings) -> _Pod:
    gpus = hardware(deployment.namespace, pod, readings.nodes)
    found = _Pod(pod, gpus, dict(gpus.ratios), list(gpus.gaps))
    samples = readings.engines.get(pod.uid) or missing.vllm_failed(pod, "there is no sample of it")
    if isinstance(samples, Missing):
        found.gaps.append(samples)
        found.answered = samples.reason == "WarmingUp"  # too new for Prometheus, rather than silent
        return found
    found.answered, found.latest = True, samples[-1]
    # The first sample only opens the window, unless it is all there is.
    if usage := [each.kv_cache_usage for each in samples[1:] or samples if each.kv_cache_usage is not None]:
        found.ratios["kv_cache"] = 1 - fmean(usage)
    else:
        found.gaps.append(missing.no_kv_cache(pod))
    if len(samples) < 2:
        found.gaps.append(missing.warming_up(pod))
        return found
    found.activity = activity(samples)
    if found.activity is None:
        found.gaps.append(missing.no_request_metrics(pod))
    elif preempting(found.activity):
        found.ratios["kv_cache"] = 0.0
    return found


def _planned(deployment: ServedDeployment) -> Replica:
    return deployment.planned or Counter(pod.replica for pod in deployment.pods).most_common(1)[0][0]


def _estimates(deployment: ServedDeployment, pods: Sequence[_Pod], seen: Activity) -> _Estimates:
    by_shape: dict[Replica, list[Activity]] = defaultdict(list, {_planned(deployment): []})
    measured = sum(1 for each in pods if each.activity)
    for each in pods:
        if each.activity:
            by_shape[each.pod.replica].append(each.activity)
    return {
        replica: estimate(
            replica,
            observed_mix(deployment.mix, seen, replica.engine.max_context),
            deployment.slo,
            deployment.load.kind,
            seen if len(activities) == measured else total(activities) if activities else None,
            len(activities),
            deployment.expected_slowdown(replica),
        )
        for replica, activities in by_shape.items()
    }


def _proven_capacity(
    estimated: float, seen: Activity, signs: Overload, kind: LoadKind, pods: int = 1
) -> float:
    if not signs or (not signs.queueing and seen.in_flight < _ALONE_IN_FLIGHT * pods):
        return estimated
    carried = seen.in_flight - signs.excess_requests if kind == "concurrency" else seen.admitted_per_second
    return min(estimated, max(_OVERLOADED_SHARE * carried, _LEAST_SHARE_OF_ESTIMATE * estimated))


def _judge(deployment: ServedDeployment, each: _Pod, seen: Activity, found: Estimate | Missing) -> None:
    kind = deployment.load.kind
    known = found if isinstance(found, Estimate) else None
    signs = overload(seen, deployment.slo, known.ttft_seconds if known else 0.0)
    each.overloaded = bool(signs)
    if known:
        each.capacity = _proven_capacity(known.load, seen, signs, kind)
        each.ratios["throughput"] = max(0.0, 1 - observed_load(seen, kind) / known.load)
    if signs:
        max_num_seqs = each.pod.replica.most_running
        each.bottleneck = what_ran_out(
            each.ratios, each.hardware.busy, seen, max_num_seqs, known, crosses_nodes=each.pod.size > 1
        )
        each.ratios["throughput"] = 0.0
    else:
        each.bottleneck = what_runs_out_first(each.ratios, each.hardware.busy, known)


def _with_throughput(
    report: Headroom,
    deployment: ServedDeployment,
    pods: Sequence[_Pod],
    seen: Activity,
    estimates: _Estimates,
) -> Headroom:
    kind = deployment.load.kind
    known = {replica: found for replica, found in estimates.items() if isinstance(found, Estimate)}
    signs = overload(seen, deployment.slo, max((found.ttft_seconds for found in known.values()), default=0.0))
    ratios = dict(report.ratios)
    ratios.pop("throughput", None)  # replicas weigh by their capacity here, not by their GPUs
    sized = [each for each in pods if each.capacity]
    needed = None
    if signs:
        ratios["throughput"] = 0.0
    if sized and all(each.capacity for each in pods if each.activity):
        capacity = sum(each.capacity or 0.0 for each in sized)
        if deployment.is_split:
            capacity = min(capacity, len(sized) * min(known[each.pod.replica].load for each in sized))
        if not any(each.overloaded for each in sized):  # too few requests in any one pod to prove it
            capacity = _proven_capacity(capacity, seen, signs, kind, len(sized))
        ratios.setdefault("throughput", max(0.0, 1 - observed_load(seen, kind) / capacity))
        if planned := known.get(_planned(deployment)):
            # What runs now, counted in replicas of the planned shape.
            worth = [known[each.pod.replica].load / planned.load for each in sized]
            worth = [min(each, 1.0) for each in worth] if deployment.is_split else worth
            demand = observed_load(seen, kind)
            # A queue grows for as long as new replicas load, and they cannot take it over from its pod.
            if signs.queueing and kind == "rate" and len(pods) == len(deployment.pods):
                demand += min(seen.standing_queue / _DRAIN_SECONDS, _MOST_FOR_DRAINING * demand)
            needed = _needed(pods, demand / capacity * sum(worth), sized, worth)
    recommended = None if needed is None else replicas_for(needed, deployment.headroom_fraction)
    report = replace(report, needed_replicas=needed, recommended_replicas=recommended)
    return replace(report, ratios=ratios, bottleneck=_bottleneck(pods))


def _needed(
    pods: Sequence[_Pod],
    for_throughput: float,
    sized: Sequence[_Pod],
    worth: Sequence[float],
) -> float | None:
    if 2 * len(sized) < len(pods):
        return None
    for_cache = sum(
        share * (1 - each.ratios.get("kv_cache", 1.0)) for each, share in zip(sized, worth, strict=True)
    )
    # Pods that do not answer are taken to be as busy as the rest. New ones have had no load yet.
    silent = sum(not each.answered for each in pods)
    return max(for_throughput, for_cache) * (1 + silent / len(sized))


def _bottleneck(pods: Sequence[_Pod]) -> Bottleneck | None:
    """The commonest, of the overloaded pods if there are any: the single worst pod changes too often."""
    deciding = [each for each in pods if each.overloaded] or pods
    names = Counter(sorted(each.bottleneck for each in deciding if each.bottleneck))
    return names.most_common(1)[0][0] if names else None


def _with_drift(
    report: Headroom,
    deployment: ServedDeployment,
    pods: Sequence[_Pod],
    seen: Activity | None,
    estimates: _Estimates,
) -> Headroom:
    if not pods:
        return report
    planned, usage = _planned(deployment), None
    alike = [each for each in pods if each.pod.replica == planned]
    drift = cache_drift(planned, [each.latest for each in alike if each.latest])
    if seen is None:
        return replace(report, drift=drift)
    if timed := [each.activity for each in alike if each.activity]:
        drift |= speed_drift(
            deployment, planned, seen if len(timed) == len(pods) else total(timed), len(timed)
        )
    load = observed_load(seen, deployment.load.kind) if all(each.activity for each in pods) else None
    if load is not None and isinstance(known := estimates[planned], Estimate):
        inputs, outputs = mean_lengths(seen)
        hits = seen.quotient("prefix_hits", "prefix_queries")
        rates = seen.arrivals_per_second, seen.in_flight
        usage = Usage(load / known.load * planned.whole_gpus, *rates, inputs or 0, outputs or 0, hits or 0)
    return replace(report, usage=usage, drift=drift | traffic_drift(deployment, seen, load))


def _with_traffic(report: Headroom, deployment: ServedDeployment, seen: Activity) -> Headroom:
    p95 = {kind: histogram.percentile(95) for kind, histogram in seen.latencies.items()}
    input_tokens, output_tokens = mean_lengths(seen)
    return replace(
        report,
        requests_per_second=seen.arrivals_per_second,
        running_requests=seen.running,
        waiting_requests=seen.waiting,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        ttft_p95_seconds=p95.get("ttft"),
        tpot_p95_seconds=p95.get("tpot"),
        latencies=latencies(seen, deployment.slo),
        preemptions_per_second=seen.rates.get("preemptions"),
    )


def _with_costs(
    report: Headroom, deployment: ServedDeployment, pods: Sequence[_Pod], seen: Activity
) -> Headroom:
    # Ready pods whose tokens are unknown are left out of both sides.
    serving = sum(each.pod.cost_per_hour for each in pods if each.activity)
    loading = sum(pod.held_cost_per_hour for pod in deployment.pods if not pod.ready)

    def per_million(tokens_per_second: float) -> float | None:
        return (serving + loading) / (tokens_per_second * 3600) * 1e6 if tokens_per_second else None

    ratio, output = headline(report.ratios), seen.rates.get("output_tokens", 0.0)
    return replace(
        report,
        idle_cost_per_hour=None if ratio is None else loading + serving * ratio,
        cost_per_million_output_tokens=per_million(output),
        cost_per_million_tokens=per_million(output + seen.rates.get("input_tokens", 0.0)),
    )
