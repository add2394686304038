"""YAML and JSON as kubectl reads them, with the line of every value, and YAML that it reads back alike."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from plimsoll.api.base import Object
from plimsoll.errors import PlimsollError

_TAG = "tag:yaml.org,2002:"
_MERGE, _NUMBER = f"{_TAG}merge", "!number"
_MAX_DEPTH = 100
_MAX_EXPANDED_VALUES = 5_000_000  # aliases can make a small file stand for billions
_HINTS = (
    (r"```", "remove the Markdown fence"),
    (r"\{\{", "render the template first, as `helm template` does"),
    (r"(?m)^(<{7}|={7}|>{7})", "resolve the merge conflict"),
    (r"\t", "indent with spaces, not tabs"),
    (r"\xa0", "replace the no-break spaces here with plain ones"),
    (r"(?m)^\s*(//|/\*)", "remove the comment, or start it with #"),
    (r"(?m)^\s*[\w.-]+:[^\s/]", "put a space after the colon"),
)
_LETTER_BOOLEAN = re.compile(r"^[yYnN]$")
_INTEGER = re.compile(r"([-+]?)(?:(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|[1-9][0-9]{0,18})|0([0-7]*))")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_SPACE = re.compile(r"\s*")
# What a JSON string may hold and a YAML one may not: a surrogate pair, or a raw control or line separator.
_ONLY_JSON = re.compile(r"(?i:\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\\\|[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


@dataclass(frozen=True, slots=True)
class Ambiguity:
    """A place that kubectl and kustomize read differently."""

    message: str  # with its file and line
    repeated_key: str | None = None


@dataclass(frozen=True, slots=True)
class Document:
    """One document of a file."""

    value: Any
    node: yaml.Node
    ambiguities: list[Ambiguity]


class _Loader(yaml.CSafeLoader):
    """Reads into JSON's types: dates and 1:30 stay text, 1e3 and 08 are numbers, and tags mean nothing."""

    bool_values = yaml.CSafeLoader.bool_values | {"y": True, "n": False}
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0].removeprefix(_TAG) in ("bool", "null", "merge")]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        if not isinstance(node, yaml.MappingNode):
            raise _unreadable(node, "this is not a mapping")
        self.flatten_mapping(node)
        return {self._key(key): self.construct_object(value, deep) for key, value in node.value}

    def _key(self, node: yaml.Node) -> str:
        """As for a value, so the key `on` becomes "true"."""
        key = self.construct_object(node) if isinstance(node, yaml.ScalarNode) else None
        if key is None:
            raise _unreadable(node, "a key must be text")
        return key if isinstance(key, str) else json.dumps(key).removesuffix(".0")


def _unreadable(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _number(text: str) -> float | None:
    """By the rules of Go's YAML reader."""
    digits = text if text.startswith("._") else text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        value = int(match[1] + (match[2] or f"0o0{match[3]}"), 0)
        if -(2**63) <= value < 2**63:
            return value
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else None


def _scalar(loader: _Loader, node: yaml.Node) -> object:
    text = str(loader.construct_scalar(node))  # type: ignore[arg-type]
    value = loader.bool_values.get(text.lower()) if node.tag == f"{_TAG}bool" else _number(text)
    if value is not None:
        return value
    if node.tag == _NUMBER and not _NOT_FINITE.fullmatch(text):
        return text
    raise _unreadable(node, f"JSON has no value {text[:40]!r}")


def _untagged(loader: _Loader, node: yaml.Node) -> object:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node)
    return loader.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else node.value


def _not_json(_: _Loader, node: yaml.Node) -> None:
    raise _unreadable(node, f"JSON has no {node.tag.removeprefix(_TAG)}")


for _name in (f"{_TAG}bool", f"{_TAG}int", f"{_TAG}float", _NUMBER):
    _Loader.add_constructor(_name, _scalar)
for _name in ("binary", "omap", "pairs", "set"):
    _Loader.add_constructor(f"{_TAG}{_name}", _not_json)
_Loader.add_constructor(f"{_TAG}timestamp", _untagged)
_Loader.add_constructor(None, _untagged)
_Loader.add_implicit_resolver(_NUMBER, re.compile(""), list("-+.0123456789"))
_Loader.add_implicit_resolver(f"{_TAG}bool", _LETTER_BOOLEAN, list("yYnN"))


def read_documents(text: str, file: str) -> Iterator[Document]:
    """The documents in YAML, or the values in a stream of JSON. `file` is for messages."""
    text = re.sub(r"(?m)^\ufeff", "", text)  # `cat` leaves each file's byte order mark in
    text = _json_as_yaml(text) or text
    try:
        _check_depth(text, file)
        loader = _Loader(text)
        while loader.check_node():
            node: Any = loader.get_node()
            mappings: list[yaml.MappingNode] = []
            if _size(node, file, {}, mappings) > _MAX_EXPANDED_VALUES:
                raise PlimsollError(
                    f"{file}: its aliases expand to over {_MAX_EXPANDED_VALUES:,} values: use fewer"
                )
            ambiguities = [each for mapping in mappings for each in _ambiguities(mapping, file)]
            yield Document(loader.construct_document(node), node, ambiguities)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise PlimsollError(f"{file}:{line}: holds a control character: remove it") from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> PlimsollError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    is_about_anchor = isinstance(error, yaml.composer.ComposerError)
    if is_about_anchor and error.context_mark:  # which is where the name was first used
        return PlimsollError(f"{file}:{line}: this anchor's name is taken: rename it")
    near = "\n".join(text.split("\n")[max(0, line - 2) : line])
    hint = next((fix for sign, fix in _HINTS if re.search(sign, near)), "check the indentation and quotes")
    if is_about_anchor:
        hint = "define its anchor above, in the same document, or quote the *"
    elif error.context_mark and _is_open_quote(error, text):
        line, hint = error.context_mark.line + 1, "close the quote that opens here"
    return PlimsollError(f"{file}:{line}: not valid YAML ({error.problem}): {hint}")


def _is_open_quote(error: yaml.MarkedYAMLError, text: str) -> bool:
    """The scanner began at a quote, and ran into the end."""
    start, stop = error.context_mark, error.problem_mark
    if not (isinstance(error, yaml.scanner.ScannerError) and start and stop):
        return False
    return text.startswith(("'", '"'), start.index) and stop.index >= len(text)


def _json_as_yaml(text: str) -> str | None:
    """JSON values, one after another as jq prints them, as YAML documents on the same lines."""
    decoder, end = json.JSONDecoder(), 0
    parts: list[str] = []
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        if text[start] not in "{[":
            return None
        parts.append("\n" * max(text.count("\n", end, start), bool(parts)))
        try:
            _, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            return None
        parts.append(f"--- {text[start:end]}")
    return _ONLY_JSON.sub(_yaml_escape, "".join(parts).replace("\t", " "))


def _yaml_escape(match: re.Match[str]) -> str:
    character = json.loads(f'"{match[0]}"')
    return f"\\U{ord(character):08x}"


def _check_depth(text: str, file: str) -> None:
    """The C composer recurses without a limit, so depth is checked on the flat events first."""
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise PlimsollError(f"{file}:{line}: nested more than {_MAX_DEPTH} deep: flatten it")


def _size(
    node: yaml.Node, file: str, sizes: dict[int, int], mappings: list[yaml.MappingNode], depth: int = 0
) -> int:
    """Values once aliases are expanded. On the way, `mappings` gets each mapping once."""
    if isinstance(node, yaml.ScalarNode):
        return 1
    if depth > _MAX_DEPTH:
        raise PlimsollError(
            f"{file}:{node.start_mark.line + 1}: its aliases nest more than {_MAX_DEPTH} deep"
        )
    if id(node) not in sizes:
        children = node.value
        if isinstance(node, yaml.MappingNode):
            mappings.append(node)
            children = [value for _, value in node.value]
        sizes[id(node)] = 1 + sum(_size(child, file, sizes, mappings, depth + 1) for child in children)
    return sizes[id(node)]


def _ambiguities(node: yaml.MappingNode, file: str) -> Iterator[Ambiguity]:
    """kubectl silently keeps whichever comes last, where the YAML standard refuses or keeps the other."""
    seen: set[str] = set()
    for key, value in node.value:
        line = key.start_mark.line + 1
        if key.tag == _MERGE:
            for name in sorted(seen & _merged_keys(value)):
                problem = f"kubectl lets this << override the {_shown(name)} above it: move the << first"
                yield Ambiguity(f"{file}:{line}: {problem}")
        elif isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                problem = f"{_shown(key.value)} is given twice: remove one, or put --- between two objects"
                yield Ambiguity(f"{file}:{line}: {problem}", repeated_key=key.value)
            seen.add(key.value)


def _shown(key: str) -> str:
    return key if key.isprintable() else repr(key)


def _merged_keys(node: yaml.Node) -> set[str]:
    if isinstance(node, yaml.SequenceNode):
        return {name for each in node.value for name in _merged_keys(each)}
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return {
        name
        for key, value in pairs
        if isinstance(key, yaml.ScalarNode)
        for name in (_merged_keys(value) if key.tag == _MERGE else [key.value])
    }


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# So that text which kubectl would read as a number, such as the hash 123e45, is quoted.
_LIKE_A_NUMBER = re.compile(r"^[-+]?(([\d_]+\.?[\d_]*|\.[\d_]+)([eE][-+_\d]+)?|[0_]+[oOxXbB]\w+)$")
_Dumper.add_implicit_resolver(f"{_TAG}float", _LIKE_A_NUMBER, list("-+.0123456789"))
_Dumper.add_implicit_resolver(f"{_TAG}bool", _LETTER_BOOLEAN, list("yYnN"))


def as_yaml(body: Object) -> str:
    """One object, in its own order and without aliases."""
    return yaml.dump(body, Dumper=_Dumper, sort_keys=False, width=110)
