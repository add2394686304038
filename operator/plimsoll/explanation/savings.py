"""Edits to a spec that make its plan cheaper. Each is found by planning again."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from plimsoll.api.deployment import ModelSpec
from plimsoll.api.names import REPLAN_ANNOTATION
from plimsoll.explanation.model import Edit, Saving, SavingKind, Savings
from plimsoll.explanation.priced import Priced, afresh
from plimsoll.messages.figures import HOURS_PER_MONTH, dollars, duration
from plimsoll.messages.refusal import edit_words
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import decide, is_safer, latency_seconds
from plimsoll.planning.relaxations import (
    Relaxation,
    cache_aware,
    fp8_kv_cache,
    fp8_weights,
    shorter_contexts,
    with_targets,
)
from plimsoll.planning.request import PlanRequest, Running
from plimsoll.sizing.architecture.model import ModelShape, with_task, with_weight_dtype
from plimsoll.sizing.prefix_cache import ROUTERS, hit_rate
from plimsoll.sizing.trust import extrapolations

# The known checkpoints whose names say that they may be of this model.
Checkpoints = Callable[[str], Mapping[str, ModelShape]]

_FOUR_BIT = ("int4", "mxfp4", "nvfp4")
_LEAST_SAVING_PER_HOUR = 1 / HOURS_PER_MONTH
_ROUND_MILLISECONDS = sorted(
    {tenths * 10**power // 10 for power in range(9) for tenths in (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)}
)
_ROUTERS_PER_HOUR = ROUTERS * 0.05  # assumed: a core and its memory for each
_LOOSEST = 10  # times the target
_NOTICEABLY_SLOWER = 1.05
_EVALUATE = "evaluate it on your own tasks first."
_IN_SEVERAL_POOLS = f"Running replicas keep their layouts, so it may take a replan ({REPLAN_ANNOTATION})."
_TITLES_AND_CATCHES: dict[SavingKind, tuple[str, str]] = {
    "fp8Weights": ("FP8 weights", f"Quality may drop: {_EVALUATE}"),
    "fp8KVCache": ("An FP8 KV cache", f"Quality may drop, most in long contexts: {_EVALUATE}"),
    "fp8Both": ("FP8 weights and KV cache", f"Quality may drop, more than with either alone: {_EVALUATE}"),
    "fourBit": ("A 4-bit checkpoint", f"Quality drops more than with FP8: {_EVALUATE}"),
    "shorterContext": ("A shorter context", "The declared requests fit, but vLLM rejects longer ones."),
    "looserSLO": ("A looser SLO", "Users may wait longer."),
    "cacheAware": ("Cache-aware routing", "Requests pass through a router."),
}


@dataclass(frozen=True, slots=True)
class _Search:
    """`bar` is the cheaper of the plan and one made afresh, so that no edit takes a replan's credit."""

    plan: Priced
    bar: Priced

    def cheaper(self, edit: Relaxation) -> Priced | None:
        found = _afresh(self.plan, edit.request)
        is_riskier = found and any(is_safer(self.plan.weakest, each) for each in found.shapes)
        return found if found and _saves(self.bar, found) and not is_riskier else None

    def mildest(self, edits: Sequence[Relaxation]) -> int | None:
        """The index of the first that saves, of edits that each go further than the one before."""
        if not edits or not self.cheaper(edits[-1]):
            return None
        return bisect_left(edits, True, hi=len(edits) - 1, key=lambda each: bool(self.cheaper(each)))


def _afresh(plan: Priced, request: PlanRequest) -> Priced | None:
    view = plan.weakest.view
    return afresh(request, view, may_split=bool(plan.split) or any(each.reserved_gpus for each in view.pools))


def _saving(before: Priced, after: Priced) -> float:
    """For an hour. Reserved GPUs that come free are still paid for, so then only the bill counts."""
    if before.is_on_reserved_nodes or after.is_on_reserved_nodes:
        return before.cost - after.cost - _added_routers(before, after)
    return before.list_cost - after.list_cost - _added_routers(before, after)


def _added_routers(before: Priced, after: Priced) -> float:
    was_routed, is_routed = (each.weakest.request.demand.is_routed for each in (before, after))
    return _ROUTERS_PER_HOUR * (is_routed and not was_routed)


def _saves(before: Priced, after: Priced) -> bool:
    """Freeing GPUs on a node that must be added anyway saves nothing."""
    return min(_saving(before, after), before.cost - after.cost) >= _LEAST_SAVING_PER_HOUR


def savings_of(plan: Priced, model: ModelSpec, checkpoints: Checkpoints, *, is_running: bool) -> Savings:
    """`plan` must be sound. An edit that changes nothing, such as FP8 where it is in use, is not tried."""
    if plan.is_on_reserved_nodes and plan.cost < _LEAST_SAVING_PER_HOUR:
        prepaid = "It runs on reserved GPUs, which are paid for whether it uses them or not."
        return Savings(offers=[], no_saving=[], notes=[prepaid])
    replanned = _afresh(plan, plan.weakest.request)
    search = _Search(plan, replanned if replanned and _saves(plan, replanned) else plan)
    offers: dict[SavingKind, Saving] = {}
    no_saving = []
    for kind, edit in _edits(search, model, checkpoints):
        found, title = search.cheaper(edit), _TITLES_AND_CATCHES[kind][0]
        singles = [each.saves_per_month for each in offers.values()] if kind == "fp8Both" else []
        if found is None:
            no_saving.append(title if title.startswith("FP8") else title[0].lower() + title[1:])
        elif singles and _saving(plan, found) * HOURS_PER_MONTH < max(singles) + 1:
            no_saving.append(f"{title} together, against one alone")
        else:
            offers[kind] = _offer(kind, edit, plan, found, is_running=is_running)
    return Savings(
        offers=sorted(offers.values(), key=lambda each: -each.saves_per_month),
        no_saving=no_saving,
        notes=list(_notes(search)) if offers else [],
    )


def _edits(search: _Search, model: ModelSpec, known: Checkpoints) -> Iterator[tuple[SavingKind, Relaxation]]:
    request = search.plan.weakest.request
    if weights := fp8_weights(request):
        yield "fp8Weights", weights
    if kv_cache := fp8_kv_cache(request):
        yield "fp8KVCache", kv_cache
    if weights and (both := fp8_kv_cache(weights.request)):
        yield "fp8Both", Relaxation({**weights.edits, **both.edits}, both.request)
    if request.demand.model.weight_dtype not in _FOUR_BIT:
        yield "fourBit", _four_bit(request, model, known)
    if contexts := list(shorter_contexts(request)):
        yield "shorterContext", contexts[search.mildest(contexts) or 0]
    if looser := _looser_slo(search):
        yield "looserSLO", looser
    if routed := cache_aware(request):
        yield "cacheAware", routed


def _four_bit(request: PlanRequest, model: ModelSpec, known: Checkpoints) -> Relaxation:
    """A checkpoint is named only where changing model.id is all that it takes."""
    ours = request.demand.model

    def using(shape: ModelShape) -> PlanRequest:
        demand = replace(request.demand, model=shape, corrections=())  # profiles belong to a model's id
        return replace(request, demand=demand, weights=(shape.weight_dtype,))

    is_plain = model.revision == "main" and not (model.config_from or model.source or model.weight_bytes)
    for name, shape in known(model.id).items() if is_plain and not model.kv_bytes_per_token else ():
        if shape.weight_dtype in _FOUR_BIT and _architecture(shape) == _architecture(ours):
            return Relaxation({"model.id": name}, using(with_task(shape, ours.task)))
    return Relaxation({}, using(with_weight_dtype(ours, "int4")))


def _architecture(shape: ModelShape) -> tuple[object, ...]:
    return shape.family, shape.layers, shape.hidden_size, shape.vocab_size, shape.max_context, shape.kv_dtype


def _looser_slo(search: _Search) -> Relaxation | None:
    """The one target that must give least or, where no one alone will do, all of them."""
    request = search.plan.weakest.request
    slo = request.demand.slo
    targets = {"ttft": slo.ttft_seconds, "tpot": slo.tpot_seconds, "latency": slo.latency_seconds}
    now = {field: round(seconds * 1000, 6) for field, seconds in targets.items() if seconds}
    ladders = {
        field: ladder
        for field, ms in now.items()
        if (ladder := [each for each in _ROUND_MILLISECONDS if ms < each <= ms * _LOOSEST])
    }
    if not ladders:
        return None
    together = [
        with_targets(request, dict(zip(ladders, rung, strict=True)))
        for rung in zip(*ladders.values(), strict=False)
    ]
    if not search.cheaper(together[-1]):
        return together[-1]
    alone = []
    for field, ladder in ladders.items():
        edits = [with_targets(request, {field: ms}) for ms in ladder]
        if (index := search.mildest(edits)) is not None:
            alone.append((ladder[index] / now[field], edits[index]))
    return min(alone, key=lambda each: each[0])[1] if alone else together[search.mildest(together) or 0]


def _offer(kind: SavingKind, edit: Relaxation, plan: Priced, found: Priced, *, is_running: bool) -> Saving:
    title, catch = _TITLES_AND_CATCHES[kind]
    catches = [catch, *_side_effects(plan, found)]
    if is_running:
        catches.append(
            _IN_SEVERAL_POOLS
            if plan.split or found.split
            else _what_happens(edit, plan.weakest, found.weakest)
        )
    unnamed = "point spec.model at an AWQ or GPTQ checkpoint; sized here as the same model in int4"
    return Saving(
        kind=kind,
        title=title,
        edits=[Edit(path=path, value=value) for path, value in edit.edits.items() if value is not None],
        action=f"set {edit_words(edit.edits)}" if edit.edits else unnamed,
        shape=found.words,
        cost_per_hour=round(found.list_cost, 4),
        saves_per_month=round(_saving(plan, found) * HOURS_PER_MONTH, 2),
        catch=" ".join(catches),
    )


def _side_effects(now: Priced, then: Priced) -> Iterator[str]:
    plan, found = now.weakest, then.weakest
    demand = found.request.demand
    if demand.model != plan.request.demand.model:
        yield "Keep the name that clients ask for in model.servedNames."
    before, after = latency_seconds(plan), latency_seconds(found)
    if after > before * _NOTICEABLY_SLOWER:
        yield f"P{demand.slo.percentile} latency goes from {duration(before)} to {duration(after)}."
    if routers := _added_routers(now, then):
        were, are = (hit_rate(each.sizing.replica, each.planned_demand.mix) for each in (plan, found))
        yield f"Prefix hits go from {were:.0%} to {are:.0%} of prompt tokens."
        yield f"The saving is net of about {dollars(routers * HOURS_PER_MONTH)} a month for the router."
    if abs(now.cost - then.cost - routers - _saving(now, then)) >= _LEAST_SAVING_PER_HOUR:
        whole = dollars((now.cost - then.cost - routers) * HOURS_PER_MONTH)
        yield f"With new nodes paid in full, it saves {whole} a month."
    is_measured = [each.request.demand.correction(each.sizing.replica).profile for each in (plan, found)]
    if is_measured[0] and not is_measured[1]:
        yield "No profile measures the new layout, so its cost is an estimate."
    if extrapolations(found.sizing.replica, demand.mix):
        yield "Its speed is extrapolated from the measured runs."


def _what_happens(edit: Relaxation, plan: Candidate, found: Candidate) -> str:
    """The operator keeps a running shape that an edit leaves within 10% of the cheapest."""
    running = Running(plan.workload_id, plan.pool, plan.layout, "edited")
    is_same_shape = (found.pool.name, found.layout) == (plan.pool.name, plan.layout)
    is_rerouted = edit.request.demand.is_routed != plan.request.demand.is_routed
    if not is_same_shape and (is_rerouted or decide(edit.request, plan.view, running).kept):
        return f"The pods move only after a replan (the {REPLAN_ANNOTATION} annotation), which replaces them."
    if is_same_shape and found.sizing.replica == plan.sizing.replica and not is_rerouted:
        return "No pod restarts: there are just fewer."
    return "The edit replaces the running pods."


def _notes(search: _Search) -> Iterator[str]:
    plan = search.plan
    if search.bar is not plan:
        alone = dollars(_saving(plan, search.bar) * HOURS_PER_MONTH)
        yield f"Each saving includes the {alone} a month that a replan alone would save."
    if plan.is_on_reserved_nodes:
        yield "Savings count only what leaves the bill: reserved GPUs are still paid for when idle."
    if (rule := plan.weakest.request.replicas).external is not None or rule.observed is not None:
        yield "The replica count follows an autoscaler, so the bill will differ from these figures."
    elif rule.scheduled:
        yield "The replica count follows scaling.schedule too, so the bill will differ from these figures."
