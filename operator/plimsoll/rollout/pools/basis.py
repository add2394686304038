"""A resource's groups, the spec that their counts follow, and the counts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from plimsoll.errors import PlimsollError
from plimsoll.messages.refusal import refusal
from plimsoll.planning.choice import Decision
from plimsoll.planning.request import Allotted
from plimsoll.rollout import progress
from plimsoll.rollout.choice import sticky
from plimsoll.rollout.choice.last_good import last_good
from plimsoll.rollout.choice.setbacks import Setbacks
from plimsoll.rollout.choice.target import Target, choose_target, is_edited, wants_replan
from plimsoll.rollout.group import UNTOUCHED
from plimsoll.rollout.outcome import Outcome, State, stalled
from plimsoll.rollout.pools.allocation import Allocation, Group, allocate
from plimsoll.rollout.scaling.replicas import counted_in, gpu_ceiling
from plimsoll.rollout.snapshot import Siblings, Snapshot
from plimsoll.rollout.steps import withdrawal
from plimsoll.rollout.steps.step import next_step
from plimsoll.rollout.tenancy import check_permitted
from plimsoll.workload.request import ModelInput


@dataclass(frozen=True, slots=True)
class Basis:
    """The spec that the counts follow: as it is written, or the last good one."""

    snapshot: Snapshot  # under that spec
    decision: Decision
    groups: Sequence[Group]
    setbacks: Setbacks
    allocation: Allocation | None
    is_as_written: bool


def by_group(snapshot: Snapshot) -> list[Snapshot]:
    """The largest first. Pods whose workload has gone are about to stop, and all groups may count on that."""
    numbers = {each.group for each in snapshot.workloads}
    if len(numbers) <= 1:
        return [snapshot] * len(numbers)
    parts = [only_group(snapshot, number) for number in sorted(numbers)]
    return sorted(parts, key=lambda part: -max(each.replicas for each in part.workloads))


def only_group(snapshot: Snapshot, group: int) -> Snapshot:
    others = {each.workload_id for each in snapshot.workloads if each.group != group}
    return replace(
        snapshot,
        workloads=[each for each in snapshot.workloads if each.group == group],
        pods=[pod for pod in snapshot.pods if pod.workload_id not in others],
        crashes=[pod for pod in snapshot.crashes if pod.workload_id not in others],
        placeholders={name: its for name, its in snapshot.placeholders.items() if its == group},
    )


def basis_as_written(
    snapshot: Snapshot, parts: Sequence[Snapshot], alone: Outcome | None
) -> tuple[Basis | None, State | None]:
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


def _why_not(basis: Basis) -> State | None:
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
    if is_changed and is_forbidden and placed < min(wanted, serving) and replicas_wanted(basis):
        return progress.too_little_room(placed, wanted)
    return None


def _ids(group: Group) -> set[str]:
    return {pod.workload_id for pod in group.snapshot.pods if pod.is_in_service}


def replicas_wanted(basis: Basis) -> int:
    return basis.decision.request.replicas.to_run(1, 1)


def basis_from_last_good(snapshot: Snapshot, parts: Sequence[Snapshot]) -> Basis | None:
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
) -> Basis:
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
    return Basis(snapshot, lead.decision, groups, setbacks, allocation, is_as_written)


def _group(whole: Snapshot, part: Snapshot, under: Snapshot) -> tuple[Group, Setbacks]:
    """Asks what the group would do if it could not leave its pool."""
    pools = [sticky.running_pool(part, *pair).name for pair in under.planned]
    pools_held = frozenset(sticky.running_pool(part, *pair).name for pair in part.planned)
    group = Group(part, pools_held, pools[-1] if pools else "")
    is_empty = not any(pod.node in part.view.ledger.nodes for pod in part.pods if not pod.terminating)
    if not pools or wants_replan(under):
        return replace(group, is_free=True), Setbacks()
    count = max(1, group.replicas)
    asked = replace(under, siblings=siblings_of(whole, part.group, Allotted(count, count, count)))
    target = _target(asked, keep=False)
    if (shape := target.decision.chosen) is None:
        return replace(group, is_free=is_empty), target.setbacks
    is_held = next_step(asked, shape).hold is not None
    return replace(group, pool=shape.pool.name, shape=shape, is_held=is_held), target.setbacks


def siblings_of(whole: Snapshot, group: int, allotted: Allotted) -> Siblings:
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
