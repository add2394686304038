"""Recorded weeks of traffic, replayed under several ways to set the replica count.

    python -m benchmarks.scaling_ahead TRACE... [--peak-replicas 12] [--start-minutes 5] [--between walk]

A trace is a CSV, plain or gzipped, of evenly spaced rates: start_s or start_utc, and requests_per_s or
requests_per_minute. Each of its weeks is a row. The servers are simulated, by a table of one replica's
capacity, so this compares policies and proves no accuracy. Headroom mode runs the operator's own code.
"""

import argparse
import csv
import gzip
import math
from collections import deque
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.autoscaling import PATIENCE_SECONDS, SATURATION, WITHIN_SLO, steady
from plimsoll.api.deployment import InferenceDeploymentSpec, Scaling
from plimsoll.api.units import parse_duration_seconds
from plimsoll.headroom.look_ahead import LookAhead, Terms
from plimsoll.headroom.scaling import Recommendations, replicas_for

WEEK_MINUTES = 7 * 1440
HEADROOM = InferenceDeploymentSpec.model_fields["headroom_percent"].default / 100
HOLD_SECONDS = parse_duration_seconds(Scaling().scale_down_after)
RATES = np.linspace(0, SATURATION, 25)
RUNNING = [steady(rate).running_requests for rate in RATES]
QUEUE_TARGET = 5
HPA_USE = 0.7  # of capacity. Nearer to it, requests in flight rise so steeply that the HPA oscillates


def read(path):
    """Its rates, and the minutes between them."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        rows = list(csv.DictReader(file))
    first, second = (
        float(row["start_s"]) if "start_s" in row else datetime.fromisoformat(row["start_utc"]).timestamp()
        for row in rows[:2]
    )
    rates = [float(row.get("requests_per_s") or row.get("requests_per_minute") or 0) for row in rows]
    return np.array(rates), round((second - first) / 60)


def by_minute(rates, step, options):
    """The traces do not say what happens between their points, and a straight line flatters any trend."""
    chance = np.random.default_rng(options.seed)
    logs = np.log(np.maximum(rates, 0.01 * rates.mean()))
    found = np.interp(np.arange(len(logs) * step), np.arange(len(logs)) * step, logs)
    if options.between == "steps":
        found = np.repeat(logs, step)
    elif options.between == "walk":  # a Brownian bridge, as rough as the seven points around it
        bends = np.abs(np.diff(logs, 2, prepend=logs[0], append=logs[-1])) / math.sqrt(2)
        near = np.lib.stride_tricks.sliding_window_view(np.pad(bends, 3, "edge"), 7)
        walk = np.cumsum(chance.normal(size=(len(logs), step)), axis=1) / math.sqrt(step)
        walk -= walk[:, -1:] * np.arange(1, step + 1) / step
        found += np.roll((walk * 1.48 * np.median(near, axis=1)[:, None]).ravel(), 1)
    scale = options.peak_replicas * WITHIN_SLO / np.exp(np.percentile(found, 99))
    return (chance.poisson(np.exp(found) * scale * 60) / 60).tolist()


def headroom_mode(terms=None, headroom=HEADROOM):
    """With no terms, it follows the present load alone."""
    ahead, seen = LookAhead(), Recommendations()

    def policy(minute, rate, count, ready, queue):
        nonlocal seen
        load = rate / WITHIN_SLO
        wanted = ahead.replicas(minute * 60, load, terms) if terms else replicas_for(load, headroom)
        seen = seen.after(minute * 60, wanted, HOLD_SECONDS)
        return seen.replicas(count, HOLD_SECONDS)

    return policy


def hpa(counts_running, most):
    """Kubernetes' algorithm on an average value, with its tolerance, its limit on a rise and its window."""
    target = steady(WITHIN_SLO * HPA_USE).running_requests if counts_running else QUEUE_TARGET
    recent = deque(maxlen=5)

    def policy(minute, rate, count, ready, queue):
        total = queue + (ready * np.interp(rate / ready, RATES, RUNNING) if counts_running else 0)
        recent.append(count if abs(total / target / count - 1) <= 0.1 else math.ceil(total / target))
        return max(1, min(most, max(2 * count, count + 4), max(recent[-1], min(count, max(recent)))))

    return policy


def foresight(rates, start_minutes, headroom):
    """Each replica is ready in the minute that first needs it, and goes after the last."""

    def policy(minute, *_):
        coming = rates[minute + 1 : minute + start_minutes + 2]
        return replicas_for(max(coming, default=0) / WITHIN_SLO, headroom)

    return policy


def replay(rates, policy, start_minutes):
    """For each minute: whether it was over the SLO, the GPU-hours, and the replicas started."""
    count = replicas_for(max(rates[: start_minutes + 1]) / WITHIN_SLO, HEADROOM)
    asked, queue, found = deque([count], maxlen=start_minutes + 1), 0.0, []
    for minute, rate in enumerate(rates):
        ready = min(asked)  # a scale-down takes those that are loading first
        is_over = queue > 0 or rate > ready * WITHIN_SLO
        queue = min(max(0.0, queue + (rate - ready * SATURATION) * 60), ready * SATURATION * PATIENCE_SECONDS)
        before, count = count, policy(minute, rate, count, ready, queue)
        asked.append(count)
        found.append((is_over, before / 60, max(0, count - before)))
    return np.array(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traces", type=Path, nargs="+")
    parser.add_argument(
        "--peak-replicas", type=float, default=12, help="that a trace's 99th percentile fills"
    )
    parser.add_argument("--start-minutes", type=int, default=5)
    parser.add_argument("--between", choices=("walk", "line", "steps"), default="walk")
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    start, most, rows = options.start_minutes, math.ceil(2 * options.peak_replicas), {}
    for path in options.traces:
        rates = by_minute(*read(path), options)
        policies = {
            "Present load": headroom_mode(),
            "Looking ahead": headroom_mode(Terms(start * 60, 60, HEADROOM)),
            "Present load, 20% headroom": headroom_mode(headroom=0.2),
            "HPA on the queue": hpa(False, most),
            "HPA on requests in flight": hpa(True, most),
            "Foresight": foresight(rates, start, HEADROOM),
            "Foresight, no headroom": foresight(rates, start, 0),
        }
        found = np.array([replay(rates, policy, start) for policy in policies.values()])
        for week, first in enumerate(range(0, len(rates), WEEK_MINUTES), 1):
            rows[f"{path.name.partition('.')[0]}, {week}"] = found[:, first : first + WEEK_MINUTES].sum(
                axis=1
            )
    total = rows["All"] = sum(rows.values())
    print("Simulation. Minutes over the SLO / GPU-hours.\n")
    print(f"| Week | {' | '.join(policies)} |\n{'|-' * (len(policies) + 1)}|")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(f'{over:,.0f} / {hours:,.0f}' for over, hours, _ in row)} |")
    print(f"| Replicas started | {' | '.join(f'{each:,.0f}' for each in total[:, 2])} |")
    present, ahead, *_, perfect, bare = total
    print(
        f"\nLooking ahead: {ahead[0] / max(1, present[0]):.2f} of the minutes over the SLO, for "
        f"{ahead[1] / present[1]:.3f} of the GPU-hours; {ahead[1] / perfect[1]:.3f} of foresight's, and "
        f"{ahead[1] / bare[1]:.3f} of those with no headroom."
    )


if __name__ == "__main__":
    main()
