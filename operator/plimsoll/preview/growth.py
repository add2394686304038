"""The fleet at a multiple of its load: what runs out on the way there, and what to reserve for it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Literal, NamedTuple, get_args

from plimsoll.api.base import Output
from plimsoll.api.resource import Key
from plimsoll.api.units import significant
from plimsoll.cluster.pools import Pool
from plimsoll.fleet.statement import Statement, by_pool
from plimsoll.manifests.inventory import Inventory
from plimsoll.preview.plans import Planned, Plans
from plimsoll.preview.scaled_traffic import with_fields, with_traffic_times
from plimsoll.rollout.snapshot import Policy

Planner = Callable[[Inventory], Plans]  # which keeps each resource's decision
What = Literal["Reservation", "MaxReplicas", "GPUCeiling", "Room"]
_PRECISION = 1.03  # of a factor that is searched for
_MOST_ROUNDS = 6
_AMPLE_NODES, _AMPLE_REPLICAS = 100_000, 10_000  # the most that a spec may state


class Limit(Output):
    """Something that runs out."""

    what: What
    factor: float
    already: bool  # at the declared load, or at the factor asked for where that is less
    pools: list[str]
    deployments: list[str]
    reasons: list[str]  # for Room: those of the deployments' problems


class Reservation(Output):
    """An edit of a GPUPool."""

    pool: str
    more_nodes: int
    reserved_nodes: int
    max_nodes: int | None = None  # where the pool could not have that many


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
    edits, after = _advice(with_traffic_times(inventory, factor), plan, policy, plans)
    scaled = (
        f"The declared traffic of the deployments in the files is multiplied by {factor:g}, and so is any "
        "spec.replicas that they state, rounded up."
    )
    return replace(plans, assumptions=[*plans.assumptions, scaled]), Growth(
        factor=factor,
        runs_out=limits,
        reserve=list(_reservations(inventory, plans, edits)),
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
        if cap := _cap(each, policy):
            yield _Shortage(cap, _name(each))


def _cap(planned: Planned, policy: Policy) -> What | None:
    """What holds its replicas below the load, or would in the operator."""
    spec, plan, decision = planned.resource.spec, planned.outcome.plan, planned.outcome.decision
    if not (plan and decision and decision.chosen) or decision.request.replicas.pinned:
        return None
    if decision.request.replicas.external is not None:
        return None
    split, wanted = decision.split, plan.replicas + plan.missing_replicas
    if spec.scaling.max_replicas is not None:
        return "MaxReplicas" if (split.weakest if split else decision.chosen).load_share < 1 else None
    gpus = wanted * (split.gpus / split.placed if split else decision.chosen.shape.whole_gpus)
    return "GPUCeiling" if wanted > 1 and gpus > policy.max_gpus else None


def _full_reservations(first: Plans, now: Plans) -> Iterator[_Shortage]:
    """Those that are overdrawn, or whose deployments now pay for other pools or go without."""
    reserved = {pool.name: pool.spec.reserved_nodes for pool in now.costs.pools if pool.spec.reserved_nodes}
    unplaced = {each.resource.key for each in now.deployments if not each.is_placed}
    full = {name for name, nodes in reserved.items() if now.costs.nodes[name].needed > nodes}
    for key, held in now.costs.bill.holdings.items():
        if key in unplaced or held.keys() - reserved.keys():
            full |= reserved.keys() & {*held, *first.costs.bill.holdings.get(key, ())}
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


class _Edits(NamedTuple):
    nodes: Mapping[str, int]  # to reserve, by pool
    replicas: Mapping[Key, int]  # for scaling.maxReplicas


def _advice(inventory: Inventory, plan: Planner, policy: Policy, plans: Plans) -> tuple[_Edits, Plans]:
    """A reservation draws replicas to its pool, so it is tried, and added to until nothing overflows."""
    edits, tried = _Edits({}, {}), plans
    for _ in range(_MOST_ROUNDS):
        needs, capped = tried, _capped(inventory, tried, policy)
        lifted = {**edits.replicas, **dict.fromkeys(capped, _AMPLE_REPLICAS)}
        if capped:
            needs = plan(_edited(inventory, plans, edits._replace(replicas=lifted)))
        if any(map(_lacks_room, needs.deployments)):
            needs = plan(_edited(inventory, plans, edits._replace(replicas=lifted), may_grow=True))
            capped |= _capped(inventory, needs, policy)
        counts = {
            each.resource.key: found.replicas + found.missing_replicas
            for each in needs.deployments
            if each.resource.key in capped and (found := each.outcome.plan)
        }
        more = _Edits({**edits.nodes, **_unreserved_nodes(needs)}, {**edits.replicas, **counts})
        if more == edits:
            break
        edits = more
        tried = plan(_edited(inventory, plans, edits))
    return edits, tried


def _lacks_room(planned: Planned) -> bool:
    return (
        not planned.is_placed
        and planned.outcome.wants_room
        and (
            planned.outcome.plan is not None
            or any(each.verdict == "NoRoom" for each in planned.outcome.alternatives or ())
        )
    )


def _capped(inventory: Inventory, plans: Plans, policy: Policy) -> set[Key]:
    return {
        each.resource.key for each in plans.deployments if _cap(each, policy)
    } & inventory.resources.keys()


def _unreserved_nodes(plans: Plans) -> dict[str, int]:
    """All the nodes in use, of each pool of ours whose reservation is short of them. Spot takes none."""
    ours = {name for held in plans.costs.bill.holdings.values() for name in held}
    return {
        pool.name: min(_AMPLE_NODES, needed)
        for pool in plans.costs.pools
        if pool.name in ours and not pool.spec.spot
        if (needed := plans.costs.nodes[pool.name].needed) > pool.spec.reserved_nodes
    }


def _reservations(inventory: Inventory, plans: Plans, edits: _Edits) -> Iterator[Reservation]:
    for pool in plans.costs.pools:
        if nodes := edits.nodes.get(pool.name):
            most = pool.spec.max_nodes or plans.costs.nodes[pool.name].present
            is_assumed = (
                pool.unlimited or inventory.pools.get(pool.name, pool).spec.max_nodes != pool.spec.max_nodes
            )
            yield Reservation(
                pool=pool.name,
                more_nodes=nodes - pool.spec.reserved_nodes,
                reserved_nodes=nodes,
                max_nodes=nodes if nodes > most and not is_assumed else None,
            )


def _edited(inventory: Inventory, plans: Plans, edits: _Edits, *, may_grow: bool = False) -> Inventory:
    """As a user would follow the advice. With `may_grow`, any node that could be reserved can be had."""
    pools = {pool.name: inventory.pools.get(pool.name, pool) for pool in plans.costs.pools}
    for each in _reservations(inventory, plans, edits):
        most = each.max_nodes or pools[each.pool].spec.max_nodes
        pools[each.pool] = _with(pools[each.pool], reserved_nodes=each.reserved_nodes, max_nodes=most)
    if may_grow:
        pools = {
            name: each if each.spec.spot else _with(each, max_nodes=_AMPLE_NODES)
            for name, each in pools.items()
        }
    resources = dict(inventory.resources)
    for key, count in edits.replicas.items():
        resource, manifest = resources[key]
        resources[key] = with_fields(resource, "scaling", {"maxReplicas": count}), manifest
    return replace(inventory, pools=pools, resources=resources)


def _with(pool: Pool, **fields: int | None) -> Pool:
    return replace(pool, spec=pool.spec.model_copy(update=fields), unlimited=False)
