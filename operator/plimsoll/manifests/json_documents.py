"""JSON manifests. `json` reads them eight times as fast as libyaml does, but tells no lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from plimsoll.api.validation import FieldPath
from plimsoll.errors import PlimsollError
from plimsoll.json_values import most_values, skip_space, values_in
from plimsoll.manifests.documents import Allowance, Document, Limit, Place
from plimsoll.manifests.scalars import unquoted

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"(?i)\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f]\w\w))")
_SKIPPER = json.JSONDecoder(object_pairs_hook=bool, parse_int=bool, parse_float=bool)  # it keeps no object


def read_json(text: str, file: str, allowance: Allowance) -> list[Document] | None:
    """None if it is not JSON, and so may be YAML."""
    if not text.startswith(("{", "["), skip_space(text, 0)):
        return None
    before = allowance.used.copy()
    allowance.take(Limit.VALUES, most_values(text), file)
    try:
        documents = list(_documents(text, file, allowance))
    except (ValueError, RecursionError):
        allowance.used = before
        return None
    for half in (each for each in _ESCAPE.finditer(text) if each[1]) if _SURROGATE.search(text) else ():
        line = text.count("\n", 0, half.start()) + 1
        raise PlimsollError(f"{file}:{line}: {half[0]} is half of a character: remove it")
    return documents


def _documents(text: str, file: str, allowance: Allowance) -> Iterator[Document]:
    repeats: dict[int, tuple[object, list[str]]] = {}  # each object is held, so that its id stays its own

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(made := dict(pairs)) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            repeats[id(made)] = made, [key for key, count in counts.items() if count > 1]
        return made

    decoder = json.JSONDecoder(
        object_pairs_hook=mapping, parse_int=unquoted, parse_float=unquoted, parse_constant=str
    )
    members, place = cache(partial(_members, text)), Place(1, 0)
    for start, value in values_in(text, decoder):
        allowance.take(Limit.OBJECTS, 1, file)
        place = _moved(text, place, start)
        document = Document(file, value, place, members)
        for path, holder in _objects(value, ()) if repeats else ():
            for key in repeats.get(id(holder), (None, ()))[1]:
                document.note_repeat(key, partial(document.where, (*path, key)))
        repeats.clear()
        yield document


def _objects(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, object]]:
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            if each and isinstance(each, dict | list):
                yield from _objects(each, (*path, key))


def _moved(text: str, place: Place, position: int) -> Place:
    return Place(place.line + text.count("\n", place.position, position), position)


def _members(text: str, holder: Place) -> dict[str | int, Place]:
    """The text is known to be valid."""
    found: dict[str | int, Place] = {}
    place, at = holder, holder.position
    while text[at] in "{[," and text[at := skip_space(text, at + 1)] not in "]}":
        key: str | int = len(found)
        if text[holder.position] == "{":
            key, at = _SKIPPER.raw_decode(text, at)
            at = skip_space(text, skip_space(text, at) + 1)
        found[key] = place = _moved(text, place, at)
        at = skip_space(text, _SKIPPER.raw_decode(text, at)[1])
    return found
