"""The capacity ledger: what each node has left after every pod and every booking."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

from plimsoll.cluster.admission import Admission, Booking
from plimsoll.cluster.holds import Hold, Occupant, Way
from plimsoll.cluster.needs import Constraints, Needs, Resources, is_gpu_resource
from plimsoll.cluster.nodes import Node, Owner, Pod
from plimsoll.cluster.slices import Slice

ByNode = Mapping[str, Counter[str]]
_ClaimKey = tuple[Owner, str]  # and the workload
_NOTHING: Counter[str] = Counter()


@dataclass(frozen=True, slots=True)
class Claim:
    """Pods that are wanted, whether or not they exist yet."""

    needs: Needs
    count: int
    pool: str | None = None
    rank: tuple[int, str] = (0, "")  # the lowest is served first
    slice: Slice | None = None
    quota_pods: tuple[int, int] | None = None  # now, and at the end of a change; None: `count`
    is_set_aside: bool = False  # for a new resource that has yet to be planned


class Spare(NamedTuple):
    """For comparing two moments."""

    node_changes: int
    free: Mapping[str, Resources]  # what is used of each node that has a free GPU
    held: Mapping[str, Resources | None]  # and of each that is kept for somebody
    holds: Counter[tuple[Way, str, tuple[int, str] | None, int]]  # by way, pool, rank and count of nodes
    unseated: Mapping[_ClaimKey, int]


def _booking(claim: Claim) -> Booking:
    return Booking(claim.needs.pod_spec, *(claim.quota_pods or (claim.count, 0)))


def by_node(pods: Iterable[Pod]) -> dict[str, Counter[str]]:
    """What these pods hold on each node."""
    held: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in pods:
        if pod.node:
            held[pod.node].update(pod.resources)
    return dict(held)


class Ledger:
    """Kept up to date one change at a time, and read as a snapshot between changes.

    Each wanted pod that has no node yet gets a seat: room set aside on the fullest node that holds
    it. kube-scheduler may choose otherwise, and the seats that it displaces are found again.

    The values in its tables are replaced and never changed, so that a fork can share them.
    """

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.admission = Admission()
        self.node_changes = 0
        self.room_changes = 0  # rises whenever room may have appeared
        self.gpu_changes = 0  # rises whenever GPUs come, go, or change hands
        self._pods: dict[str, Pod] = {}
        self._pods_of: dict[Owner, Mapping[str, Pod]] = {}
        self._used: dict[str, Resources] = {}  # by pods and seats
        self._claims: dict[Owner, Mapping[str, Claim]] = {}
        self._seats: dict[_ClaimKey, tuple[Resources, list[str]]] = {}
        self._seated_on: dict[str, frozenset[_ClaimKey]] = {}
        self._unseated: dict[_ClaimKey, int] = {}
        self.holds: Mapping[Owner, Hold] = {}
        self.occupants: dict[Owner, Occupant] = {}
        self._unsettled: set[_ClaimKey] = set()
        self._settled_at = 0
        self._selected: dict[tuple[Constraints, bool], list[Node]] = {}
        self._slices: dict[Constraints, list[Slice]] = {}
        # Both hold for `nodes` and `_used` as they are, and start anew when either changes.
        self._unfull: dict[tuple[Constraints, str], list[Node]] = {}
        self._spare: dict[str, Resources] | None = None

    def fork(self) -> "Ledger":
        """A copy to try changes on. Neither sees what is done to the other."""
        self._settle()
        fork = copy(self)
        for name in ("nodes", "_pods", "_pods_of", "_used", "_claims", "_seats", "_seated_on", "_unseated"):
            setattr(fork, name, dict(getattr(self, name)))
        fork._unsettled, fork.admission = set(), self.admission.fork()
        fork.occupants = dict(self.occupants)
        return fork

    def _use(self, node: str, resources: Resources, times: int) -> None:
        used, self._unfull, self._spare = self._used.get(node, _NOTHING), {}, None
        self._used[node] = {**used, **{name: used.get(name, 0) + times * n for name, n in resources.items()}}

    def set_node(self, name: str, node: Node | None) -> None:
        """Add, change or (with None) remove a node."""
        old = self.nodes.get(name)
        if old == node:
            return
        if node:
            self.nodes[name] = node
        else:
            del self.nodes[name]
        self._selected, self._slices, self._unfull, self._spare = {}, {}, {}, None
        self.node_changes += 1
        self.gpu_changes += 1
        self.room_changes += 1
        self._unsettled |= self._seated_on.get(name, set())
        if not (old and node) and self._used.get(name):
            for owner, pods in self._pods_of.items():
                if any(pod.node == name for pod in pods.values()):
                    self._unsettle(owner)
        self._drop_if_gone(name)

    def _drop_if_gone(self, name: str) -> None:
        """Autoscaled nodes come and go for ever, each under a new name."""
        if name not in self.nodes and not any(self._used.get(name, _NOTHING).values()):
            self._used.pop(name, None)
            self._seated_on.pop(name, None)

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        """Add, change or (with None) remove a pod."""
        old = self._pods.get(uid)
        if old == pod:
            return
        self.gpu_changes += any(each and any(map(is_gpu_resource, each.resources)) for each in (old, pod))
        if old:
            self._remove_pod(old)
            gives_back = (
                not pod
                or pod.node != old.node
                or any(pod.resources.get(key, 0) < n for key, n in old.resources.items())
            )
            # Whoever asked pods to leave must count one that begins to, before asking another.
            gives_back |= bool(self.holds and pod and pod.terminating and not old.terminating)
            if old.node and gives_back and (node := self.nodes.get(old.node)) and node.has_gpus:
                self.room_changes += 1
            elif old.charge and not old.terminating and (not pod or pod.terminating):
                self.room_changes += self.admission.governs(old.charge.namespace)
        if pod:
            self._add_pod(pod)

    def _add_pod(self, pod: Pod) -> None:
        self._pods[pod.uid] = pod
        self.admission.count(pod, 1)
        if pod.node:
            self._use(pod.node, pod.resources, 1)
            if pod.owner is None and any(pod.node in hold.nodes for hold in self.holds.values()):
                self.room_changes += 1  # it may be an intruder
            if self._seated_on.get(pod.node) and self._is_overbooked(pod.node, pod.resources):
                self._unsettled |= self._seated_on[pod.node]
        if pod.owner:
            self._pods_of[pod.owner] = {**self._pods_of.get(pod.owner, {}), pod.uid: pod}
            self._unsettle(pod.owner)
        elif pod.constraints:
            self.book(("", pod.uid), {"": Claim(Needs(pod.resources, pod.constraints), 1, None, pod.rank)})

    def _remove_pod(self, pod: Pod) -> None:
        del self._pods[pod.uid]
        self.admission.count(pod, -1)
        if pod.node:
            self._use(pod.node, pod.resources, -1)
            self._drop_if_gone(pod.node)
        if pod.owner:
            others = dict(self._pods_of.pop(pod.owner))
            del others[pod.uid]
            if others:
                self._pods_of[pod.owner] = others
            self._unsettle(pod.owner)
        elif pod.constraints:
            self.book(("", pod.uid), {})

    def _unsettle(self, owner: Owner) -> None:
        """Every workload, as one's seats may be where another's pods are."""
        self._unsettled.update((owner, workload_id) for workload_id in self._claims.get(owner, ()))

    def _is_overbooked(self, name: str, resources: Resources) -> bool:
        node = self.nodes.get(name)
        return not node or any(self._used[name][key] > node.allocatable.get(key, 0) for key in resources)

    def book(self, owner: Owner, claims: Mapping[str, Claim]) -> None:
        """Replace all that `owner` wants, by workload."""
        old = self._claims.pop(owner, {})
        if claims:
            self._claims[owner] = claims
        self.admission.book(owner, {key: _booking(claim) for key, claim in claims.items()})
        for workload_id in old.keys() | claims.keys():
            before, after = old.get(workload_id), claims.get(workload_id)
            if before != after:
                self._unsettled.add((owner, workload_id))
                self.gpu_changes += 1
                if (before and (not after or after.count < before.count or after.needs != before.needs)) or (
                    before and after and before.quota_pods != after.quota_pods
                ):
                    self.room_changes += 1

    def hold(self, owner: Owner, hold: Hold | None) -> None:
        """Replace the room that is kept for `owner`."""
        if (old := self.holds.get(owner)) == hold:
            return
        others = {key: each for key, each in self.holds.items() if key != owner}
        self.holds = others | {owner: hold} if hold else others
        for each, times in ((old, -1), (hold, 1)):
            for name, resources in each.nodes.items() if each else ():
                self._use(name, resources, times)
                self._unsettled |= self._seated_on.get(name, set())
                self._drop_if_gone(name)
        self.gpu_changes += 1
        self.room_changes += bool(old and not (hold and hold.covers(old)))

    def set_occupant(self, owner: Owner, occupant: Occupant | None) -> None:
        """Say what others may ask of its pods."""
        if self.occupants.get(owner) != occupant:
            self.gpu_changes += 1
            self.occupants.pop(owner, None)
            if occupant:
                self.occupants[owner] = occupant

    def displaced(self, owner: Owner, way: Way) -> dict[str, Owner]:
        """The owner's pods that must leave in this way, by uid, and for whom."""
        return {
            pod.uid: holder
            for holder, hold in self.holds.items()
            if hold.way is way
            for pod in self.pods_of(owner)
            if not pod.terminating and hold.displaces(pod)
        }

    def pods_on(self, nodes: Container[str]) -> dict[str, list[Pod]]:
        """Everybody's pods that hold GPUs on these nodes."""
        found = defaultdict(list)
        for pod in self._pods.values():
            if pod.node and pod.node in nodes and any(map(is_gpu_resource, pod.resources)):
                found[pod.node].append(pod)
        return dict(found)

    def intruders(self, hold: Hold) -> list[Pod]:
        """Others' queued pods that took room which was cleared. kube-scheduler evicts them for its owner."""
        if hold.way is not Way.PREEMPTING or hold.rank is None:
            return []
        there = (pod for pods in self.pods_on(hold.nodes.keys()).values() for pod in pods)
        newcomers = (pod for pod in there if pod.uid not in hold.staying and pod.uid not in hold.leaving)
        return [pod for pod in newcomers if pod.owner is None and pod.rank[0] > hold.rank[0]]

    def claim_of(self, pod: Pod) -> Claim | None:
        """That of its workload, if it is one of ours."""
        return self._claims.get(pod.owner, {}).get(pod.workload_id) if pod.owner else None

    def _settle(self) -> None:
        if self._settled_at != self.room_changes:
            self._settled_at = self.room_changes
            self._unsettled.update(self._unseated)
        if not self._unsettled:
            return
        keys, self._unsettled = self._unsettled, set()
        gives_up_seats = any(key in self._seats for key in keys)
        self._reseat(keys)
        if gives_up_seats:  # its pod may be bound elsewhere, and those who had no seat may fit there now
            self._reseat(set(self._unseated))

    def _reseat(self, keys: set[_ClaimKey]) -> None:
        for key in keys:
            self._release(key)
        claims = {key: claim for key in keys if (claim := self._claims.get(key[0], {}).get(key[1]))}
        for key in sorted(claims, key=lambda key: (claims[key].rank, key)):
            self._seat(key, claims[key])

    def _release(self, key: _ClaimKey) -> None:
        self._unseated.pop(key, None)
        resources, names = self._seats.pop(key, ({}, []))
        for name, count in Counter(names).items():
            self._use(name, resources, -count)
            self._seated_on[name] -= {key}
            self._drop_if_gone(name)

    def _seat(self, key: _ClaimKey, claim: Claim) -> None:
        owner, workload_id = key
        pods = [pod for pod in self.pods_of(owner) if pod.node in self.nodes]
        leaving = [pod for pod in pods if pod.terminating or pod.workload_id != workload_id]
        left = claim.count - (len(pods) - len(leaving))
        names: list[str] = []
        # What the owner's outgoing pods hold is set aside too, so that nobody takes it in between.
        # Not while it is preempted: a seat for the pod that it loses would come out of the hold.
        is_preempted = bool(leaving) and any(
            hold.way is Way.PREEMPTING and owner in hold.leaving.values() for hold in self.holds.values()
        )
        outgoing = by_node(() if is_preempted else leaving)
        attempts = [{}, *[outgoing] * bool(outgoing)]
        # The scheduler knows of no hold, so a pod with nowhere else to go takes GPUs that are kept idle.
        attempts += [self._with_idle_room(outgoing)] if self.holds else []
        for returned in attempts:
            needs = claim.needs
            nodes = self.nodes_with_gpus(needs, needs.gpus, returned) if left > 0 else ()
            for node in sorted(nodes, key=lambda node: self._left(node, claim.needs.gpu_resource)):
                if left <= 0:
                    break
                if count := min(left, self.fits(node, needs, returned)):
                    self._use(node.name, needs.resources, count)
                    self._seated_on[node.name] = self._seated_on.get(node.name, frozenset()) | {key}
                    names += [node.name] * count
                    left -= count
        if names:
            self._seats[key] = (claim.needs.resources, names)
        if left > 0:
            self._unseated[key] = left

    def _with_idle_room(self, returned: ByNode) -> dict[str, Counter[str]]:
        both = defaultdict(Counter[str], {name: Counter(each) for name, each in returned.items()})
        for hold in (each for each in self.holds.values() if each.way is Way.WAITING):
            for name, resources in hold.nodes.items():
                both[name].update(resources)
        return dict(both)

    def _left(self, node: Node, resource: str) -> int:
        return node.allocatable.get(resource, 0) - self._used.get(node.name, _NOTHING).get(resource, 0)

    def pods(self) -> Iterable[Pod]:
        """Everybody's."""
        return self._pods.values()

    def pods_of(self, owner: Owner) -> Iterable[Pod]:
        """The owner's pods, of every workload."""
        return self._pods_of.get(owner, {}).values()

    def seats_of(self, owner: Owner) -> dict[str, Counter[str]]:
        """What is set aside for `owner` on each node."""
        self._settle()
        held: dict[str, Counter[str]] = defaultdict(Counter)
        for workload_id in self._claims.get(owner, {}):
            resources, names = self._seats.get((owner, workload_id), ({}, []))
            for name in names:
                held[name].update(resources)
        if hold := self.holds.get(owner):
            for name, resources in (*hold.nodes.items(), *by_node(self.intruders(hold)).items()):
                held[name].update(resources)
        return dict(held)

    def unseated(self, pool: str, *, besides: Owner | None = None) -> list[tuple[Claim, int]]:
        """The pool's wanted pods that no node has room for, as their claim and how many."""
        self._settle()
        claims = (
            (self._claims[owner][workload_id], n)
            for (owner, workload_id), n in self._unseated.items()
            if owner != besides
        )
        return [(claim, count) for claim, count in claims if claim.pool == pool]

    def waiting(self, *, besides: Owner) -> list[Claim]:
        """The claims of others, in any pool or none, that lack room for a pod."""
        self._settle()
        return [self._claims[owner][workload_id] for owner, workload_id in self._unseated if owner != besides]

    def unplaced(self, *, besides: Owner) -> Iterator[Claim]:
        """The claims of others that have a pod to be bound yet, with a seat or without."""
        self._settle()
        return (
            self._claims[owner][key] for owner, key in (*self._seats, *self._unseated) if owner != besides
        )

    def selected_nodes(self, constraints: Constraints) -> list[Node]:
        """Nodes whose labels match, usable or not."""
        if (constraints, False) not in self._selected:
            nodes = [node for _, node in sorted(self.nodes.items()) if constraints.select(node.labels)]
            self._selected[constraints, False] = nodes
        return self._selected[constraints, False]

    def slices_on(self, constraints: Constraints) -> list[Slice]:
        """The kinds of slice on the nodes whose labels match."""
        if constraints not in self._slices:
            nodes = self.selected_nodes(constraints)
            self._slices[constraints] = list(dict.fromkeys(each for node in nodes for each in node.slices))
        return self._slices[constraints]

    def usable_nodes(self, constraints: Constraints) -> list[Node]:
        """Nodes that would take a pod with these constraints, if they had room."""
        if (nodes := self._selected.get((constraints, True))) is None:
            nodes = self._selected[constraints, True] = [
                node
                for node in self.selected_nodes(constraints)
                if not node.problem and not constraints.untolerated(node.taints)
            ]
        return nodes

    def nodes_with_gpus(self, needs: Needs, gpus: int, returned: ByNode) -> Iterator[Node]:
        """The usable nodes, less those that plainly lack `gpus`: in a full pool, nearly all."""
        self._settle()
        used, resource = self._used, needs.gpu_resource
        return (
            node
            for node in (
                self.usable_nodes(needs.constraints) if returned or not gpus else self._with_any(needs)
            )
            if node.allocatable.get(resource, 0) - used.get(node.name, _NOTHING).get(resource, 0) >= gpus
            or node.name in returned
            or not gpus
        )

    def _with_any(self, needs: Needs) -> list[Node]:
        """Usable nodes with a free GPU. All who wait for room ask this of the same full pools."""
        used, resource = self._used, needs.gpu_resource
        if (nodes := self._unfull.get((needs.constraints, resource))) is None:
            nodes = self._unfull[needs.constraints, resource] = [
                node
                for node in self.usable_nodes(needs.constraints)
                if node.allocatable.get(resource, 0) > used.get(node.name, _NOTHING).get(resource, 0)
            ]
        return nodes

    def spare(self) -> Spare:
        """All that a resource with no pods of its own could be given, or be kept from."""
        self._settle()
        if self._spare is None:
            self._spare = {
                name: self._used.get(name, _NOTHING)
                for name, node in self.nodes.items()
                if self._left(node, node.gpu_resource) > 0
                or (node.slices and any(self._left(node, each.resource) > 0 for each in node.slices))
            }
        held = {name: self._used.get(name) for hold in self.holds.values() for name in hold.nodes}
        holds = Counter((hold.way, hold.pool, hold.rank, len(hold.nodes)) for hold in self.holds.values())
        return Spare(self.node_changes, self._spare, held, holds, dict(self._unseated))

    def free(self, node: Node, resource: str, returned: ByNode) -> int:
        """What the node would have left of one resource, if `returned` were given back."""
        self._settle()
        held = self._used.get(node.name, _NOTHING).get(resource, 0) - returned.get(node.name, _NOTHING).get(
            resource, 0
        )
        return max(0, node.allocatable.get(resource, 0) - held)

    def fits(self, node: Node, needs: Needs, returned: ByNode) -> int:
        """How many more such pods the node would hold, if `returned` were given back."""
        if self.free(node, needs.gpu_resource, returned) < needs.gpus:
            return 0
        return min(
            self.free(node, name, returned) // amount for name, amount in needs.resources.items() if amount
        )
