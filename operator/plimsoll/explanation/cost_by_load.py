"""What other loads would cost on each type of GPU, and where two types swap places."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import NamedTuple

from plimsoll.api.units import significant
from plimsoll.explanation.conversions import split_of
from plimsoll.explanation.cost_steps import (
    LoadStep,
    ShapeCapacity,
    cheapest_steps,
    chosen_at_scale,
    shape_capacities,
)
from plimsoll.explanation.model import CostByLoad, CostCurve, CostStep, Swap
from plimsoll.messages.figures import load_words, per_hour
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.search import why_not_allowed
from plimsoll.sizing.prefix_cache import has_many_prefixes
from plimsoll.sizing.traffic import Load, LoadKind

_RANGE = 4  # times the declared load, or times what one replica carries if that is more
_MOST_STEPS = 500
_WITHIN_ERROR = 0.1  # about the typical error of a replica's capacity


@dataclass(frozen=True, slots=True)
class _Curve:
    gpu: str
    shapes: Sequence[ShapeCapacity]
    steps: Sequence[LoadStep]

    def cost_at(self, load: float) -> float:
        return next((each.cost for each in self.steps if load <= each.up_to * (1 + 1e-9)), math.inf)

    @property
    def unit_cost(self) -> float:
        unbounded = chosen_at_scale([each for each in self.shapes if each.most == math.inf])
        return min((each.unit_cost for each in unbounded), default=math.inf)


class _Lead(NamedTuple):
    """Loads above `start`, up to `end`, at which `gpu` is the cheaper."""

    gpu: str
    start: float
    end: float


def cost_by_load(plan: Candidate) -> CostByLoad | None:
    """Each GPU is planned as if the spec allowed no other."""
    request, view, demand = plan.request, plan.view, plan.request.demand
    allowed = [pool for pool in view.pools if not why_not_allowed(request, pool)]
    carried = plan.sizing.capacity.load if plan.sizing.capacity else 0.0
    end = _RANGE * max(demand.load.amount, carried)
    curves = []
    for gpu in dict.fromkeys(pool.gpu.name for pool in allowed):
        shapes = shape_capacities(
            request, replace(view, pools=[pool for pool in allowed if pool.gpu.name == gpu])
        )
        if any(each.sure_load or not plan.holds for each in shapes):
            curves.append(_Curve(gpu, shapes, list(_steps_up_to(shapes, end))))
    ours = plan.pool.gpu.name
    curves.sort(key=lambda each: (each.gpu != ours, each.cost_at(demand.load.amount), each.unit_cost))
    if not curves or curves[0].gpu != ours:
        return None
    pair = curves[:2]
    end = min(end, *(each.steps[-1].up_to for each in pair))
    leads = _leads(pair[0], pair[1], end) if len(pair) == 2 else []
    swaps = [
        Swap(load=significant(after.start, 6), cheaper_above=after.gpu)
        for before, after in pairwise(leads)
        if before.gpu != after.gpu
    ]
    at_scale = sorted(pair, key=lambda each: each.unit_cost)
    differs = len(pair) == 2 and not math.isclose(*(each.unit_cost for each in pair))
    if len(pair) == 2:
        sentences = [
            *_declared_words(pair, demand.load),
            _swap_words(pair, leads, len(swaps), demand.load, end),
            _scale_words(*at_scale) if differs else "At scale they cost the same.",
        ]
    else:
        sentences = [f"No GPU but {ours} is allowed and meets the SLO, so there is none to compare with."]
    if any(pool.reserved_gpus for pool in allowed):
        sentences.append("Reserved GPUs count at their price here, though they are paid for already.")
    if has_many_prefixes(demand.mix):
        sentences.append("The prefix hit rate is held at that of the declared load.")
    if request.objective == "latency":
        sentences.append("These are the cheapest layouts within the SLO, not the fastest that you ask for.")
    return CostByLoad(
        summary=" ".join(sentences),
        up_to_load=significant(end, 6),
        curves=[CostCurve(gpu=each.gpu, steps=list(_steps(each, end))) for each in curves],
        swaps=swaps,
        cheaper_at_scale=at_scale[0].gpu if differs else None,
    )


def _steps_up_to(shapes: Sequence[ShapeCapacity], end: float) -> Iterator[LoadStep]:
    for step in islice(cheapest_steps(shapes), _MOST_STEPS):
        yield step
        if step.up_to >= end:
            return


def _steps(curve: _Curve, end: float) -> Iterator[CostStep]:
    for step in curve.steps:
        shape = step.shape.candidate
        yield CostStep(
            up_to_load=significant(min(step.up_to, end), 6),
            cost_per_hour=round(step.cost, 4),
            replicas=step.replicas,
            layout=split_of(shape.layout, shape.sizing.replica).name,
        )
        if step.up_to >= end:
            return


def _leads(one: _Curve, other: _Curve, end: float) -> list[_Lead]:
    """Where they cost the same, neither leads."""
    edges = sorted({min(each.up_to, end) for each in (*one.steps, *other.steps)})
    leads: list[_Lead] = []
    for start, edge in pairwise([0.0, *edges]):
        if (cost := one.cost_at(edge)) == (other_cost := other.cost_at(edge)):
            continue
        gpu = one.gpu if cost < other_cost else other.gpu
        if leads and (leads[-1].gpu, leads[-1].end) == (gpu, start):
            leads[-1] = leads[-1]._replace(end=edge)
        else:
            leads.append(_Lead(gpu, start, edge))
    return leads


def _declared_words(pair: Sequence[_Curve], load: Load) -> Iterator[str]:
    ours, theirs = (each.cost_at(load.amount) for each in pair)
    if max(ours, theirs) < math.inf:
        yield (
            f"At the declared load, {pair[0].gpu} costs {per_hour(ours)} and {pair[1].gpu} "
            f"{per_hour(theirs)}, if both are available."
        )


def _swap_words(pair: Sequence[_Curve], leads: Sequence[_Lead], swaps: int, load: Load, end: float) -> str:
    searched = f"up to {load_words(Load(load.kind, end))} (the highest load checked)"
    if not leads:
        return f"They cost the same {searched}."
    if not swaps:
        is_always = leads == [_Lead(leads[0].gpu, 0.0, end)]
        return (
            f"{leads[0].gpu} is {'cheaper' if is_always else 'never more expensive'} at every load "
            f"{searched}."
        )
    times = {1: "once", 2: "twice"}.get(swaps, f"{swaps} times")
    if end < load.amount:
        return f"The cheaper GPU changes {times} {searched}, which is below the declared load."
    loser = max(reversed(pair), key=lambda each: each.cost_at(load.amount)).gpu
    below = [each for each in leads if each.gpu == loser and each.end < load.amount][-1:]
    above = [each for each in leads if each.gpu == loser and each.end >= load.amount][:1]
    nearest = " and ".join(_range_words(each, load.kind) for each in (*below, *above))
    return (
        f"The cheaper GPU changes {times} {searched}. Nearest to the declared load, {loser} is cheaper "
        f"{nearest}."
    )


def _range_words(lead: _Lead, kind: LoadKind) -> str:
    end = load_words(Load(kind, lead.end))
    if kind == "concurrency":
        return f"at {end}" if lead.start + 1 == lead.end else f"from {lead.start + 1:,.0f} to {end}"
    start = load_words(Load(kind, lead.start))
    if not lead.start:
        return f"up to {end}"
    return f"just around {end}" if start == end else f"from {start} to {end}"


def _scale_words(winner: _Curve, loser: _Curve) -> str:
    if loser.unit_cost == math.inf:
        return f"At scale only {winner.gpu} meets the SLO."
    less = 1 - winner.unit_cost / loser.unit_cost
    doubt = ", which is within the estimate's error" * (less < _WITHIN_ERROR)
    return f"At scale {winner.gpu} costs {f'{less:.0%}' if less >= 0.01 else 'under 1%'} less{doubt}."
