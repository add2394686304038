"""A month of the bill, in lines by pool, namespace or label. The field names are public."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from plimsoll.api.base import Output
from plimsoll.api.resource import Key
from plimsoll.fleet.bill import Bill, HolderCost
from plimsoll.messages.figures import HOURS_PER_MONTH

LineKind = Literal["Pool", "Deployments", "OtherPods", "UnavailableNodes", "Idle"]
_UNOWNED: tuple[LineKind, ...] = ("OtherPods", "UnavailableNodes", "Idle")


class Amounts(Output):
    """Used, idle reserved and overflow add up to the cost. They are absent where a reservation is unknown."""

    used_per_month: float | None = None
    idle_reserved_per_month: float | None = None
    overflow_per_month: float | None = None
    idle_overflow_per_month: float | None = None  # the part of the overflow that no pod holds
    cost_per_month: float


class Line(Amounts):
    """A pool, some deployments, or what is no deployment's."""

    kind: LineKind
    name: str | None = None  # absent for deployments that lack the label
    nodes: int | None = None
    reserved_nodes: int | None = None


class Statement(Output):
    """The lines add up to the total."""

    by: str
    lines: list[Line]
    total: Amounts

    def without_split(self) -> "Statement":
        """For a reader who cannot know what is reserved."""
        lines = [
            Line(kind=each.kind, name=each.name, cost_per_month=each.cost_per_month) for each in self.lines
        ]
        return Statement(by=self.by, lines=lines, total=Amounts(cost_per_month=self.total.cost_per_month))


def by_pool(bill: Bill, *, deployments_only: bool = False) -> Statement:
    """Every pool that has nodes to pay for."""
    charges: dict[str, list[HolderCost]] = defaultdict(list)
    for each in bill.charges():
        if each.key or not deployments_only:
            charges[each.pool].append(each)
    lines = [
        Line(kind="Pool", name=name, **_amounts(charges[name]))
        if deployments_only
        else Line(
            kind="Pool",
            name=name,
            nodes=pool.nodes,
            reserved_nodes=pool.reserved_nodes,
            **_amounts(charges[name]),
        )
        for name, pool in sorted(bill.pools.items())
        if charges[name] or (pool.nodes and not deployments_only)
    ]
    return _totalled("pool", lines)


def by_owner(
    bill: Bill, by: str, name_of: Callable[[Key], str | None], *, deployments_only: bool = False
) -> Statement:
    """The dearest first, then what is no deployment's."""
    owned: dict[str | None, list[HolderCost]] = defaultdict(list)
    unowned: dict[str, list[HolderCost]] = defaultdict(list)
    for each in bill.charges():
        (owned[name_of(each.key)] if each.key else unowned[each.holder]).append(each)
    lines = [Line(kind="Deployments", name=name, **_amounts(charges)) for name, charges in owned.items()]
    lines.sort(key=lambda each: (each.name is None, -each.cost_per_month, each.name))
    if not deployments_only:
        lines += [Line(kind=kind, **_amounts(unowned[kind])) for kind in _UNOWNED if kind in unowned]
    return _totalled(by, lines)


def _amounts(charges: Sequence[HolderCost]) -> Mapping[str, Any]:
    used = _monthly(each.used for each in charges)
    idle_reserved = _monthly(each.idle_reserved for each in charges)
    overflow = _monthly(each.overflow for each in charges)
    return {
        "used_per_month": used,
        "idle_reserved_per_month": idle_reserved,
        "overflow_per_month": overflow,
        "idle_overflow_per_month": _monthly(
            each.overflow for each in charges if each.holder in ("UnavailableNodes", "Idle")
        ),
        "cost_per_month": round(used + idle_reserved + overflow, 2),
    }


def _monthly(costs_per_hour: Iterable[float]) -> float:
    return round(sum(costs_per_hour) * HOURS_PER_MONTH, 2)


def _totalled(by: str, lines: list[Line]) -> Statement:
    total = {name: round(sum(getattr(each, name) for each in lines), 2) for name in Amounts.model_fields}
    return Statement(by=by, lines=lines, total=Amounts(**total))
