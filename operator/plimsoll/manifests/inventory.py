"""Sorts manifests into what planning reads. Other kinds are passed over."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache

from plimsoll.api.base import Input, Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.kinds import DRA_KINDS, RESOURCE_SLICE
from plimsoll.api.metadata import checked_metadata
from plimsoll.api.names import ACCOUNT_LABEL, API_VERSION, GROUP
from plimsoll.api.pool import GPUPoolSpec
from plimsoll.api.profile import PerformanceProfileSpec
from plimsoll.api.resource import Key, Resource
from plimsoll.api.validation import SpecError, parse_spec
from plimsoll.arguments import check_namespace
from plimsoll.cluster.admission import Admission
from plimsoll.cluster.dra.tracker import DeviceTracker
from plimsoll.cluster.limit_ranges import Limits, limits_from_object
from plimsoll.cluster.nodes import Node, Pod, node_from_object, pod_uid
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.quotas import Quota, quota_from_object
from plimsoll.errors import PlimsollError
from plimsoll.manifests.folders import unread_subfolders
from plimsoll.manifests.reading import Manifest, raise_together, read_manifests
from plimsoll.messages.figures import first_names
from plimsoll.planning.calibration import Profile
from plimsoll.workload.templates import check_template, check_types, checked_pool

_OUR_KINDS: dict[str, type[Input]] = {
    "InferenceDeployment": InferenceDeploymentSpec,
    "GPUPool": GPUPoolSpec,
    "PerformanceProfile": PerformanceProfileSpec,
}
_MOST_FOLDERS = 3
_LONGEST_NAME = 100  # far more than any that a slip is compared with
_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_CORE_KINDS = ("Node", "Pod", "ConfigMap", "ResourceQuota", "LimitRange")
_TAINTS = [dict.fromkeys(("key", "operator", "value", "effect"), str)]
_NAMED = dict.fromkeys(("name", "namespace", "uid", "creationTimestamp"), str)
_NODE = {"metadata!": _NAMED, "spec": {"taints": _TAINTS}}
_POD = {
    "metadata!": _NAMED | {"labels": {"*": str}},
    "spec": {"nodeName": str, "priority": int, "nodeSelector": {"*": str}, "tolerations": _TAINTS},
}


@dataclass
class Inventory:
    """The objects in some files."""

    resources: dict[Key, tuple[Resource, Manifest]] = field(default_factory=dict)
    pools: dict[str, Pool] = field(default_factory=dict)
    profiles: dict[Key, Profile] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    config_maps: dict[Key, dict[str, str]] = field(default_factory=dict)
    priorities: dict[str, int] = field(default_factory=dict)
    default_priority_class: str = ""
    never_preempting: set[str] = field(default_factory=set)
    quotas: dict[Key, Quota] = field(default_factory=dict)
    limit_ranges: dict[Key, tuple[Limits, ...]] = field(default_factory=dict)
    allowed_accounts: set[Key] = field(default_factory=set)
    unread_folders: list[str] = field(default_factory=list)
    objects: int = 0  # of every kind

    def require_resources(self) -> None:
        """Raises PlimsollError if there is no InferenceDeployment."""
        if not self.resources:
            fix = (
                "add -R to read subfolders"
                if self.unread_folders
                else "name a manifest or its folder with -f"
            )
            raise PlimsollError(f"no InferenceDeployment in the files given: {fix}")

    def unread_notes(self) -> list[str]:
        """For the assumptions: a total that misses deployments must not look whole."""
        folders = first_names(self.unread_folders, _MOST_FOLDERS)
        return [f"Subfolders that may hold more resources were left out; -R reads them: {folders}."] * bool(
            folders
        )

    def enter_rules(self, admission: Admission) -> None:
        """Its quotas and LimitRanges replace those of their names."""
        for key, quota in self.quotas.items():
            admission.set_quota(*key, quota)
        for key, limits in self.limit_ranges.items():
            admission.set_limit_range(*key, limits)
        admission.default_priority_class = self.default_priority_class or admission.default_priority_class

    def has_rules_for(self, namespace: str) -> bool:
        """Whether a quota or a LimitRange of that namespace is among the files."""
        return any(key[0] == namespace for key in (*self.quotas, *self.limit_ranges))

    def profiles_in(self, namespace: str) -> list[Profile]:
        """A profile counts only in its own namespace."""
        return [profile for key, profile in self.profiles.items() if key[0] == namespace]


@contextmanager
def located(manifest: Manifest) -> Iterator[None]:
    """Puts the file and line in front of an error about this object."""
    try:
        yield
    except PlimsollError as error:
        problems = error.problems if isinstance(error, SpecError) else [(("spec", "model"), str(error))]
        error.args = ("\n".join(f"{manifest.where(path)}: {problem}" for path, problem in problems),)
        raise


def read_inventory(paths: Sequence[str], namespace: str, *, recursive: bool = False) -> Inventory:
    """What -f names."""
    inventory = take_inventory(read_manifests(paths, recursive=recursive), namespace)
    inventory.unread_folders = [] if recursive else unread_subfolders(paths)
    return inventory


def take_inventory(manifests: Iterable[Manifest], namespace: str) -> Inventory:
    """`namespace` is for objects that name none."""
    check_namespace(namespace)
    inventory, errors = Inventory(), []
    nodes: dict[str, Node | None] = {}
    pods: dict[str, Pod | None] = {}
    devices = DeviceTracker(nodes.__setitem__, pods.__setitem__)
    for manifest in manifests:
        inventory.objects += 1
        try:
            with located(manifest):
                _add(inventory, devices, manifest, namespace)
        except PlimsollError as error:
            errors.append(error)
    raise_together(errors)
    inventory.nodes, inventory.pods = list(filter(None, nodes.values())), list(filter(None, pods.values()))
    return inventory


def _add(inventory: Inventory, devices: DeviceTracker, manifest: Manifest, namespace: str) -> None:
    if _is_ours(manifest.body):
        _add_ours(inventory, manifest, namespace)
        return
    _refuse_unnamed_kind(manifest.body)
    try:
        _add_other(inventory, manifest, namespace)
        _add_to_nodes(devices, manifest.body, namespace)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        kind = manifest.body["kind"]
        raise SpecError(
            ("kind",), f"this {kind} is malformed ({error!r}): compare it with `kubectl explain {kind}`"
        ) from None


def _like(word: str, names: Iterable[str], cutoff: float) -> str | None:
    return _closest(word[:_LONGEST_NAME].lower(), tuple(names), cutoff)


@lru_cache(maxsize=256)  # a cluster's dump asks the same for each of its pods
def _closest(word: str, names: tuple[str, ...], cutoff: float) -> str | None:
    by_folded = {name.lower(): name for name in names}
    return next((by_folded[each] for each in get_close_matches(word, by_folded, 1, cutoff)), None)


def _is_ours(body: Object) -> bool:
    """A near miss is an error: passed over, it would look like a clean plan."""
    kind, version = str(body.get("kind", "")), str(body.get("apiVersion", ""))
    if kind in _OUR_KINDS and version == API_VERSION:
        return True
    group = version.partition("/")[0]
    if GROUP not in version and not _like(group.partition(".")[0], [GROUP.partition(".")[0]], 0.8):
        if not (meant := _like(kind, _OUR_KINDS, 0.85)):
            return False
        # Other projects have a GPUPool too, with other fields.
        fields = {each.alias for each in _OUR_KINDS[meant].model_fields.values()}
        spec = body.get("spec")
        if "." in group and not (isinstance(spec, dict) and spec and spec.keys() <= fields):
            return False
    _refuse_misspelt_field(body)
    if kind not in _OUR_KINDS:
        meant = _like(kind, _OUR_KINDS, 0.6) or " or ".join(_OUR_KINDS)
        raise SpecError(("kind",), f"{kind[:80]!r} is not a Plimsoll kind; did you mean {meant}?")
    raise SpecError(("apiVersion",), f"should be {API_VERSION}")


def _refuse_misspelt_field(body: Object) -> None:
    for key in body:
        if (meant := _like(key, _TOP_FIELDS, 0.75)) and meant not in body:
            raise SpecError((key,), f"unknown field; did you mean {meant}?")


def _refuse_unnamed_kind(body: Object) -> None:
    """A values.yaml or a workflow is passed over; an object that fails to say what it is, is not."""
    if "kind" not in body and {"metadata", "spec"} <= {key.lower() for key in body}:
        _refuse_misspelt_field(body)
        raise SpecError(("kind",), "is required")
    kind, version = str(body.get("kind")), str(body.get("apiVersion", "v1"))
    for meant in _CORE_KINDS:
        if kind.lower() in (meant.lower(), f"{meant.lower()}s") and "." not in version:
            if kind != meant:
                raise SpecError(("kind",), f"did you mean {meant}?")
            if version != "v1":
                raise SpecError(("apiVersion",), "should be v1")


def _add_ours(inventory: Inventory, manifest: Manifest, namespace: str) -> None:
    body = manifest.body
    for stray in (key for key in body if key not in _TOP_FIELDS):
        _refuse_misspelt_field(body)
        raise SpecError((stray,), "unknown field; if it belongs to spec, indent it")
    if body["kind"] == "PerformanceProfile" and body.get("status") is not None:
        raise SpecError(("status",), "a PerformanceProfile has none: remove it")
    metadata = checked_metadata(body.get("metadata"), namespaced=body["kind"] != "GPUPool")
    name = metadata["name"]
    if body["kind"] == "GPUPool":
        repeated = name in inventory.pools
        inventory.pools[name] = checked_pool(name, body.get("spec"))
    elif body["kind"] == "PerformanceProfile":
        key = (metadata.get("namespace", namespace), name)
        repeated = key in inventory.profiles
        inventory.profiles[key] = Profile.of(name, parse_spec(PerformanceProfileSpec, body.get("spec")))
    else:
        # A status that came along from `kubectl get` has no say in a fresh plan.
        resource = Resource.from_object({"metadata": metadata, "spec": body.get("spec")}, namespace)
        repeated = resource.key in inventory.resources
        check_template(resource.spec.pod_template)
        inventory.resources[resource.key] = (resource, manifest)
    if repeated:
        raise SpecError(
            ("metadata", "name"), f"there is another {body['kind']} named {name}: rename or remove one"
        )


def _add_to_nodes(devices: DeviceTracker, body: Object, namespace: str) -> None:
    """Nodes, what they offer, and what holds it."""
    kind, version = body.get("kind"), str(body.get("apiVersion", "v1"))
    if (kind, version) == ("Node", "v1"):
        check_types(_NODE, body, ())
        # Written by hand, a label is often an unquoted 8 or true.
        labels = (body["metadata"].get("labels") or {}).items()
        texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in labels}
        node = node_from_object(body | {"metadata": body["metadata"] | {"labels": texts}})
        devices.set_node(node.name, node)
    elif (kind, version) == ("Pod", "v1"):
        check_types(_POD, body, ())
        body = body | {"metadata": body["metadata"] | {"namespace": _key(body, namespace)[0]}}
        devices.set_pod(pod_uid(body), body)
    elif kind in [each.name for each in DRA_KINDS] and version.startswith("resource.k8s.io/"):
        if version != RESOURCE_SLICE.api_version:
            raise SpecError(("apiVersion",), f"should be {RESOURCE_SLICE.api_version}")
        check_types({"metadata!": _NAMED, "spec!": {}}, body, ())
        name = body["metadata"]["name"]
        if kind == "ResourceSlice":
            devices.set_slice(name, body)
        elif kind == "ResourceClaim":
            devices.set_claim(_key(body, namespace), "", body)
        else:
            devices.set_class(name, body)


def _key(body: Object, namespace: str) -> Key:
    return body["metadata"].get("namespace") or namespace, body["metadata"].get("name", "")


@contextmanager
def _quantities() -> Iterator[None]:
    try:
        yield
    except PlimsollError as error:
        raise SpecError(("spec",), str(error)) from None


def _add_other(inventory: Inventory, manifest: Manifest, namespace: str) -> None:
    body = manifest.body
    match body.get("kind"), body.get("apiVersion", "v1"):
        case "ResourceQuota", "v1":
            check_types({"metadata!": _NAMED}, body, ())
            with _quantities():
                inventory.quotas[_key(body, namespace)] = quota_from_object(body | {"status": None})
        case "LimitRange", "v1":
            check_types({"metadata!": _NAMED}, body, ())
            with _quantities():
                inventory.limit_ranges[_key(body, namespace)] = limits_from_object(body)
        case "ConfigMap", "v1":
            check_types({"metadata!": _NAMED}, body, ())
            key = _key(body, namespace)
            for name, text in (body.get("data") or {}).items():
                if isinstance(text, dict | list):
                    raise SpecError(
                        ("data", name), "should be text: write | after the key, and the file below"
                    )
            inventory.config_maps[key] = {name: str(text) for name, text in (body.get("data") or {}).items()}
        case "ServiceAccount", "v1" if (body["metadata"].get("labels") or {}).get(ACCOUNT_LABEL) == "true":
            key = (body["metadata"].get("namespace") or namespace, body["metadata"]["name"])
            inventory.allowed_accounts.add(key)
        case "PriorityClass", _:
            inventory.priorities[body["metadata"]["name"]] = int(body["value"])
            if body.get("preemptionPolicy") == "Never":
                inventory.never_preempting.add(body["metadata"]["name"])
            if body.get("globalDefault"):
                inventory.default_priority_class = body["metadata"]["name"]
