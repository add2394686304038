"""A page and its parts. They are built as a tree, so a string can only ever become text."""

import base64
import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

from plimsoll import __version__
from plimsoll.messages.figures import NO_FIGURE
from plimsoll.reports.html.style import STYLE

Content: TypeAlias = "Element | str | Iterable[Content] | None"

_STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; form-action 'none'"
_TONES = {"Problem": "bad", "Warning": "doubt", "Passed": "good"}
_LONG_CELL = 28  # characters, beyond which a cell may wrap


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Element:
    """`class_` gives `class`, and `aria_label` gives `aria-label`. None is left out."""
    element = Element(name)
    for key, value in attributes.items():
        if value is not None:
            text = _visible(value) if isinstance(value, str) else f"{round(value, 2):g}"
            element.set(key.rstrip("_").replace("_", "-"), text)
    _append(element, content)
    return element


def _append(parent: Element, content: Content) -> None:
    if isinstance(content, Element):
        parent.append(content)
    elif isinstance(content, str) and len(parent):
        parent[-1].tail = (parent[-1].tail or "") + _visible(content)
    elif isinstance(content, str):
        parent.text = (parent.text or "") + _visible(content)
    else:
        for each in content or ():
            _append(parent, each)


def _visible(text: str) -> str:
    """Control characters and changes of direction are spelled out, so that a name cannot pass for another."""
    return "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text)


def page(title: str, command: str, *content: Content) -> str:
    """In ASCII, so that no shell or locale can damage it on its way to a file."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{title} - plimsoll {command}"),
        tag("style", STYLE),
    )
    body = tag("body", tag("main", *content), tag("footer", f"plimsoll {command}, version {__version__}"))
    markup: bytes = tostring(tag("html", head, body, lang="en"), "us-ascii", "html")
    return "<!DOCTYPE html>\n" + markup.decode()


def section(title: str, *content: Content, remark: str = "") -> Element:
    """Under a heading."""
    return tag("section", tag("h2", title, [" ", tag("small", remark)] if remark else None), *content)


def note(text: str) -> Element:
    """In small print."""
    return tag("p", text, class_="note")


def facts(lines: Iterable[tuple[str, str]]) -> Element | None:
    """Labelled lines, as the terminal has them."""
    rows = [tag("div", tag("dt", label), tag("dd", text), class_=_TONES.get(label)) for label, text in lines]
    return tag("dl", rows, class_="facts") if rows else None


def tiles(figures: Iterable[tuple[str, str, str]]) -> Element | None:
    """Headline figures: each a label, a value and a remark."""
    boxes = [
        tag("div", tag("dt", label), tag("dd", tag("b", value), " ", tag("small", remark)))
        for label, value, remark in figures
    ]
    return tag("dl", boxes, class_="tiles") if boxes else None


def table(
    rows: Sequence[Sequence[str]],
    text_columns: Collection[int] = (0,),
    tones: Sequence[str | None] = (),
    *,
    stacks: bool = False,
) -> Element:
    """The first row holds the headings, and `tones` are of the others. A column of dashes is left out.

    On a phone a wide table scrolls by itself or, with `stacks`, each row becomes a block.
    """
    headings, *rest = rows
    columns = [column for column in range(len(headings)) if any(row[column] != NO_FIGURE for row in rest)]

    def cells(name: str, row: Sequence[str]) -> Iterator[Element]:
        for column in columns:
            text = row[column]
            kind = "figure" if column not in text_columns else "prose" if len(text) > _LONG_CELL else None
            yield tag(name, text, class_=kind, data_heading=headings[column] if stacks else None)

    body = (
        tag("tr", cells("td", row), class_=tone)
        for row, tone in zip(rest, tones or [None] * len(rest), strict=True)
    )
    whole = tag("table", tag("thead", tag("tr", cells("th", headings))), tag("tbody", body))
    return tag("div", whole, class_="scroll" + " stacks" * stacks, tabindex="0")


def side_by_side(*content: Content) -> Element:
    """Two abreast where there is room."""
    return tag("div", *content, class_="pair")
