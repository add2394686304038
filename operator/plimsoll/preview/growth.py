"""The fleet at a multiple of its load: what runs out on the way there, and what to reserve for it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Literal, NamedTuple, get_args

from plimsoll.api.base import Output
from plimsoll.api.units import significant
from plimsoll.fleet.statement import Statement, by_pool
from plimsoll.manifests.inventory import Inventory
from plimsoll.preview.plans import Planned, Plans
from plimsoll.preview.reserving import Planner, Reservation, advice, cap_of, reservations
from plimsoll.preview.scaled_traffic import with_traffic_times
from plimsoll.rollout.policy import Policy

What = Literal["Reservation", "MaxReplicas", "GPUCeiling", "Room"]
_PRECISION = 1.03  # of a factor that is searched for


class Limit(Output):
    """Something that runs out."""

    what: What
    factor: float
    already: bool  # at the declared load, or at the factor asked for where that is less
    pools: list[str]
    deployments: list[str]
    reasons: list[str]  # for Room: those of the deployments' problems


class Raise(Output):
    """An edit of a deployment's `scaling`."""

    namespace: str
    name: str
    max_replicas: int


class Growth(Output):
    """As `plimsoll plan -o json` prints it."""

    factor: float
    runs_out: list[Limit]  # the first first
    reserve: list[Reservation]
    raise_max_replicas: list[Raise]
    still_short: list[str]  # deployments that those edits do not help
    bill_after: Statement  # with those edits


class _Shortage(NamedTuple):
    what: What
    subject: str  # a pool for a reservation, and otherwise a deployment


def grow(inventory: Inventory, plan: Planner, policy: Policy, factor: float) -> tuple[Plans, Growth]:
    """Every figure comes from planning the whole fleet again, so the advice has been tried."""

    @cache
    def at(times: float) -> Plans:
        return plan(with_traffic_times(inventory, times))

    plans, start = at(factor), min(1.0, factor)

    @cache
    def short_at(times: float) -> frozenset[_Shortage]:
        return frozenset((*_short_deployments(at(times), policy), *_full_reservations(at(start), at(times))))

    limits = []
    for what in get_args(What):
        already = {each for each in short_at(start) if each.what == what}

        def new_at(times: float, what: What = what) -> set[_Shortage]:
            return {each for each in short_at(times) - short_at(start) if each.what == what}

        if already:
            limits.append(_limit(what, already, at(start), start, is_already=True))
        if new_at(factor):
            first = _first_factor(new_at, start, factor)
            limits.append(_limit(what, new_at(first), at(first), first, is_already=False))
    limits.sort(key=lambda each: (not each.already, each.factor))
    edits, after = advice(with_traffic_times(inventory, factor), plan, policy, plans)
    scaled = (
        f"The declared traffic of the deployments in the files is multiplied by {factor:g}, and so is any "
        "spec.replicas that they state, rounded up."
    )
    return replace(plans, assumptions=[*plans.assumptions, scaled]), Growth(
        factor=factor,
        runs_out=limits,
        reserve=list(reservations(inventory, plans, edits)),
        raise_max_replicas=[
            Raise(namespace=key[0], name=key[1], max_replicas=count) for key, count in edits.replicas.items()
        ],
        still_short=sorted({each.subject for each in _short_deployments(after, policy)}),
        bill_after=by_pool(after.costs.bill),
    )


def _first_factor(is_short: Callable[[float], object], low: float, high: float) -> float:
    while high > low * _PRECISION:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_short(middle) else (middle, high)
    return high


def _name(planned: Planned) -> str:
    return "/".join(planned.resource.key)


def _short_deployments(plans: Plans, policy: Policy) -> Iterator[_Shortage]:
    for each in plans.deployments:
        if not each.is_placed:
            yield _Shortage("Room", _name(each))
        if cap := cap_of(each, policy):
            yield _Shortage(cap, _name(each))


def _full_reservations(first: Plans, now: Plans) -> Iterator[_Shortage]:
    """Those that are overdrawn, or whose deployments now pay for other pools or go without."""
    reserved = {pool.name: pool.spec.reserved_nodes for pool in now.costs.pools if pool.spec.reserved_nodes}
    unplaced = {each.resource.key for each in now.deployments if not each.is_placed}
    full = {name for name, nodes in reserved.items() if now.costs.nodes[name].needed > nodes}
    for key, held in now.costs.bill.holdings.items():
        if key in unplaced or held.keys() - reserved.keys():
            full |= reserved.keys() & {*held, *first.costs.bill.holdings.get(key, ())}
    for each in now.deployments:  # one that found them taken has never held any
        if (plan := each.outcome.plan) and plan.pool not in reserved and each.outcome.decision:
            sound = [one for one in each.outcome.decision.candidates if not one.sizing.verdict]
            with_room = {one.pool.name for one in sound if not one.lacks_room}
            full |= reserved.keys() & {one.pool.name for one in sound} - with_room
    return (_Shortage("Reservation", name) for name in full)


def _limit(what: What, found: set[_Shortage], plans: Plans, factor: float, *, is_already: bool) -> Limit:
    subjects = sorted(each.subject for each in found)
    short = [each.outcome for each in plans.deployments if what == "Room" and _name(each) in subjects]
    pools = {group.pool for each in short if each.plan for group in each.plan.groups}
    pools |= {one.pool for each in short for one in each.alternatives or () if one.verdict == "NoRoom"}
    return Limit(
        what=what,
        factor=factor if is_already else significant(factor, 3),
        already=is_already,
        pools=subjects if what == "Reservation" else sorted(pools),
        deployments=[] if what == "Reservation" else subjects,
        reasons=sorted({each.state.notice.reason for each in short}),
    )
