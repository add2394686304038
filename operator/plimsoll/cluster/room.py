"""Whether a pool has room for replicas, now or by growing."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from plimsoll.cluster.holds import Way
from plimsoll.cluster.ledger import ByNode, Ledger, by_node
from plimsoll.cluster.needs import NODE_NAME_FIELD, Needs, Resources
from plimsoll.cluster.nodes import Node, Owner, Pod
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.quotas import QuotaQuery
from plimsoll.cluster.slices import Slice, unlabelled
from plimsoll.cluster.supply import nodes_for, on_a_new_node, unseated_gpus
from plimsoll.sizing.rejection import NoRoom, Rejection

# A pod that is tied to nodes by name, as a local volume ties it, cannot use a new one.
_UNNAMED_NODE = {NODE_NAME_FIELD: "", "kubernetes.io/hostname": ""}


@dataclass(frozen=True, slots=True)
class Room:
    """Where some replicas would go."""

    present: int  # on nodes that exist
    coming: int = 0  # on nodes that are already wanted for other replicas
    added: int = 0  # on nodes added for them
    nodes_to_add: int = 0
    added_pods: int = 0  # a replica that spans nodes may have only some of its pods on added ones

    @property
    def replicas(self) -> int:
        """All that have a place."""
        return self.present + self.coming + self.added


@dataclass(frozen=True, slots=True)
class RoomQuery:
    """One owner's question to the ledger: pods of this workload, in this pool."""

    ledger: Ledger
    owner: Owner
    workload_id: str
    pool: Pool
    needs: Needs  # of each pod
    may_grow: bool = True
    slice: Slice | None = None
    pods_per_replica: int = 1  # pods a replica, each on a node of its own
    quota: QuotaQuery | None = None
    shares_with_later: bool = True  # the new nodes of resources that are planned together with it

    def room(self, wanted: int) -> Room:
        """Room for up to `wanted` replicas, once the owner's other pods have gone."""
        wanted = min(wanted, self.quota.replicas()) if self.quota else wanted
        settled = self._settled_pods()
        outgoing = [pod for pod in self.ledger.pods_of(self.owner) if pod not in settled]
        return self._room(wanted, len(settled), self.returned_by(outgoing))

    def room_beside_others(self, wanted: int) -> Room:
        """The same while all the owner's pods stay where they are, but for those already stopping."""
        wanted = min(wanted, self.quota.replicas_beside_others) if self.quota else wanted
        return self._room(wanted, len(self._settled_pods()), self._returned_by_stopping_pods())

    def pods_short_of_a_replica(self, wanted: int) -> int:
        """Pods without room in the first replica that has none beside the owner's other pods."""
        settled, returned = len(self._settled_pods()), self._returned_by_stopping_pods()
        placed = self._room_for_pods(wanted * self.pods_per_replica, settled, returned).replicas
        return self.pods_per_replica - placed % self.pods_per_replica

    def returned_by(self, pods: list[Pod]) -> ByNode:
        """What would be free besides, if these pods and the owner's seats were given up."""
        returned = self.ledger.seats_of(self.owner)
        if self.ledger.holds:  # what is preempted does not come back to it
            taken = [hold.leaving for hold in self.ledger.holds.values() if hold.way is Way.PREEMPTING]
            pods = [pod for pod in pods if not any(pod.uid in each for each in taken)]
        for name, held in by_node(pods).items():
            returned[name] = returned.get(name, Counter()) + held
        return returned

    def _returned_by_stopping_pods(self) -> ByNode:
        return self.returned_by([pod for pod in self.ledger.pods_of(self.owner) if pod.terminating])

    def _settled_pods(self) -> list[Pod]:
        """Pods that already are what is asked for. They keep their place on a cordoned node too."""
        preempted = self.ledger.displaced(self.owner, Way.PREEMPTING)
        return [
            pod
            for pod in self.ledger.pods_of(self.owner)
            if pod.workload_id == self.workload_id
            and not (pod.terminating or pod.uid in preempted)
            and (node := self.ledger.nodes.get(pod.node or ""))
            and node.ready
            and self.needs.constraints.select(node.labels)
            and all(pod.resources.get(name, 0) >= amount for name, amount in self.needs.resources.items())
        ]

    def _room(self, wanted: int, present_pods: int, returned: ByNode) -> Room:
        size = self.pods_per_replica
        pods = self._room_for_pods(wanted * size, present_pods, returned)
        if size == 1:
            return pods
        if pods.replicas % size:  # a part of a group is of no use
            pods = self._room_for_pods(pods.replicas // size * size, present_pods, returned)
        present, unadded = pods.present // size, (pods.present + pods.coming) // size
        return Room(
            present, unadded - present, pods.replicas // size - unadded, pods.nodes_to_add, pods.added
        )

    def _room_for_pods(self, wanted: int, present: int, returned: ByNode) -> Room:
        ledger, pool, needs = self.ledger, self.pool, self.needs
        if pool.unlimited and needs.constraints.could_select(self._known_labels):
            return Room(wanted if on_a_new_node(ledger, pool, self.slice) >= needs.gpus else 0)
        for node in ledger.nodes_with_gpus(needs, needs.gpus, returned):
            if present >= wanted:
                break
            present += ledger.fits(node, needs, returned)
        if present >= wanted or not (per_node := self.pods_per_new_node()):
            return Room(min(present, wanted))
        others = unseated_gpus(ledger, pool, besides=self.owner, with_set_aside=self.shares_with_later)
        nodes_wanted = nodes_for(ledger, pool, others)
        taken = others[unlabelled(self.slice)]
        spare_gpus = nodes_wanted * on_a_new_node(ledger, pool, self.slice) - taken
        members = ledger.selected_nodes(pool.membership)
        budget = (pool.spec.max_nodes or 0) - sum(not node.is_starting for node in members) - nodes_wanted
        coming = min(wanted - present, spare_gpus // needs.gpus) if budget >= 0 else 0
        added = min(wanted - present - coming, max(0, budget) * per_node)
        return Room(present, coming, added, math.ceil(added / per_node), added)

    @property
    def _known_labels(self) -> dict[str, str]:
        return self.pool.selector_for(self.slice)

    def pods_per_new_node(self) -> int:
        """0 if the pool cannot grow for them."""
        if not (self.may_grow and self.pool.spec.max_nodes):
            return 0
        if not self.needs.constraints.could_select(_UNNAMED_NODE | self._known_labels):
            return 0
        if not (offered := on_a_new_node(self.ledger, self.pool, self.slice)):
            return 0
        # A new node will be like those that the pool has.
        members = self.ledger.selected_nodes(self.pool.membership)
        if sample := next((node for node in members if not node.problem and self._is_of_use(node)), None):
            return _times_within(self.needs.resources, sample.allocatable)
        return offered // self.needs.gpus

    def _is_of_use(self, node: Node) -> bool:
        return bool(node.offers(self.slice) and node.allocatable.get(self.needs.gpu_resource))

    @property
    def is_short_of_quota(self) -> bool:
        """Whether the namespace admits fewer than are wanted, however many nodes there are."""
        return self.quota is not None and self.quota.replicas() < self.quota.wanted

    def shortage(self) -> Rejection:
        """Why no more replicas fit."""
        if self.quota and self.is_short_of_quota:
            on_nodes, wanted = replace(self, quota=None), self.quota.wanted
            if on_nodes.room(wanted).replicas >= wanted:
                return self.quota.shortage()
            return Rejection(
                NoRoom.IN_NAMESPACE_OR_POOL, quota=self.quota.shortage(), pool=on_nodes.shortage()
            )
        present = self._why_not_on_present_nodes()
        if new := self._why_not_on_new_nodes():
            return Rejection(NoRoom.ON_PRESENT_OR_NEW_NODES, present=present, new=new)
        return Rejection(NoRoom.ON_PRESENT_NODES, present=present)

    def _why_not_on_present_nodes(self) -> list[Rejection]:
        if self.pool.unlimited and not on_a_new_node(self.ledger, self.pool, self.slice):
            return [Rejection(NoRoom.ALL_PARTITIONED)]
        if not (members := self.ledger.selected_nodes(self.pool.membership)):
            if self.pool.spec.max_nodes and self.may_grow and self.pods_per_new_node():
                return [Rejection(NoRoom.ADDED_NODES_FULL)]
            if not self._known_labels:
                return [Rejection(NoRoom.NO_RESOURCE_SLICES)]
            return [Rejection(NoRoom.NO_NODES, labels=self._known_labels)]
        usable = {
            node.name for node in self.ledger.usable_nodes(self.needs.constraints) if self._is_of_use(node)
        }
        problems = Counter(self._problem(node) for node in members if node.name not in usable)
        unusable = [
            Rejection(cause, nodes=problems[cause, detail], detail=detail)
            for cause, detail in sorted(problems, key=lambda each: (each[0].value, str(each[1])))
        ]
        return [self._what_is_free(), *self._what_is_held(), *unusable] if usable else unusable

    def _what_is_held(self) -> list[Rejection]:
        others = (hold for owner, hold in self.ledger.holds.items() if owner != self.owner and hold.rank)
        nodes = sum(len(hold.nodes) for hold in others if hold.pool == self.pool.name)
        return [Rejection(NoRoom.HELD, nodes=nodes)] * bool(nodes)

    def _what_is_free(self) -> Rejection:
        returned = self.returned_by(list(self.ledger.pods_of(self.owner)))
        nodes = list(self.ledger.nodes_with_gpus(self.needs, 1, returned))
        free = [self.ledger.free(node, self.needs.gpu_resource, returned) for node in nodes]
        for node, gpus in zip(nodes, free, strict=True):
            if self.ledger.fits(node, self.needs, returned) >= gpus // self.needs.gpus:
                continue
            left = {name: self.ledger.free(node, name, returned) for name in self.needs.resources}
            name = min(left, key=lambda name: left[name] / (self.needs.resources[name] or 1))
            cause = NoRoom.POD_REQUESTS if self.pods_per_replica > 1 else NoRoom.REPLICA_REQUESTS
            requested = name, self.needs.resources[name]
            return Rejection(cause, node=node.name, free=(name, left[name]), requested=requested)
        own = any(pod.node for pod in self.ledger.pods_of(self.owner))
        if self.slice:
            return Rejection(NoRoom.FEW_SLICES, slices=sum(free), profile=self.slice.profile, counts_own=own)
        if self.pods_per_replica > 1:
            whole = sum(gpus >= self.needs.gpus for gpus in free)
            return Rejection(
                NoRoom.FEW_WHOLE_NODES, nodes=whole, needed=self.pods_per_replica, counts_own=own
            )
        return Rejection(NoRoom.FEW_GPUS, gpus=sum(free), most=max(free, default=0), counts_own=own)

    def _problem(self, node: Node) -> tuple[NoRoom, object]:
        """Why the node is of no use, and the detail that nodes must share to be counted together."""
        if node.problem:
            return NoRoom.NODES_UNAVAILABLE, node.problem
        if not node.offers(self.slice):
            return (
                (NoRoom.NODES_WITHOUT_SLICE, self.slice.profile)
                if self.slice
                else (NoRoom.NODES_PARTITIONED, None)
            )
        if node.gpu_resource != self.pool.gpu_resource:
            return NoRoom.NODES_WITH_DEVICE_PLUGIN if self.pool.uses_claims else NoRoom.NODES_WITH_DRA, None
        if taint := self.needs.constraints.untolerated(node.taints):
            return NoRoom.NODES_TAINTED, taint.key
        return NoRoom.NODES_NOT_SELECTED, None

    def _why_not_on_new_nodes(self) -> Rejection | None:
        if self.pool.spec.max_nodes is None:
            return None
        if not self.may_grow:
            return Rejection(NoRoom.OUT_OF_STOCK)
        if self.pool.spec.max_nodes and not self.pods_per_new_node():
            return Rejection(NoRoom.NEW_NODE_UNSUITED)
        return Rejection(NoRoom.MAX_NODES, nodes=self.pool.spec.max_nodes)


def _times_within(requests: Resources, allocatable: Resources) -> int:
    return min(allocatable.get(name, 0) // amount for name, amount in requests.items() if amount)
