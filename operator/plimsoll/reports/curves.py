"""Latency against throughput, for one run or for two on the same axes."""

from collections.abc import Iterator, Mapping, Sequence

from plimsoll.bench.result import Ceiling
from plimsoll.bench.stored import NOTABLE_ERROR_SHARE, Measurement, Run
from plimsoll.messages.figures import TARGET_NAMES, duration, figure_words
from plimsoll.reports.model import Charts, Section
from plimsoll.reports.pictures import Axis, Chart, Hue, Point, Rule, Series, Shape

_TITLES = {"ttft": "Time to the first token", "tpot": "Time per output token", "latency": "End to end"}
_ONE_RUN: tuple[tuple[Hue, Shape], ...] = (("blue", "circle"), ("orange", "square"), ("green", "diamond"))
_TWO_RUNS: dict[str, tuple[tuple[Hue, Shape], ...]] = {
    "A": (("blue", "circle"), ("blue", "square"), ("blue", "cross")),
    "B": (("orange", "triangle"), ("orange", "diamond"), ("orange", "star")),
}


def curves(runs: Mapping[str, Run]) -> Section:
    """The runs are named A and B, or a single one nothing."""
    stages = [stage for run in runs.values() for stage in run.stages if stage.requests_per_second]
    by_tokens = all(stage.output_tokens_per_second for stage in stages)
    has_latency_target = any(run.slo and run.slo.latency_ms for run in runs.values())
    kinds = ["ttft", "tpot", *["latency"] * has_latency_target]
    charts = [drawn for kind in kinds if (drawn := _chart(runs, kind, by_tokens)) is not None]
    title = "Latency against throughput"
    if not charts:
        nothing = "Nothing to draw: no stage has the times of a successful request."
        return Section(title, [Charts([], nothing)], untitled_in_text=True)
    remarks = ["Times are as the client saw them, with the round trip, and of successful requests only."]
    if len(runs) == 1:
        remarks.append("Numbers are stages.")
    if any(map(_is_doubtful, stages)):
        remarks.append(
            f"At a hollow mark, over {NOTABLE_ERROR_SHARE:.0%} failed or the client was the limit."
        )
    remarks += (
        f"No request{f' of {name}' * bool(name)} succeeded at {stage.load}."
        for name, run in runs.items()
        for stage in run.stages
        if not stage.requests_per_second
    )
    return Section(title, [Charts(charts, " ".join(remarks))], untitled_in_text=True)


def _is_doubtful(stage: Measurement) -> bool:
    return stage.client_limited or stage.error_share > NOTABLE_ERROR_SHARE


def _times(stage: Measurement, kind: str) -> Mapping[str, float]:
    return {"ttft": stage.ttft_ms, "tpot": stage.tpot_ms, "latency": stage.latency_ms}[kind]


def _throughput(of: Measurement | Ceiling, by_tokens: bool) -> float:
    return (of.output_tokens_per_second or 0) if by_tokens else of.requests_per_second


def _statistic(runs: Sequence[Run], kind: str) -> str | None:
    """The SLO's percentile, or else the nearest that every stage has."""
    timed = [times for run in runs for stage in run.stages if (times := _times(stage, kind))]
    wanted = [*(f"p{run.slo.percentile}" for run in runs if run.slo), "p95", "p99", "p50", "mean"]
    return max(wanted, key=lambda name: sum(name in times for times in timed)) if timed else None


def _chart(runs: Mapping[str, Run], kind: str, by_tokens: bool) -> Chart | None:
    if not (statistic := _statistic(list(runs.values()), kind)):
        return None
    shown = f"{statistic.capitalize()} {TARGET_NAMES[kind]}"
    return Chart(
        _TITLES[kind],
        Axis("Output tokens/s" if by_tokens else "Requests/s", from_zero=True),
        Axis(f"{shown}, ms", from_zero=kind == "tpot"),
        [each for name, run in runs.items() for each in _series(name, run, kind, statistic, by_tokens)],
        [*_targets(runs, kind, statistic), *_ceilings(runs, by_tokens)],
    )


def _series(name: str, run: Run, kind: str, statistic: str, by_tokens: bool) -> Iterator[Series]:
    """A closed loop and an open one queue differently, so each has a curve of its own."""
    groups: dict[int, list[Point]] = {}
    by_load = sorted(
        enumerate(run.stages, 1),
        key=lambda each: each[1].concurrency or each[1].offered_requests_per_second or 0,
    )
    for number, stage in by_load:
        if (ms := _times(stage, kind).get(statistic)) is None:
            continue
        hint = f"{name} stage {number}, {stage.load}: {duration(ms / 1000)}".lstrip()
        point = Point(
            _throughput(stage, by_tokens), ms, () if name else [str(number)], hint, _is_doubtful(stage)
        )
        group = 2 if stage.role == "soak" else 0 if stage.concurrency else 1
        groups.setdefault(group, []).append(point)
    for group, points in sorted(groups.items(), reverse=True):
        words = ("fixed concurrency", "fixed rate", "soak")[group]
        yield Series(
            f"{name}, {words}" if name else words.capitalize(),
            points,
            *_TWO_RUNS.get(name, _ONE_RUN)[group],
            line=None if len(points) == 1 or group == 2 else "dashed" if group else "solid",
        )


def _targets(runs: Mapping[str, Run], kind: str, statistic: str) -> Iterator[Rule]:
    """Only at the percentile that is drawn: a target for another would look missed or met when it is not."""
    targets = {
        name: ms
        for name, run in runs.items()
        if run.slo and f"p{run.slo.percentile}" == statistic and (ms := getattr(run.slo, f"{kind}_ms"))
    }
    if len(targets) == len(runs) and len(set(targets.values())) == 1:
        targets = {"": next(iter(targets.values()))}
    for name, ms in targets.items():
        yield Rule("y", ms, f"{name} SLO {duration(ms / 1000)}".lstrip(), "ink")


def _ceilings(runs: Mapping[str, Run], by_tokens: bool) -> Iterator[Rule]:
    for name, run in runs.items():
        ceilings = {"saturated": run.saturation} | ({} if name else {"in SLO": run.highest_within_slo})
        for words, ceiling in ceilings.items():
            if ceiling:
                value = _throughput(ceiling, by_tokens)
                label = f"{name} {words} {'≥ ' * ceiling.lower_bound}{figure_words(value)}".lstrip()
                yield Rule("x", value, label, _TWO_RUNS[name][0][0] if name else "grey")
