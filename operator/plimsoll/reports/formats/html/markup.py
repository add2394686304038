"""A page and its elements. ElementTree builds and escapes them, so a string can only ever become text."""

import base64
import hashlib
from collections.abc import Iterable
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

from plimsoll import __version__
from plimsoll.reports.formats.html.style import STYLE

Content: TypeAlias = "Element | str | Iterable[Content] | None"

_STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; form-action 'none'"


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
    if text.isprintable():
        return text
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


def note(text: str) -> Element:
    """In small print."""
    return tag("p", text, class_="note")
