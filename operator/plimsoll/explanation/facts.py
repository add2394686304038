"""An explanation in words, for the terminal and the HTML page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from plimsoll.api.status import Confidence, HeadroomSummary
from plimsoll.explanation.bottleneck import as_load
from plimsoll.explanation.model import Asked, Bottleneck, Explanation, GPUMemory, Saving, Savings
from plimsoll.explanation.plan_facts import Fact, change_facts, trust_words
from plimsoll.messages.figures import counted, dollars, load_words, per_hour, time_words

SAVINGS_REMARK = "each by itself, at the declared load"


class MemoryPart(NamedTuple):
    """Of one GPU's memory."""

    name: str
    gib: float
    drawn_gib: float  # less whatever the parts before it take from it
    remark: str


def leading_facts(explanation: Explanation) -> Iterator[Fact]:
    """What comes before the plan: the question, and where things stand."""
    if explanation.asked:
        yield "Asked", _asked_words(explanation.asked)
    if explanation.change:
        yield from change_facts(explanation.change)
    if state := explanation.state:
        is_problem = state.kind == "Stalled" or not explanation.placed
        yield ("Problem", state.message) if is_problem else ("State", f"{state.kind}: {state.message}")


def trailing_facts(explanation: Explanation) -> Iterator[Fact]:
    """What qualifies the plan."""
    if explanation.plan:
        yield from (("Warning", each) for each in explanation.plan.warnings)
    if explanation.observed and (words := _observed_words(explanation.observed)):
        yield "Observed", words
    yield from (("Advice", each.message) for each in explanation.advice)
    yield from (("Note", each) for each in explanation.notes)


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


def observed_times(observed: HeadroomSummary) -> list[str]:
    """Those that were seen, such as `P95 TTFT 420 ms`."""
    times = {"TTFT": observed.ttft_p95_ms, "TPOT": observed.tpot_p95_ms}
    return [f"P95 {name} {time_words(ms)}" for name, ms in times.items() if ms]


def _observed_words(observed: HeadroomSummary) -> str:
    parts = observed_times(observed)
    if observed.requests_per_second is not None:
        parts.insert(0, f"{observed.requests_per_second:,g} requests/s")
    if observed.percent is not None:
        parts.append(f"{observed.percent}% headroom")
    return ", ".join(parts + ["a target is being missed"] * bool(observed.slo_missed))


def memory_remark(memory: GPUMemory, max_context: int | None) -> str:
    """Whose memory it is. `max_context` is the plan's, and None without a plan."""
    words = f"{memory.gpu}, {memory.total_gib:.1f} GiB"
    words += ", in the stage with least to spare" * (memory.layout.pipeline_parallel > 1)
    return words + f"; {memory.layout.name} comes closest" * (max_context is None)


def memory_parts(memory: GPUMemory, max_context: int | None) -> list[MemoryPart]:
    """Always four: weights, overhead, the rest of the budget, and what lies outside it."""
    rest, holds = "KV cache", ""
    if memory.kv_cache_tokens:
        holds = f"{memory.layout.kv_cache}, {memory.kv_cache_tokens:,} tokens a replica"
        holds += f": {memory.max_concurrency:,.1f} requests of {max_context:,}" if max_context else ""
    elif memory.kv_cache_gib and max_context:
        rest, holds = "Spare", "this model keeps no KV cache"
    inside = (
        ("Weights", memory.weights_gib, memory.layout.weights),
        ("Overhead", memory.overhead_gib, "activations, CUDA graphs, memory outside PyTorch"),
        (rest, memory.kv_cache_gib, holds),
    )
    outside, budget = memory.outside_budget_gib, f"vLLM may use {memory.budget_gib:.1f} GiB"
    return [
        *(MemoryPart(name, gib, max(0.0, gib), remark) for name, gib, remark in inside),
        MemoryPart("Outside budget", outside, max(0.0, outside - memory.over_budget_gib), budget),
    ]


def usage_lead(bottleneck: Bottleneck) -> str:
    """What introduces `usage`. Empty if the batch is not known."""
    if not (running := bottleneck.running_requests):
        return ""
    batch = counted(round(running), "request") if running >= 1 else "under 1 request"
    return f"In use at that load, with {batch} running:"


def usage(bottleneck: Bottleneck) -> list[tuple[str, int, str]]:
    """Each known resource, the percent used at a replica's limit, and the words after that."""
    resources = (
        ("Memory bandwidth", bottleneck.memory_bandwidth_percent, " of peak"),
        ("Compute", bottleneck.compute_percent, " of peak"),
        ("KV cache", bottleneck.kv_cache_percent, ""),
    )
    return [(name, percent, of) for name, percent, of in resources if percent is not None]


def trust_sentence(confidence: Confidence) -> str:
    """To stand by itself, above the extrapolations."""
    words = trust_words(confidence)
    return words[0].upper() + words[1:]


def offer_title(offer: Saving) -> str:
    """The edit and what it saves."""
    return f"{offer.title} would save {dollars(offer.saves_per_month)} a month"


def offer_facts(offer: Saving) -> list[Fact]:
    """What goes below its title."""
    plan = f"{offer.shape}, {per_hour(offer.cost_per_hour)}"
    return [("Edit", offer.action), ("Plan", plan), ("Catch", offer.catch)]


def no_saving_words(savings: Savings) -> str:
    """For savings that have such edits."""
    return f"Tried, and no cheaper: {'; '.join(savings.no_saving)}."
