"""Phrases about one candidate, of which reasons, refusals and advice are made."""

from plimsoll.messages.figures import (
    LIMIT_NAMES,
    TARGET_NAMES,
    counted,
    duration,
    figure_words,
    gib,
    load_words,
    split_words,
)
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import TieBreak
from plimsoll.planning.margin import missed_targets
from plimsoll.planning.sizing import predict_fleet
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.speed.serving import Prediction
from plimsoll.sizing.traffic import SLO, Load

TIE_BREAKS = {
    TieBreak.FREE_NOW: "its GPUs are free now",
    TieBreak.HIGHER_PRECISION: "it keeps a higher precision",
    TieBreak.ONE_ENGINE: "it avoids data-parallel attention, whose speed is unmeasured",
    TieBreak.FEWER_GPUS: "it takes fewer GPUs per replica",
    TieBreak.FEWER_STAGES: "it has fewer pipeline stages",
    TieBreak.MORE_MEMORY: "its GPU has more memory",
    TieBreak.POOL_NAME: "its pool is first alphabetically",
    None: "it is as good",
}


def shape_words(candidate: Candidate, replicas: int | None = None) -> str:
    """`2 replicas of 4 × H100-SXM in pool h100`."""
    replicas = candidate.planned_replicas if replicas is None else replicas
    request, layout = candidate.request, candidate.layout
    details = (
        [layout_words(candidate)] if layout.gpus > layout.tensor_parallel or layout.expert_parallel else []
    )
    if len(request.weights) > 1 or len(request.kv_caches) > 1:
        details.append(f"{layout.weights} weights, {layout.kv_cache} KV")
    gpus = f"{candidate.gpus} × {candidate.gpu.name}" + f" ({', '.join(details)})" * bool(details)
    return f"{counted(replicas, 'replica')} of {gpus} in pool {candidate.pool.name}"


def layout_words(candidate: Candidate) -> str:
    """`TP 4`, `TP 8 × PP 2 on 2 nodes`."""
    layout = candidate.layout
    return split_words(
        layout.tensor_parallel,
        layout.pipeline_parallel,
        layout.expert_parallel,
        layout.nodes,
        layout.data_parallel,
    )


def load_asked(candidate: Candidate) -> str:
    """`5 requests/s within the SLO`."""
    demand = candidate.request.demand
    has_targets = demand.slo != SLO(percentile=demand.slo.percentile)
    return load_words(demand.load) + " within the SLO" * (has_targets and not candidate.sizing.missed)


def with_margin(candidate: Candidate) -> str:
    """` with 15% headroom`, the like for the estimate's error, or nothing."""
    margin, fraction = candidate.sizing.margin, candidate.request.demand.headroom_fraction
    if margin and margin.is_for_error:
        return " with a margin for the estimate's error"
    return f" with {fraction:.0%} headroom" if fraction else ""


def why_so_many(candidate: Candidate) -> str:
    """`a replica carries 2 requests/s before it saturates, so it takes 5 replicas`."""
    replicas = counted(candidate.needed_replicas, "replica")
    return f"{_carries(candidate)}, so it takes {replicas}{with_margin(candidate)}"


def why_doubtful(candidate: Candidate, replicas: int | None = None) -> str:
    """`at the slow end of the estimate's range, P95 TPOT is 23 ms against 20 ms`."""
    demand, replica = candidate.request.demand, candidate.sizing.replica
    slow = predict_fleet(demand, replica, replicas or candidate.planned_replicas, demand.error(replica).slow)
    misses = misses_words(slow, demand.slo) or "it has nothing to spare"
    return f"at the slow end of the estimate's range, {misses}"


def misses_words(prediction: Prediction, slo: SLO) -> str:
    """`P95 TTFT is 1.2 s against 1.0 s`, or nothing if all targets are met."""
    return " and ".join(
        f"P{slo.percentile} {TARGET_NAMES[field]} is {duration(reached)} against {duration(target)}"
        for field, (reached, target) in missed_targets(prediction, slo).items()
    )


def _carries(candidate: Candidate) -> str:
    margin = candidate.sizing.margin
    if margin is None:
        return "it carries nothing"
    carried = margin.expected
    memory = estimate_memory(candidate.sizing.replica)
    limits = {
        "kv_cache": f"in its {gib(memory.kv_cache_bytes)} of KV cache a GPU",
        "max_num_seqs": "at its --max-num-seqs limit",
        "saturation": "before it saturates",
    }
    limit = limits.get(carried.limit, f"within {LIMIT_NAMES[carried.limit]}")
    kind = candidate.request.demand.load.kind
    counted_on = f" (planned at {figure_words(margin.counted_load)})" * margin.is_for_error
    return f"a replica carries {load_words(Load(kind, carried.load))} {limit}{counted_on}"
