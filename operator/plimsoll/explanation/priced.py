"""A plan in one pool or several, as what-ifs compare them."""

import math
from dataclasses import dataclass, replace

from plimsoll.cluster.view import ClusterView
from plimsoll.messages.shapes import shape_words
from plimsoll.messages.split import part_words
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import Decision, decide
from plimsoll.planning.relaxations import is_sound
from plimsoll.planning.request import PlanRequest
from plimsoll.planning.split import Split, cheapest_split
from plimsoll.rollout.pools.allocation import offers_of


@dataclass(frozen=True, slots=True)
class Priced:
    """For the declared load. Costs are for an hour."""

    weakest: Candidate
    split: Split | None = None

    @classmethod
    def of(cls, decision: Decision) -> "Priced | None":
        """None if nothing was chosen."""
        if decision.split:
            return cls(decision.split.weakest, decision.split)
        return cls(decision.chosen) if decision.chosen else None

    @property
    def shapes(self) -> list[Candidate]:
        """One for each group."""
        return [each.candidate for each in self.split.parts] if self.split else [self.weakest]

    @property
    def share(self) -> float:
        """Of what is asked."""
        return self.split.merit[0] if self.split else self.weakest.share

    @property
    def list_cost(self) -> float:
        """Its GPUs at their pools' prices."""
        if not self.split:
            return self.weakest.list_cost
        return sum(each.replicas * each.candidate.replica_cost for each in self.split.parts)

    @property
    def cost(self) -> float:
        """What it adds to the bill."""
        return self.split.cost if self.split else self.weakest.cost

    @property
    def is_on_reserved_nodes(self) -> bool:
        """Whether any of it may be paid for already."""
        return any(each.pool.reserved_gpus for each in self.shapes)

    @property
    def words(self) -> str:
        """Its replicas, shapes and pools."""
        return " and ".join(map(part_words, self.split.parts)) if self.split else shape_words(self.weakest)


def afresh(request: PlanRequest, view: ClusterView, *, may_split: bool) -> Priced | None:
    """The cheapest sound plan with nothing running."""
    decision = decide(request, view)
    found = [Priced(chosen)] if (chosen := decision.chosen) and is_sound(chosen) else []
    split = cheapest_split(offers_of(decision, view, ()), math.inf) if may_split else None
    if split and len(split.parts) > 1 and split.merit[0] >= 1:
        found += [Priced(split.weakest, split)] * (
            not any(each.candidate.sizing.verdict for each in split.parts)
        )
    if request.objective == "latency":  # several pools are then only for want of room
        return next(iter(found), None)
    return min(found, key=lambda each: (not all(one.holds for one in each.shapes), each.cost), default=None)


def at_the_declared_load(plan: Priced) -> Priced:
    """The groups of a plan that an autoscaler counts are those of the moment, so they are found again."""
    request = plan.weakest.request
    declared = replace(request, replicas=replace(request.replicas, external=None, observed=None, scheduled=0))
    if not plan.split or declared.replicas == request.replicas:
        return plan
    return afresh(declared, plan.weakest.view, may_split=True) or plan
