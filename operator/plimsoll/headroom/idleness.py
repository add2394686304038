"""For how long a deployment is proven to have had no request. Any gap in the proof starts it again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from plimsoll.headroom.readings import EngineSample
from plimsoll.vllm.metrics import CounterName

# Not the HTTP server's counts, or whatever lists the models every minute would keep one awake.
_WORK: tuple[CounterName, ...] = ("finished", "rejected", "input_tokens", "output_tokens")


class _Stillness(NamedTuple):
    counts: object
    since_seconds: float
    until_seconds: float


@dataclass(frozen=True, slots=True)
class Idleness:
    """By the samples' own times, so that one that is read again proves nothing more."""

    pods: Mapping[str, _Stillness] = field(default_factory=dict)

    def after(self, samples: Mapping[str, EngineSample | None]) -> "Idleness":
        """`samples` has every ready pod; None is a failed scrape."""
        pods = {}
        for uid, sample in samples.items():
            if sample is None or sample.running or sample.waiting or "finished" not in sample.counters:
                return Idleness()
            counts = sample.process_started, [sample.counters.get(name) for name in _WORK]
            # One that has gone may have taken a request with it.
            before = self.pods.get(uid) if self.pods.keys() == samples.keys() else None
            since = before.since_seconds if before and before.counts == counts else sample.at_seconds
            pods[uid] = _Stillness(counts, since, sample.at_seconds)
        return Idleness(pods)

    @property
    def seconds(self) -> float:
        """The span that all pods' proofs cover."""
        until = min((each.until_seconds for each in self.pods.values()), default=0.0)
        return max(0.0, until - max((each.since_seconds for each in self.pods.values()), default=0.0))
