"""Continuous batching in steady state.

Everything follows from one number, the requests that arrive in a mean step: by Little's law it fixes the
batch, the batch fixes the step time, and the two give the rate. So no state needs an inner iteration.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.constants import CALIBRATION, Calibration
from plimsoll.sizing.speed.request_work import Prompt, reduce_mix
from plimsoll.sizing.speed.step import StepModel
from plimsoll.sizing.speed.tails import Delay, find_root, shifted_delay
from plimsoll.sizing.traffic import Mix

Arrivals = Literal["poisson", "even", "closed"]

# Waits grow without bound towards full load, where no real run reaches a steady state.
_FULLEST = 0.99
_NO_DELAY = Delay(0.0, 0.0)
_REQUEST_CPU_SECONDS = 0.5e-3  # assumed: no measured run is fast enough to show it
# vLLM admits a request when its prompt fits, and evicts the newest when the others outgrow the cache. Both
# figures are multiples of the share of its cache that a request grows into, and come from simulating that.
_RECOMPUTED_PROMPTS = 1.5  # for each request, while the cache stays full
_SAFE_DEVIATIONS = 2.0  # of the running requests, that an open loop must keep below a full cache


class Launches(NamedTuple):
    """Steps with prompts that a request waits through. Each takes `seconds` to launch, whatever it holds."""

    mean: float = 0.0
    most: float = 0.0
    seconds: float = 0.0


class State(NamedTuple):
    """A replica under a steady load, as a request in it finds it."""

    arrivals: Arrivals
    per_step: float  # requests that arrive in a mean step
    others_per_step: float  # those of them that share this request's steps
    decode_seconds: float  # a step with no prompt in it
    step_seconds: float  # the mean step
    prefill_share: float  # of steps
    token_seconds: float  # the mean step of a request that is decoding
    own_seconds: list[float]  # for each class, the steps that hold its own prompt
    fixed_wait_seconds: float  # the part of the wait that all requests have
    launches: Launches
    prefill_wait: Delay  # for other prompts
    slot_wait: Delay  # for room in the batch or the KV cache
    prefill_seconds: float
    ttft_seconds: float
    latency_seconds: float
    unshared_seconds: float = 0.0  # of prompts in a mean step that no other request is there to see

    @property
    def rate(self) -> float:
        """Requests a second."""
        return self.per_step / (self.step_seconds + self.unshared_seconds)


class _Waits(NamedTuple):
    """What a request waits for besides its own prompt."""

    steps_seconds: float  # the decoding in steps that are under way or scheduled
    prompts_seconds: float  # other requests' prompts
    prompts_variance: float
    launches: Launches = Launches()  # apart from the prompts' own time, as there are only so many
    backlog_seconds: float = 0.0  # added to each of its own decode steps


class Server:
    """One engine with one mix of requests. A replica has several only with data-parallel attention."""

    def __init__(self, replica: Replica, mix: Mix, calibration: Calibration = CALIBRATION) -> None:
        self.replica, self.fit = replica, calibration
        self.step = StepModel(replica, calibration)
        self.mix_work = mix_work = reduce_mix(replica, mix, self.step)
        engine = replica.engine
        self.budget = max(engine.max_num_batched_tokens, 2 * mix_work.queries_per_step)
        self.slots = max(1, math.floor(min(engine.max_num_seqs, mix_work.cache_requests)))
        # Running requests share one batch, so only prompts can fill further stages; and under asynchronous
        # scheduling each step waits for the tokens of the last, so they can only while nothing decodes.
        self._lone_lanes = 1 + calibration.pipeline_fill * (replica.pipeline_parallel - 1)
        self._lanes = 1.0 if self.step.is_async else self._lone_lanes
        self._most_prompts_per_second = self._lanes / mix_work.prefill_seconds
        # One place is a request's own, so the steps that it sees lack that share of the prompts.
        self._unshared = 1 / self._most_prompts_per_second / self.slots
        self.stay_steps = mix_work.decode_steps + mix_work.prompt_chunks
        self.front_seconds = (
            calibration.request_seconds + calibration.tokenize_seconds * mix_work.input_tokens
        )
        self.front_cpu_seconds = _REQUEST_CPU_SECONDS + calibration.tokenize_seconds * mix_work.input_tokens
        tokens = mix_work.prompt_tokens + mix_work.decode_steps * mix_work.queries_per_step
        self._most_others = _FULLEST * (self.budget - mix_work.queries_per_step) / tokens
        self._growth = mix_work.output_tokens / (mix_work.input_tokens + mix_work.output_tokens)
        cached = min(mix_work.cache_requests, 4 * self.slots)
        safe = max(
            cached - _SAFE_DEVIATIONS * self._growth * math.sqrt(cached), cached * (1 - self._growth / 2)
        )
        self._open_slots = max(1.0, min(self.slots, safe))
        self._slots_per_step = self._open_slots / self.stay_steps
        self.most_per_step = min(_FULLEST * self._slots_per_step, self._most_others)
        self.idle_step_seconds = self._step_seconds(0.0)[1]
        self.full_step_seconds = self.step_seconds_with(math.inf, math.inf)
        self.others_when_full = self._others(self._slots_per_step, "poisson")
        # A busy server ends the step under way; asynchronous scheduling has fixed the next one too.
        self.steps_waited = 1.5 if self.step.is_async else 0.5
        # A short answer averages over fewer steps, so its TPOT varies more: by this much, over all classes.
        decoding = [each for each in mix_work.classes if each.decode_steps > 0]
        self.shortness = (
            sum(each.share * mix_work.decode_steps / each.decode_steps for each in decoding) or 1.0
        )

    def at_rate(self, rate: float, arrivals: Arrivals) -> State:
        """The state at `rate` requests a second, or the fullest steady state if that is too many."""
        # The time between arrivals falls as the batch grows, and nearly linearly in its inverse.
        per_step = find_root(
            lambda x: 1 - rate * (self._step_seconds(self._others(x, arrivals))[1] / x + self._unshared),
            min(rate * self.idle_step_seconds, self.most_per_step),
            self.most_per_step,
            1e-7,
        )
        return self.open_state(per_step, arrivals)

    def open_state(self, per_step: float, arrivals: Arrivals = "poisson") -> State:
        """The state in which `per_step` requests arrive in a mean step, whatever the server does."""
        return self._state(per_step, self._others(per_step, arrivals), arrivals)

    def at_concurrency(self, requests: float) -> State:
        """The state with `requests` in flight, each replaced as it ends."""
        admitted = min(requests, self.slots)
        if admitted > 1:
            state = self._solve_closed(admitted)
            rate = min(state.rate, admitted / state.latency_seconds, self._most_prompts_per_second)
        else:
            state = self._state(0.0, 0.0, "closed")
            rate = 1 / state.latency_seconds
        overfull = min(1.0, 10 * (min(requests, self.replica.engine.max_num_seqs) / self.slots - 1))
        prefilling = 1 - state.decode_seconds / state.step_seconds
        slowdown = 1 + max(0.0, overfull) * _RECOMPUTED_PROMPTS * self._growth * prefilling
        decode_seconds = self.mix_work.decode_steps * state.token_seconds * slowdown
        # What the batch has no room for waits outside it.
        wait = max(0.0, requests * slowdown / rate - state.ttft_seconds - decode_seconds)
        return state._replace(
            per_step=rate / slowdown * state.step_seconds,
            token_seconds=state.token_seconds * slowdown,
            fixed_wait_seconds=state.fixed_wait_seconds + wait,
            ttft_seconds=state.ttft_seconds + wait,
            latency_seconds=state.ttft_seconds + wait + decode_seconds,
        )

    def _solve_closed(self, requests: float) -> State:
        """The state in which Little's law gives `requests` in flight."""
        share = (requests - 1) / requests
        states: dict[float, State] = {}

        def excess(per_step: float) -> float:
            state = states.get(per_step) or self._state(per_step, per_step * share, "closed")
            states[per_step] = state
            return 1 - requests * state.step_seconds / state.latency_seconds / per_step

        highest = min(requests / (self.mix_work.decode_steps + 1 / self.budget), self._most_others / share)
        # With the latency of the fullest state, Little's law nearly always lands next to the root.
        guess = min(highest, highest * (1 - excess(highest)))
        low, high = (guess, highest) if excess(guess) < 0 else (guess * (1 - excess(guess)) ** 2, guess)
        while excess(low) > 0:
            low /= 2
        return states[find_root(excess, low, high, 1e-5)]

    def closed_state(self, others_per_step: float) -> tuple[float, State]:
        """The requests in flight, perhaps fractional, that give a closed loop this batch; and its state."""
        state = self._state(others_per_step, others_per_step, "closed")
        requests = 1 + state.rate * state.latency_seconds
        wait = max(0.0, requests / self._most_prompts_per_second - state.latency_seconds)
        return requests, state._replace(
            fixed_wait_seconds=state.fixed_wait_seconds + wait,
            ttft_seconds=state.ttft_seconds + wait,
            latency_seconds=state.latency_seconds + wait,
        )

    def prompt_seconds(self, prompt: Prompt, decoding: float) -> float:
        """The steps that prefill one prompt beside `decoding` running requests."""
        running_tokens = decoding * self.mix_work.queries_per_step
        chunks = math.ceil(prompt.tokens / self.budget)
        attention = decoding * self.mix_work.decode.seconds + prompt.attention_seconds / chunks
        routed = running_tokens * self.replica.data_parallel + prompt.tokens / chunks
        seconds = self.step.seconds(decoding + 1, running_tokens + prompt.tokens / chunks, attention, routed)
        alone = max(0.0, 1 - 4 * decoding)  # by degrees, and gone by the time that there are two clients
        return seconds * (1 + (chunks - 1) / (self._lanes + alone * (self._lone_lanes - self._lanes)))

    def step_seconds_with(self, others_per_step: float, prompts_per_step: float) -> float:
        """The mean step with the batch that `others_per_step` arrivals keep up, and that many new prompts."""
        most = self._most_others / _FULLEST
        return self._step_seconds(min(others_per_step, most), min(prompts_per_step, most))[1]

    def busy_share(self, others_per_step: float) -> float:
        """The share of random arrivals that find a request running."""
        return -math.expm1(-others_per_step * self.stay_steps)

    def feedback(self, state: State) -> float:
        """A crowded batch is slower, so it stays crowded: this multiplies its variance."""
        fullness = state.others_per_step * _FULLEST / self._most_others
        added = fullness * (self.full_step_seconds - self.idle_step_seconds)
        return state.step_seconds / max(state.step_seconds - added, self.idle_step_seconds)

    def _others(self, per_step: float, arrivals: Arrivals) -> float:
        others = per_step * (1 - 1 / self.slots)
        if arrivals == "even":  # a request keeps the next one away
            present = per_step * self.stay_steps
            others *= present / (present + 1)
        return others

    def _step_seconds(self, others: float, new: float | None = None) -> tuple[float, float, float]:
        """A decode step, the mean step, and the share of steps with prompts in them.

        A step has `new` prompts, by default as many as keep up its batch.
        """
        mix_work, new = self.mix_work, others if new is None else new
        running = 1 + others * mix_work.decode_steps
        tokens, attention = running * mix_work.queries_per_step, running * mix_work.decode.seconds
        decode = self.step.seconds(running, tokens, attention)
        if new <= 0:
            return decode, decode, 0.0
        arriving = new * mix_work.prompt_tokens
        share = max(-math.expm1(-new * mix_work.prompt_chunks), arriving / (self.budget - tokens))
        prompts = new / share
        # Data-parallel engines step together, so all wait while any one has a prompt.
        engines = self.replica.data_parallel
        slowed = share if engines == 1 else max(share, 1 - max(0.0, 1 - share) ** engines)
        mixed = self.step.seconds(
            running + prompts,
            tokens + arriving / share,
            attention + prompts * mix_work.prefill.seconds,
            engines * (tokens + arriving / slowed),
        )
        step = decode + slowed * (mixed - decode) / self._lanes
        # One process takes in every request, which is what limits a small model.
        return decode, max(step, new * self.front_cpu_seconds), share

    def _state(self, per_step: float, others: float, arrivals: Arrivals) -> State:
        mix_work = self.mix_work
        decode, step, share = self._step_seconds(others)
        decoding = others * mix_work.decode_steps
        own, prefill = [], 0.0
        for each in mix_work.classes:
            own.append(self.prompt_seconds(each.prompt, decoding))
            prefill += each.share * own[-1]
        waits = self._waits(others, decode, step, share, arrivals) if others > 0 else _Waits(0.0, 0.0, 0.0)
        shift, prefill_wait = shifted_delay(waits.prompts_seconds, waits.prompts_variance)
        token = step + waits.backlog_seconds
        held = prefill + mix_work.decode_steps * token
        slot_wait = _NO_DELAY if arrivals == "closed" else self._slot_wait(per_step, step, held, arrivals)
        fixed = waits.steps_seconds + shift
        ttft = self.front_seconds + fixed + prefill_wait.mean_seconds + slot_wait.mean_seconds + prefill
        ttft += waits.launches.mean * waits.launches.seconds
        latency = ttft + mix_work.decode_steps * token
        return State(
            arrivals, per_step, others, decode, step, share, token, own,
            fixed, waits.launches, prefill_wait, slot_wait, prefill, ttft, latency,
            0.0 if arrivals == "closed" else per_step * self._unshared,
        )  # fmt: skip

    def _waits(self, others: float, decode: float, step: float, share: float, arrivals: Arrivals) -> _Waits:
        mix_work = self.mix_work
        unevenness = mix_work.prefill_unevenness
        room = self.budget - (1 + others * mix_work.decode_steps) * mix_work.queries_per_step
        steps_per_prompt = mix_work.prompt_tokens / room
        budget_used = others * steps_per_prompt
        in_step = step - decode  # what prompts add to the mean step
        added = in_step / others  # what one prompt adds
        service = added + decode * steps_per_prompt  # what it takes when steps are full
        scheduled = 1.0 if self.step.is_async else 0.0  # asynchronous scheduling has fixed the next step
        # Prompts queue only for the time that each adds, not for a launch cost that they share.
        marginal = min(added, max(mix_work.prefill_seconds, self.front_cpu_seconds))
        marginal_service = marginal + decode * steps_per_prompt
        launch = (added - marginal) * others / share
        if arrivals == "closed":
            # Requests come back as a step begins, so they wait for all of it; and they share their own.
            shared = (2 + scheduled) * others * marginal
            queue = budget_used * service * unevenness / (2 * (1 - budget_used))
            variance = shared * (1 - budget_used) * marginal + queue * marginal_service / 2
            launches = Launches((2 + scheduled) * share, 2 + scheduled, launch)
            return _Waits(
                decode * (1 + scheduled), shared + queue, variance * mix_work.prefill_skew, launches
            )

        steps = self.busy_share(others) * decode * self.steps_waited
        if arrivals == "even":
            # Kingman's formula, with Krämer and Langenbach-Belz's factor for regular arrivals.
            prefilling = in_step / step
            load = 1 - (1 - prefilling) * (1 - budget_used)
            crowding = load * (unevenness - 1) / (1 - load)
            wait = service * crowding / 2 * math.exp(-2 / max(3 * crowding, 1e-9))
            met = min(1.0, max(others * mix_work.prompt_chunks, prefilling)) ** 2
            wait += in_step * (met * (0.5 + scheduled) + max(0.0, 1 - 1 / others))
            return _Waits(steps, wait, wait * min(wait, marginal_service))

        # A long step is the likelier to be the one under way, and half of it is left.
        under_way = (share * decode + in_step) / step / 2
        launches = Launches((1 + scheduled) * share + under_way, 1 + self.steps_waited, launch)
        added, service, prefilling = marginal, marginal_service, marginal * others / step
        load = 1 - (1 - prefilling) * (1 - budget_used)
        # Prompts ahead (Pollaczek and Khinchine), and those behind that fit in the same step.
        ahead = load * service * unevenness / (2 * (1 - load))
        remaining = step / 2 + prefilling * added * unevenness / (2 * (1 - prefilling**2))
        spare = added * (mix_work.prompt_chunks * self.budget / mix_work.prompt_tokens - 1) / 2 + 1e-12
        behind = -spare * math.expm1(-prefilling * remaining / spare)
        front_used = min(_FULLEST, others / step * self.front_cpu_seconds)
        at_front = front_used * self.front_cpu_seconds / (2 * (1 - front_used))
        wait = at_front + ahead + behind + others * added * (1 + scheduled)
        # Requests that came while it waited add their prompts, then their decoding, to its steps.
        bunched = (service + ahead) / max(1.0, mix_work.decode_steps)
        idle = self.idle_step_seconds
        backlog = bunched * (in_step + 2 * (decode - idle) * step / decode) / idle
        to_full = max(0.0, self.full_step_seconds - step) + 1e-12
        variance = wait * (at_front + ahead + service * mix_work.prefill_skew)
        return _Waits(steps, wait, variance, launches, -to_full * math.expm1(-backlog / to_full))

    def _slot_wait(self, per_step: float, step: float, held: float, arrivals: Arrivals) -> Delay:
        """Sakasegawa's many-server queue. A larger batch is slower, which acts like fewer servers."""
        used = per_step / self._slots_per_step
        servers = max(1.0, self._open_slots * self.idle_step_seconds / step)
        variability = self.mix_work.decode_unevenness - (0 if arrivals == "poisson" else 1)
        if arrivals == "even":
            servers /= variability + 1e-6
        return Delay(
            used ** (math.sqrt(2 * (servers + 1)) - 1), held * variability / (2 * servers * (1 - used))
        )


@lru_cache(maxsize=1024)
def server_for(replica: Replica, mix: Mix) -> Server:
    """The server with the shipped calibration; it never changes, so callers share it."""
    return Server(replica, mix)
