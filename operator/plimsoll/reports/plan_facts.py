"""A plan and a change in words, for `plan` and `explain`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from plimsoll.api.resource import Key
from plimsoll.api.status import Confidence, Plan, Predicted
from plimsoll.fleet.change import Change
from plimsoll.messages import sleep
from plimsoll.messages.figures import (
    HOURS_PER_MONTH,
    LIMIT_NAMES,
    counted,
    per_hour,
    plan_split_words,
    signed_dollars,
    time_range_words,
    time_words,
)
from plimsoll.messages.schedule import floor_words
from plimsoll.preview.plans import Planned, Plans
from plimsoll.reports.model import Column, Fact, warning

POOL_COLUMN = Column("Pool", most_width=24)
DOWNTIME_WARNING = "with no spare GPUs, nothing serves until the new replica has loaded"


def plan_facts(plan: Plan) -> Iterator[Fact]:
    """All of it but its warnings."""
    memory = plan.memory
    spent = f"{memory.weights_gib:.1f} weights + {memory.overhead_gib:.1f} overhead"
    cache = f"{memory.kv_cache_gib:.1f} KV cache ({memory.kv_cache_tokens:,} tokens)"
    where = f" in pool {plan.pool}" * (len(plan.groups) > 1)
    yield Fact("Plan", plan.reason)
    yield from schedule_facts(plan)
    yield from layout_facts(plan)
    yield Fact("Memory", f"{spent} + {cache} of {memory.total_gib:.1f} GiB a GPU{where}")
    yield from speed_and_cost_facts(plan)
    yield Fact("Trust", "; ".join([trust_words(plan.confidence), *plan.confidence.extrapolations]))


def schedule_facts(plan: Plan) -> Iterator[Fact]:
    """One line, if it has a schedule."""
    if schedule := plan.schedule:
        yield Fact(
            "Schedule", schedule.summary + f". That is {floor_words(schedule)}" * bool(schedule.next_at)
        )


def layout_facts(plan: Plan) -> Iterator[Fact]:
    """A line for each group."""
    if len(plan.groups) < 2:
        yield Fact("Layout", f"{plan_split_words(plan)}, {engine_words(plan)}")
        return
    for each in plan.groups:
        yield Fact(
            "Layout",
            f"{each.pool}: {counted(each.replicas, 'replica')} of {plan_split_words(each)}, "
            f"{each.weights} weights, {each.kv_cache} KV cache, {per_hour(each.cost_per_hour)}",
        )
    yield Fact("Context", f"{plan.max_context:,} tokens")


def speed_and_cost_facts(plan: Plan) -> Iterator[Fact]:
    if predicted := plan.predicted:
        times = {"TTFT": predicted.ttft_ms, "TPOT": predicted.tpot_ms, "end to end": predicted.latency_ms}
        shown = ", ".join(f"{name} {time_words(ms)}" for name, ms in times.items() if ms)
        shown += " on the weakest replicas" * (len(plan.groups) > 1)
        yield Fact("Speed", f"P{predicted.percentile} {shown}; {throughput_words(predicted)}")
        if words := _range_words(predicted):
            yield Fact("Range", words)
        yield Fact("Headroom", f"{predicted.headroom_percent}%, {limit_words(predicted)}")
        if predicted.prefix_hit_percent is not None:
            yield Fact("Prefixes", f"{predicted.prefix_hit_percent:.0f}% of prompt tokens hit the cache")
    yield Fact("Cost", f"{per_hour(plan.cost.per_hour)}, {cost_details(plan)}")
    if plan.cost.asleep_per_hour is not None:
        yield Fact("Sleep", sleep.costs(plan.cost.awake_per_hour or 0, plan.cost.asleep_per_hour))


def _range_words(predicted: Predicted) -> str | None:
    """None for a status from before there were ranges."""
    if not (predicted.low and predicted.high):
        return None
    low, high = predicted.low, predicted.high
    times = {
        "TTFT": (low.ttft_ms, high.ttft_ms),
        "TPOT": (low.tpot_ms, high.tpot_ms),
        "end to end": (low.latency_ms, high.latency_ms),
    }
    return ", ".join(f"{name} {time_range_words(*ends)}" for name, ends in times.items() if ends[1])


def engine_words(plan: Plan) -> str:
    """The precisions and the context."""
    return f"{plan.weights} weights, {plan.kv_cache} KV cache, context {plan.max_context:,}"


def throughput_words(predicted: Predicted) -> str:
    """In input tokens for a model that writes none."""
    tokens = predicted.output_tokens_per_second or predicted.input_tokens_per_second
    kind = "output" if predicted.output_tokens_per_second else "input"
    return f"{tokens:,.{0 if tokens >= 10 else 2}f} {kind} tokens/s"


def limit_words(predicted: Predicted) -> str:
    """What ends the headroom."""
    return f"limited by {LIMIT_NAMES.get(predicted.limited_by, predicted.limited_by)}"


def cost_details(plan: Plan) -> str:
    """What follows the cost of an hour."""
    cost = plan.cost
    words = f"${cost.per_hour * HOURS_PER_MONTH:,.0f} a month"
    for kind, price in (("output", cost.per_million_output_tokens), ("input", cost.per_million_input_tokens)):
        if price:
            words += f", ${price:{',.2f' if price >= 1 else '.3g'}} per million {kind} tokens"
    if cost.per_hour_with_new_nodes > cost.per_hour:
        nodes = counted(plan.nodes_to_add, "new node")
        words += f"; {per_hour(cost.per_hour_with_new_nodes)} with {nodes} paid in full"
    return words + " (placeholder prices)" * cost.reference_prices


def trust_words(confidence: Confidence) -> str:
    """The basis and the errors, without the extrapolations."""
    cache = f"KV cache ±{confidence.kv_cache_error_gib:.1f} GiB"
    if confidence.learnt_time_factor:
        factor = f"{confidence.learnt_time_factor:.2f} times the estimated time"
        return f"learnt from live traffic, at {factor}; {cache}"
    if confidence.profile:
        factor = f"{confidence.time_factor or 1:.2f} times the estimated time"
        return f"measured by the profile {confidence.profile}, at {factor}; {cache}"
    latency = f"latency typically ±{confidence.latency_error_percent}%"
    if confidence.level == "Extrapolated":
        return f"estimated, extrapolated: {latency} or worse, {cache}"
    return f"estimated, like measured runs: {latency}, {cache}"


def change_facts(change: Change) -> Iterator[Fact]:
    """What applying would do."""
    replaced = f"; replaces {counted(change.restarts, 'pod')}" * bool(change.restarts)
    cost = cost_change_words(change.cost_per_month_change)
    yield Fact("Change", f"{change.action}: {change.summary}{replaced}; {cost}")
    if change.downtime:
        yield warning(DOWNTIME_WARNING)


def cost_change_words(per_month: float) -> str:
    """`+$1,533 a month`."""
    return f"{signed_dollars(per_month)} a month" if per_month else "no change in cost"


def shows_bill(plans: Plans) -> bool:
    """Whether the bill says more than the total of the plans does."""
    bill = plans.costs.bill
    is_other = abs(bill.per_hour * HOURS_PER_MONTH - plans.cost_per_month_with_new_nodes) >= 1
    return is_other or any(each.reserved_nodes for each in bill.pools.values())


def total_words(plans: Plans) -> str:
    """How many have a place, and what they cost together."""
    staying = [each for each in plans.deployments if not each.is_deleted]
    count = f"{sum(each.is_placed for each in staying):,} of {len(staying):,} placed"
    monthly = plans.cost_per_month
    words = f"{count}: {per_hour(monthly / HOURS_PER_MONTH)}, ${monthly:,.0f} a month"
    if plans.costs.new_idle_per_hour and not shows_bill(plans):
        whole = plans.cost_per_month_with_new_nodes
        words += f"; {per_hour(whole / HOURS_PER_MONTH)} with new nodes paid in full"
    if (asleep := plans.cost_per_month_asleep) is not None:
        words += f"; ~${asleep:,.0f} a month when every model that can sleep is asleep"
    return words


def applying_words(plans: Plans) -> str:
    """All the changes in one line."""
    restarts = sum(each.change.restarts for each in plans.deployments if each.change)
    deleted = sum(each.is_deleted for each in plans.deployments)
    deletes = f"deletes {counted(deleted, 'deployment')} and " * bool(deleted)
    cost = cost_change_words(plans.cost_per_month_change or 0)
    if (billed := plans.bill_per_month_change) is not None and abs(
        billed - (plans.cost_per_month_change or 0)
    ) >= 1:
        held = signed_dollars(plans.cost_per_month_change or 0)
        cost = f"{signed_dollars(billed)} a month on the bill" if billed else "no change in the bill"
        cost += f" ({held} a month in GPUs held)" * bool(plans.cost_per_month_change)
    return f"Applying this {deletes}replaces {counted(restarts, 'pod')}: {cost}"


def warnings_shared(deployments: Sequence[Planned], *, with_advice: bool) -> dict[str, list[Key]]:
    """Each warning, and who has it. Downtime comes first."""
    keys: dict[str, list[Key]] = defaultdict(list)
    for each in deployments:
        if each.change and each.change.downtime:
            keys[DOWNTIME_WARNING].append(each.resource.key)
    for each in deployments:
        warnings = each.outcome.plan.warnings if each.outcome.plan else ()
        for message in (*warnings, *(advice.message for advice in each.outcome.advice if with_advice)):
            keys[message].append(each.resource.key)
    return keys
