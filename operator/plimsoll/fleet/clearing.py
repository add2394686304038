"""Which of our pods must leave which nodes, for replicas to fit there."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from plimsoll.cluster.holds import Hold, Way
from plimsoll.cluster.ledger import ByNode, Ledger, by_node
from plimsoll.cluster.needs import Needs
from plimsoll.cluster.nodes import Node, Pod
from plimsoll.planning.candidates import Candidate


class Harm(NamedTuple):
    """Of taking some pods. The least is best."""

    priority: int  # the highest among them
    outages: int  # resources that are left with no pod
    share: float  # of each one's pods, added up
    gpus: int


NO_HARM = Harm(-(2**32), 0, 0.0, 0)


@dataclass
class Clearing:
    """Places found so far for one candidate's pods. `ledger` is without its owner's hold."""

    ledger: Ledger
    candidate: Candidate
    rank: tuple[int, str]
    way: Way
    before: Hold | None  # what it has asked for already costs nothing more
    places: list[str] = field(default_factory=list)
    leaving: dict[str, Pod] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._needs = self.candidate.room_query.needs
        held = {name for hold in self.ledger.holds.values() if hold.rank for name in hold.nodes}
        usable = self.ledger.usable_nodes(self._needs.constraints)
        wide_enough = (
            node for node in usable if node.allocatable.get(self._needs.gpu_resource, 0) >= self._needs.gpus
        )
        self._nodes = [node for node in wide_enough if node.name not in held]
        self._pods = self.ledger.pods_on({node.name for node in self._nodes})

    def add_replica(self) -> bool:
        """Whether all the pods of one more found a place. If not, nothing is changed."""
        places, leaving = list(self.places), dict(self.leaving)
        for _ in range(self.candidate.layout.nodes):
            if not self._add_pod():
                self.places, self.leaving = places, leaving
                return False
        return True

    def _add_pod(self) -> bool:
        freed = by_node(self.leaving.values())
        options = [(node, pods) for node in self._nodes if (pods := self._to_take(node, freed)) is not None]
        options.sort(key=lambda each: (self._harm_of_more(each[1]), not self._was_held(each[0].name)))
        for node, pods in options:
            places, leaving = [*self.places, node.name], self.leaving | {pod.uid: pod for pod in pods}
            if self.way is not Way.MOVING or fit_elsewhere(self.ledger, leaving.values(), places):
                self.places, self.leaving = places, leaving
                return True
        return False

    def _was_held(self, node: str) -> bool:
        return self.before is not None and node in self.before.nodes

    def _to_take(self, node: Node, freed: ByNode) -> list[Pod] | None:
        """The fewest more, the least harmful first. None if all that may be taken would not do."""
        pods = [pod for pod in self._pods.get(node.name, ()) if pod.uid not in self.leaving]
        takeable = sorted(filter(self._may_take, pods), key=lambda pod: (self._harm_of_more([pod]), pod.uid))

        def suffice(some: Sequence[Pod]) -> bool:
            returned = freed.get(node.name, Counter()) + by_node(some).get(node.name, Counter())
            return self.ledger.fits(node, self._needs, {node.name: returned}) > self.places.count(node.name)

        if not suffice(takeable):
            return None
        for pod in reversed(list(takeable)):
            if suffice(fewer := [each for each in takeable if each is not pod]):
                takeable = fewer
        return [each for pod in takeable for each in self._going_with(pod)]

    def _may_take(self, pod: Pod) -> bool:
        if pod.terminating:
            return True
        occupant = self.ledger.occupants.get(pod.owner) if pod.owner else None
        if occupant is None or pod.owner == self.candidate.request.owner:
            return False
        if self.way is Way.PREEMPTING:
            return occupant.priority < -self.rank[0]
        is_smaller = pod.resources.get(self._needs.gpu_resource, 0) < self._needs.gpus
        return occupant.may_move and is_smaller and occupant.priority <= -self.rank[0]

    def _going_with(self, pod: Pod) -> list[Pod]:
        """Its replica's other pods and, where the last go first, those of all later replicas."""
        occupant = self.ledger.occupants.get(pod.owner) if pod.owner else None
        uids: list[str] = []
        for replica in occupant.last_first if occupant else ():
            uids += replica
            if pod.owner and pod.uid in replica:
                return [each for each in self.ledger.pods_of(pod.owner) if each.uid in uids]
        return [pod]

    def _harm_of_more(self, pods: Iterable[Pod]) -> Harm:
        asked = self.before.leaving if self.before and self.before.way is self.way else {}
        new = {
            pod.uid: pod
            for pod in pods
            if not (pod.terminating or pod.uid in asked or pod.uid in self.leaving)
        }
        return self._harm(new.values(), self.leaving.values())

    @property
    def harm(self) -> Harm:
        """Of all that it takes."""
        return self._harm((pod for pod in self.leaving.values() if not pod.terminating), ())

    def _harm(self, pods: Iterable[Pod], gone: Iterable[Pod]) -> Harm:
        pods = list(pods)
        taken = Counter(pod.owner for pod in pods if pod.owner)
        if not taken:
            return NO_HARM
        before = Counter(pod.owner for pod in gone if not pod.terminating)
        left = {
            owner: sum(bool(pod.node) and not pod.terminating for pod in self.ledger.pods_of(owner))
            - before[owner]
            for owner in taken
        }
        gpus = sum(pod.resources.get(self._needs.gpu_resource, 0) for pod in pods)
        if self.way is Way.MOVING:
            return NO_HARM._replace(share=len(pods), gpus=gpus)
        return Harm(
            max(self.ledger.occupants[owner].priority for owner in taken),
            sum(taken[owner] >= left[owner] for owner in taken),
            round(sum(taken[owner] / max(1, left[owner]) for owner in taken), 6),
            gpus,
        )

    @property
    def replicas(self) -> int:
        """That have a place."""
        return len(self.places) // self.candidate.layout.nodes

    def hold(self) -> Hold:
        """For the ledger."""
        leaving = {uid: pod.owner for uid, pod in self.leaving.items() if pod.owner}
        there = (pod.uid for node in self.places for pod in self._pods.get(node, ()))
        staying = frozenset(there) - self.leaving.keys()
        nodes = {node: _times(self._needs, count) for node, count in Counter(self.places).items()}
        return Hold(self.way, self.candidate.pool.name, nodes, self.rank, self.replicas, leaving, staying)


def _times(needs: Needs, pods: int) -> dict[str, int]:
    """What so many request."""
    return {name: amount * pods for name, amount in needs.resources.items()}


def fit_elsewhere(ledger: Ledger, pods: Iterable[Pod], avoided: Sequence[str]) -> bool:
    """Whether a replacement for each has room on another node, the largest placed first."""
    taken: dict[str, Counter[str]] = {}
    claims = [ledger.claim_of(pod) for pod in pods if not pod.terminating]
    for claim in sorted(claims, key=lambda each: -each.needs.gpus if each else 0):
        if claim is None:
            return False
        needs = claim.needs
        nodes = (node for node in ledger.nodes_with_gpus(needs, needs.gpus, {}) if node.name not in avoided)
        roomy = [node for node in nodes if ledger.fits(node, needs, taken)]
        if not roomy:
            return False
        fullest = min(roomy, key=lambda node: ledger.free(node, needs.gpu_resource, taken))
        taken.setdefault(fullest.name, Counter()).subtract(needs.resources)
    return True
