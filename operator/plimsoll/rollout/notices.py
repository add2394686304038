"""What a reconcile tells the user besides its state: Events, warnings, conditions and advice."""

from collections.abc import Iterator

from plimsoll.api.record import LATEST_POD_VERSION, PlanRecord
from plimsoll.api.status import Advice, Plan
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.groups import Shape
from plimsoll.planning.sizing import whole_replicas
from plimsoll.rollout import adapters
from plimsoll.rollout.choice.identity import draining_node
from plimsoll.rollout.choice.target import Target
from plimsoll.rollout.outcome import Notice
from plimsoll.rollout.progress import ceiling_words
from plimsoll.rollout.scaling import at_zero, learnt, scheduled
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.step import Step
from plimsoll.sizing.architecture.model import shape_from_json
from plimsoll.vllm.pooling import scoring_overrides
from plimsoll.vllm.releases import SCALE_OUT_SINCE
from plimsoll.workload.middleware import middleware
from plimsoll.workload.user_flags import user_flags

DOWNTIME = Notice(
    "Downtime", "There are no spare GPUs, so the last serving replica stops before its replacement starts."
)


def events(
    snapshot: Snapshot, target: Target, chosen: Candidate, record: PlanRecord, step: Step, plan: Plan
) -> Iterator[Notice]:
    """What this step begins."""
    if not snapshot.planned:
        yield Notice("Planned", plan.reason)
        return
    (newest, before), cause = snapshot.planned[-1], target.setbacks.cause
    is_same_workload = newest.workload_id == chosen.workload_id
    node = draining_node(snapshot, newest)
    if not (is_same_workload or chosen.shape.is_like(Shape.of_record(before))):
        why = f"node {node} is being drained" if node else cause.message if cause else "the spec changed"
        yield Notice("Moving", f"Because {why}: {plan.reason}")
        return
    if is_same_workload and (grown := learnt.growth_event(chosen, before, record)):
        yield grown
    elif is_same_workload and newest.replicas != step.replicas and len(snapshot.workloads) == 1:
        yield Notice("Scaled", f"Replicas go from {newest.replicas} to {step.replicas}.")
    elif not is_same_workload:
        why = f"Node {node} is being drained" if node else "The pods' settings changed"
        if suspects := sorted({*record.suspect_nodes} - {*before.suspect_nodes}):
            why = (
                f"A pod ran out of GPU memory on {', '.join(suspects)}, which may be faulty and is now "
                "avoided"
            )
        yield Notice("RollingOut", f"{why}; new pods replace the old ones.")
    if (record.spec_hash, record.replan) != (before.spec_hash, before.replan) and cause:
        yield Notice("PlanKept", f"The layout is unchanged, although {cause.message}: {plan.reason}")


def conditions(snapshot: Snapshot, chosen: Candidate, record: PlanRecord) -> dict[str, Notice]:
    """Those that warn, by type. They do not change Ready."""
    spec, rule, found = snapshot.resource.spec, chosen.request.replicas, {}
    if spec.endpoint.api_key_from and not middleware(spec, record):
        fix = "set the annotation plimsoll.dev/replan to a new value to replace them"
        if record.pod_version == LATEST_POD_VERSION:
            fix = "remove VLLM_USE_RUST_FRONTEND from engine.env"
        found["EndpointOpen"] = Notice(
            "KeyGuardsSomePaths",
            f"these pods demand the API key only under /v1, so /invocations runs the model without it: {fix}",
        )
    needed = whole_replicas(chosen.sizing.needed_replicas * (rule.observed or 0))
    if rule.observed and needed > chosen.sufficient_replicas and rule.maximum is None:
        words = ceiling_words(snapshot, needed, needed * chosen.shape.whole_gpus)
        found["ScalingLimited"] = Notice("GPUCeiling", f"for the observed traffic, {words}")
    if limited := learnt.limit_condition(snapshot, chosen) or scheduled.limit_condition(snapshot, chosen):
        found["ScalingLimited"] = limited
    return found


def warnings(snapshot: Snapshot, target: Target, chosen: Candidate, record: PlanRecord) -> Iterator[str]:
    """What may go wrong with the plan, of which the planner cannot know."""
    spec, model = snapshot.resource.spec, chosen.request.demand.model
    if target.model.warning:
        yield target.model.warning
    if spec.replicas is not None and spec.scaling.mode not in (None, "External"):
        yield f"spec.replicas is ignored, as scaling.mode is {spec.scaling.mode}: remove one of them"
    yield from scheduled.warnings(snapshot, chosen)
    yield from at_zero.warnings(spec)
    yield from adapters.warnings(snapshot, record)
    if spec.precision.weights == "fp8" and model.is_quantized and model.weight_dtype != "fp8":
        yield f"precision.weights is ignored: the checkpoint is {model.weight_dtype} already"
    if target.image.version is None:
        yield "the image's tag names no vLLM version, so it gets only basic flags: set engine.version"
    is_routed = spec.endpoint.routing == "CacheAware" and "enable-scale-out" not in user_flags(spec)
    if is_routed and not target.image.is_at_least(SCALE_OUT_SINCE):
        yield (
            "with this image the router may be unable to read prompts, and would then route by load alone: "
            "use vLLM 0.33+"
        )
    if model.needs_remote_code and not (
        spec.model.trust_remote_code or user_flags(spec).get("trust-remote-code")
    ):
        yield "the model ships its own code, which vLLM may need: review it, then set model.trustRemoteCode"
    scores_by_tokens = model.task == "score" and scoring_overrides(
        spec.model.id, shape_from_json(record.model_shape)
    )
    if scores_by_tokens and "chat-template" not in user_flags(spec):
        yield "this reranker scores well only inside its prompt: give that as --chat-template in engine.args"
    if chosen.layout.nodes > 1 and target.image.version is None:
        yield "replicas that span nodes need a vLLM with --nnodes: check that the image has one"
    if spec.endpoint.api_key_from and not spec.endpoint.network_policy and not middleware(spec, record):
        yield "these pods run the model on /invocations without the API key: set endpoint.networkPolicy"
    if chosen.wanted_replicas * chosen.layout.nodes > 1:
        for claim in snapshot.volumes.single_node_claims:
            yield (
                f"the pods share the ReadWriteOnce claim {claim}, so they must all run on one node: make it "
                "ReadWriteMany"
            )


def advice(snapshot: Snapshot, target: Target, chosen: Candidate, record: PlanRecord) -> Iterator[Advice]:
    """What a replan would bring, besides a better shape."""
    how = "set the annotation plimsoll.dev/replan to a new value to"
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
            f"form no pools): create a GPUPool for its nodes, or {how} move to another pool",
        )
    elif today.pod_settings(chosen.layout.nodes) != chosen.pool.pod_settings(chosen.layout.nodes):
        yield Advice(
            reason="PoolChanged",
            message=f"pool {today.name} has changed since the pods started: {how} apply its new settings",
        )
    if not chosen.pool.admits(snapshot.resource.namespace):
        yield Advice(
            reason="PoolClosed",
            message=f"pool {chosen.pool.name} is no longer open to this namespace, so the pods stay but no "
            f"more are added: {how} move to another pool",
        )
    if record.suspect_nodes:
        yield Advice(
            reason="SuspectNodes",
            message=f"its pods avoid {', '.join(record.suspect_nodes)}, where one ran out of GPU memory: "
            f"once the GPUs there are checked, {how} use those nodes again",
        )
    if record.pod_version < LATEST_POD_VERSION:
        key = ", and demand the API key on every path" if snapshot.resource.spec.endpoint.api_key_from else ""
        yield Advice(
            reason="NewPodSettings",
            message=f"newer pod settings avoid dropping requests on keep-alive connections at shutdown{key}: "
            f"{how} apply them",
        )
    yield from adapters.advice(snapshot, record)
    default = snapshot.policy.default_image
    if snapshot.resource.spec.engine.image is None and target.image.name != default:
        yield Advice(reason="NewImage", message=f"the default image is now {default}: {how} upgrade")
