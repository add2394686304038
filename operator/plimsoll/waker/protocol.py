"""What the operator and a waker tell each other.

The briefing says where keys are sent, so it comes by the pod's annotation, which no caller can write.
"""

import json
from dataclasses import asdict, dataclass, fields
from typing import Self

COMMAND = ("python3", "-m", "plimsoll.waker")
READY_PATH, CALLS_PATH = "/plimsoll/ready", "/plimsoll/calls"
POLL_SECONDS = 20  # the longest that CALLS_PATH keeps its answer back
LINGER_SECONDS = 10  # after SIGTERM, for the Service to let go


@dataclass(frozen=True)
class _Message:
    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        """Raises ValueError. The other side may be of another release, with more fields."""
        found = json.loads(text)
        if not isinstance(found, dict):
            raise ValueError("it is no JSON object")
        return cls(**{each.name: found[each.name] for each in fields(cls) if each.name in found})


@dataclass(frozen=True)
class Briefing(_Message):
    """From the operator."""

    servers: tuple[str, ...] = ()  # the addresses of ready replicas
    models: tuple[str, ...] = ()
    max_context: int | None = None
    origins: tuple[str, ...] = ()  # of the web pages that may call
    problem: str | None = None  # why waiting is of no use


@dataclass(frozen=True)
class Calls(_Message):
    """From a waker, counted from its start."""

    changes: int = 0
    quiet_seconds: float | None = None  # since it last had a request for the model in hand
    held: int = 0
    refused: int = 0

    def __post_init__(self) -> None:
        counts = self.changes, self.quiet_seconds or 0, self.held, self.refused
        if not all(isinstance(each, int | float) and 0 <= each < 2**53 for each in counts):
            raise ValueError("these are no counts")
