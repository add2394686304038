"""Joins slices to their nodes, and claims to their devices and pods. Any of them may be seen first."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.names import DRA_DRIVER, DRA_RESOURCE
from plimsoll.api.resource import Key
from plimsoll.cluster.dra.objects import (
    Device,
    ResourceClaim,
    ResourceSlice,
    claim_from_object,
    claims_of,
    selects_gpus,
    slice_from_object,
)
from plimsoll.cluster.dra.request import PRODUCT_FIELD, GPURequest
from plimsoll.cluster.nodes import DRIVER_LABEL, Node, NodeProblem, Pod, pod_from_object


class _Claimant(NamedTuple):
    pod: Pod
    claims: tuple[Key, ...]


class DeviceTracker:
    """Nodes and pods pass through it, and come out as if a device plugin offered the GPUs.

    Those that allocated claims hold come out as one pod for each node, so a shared claim counts once.
    """

    def __init__(
        self, put_node: Callable[[str, Node | None], None], put_pod: Callable[[str, Pod | None], None]
    ) -> None:
        self._put_node, self._put_pod = put_node, put_pod
        self._nodes: dict[str, Node] = {}
        self._slices: dict[str, dict[str, ResourceSlice]] = {}  # by pool and uid
        self._pool_of: dict[str, str] = {}  # by a slice's uid
        self._pools_on: dict[str, set[str]] = {}  # by node
        self._last_offered: dict[str, Device] = {}  # a driver that restarts takes its slices away
        self._claims: dict[Key, tuple[str, ResourceClaim]] = {}  # with the uid
        self._wanting_all: set[Key] = set()  # claims whose size follows from the nodes'
        self._held: dict[str, Counter[str]] = {}  # by pool and device
        self._gpu_classes: dict[str, str] = {}  # names by uid
        self._claimants: dict[str, _Claimant] = {}
        self._users: dict[Key, set[str]] = {}  # the uids of a claim's pods

    def set_node(self, name: str, node: Node | None) -> None:
        """Add, change or (with None) remove a node."""
        if node:
            self._nodes[name] = node
        else:
            self._nodes.pop(name, None)
            self._last_offered.pop(name, None)
        if name in self._pools_on or name in self._last_offered:
            self._refresh_node(name)
        else:
            self._put_node(name, node)

    def set_slice(self, uid: str, body: Object | None) -> None:
        """The same for a ResourceSlice."""
        new, pool = slice_from_object(body) if body else None, self._pool_of.pop(uid, None)
        if (pool := new.pool if new else pool) is None:
            return
        before, slices = self._nodes_of(pool), self._slices.setdefault(pool, {})
        if new:
            slices[uid], self._pool_of[uid] = new, pool
        else:
            del slices[uid]
        if not slices:
            del self._slices[pool]
        after = self._nodes_of(pool)
        for name in before | after:
            pools = (self._pools_on.pop(name, set()) - {pool}) | ({pool} if name in after else set())
            if pools:
                self._pools_on[name] = pools
            self._refresh_node(name)
        self._refresh_users(self._wanting_all)

    def set_claim(self, key: Key, uid: str, body: Object | None) -> None:
        """The same for a ResourceClaim."""
        old_uid, old = self._claims.get(key, (uid, None))
        if body is None and old_uid != uid:
            return  # a namesake has replaced it
        new = claim_from_object(body) if body else None
        self._claims.pop(key, None)
        self._wanting_all.discard(key)
        if new:
            self._claims[key] = uid, new
            self._wanting_all.update(key for _, count in new.wanted if count is None)
        if old == new:
            return
        pools = set()
        for claim, times in ((old, -1), (new, 1)):
            for pool, device in claim.held if claim else ():
                pools.add(pool)
                self._held.setdefault(pool, Counter())[device] += times
        for pool in pools:
            if held := +self._held.pop(pool):
                self._held[pool] = held
        for name in {name for pool in pools for name in self._nodes_of(pool)}:
            self._refresh_held(name)
        self._refresh_users([key])

    def set_class(self, uid: str, body: Object | None) -> None:
        """The same for a DeviceClass."""
        self._gpu_classes.pop(uid, None)
        if body and selects_gpus(body):
            self._gpu_classes[uid] = body["metadata"]["name"]
        self._refresh_users(self._users)

    def set_pod(self, uid: str, body: Object | None) -> Pod | None:
        """The same for a Pod. Returns it, less what its claims want."""
        old = self._claimants.pop(uid, None)
        for key in old.claims if old else ():
            self._users[key].discard(uid)
            if not self._users[key]:
                del self._users[key]
        spec = (body.get("spec") if body else None) or {}
        names = claims_of(body) if body and spec.get("resourceClaims") and not GPURequest.of_pod(spec) else ()
        pod = pod_from_object(body, has_claims=bool(names)) if body else None
        keys: tuple[Key, ...] = ()
        if body and pod and names and (pod.node or pod.constraints or pod.owner):
            keys = tuple({(body["metadata"].get("namespace", "default"), name) for name in names})
            self._claimants[uid] = _Claimant(pod, keys)
            for key in keys:
                self._users.setdefault(key, set()).add(uid)
        else:
            self._put_pod(uid, pod)
        if keys or old:
            self._refresh_users({*keys, *(old.claims if old else ())})
        return pod

    def _devices(self, pool: str) -> list[Device]:
        slices = self._slices.get(pool, {}).values()
        newest = max((each.generation for each in slices), default=0)
        return [device for each in slices if each.generation == newest for device in each.devices]

    def _nodes_of(self, pool: str) -> set[str]:
        return {device.node for device in self._devices(pool)}

    def _offered(self, name: str) -> list[tuple[str, Device]]:
        """The node's usable GPUs with their pools. Of several models, only the most numerous counts."""
        usable = [
            (pool, device)
            for pool in sorted(self._pools_on.get(name, ()))
            for device in self._devices(pool)
            if device.node == name and device.is_usable
        ]
        counts = Counter(device.product for _, device in usable)
        product = max(sorted(counts), key=counts.__getitem__, default=None)
        return [each for each in usable if each[1].product == product]

    def _refresh_node(self, name: str) -> None:
        node, offered = self._nodes.get(name), self._offered(name)
        if node and offered:
            self._last_offered[name] = offered[0][1]
        if node and not node.has_device_plugin and (like := self._last_offered.get(name)):
            driver = {DRIVER_LABEL: like.driver_major} if like.driver_major else {}
            node = replace(
                node,
                labels={**node.labels, **driver, PRODUCT_FIELD: like.product},
                allocatable={**node.allocatable, DRA_RESOURCE: len(offered)},
                problem=None if offered and node.problem is NodeProblem.NO_GPUS else node.problem,
            )
        self._put_node(name, node)
        self._refresh_held(name)

    def _refresh_held(self, name: str) -> None:
        busy = {
            (pool, counter)
            for pool in self._pools_on.get(name, ())
            for device in self._devices(pool)
            if device.name in self._held.get(pool, ())
            for counter in device.counters
        }
        count = sum(
            device.name in self._held.get(pool, ()) or any((pool, each) in busy for each in device.counters)
            for pool, device in self._offered(name)
        )
        node, uid = self._nodes.get(name), f"claims on {name}"
        # Beside a device plugin, which cannot know of claims, they still take real GPUs.
        resource = node.gpu_resource if node and node.has_device_plugin else DRA_RESOURCE
        self._put_pod(uid, Pod(uid, name, {resource: count}) if count else None)

    def _wanted(self, key: Key) -> list[int | None]:
        _, claim = self._claims.get(key, ("", ResourceClaim()))
        classes = {DRA_DRIVER, *self._gpu_classes.values()}
        return [count for name, count in claim.wanted if name in classes]

    def _smallest_node_gpus(self) -> int:
        return min(filter(None, (len(self._offered(name)) for name in self._pools_on)), default=1)

    def _refresh_users(self, claims: Iterable[Key]) -> None:
        for uid in {uid for key in claims for uid in self._users.get(key, ())}:
            pod, keys = self._claimants[uid]
            # Of the pods that share a claim, one stands for all.
            wanted = (count for key in keys if min(self._users[key]) == uid for count in self._wanted(key))
            if gpus := sum(count or self._smallest_node_gpus() for count in wanted):
                pod = replace(pod, resources={**pod.resources, DRA_RESOURCE: gpus})
            self._put_pod(uid, pod if pod.node or pod.uses_gpus else Pod(uid, None, {}, charge=pod.charge))
