"""A simulated week of public traces with spot losses and stock-outs: the bill and minutes over the SLO.

    python -m benchmarks.week TRACES [--seed 1] [--days 7] [--every-event]

The plans, Headroom mode and the bill are the operator's own code. Kubernetes, the cloud and the servers are
models, and the servers follow our own estimates, so this compares policies and proves no accuracy.
"""

import argparse
import csv
import gzip
import math
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.week_cloud import LOAD_MINUTES, NODE_START_MINUTES, Cloud, Troubles
from plimsoll.headroom.assess import assess
from plimsoll.headroom.readings import EngineSample, Readings
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import Load
from tests.manifests import infd


class Trace(NamedTuple):
    """A deployment, which gets `share` of the file's requests."""

    file: str
    share: float
    model: str
    input_tokens: int
    output_tokens: int
    slo: dict


TRACES = {
    "chat": Trace(
        "servegen_m-large_10min.csv.gz",
        0.25,
        "meta-llama/Llama-3.3-70B-Instruct",
        400,
        270,
        {"ttft": "2s", "tpot": "50ms"},
    ),
    "short": Trace(
        "servegen_m-small_10min.csv.gz",
        1,
        "meta-llama/Llama-3.1-8B-Instruct",
        150,
        25,
        {"ttft": "500ms", "tpot": "50ms"},
    ),
    "code": Trace("azure_2024_code_15min_from_chart.csv", 1, "Qwen/Qwen3-32B", 2048, 28, {"latency": "4s"}),
}
SPOT = {"allowSpot": True}
# Whether a plan may have several groups, and each deployment's placement.
POLICIES = {
    "One pool": (False, {}),
    "Several pools": (True, {}),
    "One pool, spot allowed": (False, SPOT),
    "Several pools, half on spot at most": (True, SPOT | {"maxSpotPercent": 50}),
}
RATE_STEP = 1.02  # readings are rounded to this, so that a report can be used again


def read_rates(folder, trace, minutes):
    """Requests a second in each minute, on straight lines between the file's rows."""
    path = folder / trace.file
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        rows = list(csv.DictReader(file))
    if "requests_per_s" in rows[0]:
        step, rates = 10, [float(row["requests_per_s"]) for row in rows]
    else:
        step, rates = 15, [float(row["requests_per_minute"]) / 60 for row in rows]
    rates = [trace.share * each for each in (*rates, rates[-1])]
    places = (divmod(minute, step) for minute in range(minutes))
    return [rates[row] + (rates[row + 1] - rates[row]) * past / step for row, past in places]


@cache
def within_slo(replica, mix, slo):
    """The requests a second that one replica carries."""
    return capacity(replica, mix, slo, "rate").load


@cache
def a_minute_of_samples(replica, mix, slo, rate):
    """What a pod would show. It carries no queue into the next minute."""
    state = predict(replica, mix, Load("rate", min(rate, within_slo(replica, mix, slo))))
    counters = dict.fromkeys(("finished", "sized"), rate)
    for name in ("input_tokens", "output_tokens"):
        counters |= dict.fromkeys((name, f"sized_{name}"), rate * getattr(mix[0], name))
    return tuple(
        EngineSample(
            at, state.running_requests, 0, state.kv_cache_usage, {k: v * at for k, v in counters.items()}
        )
        for at in (60, 120)
    )


@dataclass
class Week:
    """One policy's totals."""

    dollars: float = 0.0
    idle_dollars: float = 0.0
    minutes_over: int = 0
    minutes_down: int = 0
    reports: dict = field(default_factory=dict)

    def serve(self, cloud, key, rate):
        """A minute of one deployment's traffic, shared evenly as a Service does. Returns its report."""
        served = cloud.served(key)
        ready = [pod for pod in served.pods if pod.ready]
        shapes = Counter(pod.replica for pod in ready)
        weakest = min((within_slo(each, served.mix, served.slo) for each in shapes), default=0)
        self.minutes_over += rate > weakest * len(ready)
        self.minutes_down += not ready
        share = RATE_STEP ** round(math.log(max(rate, 0.01) / max(1, len(ready)), RATE_STEP))
        scene = key, share, frozenset(shapes.items()), served.planned, served.is_split
        if scene not in self.reports:
            samples = {p.uid: a_minute_of_samples(p.replica, served.mix, served.slo, share) for p in ready}
            self.reports[scene] = assess(served, Readings(samples, {}))
        return self.reports[scene]

    def pay(self, bill):
        """For a minute."""
        self.dollars += bill.per_hour / 60
        self.idle_dollars += sum(pool.idle_per_hour for pool in bill.pools.values()) / 60


def simulate(cloud, rates, placement):
    """The fleet starts ready for its first minute's traffic, which is all that it declares."""
    week = Week()
    for name, trace in TRACES.items():
        requests = [{"inputTokens": trace.input_tokens, "outputTokens": trace.output_tokens}]
        spec = {
            "traffic": {"requestsPerSecond": round(fmean(rates[name][:10]), 1), "requests": requests},
            "slo": trace.slo,
            "precision": {"weights": "fp8"},
            "scaling": {"mode": "Headroom", "maxReplicas": 64, "scaleDownAfter": "1h"},
        }
        cloud.apply(infd(name, trace.model, placement=placement, **spec))
    for _ in range(3 + NODE_START_MINUTES + LOAD_MINUTES):
        cloud.next_minute()
    for minute, now in enumerate(zip(*rates.values(), strict=True)):
        keys = (("default", name) for name in rates)
        reports = {key: week.serve(cloud, key, rate) for key, rate in zip(keys, now, strict=True)}
        week.pay(cloud.bill())
        cloud.autoscaler.take_in(reports, cloud.now)
        cloud.next_minute(minute)
    return week


def in_one_pool():
    """The same planner, but a plan stays one group, which moves whole."""
    return patch("plimsoll.rollout.resource._may_span_pools", lambda *_: False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traces", type=Path, help="the folder of the traces")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--days", type=int, default=7, choices=range(1, 8))
    parser.add_argument("--every-event", action="store_true", help="decide as often as the operator does")
    options = parser.parse_args()
    if absent := [each.file for each in TRACES.values() if not (options.traces / each.file).is_file()]:
        parser.error(f"{options.traces} lacks {', '.join(absent)}")
    minutes = options.days * 24 * 60
    rates = {name: read_rates(options.traces, trace, minutes) for name, trace in TRACES.items()}
    troubles = Troubles.drawn(options.seed, minutes)
    print(f"Simulation of {options.days} days. Minutes are summed over {len(TRACES)} deployments.\n")
    titles = ["Bill", "For idle GPUs", "Minutes over the SLO", "With no replica", "Spot losses", "Starts"]
    print(f"| Plans | {' | '.join(titles)} |\n|-{'|-' * len(titles)}|")
    for name, (may_split, placement) in POLICIES.items():
        cloud = Cloud(options.seed, troubles, hears_all=options.every_event)
        with nullcontext() if may_split else in_one_pool():
            week = simulate(cloud, rates, placement)
        counts = week.minutes_over, week.minutes_down, cloud.lost_nodes, cloud.started_pods
        cells = [f"${each:,.0f}" for each in (week.dollars, week.idle_dollars)] + [f"{n:,}" for n in counts]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\n{time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
