"""A report as a comment on GitHub, within its limit of size."""

from collections.abc import Iterable, Sequence

from plimsoll.messages.figures import counted
from plimsoll.reports.formats.markdown.escaping import inline, text
from plimsoll.reports.model import (
    Article,
    Block,
    Bullet,
    Bullets,
    Column,
    Cut,
    Fact,
    Facts,
    Listing,
    Note,
    Report,
    Section,
    Table,
    Words,
)
from plimsoll.reports.pictures import Gauges, MemoryBar

_MOST_BYTES = 60_000  # of GitHub's 65,536; the rest is for headings, and for a workflow's own lines


def as_markdown(report: Report) -> str:
    """Its first line is a marker, by which a workflow finds its earlier comment."""
    comment = _Comment([f"<!-- plimsoll-{report.command} -->", f"### {text(report.title)}"], report)
    assumptions = (Note(each) for each in report.assumptions)
    comment.add(report.digest or [*assumptions, Facts(report.findings), *report.blocks], level=4)
    return "\n".join(comment.lines) + "\n"


class _Comment:
    def __init__(self, lines: list[str], report: Report) -> None:
        self.lines = lines
        self._pointer = " `-o json` has them all." * (report.payload is not None)

    def add(self, blocks: Iterable[Block], level: int) -> None:
        for block in blocks:
            match block:
                case Section(folded=True):
                    self.lines += ["", f"<details><summary>{text(block.title)}</summary>"]
                    self.add(block.blocks, level + 1)
                    self.lines += ["", "</details>"]
                case Section() | Article():
                    remark = block.remark if isinstance(block, Section) else block.subtitle
                    self.lines += [
                        "",
                        f"{'#' * level} {text(block.title)}" + f": {text(remark)}" * bool(remark),
                    ]
                    self.add(block.blocks, level + 1)
                case Note():
                    self.lines += ["", inline(block.words)]
                case Listing():
                    self.lines += ["", *(f"    {each}" for each in block.text.splitlines())]
                case Bullets():
                    self._list([_bullet(each) for each in block.items], block.cut)
                case Table():
                    self._list([_row(row.cells) for row in block.rows], block.cut, _head(block.columns))
                case Facts() | Gauges() | MemoryBar():
                    self._list([_fact(each) for each in _as_facts(block)])

    def _list(self, items: Sequence[str], cut: Cut | None = None, head: Sequence[str] = ()) -> None:
        if not items:
            return
        share, noun = cut or Cut(1, "more line")
        shown = _fitting(items, int((_MOST_BYTES - _size_bytes(self.lines)) * share))
        self.lines += ["", *head, *shown]
        if left_out := len(items) - len(shown):
            self.lines += ["", f"*Not shown: {counted(left_out, noun)}.{self._pointer}*"]


def _as_facts(block: Facts | Gauges | MemoryBar) -> Sequence[Fact]:
    if isinstance(block, Gauges):
        return [Fact(each.name, f"{each.figure} {each.remark}") for each in block.gauges]
    if isinstance(block, MemoryBar):
        return [Fact(each.name, f"{each.gib:.1f} GiB") for each in block.parts]
    return block.facts


def _fact(fact: Fact) -> str:
    return "- " + f"{text(fact.label)}: " * bool(fact.label) + text(fact.text)


def _bullet(bullet: Bullet) -> str:
    return "\n  ".join([f"- {inline(bullet.words)}", *map(_fact, bullet.details)])


def _head(columns: Sequence[Column]) -> list[str]:
    rule = "".join("-:|" if column.kind == "figure" else "-|" for column in columns)
    return [_row([column.title for column in columns]), f"|{rule}"]


def _row(cells: Sequence[Words]) -> str:
    return f"| {' | '.join(map(inline, cells))} |"


def _size_bytes(lines: Iterable[str]) -> int:
    """Never fewer than the characters, however those are counted."""
    return sum(len(line.encode()) + 1 for line in lines)


def _fitting(lines: Sequence[str], room_bytes: int) -> Sequence[str]:
    """As many of the first lines as there is room for."""
    for count, line in enumerate(lines):
        if (room_bytes := room_bytes - _size_bytes([line])) < 0:
            return lines[:count]
    return lines
