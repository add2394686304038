"""The sections of an explanation, in their order."""

from collections.abc import Iterator

from plimsoll.api.status import Confidence
from plimsoll.explanation.model import (
    Bottleneck,
    BreakEven,
    Explanation,
    Explanations,
    GPUMemory,
    Saving,
    Savings,
)
from plimsoll.messages.figures import counted, dollars, per_hour, tokens_words
from plimsoll.reports.explain.charts import cost_by_load_chart, roofline_chart
from plimsoll.reports.explain.facts import opening_facts
from plimsoll.reports.explain.tables import candidate_sections, comparison_section
from plimsoll.reports.model import Article, Block, Bullet, Bullets, Fact, Facts, Gap, Note, Report, Section
from plimsoll.reports.pictures import Gauge, Gauges, MemoryBar, MemoryPart
from plimsoll.reports.plan_facts import trust_words


def explain_report(found: Explanations) -> Report:
    """Every deployment in turn."""
    articles = [
        Article(
            f"{each.namespace}/{each.name}",
            each.model or "",
            list(_blocks(each)),
            "not placed" * (not each.placed),
        )
        for each in found.deployments
    ]
    title = articles[0].title if len(articles) == 1 else counted(len(articles), "deployment")
    blocks = [block for each in articles for block in (Gap(), each)][1:]
    return Report("explain", title, blocks, found.to_object(), assumptions=found.assumptions)


def _blocks(explanation: Explanation) -> Iterator[Block]:
    plan, asked = explanation.plan, explanation.asked
    yield from opening_facts(explanation)
    if explanation.memory:
        yield _memory(explanation.memory, plan.max_context if plan else None)
    if (bottleneck := explanation.bottleneck) or explanation.roofline:
        roofline = roofline_chart(explanation.roofline) if explanation.roofline else None
        usage = _usage(bottleneck) if bottleneck else []
        yield Section("Bottleneck", usage, beside=roofline, untitled_in_text=not usage)
    if plan:
        yield _trust(plan.confidence)
    yield from candidate_sections(explanation.candidates, asked)
    if explanation.comparison and asked:
        yield comparison_section(explanation.comparison, asked)
    if explanation.savings:
        yield _savings(explanation.savings)
    if costs := explanation.cost_by_load:
        chart = cost_by_load_chart(costs, asked) if asked else None
        yield Section("At other loads", [Note(costs.summary)], beside=chart)
    if explanation.break_even:
        yield _break_even(explanation.break_even)


def _memory(memory: GPUMemory, max_context: int | None) -> Section:
    """`max_context` is the plan's, and None without a plan."""
    remark = f"{memory.gpu}, {memory.total_gib:.1f} GiB"
    remark += ", in the pipeline stage with the least free memory" * (memory.layout.pipeline_parallel > 1)
    remark += f"; {memory.layout.name} comes closest" * (max_context is None)
    parts = _memory_parts(memory, max_context)
    bar = MemoryBar(parts, memory.total_gib, memory.budget_gib, memory.over_budget_gib)
    return Section("Memory of each GPU", [bar], remark)


def _memory_parts(memory: GPUMemory, max_context: int | None) -> list[MemoryPart]:
    rest, holds = "KV cache", ""
    if memory.kv_cache_tokens:
        holder = "an engine" if memory.layout.data_parallel > 1 else "a replica"
        holds = f"{memory.layout.kv_cache}, {memory.kv_cache_tokens:,} tokens {holder}"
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


def _usage(bottleneck: Bottleneck) -> list[Block]:
    """What a replica uses at the most that it carries."""
    words = bottleneck.summary
    if running := bottleneck.running_requests:
        batch = counted(round(running), "request") if running >= 1 else "under 1 request"
        words += f" In use at that load, with {batch} running:"
    resources = (
        ("Memory bandwidth", bottleneck.memory_bandwidth_percent, "of peak"),
        ("Compute", bottleneck.compute_percent, "of peak"),
        ("KV cache", bottleneck.kv_cache_percent, ""),
    )
    gauges = [Gauge(name, used / 100, f"{used}%", of) for name, used, of in resources if used is not None]
    return [Note(words), Gauges(gauges)]


def _trust(confidence: Confidence) -> Section:
    words = trust_words(confidence)
    doubts = Bullets([Bullet(each) for each in confidence.extrapolations])
    return Section("Trust", [Note(words[0].upper() + words[1:]), doubts])


def _savings(savings: Savings) -> Section:
    blocks: list[Block] = [_offer(each) for each in savings.offers]
    if savings.no_saving:
        blocks.append(Note(f"Tried, and no cheaper: {'; '.join(savings.no_saving)}."))
    blocks += (Note(each, "aside") for each in savings.notes)
    return Section("Ways to pay less", blocks, "one change at a time, at the declared load")


def _offer(offer: Saving) -> Section:
    plan = f"{offer.shape}, {per_hour(offer.cost_per_hour)}"
    facts = Facts([Fact("Edit", offer.action), Fact("Plan", plan), Fact("Catch", offer.catch)])
    return Section(f"{offer.title} would save {dollars(offer.saves_per_month)} a month", [facts])


def _break_even(found: BreakEven) -> Section:
    fixed = f", {dollars(found.fixed_per_month)} of it fixed" * bool(found.fixed_per_month)
    declared = (
        f"The declared load is {tokens_words(found.declared_tokens_per_day)} {found.counted} tokens a day: "
        f"{dollars(found.api_per_month)} a month from the API, "
        f"{dollars(found.self_hosted_per_month)} self-hosted{fixed}."
    )
    bills = {"Self-hosted": found.self_hosted_per_month, "Managed API": found.api_per_month}
    most = max(bills.values()) or 1
    return Section(
        "Against a managed API",
        [Note(found.summary), Note(declared), Bullets([Bullet(each) for each in found.assumptions], "aside")],
        beside=Gauges([Gauge(name, bill / most, dollars(bill), "a month") for name, bill in bills.items()]),
    )
