"""Markdown for GitHub, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from plimsoll.reports.terminal import printable

_MOST_CHARACTERS = 1200
# GitHub finds mentions, references, links, emoji and maths after escapes are undone, but not in code.
_PLAIN_WORD = re.compile(r"(?:[A-Za-z0-9.,;()/%×±+='\"…-]|\$(?=[0-9]))*:?")
_LINKED = re.compile(r"www\.|gh-[0-9]", re.IGNORECASE)
# These would end a code span or a table's cell, so they stand between spans.
_ENTITIES = {"`": "&#96;", "|": "&#124;"}


def code(words: str, most_characters: int = _MOST_CHARACTERS) -> str:
    """As code, safe in a table's cell too."""
    parts = re.split(r"([`|])", _clipped(words, most_characters))
    return "".join(_ENTITIES.get(part) or (f"`{part}`" if part.strip() else part) for part in parts)


def text(words: str) -> str:
    """As prose within a line. Any word that could mean more than itself becomes code."""
    return " ".join(
        word.replace("$", r"\$") if _PLAIN_WORD.fullmatch(word) and not _LINKED.search(word) else code(word)
        for word in _clipped(words, _MOST_CHARACTERS).split()
    )


def _clipped(words: str, most_characters: int) -> str:
    shown = printable(words[: most_characters + 1])
    return shown if len(shown) <= most_characters else f"{shown[: most_characters - 1]}…"


def size_bytes(lines: Iterable[str]) -> int:
    """Never fewer than the characters, however those are counted."""
    return sum(len(line.encode()) + 1 for line in lines)


def fitting(lines: Sequence[str], room_bytes: int) -> list[str]:
    """As many of the first lines as there is room for."""
    for count, line in enumerate(lines):
        if (room_bytes := room_bytes - size_bytes([line])) < 0:
            return list(lines[:count])
    return list(lines)
