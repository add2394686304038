"""A report as a page."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from xml.etree.ElementTree import Element

from plimsoll.bench.files import RESULT_ID
from plimsoll.reports.formats.html.bars import draw_gauge, draw_memory_bar
from plimsoll.reports.formats.html.chart import draw_chart
from plimsoll.reports.formats.html.markup import Content, note, page, tag
from plimsoll.reports.formats.html.tables import draw_table
from plimsoll.reports.model import (
    Article,
    Block,
    Bullets,
    Charts,
    Fact,
    Facts,
    Listing,
    Note,
    Report,
    Section,
    Strong,
    Table,
    Tile,
    Tone,
    Words,
    plain,
    problem,
)
from plimsoll.reports.pictures import Chart, Gauges, MemoryBar


def as_html(report: Report) -> str:
    """Articles bear the titles, under a list of them if there are several."""
    lead: list[Block] = [Facts([Fact("Assumed", each) for each in report.assumptions])]
    if report.findings:
        lead.append(
            Section("Findings", [Facts(sorted(report.findings, key=lambda fact: fact.tone == "doubt"))])
        )
    articles = [each for each in report.blocks if isinstance(each, Article)]
    rest: list[Block] = [each for each in report.blocks if not isinstance(each, Article)]
    top: Content = None
    if not articles:
        top, rest = _title("h1", report.title, report.subtitle), _with_lead(rest, lead)
    elif len(articles) == 1:
        articles = [replace(articles[0], blocks=_with_lead(articles[0].blocks, lead))]
    else:
        top = [_contents(articles), _blocks(lead)]
    shown = (
        tag(
            "article",
            _title("h1", each.title, each.subtitle),
            _blocks(each.blocks),
            id=f"deployment-{number}",
        )
        for number, each in enumerate(articles, 1)
    )
    return page(report.title, report.command, top, shown, _blocks(rest), _payload(report))


def _with_lead(blocks: Sequence[Block], lead: Sequence[Block]) -> list[Block]:
    """It goes before the first section."""
    at = next((at for at, each in enumerate(blocks) if isinstance(each, Section)), len(blocks))
    return [*blocks[:at], *lead, *blocks[at:]]


def _contents(articles: Sequence[Article]) -> Element:
    links = (
        tag("li", tag("a", each.title, href=f"#deployment-{number}"), f" ({each.flag})" * bool(each.flag))
        for number, each in enumerate(articles, 1)
    )
    return tag("nav", tag("ul", links, class_="links"))


def _payload(report: Report) -> Element | None:
    if not report.page_carries_payload:
        return None
    return tag(
        "details",
        tag("summary", "The result as JSON. plimsoll report, compare and profile read it from this page"),
        tag("pre", json.dumps(report.payload, indent=2), id=RESULT_ID),
    )


def _title(level: str, title: str, remark: str) -> Element:
    return tag(level, title, [" ", tag("small", remark)] if remark else None)


def _blocks(blocks: Iterable[Block]) -> Content:
    return [_block(each) for each in blocks]


def _block(block: Block) -> Content:
    match block:
        case Section():
            return _section(block)
        case Note(words, tone):
            return tag("p", _inline(words), class_=_class(tone))
        case Listing():
            return tag("pre", block.text)
        case Facts():
            return _tiles(block.tiles) if block.tiles else _facts(block.facts)
        case Bullets(items, tone) if items:
            lines = (tag("li", _inline(words), _facts(details)) for words, details in items)
            return tag("ul", lines, class_=_class(tone))
        case Table():
            return draw_table(block)
        case Charts(charts, remark):
            drawn = [each for each in map(draw_chart, charts) if each is not None]
            return [_side_by_side(drawn) if drawn else None, note(remark) if remark else None]
        case Gauges():
            return tag("div", map(draw_gauge, block.gauges))
        case MemoryBar(over_budget_gib=over):
            words = f"weights and overhead are {over:,.1f} GiB over the budget"
            return [draw_memory_bar(block), _facts([problem(words)] * bool(over))]
    return None


def _section(section: Section) -> Element:
    """Sections within it stand abreast."""
    body: list[Content] = []
    for are_sections, group in groupby(section.blocks, lambda each: isinstance(each, Section)):
        blocks = list(group)
        inner = (_subsection(each) for each in blocks if isinstance(each, Section))
        body.append(_side_by_side(inner) if are_sections else _blocks(blocks))
    if beside := section.beside:
        picture = draw_chart(beside) if isinstance(beside, Chart) else _block(beside)
        body = [_side_by_side(tag("div", body) if body else None, picture)]
    return tag("section", _title("h2", section.title, section.remark), body)


def _subsection(section: Section) -> Element:
    is_card = all(isinstance(each, Facts) for each in section.blocks)
    title = _title("h3", section.title, section.remark)
    return tag("div", title, _blocks(section.blocks), class_="card" if is_card else None)


def _side_by_side(*content: Content) -> Element:
    return tag("div", *content, class_="pair")


def _inline(words: Words) -> Content:
    if isinstance(words, list):
        return [_inline(each) for each in words]
    return tag("b", words.text) if isinstance(words, Strong) else plain(words)


def _class(tone: Tone | None) -> str | None:
    return "note" if tone == "aside" else tone


def _facts(facts: Sequence[Fact]) -> Element | None:
    rows = [tag("div", tag("dt", label), tag("dd", text), class_=_class(tone)) for label, text, tone in facts]
    return tag("dl", rows, class_="facts") if rows else None


def _tiles(tiles: Sequence[Tile]) -> Element:
    boxes = (
        tag("div", tag("dt", label), tag("dd", tag("b", figure), " ", tag("small", remark)))
        for label, figure, remark in tiles
    )
    return tag("dl", boxes, class_="tiles")
