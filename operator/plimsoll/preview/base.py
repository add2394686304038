"""Plans files against an earlier version of them, which is taken to be running."""

from collections.abc import Sequence
from dataclasses import replace

from plimsoll.api.resource import Key
from plimsoll.cluster.supply import idle_cost_per_hour
from plimsoll.cluster.view import ClusterView
from plimsoll.errors import PlimsollError
from plimsoll.fleet.change import change_of, deletion_of, is_held_back
from plimsoll.fleet.paper_cluster import PaperCluster
from plimsoll.manifests.base import left_out, read_base
from plimsoll.manifests.folders import is_empty_folder
from plimsoll.manifests.inventory import Inventory, read_inventory
from plimsoll.preview.files import assumed_groups, fleet_of, ledger_of, outcome_of, snapshots_of
from plimsoll.preview.plans import Planned, Plans
from plimsoll.rollout.progress import while_paused
from plimsoll.rollout.snapshot import Notice, Outcome, Policy, Snapshot, State

_DELETED = Outcome(State("Ready", Notice("Deleted", "it is no longer in the files")))


def plan_against_base(
    paths: Sequence[str], base_paths: Sequence[str], namespace: str, policy: Policy, *, recursive: bool
) -> Plans:
    """What the operator would do with the files, on a cluster where the base runs. Either may be empty."""
    if "-" in paths and "-" in base_paths:
        raise PlimsollError("-f and --base cannot both read standard input: save one of them to a file")
    head = read_inventory(
        [path for path in paths if not is_empty_folder(path)], namespace, recursive=recursive
    )
    base, reading_notes = read_base(base_paths, namespace, head, recursive=recursive)
    before, notes = _run_base(base, policy)
    view, assumptions = fleet_of(head)
    cluster = before.on(view.ledger, head.resources)
    snapshots = snapshots_of(head, view, policy)
    planned = _apply(head, cluster, snapshots)
    deleted = [
        Planned(resource, _DELETED, deletion_of(running.plan if running else None))
        for key, (resource, _) in base.resources.items()
        if key not in head.resources
        for running in [before.running.get(key)]
    ]
    if not head.resources:
        assumptions = [*head.unread_notes(), "The files hold no InferenceDeployment."]
    kept = [planned[key] for key in head.resources]
    idle = _idle_cost_per_hour(head, view, cluster)
    return Plans([*kept, *deleted], [*assumptions, *assumed_groups(kept), *notes, *reading_notes], idle)


def _run_base(base: Inventory, policy: Policy) -> tuple[PaperCluster, list[str]]:
    view, _ = fleet_of(base)
    decided, notes = [], []
    for snapshot in sorted(snapshots_of(base, view, policy), key=lambda each: -each.priority):
        name = "/".join(snapshot.resource.key)
        try:
            outcome = outcome_of(snapshot, base)
        except PlimsollError as error:
            notes.append(left_out(f"{name}: {error}"))
            continue
        if outcome.plan is None:
            reason = outcome.state.notice.reason
            notes.append(f"In the base, {name} cannot be placed ({reason}), so it is taken as not running.")
        view.ledger.book(snapshot.owner, outcome.claims or {})
        decided.append((snapshot, outcome))
    cluster = PaperCluster(view.ledger)
    cluster.carry_out(decided)
    return cluster, notes


def _apply(head: Inventory, cluster: PaperCluster, snapshots: Sequence[Snapshot]) -> dict[Key, Planned]:
    """As in the operator, what finds no room is tried again once the others' rollouts have freed theirs."""
    waiting = sorted(snapshots, key=lambda each: (-each.priority, each.resource.key not in cluster.running))
    planned: dict[Key, Planned] = {}
    has_waited = False
    while waiting:
        decided = []
        for bare in waiting:
            snapshot = cluster.seen_by(bare, has_waited=has_waited)
            is_paused = snapshot.resource.spec.paused
            outcome = Outcome(while_paused(snapshot)) if is_paused else outcome_of(snapshot, head)
            planned[bare.resource.key] = Planned(bare.resource, outcome, change_of(snapshot, outcome))
            if outcome.claims is not None:
                cluster.ledger.book(snapshot.owner, outcome.claims)
            decided.append((snapshot, outcome))
        still_waiting = [each for each in waiting if not planned[each.resource.key].is_placed]
        if has_waited and len(still_waiting) == len(waiting):
            break
        for each in still_waiting:
            cluster.book_as_it_runs(each)
        cluster.carry_out([pair for pair in decided if planned[pair[0].resource.key].is_placed])
        waiting, has_waited = still_waiting, True
    else:
        return planned
    cluster.carry_out([pair for pair in decided if not is_held_back(pair[1])])
    return planned


def _idle_cost_per_hour(head: Inventory, view: ClusterView, cluster: PaperCluster) -> float:
    """Over the files' own nodes, so that the nodes which the base added count as they do without a base."""
    if not any(pool.spec.max_nodes for pool in view.pools):
        return 0.0
    ledger = ledger_of(head)
    for running in cluster.running.values():
        claim = replace(running.claim, pool=running.plan.pool)
        ledger.book(running.owner, {running.workload.workload_id: claim})
    return sum(idle_cost_per_hour(ledger, pool) for pool in view.pools)
