"""Each group is reconciled by itself for its count, and they take a change of the spec in turn."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from plimsoll.errors import PlimsollError
from plimsoll.planning.request import Allotted
from plimsoll.rollout import progress
from plimsoll.rollout.choice.last_good import last_good
from plimsoll.rollout.choice.target import is_edited, wants_replan
from plimsoll.rollout.group import frozen, reconcile_group
from plimsoll.rollout.outcome import Outcome, State, reconciling
from plimsoll.rollout.pools import merging
from plimsoll.rollout.pools.allocation import Group, safe_counts
from plimsoll.rollout.pools.basis import Basis, only_group, replicas_wanted, siblings_of
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps import withdrawal
from plimsoll.workload.kinds import is_workload, read_workload
from plimsoll.workload.request import ModelInput

_AWAITING_ITS_TURN = reconciling("RollingOut", "waiting for another pool's replicas to be updated first")


def over_pools(snapshot: Snapshot, basis: Basis, refused: State | None) -> Outcome:
    """Reconciles each group for its count."""
    allocation, groups = basis.allocation, basis.groups
    if allocation is None:  # there is no room, or none is wanted: one group is left, to hold the plan
        return _back_to_one(snapshot, basis, refused)
    split = allocation.split
    allows_downtime = basis.snapshot.resource.spec.rollout.allow_downtime
    counts = safe_counts(allocation, groups, allows_downtime=allows_downtime)
    parts = {each.candidate.pool.name: each for each in split.parts}

    def allotted(part: Snapshot, group: int, pool: str, *, is_overflow: bool = False) -> Snapshot:
        layout = parts[pool].candidate.layout if pool in parts else None
        wanted = max(allocation.wanted_beside(pool), split.wanted_of_the_weakest)
        share = Allotted(counts[pool], split.placed, wanted, pool, layout, split.equivalent(pool))
        siblings = replace(
            siblings_of(snapshot, group, share),
            is_overflow=is_overflow,
            failures=basis.setbacks.failures,
            out_of_stock=basis.setbacks.out_of_stock,
        )
        return replace(part, siblings=siblings, cheaper_since=allocation.cheaper_since)

    staying = [each for each in groups if counts[each.pool]]
    turn = _whose_turn(snapshot, basis, [each for each in staying if each.pool in parts], refused)
    current = {each.pool for each in staying if basis.is_as_written and not _has_a_change(each)} & {*parts}
    outcomes, proven = {}, None
    # The first one's Service and helpers stand for all, so it is one that follows the spec as written.
    for group in sorted(staying, key=lambda each: (each is not turn, each.pool not in current)):
        part = allotted(group.snapshot, group.snapshot.group, group.pool)
        follows = group is turn or group.pool in current
        outcomes[group.pool] = reconcile_group(part) if follows else _as_it_was(part)
        proven = proven or _beside_a_canary(group.snapshot, outcomes[group.pool])
    numbers = (n for n in range(len(groups) + len(parts)) if all(n != each.snapshot.group for each in groups))
    for pool in (name for name in parts if name not in outcomes):
        number, is_first = next(numbers), allocation.is_return or (not groups and pool == next(iter(parts)))
        fresh = _with_the_running_image(only_group(basis.snapshot, number), snapshot)
        part = allotted(fresh, number, pool, is_overflow=not is_first)
        if proven is None:
            outcomes[pool] = reconcile_group(part)
        elif overflow := _as_proven(part, proven):
            outcomes[pool] = overflow
    blocked = Outcome(refused, is_held=True) if refused else None
    if not basis.is_as_written and not refused:
        blocked = outcomes[turn.pool] if turn else reconcile_group(groups[0].snapshot)
    return merging.merged(snapshot, basis.decision, allocation, outcomes, blocked)


def _beside_a_canary(part: Snapshot, outcome: Outcome) -> Snapshot | None:
    """The group under the spec of its old pods, if the outcome has a canary."""
    written = map(read_workload, filter(is_workload, outcome.objects))
    if not (canary := next((each for each in written if each.record and each.record.trial), None)):
        return None
    tried = [each for each in part.workloads if not (each.record and each.record.trial)]
    earlier = last_good(replace(part, workloads=tried), canary.workload_id)
    return next((each for each in earlier if each.resource.is_valid), None)


def _as_proven(fresh: Snapshot, proven: Snapshot) -> Outcome | None:
    """A new group, without the change that is on trial. None if only that change lets it have the pool."""
    assert fresh.siblings
    siblings = replace(fresh.siblings, allotted=fresh.siblings.allotted._replace(layout=None))
    fresh = replace(fresh, resource=proven.resource, model=proven.model, siblings=siblings)
    outcome = reconcile_group(_with_the_running_image(fresh, proven))
    return outcome if outcome.plan_in_force else None


def _back_to_one(snapshot: Snapshot, basis: Basis, refused: State | None) -> Outcome:
    lead = max(basis.groups, key=lambda each: (each.serving, each.shape is not None))
    if replicas_wanted(basis) and sum(each.serving for each in basis.groups) > lead.serving:
        return merging.left_as_it_is(
            snapshot, Outcome(refused or progress.too_little_room(0, replicas_wanted(basis)))
        )
    outcome = reconcile_group(lead.snapshot)
    return outcome if outcome.kept is not None else merging.left_as_it_is(snapshot, outcome)


def _has_a_change(group: Group) -> bool:
    part = group.snapshot
    return isinstance(part.model, ModelInput) and (is_edited(part, part.model) or wants_replan(part))


def _whose_turn(
    snapshot: Snapshot, basis: Basis, groups: Sequence[Group], refused: State | None
) -> Group | None:
    """The one group that follows the spec as written, while a change is under way or cannot be had."""
    if not basis.is_as_written:
        if refused or not groups:
            return None
        with suppress(PlimsollError):
            if isinstance(snapshot.model, ModelInput):
                return next(
                    (each for each in groups if withdrawal.standing_withdrawal(each.snapshot)), groups[0]
                )
        return groups[0]
    on_trial = [each for each in groups if any(record.trial for _, record in each.snapshot.planned)]
    busy = on_trial or [each for each in groups if _is_busy(each)]
    return next((each for each in busy or groups if _has_a_change(each)), None)


def _is_busy(group: Group) -> bool:
    """Whether a replica of it is on its way, so that no other group may give one up."""
    part = group.snapshot
    loading = any(
        (pod.node or pod.nominated_node) and not pod.is_in_service and not pod.terminating
        for pod in part.pods
    )
    return len(part.workloads) > 1 or loading


def _as_it_was(part: Snapshot) -> Outcome:
    """For its count, from its own last good spec and in its own shape."""
    assert part.siblings
    allotted = part.siblings.allotted._replace(pool=None, layout=None)
    return frozen(
        replace(part, siblings=replace(part.siblings, allotted=allotted)), Outcome(_AWAITING_ITS_TURN)
    )


def _with_the_running_image(fresh: Snapshot, whole: Snapshot) -> Snapshot:
    """Overflow must not bring in a new default image that nobody has asked for."""
    newest = whole.newest_record
    if not (newest and newest.image_is_default) or wants_replan(whole):
        return fresh
    return replace(fresh, policy=replace(fresh.policy, default_image=newest.image))
