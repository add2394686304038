"""Lines in the terminal: at most 100 columns, and users' text stays text."""

import os
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

if TYPE_CHECKING:
    from plimsoll.reports.model import Tone

_WIDTH = 100
_LEAST_TEXT_WIDTH = 30
STYLES: "dict[Tone | None, str]" = {
    None: "",
    "good": "bold green",
    "bad": "red",
    "doubt": "yellow",
    "aside": "dim",
}


def new_console() -> Console:
    """It honours NO_COLOR, and reads no markup."""
    is_plain = bool(os.environ.get("NO_COLOR"))  # rich by itself would keep bold and dim
    console = Console(markup=False, highlight=False, emoji=False, color_system=None if is_plain else "auto")
    console.width = min(console.width, _WIDTH) if console.is_terminal else _WIDTH
    return console


def print_row(console: Console, lead: str, text: str, style: str = "") -> None:
    """`text` wraps in a column to the right of `lead`, or below it where that leaves too little room."""
    lead = printable(lead)
    if lead and console.width - cell_len(lead) < _LEAST_TEXT_WIDTH:
        console.print(Text(lead.rstrip(), style), soft_wrap=True)
        lead = "    "
    for line in Text(printable(text)).wrap(console, max(1, console.width - cell_len(lead)), overflow="fold"):
        console.print(Text((lead + line.plain).rstrip(), style), soft_wrap=True)
        lead = " " * cell_len(lead)


def printable(text: str) -> str:
    """Names and labels come from files, and must not steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
