"""The report of `plimsoll bench` and `plimsoll report`."""

from collections.abc import Callable, Iterator

from plimsoll.bench.caveats import decay_words
from plimsoll.bench.differences import IN_STEP, slo_words
from plimsoll.bench.identity import UNVERIFIED
from plimsoll.bench.result import Ceiling, Distribution, Environment, RequestKind, Result, Stage
from plimsoll.bench.stored import run_of
from plimsoll.bench.wording import rate_words, stage_load_words, three_digits
from plimsoll.messages.figures import NO_FIGURE, counted
from plimsoll.reports.curves import curves
from plimsoll.reports.model import (
    Block,
    Column,
    Fact,
    Facts,
    Gap,
    Report,
    Row,
    Section,
    Table,
    problem,
    warning,
)


def bench_report(result: Result) -> Report:
    """The setting, the stages, and what they prove. Its page carries the result, so no run is lost to it."""
    blocks: list[Block] = [Facts(list(_setting(result))), curves({"": run_of(result, "")})]
    if result.stages:
        tables: list[Block] = [Gap(), _throughput_table(result), Gap(), _latency_table(result)]
        blocks.append(Section("Stages", tables, untitled_in_text=True))
    zone = "" if result.tool else " %Z"  # vLLM does not state its own
    started = f" of {result.started_at:%Y-%m-%d %H:%M{zone}}" if result.started_at else ""
    return Report(
        "bench",
        result.model,
        blocks,
        result.to_object(),
        subtitle=f"Benchmark{started}",
        findings=list(_findings(result)),
        payload_is_ascii=True,
        page_carries_payload=True,
    )


def _setting(result: Result) -> Iterator[Fact]:
    """What was loaded, and with what."""
    trip = "" if result.round_trip_ms is None else f", {three_digits(result.round_trip_ms)} ms round trip"
    api = f" ({result.api})" if result.api else ""
    where = f" at {result.url}" if result.url else ""
    yield Fact("Server", f"{result.model}{where}{api}{trip}")
    yield Fact(
        "Hardware",
        f"unverified: `{result.tool}` records none" if result.tool else _hardware(result.environment),
    )
    yield from (Fact("", note) for note in result.environment.notes or () if not note.startswith(UNVERIFIED))
    total = sum(each.weight for each in result.mix)
    yield Fact("Requests", "; ".join(_kind(each, total) for each in result.mix) or _mean_lengths(result))
    if result.slo:
        yield Fact("SLO", slo_words(result.slo))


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


def _throughput_table(result: Result) -> Table:
    is_priced, has_slo = bool(result.price_per_hour), bool(result.slo)
    titles = ["Load", "Requests", "Failed", "Requests/s", "Tokens/s", *["Per M tokens"] * is_priced]

    def cells(stage: Stage) -> list[str]:
        return [
            stage_load_words(stage),
            f"{stage.requests:,}",
            f"{stage.requests - stage.succeeded:,}",
            three_digits(stage.requests_per_second),
            three_digits(stage.output_tokens_per_second),
            *[_money(stage.cost_per_million_output_tokens)] * is_priced,
            *[{True: "met", False: "missed", None: NO_FIGURE}[stage.within_slo]] * has_slo,
        ]

    return _stage_table(
        result, [*(Column(each, "figure") for each in titles), *[Column("SLO")] * has_slo], cells
    )


def _latency_table(result: Result) -> Table:
    titles = ("TTFT ms: mean", "P50", "P95", "P99", "TPOT ms: mean", "P50", "P95", "P99")
    columns = [Column(each, "figure") for each in titles]
    return _stage_table(result, columns, lambda stage: _cells(stage.ttft_ms) + _cells(stage.tpot_ms))


def _stage_table(result: Result, columns: list[Column], cells: Callable[[Stage], list[str]]) -> Table:
    rows = [
        Row([f"{number} {stage.role}", *cells(stage)], None if stage.succeeded else "bad")
        for number, stage in enumerate(result.stages, 1)
    ]
    return Table([Column("Stage"), *columns], rows)


def _cells(ms: Distribution | None) -> list[str]:
    return [three_digits(each) for each in (ms.mean, ms.p50, ms.p95, ms.p99)] if ms else [NO_FIGURE] * 4


def _findings(result: Result) -> Iterator[Fact]:
    """What the stages prove, and what casts doubt on it."""
    if result.saturation:
        yield Fact("Saturated", _ceiling(result.saturation))
    if result.highest_within_slo:
        yield Fact("In SLO", _ceiling(result.highest_within_slo))
    for number, stage in enumerate(result.stages, 1):
        if stage.role == "soak":
            yield Fact("Soak", f"stage {number}, last third against first: {decay_words(stage)}")
        if stage.irregular:
            yield warning(f"The load of stage {number} was irregular: {stage.irregular}.")
        if stage.errors:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in stage.errors.items())
            yield problem(f"stage {number} failed {kinds} of {counted(stage.requests, 'request')}")
    yield from _evidence(result)
    if any(stage.from_idle and (stage.concurrency or 0) > 1 for stage in result.stages):
        yield warning(f"The first requests were sent together: {IN_STEP}.")
    for each in result.warnings:
        yield warning(each)
    if result.interrupted:
        yield warning(f"Interrupted after {counted(len(result.stages), 'finished stage')}.")


def _evidence(result: Result) -> Iterator[Fact]:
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
            yield Fact("Evidence", f"stage {index + 1}: {'; '.join(parts)}")
        yield from (
            Fact("Evidence", f"stage {index + 1}: {note}") for note in evidence.notes if note not in said
        )
        said.update(evidence.notes)


def _ceiling(ceiling: Ceiling) -> str:
    cost = ceiling.cost_per_million_output_tokens
    price = f", {_money(cost)} per million output tokens" if cost else ""
    return f"{'at least ' * ceiling.lower_bound}{rate_words(ceiling)}{price} (stage {ceiling.stage + 1})"


def _money(amount: float | None) -> str:
    return NO_FIGURE if amount is None else f"${amount:,.{2 if amount >= 0.1 else 4}f}"
