"""From timed requests to a stage's figures. It does no I/O."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from plimsoll.api.units import significant
from plimsoll.bench.result import Decay, Distribution, Role, Stage
from plimsoll.sizing.traffic import SLO, Load

_MOST_FAILED_SHARE = 0.01
_BUSY_CLIENT_PERCENT = 90
_HARMLESS_LAG_MS = 10
_DECAY_PERCENT = 3
# Random arrivals alone move the batch size, and TPOT with it.
_OPEN_LOOP_DECAY_PERCENT = 10
_FEWEST_FOR_DECAY = 5


@dataclass(frozen=True, slots=True)
class Sample:
    """One request. Times are seconds on one clock."""

    due_at: float
    ended_at: float
    first_token_at: float | None = None
    last_token_at: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    asked_tokens: int = 0
    error: str | None = None
    detail: str = ""

    @property
    def ttft_seconds(self) -> float | None:
        """From when it was due."""
        return None if self.first_token_at is None else self.first_token_at - self.due_at

    @property
    def tpot_seconds(self) -> float | None:
        """Unknown without `usage`, and for an answer that came all at once."""
        first, last, tokens = self.first_token_at, self.last_token_at, self.output_tokens or 0
        return (
            (last - first) / (tokens - 1)
            if first is not None and last and last > first and tokens > 1
            else None
        )

    @property
    def latency_seconds(self) -> float:
        """To the last token."""
        return (self.last_token_at or self.ended_at) - self.due_at


@dataclass(frozen=True, slots=True)
class Recording:
    """A stage's requests, warm-up included, and the window that counts."""

    load: Load
    samples: Sequence[Sample]
    opened_at: float
    closed_at: float
    client_cpu_seconds: float = 0.0
    client_lags_seconds: Sequence[float] = ()
    from_idle: bool = False

    def succeeded(self) -> list[Sample]:
        """Chosen by when they were due, since choosing by when they ended would drop the slowest."""
        return [
            each for each in self.samples if not each.error and self.opened_at <= each.due_at < self.closed_at
        ]

    def failed(self) -> list[Sample]:
        """Those that were in flight at any time in the window."""
        return [
            each
            for each in self.samples
            if each.error and each.ended_at >= self.opened_at and each.due_at < self.closed_at
        ]


def summarise(recording: Recording, role: Role, slo: SLO | None, price_per_hour: float | None) -> Stage:
    """The figures of one stage."""
    load, succeeded, failed = recording.load, recording.succeeded(), recording.failed()
    seconds = recording.closed_at - recording.opened_at
    requests_per_second, tokens_per_second = _rates(
        recording.samples, recording.opened_at, recording.closed_at
    )
    ttft = distribution([each.ttft_seconds for each in succeeded])
    cpu_percent = 100 * recording.client_cpu_seconds / seconds
    lag_ms = 1000 * _percentile(sorted(recording.client_lags_seconds) or [0.0], 95)
    cost = price_per_hour / 3600 / tokens_per_second * 1e6 if price_per_hour and tokens_per_second else None
    return Stage(
        role=role,
        concurrency=int(load.amount) if load.kind == "concurrency" else None,
        offered_requests_per_second=_rounded(load.amount) if load.kind == "rate" else None,
        from_idle=recording.from_idle or None,
        staggered=(load.kind == "concurrency" and load.amount > 1 and not recording.from_idle) or None,
        seconds=round(seconds, 3),
        requests=len(succeeded) + len(failed),
        errors=dict(Counter(each.error or "" for each in failed).most_common()),
        requests_per_second=_rounded(requests_per_second) or 0.0,
        output_tokens_per_second=_rounded(tokens_per_second),
        ttft_ms=ttft,
        tpot_ms=distribution([each.tpot_seconds for each in succeeded]),
        latency_ms=distribution([each.latency_seconds for each in succeeded]),
        mean_input_tokens=_rounded(_mean([each.input_tokens for each in succeeded])),
        mean_output_tokens=_rounded(_mean([each.output_tokens for each in succeeded])),
        cost_per_million_output_tokens=_rounded(cost),
        within_slo=_within(slo, succeeded, len(failed)) if slo else None,
        client_cpu_percent=round(cpu_percent, 1),
        client_lag_ms=round(lag_ms, 2),
        client_limited=cpu_percent >= _BUSY_CLIENT_PERCENT
        or lag_ms > max(_HARMLESS_LAG_MS, ttft.p50 / 10 if ttft else 0)
        or any(each.error == "client_limit" for each in failed),
        decay=_decay(recording) if role == "soak" else None,
    )


def _rates(samples: Sequence[Sample], start: float, end: float) -> tuple[float, float | None]:
    # Each request counts by the share of its life spent in the window. Counting whole ones as they end
    # would be off by up to a batch, which is most of a stage that is short against its requests.
    shares = [
        (overlap / (each.ended_at - each.due_at), each.output_tokens)
        for each in samples
        if not each.error and (overlap := min(each.ended_at, end) - max(each.due_at, start)) > 0
    ]
    requests_per_second = sum(share for share, _ in shares) / (end - start)
    if any(tokens is None for _, tokens in shares):
        return requests_per_second, None
    return requests_per_second, sum(share * (tokens or 0) for share, tokens in shares) / (end - start)


def _within(slo: SLO, succeeded: list[Sample], failures: int) -> bool | None:
    if not succeeded or failures > _MOST_FAILED_SHARE * (len(succeeded) + failures):
        return False
    verdict: bool | None = True
    for target, values in (
        (slo.ttft_seconds, [each.ttft_seconds for each in succeeded]),
        (slo.tpot_seconds, [each.tpot_seconds for each in succeeded if (each.output_tokens or 2) > 1]),
        (slo.latency_seconds, [each.latency_seconds for each in succeeded]),
    ):
        if target is None or not values:
            continue
        if not (known := [value for value in values if value is not None]):
            verdict = None
        elif 100 * sum(value <= target for value in known) < slo.percentile * (len(known) + failures):
            return False
    return verdict


def _decay(recording: Recording) -> Decay | None:
    third = (recording.closed_at - recording.opened_at) / 3
    spans = [(start, start + third) for start in (recording.opened_at, recording.closed_at - third)]
    succeeded = recording.succeeded()
    early, late = ([each for each in succeeded if start <= each.due_at < end] for start, end in spans)
    if len(early) < _FEWEST_FOR_DECAY:
        return None
    tpot, tpot_is_real = _change([each.tpot_seconds for each in early], [each.tpot_seconds for each in late])
    ttft, _ = _change([each.ttft_seconds for each in early], [each.ttft_seconds for each in late])
    throughput, least_percent = None, _OPEN_LOOP_DECAY_PERCENT
    decayed = len(late) < len(early) / 2
    if recording.load.kind == "concurrency":  # in an open loop, throughput is whatever was offered
        rates = [_rates(recording.samples, start, end) for start, end in spans]
        before, after = (
            tokens if all(each[1] for each in rates) and tokens else requests for requests, tokens in rates
        )
        throughput, least_percent = round(100 * (after / before - 1), 1), _DECAY_PERCENT
        _, slower = _change([each.latency_seconds for each in early], [each.latency_seconds for each in late])
        decayed |= slower and throughput <= -_DECAY_PERCENT
    return Decay(
        tpot_change_percent=tpot,
        ttft_change_percent=ttft,
        throughput_change_percent=throughput,
        decayed=decayed or (tpot_is_real and (tpot or 0) >= least_percent),
    )


def _change(early: Sequence[float | None], late: Sequence[float | None]) -> tuple[float | None, bool]:
    """The change of the mean in percent, and whether it is beyond three standard errors."""
    before, after = ([value for value in values if value] for values in (early, late))
    if min(len(before), len(after)) < _FEWEST_FOR_DECAY:
        return None, False
    error = math.sqrt(variance(before) / len(before) + variance(after) / len(after))
    rise = fmean(after) - fmean(before)
    return round(100 * rise / fmean(before), 1), abs(rise) > 3 * error


def distribution(seconds: Sequence[float | None]) -> Distribution | None:
    """Of those that are known, in milliseconds."""
    if not (known := sorted(1000 * value for value in seconds if value is not None)):
        return None
    p50, p90, p95, p99 = (round(_percentile(known, percent), 3) for percent in (50, 90, 95, 99))
    return Distribution(mean=round(sum(known) / len(known), 3), p50=p50, p90=p90, p95=p95, p99=p99)


def _percentile(ascending: Sequence[float], percent: int) -> float:
    """Linear between the nearest ranks, as `vllm bench serve` has it."""
    rank = (len(ascending) - 1) * percent / 100
    below, above = ascending[math.floor(rank)], ascending[math.ceil(rank)]
    return below + (above - below) * (rank % 1)


def _mean(values: Sequence[int | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def _rounded(value: float | None) -> float | None:
    return None if value is None else significant(value, 6)
