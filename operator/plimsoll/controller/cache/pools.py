"""The pools in force, and their status."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from plimsoll.api.base import Object
from plimsoll.api.kinds import RESOURCE_SLICE
from plimsoll.api.pool import PoolCounts
from plimsoll.api.pool_status import PoolBill
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.needs import constraints_of
from plimsoll.cluster.pools import Pool, discovered_pools
from plimsoll.cluster.supply import pool_counts
from plimsoll.errors import PlimsollError
from plimsoll.kube.list_watch import Ref
from plimsoll.messages.figures import counted
from plimsoll.rollout.outcome import Notice, State, stalled
from plimsoll.rollout.status import condition_list, kstatus_conditions
from plimsoll.workload.scheduling import placement, without_disk_request
from plimsoll.workload.templates import checked_pool

_NO_DRA = (
    f"spec.gpuAllocation: the cluster lacks {RESOURCE_SLICE.api_version}: "
    "remove this field, or upgrade to Kubernetes 1.34"
)


@dataclass(frozen=True, slots=True)
class DeclaredPool:
    """A GPUPool. Without `pool` it cannot be used, and `problem` says why."""

    ref: Ref
    generation: int
    status: Object
    pool: Pool | None
    problem: str = ""


class PoolCache:
    """GPUPools or, while there is none, the pools that node labels show."""

    def __init__(self, ledger: Ledger, lacks_dra: Callable[[], bool] = bool) -> None:
        self._ledger, self._lacks_dra = ledger, lacks_dra
        self._declared: dict[str, DeclaredPool] = {}
        self._current: tuple[object, list[Pool]] | None = None  # with the state that they were found in

    @property
    def declared(self) -> Mapping[str, DeclaredPool]:
        """By name."""
        if not self._lacks_dra():
            return self._declared
        return {
            name: replace(each, pool=None, problem=_NO_DRA) if each.pool and each.pool.uses_claims else each
            for name, each in self._declared.items()
        }

    def update(self, ref: Ref, body: Object | None) -> bool:
        """Returns whether plans could be affected."""
        old, self._current = self._declared.get(ref.name), None
        if body is None:
            return old is not None and old.ref == ref and bool(self._declared.pop(ref.name))
        generation, pool, problem = body["metadata"]["generation"], None, ""
        try:
            pool = checked_pool(ref.name, body.get("spec"))
        except PlimsollError as error:
            problem = str(error)
        self._declared[ref.name] = DeclaredPool(ref, generation, body.get("status") or {}, pool, problem)
        return old is None or (old.ref, old.generation) != (ref, generation)

    def current(self) -> list[Pool]:
        """The pools that plans may use."""
        state = self._ledger.node_changes, self._lacks_dra()
        if self._current is None or self._current[0] != state:
            declared = [each.pool for _, each in sorted(self.declared.items()) if each.pool]
            pools = declared if self.declared else discovered_pools(self._ledger.nodes.values())
            self._current = (state, [self._schedulable(pool) for pool in pools])
        return self._current[1]

    def _schedulable(self, pool: Pool) -> Pool:
        """To the scheduler, a node that reports no disk has none for a pod that requests some."""
        pool = pool.as_its_nodes_are(self._ledger.selected_nodes(pool.membership))
        nodes = [node for node in self._ledger.selected_nodes(pool.membership) if node.has_gpus]
        has_no_disks = nodes and not any(node.reports_disk for node in nodes)
        return without_disk_request(pool) if has_no_disks else pool

    def counts(self, pool: Pool) -> PoolCounts:
        """What the pool has for a plain pod of ours."""
        constraints = replace(constraints_of(placement(pool)), selectors=pool.membership.selectors)
        return pool_counts(self._ledger, pool, constraints)


def pool_status(
    declared: DeclaredPool, counts: PoolCounts | None, bill: PoolBill | None, now: float
) -> Object:
    """The GPUPool's status as it should be."""
    counts = counts or PoolCounts()
    conditions = condition_list(
        kstatus_conditions(_state(declared, counts)), declared.status, declared.generation, now
    )
    billed = {"bill": bill.to_object()} if bill and declared.pool else {}
    return counts.to_object() | billed | {"observedGeneration": declared.generation, "conditions": conditions}


def _state(declared: DeclaredPool, counts: PoolCounts) -> State:
    if declared.pool is None:
        return stalled("InvalidSpec", declared.problem)
    if counts.nodes:
        return State("Ready", Notice("HasNodes", f"its selector matches {counted(counts.nodes, 'node')}"))
    if declared.pool.spec.max_nodes:
        return State("Ready", Notice("Empty", "it has no nodes, and is grown when a plan needs it"))
    return State(
        "Ready", Notice("NoNodes", "no node matches: check nodeSelector, or set maxNodes if it is autoscaled")
    )
