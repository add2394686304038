"""Objects in, InferenceDeployments and notes out."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from plimsoll.api import names
from plimsoll.api.base import DNS_NAME_PATTERN, Object
from plimsoll.api.resource import Resource
from plimsoll.api.validation import placeholder_fix
from plimsoll.errors import PlimsollError
from plimsoll.importing.arguments import carry_arguments, known_flags_of
from plimsoll.importing.environment import carry_environment, hide_other_credentials
from plimsoll.importing.kinds import KINDS, workload_of
from plimsoll.importing.launch import Launch, find_launch, mentions_vllm
from plimsoll.importing.notes import NoteKind, Notes, NotImportableError
from plimsoll.importing.pod import carry_pod, drop_privileges
from plimsoll.importing.storage import carry_storage
from plimsoll.importing.switching import free_name, note_the_switch
from plimsoll.importing.weights import find_weights
from plimsoll.importing.workloads import Surroundings, Workload
from plimsoll.json_values import at, items, mapping
from plimsoll.models import catalogue
from plimsoll.sizing.architecture.model import ModelShape, shape_to_json
from plimsoll.vllm.image import DEFAULT_IMAGE, read_image
from plimsoll.vllm.pooling import as_named
from plimsoll.workload.endpoint.access import check_endpoint
from plimsoll.workload.new_engines import check_new_engine
from plimsoll.workload.request import ModelInput, plan_request
from plimsoll.workload.templates import check_template

_MEANT_EVEN_IF_EMPTY = ("emptyDir", "namespaceSelector", "labelSelector", "value", "args")
_STARTS_VLLM = re.compile(r"vllm-openai|vllm\W+serve|vllm\.entrypoints")
_HANDS_OVER_THE_CACHE = re.compile(r"Nixl|P2pNccl|PyNccl|Mooncake")


@dataclass
class Imported:
    """One workload that runs vLLM. Without a `resource`, `refusal` says why."""

    workload: Workload
    notes: Notes = field(default_factory=Notes)
    launch: Launch | None = None
    resource: Object | None = None
    refusal: str | None = None


def import_objects(objects: Sequence[Object], *, allow_privileged: bool = False) -> list[Imported]:
    """In their order. A workload whose owner is imported too is passed over."""
    around = Surroundings(objects)
    workloads = {
        (each.kind, each.namespace, each.name): each
        for body in objects
        if (each := workload_of(body, around))
    }
    results: list[Imported] = []
    taken: dict[str | None, set[str]] = {}
    for workload in workloads.values():
        owners = items(workload.body, "metadata", "ownerReferences")
        if any(
            (str(at(each, "kind")), workload.namespace, str(at(each, "name"))) in workloads for each in owners
        ):
            continue
        result, in_namespace = Imported(workload), taken.setdefault(workload.namespace, set())
        try:
            workload.check()
            result.launch = find_launch(workload, around, result.notes)
            if result.launch:
                result.resource = _resource(
                    workload, result.launch, around, in_namespace, result.notes, allow_privileged
                )
                in_namespace.add(result.resource["metadata"]["name"])
        except PlimsollError as error:
            result.refusal = result.notes.hidden(str(error))
        if result.launch or (result.refusal and mentions_vllm(workload)):
            results.append(result)
    return [*results, *filter(None, map(_of_another_kind, objects))]


def _of_another_kind(body: Object) -> Imported | None:
    """A Pod, a Rollout or a misspelt Deployment must not pass unnamed."""
    kind, metadata = str(body.get("kind") or "An object with no kind"), mapping(body, "metadata")
    is_a_part = metadata.get("ownerReferences") or kind.endswith(("ServingRuntime", "Config"))
    if kind in (*KINDS, "InferenceDeployment") or is_a_part or not _STARTS_VLLM.search(str(body.get("spec"))):
        return None
    workload = Workload(kind, None, str(metadata.get("name", "")), body, {})
    return Imported(workload, refusal=f"its kind must be one of {', '.join(KINDS)}")


def _resource(
    workload: Workload,
    launch: Launch,
    around: Surroundings,
    taken: Collection[str],
    notes: Notes,
    allow_privileged: bool,
) -> Object:
    if not re.fullmatch(DNS_NAME_PATTERN, workload.name):
        raise NotImportableError(
            f"metadata.name is not a valid Kubernetes name{placeholder_fix(workload.name)}"
        )
    if _HANDS_OVER_THE_CACHE.search(
        str([each.words for each in launch.options if each.name == "kv-transfer-config"])
    ):
        raise NotImportableError(
            "it uses disaggregated prefill and decode, which Plimsoll does not support: leave it as it is"
        )
    name = free_name(workload, around, taken, notes)
    weights = find_weights(workload, launch, name, notes, allow_privileged=allow_privileged)
    listed = catalogue.lookup(weights.fields["id"])
    shape = as_named(weights.fields["id"], listed) if listed else None
    spec: Object = {
        "model": dict(weights.fields),
        "precision": {},
        "replicas": workload.replicas,
        "placement": {},
        "engine": _image(launch, notes) | {"args": []},
    }
    carry_arguments(workload, launch, shape, spec, notes)
    if workload.scales_to_zero:
        del spec["replicas"]
        spec["scaling"] = {"minReplicas": 0}
        notes.add(
            NoteKind.CHANGED,
            "it sleeps when idle, and wakes with the replicas that spec.traffic needs: state that, "
            "or set scaling.mode to Headroom to follow the load",
        )
    carry_environment(workload, launch, name, spec, notes)
    carry_pod(workload, launch, name, spec, around, notes)
    hide_other_credentials(workload, name, spec["podTemplate"]["spec"], notes)
    carry_storage(workload, launch, weights.volume, spec, around, notes)
    if not allow_privileged:
        drop_privileges(name, spec, notes)
    if workload.left_out:
        notes.add(
            NoteKind.LEFT_OUT, f"{', '.join(workload.left_out)}: an InferenceDeployment has no such field"
        )
    port = str(known_flags_of(launch).get("port", names.ENGINE_PORT))
    note_the_switch(workload, name, port, launch.container.get("ports", []), around, notes)
    labels = mapping(workload.body, "metadata", "labels")
    metadata = {
        "name": name,
        "namespace": workload.namespace,
        # A tool that finds its own labels would take the resource for its own, and prune it.
        "labels": {
            key: each
            for key, each in labels.items()
            if "/" not in key and key not in ("chart", "heritage", "release")
        },
    }
    resource = {
        "apiVersion": names.API_VERSION,
        "kind": "InferenceDeployment",
        "metadata": _pruned(metadata),
        "spec": _tidy(spec),
    }
    _check(resource, shape)
    return resource


def _image(launch: Launch, notes: Notes) -> Object:
    image = launch.container.get("image")
    if not launch.has_vllm_program:
        return {}
    if not image:
        notes.add(NoteKind.ASSUMED, "the operator's default vLLM image is used, as the manifest names none")
        return {}
    if read_image(image).version is None:
        notes.add(
            NoteKind.ASSUMED,
            "the image's tag names no vLLM release, so it is sized as the newest: set engine.version",
        )
    return {"image": image}


def _tidy(spec: Object) -> Object:
    pod = spec["podTemplate"]["spec"]
    if [_pruned(each).keys() for each in pod["containers"]] == [{"name"}]:
        del pod["containers"]
    spec["engine"]["args"] = spec["engine"]["args"] or None
    return _pruned(spec)


def _pruned(fields: Object) -> Object:
    def pruned(value: Any) -> Any:
        if isinstance(value, list):
            return [pruned(each) for each in value]
        return _pruned(value) if isinstance(value, dict) else value

    kept = {
        key: value if key in ("labels", "annotations") else pruned(value) for key, value in fields.items()
    }
    return {
        key: value
        for key, value in kept.items()
        if value is not None
        and (value not in ({}, []) or key in _MEANT_EVEN_IF_EMPTY)
        and (key, value) != ("path", "")
    }


def _check(body: Object, shape: ModelShape | None) -> None:
    """What the operator would refuse is not written. Whether it fits a pool is for `plan` to say."""
    resource = Resource.from_object(body)
    check_template(resource.spec.pod_template)
    check_endpoint(resource.spec)
    if shape:
        image = read_image(resource.spec.engine.image or DEFAULT_IMAGE)
        plan_request(resource, ModelInput(shape_to_json(shape), "Catalogue", ""), image)
        check_new_engine(resource.spec, shape)
