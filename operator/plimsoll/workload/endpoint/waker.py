"""The waker's pod, and what it is told of the model."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec, Wake
from plimsoll.api.units import parse_duration_seconds
from plimsoll.vllm.flags import read_flags
from plimsoll.waker.protocol import COMMAND, LINGER_SECONDS, READY_PATH
from plimsoll.workload.endpoint import proxy
from plimsoll.workload.endpoint.access import has_own_key
from plimsoll.workload.endpoint.helpers import HELPER_PODS, Helper, container_security, pod_security
from plimsoll.workload.observed import conditions_of
from plimsoll.workload.templates import pull_secrets

BRIEFING_ANNOTATION = f"{names.GROUP}/briefing"
_MIB = 2**20
_CPU_MILLICORES, _IDLE_MIB = 10, 48
_LIMIT_MIB, _MIB_PER_REQUEST = 128, 0.5  # with the buffers of its two connections full
_ANSWER_SECONDS = 300  # for a stopping waker to relay what it has passed on
# No pool prices CPU and memory. These are of the order that clouds charge for a pod's requests.
_PRICE_PER_CORE_HOUR, _PRICE_PER_GIB_HOUR = 0.045, 0.005
COST_PER_HOUR = round(
    HELPER_PODS * (_CPU_MILLICORES / 1000 * _PRICE_PER_CORE_HOUR + _IDLE_MIB / 1024 * _PRICE_PER_GIB_HOUR), 6
)


class WakerPod(NamedTuple):
    """One that runs, or is stopping and may still hold requests."""

    name: str
    address: str
    is_ready: bool
    briefing: str

    @classmethod
    def of(cls, pod: Object) -> "WakerPod":
        """As the API server has it."""
        metadata, is_ready = pod["metadata"], conditions_of(pod).get("Ready", {}).get("status") == "True"
        return cls(
            metadata["name"],
            (pod.get("status") or {}).get("podIP", ""),
            is_ready and "deletionTimestamp" not in metadata,
            (metadata.get("annotations") or {}).get(BRIEFING_ANNOTATION, ""),
        )


def asks_to_sleep(spec: InferenceDeploymentSpec) -> bool:
    """Whether it may go to zero, and the count is ours to choose."""
    return spec.scaling.min_replicas == 0 and spec.leaves_count_to_us


def sleeps(spec: InferenceDeploymentSpec) -> bool:
    """A waker cannot check a key that only vLLM is given."""
    return asks_to_sleep(spec) and not has_own_key(spec)


def allowed_origins(spec: InferenceDeploymentSpec) -> tuple[str, ...]:
    """Those that vLLM is told to let in."""
    with suppress(ValueError, TypeError):
        found = json.loads(read_flags(spec.engine.args).get("allowed-origins", "[]"))
        return tuple(map(str, found)) if isinstance(found, list) else ()
    return ()


def memory_limit_mib(limits: Wake) -> int:
    """Enough for all that it may hold. A growing body is allocated an eighth ahead."""
    return math.ceil(_LIMIT_MIB + limits.max_requests * _MIB_PER_REQUEST + 1.25 * limits.max_bytes / _MIB)


def _possible_keys(pod_spec: Object) -> Iterator[Object]:
    """Volumes with the one entry of each `envFrom` source that would be vLLM's key, should it exist."""
    engines = (each for each in pod_spec.get("containers") or () if each["name"] == names.ENGINE_CONTAINER)
    for source in (source for each in engines for source in each.get("envFrom") or ()):
        prefix = str(source.get("prefix") or "")
        if not names.API_KEY_VARIABLE.startswith(prefix) or prefix == names.API_KEY_VARIABLE:
            continue
        item = {"key": names.API_KEY_VARIABLE.removeprefix(prefix), "path": "key"}
        for kind, field in (("secret", "secretName"), ("configMap", "name")):
            if isinstance(reference := source.get(f"{kind}Ref"), dict) and reference.get("name"):
                yield {kind: {field: reference["name"], "optional": True, "items": [item]}}


def waker_template(spec: InferenceDeploymentSpec, image: str, model_pod: Object | None = None) -> Object:
    """It has no token, and so no rights. The key is a file, which the kubelet keeps up to date."""
    limits, key = spec.scaling.wake, spec.endpoint.api_key_from
    seconds = parse_duration_seconds(limits.timeout)
    briefing = {"apiVersion": "v1", "fieldPath": f"metadata.annotations['{BRIEFING_ANNOTATION}']"}
    volumes: Object = {"briefing": {"downwardAPI": {"items": [{"path": "briefing", "fieldRef": briefing}]}}}
    if key:
        volumes["key"] = {"secret": {"secretName": key.name, "items": [{"key": key.key, "path": "key"}]}}
    files = [f"--{name}-file=/plimsoll/{name}/{name}" for name in volumes]
    sources = () if key else _possible_keys(model_pod or (spec.pod_template or {}).get("spec") or {})
    for index, source in enumerate(sources):
        volumes[f"key-{index}"] = source
        files.append(f"--possible-key-file=/plimsoll/key-{index}/key")
    container = {
        "name": Helper.WAKER.value,
        "image": image,
        "command": list(COMMAND),
        "args": [
            f"--port={names.ENGINE_PORT}",
            f"--timeout-seconds={seconds:g}",
            f"--max-requests={limits.max_requests}",
            f"--max-bytes={limits.max_bytes}",
            *files,
        ],
        "ports": [{"name": "http", "containerPort": names.ENGINE_PORT, "protocol": "TCP"}],
        "readinessProbe": proxy.probe(READY_PATH, period_seconds=2, failures=8),
        "livenessProbe": proxy.probe("/health", period_seconds=10, failures=9),
        "resources": {
            "requests": {"cpu": f"{_CPU_MILLICORES}m", "memory": f"{_IDLE_MIB}Mi"},
            "limits": {"cpu": "500m", "memory": _quantity(memory_limit_mib(limits))},
        },
        "securityContext": container_security(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": name, "mountPath": f"/plimsoll/{name}", "readOnly": True} for name in volumes
        ],
    }
    pod_spec = {
        "containers": [container],
        "volumes": [{"name": name} | source for name, source in volumes.items()],
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": LINGER_SECONDS + math.ceil(seconds) + _ANSWER_SECONDS,
        "securityContext": pod_security(),
    }
    secrets = list(pull_secrets(spec))
    return {"spec": pod_spec | ({"imagePullSecrets": secrets} if secrets else {})}


def _quantity(mib: int) -> str:
    """As the API server would write it."""
    return f"{mib}Mi" if mib % 1024 else f"{mib // 1024}Gi"
