"""A simulated cloud under the operator's real decisions: nodes take time, run out of stock and are lost."""

import math
import random
from collections import Counter
from dataclasses import dataclass, replace

from plimsoll.api.kinds import NODE, POD
from plimsoll.controller.observing.autoscaler import Autoscaler
from plimsoll.controller.observing.scrape_targets import served_deployment
from plimsoll.fleet.bill import bill_of, holdings_of
from plimsoll.rollout.scaling.replicas import counted_in, current_replicas
from plimsoll.workload.names import owner_for
from tests.manifests import POOL_LABEL
from tests.placement_oracle import gpus
from tests.rollout.world import POLICY, World

NODE_START_MINUTES, LOAD_MINUTES, EMPTY_NODE_MINUTES = 5, 5, 10
GPUS_PER_NODE, SURVEY_MINUTES = 8, 30
POOLS = {
    "reserved": {"gpu": "h100", "pricePerGPUHour": 2.1, "reservedNodes": 3, "maxNodes": 3},
    "h100": {"gpu": "h100", "pricePerGPUHour": 3.2, "maxNodes": 8},
    "h200": {"gpu": "h200", "pricePerGPUHour": 4.5, "maxNodes": 8},
    "spot": {"gpu": "h100", "pricePerGPUHour": 1.3, "maxNodes": 8, "spot": True},
}
HOURS_BETWEEN_SPOT_LOSSES = 12
HOURS_BETWEEN_STOCK_OUTS, STOCK_OUT_HOURS = 36, 3


@dataclass(frozen=True)
class Troubles:
    """Drawn before the week, so that every policy meets the same."""

    spot_losses: dict  # by minute: which of the pool's nodes goes, from 0 to 1
    stock_outs: set  # pools and minutes

    @classmethod
    def drawn(cls, seed, minutes):
        """A spot node is lost because the pool has run out, so no other comes for a while."""
        chance = random.Random(seed)

        def times(hours):
            return [minute for minute in range(60, minutes) if chance.random() < 1 / (hours * 60)]

        def spell(pool, start, hours):
            return {(pool, start + each) for each in range(round(chance.expovariate(1 / hours) * 60))}

        losses = {minute: chance.random() for minute in times(HOURS_BETWEEN_SPOT_LOSSES)}
        spells = [spell("spot", minute, 1) for minute in losses]
        for pool in ("h100", "h200", "spot"):
            spells += [spell(pool, minute, STOCK_OUT_HOURS) for minute in times(HOURS_BETWEEN_STOCK_OUTS)]
        return cls(losses, set().union(*spells))


class Cloud(World):
    """Moves a minute at a time.

    Unless `hears_all`, the operator is spared the events of a deployment that has its count and a node for
    each pod, and looks for cheaper room every SURVEY_MINUTES instead of at once.
    """

    def __init__(self, seed, troubles, *, hears_all=False):
        self._known, self._is_still = {}, False  # what holds until the cluster next changes
        super().__init__(seed)
        self.minute, self.lost_nodes, self._troubles = 0, 0, troubles
        self._hears_all, self._due, self._lost_at = hears_all, set(), None
        self.autoscaler = Autoscaler(self.cache, self._due.add)
        self._ready_at, self._ordered, self._last_used = {}, {name: [] for name in POOLS}, {}
        self._unsurveyed = False
        self.kubernetes.is_loading = self._is_loading
        for name, spec in POOLS.items():
            self.set_pool(name, gpusPerNode=GPUS_PER_NODE, **spec)
            for _ in range(spec.get("reservedNodes", 0)):
                self.kubernetes.add_node(name)

    def _hear(self, kind, body, gone):
        super()._hear(kind, body, gone)
        self._known, self._is_still = {}, False

    def _is_loading(self, pod):
        return self.minute < self._ready_at.setdefault(pod["metadata"]["name"], self.minute + LOAD_MINUTES)

    @property
    def started_pods(self):
        """Each has loaded its weights on GPUs that were paid for."""
        return len(self._ready_at)

    def snapshot(self, name):
        """With Headroom mode's count."""
        return replace(super().snapshot(name), observed_replicas=self.autoscaler.replicas(("default", name)))

    def nodes(self, pool):
        """Their names, the oldest first."""
        every = (each["metadata"] for each in self.kubernetes.all(NODE))
        return [each["name"] for each in every if each["labels"][POOL_LABEL] == pool]

    def bill(self):
        """As the operator reports it now."""
        if "bill" not in self._known:
            self._known["bill"] = bill_of(
                self.cache.view(self.now), holdings_of(self.cache.resources.values())
            )
        return self._known["bill"]

    def served(self, key):
        """A deployment's pods, as the operator's monitor is told of them."""
        if key not in self._known:
            pods, workloads = self.cache.pods.get(owner_for(key), {}), self.cache.children.workloads(key)
            pools = {pool.name: pool for pool in self.cache.pools.current()}
            self._known[key] = served_deployment(
                self.cache.resources[key], workloads, pods.values(), pools, {}, self.cache.route_status(key)
            )
        return self._known[key]

    def next_minute(self, minute_of_week=None):
        """No trouble comes before the week begins."""
        self.minute, self.now = self.minute + 1, self.now + 60
        if (which := self._troubles.spot_losses.get(minute_of_week)) and (nodes := self.nodes("spot")):
            self.kubernetes.delete(NODE, nodes[int(which * len(nodes))])
            self.lost_nodes, self._lost_at = self.lost_nodes + 1, self.minute
        self._autoscale_nodes(minute_of_week)
        self._due.update(key for key, due in self._timers.items() if due and due <= self.now)
        is_loaded = self.minute in self._ready_at.values()
        if self._due or is_loaded or not self._is_still or self.minute % SURVEY_MINUTES == 0:
            self._come_to_rest()
            self._is_still = True

    def _autoscale_nodes(self, minute_of_week):
        """A pool that is out of stock says nothing, and no node is drained."""
        waiting = Counter()
        for pod in self.kubernetes.all(POD):
            if node := pod["spec"].get("nodeName"):
                self._last_used[node] = self.minute
            elif not pod.get("status", {}).get("nominatedNodeName"):
                waiting[pod["spec"]["nodeSelector"][POOL_LABEL]] += gpus(pod)
        for pool, spec in POOLS.items():
            nodes, ordered = self.nodes(pool), self._ordered[pool]
            if (pool, minute_of_week) not in self._troubles.stock_outs:
                wanted = min(math.ceil(waiting[pool] / GPUS_PER_NODE), spec["maxNodes"] - len(nodes))
                ordered += [self.minute + NODE_START_MINUTES] * (wanted - len(ordered))
            while ordered and ordered[0] <= self.minute:
                self._last_used[self.kubernetes.add_node(pool)] = ordered.pop(0)
            for node in nodes[spec.get("reservedNodes", 0) :]:
                if self.minute - self._last_used[node] >= EMPTY_NODE_MINUTES:
                    self.kubernetes.delete(NODE, node)

    def _come_to_rest(self):
        for _ in range(100):
            while actions := self.kubernetes.actions():
                self.random.choice(actions)()
            self.cache.pending_pods.release_unused_room(POLICY, self.now)
            if self._room_seen != (changes := self.cache.ledger.gpu_changes):
                self._room_seen, self._unsurveyed = changes, True
                self.survey()
            if self._unsurveyed and self.minute % SURVEY_MINUTES == 0:
                self._unsurveyed = False
                self._due.update(key for key in self.cache.resources if self._overflows(key[1]))
            self._due.update(key for key in self._queued if self._hears_all or self._is_changing(key))
            self._queued.clear()
            if not self._due:
                return
            for key in sorted(self._due, key=self.cache.rank):
                self.reconcile(key)
            self._due.clear()
        raise AssertionError(f"it does not come to rest in minute {self.minute}: {self.events[-6:]}")

    def _overflows(self, name):
        return any(pod["spec"]["nodeSelector"][POOL_LABEL] != "reserved" for pod in self.pods(name))

    def _is_changing(self, key):
        if not (workloads := self.cache.children.workloads(key)):
            return True
        pods, wanted = self.pods(key[1]), current_replicas(counted_in(workloads))
        is_placed = all("nodeName" in pod["spec"] for pod in pods)
        is_hit = self._lost_at == self.minute
        return is_hit or len(pods) != wanted or not is_placed or not all(each.replicas for each in workloads)
