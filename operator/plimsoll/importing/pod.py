"""The rest of the pod, less what Plimsoll writes itself and what the API server filled in."""

from copy import deepcopy
from typing import Any

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.validation import parse_spec
from plimsoll.cluster.labels import identify
from plimsoll.cluster.needs import is_gpu_resource
from plimsoll.importing.launch import Launch
from plimsoll.importing.notes import NoteKind, Notes, NotImportableError
from plimsoll.importing.workloads import Surroundings, Workload, selects
from plimsoll.json_values import at, items, mapping
from plimsoll.workload.names import common_labels, pod_selector
from plimsoll.workload.privileges import privileged_fields

_DEFAULTS: Object = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "serviceAccountName": "default",
    "terminationGracePeriodSeconds": 30,
    "imagePullPolicy": "IfNotPresent",
}
_CARRIED_ELSEWHERE = ("name", "image", "command", "args", "env", "ports", "resources", "volumeMounts")
_WITHOUT_MEANING = ("terminationMessagePath", "terminationMessagePolicy", "serviceAccount", "volumes")
_OURS = ("startupProbe", "readinessProbe", "livenessProbe", "lifecycle", "terminationGracePeriodSeconds")
_OF_ONE_POD = ("nodeName", "hostname", "subdomain", "resourceClaims")
_OTHER_DEVICES = (
    "amd.com/gpu",
    "google.com/tpu",
    "habana.ai/gaudi",
    "aws.amazon.com/neuron",
    "gpu.intel.com/",
)
_CONTROLLERS_KEYS = ("kubectl.kubernetes.io/", f"{names.GROUP}/", "internal.serving.", "serving.kserve.io/")


def carry_pod(
    workload: Workload, launch: Launch, name: str, spec: Object, around: Surroundings, notes: Notes
) -> None:
    """Sets podTemplate but for its volumes, and what the pod's selectors say of its GPUs."""
    original = deepcopy(workload.template["spec"])
    if "serviceAccount" in original:
        original.setdefault("serviceAccountName", original["serviceAccount"])
    replaced = [
        key for key in _OURS if (launch.container | original).get(key) not in (None, _DEFAULTS.get(key))
    ]
    if replaced:
        notes.add(
            NoteKind.CHANGED,
            "Plimsoll's own settings, sized for the model's startup and shutdown, replace "
            f"{', '.join(replaced)}",
        )
    for key in _OF_ONE_POD:
        if original.get(key):
            notes.add(
                NoteKind.LEFT_OUT,
                f"the pod's {key}: Plimsoll names and places the pods, and claims their GPUs",
            )
    pod = _without(original, *_OURS, *_OF_ONE_POD, *_WITHOUT_MEANING)
    engine = {"name": names.ENGINE_CONTAINER} | _without(
        deepcopy(launch.container), *_OURS, *_CARRIED_ELSEWHERE, *_WITHOUT_MEANING
    )
    engine["resources"] = _resources(launch.container, spec, notes)
    for kind in ("containers", "initContainers"):
        others = [each for each in original.get(kind, ()) if each["name"] != launch.container["name"]]
        pod[kind] = [engine] * (kind == "containers") + [each for each in others if _fits_beside(each, notes)]
    for key in ("affinity", "topologySpreadConstraints"):
        _select_the_new_pods(pod.get(key), workload.labels, name)
    if identity := identify(pod.get("nodeSelector", {})):
        spec["placement"]["gpus"] = [identity.gpu.name]
        spec["placement"] |= {"allowSpot": True} if identity.spot else {}
    if account := pod.get("serviceAccountName"):
        where = f" -n {workload.namespace}" if workload.namespace else ""
        notes.add(
            NoteKind.TO_DO,
            f"open the ServiceAccount to models: kubectl label serviceaccount {account}{where} "
            f"{names.ACCOUNT_LABEL}=true",
        )
    if workload.worker and workload.nodes > 1:
        notes.add(
            NoteKind.LEFT_OUT, "workerTemplate: the workers get the leader's pod, with vLLM's --headless"
        )
    spec["podTemplate"] = {"metadata": _metadata(workload, name, around, notes), "spec": pod}


def _without(fields: Object, *keys: str) -> Object:
    return {key: value for key, value in fields.items() if key not in keys and value != _DEFAULTS.get(key)}


def _resources(container: Object, spec: Object, notes: Notes) -> Object:
    limits = mapping(container, "resources", "limits")
    asked = limits | mapping(container, "resources", "requests")  # a limit alone is the request too
    for name in asked:
        if name.startswith(_OTHER_DEVICES):
            raise NotImportableError(
                f"it runs on {name}, and Plimsoll plans for NVIDIA's GPUs: leave it as it is"
            )
    if sliced := [name for name in asked if name.startswith(names.MIG_RESOURCE_PREFIX)]:
        notes.add(
            NoteKind.CHANGED,
            f"the plan picks the slice or GPU, which was {sliced[0]}: pin it in placement.gpus",
        )
    else:
        spec["placement"]["allowMIG"] = False
    both = {"requests": asked, "limits": limits}
    return {
        kind: {name: each for name, each in held.items() if not is_gpu_resource(name)}
        for kind, held in both.items()
    }


def _fits_beside(container: Object, notes: Notes) -> bool:
    if any(each.get("containerPort") == names.ENGINE_PORT for each in container.get("ports", ())):
        cause = f"it listens on {names.ENGINE_PORT}, where vLLM now does"
    elif any(
        is_gpu_resource(name)
        for kind in ("limits", "requests")
        for name in mapping(container, "resources", kind)
    ):
        cause = "it asks for GPUs, which no plan would count"
    else:
        if container["name"] == names.ENGINE_CONTAINER:
            container["name"] = f"own-{container['name']}"
        return True
    notes.add(NoteKind.LEFT_OUT, f"the container {container['name']}: {cause}")
    return False


def _select_the_new_pods(value: Any, labels: Object, name: str) -> None:
    """A rule that spreads a workload's own pods must not keep the new ones away from the old."""
    if isinstance(value, dict) and "labelSelector" in value:
        terms = items(value, "labelSelector", "matchExpressions")
        plain = mapping(value, "labelSelector", "matchLabels")
        are_met = all(
            at(each, "operator") == "In" and labels.get(at(each, "key")) in items(each, "values")
            for each in terms
        )
        if are_met and (selects(plain, labels) or (terms and not plain)):
            value["labelSelector"] = {"matchLabels": pod_selector(name)}
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _select_the_new_pods(each, labels, name)


def _metadata(workload: Workload, name: str, around: Surroundings, notes: Notes) -> Object:
    """Labels that something selects the old pods by would give it the new ones too."""
    services = around.services_of(workload.labels, workload.namespace)
    selecting = {key for each in services for key in mapping(each, "spec", "selector")}
    selecting |= {*workload.selector, *common_labels(name), "pod-template-hash"}
    selecting |= {at(each, "key") for each in items(workload.body, "spec", "selector", "matchExpressions")}
    if workload.kind == names.LWS_KIND:
        selecting.add("role")
    if left := [key for key in workload.labels if key in selecting]:
        notes.add(
            NoteKind.LEFT_OUT,
            f"the pod labels {', '.join(left)}, so that the old pods' selectors do not match the new pods: "
            f"point monitors and NetworkPolicies at {names.DEPLOYMENT_LABEL}={name}",
        )
    annotations = dict(mapping(workload.template, "metadata", "annotations"))
    if "prometheus.io/port" in annotations:
        annotations["prometheus.io/port"] = str(names.ENGINE_PORT)
    labels = {key: value for key, value in workload.labels.items() if key not in selecting}
    return {
        kind: {key: value for key, value in held.items() if not key.startswith(_CONTROLLERS_KEYS)}
        for kind, held in (("labels", labels), ("annotations", annotations))
    }


def drop_privileges(name: str, spec: Object, notes: Notes) -> None:
    """Takes out what the operator refuses without an administrator's approval."""
    while found := next(privileged_fields(name, parse_spec(InferenceDeploymentSpec, spec)), None):
        path, what = found
        if "source" in path:
            raise NotImportableError(
                f"its model is on a {path[-1]} volume: use a PersistentVolumeClaim, or --allow-privileged"
            )
        is_volume = path[3:4] == ("volumes",)
        *parents, last = path[1:-1] if is_volume else path[1:]
        holder: Any = spec
        for key in parents:
            holder = holder[key]
        removed = holder.pop(last)
        shown = (
            f"the {path[-1]} volume {removed['name']}"
            if is_volume
            else what
            if isinstance(last, int)
            else last
        )
        notes.add(
            NoteKind.LEFT_OUT,
            f"{shown}: it needs an administrator's approval, in the GPUPool's podTemplate or with "
            "--allow-privileged",
        )
        pod = spec["podTemplate"]["spec"]
        for each in (*pod["containers"], *pod["initContainers"]) if is_volume else ():
            each["volumeMounts"] = [
                mount for mount in each["volumeMounts"] if mount["name"] != removed["name"]
            ]
