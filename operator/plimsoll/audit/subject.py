"""One workload, estimated as it runs, and the resource that would be planned in its place."""

import math
from dataclasses import dataclass, replace

from plimsoll.api.base import Object
from plimsoll.api.resource import Resource
from plimsoll.audit.model import Finding, Load, Obstacle, Risk, Setup
from plimsoll.audit.risks import risks_of
from plimsoll.audit.running import Running, gpus_used
from plimsoll.errors import PlimsollError
from plimsoll.importing.arguments import known_flags_of
from plimsoll.importing.launch import Launch
from plimsoll.json_values import at
from plimsoll.messages.figures import split_words
from plimsoll.models.selection import Resolver, select_model
from plimsoll.sizing import traffic
from plimsoll.sizing.architecture.model import shape_from_json, with_task
from plimsoll.sizing.hardware.gpus import GPU
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION, Replica
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.serving import predict
from plimsoll.vllm.engine_args import replica_from_flags
from plimsoll.vllm.image import read_image
from plimsoll.workload.request import ModelInput, declared_mix

# Unless targets are given: these, or twice what a lone request takes on today's replica, if that is longer.
USUAL_TTFT_SECONDS, USUAL_TPOT_SECONDS = 2.0, 0.05
_SLOWEST_BELIEVED = 1.5  # the observed mean over the estimate at the peak


@dataclass(frozen=True)
class Subject:
    """Without a `resource`, the finding's obstacle says why there is nothing to plan."""

    running: Running
    finding: Finding
    resource: Resource | None = None
    model: ModelInput | None = None
    is_slower_than_estimated: bool = False


def subject_of(running: Running, load: Load | str, targets: Object, resolve: Resolver) -> Subject:
    """`load` may be the reason that there is none. `targets` are fields of spec.slo."""
    imported, (namespace, name, kind) = running.imported, running.key
    observed = load if isinstance(load, Load) else None
    now = Setup(
        replicas=running.replicas,
        gpus=running.gpus,
        gpu=running.gpu and running.gpu.name,
        cost_per_month=running.cost_per_month,
    )
    finding = Finding(
        kind=kind,
        namespace=namespace,
        name=name,
        model=at(imported.resource, "spec", "model", "id"),
        now=now,
        autoscaler_min_replicas=running.autoscaler_min_replicas,
        load=observed,
        risks=list(risks_of(running, None, observed)),
    )

    def stopped(obstacle: Obstacle, cause: str | None = None) -> Subject:
        cause = cause and imported.notes.hidden(cause)
        return Subject(running, finding.model_copy(update={"obstacle": obstacle, "cause": cause}))

    if not (imported.resource and imported.launch):
        return stopped("NotImportable", imported.refusal)
    if not running.replicas:
        return stopped("NotRunning")
    if not running.gpu:
        return stopped("GPUUnknown")
    resource = Resource.from_object(imported.resource)
    if resource.spec.model.config_from:
        finding = finding.model_copy(update={"model": imported.launch.model})
        return stopped("ModelUnknown", "its name does not tell which model is on the volume")
    try:
        model = select_model(resource.spec, None, resolve)
        replica = _replica(running, imported.launch, resource, model, running.gpu)
    except PlimsollError as error:
        return stopped("ModelUnknown", str(error))
    engines = (gpus_used(imported) or 1) // (replica.tensor_parallel * replica.pipeline_parallel) or 1
    layout = split_words(
        replica.tensor_parallel,
        replica.pipeline_parallel,
        replica.engine.expert_parallel,
        replica.nodes,
        engines,
    )
    risks = list(risks_of(running, replica, observed))
    finding = finding.model_copy(update={"now": now.model_copy(update={"layout": layout}), "risks": risks})
    if not observed:
        return stopped("LoadUnknown", str(load))
    replicas = running.replicas * max(1, engines // replica.data_parallel)
    try:
        subject = Subject(running, finding, model=model)
        return _estimated(subject, imported.resource["spec"], replica, replicas, targets)
    except PlimsollError as error:
        return stopped("NoPlanHolds", str(error))


def _replica(running: Running, launch: Launch, resource: Resource, model: ModelInput, gpu: GPU) -> Replica:
    spec, shape = resource.spec, shape_from_json(model.shape)
    flags = {
        "tensor-parallel-size": str(spec.placement.tensor_parallel),  # where a shell works it out
        **known_flags_of(launch),
        "nnodes": str(running.imported.workload.nodes),
    }
    version = read_image(spec.engine.image or "").version or DEFAULT_VLLM_VERSION
    draft = shape_from_json(model.draft_shape) if model.draft_shape else None
    return replica_from_flags(with_task(shape, spec.model.task or shape.task), gpu, flags, version, draft)


def _estimated(subject: Subject, pinned: Object, replica: Replica, replicas: int, targets: Object) -> Subject:
    finding, load, context = subject.finding, subject.finding.load, replica.engine.max_context
    assert load
    spec = {key: value for key, value in pinned.items() if key != "replicas"} | {
        "model": {"maxContext": context} | pinned["model"],
        "traffic": _within(load.traffic, min(context, pinned["model"].get("maxContext", context))),
        "placement": {
            "allowMIG": True,
            "allowSpot": all(each.spec.spot for each in subject.running.pools),
        },
        "scaling": {"minReplicas": min(2, subject.running.replicas), "maxReplicas": 10_000},
    }
    namespace, name = finding.namespace, at(subject.running.imported.resource, "metadata", "name")
    mix = declared_mix(Resource(namespace, name, spec).spec, replica.model)
    slo = {"ttft": USUAL_TTFT_SECONDS} | (
        {"tpot": USUAL_TPOT_SECONDS} if replica.model.task == "generate" else {}
    )
    memory = estimate_memory(replica)
    starts = memory.outcome != "invalid_tp" and memory.kv_cache_bytes >= memory.request_bytes
    if starts:
        alone = predict(replica, mix, traffic.Load("concurrency", replica.data_parallel))
        times = {"ttft": alone.ttft_seconds, "tpot": alone.tpot_seconds}
        slo = {key: max(seconds, 2 * times[key]) for key, seconds in slo.items()}
    stated = {key: targets.get(key) or f"{math.ceil(1000 * seconds)}ms" for key, seconds in slo.items()}
    resource = Resource(namespace, name, spec | {"slo": stated})
    subject = replace(subject, resource=resource, finding=finding.model_copy(update={"slo": stated}))
    if not starts:  # by our estimate, though it runs
        return subject
    rate = load.traffic["requestsPerSecond"] / replicas
    most = capacity(replica, mix, resource.spec.slo.targets(), "rate").load
    figures: Object = {"headroom_percent": max(0, math.floor(100 * (1 - rate / most))) if most > 0 else 0}
    risks, is_slower = finding.risks, False
    if rate < most:
        found = predict(replica, mix, traffic.Load("rate", rate))
        figures |= {"ttft_ms": 1000 * found.ttft_seconds, "tpot_ms": 1000 * found.tpot_seconds}
        is_slower = (load.tpot_mean_ms or 0) > _SLOWEST_BELIEVED * 1000 * found.tpot_mean_seconds
    elif load.source == "Prometheus" or load.mean_requests_per_second >= most * replicas:
        seen = rate * replicas if load.source == "Prometheus" else load.mean_requests_per_second
        risks = [Risk(kind="Overloaded", found=most * replicas, needed=seen), *risks]
    changes = {"now": finding.now.model_copy(update=figures), "risks": risks}
    return replace(
        subject, finding=subject.finding.model_copy(update=changes), is_slower_than_estimated=is_slower
    )


def _within(observed: Object, context: int) -> Object:
    """Prompts and answers are counted apart, so the longest of each may not fit together."""

    def fitted(request: Object) -> Object:
        answer = min(request["outputTokens"], max(1, context - request["inputTokens"], context // 2))
        return request | {
            "outputTokens": answer,
            "inputTokens": max(1, min(request["inputTokens"], context - answer)),
        }

    return observed | (
        {"requests": list(map(fitted, observed["requests"]))} if "requests" in observed else {}
    )
