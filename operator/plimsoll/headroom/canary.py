"""A canary beside the old pods: errors, and latency in rounds when a pod of each had a like load."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from plimsoll.headroom.fleet import CanaryTerms, ServedDeployment
from plimsoll.headroom.readings import EngineSample
from plimsoll.headroom.report import Comparison, LatencyKind
from plimsoll.headroom.window import History

_KINDS: tuple[LatencyKind, ...] = ("ttft", "tpot")
_BAND = 1.3  # loads within this factor are alike
_STANDARD_ERRORS = 3.0  # it is judged in every round, so chance alone must rarely fail it
_FEWEST_ROUNDS = 5  # from which to tell the spread
_NEGLIGIBLE_SECONDS: Mapping[LatencyKind, float] = {"ttft": 0.01, "tpot": 0.001}


@dataclass(slots=True)
class _Sums:
    """Of rounds, from which a mean and its error follow. Requests of one round are not independent."""

    rounds: int = 0
    count: float = 0
    seconds: float = 0
    products: tuple[float, float, float] = (0, 0, 0)  # count², count × seconds, seconds²

    def add(self, count: float, seconds: float) -> None:
        self.rounds, self.count, self.seconds = self.rounds + 1, self.count + count, self.seconds + seconds
        nn, ns, ss = self.products
        self.products = nn + count * count, ns + count * seconds, ss + seconds * seconds

    @property
    def mean(self) -> float:
        return self.seconds / self.count

    @property
    def variance(self) -> float:
        """Of the mean. One round says nothing of it, so is taken to vary as an exponential does."""
        if self.rounds == 1:
            return self.mean**2 / self.count
        nn, ns, ss = self.products
        squares = max(0.0, ss - 2 * self.mean * ns + self.mean**2 * nn)
        return squares / self.count**2 * self.rounds / (self.rounds - 1)


@dataclass(slots=True)
class _Side:
    answered: float = 0
    failed: float = 0
    bands: defaultdict[tuple[LatencyKind, int], _Sums] = field(default_factory=lambda: defaultdict(_Sums))

    def add(self, before: EngineSample, after: EngineSample) -> None:
        more = {
            name: max(0.0, count - before.counters.get(name, 0)) for name, count in after.counters.items()
        }
        self.failed += more.get("failed", 0)
        self.answered += max(more.get("answered", 0), more.get("finished", 0), more.get("failed", 0))
        both = (kind for kind in _KINDS if kind in before.latencies and kind in after.latencies)
        added = {kind: after.latencies[kind].since(before.latencies[kind]) for kind in both}
        if "ttft" not in added or added["ttft"].count <= 0:
            return
        rate = added["ttft"].count / (after.at_seconds - before.at_seconds)
        for kind, histogram in added.items():
            if histogram.count > 0:
                self.bands[kind, round(math.log(rate, _BAND))].add(histogram.count, histogram.total)

    @property
    def errors(self) -> float:
        return self.failed / self.answered if self.answered else 0.0


class _Times(NamedTuple):
    """The canary's requests in the bands that both sides have."""

    requests: float
    rounds: int
    seconds: float
    old_seconds: float  # that the old pods would have taken over them
    variances: tuple[float, float]


@dataclass(slots=True)
class CanaryWatch:
    """One trial's rounds. They are lost at a restart, which only makes the trial longer."""

    since: float
    seconds: float = 0
    new: _Side = field(default_factory=_Side)
    old: _Side = field(default_factory=_Side)
    seen: dict[str, tuple[float, float]] = field(default_factory=dict)  # by pod: its first sample, and last

    def take_in(self, deployment: ServedDeployment, history: History, window_seconds: float) -> None:
        """A pod's first window does not count, as its caches are cold."""
        spans = [0.0]
        for pod in (each for each in deployment.pods if len(history.get(each.uid, ())) >= 2):
            before, after = history[pod.uid][-2:]
            first, last = self.seen.get(pod.uid, (before.at_seconds, before.at_seconds))
            self.seen[pod.uid] = first, after.at_seconds
            if after.at_seconds > last and before.at_seconds >= first + window_seconds:
                (self.new if pod.is_canary else self.old).add(before, after)
                spans += [after.at_seconds - before.at_seconds] * pod.is_canary
        self.seconds += max(spans)
        self.seen = {uid: times for uid, times in self.seen.items() if uid in history}

    def _times(self, kind: LatencyKind) -> _Times:
        pairs = [
            (new, self.old.bands[key])
            for key, new in self.new.bands.items()
            if key[0] == kind and key in self.old.bands
        ]
        return _Times(
            sum(new.count for new, _ in pairs),
            sum(new.rounds for new, _ in pairs),
            sum(new.seconds for new, _ in pairs),
            sum(new.count * old.mean for new, old in pairs),
            (
                sum(new.count**2 * new.variance for new, _ in pairs),
                sum(new.count**2 * old.variance for new, old in pairs),
            ),
        )

    def comparison(self, terms: CanaryTerms) -> Comparison:
        """It fails only beyond chance, and passes only within every limit. In between, it goes on."""
        times = {kind: each for kind in _KINDS if (each := self._times(kind)).old_seconds > 0}
        excess: dict[LatencyKind | Literal["errors"], tuple[float, float]] = {
            "errors": self._extra_errors(terms),
            **{kind: _extra_seconds(kind, each, terms) for kind, each in times.items()},
        }
        failed = [name for name, (over, error) in excess.items() if over > _STANDARD_ERRORS * error]
        requests = times["ttft"].requests if "ttft" in times else 0
        is_enough = self.seconds >= terms.seconds and requests >= terms.requests
        return Comparison(
            terms.since,
            self.new.answered,
            {kind: each.seconds / each.old_seconds for kind, each in times.items()},
            self.new.errors,
            self.old.errors,
            has_passed=is_enough and all(over <= 0 for over, _ in excess.values()),
            failed_on=failed[0] if failed else None,
        )

    def _extra_errors(self, terms: CanaryTerms) -> tuple[float, float]:
        """Over the limit, and the standard error of that."""
        new, old = self.new, self.old
        over = new.errors - old.errors - terms.most_extra_errors
        if not (new.answered and old.answered):
            return over, math.inf
        pooled = (new.failed + old.failed + 1) / (new.answered + old.answered + 2)
        share = max(pooled, min(0.5, old.errors + terms.most_extra_errors))
        return over, math.sqrt(share * (1 - share) * (1 / new.answered + 1 / old.answered))


def _extra_seconds(kind: LatencyKind, times: _Times, terms: CanaryTerms) -> tuple[float, float]:
    allowed = max(
        terms.most_slowdown * times.old_seconds,
        times.old_seconds + _NEGLIGIBLE_SECONDS[kind] * times.requests,
    )
    error = math.sqrt(times.variances[0] + terms.most_slowdown**2 * times.variances[1])
    return times.seconds - allowed, error if times.rounds >= _FEWEST_ROUNDS else math.inf


def evidence(found: Comparison) -> str:
    """For the Event that gives the verdict."""
    times = [f"its {kind.upper()} was {ratio:.2f} times" for kind, ratio in found.slowdowns.items()]
    latency = f"{' and '.join(times)} the old pods' at a similar load" if times else ""
    errors = f"it failed {found.errors:.1%} of them, and the old pods {found.old_errors:.1%} of theirs"
    if found.failed_on:
        return f"in {found.requests:,.0f} requests, {errors if found.failed_on == 'errors' else latency}"
    return f"in {found.requests:,.0f} requests, {latency}; {errors}"
