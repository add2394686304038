"""The planner's inputs: what is wanted, what there is, and what already runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from plimsoll.api.hashing import short_hash
from plimsoll.api.record import AdapterRoom, Failure
from plimsoll.cluster.needs import Needs
from plimsoll.cluster.nodes import Owner
from plimsoll.cluster.pools import Pool
from plimsoll.planning.sizing import Demand, Layout, whole_replicas
from plimsoll.sizing.rejection import Rejection
from plimsoll.sizing.replica import Engine, KVDtype

COMPILE_CACHE_GIB = 10  # of the node's disk, which a replica requests even when it downloads nothing there


@dataclass(frozen=True, slots=True)
class ReplicaRule:
    """How a number of replicas needed becomes a number to run."""

    minimum: int = 1
    maximum: int | None = None
    pinned: int | None = None  # the shape is chosen to suit this count
    external: int | None = None  # an autoscaler's count of the moment, which must not sway the shape
    observed: float | None = None  # replicas wanted for the observed load, for each that the declared needs
    observed_gpus: float = math.inf  # the most that the observed load may take
    scheduled: int = 0  # the schedule's floor of the moment, which must not sway the shape either
    scheduled_gpus: float = math.inf  # the most that it may take
    is_asleep: bool = False

    def planned(self, needed: float) -> int:
        """The count for the declared load."""
        if self.pinned:
            return self.pinned
        return self._within_bounds(needed)

    def _within_bounds(self, needed: float) -> int:
        count = max(self.minimum, whole_replicas(needed))
        return min(count, self.maximum or count)

    def to_run(self, needed: float, gpus_per_replica: float) -> int:
        """The count to run now."""
        floor = min(self.scheduled, self.maximum or math.inf, self.scheduled_gpus / gpus_per_replica + 1e-9)
        return max(self.unscheduled(needed, gpus_per_replica), int(floor))

    def unscheduled(self, needed: float, gpus_per_replica: float) -> int:
        """The same, were there no schedule."""
        if self.is_asleep:
            return 0
        if self.observed is not None:
            most = max(self.minimum, self.observed_gpus / gpus_per_replica + 1e-9)
            return int(min(self._within_bounds(needed * self.observed), most))
        return self.planned(needed) if self.external is None else self.external


class Allotted(NamedTuple):
    """One group's part of a plan over several pools."""

    replicas: int
    placed: int  # in all groups
    wanted: int  # likewise, room or not, in replicas of the weakest shape
    pool: str | None = None  # None: the one that it runs in
    layout: Layout | None = None  # None: the best there
    equivalent: float | None = None  # under weights: how many of its own replicas all groups are worth


@dataclass(frozen=True, slots=True)
class PlanRequest:
    """One resource, with its vLLM arguments and pod template already resolved."""

    owner: Owner
    demand: Demand
    needs: Callable[[Pool, Layout], Needs]  # of each pod of such a replica in this pool
    weights: tuple[str, ...]  # the precisions allowed, the highest first
    kv_caches: tuple[KVDtype, ...]
    objective: Literal["cost", "latency"] = "cost"
    replicas: ReplicaRule = ReplicaRule()
    pools: tuple[str, ...] = ()  # empty allows any
    gpus: tuple[str, ...] = ()
    tensor_parallel: int | None = None
    pipeline_parallel: int | None = None
    data_parallel: int | None = None
    allow_spot: bool = False
    allow_mig: bool = True
    allow_expert_parallel: bool = True
    min_driver_major: int = 0
    failures: tuple[Failure, ...] = ()
    unused_profiles: tuple[tuple[str, Rejection], ...] = ()
    keeps_own_pods: bool = False  # only room beside the pods that it has will do
    max_spot_percent: int = 100
    allotted: Allotted | None = None
    is_weighted: bool = False  # a route gives each replica a share of the load by its capacity
    adapters: AdapterRoom | None = None

    def spot_replicas(self, replicas: int) -> int:
        """The most of that many that may be on spot nodes."""
        return replicas * self.max_spot_percent // 100


@dataclass(frozen=True, slots=True)
class Running:
    """The shape that runs, and how firmly it is held."""

    workload_id: str
    pool: Pool  # with the settings that its pods were given
    layout: Layout
    # held: kept whatever we think of it. edited: kept if it works and is at most 10% dearer.
    # recounted: kept if it works. troubled: kept unless another does what it cannot.
    state: Literal["held", "edited", "recounted", "troubled"]
    engine: Engine | None = None  # as recorded, while nothing that it came from has changed
    needed_replicas: float | None = None  # likewise


def shape_hash(pool: Pool, layout: Layout) -> str:
    """The id of a resource's first workload."""
    return _shape_hash(pool.name, layout)


@lru_cache(maxsize=4096)
def _shape_hash(pool_name: str, layout: Layout) -> str:
    plain = Layout(layout.tensor_parallel, layout.weights, layout.kv_cache)
    more = (
        layout.pipeline_parallel,
        layout.expert_parallel,
        layout.nodes,
        layout.slice and layout.slice.kind,
        *([layout.data_parallel] * (layout.data_parallel > 1)),
    )
    return short_hash(pool_name, *plain[:3], *(() if layout == plain else more), length=6)
