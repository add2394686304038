"""Bars in the terminal."""

from rich.console import Console
from rich.text import Text

from plimsoll.reports.formats.text.console import print_row, printable
from plimsoll.reports.pictures import Gauges, MemoryBar

_GAUGE_WIDTH = 20
# Each part has its own character, so that the bar reads without colour.
_MEMORY_MARKS = (("█", "blue"), ("▒", "yellow"), ("░", "green"), ("·", "dim"))


def print_gauges(console: Console, gauges: Gauges, indent: str) -> None:
    for name, share, figure, remark in gauges.gauges:
        bar = ("█" * round(_GAUGE_WIDTH * share)).ljust(_GAUGE_WIDTH, "·")
        print_row(console, f"{indent}{name:<18}", f"{bar} {figure:>4} {remark}".rstrip())


def print_memory_bar(console: Console, memory: MemoryBar, indent: str) -> None:
    sizes = [part.drawn_gib for part in memory.parts]
    cells = _cells(sizes, max(len(sizes), console.width - 2 * len(indent)))
    runs = ((mark * count, style) for (mark, style), count in zip(_MEMORY_MARKS, cells, strict=True))
    console.print(Text.assemble(indent, *runs), soft_wrap=True)
    if memory.over_budget_gib:
        over = f"{memory.over_budget_gib:.1f} GiB too much: the budget ends here ^"
        print_row(console, indent, over.rjust(round(sum(cells) * memory.budget_gib / sum(sizes))), "red")
    for (mark, style), (name, size, _, remark) in zip(_MEMORY_MARKS, memory.parts, strict=True):
        figures = f" {name:<15}{size:>7.1f} GiB {size / memory.total_gib:>5.0%}  {remark}"
        legend = Text(printable(figures).rstrip())
        legend.truncate(console.width - len(indent) - 1, overflow="ellipsis")
        console.print(Text.assemble(indent, (mark, style), legend), soft_wrap=True)


def _cells(sizes: list[float], width: int) -> list[int]:
    """Shares of the width, and a cell for any part that is there at all."""
    cells = [max(1, round(width * size / sum(sizes))) if size > 0 else 0 for size in sizes]
    cells[cells.index(max(cells))] += width - sum(cells)
    return cells
