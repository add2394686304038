"""A report in the terminal."""

from collections.abc import Iterable

from rich.text import Text

from plimsoll.reports.formats.text.bars import print_gauges, print_memory_bar
from plimsoll.reports.formats.text.console import STYLES, new_console, print_row, printable
from plimsoll.reports.formats.text.tables import print_table
from plimsoll.reports.model import (
    Article,
    Block,
    Bullets,
    Facts,
    Gap,
    Listing,
    Note,
    Report,
    Section,
    Strong,
    Table,
    plain,
)
from plimsoll.reports.pictures import Gauges, MemoryBar

_INDENT = "  "


def print_text(report: Report) -> None:
    assumptions = (Note(each, "aside") for each in report.assumptions)
    findings: list[Block] = [Gap(), Facts(report.findings)] if report.findings else []
    print_blocks(*assumptions, *report.blocks, *findings)


def print_blocks(*blocks: Block) -> None:
    """By themselves, for a command that tells its story as it goes."""
    _Printer().blocks(blocks, "", in_section=False)


class _Printer:
    def __init__(self) -> None:
        self._console = new_console()
        self._has_begun = False

    def blocks(self, blocks: Iterable[Block], indent: str, *, in_section: bool) -> None:
        for block in blocks:
            if isinstance(block, Article):
                self._console.line(int(self._has_begun))
                self._leaf(Note(Strong(f"{block.title}  {block.subtitle}")), "")
                self.blocks(block.blocks, _INDENT, in_section=False)
            elif not isinstance(block, Section):
                self._leaf(block, indent)
            elif block.untitled_in_text:
                self.blocks(block.blocks, indent, in_section=in_section)
            elif in_section:
                self._heading(block, indent)
                self.blocks(block.blocks, indent + _INDENT, in_section=True)
            else:
                self._console.line(int(self._has_begun))
                self._heading(block, "")
                self.blocks(block.blocks, _INDENT, in_section=True)

    def _heading(self, section: Section, indent: str) -> None:
        self._has_begun = True
        heading = Text.assemble((printable(section.title), "bold"), "  ", (printable(section.remark), "dim"))
        heading.rstrip()
        for line in heading.wrap(self._console, max(1, self._console.width - len(indent))):
            line.rstrip()
            self._console.print(Text.assemble(indent, line), soft_wrap=True)

    def _leaf(self, block: Block, indent: str) -> None:
        console, self._has_begun = self._console, True
        match block:
            case Gap():
                console.line()
            case Note(words, tone):
                print_row(console, indent, plain(words), "bold " * isinstance(words, Strong) + STYLES[tone])
            case Listing():
                lines = (indent + printable(each) for each in block.text.split("\n"))
                console.print(Text("\n".join(lines)), soft_wrap=True)
            case Facts():
                for label, text, tone in block.facts:
                    print_row(console, indent + label.ljust(block.label_width), text, STYLES[tone])
            case Bullets(items, tone):
                for words, details in items:
                    print_row(console, f"{indent}- ", plain(words), STYLES[tone])
                    self._leaf(Facts(details), indent + _INDENT)
            case Table():
                print_table(console, block, indent)
            case Gauges():
                print_gauges(console, block, indent)
            case MemoryBar():
                print_memory_bar(console, block, indent)
