"""The charts and bars of a report, as figures. The formats draw them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Hue = Literal["blue", "orange", "green", "red", "pink", "grey", "ink"]
Line = Literal["solid", "dashed", "dotted", "dash-dotted"]
Shape = Literal["circle", "square", "triangle", "diamond", "cross", "star"]


class Point(NamedTuple):
    """Of `labels`, the first that there is room for is drawn. `hint` shows under the pointer."""

    x: float
    y: float
    labels: Sequence[str] = ()
    hint: str = ""
    hollow: bool = False


@dataclass(frozen=True, slots=True)
class Series:
    """Earlier series have their labels placed first, and are drawn on top."""

    name: str
    points: Sequence[Point]
    hue: Hue
    shape: Shape | None = None
    line: Line | None = None


class Rule(NamedTuple):
    """A line right across the chart, at a value of one axis."""

    axis: Literal["x", "y"]
    value: float
    label: str
    hue: Hue = "grey"


class Axis(NamedTuple):
    """Its title names the unit. Unless it is `from_zero`, it closes in on the values."""

    title: str
    from_zero: bool = False


@dataclass(frozen=True, slots=True)
class Chart:
    """Points, curves and limits. One without a point is not drawn."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    rules: Sequence[Rule] = ()
    remark: str = ""


class Gauge(NamedTuple):
    name: str
    share: float
    figure: str
    remark: str = ""


@dataclass(frozen=True, slots=True)
class Gauges:
    """Bars, each filled to its share."""

    gauges: Sequence[Gauge]


class MemoryPart(NamedTuple):
    """Of one GPU's memory."""

    name: str
    gib: float
    drawn_gib: float  # less whatever the parts before it take from it
    remark: str


@dataclass(frozen=True, slots=True)
class MemoryBar:
    """Always four parts: weights, overhead, the rest of the budget, and what lies outside it."""

    parts: Sequence[MemoryPart]
    total_gib: float
    budget_gib: float
    over_budget_gib: float
