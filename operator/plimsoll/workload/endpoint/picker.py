"""An InferencePool, and llm-d's endpoint picker, which a Gateway asks where each request should go."""

from collections.abc import Iterator

from plimsoll.api import kinds, names
from plimsoll.api.base import Object
from plimsoll.api.kinds import Kind
from plimsoll.api.resource import Resource
from plimsoll.workload.endpoint.helpers import (
    Helper,
    container_security,
    helper_metadata,
    helper_name,
    helper_selector,
    paired_pods,
    pod_security,
)
from plimsoll.workload.names import picker_service_name, server_selector, service_name
from plimsoll.workload.objects import network_policy

DEFAULT_PICKER_IMAGE = "ghcr.io/llm-d/llm-d-router-endpoint-picker:v0.10.0"
_PORT, _HEALTH_PORT, _METRICS_PORT = 9002, 9003, 9090
_USER_ID = 65532  # the image's own
_RBAC_GROUP = "rbac.authorization.k8s.io"
_READS = (
    ([""], ["pods"]),
    (["inference.networking.k8s.io"], ["inferencepools"]),
    # It watches these wherever their CRDs are installed, and does not start if it may not.
    (["llm-d.ai", "inference.networking.x-k8s.io"], ["inferenceobjectives", "inferencemodelrewrites"]),
)


def picker_objects(resource: Resource, image: str, callers: list[Object] | None) -> Iterator[Object]:
    """`callers` are the peers that a NetworkPolicy lets in, if there is to be one."""
    name, labels = helper_name(resource.name, Helper.PICKER), helper_selector(resource.name, Helper.PICKER)

    def made(kind: Kind, content: Object, named: str = name) -> Object:
        metadata = helper_metadata(resource, Helper.PICKER) | {"name": named}
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **content}

    if callers is not None:
        ports = [{"port": port, "protocol": "TCP"} for port in (_PORT, _HEALTH_PORT, _METRICS_PORT)]
        metadata = helper_metadata(resource, Helper.PICKER)
        yield network_policy(metadata, labels, [{"from": callers, "ports": ports}])
    yield made(kinds.SERVICE_ACCOUNT, {})
    rules = [{"apiGroups": each, "resources": of, "verbs": ["get", "list", "watch"]} for each, of in _READS]
    yield made(kinds.ROLE, {"rules": rules})
    account = {"kind": kinds.SERVICE_ACCOUNT.name, "name": name, "namespace": resource.namespace}
    role = {"apiGroup": _RBAC_GROUP, "kind": kinds.ROLE.name, "name": name}
    yield made(kinds.ROLE_BINDING, {"roleRef": role, "subjects": [account]})
    port = {"name": "grpc", "port": _PORT, "targetPort": _PORT, "protocol": "TCP", "appProtocol": "http2"}
    service = picker_service_name(resource.name)
    yield made(kinds.SERVICE, {"spec": {"selector": labels, "ports": [port]}}, service)
    pool = {
        "selector": {"matchLabels": server_selector(resource.name)},
        "targetPorts": [{"number": names.ENGINE_PORT}],
        # Without the picker a request loses its cached prefix, not its answer.
        "endpointPickerRef": {"name": service, "port": {"number": _PORT}, "failureMode": "FailOpen"},
    }
    yield made(kinds.INFERENCE_POOL, {"spec": pool}, service_name(resource.name))
    # One: what it knows of the caches is in its memory, and a second would know only half.
    yield from paired_pods(
        helper_metadata(resource, Helper.PICKER), labels, {"spec": _pod_spec(resource, image)}, replicas=1
    )


def _pod_spec(resource: Resource, image: str) -> Object:
    """With no config it scores by prefix, queue and KV cache use."""
    own = {"NAMESPACE": "metadata.namespace", "POD_NAME": "metadata.name"}
    ports = {"grpc": _PORT, "grpc-health": _HEALTH_PORT, "metrics": _METRICS_PORT}
    container = {
        "name": "picker",
        "image": image,
        "args": [
            f"--pool-name={service_name(resource.name)}",
            f"--pool-namespace={resource.namespace}",
            *(f"--{name}-port={port}" for name, port in ports.items()),
            "--metrics-endpoint-auth=false",  # which would take rights on the whole cluster
            "--enable-pprof=false",
            "--tracing=false",
        ],
        "env": [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in own.items()],
        "ports": [{"name": name, "containerPort": port, "protocol": "TCP"} for name, port in ports.items()],
        "readinessProbe": {"grpc": {"port": _HEALTH_PORT, "service": "readiness"}, "periodSeconds": 2},
        "livenessProbe": {"grpc": {"port": _HEALTH_PORT, "service": "liveness"}, "failureThreshold": 6},
        "resources": {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"memory": "4Gi"}},
        "securityContext": container_security(),
    }
    return {
        "serviceAccountName": helper_name(resource.name, Helper.PICKER),
        "terminationGracePeriodSeconds": 130,  # answers stream through it
        "securityContext": pod_security(_USER_ID),
        "containers": [container],
    }
