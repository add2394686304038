"""Where the operator would come to rest: `plan_fleet` again and again, on a cluster of paper."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from plimsoll.api.resource import Key
from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.paper_cluster import PaperCluster
from plimsoll.fleet.plan import plan_fleet
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot

_MOST_ROUNDS = 10_000


@dataclass(frozen=True, slots=True)
class Forecast:
    """Each outcome is the one that decided what comes to run, or that says why it does not."""

    outcomes: Mapping[Key, Outcome]
    at_rest: Mapping[Key, Snapshot]
    view: ClusterView
    paper: PaperCluster


def forecast(
    resources: Sequence[Snapshot],
    view: ClusterView,
    paper: PaperCluster,
    *,
    waits: bool,
    explained: Collection[Key] = (),
) -> Forecast:
    """With `waits`, the operator's patience for missing nodes runs out too."""
    snapshots = {
        each.resource.key: replace(
            each, policy=replace(each.policy, skips_to_the_end=True), blip_until=None, preempts=False
        )
        for each in resources
    }
    view = replace(view, ledger=view.ledger.fork())
    view.ledger.admission.skip_delays()
    told: dict[Key, Outcome] = {}
    active, waiting = list(snapshots), set[Key]()
    for number in range(_MOST_ROUNDS):
        # After the first round, those without a plan have been waiting for room.
        planned = plan_fleet(
            [snapshots[key] for key in active], view, explained=explained, together=not number
        )
        view, changed = planned.view, set()
        decided = sorted(
            ((snapshots[key], planned.outcomes[key]) for key in active), key=lambda pair: pair[0].rank
        )
        for (before, outcome), after in zip(decided, paper.carry_out(decided, view), strict=True):
            key = before.resource.key
            told[key], snapshots[key] = _more_telling(told.get(key), outcome), after
            changed |= {key} if (before.workloads, before.pods) != (after.workloads, after.pods) else set()
            waiting = waiting | {key} if outcome.wants_room else waiting - {key}
        asked = {owner for each in view.ledger.holds.values() for owner in each.leaving.values()}
        changed |= {key for key, each in snapshots.items() if each.owner in asked and key not in active}
        # In the first round, those planned early did not know whom they could ask to leave.
        if not changed and (number or not waiting):
            if not (waits and waiting):
                break
            waits = False
            snapshots = {
                key: replace(each, now=each.now + each.policy.node_wait_seconds)
                for key, each in snapshots.items()
            }
        active = [
            key for key in snapshots if key in changed or key in waiting or snapshots[key].owner in asked
        ]
    return Forecast(told, snapshots, view, paper)


def _more_telling(earlier: Outcome | None, later: Outcome) -> Outcome:
    """Once a plan runs, all that is said of it is that it is kept."""
    if earlier is None:
        return later
    is_same = earlier.plan and later.plan and earlier.plan.groups == later.plan.groups
    is_alike = is_same and (earlier.is_held, earlier.state.kind == "Stalled") == (
        later.is_held,
        later.state.kind == "Stalled",
    )
    told = earlier if is_alike else later
    return replace(
        told,
        downtime=earlier.downtime or later.downtime,
        claims=later.claims,
        plan_in_force=later.plan_in_force,
    )
