"""Turns a spec's validation errors into messages that name the field and the likely fix."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from plimsoll.errors import PlimsollError

_Model = TypeVar("_Model", bound=BaseModel)
FieldPath = tuple[str | int, ...]
_MAX_PROBLEMS_SHOWN = 5
_FORMS = {
    "id": "a Hugging Face id such as Qwen/Qwen3-32B, with no address before it",
    "version": "a release such as 0.19.0",
    "vllmVersion": "a release such as 0.19.0",
    "uri": "an address that starts with s3://, gs:// or az://",
    "name": "a Kubernetes name of lower-case letters, digits, - and .",
    "claimName": "a Kubernetes name of lower-case letters, digits, - and .",
    "namespaces": "a namespace's whole name, in lower case",
}
_DURATION_FIELDS = ("ttft", "tpot", "latency", "scaleDownAfter", "duration")


class SpecError(PlimsollError):
    """A spec that cannot be used. `path` leads from the resource to the first field at fault."""

    reason = "InvalidSpec"

    def __init__(self, path: FieldPath, problem: str, others: Sequence[tuple[FieldPath, str]] = ()) -> None:
        self.path, self.problem = path, problem
        self.problems = [(at, f"{_dotted(at)}: {text}") for at, text in ((path, problem), *others)]
        super().__init__("; ".join(message for _, message in self.problems))


def _dotted(path: FieldPath) -> str:
    dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
    return dotted if dotted.isprintable() else repr(dotted)[1:-1]


def placeholder_fix(value: object) -> str:
    """The end of a message about a value that a template should have replaced; empty for any other."""
    is_placeholder = isinstance(value, str) and re.search(r"\{\{|\$[{(]", value)
    return "; render the template first, as `helm template` or `envsubst` does" if is_placeholder else ""


def parse_spec(model: type[_Model], spec: Any) -> _Model:
    """`spec` as `model`, or a SpecError."""
    try:
        return model.model_validate({} if spec is None else spec)
    except ValidationError as error:
        # A misspelt field also shows as a missing one; the misspelling is the cause.
        first, *others = sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    (path, problem), *more = (
        (("spec", *each["loc"]), _problem(model, each) + placeholder_fix(each["input"]))
        for each in (first, *others[:_MAX_PROBLEMS_SHOWN])
    )
    raise SpecError(path, problem, more)


def _problem(model: type[BaseModel], error: ErrorDetails) -> str:
    field = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "")
    match error["type"]:
        case "string_pattern_mismatch" if field in _FORMS:
            return f"should be {_FORMS[field]}, not {_shown(error['input'])}"
        case "list_type" if not isinstance(error["input"], list):
            return f"should be a list, not {_shown(error['input'])}: put - before each item"
        case "string_type" if isinstance(error["input"], bool):
            return "should be text: quote it, as YAML reads y, n, yes, no, on and off as true or false"
        case "extra_forbidden":
            return _unknown_field(model, error["loc"])
        case "missing":
            return "is required"
        case "value_error":
            return error["msg"].removeprefix("Value error, ")
        case "model_type":
            return f"should be a mapping of fields, not {_shown(error['input'])}"
        case "string_type" if not isinstance(error["input"], dict | list):
            fix = "give a time its unit (500ms)" if field in _DURATION_FIELDS else "quote it"
            return f"should be text, not {_shown(error['input'])}: {fix}"
        case "int_type" | "float_type" | "bool_type" if isinstance(error["input"], str):
            wanted = "true or false" if error["type"] == "bool_type" else "a number"
            return f"should be {wanted}, with no quotes or unit, not {_shown(error['input'])}"
    problem = error["msg"].removeprefix("Input ").removeprefix("String ").removeprefix("List ")
    return f"{problem}, not {_shown(error['input'])}"


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return f"this {'mapping' if isinstance(value, dict) else 'list'}"
    return repr(value)[:80]


def _unknown_field(model: type[BaseModel], location: FieldPath) -> str:
    *parent, name = (part for part in location if isinstance(part, str))
    paths = list(_field_paths(model, ()))
    siblings = [path[-1] for path in paths if list(path[:-1]) == parent]
    if elsewhere := [path for path in paths if path[-1] == name]:
        return f"unknown field; did you mean {_dotted(('spec', *elsewhere[0]))}?"
    by_folded = {sibling.lower(): sibling for sibling in siblings}
    if close := get_close_matches(name.lower(), by_folded, n=1):
        return f"unknown field; did you mean {by_folded[close[0]]}?"
    return f"unknown field; the fields here are {', '.join(siblings)}"


def _field_paths(annotation: Any, prefix: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            path = (*prefix, field.alias or name)
            yield path
            yield from _field_paths(field.annotation, path)
    for inner in get_args(annotation):
        yield from _field_paths(inner, prefix)
