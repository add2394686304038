"""One resource, from a snapshot to its objects and state. The CLI and the operator both call this."""

from collections.abc import Iterator, Sequence

from plimsoll.api.base import Object
from plimsoll.api.names import TEMPLATE_HASH_ANNOTATION
from plimsoll.api.record import LATEST_POD_VERSION, PlanRecord
from plimsoll.api.status import Advice, Plan
from plimsoll.cluster.ledger import Claim
from plimsoll.cluster.needs import needs_of
from plimsoll.messages import reasons
from plimsoll.messages.plan import plan_of
from plimsoll.messages.refusal import refusal
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.sizing import Layout
from plimsoll.rollout.progress import progress, stalled
from plimsoll.rollout.snapshot import Notice, Outcome, Snapshot
from plimsoll.rollout.steps import Step, next_step
from plimsoll.rollout.target import Target, choose_target, wants_replan
from plimsoll.rollout.tenancy import check_permitted, network_policies, within_access
from plimsoll.workload import objects
from plimsoll.workload.middleware import middleware
from plimsoll.workload.observed import Workload
from plimsoll.workload.pod import pod_template
from plimsoll.workload.privileges import check_pool_privileges
from plimsoll.workload.request import ModelInput
from plimsoll.workload.user_flags import user_flags

_DOWNTIME = Notice(
    "Downtime", "There are no spare GPUs, so the last serving replica stops before its replacement starts."
)


def reconcile(snapshot: Snapshot, model: ModelInput) -> Outcome:
    """Raises SpecError for a spec that cannot be honoured."""
    check_permitted(snapshot)
    target = choose_target(snapshot, model)
    decision, resource = target.decision, snapshot.resource
    chosen = decision.chosen
    if chosen is None:
        refused = refusal(decision)
        untouched = " What runs is left as it is." if snapshot.workloads else ""
        state = stalled(refused.reason, refused.message + untouched)
        return Outcome(state, alternatives=reasons.alternatives(decision), wants_room=True, decision=decision)
    if not snapshot.policy.allow_privileged:
        check_pool_privileges(resource.spec, chosen.pool, chosen.layout.nodes)
    record, template = _pods(snapshot, chosen, target.record(snapshot, chosen))
    template_hash = template["metadata"]["annotations"][TEMPLATE_HASH_ANNOTATION]
    since = record.short_since
    has_waited = since is not None and snapshot.now - since >= snapshot.policy.node_wait_seconds
    step = next_step(snapshot, chosen, template_hash, has_waited=has_waited)
    step = within_access(snapshot, chosen, step)
    warnings = list(_warnings(snapshot, target, chosen, record))
    plan = plan_of(decision, chosen, image=record.image, model_source=record.model_source, warnings=warnings)
    state = progress(snapshot, chosen, step, template_hash)
    is_unseeded = resource.spec.scaling.mode == "External" and resource.spec.replicas is None
    return Outcome(
        state,
        plan,
        reasons.alternatives(decision),
        advice=[*reasons.advice(decision), *_advice(snapshot, target, chosen, record)],
        objects=[
            objects.workload(resource, chosen.workload_id, record, template, step.replicas, surge=step.surge),
            objects.service(resource),
            objects.disruption_budget(resource),
            *network_policies(snapshot),
        ],
        outgoing=step.outgoing,
        first_to_go=step.first_to_go,
        claims=_claims(snapshot, chosen, step, template_hash),
        out_of_stock=target.setbacks.out_of_stock,
        events=list(_events(snapshot, target, chosen, step, plan, template_hash)),
        warnings=[_DOWNTIME] if step.downtime else [],
        seed_replicas=chosen.wanted_replicas if is_unseeded else None,
        wants_room=state.kind == "Stalled"
        or chosen.room.present < chosen.wanted_replicas
        or step.rolling
        or bool(step.outgoing),
        wake_at=min(
            filter(None, (target.setbacks.next_change(snapshot), snapshot.look_again_at)), default=None
        ),
        decision=decision,
    )


def _pods(snapshot: Snapshot, chosen: Candidate, record: PlanRecord) -> tuple[PlanRecord, Object]:
    """Pods of an earlier version are kept for as long as nothing else would restart them."""
    resource, live = snapshot.resource, snapshot.workload_of(chosen.workload_id)
    if live and live.record and live.record.pod_version < record.pod_version and not wants_replan(snapshot):
        kept = record.model_copy(update={"pod_version": live.record.pod_version})
        template = pod_template(resource.name, resource.spec, kept, chosen.pool, chosen.workload_id)
        if template["metadata"]["annotations"][TEMPLATE_HASH_ANNOTATION] == live.template_hash:
            return kept, template
    return record, pod_template(resource.name, resource.spec, record, chosen.pool, chosen.workload_id)


def standing_claims(workloads: Sequence[Workload], rank: tuple[int, str]) -> dict[str, Claim]:
    """What workloads want as they are. Bookings are rebuilt from this after a restart."""
    return {
        each.workload_id: Claim(
            needs_of(each.pod_spec),
            _bookable(each, (each.replicas + (each.is_rolling and each.surges)) * each.group_size),
            each.record.pool.name if each.record else None,
            rank,
            Layout.of_record(each.record).slice if each.record else None,
        )
        for each in workloads
    }


def _bookable(workload: Workload, count: int) -> int:
    """Pods that a quota or an admission policy refuses may never come, so no GPUs wait for them."""
    return min(count, workload.created_pods) if workload.creation_failure else count


def _claims(snapshot: Snapshot, chosen: Candidate, step: Step, template_hash: str) -> dict[str, Claim]:
    staying = [each for each in snapshot.workloads if step.outgoing.get(each.name) == each.replicas]
    # A move that is held back may wait for ever, so it keeps no GPUs from those who could use them.
    may_grow = not step.held_back and chosen.pool.admits(snapshot.resource.namespace)
    ahead = chosen.room.replicas if may_grow else 0
    count = (max(step.replicas, ahead) + (step.rolling and step.surge)) * chosen.layout.nodes
    for each in snapshot.workloads:
        if (each.workload_id, each.template_hash) == (chosen.workload_id, template_hash):
            count = _bookable(each, count)
    claim = Claim(chosen.room_query.needs, count, chosen.pool.name, snapshot.rank, chosen.layout.slice)
    return standing_claims(staying, snapshot.rank) | {chosen.workload_id: claim}


def _events(
    snapshot: Snapshot, target: Target, chosen: Candidate, step: Step, plan: Plan, template_hash: str
) -> Iterator[Notice]:
    live = snapshot.workload_of(chosen.workload_id)
    newest, cause = snapshot.newest_record, target.setbacks.cause
    if newest is None:
        yield Notice("Planned", plan.reason)
    elif live is None or live.record is not newest:
        yield Notice("Moving", f"Because {cause.message if cause else 'the spec changed'}: {plan.reason}")
    else:
        if live.template_hash != template_hash:
            how = "beside the old ones" if step.surge else "one at a time, as there are no spare GPUs"
            yield Notice("RollingOut", f"The pods' settings changed; new pods start {how}.")
        if live.replicas != step.replicas:
            yield Notice("Scaled", f"Replicas go from {live.replicas} to {step.replicas}.")
        if (target.spec_hash, snapshot.resource.replan) != (newest.spec_hash, newest.replan) and cause:
            yield Notice("PlanKept", f"The shape stays, although {cause.message}: {plan.reason}")


def _warnings(snapshot: Snapshot, target: Target, chosen: Candidate, record: PlanRecord) -> Iterator[str]:
    spec, model = snapshot.resource.spec, chosen.request.demand.model
    if target.model.warning:
        yield target.model.warning
    if spec.replicas is not None and spec.scaling.mode not in (None, "External"):
        yield f"spec.replicas is ignored, as scaling.mode is {spec.scaling.mode}: remove one of them"
    if spec.precision.weights == "fp8" and model.is_quantized and model.weight_dtype != "fp8":
        yield f"precision.weights is ignored: the checkpoint is {model.weight_dtype} already"
    if target.image.version is None:
        yield "the image's tag names no vLLM version, so it gets only basic flags: set engine.version"
    if model.needs_remote_code and not (
        spec.model.trust_remote_code or user_flags(spec).get("trust-remote-code")
    ):
        yield "the model ships its own code, which vLLM may need: review it, then set model.trustRemoteCode"
    if chosen.layout.nodes > 1 and target.image.version is None:
        yield "replicas that span nodes need a vLLM with --nnodes: check that the image has one"
    if spec.endpoint.api_key_from and not spec.endpoint.network_policy and not middleware(spec, record):
        yield "these pods run the model on /invocations without the API key: set endpoint.networkPolicy"
    if chosen.wanted_replicas * chosen.layout.nodes > 1:
        for claim in snapshot.volumes.single_node_claims:
            yield f"the pods share the ReadWriteOnce claim {claim}, so one node: make it ReadWriteMany"


def _advice(snapshot: Snapshot, target: Target, chosen: Candidate, record: PlanRecord) -> Iterator[Advice]:
    how = "set the annotation plimsoll.dev/replan to a new value to take"
    today = next((pool for pool in snapshot.view.pools if pool.name == chosen.pool.name), None)
    if chosen.pool.name in snapshot.view.invalid_pools:
        yield Advice(
            reason="PoolGone",
            message=f"the spec of GPUPool {chosen.pool.name} is invalid, so the pods keep their recorded "
            f"settings: correct what `kubectl describe gpupool {chosen.pool.name}` reports",
        )
    elif today is None:
        yield Advice(
            reason="PoolGone",
            message=f"there is no pool {chosen.pool.name} any more (once there is a GPUPool, node labels "
            f"form no pools): create a GPUPool for its nodes, or {how} one that exists",
        )
    elif today.pod_settings(chosen.layout.nodes) != chosen.pool.pod_settings(chosen.layout.nodes):
        yield Advice(
            reason="PoolChanged", message=f"pool {today.name} has other settings than the pods: {how} them"
        )
    if not chosen.pool.admits(snapshot.resource.namespace):
        yield Advice(
            reason="PoolClosed",
            message=f"pool {chosen.pool.name} is no longer open to this namespace, so the pods stay but no "
            f"more are added: {how} one that is",
        )
    if record.pod_version < LATEST_POD_VERSION:
        key = ", and demand the API key on every path" if snapshot.resource.spec.endpoint.api_key_from else ""
        yield Advice(
            reason="NewPodSettings",
            message=f"new pods lose no request on a kept-alive connection when they stop{key}: {how} them",
        )
    default = snapshot.policy.default_image
    if snapshot.resource.spec.engine.image is None and target.image.name != default:
        yield Advice(reason="NewImage", message=f"the default image is now {default}: {how} it")
