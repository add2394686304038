"""What `plimsoll traffic` found."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime

from plimsoll.api.base import Object
from plimsoll.api.units import SECONDS_PER_DAY, timestamp
from plimsoll.messages.figures import counted, figure_words, first_names
from plimsoll.reports.model import Block, Fact, Facts, Listing, Report, Section, warning
from plimsoll.reports.pictures import Gauge, Gauges
from plimsoll.request_logs.reading import Logs
from plimsoll.traffic.day import Period
from plimsoll.traffic.rate import BURST_SECONDS
from plimsoll.traffic.summary import Summary, Tokens
from plimsoll.workload.request import DEFAULT_CONTEXT_CAP

_MEASURES = {"requests": "", "inputTokens": "the prompt tokens of ", "outputTokens": "the answer tokens of "}


def traffic_report(summary: Summary, logs: Logs | None, *, has_given_lengths: bool = False) -> Report:
    """`logs` is None for a history from Prometheus."""
    findings = [*_warnings(summary, has_given_lengths), *(_reading_warnings(logs) if logs else ())]
    block = summary.traffic.to_object()
    blocks: list[Block] = [
        Facts(list(_facts(summary, logs))),
        _picture(summary),
        Section("For the spec", [Listing(_yaml(block))]),
    ]
    payload = {"traffic": block, **_figures(summary, logs), "warnings": [each.text for each in findings]}
    return Report("traffic", "Traffic", blocks, payload, findings=findings)


def _yaml(block: Object) -> str:
    """A line a class, without the fields that are 0. YAML takes 1e-05 for text, so no exponents."""

    def number(value: float) -> str:
        return f"{value:.12f}".rstrip("0").rstrip(".")

    lines = ["traffic:", f"  requestsPerSecond: {number(block['requestsPerSecond'])}", "  requests:"]
    for each in block["requests"]:
        fields = [
            f"{key}: {value if isinstance(value, str) else number(value)}"
            for key, value in each.items()
            if value and (key, value) != ("distinctPrefixes", 1)
        ]
        first, rest = ", ".join(fields[:4]), ", ".join(fields[4:])
        lines += [f"    - {{{first},", f"       {rest}}}"] if rest else [f"    - {{{first}}}"]
    return "\n".join(lines)


def _span(seconds: float) -> str:
    for size, unit in ((SECONDS_PER_DAY, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def _moment(summary: Summary, seconds: float, pattern: str = "%Y-%m-%d %H:%M UTC") -> str:
    if summary.observed.is_dated:
        return datetime.fromtimestamp(seconds, UTC).strftime(pattern)
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _peak_name(summary: Summary) -> str:
    seconds = summary.rates.peak.seconds
    return "the busiest " + {60: "minute", 3600: "hour"}.get(round(seconds), _span(seconds))


def _why(summary: Summary) -> str:
    rates, burst = summary.rates, summary.rates.burst
    if not rates.is_for_bursts:
        seen = ", which is the highest that this shows"
        is_fine = rates.resolution_seconds <= BURST_SECONDS
        return f"It is the rate of {_peak_name(summary)}" + (
            ", as no shorter burst needs more capacity" if is_fine else seen
        )
    return (
        f"{100 - burst.percentile}% of the requests come in bursts with "
        f"{_MEASURES[burst.measure]}{figure_words(burst.size)} requests or more in {_span(burst.seconds)}. "
        "Plans assume random arrivals, so it takes this higher rate to cover such bursts"
    )


def _facts(summary: Summary, logs: Logs | None) -> Iterator[Fact]:
    observed, rates = summary.observed, summary.rates
    source = counted(logs.files, "file") if logs else "Prometheus"
    requests = counted(round(observed.requests), "request")
    since = f" from {_moment(summary, observed.first_seconds)}" * observed.is_dated
    yield Fact(
        "Read",
        f"{requests} in {_span(observed.seconds)}{since}, in {source}",
    )
    if logs:
        yield Fact("Columns", ", ".join(f"{role}={name}" for role, name in logs.columns.items()))
    at = "" if rates.peak.start_seconds is None else f", at {_moment(summary, rates.peak.start_seconds)}"
    yield Fact(
        "Rate",
        f"{figure_words(rates.mean)} requests/s on average, and "
        f"{figure_words(rates.peak.requests_per_second)} in {_peak_name(summary)}{at}",
    )
    times = rates.to_size_for / rates.mean
    yield Fact(
        "Size for", f"{figure_words(rates.to_size_for)} requests/s, {times:,.1f} times the mean", "good"
    )
    yield Fact("Why", _why(summary))
    for label, tokens in (("Prompts", summary.input_tokens), ("Answers", summary.output_tokens)):
        if tokens:
            tail = f"; median {tokens.p50:,.0f}, P95 {tokens.p95:,.0f}, P99 {tokens.p99:,.0f}"
            yield Fact(label, f"{tokens.mean:,.0f} tokens on average" + tail * (not observed.has_only_means))
    if (longest := observed.longest_tokens) is not None:
        fix = ": set model.maxContext to at least that" * (longest > DEFAULT_CONTEXT_CAP)
        yield Fact("Longest", f"{longest:,.0f} tokens in and out{fix}")
    if summary.cached_share and not (summary.sharing and summary.sharing.repeated):
        yield Fact(
            "Prefixes", f"the server had {summary.cached_share:.0%} of the prompts' tokens in its cache"
        )
    elif sharing := summary.sharing:
        yield Fact(
            "Prefixes",
            f"{sharing.repeated:.0%} of the prompts' tokens repeat an earlier prompt. A plan counts the part "
            "of that which its replicas' caches and routing would serve",
        )


def _warnings(summary: Summary, has_given_lengths: bool) -> Iterator[Fact]:
    observed, tick = summary.observed, summary.rates.resolution_seconds
    if not summary.input_tokens:
        if not has_given_lengths:
            yield warning(
                "the input has no token counts, so default lengths are used: give --input-tokens and "
                "--output-tokens"
            )
    elif observed.has_only_means:
        yield warning(
            "the input has only mean lengths, so the longest requests are not represented: use a request log"
        )
    if tick > BURST_SECONDS:
        yield warning(f"its times are {_span(tick)} apart, so shorter bursts are not seen")
    if len(observed.models) > 1:
        names = first_names([name for name, _ in observed.models.most_common()], 5)
        yield warning(f"this adds up the requests for {names}: choose one with --model")


def _reading_warnings(logs: Logs) -> Iterator[Fact]:
    incomplete, unreadable = logs.omissions.incomplete, logs.omissions.unreadable
    if incomplete.count:
        yield warning(
            f"left out {counted(incomplete.count, 'record')} without a time or tokens, the first at "
            f"{incomplete.first}. If those were served, the rate is too low"
        )
    if unreadable.count:
        yield warning(
            f"left out {counted(unreadable.count, 'record')} that cannot be read: {unreadable.first}"
        )
    if logs.guessed_seconds:
        yield warning(
            f"{logs.columns['time']} has fractions, so it is read as seconds: if not, give --time-unit"
        )
    if logs.overlaid > 1:
        yield warning(
            f"{logs.overlaid:,} logs or conversations each count time from their own start, so they are "
            "assumed to start together: check the rate against what you expect"
        )


def _picture(summary: Summary) -> Section:
    day = summary.day
    top = max(each.mean for each in day.periods)

    def name(period: Period) -> str:
        if day.is_folded:
            return f"{period.start_seconds / 3600:02.0f}:00"
        pattern = "%m-%d %H:%M" if day.period_seconds > 3600 else "%H:%M" + ":%S" * (day.period_seconds < 60)
        return _moment(summary, period.start_seconds, pattern)

    gauges = [
        Gauge(name(each), each.mean / top, f"{_rate(each.mean):>7}", f" {_rate(each.peak):>7}")
        for each in day.periods
    ]
    title = "The day" if day.is_folded else f"Every {_span(day.period_seconds)}"
    clock = "UTC" if summary.observed.is_dated else "time from the start"
    return Section(title, [Gauges(gauges)], f"{clock}; requests/s on average, and at the peak")


def _rate(value: float) -> str:
    return f"{value:.4f}" if 0 < value < 0.1 else figure_words(value)


def _tokens(tokens: Tokens | None) -> Object | None:
    return {key: round(value, 1) for key, value in asdict(tokens).items()} if tokens else None


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def _figures(summary: Summary, logs: Logs | None) -> Object:
    observed, rates, day, sharing = summary.observed, summary.rates, summary.day, summary.sharing
    return {
        "observed": {
            "requests": round(observed.requests),
            "seconds": round(observed.seconds, 3),
            "start": timestamp(observed.first_seconds) if observed.is_dated else None,
            "resolutionSeconds": rates.resolution_seconds,
            "inputTokens": _tokens(summary.input_tokens),
            "outputTokens": _tokens(summary.output_tokens),
            "longestTokens": observed.longest_tokens and math.ceil(observed.longest_tokens),
            "models": dict(observed.models.most_common()),
            "leftOut": logs.omissions.incomplete.count + logs.omissions.unreadable.count if logs else 0,
        },
        "rate": {
            "basis": "bursts" if rates.is_for_bursts else "peak",
            "why": _why(summary),
            "mean": _short(rates.mean),
            "peak": _short(rates.peak.requests_per_second),
            "peakSeconds": round(rates.peak.seconds, 3),
            "bursts": _short(rates.burst.requests_per_second),
            "burstSeconds": rates.burst.seconds,
        },
        "prefixes": {
            "cachedPercent": round(100 * summary.cached_share, 1),
            "commonPercent": sharing and round(100 * sharing.common, 1),
            "repeatedPercent": sharing and round(100 * sharing.repeated, 1),
        },
        "day": {
            "byHourOfDay": day.is_folded,
            "periodSeconds": day.period_seconds,
            "mean": [_short(each.mean) for each in day.periods],
            "peak": [_short(each.peak) for each in day.periods],
        },
    }
