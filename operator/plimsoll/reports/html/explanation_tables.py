"""The tables of an explanation's page: the candidates, and the layouts side by side."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from plimsoll.explanation.candidates import CHOSEN
from plimsoll.explanation.model import Asked, Comparison, Considered
from plimsoll.explanation.tables import CANDIDATE_HEADINGS, candidate_figures, comparison_table, layout_words
from plimsoll.reports.html.markup import note, section, table, tag


def candidate_tables(candidates: Sequence[Considered], asked: Asked | None) -> Iterator[Element]:
    """Those with figures, numbered as in the charts; then those that are ruled out."""
    if sized := [each for each in candidates if each.replicas is not None]:
        rows = [["#", "Pool", "Layout", *CANDIDATE_HEADINGS, "Verdict", "Why"]]
        rows += (
            [
                str(number),
                each.pool,
                layout_words(each, candidates),
                *candidate_figures(each),
                each.verdict,
                "" if each.verdict == CHOSEN else each.reason,
            ]
            for number, each in enumerate(sized, 1)
        )
        tones = ["good" if each.verdict == CHOSEN else None for each in sized]
        yield table(rows, (1, 2, 8, 9), tones, stacks=True)
        if asked:
            yield note(f"Predicted P{asked.percentile} times at the declared load.")
    if failed := [each for each in candidates if each.replicas is None]:
        rows = [["Pool", "Layout", "Verdict", "Why"]]
        rows += ([each.pool, layout_words(each, candidates), each.verdict, each.reason] for each in failed)
        yield tag("h3", "Ruled out")
        yield table(rows, range(4), stacks=True)


def comparison_section(comparison: Comparison, asked: Asked) -> Element:
    """A row for each option, then why some cannot run."""
    options, shown = comparison.options, comparison_table(comparison, asked)
    headings = ["Layout", *shown.headings, "Verdict"]
    rows = (
        [each.name, *figures, ", ".join(filter(None, [CHOSEN * each.chosen, each.verdict]))]
        for each, figures in zip(options, shown.figures, strict=True)
    )
    tones = ["good" if each.chosen else None for each in options]
    return section(
        shown.title,
        table([headings, *rows], (0, len(headings) - 1), tones, stacks=True),
        (tag("p", reason) for reason in shown.reasons),
        note(shown.method) if shown.method else None,
        remark=shown.remark,
    )
