"""The plan to carry out: made afresh, held, or made again."""

from dataclasses import dataclass, replace

from plimsoll.api.base import Object
from plimsoll.api.hashing import short_hash
from plimsoll.api.record import LATEST_POD_VERSION, PlanRecord, RecordedPool, RecordedSlice
from plimsoll.api.validation import SpecError
from plimsoll.cluster.view import ClusterView
from plimsoll.planning.calibration import Profile, calibrate, profiles_of
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import Decision, decide
from plimsoll.planning.learnt import learnt_corrections
from plimsoll.planning.request import PlanRequest, Running
from plimsoll.planning.search import find_candidates, running_candidate
from plimsoll.rollout.adapters import adapter_room
from plimsoll.rollout.choice import sticky
from plimsoll.rollout.choice.identity import Identity, identify
from plimsoll.rollout.choice.setbacks import (
    WANT_OF_ROOM,
    Setbacks,
    after_crashes,
    after_waiting,
    inherited,
    remembered,
)
from plimsoll.rollout.outcome import Notice
from plimsoll.rollout.scaling.at_zero import with_sleep
from plimsoll.rollout.scaling.learnt import with_learnt_count
from plimsoll.rollout.scaling.replicas import with_live_count
from plimsoll.rollout.scaling.scheduled import with_schedule
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.sizing.architecture.model import shape_from_json
from plimsoll.vllm.image import Image, read_image
from plimsoll.workload.endpoint.helpers import Helper, HelperState
from plimsoll.workload.endpoint.route_status import is_weighted
from plimsoll.workload.new_engines import check_new_engine
from plimsoll.workload.observed import unix_time
from plimsoll.workload.request import ModelInput, check_gpu_names, plan_request

_EDITED = Notice("SpecChanged", "the spec changed")
_ASKED = Notice("ReplanRequested", "the replan annotation changed")
_POOL_CAME = Notice("PoolCreated", "it was planned just before its GPUPool was created")
_NO_SPARE = Notice("NoSpareGPUs", "its pool has no spare GPUs for the replacement")


@dataclass(frozen=True, slots=True)
class Target:
    """A decision, with all that its record needs."""

    decision: Decision
    model: ModelInput
    image: Image
    sizing_hash: str
    setbacks: Setbacks
    identity: Identity | None = None  # of the chosen candidate's workload


def _record(snapshot: Snapshot, target: Target, chosen: Candidate) -> PlanRecord:
    resource, model, setbacks = snapshot.resource, target.model, target.setbacks
    engine, layout = chosen.sizing.replica.engine, chosen.layout
    # A tenant can read the record, and need not learn who the others are.
    pool_spec = chosen.pool.spec.model_copy(update={"namespaces": None}).to_object()
    spec: Object = resource.spec.model_dump(mode="json", by_alias=True, exclude_unset=True)
    is_followed = resource.spec.scaling.mode == "Headroom" or (
        resource.spec.scaling.mode == "External" and resource.spec.replicas is None
    )
    # One whose GPUPool has been deleted since was not planned too early.
    is_before_pools = chosen.pool.from_labels and all(each.pool.from_labels for _, each in snapshot.planned)
    siblings, newest, cause = snapshot.siblings, snapshot.newest_record, setbacks.cause
    if newest is None:
        is_overflow = bool(siblings and siblings.is_overflow)
    elif target.decision.kept or siblings:
        is_overflow = bool(newest.is_overflow)
    else:
        is_overflow = cause is not None and cause.reason in WANT_OF_ROOM
    count = siblings.allotted.wanted if siblings else chosen.wanted_replicas
    waiting_for = setbacks.waiting_for if target.decision.kept else None
    if cause is _EDITED and chosen.pool.spec.spot and chosen.room.present < chosen.wanted_replicas:
        waiting_for = "Nodes"  # or the next look would take them for lost
    return PlanRecord(
        sequence=0,
        pool=RecordedPool(name=chosen.pool.name, spec=pool_spec, from_labels=is_before_pools or None),
        tensor_parallel=layout.tensor_parallel,
        pipeline_parallel=layout.pipeline_parallel,
        expert_parallel=layout.expert_parallel,
        data_parallel=layout.data_parallel,
        nodes=layout.nodes,
        slice=RecordedSlice(**layout.slice._asdict()) if layout.slice else None,
        weights=layout.weights,
        kv_cache=layout.kv_cache,
        max_context=engine.max_context,
        max_num_seqs=engine.max_num_seqs,
        max_num_batched_tokens=engine.max_num_batched_tokens,
        gpu_memory_utilization=engine.gpu_memory_utilization,
        pod_version=LATEST_POD_VERSION,
        added_resources=chosen.admitted.added if chosen.admitted else None,
        adapters=chosen.request.adapters,
        image=target.image.name,
        image_is_default=resource.spec.engine.image is None,
        needed_replicas=chosen.sizing.needed_replicas,
        is_routed=chosen.request.demand.is_routed or None,
        followed_replicas=count if is_followed else None,
        model_source=model.source,
        model_shape=model.shape,
        draft_shape=model.draft_shape,
        spec_hash=sticky.spec_hash(resource),
        model_hash=model.hash,
        sizing_hash=target.sizing_hash,
        profiles_hash=_profiles_hash(snapshot),
        replan=resource.replan,
        short_since=setbacks.short_since if target.decision.kept else None,
        waiting_for=waiting_for,
        failures=list(setbacks.failures),
        strikes=list(setbacks.strikes),
        suspect_nodes=setbacks.suspect_nodes,
        spec=spec,
        group=snapshot.group or None,
        is_overflow=is_overflow or None,
        cheaper_since=snapshot.cheaper_since,
        out_of_stock=setbacks.out_of_stock,
    )


def wants_replan(snapshot: Snapshot) -> bool:
    """Whether the replan annotation has a value that has not been acted on."""
    newest, asked = snapshot.newest_record, snapshot.resource.replan
    return newest is not None and asked is not None and asked != newest.replan


def is_edited(snapshot: Snapshot, model: ModelInput) -> bool:
    """Whether anything that plans are made from has changed since the last one."""
    newest = snapshot.newest_record
    return newest is not None and (sticky.spec_hash(snapshot.resource), model.hash) != (
        newest.spec_hash,
        newest.model_hash,
    )


def choose_target(snapshot: Snapshot, model: ModelInput, *, keep: bool = False) -> Target:
    """With `keep`, what runs stays where it is. Raises SpecError for a spec that cannot be honoured."""
    target = _target(snapshot, model, keep=keep)
    if target.decision.chosen is None and snapshot.speeds:
        # A slow engine is no reason to hold up an edit. SLOMet says what is missed.
        return _target(replace(snapshot, speeds=()), model, keep=keep)
    return target


def _target(snapshot: Snapshot, model: ModelInput, *, keep: bool) -> Target:
    newest = snapshot.newest_record
    if newest is None:
        return _afresh(snapshot, model, inherited(snapshot))
    if cause := None if keep else _ASKED if wants_replan(snapshot) else _pool_came(snapshot, newest):
        target = _afresh(snapshot, model, Setbacks(cause=cause))
        if target.decision.chosen or is_intruding(snapshot):
            return target
    return _reconsidered(snapshot, model, newest, keep=keep)


def _pool_came(snapshot: Snapshot, newest: PlanRecord) -> Notice | None:
    """Applied together, a resource may be seen first. An old one is not moved for a first pool."""
    if not newest.pool.from_labels or all(pool.from_labels for pool in snapshot.view.pools):
        return None
    age_seconds = snapshot.now - (unix_time(snapshot.resource.created) or 0)
    return _POOL_CAME if age_seconds < snapshot.policy.node_wait_seconds else None


def is_intruding(snapshot: Snapshot) -> bool:
    """Whether it was planned just before the pools came, and has no claim, as it serves nobody."""
    newest = snapshot.newest_record
    return bool(newest and _pool_came(snapshot, newest)) and not snapshot.in_service(*snapshot.workloads)


def beside_what_runs(snapshot: Snapshot, target: Target) -> Target | None:
    """The best other place with room for all its replicas while the present ones stay."""
    decision, held = target.decision, target.decision.chosen
    elsewhere = decide(replace(decision.request, keeps_own_pods=True), decision.view)
    found = elsewhere.chosen
    if not (found and held) or found.room.replicas < found.wanted_replicas or found.shape.is_like(held.shape):
        return None
    if found.load_share < held.load_share or (found.sizing.verdict and not held.sizing.verdict):
        return None
    moved = replace(target, decision=elsewhere, setbacks=replace(target.setbacks, cause=_NO_SPARE))
    return _identified(snapshot, moved, renew=False, keep=False)


def _image(snapshot: Snapshot, record: PlanRecord | None) -> Image:
    engine = snapshot.resource.spec.engine
    default = record.image if record and record.image_is_default else snapshot.policy.default_image
    return read_image(engine.image or default, engine.version)


def _request(
    snapshot: Snapshot,
    model: ModelInput,
    image: Image,
    avoided_nodes: list[str],
    pod_version: int,
    running: PlanRecord | None,
) -> PlanRequest:
    newest = snapshot.newest_record
    request = plan_request(
        snapshot.resource,
        model,
        image,
        running_context=newest.max_context if newest else 0,
        volume_selectors=snapshot.volumes.selectors,
        avoided_nodes=avoided_nodes,
        pod_version=pod_version,
        adapters=adapter_room(snapshot, model, running),
    )
    request = replace(
        request,
        allotted=snapshot.siblings.allotted if snapshot.siblings else None,
        is_weighted=is_weighted(snapshot.resource, snapshot.route),
    )
    request = with_sleep(snapshot, with_schedule(snapshot, request))
    check_gpu_names(request, list(snapshot.view.pools))
    demand, gpus = request.demand, {pool.gpu.name: pool.gpu for pool in snapshot.view.pools}
    if demand.is_routed and _awaits_its_router(snapshot):
        demand = replace(demand, is_routed=False)
    corrections, unused = calibrate(_profiles(snapshot), demand.model, demand.engine.version, gpus)
    learnt = learnt_corrections(snapshot.speeds, snapshot.resource.spec.model.id, demand.model, demand.engine)
    return replace(
        request, demand=replace(demand, corrections=(*learnt, *corrections)), unused_profiles=unused
    )


def _awaits_its_router(snapshot: Snapshot) -> bool:
    """Replicas that serve are given up for the router's hits only once it is ready, and they serve it."""
    if any(record.is_routed for _, record in snapshot.planned):
        return False
    is_ready = snapshot.helpers.get(Helper.ROUTER, HelperState()).ready
    serving = (record.spec or {} for workload, record in snapshot.planned if snapshot.in_service(workload))
    # Pods from before the edit lack the flag that lets the router read prompts.
    return any(
        not is_ready or (spec.get("endpoint") or {}).get("routing") != "CacheAware" for spec in serving
    )


def _profiles(snapshot: Snapshot) -> list[Profile]:
    return profiles_of(snapshot.resource.spec.model.id, snapshot.profiles)


def _profiles_hash(snapshot: Snapshot) -> str | None:
    profiles = _profiles(snapshot)
    return short_hash([each.spec_json for each in profiles]) if profiles else None


def _needed_by_newest(snapshot: Snapshot, request: PlanRequest) -> float | None:
    """Replicas of the newest shape for today's declared load, against which Headroom mode's count is held."""
    if snapshot.resource.spec.scaling.mode != "Headroom" or not snapshot.planned:
        return None
    running = sticky.running(snapshot, *snapshot.planned[-1], request, edited=True, resized=True)
    return running_candidate(request, snapshot.view, running).sizing.needed_replicas


def first_candidates(snapshot: Snapshot, model: ModelInput) -> list[Candidate]:
    """What a resource that has never run would choose from."""
    return find_candidates(_fresh_request(snapshot, model, _image(snapshot, None)), snapshot.view)


def _fresh_request(snapshot: Snapshot, model: ModelInput, image: Image) -> PlanRequest:
    request = _request(snapshot, model, image, [], LATEST_POD_VERSION, None)
    request = with_live_count(snapshot, request, _needed_by_newest(snapshot, request))
    check_new_engine(snapshot.resource.spec, shape_from_json(model.shape))
    return request


def _afresh(snapshot: Snapshot, model: ModelInput, setbacks: Setbacks) -> Target:
    image = _image(snapshot, None)
    request = _fresh_request(snapshot, model, image)
    decision = decide(replace(request, failures=setbacks.failures), snapshot.view)
    if decision.chosen is None and snapshot.view.out_of_stock:
        # With nowhere else to go, pending pods are the best chance of a node.
        decision = decide(request, replace(snapshot.view, out_of_stock=()))
    sizing_hash = sticky.sizing_hash(snapshot.resource, request, model.hash, image.name)
    return _identified(
        snapshot, Target(decision, model, image, sizing_hash, setbacks), renew=True, keep=False
    )


def _identified(snapshot: Snapshot, target: Target, *, renew: bool, keep: bool) -> Target:
    """The chosen candidate under its workload's id, so that it counts the right pods as its own."""
    decision, chosen = target.decision, target.decision.chosen
    if chosen is None:
        return target
    if chosen.request.adapters and chosen.layout.nodes > 1:
        raise SpecError(
            ("spec", "model", "adapters"),
            f"a replica spans {chosen.layout.nodes} nodes, and adapters are loaded only within one: remove "
            "them, or set placement.pipelineParallel to 1 and use larger GPUs or a lower precision",
        )
    identity = identify(snapshot, chosen, _record(snapshot, target, chosen), renew=renew, keep=keep)
    if identity.workload_id == chosen.workload_id and not chosen.request.keeps_own_pods:
        return replace(target, identity=identity)
    own = replace(
        chosen, workload_id=identity.workload_id, request=replace(chosen.request, keeps_own_pods=False)
    )
    decision = replace(
        decision,
        chosen=own,
        best=own if decision.best is chosen else decision.best,
        candidates=[own if each is chosen else each for each in decision.candidates],
        level=[own if each is chosen else each for each in decision.level],
    )
    return replace(target, decision=decision, identity=identity)


def _reconsidered(snapshot: Snapshot, model: ModelInput, newest: PlanRecord, *, keep: bool) -> Target:
    edited = is_edited(snapshot, model)
    workload, record = sticky.incumbent(snapshot, edited=edited)
    image = _image(snapshot, record)
    pod_version = LATEST_POD_VERSION if edited else record.pod_version
    request = _request(snapshot, model, image, [], pod_version, record)
    sizing_hash = sticky.sizing_hash(snapshot.resource, request, model.hash, image.name)
    resized = sizing_hash != record.sizing_hash
    if resized:
        check_new_engine(snapshot.resource.spec, shape_from_json(model.shape))
    running = sticky.running(snapshot, workload, record, request, edited=edited, resized=resized)
    if _profiles_hash(snapshot) != record.profiles_hash or request.demand.is_routed != bool(record.is_routed):
        # A measurement or the router corrects the count, and moves nothing.
        running = replace(running, needed_replicas=None)
    request, running = _within_its_pool(request, running)
    running, needed = with_learnt_count(snapshot, request, running), None
    if record is not newest:
        needed = _needed_by_newest(snapshot, request)
    elif running.needed_replicas is None:
        needed = running_candidate(request, snapshot.view, running).sizing.needed_replicas
    request = with_live_count(snapshot, request, needed)

    def given(setbacks: Setbacks, running: Running) -> Target:
        asked = replace(request, failures=setbacks.failures)
        if avoided := setbacks.suspect_nodes:
            asked = replace(asked, needs=_request(snapshot, model, image, avoided, pod_version, record).needs)
        while True:
            decision = decide(asked, _stocked(snapshot, setbacks), running)
            target = Target(decision, model, image, sizing_hash, setbacks)
            target = _identified(snapshot, target, renew=False, keep=keep)
            chosen = target.decision.chosen
            if keep or not (decision.kept and chosen) or chosen.workload_id == running.workload_id:
                return target
            # The pods will be new ones, which have no claim to the places of the old.
            state = "troubled" if running.state == "held" else running.state
            running = replace(running, workload_id=chosen.workload_id, state=state)

    setbacks = remembered(snapshot, newest, resized=sizing_hash != newest.sizing_hash)
    if edited:
        return given(replace(setbacks, cause=_EDITED, short_since=None, waiting_for=None), running)
    if keep or snapshot.blip_until:
        return given(setbacks, running)
    current = running_candidate(
        replace(request, failures=setbacks.failures), _stocked(snapshot, setbacks), running
    )
    setbacks = after_waiting(setbacks, snapshot, workload, current)
    struck, troubled = (
        after_crashes(setbacks, snapshot, workload, current),
        replace(running, state="troubled"),
    )
    target = given(struck, troubled if struck.cause else running)
    chosen = target.decision.chosen
    if struck.suspect_nodes != setbacks.suspect_nodes and not (chosen and chosen.room.replicas):
        return given(setbacks, troubled if setbacks.cause else running)  # there is no other node to try
    return target


def _within_its_pool(request: PlanRequest, running: Running) -> tuple[PlanRequest, Running]:
    """One group of several does not leave its pool, and takes the layout that was counted on."""
    if not (allotted := request.allotted):
        return request, running
    request = replace(request, allotted=allotted._replace(pool=allotted.pool or running.pool.name))
    return request, running if allotted.layout in (None, running.layout) else replace(running, state="edited")


def _stocked(snapshot: Snapshot, setbacks: Setbacks) -> ClusterView:
    return replace(snapshot.view, out_of_stock={*snapshot.view.out_of_stock, *setbacks.out_of_stock})
