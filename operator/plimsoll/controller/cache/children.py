"""The kinds that we make: our objects in full, and of others only that the name is taken."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.kinds import (
    CLAIM_TEMPLATE,
    CONFIG_MAP,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    GATEWAY_KINDS,
    INFERENCE_DEPLOYMENT,
    NETWORK_POLICY,
    ROLE,
    ROLE_BINDING,
    SERVICE,
    SERVICE_ACCOUNT,
    Kind,
)
from plimsoll.api.resource import Key
from plimsoll.kube.list_watch import Ref
from plimsoll.rollout.endpoint.sharing import shared_key
from plimsoll.workload.claims import is_template_name
from plimsoll.workload.endpoint.helpers import Helper, HelperState, helper_name, helper_of
from plimsoll.workload.endpoint.shared_url import deployment_name
from plimsoll.workload.kinds import WORKLOAD_KINDS
from plimsoll.workload.names import (
    adapter_list_name,
    backend_name,
    label_value,
    picker_service_name,
    placeholder_group,
    placeholder_name,
    servers_service_name,
    service_name,
)
from plimsoll.workload.observed import Workload

_KINDS = (
    *(kind.api for kind in WORKLOAD_KINDS.values()),
    SERVICE,
    DISRUPTION_BUDGET,
    NETWORK_POLICY,
    CLAIM_TEMPLATE,
    *GATEWAY_KINDS,
    SERVICE_ACCOUNT,
    ROLE,
    ROLE_BINDING,
    CONFIG_MAP,  # lists of adapters, of which only the metadata is watched
)
CHILD_KINDS = {kind.name: kind for kind in _KINDS}
_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")


@dataclass(frozen=True, slots=True)
class Child:
    """`parent` is None for an object that is not ours."""

    uid: str
    parent: Key | None = None
    version: str = ""
    spec_version: str = ""
    deleting: bool = False
    body: Object | None = None
    workload: Workload | None = None
    pods: HelperState | None = None  # of a Deployment that is no workload


def content_of(body: Object) -> Object:
    """All that we say of an object but its metadata."""
    return {key: body[key] for key in ("spec", "data", "rules", "roleRef", "subjects") if key in body}


def spec_version_of(body: Object) -> str:
    """Changes with the spec and, for the kinds that have a generation, not with the status."""
    return str(body["metadata"].get("generation") or body["metadata"]["resourceVersion"])


def _parent_of(kind: Kind, body: Object) -> Key | None:
    """The resource that an object belongs to: by its owner or, if it was orphaned, by our marks on it."""
    metadata = body["metadata"]
    labels = metadata.get("labels") or {}
    if (shared := labels.get(names.SHARED_LABEL)) and labels.get(names.MANAGED_BY_LABEL) == names.MANAGER:
        is_named_so = metadata["name"] == (shared if kind == SERVICE else deployment_name(shared))
        return shared_key(metadata["namespace"]) if is_named_so else None
    controller = next(
        (each for each in metadata.get("ownerReferences") or () if each.get("controller")), None
    )
    if controller:
        is_ours = (controller["kind"], controller["apiVersion"].partition("/")[0]) == (
            INFERENCE_DEPLOYMENT.name,
            names.GROUP,
        )
        name = controller["name"] if is_ours else None
    else:
        name = (metadata.get("annotations") or {}).get(names.RESOURCE_ANNOTATION)
        marks = (labels.get(names.MANAGED_BY_LABEL), labels.get(names.DEPLOYMENT_LABEL))
        name = name if name and marks == (names.MANAGER, label_value(name)) else None
    if name is None:
        return None
    # A copy that somebody made under another name is theirs.
    if kind == CLAIM_TEMPLATE:
        return (metadata["namespace"], name) if is_template_name(name, metadata["name"]) else None
    expected = adapter_list_name(name) if kind == CONFIG_MAP else service_name(name)
    helpers = {helper_name(name, each) for each in Helper}  # by name, as a label may have been edited away
    services = (
        servers_service_name(name),
        picker_service_name(name),
        backend_name(name, metadata["name"].rpartition("-")[2]),
    )
    if metadata["name"] in helpers or (kind == SERVICE and metadata["name"] in services):
        expected = metadata["name"]
    elif adapter := WORKLOAD_KINDS.get(kind.name):
        workload_id = adapter.read(body).workload_id
        labels = (body["spec"].get("selector") or {}).get("matchLabels") or {}
        placeholder = placeholder_name(name, placeholder_group(labels))
        expected = adapter.name(name, workload_id) if workload_id else placeholder
    return (metadata["namespace"], name) if metadata["name"] == expected else None


class Children:
    """All objects of the kinds that we make."""

    def __init__(self) -> None:
        self._by_name: dict[tuple[str, str, str], Child] = {}
        self.object_parents: dict[tuple[str, str, str], Key | None] = {}
        self._by_parent: dict[Key, dict[tuple[Kind, str], Child]] = {}

    def get(self, kind: Kind, namespace: str, name: str) -> Child | None:
        """Whatever has this name."""
        return self._by_name.get((kind.name, namespace, name))

    @property
    def parents(self) -> Collection[Key]:
        """The resources that have any."""
        return self._by_parent.keys()

    def inventory(self, key: Key) -> Mapping[tuple[Kind, str], Child]:
        """All that a resource has, by kind and name."""
        return self._by_parent.get(key, {})

    def workloads(self, key: Key) -> list[Workload]:
        """A resource's workloads, in the order that their plans were decided."""
        found = (child.workload for child in self.inventory(key).values() if child.workload)
        return sorted(found, key=lambda each: (each.sequence, each.name))

    def helpers(self, key: Key) -> dict[Helper, HelperState]:
        """How a resource's helpers stand."""
        inventory = self.inventory(key)
        found = ((each, inventory.get((DEPLOYMENT, helper_name(key[1], each)))) for each in Helper)
        return {helper: child.pods for helper, child in found if child and child.pods}

    def namesake(self, key: Key, kind: Kind) -> Object | None:
        """The resource's own object of this kind that has its Service's name."""
        child = self.inventory(key).get((kind, service_name(key[1])))
        return child.body if child and not child.deleting else None

    def front(self, key: Key) -> Helper | None:
        """The helper that its Service selects."""
        service = self.inventory(key).get((SERVICE, service_name(key[1])))
        return helper_of(service.body["spec"].get("selector")) if service and service.body else None

    def update(self, kind: Kind, ref: Ref, body: Object | None) -> set[Key | None]:
        """Returns the parents that it had and has."""
        key = (kind.name, ref.namespace, ref.name)
        old = self._by_name.get(key)
        if body is None and (old is None or old.uid != ref.uid):
            return set()
        new = _child(kind, body) if body else None
        if old and old.parent:
            del self._by_parent[old.parent][kind, ref.name]
            if not self._by_parent[old.parent]:
                del self._by_parent[old.parent]
        if new is None:
            del self._by_name[key], self.object_parents[key]
        else:
            self._by_name[key], self.object_parents[key] = new, new.parent
            if new.parent:
                self._by_parent.setdefault(new.parent, {})[kind, ref.name] = new
        return {child.parent for child in (old, new) if child}


def _child(kind: Kind, body: Object) -> Child:
    metadata = body["metadata"]
    if (parent := _parent_of(kind, body)) is None:
        return Child(metadata["uid"])
    deleting = "deletionTimestamp" in metadata
    adapter = WORKLOAD_KINDS.get(kind.name)
    workload = adapter.read(body) if adapter and not deleting else None
    is_helper = kind == DEPLOYMENT and names.SHAPE_LABEL not in body["spec"]["selector"].get(
        "matchLabels", ()
    )
    return Child(
        uid=metadata["uid"],
        parent=parent,
        version=metadata["resourceVersion"],
        spec_version=spec_version_of(body),
        deleting=deleting,
        body={
            "metadata": {key: metadata[key] for key in _KEPT_METADATA if key in metadata},
            **content_of(body),
            **({"status": body.get("status")} if kind in GATEWAY_KINDS else {}),
        },
        workload=workload if workload and workload.workload_id else None,  # a placeholder is none
        pods=(HelperState() if deleting else HelperState.of(body)) if is_helper else None,
    )
