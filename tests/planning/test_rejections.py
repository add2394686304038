"""Every cause has words, and is given the figures that they name. Rare causes have no scene of their own."""

import ast
import re
from pathlib import Path

import pytest

import plimsoll
from plimsoll.api.status import Alternative
from plimsoll.messages.rejections import WORDING
from plimsoll.sizing.rejection import BadProfile, Cause, Rejection, Verdict

CAUSES = {str(cause): cause for kind in Cause.__subclasses__() for cause in kind}
DECIDING = [
    ast.parse(path.read_text())
    for path in Path(plimsoll.__file__).parent.rglob("*.py")
    if path.parent.name != "messages" and "sizing.rejection import" in path.read_text()
]


def figures_given(scope):
    """The keywords of its calls of Rejection, and the keys of the dicts that they may unpack."""
    for node in ast.walk(scope):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Rejection":
            yield from (each.arg for each in node.keywords)
        elif isinstance(node, ast.Dict):
            yield from (key.value for key in node.keys if isinstance(key, ast.Constant))


def uses():
    for module in DECIDING:
        for function in (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)):
            given = set(figures_given(function)) or set(figures_given(module))
            names = (ast.unparse(node) for node in ast.walk(function) if isinstance(node, ast.Attribute))
            yield from ((CAUSES[name], given) for name in names if name in CAUSES)


def test_every_cause_is_decided_somewhere_and_has_words():
    assert {cause for cause, _ in uses()} == set(CAUSES.values()) == set(WORDING)


def test_every_cause_is_given_the_figures_that_its_words_name():
    for cause, given in uses():
        assert set(re.findall(r"{(\w+)", WORDING[cause])) <= given, cause


def test_every_verdict_has_causes():
    of_candidates = (cause for cause in CAUSES.values() if not isinstance(cause, BadProfile))
    assert {Rejection(cause).verdict for cause in of_candidates} == set(Verdict)


@pytest.mark.parametrize("verdict", sorted(set(Verdict) - {Verdict.NOT_OFFERED}))
def test_the_schema_lists_every_verdict_that_status_may_hold(verdict):
    assert verdict in Alternative.model_json_schema()["properties"]["verdict"]["description"]
