"""The choice among candidates, and when a running shape is kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from plimsoll.cluster.view import ClusterView
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.request import PlanRequest, Running
from plimsoll.planning.search import find_candidates, running_candidate
from plimsoll.planning.split import Split
from plimsoll.sizing.rejection import Verdict

COST_TIE = 1.03
LATENCY_TIE = 1.10
_RISK_TIE = 1.03
_WORTH_MOVING = 1.10  # a move costs minutes of model loading


@dataclass(frozen=True, slots=True)
class Decision:
    """`chosen` is None when nothing works. `best` differs from it when a running shape is kept."""

    request: PlanRequest
    view: ClusterView
    candidates: Sequence[Candidate]
    chosen: Candidate | None
    best: Candidate | None
    kept: bool = False
    level: Sequence[Candidate] = ()  # those within the ties, of which `best` is the first
    fastest_seconds: float = math.inf  # the best latency, when that is the objective
    split: Split | None = None  # where the plan spans pools; `chosen` is then its largest group's shape

    def uses(self, candidate: Candidate) -> bool:
        """Whether the plan has replicas of that shape."""
        parts = self.split.parts if self.split else ()
        return candidate is self.chosen or any(
            each.candidate.shape.is_like(candidate.shape) for each in parts
        )


def decide(request: PlanRequest, view: ClusterView, running: Running | None = None) -> Decision:
    """The shape to run."""
    found = find_candidates(request, view)
    if running is None:
        return _choose(request, view, found)
    current = running_candidate(request, view, running)
    afresh = _choose(request, view, [current, *(each for each in found if not _is_same_shape(each, current))])
    return replace(afresh, chosen=current, kept=True) if _keeps(running, current, afresh.best) else afresh


def _is_same_shape(one: Candidate, other: Candidate) -> bool:
    return one.workload_id == other.workload_id or (one.layout, one.pool.name) == (
        other.layout,
        other.pool.name,
    )


def _choose(request: PlanRequest, view: ClusterView, found: Sequence[Candidate]) -> Decision:
    sound = [each for each in found if each.sizing.verdict is None]
    forced = [each for each in found if each.is_forced]
    slow = [each for each in forced if each.sizing.verdict is Verdict.MISSES_SLO]
    # A pin is forced only when it works nowhere: a full pool is no reason to miss the SLO on another.
    # Then one that is slow goes before one that may not start.
    contenders = _contenders(request, sound or slow or forced)
    if not contenders:
        return Decision(request, view, found, None, None)
    fastest = math.inf
    if request.objective == "latency":
        fastest = min(map(latency_seconds, contenders))
        contenders = [each for each in contenders if latency_seconds(each) <= fastest * LATENCY_TIE]
    cheapest = min(each.cost for each in contenders)
    level = sorted((each for each in contenders if each.cost <= cheapest * COST_TIE), key=_tie_order)
    return Decision(request, view, found, level[0], level[0], level=level, fastest_seconds=fastest)


def _contenders(request: PlanRequest, working: Sequence[Candidate]) -> list[Candidate]:
    """Of those that give all that is asked, those that hold or come nearest; else those that give most."""
    holding: list[Candidate] = []
    cheapest = math.inf
    for candidate in sorted(working, key=lambda each: each.least_cost):
        if request.objective == "cost" and candidate.least_cost > cheapest * COST_TIE:
            break
        if candidate.holds and candidate.share >= 1:
            holding.append(candidate)
            cheapest = min(cheapest, candidate.cost)
    if holding:
        return holding
    if whole := [each for each in working if each.share >= 1]:
        return likeliest(whole)
    most = max((each.share for each in working), default=0)
    return [each for each in working if each.share > 0 and each.share * COST_TIE >= most]


def fittest(found: Sequence[Candidate]) -> list[Candidate]:
    """Those that only their cost would tell apart, if all had room."""
    sound = [each for each in found if each.sizing.verdict is None]
    usable = sound or [each for each in found if each.is_forced]
    most = max((each.load_share for each in usable), default=0)
    whole = [each for each in usable if each.load_share * (1 if most >= 1 else COST_TIE) >= most]
    if most >= 1:
        whole = [each for each in whole if each.holds] or likeliest(whole)
    if whole and whole[0].request.objective == "latency":
        fastest = min(map(latency_seconds, whole))
        return [each for each in whole if latency_seconds(each) <= fastest * LATENCY_TIE]
    return whole


def likeliest(doubtful: Sequence[Candidate]) -> list[Candidate]:
    """Those nearest to holding. Were the cheapest taken, a looser SLO would often cost more."""
    least = min(map(_risk, doubtful), default=1.0)
    return [each for each in doubtful if _risk(each) <= least * _RISK_TIE]


def _risk(candidate: Candidate) -> float:
    return candidate.sizing.slow_times_over_target(candidate.request.demand.slo)


def is_safer(one: Candidate, other: Candidate) -> bool:
    """Whether `one` is likelier to meet the SLO, where `other` may not."""
    return not other.holds and (one.holds or _risk(one) * _RISK_TIE < _risk(other))


def latency_seconds(candidate: Candidate) -> float:
    """End to end, at the SLO's percentile."""
    return candidate.prediction.latency_seconds if candidate.prediction else math.inf


class TieBreak(Enum):
    """What decides among candidates that are level, in the order of `_tie_order`."""

    FREE_NOW = auto()
    HIGHER_PRECISION = auto()
    ONE_ENGINE = auto()
    FEWER_GPUS = auto()
    FEWER_STAGES = auto()
    MORE_MEMORY = auto()
    POOL_NAME = auto()


def tie_break(winner: Candidate, loser: Candidate) -> TieBreak | None:
    """The first that tells them apart."""
    orders = zip(TieBreak, _tie_order(winner), _tie_order(loser), strict=True)
    return next((each for each, ours, theirs in orders if ours != theirs), None)


def _tie_order(candidate: Candidate) -> tuple[bool, int, bool, int, int, int, str]:
    request, layout = candidate.request, candidate.layout
    return (
        candidate.room.present < candidate.room.replicas,
        2 * request.weights.index(layout.weights) + request.kv_caches.index(layout.kv_cache),
        layout.data_parallel > 1,
        candidate.gpus,
        layout.pipeline_parallel,
        -candidate.gpu.memory_bytes,
        candidate.pool.name,
    )


def _keeps(running: Running, current: Candidate, best: Candidate | None) -> bool:
    if running.state == "held" or best is current:
        return True
    if best is None:
        runs = current.sizing.verdict in (None, Verdict.FAILED_BEFORE) or current.is_forced
        return runs or running.state == "troubled"
    if current.sizing.verdict and not (current.is_forced and best.is_forced):
        return False
    if current.share < 1 and (best.share >= 1 or best.share > current.share * _WORTH_MOVING):
        return False
    return running.state != "edited" or not is_worth_moving(current, best)


def is_worth_moving(current: Candidate, best: Candidate) -> bool:
    """Whether `best` is more than 10% cheaper or, when that is the objective, faster."""
    if best.share < current.share or is_safer(current, best):
        return False
    if (
        current.request.objective == "latency"
        and latency_seconds(current) > latency_seconds(best) * LATENCY_TIE
    ):
        return True
    return current.cost > best.cost * _WORTH_MOVING
