"""A simulated day with a spike: GPU-hours and minutes over the SLO, for three ways to set the replica count.

    python benchmarks/autoscaling.py [--load-minutes 5] [--seed 1]

The servers are a fluid model built on the sizing engine, so this compares policies and proves no accuracy.
Headroom mode runs the operator's own code on the model's readings.
"""

import argparse
import math
import random
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import lru_cache

from plimsoll.api.deployment import Scaling
from plimsoll.api.units import parse_duration_seconds
from plimsoll.headroom.assess import assess
from plimsoll.headroom.fleet import ServedDeployment, ServingPod
from plimsoll.headroom.look_ahead import LookAhead, Terms
from plimsoll.headroom.readings import EngineSample, Readings
from plimsoll.headroom.scaling import Recommendations
from plimsoll.headroom.window import advance
from plimsoll.models.catalogue import lookup
from plimsoll.sizing.hardware.gpus import GPUS
from plimsoll.sizing.replica import Engine, Replica
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load, RequestClass

TICK_SECONDS, DAY_SECONDS = 15, 86_400
REPLICA = Replica(lookup("meta-llama/Llama-3.1-8B-Instruct"), GPUS["H100-SXM"], Engine(8192, 512, 8192))
REQUEST = RequestClass(1000, 250)
TARGETS = SLO(ttft_seconds=0.5, tpot_seconds=0.04)
WITHIN_SLO = capacity(REPLICA, (REQUEST,), TARGETS, "rate").load
SATURATION = max(
    predict(REPLICA, (REQUEST,), Load("concurrency", batch)).requests_per_second
    for batch in range(32, 513, 8)
)
NIGHT_RATE, DAILY_PEAK_RATE, SPIKE_FACTOR = 15, 100, 2
SPIKE_HOURS = (14.0, 14.75)
HPA_WINDOW_SECONDS = 300
PATIENCE_SECONDS = 60  # clients that have queued this long give up


def replicas_for(rate, headroom=0.15):
    return math.ceil(rate / (WITHIN_SLO * (1 - headroom)))


MOST_REPLICAS = replicas_for(DAILY_PEAK_RATE * SPIKE_FACTOR)


def day(seed):
    """Requests a second at each tick: a daily wave, a spike that rises in a minute, and random arrivals."""
    chance = random.Random(seed)
    for now in range(0, DAY_SECONDS, TICK_SECONDS):
        hour = now / 3600
        rate = NIGHT_RATE + (DAILY_PEAK_RATE - NIGHT_RATE) * math.sin(math.pi * (hour - 3) / 24) ** 2
        rise = min(1.0, (hour - SPIKE_HOURS[0]) * 60) if SPIKE_HOURS[0] <= hour < SPIKE_HOURS[1] else 0.0
        arrivals = rate * (1 + (SPIKE_FACTOR - 1) * rise) * TICK_SECONDS
        yield now, max(0.0, chance.gauss(arrivals, math.sqrt(arrivals))) / TICK_SECONDS


@lru_cache
def steady(rate):
    return predict(REPLICA, (REQUEST,), Load("rate", max(0.1, min(rate, 0.98 * SATURATION))))


@dataclass
class Server:
    """One pod. Its queue stays with it when others join."""

    name: str
    ready_at: float
    backlog: float = 0.0
    served_rate: float = 0.0
    counters: Counter = field(default_factory=Counter)

    def serve(self, rate):
        """Returns whether its requests met the SLO in this tick."""
        self.served_rate = min(SATURATION, rate + self.backlog / TICK_SECONDS)
        backlog = max(0.0, self.backlog + (rate - SATURATION) * TICK_SECONDS)
        self.backlog = min(backlog, SATURATION * PATIENCE_SECONDS)
        done = self.served_rate * TICK_SECONDS
        self.counters.update(finished=done, sized=done)
        for name in ("input_tokens", "output_tokens"):
            self.counters.update(dict.fromkeys((name, f"sized_{name}"), done * getattr(REQUEST, name)))
        return self.served_rate <= WITHIN_SLO and not self.backlog

    def sample(self, now):
        state = steady(round(self.served_rate, 1))
        return EngineSample(
            now, state.running_requests, self.backlog, state.kv_cache_usage, dict(self.counters)
        )

    @property
    def gpu_utilization(self):
        """The share of time in which any request runs, which is what DCGM_FI_DEV_GPU_UTIL reads."""
        return -math.expm1(-steady(round(self.served_rate, 1)).running_requests)


class UtilizationHPA:
    """Kubernetes' algorithm on GPU utilization, with its tolerance and stabilization window."""

    def __init__(self, target):
        self._target, self._recent = target, deque(maxlen=HPA_WINDOW_SECONDS // TICK_SECONDS)

    def __call__(self, now, servers):
        # Pods that are loading count as idle.
        used = sum(each.gpu_utilization for each in servers if each.ready_at <= now)
        is_close = abs(used / len(servers) / self._target - 1) <= 0.1
        self._recent.append(len(servers) if is_close else math.ceil(used / self._target))
        return max(self._recent[-1], min(len(servers), max(self._recent)))


class HeadroomMode:
    """`scaling.mode: Headroom`, from vLLM's counters to the count."""

    def __init__(self, start_seconds, headroom, scale_down_after=None):
        self._window_seconds = parse_duration_seconds(scale_down_after or Scaling().scale_down_after)
        self._terms = Terms(start_seconds, 60, headroom)
        self._history, self._ahead, self._seen = {}, LookAhead(), Recommendations()

    def __call__(self, now, servers):
        samples = {each.name: each.sample(now) for each in servers if each.ready_at <= now}
        self._history = advance(self._history, samples, 60)
        pods = tuple(
            ServingPod(each.name, each.name, "", 0, "node", each.name in samples, "h100", REPLICA, 2.1)
            for each in servers
        )
        load = Load("rate", DAILY_PEAK_RATE)
        deployment = ServedDeployment(
            "default", "chat", pods, (REQUEST,), load, TARGETS, self._terms.headroom_fraction, REPLICA
        )
        needed = assess(deployment, Readings(self._history, {})).needed_replicas
        wanted = None if needed is None else self._ahead.replicas(now, needed, self._terms)
        self._seen = self._seen.after(now, wanted, self._window_seconds)
        return self._seen.replicas(len(servers), self._window_seconds)


def simulate(policy, first_count, load_seconds, seed):
    """GPU-hours, minutes in which any replica missed the SLO, and changes of the count."""
    servers = [Server(f"first-{number}", 0) for number in range(first_count)]
    gpu_seconds = seconds_over = changes = 0
    for now, rate in day(seed):
        ready = [each for each in servers if each.ready_at <= now]
        seconds_over += TICK_SECONDS * (False in [each.serve(rate / len(ready)) for each in ready])
        gpu_seconds += TICK_SECONDS * len(servers) * REPLICA.gpus
        count = max(1, min(MOST_REPLICAS, policy(now, servers)))
        changes += count != len(servers)
        servers = servers[:count] + [
            Server(f"{now}-{number}", now + load_seconds) for number in range(count - len(servers))
        ]
    return gpu_seconds / 3600, seconds_over / 60, changes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--load-minutes", type=float, default=5, help="from a new replica to its first request"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    daily, planned = replicas_for(DAILY_PEAK_RATE), replicas_for(next(day(options.seed))[1])
    start_seconds = options.load_minutes * 60
    policies = {
        f"Static, for the spike ({MOST_REPLICAS} replicas)": (lambda *_: MOST_REPLICAS, MOST_REPLICAS),
        f"Static, for the daily peak ({daily} replicas)": (lambda *_: daily, daily),
        "HPA on GPU utilization, target 70%": (UtilizationHPA(0.7), planned),
        "Headroom mode, defaults": (HeadroomMode(start_seconds, 0.15), planned),
        "Headroom mode, scaleDownAfter 5m": (HeadroomMode(start_seconds, 0.15, "5m"), planned),
        "Headroom mode, headroomPercent 50": (HeadroomMode(start_seconds, 0.5), planned),
    }
    print(
        f"Simulation. A replica carries {WITHIN_SLO:.1f} requests/s in the SLO, {SATURATION:.1f} at most.\n"
    )
    print("| Policy | GPU-hours | Minutes over the SLO | Changes |\n|-|-|-|-|")
    for name, (policy, first_count) in policies.items():
        gpu_hours, minutes, changes = simulate(policy, first_count, start_seconds, options.seed)
        print(f"| {name} | {gpu_hours:.0f} | {minutes:.0f} | {changes} |")


if __name__ == "__main__":
    main()
