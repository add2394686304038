"""The charts of an explanation: cost against latency, the roofline, and cost against load."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

from plimsoll.explanation.candidates import CHOSEN
from plimsoll.explanation.model import Asked, Considered, CostByLoad, CostCurve, Roofline, RooflinePoint
from plimsoll.messages.figures import TARGET_NAMES, per_hour, time_words
from plimsoll.reports.model import Charts
from plimsoll.reports.pictures import Axis, Chart, Hue, Line, Point, Rule, Series, Shape

_COST = "Cost, $/h"
_LONGEST_LABEL = 26
_MOST_LABELS = 12  # with more candidates, only the cheapest are labelled, and by their numbers
_USUAL: dict[str, tuple[Hue, Shape]] = {CHOSEN: ("green", "star"), "CostsMore": ("blue", "circle")}
_OTHERS: tuple[tuple[Hue, Shape], ...] = (
    ("orange", "square"),
    ("pink", "triangle"),
    ("grey", "diamond"),
    ("red", "cross"),
)
_GPU_LINES: tuple[tuple[Hue, Line], ...] = (
    ("blue", "solid"),
    ("orange", "dashed"),
    ("green", "dotted"),
    ("pink", "dash-dotted"),
)


def candidate_charts(
    candidates: Sequence[Considered], asked: Asked | None, layout_words: Callable[[Considered], str]
) -> Charts:
    """One for each time that the choice turned on."""
    sized = [each for each in candidates if each.replicas is not None]
    kinds = ["latency"]  # the one time that status keeps of a loser
    has_all_times = all(each.ttft_ms for each in sized if each.latency_ms)
    if has_all_times and any(each.tpot_ms for each in sized):
        needs_latency = bool(asked and (asked.latency_ms or asked.objective == "latency"))
        kinds = ["ttft", "tpot", *kinds * needs_latency]
    elif has_all_times and asked and asked.ttft_ms:
        kinds = ["ttft", *kinds * bool(asked.latency_ms)]
    charts = [_candidate_chart(sized, kind, asked, layout_words) for kind in kinds]
    if not any(series.points for chart in charts for series in chart.series):
        return Charts([])
    lacks_figures = not all(each.latency_ms or each.ttft_ms for each in candidates)
    undrawn = " Candidates without a cost and times are only listed." * lacks_figures
    if sum(each.verdict == CHOSEN for each in sized) > 1:
        undrawn += " The chosen groups are drawn at the cost of them all."
    return Charts(charts, f"Lower left is better. A number is a row of the table.{undrawn}")


def _candidate_chart(
    sized: Sequence[Considered], kind: str, asked: Asked | None, layout_words: Callable[[Considered], str]
) -> Chart:
    by_verdict: dict[str, list[Point]] = {}
    # Each group of a plan stands at the cost of them all, as the losers carry the whole load.
    plan_cost = sum(each.cost_per_hour or 0 for each in sized if each.verdict == CHOSEN)
    for number, each in enumerate(sized, 1):
        points = by_verdict.setdefault(each.verdict, [])
        if (ms := getattr(each, f"{kind}_ms")) and each.cost_per_hour is not None:
            cost = plan_cost if each.verdict == CHOSEN else each.cost_per_hour
            name = f"{each.pool} {layout_words(each)}"
            is_named = len(name) <= _LONGEST_LABEL and (len(sized) <= _MOST_LABELS or each.verdict == CHOSEN)
            hint = f"{number}. {name}: {per_hour(cost)}, {time_words(ms)}, {each.verdict}"
            labels = [name] * is_named + [str(number)] * (number <= _MOST_LABELS)
            points.append(Point(ms, cost, labels, hint))
    others = cycle(_OTHERS)
    series = [
        Series(verdict, points, *(_USUAL.get(verdict) or next(others)))
        for verdict, points in by_verdict.items()
    ]
    target = getattr(asked, f"{kind}_ms", None)
    percentile = f"P{asked.percentile} " if asked else ""
    return Chart(
        f"Cost against {TARGET_NAMES[kind]}",
        Axis(f"{percentile}{TARGET_NAMES[kind]}, ms"),
        Axis(_COST),
        series,
        [Rule("x", target, f"SLO {time_words(target)}", "ink")] if target else [],
    )


def roofline_chart(roofline: Roofline) -> Chart | None:
    """The datasheet's roof, and the plan's steps under it."""
    points = [each for each in roofline.points if each.flops_per_byte > 0 and each.tflops > 0]
    terabytes_per_second, peak = roofline.bandwidth_gb_per_second / 1000, roofline.peak_tflops
    if not (points and terabytes_per_second > 0 and peak > 0):
        return None
    ridge = peak / terabytes_per_second
    least = min(ridge / 30, *(each.flops_per_byte / 2 for each in points))
    most = max(ridge * 8, *(each.flops_per_byte * 2 for each in points))
    roof = [Point(least, least * terabytes_per_second), Point(ridge, peak), Point(most, peak)]
    peaks = f"{terabytes_per_second:.3g} TB/s, {peak:,.0f} TFLOP/s in {roofline.precision}"

    def steps(phase: str) -> list[Point]:
        return [_step(each) for each in points if each.phase == phase]

    return Chart(
        f"Roofline of one {roofline.gpu}",
        Axis("FLOPs per byte moved"),
        Axis("TFLOP/s"),
        [
            Series("Decode step", steps("decode"), "blue", "circle"),
            Series("Step with prompts", steps("prefill"), "orange", "square"),
            Series(f"Datasheet: {peaks}", roof, "ink", line="solid"),
        ],
        remark="Estimated, at the declared load (solid) and at a replica's limit (hollow). "
        "Under the slope, memory bandwidth bounds a step; under the flat part, compute does.",
    )


def _step(point: RooflinePoint) -> Point:
    tokens = f"{point.tokens:,.0f}" if point.tokens >= 10 else f"{point.tokens:.2g}"
    hint = f"{tokens} tokens a step: {point.tflops:,.4g} TFLOP/s at {point.flops_per_byte:,.4g} FLOPs a byte"
    return Point(point.flops_per_byte, point.tflops, [point.at], hint, hollow=point.at == "limit")


def cost_by_load_chart(costs: CostByLoad, asked: Asked) -> Chart:
    """A staircase for each GPU: every stair is another replica or layout."""
    return Chart(
        "Cost against load",
        Axis("Concurrent requests" if asked.load_unit == "concurrency" else "Requests/s", from_zero=True),
        Axis(_COST, from_zero=True),
        [
            Series(curve.gpu, list(_stairs(curve, costs.up_to_load)), hue, line=line)
            for curve, (hue, line) in zip(costs.curves, cycle(_GPU_LINES))
        ],
        [Rule("x", asked.load, "declared")],
    )


def _stairs(curve: CostCurve, end: float) -> Iterator[Point]:
    start = 0.0
    for step in curve.steps:
        if start < end:
            yield Point(start, step.cost_per_hour)
            yield Point(min(step.up_to_load, end), step.cost_per_hour)
        start = step.up_to_load
