"""A small, fast model of the Deployment controller, scheduler and kubelets, one action at a time.

It finds orders of events that the real control plane rarely shows. The tests in tests/cluster keep it honest.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from plimsoll.api import names
from plimsoll.api.kinds import DEPLOYMENT, GPU_POOL, NODE, POD, RESOURCE_QUOTA
from plimsoll.api.units import timestamp
from plimsoll.sandbox.nodes import simulated_node
from tests.manifests import POOL_LABEL
from tests.placement_oracle import GPU, gpus, is_ready_node, owner, serves

BROKEN = {"name": "SETTING", "value": "broken"}  # a pod with this variable crashes
HANGS = {"name": "SETTING", "value": "hangs"}  # and with this one never gets ready
MISSING_CLAIM = {"claimName": "misspelt"}
_CRASHED = {"name": "vllm", "restartCount": 2, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}


@dataclass
class _ReplicaSet:
    template: dict
    size: int = 0
    pods: list = field(default_factory=list)

    @property
    def living(self):
        return [pod for pod in self.pods if "deletionTimestamp" not in pod["metadata"]]


class Kubernetes:
    """`watcher(kind, body, gone)` hears of every change, and `on_stop(pod)` of each scale-down."""

    def __init__(self, random, watcher, on_stop, clock):
        self.is_loading = lambda pod: False
        self.objects = {}
        self.max_nodes = {}  # by pool: how far a node autoscaler grows it
        self.quota_gpus = None  # for our pods; the operator knows of it only after `set_quota`
        self.out_of_memory = lambda pod: False
        self._random, self._watcher, self._on_stop, self._clock = random, watcher, on_stop, clock
        self._numbers = count(1)
        self._replica_sets = {}  # by Deployment uid; a Deployment's template never changes

    def all(self, kind):
        return list(self.objects.get(kind, {}).values())

    def get(self, kind, name):
        return self.objects.get(kind, {}).get(name)

    def put(self, kind, body):
        metadata, number = body["metadata"], next(self._numbers)
        old = self.get(kind, metadata["name"])
        assert kind != DEPLOYMENT or type(body["spec"]["replicas"]) is int
        if old is None:
            created = timestamp(self._clock()).replace("Z", f".{number:06}Z")
            metadata.update(uid=f"uid-{number}", generation=1, creationTimestamp=created)
            if kind not in (NODE, GPU_POOL):
                metadata["namespace"] = "default"
        elif old is not body:
            assert kind != DEPLOYMENT or old["spec"]["template"] == body["spec"]["template"]
            generation = old["metadata"]["generation"] + (old["spec"] != body["spec"])
            body = old | body | {"metadata": old["metadata"] | metadata | {"generation": generation}}
        body["metadata"]["resourceVersion"] = str(number)
        self.objects.setdefault(kind, {})[metadata["name"]] = body
        self._watcher(kind, body, False)

    def delete(self, kind, name):
        body = self.objects[kind].pop(name)
        for each in self._replica_sets.values() if kind == POD else ():
            each.pods = [pod for pod in each.pods if pod is not body]
        self._watcher(kind, body, True)

    def add_node(self, pool, **spec):
        stated = self.get(GPU_POOL, pool)
        node = simulated_node(stated["spec"]["gpu"] if stated else pool, next(self._numbers))
        node["metadata"]["labels"][POOL_LABEL] = pool
        node["spec"].update(spec)
        self.put(NODE, node)
        return node["metadata"]["name"]

    def set_quota(self, gpus):
        self.quota_gpus = gpus
        spec = {"hard": {f"requests.{GPU}": str(gpus)}}
        self.put(RESOURCE_QUOTA, {"metadata": {"name": "gpus"}, "spec": spec, "status": self._quota_status()})

    def _quota_status(self):
        used = sum(gpus(pod) for pod in self.all(POD) if owner(pod))
        return {"hard": {f"requests.{GPU}": str(self.quota_gpus)}, "used": {f"requests.{GPU}": str(used)}}

    def cordon(self, name, cordoned=True):
        node = self.get(NODE, name)
        self.put(NODE, node | {"spec": node["spec"] | {"unschedulable": cordoned}})

    def set_health(self, name, *, ready=True, offers_gpus=True):
        """Its pods run on. The node controller calls those of a NotReady node unready."""
        node = self.get(NODE, name)
        allocatable = node["status"]["allocatable"] | {
            GPU: node["status"]["capacity"][GPU] if offers_gpus else "0"
        }
        conditions = [{"type": "Ready", "status": str(ready)}]
        self.put(
            NODE, node | {"status": node["status"] | {"allocatable": allocatable, "conditions": conditions}}
        )
        for pod in self.all(POD):
            if pod["spec"].get("nodeName") == name and serves(pod) and not ready:
                self._change(POD, pod, status=pod["status"] | {"conditions": conditions})

    def actions(self):
        """All that could happen next."""
        deployments = {each["metadata"]["uid"]: each for each in self.all(DEPLOYMENT)}
        found = [self._deployment_action(each) for each in deployments.values()]
        found += [
            self._replica_set_action(each, uid in deployments) for uid, each in self._replica_sets.items()
        ]
        found += [
            partial(self._change, RESOURCE_QUOTA, each, status=self._quota_status())
            for each in self.all(RESOURCE_QUOTA)
            if each["status"] != self._quota_status()
        ]
        free = Counter(
            {each["metadata"]["name"]: int(each["status"]["allocatable"][GPU]) for each in self.all(NODE)}
        )
        for pod in self.all(POD):
            free[pod["spec"].get("nodeName")] -= gpus(pod)
        # Pods that are about to be collected do not get ready first: that would count as an outage.
        doomed = {
            id(pod)
            for uid, each in self._replica_sets.items()
            if uid not in deployments
            for pod in each.living
        }
        found += [self._pod_action(pod, free) for pod in self.all(POD) if id(pod) not in doomed]
        return list(filter(None, found))

    def _deployment_action(self, deployment):
        spec, metadata = deployment["spec"], deployment["metadata"]
        own = self._replica_sets.setdefault(metadata["uid"], _ReplicaSet(spec["template"]))
        if own.size != spec["replicas"]:
            return partial(setattr, own, "size", spec["replicas"])
        before = deployment.get("status", {})
        complete = before.get("done") or sum(map(serves, own.pods)) == own.size
        reason = "NewReplicaSetAvailable" if complete else "ReplicaSetUpdated"
        refusal = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
        is_refused = len(own.living) < own.size and self._exceeds_quota(own)
        status = {
            "observedGeneration": metadata["generation"],
            "replicas": len(own.living),
            "done": complete,
            "conditions": [{"type": "Progressing", "reason": reason}, *[refusal] * is_refused],
        }
        return partial(self._change, DEPLOYMENT, deployment, status=status) if status != before else None

    def _change(self, kind, body, **changes):
        body.update(changes)
        self.put(kind, body)

    def _exceeds_quota(self, replica_set):
        used = sum(gpus(pod) for pod in self.all(POD) if owner(pod))
        return self.quota_gpus is not None and used + gpus(replica_set.template) > self.quota_gpus

    def _replica_set_action(self, replica_set, has_owner):
        size, living = replica_set.size * has_owner, replica_set.living
        if len(living) < size:
            return None if self._exceeds_quota(replica_set) else partial(self._create_pod, replica_set)
        return partial(self._stop_one, living) if len(living) > size else None

    def _create_pod(self, replica_set):
        metadata = replica_set.template["metadata"]
        name = f"{metadata['labels'][names.DEPLOYMENT_LABEL]}-{next(self._numbers)}"
        replica_set.pods.append({"metadata": metadata | {"name": name}, "spec": replica_set.template["spec"]})
        self.put(POD, replica_set.pods[-1])

    def _stop_one(self, pods):
        def order(pod):
            cost = int(pod["metadata"]["annotations"].get("controller.kubernetes.io/pod-deletion-cost", 0))
            return "nodeName" in pod["spec"], serves(pod), cost, self._random.random()

        pod = min(pods, key=order)
        self._on_stop(pod)
        self._change(POD, pod, metadata=pod["metadata"] | {"deletionTimestamp": "now"})

    def _pod_action(self, pod, free):
        spec, status = pod["spec"], pod.get("status") or {}
        node = self.get(NODE, spec.get("nodeName"))
        if "deletionTimestamp" in pod["metadata"] or ("nodeName" in spec and not node):
            return partial(self.delete, POD, pod["metadata"]["name"])
        if node:
            due = self._running_status(pod)
            is_news = due and is_ready_node(node) and status != due
            return partial(self._change, POD, pod, status=due) if is_news else None
        if nodes := self._nodes_for(pod, free):  # any of them, where the ledger expects the fullest
            placed = {
                "conditions": [
                    {"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(self._clock())}
                ]
            }
            return lambda: self._change(
                POD, pod, spec=spec | {"nodeName": self._random.choice(nodes)}, status=placed
            )
        message = (
            'persistentvolumeclaim "misspelt" not found' if _lacks_claim(pod) else f"1 Insufficient {GPU}"
        )
        refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        if not status:
            return partial(self._change, POD, pod, status={"conditions": [refusal]})
        pool = spec.get("nodeSelector", {}).get(POOL_LABEL)
        size = sum(node["metadata"]["labels"][POOL_LABEL] == pool for node in self.all(NODE))
        may_grow = size < self.max_nodes.get(pool, 0) and not status.get("nominatedNodeName")
        return partial(self.add_node, pool) if may_grow and not _lacks_claim(pod) else None

    def _running_status(self, pod):
        variables = pod["spec"]["containers"][0].get("env", ())
        if BROKEN in variables or self.out_of_memory(pod):
            message = "CUDA out of memory" * self.out_of_memory(pod)
            return {"containerStatuses": [_CRASHED | {"lastState": {"terminated": {"message": message}}}]}
        ready = {
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"name": "vllm", "started": True}],
        }
        return None if HANGS in variables or self.is_loading(pod) else ready

    def _nodes_for(self, pod, free):
        """A nominated pod's room is kept from those of no higher priority, and its node is tried first."""
        spec, kept = pod["spec"], Counter()
        for other in self.all(POD):
            if other is not pod and other["spec"].get("priority", 0) >= spec.get("priority", 0):
                kept[(other.get("status") or {}).get("nominatedNodeName")] += gpus(other)
        required = (
            spec.get("affinity", {})
            .get("nodeAffinity", {})
            .get("requiredDuringSchedulingIgnoredDuringExecution")
        )
        fields = required["nodeSelectorTerms"][0].get("matchFields", ()) if required else ()
        nodes = [
            name
            for node in self.all(NODE)
            if free[name := node["metadata"]["name"]] - kept[name] >= gpus(pod)
            and is_ready_node(node)
            and not node["spec"].get("unschedulable")
            and all(taint["key"] == GPU for taint in node["spec"]["taints"])
            and spec.get("nodeSelector", {}).get(POOL_LABEL) in (None, node["metadata"]["labels"][POOL_LABEL])
            and not any(name in each["values"] for each in fields)
        ]
        nominated = (pod.get("status") or {}).get("nominatedNodeName")
        return [] if _lacks_claim(pod) else [nominated] if nominated in nodes else nodes


def _lacks_claim(pod):
    return any(each.get("persistentVolumeClaim") == MISSING_CLAIM for each in pod["spec"].get("volumes", ()))
