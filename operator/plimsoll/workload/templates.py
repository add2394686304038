"""Checks on the pod templates that users write."""

from difflib import get_close_matches
from typing import Any

from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.names import ENGINE_CONTAINER
from plimsoll.api.units import parse_quantity
from plimsoll.api.validation import FieldPath, SpecError
from plimsoll.cluster.dra.request import CLAIM_PREFIX
from plimsoll.cluster.needs import is_gpu_resource
from plimsoll.cluster.pools import Pool, pool_from_spec
from plimsoll.errors import PlimsollError
from plimsoll.workload.names import claim_name
from plimsoll.workload.user_flags import REFUSED_VARIABLES

_PLANNED_FIELDS = {"image": "engine.image", "args": "engine.args", "command": "engine.args"}
# The parts of a pod that we merge or plan with. `*` is any key, and `!` marks a field that must be there.
_QUANTITY = "quantity"
_RESOURCES = {"requests": {"*": _QUANTITY}, "limits": {"*": _QUANTITY}, "claims": [{"name!": str}]}
_SECURITY = {"runAsUser": int}
_CONTAINER = {
    "name!": str,
    "env": [{"name!": str, "value": str}],
    "envFrom": [{}],
    "lifecycle": {},
    "ports": [{"containerPort!": int}],
    "resources": _RESOURCES,
    "securityContext": _SECURITY,
    "volumeMounts": [{"name!": str, "mountPath!": str}],
}
_REQUIREMENTS = [{"key!": str, "operator!": str, "values": [str]}]
_NODE_TERMS = {"nodeSelectorTerms": [{"matchExpressions": _REQUIREMENTS, "matchFields": _REQUIREMENTS}]}
_TEMPLATE = {
    "metadata": {"labels": {"*": str}, "annotations": {"*": str}},
    "spec": {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": _NODE_TERMS}},
        "containers": [_CONTAINER],
        "imagePullSecrets": [{"name!": str}],
        "initContainers": [_CONTAINER],
        "nodeSelector": {"*": str},
        "overhead": {"*": _QUANTITY},
        "priorityClassName": str,
        "resourceClaims": [{"name!": str}],
        "resources": _RESOURCES,
        "securityContext": _SECURITY,
        "tolerations": [dict.fromkeys(("key", "operator", "value", "effect"), str)],
        "volumes": [{"name!": str}],
    },
}
_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "text: quote it", int: "a whole number"}


def checked_pool(name: str, spec: object) -> Pool:
    """Reads a GPUPool's spec, and checks its pod template too."""
    pool = pool_from_spec(name, spec)
    check_template(pool.spec.pod_template)
    if pool.spec.network:
        check_template(pool.spec.network.pod_template, ("spec", "network", "podTemplate"))
    return pool


def check_template(template: Object | None, path: FieldPath = ("spec", "podTemplate")) -> None:
    """Refuses a template that we could not merge or plan with. The API server checks the rest."""
    if not template:
        return
    if unknown := sorted(template.keys() - {"metadata", "spec"}):
        raise SpecError(
            (*path, unknown[0]), f"a pod template holds metadata and spec: move {unknown[0]} under one"
        )
    check_types(_TEMPLATE, template, path)
    pod_spec = template.get("spec") or {}
    if pod_spec.get("nodeName"):
        raise SpecError((*path, "spec", "nodeName"), "it bypasses the scheduler; use a nodeSelector")
    for index, claim in enumerate(pod_spec.get("resourceClaims") or ()):
        if claim["name"].startswith(CLAIM_PREFIX):
            raise SpecError(
                (*path, "spec", "resourceClaims", index, "name"),
                f"{CLAIM_PREFIX} is reserved as the prefix of the plan's own claim: rename this one",
            )
    for kind in ("containers", "initContainers"):
        for index, container in enumerate(pod_spec.get(kind) or ()):
            _check_container(container, (*path, "spec", kind, index))


def check_types(expected: Any, value: Any, path: FieldPath) -> None:
    """Raises SpecError unless `value` has the form `expected`, which is written as `_TEMPLATE` is."""
    if expected is _QUANTITY:
        try:
            parse_quantity(value)
        except PlimsollError as error:
            raise SpecError(path, str(error)) from None
    elif type(value) is not (wanted := expected if isinstance(expected, type) else type(expected)):
        raise SpecError(path, f"should be {_TYPE_NAMES[wanted]}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            check_types(expected[0], item, (*path, index))
    elif isinstance(value, dict):
        _check_fields(expected, value, path)


def _check_fields(expected: Object, value: Object, path: FieldPath) -> None:
    names = [key.rstrip("!") for key in expected]
    for key, item in value.items():
        # Kubernetes has more fields than these, so only a near miss of one that we plan with is refused.
        if key not in names and (meant := get_close_matches(key, names, n=1, cutoff=0.9)):
            raise SpecError((*path, key), f"unknown field; did you mean {meant[0]}?")
        inner = expected.get(key, expected.get(f"{key}!", expected.get("*")))
        if inner is not None and item is not None:
            check_types(inner, item, (*path, key))
    for key in expected:
        if key.endswith("!") and value.get(key[:-1]) is None:
            raise SpecError((*path, key[:-1]), "is required")


def _check_container(container: Object, path: FieldPath) -> None:
    """A null counts as a mention, since it would remove our value."""
    for kind in ("requests", "limits"):
        for name in filter(is_gpu_resource, (container.get("resources") or {}).get(kind) or ()):
            raise SpecError(
                (*path, "resources", kind),
                f"{name} is set by the plan; use placement.tensorParallel or placement.gpus",
            )
    if container["name"] != ENGINE_CONTAINER or "initContainers" in path:
        if container["name"] == ENGINE_CONTAINER:
            raise SpecError((*path, "name"), f"{ENGINE_CONTAINER} is the model's container: rename this one")
        if not container.get("image"):
            raise SpecError(
                path, f"{container['name']} has no image; the model's container is named {ENGINE_CONTAINER}"
            )
        return
    for name, field in _PLANNED_FIELDS.items():
        if name in container:
            raise SpecError(
                (*path, name), f"the {ENGINE_CONTAINER} container's {name} would bypass sizing; use {field}"
            )
    for index, variable in enumerate(container.get("env") or ()):
        if fix := REFUSED_VARIABLES.get(variable["name"]):
            raise SpecError((*path, "env", index), f"{variable['name']} is not allowed here: {fix}")


def priority_class(spec: InferenceDeploymentSpec) -> str:
    """The name of the pods' PriorityClass; empty for none."""
    return str(_pod_spec(spec).get("priorityClassName") or "")


def recorded_priority_class(spec: Object | None) -> str:
    """The same, of the spec that a workload was made from."""
    return str((((spec or {}).get("podTemplate") or {}).get("spec") or {}).get("priorityClassName") or "")


def pull_secrets(spec: InferenceDeploymentSpec) -> list[Object]:
    """Those that the template names."""
    return list(_pod_spec(spec).get("imagePullSecrets") or ())


def has_own_placement(spec: Object | None) -> bool:
    """Whether a spec, as written, may ask more of a node than any other in its pool would."""
    model = (spec or {}).get("model") or {}
    return bool(
        ((spec or {}).get("podTemplate") or {}).get("spec")
        or model.get("cache")
        or any((each.get("source") or {}).get("volume") for each in (model, *(model.get("adapters") or ())))
    )


def claim_names(spec: InferenceDeploymentSpec) -> list[str]:
    """The PersistentVolumeClaims that the pods mount."""
    listed = _pod_spec(spec).get("volumes")
    sources = (spec.model.source, *(each.source for each in spec.model.adapters))
    volumes = [*(each.volume for each in sources if each), *(listed if isinstance(listed, list) else ())]
    names = [claim_name(volume) for volume in volumes if isinstance(volume, dict)]
    return sorted(filter(None, {*names, spec.model.cache.claim_name if spec.model.cache else None}))


def _pod_spec(spec: InferenceDeploymentSpec) -> Object:
    pod_spec = (spec.pod_template or {}).get("spec")
    return pod_spec if isinstance(pod_spec, dict) else {}
