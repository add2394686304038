"""What a file of YAML or JSON holds, where it holds it, and how much of it a command takes."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from plimsoll.api.validation import FieldPath
from plimsoll.errors import PlimsollError
from plimsoll.manifests.textfiles import MOST_FILE_BYTES

_MOST_AMBIGUITIES = 100
_LESS = "leave out what is not needed, such as finished pods, or read a cluster with --cluster"


class Limit(Enum):
    """For all the manifests that are read together."""

    TEXT = MOST_FILE_BYTES, f"more than {MOST_FILE_BYTES // 2**20} MiB: {_LESS}"
    VALUES = 5_000_000, f"more than {{:,}} values: {_LESS}"
    OBJECTS = 200_000, f"more than {{:,}} objects: {_LESS}"
    ALIASED_TEXT = 16 * 2**20, "aliases that expand to more than 16 MiB: use fewer, or shorter ones"


class TooMuchError(PlimsollError):
    """Past a limit. No further file is read."""


@dataclass
class Allowance:
    """What has been read so far."""

    used: Counter[Limit] = field(default_factory=Counter)

    def take(self, limit: Limit, amount: int, file: str) -> None:
        """Raises TooMuchError."""
        self.used[limit] += amount
        most, words = limit.value
        if self.used[limit] > most:
            raise TooMuchError(f"{file}: the manifests hold {words.format(most)}")


class Place(NamedTuple):
    """Where a value was written. Only its reader knows what `position` counts."""

    line: int
    position: int


@dataclass(slots=True)
class Document:
    """One document of a file. Lines are worked out only when a message needs one."""

    file: str
    value: Any = None
    start: Place = Place(1, 0)  # noqa: RUF009
    members: Callable[[Place], Mapping[str | int, Place]] = lambda _: {}
    ambiguities: list[str] = field(default_factory=list)  # which kubectl and kustomize read differently
    repeats_kind: bool = False

    def where(self, path: FieldPath) -> str:
        """`file:line` of a field, or of the nearest parent that is there."""
        place = self.start
        for part in path:
            place = self.members(place).get(part, place)
        return f"{self.file}:{place.line}"

    def note_repeat(self, key: str, where: Callable[[], str]) -> None:
        """kubectl silently keeps the later value, where the YAML standard refuses both."""
        self.repeats_kind |= key == "kind"
        self.note(where, f"{shown_key(key)} is given twice: remove one, or put --- between two objects")

    def note(self, where: Callable[[], str], problem: str) -> None:
        """An ambiguity."""
        if len(self.ambiguities) < _MOST_AMBIGUITIES:
            self.ambiguities.append(f"{where()}: {problem}")


def shown_key(key: str) -> str:
    """Short, and on one line."""
    return key[:300] if key[:300].isprintable() else repr(key[:300])
