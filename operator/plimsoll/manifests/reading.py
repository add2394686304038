"""Reads Kubernetes manifests from files, folders and standard input, keeping their line numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from plimsoll.api.base import Object
from plimsoll.api.names import GROUP
from plimsoll.api.validation import FieldPath
from plimsoll.errors import PlimsollError
from plimsoll.json_values import MOST_LEVELS, excess
from plimsoll.manifests.documents import Allowance, Document, Limit, TooMuchError
from plimsoll.manifests.files import read_documents
from plimsoll.manifests.folders import manifest_files

_KINDS_THAT_PLANS_READ = ("Node", "Pod", "ConfigMap", "PriorityClass", "ResourceQuota", "LimitRange")
_MAX_ERRORS_SHOWN = 20
_MOST_OBJECT_BYTES = 3 * 2**20  # the API server takes no larger request
_MOST_IMPLIED_BYTES = 500
_OBJECT_FIELDS = frozenset({"apiversion", "kind", "spec"})


@dataclass(frozen=True)
class Manifest:
    """One object, and where it was written."""

    body: Object
    document: Document
    path: FieldPath = ()  # within a List

    def where(self, path: FieldPath = ()) -> str:
        """`file:line` of a field, or of the nearest parent that is there."""
        return self.document.where((*self.path, *path))


def raise_together(errors: Sequence[PlimsollError]) -> None:
    """If there are errors, raises the first, with the messages of all, one a line."""
    if not errors:
        return
    lines = [line for error in errors for line in str(error).split("\n")]
    if len(lines) > _MAX_ERRORS_SHOWN:
        lines[_MAX_ERRORS_SHOWN:] = [f"and {len(lines) - _MAX_ERRORS_SHOWN:,} more"]
    errors[0].args = ("\n".join(lines),)
    raise errors[0]


def read_manifests(
    paths: Sequence[str], *, recursive: bool = False, allowance: Allowance | None = None
) -> list[Manifest]:
    """Every object in these files and folders, with Lists opened. `-` is standard input."""
    manifests: list[Manifest] = []
    errors, allowance = [], allowance or Allowance()
    # A file that is named twice, itself and through its folder, counts once.
    for file in dict.fromkeys(file for path in paths for file in manifest_files(path, recursive=recursive)):
        try:
            manifests += _manifests_in(file, allowance)
        except TooMuchError:
            raise
        except PlimsollError as error:
            errors.append(error)
    raise_together(errors)
    return manifests


def _manifests_in(path: str, allowance: Allowance) -> Iterator[Manifest]:
    for document in read_documents(path, allowance):
        manifests = list(_opened(Manifest(document.value, document), allowance))
        # Charts often repeat a label in objects that we pass over. A second kind may hide one that we read.
        if document.ambiguities and (document.repeats_kind or any(map(_is_read, manifests))):
            raise_together([PlimsollError(each) for each in document.ambiguities])
        yield from manifests


def _is_read(manifest: Manifest) -> bool:
    return (
        GROUP in str(manifest.body.get("apiVersion")) or manifest.body.get("kind") in _KINDS_THAT_PLANS_READ
    )


def _opened(manifest: Manifest, allowance: Allowance) -> Iterator[Manifest]:
    body: Any = manifest.body
    document, path = manifest.document, manifest.path
    if len(path) > MOST_LEVELS:
        raise PlimsollError(f"{document.where(())}: nested more than {MOST_LEVELS} deep: flatten it")
    if isinstance(body, list):  # as jq prints `.items`
        allowance.take(Limit.OBJECTS, len(body), document.file)
        for index, item in enumerate(body):
            yield from _opened(Manifest(item, document, (*path, index)), allowance)
    elif isinstance(body, str) and "apiVersion" in body:
        raise PlimsollError(
            f"{manifest.where()}: this is a string, not an object: put a space after each colon"
        )
    elif isinstance(body, dict):
        kind, items = body.get("kind", "List"), body.get("items")
        if not (isinstance(kind, str) and kind.lower().endswith("list") and isinstance(items, list)):
            _check_object(manifest)
            yield manifest
            return
        # The items of a NodeList straight from the API do not say what they are.
        implied = {"apiVersion": body.get("apiVersion"), "kind": kind[:-4]} if kind[:-4] else {}
        if excess(implied, _MOST_IMPLIED_BYTES):
            raise PlimsollError(
                f"{manifest.where()}: this list's apiVersion or kind is not a string: correct it"
            )
        for each in _opened(Manifest(body["items"], document, (*path, "items")), allowance):
            yield Manifest(implied | each.body, document, each.path) if implied else each


def _check_object(manifest: Manifest) -> None:
    """Other files in a folder, such as a package's lock file, may be of any size."""
    body = manifest.body
    is_object = "items" in manifest.path or not _OBJECT_FIELDS.isdisjoint(map(str.lower, body))
    if is_object and (problem := excess(body, _MOST_OBJECT_BYTES)):
        raise PlimsollError(
            f"{manifest.where()}: this object is {problem}: make it smaller, as a cluster would reject it"
        )
    if body.get("kind") == "List" and body.keys() - {"apiVersion", "kind", "metadata"} - _null(body):
        raise PlimsollError(f"{manifest.where()}: a List holds its objects in a list named items")


def _null(body: Object) -> set[str]:
    return {key for key, value in body.items() if value is None}
