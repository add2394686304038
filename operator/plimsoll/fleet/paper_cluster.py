"""A cluster on paper, where plans have been carried out: the workloads, their ready pods and their nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from plimsoll.api.resource import Key
from plimsoll.api.status import Plan
from plimsoll.cluster.ledger import Claim, Ledger
from plimsoll.cluster.new_nodes import NewNode
from plimsoll.cluster.nodes import Node, Owner, Pod
from plimsoll.cluster.pools import Pool
from plimsoll.rollout.multi_node import as_replicas
from plimsoll.rollout.reconcile import standing_claims
from plimsoll.rollout.snapshot import Outcome, Snapshot
from plimsoll.workload.observed import EnginePod, Workload, workload_from_object


@dataclass(frozen=True, slots=True)
class RolledOut:
    """One resource whose rollout has finished."""

    owner: Owner
    plan: Plan
    pool: Pool
    workload: Workload
    claim: Claim
    nodes: list[str]  # one for each pod

    @property
    def pods(self) -> list[Pod]:
        """As the ledger holds them."""
        name, resources = f"{self.owner[0]}/{self.workload.name}", self.claim.needs.resources
        return [
            Pod(f"{name}-{index}", node, resources, owner=self.owner, workload_id=self.workload.workload_id)
            for index, node in enumerate(self.nodes)
        ]


class PaperCluster:
    """Changes the ledger that it is given, as Kubernetes and a node autoscaler would."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.running: dict[Key, RolledOut] = {}
        self._added_nodes: list[Node] = []

    def on(self, ledger: Ledger, keys: Iterable[Key]) -> "PaperCluster":
        """These resources, and every node that was added, beside the nodes and pods of another ledger."""
        moved = PaperCluster(ledger)
        moved._add_nodes(self._added_nodes)
        for key in keys:
            if key in self.running:
                moved._run(key, self.running[key])
        return moved

    def seen_by(self, snapshot: Snapshot, *, has_waited: bool = False) -> Snapshot:
        """With the resource's workload, pods and status. `has_waited` ends its patience for room."""
        running = self.running.get(snapshot.resource.key)
        if running is None:
            return snapshot
        workload = replace(running.workload, has_completed=not has_waited)
        size, pods = workload.group_size, []
        for index, pod in enumerate(running.pods):
            is_bound = pod.node in self.ledger.nodes
            pods.append(
                EnginePod(
                    pod.uid,
                    pod.uid,
                    workload.workload_id,
                    workload.template_hash,
                    node=pod.node if is_bound else None,
                    ready=is_bound,
                    goes_first=True,  # spares a move the step in which the operator only marks pods
                    group=index // size if size > 1 else None,
                    is_worker=index % size > 0,
                )
            )
        resource = snapshot.resource.with_status({"plan": running.plan.to_object()})
        return replace(snapshot, resource=resource, workloads=[workload], pods=as_replicas(pods, [workload]))

    def book_as_it_runs(self, snapshot: Snapshot) -> None:
        """Takes back what was booked for a plan that will not be carried out."""
        running = self.running.get(snapshot.resource.key)
        self.ledger.book(snapshot.owner, {running.workload.workload_id: running.claim} if running else {})

    def carry_out(self, decided: Sequence[tuple[Snapshot, Outcome]]) -> None:
        """Runs these booked outcomes to their end. One without a plan changes nothing."""
        finished = {
            snapshot.resource.key: self._stop_outgoing_pods(snapshot, outcome)
            for snapshot, outcome in decided
            if outcome.plan
        }
        for each in finished.values():
            needs = each.claim.needs
            for name, held in self.ledger.seats_of(each.owner).items():
                each.nodes.extend([name] * (held[needs.gpu_resource] // needs.gpus))
        for each in finished.values():
            self.ledger.book(each.owner, {})
        self._add_nodes(self._nodes_for_the_rest(finished.values()))
        for key, each in finished.items():
            self._run(key, each)

    def _stop_outgoing_pods(self, snapshot: Snapshot, outcome: Outcome) -> RolledOut:
        """The result has only the pods that stay; the others are booked."""
        plan, chosen = outcome.plan, outcome.decision and outcome.decision.chosen
        assert plan
        assert chosen
        workload = replace(
            workload_from_object(outcome.objects[0]), replicas=plan.replicas, is_current=True, surges=True
        )
        claim = standing_claims([workload], snapshot.rank)[workload.workload_id]
        old = self.running.pop(snapshot.resource.key, None)
        staying: list[str] = []
        if old and (old.workload.workload_id, old.claim.needs) == (workload.workload_id, claim.needs):
            staying = [name for name in old.nodes if name in self.ledger.nodes][: claim.count]
        for pod in old.pods if old else ():
            self.ledger.set_pod(pod.uid, None)
        running = RolledOut(snapshot.owner, plan, chosen.pool, workload, claim, staying)
        self._run(snapshot.resource.key, running)
        return running

    def _nodes_for_the_rest(self, finished: Iterable[RolledOut]) -> list[Node]:
        added: list[NewNode] = []
        unfilled: list[NewNode] = []
        for each in sorted(finished, key=lambda each: -each.claim.needs.gpus):
            for _ in range(each.claim.count - len(each.nodes)):
                node = next((node for node in unfilled if node.has_room_for(each.claim)), None)
                if node is None:
                    name = f"new node {len(self._added_nodes) + len(added) + 1}"
                    added.append(node := NewNode.for_pod(name, self.ledger, each.pool, each.claim))
                    unfilled.append(node)
                node.take(each.claim)
                each.nodes.append(node.name)
                if node.is_full:
                    unfilled.remove(node)
        return [node.as_node() for node in added]

    def _add_nodes(self, nodes: Sequence[Node]) -> None:
        self._added_nodes += nodes
        for node in nodes:
            self.ledger.set_node(node.name, node)

    def _run(self, key: Key, running: RolledOut) -> None:
        self.running[key] = running
        for pod in running.pods:
            self.ledger.set_pod(pod.uid, pod)
        self.ledger.book(running.owner, {running.workload.workload_id: running.claim})
