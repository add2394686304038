"""Explanations for the terminal."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from plimsoll.explanation.facts import (
    leading_facts,
    memory_parts,
    memory_remark,
    trailing_facts,
    trust_sentence,
    usage,
    usage_lead,
)
from plimsoll.explanation.model import Bottleneck, Explanation, Explanations, GPUMemory
from plimsoll.explanation.plan_facts import Fact, plan_facts
from plimsoll.reports.explain_advice import print_advice
from plimsoll.reports.explain_tables import print_candidates, print_comparison
from plimsoll.reports.terminal import new_console, print_facts, print_heading, print_row, printable

_INDENT = "  "
_GAUGE_WIDTH = 20
# Each part has its own character, so that the bar reads without colour.
_MEMORY_MARKS = (("█", "blue"), ("▒", "yellow"), ("░", "green"), ("·", "dim"))


def print_explanations(found: Explanations) -> None:
    """One after another."""
    console = new_console()
    for assumption in found.assumptions:
        print_row(console, "", assumption, "dim")
    for index, each in enumerate(found.deployments):
        console.line(2 if index else int(bool(found.assumptions)))
        _print_explanation(console, each)


def _print_explanation(console: Console, explanation: Explanation) -> None:
    plan, asked = explanation.plan, explanation.asked
    print_row(console, "", f"{explanation.namespace}/{explanation.name}  {explanation.model or ''}", "bold")
    print_facts(console, _facts(explanation), _INDENT)
    if explanation.memory:
        _print_memory(console, explanation.memory, plan.max_context if plan else None)
    if explanation.bottleneck:
        _print_bottleneck(console, explanation.bottleneck)
    if plan:
        print_heading(console, "Trust")
        print_row(console, _INDENT, trust_sentence(plan.confidence))
        for doubt in plan.confidence.extrapolations:
            print_row(console, f"{_INDENT}- ", doubt)
    print_candidates(console, explanation.candidates, asked)
    if explanation.comparison and asked:
        print_comparison(console, explanation.comparison, asked)
    print_advice(console, explanation)


def _facts(explanation: Explanation) -> Iterator[Fact]:
    yield from leading_facts(explanation)
    if explanation.plan:
        told_below = ("Memory", "Trust", "Warning")
        yield from (each for each in plan_facts(explanation.plan) if each[0] not in told_below)
    yield from trailing_facts(explanation)


def _print_memory(console: Console, memory: GPUMemory, max_context: int | None) -> None:
    print_heading(console, "Memory of each GPU", memory_remark(memory, max_context))
    parts = memory_parts(memory, max_context)
    sizes = [part.drawn_gib for part in parts]
    cells = _cells(sizes, max(len(parts), console.width - 2 * len(_INDENT)))
    runs = ((mark * count, style) for (mark, style), count in zip(_MEMORY_MARKS, cells, strict=True))
    console.print(Text.assemble(_INDENT, *runs), soft_wrap=True)
    if memory.over_budget_gib:
        over = f"{memory.over_budget_gib:.1f} GiB too much: the budget ends here ^"
        print_row(console, _INDENT, over.rjust(round(sum(cells) * memory.budget_gib / sum(sizes))), "red")
    for (mark, style), (name, size, _, remark) in zip(_MEMORY_MARKS, parts, strict=True):
        figures = f" {name:<15}{size:>7.1f} GiB {size / memory.total_gib:>5.0%}  {remark}"
        console.print(Text.assemble(_INDENT, (mark, style), _fitted(console, figures)), soft_wrap=True)


def _fitted(console: Console, text: str) -> Text:
    fitted = Text(printable(text).rstrip())
    fitted.truncate(console.width - len(_INDENT) - 1, overflow="ellipsis")
    return fitted


def _cells(sizes: list[float], width: int) -> list[int]:
    """Shares of the width, and a cell for any part that is there at all."""
    cells = [max(1, round(width * size / sum(sizes))) if size > 0 else 0 for size in sizes]
    cells[cells.index(max(cells))] += width - sum(cells)
    return cells


def _print_bottleneck(console: Console, bottleneck: Bottleneck) -> None:
    print_heading(console, "Bottleneck")
    print_row(console, _INDENT, f"{bottleneck.summary} {usage_lead(bottleneck)}")
    for name, percent, of in usage(bottleneck):
        gauge = ("█" * round(_GAUGE_WIDTH * percent / 100)).ljust(_GAUGE_WIDTH, "·")
        print_row(console, f"{_INDENT}{name:<18}", f"{gauge} {percent:>3}%{of}")
