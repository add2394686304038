"""The nodes that an autoscaler would add, for planning on top of plans that exist only on paper."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from plimsoll.api.names import GPU_RESOURCE
from plimsoll.cluster.ledger import Claim, Ledger
from plimsoll.cluster.needs import Constraints, Requirement, is_gpu_resource
from plimsoll.cluster.nodes import Node
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.slices import PROFILE_FIELD
from plimsoll.cluster.supply import on_a_new_node, slices_of

_AMPLE = 2**62


class _OnlyGPUsCount(dict[str, int]):
    """What a node of unknown size has: as when it is booked, all but its GPUs is taken to suffice."""

    def get(self, key: str, default: object = None) -> int:
        return super().get(key, 0) if is_gpu_resource(key) else _AMPLE


@dataclass
class NewNode:
    """A node of a pool, which takes on the labels that its pods ask for."""

    name: str
    pool: str
    labels: dict[str, str]
    like: Node
    _used: dict[str, int] = field(default_factory=dict)
    _constraints: set[Constraints] = field(default_factory=set)

    @classmethod
    def for_pod(cls, name: str, ledger: Ledger, pool: Pool, claim: Claim) -> "NewNode":
        """It is like the pool's present nodes, if there are any."""
        labels = pool.selector_for(claim.slice)
        if claim.slice and claim.slice.resource == GPU_RESOURCE:
            labels[PROFILE_FIELD] = claim.slice.profile
        members = [
            each for each in ledger.selected_nodes(pool.membership) if each.gpu_resource == pool.gpu_resource
        ]
        like = next((node for node in members if not node.problem and node.offers(claim.slice)), None)
        if like is None:
            slices = {each: on_a_new_node(ledger, pool, each) for each in slices_of(ledger, pool)}
            offered = {each.resource: count for each, count in slices.items()}
            whole = {pool.gpu_resource: on_a_new_node(ledger, pool, None)}
            like = Node(name, {}, _OnlyGPUsCount(whole | offered), slices=slices)
        return cls(name, pool.name, labels, like)

    @property
    def is_full(self) -> bool:
        """Whether all its GPUs are taken."""
        offered = self.like.allocatable.items()
        return all(self._used.get(name, 0) >= count for name, count in offered if is_gpu_resource(name))

    def has_room_for(self, claim: Claim) -> bool:
        """Whether one of the claim's pods could join those that it has."""
        needs, allocatable = claim.needs, self.like.allocatable
        if claim.pool != self.pool or not needs.constraints.could_select(self.labels):
            return False
        labels = _labels_for(needs.constraints, self.labels)
        return all(each.select(labels) for each in self._constraints) and all(
            self._used.get(name, 0) + amount <= allocatable.get(name, 0)
            for name, amount in needs.resources.items()
        )

    def take(self, claim: Claim) -> None:
        """Gives one of the claim's pods a place."""
        self.labels = _labels_for(claim.needs.constraints, self.labels)
        self._constraints.add(claim.needs.constraints)
        for name, amount in claim.needs.resources.items():
            self._used[name] = self._used.get(name, 0) + amount

    def as_node(self) -> Node:
        """For the ledger."""
        return Node(self.name, self.labels, self.like.allocatable, slices=self.like.slices)


def _labels_for(constraints: Constraints, known: Mapping[str, str]) -> dict[str, str]:
    """`known`, and whatever else a node needs to be selected."""
    labels = dict(known)
    for selector in constraints.selectors:
        possible = (
            term for term in selector if all(each.holds(labels) for each in term if each.key in labels)
        )
        for requirement in next(possible, ()):
            if not requirement.holds(labels):
                labels.setdefault(requirement.key, _value_for(requirement))
    return labels


def _value_for(requirement: Requirement) -> str:
    value = next(iter(requirement.values), "")
    step = {"Gt": 1, "Lt": -1}.get(requirement.operator)
    return str(int(value) + step) if step and value.isdecimal() else value
