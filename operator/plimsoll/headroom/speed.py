"""What one window of live traffic says of the engine's speed, against the estimate."""

import math
from collections.abc import Callable, Collection
from functools import lru_cache
from statistics import median_low

from plimsoll.errors import PlimsollError
from plimsoll.headroom.activity import Activity, activity, total
from plimsoll.headroom.estimate import observed_load, observed_mix
from plimsoll.headroom.fleet import ServedDeployment
from plimsoll.headroom.overload import NOTABLE_SHARE, overload, preempting
from plimsoll.headroom.readings import Readings
from plimsoll.headroom.report import Lesson, Missing, Speed
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.serving import Prediction, predict
from plimsoll.sizing.traffic import Load, Mix

MOST_FACTOR = 3.0  # further from the estimate than this, either way, is a fault and not a speed
_STEP = 1.05  # predictions are made on a grid of loads, so that they can be remembered
_LEAST_USE = 0.2  # of capacity. A nearly idle engine's times say little of a busy one's
_WARM_UP_WINDOWS = 2
_LEAST_FINISHED_SHARE = 0.75  # any less, and clients are giving up
_FLOOD = 1.1


def lesson(deployment: ServedDeployment, readings: Readings, unwell: Collection[str]) -> Lesson | None:
    """From the pods of the planned shape. `unwell` names those that have a faulty GPU."""
    replica, kind = deployment.planned, deployment.load.kind
    pods = [
        (pod, seen, samples[-1].at_seconds - samples[0].at_seconds)
        for pod in deployment.pods
        if pod.ready and pod.replica == replica
        if not isinstance(samples := readings.engines.get(pod.uid, ()), Missing) and len(samples) > 1
        if (seen := activity(samples))
    ]
    if replica is None or not pods:
        return None
    together = total([seen for _, seen, _ in pods])
    mix = observed_mix(deployment.mix, together, replica.engine.max_context)
    try:
        edge = capacity(replica, mix, deployment.slo, kind)
        fits = edge.load / (deployment.expected_slowdown(replica) if kind == "rate" else 1)
        ttft_seconds = edge.prediction.ttft_mean_seconds
        is_full = {
            pod.uid: overload(seen, deployment.slo, ttft_seconds).queueing or preempting(seen)
            for pod, seen, _ in pods
        }
        allowed = _FLOOD * max(deployment.load.amount, len(pods) * max(fits, edge.load))
        if any(is_full.values()) and observed_load(together, kind) > allowed:
            return Lesson(is_overloaded=True, is_flooded=True)
        speeds = [
            (speed, seen.rates.get("finished", 0) * seconds)
            for pod, seen, seconds in pods
            if not any(member.name in unwell for member in pod.members)
            and observed_load(seen, kind) >= _LEAST_USE * fits
            and _is_settled(seen, seconds)
            and (speed := _speed(replica, mix, seen, is_open=kind == "rate" and not is_full[pod.uid]))
        ]
    except PlimsollError:
        return None  # the report gives the cause, as NoCapacityEstimate
    if not speeds:
        return Lesson(is_overloaded=any(is_full.values()))
    # The lower median, so that of two pods the one on a slow GPU is never the teacher.
    time = median_low(speed.time for speed, _ in speeds)
    ttfts = [speed.ttft for speed, _ in speeds if speed.ttft]
    speed = Speed(time, median_low(ttfts) if ttfts and not any(is_full.values()) else None)
    return Lesson(speed, sum(requests for _, requests in speeds), any(is_full.values()))


def _is_settled(seen: Activity, seconds: float) -> bool:
    """Whether it is past its first, slow requests, and finishes those that it starts."""
    finished = seen.rates.get("finished", 0.0)
    return (
        seen.lifetime.get("finished", 0) >= (1 + _WARM_UP_WINDOWS) * finished * seconds
        and finished >= _LEAST_FINISHED_SHARE * seen.admitted_per_second > 0
        and seen.per_request("rejected") <= NOTABLE_SHARE
    )


def _speed(replica: Replica, mix: Mix, seen: Activity, *, is_open: bool) -> Speed | None:
    """An engine that is twice as slow holds the batch that a normal one would at twice the rate."""
    has_steps = any(each.output_tokens > 1 for each in mix)
    timed, first = seen.latencies.get("tpot" if has_steps else "e2e"), seen.latencies.get("ttft")
    if timed is None or not timed.mean:
        return None

    def seconds(predicted: Prediction) -> float:
        return predicted.tpot_mean_seconds if has_steps else predicted.latency_mean_seconds

    rate = seen.admitted_per_second
    if is_open:
        load = _solved(
            lambda amount: amount * seconds(_predicted(replica, mix, Load("rate", amount))),
            rate * timed.mean,
            near=rate,
        )
        time, predicted = load / rate, _predicted(replica, mix, Load("rate", _on_grid(load)))
        if predicted.saturated:
            return _speed(replica, mix, seen, is_open=False)
    else:
        decoding = seen.rates.get("output_tokens", 0.0) * timed.mean if has_steps else 0.0
        batch = round(_on_grid(max(1.0, decoding, min(seen.in_flight, replica.most_running))))
        predicted = _predicted(replica, mix, Load("concurrency", batch))
        # With no steps to time, a queue is in every latency, and only the rate shows the speed.
        time = timed.mean / seconds(predicted) if has_steps else predicted.requests_per_second / rate
    if not 1 / MOST_FACTOR < time < MOST_FACTOR:
        return None
    ttft = first.mean / predicted.ttft_mean_seconds if has_steps and first and first.mean else None
    return Speed(time, ttft and min(max(ttft, 1 / MOST_FACTOR), MOST_FACTOR))


def _solved(rising: Callable[[float], float], value: float, near: float) -> float:
    """Where `rising` takes this value, looking no further from `near` than a speed can be."""
    middle, reach = round(math.log(near, _STEP)), math.ceil(math.log(MOST_FACTOR, _STEP)) + 1
    low, high = middle - reach, middle + reach
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if rising(_STEP**middle) <= value else (low, middle)
    below, above = rising(_STEP**low), rising(_STEP**high)
    return float(_STEP ** (low + (min(1, max(0, (value - below) / (above - below))) if above > below else 0)))


def _on_grid(amount: float) -> float:
    return _STEP ** round(math.log(amount, _STEP))


@lru_cache(maxsize=8192)
def _predicted(replica: Replica, mix: Mix, load: Load) -> Prediction:
    return predict(replica, mix, load)
