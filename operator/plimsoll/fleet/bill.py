"""What the provider charges for each pool, and who holds it.

A pool costs whole nodes: the greater of those reserved and those that exist or are being added. Its holders
share the reservation in proportion to what they hold, so the order in which they came changes nothing.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.names import MIG_RESOURCE_PREFIX
from plimsoll.api.pool_status import PoolBill
from plimsoll.api.resource import Key, Resource
from plimsoll.cluster.needs import is_gpu_resource
from plimsoll.cluster.nodes import Node, Owner
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.slices import PROFILE_FIELD
from plimsoll.cluster.supply import nodes_for, unseated_gpus
from plimsoll.cluster.view import ClusterView
from plimsoll.sizing.hardware.gpus import mig_slices
from plimsoll.workload.names import owner_for

Holder = Literal["Deployment", "OtherPods", "UnavailableNodes", "Idle"]
Holdings = Mapping[Key, Mapping[str, float]]  # the price of an hour of each resource's GPUs, by pool
_COMPUTE_PARTS = 7  # of a GPU that is cut into slices
_NOISE = 1e-3  # plans round their prices


class HolderCost(NamedTuple):
    """An hour of what one holder has in one pool."""

    pool: str
    holder: Holder
    key: Key | None  # a deployment's
    used: float  # of the reservation
    idle_reserved: float
    overflow: float


@dataclass(frozen=True, slots=True)
class Bill:
    """The charges add up to the pools' totals."""

    pools: Mapping[str, PoolBill] = field(default_factory=dict)
    holdings: Holdings = field(default_factory=dict)

    @property
    def per_hour(self) -> float:
        """Of every pool."""
        return sum(each.per_hour for each in self.pools.values())

    def charges(self) -> Iterator[HolderCost]:
        """What `holdings` does not account for goes to other pods: a status may lag, or be out of sight."""
        by_pool = _by_pool(self.holdings)
        for name, pool in self.pools.items():
            held = by_pool.get(name, {})
            asked = sum(held.values())
            ours = min(asked, pool.deployments_per_hour)
            busy = pool.deployments_per_hour + pool.other_pods_per_hour
            unheld = pool.unavailable_per_hour + pool.idle_per_hour
            parts: list[tuple[Holder, Key | None, float]] = [
                ("Deployment", key, cost * ours / asked) for key, cost in held.items() if cost
            ]
            parts.append(("OtherPods", None, busy - ours))
            for holder, key, cost in parts:
                if cost > _NOISE:
                    used = cost * min(1.0, pool.used_per_hour / busy)
                    yield HolderCost(name, holder, key, used, 0.0, cost - used)
            idle: dict[Holder, float] = {
                "UnavailableNodes": pool.unavailable_per_hour,
                "Idle": pool.idle_per_hour,
            }
            for holder, cost in idle.items():
                if cost > _NOISE:
                    reserved = cost * min(1.0, pool.idle_reserved_per_hour / unheld)
                    yield HolderCost(name, holder, None, 0.0, reserved, cost - reserved)


def held_by(plan: Object | None) -> dict[str, float]:
    """By pool, from a plan as status has it. Outgoing groups count: they run until they go."""
    held: dict[str, float] = defaultdict(float)
    if plan and not plan.get("groups"):  # written before there were groups
        return {plan["pool"]: plan["cost"]["perHour"]}
    for group in plan["groups"] if plan else ():
        held[group["pool"]] += group["costPerHour"]
    return dict(held)


def holdings_of(resources: Iterable[Resource]) -> dict[Key, dict[str, float]]:
    """By the plans in their status."""
    return {each.key: held_by(each.status.get("plan")) for each in resources}


def bill_of(view: ClusterView, holdings: Holdings) -> Bill:
    """The ledger must have the plans booked, so that it knows of the nodes that they add."""
    members = _members(view)
    pool_of = {node.name: pool for pool in view.pools for node in members[pool.name]}
    on_node: dict[str, float] = defaultdict(float)
    by_owner: dict[tuple[Owner | None, str], float] = defaultdict(float)
    sizes = {pool.name: _gpus_per_node(pool, members[pool.name]) for pool in view.pools}
    for pod in view.ledger.pods():
        if pod.node and (pool := pool_of.get(pod.node)):
            for resource, count in pod.resources.items():
                if is_gpu_resource(resource):
                    gpus = count * _share(pool, view.ledger.nodes[pod.node], resource, sizes[pool.name])
                    on_node[pod.node] += gpus
                    by_owner[pod.owner, pool.name] += gpus * pool.price_per_gpu_hour
    planned = {owner_for(key): held for key, held in holdings.items()}
    unplanned: dict[str, float] = defaultdict(float)
    elsewhere: dict[Owner | None, float] = defaultdict(float)
    for (owner, name), cost in by_owner.items():
        beyond = max(0.0, cost - (planned.get(owner, {}).get(name, 0.0) if owner else 0.0))
        unplanned[name] += beyond
        elsewhere[owner] += beyond
    asked = _by_pool(holdings)
    pools = {
        pool.name: _pool_bill(
            view,
            pool,
            members[pool.name],
            on_node,
            sum(asked.get(pool.name, {}).values()),
            unplanned[pool.name],
        )
        for pool in view.pools
    }
    for name in sorted(asked.keys() - pools.keys()):  # its GPUPool is gone, and its pods still run
        unseen = (cost - elsewhere[owner_for(key)] for key, cost in asked[name].items())
        pools[name] = by_the_gpu(sum(max(0.0, each) for each in unseen))
    return Bill(pools, holdings)


def by_the_gpu(cost_per_hour: float) -> PoolBill:
    """For a pool of whose nodes nothing is known."""
    cost = round(cost_per_hour, 6)
    return PoolBill(per_hour=cost, overflow_per_hour=cost, deployments_per_hour=cost)


def _by_pool(holdings: Holdings) -> dict[str, dict[Key, float]]:
    found: dict[str, dict[Key, float]] = defaultdict(dict)
    for key, held in holdings.items():
        for pool, cost in held.items():
            found[pool][key] = cost
    return found


def _members(view: ClusterView) -> dict[str, list[Node]]:
    """A node that several pools select is paid for once, under a reservation if one covers it."""
    taken: set[str] = set()
    members = {}
    for pool in sorted(view.pools, key=lambda each: (not each.spec.reserved_nodes, each.name)):
        members[pool.name] = [
            node for node in view.ledger.selected_nodes(pool.membership) if node.name not in taken
        ]
        taken.update(node.name for node in members[pool.name])
    return members


def _pool_bill(
    view: ClusterView,
    pool: Pool,
    nodes: Sequence[Node],
    on_node: Mapping[str, float],
    planned_per_hour: float,
    others_per_hour: float,
) -> PoolBill:
    price, size, reserved_nodes = (
        pool.price_per_gpu_hour,
        _gpus_per_node(pool, nodes),
        pool.spec.reserved_nodes,
    )
    if pool.unlimited and not reserved_nodes:
        return by_the_gpu(planned_per_hour)
    # Nodes that share their labels need not share a size.
    gpus = {node.name: (pool.from_labels and _gpus_shown(pool, node)) or size for node in nodes}
    paid_nodes = max(reserved_nodes, len(nodes) + _nodes_to_come(view, pool, nodes))
    total = (sum(gpus.values()) + (paid_nodes - len(nodes)) * size) * price
    reserved = reserved_nodes * size * price
    others = min(total, others_per_hour)
    ours = min(total - others, planned_per_hour)
    stranded = sum(max(0.0, gpus[node.name] - on_node.get(node.name, 0.0)) for node in nodes if node.problem)
    unavailable = min(total - others - ours, stranded * price)
    used = min(reserved, ours + others)
    figures = {
        "per_hour": total,
        "used_per_hour": used,
        "idle_reserved_per_hour": reserved - used,
        "overflow_per_hour": total - reserved,
        "deployments_per_hour": ours,
        "other_pods_per_hour": others,
        "unavailable_per_hour": unavailable,
        "idle_per_hour": total - others - ours - unavailable,
    }
    rounded: Object = {name: max(0.0, round(cost, 6)) for name, cost in figures.items()}
    return PoolBill(nodes=paid_nodes, reserved_nodes=reserved_nodes, **rounded)


def _nodes_to_come(view: ClusterView, pool: Pool, nodes: Sequence[Node]) -> int:
    """A node that is starting is among the pool's already, though its pods still wait for one."""
    if pool.name in view.out_of_stock:
        return 0
    wanted = nodes_for(view.ledger, pool, unseated_gpus(view.ledger, pool))
    room = wanted if pool.unlimited else (pool.spec.max_nodes or 0) - len(nodes)
    return max(0, min(room, wanted - sum(node.is_starting for node in nodes)))


def _gpus_per_node(pool: Pool, nodes: Sequence[Node]) -> int:
    """A GPU that has failed is paid for too. Where the pool does not state its size, its nodes show it."""
    shown = max((_gpus_shown(pool, node) for node in nodes), default=0)
    is_stated = "gpus_per_node" in pool.spec.model_fields_set
    return max(shown, pool.spec.gpus_per_node) if is_stated or not shown else shown


def _gpus_shown(pool: Pool, node: Node) -> int:
    """0 where its offer does not tell."""
    if node.shares_gpus:
        return 0
    # The shares of one GPU's slices come to at most 15/14.
    sliced = sum(count * _slice_share(pool, each.profile) for each, count in node.slices.items())
    return node.gpus + math.ceil(sliced * 14 / 15 - _NOISE)


def _share(pool: Pool, node: Node, resource: str, gpus_per_node: int) -> float:
    """The part of a GPU that one of `resource` is on this node."""
    if resource.startswith(MIG_RESOURCE_PREFIX):
        return _slice_share(pool, resource.removeprefix(MIG_RESOURCE_PREFIX))
    if node.shares_gpus:
        return gpus_per_node / max(gpus_per_node, node.allocatable.get(resource, 0))
    return _slice_share(pool, profile) if (profile := node.labels.get(PROFILE_FIELD)) else 1.0


def _slice_share(pool: Pool, profile: str) -> float:
    if (known := mig_slices(pool.gpu).get(profile)) and known.mig:
        return known.mig.price_share
    parts = profile.partition("g.")[0]
    return int(parts) / _COMPUTE_PARTS if parts.isdecimal() else 1.0
