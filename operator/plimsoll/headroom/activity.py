"""What a pod did during the window: rates and means from its samples."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from plimsoll.headroom.histogram import Histogram, merged
from plimsoll.headroom.readings import EngineSample
from plimsoll.headroom.report import LatencyKind
from plimsoll.vllm.metrics import CounterName

_STANDING_SAMPLES = 3  # a queue counts once it is in this many samples in a row (or in all there are)
_BRIEF_REQUEST_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Activity:
    """One pod's work, or several pods' added up."""

    arrivals_per_second: float
    admitted_per_second: float  # requests that got their first token
    running: float
    waiting: float
    in_flight: float
    standing_queue: float  # the least that waited in the latest samples
    rates: Mapping[CounterName, float]  # per second
    lifetime: Mapping[CounterName, float]
    latencies: Mapping[LatencyKind, Histogram]

    def per_request(self, counter: CounterName) -> float:
        """How often something happened for each request that arrived."""
        rate = self.rates.get(counter, 0.0)
        return rate / max(self.arrivals_per_second, rate) if rate else 0.0

    def quotient(self, part: CounterName, whole: CounterName) -> float | None:
        """One counter over another. When nothing was counted in the window, since the pod started."""
        for counts in (self.rates, self.lifetime):
            if part in counts and counts.get(whole, 0) > 0:
                return counts[part] / counts[whole]
        return None


def activity(samples: Sequence[EngineSample]) -> Activity | None:
    """From two or more samples of one process. None when nothing in them counts requests."""
    first, last = samples[0], samples[-1]
    seconds = last.at_seconds - first.at_seconds
    rates = {
        name: (count - first.counters[name]) / seconds
        for name, count in last.counters.items()
        if name in first.counters
    }
    latencies = {
        kind: histogram.since(first.latencies[kind])
        for kind, histogram in last.latencies.items()
        if kind in first.latencies
    }
    # First tokens are the better count: they include requests that are cancelled, or still run.
    if "ttft" in latencies:
        admitted = latencies["ttft"].count / seconds
    elif "finished" in rates:
        admitted = max(0.0, rates["finished"] + (last.running - first.running) / seconds)
    else:
        return None
    queue_growth = (last.waiting - first.waiting) / seconds
    running = fmean(sample.running for sample in samples[1:])
    waiting = fmean(sample.waiting for sample in samples[1:])
    in_flight = running + waiting
    # vLLM sets its gauges between steps, so they miss requests that take one step, as embeddings do.
    if (e2e := latencies.get("e2e")) and e2e.total < _BRIEF_REQUEST_SECONDS * e2e.count:
        in_flight = max(e2e.total / seconds, min(sample.running + sample.waiting for sample in samples))
    return Activity(
        arrivals_per_second=max(0.0, admitted + queue_growth) + rates.get("rejected", 0.0),
        admitted_per_second=admitted,
        running=running,
        waiting=waiting,
        in_flight=in_flight,
        standing_queue=min(sample.waiting for sample in samples[-_STANDING_SAMPLES:]),
        rates=rates,
        lifetime=last.counters,
        latencies=latencies,
    )


def total(activities: Sequence[Activity]) -> Activity:
    """Several pods as one."""
    kinds = dict.fromkeys(kind for each in activities for kind in each.latencies)
    latencies = {kind: merged(each.latencies.get(kind) for each in activities) for kind in kinds}
    return Activity(
        arrivals_per_second=sum(each.arrivals_per_second for each in activities),
        admitted_per_second=sum(each.admitted_per_second for each in activities),
        running=sum(each.running for each in activities),
        waiting=sum(each.waiting for each in activities),
        in_flight=sum(each.in_flight for each in activities),
        standing_queue=sum(each.standing_queue for each in activities),
        rates=_added(each.rates for each in activities),
        lifetime=_added(each.lifetime for each in activities),
        latencies={kind: histogram for kind, histogram in latencies.items() if histogram},
    )


def _added(counters: Iterable[Mapping[CounterName, float]]) -> dict[CounterName, float]:
    sums: dict[CounterName, float] = defaultdict(float)
    for counts in counters:
        for name, count in counts.items():
            sums[name] += count
    return dict(sums)
