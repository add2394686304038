"""A reader of the Prometheus text format that parses only the metrics asked for.

prometheus_client's parser reads every line, and takes about 40 times as long (benchmarks/scrape.py).
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import groupby
from os.path import commonprefix

from plimsoll.errors import PlimsollError

Sample = tuple[str, Mapping[str, str], float]  # name, labels, value

_MOST_SAMPLES = 20_000  # bounds how long one answer can hold the event loop
_SHORT_LABELS = 2048  # characters; with the cache's size, bounds the memory that it can hold

# Possessive quantifiers keep every match linear in the length of its line.
_LABEL = re.compile(r'[ \t]*+([a-zA-Z_]\w*+)[ \t]*+=[ \t]*+"((?:[^"\\]++|\\.)*+)"[ \t]*+(?:,|\Z)', re.ASCII)
_ESCAPE = re.compile(r'\\([\\"n])')


class ScrapeError(PlimsollError):
    """A target that gave no usable metrics. The message never quotes what it sent."""

    reason = "ScrapeFailed"


class Reader:
    """Finds the samples with these exact names. Other lines are skipped unread, valid or not."""

    def __init__(self, names: Iterable[str]) -> None:
        wanted = _any_of(sorted(set(names)))
        self._line = re.compile(rf"\n[ \t]*+({wanted})(?=[ \t{{])[ \t]*+(?:\{{(.*)\}})?(.*)")

    def read(self, text: str) -> list[Sample]:
        """Samples in the order of the text. Their labels are shared, and must not be changed."""
        lines = self._line.findall("\n" + text)
        if len(lines) > _MOST_SAMPLES:
            raise ScrapeError(f"it has more than {_MOST_SAMPLES:,} series of the metrics we read")
        samples: list[Sample] = []
        try:
            for name, label_text, rest in lines:
                labels = (_remembered_labels if len(label_text) < _SHORT_LABELS else _labels)(label_text)
                samples.append((name, labels, float(rest.split(None, 1)[0])))  # a timestamp may follow
        except (ValueError, IndexError):
            raise ScrapeError(f"a line of {name} is not in the Prometheus text format") from None
        return samples


def _any_of(names: list[str]) -> str:
    """A pattern for these sorted names, as a tree of prefixes: most lines then fail within a few steps."""
    if len(names) == 1:
        return re.escape(names[0])
    prefix = commonprefix(names)  # noqa: RUF071 (these are not paths)
    rests = (name.removeprefix(prefix) for name in names)
    branches = (_any_of(list(group)) for _, group in groupby(rests, key=lambda rest: rest[:1]))
    return f"{re.escape(prefix)}(?:{'|'.join(branches)})"


def _labels(text: str) -> dict[str, str]:
    labels = {}
    text = text.rstrip(" \t")
    position = 0
    while position < len(text):
        if not (label := _LABEL.match(text, position)):
            raise ValueError
        name, value = label.groups()
        labels[name] = _ESCAPE.sub(_unescaped, value) if "\\" in value else value
        position = label.end()
    return labels


# A deployment's pods all have the same labels, as have the fields of one GPU.
_remembered_labels = lru_cache(maxsize=2048)(_labels)


def _unescaped(escape: re.Match[str]) -> str:
    return "\n" if escape[1] == "n" else escape[1]
