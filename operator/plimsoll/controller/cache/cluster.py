"""The cluster as the operator knows it, and which resources each change concerns."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from plimsoll.api import kinds
from plimsoll.api.base import Object
from plimsoll.api.kinds import Kind
from plimsoll.api.profile import PerformanceProfileSpec
from plimsoll.api.resource import Key, Resource
from plimsoll.api.status import stored_phase
from plimsoll.api.validation import parse_spec
from plimsoll.cluster.dra.tracker import DeviceTracker
from plimsoll.cluster.holds import Hold
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.nodes import Node, Owner, Pod, node_from_object
from plimsoll.cluster.view import ClusterView
from plimsoll.controller.cache.children import CHILD_KINDS, Children
from plimsoll.controller.cache.exporters import exporter_from_pod
from plimsoll.controller.cache.placeholder_pods import PlaceholderPods
from plimsoll.controller.cache.pools import PoolCache
from plimsoll.controller.cache.related_objects import AUTOSCALER_EVENT_SELECTORS, RelatedObjects
from plimsoll.controller.cache.sharing import SharingCache
from plimsoll.controller.cache.speeds import Speeds
from plimsoll.controller.cache.timers import Blips, PendingPods
from plimsoll.controller.cache.waker_pods import WakerPods
from plimsoll.headroom.fleet import Exporter
from plimsoll.kube.client import Client
from plimsoll.kube.list_watch import Mirror, Ref
from plimsoll.planning.calibration import Profile
from plimsoll.rollout.multi_node import MultiNodeHistory, as_replicas
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.policy import Policy
from plimsoll.rollout.snapshot import Snapshot, Volumes
from plimsoll.rollout.steps.bookings import standing_claims
from plimsoll.workload.endpoint.route_status import RouteStatus
from plimsoll.workload.kinds import WORKLOAD_KINDS, read_pod
from plimsoll.workload.names import ADAPTER_LIST_SUFFIX, claim_name, owner_for
from plimsoll.workload.observed import EnginePod
from plimsoll.workload.privileges import service_accounts
from plimsoll.workload.templates import (
    claim_names,
    has_own_placement,
    priority_class,
    recorded_priority_class,
)

_OPTIONAL = (
    *(kind.api for kind in WORKLOAD_KINDS.values() if kind.is_optional),
    *kinds.DRA_KINDS,
    kinds.CLAIM_TEMPLATE,
    *kinds.GATEWAY_KINDS,
)
_METADATA_ONLY = (kinds.CONFIG_MAP, kinds.SERVICE_ACCOUNT)


class Cache:
    """Fed by its mirrors. `concerns` is called with each resource that should be looked at again."""

    def __init__(
        self,
        client: Client,
        dcgm_namespace: str = "",
        concerns: Callable[[Iterable[Key]], None] = lambda _: None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._clock, self._blips = clock, Blips()
        self._dcgm_namespace, self._concerns = dcgm_namespace, concerns
        self.resources: dict[Key, Resource] = {}
        self.ledger = Ledger()
        self.pools = PoolCache(self.ledger, self._lacks_dra)
        self.pending_pods = PendingPods(self.ledger)
        self._devices = DeviceTracker(self._put_node, self._put_pod)
        self.children = Children()
        self.sharing = SharingCache(self.resources, self.children)
        self.related = RelatedObjects()
        self.wakers = WakerPods()
        self.pods: dict[Owner, dict[str, EnginePod]] = {}
        self.profiles: dict[str, dict[str, Profile]] = {}  # by namespace and uid
        self._speeds = Speeds()
        self.exporters: dict[str, Exporter] = {}
        self.config_map_versions: dict[Key, str] = {}
        self.out_of_stock: dict[str, float] = {}
        self.name_clashes: set[Key] = set()
        self.refused_routes: set[Key] = set()
        self._routes_lost_at: dict[Key, float] = {}
        self._own_statuses: dict[Key, Object] = {}
        self._ahead_of_pools: dict[Key, Resource] = {}  # changed since the pools were last listed
        self._listing_pools = asyncio.Lock()
        self._keys: dict[Owner, Key] = {}
        self._histories: dict[Owner, MultiNodeHistory] = {}
        self._pod_owners: dict[str, Owner] = {}
        self._placeholders = PlaceholderPods()
        listeners: dict[Kind, Callable[[Ref, Object | None], None]] = {
            **{kind: partial(self._on_child, kind) for kind in CHILD_KINDS.values()},
            kinds.INFERENCE_DEPLOYMENT: self._on_resource,
            kinds.GPU_POOL: self._on_pool,
            kinds.PROFILE: self._on_profile,
            kinds.NODE: self._on_node,
            kinds.POD: self._on_pod,
            kinds.RESOURCE_SLICE: lambda ref, body: self._devices.set_slice(ref.uid, body),
            kinds.RESOURCE_CLAIM: lambda ref, body: self._devices.set_claim(ref[:2], ref.uid, body),
            kinds.DEVICE_CLASS: lambda ref, body: self._devices.set_class(ref.uid, body),
            kinds.CONFIG_MAP: self._on_config_map,
            kinds.PRIORITY_CLASS: self._on_priority_class,
            kinds.RESOURCE_QUOTA: partial(self._on_rule, self.related.on_quota),
            kinds.LIMIT_RANGE: partial(self._on_rule, self.related.on_limit_range),
            kinds.VOLUME_CLAIM: self._on_claim,
            kinds.VOLUME: self.related.on_volume,
            kinds.SERVICE_ACCOUNT: self._on_service_account,
            kinds.HTTP_ROUTE: self._on_route,
        }
        optional = dict.fromkeys(_OPTIONAL, lambda: self._concerns(self.resources))
        self.mirrors = {
            kind: Mirror(
                client, kind, listener, metadata_only=kind in _METADATA_ONLY, on_installed=optional.get(kind)
            )
            for kind, listener in listeners.items()
        }
        self.event_mirrors = [
            Mirror(client, kinds.EVENT, self._on_autoscaler_event, {"fieldSelector": selector})
            for selector in AUTOSCALER_EVENT_SELECTORS
        ]

    def _lacks_dra(self) -> bool:
        mirror = self.mirrors[kinds.RESOURCE_SLICE]
        return mirror.loaded.is_set() and not mirror.is_installed

    def look_again(self, keys: Iterable[Key]) -> None:
        """Has these reconciled, though nothing of theirs has changed."""
        self._concerns(keys)

    def _concerns_owners(self, owners: Iterable[Owner | None]) -> None:
        self._concerns([self._keys[owner] for owner in owners if owner in self._keys])

    def expect_status(self, key: Key, status: Object) -> None:
        """We are about to write this, so its coming back is no reason to reconcile again."""
        self._own_statuses[key] = status

    def _on_resource(self, ref: Ref, body: Object | None) -> None:
        key, old = (ref.namespace, ref.name), self.resources.get((ref.namespace, ref.name))
        if body:
            new = Resource.from_object(body)
            is_echo = self._own_statuses.get(key) == new.status
            status = self._own_statuses.pop(key) if is_echo else new.status  # ours shares its strings
            self.resources[key] = old.with_status(status) if old and old == new else new
            self._keys[owner_for(key)] = key
            self._note_speeds(key, old, new)
            if old != new and self.mirrors[kinds.INFERENCE_DEPLOYMENT].loaded.is_set():
                self._ahead_of_pools[key] = new
            if old == new and (is_echo or old.status == new.status):
                return
        elif old and old.uid == ref.uid:
            del self.resources[key]
            self._note_speeds(key, old, None)
            self._keys.pop(owner_for(key), None)
            self._own_statuses.pop(key, None)
            self._routes_lost_at.pop(key, None)
            self._histories.pop(owner_for(key), None)
        self._concerns([key, *self.sharing.take_in(key[0], ())])

    def _note_speeds(self, key: Key, old: Resource | None, new: Resource | None) -> None:
        if not (models := self._speeds.update(key, old, new)):
            return
        nearby = (each for each in self.resources.values() if each.namespace == key[0] and each.is_valid)
        self._concerns([each.key for each in nearby if each.spec.model.id.lower() in models])

    async def catch_up_on_pools(self, key: Key) -> None:
        """A GPUPool applied just before a resource may reach us after it, and a plan made without it sticks.

        So the pools are listed before a new or edited spec is planned; one list serves a whole burst.
        """
        if key not in self._ahead_of_pools:
            return
        async with self._listing_pools:
            if key in self._ahead_of_pools:
                covered = dict(self._ahead_of_pools)
                await self.mirrors[kinds.GPU_POOL].list_once()
                ahead = self._ahead_of_pools.items()
                self._ahead_of_pools = {name: each for name, each in ahead if covered.get(name) is not each}

    def _on_pool(self, ref: Ref, body: Object | None) -> None:
        if self.pools.update(ref, body):
            self._concerns(self.resources)

    def _on_profile(self, ref: Ref, body: Object | None) -> None:
        nearby = self.profiles.setdefault(ref.namespace, {})
        nearby.pop(ref.uid, None)
        if body:
            nearby[ref.uid] = Profile.of(ref.name, parse_spec(PerformanceProfileSpec, body.get("spec")))
        if not nearby:
            del self.profiles[ref.namespace]
        self._concerns([key for key in self.resources if key[0] == ref.namespace])

    def _on_node(self, ref: Ref, body: Object | None) -> None:
        known = self.ledger.nodes.get(ref.name)
        if body or not known or known.uid == ref.uid:
            self._devices.set_node(ref.name, node_from_object(body) if body else None)

    def _put_node(self, name: str, node: Node | None) -> None:
        before, known = self.ledger.node_changes, self.ledger.nodes.get(name)
        is_first_listing = not self.mirrors[kinds.NODE].loaded.is_set()  # how long it has been so is unknown
        was_well = not known.problem if known else is_first_listing
        self._blips.take_in(name, node, self._clock(), was_well=was_well)
        self.ledger.set_node(name, node)
        if self.ledger.node_changes != before:
            self._concerns_owners(
                owner for owner, pods in self.pods.items() if any(pod.node == name for pod in pods.values())
            )

    def _put_pod(self, uid: str, pod: Pod | None) -> None:
        self.ledger.set_pod(uid, pod)
        self.pending_pods.take_in(uid, pod)

    def _on_pod(self, ref: Ref, body: Object | None) -> None:
        pod = self._devices.set_pod(ref.uid, body)
        if ref.namespace == self._dcgm_namespace:
            self.exporters.pop(ref.uid, None)
            if body and pod and pod.node and (exporter := exporter_from_pod(body)):
                self.exporters[ref.uid] = exporter
        self._concerns_owners([self._placeholders.update(ref, body)])
        if concerned := self.wakers.update(ref, body):
            self._concerns_owners(concerned)
        was, now = self._pod_owners.pop(ref.uid, None), pod.owner if pod else None
        old = self.pods[was].pop(ref.uid) if was else None
        new = None
        if body and now:
            self._pod_owners[ref.uid] = now
            new = self.pods.setdefault(now, {})[ref.uid] = read_pod(body)
            if new.index is not None and now in self._keys:
                self._histories.setdefault(now, MultiNodeHistory()).take_in(old, new)
        if was and not self.pods[was]:
            del self.pods[was]
        self._concerns_owners({was, now} if old != new else ())

    def _on_child(self, kind: Kind, ref: Ref, body: Object | None) -> None:
        parents = self.children.update(kind, ref, body)
        clashing = [key for key in self.name_clashes if key[0] == ref.namespace] if parents else []
        ours = list(filter(None, parents))
        self._concerns([*ours, *clashing, *self.sharing.take_in(ref.namespace, ours)])

    def _on_route(self, ref: Ref, body: Object | None) -> None:
        old = self.children.get(kinds.HTTP_ROUTE, ref.namespace, ref.name)
        self._on_child(kinds.HTTP_ROUTE, ref, body)
        if old and (key := old.parent) and key in self.resources:
            new = self.children.namesake(key, kinds.HTTP_ROUTE)
            if RouteStatus(route=old.body).is_followed and not RouteStatus(route=new).is_followed:
                self._routes_lost_at[key] = self._clock()

    def _on_config_map(self, ref: Ref, body: Object | None) -> None:
        key = (ref.namespace, ref.name)
        if body:
            self.config_map_versions[key] = f"{ref.uid}/{body['metadata']['resourceVersion']}"
        elif self.config_map_versions.get(key, "").startswith(ref.uid):
            del self.config_map_versions[key]
        if ref.name.endswith(ADAPTER_LIST_SUFFIX):
            self._on_child(kinds.CONFIG_MAP, ref, body)
        self._concerns_users(
            ref, lambda resource: [each.name for each in [resource.spec.model.config_from] if each]
        )

    def _on_priority_class(self, ref: Ref, body: Object | None) -> None:
        self.related.on_priority_class(ref, body)
        self.ledger.admission.default_priority_class = self.related.default_class

    def _on_rule(
        self, enter: Callable[[Ledger, Ref, Object | None], bool], ref: Ref, body: Object | None
    ) -> None:
        is_changed = enter(self.ledger, ref, body)
        self._concerns([key for key in self.resources if key[0] == ref.namespace] if is_changed else ())

    def _on_service_account(self, ref: Ref, body: Object | None) -> None:
        self._on_child(kinds.SERVICE_ACCOUNT, ref, body)
        if self.related.on_service_account(ref, body):
            self._concerns_users(ref, lambda resource: list(service_accounts(resource.spec)))

    def _on_claim(self, ref: Ref, body: Object | None) -> None:
        self.related.on_claim(ref, body)
        self._concerns_users(ref, self._claims_of)

    def _claims_of(self, resource: Resource) -> list[str]:
        """Pods go on mounting the claim of an adapter that has gone."""
        rooms = (each.record.adapters for each in self.children.workloads(resource.key) if each.record)
        held = (claim_name(volume) for room in rooms if room for volume in room.volumes)
        return sorted({*claim_names(resource.spec), *filter(None, held)})

    def volumes_of(self, resource: Resource) -> Volumes:
        """What its claims mean for its pods."""
        return self.related.volumes(
            resource.namespace, self._claims_of(resource) if resource.is_valid else ()
        )

    def _concerns_users(self, ref: Ref, names_used: Callable[[Resource], list[str]]) -> None:
        if self.mirrors[kinds.INFERENCE_DEPLOYMENT].loaded.is_set():
            nearby = (each for each in self.resources.values() if each.namespace == ref.namespace)
            self._concerns([each.key for each in nearby if each.is_valid and ref.name in names_used(each)])

    def _on_autoscaler_event(self, ref: Ref, body: Object | None) -> None:
        if about := self.related.on_autoscaler_event(ref, body):
            nearby = ((owner, pods) for owner, pods in self.pods.items() if owner[0] == about[0])
            self._concerns_owners(
                owner for owner, pods in nearby if any(pod.name == about[1] for pod in pods.values())
            )
            self._concerns_owners(self._placeholders.owners_of(about))

    def in_force(self, resource: Resource) -> Resource:
        """The resource or, while its spec is invalid, the same with the last one that was carried out."""
        if resource.is_valid:
            return resource
        specs = [each.record.spec for each in self.children.workloads(resource.key) if each.record]
        return replace(resource, raw_spec=specs[-1]) if specs else resource

    def priority(self, resource: Resource) -> int:
        """The priority that its pods would get."""
        return self.related.priority(self._priority_class(resource))

    def _priority_class(self, resource: Resource) -> str:
        resource = self.in_force(resource)
        return priority_class(resource.spec) if resource.is_valid else ""

    def rank(self, key: Key) -> tuple[int, str]:
        """Sorts by priority, then age. What has been deleted goes first, as it frees room."""
        resource = self.resources.get(key)
        return (-self.priority(resource), resource.created) if resource else (-(2**32), "")

    def book_as_it_stands(self, key: Key) -> None:
        """Books what the resource's workloads ask for now."""
        workloads = self.children.workloads(key)
        rank = self.rank(key) if key in self.resources else (0, "")
        self.ledger.book(owner_for(key), standing_claims(workloads, rank))
        self.ledger.set_occupant(owner_for(key), None)
        self.hold(owner_for(key), None)

    def book(self, owner: Owner, outcome: Outcome) -> None:
        """What has been decided for a resource, so that the next one is planned against it."""
        self.ledger.book(owner, outcome.claims or {})
        self.ledger.set_occupant(owner, outcome.occupant)
        self.hold(owner, outcome.hold)
        self.note_out_of_stock(outcome.out_of_stock)

    def hold(self, owner: Owner, hold: Hold | None) -> None:
        """Those whose pods must leave, or need no longer, are looked at again."""
        if (before := self.ledger.holds.get(owner)) != hold:
            self.ledger.hold(owner, hold)
            self._concerns_owners({one for each in (before, hold) if each for one in each.leaving.values()})

    def restore_bookings(self) -> None:
        """Rebuilds, from the workloads, all that an earlier operator had booked and learnt."""
        for key in self.children.parents:
            self.book_as_it_stands(key)
            for workload in self.children.workloads(key):
                if workload.record and not has_own_placement(workload.record.spec):
                    self.note_out_of_stock(workload.record.out_of_stock)

    def note_out_of_stock(self, pools: Mapping[str, float]) -> None:
        """What one resource learns of a pool spares the others the wait."""
        for pool, until in pools.items():
            self.out_of_stock[pool] = max(until, self.out_of_stock.get(pool, 0))

    def view(self, now: float) -> ClusterView:
        """It reads the live ledger, so it is good until the next `await`."""
        runs_groups = self.mirrors[kinds.LEADER_WORKER_SET].is_installed
        out_of_stock = {pool for pool, until in self.out_of_stock.items() if until > now}
        invalid_pools = [name for name, each in self.pools.declared.items() if each.pool is None]
        return ClusterView(
            self.pools.current(),
            self.ledger,
            out_of_stock,
            runs_groups,
            invalid_pools,
            self.children.object_parents,
        )

    def route_status(self, key: Key) -> RouteStatus:
        """How the resource's route stands."""
        missing = tuple(kind for kind in kinds.GATEWAY_KINDS if not self.mirrors[kind].is_installed)
        route, pool = (self.children.namesake(key, kind) for kind in kinds.GATEWAY_KINDS)
        has_served = any(each.has_completed for each in self.children.workloads(key)) or any(
            pod.ready or pod.started for pod in self.pods.get(owner_for(key), {}).values()
        )
        until = self._routes_lost_at.get(key, -math.inf) + Policy().blip_seconds
        blip_until = until if until > self._clock() else None
        return RouteStatus(missing, route, pool, key in self.refused_routes, blip_until, has_served)

    def snapshot(self, resource: Resource, policy: Policy, now: float) -> Snapshot:
        """Without the model, which takes a lookup."""
        owner = owner_for(resource.key)
        pods = self.pods.get(owner, {}).values()
        workloads = self.children.workloads(resource.key)
        placeholders = self._placeholders.of(owner)
        waiting = [*placeholders, *(pod.name for pod in pods if not pod.node)]
        history = MultiNodeHistory()
        if any(each.pods_per_replica > 1 for each in workloads):
            history = self._histories.setdefault(owner, history)
            workloads = history.with_refusals(workloads, Counter(pod.workload_id for pod in pods), now)
        else:
            self._histories.pop(owner, None)
        return Snapshot(
            resource=resource,
            view=self.view(now),
            blip_until=self._blips.until(workloads, {pod.node for pod in pods}, policy, now),
            policy=policy,
            now=now,
            workloads=workloads,
            pods=as_replicas(pods, workloads),
            crashes=history.crashes(workloads),
            look_again_at=history.next_change(now),
            profiles=list(self.profiles.get(resource.namespace, {}).values()),
            speeds=self._speeds.of(self.in_force(resource)),
            priority=self.priority(resource),
            running_priorities=[
                self.related.priority(recorded_priority_class(each.record.spec))
                for each in workloads
                if each.record
            ],
            may_preempt=resource.is_valid and self.related.may_preempt(priority_class(resource.spec)),
            preempts=self.related.preempts(self._priority_class(resource)),
            placeholders=placeholders,
            sleep=stored_phase(resource.status),
            wakers=self.wakers.of(owner),
            route=self.route_status(resource.key),
            helpers=self.children.helpers(resource.key),
            sharing=self.sharing.of(resource.key),
            front=self.children.front(resource.key),
            volumes=self.volumes_of(resource),
            allowed_accounts=self.related.allowed_accounts(resource.namespace),
            refused_pods=frozenset(
                name for name in waiting if self.related.is_refused(resource.namespace, name)
            ),
        )
