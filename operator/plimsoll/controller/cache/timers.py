"""How long nodes have been unwell, and others' pods have left room unused. No object says so."""

from collections.abc import Collection

from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.needs import constraints_of
from plimsoll.cluster.nodes import Node, Pod
from plimsoll.rollout.policy import Policy
from plimsoll.workload.observed import Workload


class Blips:
    """Nodes that were well a moment ago."""

    def __init__(self) -> None:
        self._since: dict[str, tuple[float, Node]] = {}

    def take_in(self, name: str, new: Node | None, now: float, *, was_well: bool) -> None:
        """Hears of a change to a node."""
        if not (new and new.is_unwell):
            self._since.pop(name, None)
        elif was_well:
            self._since[name] = now, new

    def until(
        self, workloads: list[Workload], hosts: Collection[str | None], policy: Policy, now: float
    ) -> float | None:
        """When the last blip of a node that these workloads use (`hosts`) or could use stops being one."""
        young = [
            (end, node) for since, node in self._since.values() if (end := since + policy.blip_seconds) > now
        ]
        constraints = [constraints_of(each.pod_spec) for each in workloads] if young else []
        return max(
            (
                end
                for end, node in young
                if node.name in hosts or any(each.select(node.labels) for each in constraints)
            ),
            default=None,
        )


class PendingPods:
    """Others' pods that wait for GPUs. One that leaves free GPUs unused is waiting for something else."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._pods: dict[str, tuple[Pod, float | None]] = {}  # by uid, and since when it has had room

    def take_in(self, uid: str, pod: Pod | None) -> None:
        """Hears of a change to a pod."""
        if not (pod and pod.constraints):
            self._pods.pop(uid, None)
        elif uid not in self._pods or self._pods[uid][0] != pod:
            self._pods[uid] = pod, None

    def release_unused_room(self, policy: Policy, now: float) -> None:
        """A pod that no scheduler has tried may belong to a slow one, and gets longer."""
        for uid, (pod, since) in self._pods.items():
            since = (now if since is None else since) if self._ledger.seats_of(("", uid)) else None
            self._pods[uid] = pod, since
            if since is not None and now - since >= (
                policy.answer_seconds if pod.is_refused else policy.node_wait_seconds
            ):
                self._ledger.book(("", uid), {})
