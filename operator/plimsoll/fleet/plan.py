"""The one place where resources are ordered, planned and booked."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from plimsoll.api.resource import Key
from plimsoll.cluster.view import ClusterView
from plimsoll.rollout.bookings import standing_claims
from plimsoll.rollout.claim_templates import with_claim_templates
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.resource import reconcile
from plimsoll.rollout.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class FleetPlan:
    """Each outcome has its claims, and `view` has them all booked."""

    outcomes: Mapping[Key, Outcome]
    view: ClusterView


def plan_fleet(
    resources: Iterable[Snapshot], view: ClusterView, *, explained: Collection[Key] = ()
) -> FleetPlan:
    """Plans each against what those before it have left: by priority, then age, then the order given.

    `view` is not changed. What is booked in it stays booked, so planning only some resources gives them
    the answers of a full run. Only those in `explained` keep their decision.
    """
    view, outcomes = _forked(view), {}
    for snapshot in sorted(resources, key=lambda each: each.rank):
        key = snapshot.resource.key
        outcome = reconcile(replace(snapshot, view=_forked(view) if key in explained else view))
        outcome = with_claim_templates(snapshot, outcome)
        claims = (
            standing_claims(snapshot.workloads, snapshot.rank) if outcome.claims is None else outcome.claims
        )
        outcomes[key] = replace(
            outcome, claims=claims, decision=outcome.decision if key in explained else None
        )
        view.ledger.book(snapshot.owner, claims)
        view = replace(view, out_of_stock={*view.out_of_stock, *outcome.out_of_stock})
    return FleetPlan(outcomes, view)


def _forked(view: ClusterView) -> ClusterView:
    return replace(view, ledger=view.ledger.fork())
