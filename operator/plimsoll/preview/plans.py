"""What `plan` and `explain` have found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from plimsoll.api.resource import Resource
from plimsoll.cluster.pools import Pool
from plimsoll.fleet.bill import Bill
from plimsoll.fleet.change import Change
from plimsoll.messages.figures import HOURS_PER_MONTH
from plimsoll.rollout.outcome import Outcome
from plimsoll.workload.endpoint.waker import sleeps

_FOLLOWING_MODES = ("Headroom", "External")


@dataclass(frozen=True, slots=True)
class Planned:
    """What the operator would do with one resource."""

    resource: Resource
    outcome: Outcome
    change: Change | None = None  # against what runs, where that is known

    @property
    def is_placed(self) -> bool:
        """Whether every replica has a place. A paused resource has no plan, and needs none."""
        if self.outcome.plan is None:
            return self.outcome.state.kind != "Stalled"
        return not (self.outcome.plan.missing_replicas or self.outcome.is_held)

    @property
    def is_deleted(self) -> bool:
        """Whether it is only in the base."""
        return self.change is not None and self.change.action == "Delete"

    @property
    def cost_per_month(self) -> float:
        """Of its replicas' GPUs. What is blocked or paused goes on costing what it did."""
        if self.change:
            return self.change.cost_per_month_after
        return round(self.outcome.plan.cost.per_hour * HOURS_PER_MONTH, 2) if self.outcome.plan else 0.0

    @property
    def cost_per_month_to_come(self) -> float:
        """What the declared traffic will add, once an autoscaler follows it or it wakes."""
        spec = self.resource.spec
        if self.is_deleted or not (spec.scaling.mode in _FOLLOWING_MODES or sleeps(spec)):
            return 0.0
        return max(0.0, self.outcome.declared_cost_per_hour * HOURS_PER_MONTH - self.cost_per_month)


def growth_to_come(resource: Resource, outcome: Outcome) -> float:
    """How many times its replicas the declared traffic needs, where an autoscaler has yet to follow it."""
    plan = outcome.plan_in_force
    if not (plan and plan.cost.per_hour) or resource.spec.scaling.mode not in _FOLLOWING_MODES:
        return 1.0
    return max(1.0, outcome.declared_cost_per_hour / plan.cost.per_hour)


class PoolNodes(NamedTuple):
    """Those that a pool has, and those that its pods take."""

    present: int
    needed: int


@dataclass(frozen=True, slots=True)
class Costs:
    """What is paid for beyond the replicas' own GPUs."""

    bill: Bill = field(default_factory=Bill)
    pools: Sequence[Pool] = ()
    nodes: Mapping[str, PoolNodes] = field(default_factory=dict)
    new_idle_per_hour: float = 0.0  # of the GPUs that new nodes bring and no plan uses
    counted_idle_per_hour: float = 0.0  # those, and all that are idle in the files' reserved pools
    later_idle_per_hour: float = 0.0  # the same, once autoscalers follow the declared traffic


@dataclass(frozen=True, slots=True)
class Plans:
    """The plans in the files' order, and what was assumed for them."""

    deployments: list[Planned]
    assumptions: list[str]
    costs: Costs = field(default_factory=Costs)
    bill_before: Bill | None = None  # where it is known what runs

    @property
    def cost_per_month(self) -> float:
        """Of all the replicas' GPUs."""
        return round(sum(each.cost_per_month for each in self.deployments), 2)

    @property
    def cost_per_month_asleep(self) -> float | None:
        """The same with wakers in place of all the models that can sleep. None if none can."""
        staying = (each for each in self.deployments if not each.is_deleted)
        savings = [
            each.cost_per_month - plan.cost.asleep_per_hour * HOURS_PER_MONTH
            for each in staying
            if (plan := each.outcome.plan_in_force) and plan.cost.asleep_per_hour is not None
        ]
        return round(self.cost_per_month - sum(savings), 2) if savings else None

    @property
    def cost_per_month_with_new_nodes(self) -> float:
        """The same with every node that must be added counted whole."""
        return round(self.cost_per_month + self.costs.new_idle_per_hour * HOURS_PER_MONTH, 2)

    @property
    def cost_per_month_committed(self) -> float:
        """The same with the reserved pools in the files counted whole too."""
        return round(self.cost_per_month + self.costs.counted_idle_per_hour * HOURS_PER_MONTH, 2)

    @property
    def bill_per_month_change(self) -> float | None:
        """What applying the files adds to the provider's charge."""
        if self.bill_before is None:
            return None
        return round((self.costs.bill.per_hour - self.bill_before.per_hour) * HOURS_PER_MONTH, 2) or 0.0

    @property
    def cost_per_month_to_come(self) -> float:
        """What the declared traffic will add, where an autoscaler has yet to follow it."""
        more_idle = (self.costs.later_idle_per_hour - self.costs.counted_idle_per_hour) * HOURS_PER_MONTH
        return max(0.0, round(sum(each.cost_per_month_to_come for each in self.deployments) + more_idle, 2))

    @property
    def has_reference_prices(self) -> bool:
        """Whether any of that is at a placeholder price."""
        return any(each.outcome.plan and each.outcome.plan.cost.reference_prices for each in self.deployments)

    @property
    def cost_per_month_change(self) -> float | None:
        """What applying the files adds to the replicas' GPUs; None when there is nothing to compare with."""
        changes = [each.change for each in self.deployments if each.change]
        if len(changes) < len(self.deployments):
            return None
        return round(sum(each.cost_per_month_change for each in changes), 2)

    @property
    def exit_code(self) -> int:
        """1 if something cannot be placed."""
        return int(not all(each.is_placed for each in self.deployments))
