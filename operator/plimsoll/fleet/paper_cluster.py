"""A cluster on paper: it does at once what Kubernetes and a node autoscaler would do with an outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from plimsoll.cluster.ledger import Claim
from plimsoll.cluster.new_nodes import NewNode
from plimsoll.cluster.nodes import Node, Pod
from plimsoll.cluster.view import ClusterView
from plimsoll.rollout.multi_node import as_replicas
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.endpoint.helpers import HelperState, helper_of
from plimsoll.workload.kinds import is_workload, read_workload
from plimsoll.workload.observed import EnginePod, Workload


class PaperCluster:
    """Every pod that finds a node gets ready, unless it is already known to fail."""

    def __init__(self, added_nodes: Sequence[Node] = (), pods_made: int = 0) -> None:
        self.added_nodes = list(added_nodes)
        self.pods_made = pods_made

    def carry_out(self, decided: Sequence[tuple[Snapshot, Outcome]], view: ClusterView) -> list[Snapshot]:
        """What each resource then looks like. The ledger of `view` is changed to match."""
        scaled = [(self._scaled(*pair, view), pair[1]) for pair in decided]
        placed = [(self._on_present_nodes(*pair, view), pair[1]) for pair in scaled]
        added: list[NewNode] = []
        grown = {
            snapshot.resource.key: self._on_new_nodes(snapshot, outcome, view, added)
            for snapshot, outcome in sorted(placed, key=lambda pair: -_widest(pair[1]))
        }
        self.added_nodes += [node.as_node() for node in added]
        for node in added:
            view.ledger.set_node(node.name, node.as_node())
        return [_entered(grown[snapshot.resource.key], outcome, view) for snapshot, outcome in placed]

    def _scaled(self, snapshot: Snapshot, outcome: Outcome, view: ClusterView) -> Snapshot:
        """With the outcome's workloads and their pods, one by one."""
        workloads, pods = list(_workloads(snapshot, outcome)), []
        for workload in workloads:
            replicas = [
                each
                for each in snapshot.pods_of(workload.workload_id)
                if all(pod.node in view.ledger.nodes for pod in each.pods if pod.node)
            ]
            if workload.kind.removes_last_first:
                replicas = [each for each in replicas if (each.index or 0) < workload.replicas]
            replicas.sort(key=lambda each: (not each.node, not each.ready, each.goes_first))
            taken = {each.index for each in replicas}
            indexes = (index for index in count() if index not in taken)
            pods += [pod for each in replicas[: workload.replicas] for pod in each.pods]
            for _ in range(0 if workload.creation_failure else workload.replicas - len(replicas)):
                pods += self._new_replica(workload, next(indexes))
        staying = {pod.uid for pod in pods}
        for held in list(view.ledger.pods_of(snapshot.owner)):
            if held.uid not in staying:
                view.ledger.set_pod(held.uid, None)
        marked = set(outcome.first_to_go)
        pods = [
            replace(
                pod,
                goes_first=pod.goes_first or pod.name in marked,
                nominated_node=outcome.nominations.get(pod.name),
            )
            for pod in pods
        ]
        made = (helper_of(each["metadata"].get("labels")) for each in outcome.objects)
        helpers = {each: HelperState(ready=1) for each in made if each} | dict(snapshot.helpers)
        return replace(snapshot, workloads=workloads, pods=pods, helpers=helpers)

    def _new_replica(self, workload: Workload, index: int) -> Iterator[EnginePod]:
        for rank in range(workload.pods_per_replica):
            self.pods_made += 1
            yield EnginePod(
                name := f"{workload.name}-{self.pods_made}",
                name,
                workload.workload_id,
                workload.template_hash,
                restarted_at=workload.restarted_at,
                unschedulable="no node has room",
                lacks_room=True,
                index=index if workload.kind.removes_last_first else None,
                is_worker=rank > 0,
            )

    def _on_present_nodes(self, snapshot: Snapshot, outcome: Outcome, view: ClusterView) -> Snapshot:
        ledger, pods = view.ledger, list(snapshot.pods)
        for workload_id, claim in (outcome.claims or {}).items():
            waiting = [n for n, pod in enumerate(pods) if pod.workload_id == workload_id and pod.lacks_room]
            seats, needs = ledger.seats_of(snapshot.owner) if waiting else {}, claim.needs
            nodes = ledger.nodes_with_gpus(needs, needs.gpus, seats) if waiting else ()
            fullest_first = sorted(
                nodes, key=lambda node: (node.name not in seats, ledger.free(node, needs.gpu_resource, seats))
            )
            places = [node.name for node in fullest_first for _ in range(ledger.fits(node, needs, seats))]
            for n, node in zip(waiting, places, strict=False):
                pods[n] = _bound(pods[n], node)
                ledger.set_pod(pods[n].uid, _held(snapshot, pods[n], claim, view))
        return replace(snapshot, pods=pods)

    def _on_new_nodes(
        self, snapshot: Snapshot, outcome: Outcome, view: ClusterView, added: list[NewNode]
    ) -> Snapshot:
        pods, pools = list(snapshot.pods), {pool.name: pool for pool in view.pools}
        for n, pod in enumerate(pods):
            claim = (outcome.claims or {}).get(pod.workload_id)
            if not (pod.lacks_room and claim and (pool := pools.get(claim.pool or ""))):
                continue
            node = next(
                (each for each in reversed(added) if not each.is_full and each.has_room_for(claim)), None
            )
            if node is None and pool.name not in view.out_of_stock:
                size = len(view.ledger.selected_nodes(pool.membership)) + sum(
                    each.pool == pool.name for each in added
                )
                name = f"new node {len(self.added_nodes) + len(added) + 1}"
                node = NewNode.for_pod(name, view.ledger, pool, claim)
                if not (pool.unlimited or size < (pool.spec.max_nodes or 0)) or not node.has_room_for(claim):
                    continue
                added.append(node)
            if node:
                node.take(claim)
                pods[n] = _bound(pod, node.name)
        return replace(snapshot, pods=pods)


def _widest(outcome: Outcome) -> int:
    return max((claim.needs.gpus for claim in (outcome.claims or {}).values()), default=0)


def _workloads(snapshot: Snapshot, outcome: Outcome) -> Iterator[Workload]:
    applied = {each.name: each for each in map(read_workload, filter(is_workload, outcome.objects))}
    for live in snapshot.workloads:
        if written := applied.pop(live.name, None):
            yield replace(live, record=written.record, replicas=written.replicas)
        elif outcome.kept is None or live.name in outcome.kept:
            yield replace(live, replicas=(outcome.kept or {}).get(live.name, live.replicas))
    yield from (replace(each, has_completed=True) for each in applied.values())


def _bound(pod: EnginePod, node: str) -> EnginePod:
    return replace(pod, node=node, ready=True, unschedulable=None, lacks_room=False, nominated_node=None)


def _held(snapshot: Snapshot, pod: EnginePod, claim: Claim, view: ClusterView) -> Pod:
    charge = view.ledger.admission.charge(snapshot.resource.namespace, claim.needs.pod_spec)
    return Pod(
        pod.uid,
        pod.node,
        claim.needs.resources,
        owner=snapshot.owner,
        workload_id=pod.workload_id,
        charge=charge,
    )


def _entered(snapshot: Snapshot, outcome: Outcome, view: ClusterView) -> Snapshot:
    """Puts its pods in the ledger, and its plan in its status."""
    known = {pod.uid for pod in view.ledger.pods_of(snapshot.owner) if pod.node}
    for pod in snapshot.pods:
        if pod.node and pod.uid not in known and (claim := (outcome.claims or {}).get(pod.workload_id)):
            view.ledger.set_pod(pod.uid, _held(snapshot, pod, claim, view))
    pods = [
        replace(pod, ready=True)
        if pod.node and not (pod.ready or pod.exit_reason or pod.waiting_reason)
        else pod
        for pod in snapshot.pods
    ]
    plan = outcome.plan_in_force
    resource = snapshot.resource.with_status({"plan": plan.to_object()}) if plan else snapshot.resource
    return replace(snapshot, resource=resource, pods=as_replicas(pods, snapshot.workloads))
