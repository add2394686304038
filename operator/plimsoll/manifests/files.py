"""One file of manifests, as documents."""

from pathlib import Path

from plimsoll.manifests.documents import Allowance, Document, Limit
from plimsoll.manifests.json_documents import read_json
from plimsoll.manifests.textfiles import read_text, shown_name
from plimsoll.manifests.yaml_documents import read_yaml


def manifest_text(path: Path | str) -> str:
    """As in kubectl, a byte that is not UTF-8 becomes U+FFFD, so one in a comment does no harm."""
    return read_text(path, errors="replace")


def read_documents(path: Path | str, allowance: Allowance) -> list[Document]:
    """The documents in YAML, or the values in a stream of JSON."""
    text, file = manifest_text(path), shown_name(str(path))
    allowance.take(Limit.TEXT, len(text), file)
    return read_json(text, file, allowance) or read_yaml(text, file, allowance)
