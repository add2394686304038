"""A comparison of two runs, for people and as JSON."""

from typing import Any

from plimsoll.bench.compare import Comparison, Figure
from plimsoll.bench.comparison_text import figure_cells, run_words, verdict_facts
from plimsoll.bench.stored import Run
from plimsoll.reports.terminal import new_console, print_facts, print_row

_LABEL_WIDTH, _NUMBER_WIDTH = 30, 11


def as_json(comparison: Comparison) -> dict[str, Any]:
    """A figure that a run lacks is null."""
    limit = comparison.max_regression_percent
    return {
        "a": _run_json(comparison.a),
        "b": _run_json(comparison.b),
        "sections": [
            {"title": section.title, "figures": {each.name: _json(each, limit) for each in section.figures}}
            for section in comparison.sections
        ],
        "warnings": list(comparison.warnings),
        "maxRegressionPercent": limit,
        "verdict": comparison.verdict,
        "reasons": list(comparison.reasons),
    }


def _run_json(run: Run) -> dict[str, Any]:
    return {
        "file": run.name,
        "tool": run.tool,
        "model": run.model,
        "startedAt": run.started_at and run.started_at.isoformat(),
        "roundTripMs": run.round_trip_ms,
        "environment": run.environment.to_object(),
    }


def _json(figure: Figure, limit: float | None) -> dict[str, Any]:
    numbers = {"a": figure.a, "b": figure.b, "changePercent": figure.change_percent}
    return {
        **{name: None if value is None else round(value, 4) for name, value in numbers.items()},
        "gated": figure.gated,
        "regressed": limit is not None and figure.regressed(limit),
    }


def print_comparison(comparison: Comparison) -> None:
    """The runs, their figures, the warnings, and last the verdict."""
    console, limit = new_console(), comparison.max_regression_percent
    print_row(console, "A  ", run_words(comparison.a))
    print_row(console, "B  ", run_words(comparison.b))
    for section in comparison.sections:
        console.print()
        print_row(console, "", section.title, "bold")
        console.print(_row("", "A", "B", "change"), style="dim", soft_wrap=True)
        for each in section.figures:
            is_past = limit is not None and each.regressed(limit)
            row = _row(*figure_cells(each)) + "  regressed" * is_past
            console.print(row, style="red" if is_past else "", soft_wrap=True)
    if facts := verdict_facts(comparison):
        console.print()
        print_facts(console, facts)


def _row(label: str, *cells: str) -> str:
    return (f"  {label:<{_LABEL_WIDTH}}" + "".join(f"{cell:>{_NUMBER_WIDTH}}" for cell in cells)).rstrip()
