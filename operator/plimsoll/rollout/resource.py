"""One resource, from a snapshot to the objects that should exist. Only `fleet.plan_fleet` calls this.

A plan in one pool is one group. Over several, each group is reconciled by itself for the count allotted to
it, and they take a change of the spec in turn.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from plimsoll.cluster.reserved import prepaid
from plimsoll.errors import PlimsollError
from plimsoll.messages.refusal import refusal
from plimsoll.planning.choice import COST_TIE, Decision
from plimsoll.planning.request import Allotted
from plimsoll.planning.split import Offer, Part, Split
from plimsoll.rollout import progress
from plimsoll.rollout.adapters import with_adapter_list
from plimsoll.rollout.choice import sticky
from plimsoll.rollout.choice.last_good import last_good
from plimsoll.rollout.choice.setbacks import Setbacks
from plimsoll.rollout.choice.target import Target, choose_target, is_edited, wants_replan
from plimsoll.rollout.group import UNTOUCHED, frozen, reconcile_group
from plimsoll.rollout.name_clash import without_clashes
from plimsoll.rollout.outcome import Outcome, State, reconciling, stalled
from plimsoll.rollout.pools import merging
from plimsoll.rollout.pools.allocation import Allocation, Group, allocate, safe_counts
from plimsoll.rollout.scaling.replicas import counted_in, gpu_ceiling
from plimsoll.rollout.snapshot import Siblings, Snapshot
from plimsoll.rollout.steps import withdrawal
from plimsoll.rollout.steps.step import next_step
from plimsoll.rollout.tenancy import check_permitted
from plimsoll.workload.kinds import is_workload, read_workload
from plimsoll.workload.request import ModelInput

_WORTH_SPLITTING = 1.01
_AWAITING_ITS_TURN = reconciling("RollingOut", "waiting for another pool's replicas to be updated first")


@dataclass(frozen=True, slots=True)
class _Basis:
    """The spec that the counts follow: as it is written, or the last good one."""

    snapshot: Snapshot  # under that spec
    decision: Decision
    groups: Sequence[Group]
    setbacks: Setbacks
    allocation: Allocation | None
    is_as_written: bool


def reconcile(snapshot: Snapshot) -> Outcome:
    """A change that cannot be had is frozen, and all else goes on."""
    return with_adapter_list(snapshot, without_clashes(snapshot, _in_groups(snapshot)))


def _in_groups(snapshot: Snapshot) -> Outcome:
    parts = _by_group(snapshot)
    alone = reconcile_group(snapshot) if len(parts) <= 1 or snapshot.resource.is_paused else None
    if alone and not _may_span_pools(snapshot, alone):
        return alone
    basis, refused = _as_written(snapshot, parts, alone)
    if basis is None:
        basis = _from_last_good(snapshot, parts)
    if alone and not (basis and _beats(basis, alone)):
        since = basis and basis.allocation and basis.allocation.cheaper_since
        return _waiting_to_return(snapshot, since) if since else alone
    if basis is None:
        blocked = Outcome(refused) if refused else reconcile_group(parts[0])
        return merging.left_as_it_is(snapshot, blocked)
    if alone and not basis.is_as_written and not refused:
        refused = alone.state if alone.is_held else None
    return _over_pools(snapshot, basis, refused)


def _by_group(snapshot: Snapshot) -> list[Snapshot]:
    """The largest first. Pods whose workload has gone are about to stop, and all groups may count on that."""
    numbers = {each.group for each in snapshot.workloads}
    if len(numbers) <= 1:
        return [snapshot] * len(numbers)
    parts = [_only(snapshot, number) for number in sorted(numbers)]
    return sorted(parts, key=lambda part: -max(each.replicas for each in part.workloads))


def _only(snapshot: Snapshot, group: int) -> Snapshot:
    others = {each.workload_id for each in snapshot.workloads if each.group != group}
    return replace(
        snapshot,
        workloads=[each for each in snapshot.workloads if each.group == group],
        pods=[pod for pod in snapshot.pods if pod.workload_id not in others],
        crashes=[pod for pod in snapshot.crashes if pod.workload_id not in others],
        placeholders={name: its for name, its in snapshot.placeholders.items() if its == group},
    )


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


def _beats(basis: _Basis, alone: Outcome) -> bool:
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


def _as_written(
    snapshot: Snapshot, parts: Sequence[Snapshot], alone: Outcome | None
) -> tuple[_Basis | None, State | None]:
    """Or else None, with the reason unless a group will give it."""
    model = snapshot.model
    if not isinstance(model, ModelInput) or (alone and alone.error):
        return None, None
    try:
        check_permitted(snapshot)
        if any(
            withdrawal.standing_withdrawal(each) or (each.blip_until and is_edited(each, model))
            for each in parts
        ):
            return None, None
        basis = _basis(snapshot, parts, parts, is_as_written=True)
    except PlimsollError as error:
        return None, stalled(error.reason, f"{error}.{UNTOUCHED}")
    refused = _why_not(basis)
    return (None, refused) if refused else (basis, None)


def _why_not(basis: _Basis) -> State | None:
    snapshot, allocation = basis.snapshot, basis.allocation
    if not (basis.decision.chosen or any(each.shape for each in basis.groups)):
        if allocation is None:
            refused = refusal(basis.decision)
            return stalled(refused.reason, f"{refused.message}{UNTOUCHED}")
    elif snapshot.policy.holds_at_max_gpus and (chosen := basis.decision.chosen):
        replicas = chosen.sufficient_replicas
        gpus = replicas * chosen.shape.whole_gpus
        is_short = allocation is None or allocation.split.placed < allocation.split.wanted
        if is_short and replicas > 1 and gpus > gpu_ceiling(snapshot) + 1e-9:
            words = progress.ceiling_words(snapshot, replicas, gpus)
            return stalled("GPUCeiling", f"{words}.{UNTOUCHED}")
    serving = sum(each.serving for each in basis.groups)
    placed, wanted = (allocation.split.placed, allocation.split.wanted) if allocation else (0, serving)
    is_changed = any(
        each.shape is None or (each.is_free and each.serving) or each.shape.workload_id not in _ids(each)
        for each in basis.groups
    )
    is_forbidden = not placed or not snapshot.resource.spec.rollout.allow_downtime
    if is_changed and is_forbidden and placed < min(wanted, serving) and _wanted(basis):
        return progress.too_little_room(placed, wanted)
    return None


def _ids(group: Group) -> set[str]:
    return {pod.workload_id for pod in group.snapshot.pods if pod.is_in_service}


def _wanted(basis: _Basis) -> int:
    return basis.decision.request.replicas.to_run(1, 1)


def _from_last_good(snapshot: Snapshot, parts: Sequence[Snapshot]) -> _Basis | None:
    pairs = [(each, _last_good(each)) for each in parts]
    serving = [found for each, found in pairs if each.in_service(*each.workloads)]
    good = {sticky.spec_hash(found.resource) for found in serving if found}
    # A group that came with the failed change has nothing to go back to, and goes with it.
    kept = [
        (each, found)
        for each, found in pairs
        if found and (not good or sticky.spec_hash(found.resource) in good)
    ]
    if not kept or None in serving:
        return None
    parts, earlier = [each for each, _ in kept], [found for _, found in kept]
    lead = earlier[_lead(snapshot, parts)]
    whole = replace(snapshot, resource=lead.resource, model=lead.model)
    with suppress(PlimsollError):
        return _basis(whole, parts, earlier, is_as_written=False)
    return None


def _last_good(part: Snapshot) -> Snapshot | None:
    failed = None
    with suppress(PlimsollError):
        failed = isinstance(part.model, ModelInput) and withdrawal.standing_withdrawal(part)
    for earlier in last_good(part, failed.workload_id if failed else None):
        with suppress(PlimsollError):
            check_permitted(earlier)
            if _target(earlier, keep=True).decision.chosen:
                return earlier
    return None


def _target(snapshot: Snapshot, *, keep: bool) -> Target:
    assert isinstance(snapshot.model, ModelInput)
    return choose_target(snapshot, snapshot.model, keep=keep)


def _lead(snapshot: Snapshot, parts: Sequence[Snapshot]) -> int:
    """Which of them the observed load is counted in."""
    group = counted_in(snapshot.workloads).group
    return next((index for index, each in enumerate(parts) if each.group == group), 0)


def _basis(
    snapshot: Snapshot, parts: Sequence[Snapshot], specified: Sequence[Snapshot], *, is_as_written: bool
) -> _Basis:
    """`specified` are `parts` under the spec that each is to follow."""
    lead = _target(specified[_lead(snapshot, parts)] if parts else snapshot, keep=True)
    groups, failures, out_of_stock = [], list(lead.setbacks.failures), dict(lead.setbacks.out_of_stock)
    for part, under in zip(parts, specified, strict=True):
        group, setbacks = _group(snapshot, part, under)
        groups.append(group)
        failures += [each for each in setbacks.failures if each not in failures]
        out_of_stock |= setbacks.out_of_stock
    if is_as_written and wants_replan(snapshot) and all(map(wants_replan, parts)):
        failures, out_of_stock = [], {}
    view = replace(snapshot.view, out_of_stock={*snapshot.view.out_of_stock, *out_of_stock})
    most_gpus = gpu_ceiling(snapshot) if snapshot.policy.holds_at_max_gpus else float("inf")
    allocation = allocate(snapshot, lead.decision, view, groups, most_gpus)
    setbacks = Setbacks(tuple(failures), out_of_stock)
    return _Basis(snapshot, lead.decision, groups, setbacks, allocation, is_as_written)


def _group(whole: Snapshot, part: Snapshot, under: Snapshot) -> tuple[Group, Setbacks]:
    """Asks what the group would do if it could not leave its pool."""
    pools = [sticky.running_pool(part, *pair).name for pair in under.planned]
    pools_held = frozenset(sticky.running_pool(part, *pair).name for pair in part.planned)
    group = Group(part, pools_held, pools[-1] if pools else "")
    is_empty = not any(pod.node in part.view.ledger.nodes for pod in part.pods if not pod.terminating)
    if not pools or wants_replan(under):
        return replace(group, is_free=True), Setbacks()
    count = max(1, group.replicas)
    asked = replace(under, siblings=_siblings(whole, part.group, Allotted(count, count, count)))
    target = _target(asked, keep=False)
    if (shape := target.decision.chosen) is None:
        return replace(group, is_free=is_empty), target.setbacks
    is_held = next_step(asked, shape).hold is not None
    return replace(group, pool=shape.pool.name, shape=shape, is_held=is_held), target.setbacks


def _siblings(whole: Snapshot, group: int, allotted: Allotted) -> Siblings:
    others = [each for each in whole.workloads if each.group != group and whole.in_service(each)]
    written = sticky.spec_hash(whole.resource) if whole.resource.is_valid else None
    return Siblings(
        group,
        allotted,
        serving=len(whole.in_service(*others)),
        serve_this_spec=any(
            each.record and each.record.spec_hash == written and not each.record.trial for each in others
        ),
        last_sequence=max((each.sequence for each in whole.workloads), default=0),
    )


def _over_pools(snapshot: Snapshot, basis: _Basis, refused: State | None) -> Outcome:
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
            _siblings(snapshot, group, share),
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
        fresh = _with_the_running_image(_only(basis.snapshot, number), snapshot)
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


def _back_to_one(snapshot: Snapshot, basis: _Basis, refused: State | None) -> Outcome:
    lead = max(basis.groups, key=lambda each: (each.serving, each.shape is not None))
    if _wanted(basis) and sum(each.serving for each in basis.groups) > lead.serving:
        return merging.left_as_it_is(
            snapshot, Outcome(refused or progress.too_little_room(0, _wanted(basis)))
        )
    outcome = reconcile_group(lead.snapshot)
    return outcome if outcome.kept is not None else merging.left_as_it_is(snapshot, outcome)


def _has_a_change(group: Group) -> bool:
    part = group.snapshot
    return isinstance(part.model, ModelInput) and (is_edited(part, part.model) or wants_replan(part))


def _whose_turn(
    snapshot: Snapshot, basis: _Basis, groups: Sequence[Group], refused: State | None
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
