"""The outcomes of a resource's groups, as one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from plimsoll.api.base import Object
from plimsoll.api.status import Advice
from plimsoll.cluster.holds import Way
from plimsoll.errors import PlimsollError
from plimsoll.messages import reasons
from plimsoll.messages.figures import counted
from plimsoll.messages.split import part_words, shortage_words, split_plan, split_reason
from plimsoll.planning.choice import Decision
from plimsoll.planning.split import Split
from plimsoll.rollout import progress
from plimsoll.rollout.choice.sticky import spec_hash
from plimsoll.rollout.endpoint.front import endpoint_objects
from plimsoll.rollout.outcome import Notice, Outcome, State, reconciling, stalled
from plimsoll.rollout.pools.allocation import Allocation, starved_of_quota
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload import objects
from plimsoll.workload.endpoint.access import check_endpoint
from plimsoll.workload.kinds import is_workload, read_workload

_CHANGING = ("RollingOut", "Moving", "Canary", "AwaitingPromotion")
_OF_THE_WHOLE = (
    "Planned",
    "Scaled",
    "PlanKept",
    "BetterPlan",
    "CheaperPlan",
    "FasterPlan",
    "FasterThanPlanned",
)


def left_as_it_is(snapshot: Snapshot, blocked: Outcome) -> Outcome:
    """No workload is touched."""
    outcome = Outcome(blocked.state, error=blocked.error, wake_at=blocked.wake_at, wants_room=True)
    with suppress(PlimsollError):
        check_endpoint(snapshot.resource.spec)
        return replace(outcome, objects=list(endpoint_objects(snapshot)))
    return outcome


def merged(
    snapshot: Snapshot,
    decision: Decision,
    allocation: Allocation,
    outcomes: Mapping[str, Outcome],
    blocked: Outcome | None,
) -> Outcome:
    """`outcomes` are by pool, and a group that has none goes. `blocked` says why the spec is not followed."""
    split, every = allocation.split, list(outcomes.values())
    if failed := next((each for each in every if each.kept is None or each.claims is None), None):
        return left_as_it_is(snapshot, blocked or failed)
    largest = max(split.parts, key=lambda each: each.replicas).candidate
    decision = replace(decision, chosen=largest, best=largest, kept=False, level=[largest], split=split)
    plan = split_plan(
        split, {pool: each.plan_in_force for pool, each in outcomes.items() if each.plan_in_force}
    )
    due = allocation.cheaper_since and allocation.cheaper_since + snapshot.policy.node_wait_seconds
    state = _state(snapshot, split, outcomes)
    return Outcome(
        progress.more_urgent(blocked.state, state) if blocked else state,
        plan=None if blocked else plan.without_outgoing(),
        plan_in_force=plan,
        is_held=bool(blocked and blocked.is_held) or any(each.is_held for each in every),
        declared_cost_per_hour=plan.without_outgoing().cost.per_hour / split.placed * split.planned,
        error=blocked.error if blocked else None,
        alternatives=reasons.alternatives(decision),
        advice=_advice(every),
        conditions={kind: notice for each in every for kind, notice in each.conditions.items()},
        objects=_objects(snapshot, split, every),
        kept={name: count for each in every for name, count in (each.kept or {}).items()},
        first_to_go=[name for each in every for name in each.first_to_go],
        nominations={pod: node for each in every for pod, node in each.nominations.items()},
        seed_replicas=next((each.seed_replicas for each in every if each.seed_replicas is not None), None),
        events=list(_events(snapshot, allocation, every)),
        warnings=[notice for each in every for notice in each.warnings],
        downtime=any(each.downtime for each in every),
        claims={key: claim for each in every for key, claim in (each.claims or {}).items()},
        out_of_stock={pool: until for each in every for pool, until in each.out_of_stock.items()},
        wants_room=True,
        wake_at=min(filter(None, (due, *(each.wake_at for each in every))), default=None),
        decision=None if blocked else decision,
    )


def _objects(snapshot: Snapshot, split: Split, outcomes: list[Outcome]) -> list[Object]:
    """The Service and the policies are the first group's, as it follows the newest spec that can be had."""
    shared = [each for each in outcomes[0].objects if not is_workload(each)]
    if split.wanted > 1:  # then no replica is a lone one
        budget = objects.disruption_budget(snapshot.resource, 0)
        same = (budget["kind"], budget["metadata"]["name"])
        shared = [budget if (each["kind"], each["metadata"]["name"]) == same else each for each in shared]
    return [*(each for outcome in outcomes for each in outcome.objects if is_workload(each)), *shared]


def _advice(outcomes: list[Outcome]) -> list[Advice]:
    every = (each for outcome in outcomes for each in outcome.advice if each.reason not in _OF_THE_WHOLE)
    return list({each.message: each for each in every}.values())


def _state(snapshot: Snapshot, split: Split, outcomes: Mapping[str, Outcome]) -> State:
    def in_pool(pool: str) -> State:
        kind, notice = outcomes[pool].state
        return State(kind, Notice(notice.reason, f"In pool {pool}: {notice.message}"))

    for pool in (name for name, each in outcomes.items() if each.state.kind == "Stalled"):
        return in_pool(pool)
    if snapshot.blip_until:
        is_well = all(each.state.kind == "Ready" for each in outcomes.values())
        if not is_well or split.placed < split.wanted:
            return progress.during_a_blip()
    starved = None if snapshot.resource.spec.rollout.allow_downtime else starved_of_quota(split, [snapshot])
    if starved and (quota := starved.offer.quota):
        return progress.no_spare_quota(quota)
    if (missing := split.wanted - split.placed) > 0:
        return stalled(
            "ReplicasMissing",
            f"{missing} of {counted(split.wanted, 'replica')} missing, as there is no room: "
            f"{shortage_words(split)}. They start automatically when there is room.",
        )
    planned, ready = (
        {each.candidate.pool.name for each in split.parts},
        sum(pod.serves for pod in snapshot.pods),
    )
    count = f"{min(ready, split.wanted)} of {counted(split.wanted, 'replica')} ready"
    unready = {pool: each for pool, each in outcomes.items() if each.state.kind != "Ready"}
    changing = [pool for pool, each in unready.items() if each.state.notice.reason in _CHANGING]
    for pool in (name for name in changing if name in planned):
        return in_pool(pool)
    if any(_is_behind(snapshot, outcomes[pool]) for pool in changing):
        return reconciling(
            "Moving", f"{count}; replicas of the earlier spec serve until their replacements do"
        )
    if ready < split.wanted:
        return next((in_pool(pool) for pool in unready if pool in planned), reconciling("Starting", count))
    is_repacking = bool(snapshot.view.ledger.displaced(snapshot.owner, Way.MOVING))
    if not unready.keys() & planned and ready > split.wanted and not is_repacking:
        return reconciling("Scaling", f"{counted(ready, 'replica')} running; scaling to {split.wanted}")
    return State("Ready", Notice("Serving", count))  # a return to a cheaper pool holds up no pipeline


def _is_behind(snapshot: Snapshot, outcome: Outcome) -> bool:
    record = read_workload(outcome.objects[0]).record
    return bool(record and snapshot.resource.is_valid and record.spec_hash != spec_hash(snapshot.resource))


def _events(snapshot: Snapshot, allocation: Allocation, outcomes: list[Outcome]) -> Iterator[Notice]:
    split = allocation.split
    yield from (each for outcome in outcomes for each in outcome.events if each.reason not in _OF_THE_WHOLE)
    if not snapshot.workloads:
        yield Notice("Planned", split_reason(split))
        return
    before = {each.name: each.replicas for each in snapshot.workloads}
    written = [read_workload(each) for outcome in outcomes for each in outcome.objects if is_workload(each)]
    written = [each for each in written if each.record]
    if allocation.is_return:
        cheaper = " and ".join(part_words(each) for each in split.parts if each.replicas > each.offer.running)
        yield Notice(
            "Returning",
            f"Cheaper GPUs have stayed free, so it is moving to {cheaper}. The new replicas start first.",
        )
    elif {each.group for each in written} - {each.group for each in snapshot.workloads}:
        yield Notice("Overflow", f"It now runs as {split_reason(split)}")
    elif changes := [
        f"from {before[each.name]} to {each.replicas} in pool {each.record.pool.name}"
        for each in written
        if each.record and before.get(each.name, each.replicas) != each.replicas
        if sum(one.group == each.group for one in snapshot.workloads) == 1
    ]:
        yield Notice("Scaled", f"Replicas go {' and '.join(changes)}.")
