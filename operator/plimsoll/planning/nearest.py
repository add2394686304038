"""When nothing works: the candidate that comes nearest. A refusal and an explanation both name this one."""

from collections.abc import Iterable

from plimsoll.cluster.supply import has_only_slices
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import Decision
from plimsoll.planning.margin import times_over_target
from plimsoll.sizing.rejection import Verdict

_NEAREST_FIRST = (
    None,  # lacks only room
    Verdict.NEEDS_LEADER_WORKER_SET,
    Verdict.FAILED_BEFORE,
    Verdict.MISSES_SLO,
    Verdict.DOES_NOT_FIT,
    Verdict.ILLEGAL,
    Verdict.NOT_ALLOWED,
)


def nearest_miss(candidates: Iterable[Candidate]) -> Candidate | None:
    """By verdict; then the cheapest that works, the least slow, or the one with most memory."""
    return min(
        candidates, key=lambda each: (_NEAREST_FIRST.index(each.sizing.verdict), *_gap(each)), default=None
    )


def _gap(candidate: Candidate) -> tuple[float, ...]:
    """Comparable among candidates of one verdict."""
    match candidate.sizing.verdict:
        case None:
            return lacks_whole_gpus(candidate), not candidate.holds, candidate.list_cost
        case Verdict.NEEDS_LEADER_WORKER_SET:
            return (candidate.list_cost,)
        case Verdict.MISSES_SLO:
            return _times_over_target(candidate), -candidate.gpus * candidate.gpu.bandwidth_bytes_per_second
        case Verdict.ILLEGAL:
            return (candidate.gpus,)
        case _:
            return (-candidate.memory_bytes,)


def _times_over_target(candidate: Candidate) -> float:
    """Of the target that it misses most; 1 for all that meet them when idle."""
    missed = candidate.sizing.missed
    return times_over_target(missed.prediction, candidate.request.demand.slo) if missed else 1.0


def lacks_whole_gpus(candidate: Candidate) -> bool:
    """Whether it wants whole GPUs of a pool that has only slices, so that no wait brings it room."""
    return not candidate.layout.slice and has_only_slices(candidate.view.ledger, candidate.pool)


def largest_slice_instead(decision: Decision, nearest: Candidate) -> Candidate | None:
    """The owner of a partitioned pool asks why no slice would do, not why there is no whole GPU."""
    if nearest.sizing.rejection or not lacks_whole_gpus(nearest):
        return None
    slices = (each for each in decision.candidates if each.layout.slice and each.pool is nearest.pool)
    largest = max(slices, key=lambda each: (each.memory_bytes, each.replica_cost), default=None)
    return largest if largest and largest.sizing.rejection else None
