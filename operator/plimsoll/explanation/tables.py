"""The cells of an explanation's tables, for the terminal and the HTML page alike."""

from collections.abc import Sequence
from typing import NamedTuple

from plimsoll.explanation.model import Asked, Comparison, Considered, Option
from plimsoll.messages.figures import NO_FIGURE, figure_words, time_words

CANDIDATE_HEADINGS = ("Replicas", "$/h", "TTFT", "TPOT", "Latency")


def precisions_differ(candidates: Sequence[Considered]) -> bool:
    """Only then are they shown."""
    return len({(each.layout.weights, each.layout.kv_cache) for each in candidates if each.layout}) > 1


def layout_words(candidate: Considered, among: Sequence[Considered]) -> str:
    """With its precisions, where the candidates differ in them."""
    if not (layout := candidate.layout):
        return NO_FIGURE
    return layout.name + f" {layout.weights}/{layout.kv_cache}" * precisions_differ(among)


def candidate_figures(candidate: Considered) -> list[str]:
    """Under CANDIDATE_HEADINGS, for one that has a replica count."""
    return [
        f"{candidate.replicas:,}",
        NO_FIGURE if candidate.cost_per_hour is None else f"{candidate.cost_per_hour:,.2f}",
        *map(time_words, (candidate.ttft_ms, candidate.tpot_ms, candidate.latency_ms)),
    ]


class ComparisonTable(NamedTuple):
    """The layouts side by side."""

    title: str
    remark: str
    headings: list[str]
    figures: list[list[str]]  # of each option, under those headings
    reasons: list[str]  # why some options cannot run
    method: str  # empty if no option has times


def comparison_table(comparison: Comparison, asked: Asked) -> ComparisonTable:
    """Options that fail for one reason share its line."""
    options, is_gpu = comparison.options, comparison.unit == "gpu"
    spans_nodes = any(each.layout.nodes_per_replica > 1 for each in options)
    unit, title = ("GPU", "Ways to cut one GPU") if is_gpu else ("node", "Ways to spend a node")
    hardware = f"{comparison.gpus_per_unit} × " * (not is_gpu) + comparison.gpu
    load = "Concurrency" if asked.load_unit == "concurrency" else "Requests/s"
    method = f"{load} is the most within the SLO. Times spread the declared load over full {unit}s."
    names: dict[str, list[str]] = {}
    for each in options:
        if each.reason:
            names.setdefault(each.reason, []).append(each.name)
    return ComparisonTable(
        title="Ways to span nodes" if spans_nodes else title,
        remark=f"{hardware} in pool {comparison.pool}",
        headings=[
            "Nodes per replica" if spans_nodes else f"Replicas per {unit}",
            "KV tokens per replica",
            f"{load} per {unit}",
            f"{'GPUs' if is_gpu else 'Nodes'} for the load",
            f"P{asked.percentile} TTFT on those",
            f"P{asked.percentile} TPOT on those",
        ],
        figures=[_option_figures(each, spans_nodes) for each in options],
        reasons=[f"{', '.join(same)}: {reason}" for reason, same in names.items()],
        method=method * any(each.times for each in options),
    )


def _option_figures(option: Option, spans_nodes: bool) -> list[str]:
    times = option.times
    return [
        str(option.layout.nodes_per_replica) if spans_nodes else f"{option.replicas_per_unit:g}",
        f"{option.kv_cache_tokens:,}" if option.kv_cache_tokens else NO_FIGURE,
        figure_words(option.load_per_unit),
        f"{option.units_needed:,}" if option.units_needed else NO_FIGURE,
        time_words(times.ttft_ms if times else None),
        time_words(times.tpot_ms if times else None),
    ]
