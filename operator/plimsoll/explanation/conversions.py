"""The planner's values as the small parts of an explanation."""

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.status import Alternative, MemoryPlan, Plan, PlanGroup, ReplicaLayout
from plimsoll.api.units import significant
from plimsoll.explanation.model import Asked, GPUMemory, ImageLoad, RequestLengths, Split, Times
from plimsoll.messages.figures import split_name
from plimsoll.messages.plan import memory_plan
from plimsoll.planning.sizing import Layout
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.memory.overhead import encoder_cache_bytes, encoder_peak_bytes
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.encoder import encoder_cost
from plimsoll.sizing.speed.serving import Prediction
from plimsoll.sizing.traffic import Mix, RequestClass


def milliseconds(seconds: float | None) -> float | None:
    """None for a time that does not apply."""
    return significant(seconds * 1000) if seconds else None


def times_of(prediction: Prediction) -> Times:
    """Rounded as in a plan."""
    return Times(
        ttft_ms=significant(prediction.ttft_seconds * 1000),
        tpot_ms=milliseconds(prediction.tpot_seconds),
        latency_ms=significant(prediction.latency_seconds * 1000),
    )


def image_load(requests: RequestClass, replica: Replica | None) -> ImageLoad | None:
    """None for text alone."""
    if (images := requests.images) is None:
        return None
    sent = ImageLoad(
        count=images.count, width=images.width, height=images.height, tokens=requests.image_tokens or None
    )
    if replica is None:
        return sent
    held_bytes = encoder_peak_bytes(replica) + encoder_cache_bytes(replica)
    encoder_ms = significant(encoder_cost(replica, images).seconds * 1000)
    return sent.model_copy(update={"encoder_ms": encoder_ms, "encoder_gib": round(held_bytes / GIB, 2)})


def asked_of(spec: InferenceDeploymentSpec, mix: Mix, replica: Replica | None = None) -> Asked:
    """`mix` is the requests as the model serves them."""
    load, slo, weight = spec.traffic.load(mix), spec.slo.targets(), sum(each.weight for each in mix)
    return Asked(
        load_unit="requestsPerSecond" if load.kind == "rate" else "concurrency",
        load=significant(load.amount, 6),
        requests=[
            RequestLengths(
                share=significant(each.weight / weight),
                input_tokens=each.input_tokens,
                output_tokens=each.output_tokens,
                images=image_load(each, replica),
            )
            for each in mix
        ],
        percentile=slo.percentile,
        ttft_ms=milliseconds(slo.ttft_seconds),
        tpot_ms=milliseconds(slo.tpot_seconds),
        latency_ms=milliseconds(slo.latency_seconds),
        objective=spec.objective,
        headroom_percent=spec.headroom_percent,
    )


def _named(layout: ReplicaLayout) -> Split:
    name = layout.mig_profile or split_name(
        layout.tensor_parallel, layout.pipeline_parallel, layout.expert_parallel, layout.data_parallel
    )
    return Split(**dict(layout), name=name)


def split_of(layout: Layout, replica: Replica) -> Split:
    """Of a candidate."""
    return _named(layout.to_status(replica.engine))


def stored_split(stored: Plan | PlanGroup | Alternative) -> Split | None:
    """None for a pool that is ruled out whole."""
    if not (stored.tensor_parallel and stored.weights and stored.kv_cache):
        return None
    fields = stored.model_dump(include=set(ReplicaLayout.model_fields), exclude_none=True)
    return _named(ReplicaLayout(**fields | {"mig_profile": stored.gpu.partition("-MIG-")[2] or None}))


def gpu_memory(memory: MemoryPlan, gpu: str, layout: Split) -> GPUMemory:
    """A negative KV cache becomes the amount over the budget."""
    return GPUMemory(
        **(memory.model_dump() | {"kv_cache_gib": max(0.0, memory.kv_cache_gib)}),
        gpu=gpu,
        layout=layout,
        outside_budget_gib=round(memory.total_gib - memory.budget_gib, 2),
        over_budget_gib=max(0.0, -memory.kv_cache_gib),
    )


def estimated_memory(layout: Layout, replica: Replica) -> GPUMemory:
    """For a replica that has no plan."""
    return gpu_memory(memory_plan(estimate_memory(replica)), replica.gpu.name, split_of(layout, replica))
