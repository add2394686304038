"""Plans all workloads together on the cluster's GPUs, and says which savings the evidence backs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from plimsoll.api import kinds
from plimsoll.api.resource import Key
from plimsoll.api.status import Plan
from plimsoll.audit.model import Doubt, Finding, Setup
from plimsoll.audit.reading import AUTOSCALER, Seen
from plimsoll.audit.running import Hardware
from plimsoll.audit.subject import Subject
from plimsoll.cluster.nodes import pod_from_object, pod_uid
from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.plan import plan_fleet
from plimsoll.json_values import at
from plimsoll.messages.figures import HOURS_PER_MONTH, plan_split_words
from plimsoll.preview.files import policy_of
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.vllm import known_flags
from plimsoll.workload.privileges import service_accounts

FEWEST_BACKING_HOURS = 6 * 24  # nearly a week, so that its busiest day is in it
_UNSIZED = {*known_flags.UNSIZED, *known_flags.CACHE_SIZE}


def with_savings(subjects: Sequence[Subject], seen: Seen, hardware: Hardware) -> list[Finding]:
    """One that would save nothing keeps its GPUs, and the others are planned again without them."""
    moving = {each.resource.key: each for each in subjects if each.resource}
    findings: dict[Key, Finding] = {}
    while moving:
        outcomes = _planned(moving, seen, hardware)
        findings |= {key: _judged(each, outcomes[key], seen, hardware) for key, each in moving.items()}
        saving = {key: each for key, each in moving.items() if findings[key].saving_per_month > 0}
        if len(saving) == len(moving):
            break
        moving = saving
    return [findings[each.resource.key] if each.resource else each.finding for each in subjects]


def _planned(subjects: Mapping[Key, Subject], seen: Seen, hardware: Hardware) -> Mapping[Key, Outcome]:
    ledger = hardware.empty_ledger()
    freed = {pod_uid(pod) for each in subjects.values() for pod in each.running.pods}
    for body in seen.of(kinds.POD):
        if pod_uid(body) not in freed and (pod := pod_from_object(body)):
            ledger.set_pod(pod.uid, pod)
    pools = [replace(each, unlimited=True) if not hardware.nodes else each for each in hardware.pools]
    view, policy = ClusterView(pools, ledger), policy_of(None, allow_privileged=True)
    snapshots = [
        Snapshot(
            each.resource,
            view,
            policy,
            model=each.model,
            allowed_accounts=frozenset(service_accounts(each.resource.spec)),
        )
        for each in subjects.values()
        if each.resource
    ]
    return plan_fleet(snapshots, view).outcomes


def _judged(subject: Subject, outcome: Outcome, seen: Seen, hardware: Hardware) -> Finding:
    plan, running = outcome.plan, subject.running
    if not plan or plan.missing_replicas or not plan.predicted or not plan.predicted.holds:
        cause = outcome.state.notice.message if not plan or plan.missing_replicas else plan.reason
        changes = {"obstacle": "NoPlanHolds", "cause": running.imported.notes.hidden(cause)}
        return subject.finding.model_copy(update=changes)
    cost = round(plan.cost.per_hour * HOURS_PER_MONTH, 2)
    planned = Setup(
        replicas=plan.replicas,
        gpus=sum(
            each.replicas * each.tensor_parallel * each.pipeline_parallel * each.data_parallel
            for each in plan.groups
        ),
        gpu=" + ".join(dict.fromkeys(each.gpu for each in plan.groups)),
        layout=plan_split_words(plan),
        cost_per_month=cost,
        headroom_percent=plan.predicted.headroom_percent,
        ttft_ms=plan.predicted.ttft_ms,
        tpot_ms=plan.predicted.tpot_ms,
    )
    # An autoscaler may spend most of the month at its minimum.
    least = min(running.replicas, running.autoscaler_min_replicas or running.replicas)
    saving = max(0.0, round((running.cost_per_month or 0) * least / running.replicas - cost, 2))
    return subject.finding.model_copy(
        update={
            "plan": planned,
            "latency_error_percent": plan.confidence.latency_error_percent,
            "saving_per_month": saving,
            "doubts": [doubt for doubt, holds in _doubts(subject, plan, seen, hardware) if holds],
        }
    )


def _doubts(subject: Subject, plan: Plan, seen: Seen, hardware: Hardware) -> Iterator[tuple[Doubt, object]]:
    load, running = subject.finding.load, subject.running
    launch = running.imported.launch
    assert load
    assert launch
    yield "Idle", not load.mean_requests_per_second
    yield "MeanLoadOnly", load.source == "Pods" and load.mean_requests_per_second
    yield "ShortHistory", load.source == "Prometheus" and load.observed_hours < FEWEST_BACKING_HOURS
    yield "PodsUnobserved", load.unobserved_pods
    yield "SlowerThanEstimated", subject.is_slower_than_estimated
    yield "Extrapolated", plan.confidence.level == "Extrapolated"
    yield "ModelAssumed", at(running.imported.resource, "spec", "model", "id") != launch.model
    yield "UnsizedFlags", any(each.name in _UNSIZED for each in launch.options)
    names = {each.pool for each in plan.groups} | {each.name for each in running.pools}
    pools = [each for each in hardware.pools if each.name in names]
    yield "ReferencePrices", any(each.spec.price_per_gpu_hour is None for each in pools)
    yield "CapacityUnknown", not (hardware.nodes and seen.sees_all_pods) and len(pools) > 1
    yield "AutoscalersUnknown", AUTOSCALER.plural in seen.unread
