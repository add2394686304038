"""A trace through replicas behind a Service, step by step. It shares no formula with the queueing model."""

import random

from plimsoll.sizing.speed.constants import CALIBRATION
from tests.sizing.batching_simulation import Request, Simulation

_MOST_STEPS_AT_ONCE = 32


class _Replica(Simulation):
    """It has no prefix cache, so every prompt is computed in full."""

    def serve(self, arrivals):
        requests = [
            Request(
                at, at + CALIBRATION.request_seconds + prompt * CALIBRATION.tokenize_seconds, prompt, output
            )
            for at, prompt, output in arrivals
        ]
        self.coming.extend(sorted(requests, key=lambda each: each.ready))
        now = known_at = 0.0
        while self.coming or self.waiting or self.running:
            if not self.running and not self.waiting:
                known_at = now = max(now, self.coming[0].ready)
            while self.coming and self.coming[0].ready <= (known_at if self.step.is_async else now):
                self.waiting.append(self.coming.popleft())
            if not self.running and self.waiting[0].prompt + self.waiting[0].output > self.free_tokens:
                self.waiting.popleft().first = float("inf")  # it would never fit
                continue
            known_at = now = now + self._decode_quietly(now)
            now += self.take_step(now)
            for request in [each for each in self.running if each.made >= each.output]:
                self.running.remove(request)
                self.free_tokens += request.computed
                request.last = now
        return requests

    def _decode_quietly(self, now):
        """Takes at once the steps in which nothing starts, ends or arrives."""
        count = len(self.running)
        if not count or (self.waiting and self._would_admit()):
            return 0.0
        if any(each.computed + 1 != each.prompt + each.made or not each.made for each in self.running):
            return 0.0
        left = min(each.output - each.made for each in self.running)
        steps = min(_MOST_STEPS_AT_ONCE, left - 1, self.free_tokens // count - 1)
        tokens = sum(each.computed for each in self.running) + count * max(0, steps) / 2
        seconds = self.step.seconds(count, count, tokens * self.read_seconds)
        if self.coming:
            steps = min(steps, int((self.coming[0].ready - now) / seconds))
        if steps < 1:
            return 0.0
        for each in self.running:
            each.computed += steps
            each.made += steps
        self.free_tokens -= steps * count
        return steps * seconds

    def _would_admit(self):
        first = self.waiting[0]
        return len(self.running) < self.engine.max_num_seqs and first.prompt + first.made <= self.free_tokens


def replay(replica, replicas, arrivals, seed=0):
    """`arrivals` are (seconds from 0, prompt, answer). Each goes to any replica, as a Service sends it."""
    dice, shares = random.Random(seed), [[] for _ in range(replicas)]
    for each in arrivals:
        dice.choice(shares).append(each)
    return [request for share in shares for request in _Replica(replica, ()).serve(share)]


def attainment(requests, slo):
    """The share of requests within the target, for the target that fewest meet."""
    ttft = sum(each.first - each.sent <= slo.ttft_seconds for each in requests)
    tpot = sum(0 <= each.last - each.first <= slo.tpot_seconds * max(1, each.output - 1) for each in requests)
    return min(ttft, tpot) / len(requests)
