"""Bars on a page. They are sized in percent, so their text keeps its size at any width."""

from itertools import accumulate
from xml.etree.ElementTree import Element

from plimsoll.reports.formats.html.markup import tag
from plimsoll.reports.pictures import Gauge, MemoryBar

_MEMORY_HEIGHT, _GAUGE_HEIGHT = 36, 14
_MEMORY_PAINTS = ("fill blue", "fill orange", "fill sky", "track")


def draw_memory_bar(memory: MemoryBar) -> list[Element]:
    """The bar, and its legend."""
    parts = list(zip(_MEMORY_PAINTS, memory.parts, strict=True))
    sizes = [part.drawn_gib for _, part in parts]
    whole = sum(sizes) or 1
    boxes = (
        tag(
            "rect",
            tag("title", name),
            x=_percent(start / whole),
            y=4,
            width=_percent(size / whole),
            height=_MEMORY_HEIGHT,
            class_=paint,
        )
        for (paint, (name, *_)), size, start in zip(parts, sizes, accumulate([0.0, *sizes]), strict=False)
        if size
    )
    edge = _percent(memory.budget_gib / whole)
    bar = tag(
        "svg",
        boxes,
        tag("line", x1=edge, x2=edge, y1=0, y2=_MEMORY_HEIGHT + 20, class_="budget"),
        tag("text", "budget", x=edge, y=_MEMORY_HEIGHT + 18, **_beside(memory.budget_gib / whole)),
        height=_MEMORY_HEIGHT + 22,
        class_="bar",
        role="img",
        aria_label="The parts listed below, in their order",
    )
    legend = (
        tag(
            "li",
            tag(
                "svg", tag("rect", width=14, height=14, class_=paint), width=14, height=14, aria_hidden="true"
            ),
            f"{name} ",
            tag("b", f"{size:,.1f} GiB"),
            " ",
            tag("small", ", ".join(filter(None, [f"{size / memory.total_gib:.0%}", remark]))),
        )
        for paint, (name, size, _, remark) in parts
    )
    return [bar, tag("ul", legend, class_="parts")]


def _beside(share: float) -> dict[str, str | float]:
    return {"dx": -5, "text_anchor": "end"} if share > 0.5 else {"dx": 5}


def draw_gauge(gauge: Gauge) -> Element:
    name, share, figure, remark = gauge
    bar = tag(
        "svg",
        tag("rect", width="100%", height=_GAUGE_HEIGHT, class_="track"),
        tag("rect", width=_percent(share), height=_GAUGE_HEIGHT, class_="fill blue"),
        height=_GAUGE_HEIGHT,
        class_="bar",
        aria_hidden="true",
    )
    return tag("div", tag("span", name), " ", tag("b", f"{figure} {remark}".rstrip()), bar, class_="gauge")


def _percent(share: float) -> str:
    return f"{min(max(share, 0), 1):.2%}"
