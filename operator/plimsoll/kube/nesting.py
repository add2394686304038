"""One deeply nested object must not make every list of its kind unreadable.

The API server stores 10,000 levels in a free-form field, and no schema can lower that. Python's parser
gives up far sooner, and from 3.12 the recursion limit does not move it.
"""

import json
import re
from collections.abc import AsyncIterator
from typing import Any, cast

import aiohttp

_KEPT_LEVELS = 64  # more than a spec may have, so that what is cut is still refused
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


def read_json(text: bytes) -> Any:
    """As `json.loads`, but what is too deep to read becomes null."""
    try:
        return json.loads(text)
    except RecursionError:
        return json.loads(_shallow(text))


def _shallow(text: bytes) -> bytes:
    """The same JSON, with null for all that lies deeper than `_KEPT_LEVELS`."""
    parts, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in b"[{":
            depth += 1
            if depth == _KEPT_LEVELS + 1:
                parts += [text[start : token.start()], b"null"]
        elif token[0] in b"]}":
            depth -= 1
            if depth == _KEPT_LEVELS:
                start = token.end()
    return b"".join(parts) + (text[start:] if depth <= _KEPT_LEVELS else b"")


async def cut_deep_objects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A middleware for kopf's session, since kopf takes no parser of ours."""
    response = await send(request)
    response.content = cast("aiohttp.StreamReader", _ReadableBody(response.content))
    return response


class _ReadableBody:
    """A body that `json.loads` can take: whole, as kopf reads a list, or in chunks, as it reads a watch."""

    def __init__(self, body: aiohttp.StreamReader) -> None:
        self._body = body

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    async def read(self) -> bytes:
        return _readable(await self._body.read())

    async def iter_chunked(self, _size: int) -> AsyncIterator[bytes]:
        async for event in self._body:
            yield _readable(event)


def _readable(text: bytes) -> bytes:
    """Parsing is the quickest way to learn that it is not too deep."""
    try:
        json.loads(text)
    except RecursionError:
        return _shallow(text)
    except ValueError:
        pass  # the reader's to report
    return text
