"""When nothing works: the cause, and the single changes that would help."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.pools import Pool, unlimited_pool
from plimsoll.cluster.supply import has_only_slices, slices_of
from plimsoll.cluster.view import ClusterView
from plimsoll.messages.figures import per_hour
from plimsoll.planning.candidates import NEEDS_GROUPS, Candidate
from plimsoll.planning.choice import Decision
from plimsoll.planning.reasons import layout_words, shape_words, verdict_of
from plimsoll.planning.relaxations import (
    Relaxation,
    fp8_kv_cache,
    fp8_weights,
    shorter_contexts,
    sound_choice,
    with_targets,
)
from plimsoll.planning.request import COMPILE_CACHE_GIB, PlanRequest
from plimsoll.planning.search import why_driver_too_old, why_not_allowed
from plimsoll.planning.sizing import CHOOSE, Demand, size, times_and_targets
from plimsoll.sizing.hardware.gpus import GIB, GPUS, known_gpu
from plimsoll.sizing.replica import Engine

# From the nearest miss to the farthest.
_REASONS = {
    None: "NoRoom",
    NEEDS_GROUPS: "NeedsLeaderWorkerSet",
    "FailedBefore": "FailedBefore",
    "MissesSLO": "MissesSLO",
    "DoesNotFit": "DoesNotFit",
    "Illegal": "IllegalLayout",
    "NotAllowed": "NoPool",
}
_MAX_REMEDIES = 3
_LARGE_GPUS = ("H100-SXM", "H200-SXM", "B200")
# Over an idle replica's time, which leaves no room for any load.
_TARGET_MARGINS = (1.15, 1.5, 2, 3, 10)
_LAVISH = 3  # times the replicas that no target would need: a looser one is then better advice
_LAST_RESORTS = {
    "DoesNotFit": "it needs a smaller or quantized checkpoint, or GPUs with more memory",
    "MissesSLO": "it needs much looser targets, or a smaller model",
}

# The field, the advice, and the request with the advice taken.
_Remedy = tuple[str, str, PlanRequest]


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why there is no plan."""

    reason: str
    message: str


def refusal(decision: Decision) -> Refusal:
    """Explains a decision that chose nothing."""
    view, named = decision.view, decision.request.pools
    invalid = sorted(name for name in view.invalid_pools if name in named or not named)
    if not view.pools and view.invalid_pools:
        return Refusal("NoPool", _why_unused(sorted(view.invalid_pools)))
    if named and set(named) <= set(invalid):
        return Refusal("NoPool", _why_unused(invalid))
    among_valid = _among_valid_pools(decision)
    if not invalid:
        return among_valid
    return replace(among_valid, message=f"{among_valid.message} {_why_unused(invalid)}")


def _why_unused(invalid_pools: list[str]) -> str:
    """The fault itself is not quoted, as a tenant need not be able to read the GPUPool."""
    names = " ".join(invalid_pools)
    return (
        f"The spec of GPUPool {' and of '.join(invalid_pools)} is invalid, so nothing is placed there: "
        f"correct what `kubectl describe gpupool {names}` reports."
    )


def _among_valid_pools(decision: Decision) -> Refusal:
    if not decision.view.pools:
        return Refusal(
            "NoPool",
            "there is no GPUPool, and no node offers GPUs that we know by its labels: "
            "add GPU nodes, or create a GPUPool (with maxNodes if an autoscaler supplies them)",
        )
    namespace = decision.request.owner[0]
    open_pools = [pool for pool in decision.view.pools if pool.admits(namespace)]
    if not open_pools:
        return Refusal(
            "NoPool",
            f"no pool is open to namespace {namespace}: ask for it to be added to a GPUPool's namespaces.",
        )
    if nearest := min(decision.candidates, key=_distance, default=None):
        reason = _REASONS[nearest.sizing.verdict]
        place = f"{layout_words(nearest)} {'of' if nearest.layout.nodes > 1 else 'on'} {nearest.gpu.name}"
        place += f" in pool {nearest.pool.name}"
        cause = f"Nothing works; the nearest is {place}: {verdict_of(decision, nearest)[1]}"
        if largest := _largest_slice_instead(decision, nearest):
            cause += f". Its largest slice, {largest.gpu.name}, will not do: {largest.sizing.reason}"
    else:
        pools = ", ".join(_pool_words(decision, pool) for pool in open_pools)
        reason, cause = "NoPool", f"spec.placement allows none of the pools, which are {pools}"
        if len(open_pools) < len(decision.view.pools):
            cause += f"; the others are not open to namespace {namespace}"
    if remedies := list(islice(_remedies(decision, nearest), _MAX_REMEDIES)):
        return Refusal(reason, f"{cause}. It would work if you {', or '.join(remedies)}.")
    resort = f": {_LAST_RESORTS[reason]}" if reason in _LAST_RESORTS else ""
    return Refusal(reason, f"{cause}. We found no single change that would do{resort}.")


def _pool_words(decision: Decision, pool: Pool) -> str:
    words = pool.gpu.name + ", spot" * pool.spec.spot
    if any((gpu := known_gpu(name)) and gpu.mig for name in decision.request.gpus):
        profiles = dict.fromkeys(each.profile for each in slices_of(decision.view.ledger, pool))
        words += f", with {' and '.join(profiles) or 'no MIG'} slices"
    return f"{pool.name} ({words})"


def _lacks_whole_gpus(candidate: Candidate) -> bool:
    return not candidate.layout.slice and has_only_slices(candidate.view.ledger, candidate.pool)


def _largest_slice_instead(decision: Decision, nearest: Candidate) -> Candidate | None:
    """The owner of a partitioned pool asks why no slice would do, not why there is no whole GPU."""
    if nearest.sizing.verdict or not _lacks_whole_gpus(nearest):
        return None
    slices = (each for each in decision.candidates if each.layout.slice and each.pool is nearest.pool)
    largest = max(slices, key=lambda each: (each.memory_bytes, each.replica_cost), default=None)
    return largest if largest and largest.sizing.verdict else None


def _distance(candidate: Candidate) -> tuple[int, bool, float]:
    verdict = candidate.sizing.verdict
    replica = candidate.sizing.replica
    closeness = {
        None: candidate.list_cost,
        NEEDS_GROUPS: candidate.list_cost,
        "MissesSLO": -replica.gpus * replica.gpu.bandwidth_bytes_per_second,
        "Illegal": replica.gpus,
    }
    is_hopeless = verdict is None and _lacks_whole_gpus(candidate)  # no wait brings it room
    return list(_REASONS).index(verdict), is_hopeless, closeness.get(verdict, -candidate.memory_bytes)


def _remedies(decision: Decision, nearest: Candidate | None) -> Iterator[str]:
    if nearest and nearest.sizing.verdict is None and _lacks_whole_gpus(nearest):
        yield f"add nodes with {nearest.gpu.name} GPUs that are not partitioned"
    elif nearest and nearest.sizing.verdict is None:
        yield f"make room for {shape_words(nearest)}, which then starts by itself"
        if _lacks_disk(nearest):
            yield "keep the weights off the node's disk, with model.cache or model.source"
    lacks_groups = any(each.sizing.verdict == NEEDS_GROUPS for each in decision.candidates)
    if lacks_groups and (chosen := sound_choice(decision.request, replace(decision.view, runs_groups=True))):
        yield f"install LeaderWorkerSet ({shape_words(chosen)}, {per_hour(chosen.cost)})"
    yield from _newer_driver(decision)
    tried = set()
    for field, change, request in _relaxations(decision):
        if field not in tried and (chosen := sound_choice(request, decision.view)):
            tried.add(field)
            yield f"{change} ({shape_words(chosen)}, {per_hour(chosen.cost)})"
    # Where placement bars every pool, a new one helps only if it has the GPU that is asked for.
    if nearest.sizing.verdict if nearest else decision.request.gpus:
        yield from _other_gpus(decision)


def _lacks_disk(candidate: Candidate) -> bool:
    """Whether the download is all that keeps a replica off a node. Clouds' default disks are small."""
    room_query = candidate.room_query
    resources = room_query.needs.resources
    without_download = min(resources.get("ephemeral-storage", 0), COMPILE_CACHE_GIB * GIB)
    needs = replace(room_query.needs, resources={**resources, "ephemeral-storage": without_download})
    return (
        needs != room_query.needs
        and replace(room_query, needs=needs).room(1).replicas > room_query.room(1).replicas
    )


def _newer_driver(decision: Decision) -> Iterator[str]:
    request = decision.request
    for each in decision.candidates:
        if (
            each.layout.gpus_per_pod <= each.pool.spec.gpus_per_node
            and not why_not_allowed(request, each.pool)
            and why_driver_too_old(request, decision.view, each.pool)
            and size(request.demand, each.pool.gpu, each.layout).verdict is None
        ):
            yield (
                f"upgrade the NVIDIA driver in pool {each.pool.name} to {request.min_driver_major} "
                "(or set engine.image to a build for its CUDA version)"
            )
            return


def _relaxations(decision: Decision) -> Iterator[_Remedy]:
    """The user's own limits first, precision last. A field's mildest change comes first."""
    request = decision.request
    if request.tensor_parallel:
        yield "tp", "remove placement.tensorParallel", replace(request, tensor_parallel=None)
    if request.pipeline_parallel:
        yield "pp", "remove placement.pipelineParallel", replace(request, pipeline_parallel=None)
    if request.pools:
        yield "pools", "remove placement.pools", replace(request, pools=())
    for name in _pools_left_at_one_node(decision):
        yield "pools", f"set placement.pools to [{name}]", replace(request, pools=(name,))
    if not request.allow_mig:
        yield "mig", "remove placement.allowMIG", replace(request, allow_mig=True)
    if request.gpus:
        yield "gpus", "remove placement.gpus", replace(request, gpus=())
    if not request.allow_spot:
        yield "spot", "set placement.allowSpot to true", replace(request, allow_spot=True)
    for looser in _looser_targets(decision):
        yield "slo", looser.words("loosen"), looser.request
    for field, change, engine in _other_engines(request.demand):
        yield field, change, replace(request, demand=replace(request.demand, engine=engine))
    for each in filter(None, (*shorter_contexts(request), fp8_kv_cache(request), fp8_weights(request))):
        (field,) = each.edits
        yield field, each.words(), each.request


def _pools_left_at_one_node(decision: Decision) -> list[str]:
    """Those that would take the model across nodes, were it not waiting for another pool's single node."""
    served = {
        each.pool.name for each in decision.candidates if not each.sizing.verdict or each.layout.nodes > 1
    }
    too_small = {each.pool.name for each in decision.candidates if each.sizing.verdict == "DoesNotFit"}
    return sorted(too_small - served) if served else []


def _other_engines(demand: Demand) -> Iterator[tuple[str, str, Engine]]:
    engine = demand.engine
    ours = Engine(engine.max_context, CHOOSE, CHOOSE)
    without = {
        "--gpu-memory-utilization": replace(engine, gpu_memory_utilization=ours.gpu_memory_utilization),
        "--max-num-seqs": replace(engine, max_num_seqs=CHOOSE),
        "--max-num-batched-tokens": replace(engine, max_num_batched_tokens=CHOOSE),
        "--enable-expert-parallel": replace(engine, expert_parallel=False),
    }
    for flag, other in without.items():
        if other != engine:
            yield flag, f"remove {flag} from engine.args", other


def _looser_targets(decision: Decision) -> Iterator[Relaxation]:
    """Round targets that the fastest of the slow shapes would meet. Those that it meets already stay."""
    slo = decision.request.demand.slo
    slow = [each for each in decision.candidates if each.sizing.verdict == "MissesSLO"]
    fastest = min(slow, key=_distance, default=None)
    if fastest is None or not (missed := fastest.sizing.missed):
        return
    times = times_and_targets(missed.prediction, slo)
    for margin in _TARGET_MARGINS:
        looser_ms = {
            field: _round_up(reached * margin * 1000)
            for field, (reached, target) in times.items()
            if reached > target or field == missed.limit
        }
        looser = with_targets(decision.request, looser_ms)
        sizing = size(looser.request.demand, fastest.pool.gpu, fastest.layout)
        is_lavish = sizing.needed_replicas > max(1, _LAVISH * fastest.sizing.needed_replicas)
        if margin == _TARGET_MARGINS[-1] or not is_lavish:
            yield looser


def _round_up(amount: float) -> int:
    """To a whole number of at most two significant digits."""
    step: int = 10 ** max(0, len(str(math.ceil(amount))) - 2)
    return max(1, math.ceil(amount / step) * step)


def _other_gpus(decision: Decision) -> Iterator[str]:
    request = decision.request
    pools = [unlimited_pool(name) for name in request.gpus or _LARGE_GPUS if name in GPUS]
    if chosen := sound_choice(replace(request, pools=()), ClusterView(pools, Ledger(), runs_groups=False)):
        named = " and name it in placement.pools" if request.pools else ""
        yield f"add a pool with {chosen.gpus} × {chosen.pool.gpu.name} on a node{named}"
