"""What the user is told about one workload."""

import re
from dataclasses import dataclass, field
from enum import Enum

from plimsoll.errors import PlimsollError

TOKEN = re.compile(r"\b(hf_|sk-)[A-Za-z0-9_-]{12,}|(?<=://)[^/@\s]+(?=@)")
_SHORTEST_SECRET = 4  # a shorter one would be found in ordinary words


class NotImportableError(PlimsollError):
    """A workload that runs vLLM, and that no InferenceDeployment can stand for."""


class NoteKind(Enum):
    """In the order of their urgency."""

    TO_DO = "to do"
    LEFT_OUT = "left out"
    CHANGED = "changed"
    ASSUMED = "assumed"
    SWITCH = "to switch"


@dataclass
class Notes:
    """`secrets` are the literal credentials met so far, which no text may show."""

    entries: list[tuple[NoteKind, str]] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set, repr=False)
    has_literal_secret: bool = False

    def add(self, kind: NoteKind, text: str) -> None:
        """Each is said once."""
        if (kind, text) not in self.entries:
            self.entries.append((kind, text))

    def hidden(self, text: str) -> str:
        """`text` without credentials."""
        for secret in sorted(self.secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", "***", text)
        return TOKEN.sub("***", text)

    def lines(self, *kinds: NoteKind) -> list[str]:
        """Of these kinds or of all, the most urgent first."""
        return [
            f"{kind.value}: {self.hidden(text)}"
            for wanted in kinds or NoteKind
            for kind, text in self.entries
            if kind is wanted
        ]
