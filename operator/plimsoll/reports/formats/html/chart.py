"""A chart of points, curves and limits, as SVG.

matplotlib would add 170 MiB to the install and 0.5 s to a page (benchmarks/plumbing.py). It also lets labels
cover each other, and styles inline, which the page's security policy forbids.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

from plimsoll.reports.formats.html.labels import LINE_HEIGHT, MARK_RADIUS, Box, Room, around, text_width
from plimsoll.reports.formats.html.markup import note, tag
from plimsoll.reports.formats.html.scale import Scale, scale_for, tick_words
from plimsoll.reports.pictures import Chart, Point, Rule, Series, Shape

# As narrow as a phone, where the text is then drawn at its own size.
_WIDTH, _HEIGHT = 400, 290
_PLOT = Box(44, 24, _WIDTH - 10, _HEIGHT - 38)
_ROW_HEIGHT = LINE_HEIGHT + 2
_MOST_LABELLED_POINTS = 150  # more leave no room, and each label is tried against every other
_OUTLINES: dict[Shape, str] = {
    "circle": "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0z",
    "square": "m-3.2-3.2h6.4v6.4h-6.4z",
    "triangle": "m0-4.2l4 7.2h-8z",
    "diamond": "m0-4.6l4.6 4.6l-4.6 4.6l-4.6-4.6z",
    "cross": "m-3.5-3.5l7 7m0-7l-7 7",
    "star": "m0-6.5l1.7 4.2l4.5.3l-3.5 2.9l1.1 4.4l-3.8-2.4l-3.8 2.4l1.1-4.4l-3.5-2.9l4.5-.3z",
}


def draw_chart(chart: Chart) -> Element | None:
    """None without a point to draw."""
    title, x, y, remark = chart.title, chart.x, chart.y, chart.remark
    series = [
        replace(each, points=points)
        for each in chart.series
        if (points := [point for point in each.points if math.isfinite(point.x + point.y)])
    ]
    if not series:
        return None
    rules = [rule for rule in chart.rules if math.isfinite(rule.value)]
    points = [point for each in series for point in each.points]
    xs = [point.x for point in points] + [rule.value for rule in rules if rule.axis == "x"]
    ys = [point.y for point in points] + [rule.value for rule in rules if rule.axis == "y"]
    plot = _Plot(scale_for(xs, from_zero=x.from_zero), scale_for(ys, from_zero=y.from_zero))
    # From the right, each upright line starts a row lower, so that none runs through another's label.
    upright = sorted((rule for rule in rules if rule.axis == "x"), key=lambda rule: -rule.value)
    tops = [_PLOT.top + _ROW_HEIGHT * (upright.index(rule) if rule in upright else 0) for rule in rules]
    drawing = tag(
        "svg",
        plot.axes(x.title, y.title),
        map(plot.rule, rules, tops),
        (plot.curve(each) for each in reversed(series) if each.line),
        (plot.marks(each) for each in reversed(series)),
        map(plot.rule_label, rules, tops),
        (plot.point_label(point) for point in points if len(points) <= _MOST_LABELLED_POINTS),
        class_="chart",
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"{title}: {y.title} against {x.title}",
    )
    legend = tag("ul", map(_legend_entry, series), class_="legend")
    return tag("figure", tag("figcaption", title), drawing, legend, note(remark) if remark else None)


def _legend_entry(series: Series) -> Element:
    line = tag("path", d="M0 7h24", class_=f"curve {series.line}") if series.line else None
    middle = 12 if series.line else 7
    mark = _mark(series.shape, middle, 7) if series.shape else None
    key = tag("svg", line, mark, width=2 * middle, height=14, class_=series.hue, aria_hidden="true")
    return tag("li", key, series.name)


def _mark(shape: Shape, x: float, y: float, hint: str = "", hollow: bool = False) -> Element:
    outline = f"M{x:.1f} {y:.1f}{_OUTLINES[shape]}"
    return tag("path", tag("title", hint) if hint else None, d=outline, class_="mark" + " hollow" * hollow)


def _label(text: str, box: Box) -> Element:
    return tag(
        "text", text, x=(box.left + box.right) / 2, y=box.bottom - 2, text_anchor="middle", class_="label"
    )


class _Plot:
    """Remembers what it has drawn, so that the labels, which come last, keep clear of it."""

    def __init__(self, x: Scale, y: Scale) -> None:
        self._x, self._y = x, y
        self._room = Room(_PLOT._replace(top=_PLOT.top - 6, right=_WIDTH))

    def _at(self, x: float, y: float) -> tuple[float, float]:
        return (
            _PLOT.left + self._x.share(x) * (_PLOT.right - _PLOT.left),
            _PLOT.bottom - self._y.share(y) * (_PLOT.bottom - _PLOT.top),
        )

    def axes(self, x_title: str, y_title: str) -> Iterator[Element]:
        for tick in self._x.ticks:
            x, words = self._at(tick, 0)[0], tick_words(tick)
            yield tag("line", x1=x, x2=x, y1=_PLOT.top, y2=_PLOT.bottom, class_="grid")
            x = min(x, _WIDTH - text_width(words) / 2)
            yield tag("text", words, x=x, y=_PLOT.bottom + 15, text_anchor="middle")
        for tick in self._y.ticks:
            y = self._at(0, tick)[1]
            yield tag("line", x1=_PLOT.left, x2=_PLOT.right, y1=y, y2=y, class_="grid")
            yield tag("text", tick_words(tick), x=_PLOT.left - 6, y=y + 4, text_anchor="end")
        yield tag("path", d=f"M{_PLOT.left} {_PLOT.top}V{_PLOT.bottom}H{_PLOT.right}", class_="axis")
        x_title += " (log scale)" * self._x.is_log
        yield tag("text", x_title, x=(_PLOT.left + _PLOT.right) / 2, y=_HEIGHT - 5, text_anchor="middle")
        yield tag("text", y_title + " (log scale)" * self._y.is_log, x=0, y=12)

    def rule(self, rule: Rule, top: float) -> Element:
        x, y = self._at(rule.value, rule.value)
        is_upright = rule.axis == "x"
        ends = [(x, top), (x, _PLOT.bottom)] if is_upright else [(_PLOT.left, y), (_PLOT.right, y)]
        return self._line(ends, f"rule dashed {rule.hue}")

    def curve(self, series: Series) -> Element:
        ends = [self._at(point.x, point.y) for point in series.points]
        return self._line(ends, f"curve {series.line} {series.hue}")

    def _line(self, points: Sequence[tuple[float, float]], kind: str) -> Element:
        self._room.add_line(points, may_cover=kind != "leader")
        return tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), class_=kind)

    def marks(self, series: Series) -> Element | None:
        if not series.shape:
            return None
        group = tag("g", class_=series.hue)
        for point in series.points:
            x, y = self._at(point.x, point.y)
            self._room.add_mark(x, y)
            group.append(_mark(series.shape, x, y, point.hint, point.hollow))
        return group

    def rule_label(self, rule: Rule, start: float) -> Element | None:
        (x, y), width = self._at(rule.value, rule.value), text_width(rule.label)
        if rule.axis == "x":
            tops = range(int(start), int(_PLOT.bottom), _ROW_HEIGHT)
            corners = [(left, float(top)) for top in tops for left in (x - width - 3, x + 3)]
        else:
            lefts = range(int(_PLOT.left) + 4, int(_PLOT.right), 20)
            corners = [(float(left), top) for left in lefts for top in (y - LINE_HEIGHT - 2, y + 2)]
        box = self._room.take(Box(left, top, left + width, top + LINE_HEIGHT) for left, top in corners)
        return _label(rule.label, box) if box else None

    def point_label(self, point: Point) -> Iterator[Element]:
        x, y = self._at(point.x, point.y)
        for text in point.labels:
            if box := self._room.take(each for each in around(x, y, text) if self._room.leads_to(each, x, y)):
                end = box.nearest(x, y)
                if (length := math.dist((x, y), end)) > 2 * MARK_RADIUS:
                    skip = MARK_RADIUS / length
                    yield self._line([(x + (end[0] - x) * skip, y + (end[1] - y) * skip), end], "leader")
                yield _label(text, box)
                return
