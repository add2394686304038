"""TPOT where a mix has answers much shorter than its mean.

Such an answer meets a run of prompts or none, and has few steps to spread that over. One distribution for
the whole mix misses this, so each class gets its own.
"""

import math
from statistics import NormalDist

from plimsoll.sizing.speed.queueing import Server, State
from plimsoll.sizing.speed.tails import allowed_share, find_root

_SHORT_SHARE = 0.25  # of the mix's mean answer
_MOST_BUSY = 0.99
_NORMAL = NormalDist()


def stalled_step_seconds(server: Server, state: State, percentile: float) -> float:
    """The mean step of the request at `percentile`. 0 for a mix without such answers."""
    work = server.mix_work
    busy = min(_MOST_BUSY, 1 - state.decode_seconds / state.step_seconds)  # reading prompts
    has_short = any(0 < each.decode_steps < _SHORT_SHARE * work.decode_steps for each in work.classes)
    if state.arrivals != "poisson" or busy <= 0 or not has_short:
        return 0.0
    rate = state.others_per_step / state.step_seconds
    run_seconds, run_unevenness = busy / rate / (1 - busy), work.prefill_unevenness / (1 - busy)
    wait_seconds = state.prefill_wait.probability * state.prefill_wait.scale_seconds
    stalls = []
    for each, own_seconds in zip(work.classes, state.own_seconds, strict=True):
        if each.decode_steps <= 0:
            continue
        # Each prompt that arrives behind its own, or while it decodes, starts a run.
        runs = rate * (wait_seconds + own_seconds + each.decode_steps * state.decode_seconds)
        chance = -math.expm1(-runs)
        ninth = max(1e-6, min(4.0, chance * (1 + run_unevenness / runs) - 1)) / 9
        stalls.append((each.share * chance, runs * run_seconds / chance / each.decode_steps, ninth))

    def spare_share(added_seconds: float) -> float:
        """Each class's stalls are a gamma variable, by Wilson and Hilferty's formula."""
        return allowed_share(percentile) - sum(
            share * _NORMAL.cdf((1 - ninth - math.cbrt(added_seconds / mean)) / math.sqrt(ninth))
            for share, mean, ninth in stalls
        )

    most_seconds = work.prefill_seconds * server.budget / work.prompt_tokens  # a step full of prompts
    return state.decode_seconds + find_root(spare_share, 0.0, most_seconds, 1e-5)
