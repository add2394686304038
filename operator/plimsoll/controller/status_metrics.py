"""Puts on /metrics what is in the status of resources and pools."""

from collections.abc import Collection, Mapping

from plimsoll.api.pool import PoolCounts
from plimsoll.api.resource import Resource
from plimsoll.headroom.fleet import GroupInfo, PlanInfo, PoolUsage, SliceUsage
from plimsoll.telemetry.exporter import FleetMetrics


def export_plans(metrics: FleetMetrics, resources: Collection[Resource]) -> None:
    """Every resource's plan and state."""
    metrics.set_plans([info for resource in resources if (info := _plan_info(resource))])
    metrics.set_states({resource.key: state for resource in resources if (state := _state(resource))})
    metrics.set_routes(
        {
            resource.key: (each["status"] == "True", each["reason"])
            for resource in resources
            if (each := resource.condition("GatewayReady")) and not resource.deleting
        }
    )
    metrics.set_adapters(
        [
            (*resource.key, each["name"], each["state"], each["reason"])
            for resource in resources
            for each in resource.status.get("adapters", ())
            if not resource.deleting
        ]
    )


def export_pools(metrics: FleetMetrics, counts: Mapping[str, PoolCounts]) -> None:
    """Every pool's GPUs and slices."""
    metrics.set_pools([_usage(name, each) for name, each in counts.items()])


def _usage(name: str, counts: PoolCounts) -> PoolUsage:
    slices = tuple(SliceUsage(**each.model_dump()) for each in counts.slices or ())
    return PoolUsage(
        name, counts.total_gpus, counts.free_gpus, counts.wanted_gpus, counts.wanted_nodes, slices
    )


def _state(resource: Resource) -> tuple[str, str] | None:
    if not resource.deleting:
        for each in resource.status.get("conditions", ()):
            if each["type"] in ("Ready", "Reconciling", "Stalled") and each["status"] == "True":
                return each["type"], each["reason"]
    return None


def _plan_info(resource: Resource) -> PlanInfo | None:
    if not (plan := resource.status.get("plan")) or not resource.is_valid or resource.deleting:
        return None
    return PlanInfo(
        *resource.key,
        model=resource.spec.model.id,
        pool=plan["pool"],
        gpu=plan["gpu"],
        tensor_parallel=plan["tensorParallel"],
        pipeline_parallel=plan.get("pipelineParallel", 1),
        replicas=plan["replicas"]
        - sum(each["replicas"] for each in plan.get("groups", ()) if each.get("outgoing")),
        ready_replicas=resource.status.get("readyReplicas", 0),
        created_replicas=resource.status.get("replicas", 0),
        cost_per_hour=plan["cost"]["perHour"],
        groups=tuple(
            GroupInfo(
                each["pool"],
                each["gpu"],
                each["tensorParallel"],
                each.get("pipelineParallel", 1),
                each["replicas"],
            )
            for each in plan.get("groups") or [plan]
            if not each.get("outgoing")
        ),
    )
