"""`scaling.mode: Headroom`: up at once, down after a window, and still when nothing is known."""

import math
from dataclasses import dataclass


def replicas_for(needed: float, headroom_fraction: float) -> int:
    """Never 0: an idle deployment cannot tell whether requests will come."""
    return max(1, math.ceil(round(needed / (1 - headroom_fraction), 6)))


@dataclass(frozen=True, slots=True)
class Recommendations:
    """What was recommended lately, reduced to what a scale-down must know."""

    known_since: float | None = None  # None: the latest round had no figure
    # Times and counts, the counts falling: one that a later count equals or passes can never matter again.
    peaks: tuple[tuple[float, int], ...] = ()

    def after(self, now: float, replicas: int | None, window_seconds: float) -> "Recommendations":
        """With one more round taken in. A gap in the data starts the window again."""
        if replicas is None:
            return Recommendations()
        kept = (peak for peak in self.peaks if peak[1] > replicas and now - peak[0] < window_seconds)
        return Recommendations(
            now if self.known_since is None else self.known_since, (*kept, (now, replicas))
        )

    def replicas(self, current: int, window_seconds: float) -> int:
        """The count to run. `current` includes replicas that are still loading, so none is added twice."""
        if self.known_since is None:
            return current
        (_, highest), (now, latest) = self.peaks[0], self.peaks[-1]
        if latest >= current:
            return latest
        return min(current, highest) if now - self.known_since >= window_seconds else current
