"""Stored benchmark runs, as `report`, `compare` and `profile` read them: JSON, or a page that carries it."""

import re
from html import unescape

from plimsoll.bench.result import Result
from plimsoll.bench.stored import Run, read_either, run_of
from plimsoll.manifests.textfiles import read_text, shown_name

RESULT_ID = "plimsoll-result"  # of the element in which a page carries its result
_STORED = re.compile(f'<pre id="{RESULT_ID}">([^<]*)</pre>')


def read_stored_result(path: str) -> Result:
    """Of `plimsoll bench` or `vllm bench serve`."""
    return read_either(_stored_json(read_text(path)), shown_name(path))


def read_stored_run(path: str) -> Run:
    """The same, to compare or to make a profile of."""
    return run_of(read_stored_result(path), shown_name(path))


def _stored_json(text: str) -> str:
    """The result that a bench page carries. Any other text is returned as it is."""
    found = _STORED.search(text) if text.lstrip().startswith("<") else None
    return unescape(found[1]) if found else text
