"""The page of `plimsoll compare`."""

from xml.etree.ElementTree import Element

from plimsoll.bench.compare import Comparison, Section
from plimsoll.bench.comparison_text import figure_cells, run_words, verdict_facts
from plimsoll.reports.html.curves import curves
from plimsoll.reports.html.markup import facts, page, section, side_by_side, table, tag


def comparison_page(comparison: Comparison) -> str:
    """The runs, the verdict and warnings, both runs' curves, and the figures."""
    runs = {"A": comparison.a, "B": comparison.b}
    title = f"{comparison.b.name} against {comparison.a.name}"
    figures = [_figures(each, comparison.max_regression_percent) for each in comparison.sections]
    return page(
        title,
        "compare",
        tag("h1", "Two benchmark runs ", tag("small", title)),
        facts((name, run_words(run)) for name, run in runs.items()),
        facts(sorted(verdict_facts(comparison), key=lambda fact: fact[0] == "Warning")),
        curves(runs),
        section("Figures", side_by_side(figures)) if figures else None,
    )


def _figures(part: Section, limit_percent: float | None) -> Element:
    rows, tones = [["", "A", "B", "Change"]], []
    for figure in part.figures:
        is_past = limit_percent is not None and figure.regressed(limit_percent)
        label, *cells = figure_cells(figure)
        rows.append([label + ": regressed" * is_past, *cells])
        tones.append("bad" if is_past else None)
    return tag("div", tag("h3", part.title), table(rows, tones=tones))
