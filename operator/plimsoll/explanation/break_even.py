"""The volume at which self-hosting starts to cost less than a managed API."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from plimsoll.api.units import SECONDS_PER_DAY, significant
from plimsoll.errors import PlimsollError
from plimsoll.explanation.cost_steps import ShapeCapacity, chosen_at_scale, shape_capacities
from plimsoll.explanation.model import BreakEven
from plimsoll.explanation.priced import Priced
from plimsoll.messages.figures import HOURS_PER_MONTH, tokens_words
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.sizing import predict_fleet
from plimsoll.sizing.traffic import Load

_SECONDS_PER_MONTH = HOURS_PER_MONTH * 3600
_LOWEST_PRICE, _HIGHEST_PRICE, _HIGHEST_FIXED_COST = 0.0001, 100_000, 1e9


@dataclass(frozen=True, slots=True)
class ApiPrices:
    """In dollars. No price is built in."""

    per_million_tokens: float  # of output; of input, for a model that writes none
    per_million_input_tokens: float | None = None
    fixed_per_month: float = 0.0  # of self-hosting

    def __post_init__(self) -> None:
        per_million = f"dollars per million tokens, from {_LOWEST_PRICE} to {_HIGHEST_PRICE:,}, such as 0.60"
        if not _LOWEST_PRICE <= self.per_million_tokens <= _HIGHEST_PRICE:
            raise PlimsollError(f"--api-price is {self.per_million_tokens:g}: give {per_million}")
        if (price := self.per_million_input_tokens) and not _LOWEST_PRICE <= price <= _HIGHEST_PRICE:
            raise PlimsollError(f"--api-input-price is {price:g}: give 0, or {per_million}")
        if not 0 <= self.fixed_per_month <= _HIGHEST_FIXED_COST:
            raise PlimsollError(
                f"--fixed-monthly-cost is {self.fixed_per_month:g}: "
                f"give dollars a month, from 0 to {_HIGHEST_FIXED_COST:,.0f}"
            )


class _Crossings(NamedTuple):
    """The API's monthly bills at which one shape first, and for good, costs no more."""

    first: float = math.inf
    last: float = math.inf


def break_even(priced: Priced, prices: ApiPrices) -> BreakEven | None:
    """At each volume, self-hosting takes the cheapest layout and as many replicas as that volume needs."""
    plan = priced.weakest
    request, demand = plan.request, plan.request.demand
    shapes = shape_capacities(request, plan.view)
    if request.objective == "latency":  # the cheapest shape is not what was asked for
        shapes = [each for each in shapes if each.candidate.workload_id == plan.workload_id]
    if not shapes or plan.prediction is None:
        return None
    shapes = chosen_at_scale(shapes)
    weight = sum(each.weight for each in demand.mix)
    read = sum(each.weight * each.input_tokens for each in demand.mix) / weight
    written = sum(each.weight * each.output_tokens for each in demand.mix) / weight
    counted: Literal["output", "input"] = "output" if written else "input"
    input_price = prices.per_million_input_tokens or (0.0 if written else prices.per_million_tokens)
    request_price = (written * prices.per_million_tokens + read * input_price) / 1e6
    bill_per_rate = request_price * _SECONDS_PER_MONTH
    tokens_per_dollar = (written or read) / request_price

    rates = [_requests_per_second(each) for each in shapes]
    crossings = [
        _crossings(each, rate * bill_per_rate, prices.fixed_per_month)
        for each, rate in zip(shapes, rates, strict=True)
    ]
    first, last = (min(bills) * tokens_per_dollar for bills in zip(*crossings, strict=True))
    if first < math.inf:
        summary = _crossing_words(first, last, counted)
    else:
        hourly = min(each.candidate.replica_cost / rate for each, rate in zip(shapes, rates, strict=True))
        ours = hourly / 3600 / (written or read) * 1e6
        summary = (
            f"The API is cheaper at every volume: for each million {counted} tokens it charges "
            f"${1e6 / tokens_per_dollar:,.4g} in all, and the GPUs alone cost ${ours:,.4g} at best."
        )
    rate = demand.load.amount if demand.load.kind == "rate" else plan.prediction.requests_per_second
    return BreakEven(
        summary=summary,
        counted=counted,
        tokens_per_day=_figure(_daily(first)),
        tokens_per_month=_figure(first),
        always_above_tokens_per_day=_figure(_daily(last)),
        declared_tokens_per_day=significant(rate * SECONDS_PER_DAY * (written or read)),
        api_per_month=round(rate * bill_per_rate, 2),
        self_hosted_per_month=round(priced.list_cost * HOURS_PER_MONTH + prices.fixed_per_month, 2),
        fixed_per_month=prices.fixed_per_month,
        assumptions=[*_assumptions(plan, prices, counted), *_of_pools(priced)],
    )


def _daily(monthly: float) -> float:
    return monthly * 24 / HOURS_PER_MONTH


def _figure(tokens: float) -> float | None:
    return significant(tokens) if tokens < math.inf else None


def _requests_per_second(shape: ShapeCapacity) -> float:
    """What one replica serves with its margin kept."""
    demand = shape.candidate.planned_demand
    if demand.load.kind == "rate":
        return shape.load
    full = replace(demand, load=Load("concurrency", shape.load))
    return predict_fleet(full, shape.candidate.sizing.replica, 1).requests_per_second


def _crossings(shape: ShapeCapacity, worth: float, fixed: float) -> _Crossings:
    """`worth` is what the API charges a month for the work of one full replica."""
    cost = shape.candidate.replica_cost * HOURS_PER_MONTH
    if (gain := worth - cost) <= 0:
        return _Crossings()
    paying_off = max(shape.fewest, math.ceil(fixed / gain))
    if paying_off > shape.most:
        return _Crossings()
    # The last replica whose arrival, with no work for it yet, puts self-hosting behind again.
    last_behind = max(paying_off, math.ceil((fixed + worth) / gain) - 1)
    return _Crossings(
        fixed + paying_off * cost, fixed + last_behind * cost if shape.most == math.inf else math.inf
    )


def _crossing_words(first: float, last: float, counted: str) -> str:
    if not last:
        return "Self-hosting is cheaper at every volume, as its GPUs are free."
    words = (
        f"The API is cheaper below {tokens_words(_daily(first))} {counted} tokens a day "
        f"({tokens_words(first)} a month)"
    )
    if last == first:
        return f"{words}, and self-hosting above."
    settled = (
        f"; self-hosting is always cheaper above {tokens_words(_daily(last))} a day"
        if last < math.inf
        else ""
    )
    return f"{words}. Beyond that, each added replica can make the API cheaper again{settled}."


def _of_pools(plan: Priced) -> Iterator[str]:
    if plan.split:
        yield (
            "Other volumes are assumed to fit in the cheapest pool, though this plan does not. That "
            "favours self-hosting."
        )
    if plan.is_on_reserved_nodes:
        yield "Reserved GPUs count at their price, though you would still pay for them if you used the API."


def _assumptions(plan: Candidate, prices: ApiPrices, counted: str) -> Iterator[str]:
    demand = plan.request.demand
    if counted == "output" and prices.per_million_input_tokens is None:
        yield "Input tokens are assumed free, which favours the API: give --api-input-price."
    busy = (
        "The concurrent requests are assumed to run all day"
        if demand.load.kind == "concurrency"
        else "Traffic is assumed constant"
    )
    yield f"{busy}. If the declared load is a peak, the API's bill is lower and the GPUs' is not."
    shape = "the plan's layout" if plan.request.objective == "latency" else "the cheapest layout"
    yield (
        f"Each volume gets {shape} within the SLO, with {demand.headroom_fraction:.0%} headroom or the "
        "margin for the estimate's error. "
        "GPUs are paid for one by one, all month"
        f"{', at placeholder prices' * (plan.pool.spec.price_per_gpu_hour is None)}."
    )
    if not prices.fixed_per_month:
        yield (
            "Staff and the control plane are assumed free, which favours self-hosting: give "
            "--fixed-monthly-cost."
        )
