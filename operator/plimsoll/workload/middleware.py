"""How a pod gets our middleware: each module is an annotation, which the kubelet mounts as a file."""

from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.names import ENGINE_CONTAINER, GROUP
from plimsoll.api.record import PlanRecord
from plimsoll.in_pod import ADAPTERS, DRAIN, FETCH, KEY, SOURCES
from plimsoll.workload.containers import engine_container
from plimsoll.workload.merge import merged

_MOUNT = "/plimsoll"


def middleware(spec: InferenceDeploymentSpec, record: PlanRecord) -> list[str]:
    """The modules that these pods load, the outermost last. vLLM's Rust front end can load none."""
    if record.pod_version < 2 or is_rust(spec):
        return []
    return [*[ADAPTERS] * bool(record.adapters), *[KEY] * bool(spec.endpoint.api_key_from), DRAIN]


def is_rust(spec: InferenceDeploymentSpec) -> bool:
    """Whether it asks for vLLM's Rust front end."""
    return any(each.name == "VLLM_USE_RUST_FRONTEND" and each.value != "0" for each in spec.engine.env)


def with_middleware(template: Object, modules: list[str]) -> Object:
    """Goes over the users' templates, whose own PYTHONPATH is kept."""
    annotations = {
        f"{GROUP}/{name}.py": SOURCES[name] for name in (*modules, *[FETCH] * (ADAPTERS in modules))
    }
    files = [
        {
            "path": key.partition("/")[2],
            "fieldRef": {"apiVersion": "v1", "fieldPath": f"metadata.annotations['{key}']"},
        }
        for key in annotations
    ]
    mount = {"name": "plimsoll", "mountPath": _MOUNT, "readOnly": True}
    pod_spec = {
        "containers": [{"name": ENGINE_CONTAINER, "volumeMounts": [mount]}],
        "volumes": [{"name": "plimsoll", "downwardAPI": {"items": files}}],
    }
    template = merged(template, {"metadata": {"annotations": annotations}, "spec": pod_spec})
    container = engine_container(template["spec"])
    container["env"] = _with_search_path(container["env"])
    return template


def _with_search_path(variables: list[Object]) -> list[Object]:
    theirs: Object = next((each for each in variables if each["name"] == "PYTHONPATH"), {})
    others, folders = [each for each in variables if each is not theirs], theirs.get("value")
    if "valueFrom" in theirs:  # only the kubelet can read it, and only under another name
        others, folders = [*others, theirs | {"name": "PLIMSOLL_PYTHONPATH"}], "$(PLIMSOLL_PYTHONPATH)"
    return [*others, {"name": "PYTHONPATH", "value": f"{folders}:{_MOUNT}" if folders else _MOUNT}]


def drain_command(sleep_seconds: int) -> list[str]:
    """The preStop hook: tells the middleware, and waits for the Service and the clients to let go."""
    return ["/bin/sh", "-c", f"touch /tmp/plimsoll-draining; sleep {sleep_seconds}"]
