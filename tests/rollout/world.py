"""The operator's cache and `plan_fleet`, run against the model of Kubernetes on the test's own clock."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from random import Random

from plimsoll.api.kinds import DEPLOYMENT, GPU_POOL, INFERENCE_DEPLOYMENT, NODE, POD
from plimsoll.controller.arrivals import Arrivals
from plimsoll.controller.cache.cluster import Cache
from plimsoll.controller.consolidator import Consolidator
from plimsoll.errors import PlimsollError
from plimsoll.fleet.plan import plan_fleet
from plimsoll.fleet.waiting import RoomWatch
from plimsoll.kube.list_watch import ref_of
from plimsoll.models.selection import select_model
from plimsoll.models.sources import resolve_locally
from plimsoll.rollout.policy import Policy
from plimsoll.rollout.status import differs_materially, status_of
from plimsoll.workload.observed import DELETION_COST_ANNOTATION
from tests.manifests import pool
from tests.placement_oracle import Rules, faults, owner, serves
from tests.rollout.kubernetes_model import Kubernetes

POLICY = Policy()


class World:
    def __init__(self, seed=0, **nodes):
        """`nodes` are counts by pool."""
        self.random, self.now = Random(seed), 1e9
        self.writes = 0  # to workloads
        self.events, self.outages = [], []  # (name, reason); names whose last serving pod was stopped
        self.objects = {}  # by resource and kind: what was last applied besides workloads
        self.observed = {}  # by resource: the replicas that its traffic asks for
        self.left_asleep = []  # names, each time that room appeared of which they could use none
        self.rules = Rules()
        self.kubernetes = Kubernetes(self.random, self._hear, self._note_stop, lambda: self.now)
        self.restart()
        for name, count in nodes.items():
            self.set_pool(name)
            for _ in range(count):
                self.kubernetes.add_node(name)

    def restart(self):
        """The operator forgets all, and lists the cluster again."""
        self._queued, self._for_room, self._waits, self._timers, self._room_seen = set(), set(), {}, {}, 0
        self.cache = Cache(None, concerns=self._queued.update, clock=lambda: self.now)
        self.consolidator = Consolidator(self.cache, POLICY)
        self.arrivals = Arrivals(self.cache)
        for kind in self.kubernetes.objects:
            for body in self.kubernetes.all(kind):
                self._tell_operator(kind, body, False)
        self.cache.mirrors[NODE].loaded.set()
        self.cache.restore_bookings()

    def _hear(self, kind, body, gone):
        self.rules.hear(kind.name, body, gone)
        self._tell_operator(kind, body, gone)

    def _tell_operator(self, kind, body, gone):
        mirror = self.cache.mirrors[kind]
        mirror.forget(ref_of(body)) if gone else mirror.observe(body)

    def _note_stop(self, pod):
        if [each for each in self.pods(owner(pod)) if serves(each)] == [pod]:
            resource = self.resource(owner(pod))
            if resource and resource["spec"].get("replicas") != 0:
                self.outages.append(owner(pod))

    def set_pool(self, name, **spec):
        self.kubernetes.put(GPU_POOL, pool(name, **spec))

    def apply(self, manifest):
        self.kubernetes.put(INFERENCE_DEPLOYMENT, deepcopy(manifest))
        return self

    def delete(self, name):
        self.kubernetes.delete(INFERENCE_DEPLOYMENT, name)
        for workload in self.workloads(name):
            self.kubernetes.delete(DEPLOYMENT, workload["metadata"]["name"])

    def resource(self, name):
        return self.kubernetes.get(INFERENCE_DEPLOYMENT, name)

    def pods(self, name):
        return [pod for pod in self.kubernetes.all(POD) if owner(pod) == name]

    def serving(self, name):
        """The names of its pods that serve."""
        return {pod["metadata"]["name"] for pod in self.pods(name) if serves(pod)}

    def workloads(self, name):
        return [each for each in self.kubernetes.all(DEPLOYMENT) if owner(each) == name]

    def state(self, name):
        """The reason of its Ready condition, and its pool."""
        status = self.resource(name)["status"]
        return status["conditions"][0]["reason"], status.get("plan", {}).get("pool")

    def wait_of(self, name):
        return self._waits["default", name][0]

    def faults(self):
        """Rules that were broken at any step, and what is wrong now."""
        return [*self.rules.broken, *faults(*map(self.kubernetes.all, (NODE, POD, INFERENCE_DEPLOYMENT)))]

    def step(self):
        """One action, of Kubernetes or the operator. False when there is none left."""
        self.cache.pending_pods.release_unused_room(POLICY, self.now)
        if self._room_seen != self.cache.ledger.room_changes:
            self._room_seen = self.cache.ledger.room_changes
            self._for_room.update(self._waits)
        actions = self.kubernetes.actions()
        if due := self._queued | self._for_room:
            actions += [partial(self._take, min(due, key=lambda key: (self.cache.rank(key), key)))] * 2
        if actions:
            self.random.choice(actions)()
        return bool(actions)

    def settle(self, seconds=0):
        """Runs until nothing is left to do in the next `seconds`."""
        end = self.now + seconds
        for _ in range(5000):
            if self.step():
                continue
            if not (due := [(time, key) for key, time in self._timers.items() if time and time <= end]):
                if self.now == end:
                    return self
                self.now = end
                continue
            time, key = min(due)
            self.now = max(self.now, time)
            self._queued.add(key)
        raise AssertionError(f"it does not come to rest: {self.events[-6:]}")

    def survey(self):
        """The operator looks at every plan again, as it does soon after GPUs change hands."""
        self.consolidator.look(self.now)
        self._queued.update(self.cache.resources)
        return self

    def snapshot(self, name):
        """As the operator would plan it now."""
        resource = self.cache.resources["default", name]
        snapshot = self.cache.snapshot(resource, POLICY, self.now)
        try:
            model = select_model(resource.spec, None, resolve_locally, snapshot.newest_record)
        except PlimsollError as error:
            model = error
        return replace(snapshot, model=model, observed_replicas=self.observed.get(name))

    def _take(self, key):
        """One that the operator would leave asleep is planned too, to see that it loses nothing."""
        wait, before = self._waits[key] if key not in self._queued else (None, None)
        if not wait or wait.could_end():
            self.reconcile(key)
            return
        self._for_room.discard(key)
        self.left_asleep.append(key[1])
        after = plan(self.snapshot(key[1]))
        if not (before.wake_at and before.wake_at <= self.now):
            assert _deeds(after) == _deeds(before), f"{key[1]} should have been woken"

    def reconcile(self, key):
        self._queued.discard(key)
        self._for_room.discard(key)
        self._waits.pop(key, None)
        self._timers.pop(key, None)
        if (resource := self.cache.resources.get(key)) is None:
            self.cache.book_as_it_stands(key)
            self.arrivals.forget(key)
            return
        snapshot = self.snapshot(resource.name)
        self.arrivals.set_room_aside(snapshot, lambda each: self.snapshot(each.name))
        outcome = plan(snapshot)
        self.cache.book(snapshot.owner, outcome)
        if outcome.wants_room:
            self._waits[key] = RoomWatch(snapshot, outcome), outcome
        self._timers[key] = outcome.wake_at
        self.events += [(resource.name, each.reason) for each in (*outcome.events, *outcome.warnings)]
        self._apply(resource.name, outcome)
        self._hand_over(outcome)
        self._prune(resource.name, outcome)
        status = self.status_of(snapshot, outcome)
        if differs_materially(resource.status, status):
            self.kubernetes.put(INFERENCE_DEPLOYMENT, self.resource(resource.name) | {"status": status})

    def status_of(self, snapshot, outcome):
        more = {"has_workloads": bool(snapshot.workloads), "more_conditions": {}, "headroom": None}
        return status_of(snapshot.resource, outcome, snapshot.pods, now=self.now, **more)

    def _apply(self, name, outcome):
        for desired in outcome.objects:
            if desired["kind"] != DEPLOYMENT.name:
                self.objects[name, desired["kind"]] = desired
                continue
            live = self.kubernetes.get(DEPLOYMENT, desired["metadata"]["name"])
            written = live and (live["spec"], live["metadata"]["annotations"])
            if written != (desired["spec"], desired["metadata"]["annotations"]):
                self.writes += 1
                self.kubernetes.put(DEPLOYMENT, desired)

    def _hand_over(self, outcome):
        for name in outcome.first_to_go:
            pod = self.kubernetes.get(POD, name)
            pod["metadata"]["annotations"] = pod["metadata"]["annotations"] | {
                DELETION_COST_ANNOTATION: "-1000"
            }
            self.kubernetes.put(POD, pod)
        for name, node in outcome.nominations.items():
            pod = self.kubernetes.get(POD, name)
            if pod["status"].get("nominatedNodeName") != node:
                pod["status"] = pod["status"] | {"nominatedNodeName": node}
                self.kubernetes.put(POD, pod)

    def _prune(self, name, outcome):
        applied = {each["metadata"]["name"] for each in outcome.objects}
        for live in self.workloads(name) if outcome.kept is not None else ():
            replicas = outcome.kept.get(workload := live["metadata"]["name"])
            if workload in applied or replicas == live["spec"]["replicas"]:
                continue
            self.writes += 1
            if replicas is None:
                self.kubernetes.delete(DEPLOYMENT, workload)
            else:
                self.kubernetes.put(DEPLOYMENT, live | {"spec": live["spec"] | {"replicas": replicas}})


def _deeds(outcome):
    return outcome.state.notice.reason, outcome.objects, outcome.kept, outcome.claims, outcome.hold


def plan(snapshot):
    """One resource's outcome."""
    key = snapshot.resource.key
    return plan_fleet([snapshot], snapshot.view, explained=[key]).outcomes[key]
