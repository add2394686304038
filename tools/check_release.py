"""Checks that a tag, every stated version and the changelog agree: `python3 tools/check_release.py v1.2.3`.

It needs nothing installed, so that a release fails on this before anything is built.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

_IMAGE = r"plimsoll-operator:(\d[\w.-]*)"
_STATED = (
    ("operator/plimsoll/__init__.py", r'^__version__ = "(.*)"'),
    ("charts/plimsoll/Chart.yaml", r'^version: "?([^"\s]*)'),
    ("charts/plimsoll/Chart.yaml", r'^appVersion: "?([^"\s]*)'),
    ("deploy/plimsoll.yaml", _IMAGE),
    ("examples/benchmarking/cronjob.yaml", _IMAGE),
)


def disagreements(tag: str, root: Path) -> Iterator[str]:
    """Each with its fix."""
    if not re.fullmatch(r"v\d+\.\d+\.\d+", tag):
        yield f"{tag!r} is not a release's tag: name it like v1.2.3"
        return
    version = tag.removeprefix("v")
    for name, pattern in _STATED:
        stated = set(re.findall(pattern, (root / name).read_text(encoding="utf-8"), re.MULTILINE))
        if stated != {version}:
            fix = "run `make manifests`" if name.startswith("deploy/") else f"set it to {version}"
            yield f"{name} has {' and '.join(sorted(stated)) or 'no version'}, but the tag is {tag}: {fix}"
    headings = re.findall(r"^## (\S+)", (root / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)
    if headings[:1] != [version]:
        yield f"CHANGELOG.md does not begin with this release: make its first section `## {version}`"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: check_release.py TAG")
    if found := dict.fromkeys(disagreements(sys.argv[1], Path.cwd())):
        sys.exit("\n".join(f"error: {each}" for each in found))
