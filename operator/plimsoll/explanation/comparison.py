"""The ways to spend one node, or to cut one GPU, side by side."""

import math
from collections.abc import Iterator

from plimsoll.api.names import MIG_RESOURCE_PREFIX
from plimsoll.api.units import significant
from plimsoll.cluster.slices import Slice
from plimsoll.cluster.supply import slices_of
from plimsoll.explanation.conversions import split_of, times_of
from plimsoll.explanation.model import Comparison, Option
from plimsoll.messages.rejections import rejection_words
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.layouts import with_expert_parallel
from plimsoll.planning.sizing import Layout, predict_fleet, size
from plimsoll.sizing.hardware.gpus import mig_slices
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.rejection import NotOffered, Rejection, Verdict

_ROUNDING = 1e-9


def compare_layouts(focus: Candidate, *, is_chosen: bool) -> Comparison | None:
    """In the pool and precision of `focus`. None when there is only one way."""
    on_slice = focus.layout.slice is not None
    layouts = _slices(focus) if on_slice else _splits(focus)
    options = [_option(focus, layout, is_chosen and layout == focus.layout) for layout in layouts]
    if len(options) < 2:
        return None
    return Comparison(
        pool=focus.pool.name,
        gpu=focus.pool.gpu.name,
        unit="gpu" if on_slice else "node",
        gpus_per_unit=1 if on_slice else focus.pool.spec.gpus_per_node,
        options=options,
    )


def _slices(focus: Candidate) -> Iterator[Layout]:
    for profile in reversed(list(mig_slices(focus.pool.gpu))):
        is_own = focus.layout.slice and focus.layout.slice.profile == profile
        other = focus.layout._replace(slice=Slice(profile, MIG_RESOURCE_PREFIX + profile))
        yield focus.layout if is_own else other


def _splits(focus: Candidate) -> Iterator[Layout]:
    own, width, demand = focus.layout, focus.pool.spec.gpus_per_node, focus.request.demand
    if own.nodes > 1:
        degrees = [width] if width % 2 else [width, width // 2]
        shapes = [(tp, nodes * width // tp, nodes) for nodes in (own.nodes, own.nodes + 1) for tp in degrees]
        shapes.append((width, 1, 1))
    else:
        degrees = [2**power for power in range(width.bit_length())]
        shapes = [(tp, 1, 1) for tp in degrees] + [(degrees[-1] // 2, 2, 1)] * (width > 1)
    own_shape = (own.tensor_parallel, own.pipeline_parallel, own.nodes)
    if own.data_parallel > 1:
        yield own
        own_shape = (own.gpus, 1, 1)  # the same GPUs as one engine
    for tp, pp, nodes in sorted({*shapes, own_shape}, key=lambda each: (each[2], -each[0], each[1])):
        layout = Layout(tp, own.weights, own.kv_cache, pp, nodes=nodes)
        if (tp, pp, nodes) == own_shape and own.data_parallel == 1:
            layout = own
        elif focus.request.allow_expert_parallel:
            layout = with_expert_parallel(demand.model, demand.engine, focus.pool.gpu, layout)
        if layout.gpus_per_pod <= width:
            yield layout


def _copies(focus: Candidate, layout: Layout) -> int:
    """Replicas that fill one GPU, one node, or a group of nodes."""
    if mig := focus.pool.gpu_of(layout.slice).mig:
        return math.floor(1 / mig.price_share + _ROUNDING)
    return focus.pool.spec.gpus_per_node // layout.gpus_per_pod


def _option(focus: Candidate, layout: Layout, is_chosen: bool) -> Option:
    demand, copies = focus.request.demand, _copies(focus, layout)
    # A running replica keeps the batch limits that it was started with.
    sizing = focus.sizing if is_chosen else size(demand, focus.pool.gpu, layout)
    split = split_of(layout, sizing.replica)
    name = split.name
    if copies > 1:
        name = f"{copies}×{name}" if layout.gpus == 1 else f"{name}×{copies}"
        name = name.replace(f"+EP×{copies}", f"×{copies}+EP")
    why = sizing.rejection or _why_not_offered(focus, layout)
    option = Option(
        name=name,
        layout=split,
        chosen=is_chosen,
        replicas_per_unit=significant(copies / layout.nodes),
        verdict=why.verdict.value if why else None,
        reason=rejection_words(why) if why else None,
    )
    if sizing.capacity is None or (
        sizing.verdict in (Verdict.ILLEGAL, Verdict.DOES_NOT_FIT) and not is_chosen
    ):
        return option
    groups = max(1, math.ceil(sizing.needed_replicas / copies - _ROUNDING))
    return option.model_copy(
        update={
            "kv_cache_tokens": estimate_memory(sizing.replica).kv_cache_tokens * layout.data_parallel or None,
            "load_per_unit": significant((sizing.missed or sizing.capacity).load * copies / layout.nodes),
            "units_needed": None if sizing.missed else groups * layout.nodes,
            "times": None
            if sizing.missed
            else times_of(predict_fleet(demand, sizing.replica, groups * copies)),
        }
    )


def _why_not_offered(focus: Candidate, layout: Layout) -> Rejection | None:
    offered = {each.profile for each in slices_of(focus.view.ledger, focus.pool)}
    return Rejection(NotOffered.SLICE) if layout.slice and layout.slice.profile not in offered else None
