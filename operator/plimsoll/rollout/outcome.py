"""What is decided for one resource."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.status import Advice, Alternative, Plan
from plimsoll.cluster.holds import Hold, Occupant
from plimsoll.cluster.ledger import Claim
from plimsoll.errors import PlimsollError
from plimsoll.planning.choice import Decision


class Notice(NamedTuple):
    """A reason in one word and a message: the stuff of conditions and Events."""

    reason: str
    message: str


Condition = tuple[bool | None, Notice]  # None is Unknown


class State(NamedTuple):
    """Which of kstatus's conditions holds, and why."""

    kind: str  # Ready, Reconciling or Stalled
    notice: Notice


def stalled(reason: str, message: str) -> State:
    """It will not get further without a change."""
    return State("Stalled", Notice(reason, message))


def reconciling(reason: str, message: str) -> State:
    """It is on its way."""
    return State("Reconciling", Notice(reason, message))


@dataclass(frozen=True, slots=True)
class Outcome:
    """What should exist, and what to tell the user."""

    state: State
    plan: Plan | None = None  # for the spec as it is written, once any rollout is over
    plan_in_force: Plan | None = None  # with what a move has yet to replace, or for the last good spec
    is_held: bool = False  # `plan` is not carried out
    declared_cost_per_hour: float = 0.0  # of the replicas for the declared load, whoever sets the count
    error: PlimsollError | None = None  # what is wrong with the spec
    alternatives: Sequence[Alternative] | None = None
    advice: Sequence[Advice] = ()
    conditions: Mapping[str, Notice] = field(default_factory=dict)  # more that hold, by type
    gateway: Condition | None = None  # GatewayReady

    objects: Sequence[Object] = ()  # to apply, workloads first
    # With `objects`, the inventory: other workloads that stay, and their replicas. All else is pruned.
    kept: Mapping[str, int] | None = None  # None: nothing is pruned
    first_to_go: Sequence[str] = ()  # pods to mark for the next scale-down
    nominations: Mapping[str, str] = field(default_factory=dict)  # pending pods, and the node kept for each
    briefings: Mapping[str, str] = field(default_factory=dict)  # wakers' pods, and what each is to be told
    seed_replicas: int | None = None  # for an unset spec.replicas, without which no autoscaler can start
    events: Sequence[Notice] = ()
    warnings: Sequence[Notice] = ()  # Events of type Warning
    downtime: bool = False  # the last serving replica stops now

    claims: Mapping[str, Claim] | None = None  # by workload; None: those of the workloads as they are
    hold: Hold | None = None  # room that is kept for it while others leave
    occupant: Occupant | None = None
    out_of_stock: Mapping[str, float] = field(default_factory=dict)  # what others should know too
    wants_room: bool = False  # look again when room appears
    wake_at: float | None = None
    # Its candidates read the ledger that it was made on, so it is good only while that stays as it was.
    decision: Decision | None = field(default=None, compare=False, repr=False)
