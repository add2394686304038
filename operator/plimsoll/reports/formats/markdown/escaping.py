"""Words in GitHub's Markdown, in which users' text stays text."""

import re

from plimsoll.reports.formats.text.console import printable
from plimsoll.reports.model import LineBreak, Name, Strong, Words

_MOST_CHARACTERS = 1200
_MOST_NAME_CHARACTERS = 100
# GitHub finds mentions, references, links, emoji and maths after escapes are undone, but not in code.
_PLAIN_WORD = re.compile(r"(?:[A-Za-z0-9.,;()/%×±≤–+='\"…-]|\$(?=[0-9]))*:?")
_LINKED = re.compile(r"www\.|gh-[0-9]", re.IGNORECASE)
# These would end a code span or a table's cell, so they stand between spans.
_ENTITIES = {"`": "&#96;", "|": "&#124;"}


def inline(words: Words) -> str:
    """Safe in a table's cell too."""
    match words:
        case list():
            return "".join(map(inline, words))
        case Strong():
            return f"**{text(words.text)}**"
        case Name():
            return code(words.text, _MOST_NAME_CHARACTERS)
        case LineBreak():
            return "<br>"
    return " " * words.startswith(" ") + text(words) + " " * words.endswith(" ")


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
