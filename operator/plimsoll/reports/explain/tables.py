"""The tables of an explanation: the candidates, and the layouts side by side."""

from collections.abc import Iterator, Sequence

from plimsoll.explanation.candidates import CHOSEN
from plimsoll.explanation.model import Asked, Comparison, Considered, Option
from plimsoll.messages.figures import NO_FIGURE, figure_words, time_words
from plimsoll.reports.explain.charts import candidate_charts
from plimsoll.reports.model import Block, Column, Gap, Note, Row, Section, Table
from plimsoll.reports.plan_facts import POOL_COLUMN


def candidate_sections(candidates: Sequence[Considered], asked: Asked | None) -> Iterator[Section]:
    """Those with figures, in the charts' order; then those that are ruled out."""
    differ = len({(each.layout.weights, each.layout.kv_cache) for each in candidates if each.layout}) > 1
    place = (POOL_COLUMN, Column("Layout" + " weights/KV" * differ))

    def layout_words(candidate: Considered) -> str:
        if not (layout := candidate.layout):
            return NO_FIGURE
        return layout.name + f" {layout.weights}/{layout.kv_cache}" * differ

    if sized := [each for each in candidates if each.replicas is not None]:
        figures = (Column(title, "figure") for title in ("Replicas", "$/h", "TTFT", "TPOT", "Latency"))
        rows = [_candidate_row(each, layout_words(each)) for each in sized]
        table = Table([*place, *figures, Column("Verdict"), Column("Why", "remark")], rows, numbered=True)
        charts = candidate_charts(candidates, asked, layout_words)
        remark = f"P{asked.percentile} times at the declared load" if asked else ""
        remark += "; the chosen rows run together" * (sum(each.verdict == CHOSEN for each in sized) > 1)
        yield Section("Candidates", [charts, table], remark)
    if failed := [each for each in candidates if each.replicas is None]:
        rows = [Row([each.pool, layout_words(each), each.verdict, each.reason]) for each in failed]
        yield Section("Ruled out", [Table([*place, Column("Verdict"), Column("Why", "prose")], rows)])


def _candidate_row(candidate: Considered, layout: str) -> Row:
    is_chosen = candidate.verdict == CHOSEN
    cells = [
        candidate.pool,
        layout,
        f"{candidate.replicas:,}",
        NO_FIGURE if candidate.cost_per_hour is None else f"{candidate.cost_per_hour:,.2f}",
        *map(time_words, (candidate.ttft_ms, candidate.tpot_ms, candidate.latency_ms)),
        candidate.verdict,
        "" if is_chosen else candidate.reason,
    ]
    return Row(cells, "good" if is_chosen else None)


def comparison_section(comparison: Comparison, asked: Asked) -> Section:
    """A row for each option, then why some cannot run. Those that fail for one reason share its line."""
    options, is_gpu = comparison.options, comparison.unit == "gpu"
    spans_nodes = any(each.layout.nodes_per_replica > 1 for each in options)
    unit, title = ("GPU", "Ways to partition one GPU") if is_gpu else ("node", "Ways to use a node")
    hardware = f"{comparison.gpus_per_unit} × " * (not is_gpu) + comparison.gpu
    load = "Concurrency" if asked.load_unit == "concurrency" else "Requests/s"
    method = (
        f"{load} is the most that meets the SLO. Latencies assume that the declared load is spread over "
        f"full {unit}s."
    )
    names: dict[str, list[str]] = {}
    for each in options:
        if each.reason:
            names.setdefault(each.reason, []).append(each.name)
    titles = (
        "Nodes per replica" if spans_nodes else f"Replicas per {unit}",
        "KV tokens per replica",
        f"{load} per {unit}",
        f"{'GPUs' if is_gpu else 'Nodes'} for the load",
        f"P{asked.percentile} TTFT on those",
        f"P{asked.percentile} TPOT on those",
    )
    columns = [Column("Layout"), *(Column(each, "figure") for each in titles), Column("Verdict")]
    blocks: list[Block] = [
        Table(columns, [_option_row(each, spans_nodes) for each in options], sideways=True),
        Gap(),
    ]
    blocks += (Note(f"{', '.join(same)}: {reason}") for reason, same in names.items())
    blocks += [Note(method, "aside")] * any(each.times for each in options)
    return Section(
        "Ways to span nodes" if spans_nodes else title, blocks, f"{hardware} in pool {comparison.pool}"
    )


def _option_row(option: Option, spans_nodes: bool) -> Row:
    times = option.times
    cells = [
        option.name,
        str(option.layout.nodes_per_replica) if spans_nodes else f"{option.replicas_per_unit:g}",
        f"{option.kv_cache_tokens:,}" if option.kv_cache_tokens else NO_FIGURE,
        figure_words(option.load_per_unit),
        f"{option.units_needed:,}" if option.units_needed else NO_FIGURE,
        time_words(times.ttft_ms if times else None),
        time_words(times.tpot_ms if times else None),
        option.verdict or CHOSEN * option.chosen,
    ]
    return Row(cells, "good" if option.chosen else None)
