"""The tables of an explanation: the candidates, and the layouts side by side."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from plimsoll.explanation.candidates import CHOSEN
from plimsoll.explanation.model import Asked, Comparison, Considered
from plimsoll.explanation.tables import (
    CANDIDATE_HEADINGS,
    candidate_figures,
    comparison_table,
    layout_words,
    precisions_differ,
)
from plimsoll.messages.figures import NO_FIGURE
from plimsoll.reports.plan import short_pool_name
from plimsoll.reports.terminal import aligned, print_heading, print_row, printable

_GAP = "  "


def print_candidates(console: Console, candidates: Sequence[Considered], asked: Asked | None) -> None:
    """Those with figures, each with its reason beside or below it; then those that are ruled out."""

    def place(each: Considered) -> tuple[str, str]:
        return short_pool_name(each.pool), layout_words(each, candidates)

    titles = ("Pool", "Layout" + " weights/KV" * precisions_differ(candidates))
    if sized := [each for each in candidates if each.replicas is not None]:
        print_heading(
            console, "Candidates", f"P{asked.percentile} times at the declared load" if asked else ""
        )
        rows: list[Sequence[str]] = [(*titles, *CANDIDATE_HEADINGS, "Verdict")]
        rows += [(*place(each), *candidate_figures(each), each.verdict) for each in sized]
        header, *lines = aligned(rows, range(2, 7))
        print_row(console, _GAP, header, "dim")
        for each, line in zip(sized, lines, strict=True):
            is_chosen = each.verdict == CHOSEN
            if is_chosen:
                print_row(console, "* ", line, "bold green")
            elif (
                len(beside := f"{_GAP}{line}{_GAP}") + len(reason := printable(each.reason)) <= console.width
            ):
                console.print(Text.assemble(beside, (reason, "dim")), soft_wrap=True)
            else:
                print_row(console, _GAP, line)
                print_row(console, _GAP * 3, each.reason, "dim")
    if failed := [each for each in candidates if each.replicas is None]:
        print_heading(console, "Ruled out")
        header, *lines = aligned([(*titles, "Verdict"), *((*place(each), each.verdict) for each in failed)])
        print_row(console, f"{_GAP}{header}{_GAP}", "Why", "dim")
        for each, line in zip(failed, lines, strict=True):
            print_row(console, f"{_GAP}{line}{_GAP}", each.reason)


def print_comparison(console: Console, comparison: Comparison, asked: Asked) -> None:
    """A column for each option, in as many blocks as the width takes; then why some cannot run."""
    shown = comparison_table(comparison, asked)
    print_heading(console, shown.title, shown.remark)
    labels = ("", *shown.headings, "")
    columns = [
        ("* " * each.chosen + each.name, *figures, each.verdict or CHOSEN * each.chosen)
        for each, figures in zip(comparison.options, shown.figures, strict=True)
    ]
    width = max(len(cell) for column in columns for cell in column)
    abreast = max(1, (console.width - len(_GAP) - max(map(len, labels))) // (width + len(_GAP)))
    for start in range(0, len(columns), abreast):
        console.line(int(start > 0))
        rows = [
            (label, *(cell.rjust(width) for cell in cells))
            for label, *cells in zip(labels, *columns[start : start + abreast], strict=True)
            if set(cells) - {NO_FIGURE, ""}
        ]
        for index, line in enumerate(aligned(rows)):
            print_row(console, _GAP, line, "" if index else "bold")
    console.line()
    for reason in shown.reasons:
        print_row(console, _GAP, reason)
    if shown.method:
        print_row(console, _GAP, shown.method, "dim")
