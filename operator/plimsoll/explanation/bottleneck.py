"""What stops a replica from carrying more, in words and numbers."""

from plimsoll.api.status import Plan
from plimsoll.api.units import significant
from plimsoll.explanation.model import Asked, Bottleneck
from plimsoll.messages.figures import LIMIT_NAMES, TARGET_NAMES, duration, load_words
from plimsoll.sizing.speed.serving import Prediction
from plimsoll.sizing.traffic import Load

_RESOURCES = {
    "memory_bandwidth": "At that load, memory bandwidth is the bottleneck.",
    "compute": "At that load, compute is the bottleneck.",
    "kv_cache": "At that load, the KV cache is nearly full.",
    "interconnect": "At that load, communication between GPUs is the bottleneck.",
    "software": "At that load, vLLM's own overhead is the bottleneck, not the GPU.",
}


def as_load(asked: Asked, amount: float) -> Load:
    """`amount` in the unit of the declared load."""
    return Load("concurrency" if asked.load_unit == "concurrency" else "rate", amount)


def bottleneck_of(plan: Plan, asked: Asked, at_limit: Prediction | None) -> Bottleneck | None:
    """`at_limit` is one replica at the most that it carries, if the plan could be sized again."""
    if (predicted := plan.predicted) is None:
        return None
    load = predicted.replica_requests_per_second or predicted.replica_concurrency or 0
    resource = _RESOURCES.get(
        predicted.bottleneck, f"At that load, the bottleneck is {predicted.bottleneck}."
    )
    found = Bottleneck(
        summary=f"{_limit_words(plan, asked, predicted.limited_by, load)} {resource}",
        limited_by=predicted.limited_by,
        resource=predicted.bottleneck,
        replica_load=load,
    )
    if at_limit is None:
        return found
    return found.model_copy(
        update={
            "running_requests": significant(at_limit.running_requests, 3),
            "kv_cache_percent": round(100 * at_limit.kv_cache_usage) if plan.memory.kv_cache_tokens else None,
            "memory_bandwidth_percent": round(100 * at_limit.bandwidth_usage),
            "compute_percent": round(100 * at_limit.compute_usage),
        }
    )


def _limit_words(plan: Plan, asked: Asked, limit: str, load: float) -> str:
    is_split = len(plan.groups) > 1  # its memory and batch limits are then perhaps another group's
    carries = f"{'The weakest' if is_split else 'One'} replica carries {load_words(as_load(asked, load))}"
    if limit in TARGET_NAMES:
        target_ms = {"ttft": asked.ttft_ms, "tpot": asked.tpot_ms, "latency": asked.latency_ms}[limit]
        target = f"{duration(target_ms / 1000)} target" if target_ms else "target"
        passes = f"P{asked.percentile} {TARGET_NAMES[limit]} exceeds its {target}"
        return f"{carries} before {passes}." if load else f"Even at the lightest load, {passes}."
    each = " an engine" * (plan.data_parallel > 1)
    before = {
        "kv_cache": f"before requests queue for its {plan.memory.kv_cache_tokens:,} tokens of KV cache{each}",
        "max_num_seqs": (
            f"before requests queue for its {plan.max_num_seqs:,} sequences{each} (--max-num-seqs)"
        ),
    }
    if is_split and limit in before:
        return f"{carries} before requests queue for {LIMIT_NAMES[limit]}."
    return f"{carries} {before.get(limit, 'before its throughput saturates')}."
