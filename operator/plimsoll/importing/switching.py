"""A name that the running objects leave free, and what it takes to move their traffic."""

import json
from collections.abc import Collection

from plimsoll.api.names import ENGINE_PORT, LWS_KIND
from plimsoll.importing.notes import NoteKind, Notes
from plimsoll.importing.workloads import Surroundings, Workload, selects
from plimsoll.json_values import at, items, mapping
from plimsoll.workload.names import MAX_NAME_LENGTH, common_labels, server_selector

_SUFFIX = "-plimsoll"
_NAMED_AS_THE_RESOURCE = ("Service", "PodDisruptionBudget", "NetworkPolicy", "InferenceDeployment")
_MAKE_A_SERVICE = (LWS_KIND, "InferenceService", "VLLMRuntime")  # of their own name


def free_name(workload: Workload, around: Surroundings, taken: Collection[str], notes: Notes) -> str:
    """The workload's own, unless a Service, which is named as the resource is, has it or may have."""
    name, namespace = workload.name, workload.namespace
    holder = next((kind for kind in _NAMED_AS_THE_RESOURCE if around.named(kind, namespace, name)), None)
    is_live = at(workload.body, "metadata", "uid")
    if holder:
        cause = f"the {holder} {name} exists"
    elif workload.kind in _MAKE_A_SERVICE or at(workload.body, "spec", "serviceName") == name:
        cause = f"its Service is named {name}"
    elif is_live and not around.has("Service", namespace):
        cause = f"a Service may be named {name}, and the input shows none"
    elif name in taken:
        cause = f"another workload is named {name}"
    else:
        return name
    suffixes = (_SUFFIX + f"-{count}" * (count > 1) for count in range(1, len(taken) + 2))
    tried = (name[: MAX_NAME_LENGTH - len(each)].rstrip("-.") + each for each in suffixes)
    free = next(each for each in tried if each not in taken)
    notes.add(NoteKind.CHANGED, f"it is named {free}, as {cause}")
    return free


def note_the_switch(
    workload: Workload,
    name: str,
    port: str,
    container_ports: list[object],
    around: Surroundings,
    notes: Notes,
) -> None:
    """`port` is the one that vLLM listened on."""
    where = f" -n {workload.namespace}" if workload.namespace else ""
    named = [at(each, "name") for each in container_ports if str(at(each, "containerPort")) == port]
    for service in around.services_of(workload.labels | workload.selector, workload.namespace):
        selector, title = mapping(service, "spec", "selector"), at(service, "metadata", "name")
        if at(service, "metadata", "ownerReferences"):
            continue
        if selects(selector, common_labels(name)):
            notes.add(
                NoteKind.TO_DO,
                f"the Service {title} selects labels that all of Plimsoll's pods have: narrow its selector "
                "before you apply",
            )
        patch = [{"op": "replace", "path": "/spec/selector", "value": server_selector(name)}] + [
            {"op": "add", "path": f"/spec/ports/{index}/targetPort", "value": ENGINE_PORT}
            for index, each in enumerate(items(service, "spec", "ports"))
            if (target := at(each, "targetPort") or at(each, "port")) != ENGINE_PORT
            and (str(target) == port or target in named)
        ]
        text = json.dumps(patch, separators=(",", ":"))
        notes.add(
            NoteKind.SWITCH, f"once it is Ready: kubectl patch service {title}{where} --type=json -p '{text}'"
        )
    for kind in ("HorizontalPodAutoscaler", "ScaledObject"):
        for scaler in around.scalers_of(workload, kind):
            notes.add(
                NoteKind.LEFT_OUT,
                f"the {kind} {at(scaler, 'metadata', 'name')}: point it at the InferenceDeployment with "
                "scaling.mode External, or use Headroom",
            )
