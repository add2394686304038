"""The nodes to reserve, and the caps to raise, for a fleet to carry its load. Each try plans it again."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

from plimsoll.api.base import Output
from plimsoll.api.resource import Key
from plimsoll.cluster.pools import Pool
from plimsoll.manifests.inventory import Inventory
from plimsoll.preview.plans import Planned, Plans
from plimsoll.preview.scaled_traffic import with_fields
from plimsoll.rollout.policy import Policy

Planner = Callable[[Inventory], Plans]  # which keeps each resource's decision
_MOST_ROUNDS = 6
_AMPLE_NODES, _AMPLE_REPLICAS = 100_000, 10_000  # the most that a spec may state


class Reservation(Output):
    """An edit of a GPUPool."""

    pool: str
    more_nodes: int
    reserved_nodes: int
    max_nodes: int | None = None  # where the pool could not have that many


def cap_of(planned: Planned, policy: Policy) -> Literal["MaxReplicas", "GPUCeiling"] | None:
    """What holds its replicas below the load, or would in the operator."""
    spec, plan, decision = planned.resource.spec, planned.outcome.plan, planned.outcome.decision
    if not (plan and decision and decision.chosen) or decision.request.replicas.pinned:
        return None
    if decision.request.replicas.external is not None:
        return None
    split, wanted = decision.split, plan.replicas + plan.missing_replicas
    if spec.scaling.max_replicas is not None:
        return "MaxReplicas" if (split or decision.chosen).load_share < 1 else None
    gpus = wanted * (split.gpus / split.placed if split else decision.chosen.shape.whole_gpus)
    return "GPUCeiling" if wanted > 1 and gpus > policy.max_gpus else None


class Edits(NamedTuple):
    """Of the files."""

    nodes: Mapping[str, int]  # to reserve, by pool
    replicas: Mapping[Key, int]  # for scaling.maxReplicas


def advice(inventory: Inventory, plan: Planner, policy: Policy, plans: Plans) -> tuple[Edits, Plans]:
    """With the plans that follow it. Nodes beyond a pool's maxNodes are advised where they cost less."""

    def rank(found: tuple[Edits, Plans]) -> tuple[int, float]:
        after = found[1]
        short = sum(not each.is_placed or bool(cap_of(each, policy)) for each in after.deployments)
        return short, round(after.costs.bill.per_hour, 2)

    tries = [_added_to(inventory, plan, policy, plans, may_grow=False)]
    if tries[0][0].nodes:
        tries.append(_added_to(inventory, plan, policy, plans, may_grow=True))
    for edits, tried in list(tries):  # what came later may have drawn replicas away from a pool
        needed = {name: min(nodes, tried.costs.nodes[name].needed) for name, nodes in edits.nodes.items()}
        if needed != edits.nodes:
            reserved = {pool.name: pool.spec.reserved_nodes for pool in plans.costs.pools}
            fewer = edits._replace(nodes={name: n for name, n in needed.items() if n > reserved[name]})
            if not _unreserved_nodes(trimmed := plan(_edited(inventory, plans, fewer))):
                tries.append((fewer, trimmed))
    return min(tries, key=rank)


def _added_to(
    inventory: Inventory, plan: Planner, policy: Policy, plans: Plans, *, may_grow: bool
) -> tuple[Edits, Plans]:
    """A reservation draws replicas to its pool, so it is tried, and added to until nothing overflows."""
    edits, tried = Edits({}, {}), plans
    for _ in range(_MOST_ROUNDS):
        needs, capped = tried, _capped(inventory, tried, policy)
        lifted = {**edits.replicas, **dict.fromkeys(capped, _AMPLE_REPLICAS)}
        if capped:
            needs = plan(_edited(inventory, plans, edits._replace(replicas=lifted)))
        if (may_grow and not edits.nodes) or any(map(_lacks_room, needs.deployments)):
            needs = plan(_edited(inventory, plans, edits._replace(replicas=lifted), may_grow=True))
            capped |= _capped(inventory, needs, policy)
        counts = {
            each.resource.key: found.replicas + found.missing_replicas
            for each in needs.deployments
            if each.resource.key in capped and (found := each.outcome.plan)
        }
        more = Edits({**edits.nodes, **_unreserved_nodes(needs)}, {**edits.replicas, **counts})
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
        each.resource.key for each in plans.deployments if cap_of(each, policy)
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


def reservations(inventory: Inventory, plans: Plans, edits: Edits) -> Iterator[Reservation]:
    """As edits of the GPUPools."""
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


def _edited(inventory: Inventory, plans: Plans, edits: Edits, *, may_grow: bool = False) -> Inventory:
    """As a user would follow the advice. With `may_grow`, any node that could be reserved can be had."""
    pools = {pool.name: inventory.pools.get(pool.name, pool) for pool in plans.costs.pools}
    for each in reservations(inventory, plans, edits):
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
