"""A workload as it runs: its pods, their GPUs and their price."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from plimsoll.api import kinds, names
from plimsoll.api.base import Object
from plimsoll.audit.reading import AUTOSCALER, Seen
from plimsoll.cluster.labels import identify
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.nodes import NodeProblem, node_from_object
from plimsoll.cluster.pools import Pool, discovered_pools, unlimited_pool
from plimsoll.cluster.slices import Slice, single_slice
from plimsoll.errors import PlimsollError
from plimsoll.importing.arguments import gpus_per_pod, known_flags_of
from plimsoll.importing.convert import Imported
from plimsoll.importing.kinds import LWS_NAME_LABEL
from plimsoll.json_values import at, items, mapping
from plimsoll.messages.figures import HOURS_PER_MONTH
from plimsoll.sizing.hardware.gpus import GPU, mig_slices
from plimsoll.vllm.flags import number
from plimsoll.workload.templates import checked_pool


class Hardware:
    """The cluster's nodes, and their pools: its GPUPools, and by their labels the nodes that are in none."""

    def __init__(self, seen: Seen, prices: Mapping[str, float]) -> None:
        self._prices = prices
        self.nodes = {node.name: node for node in map(node_from_object, seen.of(kinds.NODE))}
        self.pools: list[Pool] = []
        self.pool_of_node: dict[str, Pool] = {}
        ledger = self.empty_ledger()
        for each in seen.of(kinds.GPU_POOL):
            try:
                self._add(checked_pool(each["metadata"]["name"], each.get("spec")), ledger)
            except PlimsollError as error:
                seen.notes.append(f"The GPUPool {each['metadata']['name']} is ignored: {error}")
        for pool in discovered_pools(n for name, n in self.nodes.items() if name not in self.pool_of_node):
            is_taken = any(each.name == pool.name for each in self.pools)
            self._add(replace(pool, name=f"{pool.name}-other") if is_taken else pool, ledger)

    def empty_ledger(self) -> Ledger:
        """The nodes, with no pod on them."""
        ledger = Ledger()
        for name, node in self.nodes.items():
            ledger.set_node(name, node)
        return ledger

    def _add(self, pool: Pool, ledger: Ledger) -> None:
        members = ledger.selected_nodes(pool.membership)
        self.pools.append(pool := self._priced(pool.as_its_nodes_are(members)))
        self.pool_of_node = dict.fromkeys((each.name for each in members), pool) | self.pool_of_node

    def _priced(self, pool: Pool) -> Pool:
        if (price := self._prices.get(pool.gpu.name)) is None:
            return pool
        return replace(pool, spec=pool.spec.model_copy(update={"price_per_gpu_hour": price}))

    def pool_selected_by(self, selector: Mapping[str, str]) -> Pool | None:
        """For a workload whose nodes cannot be seen."""
        if not (identity := identify(selector)):
            return self.pools[0] if len(self.pools) == 1 and not selector else None
        if not any(each.gpu.name == identity.gpu.name for each in self.pools):
            self.pools.append(self._priced(unlimited_pool(identity.gpu.name)))
        return next(each for each in self.pools if each.gpu.name == identity.gpu.name)


@dataclass(frozen=True)
class Running:
    """`pool` is that of most of its pods. The cost is None unless every pod's GPU is known."""

    imported: Imported
    pods: Sequence[Object]
    replicas: int
    gpus_per_pod: int
    pool: Pool | None
    gpu: GPU | None
    cost_per_month: float | None
    pools: Sequence[Pool]
    autoscaler_min_replicas: int | None

    @property
    def key(self) -> tuple[str, str, str]:
        """Its namespace, name and kind."""
        workload = self.imported.workload
        return str(workload.namespace), workload.name, workload.kind

    @property
    def gpus(self) -> int:
        """Of all replicas; a slice counts as one."""
        return int(self.replicas * self.imported.workload.nodes * self.gpus_per_pod)

    @property
    def servers(self) -> list[Object]:
        """The ready pods that answer requests."""
        return [
            each
            for each in self.pods
            if at(each, "metadata", "labels", "leaderworkerset.sigs.k8s.io/worker-index") in (None, "0")
            and any(
                (c["type"], c["status"]) == ("Ready", "True") for c in items(each, "status", "conditions")
            )
        ]


def running_of(imported: Imported, seen: Seen, hardware: Hardware) -> Running:
    """Pods that wait for a node cost nothing."""
    workload = imported.workload
    containers = items(workload.template, "spec", "containers")
    per_pod = sum(map(gpus_per_pod, containers)) or _claimed_gpus(imported)
    selector = mapping(workload.template, "spec", "nodeSelector")
    pods = [each for each in seen.of(kinds.POD) if _is_its_pod(each, imported)]
    nodes = [each["spec"]["nodeName"] for each in pods]
    if kinds.POD.plural in seen.unread:
        nodes = [""] * workload.replicas * workload.nodes
    sliced = (
        Slice(name.removeprefix(names.MIG_RESOURCE_PREFIX), name)
        for each in containers
        for name in mapping(each, "resources", "limits")
        if name.startswith(names.MIG_RESOURCE_PREFIX)
    )
    asked_slice = next(sliced, None)

    def device(name: str) -> tuple[Pool, Slice | None] | None:
        node = hardware.nodes.get(name)
        pool = hardware.pool_of_node.get(name) if node else hardware.pool_selected_by(selector)
        part = asked_slice or single_slice(node.labels if node else selector)
        is_shared = node and node.problem is NodeProblem.SHARES_GPUS
        if not pool or not per_pod or is_shared or (part and part.profile not in mig_slices(pool.gpu)):
            return None
        return pool, part

    devices = [each for each in map(device, nodes) if each]
    counts = Counter(pool.name for pool, _ in devices)
    usual = max(devices, key=lambda each: counts[each[0].name]) if len(devices) == len(nodes) > 0 else None
    cost = per_pod * HOURS_PER_MONTH * sum(pool.price_of(part) for pool, part in devices)
    least = (
        at(each, "spec", "minReplicas") or 1
        for each in seen.of(AUTOSCALER)
        if each["metadata"]["namespace"] == workload.namespace
        and at(each, "spec", "scaleTargetRef", "name") == workload.name
    )
    return Running(
        imported,
        pods,
        replicas=-(-len(nodes) // workload.nodes),
        gpus_per_pod=per_pod,
        pool=usual[0] if usual else None,
        gpu=usual[0].gpu_of(usual[1]) if usual else None,
        cost_per_month=round(cost, 2) if len(devices) == len(nodes) else None,
        pools=list({pool.name: pool for pool, _ in devices}.values()),
        autoscaler_min_replicas=next(least, None),
    )


def gpus_used(imported: Imported) -> int | None:
    """By one replica, as its flags have it. None where a flag's value is not known."""
    if not imported.launch:
        return None
    flags, used = known_flags_of(imported.launch), 1
    for name in (f"{kind}-parallel-size" for kind in ("tensor", "pipeline", "data")):
        if imported.launch.values(name) and name not in flags:
            return None
        used *= int(number(flags.get(name)) or 1)
    return used


def _claimed_gpus(imported: Imported) -> int:
    has_claims = at(imported.workload.template, "spec", "resourceClaims")
    return int((gpus_used(imported) or 0) // imported.workload.nodes) if has_claims else 0


def _is_its_pod(pod: Object, imported: Imported) -> bool:
    """By its owner, as two workloads' selectors may overlap."""
    workload, metadata = imported.workload, pod["metadata"]
    is_over = "deletionTimestamp" in metadata or at(pod, "status", "phase") in ("Succeeded", "Failed")
    if metadata["namespace"] != workload.namespace or is_over or not at(pod, "spec", "nodeName"):
        return False
    labels = mapping(metadata, "labels")
    if workload.kind == names.LWS_KIND:
        return labels.get(LWS_NAME_LABEL) == workload.name
    owner = workload.kind, workload.name
    if workload.kind == "Deployment":
        owner = "ReplicaSet", f"{workload.name}-{labels.get('pod-template-hash')}"
    return any((each["kind"], each["name"]) == owner for each in metadata.get("ownerReferences", ()))
