"""The ways to split a model that are worth sizing: on a slice, in one node, and across nodes."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product

from plimsoll.cluster.pools import Pool
from plimsoll.cluster.slices import Slice
from plimsoll.planning.request import PlanRequest
from plimsoll.planning.sizing import Layout, build_replica
from plimsoll.sizing.architecture.layers import Attention
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.hardware.gpus import GPU
from plimsoll.sizing.legality import DATA_PARALLEL_SINCE, needs_expert_parallel, why_unsplittable
from plimsoll.sizing.rejection import Illegal, Rejection
from plimsoll.sizing.replica import Engine

_MOST_NODES = 8


def in_one_node(request: PlanRequest, pool: Pool, slices: Sequence[Slice]) -> Iterator[Layout]:
    """Each slice, then each power of two of GPUs. A pin that is too wide is here too, to be told so."""
    tp, pp, width = request.tensor_parallel, request.pipeline_parallel, pool.spec.gpus_per_node
    for slice_, weights, kv_cache in product(slices, request.weights, request.kv_caches):
        if is_allowed(request, pool, layout := Layout(1, weights, kv_cache, slice=slice_)):
            yield layout
    if request.gpus and pool.gpu.name not in request.gpus:
        return
    powers_of_two = [2**power for power in range(width.bit_length())]
    if (engines := request.data_parallel or 1) > 1:
        degrees = [each for each in powers_of_two if each * engines <= width] or [1]
        for degree in [tp] if tp else degrees:
            yield from _precisions(request, pool, degree, pp or 1, 1, engines)
        return
    if not (tp or pp):
        for gpus in powers_of_two:
            yield from _best_splits(request, pool, gpus, 1)
            yield from _without_cache_copies(request, pool, gpus)
        return
    splits = [(degree, pp or 1) for degree in ([tp] if tp else powers_of_two)]
    within = [split for split in splits if math.prod(split) <= width]
    for split in within or ([] if _pinned_across_nodes(request, pool) else splits[:1]):
        yield from _precisions(request, pool, *split, 1)


def _without_cache_copies(request: PlanRequest, pool: Pool, gpus: int) -> Iterator[Layout]:
    """Data-parallel attention with expert parallelism, where TP over `gpus` would copy the KV cache."""
    model, engine = request.demand.model, request.demand.engine
    is_asked_otherwise = (
        request.data_parallel or not request.allow_expert_parallel or engine.context_parallel > 1
    )
    # Nothing measures it, so it is offered only in its plainest form.
    is_plain = model.understood and model.task == "generate" and not (engine.lora or engine.speculation)
    is_able = model.is_moe and pool.gpu.nvlink_bytes_per_second and engine.version >= DATA_PARALLEL_SINCE
    if is_asked_otherwise or not (is_plain and is_able):
        return
    attentions = (group.attention for group in model.groups if group.attention)
    tp = max((each.kv_heads if isinstance(each, Attention) else 1 for each in attentions), default=gpus)
    if tp < gpus and gpus % tp == 0:
        for weights, kv_cache in product(request.weights, request.kv_caches):
            is_ours = not engine.expert_parallel
            yield Layout(tp, weights, kv_cache, expert_parallel=is_ours, data_parallel=gpus // tp)


def across_nodes(request: PlanRequest, pool: Pool) -> Iterator[list[Layout]]:
    """The layouts on two whole nodes, then those on three, and so on."""
    width = pool.spec.gpus_per_node
    if (request.data_parallel or 1) > 1:
        return
    if request.pipeline_parallel:
        for tp, pp in _pinned_across_nodes(request, pool):
            yield _precisions(request, pool, tp, pp, tp * pp // width)
        return
    for nodes in range(2, _MOST_NODES + 1):
        if request.tensor_parallel is None:
            yield list(_best_splits(request, pool, width, nodes))
        elif request.tensor_parallel == width:  # a narrower pin asks for fewer GPUs, not for more nodes
            yield _precisions(request, pool, width, nodes, nodes)


def _pinned_across_nodes(request: PlanRequest, pool: Pool) -> list[tuple[int, int]]:
    pp, width = request.pipeline_parallel or 1, pool.spec.gpus_per_node
    degrees = (tp for tp in reversed(_divisors(width)) if request.tensor_parallel in (None, tp))
    return [(tp, pp) for tp in degrees if tp * pp > width and tp * pp % width == 0]


def _divisors(number: int) -> list[int]:
    return [each for each in range(number, 0, -1) if number % each == 0]


def _best_splits(request: PlanRequest, pool: Pool, gpus_per_pod: int, nodes: int) -> Iterator[Layout]:
    """TP over a pod's GPUs. Stages within a node only where that is illegal, or there is no NVLink."""
    model, engine = request.demand.model, request.demand.engine
    for weights in request.weights:
        plain = Layout(gpus_per_pod, weights, request.kv_caches[0], nodes, nodes=nodes)
        for layout in _splits(model, engine, pool.gpu, plain, request.allow_expert_parallel):
            yield from (layout._replace(kv_cache=kv_cache) for kv_cache in request.kv_caches)


@lru_cache(maxsize=32_768)
def _splits(model: ModelShape, engine: Engine, gpu: GPU, plain: Layout, allow_ep: bool) -> tuple[Layout, ...]:
    def divides(layout: Layout) -> bool:
        return not why_unsplittable(build_replica(model, engine, gpu, layout))

    def with_degree(tp: int) -> Layout:
        layout = plain._replace(tensor_parallel=tp, pipeline_parallel=plain.gpus // tp)
        return with_expert_parallel(model, engine, gpu, layout) if allow_ep else layout

    widest, *narrower = map(with_degree, _divisors(plain.tensor_parallel))
    if not gpu.nvlink_bytes_per_second:
        return (widest, *filter(divides, narrower))
    return (widest,) if divides(widest) else (widest, *list(filter(divides, narrower))[:1])


def with_expert_parallel(model: ModelShape, engine: Engine, gpu: GPU, layout: Layout) -> Layout:
    """The layout, with expert parallel if the experts do not split by its TP."""
    if model.is_moe and needs_expert_parallel(build_replica(model, engine, gpu, layout)):
        return layout._replace(expert_parallel=True)
    return layout


def _precisions(
    request: PlanRequest, pool: Pool, tp: int, pp: int, nodes: int, engines: int = 1
) -> list[Layout]:
    layouts = [
        Layout(tp, weights, kv_cache, pp, nodes=nodes, data_parallel=engines)
        for weights, kv_cache in product(request.weights, request.kv_caches)
    ]
    if not request.allow_expert_parallel:
        return layouts
    model, engine = request.demand.model, request.demand.engine
    return [with_expert_parallel(model, engine, pool.gpu, layout) for layout in layouts]


def is_allowed(request: PlanRequest, pool: Pool, layout: Layout) -> bool:
    """Whether the spec's pins and limits leave this layout."""
    return (
        request.tensor_parallel in (None, layout.tensor_parallel)
        # A pin of TP alone means that many GPUs.
        and (layout.data_parallel == 1 or request.data_parallel is not None or not request.tensor_parallel)
        and request.pipeline_parallel in (None, layout.pipeline_parallel)
        and request.data_parallel in (None, layout.data_parallel)
        and layout.weights in request.weights
        and layout.kv_cache in request.kv_caches
        and (request.allow_mig or not layout.slice)
        and (request.allow_expert_parallel or not layout.expert_parallel)
        and (not request.gpus or bool({pool.gpu.name, pool.gpu_of(layout.slice).name} & {*request.gpus}))
    )


def why_too_wide(pool: Pool, layout: Layout) -> Rejection | None:
    """Why a pinned layout suits neither one of the pool's nodes nor several whole ones."""
    width, tp = pool.spec.gpus_per_node, layout.tensor_parallel
    if layout.gpus_per_pod <= width:
        return None
    if layout.data_parallel > 1:
        return Rejection(Illegal.ENGINES_WIDER_THAN_NODE, dp=layout.data_parallel, tp=tp, gpus=width)
    if tp > width:
        return Rejection(Illegal.TP_WIDER_THAN_NODE, tp=tp, gpus=width)
    return Rejection(Illegal.PARTLY_FILLED_NODES, tp=tp, pp=layout.pipeline_parallel, gpus=width)
