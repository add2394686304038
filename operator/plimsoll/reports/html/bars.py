"""An explanation's bars. They are sized in percent, so their text keeps its size at any width."""

from collections.abc import Iterator
from itertools import accumulate
from xml.etree.ElementTree import Element

from plimsoll.explanation.facts import memory_parts, memory_remark, usage, usage_lead
from plimsoll.explanation.model import Bottleneck, BreakEven, GPUMemory
from plimsoll.messages.figures import dollars, tokens_words
from plimsoll.reports.html.markup import facts, note, section, tag

_MEMORY_HEIGHT, _GAUGE_HEIGHT = 36, 14
_MEMORY_PAINTS = ("fill blue", "fill orange", "fill sky", "track")


def memory_bar(memory: GPUMemory, max_context: int | None) -> Element:
    """`max_context` is the plan's, and None without a plan."""
    parts = list(zip(_MEMORY_PAINTS, memory_parts(memory, max_context), strict=True))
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
    over = f"weights and overhead are {memory.over_budget_gib:,.1f} GiB over the budget"
    return section(
        "Memory of each GPU",
        bar,
        tag("ul", legend, class_="parts"),
        facts([("Problem", over)] * bool(memory.over_budget_gib)),
        remark=memory_remark(memory, max_context),
    )


def _beside(share: float) -> dict[str, str | float]:
    return {"dx": -5, "text_anchor": "end"} if share > 0.5 else {"dx": 5}


def gauges(bottleneck: Bottleneck) -> Iterator[Element]:
    """What a replica uses at the most that it carries."""
    if lead := usage_lead(bottleneck):
        yield note(lead)
    for name, percent, of in usage(bottleneck):
        yield _gauge(name, f"{percent}%{of}", percent / 100)


def bill_bars(found: BreakEven) -> Element:
    """Both monthly bills."""
    bills = {"Self-hosted": found.self_hosted_per_month, "Managed API": found.api_per_month}
    most = max(bills.values()) or 1
    volume = f"{tokens_words(found.declared_tokens_per_day)} {found.counted} tokens a day"
    fixed = f" Self-hosting includes {dollars(found.fixed_per_month)} of fixed cost."
    return tag(
        "div",
        (_gauge(name, f"{dollars(bill)} a month", bill / most) for name, bill in bills.items()),
        note(f"At the declared load of {volume}." + fixed * bool(found.fixed_per_month)),
    )


def _gauge(name: str, figure: str, share: float) -> Element:
    bar = tag(
        "svg",
        tag("rect", width="100%", height=_GAUGE_HEIGHT, class_="track"),
        tag("rect", width=_percent(share), height=_GAUGE_HEIGHT, class_="fill blue"),
        height=_GAUGE_HEIGHT,
        class_="bar",
        aria_hidden="true",
    )
    return tag("div", tag("span", name), " ", tag("b", figure), bar, class_="gauge")


def _percent(share: float) -> str:
    return f"{min(max(share, 0), 1):.2%}"
