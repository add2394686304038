"""Why each candidate lost, and which of them tell something."""

from plimsoll.cluster.pools import Pool
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import COST_TIE, LATENCY_TIE, Decision, is_safer, latency_seconds, tie_break
from plimsoll.planning.search import why_not_allowed
from plimsoll.sizing.rejection import (
    CostsMore,
    LostTie,
    MayMissSLO,
    NoRoom,
    NotWorthMoving,
    Rejection,
    Slower,
    TooFewReplicas,
    Verdict,
)


def why_lost(decision: Decision, loser: Candidate) -> Rejection:
    """Its own fault if it has one; otherwise how the plan beats it."""
    chosen = decision.chosen
    if loser.sizing.rejection:
        return loser.sizing.rejection
    if decision.split and not loser.lacks_room and loser.share >= 1:
        costs = {"cost": loser.cost, "plan_cost": decision.split.cost}
        if loser.cost < decision.split.cost:
            return Rejection(NotWorthMoving.ON_COST, **costs)
        return Rejection(CostsMore.SEVERAL_REPLICAS, replicas=loser.planned_replicas, **costs)
    by_cost = not decision.split and decision.request.objective == "cost"
    if chosen and by_cost and chosen.share >= 1 and loser.least_cost > chosen.cost * COST_TIE:
        return _why_dearer(loser, chosen)
    if chosen is None or loser.lacks_room:
        placed, shortage = loser.room.replicas, loser.shortage()
        return Rejection(NoRoom.FOR_REPLICAS, placed=placed, wanted=loser.wanted_replicas, shortage=shortage)
    if loser.share < 1:
        return Rejection(TooFewReplicas.BOUNDED, candidate=loser)
    if is_safer(decision.best or chosen, loser):
        return Rejection(MayMissSLO.IF_SLOW, candidate=loser)
    return _why_beaten(decision, loser, chosen)


def _why_beaten(decision: Decision, loser: Candidate, chosen: Candidate) -> Rejection:
    figures = {"cost": loser.cost, "plan_cost": chosen.cost}
    if by_latency := decision.request.objective == "latency":
        seconds, fastest = latency_seconds(loser), decision.fastest_seconds
        if seconds > fastest * LATENCY_TIE:
            return Rejection(Slower.THAN_FASTEST, seconds=seconds, fastest_seconds=fastest)
        figures |= {"seconds": seconds, "plan_seconds": latency_seconds(chosen)}
    if decision.best is not chosen and (loser in decision.level or loser.cost <= chosen.cost):
        return Rejection(
            NotWorthMoving.ON_COST_AND_LATENCY if by_latency else NotWorthMoving.ON_COST, **figures
        )
    if loser not in decision.level:
        return _why_dearer(loser, chosen)
    tie = LostTie.ON_COST_AND_LATENCY if by_latency else LostTie.ON_COST
    return Rejection(tie, tie_break=tie_break(chosen, loser), **figures)


def _why_dearer(loser: Candidate, chosen: Candidate) -> Rejection:
    costs, replicas = {"cost": loser.cost, "plan_cost": chosen.cost}, loser.planned_replicas
    if round(loser.cost, 2) == round(chosen.cost, 2) == 0:
        gpus, plan_gpus = (each.planned_replicas * _whole_gpus(each) for each in (loser, chosen))
        return Rejection(CostsMore.MORE_FREE_GPUS, gpus=gpus, plan_gpus=plan_gpus)
    if loser.idle_node_cost:
        return Rejection(CostsMore.IDLE_NEW_NODES, nodes=loser.room.nodes_to_add, **costs)
    if replicas == loser.needed_replicas > 1 and (
        _whole_gpus(loser) <= _whole_gpus(chosen) or replicas > chosen.planned_replicas
    ):
        return Rejection(CostsMore.CARRIES_LESS, candidate=loser, **costs)
    if replicas > 1:
        return Rejection(CostsMore.SEVERAL_REPLICAS, replicas=replicas, **costs)
    return Rejection(CostsMore.ONE_REPLICA, **costs)


def barred_pools(decision: Decision) -> list[tuple[Pool, Rejection]]:
    """Those in which nothing was sized."""
    return [(pool, why) for pool in decision.view.pools if (why := why_not_allowed(decision.request, pool))]


def telling_and_foregone(decision: Decision) -> tuple[list[Candidate], list[Candidate]]:
    """The losers in two lists: in each, those that work from the cheapest up, then the largest that fail."""

    def order(each: Candidate) -> tuple[bool, float, float]:
        return (True, 0, -_whole_gpus(each)) if each.sizing.rejection else (False, each.cost, each.gpus)

    losers = sorted((each for each in decision.candidates if not decision.uses(each)), key=order)
    foregone = [each for each in losers if _is_foregone(decision, each)]
    return [each for each in losers if each not in foregone], foregone


def _is_foregone(decision: Decision, loser: Candidate) -> bool:
    """Whether a shape in its pool speaks for it: a smaller one is cheaper, or a nearer one fails too."""
    verdict, chosen, gpus = loser.sizing.verdict, decision.chosen, _whole_gpus(loser)
    peers = (
        each
        for each in decision.candidates
        if each.pool.name == loser.pool.name and each.sizing.verdict is verdict
    )
    if verdict in (Verdict.ILLEGAL, Verdict.NEEDS_LEADER_WORKER_SET):
        return any(_whole_gpus(each) < gpus for each in peers)
    if verdict:
        return any(_whole_gpus(each) > gpus for each in peers)
    if chosen and loser.cost <= chosen.cost:
        return False
    return any(
        _whole_gpus(each) < gpus and each.cost <= loser.cost and each.holds >= loser.holds for each in peers
    )


def _whole_gpus(candidate: Candidate) -> float:
    return candidate.sizing.replica.whole_gpus
