"""The one place where resources are ordered, planned and booked."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from plimsoll.api.resource import Key
from plimsoll.cluster.holds import Hold
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.nodes import Owner
from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.assignment import is_newcomer, set_room_aside
from plimsoll.fleet.making_room import with_room_made
from plimsoll.rollout.claim_templates import with_claim_templates
from plimsoll.rollout.endpoint.gateway import with_gateway
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.resource import reconcile
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.bookings import standing_claims
from plimsoll.rollout.steps.giving_way import occupant_of


@dataclass(frozen=True, slots=True)
class FleetPlan:
    """Each outcome has its claims, and `view` has them all booked."""

    outcomes: Mapping[Key, Outcome]
    view: ClusterView


def plan_fleet(
    resources: Iterable[Snapshot],
    view: ClusterView,
    *,
    explained: Collection[Key] = (),
    together: bool = True,
) -> FleetPlan:
    """Plans each against what those before it have left: by priority, then age, then the order given.

    With `together`, new resources first have room set aside as a whole (`fleet.assignment`).

    `view` is not changed. What is booked in it stays booked, so planning only some resources gives them
    the answers of a full run. Only those in `explained` keep their decision.
    """
    view, outcomes = _forked(view), {}
    ranked, assigned = sorted(resources, key=lambda each: each.rank), set[Key]()
    for index, snapshot in enumerate(ranked):
        key = snapshot.resource.key
        if together and key not in assigned and is_newcomer(snapshot):
            assigned |= set_room_aside(ranked[index:], view)
        outcome = _planned(replace(snapshot, view=view), is_explained=key in explained)
        outcomes[key] = outcome if key in explained else replace(outcome, decision=None)
        view = replace(view, out_of_stock={*view.out_of_stock, *outcome.out_of_stock})
    return FleetPlan(outcomes, view)


def _planned(snapshot: Snapshot, *, is_explained: bool) -> Outcome:
    """Books what it decides in the snapshot's ledger."""
    ledger, owner = snapshot.view.ledger, snapshot.owner
    passed_over = passed_over_holds(ledger, snapshot)
    for holder in passed_over:
        ledger.hold(holder, None)
    outcome = reconcile(replace(snapshot, view=_forked(snapshot.view)) if is_explained else snapshot)
    outcome = with_gateway(snapshot, with_claim_templates(snapshot, outcome))
    claims = standing_claims(snapshot.workloads, snapshot.rank) if outcome.claims is None else outcome.claims
    before = ledger.holds.get(owner)
    ledger.hold(owner, None)
    ledger.book(owner, claims)
    outcome = with_room_made(
        snapshot, replace(outcome, claims=claims, occupant=occupant_of(snapshot, outcome)), before
    )
    ledger.set_occupant(owner, outcome.occupant)
    for holder, hold in (*passed_over.items(), (owner, outcome.hold)):
        ledger.hold(holder, hold)
    return outcome


def passed_over_holds(ledger: Ledger, snapshot: Snapshot) -> dict[Owner, Hold]:
    """Those of others whose room this resource may take."""
    owner = snapshot.owner
    return {
        holder: hold
        for holder, hold in ledger.holds.items()
        if holder != owner and not hold.binds(snapshot.rank) and owner not in hold.leaving.values()
    }


def _forked(view: ClusterView) -> ClusterView:
    return replace(view, ledger=view.ledger.fork())
