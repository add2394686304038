"""A deployment's speed, learnt slowly from many windows. Status keeps it, so it outlives the operator."""

from collections import deque
from dataclasses import dataclass, field
from statistics import median

from plimsoll.api.status import LearntSpeed
from plimsoll.headroom.report import Lesson, Speed
from plimsoll.planning.learnt import setup_of
from plimsoll.sizing.replica import Replica

_FEWEST_WINDOWS, _KEPT_WINDOWS = 5, 15
_FEWEST_REQUESTS = 50
_NEWS = 1.05  # a smaller change is not written
_KEPT_SETUPS = 4  # so that a plan does not go back to a shape that it left for being slow


@dataclass(slots=True)
class SpeedWatch:
    """What one deployment has learnt, the latest setup first."""

    speeds: tuple[LearntSpeed, ...] = ()
    _setup: LearntSpeed | None = None
    _windows: deque[Speed] = field(default_factory=lambda: deque(maxlen=_KEPT_WINDOWS))
    _fresh_windows: int = 0
    _requests: float = 0.0
    _is_flooded: bool = False

    def take_in(self, lesson: Lesson, model_id: str, replica: Replica) -> None:
        """One window of a deployment that is planned as `replica`."""
        # Retries and timeouts keep a flood's queue alive after its cause has gone.
        self._is_flooded = lesson.is_flooded or (self._is_flooded and lesson.is_overloaded)
        if lesson.speed is None or self._is_flooded:
            return
        setup = setup_of(model_id, replica)
        known = next((each for each in self.speeds if each.setup == setup.setup), None)
        if setup != self._setup:
            self._start(setup, known)
        self._windows.append(lesson.speed)
        self._fresh_windows += 1
        self._requests += lesson.requests
        if self._fresh_windows < _FEWEST_WINDOWS or self._requests < _FEWEST_REQUESTS:
            return
        time = median(each.time for each in self._windows)
        ttfts = [each.ttft / each.time for each in self._windows if each.ttft]
        skew = known.ttft_factor / known.time_factor if known else 1.0
        ttft = time * (median(ttfts) if len(ttfts) >= _FEWEST_WINDOWS else skew)
        # TTFT is the noisier.
        if known and _is_near(time, known.time_factor, _NEWS) and _is_near(ttft, known.ttft_factor, _NEWS**3):
            return
        learnt = setup.model_copy(update={"time_factor": round(time, 2), "ttft_factor": round(ttft, 2)})
        self.speeds = (learnt, *(each for each in self.speeds if each is not known))[:_KEPT_SETUPS]

    def _start(self, setup: LearntSpeed, known: LearntSpeed | None) -> None:
        self._setup, self._fresh_windows, self._requests = setup, 0, 0.0
        self._windows.clear()
        if known:  # it takes as much to overturn after a restart as before
            self._windows.extend([Speed(known.time_factor, known.ttft_factor)] * (_KEPT_WINDOWS // 2))


def _is_near(one: float, other: float, factor: float) -> bool:
    return max(one, other) <= factor * min(one, other)
