"""An outcome as the resource's status."""

from collections.abc import Iterable, Mapping

from plimsoll.api.base import Object
from plimsoll.api.resource import Resource
from plimsoll.api.units import timestamp
from plimsoll.rollout.outcome import Condition, Notice, Outcome, State
from plimsoll.rollout.scaling.starts import recent_starts
from plimsoll.workload.names import pod_selector, server_selector
from plimsoll.workload.objects import endpoint
from plimsoll.workload.observed import EnginePod

_MAX_MESSAGE_CHARACTERS = 2000
Conditions = Mapping[str, Condition]  # by type
_STATUSES = {True: "True", False: "False", None: "Unknown"}


def kstatus_conditions(state: State) -> dict[str, tuple[bool, Notice]]:
    """Ready is always there; Reconciling and Stalled only while they hold."""
    return {"Ready": (False, state.notice), state.kind: (True, state.notice)}


def condition_list(conditions: Conditions, previous: Object, generation: int, now: float) -> list[Object]:
    """Conditions as stored. One whose status is unchanged keeps its transition time."""
    times = {
        (each["type"], each["status"]): each.get("lastTransitionTime")
        for each in previous.get("conditions", ())
    }
    return [
        {
            "type": kind,
            "status": _STATUSES[holds],
            "reason": notice.reason,
            "message": notice.message[:_MAX_MESSAGE_CHARACTERS],
            "lastTransitionTime": times.get((kind, _STATUSES[holds])) or timestamp(now),
            "observedGeneration": generation,
        }
        for kind, (holds, notice) in conditions.items()
    ]


def status_of(
    resource: Resource,
    outcome: Outcome,
    pods: Iterable[EnginePod],
    *,
    has_workloads: bool,
    more_conditions: Conditions,
    headroom: Object | None,
    now: float,
) -> Object:
    """The whole status. While a running deployment has no new plan, the last one stays on show."""
    previous = resource.status
    living = [pod for pod in pods if not pod.terminating]
    ready = sum(pod.ready for pod in living)
    serving = (
        Notice("Serving", "at least one replica is ready")
        if ready
        else Notice("NoReadyReplicas", "no replica is ready")
    )
    if not ready and outcome.state.notice.reason == "Asleep":
        serving = outcome.state.notice
    conditions = {**kstatus_conditions(outcome.state), "Available": (ready > 0, serving), **more_conditions}
    conditions |= {kind: (True, notice) for kind, notice in outcome.conditions.items()}
    conditions |= {"GatewayReady": outcome.gateway} if outcome.gateway else {}
    in_force = outcome.plan_in_force
    plan = in_force.to_object() if in_force else previous.get("plan") if has_workloads else None
    if outcome.alternatives is None:
        alternatives = previous.get("alternatives") if plan else None
    else:
        alternatives = [alternative.to_object() for alternative in outcome.alternatives]
    selector = (server_selector if any(pod.members for pod in living) else pod_selector)(resource.name)
    status = {
        "observedGeneration": resource.generation,
        "conditions": condition_list(conditions, previous, resource.generation, now),
        "plan": plan,
        "alternatives": alternatives,
        "advice": [advice.to_object() for advice in outcome.advice] or None,
        "headroom": headroom,
        "recentStarts": [each.to_object() for each in recent_starts(previous, living)] or None,
        "endpoint": endpoint(resource) if plan or has_workloads else None,
        "replicas": len(living),
        "readyReplicas": ready,
        "selector": ",".join(f"{key}={value}" for key, value in selector.items()),
    }
    return {key: value for key, value in status.items() if value is not None}


def differs_materially(old: Object, new: Object) -> bool:
    """Free GPUs in a losing pool change all day, and are not worth a write by themselves."""

    def steady(status: Object) -> Object:
        losers = [
            each | {"reason": ""} if each["verdict"] == "NoRoom" else each
            for each in status.get("alternatives", ())
        ]
        return status | {
            "alternatives": losers,
            "conditions": sorted(status.get("conditions", ()), key=lambda each: each["type"]),
        }

    return steady(old) != steady(new)
