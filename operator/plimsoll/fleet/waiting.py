"""What a resource that is short of room waits for, so that it is planned again only if that has come."""

from dataclasses import replace

from plimsoll.cluster.ledger import Ledger
from plimsoll.fleet.making_room import SHORT_OF_ROOM, could_make_room, shapes_wanted
from plimsoll.fleet.plan import passed_over_holds
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot

_ANY_NUMBER = 10**6


class RoomWatch:
    """The questions that a plan asked of the ledger, and their answers. To ask again takes no planning.

    `snapshot.view` has the live ledger, with the outcome booked.
    """

    def __init__(self, snapshot: Snapshot, outcome: Outcome) -> None:
        self._snapshot, self._ledger = snapshot, snapshot.view.ledger
        self._candidates = _asking(snapshot, outcome)
        wanted = () if self._candidates is None else shapes_wanted(snapshot, outcome)
        self._wanted = [(_on(self._ledger, each), missing) for each, missing in wanted]
        self._when_asked = None if self._candidates is None else (self._ledger.spare(), self._outranked())
        self._quoted = None if self._candidates is None else self._figures()
        self._answers = self._ask()

    def could_end(self) -> bool:
        """Whether a new plan could differ in more than the figures in its messages."""
        if self._candidates is None:
            return True
        now = self._ledger.spare(), self._outranked()
        if now == self._when_asked and not self._has_quotas:
            return False
        if self._ask() != self._answers:
            return True
        self._when_asked = now
        return False

    def could_make_room(self) -> bool:
        """Whether it also matters whose pods hold the GPUs."""
        return self._could_make_room(self._ledger_for_its_rank())

    def has_old_figures(self) -> bool:
        """Whether its messages may quote other free GPUs than there are now."""
        return self._candidates is not None and (self._has_quotas or self._figures() != self._quoted)

    def _figures(self) -> object:
        spare = self._ledger_for_its_rank().spare()
        can_grow = any(pool.spec.max_nodes for pool in self._snapshot.view.pools)
        return spare.free, spare.holds, can_grow and spare.unseated

    def _outranked(self) -> int:
        """Resources that it could preempt. After a restart they are known only once they are planned."""
        return sum(each.priority < self._snapshot.priority for each in self._ledger.occupants.values())

    @property
    def _has_quotas(self) -> bool:
        return self._ledger.admission.governs(self._snapshot.resource.namespace)

    def _ledger_for_its_rank(self) -> Ledger:
        if not (holders := passed_over_holds(self._ledger, self._snapshot)):
            return self._ledger
        ledger = self._ledger.fork()
        for holder in holders:
            ledger.hold(holder, None)
        return ledger

    def _fresh(self, ledger: Ledger, candidate: Candidate) -> Candidate:
        """A room query remembers only what was left of a quota, so most can be asked again as they are."""
        return candidate if ledger is self._ledger and not self._has_quotas else _on(ledger, candidate)

    def _could_make_room(self, ledger: Ledger) -> bool:
        snapshot = replace(self._snapshot, view=replace(self._snapshot.view, ledger=ledger))
        return could_make_room(snapshot, [(self._fresh(ledger, each), n) for each, n in self._wanted])

    def _ask(self) -> object:
        if self._candidates is None:
            return None
        ledger = self._ledger_for_its_rank()
        queries = [self._fresh(ledger, each).room_query for each in self._candidates]
        return (
            ledger.node_changes,
            [each.room(_ANY_NUMBER) for each in queries],
            [each.room_beside_others(_ANY_NUMBER) for each in queries if self._snapshot.workloads],
            [each.quota.replicas_now for each in queries if each.quota],
            # Any GPU that comes free may then be the one that lets a node be cleared.
            self._could_make_room(ledger) and ledger.spare(),
        )


def _asking(snapshot: Snapshot, outcome: Outcome) -> list[Candidate] | None:
    """The candidates whose room decides it. None where more than that does, as in a rollout or a move."""
    decision = outcome.decision
    if decision is None or outcome.hold or outcome.is_held or snapshot.blip_until:
        return None
    if snapshot.workloads or decision.chosen:
        is_short = outcome.state.notice.reason in SHORT_OF_ROOM
        if not (is_short and decision.kept and len(snapshot.workloads) == 1 and not decision.split):
            return None
    usable = (
        each
        for each in decision.candidates
        # A refusal is made without the learnt speeds, by which a slow shape may do after all.
        if not each.sizing.verdict
        or each.is_forced
        or each is decision.chosen
        or (snapshot.speeds and each.sizing.doubtful)
    )
    return [_on(snapshot.view.ledger, each) for each in usable]


def _on(ledger: Ledger, candidate: Candidate) -> Candidate:
    """The same shape, with nothing remembered of its room."""
    return replace(candidate, view=replace(candidate.view, ledger=ledger))
