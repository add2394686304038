"""Which files a folder stands for, as with kubectl's -f and -R."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from plimsoll.api.names import GROUP
from plimsoll.errors import PlimsollError
from plimsoll.manifests.documents import Allowance
from plimsoll.manifests.files import manifest_text, read_documents

_SUFFIXES = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_OUR_API_VERSION = re.compile(rf"apiVersion\W+{re.escape(GROUP)}/")
_MOST_SEARCHED = 2000  # files and folders, below each subfolder


def is_folder(path: str) -> bool:
    """`-` is standard input."""
    return path != "-" and os.path.isdir(path)  # noqa: PTH112 (pathlib raises on odd paths)


def is_empty_folder(path: str) -> bool:
    """One with manifests further down is not."""
    return is_folder(path) and not any(map(_is_manifest, Path(path).rglob("*")))


def manifest_files(path: str, *, recursive: bool = False, option: str = "-f") -> list[str]:
    """A file stands for itself. Folders inside a folder are often overlays of the same objects."""
    if not is_folder(path):
        return [path]
    if files := [str(file) for file in _files_in(Path(path), recursive, option)]:
        return files
    fix = "name a folder that does" if is_empty_folder(path) else "add -R to read the folders inside it"
    raise PlimsollError(f"{path} holds no .yaml, .yml or .json file: {fix}")


def _files_in(folder: Path, recursive: bool, option: str) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
        files = list(filter(_is_manifest, entries))
    except OSError as error:
        raise PlimsollError(f"cannot read {folder}: {error.strerror}") from None
    _refuse_unrendered(folder, {file.name for file in files}, option)
    yield from files
    for inner in filter(_is_subfolder, entries) if recursive else ():
        yield from _files_in(inner, recursive, option)


def _is_manifest(file: Path) -> bool:
    return file.suffix.lower() in _SUFFIXES and file.is_file()


def _is_subfolder(entry: Path) -> bool:
    """Links are not followed, as one may lead back up."""
    return entry.is_dir() and not entry.is_symlink()


def _refuse_unrendered(folder: Path, names: set[str], option: str) -> None:
    """Its files, read as they lie, would give the plan of something that is never applied."""
    quoted = shlex.quote(str(folder))
    if "Chart.yaml" in names:
        raise PlimsollError(f"{folder} is a Helm chart: pipe `helm template {quoted}` to {option} -")
    for file in filter(Path.is_file, (folder / name for name in _KUSTOMIZATIONS)):
        try:
            bodies = [document.value for document in read_documents(file, Allowance())]
        except PlimsollError:
            if file.name in names:  # its fault is told with those of the other files
                continue
            raise
        if not all(_only_lists(body, names - {file.name}) for body in bodies if isinstance(body, dict)):
            raise PlimsollError(
                f"{file} changes what its folder holds: pipe `kubectl kustomize {quoted}` to {option} -"
            )


def _only_lists(kustomization: dict[str, object], names: set[str]) -> bool:
    listed = kustomization.get("resources")
    return (
        kustomization.keys() <= {"apiVersion", "kind", "metadata", "resources"}
        and isinstance(listed, list)
        and all(isinstance(each, str) for each in listed)
        and {str(Path(each)) for each in listed} == names
    )


def unread_subfolders(paths: Sequence[str]) -> list[str]:
    """Those that hold resources of ours which `paths` do not reach without -R, or too much to tell."""
    named = {os.path.realpath(path) for path in paths}
    found = []
    for folder in filter(is_folder, paths):
        with suppress(OSError):
            inner = filter(_is_subfolder, sorted(Path(folder).iterdir()))
            found += [str(each) for each in inner if _may_hold_ours(each, named)]
    return list(dict.fromkeys(found))


def _may_hold_ours(folder: Path, named: Collection[str]) -> bool:
    """The text is searched and not parsed, which is cheap."""
    if folder.name.startswith("."):  # .git, .venv
        return False
    entries = list(islice(folder.rglob("*"), _MOST_SEARCHED))
    for entry in entries:
        with suppress(OSError, PlimsollError):
            is_unread = _is_manifest(entry) and all(
                str(e.resolve()) not in named for e in (entry, entry.parent)
            )
            if is_unread and _OUR_API_VERSION.search(manifest_text(entry)):
                return True
    return len(entries) == _MOST_SEARCHED
