"""Two runs side by side, and whether the second is worse than a limit allows. No I/O."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from plimsoll.bench.differences import cautions, slo_words, unlike
from plimsoll.bench.stored import NOTABLE_ERROR_SHARE, Measurement, Run

Verdict = Literal["passed", "regressed", "notComparable"]

_TAIL_REQUESTS = 200  # below it, a 95th percentile rests on fewer than ten requests
_NEIGHBOURS = 64
_TIMING_NOISE_MS = {"ttft": 5.0, "tpot": 0.2}  # what a client's own scheduling can add


@dataclass(frozen=True, slots=True)
class Figure:
    """One quantity in both runs. Only those that are `gated` can fail a gate."""

    name: str
    label: str
    a: float | None
    b: float | None
    higher_is_better: bool = True
    gated: bool = False
    noise: float = 0.0  # a smaller difference is no regression, whatever its percentage

    @property
    def change_percent(self) -> float | None:
        """From A to B."""
        return 100 * (self.b - self.a) / self.a if self.a and self.b is not None else None

    def regressed(self, limit_percent: float) -> bool:
        """Whether B is worse than A by more than the limit."""
        if not self.gated or self.a is None or self.b is None:
            return False
        loss = self.a - self.b if self.higher_is_better else self.b - self.a
        return round(loss - max(self.noise, self.a * limit_percent / 100), 9) > 0


@dataclass(frozen=True, slots=True)
class Section:
    """The figures at one load, or at one ceiling."""

    title: str
    figures: tuple[Figure, ...]


@dataclass(frozen=True, slots=True)
class Comparison:
    """`verdict` is None without a limit. `reasons` are its own."""

    a: Run
    b: Run
    sections: tuple[Section, ...]
    warnings: tuple[str, ...]
    max_regression_percent: float | None
    verdict: Verdict | None
    reasons: tuple[str, ...]


class _Pair(NamedTuple):
    title: str
    a: Measurement
    b: Measurement
    gates_throughput: bool = False
    gates_latency: bool = False


def compare_runs(
    a: Run, b: Run, max_regression_percent: float | None = None, allow_unlike: bool = False
) -> Comparison:
    """A is the baseline."""
    pairs = list(_ceilings(a, b)) or list(_same_loads(a, b)) or list(_best(a, b))
    sections = [Section(pair.title, tuple(_figures(pair, a, b))) for pair in pairs]
    sections += _lost_slo(a, b)
    stages = [(pair.a, pair.b) for pair in pairs]
    differences = unlike(a, b, stages)
    gaps = list(_gaps(a, b, pairs, sections))
    verdict: Verdict | None = None
    reasons: list[str] = []
    if (limit := max_regression_percent) is not None:
        verdict, reasons = _gate(sections, limit, [] if allow_unlike else differences, gaps)
    told = set(reasons)
    warnings = tuple(each for each in (*differences, *gaps, *cautions(a, b, stages)) if each not in told)
    return Comparison(a, b, tuple(sections), warnings, limit, verdict, tuple(reasons))


def _gate(
    sections: list[Section], limit: float, differences: list[str], gaps: list[str]
) -> tuple[Verdict, list[str]]:
    if differences:
        return "notComparable", differences
    regressions = [
        f"{section.title}: {each.label} went from {each.a:,.5g} to {each.b:,.5g}"
        + (f" ({each.change_percent:+.1f}%)" if each.change_percent else "")
        for section in sections
        for each in section.figures
        if each.regressed(limit)
    ]
    if regressions:
        return "regressed", regressions
    return ("notComparable", gaps) if gaps else ("passed", [])


def _gaps(a: Run, b: Run, pairs: list[_Pair], sections: list[Section]) -> Iterator[str]:
    """Why finding no regression would not show that there is none."""
    if not any(each.gated and each.a and each.b is not None for part in sections for each in part.figures):
        yield "the runs have no load or ceiling in common that both measured: repeat B with the options of A"
    elif a.saturation and not b.saturation:
        yield "A found the saturation throughput and B did not: repeat B with the options of A"
    elif a.highest_within_slo and slo_words(a.slo) != slo_words(b.slo):
        yield "B was not run with the SLO of A: repeat it with the options of A"
    elif not a.saturation and (missing := {e.load for e in a.stages} - {e.load for e in b.stages}):
        yield f"B did not measure {', '.join(sorted(missing))}: repeat it with the options of A"
    if b.interrupted:
        yield "B was interrupted"
    gated = [pair.a for pair in pairs if pair.gates_throughput or pair.gates_latency]
    if any(not each.requests_per_second for each in gated):
        yield "no request of a stage of A succeeded: measure A again"
    if any(each.client_limited for each in gated):
        yield "A was limited by the client, so a slower server would not show: measure A again"


def _ceilings(a: Run, b: Run) -> Iterator[_Pair]:
    """Each ceiling is reached at a load of its own, so their latencies are shown but not gated."""
    if a.saturation and b.saturation:
        yield _Pair("At saturation", a.stages[a.saturation.stage], b.stages[b.saturation.stage], True)
    if a.highest_within_slo and b.highest_within_slo:
        stages = a.stages[a.highest_within_slo.stage], b.stages[b.highest_within_slo.stage]
        yield _Pair("Highest rate within the SLO", *stages, slo_words(a.slo) == slo_words(b.slo))


def _lost_slo(a: Run, b: Run) -> list[Section]:
    if not a.highest_within_slo or b.highest_within_slo or not b.saturation or b.interrupted:
        return []
    if slo_words(a.slo) != slo_words(b.slo):
        return []
    lost = Figure("requestsPerSecond", "requests/s", a.highest_within_slo.requests_per_second, 0, gated=True)
    return [Section("Highest rate within the SLO", (lost,))]


def _same_loads(a: Run, b: Run) -> Iterator[_Pair]:
    """Of several stages at one load, the nearest in lengths pair up, and of those the last."""

    # By load, then in order of total length, so that only a stage's neighbours need to be looked at.
    by_load: dict[str, dict[tuple[float, float], int]] = {}
    for index, stage in enumerate(b.stages):
        by_load.setdefault(stage.load, {})[_lengths(stage)] = index
    ordered = {load: sorted(indexes, key=sum) for load, indexes in by_load.items()}
    for ours in a.stages:
        if indexes := by_load.get(ours.load):
            prompt, answer = _lengths(ours)
            at = bisect_left(ordered[ours.load], prompt + answer, key=sum)
            near = ordered[ours.load][max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]
            _, later = min((abs(x - prompt) + abs(y - answer), -indexes[x, y]) for x, y in near)
            # In an open loop, throughput is the rate that chance offered.
            yield _Pair(f"At {ours.load}", ours, b.stages[-later], bool(ours.concurrency), True)


def _lengths(stage: Measurement) -> tuple[float, float]:
    return stage.mean_input_tokens or 0, stage.mean_output_tokens or 0


def _best(a: Run, b: Run) -> Iterator[_Pair]:
    if a.stages and b.stages:
        first, second = (max(run.stages, key=lambda each: each.requests_per_second) for run in (a, b))
        yield _Pair(f"Highest throughput, at {first.load} and {second.load}", first, second)


def _figures(pair: _Pair, a: Run, b: Run) -> Iterator[Figure]:
    return (each for each in _all_figures(pair, a, b) if each.a is not None or each.b is not None)


def _all_figures(pair: _Pair, a: Run, b: Run) -> Iterator[Figure]:
    tokens = pair.a.output_tokens_per_second, pair.b.output_tokens_per_second
    gates = pair.gates_throughput
    yield Figure("outputTokensPerSecond", "output tokens/s", *tokens, gated=gates)
    rates = pair.a.requests_per_second, pair.b.requests_per_second
    yield Figure("requestsPerSecond", "requests/s", *rates, gated=gates and None in tokens)
    per_gpu = _over(tokens[0], a.environment.gpus), _over(tokens[1], b.environment.gpus)
    yield Figure("outputTokensPerSecondPerGPU", "output tokens/s per GPU", *per_gpu)
    costs = _cost(tokens[0], a.price_per_hour), _cost(tokens[1], b.price_per_hour)
    yield Figure("costPerMillionOutputTokens", "$ per million output tokens", *costs, higher_is_better=False)
    yield from _latencies(pair, a, b)
    errors = 100 * pair.a.error_share, 100 * pair.b.error_share
    gates = gates or pair.gates_latency
    yield Figure("errorPercent", "errors, %", *errors, False, gates, noise=100 * NOTABLE_ERROR_SHARE)


def _latencies(pair: _Pair, a: Run, b: Run) -> Iterator[Figure]:
    trips = (0.0, 0.0)
    if a.round_trip_ms is not None and b.round_trip_ms is not None:
        trips = a.round_trip_ms, b.round_trip_ms
    has_tail = min(pair.a.requests, pair.b.requests) >= _TAIL_REQUESTS
    # How requests began decides how their latency splits into TTFT and TPOT, but not the whole.
    splits_alike = (pair.a.began_together, pair.a.staggered) == (pair.b.began_together, pair.b.staggered)
    gates = pair.gates_latency and splits_alike
    if not splits_alike:
        means = _mean_latency_ms(pair.a, trips[0]), _mean_latency_ms(pair.b, trips[1])
        noise = _TIMING_NOISE_MS["ttft"]
        yield Figure("latencyMeanMs", "mean latency, ms", *means, False, pair.gates_latency, noise)
    for kind, ours, theirs, (our_trip, their_trip) in (
        ("ttft", pair.a.ttft_ms, pair.b.ttft_ms, trips),
        ("tpot", pair.a.tpot_ms, pair.b.tpot_ms, (0.0, 0.0)),
    ):
        for statistic in ("p50", "p95", "p99"):
            yield Figure(
                f"{kind}{statistic.upper()}Ms",
                f"{kind.upper()} {statistic}, ms",
                max(0.0, ours[statistic] - our_trip) if statistic in ours else None,
                max(0.0, theirs[statistic] - their_trip) if statistic in theirs else None,
                higher_is_better=False,
                gated=gates and (statistic == "p50" or (statistic == "p95" and has_tail)),
                noise=_TIMING_NOISE_MS[kind],
            )


def _mean_latency_ms(stage: Measurement, trip_ms: float) -> float | None:
    if "mean" in stage.latency_ms:
        return stage.latency_ms["mean"] - trip_ms
    if not (stage.ttft_ms and stage.tpot_ms and stage.mean_output_tokens):
        return None
    return stage.ttft_ms["mean"] - trip_ms + stage.tpot_ms["mean"] * (stage.mean_output_tokens - 1)


def _over(amount: float | None, count: float | None) -> float | None:
    return amount / count if amount is not None and count else None


def _cost(tokens_per_second: float | None, price_per_hour: float | None) -> float | None:
    return _over(price_per_hour, (tokens_per_second or 0) * 3600 / 1e6)
