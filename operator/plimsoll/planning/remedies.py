"""When nothing works: the single changes that would help, each tried before it is offered."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.pools import unlimited_pool
from plimsoll.cluster.view import ClusterView
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import Decision
from plimsoll.planning.engine_settings import CHOOSE
from plimsoll.planning.margin import times_and_targets
from plimsoll.planning.nearest import lacks_whole_gpus, nearest_miss
from plimsoll.planning.relaxations import (
    Edits,
    Relaxation,
    cache_aware,
    fp8_kv_cache,
    fp8_weights,
    shorter_contexts,
    sound_choice,
    with_targets,
)
from plimsoll.planning.request import COMPILE_CACHE_GIB
from plimsoll.planning.search import find_candidates, why_driver_too_old, why_not_allowed
from plimsoll.planning.sizing import size
from plimsoll.sizing.hardware.gpus import GIB, GPUS
from plimsoll.sizing.rejection import Verdict
from plimsoll.sizing.replica import Engine

_LARGE_GPUS = ("H100-SXM", "H200-SXM", "B200")
# Over an idle replica's time, which leaves no room for any load.
_TARGET_MARGINS = (1.15, 1.5, 2, 3, 10)
_LAVISH = 3  # times the replicas that no target would need: a looser one is then better advice


class Action(Enum):
    """What a remedy asks for."""

    ADD_WHOLE_GPUS = auto()
    MAKE_ROOM = auto()
    KEEP_WEIGHTS_OFF_DISK = auto()
    INSTALL_LEADER_WORKER_SET = auto()
    UPGRADE_DRIVER = auto()
    ADD_POOL = auto()
    SET_FIELDS = auto()
    LOOSEN_TARGETS = auto()
    REMOVE_FIELD = auto()
    REMOVE_FLAG = auto()


@dataclass(frozen=True, slots=True)
class Remedy:
    """One change, and the candidate that it lets run."""

    action: Action
    candidate: Candidate
    edits: Edits = field(default_factory=dict)


def remedies(decision: Decision, nearest: Candidate | None) -> Iterator[Remedy]:
    """The mildest first. Each takes a whole decision to check, so take no more than will be shown."""
    if nearest and nearest.sizing.verdict is None and lacks_whole_gpus(nearest):
        yield Remedy(Action.ADD_WHOLE_GPUS, nearest)
    elif nearest and nearest.sizing.verdict is None:
        yield Remedy(Action.MAKE_ROOM, nearest)
        if _lacks_disk(nearest):
            yield Remedy(Action.KEEP_WEIGHTS_OFF_DISK, nearest)
    lacks_groups = any(each.sizing.verdict is Verdict.NEEDS_LEADER_WORKER_SET for each in decision.candidates)
    if lacks_groups and (chosen := sound_choice(decision.request, replace(decision.view, runs_groups=True))):
        yield Remedy(Action.INSTALL_LEADER_WORKER_SET, chosen)
    yield from _newer_driver(decision)
    helped: set[str] = set()
    for action, (edits, request) in _relaxations(decision):
        if helped.isdisjoint(edits) and (chosen := sound_choice(request, decision.view)):
            helped.update(edits)
            yield Remedy(action, chosen, edits)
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


def _newer_driver(decision: Decision) -> Iterator[Remedy]:
    request = decision.request
    for each in decision.candidates:
        if (
            each.layout.gpus_per_pod <= each.pool.spec.gpus_per_node
            and not why_not_allowed(request, each.pool)
            and why_driver_too_old(request, decision.view, each.pool)
            and size(request.demand, each.pool.gpu, each.layout).verdict is None
        ):
            yield Remedy(Action.UPGRADE_DRIVER, each)
            return


def _relaxations(decision: Decision) -> Iterator[tuple[Action, Relaxation]]:
    """The user's own limits first, precision last. A field's mildest change comes first."""
    request = decision.request
    for each in _wider_placements(decision):
        yield Action.REMOVE_FIELD if None in each.edits.values() else Action.SET_FIELDS, each
    if routed := cache_aware(request):
        yield Action.SET_FIELDS, routed
    for each in _looser_targets(decision):
        yield Action.LOOSEN_TARGETS, each
    if request.data_parallel:
        yield (
            Action.REMOVE_FLAG,
            Relaxation({"--data-parallel-size": None}, replace(request, data_parallel=None)),
        )
    for flag, engine in _without_a_flag(request.demand.engine):
        edited = replace(request, demand=replace(request.demand, engine=engine))
        yield Action.REMOVE_FLAG, Relaxation({flag: None}, edited)
    if request.demand.model.kv_dtype not in request.kv_caches:
        native = replace(request, kv_caches=(request.demand.model.kv_dtype,))
        yield Action.SET_FIELDS, Relaxation({"precision.kvCache": "native"}, native)
    for each in filter(None, (*_shorter_contexts(decision), fp8_kv_cache(request), fp8_weights(request))):
        yield Action.SET_FIELDS, each


def _shorter_contexts(decision: Decision) -> list[Relaxation]:
    """Where all that fits is too slow, they help only by letting more fit, as the shortest does best."""
    shorter, nearest = list(shorter_contexts(decision.request)), nearest_miss(decision.candidates)
    is_too_slow = nearest is not None and nearest.sizing.verdict is Verdict.MISSES_SLO
    if shorter and is_too_slow:
        found = find_candidates(shorter[-1].request, decision.view)
        return shorter if any(not each.sizing.verdict for each in found) else []
    return shorter


def _wider_placements(decision: Decision) -> Iterator[Relaxation]:
    request = decision.request
    if request.tensor_parallel:
        yield Relaxation({"placement.tensorParallel": None}, replace(request, tensor_parallel=None))
    if request.pipeline_parallel:
        yield Relaxation({"placement.pipelineParallel": None}, replace(request, pipeline_parallel=None))
    if request.pools:
        yield Relaxation({"placement.pools": None}, replace(request, pools=()))
    for name in _pools_left_at_one_node(decision):
        yield Relaxation({"placement.pools": f"[{name}]"}, replace(request, pools=(name,)))
    if not request.allow_mig:
        yield Relaxation({"placement.allowMIG": None}, replace(request, allow_mig=True))
    if request.gpus:
        yield Relaxation({"placement.gpus": None}, replace(request, gpus=()))
    if not request.allow_spot:
        yield Relaxation({"placement.allowSpot": "true"}, replace(request, allow_spot=True))


def _pools_left_at_one_node(decision: Decision) -> list[str]:
    """Those that would take the model across nodes, were it not waiting for another pool's single node."""
    served = {
        each.pool.name for each in decision.candidates if not each.sizing.verdict or each.layout.nodes > 1
    }
    too_small = {
        each.pool.name for each in decision.candidates if each.sizing.verdict is Verdict.DOES_NOT_FIT
    }
    return sorted(too_small - served) if served else []


def _without_a_flag(engine: Engine) -> list[tuple[str, Engine]]:
    without = {
        "--gpu-memory-utilization": replace(engine, gpu_memory_utilization=CHOOSE),
        "--max-num-seqs": replace(engine, max_num_seqs=CHOOSE),
        "--max-num-batched-tokens": replace(engine, max_num_batched_tokens=CHOOSE),
        "--enable-expert-parallel": replace(engine, expert_parallel=False),
        "--decode-context-parallel-size": replace(engine, context_parallel=1),
        "--speculative-config": replace(engine, speculation=None),
        "--attention-backend": replace(engine, attention_backend=None),
    }
    return [(flag, other) for flag, other in without.items() if other != engine]


def _looser_targets(decision: Decision) -> Iterator[Relaxation]:
    """Round targets that the fastest of the slow shapes would meet. Those that it meets already stay."""
    slo = decision.request.demand.slo
    fastest = nearest_miss(each for each in decision.candidates if each.sizing.verdict is Verdict.MISSES_SLO)
    if fastest is None or not (missed := fastest.sizing.missed):
        return
    times = times_and_targets(missed.prediction, slo)
    for margin in _TARGET_MARGINS:
        looser_ms = {
            name: _round_up(reached * margin * 1000)
            for name, (reached, target) in times.items()
            if reached > target or name == missed.limit
        }
        looser = with_targets(decision.request, looser_ms)
        sizing = size(looser.request.demand, fastest.pool.gpu, fastest.layout)
        is_lavish = sizing.needed_replicas > max(1, _LAVISH * fastest.sizing.needed_replicas)
        held = sizing.margin
        is_doubtful = held and held.if_slow.load < held.counted_load and held.if_slow.limit in looser_ms
        if margin == _TARGET_MARGINS[-1] or not (is_lavish or is_doubtful):
            yield looser


def _round_up(amount: float) -> int:
    """To a whole number of at most two significant digits."""
    step: int = 10 ** max(0, len(str(math.ceil(amount))) - 2)
    return max(1, math.ceil(amount / step) * step)


def _other_gpus(decision: Decision) -> Iterator[Remedy]:
    request = decision.request
    pools = [unlimited_pool(name) for name in request.gpus or _LARGE_GPUS if name in GPUS]
    if chosen := sound_choice(replace(request, pools=()), ClusterView(pools, Ledger(), runs_groups=False)):
        yield Remedy(Action.ADD_POOL, chosen)
