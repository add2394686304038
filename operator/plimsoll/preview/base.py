"""Plans files against an earlier version of them, which is taken to be running."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from plimsoll.api.resource import Key
from plimsoll.cluster.view import ClusterView
from plimsoll.errors import PlimsollError
from plimsoll.fleet.bill import Bill
from plimsoll.fleet.change import change_of, deletion_of
from plimsoll.fleet.forecast import Forecast, forecast
from plimsoll.fleet.paper_cluster import PaperCluster
from plimsoll.manifests.base import left_out, read_base
from plimsoll.manifests.folders import is_empty_folder
from plimsoll.manifests.inventory import Inventory, read_inventory
from plimsoll.preview.costs import costs_of
from plimsoll.preview.files import (
    as_running,
    assumed_of,
    check_specs,
    snapshots_of,
    view_of,
    with_model,
)
from plimsoll.preview.plans import Planned, Plans
from plimsoll.rollout.outcome import Notice, Outcome, State
from plimsoll.rollout.policy import Policy
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.bookings import standing_claims

_DELETED = Outcome(State("Ready", Notice("Deleted", "it is no longer in the files")))
_LONG_AGO = "1970-01-01T00:00:00Z"


def base_planner(
    paths: Sequence[str], base_paths: Sequence[str], namespace: str, policy: Policy, *, recursive: bool
) -> tuple[Inventory, Callable[[Inventory, Collection[Key]], Plans]]:
    """The files, and what the operator would do with them where the base runs. Either may be empty."""
    if "-" in paths and "-" in base_paths:
        raise PlimsollError("-f and --base cannot both read standard input: save one of them to a file")
    head = _read_head(paths, namespace, recursive)
    base, reading_notes = read_base(base_paths, namespace, head, recursive=recursive)
    before, bill_before, notes = _run_base(base, policy)
    return head, partial(_against, base, before, bill_before, [*notes, *reading_notes], policy)


def _against(
    base: Inventory,
    before: Forecast,
    bill_before: Bill,
    notes: Sequence[str],
    policy: Policy,
    head: Inventory,
    explained: Collection[Key],
) -> Plans:
    bare, assumptions = view_of(head)
    view = replace(bare, ledger=bare.ledger.fork())
    for node in before.paper.added_nodes:
        view.ledger.set_node(node.name, node)
    snapshots = [
        with_model(_running(each, before, view), head.config_maps)
        for each in snapshots_of(head, view, policy)
    ]
    paper = PaperCluster(before.paper.added_nodes, before.paper.pods_made)
    after = forecast(snapshots, view, paper, waits=True, explained=explained)
    check_specs(head, after.outcomes)
    kept = [
        Planned(each.resource, after.outcomes[key], change_of(each, after.outcomes[key], after.at_rest[key]))
        for each, key in zip(snapshots, head.resources, strict=True)
    ]
    deleted = [
        Planned(resource, _DELETED, deletion_of(before.outcomes[key].plan_in_force))
        for key, (resource, _) in base.resources.items()
        if key not in head.resources
    ]
    if not head.resources:
        assumptions = [*head.unread_notes(), "The files hold no InferenceDeployment."]
    # Over the files' own nodes, so that those which the base added count as they do without a base.
    costs = costs_of(bare, snapshots, after.outcomes, head.pools)
    return Plans([*kept, *deleted], [*assumptions, *assumed_of(kept), *notes], costs, bill_before)


def _read_head(paths: Sequence[str], namespace: str, recursive: bool) -> Inventory:
    """A `kustomize build` that fails prints nothing, which must not pass as a plan to delete everything."""
    named = [path for path in paths if not is_empty_folder(path)]
    head = read_inventory(named, namespace, recursive=recursive)
    if not head.objects and any(not Path(path).is_dir() for path in named):
        raise PlimsollError(
            "-f gives no object at all: check the command that made it, "
            "or name an empty folder to plan the removal of everything"
        )
    return head


def _run_base(base: Inventory, policy: Policy) -> tuple[Forecast, Bill, list[str]]:
    view, _ = view_of(base)
    snapshots = as_running(base, view, policy)
    found, notes = forecast(snapshots, view, PaperCluster(), waits=False), []
    for key, outcome in found.outcomes.items():
        name, reason = "/".join(key), outcome.state.notice.reason
        if outcome.error:
            notes.append(left_out(f"{name}: {outcome.error}"))
        elif outcome.plan is None and outcome.state.kind == "Stalled":
            notes.append(
                f"In the base, {name} cannot be placed ({reason}), so it is assumed not to be running."
            )
    return found, costs_of(view, snapshots, found.outcomes, base.pools).bill, notes


def _running(snapshot: Snapshot, before: Forecast, view: ClusterView) -> Snapshot:
    """With what the base left running of it, which is entered in the ledger of `view`."""
    earlier = before.at_rest.get(snapshot.resource.key)
    now = snapshot.policy.node_wait_seconds  # the base is past its first minutes
    if earlier is None:
        return replace(snapshot, now=now)
    resource = replace(snapshot.resource, created=_LONG_AGO, status=earlier.resource.status)
    snapshot = replace(snapshot, resource=resource, now=now, workloads=earlier.workloads, pods=earlier.pods)
    for pod in before.view.ledger.pods_of(snapshot.owner):
        view.ledger.set_pod(pod.uid, pod)
    view.ledger.book(snapshot.owner, standing_claims(snapshot.workloads, snapshot.rank))
    return snapshot
