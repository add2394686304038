"""The load that a plan counts on from each replica, given that the engine may be slower than estimated."""

from typing import NamedTuple

from plimsoll.planning.correction import Correction
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.capacity import Capacity
from plimsoll.sizing.speed.serving import Prediction
from plimsoll.sizing.traffic import SLO, TARGETS, LoadKind, Mix

# Near an idle replica's time, more replicas buy almost no speed. So doubt at most doubles them.
_LEAST_SHARE = 0.5


class Margin(NamedTuple):
    """One replica's capacity by the estimate and at the slow end of its range, and what a plan counts on."""

    expected: Capacity
    if_slow: Capacity
    counted_load: float
    is_for_error: bool  # the estimate's error takes more off the capacity than the headroom does


def margin_of(
    correction: Correction, replica: Replica, mix: Mix, slo: SLO, kind: LoadKind, headroom_fraction: float
) -> Margin:
    """Headroom also covers a slow engine, so the larger of the two allowances is taken and not their sum."""
    expected, slow = correction.capacity(replica, mix, slo, kind), correction.error(replica, mix, kind).slow
    if_slow = _unbound_by_targets(expected, Correction().scaled(slow), slo, kind)
    if_slow = if_slow or correction.scaled(slow).capacity(replica, mix, slo, kind)
    with_headroom = expected.load * (1 - headroom_fraction)
    for_error = max(if_slow.load, expected.load * _LEAST_SHARE)
    return Margin(expected, if_slow, min(with_headroom, for_error), for_error < with_headroom)


def _unbound_by_targets(expected: Capacity, slower: Correction, slo: SLO, kind: LoadKind) -> Capacity | None:
    """Where no target binds a slow engine either, it needs no search of its own."""
    if expected.limit in TARGETS and expected.load > 0:
        return None
    found = slower.stretched_capacity(expected, kind)
    return None if missed_targets(found.prediction, slo) and expected.load > 0 else found


def times_and_targets(prediction: Prediction, slo: SLO) -> dict[str, tuple[float, float]]:
    """The seconds reached and allowed, for each field of `slo` that is set."""
    times = {
        "ttft": (prediction.ttft_seconds, slo.ttft_seconds),
        "tpot": (prediction.tpot_seconds, slo.tpot_seconds),
        "latency": (prediction.latency_seconds, slo.latency_seconds),
    }
    return {field: (reached, target) for field, (reached, target) in times.items() if target is not None}


def missed_targets(prediction: Prediction, slo: SLO) -> dict[str, tuple[float, float]]:
    """Those of `times_and_targets` that take too long."""
    return {
        field: times for field, times in times_and_targets(prediction, slo).items() if times[0] > times[1]
    }


def times_over_target(prediction: Prediction, slo: SLO) -> float:
    """Of the target that it misses most; 1 if it meets them all."""
    return max(
        (reached / target for reached, target in missed_targets(prediction, slo).values()), default=1.0
    )
