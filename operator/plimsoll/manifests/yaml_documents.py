"""YAML as kubectl reads it, built from libyaml's events.

PyYAML's own loader first makes a tree of nodes, for five times the CPU and eight times the memory
(benchmarks/plumbing.py). It also recurses without a limit, and passes over repeated keys.
"""

import json
import re
from array import array
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from plimsoll.errors import PlimsollError
from plimsoll.json_values import MOST_LEVELS, most_values
from plimsoll.manifests.documents import Allowance, Document, Limit, Place, shown_key
from plimsoll.manifests.scalars import tagged, unquoted

_MERGE = object()
_BREAKS = "\n\r\x85\u2028\u2029"
_NEAR_CHARACTERS = 2000
_HINTS = (
    (r"```", "remove the Markdown fence"),
    (r"\{\{", "render the template first, as `helm template` does"),
    (r"(?m)^(<{7}|={7}|>{7})", "resolve the merge conflict"),
    (r"\t", "indent with spaces, not tabs"),
    (r"\xa0", "replace the no-break spaces here with plain ones"),
    (r"(?m)^\s*(//|/\*)", "remove the comment, or start it with #"),
    (r"(?m)^\s*[\w.-]+:[^\s/]", "put a space after the colon"),
)


def read_yaml(text: str, file: str, allowance: Allowance) -> list[Document]:
    """Its documents. `file` is for messages."""
    if "\ufeff" in text:  # `cat` leaves each file's byte order mark in
        text = re.sub(r"(?m)^\ufeff", "", text)
    # Counted first, so that a refusal is quick. A line, a dash or one of JSON's marks starts each value.
    lines = sum(map(text.count, _BREAKS)) - text.count("\r\n")
    allowance.take(Limit.VALUES, lines + most_values(text) + sum(map(text.count, ("- ", "-\t", "? "))), file)
    # libyaml compares each with all before it, and kubectl takes none.
    if "%TAG" in text and re.search(rf"(?<![^{_BREAKS}])%TAG[ \t]", text):
        raise PlimsollError(f"{file}: kubectl does not read a %TAG line: remove it")
    try:
        return list(_Builder(text, file, allowance).documents())
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise PlimsollError(f"{file}:{line}: holds a control character: remove it") from None


class _Anchor(NamedTuple):
    value: Any
    position: int
    characters: int  # with its own aliases expanded


class _Outline:
    """The key, line and depth of each value, in the file's order: 13 bytes for each."""

    def __init__(self) -> None:
        self.keys: list[Any] = []
        self.lines, self.depths = array("I"), bytearray()
        self.anchor_of: dict[int, int] = {}

    def members(self, holder: Place) -> dict[str | int, Place]:
        start = self.anchor_of.get(holder.position, holder.position)
        merged: dict[str | int, Place] = {}
        found: dict[str | int, Place] = {}
        for at in range(start + 1, len(self.keys)):
            if (below := self.depths[at] - self.depths[start]) <= 0:
                break
            if below == 1:
                key, place = self.keys[at], Place(self.lines[at] + 1, at)
                if key is not _MERGE:
                    found[len(found) if key is None else key] = place
                elif start == holder.position:  # one step, as a chain of merges may be long
                    merged |= {
                        name: each for name, each in self.members(place).items() if isinstance(name, str)
                    }
        return merged | found


class _Builder:
    def __init__(self, text: str, file: str, allowance: Allowance) -> None:
        self._next: Any = yaml.CSafeLoader(text).get_event
        self._file, self._allowance = file, allowance
        self._outline = _Outline()
        self._anchors: dict[str, _Anchor | None] = {}  # None until its value ends
        self._document = Document(file)
        self._end: Any = None  # the event that closed the last collection

    def documents(self) -> Iterator[Document]:
        members = cache(self._outline.members)
        while event := self._next():
            if isinstance(event, yaml.DocumentStartEvent):
                self._allowance.take(Limit.OBJECTS, 1, self._file)
                event, self._anchors = self._next(), {}
                start = Place(event.start_mark.line + 1, len(self._outline.keys))
                self._document = Document(self._file, None, start, members)
                self._document.value = self._entry(None, event, event, 0)
                yield self._document

    def _entry(self, key: object, start: Any, event: Any, depth: int) -> Any:
        outline = self._outline
        outline.keys.append(key)
        outline.lines.append(start.start_mark.line)
        outline.depths.append(depth)
        if event.anchor is None:
            return self._value(event, depth)
        return self._named(event, depth, len(outline.keys) - 1)

    def _named(self, event: Any, depth: int, position: int) -> Any:
        """An anchor or an alias."""
        used = self._allowance.used
        if type(event) is AliasEvent:
            if event.anchor not in self._anchors:
                fix = "define its anchor above, in the same document, or quote the *"
                raise self._fault(event, f"not valid YAML (found undefined alias): {fix}")
            if not (anchor := self._anchors[event.anchor]):
                raise self._fault(event, "its aliases nest without end: this one is inside its own anchor")
            self._allowance.take(Limit.ALIASED_TEXT, anchor.characters, self._where(event))
            if isinstance(anchor.value, dict | list):
                self._outline.anchor_of[position] = anchor.position
            return anchor.value
        if event.anchor in self._anchors:
            raise self._fault(event, "this anchor's name is taken: rename it")
        self._allowance.take(Limit.OBJECTS, 1, self._file)
        self._anchors[event.anchor], before = None, used[Limit.ALIASED_TEXT]
        value = self._value(event, depth)
        end: Any = event if type(event) is ScalarEvent else self._end
        characters = end.end_mark.index - event.start_mark.index + used[Limit.ALIASED_TEXT] - before
        self._anchors[event.anchor] = _Anchor(value, position, characters)
        return value

    def _value(self, event: Any, depth: int) -> Any:
        kind = event.tag and event.tag.removeprefix("tag:yaml.org,2002:")
        if kind in ("binary", "omap", "pairs", "set"):
            raise self._fault(event, f"not valid YAML (JSON has no {kind}): remove the !!{kind}")
        if type(event) is ScalarEvent:
            try:
                if event.implicit[0]:
                    return unquoted(event.value)
                if kind in ("bool", "int", "float"):
                    return tagged(event.value, kind)
            except ValueError:
                problem = f"not valid YAML (JSON has no value {event.value[:40]!r}): quote it"
                raise self._fault(event, problem) from None
            return None if kind == "null" else event.value
        if depth >= MOST_LEVELS:
            raise self._fault(event, f"nested more than {MOST_LEVELS} deep: flatten it")
        if type(event) is MappingStartEvent:
            return self._mapping(depth + 1)
        items = []
        while type(event := self._next()) is not SequenceEndEvent:
            items.append(self._entry(None, event, event, depth + 1))
        self._end = event
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not MappingEndEvent:
            if type(event) is ScalarEvent and event.value == "<<" and event.implicit[0]:
                merged |= self._merged(event, own, self._entry(_MERGE, event, self._next(), depth))
                continue
            if (key := self._key(event, depth)) in own:
                self._document.note_repeat(key, lambda: self._where(event))
            own[key] = self._entry(key, event, self._next(), depth)
        self._end = event
        return merged | own if merged else own

    def _key(self, event: Any, depth: int) -> str:
        """As for a value, so the key `on` becomes "true"."""
        key = self._value(event, depth) if event.anchor is None else self._named(event, depth, -1)
        if isinstance(key, str):
            return key
        if isinstance(key, int | float):
            return json.dumps(key).removesuffix(".0")
        raise self._fault(
            event, "not valid YAML (a key must be text): quote it, or render the template first"
        )

    def _merged(self, event: Any, own: dict[str, Any], value: Any) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for each in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(each, dict):
                raise self._fault(event, "not valid YAML (<< takes mappings): give it the alias of one")
            merged |= each
        for name in filter(own.__contains__, merged):
            problem = f"kubectl lets this << override the {shown_key(name)} above it: move the << first"
            self._document.note(lambda: self._where(event), problem)
        return merged

    def _where(self, event: Any) -> str:
        return f"{self._file}:{event.start_mark.line + 1}"

    def _fault(self, event: Any, problem: str) -> PlimsollError:
        return PlimsollError(f"{self._where(event)}: {problem}")


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> PlimsollError:
    start, stop = error.context_mark, error.problem_mark
    line, at = (stop.line + 1, stop.index) if stop else (1, 0)
    before = text[max(0, at - _NEAR_CHARACTERS) : at].split("\n")[-2:]
    near = "\n".join(before) + text[at : at + _NEAR_CHARACTERS].partition("\n")[0]
    hint = next((fix for sign, fix in _HINTS if re.search(sign, near)), "check the indentation and quotes")
    if re.match(r"\s*(//|/\*)", text):  # which YAML takes for a word, and so fails further down
        line, hint = 1, "remove the comment, or start it with #"
    ran_out = isinstance(error, yaml.scanner.ScannerError) and at >= len(text)
    if ran_out and start and text.startswith(("'", '"'), start.index):
        line, hint = start.line + 1, "close the quote that opens here"
    return PlimsollError(f"{file}:{line}: not valid YAML ({error.problem}): {hint}")
