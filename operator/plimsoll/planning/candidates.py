"""One way to run a request: its replicas, its room and its cost."""

from dataclasses import dataclass, replace
from functools import cached_property

from plimsoll.cluster.admission import Admitted
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.reserved import prepaid
from plimsoll.cluster.room import Room, RoomQuery
from plimsoll.cluster.view import ClusterView
from plimsoll.planning.engine_settings import turned_knobs
from plimsoll.planning.groups import Shape
from plimsoll.planning.knobs import Turn
from plimsoll.planning.pricing import Pricing
from plimsoll.planning.request import PlanRequest
from plimsoll.planning.sizing import Demand, Layout, Sizing, build_replica, predict_fleet, whole_replicas
from plimsoll.sizing.hardware.gpus import GPU
from plimsoll.sizing.prefix_cache import has_many_prefixes
from plimsoll.sizing.rejection import NoRoom, Rejection
from plimsoll.sizing.speed.serving import Prediction


@dataclass(frozen=True, eq=False)
class Candidate:
    """One shape. The ledger is asked for room only when something needs the answer."""

    request: PlanRequest
    view: ClusterView
    pool: Pool
    layout: Layout
    workload_id: str
    sizing: Sizing

    @property
    def shape(self) -> Shape:
        """What each of its replicas is."""
        return Shape(self.pool, self.layout)

    @property
    def gpus(self) -> int:
        """GPUs a replica; a slice counts as one."""
        return self.sizing.replica.gpus

    @property
    def gpu(self) -> GPU:
        """The pool's GPU, or the slice of it."""
        return self.sizing.replica.gpu

    @property
    def memory_bytes(self) -> int:
        """Of all a replica's GPUs."""
        return self.gpus * self.gpu.memory_bytes

    @property
    def turns(self) -> tuple[Turn, ...]:
        """The settings that were changed to make it fit."""
        demand = self.request.demand
        asked = build_replica(demand.model, demand.engine, self.pool.gpu, self.layout)
        return turned_knobs(asked, self.sizing.replica.engine)

    @property
    def is_forced(self) -> bool:
        """Whether it fails our estimate, but is pinned and might still start."""
        request = self.request
        return self.sizing.doubtful and bool(request.tensor_parallel or (request.pipeline_parallel or 1) > 1)

    @property
    def needed_replicas(self) -> int:
        """Replicas for the declared load, were there no bounds."""
        return whole_replicas(self.sizing.needed_replicas)

    @cached_property
    def planned_replicas(self) -> int:
        """Replicas for the declared load."""
        return self.request.replicas.planned(self.sizing.needed_replicas)

    @property
    def planned_demand(self) -> Demand:
        """With the prefix hits of the planned replicas."""
        return self.request.demand.on(self.sizing.replica, self.planned_replicas)

    @cached_property
    def sufficient_replicas(self) -> int:
        """Replicas to run now, in all pools together, if none is weaker than this shape."""
        return self.request.replicas.to_run(self.sizing.needed_replicas, self.shape.whole_gpus)

    @property
    def wanted_replicas(self) -> int:
        """Replicas of this shape to run now, room permitting."""
        allotted = self.request.allotted
        return allotted.replicas if allotted else self.sufficient_replicas

    @property
    def replicas_in_all(self) -> int:
        """Those with a place that share the load, in any pool."""
        allotted = self.request.allotted
        return allotted.placed if allotted else self.room.replicas

    @property
    def sharing_replicas(self) -> float:
        """One replica of this shape gets the load divided by this."""
        allotted = self.request.allotted
        return (allotted and allotted.equivalent) or self.replicas_in_all

    @property
    def allowed_replicas(self) -> int:
        """Of those wanted, the most that may be in this pool."""
        if self.request.allotted or not self.pool.spec.spot:
            return self.wanted_replicas
        return self.request.spot_replicas(self.wanted_replicas)

    @property
    def replica_cost(self) -> float:
        """One replica's GPUs for an hour."""
        return self.gpus * self.pool.price_of(self.layout.slice)

    @property
    def list_cost(self) -> float:
        """The planned replicas for an hour, if their nodes are there."""
        return self.planned_replicas * self.replica_cost

    @cached_property
    def admitted(self) -> Admitted | None:
        """Its pod under the namespace's quotas and LimitRanges, if there are any."""
        admission, namespace = self.view.ledger.admission, self.request.owner[0]
        if not admission.governs(namespace):
            return None
        return admission.admit(namespace, self.request.needs(self.pool, self.layout))

    @cached_property
    def room_query(self) -> RoomQuery:
        """Asks the ledger about this shape."""
        ledger, owner, pod = self.view.ledger, self.request.owner, self.admitted
        workload_id = "" if self.request.keeps_own_pods else self.workload_id  # none of them counts as placed
        return RoomQuery(
            ledger,
            owner,
            workload_id,
            self.pool,
            pod.needs if pod else self.request.needs(self.pool, self.layout),
            may_grow=self.pool.name not in self.view.out_of_stock,
            slice=self.layout.slice,
            pods_per_replica=self.layout.nodes,
            quota=ledger.admission.query(owner, workload_id, pod, self.layout.nodes, self.wanted_replicas)
            if pod
            else None,
        )

    @cached_property
    def room(self) -> Room:
        """Where the wanted replicas would go."""
        query = self.room_query
        return (query.room_beside_others if self.request.keeps_own_pods else query.room)(
            self.allowed_replicas
        )

    @property
    def room_in_turn(self) -> Room:
        """The same, where a node that several new resources will share is added for the first of them."""
        if not self.room.coming or self.request.keeps_own_pods:
            return self.room
        return replace(self.room_query, shares_with_later=False).room(self.room.replicas)

    def shortage(self) -> Rejection:
        """Why no more replicas fit."""
        if self.allowed_replicas <= self.room.replicas < self.wanted_replicas:
            return Rejection(NoRoom.SPOT_SHARE, percent=self.request.max_spot_percent)
        return self.room_query.shortage()

    @cached_property
    def pricing(self) -> Pricing:
        """What any number of these would add to the bill."""
        left = prepaid(self.view.ledger, self.pool, self.request.owner)
        return Pricing(self.shape, left, self.room_query.pods_per_new_node())

    @property
    def _added_pods(self) -> int:
        return self.room.added_pods if self.pool.spec.max_nodes else 0

    @property
    def idle_node_cost(self) -> float:
        """The GPUs that new nodes bring and these replicas do not use, for an hour."""
        return self.pricing.idle_cost(self._added_pods) if self._added_pods else 0.0

    @property
    def prepaid_cost(self) -> float:
        """The part of `list_cost` that a reservation covers."""
        if not self.pool.reserved_gpus:
            return 0.0
        return self.pricing.prepaid_cost(self.planned_replicas, self._added_pods)

    @property
    def least_cost(self) -> float:
        """No more than `cost`, and known without asking the ledger."""
        return max(0.0, self.list_cost - self.pool.reserved_gpus * self.pool.price_per_gpu_hour)

    @cached_property
    def cost(self) -> float:
        """What the planned replicas add to the bill. Candidates are ranked by this."""
        if self.list_cost and not self.pool.reserved_gpus:
            return self.list_cost + self.idle_node_cost
        return self.pricing.cost(self.planned_replicas, self._added_pods)

    @property
    def lacks_room(self) -> bool:
        """Whether some of the wanted replicas have nowhere to go."""
        return self.room.replicas < self.wanted_replicas

    @property
    def holds(self) -> bool:
        """Whether the planned replicas carry the load within the SLO even at the slow end of the estimate."""
        return self.holds_with(self.planned_replicas)

    def holds_with(self, replicas: float) -> bool:
        """The same for this many."""
        margin, load = self.sizing.margin, self.request.demand.load.amount
        if margin is None or self.sizing.missed:
            return False
        if has_many_prefixes(self.request.demand.mix):
            margin = self.planned_demand.margin(self.sizing.replica)  # a count that is given has other hits
        return load <= (replicas + 1e-9) * margin.if_slow.load

    @property
    def load_share(self) -> float:
        """How much of the load and its margin the replica bounds let it carry."""
        allotted = self.request.allotted
        replicas = max(self.planned_replicas, (allotted and allotted.equivalent) or 0)
        return min(1.0, (replicas + 1e-9) / self.sizing.needed_replicas)

    @cached_property
    def share(self) -> float:
        """How much of what is asked it gives, within the replica bounds and the room there is."""
        return self.load_share * (self.room.replicas / self.wanted_replicas if self.wanted_replicas else 1.0)

    @cached_property
    def prediction(self) -> Prediction | None:
        """The planned replicas under the declared load; None if it does not start."""
        if self.sizing.capacity is None:
            return None
        return predict_fleet(self.request.demand, self.sizing.replica, self.planned_replicas)
