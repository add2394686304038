"""The plan to roll towards: a new decision, or the running one held."""

from dataclasses import dataclass, replace

from plimsoll.api.hashing import short_hash
from plimsoll.api.record import LATEST_POD_VERSION, PlanRecord, RecordedPool, RecordedSlice
from plimsoll.cluster.view import ClusterView
from plimsoll.planning.calibration import Profile, calibrate, profiles_of
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import Decision, decide
from plimsoll.planning.request import PlanRequest
from plimsoll.planning.search import running_candidate
from plimsoll.rollout import sticky
from plimsoll.rollout.replicas import with_live_count
from plimsoll.rollout.snapshot import Notice, Snapshot
from plimsoll.rollout.sticky import Setbacks
from plimsoll.vllm.image import Image, read_image
from plimsoll.workload.request import ModelInput, check_gpu_names, plan_request

_EDITED = Notice("SpecChanged", "the spec changed")
_ASKED = Notice("ReplanRequested", "the replan annotation changed")


@dataclass(frozen=True, slots=True)
class Target:
    """A decision, with all that its record needs."""

    decision: Decision
    model: ModelInput
    image: Image
    spec_hash: str
    sizing_hash: str
    setbacks: Setbacks

    def record(self, snapshot: Snapshot, chosen: Candidate) -> PlanRecord:
        """What to store on the chosen shape's workload."""
        newest = snapshot.newest_record
        is_newest = any(
            each.workload_id == chosen.workload_id and each.record is newest for each in snapshot.workloads
        )
        engine = chosen.sizing.replica.engine
        is_followed = snapshot.resource.spec.scaling.mode == "Headroom"
        # A tenant can read the record, and need not learn who the others are.
        pool_spec = chosen.pool.spec.model_copy(update={"namespaces": None})
        return PlanRecord(
            sequence=newest.sequence + (not is_newest) if newest else 1,
            pool=RecordedPool(name=chosen.pool.name, spec=pool_spec.to_object()),
            tensor_parallel=chosen.layout.tensor_parallel,
            pipeline_parallel=chosen.layout.pipeline_parallel,
            expert_parallel=chosen.layout.expert_parallel,
            nodes=chosen.layout.nodes,
            slice=RecordedSlice(**chosen.layout.slice._asdict()) if chosen.layout.slice else None,
            weights=chosen.layout.weights,
            kv_cache=chosen.layout.kv_cache,
            max_context=engine.max_context,
            max_num_seqs=engine.max_num_seqs,
            max_num_batched_tokens=engine.max_num_batched_tokens,
            gpu_memory_utilization=engine.gpu_memory_utilization,
            pod_version=LATEST_POD_VERSION,
            image=self.image.name,
            image_is_default=snapshot.resource.spec.engine.image is None,
            needed_replicas=chosen.sizing.needed_replicas,
            followed_replicas=chosen.wanted_replicas if is_followed else None,
            model_source=self.model.source,
            model_shape=self.model.shape,
            draft_shape=self.model.draft_shape,
            spec_hash=self.spec_hash,
            model_hash=self.model.hash,
            sizing_hash=self.sizing_hash,
            profiles_hash=_profiles_hash(snapshot),
            replan=snapshot.resource.replan,
            short_since=self.setbacks.short_since if self.decision.kept else None,
            waiting_for=self.setbacks.waiting_for if self.decision.kept else None,
            failures=list(self.setbacks.failures),
            out_of_stock=self.setbacks.out_of_stock,
        )


def wants_replan(snapshot: Snapshot) -> bool:
    """Whether the replan annotation has a value that has not been acted on."""
    newest, asked = snapshot.newest_record, snapshot.resource.replan
    return newest is not None and asked is not None and asked != newest.replan


def choose_target(snapshot: Snapshot, model: ModelInput) -> Target:
    """Raises SpecError for a spec that cannot be honoured."""
    newest = snapshot.newest_record
    if newest is None:
        return _afresh(snapshot, model, Setbacks())
    if wants_replan(snapshot) and (asked := _afresh(snapshot, model, Setbacks(cause=_ASKED))).decision.chosen:
        return asked
    return _reconsidered(snapshot, model, newest)


def _image(snapshot: Snapshot, record: PlanRecord | None) -> Image:
    engine = snapshot.resource.spec.engine
    default = record.image if record and record.image_is_default else snapshot.policy.default_image
    return read_image(engine.image or default, engine.version)


def _request(snapshot: Snapshot, model: ModelInput, image: Image) -> PlanRequest:
    newest = snapshot.newest_record
    request = plan_request(
        snapshot.resource,
        model,
        image,
        running_context=newest.max_context if newest else 0,
        volume_selectors=snapshot.volumes.selectors,
    )
    check_gpu_names(request, list(snapshot.view.pools))
    demand, gpus = request.demand, {pool.gpu.name: pool.gpu for pool in snapshot.view.pools}
    corrections, unused = calibrate(_profiles(snapshot), demand.model, demand.engine.version, gpus)
    return replace(request, demand=replace(demand, corrections=corrections), unused_profiles=unused)


def _profiles(snapshot: Snapshot) -> list[Profile]:
    return profiles_of(snapshot.resource.spec.model.id, snapshot.profiles)


def _profiles_hash(snapshot: Snapshot) -> str | None:
    profiles = _profiles(snapshot)
    return short_hash([each.spec_json for each in profiles]) if profiles else None


def _afresh(snapshot: Snapshot, model: ModelInput, setbacks: Setbacks) -> Target:
    image = _image(snapshot, None)
    request = with_live_count(snapshot, _request(snapshot, model, image))
    decision = decide(request, snapshot.view)
    if decision.chosen is None and snapshot.view.out_of_stock:
        # With nowhere else to go, pending pods are the best chance of a node.
        decision = decide(request, replace(snapshot.view, out_of_stock=()))
    sizing_hash = sticky.sizing_hash(snapshot.resource, request, model.hash, image.name)
    return Target(decision, model, image, sticky.spec_hash(snapshot.resource), sizing_hash, setbacks)


def _reconsidered(snapshot: Snapshot, model: ModelInput, newest: PlanRecord) -> Target:
    spec_hash = sticky.spec_hash(snapshot.resource)
    edited = (spec_hash, model.hash) != (newest.spec_hash, newest.model_hash)
    workload, record = sticky.incumbent(snapshot, edited=edited)
    image = _image(snapshot, record)
    request = _request(snapshot, model, image)
    sizing_hash = sticky.sizing_hash(snapshot.resource, request, model.hash, image.name)
    resized = sizing_hash != record.sizing_hash
    running = sticky.running(snapshot, workload, record, request, edited=edited, resized=resized)
    if _profiles_hash(snapshot) != record.profiles_hash:
        # A measurement corrects the count, and moves nothing.
        running = replace(running, needed_replicas=None)
    needed = None
    if running.needed_replicas is None and record is newest:
        needed = running_candidate(request, snapshot.view, running).sizing.needed_replicas
    request = with_live_count(snapshot, request, needed)
    setbacks = sticky.remembered(snapshot, newest, resized=sizing_hash != newest.sizing_hash)
    if edited:
        setbacks = replace(setbacks, cause=_EDITED, short_since=None, waiting_for=None)
    else:
        current = running_candidate(
            replace(request, failures=setbacks.failures), _stocked(snapshot, setbacks), running
        )
        setbacks = sticky.after_crashes(setbacks, snapshot, workload, current)
        setbacks = sticky.after_waiting(setbacks, snapshot, workload, current)
        running = replace(running, state="troubled") if setbacks.cause else running
    decision = decide(replace(request, failures=setbacks.failures), _stocked(snapshot, setbacks), running)
    return Target(decision, model, image, spec_hash, sizing_hash, setbacks)


def _stocked(snapshot: Snapshot, setbacks: Setbacks) -> ClusterView:
    return replace(snapshot.view, out_of_stock={*snapshot.view.out_of_stock, *setbacks.out_of_stock})
