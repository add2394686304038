"""Why the winner won, why each loser lost, and what a replan would gain."""

from plimsoll.api.status import Advice, Alternative
from plimsoll.messages.figures import HOURS_PER_MONTH, counted, duration, per_hour
from plimsoll.messages.rejections import rejection_words
from plimsoll.messages.shapes import TIE_BREAKS, load_asked, shape_words, why_doubtful, with_margin
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import COST_TIE, Decision, is_safer, is_worth_moving, latency_seconds, tie_break
from plimsoll.planning.losers import barred_pools, telling_and_foregone, why_lost
from plimsoll.sizing.rejection import Verdict

_MAX_ALTERNATIVES = 64


def _price_words(candidate: Candidate, replicas: int | None = None) -> str:
    """`$2.10/h`, and beside it the price of the nodes that must be added."""
    price = (candidate.planned_replicas if replicas is None else replicas) * candidate.replica_cost
    if prepaid := min(price, candidate.prepaid_cost):
        return f"{per_hour(price)} ({'all' if prepaid >= price - 1e-9 else per_hour(prepaid)} of it prepaid)"
    if not candidate.idle_node_cost:
        return per_hour(price)
    nodes = counted(candidate.room.nodes_to_add, "new node")
    return f"{per_hour(price)} ({per_hour(price + candidate.idle_node_cost)} with {nodes} paid in full)"


def plan_reason(decision: Decision, chosen: Candidate) -> str:
    """The decision in one sentence, and a second for settings that were changed to make it fit."""
    placed = chosen.room.replicas
    why = _why_chosen(decision, chosen)
    if chosen.layout.nodes > 1 and not decision.kept and not decision.request.pipeline_parallel:
        why = f"no single node holds the model; {why}"
    return f"{shape_words(chosen, placed)} at {_price_words(chosen, placed)}: {why}.{_turned_words(chosen)}"


def _turned_words(chosen: Candidate) -> str:
    turned = [
        f"--{each.knob.replace('_', '-')} is {each.value:g} instead of {each.usual:g}"
        for each in chosen.turns
    ]
    return f" To make it fit, {' and '.join(turned)}." if turned else ""


def _count_setter(chosen: Candidate) -> str | None:
    """None for the declared traffic."""
    rule = chosen.request.replicas
    if chosen.sufficient_replicas > rule.unscheduled(chosen.sizing.needed_replicas, chosen.shape.whole_gpus):
        return "scaling.schedule"
    if rule.is_asleep:
        return "sleep"
    if rule.observed is not None:
        return "observed traffic"
    return None if rule.external is None else "spec.replicas"


def _why_chosen(decision: Decision, chosen: Candidate) -> str:
    request, load = decision.request, load_asked(chosen)
    if chosen.wanted_replicas and not chosen.room.replicas:
        return "kept while it waits for room"
    if decision.best is not chosen:
        return "kept because it is running, and a move would load the model again"
    if rejection := chosen.sizing.rejection:
        pin = "tensorParallel" if request.tensor_parallel else "pipelineParallel"
        return f"pinned by placement.{pin}, although {rejection_words(rejection)}"
    if chosen.share < 1 and chosen.load_share >= 1 and chosen.room.replicas >= chosen.sizing.needed_replicas:
        return f"all that there is room for, of the {counted(chosen.wanted_replicas, 'replica')} asked for"
    if chosen.share < 1:
        limit = "that the spec allows" if chosen.load_share < 1 else "that there is room for"
        return f"nothing {limit} carries {load}{with_margin(chosen)}, and this comes closest"
    if setter := _count_setter(chosen):
        declared = f"{counted(chosen.planned_replicas, 'replica')} at {per_hour(chosen.list_cost)}"
        return f"{setter} sets the replica count, and this layout is the best for {load} ({declared})"
    limits = _limits(decision, chosen)
    if not chosen.holds:
        return (
            f"no option is certain to carry {load}{limits}, and this is the cheapest of those most likely to"
        )
    if request.objective == "latency":
        return (
            f"{duration(latency_seconds(chosen))} end to end for {load}, the cheapest within 10% "
            f"of the fastest way ({duration(decision.fastest_seconds)}){limits}"
        )
    cheapest = min(decision.level, key=lambda each: each.cost)
    if round(cheapest.cost, 2) < round(chosen.cost, 2):
        preference = TIE_BREAKS[tie_break(chosen, cheapest)]
        return (
            f"within 3% of the cheapest way to carry {load} ({shape_words(cheapest)} at "
            f"{_price_words(cheapest)}){limits}, and preferred because {preference}"
        )
    rivals = sorted(
        (each for each in _working(decision) if each is not chosen), key=lambda each: (each.cost, each.gpus)
    )
    if runner_up := next((each for each in rivals if each.share >= 1 and each.holds), None):
        following = f"{shape_words(runner_up)} at {_price_words(runner_up)}"
        if round(runner_up.cost, 2) == round(chosen.cost, 2):
            following += f", but this wins because {TIE_BREAKS[tie_break(chosen, runner_up)]}"
        return f"the cheapest way to carry {load}{limits}; next is {following}"
    return f"the only way to carry {load}{limits}"


def _working(decision: Decision) -> list[Candidate]:
    return [each for each in decision.candidates if not each.sizing.verdict]


def _limits(decision: Decision, chosen: Candidate) -> str:
    """What "cheapest" and "fastest" are true within."""
    request, working = decision.request, _working(decision)
    is_limited = (
        request.tensor_parallel
        or request.pipeline_parallel
        or not request.allow_mig
        or barred_pools(decision)
        or chosen.planned_replicas > chosen.needed_replicas
        or any(each.load_share < 1 for each in working)
    )
    rivals = [each for each in working if each is not chosen]
    better = [each for each in rivals if request.objective == "latency" or each.least_cost < chosen.cost]
    is_crowded = any(each.lacks_room for each in better) or (
        rivals and all(each.lacks_room for each in rivals)
    )
    limits = {
        "the spec's limits": is_limited,
        "the GPUs available": is_crowded,
        "the estimate's error": chosen.holds and any(each.share >= 1 and not each.holds for each in better),
        "what has failed before": any(
            each.sizing.verdict is Verdict.FAILED_BEFORE for each in decision.candidates
        ),
    }
    given = " and ".join(limit for limit, applies in limits.items() if applies)
    return f", given {given}" if given else ""


def alternatives(decision: Decision) -> list[Alternative]:
    """Every loser. Those that tell something come first, then barred pools, then the foregone."""
    telling, foregone = telling_and_foregone(decision)
    barred = [
        Alternative(pool=pool.name, gpu=pool.gpu.name, verdict=why.verdict.value, reason=rejection_words(why))
        for pool, why in barred_pools(decision)
    ]
    first = [*(_alternative(decision, each) for each in telling[:_MAX_ALTERNATIVES]), *barred]
    rest = foregone[: max(0, _MAX_ALTERNATIVES - len(first))]
    return [*first[:_MAX_ALTERNATIVES], *(_alternative(decision, each) for each in rest)]


def _alternative(decision: Decision, loser: Candidate) -> Alternative:
    why = why_lost(decision, loser)
    works = loser.sizing.verdict is None
    return Alternative(
        pool=loser.pool.name,
        gpu=loser.gpu.name,
        **loser.layout.to_status(loser.sizing.replica.engine).model_dump(exclude={"mig_profile"}),
        replicas=loser.planned_replicas if works else None,
        cost_per_hour=round(loser.list_cost, 2) if works else None,
        latency_ms=round(latency_seconds(loser) * 1000, 1) if works else None,
        verdict=why.verdict.value,
        reason=rejection_words(why),
    )


def advice(decision: Decision) -> list[Advice]:
    """What a replan would gain."""
    chosen, best = decision.chosen, decision.best
    if chosen is None or best is None or best is chosen:
        return []
    saving = (chosen.cost - best.cost) * HOURS_PER_MONTH
    how = "set the annotation plimsoll.dev/replan to a new value to move"
    if (rejection := chosen.sizing.rejection) or best.share > chosen.share:
        problem = (
            rejection_words(rejection)
            if rejection
            else "the running layout cannot provide all that the spec asks for"
        )
        return [Advice(reason="BetterPlan", message=f"{problem}; {shape_words(best)} would work: {how}")]
    if is_safer(best, chosen):
        message = f"{why_doubtful(chosen)}; {shape_words(best)} is likelier to meet the SLO: {how}"
        return [Advice(reason="SaferPlan", message=message, saving_per_month=round(saving, 2))]
    if chosen.cost > best.cost * COST_TIE and saving >= 1:
        message = f"{shape_words(best)} would save ${saving:,.0f} a month: {how}"
        return [Advice(reason="CheaperPlan", message=message, saving_per_month=round(saving, 2))]
    if is_worth_moving(chosen, best):
        message = f"{shape_words(best)} would answer in {duration(latency_seconds(best))}: {how}"
        return [Advice(reason="FasterPlan", message=message)]
    return []
