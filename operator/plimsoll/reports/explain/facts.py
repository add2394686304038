"""The labelled lines that open an explanation."""

from collections.abc import Iterator

from plimsoll.api.status import HeadroomSummary, Plan
from plimsoll.explanation.bottleneck import as_load
from plimsoll.explanation.model import Asked, Explanation
from plimsoll.messages.figures import counted, load_words, per_hour, plan_split_words, time_words
from plimsoll.messages.observed import observed_times
from plimsoll.reports.images import images_fact
from plimsoll.reports.model import Fact, Facts, Tile, problem, warning
from plimsoll.reports.plan_facts import (
    change_facts,
    cost_details,
    engine_words,
    layout_facts,
    limit_words,
    schedule_facts,
    speed_and_cost_facts,
    throughput_words,
)


def opening_facts(explanation: Explanation) -> Iterator[Facts]:
    """The question and where things stand, the plan's figures, and what qualifies them."""
    yield Facts(list(_leading(explanation)))
    if plan := explanation.plan:
        yield Facts(
            [*schedule_facts(plan), *layout_facts(plan), *speed_and_cost_facts(plan)],
            tiles=list(_tiles(plan)),
        )
    yield Facts(list(_trailing(explanation)))


def _leading(explanation: Explanation) -> Iterator[Fact]:
    if explanation.asked:
        yield Fact("Asked", _asked_words(explanation.asked))
        yield from (
            images_fact(each.images, each.share) for each in explanation.asked.requests if each.images
        )
    if explanation.change:
        yield from change_facts(explanation.change)
    if state := explanation.state:
        is_problem = state.kind == "Stalled" or not explanation.placed
        yield problem(state.message) if is_problem else Fact("State", f"{state.kind}: {state.message}")
    if explanation.plan:
        yield Fact("Plan", explanation.plan.reason)


def _tiles(plan: Plan) -> Iterator[Tile]:
    if len(plan.groups) < 2:
        shape = f"{plan.gpu}, {engine_words(plan)}"
        yield Tile(f"{counted(plan.replicas, 'replica')} of", plan_split_words(plan), shape)
    for each in plan.groups if len(plan.groups) > 1 else ():
        shape = f"{each.gpu} in pool {each.pool}, {each.weights} weights, {each.kv_cache} KV cache"
        yield Tile(f"{counted(each.replicas, 'replica')} of", plan_split_words(each), shape)
    yield Tile("Cost", per_hour(plan.cost.per_hour), cost_details(plan))
    if not (predicted := plan.predicted):
        return
    label, latency = f"Predicted P{predicted.percentile}", time_words(predicted.latency_ms)
    if predicted.tpot_ms:
        yield Tile(f"{label} TTFT", time_words(predicted.ttft_ms), f"{latency} end to end")
        yield Tile(f"{label} TPOT", time_words(predicted.tpot_ms), throughput_words(predicted))
    else:
        yield Tile(f"{label} latency", latency, throughput_words(predicted))
    yield Tile("Headroom", f"{predicted.headroom_percent}%", limit_words(predicted))
    if predicted.prefix_hit_percent is not None:
        yield Tile("Prefix hits", f"{predicted.prefix_hit_percent:.0f}%", "of prompt tokens")


def _trailing(explanation: Explanation) -> Iterator[Fact]:
    if explanation.plan:
        yield from map(warning, explanation.plan.warnings)
    if explanation.observed and (words := _observed_words(explanation.observed)):
        yield Fact("Observed", words)
    yield from (Fact("Advice", each.message) for each in explanation.advice)
    yield from (Fact("Note", each) for each in explanation.notes)


def _asked_words(asked: Asked) -> str:
    mix = ", ".join(
        f"{each.input_tokens:,} tokens in"
        + f" and {each.output_tokens:,} out" * bool(each.output_tokens)
        + f" ({each.share:.0%})" * (len(asked.requests) > 1)
        for each in asked.requests
    )
    targets = {"TTFT": asked.ttft_ms, "TPOT": asked.tpot_ms, "latency": asked.latency_ms}
    slo = ", ".join(f"{name} {time_words(ms)}" for name, ms in targets.items() if ms)
    slo = f"P{asked.percentile} {slo}" if slo else "no latency targets"
    return f"{load_words(as_load(asked, asked.load))} of {mix}; {slo}"


def _observed_words(observed: HeadroomSummary) -> str:
    parts = observed_times(observed)
    if observed.requests_per_second is not None:
        parts.insert(0, f"{observed.requests_per_second:,g} requests/s")
    if observed.percent is not None:
        parts.append(f"{observed.percent}% headroom")
    return ", ".join(parts + ["a target is being missed"] * bool(observed.slo_missed))
