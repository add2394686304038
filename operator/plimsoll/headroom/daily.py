"""The last week's load by time of day, which status keeps so that it outlives the operator."""

import math
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from statistics import median_low

from plimsoll.api.status import DailyLoad

_SLOT_SECONDS, _SLOTS_A_DAY = 600, 144
_DAYS, _FEWEST_DAYS = 7, 2
_SLOTS_A_WRITE = 36
_LEAST_RISE = 1.1
# A peak is one byte on a log scale, up to 3,000 replicas. 0 is a slot that was not observed.
_STEP = 1.035
_EPOCH = date(1970, 1, 1)
QUIET_REPLICAS = 0.5  # added before any ratio is taken, as those of a trickle are chance


class DailyPattern:
    """Loads are in replicas. Only neighbouring slots are compared, so a change of shape spoils little."""

    def __init__(self, stored: Sequence[DailyLoad] = ()) -> None:
        self.stored = tuple(stored)
        self._days: dict[int, bytearray] = {}
        for each in stored:
            with suppress(ValueError):  # spoilt by an edit, and learnt again
                peaks = bytearray(b64decode(each.peaks).ljust(_SLOTS_A_DAY, b"\0"))
                self._days[(date.fromisoformat(each.date) - _EPOCH).days] = peaks
        self._slot: int | None = None
        self._peak = 0.0
        self._previous_peak: float | None = None

    def take_in(self, now: float, load: float) -> None:
        """One round, at this Unix time."""
        slot = int(now // _SLOT_SECONDS)
        if self._slot is not None and slot != self._slot:
            day, index = divmod(self._slot, _SLOTS_A_DAY)
            level = 1 + round(math.log(1 + self._peak / QUIET_REPLICAS, _STEP))
            self._days.setdefault(day, bytearray(_SLOTS_A_DAY))[index] = min(255, level)
            if slot // _SLOTS_A_WRITE != self._slot // _SLOTS_A_WRITE:
                self._store(slot // _SLOTS_A_DAY)
            self._previous_peak, self._peak = self._peak if slot == self._slot + 1 else None, 0.0
        self._slot, self._peak = slot, max(self._peak, load)

    def change_shape(self) -> None:
        """Loads so far were in other replicas than those to come."""
        self._slot, self._peak, self._previous_peak = None, 0.0, None

    def expected(self, until: float) -> float:
        """The peak from now until then, if the load rose at this time on most days; otherwise 0."""
        if self._slot is None or self._previous_peak is None:
            return 0.0
        slots = range(self._slot - 1, max(self._slot, int(until // _SLOT_SECONDS)) + 1)
        earlier = (
            [self._level(slot - days * _SLOTS_A_DAY) for slot in slots] for days in range(1, _DAYS + 1)
        )
        seen = [(levels[0], max(levels[1:])) for levels in earlier if all(levels)]
        if len(seen) < _FEWEST_DAYS:
            return 0.0
        rise = _STEP ** median_low(after - before for before, after in seen)
        # A rise that came early today does not come again.
        highest = QUIET_REPLICAS * _STEP ** max(after for _, after in seen)
        expected = min((self._previous_peak + QUIET_REPLICAS) * rise, highest) - QUIET_REPLICAS
        return expected if rise >= _LEAST_RISE else 0.0

    def _level(self, slot: int) -> int:
        day, index = divmod(slot, _SLOTS_A_DAY)
        return self._days[day][index] if day in self._days else 0

    def _store(self, today: int) -> None:
        self._days = {day: peaks for day, peaks in self._days.items() if today - _DAYS <= day <= today}
        self.stored = tuple(
            DailyLoad(date=(_EPOCH + timedelta(days=day)).isoformat(), peaks=b64encode(peaks).decode())
            for day, peaks in sorted(self._days.items())
        )
