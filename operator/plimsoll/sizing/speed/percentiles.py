"""How the times of single requests spread around a state's means.

Each edge of a distribution is built from parts that rise with the load, so that its percentiles rise too.
"""

import math
from functools import cache
from statistics import NormalDist

from plimsoll.sizing.speed.queueing import Launches, Server, State
from plimsoll.sizing.speed.stalls import stalled_step_seconds
from plimsoll.sizing.speed.tails import Band, Delay, allowed_share, shifted_delay, summed

Distribution = tuple[list[Band], list[Delay]]

_NEGLIGIBLE_SHARE = 1e-4
# Feedback multiplies the variance of a moment's batch once, and that of a long mean twice. A stay is between.
_FEEDBACK_POWER = 1.5
# Deviations add up as squares if independent and plainly if not. Waits and crowding come partly together.
_DEVIATION_POWER = 1.5


class Spread:
    """One state's times, which hold near `percentile`. Common parts are worked out once, if needed."""

    def __init__(self, server: Server, state: State, percentile: float) -> None:
        self._server, self.state, self._percentile = server, state, percentile
        self._ttft: Distribution | None = None
        self._latency: Distribution | None = None
        self._step_seconds: float | None = None

    def ttft(self) -> Distribution:
        """Time to the first token."""
        self._ttft = self._ttft or _ttft(self._server, self.state, self._percentile)
        return self._ttft

    def latency(self) -> Distribution:
        """Time to the last token."""
        self._latency = self._latency or _latency(self._server, self.state, self.ttft(), self._step())
        return self._latency

    def tpot_seconds(self) -> float:
        """Time per output token, averaged over a request."""
        mix_work = self._server.mix_work
        if not mix_work.decode_steps:
            return 0.0
        stalled = stalled_step_seconds(self._server, self.state, self._percentile)
        return max(self._step(), stalled) / mix_work.tokens_per_step

    def _step(self) -> float:
        if self._step_seconds is None:
            self._step_seconds = _step_seconds(self._server, self.state, self._percentile)
        return self._step_seconds


def _ttft(server: Server, state: State, percentile: float) -> Distribution:
    """Time to first token: bands for each class, and the waits that all classes share."""
    decoding = state.others_per_step * server.mix_work.decode_steps
    # An open-loop request lands anywhere in the step under way.
    landing = 0.0 if state.arrivals == "closed" else min(state.decode_seconds / 2, state.fixed_wait_seconds)
    arrivals = [(1.0, state.fixed_wait_seconds, landing)]
    if state.arrivals == "poisson":
        # A random arrival either finds the server idle or waits for its steps in full.
        busy, steps = server.busy_share(state.others_per_step), server.steps_waited * state.decode_seconds
        rest = state.fixed_wait_seconds - busy * steps
        arrivals = [(busy, rest + steps, state.decode_seconds / 2), (1 - busy, rest, 0.0)]
        arrivals = [each for each in arrivals if each[0] > _NEGLIGIBLE_SHARE]
        if len(arrivals) == 1:
            arrivals = [(1.0, *arrivals[0][1:])]
    launching = _launching_seconds(state.launches, percentile)
    bands = []
    for each, own in zip(server.mix_work.classes, state.own_seconds, strict=True):
        front = server.fit.request_seconds + server.fit.tokenize_seconds * each.input_tokens
        longer = server.prompt_seconds(each.longest_prompt, decoding) - own if each.spread else 0.0
        shorter = longer
        if longer and server.replica.pipeline_parallel > 1:
            # Load stops stages from overlapping a long prompt's chunks, which makes no short prompt faster.
            alone = server.prompt_seconds(each.longest_prompt, 0) - server.prompt_seconds(each.prompt, 0)
            shorter = min(longer, alone)
        for share, wait, landing in arrivals:
            middle = front + wait + launching + own
            low, high = middle - math.hypot(shorter, landing), middle + math.hypot(longer, landing)
            bands.append(Band(each.share * share, max(0.0, low), high))
    return bands, summed(state.prefill_wait, state.slot_wait)


def _launching_seconds(launches: Launches, percentile: float) -> float:
    """The request that waits for most prompts also waits for most launches, so the percentiles add up."""
    if launches.seconds <= 0:
        return 0.0
    shift, (probability, scale) = shifted_delay(launches.mean, launches.mean)
    count = shift + scale * math.log(max(1.0, probability / allowed_share(percentile)))
    return min(count, launches.most) * launches.seconds


@cache
def _normal_quantile(percentile: float) -> float:
    return NormalDist().inv_cdf(percentile / 100)


def _gamma_quantile(variance: float, percentile: float) -> float:
    """Of a gamma variable whose mean is 1, by Wilson and Hilferty's formula."""
    ninth = min(variance, 4.0) / 9
    return max(0.0, 1 - ninth + _normal_quantile(percentile) * math.sqrt(ninth)) ** 3


def _step_seconds(server: Server, state: State, percentile: float) -> float:
    """The mean step of the request at `percentile`: the step at as much load as that request meets."""
    mix_work, others = server.mix_work, state.others_per_step
    if others <= 0 or mix_work.decode_steps <= 0:
        return state.token_seconds
    if state.arrivals != "poisson":
        step = server.step_seconds_with(others, _steady_prompts(server, others, percentile))
        return step * state.token_seconds / state.step_seconds
    variance = server.shortness / (others * mix_work.decode_steps) * server.feedback(state) ** _FEEDBACK_POWER
    # While it waits for one prompt, more arrive.
    bunching = mix_work.prefill_unevenness * state.step_seconds / state.decode_seconds
    # A full batch cannot grow, and takes in requests as steadily as they end.
    full = server.others_when_full
    step = server.step_seconds_with(
        min(others * _gamma_quantile(variance * 2 / 3, percentile), full),
        min(
            others * _gamma_quantile(variance * bunching, percentile),
            _steady_prompts(server, full, percentile),
        ),
    )
    room = server.full_step_seconds - state.step_seconds
    backlogged = (state.token_seconds - state.step_seconds) / room if room > 0 else 0.0
    return step + backlogged * (server.full_step_seconds - step)


def _steady_prompts(server: Server, others: float, percentile: float) -> float:
    """Prompts in a step when the number of requests is steady: only lengths and the edges of a stay vary."""
    mix_work = server.mix_work
    met = others * mix_work.decode_steps  # requests that arrive while it runs
    if met <= 0:
        return 0.0
    lengths = mix_work.prefill_unevenness - 1 + mix_work.decode_unevenness - 1
    return others * _gamma_quantile(server.shortness * (lengths + 1 / max(6 * met, 1)) / met, percentile)


def _latency(server: Server, state: State, ttft: Distribution, step_seconds: float) -> Distribution:
    (first_bands, waits), mix_work = ttft, server.mix_work
    classes = mix_work.classes
    crowding = step_seconds - state.token_seconds
    bands = []
    for index, (share, low, high) in enumerate(first_bands):
        each = classes[index * len(classes) // len(first_bands)]
        steps = each.decode_steps
        # A long answer averages over more steps.
        crowded = crowding * min(steps, math.sqrt(steps * mix_work.decode_steps / server.shortness))
        decode = steps * state.token_seconds + min(0.0, crowded)
        middle, reach = (high + low) / 2 + decode, math.hypot((high - low) / 2, decode * each.spread)
        above = (reach**_DEVIATION_POWER + max(0.0, crowded) ** _DEVIATION_POWER) ** (1 / _DEVIATION_POWER)
        bands.append(Band(share, middle - reach, middle + above))
    return bands, waits
