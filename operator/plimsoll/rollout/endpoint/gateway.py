"""Where a model's route sends its requests, given the replicas that will serve. It never stops the model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.deployment import GatewayReference, Traffic
from plimsoll.api.kinds import DEPLOYMENT, GATEWAY_KINDS, HTTP_ROUTE, INFERENCE_POOL, SERVICE
from plimsoll.api.resource import Resource
from plimsoll.api.status import Plan
from plimsoll.api.validation import SpecError, parse_spec
from plimsoll.in_pod import KEY
from plimsoll.rollout.endpoint import gateway_conditions as conditions
from plimsoll.rollout.name_clash import clashes
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.sizing.traffic import Load
from plimsoll.workload.endpoint.access import caller_rule
from plimsoll.workload.endpoint.gateway import (
    MOST_BACKENDS,
    backend_service,
    base_path,
    http_route,
    parent_ref,
    proxy_peer,
    service_refs,
)
from plimsoll.workload.endpoint.helpers import Helper, HelperState, helper_of
from plimsoll.workload.endpoint.picker import picker_objects
from plimsoll.workload.endpoint.route_status import RouteStatus
from plimsoll.workload.kinds import is_workload, read_workload
from plimsoll.workload.names import backend_name, service_name
from plimsoll.workload.observed import Workload

_ALL_WEIGHTS = 1000


def with_gateway(snapshot: Snapshot, outcome: Outcome) -> Outcome:
    """The outcome, and what `endpoint.gateway` asks for. The route follows the spec even when pods cannot."""
    resource = snapshot.resource_in_force
    if not resource.is_valid or (gateway := resource.spec.endpoint.gateway) is None:
        return outcome
    snapshot = replace(snapshot, resource=resource)
    status, parent = snapshot.route or RouteStatus(), parent_ref(resource, gateway)
    outcome = replace(outcome, wake_at=min(filter(None, (outcome.wake_at, status.blip_until)), default=None))
    is_cache_aware = _is_cache_aware(resource, outcome)
    needed = GATEWAY_KINDS if snapshot.wants_picker and is_cache_aware else (HTTP_ROUTE,)
    missing = [each for each in needed if each in status.missing]
    trouble = conditions.crds_missing(missing) if missing else None
    if HTTP_ROUTE in missing:
        return replace(outcome, gateway=trouble)
    workloads = _workloads(snapshot, outcome)
    is_open = not all(map(_demands_a_key, workloads))
    if is_open and resource.spec.endpoint.api_key_from and not status.is_attached(parent):
        return replace(outcome, gateway=conditions.AWAITING_KEY)
    written = {(each["kind"], each["metadata"]["name"]): each for each in outcome.objects}
    service = written.get((SERVICE.name, service_name(resource.name)))
    picker = _picker(snapshot, gateway) if INFERENCE_POOL in needed and not missing else []
    if taken := clashes(snapshot, replace(outcome, objects=picker)):
        picker, trouble = [], conditions.name_clash(taken[0])
    ready = Counter(pod.workload_id for pod in snapshot.pods if pod.serves)
    if snapshot.route is None:  # files show the model as it stands once all has started
        ready = Counter({each.workload_id: each.replicas for each in workloads})
    serving = {each.workload_id: min(ready[each.workload_id], each.replicas) for each in workloads}
    is_held = bool(service and helper_of(service["spec"]["selector"]) is Helper.WAKER)
    uses_pool = bool(picker) and not is_held and _is_pool_safe(snapshot, parent, any(serving.values()))
    is_split = not is_cache_aware and len({each.group for each in workloads}) > 1
    weights = _weights(resource, workloads, serving) if is_split and not is_held else {}
    route = http_route(
        resource,
        gateway,
        service_refs(weights or {service_name(resource.name): 1}),
        only_v1=any(_demands_a_key(each) and not _guards_every_path(each) for each in workloads),
        uses_pool=uses_pool,
        tries_pool=bool(picker) and not uses_pool,
    )
    # A Service is there before the route names it, and until the route no longer does.
    ids = {each.workload_id for each in workloads if is_split} | _weighed_now(resource, status)
    made = [*picker, *(backend_service(resource, each) for each in sorted(ids)), route]
    if taken := clashes(snapshot, replace(outcome, objects=made)):
        return replace(outcome, gateway=conditions.name_clash(taken[0]))
    if not (service or status.route):  # it has no plan yet
        return replace(outcome, gateway=trouble)
    route_is = conditions.Route(bool(weights), uses_pool, bool(picker) and not is_held)
    outcome = replace(
        outcome,
        objects=[*outcome.objects, *made] if service else outcome.objects,
        gateway=trouble or conditions.of_route(resource, gateway, status, route_is),
    )
    return _with_warning(outcome, gateway, base_path(resource)) if is_open else outcome


def _is_cache_aware(resource: Resource, outcome: Outcome) -> bool:
    """As the replicas were counted: while an edit is frozen, its routing is too."""
    if not outcome.objects:
        return resource.spec.endpoint.routing == "CacheAware"
    deployments = (each for each in outcome.objects if each["kind"] == DEPLOYMENT.name)
    return any(helper_of(each["metadata"]["labels"]) is Helper.ROUTER for each in deployments)


def _workloads(snapshot: Snapshot, outcome: Outcome) -> list[Workload]:
    """With the counts that the outcome gives them: 0 for one that it removes."""
    written = {each.name: each for each in map(read_workload, filter(is_workload, outcome.objects))}
    others = [each for each in snapshot.workloads if each.name not in written]
    if outcome.kept is not None:
        others = [replace(each, replicas=outcome.kept.get(each.name, 0)) for each in others]
    every = (each for each in (*written.values(), *others) if each.workload_id)  # a placeholder has none
    return sorted(every, key=lambda each: each.workload_id)


def _engine(workload: Workload) -> Object:
    return next(
        (each for each in workload.pod_spec["containers"] if each["name"] == names.ENGINE_CONTAINER), {}
    )


def _demands_a_key(workload: Workload) -> bool:
    engine = _engine(workload)
    return any(each["name"] == names.API_KEY_VARIABLE for each in engine.get("env", ())) or any(
        each.replace("_", "-").startswith("--api-key") for each in engine.get("args", ())
    )


def _guards_every_path(workload: Workload) -> bool:
    return any(KEY in each for each in _engine(workload).get("args", ()))


def _picker(snapshot: Snapshot, gateway: GatewayReference) -> list[Object]:
    resource, policy, callers = snapshot.resource, snapshot.policy, None
    if asked := resource.spec.endpoint.network_policy:
        rule = caller_rule(asked, policy.operator_namespace, policy.scraper_namespaces)
        callers = [*rule["from"], proxy_peer(resource, gateway)]
    return list(picker_objects(resource, policy.picker_image, callers))


def _is_pool_safe(snapshot: Snapshot, parent: Object, has_servers: bool) -> bool:
    """A Gateway that cannot use an InferencePool fails its requests, so it must first say that it can."""
    status = snapshot.route or RouteStatus()
    if not (verdicts := status.verdicts(parent)):
        return True  # nothing serves the route yet, so no request can be lost
    is_resolved = verdicts.get("ResolvedRefs", {}).get("status") == "True"
    has_picker = snapshot.helpers.get(Helper.PICKER, HelperState()).ready > 0
    return is_resolved and has_picker and has_servers and status.takes_pool(parent)


def _weights(resource: Resource, workloads: Sequence[Workload], serving: dict[str, int]) -> dict[str, int]:
    """By Service, of those that have a server and will keep one. None where one Service does as well."""
    used = [each for each in workloads if serving[each.workload_id]]
    if not 1 < len(used) <= MOST_BACKENDS:
        return {}
    loads = [_replica_load(each) for each in used]
    is_comparable = len({each and each.kind for each in loads}) == 1
    capacities = {
        backend_name(resource.name, each.workload_id): serving[each.workload_id]
        * (load.amount if load and is_comparable else 1)
        for each, load in zip(used, loads, strict=True)
    }
    total = sum(capacities.values())
    return {name: max(1, round(_ALL_WEIGHTS * each / total)) for name, each in capacities.items()}


def _replica_load(workload: Workload) -> Load | None:
    """What its plan counts on from each replica, under the spec that it was planned for."""
    if not (record := workload.record) or record.spec is None:
        return None
    try:
        load = parse_spec(Traffic, record.spec.get("traffic")).load()
    except SpecError:  # a later release wrote it
        return None
    return Load(load.kind, load.amount / record.needed_replicas)


def _weighed_now(resource: Resource, status: RouteStatus) -> set[str]:
    ids = ((name, name.rpartition("-")[2]) for name in status.backends())
    return {each for name, each in ids if name == backend_name(resource.name, each)}


def _with_warning(outcome: Outcome, gateway: GatewayReference, path: str) -> Outcome:
    notice = conditions.no_api_key(gateway, path)

    def warned(plan: Plan | None) -> Plan | None:
        return plan and plan.model_copy(update={"warnings": [*plan.warnings, notice.message]})

    return replace(
        outcome,
        conditions={**outcome.conditions, "EndpointOpen": notice},
        plan=warned(outcome.plan),
        plan_in_force=warned(outcome.plan_in_force),
    )
