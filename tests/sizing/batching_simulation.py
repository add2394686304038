"""vLLM's scheduler, one step and one request at a time, to check the analytic queueing against.

It shares the time of a single step and the size of the cache with the product, and nothing else.
"""

import random
import statistics
from collections import deque
from dataclasses import dataclass

from plimsoll.sizing.memory.estimate import estimate_memory, request_cache_bytes
from plimsoll.sizing.speed.constants import CALIBRATION
from plimsoll.sizing.speed.step import StepModel


@dataclass(slots=True)
class Request:
    sent: float
    ready: float  # when it reaches the scheduler
    prompt: int
    output: int
    computed: int = 0
    made: int = 0
    first: float = 0.0
    last: float = 0.0


@dataclass
class Outcome:
    requests_per_second: float
    ttft: list
    tpot: list
    latency: list

    def mean(self, name):
        return statistics.fmean(getattr(self, name))

    def percentile(self, name, percentile):
        return statistics.quantiles(getattr(self, name), n=100)[percentile - 1]


class Simulation:
    """Dense attention only: every token takes the same room and the same time to read."""

    def __init__(self, replica, mix, seed=0):
        self.engine, self.mix, self.random = replica.engine, mix, random.Random(seed)
        self.step = StepModel(replica)
        token_bytes = (request_cache_bytes(replica, 2048) - request_cache_bytes(replica, 1024)) / 1024
        self.free_tokens = int(estimate_memory(replica).kv_cache_bytes / token_bytes)
        self.read_seconds = self.step.decode_attention(1).seconds
        self.coming, self.waiting, self.running = deque(), deque(), []

    def send(self, now):
        kind = self.random.choices(self.mix, [each.weight for each in self.mix])[0]
        prompt, output = (
            max(1, round(mean * (1 + self.random.uniform(-kind.spread, kind.spread))))
            for mean in (kind.input_tokens, kind.output_tokens)
        )
        ready = now + CALIBRATION.request_seconds + prompt * CALIBRATION.tokenize_seconds
        self.coming.append(Request(now, ready, prompt, output))

    def run(self, load, requests, evenly_spaced=False, steady=True):
        """With `steady`, the first fifth and the last tenth of the requests are not counted."""
        closed = load.kind == "concurrency"
        now, sent = 0.0, min(int(load.amount), requests) if closed else requests
        gaps = [1.0 if evenly_spaced else self.random.expovariate(1) for _ in range(sent)]
        # Near saturation, a sample whose rate is 2% off has latencies that are 15% off.
        gap_seconds = 0.0 if closed else 1 / load.amount / statistics.fmean(gaps)
        for gap in gaps:
            self.send(now)
            now += gap * gap_seconds
        now, done, known_at = 0.0, [], 0.0
        while len(done) < requests:
            if not self.running and not self.waiting:
                known_at = now = max(now, self.coming[0].ready)
            # Asynchronous scheduling fixed this step as the last one began.
            while self.coming and self.coming[0].ready <= (known_at if self.step.is_async else now):
                self.waiting.append(self.coming.popleft())
            known_at = now
            now += self.take_step(now)
            for request in [each for each in self.running if each.made == each.output]:
                self.running.remove(request)
                self.free_tokens += request.computed
                request.last = now
                done.append(request)
                if sent < requests:
                    self.send(now)
                    sent += 1
        return _outcome(done, steady)

    def take_step(self, now):
        budget, attention, gaining = self.engine.max_num_batched_tokens, 0.0, []
        index, preempted = 0, False
        while budget > 0:
            if index == len(self.running) and (preempted or not self.admit()):
                break
            request = self.running[index]
            tokens = min(request.prompt + request.made - request.computed, budget)
            while tokens > self.free_tokens and index < len(self.running):
                self.preempt_newest()
                preempted = True
            if index == len(self.running):
                break
            if tokens == 1:
                attention += request.computed * self.read_seconds
            else:
                attention += self.step.prefill_attention(request.computed + tokens, request.computed).seconds
            request.computed += tokens
            self.free_tokens -= tokens
            budget -= tokens
            index += 1
            if request.computed == request.prompt + request.made:
                gaining.append(request)
        seconds = self.step.seconds(index, self.engine.max_num_batched_tokens - budget, attention)
        for request in gaining:
            request.made += 1
            request.first = request.first or now + seconds
        return seconds

    def admit(self):
        if not self.waiting or len(self.running) >= self.engine.max_num_seqs:
            return False
        if self.waiting[0].prompt + self.waiting[0].made > self.free_tokens:
            return False
        self.running.append(self.waiting.popleft())
        return True

    def preempt_newest(self):
        request = self.running.pop()
        self.free_tokens += request.computed
        request.computed = 0
        self.waiting.appendleft(request)


def _outcome(done, steady):
    first, last = (len(done) // 5, len(done) * 9 // 10) if steady else (0, len(done))
    seconds = done[last - 1].last - (done[first].last if steady else 0.0)
    counted = sorted(done, key=lambda each: each.sent)[first:last]
    return Outcome(
        (last - first) / seconds,
        [each.first - each.sent for each in counted],
        [(each.last - each.first) / max(1, each.output - 1) for each in counted],
        [each.last - each.sent for each in counted],
    )
