"""Every format renders every block, and users' text stays text."""

import json

from markdown_it import MarkdownIt

from plimsoll.reports.formats.html.render import as_html
from plimsoll.reports.formats.markdown.render import as_markdown
from plimsoll.reports.formats.output import print_report
from plimsoll.reports.model import (
    Article,
    Bullet,
    Bullets,
    Column,
    Fact,
    Facts,
    Name,
    Note,
    Report,
    Row,
    Section,
    Strong,
    Table,
)
from plimsoll.reports.pictures import Gauge, Gauges
from tests.html.parsed import parse, text

PLACES = 16


def everything():
    """Each string is marked with a number of its own."""
    word = (f"<img>\x1b[2J@w{number}w" for number in range(PLACES)).__next__
    table = Table([Column("Name"), Column(word(), "prose")], [Row([Name(word()), word()])])
    bullets = Bullets([Bullet([Strong(word()), " ", word()], [Fact("Detail", word())])])
    section = Section(word(), [table, bullets, Gauges([Gauge(word(), 0.5, "50%")])], word())
    article = Article(word(), word(), [Note(word()), Facts([Fact(word(), word())]), section])
    return Report(
        "test", "Title", [article], {"é": 1}, assumptions=[word()], findings=[Fact("Found", word())]
    )


def lacking(shown):
    return [number for number in range(PLACES) if rf"<img>\x1b[2J@w{number}w" not in shown]


def test_the_terminal_shows_all_of_it(capsys):
    print_report(everything())
    assert lacking(capsys.readouterr().out) == []


def test_a_page_shows_all_of_it():
    assert lacking(text(parse(as_html(everything())))) == []


def test_markdown_shows_all_of_it_as_code():
    tokens = MarkdownIt("commonmark").enable("table").parse(as_markdown(everything()))
    spans = (each for token in tokens for each in token.children or () if each.type == "code_inline")
    assert lacking(" ".join(each.content for each in spans)) == []


def test_json_is_the_payload_alone(capsys):
    print_report(everything(), "json")
    assert json.loads(capsys.readouterr().out) == {"é": 1}
