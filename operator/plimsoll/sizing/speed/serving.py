"""What one replica does under a load."""

import math
from dataclasses import dataclass
from typing import Literal

from plimsoll.errors import PlimsollError
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.percentiles import Spread
from plimsoll.sizing.speed.queueing import Server, State, server_for
from plimsoll.sizing.speed.runs import Run, run
from plimsoll.sizing.speed.step import Cost, Parts
from plimsoll.sizing.speed.tails import quantile
from plimsoll.sizing.traffic import Load, Mix

Bottleneck = Literal["memory_bandwidth", "compute", "kv_cache", "interconnect", "software"]

_LIGHTEST_LOAD = 1e-9
_HEAVIEST_LOAD = 1e12
_NEARLY_FULL = 0.8


@dataclass(frozen=True, slots=True)
class Prediction:
    """One replica's figures. Times without `mean` in their name are at the percentile asked for."""

    requests_per_second: float
    output_tokens_per_second: float
    input_tokens_per_second: float
    ttft_mean_seconds: float
    ttft_seconds: float
    tpot_mean_seconds: float
    tpot_seconds: float
    latency_mean_seconds: float
    latency_seconds: float
    running_requests: float
    waiting_requests: float
    kv_cache_usage: float
    bandwidth_usage: float  # of the datasheet's peak, as is compute_usage
    compute_usage: float
    saturated: bool  # more is offered than it can serve, so the times grow for as long as that lasts
    bottleneck: Bottleneck


def predict(
    replica: Replica,
    mix: Mix,
    load: Load,
    *,
    percentile: float = 95,
    evenly_spaced: bool = False,
    requests: float | None = None,
) -> Prediction:
    """The steady state under `load`, whose arrivals are Poisson unless `evenly_spaced`.

    With `requests`, the figures are instead those of a run of that many, from an idle server to the end.
    """
    if not 0 <= load.amount < math.inf:
        raise PlimsollError(f"a {load.kind} of {load.amount} cannot be sized: give a number of 0 or more")
    if not 0 < percentile < 100:
        raise PlimsollError(f"percentile {percentile} cannot be sized: give a number between 0 and 100")
    server = server_for(replica, mix)
    engines = replica.data_parallel
    load = Load(load.kind, min(max(load.amount / engines, _LIGHTEST_LOAD), _HEAVIEST_LOAD))
    if load.kind == "concurrency" and load.amount < 1:  # one client, some of the time
        state = server.at_concurrency(1)
        state = state._replace(per_step=state.per_step * load.amount)
        return describe(server, Run(state, state.rate), percentile)
    return describe(
        server, run(server, load, evenly_spaced, requests and max(1.0, requests / engines)), percentile
    )


def describe(server: Server, outcome: Run, percentile: float) -> Prediction:
    """The figures of a run that the queueing model has solved, on each of the replica's engines."""
    mix_work, state, engines = server.mix_work, outcome.state, server.replica.data_parallel
    rate = outcome.requests_per_second * engines
    decode_seconds = mix_work.decode_steps * state.token_seconds
    extra_latency = outcome.extra_ttft_seconds + mix_work.decode_steps * outcome.extra_step_seconds
    ttft = state.ttft_seconds + outcome.extra_ttft_seconds
    tpot = (state.token_seconds + outcome.extra_step_seconds) / mix_work.tokens_per_step
    # Waits in a growing queue, or in an opening burst, are spread evenly from none to the longest.
    backlog = outcome.backlog_seconds * percentile / 50
    opening = 1 - (1 - percentile / 100) / outcome.opening_share if outcome.opening_share else 0.0
    spread = Spread(server, state, percentile)
    steady_ttft = quantile(*spread.ttft(), percentile) + backlog
    running = min(state.rate * (state.prefill_seconds + decode_seconds), server.slots)
    cache_usage = min(1.0, running / mix_work.cache_requests) if mix_work.cache_requests else 1.0
    parts = _mean_step(server, state)
    steps_per_second = _steps_per_second(server, state)
    return Prediction(
        requests_per_second=rate,
        output_tokens_per_second=rate * mix_work.output_tokens,
        input_tokens_per_second=rate * mix_work.input_tokens,
        ttft_mean_seconds=ttft,
        ttft_seconds=max(steady_ttft, opening * outcome.opening_seconds),
        tpot_mean_seconds=tpot if mix_work.decode_steps else 0.0,
        tpot_seconds=spread.tpot_seconds(),
        latency_mean_seconds=state.latency_seconds + extra_latency,
        latency_seconds=quantile(*spread.latency(), percentile) + backlog,
        running_requests=running * engines,
        waiting_requests=engines * state.rate * max(0.0, ttft - state.prefill_seconds - server.front_seconds),
        kv_cache_usage=cache_usage,
        bandwidth_usage=min(1.0, parts.at_peak_bandwidth * steps_per_second),
        compute_usage=min(1.0, parts.at_peak_flops * steps_per_second),
        saturated=outcome.backlog_seconds > 0,
        bottleneck=_bottleneck(parts, cache_usage, state.rate * server.front_cpu_seconds),
    )


def _steps_per_second(server: Server, state: State) -> float:
    """Mean steps that one GPU runs in a second: the work that arrives, over the work in a mean step."""
    arriving = _arrivals_in_step(server, state)
    return state.rate / arriving / server.replica.pipeline_parallel


def _arrivals_in_step(server: Server, state: State) -> float:
    """The requests' worth of work in a step of a busy server, the observed request's included."""
    stay = server.stay_steps
    others = state.others_per_step * stay
    # Under Poisson arrivals the batch that a request sees is larger than the batch of the mean step.
    batch = others / -math.expm1(-others) if state.arrivals == "poisson" and others > 0 else others + 1
    return batch / stay


def _mean_step(server: Server, state: State) -> Parts:
    mix_work = server.mix_work
    arriving = _arrivals_in_step(server, state)
    running = arriving * mix_work.decode_steps
    share = min(
        1.0, max(state.prefill_share, arriving * mix_work.prompt_chunks / (1 + state.others_per_step))
    )
    prompts = arriving / share
    decode = Cost(*(running * each for each in mix_work.decode))
    tokens = running * mix_work.queries_per_step
    plain = server.step.parts(running, tokens, decode, Cost(0.0, 0.0, 0.0))
    prefill = Cost(*(prompts * each for each in mix_work.prefill))
    mixed = server.step.parts(running + prompts, tokens + prompts * mix_work.prompt_tokens, decode, prefill)
    return Parts(*(one + share * (other - one) for one, other in zip(plain, mixed, strict=True)))


def _bottleneck(parts: Parts, cache_usage: float, front_usage: float) -> Bottleneck:
    if max(cache_usage, front_usage) >= _NEARLY_FULL:
        return "kv_cache" if cache_usage > front_usage else "software"
    times: dict[Bottleneck, float] = {
        "memory_bandwidth": parts.memory_bandwidth,
        "compute": parts.compute,
        "interconnect": parts.interconnect,
        "software": parts.software,
    }
    return max(times, key=times.__getitem__)
