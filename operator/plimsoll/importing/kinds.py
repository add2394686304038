"""Each kind that may run vLLM, as the pod that it comes to."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.importing.workloads import Surroundings, Workload, tidied
from plimsoll.json_values import at, items, mapping
from plimsoll.workload.merge import merged

KSERVE_FOLDER = "/mnt/models"
LWS_NAME_LABEL = "leaderworkerset.sigs.k8s.io/name"
_KSERVE_URI_ANNOTATION = "internal.serving.kserve.io/storage-initializer-sourceuri"
_KSERVE_POD_FIELDS = (
    *("affinity", "containers", "imagePullSecrets", "initContainers", "nodeSelector", "priorityClassName"),
    *("runtimeClassName", "securityContext", "serviceAccountName", "tolerations", "volumes"),
)
_MODEL_FIELDS = ("modelFormat", "runtime", "runtimeVersion", "storageUri", "storage", "protocolVersion")
_RUNTIME_FLAGS = {
    "model": {
        "enableLoRA": "enable-lora",
        "enableTool": "enable-auto-tool-choice",
        "toolCallParser": "tool-call-parser",
        "reasoningParser": "reasoning-parser",
        "trustRemoteCode": "trust-remote-code",
        "maxModelLen": "max-model-len",
        "dtype": "dtype",
        "maxNumSeqs": "max-num-seqs",
    },
    "vllmConfig": {
        "tensorParallelSize": "tensor-parallel-size",
        "gpuMemoryUtilization": "gpu-memory-utilization",
        "maxLoras": "max-loras",
        "maxNumBatchedTokens": "max-num-batched-tokens",
        "port": "port",
    },
}


def workload_of(body: Object, around: Surroundings) -> Workload | None:
    """None for other kinds, for Plimsoll's own workloads, and for the parts of a LeaderWorkerSet."""
    kind, labels = str(body.get("kind")), mapping(body, "metadata", "labels")
    is_part = kind == "StatefulSet" and LWS_NAME_LABEL in labels
    if kind not in _READERS or is_part or labels.get(names.MANAGED_BY_LABEL) == names.MANAGER:
        return None
    name, namespace = at(body, "metadata", "name"), at(body, "metadata", "namespace")
    bare = Workload(kind, str(namespace) if namespace else None, str(name or ""), body, {})
    return _READERS[kind](bare, tidied(mapping(body, "spec")), around)


def _unread(prefix: str, fields: Object, read: Iterable[str]) -> tuple[str, ...]:
    known = set(read)
    return tuple(
        f"{prefix}.{key}"
        for key, value in fields.items()
        if key not in known and value not in (False, "", []) and at(value, "enabled") is not False
    )


def _plain(bare: Workload, spec: Object, _: Surroundings) -> Workload:
    template = mapping(spec, "template")
    uri = at(template, "metadata", "annotations", _KSERVE_URI_ANNOTATION)
    return replace(
        bare,
        template=template,
        replicas=spec.get("replicas", 1),
        selector=mapping(spec, "selector", "matchLabels"),
        weights_uri=uri and str(uri),
    )


def _leader_worker_set(bare: Workload, spec: Object, _: Surroundings) -> Workload:
    group = mapping(spec, "leaderWorkerTemplate")
    leader, worker = mapping(group, "leaderTemplate"), mapping(group, "workerTemplate")
    return replace(
        bare,
        template=leader or worker,
        replicas=spec.get("replicas", 1),
        nodes=group.get("size", 1),
        selector={LWS_NAME_LABEL: bare.name, "leaderworkerset.sigs.k8s.io/worker-index": "0"},
        worker=worker if leader else None,
    )


def _flags(values: dict[str, Any]) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in values.items() if value]


def _inference_service(bare: Workload, spec: Object, around: Surroundings) -> Workload | None:
    """KServe's: a container of its own, a ServingRuntime's, or the built-in Hugging Face server."""
    predictor = mapping(spec, "predictor")
    model, workers = mapping(predictor, "model"), mapping(predictor, "workerSpec")
    pod = {key: predictor[key] for key in _KSERVE_POD_FIELDS if key in predictor}
    if model:
        wanted = model.get("runtime")
        runtime = around.named("ServingRuntime", bare.namespace, wanted) or around.named(
            "ClusterServingRuntime", None, wanted
        )
        shared = tidied(mapping(runtime, "spec"))
        base = next(iter(items(shared, "containers")), None)
        if not isinstance(base, dict):
            named = f"{at(model, 'modelFormat', 'name')} {wanted}".lower()
            if not re.search("huggingface|vllm", named):
                return None
            is_built_in = "huggingface" in str(wanted or named)
            base = {"image": "kserve/huggingfaceserver", "args": ["--model_name={{.Name}}"]}
            base = base if is_built_in else {"image": "", "command": [f"the vLLM ServingRuntime {wanted}"]}
        own = {key: value for key, value in model.items() if key not in _MODEL_FIELDS and value != ""}
        sizes = {
            f"{kind}-parallel-size": workers.get(f"{kind}ParallelSize") for kind in ("tensor", "pipeline")
        }
        args = [*items(base, "args"), *items(own, "args"), *_flags(sizes)]
        container = merged(base, own) | {"name": "kserve-container", "args": args}
        container = json.loads(re.sub(r"\{\{ ?\.Name ?\}\}", bare.name, json.dumps(container, default=str)))
        pod = merged({key: shared[key] for key in _KSERVE_POD_FIELDS if key in shared}, pod)
        pod["containers"] = [container, *items(shared, "containers")[1:], *items(predictor, "containers")]
    stated = (
        at(each, "value")
        for container in items(pod, "containers")
        for each in items(container, "env")
        if at(each, "name") == "STORAGE_URI"
    )
    uri = model.get("storageUri") or next(stated, None)
    metadata = {key: predictor[key] for key in ("labels", "annotations") if key in predictor}
    read = (*_KSERVE_POD_FIELDS, *metadata, "model", "minReplicas", "workerSpec")
    return replace(
        bare,
        template={"metadata": metadata, "spec": pod},
        replicas=predictor.get("minReplicas") or 1,
        scales_to_zero=predictor.get("minReplicas") == 0,
        weights_uri=uri and str(uri),
        left_out=(
            *_unread("spec", spec, ["predictor"]),
            *_unread("spec.predictor", predictor, read),
            *_unread("spec.predictor.workerSpec", workers, ["tensorParallelSize", "pipelineParallelSize"]),
            *["spec.predictor.model.storage"] * ("storage" in model),
        ),
    )


def _llm_inference_service(bare: Workload, spec: Object, _: Surroundings) -> Workload:
    """KServe's resource for llm-d. Its presets start vLLM unless the container has a command."""
    model, sizes, pod = mapping(spec, "model"), mapping(spec, "parallelism"), mapping(spec, "template")
    containers = items(pod, "containers") or [{"name": "main"}]
    flags = _flags(
        {f"{kind}-parallel-size": sizes.get(kind) for kind in ("tensor", "pipeline", "data")}
        | {"enable-expert-parallel": sizes.get("expert"), "served-model-name": model.get("name", bare.name)}
    )
    script = f'vllm serve {KSERVE_FOLDER} "$@"'
    for index, each in enumerate(containers):
        if at(each, "name") == "main" and not each.get("command"):
            has_more = any(at(variable, "name") == "VLLM_ADDITIONAL_ARGS" for variable in items(each, "env"))
            line = f'eval "vllm serve {KSERVE_FOLDER} $VLLM_ADDITIONAL_ARGS" \'"$@"\'' if has_more else script
            containers[index] = each | {"command": ["sh", "-c", line, "sh", *flags]}
    return replace(
        bare,
        template={"spec": pod | {"containers": containers}},
        replicas=spec.get("replicas", 1),
        weights_uri=str(model.get("uri", "")) or None,
        left_out=(
            *_unread("spec", spec, ("model", "parallelism", "replicas", "template")),
            *_unread("spec.model", model, ("name", "uri")),
            *_unread("spec.parallelism", sizes, ("tensor", "pipeline", "data", "expert")),
        ),
    )


def _vllm_runtime(bare: Workload, spec: Object, _: Surroundings) -> Workload:
    """That of production-stack's operator, which turns prefix caching off unless it is asked for."""
    model, engine, run = (mapping(spec, key) for key in ("model", "vllmConfig", "deploymentConfig"))
    flags = {flag: at(spec, part, key) for part, keys in _RUNTIME_FLAGS.items() for key, flag in keys.items()}
    switches = {
        "enableChunkedPrefill": "enable-chunked-prefill",
        "enablePrefixCaching": "enable-prefix-caching",
    }
    flags |= {flag if engine.get(key) else f"no-{flag}": True for key, flag in switches.items()}
    variables = list(items(engine, "env"))
    if secret := at(model, "hfTokenSecret", "name"):
        key = model.get("hfTokenName") or at(model, "hfTokenSecret", "hfTokenKey") or "token"
        variables.append({"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
    image, asked = mapping(run, "image"), mapping(run, "resources")
    gpus = {asked.get("gpuType") or names.GPU_RESOURCE: asked["gpu"]} if "gpu" in asked else {}
    resources = {key: asked[key] for key in ("cpu", "memory") if key in asked} | gpus
    container = {
        "name": names.ENGINE_CONTAINER,
        "image": "/".join(str(image[key]) for key in ("registry", "name") if image.get(key)),
        "command": ["vllm", "serve"],
        "args": tidied([model.get("modelURL"), *_flags(flags), *items(engine, "extraArgs")], "args"),
        "env": variables,
        "resources": {"requests": resources, "limits": resources},
    }
    pulls = [{"name": image["pullSecretName"]}] if image.get("pullSecretName") else []
    return replace(
        bare,
        template={"spec": {"containers": [container], "imagePullSecrets": pulls}},
        replicas=run.get("replicas", 1),
        left_out=(
            *_unread("spec", spec, ("model", "vllmConfig", "deploymentConfig")),
            *_unread(
                "spec.model", model, (*_RUNTIME_FLAGS["model"], "modelURL", "hfTokenSecret", "hfTokenName")
            ),
            *_unread(
                "spec.vllmConfig",
                engine,
                (*_RUNTIME_FLAGS["vllmConfig"], *switches, "env", "extraArgs", "v1"),
            ),
            *_unread("spec.deploymentConfig", run, ("image", "resources", "replicas")),
        ),
    )


_READERS: dict[str, Callable[[Workload, Object, Surroundings], Workload | None]] = {
    "Deployment": _plain,
    "StatefulSet": _plain,
    names.LWS_KIND: _leader_worker_set,
    "InferenceService": _inference_service,
    "LLMInferenceService": _llm_inference_service,
    "VLLMRuntime": _vllm_runtime,
}
KINDS = tuple(_READERS)
