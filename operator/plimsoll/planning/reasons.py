"""Why the winner won, and why each loser lost."""

from plimsoll.api.status import Advice, Alternative
from plimsoll.messages.figures import (
    HOURS_PER_MONTH,
    TARGET_NAMES,
    counted,
    duration,
    gib,
    load_words,
    per_hour,
    split_words,
)
from plimsoll.planning.candidates import NEEDS_GROUPS, Candidate
from plimsoll.planning.choice import (
    COST_TIE,
    LATENCY_TIE,
    Decision,
    is_worth_moving,
    latency_seconds,
    tie_order,
)
from plimsoll.planning.search import why_not_allowed
from plimsoll.planning.sizing import whole_replicas
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.traffic import SLO, Load

_MAX_ALTERNATIVES = 64
_TIE_BREAKS = (
    "its GPUs are free now",
    "it keeps a higher precision",
    "it takes fewer GPUs a replica",
    "it has fewer pipeline stages",
    "its GPU has more memory",
    "its pool's name comes first",
)


def shape_words(candidate: Candidate, replicas: int | None = None) -> str:
    """`2 replicas of 4 × H100-SXM in pool h100`."""
    replicas = candidate.planned_replicas if replicas is None else replicas
    request, layout = candidate.request, candidate.layout
    details = [layout_words(candidate)] if layout.pipeline_parallel > 1 or layout.expert_parallel else []
    if len(request.weights) > 1 or len(request.kv_caches) > 1:
        details.append(f"{layout.weights} weights, {layout.kv_cache} KV")
    gpus = f"{candidate.gpus} × {candidate.gpu.name}" + f" ({', '.join(details)})" * bool(details)
    return f"{counted(replicas, 'replica')} of {gpus} in pool {candidate.pool.name}"


def layout_words(candidate: Candidate) -> str:
    """`TP 4`, `TP 8 × PP 2 on 2 nodes`."""
    layout = candidate.layout
    return split_words(layout.tensor_parallel, layout.pipeline_parallel, layout.expert_parallel, layout.nodes)


def load_asked(candidate: Candidate) -> str:
    """`5 requests/s within the SLO`."""
    demand = candidate.request.demand
    has_targets = demand.slo != SLO(percentile=demand.slo.percentile)
    return load_words(demand.load) + " within the SLO" * (has_targets and not candidate.sizing.missed)


def with_headroom(candidate: Candidate) -> str:
    """` with 15% headroom`, or nothing."""
    fraction = candidate.request.demand.headroom_fraction
    return f" with {fraction:.0%} headroom" if fraction else ""


def _price_words(candidate: Candidate, replicas: int | None = None) -> str:
    """`$2.10/h`, and beside it the price of the nodes that must be added."""
    price = (candidate.planned_replicas if replicas is None else replicas) * candidate.replica_cost
    if not candidate.idle_node_cost:
        return per_hour(price)
    nodes = counted(candidate.room.nodes_to_add, "new node")
    return f"{per_hour(price)} ({per_hour(price + candidate.idle_node_cost)} with {nodes} counted whole)"


def plan_reason(decision: Decision, chosen: Candidate) -> str:
    """The decision in one sentence."""
    placed = chosen.room.replicas
    why = _why_chosen(decision, chosen)
    if chosen.layout.nodes > 1 and not decision.kept and not decision.request.pipeline_parallel:
        why = f"no single node holds the model; {why}"
    return f"{shape_words(chosen, placed)} at {_price_words(chosen, placed)}: {why}."


def _why_chosen(decision: Decision, chosen: Candidate) -> str:
    request, load = decision.request, load_asked(chosen)
    if chosen.wanted_replicas and not chosen.room.replicas:
        return "kept while it waits for room"
    if decision.best is not chosen:
        return "kept because it is running, and a move would load the model again"
    if chosen.sizing.verdict:
        pin = "tensorParallel" if request.tensor_parallel else "pipelineParallel"
        return f"pinned by placement.{pin}, although {chosen.sizing.reason}"
    if chosen.share < 1 and chosen.load_share >= 1 and chosen.room.replicas >= chosen.sizing.needed_replicas:
        return f"all that there is room for, of the {counted(chosen.wanted_replicas, 'replica')} asked for"
    if chosen.share < 1:
        limit = "that the spec allows" if chosen.load_share < 1 else "that there is room for"
        return f"nothing {limit} carries {load}{with_headroom(chosen)}, and this comes closest"
    if request.replicas.external is not None or request.replicas.observed is not None:
        setter = "spec.replicas" if request.replicas.observed is None else "observed traffic"
        declared = f"{counted(chosen.planned_replicas, 'replica')} at {per_hour(chosen.list_cost)}"
        return f"{setter} sets the count, and the shape is the best for {load} ({declared})"
    limits = _limits(decision, chosen)
    if request.objective == "latency":
        return (
            f"{duration(latency_seconds(chosen))} end to end for {load}, the cheapest within 10% "
            f"of the fastest way ({duration(decision.fastest_seconds)}){limits}"
        )
    cheapest = min(decision.level, key=lambda each: each.cost)
    if round(cheapest.cost, 2) < round(chosen.cost, 2):
        return (
            f"within 3% of the cheapest way to carry {load} ({shape_words(cheapest)} "
            f"at {_price_words(cheapest)}){limits}, and preferred as {_tie_break(chosen, cheapest)}"
        )
    rivals = sorted((each for each in _working(decision) if each is not chosen), key=_cost_order)
    if runner_up := next((each for each in rivals if each.share >= 1), None):
        following = f"{shape_words(runner_up)} at {_price_words(runner_up)}"
        if round(runner_up.cost, 2) == round(chosen.cost, 2):
            following += f", and this wins as {_tie_break(chosen, runner_up)}"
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
        or any(why_not_allowed(request, pool) for pool in decision.view.pools)
        or chosen.planned_replicas > _needed(chosen)
        or any(each.load_share < 1 for each in working)
    )
    rivals = [each for each in working if each is not chosen]
    better = (each for each in rivals if request.objective == "latency" or each.list_cost < chosen.cost)
    is_crowded = any(map(_lacks_room, better)) or (bool(rivals) and all(map(_lacks_room, rivals)))
    limits = {
        "the spec's limits": is_limited,
        "the room there is": is_crowded,
        "what has failed before": any(each.sizing.verdict == "FailedBefore" for each in decision.candidates),
    }
    given = " and ".join(limit for limit, applies in limits.items() if applies)
    return f", given {given}" if given else ""


def _lacks_room(candidate: Candidate) -> bool:
    return candidate.room.replicas < candidate.wanted_replicas


def _needed(candidate: Candidate) -> int:
    return whole_replicas(candidate.sizing.needed_replicas)


def _cost_order(candidate: Candidate) -> tuple[float, int]:
    return candidate.cost, candidate.gpus


def _bulk(candidate: Candidate) -> float:
    """GPUs a replica, with a slice as its share of one."""
    return candidate.gpu.mig.price_share if candidate.gpu.mig else candidate.gpus


def alternatives(decision: Decision) -> list[Alternative]:
    """Every loser. Those that tell something come first, then barred pools, then the foregone."""
    losers = [each for each in decision.candidates if each is not decision.chosen]
    losers.sort(key=lambda each: (1, 0.0, -_bulk(each)) if each.sizing.verdict else (0, *_cost_order(each)))
    foregone = [each for each in losers if _is_foregone(decision, each)]
    telling = [each for each in losers if each not in foregone]
    barred = [
        Alternative(pool=pool.name, gpu=pool.gpu.name, verdict="NotAllowed", reason=reason)
        for pool in decision.view.pools
        if (reason := why_not_allowed(decision.request, pool))
    ]
    first = [*(_alternative(decision, each) for each in telling[:_MAX_ALTERNATIVES]), *barred]
    rest = foregone[: max(0, _MAX_ALTERNATIVES - len(first))]
    return [*first[:_MAX_ALTERNATIVES], *(_alternative(decision, each) for each in rest)]


def _is_foregone(decision: Decision, loser: Candidate) -> bool:
    """Whether a shape in its pool speaks for it: a smaller one is cheaper, or a nearer one fails too."""
    verdict, chosen = loser.sizing.verdict, decision.chosen
    peers = [each for each in decision.candidates if each.pool.name == loser.pool.name]
    if verdict in ("Illegal", NEEDS_GROUPS):
        return any(each.sizing.verdict == verdict and _bulk(each) < _bulk(loser) for each in peers)
    if verdict:
        return any(each.sizing.verdict == verdict and _bulk(each) > _bulk(loser) for each in peers)
    if chosen and loser.cost <= chosen.cost:
        return False
    return any(
        not each.sizing.verdict and _bulk(each) < _bulk(loser) and each.cost <= loser.cost for each in peers
    )


def _alternative(decision: Decision, loser: Candidate) -> Alternative:
    verdict, reason = verdict_of(decision, loser)
    works = loser.sizing.verdict is None
    return Alternative(
        pool=loser.pool.name,
        gpu=loser.gpu.name,
        tensor_parallel=loser.layout.tensor_parallel,
        pipeline_parallel=loser.layout.pipeline_parallel,
        expert_parallel=loser.sizing.replica.engine.expert_parallel,
        nodes_per_replica=loser.layout.nodes,
        weights=loser.layout.weights,
        kv_cache=loser.layout.kv_cache,
        replicas=loser.planned_replicas if works else None,
        cost_per_hour=round(loser.list_cost, 2) if works else None,
        latency_ms=round(latency_seconds(loser) * 1000, 1) if works else None,
        verdict=verdict,
        reason=reason,
    )


def verdict_of(decision: Decision, loser: Candidate) -> tuple[str, str]:
    """A loser's verdict, and the numbers behind it."""
    chosen = decision.chosen
    if loser.sizing.verdict:
        return loser.sizing.verdict, loser.sizing.reason
    by_cost = decision.request.objective == "cost"
    if chosen and by_cost and chosen.share >= 1 and loser.list_cost > chosen.cost * COST_TIE:
        return "CostsMore", _why_dearer(loser, chosen)
    if chosen is None or _lacks_room(loser):
        fitting = f"room for {loser.room.replicas} of {counted(loser.wanted_replicas, 'replica')}"
        return "NoRoom", f"{fitting}: {loser.room_query.shortage()}"
    if loser.share < 1:
        return "TooFewReplicas", f"{_why_so_many(loser)}, and the spec allows {loser.planned_replicas:,}"
    return _verdict_on_rival(decision, loser, chosen)


def _verdict_on_rival(decision: Decision, loser: Candidate, chosen: Candidate) -> tuple[str, str]:
    costs = f"{per_hour(loser.cost)} against {per_hour(chosen.cost)}"
    if decision.request.objective == "latency":
        latency = f"{duration(latency_seconds(loser))} end to end"
        if latency_seconds(loser) > decision.fastest_seconds * LATENCY_TIE:
            return (
                "Slower",
                f"{latency}, over 10% more than the fastest ({duration(decision.fastest_seconds)})",
            )
        costs += f" and {latency} against {duration(latency_seconds(chosen))}"
    if decision.best is not chosen and (loser in decision.level or loser.cost <= chosen.cost):
        return "NotWorthMoving", f"{costs}, but a running plan moves only when it must or is asked to"
    if loser not in decision.level:
        return "CostsMore", _why_dearer(loser, chosen)
    return "LostTie", f"{costs} is level within 3%, and the plan wins as {_tie_break(chosen, loser)}"


def _tie_break(winner: Candidate, loser: Candidate) -> str:
    orders = zip(_TIE_BREAKS, tie_order(winner), tie_order(loser), strict=True)
    return next((text for text, ours, theirs in orders if ours != theirs), "it is as good")


def _why_dearer(loser: Candidate, chosen: Candidate) -> str:
    reason = f"{per_hour(loser.cost)} against {per_hour(chosen.cost)}"
    if loser.idle_node_cost:
        return f"{reason}, with {counted(loser.room.nodes_to_add, 'new node')} counted whole"
    if loser.planned_replicas == _needed(loser) > 1 and (
        _bulk(loser) <= _bulk(chosen) or loser.planned_replicas > chosen.planned_replicas
    ):
        return f"{reason}: {_why_so_many(loser)}"
    return (
        f"{reason}, for {counted(loser.planned_replicas, 'replica')}"
        if loser.planned_replicas > 1
        else reason
    )


def _why_so_many(candidate: Candidate) -> str:
    replicas = counted(_needed(candidate), "replica")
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
    limit = limits.get(carried.limit, f"within the {TARGET_NAMES.get(carried.limit)} target")
    return f"a replica carries {load_words(Load(candidate.request.demand.load.kind, carried.load))} {limit}"


def advice(decision: Decision) -> list[Advice]:
    """What a replan would gain."""
    chosen, best = decision.chosen, decision.best
    if chosen is None or best is None or best is chosen:
        return []
    saving = (chosen.cost - best.cost) * HOURS_PER_MONTH
    how = "set the annotation plimsoll.dev/replan to a new value to move"
    if chosen.sizing.verdict or best.share > chosen.share:
        problem = chosen.sizing.reason or "the running shape cannot give all that is asked"
        return [Advice(reason="BetterPlan", message=f"{problem}; {shape_words(best)} would work: {how}")]
    if chosen.cost > best.cost * COST_TIE:
        message = f"{shape_words(best)} would save ${saving:,.0f} a month: {how}"
        return [Advice(reason="CheaperPlan", message=message, saving_per_month=round(saving, 2))]
    if is_worth_moving(chosen, best):
        message = f"{shape_words(best)} would answer in {duration(latency_seconds(best))}: {how}"
        return [Advice(reason="FasterPlan", message=message)]
    return []
