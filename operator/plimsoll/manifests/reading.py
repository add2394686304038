"""Reads Kubernetes manifests from files, folders and standard input, keeping their line numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from plimsoll.api.base import Object
from plimsoll.api.names import GROUP
from plimsoll.api.validation import FieldPath
from plimsoll.errors import PlimsollError
from plimsoll.manifests.folders import manifest_files
from plimsoll.manifests.kubectl_yaml import read_documents
from plimsoll.manifests.textfiles import read_text, shown_name

_KINDS_THAT_PLANS_READ = ("Node", "Pod", "ConfigMap", "PriorityClass", "ResourceQuota", "LimitRange")
_MAX_ERRORS_SHOWN = 20


@dataclass(frozen=True)
class Manifest:
    """One object, and where it was written."""

    body: Object
    file: str
    node: yaml.Node

    def where(self, path: FieldPath = ()) -> str:
        """`file:line` of a field, or of the nearest parent that is there."""
        node, line = self.node, self.node.start_mark.line
        for part in path:
            if isinstance(node, yaml.MappingNode):
                key, node = next(
                    ((key, value) for key, value in reversed(node.value) if key.value == part), (None, node)
                )
                line = key.start_mark.line if key else line
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
        return f"{self.file}:{line + 1}"


def raise_together(errors: Sequence[PlimsollError]) -> None:
    """If there are errors, raises the first, with the messages of all, one a line."""
    if not errors:
        return
    lines = [line for error in errors for line in str(error).split("\n")]
    if len(lines) > _MAX_ERRORS_SHOWN:
        lines[_MAX_ERRORS_SHOWN:] = [f"and {len(lines) - _MAX_ERRORS_SHOWN:,} more"]
    errors[0].args = ("\n".join(lines),)
    raise errors[0]


def read_manifests(paths: Sequence[str], *, recursive: bool = False) -> list[Manifest]:
    """Every object in these files and folders, with Lists opened. `-` is standard input."""
    manifests: list[Manifest] = []
    errors = []
    # A file that is named twice, itself and through its folder, counts once.
    for file in dict.fromkeys(file for path in paths for file in manifest_files(path, recursive=recursive)):
        try:
            manifests += _manifests_in(file)
        except PlimsollError as error:
            errors.append(error)
    raise_together(errors)
    return manifests


def _manifests_in(path: str) -> Iterator[Manifest]:
    file = shown_name(path)
    for document in read_documents(read_text(path), file):
        manifests = list(_opened(Manifest(document.value, file, document.node)))
        # Charts often repeat a label in objects that we pass over. A second kind may hide one that we read.
        has_second_kind = any(each.repeated_key == "kind" for each in document.ambiguities)
        if has_second_kind or any(map(_is_read, manifests)):
            raise_together([PlimsollError(each.message) for each in document.ambiguities])
        yield from manifests


def _is_read(manifest: Manifest) -> bool:
    return (
        GROUP in str(manifest.body.get("apiVersion")) or manifest.body.get("kind") in _KINDS_THAT_PLANS_READ
    )


def _opened(manifest: Manifest) -> Iterator[Manifest]:
    body: Any = manifest.body
    if isinstance(body, list):  # as jq prints `.items`
        for item, node in zip(body, manifest.node.value, strict=True):
            yield from _opened(Manifest(item, manifest.file, node))
    elif isinstance(body, str) and "apiVersion" in body:
        raise PlimsollError(
            f"{manifest.where()}: this is one text, not an object: put a space after each colon"
        )
    elif isinstance(body, dict):
        kind = str(body.get("kind", "List"))
        if not (kind.lower().endswith("list") and isinstance(body.get("items"), list)):
            if body.get("kind") == "List" and body.keys() - {"apiVersion", "kind", "metadata"} - _null(body):
                raise PlimsollError(f"{manifest.where()}: a List holds its objects in a list named items")
            yield manifest
            return
        # The items of a NodeList straight from the API do not say what they are.
        implied = {"apiVersion": body.get("apiVersion"), "kind": kind[:-4]} if kind[:-4] else {}
        items = {key.value: value for key, value in manifest.node.value}["items"]
        for each in _opened(Manifest(body["items"], manifest.file, items)):
            yield Manifest(implied | each.body, each.file, each.node)


def _null(body: Object) -> set[str]:
    return {key for key, value in body.items() if value is None}
