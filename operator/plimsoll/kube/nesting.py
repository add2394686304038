"""One deeply nested object must not make every list of its kind unreadable.

The API server stores 10,000 levels in a free-form field, and no schema can lower that. Python's parser
gives up far sooner, and from 3.12 the recursion limit does not move it.
"""

import json
import re
from typing import Any

_KEPT_LEVELS = 64  # more than a spec may have, so that what is cut is still refused
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


def _shallow(text: str) -> str:
    """The same JSON, with null for all that lies deeper than `_KEPT_LEVELS`."""
    parts, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in "[{":
            depth += 1
            if depth == _KEPT_LEVELS + 1:
                parts += [text[start : token.start()], "null"]
        elif token[0] in "]}":
            depth -= 1
            if depth == _KEPT_LEVELS:
                start = token.end()
    return "".join(parts) + (text[start:] if depth <= _KEPT_LEVELS else "")


class _Decoder(json.JSONDecoder):
    def decode(self, s: str, *_: Any) -> Any:
        try:
            return super().decode(s)
        except RecursionError:
            return super().decode(_shallow(s))


def survive_deep_objects() -> None:
    """Changes `json.loads` for the whole process, since kopf calls it too and takes no parser of ours."""
    json._default_decoder = _Decoder()  # type: ignore[attr-defined]
