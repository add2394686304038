"""Room that is kept on named nodes while other pods leave it, and which pods can be asked to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from plimsoll.cluster.needs import Resources
from plimsoll.cluster.nodes import Owner, Pod


class Way(Enum):
    """How the room comes free."""

    WAITING = auto()  # as its pods end by themselves
    MOVING = auto()  # their replacements start elsewhere first
    PREEMPTING = auto()  # they stop


@dataclass(frozen=True, slots=True)
class Hold:
    """One owner's. The ledger counts it as used even while the nodes are still full."""

    way: Way
    pool: str
    nodes: Mapping[str, Resources]
    rank: tuple[int, str] | None = None  # None: it empties a node, and any replica that wants it goes first
    replicas: int = 0
    leaving: Mapping[str, Owner] = field(default_factory=dict)  # by pod uid
    staying: frozenset[str] = frozenset()  # the other pods that were on the nodes

    def displaces(self, pod: Pod) -> bool:
        """A replacement that the scheduler puts on the same node must leave it too."""
        if pod.uid in self.leaving:
            return True
        is_newcomer = pod.node in self.nodes and pod.uid not in self.staying
        return self.way is Way.MOVING and is_newcomer and pod.owner in self.leaving.values()

    def covers(self, other: "Hold") -> bool:
        """Whether it keeps all that the other did."""
        return all(
            self.nodes.get(node, {}).get(name, 0) >= amount
            for node, resources in other.nodes.items()
            for name, amount in resources.items()
        )

    def binds(self, rank: tuple[int, str]) -> bool:
        """Whether a resource of this rank must leave the room alone. Ages tie within a second."""
        if self.rank is None:
            return False
        return rank >= self.rank if self.way is Way.WAITING else rank[0] >= self.rank[0]


@dataclass(frozen=True, slots=True)
class Occupant:
    """What others may ask of a resource's pods. One that is paused or cannot be planned has none."""

    priority: int
    may_move: bool = False
    # Where a scale-down cannot pick its pods: the uids of each replica, in the order that they would go.
    last_first: tuple[tuple[str, ...], ...] = ()
