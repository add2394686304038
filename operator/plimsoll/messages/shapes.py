"""Phrases about one candidate, of which reasons, refusals and advice are made."""

from plimsoll.messages.figures import LIMIT_NAMES, counted, gib, load_words, split_words
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import TieBreak
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.traffic import SLO, Load

TIE_BREAKS = {
    TieBreak.FREE_NOW: "its GPUs are free now",
    TieBreak.HIGHER_PRECISION: "it keeps a higher precision",
    TieBreak.ONE_ENGINE: "no measurement backs data-parallel attention",
    TieBreak.FEWER_GPUS: "it takes fewer GPUs a replica",
    TieBreak.FEWER_STAGES: "it has fewer pipeline stages",
    TieBreak.MORE_MEMORY: "its GPU has more memory",
    TieBreak.POOL_NAME: "its pool's name comes first",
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


def with_headroom(candidate: Candidate) -> str:
    """` with 15% headroom`, or nothing."""
    fraction = candidate.request.demand.headroom_fraction
    return f" with {fraction:.0%} headroom" if fraction else ""


def why_so_many(candidate: Candidate) -> str:
    """`a replica carries 2 requests/s before it saturates, so it takes 5 replicas`."""
    replicas = counted(candidate.needed_replicas, "replica")
    return f"{_carries(candidate)}, so it takes {replicas}{with_headroom(candidate)}"


def _carries(candidate: Candidate) -> str:
    carried = candidate.sizing.capacity
    if carried is None:
        return "it carries nothing"
    memory = estimate_memory(candidate.sizing.replica)
    limits = {
        "kv_cache": f"in its {gib(memory.kv_cache_bytes)} of KV cache a GPU",
        "max_num_seqs": "at its limit of sequences",
        "saturation": "before it saturates",
    }
    limit = limits.get(carried.limit, f"within {LIMIT_NAMES[carried.limit]}")
    return f"a replica carries {load_words(Load(candidate.request.demand.load.kind, carried.load))} {limit}"
