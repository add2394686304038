"""Resources as the rows of `plimsoll status`, and what in them needs attention. No I/O."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, get_args

from pydantic import ValidationError

from plimsoll.api.base import Object
from plimsoll.api.pool import PoolCounts
from plimsoll.api.pool_status import GPUPoolStatus, PoolBill
from plimsoll.api.resource import Resource
from plimsoll.api.status import Condition, InferenceDeploymentStatus, Plan, PlanGroup
from plimsoll.cluster.pools import Pool, pool_from_spec
from plimsoll.errors import PlimsollError
from plimsoll.fleet.bill import holdings_of
from plimsoll.messages.figures import HOURS_PER_MONTH, counted, split_name
from plimsoll.messages.observed import observed_times
from plimsoll.status.billing import statement_of
from plimsoll.status.model import (
    Attention,
    DeploymentSummary,
    FleetStatus,
    Group,
    Outgoing,
    PoolSummary,
    Severity,
    Totals,
)

_Finding = tuple[Severity, str, str]  # and the reason and the message
_CLOCK_SKEW_SECONDS = 60
_BEHIND: _Finding = (
    "Warning",
    "StatusBehind",
    "the status does not describe the latest spec yet: if that lasts, check that the operator runs",
)
_UNREADABLE: _Finding = (
    "Warning",
    "StatusUnreadable",
    "the status is not in this release's format: use the plimsoll of the operator's version",
)
_CONDITION_SEVERITIES: dict[str, Severity] = {
    "Stalled": "Problem",
    "GPUFault": "Problem",
    "Drifted": "Warning",
    "SleepBlocked": "Warning",
}


def summarize(
    resources: Sequence[Object],
    gpu_pools: Sequence[Object] = (),
    labelled_pools: Sequence[tuple[Pool, PoolCounts, PoolBill]] = (),
    *,
    operator_is_absent: bool = False,
    namespace: str | None = None,
    notes: Sequence[str] = (),
    by: str = "pool",
) -> FleetStatus:
    """`resources` and `gpu_pools` are as the API server lists them."""
    read = sorted(map(Resource.from_object, resources), key=lambda each: each.key)
    deployments = [_deployment(each) for each in read]
    pools = [_declared_pool(each) for each in gpu_pools]
    pools += [(_pool(pool, "NodeLabels", counts, bill), []) for pool, counts, bill in labelled_pools]
    attention = [each for _, found in (*pools, *deployments) for each in found]
    if operator_is_absent and (resources or gpu_pools):
        message = "no operator holds the Lease, so what is shown may be out of date: check its pods"
        attention.insert(
            0,
            Attention(
                severity="Problem", kind="Operator", name="operator", reason="NotRunning", message=message
            ),
        )
    attention.sort(key=lambda each: (get_args(Severity).index(each.severity), -(each.saving_per_month or 0)))
    rows = [row for row, _ in deployments]
    holdings = holdings_of(each for each, row in zip(read, rows, strict=True) if row.pool)
    bills = {row.name: row.bill for row, _ in pools}
    bill, gaps = statement_of(by, resources, holdings, bills, deployments_only=namespace is not None)
    return FleetStatus(
        namespace=namespace,
        pools=[row for row, _ in pools],
        deployments=rows,
        totals=Totals(
            deployments=len(rows),
            ready_deployments=sum(row.state == "Ready" for row in rows),
            cost_per_month=round(sum(row.cost_per_month or 0 for row in rows), 2),
            reference_prices=any(row.reference_prices for row in rows),
        ),
        bill=bill,
        attention=attention,
        notes=[*notes, *gaps],
    )


def is_held(lease: Object, now: float) -> bool:
    """Whether an operator has renewed it lately, by a clock that may differ from ours."""
    spec = lease.get("spec") or {}
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    age_seconds = now - datetime.fromisoformat(spec["renewTime"]).timestamp()
    return bool(age_seconds < spec.get("leaseDurationSeconds", 0) + _CLOCK_SKEW_SECONDS)


def _deployment(resource: Resource) -> tuple[DeploymentSummary, list[Attention]]:
    spec: Any = resource.raw_spec or {}
    named: Object = {"namespace": resource.namespace, "name": resource.name}
    row = partial(DeploymentSummary, **named, model=spec.get("model", {}).get("id", ""))
    about = partial(_attention, "InferenceDeployment", named)
    try:
        status = InferenceDeploymentStatus.model_validate(
            resource.status | {"alternatives": [], "trafficPeaks": []}  # most of it, and not shown
        )
    except ValidationError:
        return row(state="Unknown"), [about(_UNREADABLE)]
    holding = {each.type: each for each in status.conditions if each.status == "True"}
    is_behind = status.observed_generation < resource.generation
    found = [about(each) for each in (*_findings(status, holding), *[_BEHIND] * is_behind)]
    found += [about(("Advice", each.reason, each.message), each.saving_per_month) for each in status.advice]
    kind = next((each for each in ("Paused", "Stalled", "Reconciling", "Ready") if each in holding), None)
    if kind == "Ready" and holding[kind].reason == "Paused":
        kind, holding["Paused"] = "Paused", holding[kind]
    state: Any = "Deleting" if resource.deleting else "Pending" if is_behind else kind or "Unknown"
    summary = row(
        state=state,
        reason=holding[state].reason if state in holding else None,
        ready_replicas=status.ready_replicas,
        sleep=status.sleep,
        headroom_percent=status.headroom.percent if status.headroom else None,
        bottleneck=status.headroom.bottleneck if status.headroom else None,
        **(_planned(status.plan) if status.plan else {}),
    )
    return summary, found


def _planned(stored: Plan) -> Object:
    plan = stored.without_outgoing()
    outgoing = [
        Outgoing(**_shape(each), replicas=each.replicas, cost_per_month=_monthly(each.cost_per_hour))
        for each in stored.groups
        if each.outgoing
    ]
    groups = [
        Group(**_shape(each), replicas=each.replicas, cost_per_month=_monthly(each.cost_per_hour))
        for each in plan.groups
    ]
    return _shape(plan) | {
        "groups": groups if len(groups) > 1 else None,
        "planned_replicas": plan.replicas + plan.missing_replicas,
        "cost_per_month": _monthly(plan.cost.per_hour),
        "reference_prices": plan.cost.reference_prices,
        "outgoing": outgoing or None,
        "schedule": plan.schedule,
        "cost_per_month_awake": plan.cost.awake_per_hour and _monthly(plan.cost.awake_per_hour),
        "cost_per_month_asleep": plan.cost.asleep_per_hour and _monthly(plan.cost.asleep_per_hour),
    }


def _shape(held: Plan | PlanGroup) -> Object:
    split = split_name(held.tensor_parallel, held.pipeline_parallel, held.expert_parallel, held.data_parallel)
    return {"pool": held.pool, "gpu": held.gpu, "layout": held.mig_profile or split}


def _monthly(cost_per_hour: float) -> float:
    return round(cost_per_hour * HOURS_PER_MONTH, 2)


def _findings(status: InferenceDeploymentStatus, holding: dict[str, Condition]) -> Iterator[_Finding]:
    for kind, severity in _CONDITION_SEVERITIES.items():
        if condition := holding.get(kind):
            yield severity, condition.reason, condition.message
    if status.plan and status.plan.missing_replicas and "Stalled" not in holding:
        missing = counted(status.plan.missing_replicas, "replica")
        yield "Problem", "MissingReplicas", f"there is no room for {missing}"
    for adapter in (each for each in status.adapters if each.state == "Failed"):
        yield "Problem", "AdapterFailed", f"{adapter.name} is {adapter.message}"
    missed = next(
        (each for each in status.conditions if (each.type, each.status) == ("SLOMet", "False")), None
    )
    if missed:
        yield "Problem", "SLOMissed", missed.message
    if not (seen := status.headroom):
        return
    if seen.slo_missed and not missed:
        facts = observed_times(seen)
        if seen.recommended_replicas:
            facts.append(f"the traffic needs {counted(seen.recommended_replicas, 'replica')}")
        yield "Problem", "SLOMissed", "a latency target is missed" + f" ({', '.join(facts)})" * bool(facts)
    elif seen.percent == 0 and not missed:
        yield "Warning", "NoHeadroom", "the replicas are at full capacity: add one, or raise spec.traffic"
    if seen.oom_restarts:
        message = f"its pods ran out of memory {counted(seen.oom_restarts, 'time')}: read their logs"
        yield "Warning", "OutOfMemory", message


def _declared_pool(body: Object) -> tuple[PoolSummary, list[Attention]]:
    name, found = body["metadata"]["name"], list[_Finding]()
    try:
        status = GPUPoolStatus.model_validate(body.get("status") or {})
        found += [_BEHIND] * (status.observed_generation < body["metadata"].get("generation", 0))
    except ValidationError:
        status, found = GPUPoolStatus(), [_UNREADABLE]
    stalled = [each for each in status.conditions if (each.type, each.status) == ("Stalled", "True")]
    found += [("Problem", each.reason, each.message) for each in stalled]
    found += [
        ("Warning", each.reason, each.message) for each in status.conditions if each.reason == "NoNodes"
    ]
    is_counted = status.observed_generation >= 0 and not stalled
    counts = PoolCounts.model_validate(status.to_object()) if is_counted else None
    try:
        row = _pool(pool_from_spec(name, body.get("spec")), "GPUPool", counts, status.bill)
    except PlimsollError as error:
        row = PoolSummary(name=name, source="GPUPool", counts=counts)
        if not stalled:
            found.append(("Problem", "InvalidSpec", str(error)))
    return row, [_attention("GPUPool", {"name": name}, each) for each in found]


def _pool(pool: Pool, source: Any, counts: PoolCounts | None, bill: PoolBill | None) -> PoolSummary:
    return PoolSummary(
        name=pool.name,
        source=source,
        gpu=pool.gpu.name,
        spot=pool.spec.spot,
        max_nodes=pool.spec.max_nodes,
        reserved_nodes=pool.spec.reserved_nodes or None,
        price_per_gpu_hour=pool.price_per_gpu_hour,
        reference_prices=pool.spec.price_per_gpu_hour is None,
        counts=counts,
        bill=bill,
    )


def _attention(kind: Any, named: Object, finding: _Finding, saving: float | None = None) -> Attention:
    severity, reason, message = finding
    return Attention(
        severity=severity, kind=kind, **named, reason=reason, message=message, saving_per_month=saving
    )
