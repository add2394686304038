"""What a running plan holds on to."""

from dataclasses import replace
from typing import Literal

from plimsoll.api.hashing import short_hash
from plimsoll.api.record import PlanRecord
from plimsoll.api.resource import Resource
from plimsoll.cluster.pools import Pool, pool_from_spec
from plimsoll.planning.request import PlanRequest, Running
from plimsoll.planning.sizing import Layout
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.adapters import asked_of_pods
from plimsoll.workload.observed import Workload

_NOT_PLANNED_FROM = ("replicas", "scaling", "paused", "rollout", "endpoint")
_LOAD_FIELDS = ("traffic", "headroomPercent")


def spec_hash(resource: Resource) -> str:
    """Of the spec as written, so that a later release's new defaults do not look like an edit."""
    written = resource.spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if "adapters" in written["model"]:
        written["model"]["adapters"] = asked_of_pods(resource.spec.model)
    return short_hash({key: value for key, value in written.items() if key not in _NOT_PLANNED_FROM})


def sizing_hash(resource: Resource, request: PlanRequest, model_hash: str, image: str) -> str:
    """Of all that vLLM's memory depends on, the shape aside."""
    spec = resource.spec
    return short_hash(
        model_hash,
        spec.model.task,
        spec.engine.args,
        spec.engine.version,
        image,
        request.demand.engine.max_context,
        *((room.slots, room.rank) if (room := request.adapters) else ()),
    )


def incumbent(snapshot: Snapshot, *, edited: bool) -> tuple[Workload, PlanRecord]:
    """The workload to hold on to: the last one planned or, after an edit, the one that serves most."""

    return max(reversed(snapshot.planned), key=lambda pair: len(snapshot.in_service(pair[0])) * edited)


def _todays_pool(snapshot: Snapshot, workload: Workload, recorded: Pool) -> Pool | None:
    """The pool that the workload runs in, under whatever name it has now."""
    alike = [pool for pool in snapshot.view.pools if pool.gpu.name == recorded.gpu.name]
    nodes = snapshot.view.ledger.nodes
    labels = [nodes[pod.node].labels for pod in snapshot.pods_of(workload.workload_id) if pod.node in nodes]
    matches = (
        *(pool for pool in alike if pool.name == recorded.name),
        *(pool for pool in alike if pool.node_selector == recorded.node_selector),
        *(pool for pool in alike if any(pool.membership.select(each) for each in labels)),
    )
    return next(iter(matches), None)


def running_pool(snapshot: Snapshot, workload: Workload, record: PlanRecord) -> Pool:
    """Today's name, price and size, with the settings that the pods were given, so that none restarts."""
    recorded = pool_from_spec(record.pool.name, record.pool.spec)
    today = _todays_pool(snapshot, workload, recorded)
    if today is None:
        return replace(recorded, spec=recorded.spec.model_copy(update={"max_nodes": None}))
    pods = snapshot.pods_of(workload.workload_id)
    stuck = snapshot.troubles(workload.workload_id) or any(pod.unschedulable is not None for pod in pods)
    if stuck and not snapshot.in_service(workload):
        return today  # nothing serves, and the new settings may be the cure
    if today.pod_settings(record.nodes) == recorded.pod_settings(record.nodes):
        return today
    kept = ("node_selector", "tolerations", "pod_template", "spot", "network", "gpu_allocation")
    return replace(
        today, spec=today.spec.model_copy(update={name: getattr(recorded.spec, name) for name in kept})
    )


def _only_the_load_changed(resource: Resource, record: PlanRecord) -> bool:
    """Such an edit is about the count or the adapters, and nobody expects it to load the model again."""
    if record.spec is None or not isinstance(resource.raw_spec, dict):
        return False
    others = {key: value for key, value in resource.raw_spec.items() if key not in _LOAD_FIELDS}
    others["model"] = others["model"] | {"adapters": record.spec["model"].get("adapters")}
    before = replace(resource, raw_spec=others | {k: v for k, v in record.spec.items() if k in _LOAD_FIELDS})
    return before.is_valid and spec_hash(before) == record.spec_hash


def running(
    snapshot: Snapshot,
    workload: Workload,
    record: PlanRecord,
    request: PlanRequest,
    *,
    edited: bool,
    resized: bool,
) -> Running:
    """The incumbent as the planner sees it. What has not been edited stays as it was recorded."""
    engine = replace(
        request.demand.engine,
        max_num_seqs=record.max_num_seqs,
        max_num_batched_tokens=record.max_num_batched_tokens,
        gpu_memory_utilization=record.gpu_memory_utilization,
    )
    state: Literal["held", "edited", "recounted"] = "held"
    if edited:
        state = "edited" if resized or not _only_the_load_changed(snapshot.resource, record) else "recounted"
    return Running(
        workload.workload_id,
        running_pool(snapshot, workload, record),
        Layout.of_record(record),
        state,
        engine=None if resized else engine,
        needed_replicas=None if edited else record.needed_replicas,
    )
