"""A resource's HTTPRoute and InferencePool, as the cluster shows them."""

from collections.abc import Iterator
from dataclasses import dataclass

from plimsoll.api.base import Object
from plimsoll.api.kinds import HTTP_ROUTE, Kind
from plimsoll.api.resource import Resource
from plimsoll.workload.endpoint.gateway import parent_ref

VERDICTS = ("Accepted", "ResolvedRefs")


@dataclass(frozen=True, slots=True)
class RouteStatus:
    """What exists, and what Gateways have said of it."""

    missing: tuple[Kind, ...] = ()  # those whose CRDs are not installed
    route: Object | None = None
    pool: Object | None = None
    is_refused: bool = False  # our last write of these was
    blip_until: float | None = None  # it has only just gone out of force, which decides nothing yet
    has_served: bool = True  # some replica of the model has

    def is_attached(self, parent: Object) -> bool:
        """Whether the route names this Gateway already."""
        return parent in self._parents()

    def backends(self) -> set[str]:
        """The names that the route sends requests to."""
        rules = self.route["spec"].get("rules", ()) if self.route else ()
        return {each["name"] for rule in rules for each in rule.get("backendRefs", ())}

    def verdicts(self, parent: Object) -> dict[str, Object]:
        """The Gateway's latest conditions on the route, by type. They outlast a change of its weights."""
        if not self.is_attached(parent):
            return {}
        listener = parent.get("sectionName")
        said = (
            each for each in _said(self.route, parent) if each["parentRef"].get("sectionName") == listener
        )
        return {one["type"]: one for each in said for one in each.get("conditions", ())}

    def is_in_force(self, parent: Object) -> bool:
        """Whether the Gateway follows the route, and the route is as we want it."""
        verdicts = self.verdicts(parent)
        return not self.is_refused and all(
            verdicts.get(each, {}).get("status") == "True" for each in VERDICTS
        )

    @property
    def is_followed(self) -> bool:
        """Whether it is in force on a Gateway that it names."""
        return any(map(self.is_in_force, self._parents()))

    def _parents(self) -> list[Object]:
        return self.route["spec"].get("parentRefs", []) if self.route else []

    def is_expected(self, parent: Object) -> bool:
        """Whether a new model may count on it. Plans stick, so the first must not miss the cheapest pools."""
        # Not ResolvedRefs: a Gateway may hear of a new route before it hears of the Service.
        has_failed = self.verdicts(parent).get("Accepted", {}).get("status") == "False"
        return not (self.has_served or self.is_refused or has_failed or HTTP_ROUTE in self.missing)

    def takes_pool(self, parent: Object) -> bool:
        """Whether the Gateway has accepted the InferencePool, and found its picker."""
        said = {
            one["type"]: one["status"]
            for each in _said(self.pool, parent)
            for one in each.get("conditions", ())
        }
        return said.get("Accepted") == "True" and said.get("ResolvedRefs") != "False"


def _said(body: Object | None, parent: Object) -> Iterator[Object]:
    for each in ((body or {}).get("status") or {}).get("parents") or ():
        assert body
        ref, namespace = each["parentRef"], body["metadata"]["namespace"]
        if (ref.get("namespace") or namespace, ref["name"]) == (
            parent.get("namespace", namespace),
            parent["name"],
        ):
            yield each


def is_weighted(resource: Resource, status: RouteStatus | None) -> bool:
    """Whether each replica's share of the load follows its capacity. A plan of files has no `status`."""
    endpoint = resource.spec.endpoint
    if endpoint.gateway is None or endpoint.routing == "CacheAware":  # no router or pool has weights
        return False
    parent = parent_ref(resource, endpoint.gateway)
    return (
        status is None or bool(status.blip_until) or status.is_in_force(parent) or status.is_expected(parent)
    )
