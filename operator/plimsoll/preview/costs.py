"""What plans cost beyond their own GPUs: the bill, and the idle GPUs that a cost limit counts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from plimsoll.api.resource import Key
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.needs import is_gpu_resource
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.supply import idle_cost_per_hour, nodes_for, unseated_gpus
from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.bill import Bill, Holdings, bill_of, held_by
from plimsoll.preview.plans import Costs, PoolNodes, growth_to_come
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot


def costs_of(
    view: ClusterView,
    snapshots: Sequence[Snapshot],
    outcomes: Mapping[Key, Outcome],
    stated_pools: Collection[str],
    *,
    at_rest: tuple[ClusterView, Holdings] | None = None,
) -> Costs:
    """Of these outcomes on `view`, which lacks the nodes that they add.

    `at_rest` is the live cluster once they are carried out, with what every resource holds there.
    """
    billed, holdings = at_rest or (view, {})
    holdings = dict(holdings)
    for each in snapshots:
        plan = outcomes[each.resource.key].plan_in_force
        stored = each.resource.status.get("plan") if each.workloads else None
        holdings[each.resource.key] = held_by(plan.to_object() if plan else stored)
    growths = {
        each.resource.key: growth_to_come(each.resource, outcomes[each.resource.key]) for each in snapshots
    }
    reserved = {pool.name for pool in view.pools if pool.spec.reserved_nodes and pool.name in stated_pools}

    def booked(on: ClusterView, growth: Mapping[Key, float]) -> ClusterView:
        ledger = on.ledger.fork()
        for each in snapshots:
            claims, times = outcomes[each.resource.key].claims or {}, growth.get(each.resource.key, 1.0)
            ledger.book(
                each.owner, {key: replace(one, count=round(one.count * times)) for key, one in claims.items()}
            )
        return replace(on, ledger=ledger)

    def at(growth: Mapping[Key, float]) -> tuple[Bill, float, float]:
        grown = {
            key: {pool: cost * growth.get(key, 1.0) for pool, cost in held.items()}
            for key, held in holdings.items()
        }
        adding = booked(view, growth)
        bill = bill_of(booked(billed, growth) if at_rest else adding, grown)
        on_new_nodes = {pool.name: idle_cost_per_hour(adding.ledger, pool) for pool in view.pools}
        whole = {
            name: bill.pools[name].idle_per_hour + bill.pools[name].unavailable_per_hour for name in reserved
        }
        return bill, sum(on_new_nodes.values()), sum((on_new_nodes | whole).values())

    bill, on_new_nodes, counted = at({})
    later = at(growths)[2] if any(each > 1 for each in growths.values()) else counted
    ledger = booked(billed, {}).ledger
    nodes = {pool.name: _nodes(view.ledger, ledger, pool) for pool in view.pools}
    return Costs(bill, view.pools, nodes, on_new_nodes, counted, later)


def _nodes(before: Ledger, after: Ledger, pool: Pool) -> PoolNodes:
    """A pool that has to grow needs all that it has, usable or not."""
    present, nodes = len(before.selected_nodes(pool.membership)), after.selected_nodes(pool.membership)
    wanted = nodes_for(after, pool, unseated_gpus(after, pool))
    if wanted or len(nodes) > present:
        return PoolNodes(present, len(nodes) + wanted)
    busy = sum(
        any(
            after.free(node, name, {}) < count
            for name, count in node.allocatable.items()
            if is_gpu_resource(name)
        )
        for node in nodes
    )
    return PoolNodes(present, busy)


def without_emptied_nodes(before: Ledger, after: ClusterView) -> ClusterView:
    """A node autoscaler takes away the nodes that a change leaves with no GPU pod."""
    ledger, emptied = after.ledger.fork(), _busy_nodes(before) - _busy_nodes(after.ledger)
    for pool in after.pools:
        for node in after.ledger.selected_nodes(pool.membership) if pool.spec.max_nodes else ():
            if node.name in emptied:
                ledger.set_node(node.name, None)
    return replace(after, ledger=ledger)


def _busy_nodes(ledger: Ledger) -> set[str | None]:
    return {pod.node for pod in ledger.pods() if any(map(is_gpu_resource, pod.resources))}
