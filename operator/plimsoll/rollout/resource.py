"""One resource, from a snapshot to the objects that should exist. Only `fleet` calls this.

A plan in one pool is one group. This decides whether it should have more.
"""

from dataclasses import replace

from plimsoll.cluster.reserved import prepaid
from plimsoll.planning.choice import COST_TIE
from plimsoll.planning.split import Offer, Part, Split
from plimsoll.rollout.adapters import with_adapter_list
from plimsoll.rollout.choice.target import wants_replan
from plimsoll.rollout.group import reconcile_group
from plimsoll.rollout.name_clash import without_clashes
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.pools import merging
from plimsoll.rollout.pools.basis import Basis, basis_as_written, basis_from_last_good, by_group
from plimsoll.rollout.pools.turns import over_pools
from plimsoll.rollout.snapshot import Snapshot

_WORTH_SPLITTING = 1.01


def reconcile(snapshot: Snapshot) -> Outcome:
    """A change that cannot be had is frozen, and all else goes on."""
    return with_adapter_list(snapshot, without_clashes(snapshot, _in_groups(snapshot)))


def _in_groups(snapshot: Snapshot) -> Outcome:
    parts = by_group(snapshot)
    alone = reconcile_group(snapshot) if len(parts) <= 1 or snapshot.resource.is_paused else None
    if alone and not _may_span_pools(snapshot, alone):
        return alone
    basis, refused = basis_as_written(snapshot, parts, alone)
    if basis is None:
        basis = basis_from_last_good(snapshot, parts)
    if alone and not (basis and _beats(basis, alone)):
        since = basis and basis.allocation and basis.allocation.cheaper_since
        return _waiting_to_return(snapshot, since) if since else alone
    if basis is None:
        blocked = Outcome(refused) if refused else reconcile_group(parts[0])
        return merging.left_as_it_is(snapshot, blocked)
    if alone and not basis.is_as_written and not refused:
        refused = alone.state if alone.is_held else None
    return over_pools(snapshot, basis, refused)


def _may_span_pools(snapshot: Snapshot, alone: Outcome) -> bool:
    """Quick, as most plans have room in the cheapest pool."""
    resource, view = snapshot.resource, snapshot.view
    if (
        resource.is_paused
        or len(view.pools) < 2
        or snapshot.blip_until
        or snapshot.volumes.single_node_claims
    ):
        return False
    if alone.plan_in_force and alone.plan_in_force.missing_replicas:
        return True
    if not (decision := alone.decision) or not (chosen := decision.chosen) or not chosen.wanted_replicas:
        return False
    newest = snapshot.newest_record
    if chosen.lacks_room or (newest and not decision.kept and not wants_replan(snapshot)):
        return True
    if chosen.pool.spec.spot and chosen.room.present < chosen.wanted_replicas and newest:
        return True
    if decision.request.objective != "cost":
        return False
    sound = [each for each in decision.candidates if not each.sizing.verdict]
    reserved = {each.pool.name: each.pool for each in sound if each.pool.reserved_gpus and chosen.cost > 0.01}
    if any(any(prepaid(view.ledger, pool, snapshot.owner)) for pool in reserved.values()):
        return True
    is_sticky = newest is not None and not newest.is_overflow and not wants_replan(snapshot)
    return not is_sticky and any(
        each.room.replicas for each in sound if each.list_cost * COST_TIE < chosen.cost
    )


def _beats(basis: Basis, alone: Outcome) -> bool:
    """Whether a plan that has one group so far should have another."""
    if (allocation := basis.allocation) is None:
        return False
    if allocation.is_return:
        return True
    split, chosen = allocation.split, alone.decision and alone.decision.chosen
    is_elsewhere = all(
        each.candidate.pool.name != group.pool for each in split.parts for group in basis.groups
    )
    if len(split.parts) < 2 and not (
        is_elsewhere and alone.decision and alone.decision.kept and basis.groups
    ):
        return False
    if not (chosen and basis.is_as_written):
        return True
    one = Split((Part(Offer(chosen, chosen.room), chosen.room.replicas),))
    if split.merit[0] != one.merit[0]:
        return split.merit[0] > one.merit[0]
    is_running = any(each.offer.running for each in split.parts)
    return (
        is_running or alone.is_held or (split.merit >= one.merit and split.cost * _WORTH_SPLITTING < one.cost)
    )


def _waiting_to_return(snapshot: Snapshot, since: float) -> Outcome:
    outcome = reconcile_group(replace(snapshot, cheaper_since=since))
    due = since + snapshot.policy.node_wait_seconds
    return replace(outcome, wake_at=min(due, outcome.wake_at or due), wants_room=True)
