"""How the times of single requests spread around a state's means."""

import math
from functools import cache
from statistics import NormalDist

from plimsoll.sizing.speed.queueing import Server, State
from plimsoll.sizing.speed.tails import Band, Delay, joined

Distribution = tuple[list[Band], Delay]

_UNIFORM_HALF_WIDTH = math.sqrt(3)  # in standard deviations


@cache
def _normal_quantile(percentile: float) -> float:
    return NormalDist().inv_cdf(percentile / 100)


class Spread:
    """The distributions of one state. Their common parts are worked out once, and only if asked for."""

    def __init__(self, server: Server, state: State) -> None:
        self._server, self._state = server, state
        self._ttft: Distribution | None = None
        self._deviation: float | None = None

    def ttft(self) -> Distribution:
        """Time to the first token."""
        self._ttft = self._ttft or _ttft(self._server, self._state)
        return self._ttft

    def latency(self) -> Distribution:
        """Time to the last token."""
        return _latency(self._server, self._state, self.ttft(), self._step_deviation())

    def tpot_seconds(self, percentile: float) -> float:
        """Time per output token, averaged over a request, at a percentile of requests."""
        return _tpot_seconds(self._server, self._state, self._step_deviation(), percentile)

    def _step_deviation(self) -> float:
        if self._deviation is None:
            self._deviation = _step_deviation_seconds(self._server, self._state)
        return self._deviation


def _ttft(server: Server, state: State) -> Distribution:
    """Time to first token: a band for each class, and the waits that all classes share."""
    decoding = state.others_per_step * server.mix_work.decode_steps
    # An open-loop request lands anywhere in the step under way.
    landing = 0.0 if state.arrivals == "closed" else min(state.decode_seconds / 2, state.fixed_wait_seconds)
    bands = []
    for each, own in zip(server.mix_work.classes, state.own_seconds, strict=True):
        front = server.fit.request_seconds + server.fit.tokenize_seconds * each.input_tokens
        longer = server.prompt_seconds(each.longest_prompt, decoding) - own if each.spread else 0.0
        middle, reach = front + state.fixed_wait_seconds + own, math.hypot(longer, landing)
        bands.append(Band(each.share, max(0.0, middle - reach), middle + reach))
    return bands, joined(state.prefill_wait, state.slot_wait)


def _step_deviation_seconds(server: Server, state: State) -> float:
    """The standard deviation, between requests, of the mean step that a request of mean length sees."""
    mix_work, others = server.mix_work, state.others_per_step
    if others <= 0 or mix_work.decode_steps <= 0:
        return 0.0
    met = others * mix_work.decode_steps  # requests that arrive while it runs
    growth = (server.step_seconds_with(others * 1.01) - state.step_seconds) / 0.01
    prefill = min(growth, state.step_seconds - state.decode_seconds)
    decode = growth - prefill
    if state.arrivals == "poisson":
        # A crowded batch is slower, so it stays crowded; a full one cannot grow.
        feedback = 1 / max(1 - growth / state.step_seconds, 0.02)
        # While it waits for one prompt, more arrive.
        bunching = mix_work.prefill_unevenness * state.step_seconds / state.decode_seconds
        squared = prefill**2 * bunching + prefill * decode + decode**2 * 2 / 3
        unfilled = 1 - (state.per_step / server.most_per_step) ** 4 * 0.9
        return math.sqrt(squared * feedback * unfilled / met) * state.token_seconds / state.step_seconds
    # The number of requests is steady, so only their lengths and the edges of the stay vary.
    lengths = mix_work.prefill_unevenness - 1 + mix_work.decode_unevenness - 1
    return prefill * math.sqrt((lengths + 1 / (6 * max(met, 1 / 6))) / met)


def _tpot_seconds(server: Server, state: State, deviation: float, percentile: float) -> float:
    mix_work = server.mix_work
    if mix_work.decode_steps <= 0:
        return 0.0
    excess = state.token_seconds - server.idle_step_seconds
    if excess > 0 and deviation > 0:
        # A short answer averages over fewer steps.
        decoding = [each for each in mix_work.classes if each.decode_steps > 0]
        shortness = sum(each.share * mix_work.decode_steps / each.decode_steps for each in decoding)
        # What other requests add is skewed like a gamma variable (Wilson and Hilferty's quantile).
        ninth = min(shortness * (deviation / excess) ** 2, 4.0) / 9
        excess *= max(0.0, 1 - ninth + _normal_quantile(percentile) * math.sqrt(ninth)) ** 3
    # No step holds more than the token budget.
    longest = max(server.full_step_seconds, state.token_seconds)
    return min(server.idle_step_seconds + excess, longest) / mix_work.tokens_per_step


def _latency(server: Server, state: State, ttft: Distribution, deviation: float) -> Distribution:
    (first_bands, wait), steps = ttft, server.mix_work.decode_steps
    # Half of the variance from other requests widens the bands. The rest is one-sided, as crowding is.
    deviation *= math.sqrt(0.5)
    bands = []
    for each, first in zip(server.mix_work.classes, first_bands, strict=True):
        decode = each.decode_steps * state.token_seconds
        noise = _UNIFORM_HALF_WIDTH * deviation * math.sqrt(each.decode_steps * steps)
        reach = math.hypot((first.high_seconds - first.low_seconds) / 2, decode * each.spread, noise)
        middle = (first.high_seconds + first.low_seconds) / 2 + decode - deviation * steps
        bands.append(Band(each.share, max(0.0, middle - reach), max(0.0, middle + reach)))
    return bands, joined(wait, Delay(1.0, deviation * steps))
