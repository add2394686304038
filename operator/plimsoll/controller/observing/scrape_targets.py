"""Pods and workloads in telemetry's terms: what to scrape, and what it was planned to do."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from plimsoll.api import names
from plimsoll.api.resource import Resource
from plimsoll.api.units import parse_duration_seconds
from plimsoll.cluster.pools import Pool, pool_from_spec
from plimsoll.errors import PlimsollError
from plimsoll.headroom.fleet import CanaryTerms, ServedDeployment, ServingPod, Worker
from plimsoll.planning.sizing import Layout
from plimsoll.rollout.multi_node import as_replicas
from plimsoll.rollout.scaling.replicas import counted_in
from plimsoll.sizing.architecture.model import Task, shape_from_json, with_task
from plimsoll.sizing.hardware.gpus import GPU, mig_slices
from plimsoll.sizing.prefix_cache import on_replica
from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION, Replica, Version
from plimsoll.vllm.engine_args import replica_from_flags
from plimsoll.vllm.flags import read_flags
from plimsoll.vllm.image import read_image
from plimsoll.workload.endpoint.route_status import RouteStatus, is_weighted
from plimsoll.workload.observed import EnginePod, Workload
from plimsoll.workload.request import declared_mix


def served_deployment(
    resource: Resource,
    workloads: Sequence[Workload],
    pods: Iterable[EnginePod],
    pools: Mapping[str, Pool],
    oom_restarts: Mapping[str, int],
    route: RouteStatus,
) -> ServedDeployment | None:
    """`oom_restarts` is by pod uid. None while nothing runs."""
    recorded = [each for each in workloads if each.record]
    if not recorded or not resource.is_valid:
        return None
    try:
        shapes = {each.workload_id: _shape_facts(resource, each, pools) for each in recorded}
    except PlimsollError:
        return None  # edited by hand into something that we cannot read; the reconcile puts it back
    newest = max(recorded, key=lambda each: each.sequence)
    terms = _canary_terms(resource, newest)
    replicas = tuple(
        ServingPod(
            pod.name,
            pod.uid,
            pod.address,
            names.ENGINE_PORT,
            pod.pods[0].node,
            pod.serves,
            *shapes[pod.workload_id],
            oom_restarts=sum(oom_restarts.get(each.uid, 0) for each in pod.pods),
            workers=tuple(Worker(each.name, each.node) for each in pod.members[1:]),
            is_canary=bool(terms) and pod.workload_id == newest.workload_id,
        )
        for pod in as_replicas(pods, workloads)
        if pod.workload_id in shapes
    )
    counted = counted_in(recorded)
    spec, planned = resource.spec, shapes[counted.workload_id][1]
    mix, confidence = declared_mix(spec, planned.model), resource.status.get("plan", {}).get("confidence", {})
    record = counted.record
    assert record
    return ServedDeployment(
        *resource.key,
        replicas,
        on_replica(mix, planned, sum(each.ready for each in replicas), is_routed=bool(record.is_routed)),
        spec.traffic.load(mix),
        spec.slo.targets(),
        spec.headroom_percent / 100,
        planned,
        confidence.get("timeFactor", 1.0),
        confidence.get("learntTimeFactor"),
        record.needed_replicas * (1 - spec.headroom_percent / 100),
        is_split=len({each.group for each in recorded}) > 1 and not is_weighted(resource, route),
        canary=terms,
    )


def _canary_terms(resource: Resource, workload: Workload) -> CanaryTerms | None:
    settings, trial = resource.spec.rollout.canary, workload.record and workload.record.trial
    if not (settings and trial):
        return None
    return CanaryTerms(
        trial.since,
        parse_duration_seconds(settings.duration),
        settings.min_requests,
        1 + settings.max_slowdown_percent / 100,
        settings.max_extra_error_percent / 100,
    )


def _shape_facts(
    resource: Resource, workload: Workload, pools: Mapping[str, Pool]
) -> tuple[str, Replica, float]:
    """The pool, replica and hourly cost of a workload's pods, from what they really run."""
    record = workload.record
    assert record
    pool = pools.get(record.pool.name)
    if pool is None or (record.slice and record.slice.profile not in mig_slices(pool.gpu)):
        pool = pool_from_spec(record.pool.name, record.pool.spec)
    containers = workload.pod_spec["containers"]
    args = next((each.get("args", ()) for each in containers if each["name"] == names.ENGINE_CONTAINER), ())
    version = read_image(record.image, resource.spec.engine.version).version or DEFAULT_VLLM_VERSION
    slice_ = Layout.of_record(record).slice
    replica = _replica(
        record.model_shape,
        record.draft_shape,
        resource.spec.model.task,
        pool.gpu_of(slice_),
        tuple(args),
        version,
    )
    return pool.name, replica, replica.gpus * pool.price_of(slice_)


@lru_cache(maxsize=4096)
def _replica(
    model_shape: str,
    draft_shape: str | None,
    task: Task | None,
    gpu: GPU,
    args: tuple[str, ...],
    version: Version,
) -> Replica:
    model, draft = shape_from_json(model_shape), shape_from_json(draft_shape) if draft_shape else None
    return replica_from_flags(with_task(model, task or model.task), gpu, read_flags(args), version, draft)
