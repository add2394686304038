"""The most that one replica can carry within an SLO.

Both searches bisect a range that does not depend on the SLO, so a looser SLO can never give less.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.percentiles import Spread
from plimsoll.sizing.speed.queueing import Server, State, server_for
from plimsoll.sizing.speed.runs import Run
from plimsoll.sizing.speed.serving import Prediction, describe
from plimsoll.sizing.speed.tails import allowed_share, share_above
from plimsoll.sizing.traffic import SLO, LoadKind, Mix

Limit = Literal["ttft", "tpot", "latency", "kv_cache", "max_num_seqs", "saturation"]

# Whatever the SLO, a rate leaves this much of the highest throughput unused, and few requests queued.
_SPARE_THROUGHPUT = 0.05
_QUEUED_PER_RUNNING = 0.1
_QUEUED_ANYWAY = 0.5
# The search for a rate spans these shares of the largest batch. Most answers are above the usual one.
_LIGHTEST_SHARE = 1e-6
_USUAL_SHARE = 1 / 32
_PRECISION = 1.0035
_MOST_BATCH_BISECTIONS = 24


@dataclass(frozen=True, slots=True)
class Capacity:
    """`load` is a Poisson rate or a number of requests in flight. It is 0 when even the lightest misses."""

    load: float
    limit: Limit  # what a higher load would break
    prediction: Prediction  # at `load`, or at the lightest load


@lru_cache(maxsize=8192)
def capacity(replica: Replica, mix: Mix, slo: SLO, kind: LoadKind) -> Capacity:
    """The highest load within `slo`, the KV cache and `max_num_seqs`. No headroom is taken off."""
    server = server_for(replica, mix)
    load, limit, state = _highest_rate(server, slo) if kind == "rate" else _largest_batch(server, slo)
    return Capacity(
        load * replica.data_parallel, limit, describe(server, Run(state, state.rate), slo.percentile)
    )


@lru_cache(maxsize=128)
def _open_step(server: Server, per_step: float, percentile: int) -> Spread:
    """A search for a slow engine follows the usual one, and takes the same steps until their answers part."""
    return Spread(server, server.open_state(per_step), percentile)


def _missed(spread: Spread, slo: SLO) -> Limit | None:
    allowed = allowed_share(slo.percentile)
    if slo.tpot_seconds is not None and spread.tpot_seconds() > slo.tpot_seconds:
        return "tpot"
    if slo.ttft_seconds is not None and share_above(*spread.ttft(), slo.ttft_seconds) > allowed:
        return "ttft"
    if slo.latency_seconds is not None and share_above(*spread.latency(), slo.latency_seconds) > allowed:
        return "latency"
    return None


def _slot_limit(server: Server, cache_requests: float) -> Limit:
    return "kv_cache" if cache_requests < server.replica.engine.max_num_seqs else "max_num_seqs"


def _largest_batch(server: Server, slo: SLO) -> tuple[float, Limit, State]:
    def missed_in(state: State) -> Limit | None:
        return _missed(Spread(server, state, slo.percentile), slo)

    fitting = server.mix_work.full_length_requests
    most = math.floor(min(fitting, server.replica.engine.max_num_seqs))
    limit = _slot_limit(server, fitting)
    state = server.at_concurrency(max(1, most))
    if most < 1 or not (missed := missed_in(state)):
        return float(most), limit, state
    alone = server.at_concurrency(1)
    if missed_alone := missed_in(alone):
        return 0.0, missed_alone, alone
    passing, failing, limit = 0.0, state.others_per_step, missed
    requests, at_most = 1, most - 1
    for _ in range(_MOST_BATCH_BISECTIONS):
        if requests >= at_most:
            break
        middle = (passing + failing) / 2
        in_flight, state = server.closed_state(middle)
        if missed := missed_in(state):
            failing, at_most, limit = middle, math.floor(in_flight), missed
        else:
            passing, requests = middle, min(math.floor(in_flight), most - 1)
    return float(requests), limit, server.at_concurrency(requests)


def _highest_rate(server: Server, slo: SLO) -> tuple[float, Limit, State]:
    crowded = _crowding_check(server, _open_step(server, server.most_per_step, slo.percentile).state)
    passing, failing = server.most_per_step * _USUAL_SHARE, server.most_per_step
    lightest = server.most_per_step * _LIGHTEST_SHARE
    if server.mix_work.full_length_requests < 1:
        return 0.0, "kv_cache", server.open_state(lightest)
    limit: Limit = "saturation"
    best = _open_step(server, passing, slo.percentile)
    if missed := crowded(best.state) or _missed(best, slo):
        passing, failing, limit = lightest, passing, missed
        best = _open_step(server, lightest, slo.percentile)
        if missed := _missed(best, slo):
            return 0.0, missed, best.state
    while failing > passing * _PRECISION:
        middle = math.sqrt(passing * failing)
        tried = _open_step(server, middle, slo.percentile)
        if missed := crowded(tried.state) or _missed(tried, slo):
            failing, limit = middle, missed
        else:
            passing, best = middle, tried
    return best.state.rate, limit, best.state


def _crowding_check(server: Server, fullest: State) -> Callable[[State], Limit | None]:
    highest_rate = (1 - _SPARE_THROUGHPUT) * fullest.rate
    slot_limit = _slot_limit(server, server.mix_work.cache_requests)

    def crowded(state: State) -> Limit | None:
        running = state.per_step * server.stay_steps
        queued = state.rate * state.slot_wait.mean_seconds
        if queued > max(_QUEUED_ANYWAY, _QUEUED_PER_RUNNING * running):
            return slot_limit
        if state.rate > highest_rate:
            return slot_limit if running > 0.5 * server.slots else "saturation"
        return None

    return crowded
