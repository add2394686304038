"""All that is kept of a log or a history."""

import math
from collections import Counter
from dataclasses import dataclass, field

from plimsoll.traffic.lengths import Lengths
from plimsoll.traffic.prefixes import PromptSample
from plimsoll.traffic.timeline import Timeline


@dataclass(slots=True)
class Observed:
    """Readers fill it in. The timeline's tokens are 0 where lengths are not known."""

    timeline: Timeline = field(default_factory=Timeline)
    lengths: Lengths = field(default_factory=Lengths)
    prefixes: PromptSample = field(default_factory=PromptSample)
    models: Counter[str] = field(default_factory=Counter)  # requests, by the name that they asked for
    requests: float = 0.0
    first_seconds: float = math.inf
    last_seconds: float = -math.inf
    is_dated: bool = True  # its times are Unix time, and not counted from its start
    is_in_steps: bool = False  # of the timeline, as a table or a history is, and not request by request
    has_only_means: bool = False  # of lengths, so that their tail is not known
    longest_tokens: float | None = None  # of one request, prompt and answer together
    stated_minute_rate: float = 0.0  # a second, in the busiest minute, where a table has a column for it

    def cover(self, first_seconds: float, last_seconds: float) -> None:
        self.first_seconds = min(self.first_seconds, first_seconds)
        self.last_seconds = max(self.last_seconds, last_seconds)

    @property
    def seconds(self) -> float:
        return self.last_seconds - self.first_seconds
