"""The vLLM pod. A change to what this renders restarts every model at upgrade; a golden test guards it."""

import math

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec, ModelSpec
from plimsoll.api.hashing import short_hash
from plimsoll.api.record import PlanRecord
from plimsoll.cluster.admission import with_resources
from plimsoll.cluster.pools import Pool
from plimsoll.in_pod import ADAPTER_WAIT_SECONDS
from plimsoll.planning.sizing import Layout
from plimsoll.sizing.architecture.model import shape_from_json
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.vllm.flags import Flags
from plimsoll.vllm.image import Image, read_image
from plimsoll.workload.adapters import with_adapters, with_lora_flags
from plimsoll.workload.args import HOST_IP_VARIABLE, WEIGHTS_MOUNT, drains, engine_args
from plimsoll.workload.containers import engine_container
from plimsoll.workload.merge import merged
from plimsoll.workload.middleware import drain_command, middleware, with_middleware
from plimsoll.workload.names import claim_name, common_labels, pod_selector, server_selector
from plimsoll.workload.scheduling import (
    customised,
    flagged_memory,
    group_placement,
    placement,
    requests,
    spread,
)
from plimsoll.workload.user_flags import drain_seconds, user_flags

HOME = "/home/vllm"
_USER_ID = 2000  # the image's own unprivileged user
_PROBE_PERIOD_SECONDS = 5
_COMPILE_SECONDS = 600
_NODE_AND_IMAGE_SECONDS = 1500  # for a node to be added, and to pull the image
_SLOW_DOWNLOAD_BYTES_PER_SECOND = 50e6
_ENDPOINT_REMOVAL_SECONDS = 10
_UNDRAINED_SLEEP_SECONDS = 60
# Segments left by a crash outlive the container, and would fill the volume in a crash loop.
_CLEAR_SHARED_MEMORY = {
    "exec": {"command": ["/bin/sh", "-c", "find /dev/shm -mindepth 1 -mmin +0.1 -delete || true"]}
}


def download_bytes(model_shape: str, draft_shape: str | None) -> int:
    """The checkpoints that a pod loads, from their stored shapes."""
    shapes = [shape_from_json(text) for text in (model_shape, draft_shape) if text]
    return sum(shape.checkpoint_bytes for shape in shapes)


def startup_seconds(record: PlanRecord) -> int:
    """Time for a slow first download, and for compiling and capturing graphs."""
    download_seconds = (
        download_bytes(record.model_shape, record.draft_shape) / _SLOW_DOWNLOAD_BYTES_PER_SECOND
    )
    adapter_seconds = ADAPTER_WAIT_SECONDS if record.adapters else 0
    return _COMPILE_SECONDS + 60 * math.ceil(download_seconds / 60) + adapter_seconds


def deadline_seconds(record: PlanRecord) -> int:
    """After which a pod that is not ready is taken never to be."""
    return startup_seconds(record) + _NODE_AND_IMAGE_SECONDS


def pod_template(
    name: str, spec: InferenceDeploymentSpec, record: PlanRecord, pool: Pool, workload_id: str
) -> Object:
    """The pod that serves this plan, under the pool's and the resource's templates."""
    spec = with_lora_flags(spec, record.adapters)
    image, flags = read_image(record.image, spec.engine.version), user_flags(spec)
    layout = Layout.of_record(record)
    host = flagged_memory(flags, layout, record.pod_version)
    volumes, mounts = _storage(spec.model, 2 * layout.gpus_per_pod + math.ceil(host.shared_bytes / GIB))
    to_download = download_bytes(record.model_shape, record.draft_shape)
    resources = requests(spec, pool, layout, to_download, host.total_bytes, record.adapters)
    disk_backed = [volume["name"] for volume in volumes if volume.get("emptyDir") == {}]
    sleep_seconds = _pre_stop_seconds(image, flags)
    container = _container(spec, flags, record, image, sleep_seconds)
    if layout.gpus > 1 or host.shared_bytes:
        container["lifecycle"]["postStart"] = _CLEAR_SHARED_MEMORY
    pod_spec = {
        "containers": [container | {"resources": resources, "volumeMounts": mounts}],
        "volumes": volumes,
        "enableServiceLinks": False,  # a Service named vllm would set VLLM_PORT to a URL
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": sleep_seconds + drain_seconds(flags) + 20,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER_ID,
            "runAsGroup": 0,
            "fsGroup": _USER_ID,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        **_placement(name, record, pool),
    }
    annotations = {
        "kubectl.kubernetes.io/default-container": names.ENGINE_CONTAINER,
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": ",".join(disk_backed),
    }
    template = customised(
        {"metadata": {"annotations": annotations}, "spec": pod_spec},
        name,
        spec,
        pool,
        layout,
        image,
        record.suspect_nodes,
    )
    template = merged(template, {"spec": _consequences(template["spec"])})
    template["spec"] = with_resources(template["spec"], record.added_resources)
    if record.adapters:
        template = with_adapters(template, name, spec.model, record)
    if modules := middleware(spec, record):
        template = with_middleware(template, modules)
    ours = {
        "labels": common_labels(name) | server_selector(name) | {names.SHAPE_LABEL: workload_id},
        "annotations": {names.RESOURCE_ANNOTATION: name, names.MODEL_SHAPE_ANNOTATION: record.model_shape},
    }
    template = merged(template, {"metadata": ours})
    return merged(
        template, {"metadata": {"annotations": {names.TEMPLATE_HASH_ANNOTATION: short_hash(template)}}}
    )


def worker_template(leader: Object, spec: InferenceDeploymentSpec, record: PlanRecord) -> Object:
    """A group's other pods. They serve no HTTP, and would exit at once, so they sleep through the drain."""
    image, flags = read_image(record.image, spec.engine.version), user_flags(spec)
    sleep_seconds = _pre_stop_seconds(image, flags) + drain_seconds(flags) * drains(image, flags)
    container = {
        "name": names.ENGINE_CONTAINER,
        "args": engine_args(spec, flags, record, image, worker=True),
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", str(sleep_seconds)]}}},
        **dict.fromkeys(("startupProbe", "readinessProbe", "livenessProbe")),
    }
    return merged(
        leader, {"metadata": {"labels": {names.ROLE_LABEL: "worker"}}, "spec": {"containers": [container]}}
    )


def _placement(name: str, record: PlanRecord, pool: Pool) -> Object:
    if record.nodes > 1:
        return group_placement(pool, pod_selector(name))
    return placement(pool) | spread(pool, pod_selector(name), record.pod_version)


def _consequences(pod_spec: Object) -> Object:
    """Takes back those of our defaults that a user's template has made harmful."""
    container = engine_container(pod_spec)
    changes: Object = {}
    holders = (pod_spec, *pod_spec["containers"], *pod_spec.get("initContainers", ()))
    if any((holder.get("securityContext") or {}).get("runAsUser") == 0 for holder in holders):
        changes["securityContext"] = {"runAsNonRoot": False}  # or the kubelet would not start it
    shm = next(mount.get("name") for mount in container["volumeMounts"] if mount["mountPath"] == "/dev/shm")
    is_private = any(volume["name"] == shm and "emptyDir" in volume for volume in pod_spec["volumes"])
    if not is_private and container.get("lifecycle", {}).get("postStart") == _CLEAR_SHARED_MEMORY:
        # Other pods' segments may be in there.
        changes["containers"] = [{"name": names.ENGINE_CONTAINER, "lifecycle": {"postStart": None}}]
    return changes


def _pre_stop_seconds(image: Image, flags: Flags) -> int:
    """Older releases abort requests on SIGTERM, so those get their time before it."""
    if drains(image, flags):
        return _ENDPOINT_REMOVAL_SECONDS
    if "shutdown-timeout" in flags:
        return _ENDPOINT_REMOVAL_SECONDS + drain_seconds(flags)
    return _UNDRAINED_SLEEP_SECONDS


def _container(
    spec: InferenceDeploymentSpec, flags: Flags, record: PlanRecord, image: Image, sleep_seconds: int
) -> Object:
    pre_stop = drain_command(sleep_seconds) if middleware(spec, record) else ["sleep", str(sleep_seconds)]
    return {
        "name": names.ENGINE_CONTAINER,
        "image": image.name,
        "command": ["vllm", "serve"],  # older images have another entrypoint
        "args": engine_args(spec, flags, record, image),
        "env": _environment(spec, record),
        "ports": [{"name": "http", "containerPort": names.ENGINE_PORT, "protocol": "TCP"}],
        "startupProbe": _probe(startup_seconds(record)),
        "readinessProbe": _probe(15),
        "livenessProbe": _probe(60),
        "lifecycle": {"preStop": {"exec": {"command": pre_stop}}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }


def _probe(patience_seconds: int) -> Object:
    return {
        "httpGet": {"path": "/health", "port": names.ENGINE_PORT},
        "periodSeconds": _PROBE_PERIOD_SECONDS,
        "timeoutSeconds": _PROBE_PERIOD_SECONDS,
        "failureThreshold": patience_seconds // _PROBE_PERIOD_SECONDS,
    }


def _environment(spec: InferenceDeploymentSpec, record: PlanRecord) -> list[Object]:
    values = {
        "HOME": HOME,
        "USER": "vllm",  # older images have no passwd entry for this user, and PyTorch asks for its name
        "HF_HOME": f"{HOME}/.cache/huggingface",
        "VLLM_CACHE_ROOT": f"{HOME}/.cache/vllm",
        "VLLM_NO_USAGE_STATS": "1",
    }
    if record.pod_version >= 2 and spec.model.source and spec.model.source.uri:
        # 0 is a buffer of the largest tensor. The default is 40 GB a rank; a size below that tensor fails.
        values["RUNAI_STREAMER_MEMORY_LIMIT"] = "0"
    variables: list[Object] = [{"name": name, "value": value} for name, value in values.items()]
    if record.nodes > 1:  # vLLM's own guess needs a default route
        variables.append({"name": HOST_IP_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
    if token := spec.model.token_from:
        variables.append({"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": token.to_object()}})
    if key := spec.endpoint.api_key_from:  # not a flag, which vLLM would log
        variables.append({"name": names.API_KEY_VARIABLE, "valueFrom": {"secretKeyRef": key.to_object()}})
    variables += [variable.to_object() for variable in spec.engine.env]
    return list({variable["name"]: variable for variable in variables}.values())


def _storage(model: ModelSpec, shared_gib: int) -> tuple[list[Object], list[Object]]:
    cache = {"persistentVolumeClaim": model.cache.to_object()} if model.cache else {"emptyDir": {}}
    sources: dict[str, tuple[str, Object]] = {
        "shm": ("/dev/shm", {"emptyDir": {"medium": "Memory", "sizeLimit": f"{shared_gib}Gi"}}),
        "tmp": ("/tmp", {"emptyDir": {}}),
        "home": (HOME, {"emptyDir": {}}),
        "cache": (f"{HOME}/.cache", cache),
    }
    volumes = [source | {"name": name} for name, (_, source) in sources.items()]
    mounts: list[Object] = [{"name": name, "mountPath": path} for name, (path, _) in sources.items()]
    if model.source and model.source.volume is not None:
        # One claim cannot back two volumes of a pod.
        shared = claim_name(model.source.volume) == (model.cache.claim_name if model.cache else "")
        if not shared:
            # A claim that is not itself read-only has its files chowned to fsGroup, and attaches for writing.
            read_only = (
                {"persistentVolumeClaim": {"readOnly": True}} if claim_name(model.source.volume) else {}
            )
            volumes.append(merged(model.source.volume, read_only | {"name": "weights"}))
        mounts.append(
            {"name": "cache" if shared else "weights", "mountPath": WEIGHTS_MOUNT, "readOnly": True}
        )
    return volumes, mounts
