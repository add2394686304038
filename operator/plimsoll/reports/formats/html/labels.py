"""Finds room for labels in a chart, so that none covers another or a mark."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

LINE_HEIGHT = 12
MARK_RADIUS = 6
_DISTANCES = (MARK_RADIUS + 1, 18, 32)
_DIRECTIONS = ((1, 0), (0, -1), (-1, 0), (0, 1), (1, -1), (-1, -1), (1, 1), (-1, 1))


class Box(NamedTuple):
    """In the chart's units, with y growing downwards."""

    left: float
    top: float
    right: float
    bottom: float

    def meets(self, other: "Box") -> bool:
        """Whether they overlap."""
        apart = self.right <= other.left or other.right <= self.left
        return not (apart or self.bottom <= other.top or other.bottom <= self.top)

    def holds(self, other: "Box") -> bool:
        """Whether all of the other is inside."""
        across = self.left <= other.left and other.right <= self.right
        return across and self.top <= other.top and other.bottom <= self.bottom

    def nearest(self, x: float, y: float) -> tuple[float, float]:
        """Its point that is closest to this one."""
        return min(max(x, self.left), self.right), min(max(y, self.top), self.bottom)


def text_width(text: str) -> float:
    """A little over what Arial takes at 11.5 px."""
    return 2 + sum(
        3.6 if each in " .,:;/iljtf()" else 11.5 if each in "mwMW%@…" or ord(each) > 0x2FF
        else 8.4 if each.isupper() else 6.6
        for each in text
    )  # fmt: skip


class Room:
    """What is still free inside `bounds`."""

    def __init__(self, bounds: Box) -> None:
        self._bounds = bounds
        self._taken: list[Box] = []
        self._lines: list[Box] = []
        self._labels: list[Box] = []
        self._marks: list[Box] = []

    def add_mark(self, x: float, y: float) -> None:
        """No label will cover it."""
        self._marks.append(_square(x, y, MARK_RADIUS - 1))
        self._taken.append(self._marks[-1])

    def add_line(self, points: Sequence[tuple[float, float]], *, may_cover: bool) -> None:
        """Labels keep off it, or with `may_cover` try to."""
        (self._lines if may_cover else self._taken).extend(_dots(points))

    def leads_to(self, box: Box, x: float, y: float) -> bool:
        """Whether a line from a mark to its label would cross nothing that it could be taken to point at."""
        start = _square(x, y, 1)
        others = [each for each in self._marks if not each.meets(start)] + self._labels
        return not any(dot.meets(each) for dot in _dots([(x, y), box.nearest(x, y)]) for each in others)

    def take(self, boxes: Iterable[Box]) -> Box | None:
        """The first that is free, and off every line if any is."""
        best = None
        for box in boxes:
            if self._bounds.holds(box) and not any(map(box.meets, self._taken)):
                if not any(map(box.meets, self._lines)):
                    best = box
                    break
                best = best or box
        if not best:
            return None
        self._taken.append(best)
        self._labels.append(best)
        return best


def around(x: float, y: float, text: str) -> Iterator[Box]:
    """Places for a mark's label, the nearest first."""
    half_width, half_height = text_width(text) / 2, LINE_HEIGHT / 2
    for distance in _DISTANCES:
        for across, down in _DIRECTIONS:
            gap = distance / math.hypot(across, down)
            middle_x, middle_y = x + across * (gap + half_width), y + down * (gap + half_height)
            yield Box(
                middle_x - half_width, middle_y - half_height, middle_x + half_width, middle_y + half_height
            )


def _dots(points: Sequence[tuple[float, float]]) -> Iterator[Box]:
    for (x0, y0), (x1, y1) in pairwise(points):
        steps = max(1, int(math.hypot(x1 - x0, y1 - y0) / 5))
        for step in range(steps + 1):
            yield _square(x0 + (x1 - x0) * step / steps, y0 + (y1 - y0) * step / steps, 1)


def _square(x: float, y: float, radius: float) -> Box:
    return Box(x - radius, y - radius, x + radius, y + radius)
