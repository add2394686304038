"""A resource's spec, arguments and pod template, resolved into the planner's input."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.names import ENGINE_CONTAINER
from plimsoll.api.record import LATEST_POD_VERSION, AdapterRoom
from plimsoll.api.resource import Resource
from plimsoll.api.validation import SpecError
from plimsoll.cluster.needs import Needs, Selector, needs_of
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.slices import meaning_selector
from plimsoll.errors import PlimsollError
from plimsoll.messages.images import fewer_image_tokens, images_in_length, why_refused
from plimsoll.planning.engine_settings import unset_engine
from plimsoll.planning.request import PlanRequest, ReplicaRule
from plimsoll.planning.sizing import Demand, Layout
from plimsoll.sizing.architecture.model import ModelShape, shape_from_json, with_task
from plimsoll.sizing.hardware.gpus import find_gpu, known_gpu
from plimsoll.sizing.images import with_image_tokens
from plimsoll.sizing.prefix_cache import has_many_prefixes
from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION, KVDtype
from plimsoll.sizing.traffic import Mix
from plimsoll.vllm.engine_args import engine_with_flags, media_of, model_with_flags
from plimsoll.vllm.flags import Flags, count_flag, read_flags
from plimsoll.vllm.image import Image
from plimsoll.vllm.pooling import takes_prompts_in_parts
from plimsoll.vllm.releases import SCALE_OUT_SINCE
from plimsoll.workload.adapters import with_lora_flags
from plimsoll.workload.args import check_release
from plimsoll.workload.containers import engine_container
from plimsoll.workload.names import owner_for
from plimsoll.workload.pod import download_bytes
from plimsoll.workload.scheduling import customised, flagged_memory, group_placement, placement, requests
from plimsoll.workload.templates import check_template
from plimsoll.workload.user_flags import user_flags, with_stretched_context

DEFAULT_CONTEXT_CAP = 32_768
_CONTEXT_STEP = 1024


@dataclass(frozen=True, slots=True)
class ModelInput:
    """A resolved model, in the stored form that records and pods carry."""

    shape: str
    source: str
    hash: str  # of all that it was resolved from
    draft_shape: str | None = None
    warning: str | None = None


def plan_request(
    resource: Resource,
    model: ModelInput,
    image: Image,
    *,
    running_context: int = 0,
    volume_selectors: tuple[Selector, ...] = (),
    avoided_nodes: Sequence[str] = (),
    pod_version: int = LATEST_POD_VERSION,
    adapters: AdapterRoom | None = None,
) -> PlanRequest:
    """Raises SpecError for what cannot be honoured. `volume_selectors` say where its volumes are."""
    spec = with_lora_flags(resource.spec, adapters)
    check_template(spec.pod_template)
    flags = user_flags(spec)
    demand = _demand(spec, flags, model, image, running_context)
    to_download = download_bytes(model.shape, model.draft_shape)

    def needs(pool: Pool, layout: Layout) -> Needs:
        more_bytes = flagged_memory(flags, layout, pod_version).total_bytes
        ours = requests(spec, pool, layout, to_download, more_bytes, adapters)
        placed = group_placement(pool, {}) if layout.nodes > 1 else placement(pool)
        template = {"spec": {"containers": [{"name": ENGINE_CONTAINER, "resources": ours}], **placed}}
        found = needs_of(
            customised(template, resource.name, spec, pool, layout, image, avoided_nodes)["spec"]
        )
        selectors = (*found.constraints.selectors, *volume_selectors, meaning_selector(layout.slice))
        engine = engine_container(found.pod_spec)
        asked = engine["resources"]["requests"]
        return replace(
            found,
            constraints=replace(found.constraints, selectors=selectors),
            own_requests=tuple(
                name for name, amount in ours["requests"].items() if asked.get(name) == amount
            ),
        )

    native_weights, native_kv = demand.model.weight_dtype, demand.model.kv_dtype
    weights = {"native": [native_weights], "fp8": ["fp8"], "cheapest": [native_weights, "fp8"]}
    kv_caches: dict[str, list[KVDtype]] = {
        "native": [native_kv],
        "fp8": ["fp8"],
        "cheapest": [native_kv, "fp8"],
    }
    return PlanRequest(
        owner=owner_for(resource.key),
        demand=demand,
        needs=_remembering(needs),
        weights=tuple(weights["native" if demand.model.is_quantized else spec.precision.weights]),
        kv_caches=tuple(dict.fromkeys(kv_caches[spec.precision.kv_cache])),
        objective=spec.objective,
        replicas=_replica_rule(spec),
        pools=tuple(spec.placement.pools or ()),
        gpus=tuple(gpu.name if (gpu := known_gpu(name)) else name for name in spec.placement.gpus or ()),
        tensor_parallel=spec.placement.tensor_parallel,
        pipeline_parallel=spec.placement.pipeline_parallel,
        data_parallel=_data_parallel(flags, demand.model),
        allow_spot=spec.placement.allow_spot,
        max_spot_percent=spec.placement.max_spot_percent,
        allow_mig=spec.placement.allow_mig,
        allow_expert_parallel=flags.get("enable-expert-parallel") is not False,
        min_driver_major=image.min_driver_major,
        adapters=adapters,
    )


def _data_parallel(flags: Flags, model: ModelShape) -> int | None:
    engines = count_flag(flags, "data-parallel-size", 0)
    if engines > 1 and not model.is_moe:
        raise SpecError(
            ("spec", "engine", "args"),
            "--data-parallel-size is not allowed here: a dense model's engines share nothing; use replicas",
        )
    return engines or None


def _remembering(needs: Callable[[Pool, Layout], Needs]) -> Callable[[Pool, Layout], Needs]:
    """A refusal asks the same again for each remedy that it tries."""
    known: dict[object, tuple[Pool, Needs]] = {}

    def remembered(pool: Pool, layout: Layout) -> Needs:
        found = known.get(
            key := (pool.name, layout.gpus_per_pod, layout.nodes, layout.data_parallel, layout.slice)
        )
        if found is None or found[0] is not pool:  # a running shape's pool has its recorded settings
            found = known[key] = pool, needs(pool, layout)
        return found[1]

    return remembered


def check_gpu_names(request: PlanRequest, pools: list[Pool]) -> None:
    """A name in `placement.gpus` must be in the catalogue or in a pool's gpuSpec."""
    described = {pool.gpu.name for pool in pools}
    for index, name in enumerate(request.gpus):
        try:
            if name not in described:
                find_gpu(name)
        except PlimsollError as error:
            raise SpecError(("spec", "placement", "gpus", index), str(error)) from None


def _replica_rule(spec: InferenceDeploymentSpec) -> ReplicaRule:
    rule = ReplicaRule(max(1, spec.scaling.min_replicas), spec.scaling.max_replicas)
    if spec.replicas is None or spec.scaling.mode not in (None, "External"):
        return rule
    if spec.scaling.mode == "External" or spec.replicas == 0:
        return replace(rule, external=spec.replicas)
    return replace(rule, pinned=spec.replicas)


def _demand(
    spec: InferenceDeploymentSpec, flags: Flags, model: ModelInput, image: Image, running_context: int
) -> Demand:
    shape = shape_from_json(model.shape)
    check_release(spec, flags, shape, image)
    shape = with_stretched_context(
        with_task(shape, spec.model.task or shape.task), flags, spec.model.max_context
    )
    shape = model_with_flags(shape, flags)
    if any(each.images for each in spec.traffic.requests or ()):
        _check_images(spec.traffic.mix(), shape, flags)
    mix = declared_mix(spec, shape)
    context = _max_context(spec, shape, mix, running_context)
    draft = shape_from_json(model.draft_shape) if model.draft_shape else None
    engine = engine_with_flags(unset_engine(context, image.version or DEFAULT_VLLM_VERSION), flags, draft)
    if 0 < engine.max_num_batched_tokens < engine.max_num_seqs:
        raise SpecError(
            ("spec", "engine", "args"), "--max-num-batched-tokens must be at least --max-num-seqs"
        )
    takes_parts = shape.task == "generate" or takes_prompts_in_parts(shape, flags, engine.version)
    if not takes_parts and 0 < engine.max_num_batched_tokens < context:
        raise SpecError(
            ("spec", "engine", "args"),
            f"this model embeds or scores a prompt in one step: raise --max-num-batched-tokens to "
            f"{context}, or lower model.maxContext",
        )
    load, headroom = spec.traffic.load(mix), spec.headroom_percent / 100
    # With an older vLLM the router may not get to read prompts.
    is_routed = (
        spec.endpoint.routing == "CacheAware"
        and has_many_prefixes(mix)
        and image.is_at_least(SCALE_OUT_SINCE)
    )
    return Demand(shape, engine, mix, load, spec.slo.targets(), headroom, is_routed=is_routed)


def _check_images(mix: Mix, model: ModelShape, flags: Flags) -> None:
    engine = engine_with_flags(unset_engine(model.max_context, DEFAULT_VLLM_VERSION), flags)
    for index, each in enumerate(mix):
        if each.images and (why := why_refused(each.images, model, engine)):
            raise SpecError(("spec", "traffic", "requests", index, "images"), why)


def declared_mix(spec: InferenceDeploymentSpec, model: ModelShape) -> Mix:
    """The requests as this model serves them."""
    mix = spec.traffic.mix()
    if model.task != "generate":
        mix = tuple(replace(each, output_tokens=0) for each in mix)
    if any(each.images for each in mix):
        return with_image_tokens(mix, model, media_of(read_flags(spec.engine.args or ())))
    if spec.traffic.requests:
        return mix
    # Nobody asked for the default lengths, so they yield to a short context.
    (default,) = mix
    context = min(model.max_context, spec.model.max_context or model.max_context)
    scale = min(1.0, context / (default.input_tokens + default.output_tokens))
    output_tokens = math.ceil(default.output_tokens * scale)
    input_tokens = max(1, min(default.input_tokens, context - output_tokens))
    return (replace(default, input_tokens=input_tokens, output_tokens=output_tokens),)


def _max_context(spec: InferenceDeploymentSpec, model: ModelShape, mix: Mix, running_context: int) -> int:
    stated = spec.model.max_context
    if stated and stated > model.max_context:
        raise SpecError(
            ("spec", "model", "maxContext"),
            f"{stated:,} is beyond the model's {model.max_context:,} tokens: lower it, or stretch RoPE with "
            "--hf-overrides in engine.args",
        )
    limit = stated or model.max_context
    for index, each in enumerate(mix):
        if (tokens := each.input_tokens + each.output_tokens) > limit:
            fix = (
                "raise model.maxContext"
                if tokens <= model.max_context
                else "use a model with a longer context"
            )
            raise SpecError(
                ("spec", "traffic", "requests", index),
                f"{tokens:,} tokens in and out{images_in_length(each)} do not fit a context of {limit:,}: "
                f"shorten it{fewer_image_tokens(each)}, or {fix}",
            )
    if stated:
        return stated
    longest = max(each.longest_tokens for each in mix)
    return min(
        limit, max(DEFAULT_CONTEXT_CAP, _CONTEXT_STEP * math.ceil(longest / _CONTEXT_STEP), running_context)
    )
