"""A result in words, for the terminal and the HTML page alike. No I/O."""

from collections.abc import Iterator

from plimsoll.bench.caveats import decay_words
from plimsoll.bench.differences import IN_STEP, slo_words
from plimsoll.bench.identity import UNVERIFIED
from plimsoll.bench.result import Ceiling, Distribution, Environment, RequestKind, Result, Stage
from plimsoll.messages.figures import NO_FIGURE, counted

TEXT_COLUMNS = ("Stage", "SLO")


def load_words(closed_loop: bool, amount: float) -> str:
    """`8 at once`, or `2.50/s`."""
    return f"{amount:,.0f} at once" if closed_loop else f"{_figure(amount)}/s"


def stage_line(number: int, stage: Stage) -> str:
    """For the progress log."""
    parts = [_rates(stage)]
    if stage.ttft_ms:
        parts.append(f"P95 TTFT {_figure(stage.ttft_ms.p95)} ms")
    if stage.errors:
        parts.append(f"{stage.requests - stage.succeeded:,} failed")
    if stage.within_slo is False:
        parts.append("SLO missed")
    return f"Stage {number}, {stage.role}, {_load(stage)}: {', '.join(parts)}"


def setting_facts(result: Result) -> Iterator[tuple[str, str]]:
    """What was loaded, and with what, as labelled lines."""
    trip = "" if result.round_trip_ms is None else f", {_figure(result.round_trip_ms)} ms round trip"
    api = f" ({result.api})" if result.api else ""
    where = f" at {result.url}" if result.url else ""
    yield "Server", f"{result.model}{where}{api}{trip}"
    yield (
        "Hardware",
        f"unverified: `{result.tool}` records none" if result.tool else _hardware(result.environment),
    )
    yield from (("", note) for note in result.environment.notes or () if not note.startswith(UNVERIFIED))
    total = sum(each.weight for each in result.mix)
    yield "Requests", "; ".join(_kind(each, total) for each in result.mix) or _mean_lengths(result)
    if result.slo:
        yield "SLO", slo_words(result.slo)


def _mean_lengths(result: Result) -> str:
    lengths = {
        number: f"{stage.mean_input_tokens:,.0f} tokens in and {stage.mean_output_tokens:,.0f} out on average"
        for number, stage in enumerate(result.stages, 1)
        if stage.mean_input_tokens is not None and stage.mean_output_tokens is not None
    }
    if len(set(lengths.values())) > 1:
        return "; ".join(f"stage {number}: {words}" for number, words in lengths.items())
    return next(iter(lengths.values()), "of unknown lengths")


def _hardware(found: Environment) -> str:
    doubts = (note.removeprefix(UNVERIFIED) for note in found.notes or () if note.startswith(UNVERIFIED))
    doubt = next(doubts, "no GPU was seen to do this work")
    parts = [
        f"{found.gpus or 1} × {found.gpu}" if found.gpu else None,
        f"driver {found.driver_version}" if found.driver_version else None,
        f"vLLM {found.vllm_version}" if found.vllm_version else None,
        None if found.hardware_verified else f"unverified: {doubt} (see --dcgm-url)",
    ]
    return ", ".join(part for part in parts if part)


def _kind(kind: RequestKind, total_weight: float) -> str:
    share = f"{kind.weight / total_weight:.0%} of " if kind.weight < total_weight else ""
    spread = f", ±{kind.spread_percent}%" if kind.spread_percent else ""
    prefix = f", {kind.shared_prefix_percent}% shared" if kind.shared_prefix_percent else ""
    return f"{share}{kind.input_tokens:,} tokens in and {kind.output_tokens:,} out{spread}{prefix}"


def throughput_rows(result: Result) -> list[list[str]]:
    """The headings, then a row for each stage."""
    optional = ["Per M tokens"] * bool(result.price_per_hour) + ["SLO"] * bool(result.slo)
    rows = [["Stage", "Load", "Requests", "Failed", "Requests/s", "Tokens/s", *optional]]
    for number, stage in enumerate(result.stages, 1):
        cells = {
            "Per M tokens": _money(stage.cost_per_million_output_tokens),
            "SLO": {True: "met", False: "missed", None: NO_FIGURE}[stage.within_slo],
        }
        rows.append(
            [
                f"{number} {stage.role}",
                _load(stage),
                f"{stage.requests:,}",
                f"{stage.requests - stage.succeeded:,}",
                _figure(stage.requests_per_second),
                _figure(stage.output_tokens_per_second),
                *(cells[heading] for heading in optional),
            ]
        )
    return rows


def latency_rows(result: Result) -> list[list[str]]:
    """The headings, then a row for each stage."""
    return [
        ["Stage", "TTFT ms: mean", "P50", "P95", "P99", "TPOT ms: mean", "P50", "P95", "P99"],
        *(
            [f"{number} {stage.role}", *_cells(stage.ttft_ms), *_cells(stage.tpot_ms)]
            for number, stage in enumerate(result.stages, 1)
        ),
    ]


def _cells(ms: Distribution | None) -> list[str]:
    return [_figure(each) for each in (ms.mean, ms.p50, ms.p95, ms.p99)] if ms else [NO_FIGURE] * 4


def finding_facts(result: Result) -> Iterator[tuple[str, str]]:
    """What the stages prove, and what casts doubt on it, as labelled lines."""
    if result.saturation:
        yield "Saturated", _ceiling(result.saturation)
    if result.highest_within_slo:
        yield "In SLO", _ceiling(result.highest_within_slo)
    for number, stage in enumerate(result.stages, 1):
        if stage.role == "soak":
            yield "Soak", f"stage {number}, last third against first: {decay_words(stage)}"
        if stage.irregular:
            yield "Warning", f"The load of stage {number} was irregular: {stage.irregular}."
        if stage.errors:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in stage.errors.items())
            yield "Problem", f"stage {number} failed {kinds} of {counted(stage.requests, 'request')}"
    yield from _evidence(result)
    if any(stage.from_idle and (stage.concurrency or 0) > 1 for stage in result.stages):
        yield "Warning", f"The first requests were sent together: {IN_STEP}."
    for warning in result.warnings:
        yield "Warning", warning
    if result.interrupted:
        yield "Warning", f"Interrupted after {counted(len(result.stages), 'finished stage')}."


def _evidence(result: Result) -> Iterator[tuple[str, str]]:
    headlines = {each.stage for each in (result.saturation, result.highest_within_slo) if each}
    said: set[str] = set()
    for index, stage in enumerate(result.stages):
        if not (evidence := stage.evidence) or (
            index not in headlines and stage.role not in ("single", "soak")
        ):
            continue
        parts = []
        if evidence.queue_non_empty_percent is not None:
            parts.append(f"requests were queued {evidence.queue_non_empty_percent:.0f}% of the time")
        if evidence.bottleneck:
            parts.append(f"the bottleneck is {evidence.bottleneck}")
        if parts:
            yield "Evidence", f"stage {index + 1}: {'; '.join(parts)}"
        yield from (("Evidence", f"stage {index + 1}: {note}") for note in evidence.notes if note not in said)
        said.update(evidence.notes)


def _ceiling(ceiling: Ceiling) -> str:
    cost = ceiling.cost_per_million_output_tokens
    price = f", {_money(cost)} per million output tokens" if cost else ""
    return f"{'at least ' * ceiling.lower_bound}{_rates(ceiling)}{price} (stage {ceiling.stage + 1})"


def _rates(of: Stage | Ceiling) -> str:
    tokens = f"{_figure(of.output_tokens_per_second)} tokens/s, " if of.output_tokens_per_second else ""
    return f"{tokens}{_figure(of.requests_per_second)} requests/s"


def _load(stage: Stage) -> str:
    return load_words(bool(stage.concurrency), stage.concurrency or stage.offered_requests_per_second or 0)


def _money(amount: float | None) -> str:
    return NO_FIGURE if amount is None else f"${amount:,.{2 if amount >= 0.1 else 4}f}"


def _figure(value: float | None) -> str:
    if value is None:
        return NO_FIGURE
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
