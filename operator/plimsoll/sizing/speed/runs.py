"""From the steady state to a run that starts empty and ends, as a benchmark does."""

import math
from typing import NamedTuple

from plimsoll.sizing.speed.queueing import Server, State
from plimsoll.sizing.speed.tails import Delay
from plimsoll.sizing.traffic import Load

# An overloaded queue grows for ever; its figures are those of its first ten minutes.
_OVERLOAD_SECONDS = 600.0
# A reflected random walk's mean height over its n steps, in units of √n steps.
_MEAN_WALK = 2 / 3 * math.sqrt(2 / math.pi)


class Run(NamedTuple):
    """A steady state, and what the start and the end of a run change in its means."""

    state: State
    requests_per_second: float
    extra_ttft_seconds: float = 0.0
    extra_step_seconds: float = 0.0
    backlog_seconds: float = 0.0  # the mean wait in a queue that grows for as long as the run lasts
    opening_share: float = 0.0  # of requests, that were sent at once as the run began
    opening_seconds: float = 0.0  # until the last of those had its first token


def run(server: Server, load: Load, evenly_spaced: bool = False, requests: float | None = None) -> Run:
    """The outcome of `requests` requests under `load`; None is a run without end."""
    if load.kind == "rate":
        return _open_run(server, load.amount, evenly_spaced, requests)
    concurrency = load.amount if requests is None else min(load.amount, requests)
    state = server.at_concurrency(concurrency)
    return Run(state, state.rate) if requests is None else _closed_run(server, state, concurrency, requests)


def _open_run(server: Server, rate: float, evenly_spaced: bool, requests: float | None) -> Run:
    state = server.at_rate(rate, "even" if evenly_spaced else "poisson")
    saturated = state.per_step >= server.most_per_step and rate > state.rate
    served = state.rate if saturated else rate
    sending_seconds = _OVERLOAD_SECONDS if requests is None else requests / rate
    backlog_seconds = sending_seconds * (rate / served - 1) / 2
    if requests is None:
        return Run(state, served, backlog_seconds, 0.0, backlog_seconds)
    if not evenly_spaced:
        state = _with_queues_of(server, state, requests)
    # The last request decodes with no prompts arriving, in a batch that dwindles.
    steps = server.mix_work.decode_steps
    sent = (requests - 1) / rate + state.ttft_seconds
    drained = sent + steps * (state.decode_seconds + server.idle_step_seconds) / 2
    worked = (requests - 1) / served + state.prefill_seconds + steps * server.idle_step_seconds
    return Run(state, requests / max(drained, worked), backlog_seconds, 0.0, backlog_seconds)


def _with_queues_of(server: Server, state: State, requests: float) -> State:
    """A queue near full load is a random walk, and a run may end before it has its steady length."""
    queued = state.prefill_wait.mean_seconds + state.slot_wait.mean_seconds
    walked = _MEAN_WALK * math.sqrt(requests * server.mix_work.prefill_unevenness) / state.rate
    kept = walked / math.hypot(walked, queued)
    return state._replace(
        prefill_wait=Delay(state.prefill_wait.probability, state.prefill_wait.scale_seconds * kept),
        slot_wait=Delay(state.slot_wait.probability, state.slot_wait.scale_seconds * kept),
        ttft_seconds=state.ttft_seconds - queued * (1 - kept),
        latency_seconds=state.latency_seconds - queued * (1 - kept),
    )


def _closed_run(server: Server, state: State, concurrency: float, requests: float) -> Run:
    mix_work = server.mix_work
    steps = mix_work.decode_steps
    running = min(concurrency, 1 + state.others_per_step * steps)
    # The opening burst waits for its own prompts; in return the last requests decode with none arriving.
    opening = running / requests
    prefill_seconds = steps * (state.step_seconds - state.decode_seconds)  # that others add to one request
    moved = opening * prefill_seconds / 2
    moved += (1 - opening) * min(_wave_seconds(server, state, running, requests), prefill_seconds / 2)
    # Those that had no room at first found a queue half as long as later ones do.
    queued = concurrency - running
    shorter_wait = queued**2 / (2 * requests * state.rate)
    shorter_wait = min(shorter_wait, max(0.0, state.fixed_wait_seconds - state.decode_seconds))
    # The run ends with a dwindling batch, for as long as the longest stream outlasts the mean one.
    rounds = requests / running
    longest = math.sqrt(2 * math.log(running) * rounds * (mix_work.decode_unevenness - 1))
    tail_steps = steps * max(min(longest, 0.75), queued / concurrency / 2)
    duration = requests / state.rate + tail_steps * server.idle_step_seconds
    opening_seconds = state.prefill_seconds + prefill_seconds + queued / state.rate
    extra_step = -moved / steps if steps else 0.0
    return Run(
        state,
        requests / duration,
        moved - shorter_wait,
        extra_step,
        0.0,
        concurrency / requests,
        opening_seconds,
    )


def _wave_seconds(server: Server, state: State, running: float, requests: float) -> float:
    """Requests of like length that began together come back together, and wait for each other's prompts."""
    mix_work = server.mix_work
    drift_steps = mix_work.decode_steps * math.sqrt(6 * (mix_work.decode_unevenness - 1) * requests / running)
    in_wave = (running - 1) / (1 + drift_steps)
    if in_wave <= state.others_per_step:
        return 0.0
    prompts = min(in_wave, (server.budget - running) / mix_work.prompt_tokens)
    added = (state.step_seconds - state.decode_seconds) / state.others_per_step
    # The steps under way, scheduled and its own are full of them, except at the front of the wave.
    return max(0.0, prompts - state.others_per_step) * added * (2.5 if server.step.is_async else 1.5)
