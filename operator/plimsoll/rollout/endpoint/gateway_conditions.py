"""The condition GatewayReady. It does not change Ready, as the model's Service works without it."""

from collections.abc import Sequence
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.deployment import GatewayReference
from plimsoll.api.kinds import HTTP_ROUTE, INFERENCE_POOL, Kind
from plimsoll.api.resource import Resource
from plimsoll.rollout.name_clash import NameClashError
from plimsoll.rollout.outcome import Condition, Notice
from plimsoll.workload.endpoint.gateway import PROXY_LABEL, base_path, parent_ref
from plimsoll.workload.endpoint.route_status import VERDICTS, RouteStatus

_PROJECTS = {HTTP_ROUTE: "Gateway API 1.2 or later", INFERENCE_POOL: "the Gateway API Inference Extension"}
_NO_PICKER = "if the Gateway cannot use an InferencePool, set endpoint.gateway.picker to false"

AWAITING_KEY: Condition = (
    False,
    Notice("AwaitingKey", "the route is written once the pods that demand no API key have been replaced"),
)


class Route(NamedTuple):
    """Where it sends requests."""

    is_weighted: bool
    uses_pool: bool
    has_pool: bool


def crds_missing(kinds: Sequence[Kind]) -> Condition:
    """Names each, and what installs it."""
    crds = " and ".join(
        f"the {each.name} CRD ({each.plural}.{each.api_version}, from {_PROJECTS[each]})" for each in kinds
    )
    meanwhile = "The model serves at its Service" if HTTP_ROUTE in kinds else "The route leads to the Service"
    return False, Notice("CRDsMissing", f"the cluster lacks {crds}. {meanwhile} until that is installed")


def name_clash(desired: Object) -> Condition:
    """Somebody else's object is left alone."""
    return False, Notice(NameClashError.reason, str(NameClashError(desired)))


def refused(message: str) -> Condition:
    """The API server would not take one of the objects."""
    return False, Notice("RouteRefused", message)


def no_api_key(gateway: GatewayReference, path: str) -> Notice:
    """For the condition EndpointOpen."""
    return Notice(
        "NoAPIKey",
        f"whoever reaches the Gateway {gateway.name} can call {path}/v1, as pods demand no API key: "
        "set endpoint.apiKeyFrom, unless the Gateway checks callers itself",
    )


def of_route(resource: Resource, gateway: GatewayReference, status: RouteStatus, route: Route) -> Condition:
    """The Gateway's own verdict, in its words."""
    parent = parent_ref(resource, gateway)
    named, verdicts = f"the Gateway {parent['namespace']}/{gateway.name}", status.verdicts(parent)
    failed = {
        kind: f"{each['reason']}: {each['message']}".rstrip(":. ")
        for kind, each in verdicts.items()
        if each["status"] == "False"
    }
    if why := failed.get("Accepted"):
        fix = "Check its listeners' allowedRoutes and hostnames against endpoint.gateway"
        return False, Notice("RouteNotAccepted", f"{named} has not accepted the route ({why}). {fix}")
    if why := failed.get("ResolvedRefs"):
        fix = f". The route leads to the Service meanwhile; {_NO_PICKER}" * route.has_pool
        return False, Notice("RefsNotResolved", f"{named} cannot use a backend of the route ({why}){fix}")
    if any(verdicts.get(each, {}).get("status") != "True" for each in VERDICTS):
        fix = "check that it exists, and that its controller runs"
        return None, Notice(
            "RoutePending", f"{named} has not reported a status for the route: if this lasts, {fix}"
        )
    message = f"{named} serves it at {base_path(resource)}/v1"
    if route.is_weighted:
        message += ", with weights by capacity"
    elif route.uses_pool:
        message += ", through the endpoint picker"
    elif route.has_pool:
        message += ", through the Service until the picker is ready and the InferencePool is accepted"
    if resource.spec.endpoint.network_policy:
        message += (
            f". The NetworkPolicy lets in the pods of namespace {parent['namespace']} that are labelled "
            f"{PROXY_LABEL}={gateway.name}: add any other proxies to endpoint.networkPolicy.allowFrom"
        )
    return True, Notice("Routed", message)
