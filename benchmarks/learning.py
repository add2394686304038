"""How soon a plan mends itself when the engine is 30% slower or faster than estimated. Simulated.

    python -m benchmarks.learning [--minutes 30] [--seed 1]

The operator's own monitor, observer and planner run on a model of Kubernetes, in which a new replica loads
for five minutes. Each engine steps through single requests that arrive at random, and keeps its own queue.
It shares the time of a step with the estimate, so this shows the loop and proves no accuracy.
"""

import argparse
import statistics
from functools import partial
from itertools import count

from plimsoll.sandbox.stand_in.engine import Gauges, SimulatedEngine
from tests.manifests import infd
from tests.rollout.live_world import LiveWorld
from tests.sizing.batching_simulation import Simulation

TARGETS = {"ttft": 1.5, "tpot": 0.035}
MANIFEST = infd(
    "chat",
    "Qwen/Qwen3-32B",
    tp=2,
    traffic={
        "requestsPerSecond": 20,
        "requests": [{"inputTokens": 1000, "outputTokens": 250, "spreadPercent": 50}],
    },
    slo={name: f"{seconds}s" for name, seconds in TARGETS.items()},
)
ENGINES = {
    "30% fewer tokens/s": 1 / 0.7,
    "30% more time": 1.3,
    "As estimated": 1.0,
    "30% more tokens/s": 1 / 1.3,
}


class SteppedEngine(SimulatedEngine):
    """Reports as the stand-in does, what the step-by-step scheduler has served."""

    def __init__(self, finished, seeds, replica, clock):
        super().__init__(replica, clock)
        self._finished, self._seed, self._scheduler, self._now = finished, next(seeds), None, clock()

    def advance(self):
        end = self._clock()
        if not self._traffic:
            self._now = self._caught_up_at = end
            return Gauges()
        self._scheduler = scheduler = self._scheduler or Simulation(
            self.replica, self._traffic.mix, self._seed
        )
        sent, self._caught_up_at = self._caught_up_at, end
        while (sent := sent + scheduler.random.expovariate(self._traffic.load.amount)) < end:
            scheduler.send(sent)
        while self._now < end and (scheduler.coming or scheduler.waiting or scheduler.running):
            self._step(scheduler)
        self._now = max(self._now, end)
        used = 1 - scheduler.free_tokens / self.memory.kv_cache_tokens
        return Gauges(len(scheduler.running), len(scheduler.waiting), max(0.0, used))

    def _step(self, scheduler):
        if not (scheduler.waiting or scheduler.running):
            self._now = max(self._now, scheduler.coming[0].ready)
        while scheduler.coming and scheduler.coming[0].ready <= self._now:
            scheduler.waiting.append(scheduler.coming.popleft())
        self._now += scheduler.take_step(self._now) * self._traffic.time_factor
        for request in [each for each in scheduler.running if each.made and not each.last]:
            request.first = request.last = self._now
            self.histograms["time_to_first_token_seconds"].add(1, request.first - request.sent)
        for request in [each for each in scheduler.running if each.made == each.output]:
            scheduler.running.remove(request)
            scheduler.free_tokens += request.computed
            self._count(request)

    def _count(self, request):
        tpot = (self._now - request.first) / (request.output - 1)
        self._finished.append((request.first - request.sent, tpot))
        self.counters["request_success"] += 1
        for name, tokens in (("prompt", request.prompt), ("generation", request.output)):
            self.counters[f"{name}_tokens"] += tokens
            self.histograms[f"request_{name}_tokens"].add(1, tokens)
        self.histograms["request_time_per_output_token_seconds"].add(1, tpot)
        self.histograms["e2e_request_latency_seconds"].add(1, self._now - request.sent)


def simulate(time_factor, minutes, seed):
    """The cells of one row. The SLO is judged on each minute's requests, not by the operator."""
    finished, counts, missed = [], [], []
    world = LiveWorld(partial(SteppedEngine, finished, count(seed * 100)), h100=8)
    world.time_factor = lambda _: time_factor
    world.apply(MANIFEST)
    for minute in range(1, minutes + 1):
        finished.clear()
        counts.append(world.run(1).status()["plan"]["replicas"])
        p95 = [statistics.quantiles(times, n=20)[-1] for times in zip(*finished, strict=True)]
        missed += [minute] * any(seen > target for seen, target in zip(p95, TARGETS.values(), strict=True))
    learnt = world.status().get("learntSpeeds", [{}])[0].get("timeFactor")
    changes = [f"{now} at minute {at + 1}" for at, now in enumerate(counts) if at and now != counts[at - 1]]
    saving = world.advice().get("FasterThanPlanned", {}).get("savingPerMonth")
    return (
        f"{learnt} ({time_factor:.2f})",
        ", then ".join([str(counts[0]), *changes]),
        f"{len(missed)}, the last is minute {missed[-1]}" if missed else "0",
        world.condition("SLOMet")["status"],
        f"${saving:,.0f} a month" if saving else "",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print("| Engine | Learnt (true) | Replicas | Minutes over the SLO | SLOMet at the end | Advised saving |")
    print("|-|-|-|-|-|-|")
    for name, time_factor in ENGINES.items():
        print(f"| {name} | {' | '.join(simulate(time_factor, options.minutes, options.seed))} |", flush=True)


if __name__ == "__main__":
    main()
