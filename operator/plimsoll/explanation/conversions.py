"""The planner's values as the small parts of an explanation."""

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.status import Alternative, MemoryPlan, Plan
from plimsoll.api.units import significant
from plimsoll.explanation.model import Asked, GPUMemory, RequestLengths, Split, Times
from plimsoll.messages.figures import split_name
from plimsoll.messages.plan import memory_plan
from plimsoll.planning.sizing import Layout
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.serving import Prediction
from plimsoll.sizing.traffic import Mix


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


def asked_of(spec: InferenceDeploymentSpec, mix: Mix) -> Asked:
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


def _split(tp: int, pp: int, ep: bool, nodes: int, profile: str | None, weights: str, kv_cache: str) -> Split:
    return Split(
        name=profile or split_name(tp, pp, ep),
        tensor_parallel=tp,
        pipeline_parallel=pp,
        expert_parallel=ep,
        nodes_per_replica=nodes,
        mig_profile=profile,
        weights=weights,
        kv_cache=kv_cache,
    )


def split_of(layout: Layout, replica: Replica) -> Split:
    """The replica knows of expert parallel that the user's own flag asks for."""
    return _split(
        layout.tensor_parallel,
        layout.pipeline_parallel,
        replica.engine.expert_parallel,
        layout.nodes,
        layout.slice.profile if layout.slice else None,
        layout.weights,
        layout.kv_cache,
    )


def stored_split(stored: Plan | Alternative) -> Split | None:
    """None for a pool that is ruled out whole."""
    if not (stored.tensor_parallel and stored.weights and stored.kv_cache):
        return None
    return _split(
        stored.tensor_parallel,
        stored.pipeline_parallel or 1,
        bool(stored.expert_parallel),
        stored.nodes_per_replica or 1,
        stored.gpu.partition("-MIG-")[2] or None,
        stored.weights,
        stored.kv_cache,
    )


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
