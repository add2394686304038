"""Stored benchmark runs, as `report`, `compare` and `profile` read them: JSON, or a page that carries it."""

from plimsoll.bench.result import Result
from plimsoll.bench.stored import Run, read_either, run_of
from plimsoll.manifests.textfiles import read_text, shown_name
from plimsoll.reports.html.bench import stored_json


def read_stored_result(path: str) -> Result:
    """Of `plimsoll bench` or `vllm bench serve`."""
    return read_either(stored_json(read_text(path)), shown_name(path))


def read_stored_run(path: str) -> Run:
    """The same, to compare or to make a profile of."""
    return run_of(read_stored_result(path), shown_name(path))
