"""A small, fast model of the Deployment controller, scheduler and kubelets, one action at a time.

It finds orders of events that the real control plane rarely shows. The tests in tests/cluster keep it honest.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from plimsoll.api import names
from plimsoll.api.kinds import DEPLOYMENT, GPU_POOL, NODE, POD
from plimsoll.sandbox.nodes import simulated_node
from tests.manifests import POOL_LABEL
from tests.placement_oracle import GPU, gpus, serves

BROKEN = {"name": "SETTING", "value": "broken"}  # a pod with this variable never gets ready


@dataclass
class _ReplicaSet:
    template: dict
    size: int = 0
    sized_for: int = 0  # its Deployment's replicas when it was last scaled
    pods: list = field(default_factory=list)

    @property
    def living(self):
        return [pod for pod in self.pods if "deletionTimestamp" not in pod["metadata"]]

    @property
    def ready(self):
        return min(self.size, sum(map(serves, self.pods)))


class Kubernetes:
    """`watcher(kind, body, gone)` hears of every change, and `on_stop(pod)` of each scale-down."""

    def __init__(self, random, watcher, on_stop):
        self.objects = {}
        self.max_nodes = {}  # by pool: how far a node autoscaler grows it
        self._random, self._watcher, self._on_stop = random, watcher, on_stop
        self._numbers = count(1)
        self._replica_sets = {}  # by Deployment uid, then template hash

    def all(self, kind):
        return list(self.objects.get(kind, {}).values())

    def get(self, kind, name):
        return self.objects.get(kind, {}).get(name)

    def put(self, kind, body):
        metadata, number = body["metadata"], next(self._numbers)
        old = self.get(kind, metadata["name"])
        if old is None:
            metadata.update(uid=f"uid-{number}", generation=1, creationTimestamp=f"{number:09}")
            if kind not in (NODE, GPU_POOL):
                metadata["namespace"] = "default"
        elif old is not body:
            generation = old["metadata"]["generation"] + (old["spec"] != body["spec"])
            body = old | body | {"metadata": old["metadata"] | metadata | {"generation": generation}}
        body["metadata"]["resourceVersion"] = str(number)
        self.objects.setdefault(kind, {})[metadata["name"]] = body
        self._watcher(kind, body, False)

    def delete(self, kind, name):
        body = self.objects[kind].pop(name)
        for sets in self._replica_sets.values() if kind == POD else ():
            for each in sets.values():
                each.pods = [pod for pod in each.pods if pod is not body]
        self._watcher(kind, body, True)

    def add_node(self, pool, **spec):
        node = simulated_node(pool, next(self._numbers))
        node["spec"].update(spec)
        self.put(NODE, node)
        return node["metadata"]["name"]

    def actions(self):
        """All that could happen next."""
        deployments = {each["metadata"]["uid"]: each for each in self.all(DEPLOYMENT)}
        found = [self._deployment_action(each) for each in deployments.values()]
        for uid, sets in self._replica_sets.items():
            found += [self._replica_set_action(each, uid in deployments) for each in sets.values()]
        free = Counter(
            {each["metadata"]["name"]: int(each["status"]["allocatable"][GPU]) for each in self.all(NODE)}
        )
        for pod in self.all(POD):
            free[pod["spec"].get("nodeName")] -= gpus(pod)
        # Pods that are about to be collected do not get ready first: that would count as an outage.
        gone = (sets.values() for uid, sets in self._replica_sets.items() if uid not in deployments)
        doomed = {id(pod) for sets in gone for each in sets for pod in each.living}
        found += [self._pod_action(pod, free) for pod in self.all(POD) if id(pod) not in doomed]
        return list(filter(None, found))

    def _deployment_action(self, deployment):
        spec, metadata = deployment["spec"], deployment["metadata"]
        sets = self._replica_sets.setdefault(metadata["uid"], {})
        template_hash = spec["template"]["metadata"]["annotations"][names.TEMPLATE_HASH_ANNOTATION]
        new = sets.setdefault(template_hash, _ReplicaSet(spec["template"]))
        old = [each for each in sets.values() if each is not new and each.size]
        if sizes := [(each, size) for each, size in _next_sizes(spec, new, old)]:
            return partial(_resize, sizes, spec["replicas"])
        total, before = sum(len(each.living) for each in sets.values()), deployment.get("status", {})
        complete = total == len(new.living) and (
            new.ready == spec["replicas"] or before.get("done") == template_hash
        )
        status = {
            "observedGeneration": metadata["generation"],
            "replicas": total,
            "updatedReplicas": len(new.living),
            "done": template_hash if complete else None,
            "conditions": [
                {
                    "type": "Progressing",
                    "reason": "NewReplicaSetAvailable" if complete else "ReplicaSetUpdated",
                }
            ],
        }
        return partial(self._change, DEPLOYMENT, deployment, status=status) if status != before else None

    def _change(self, kind, body, **changes):
        body.update(changes)
        self.put(kind, body)

    def _replica_set_action(self, replica_set, has_owner):
        size, living = replica_set.size * has_owner, replica_set.living
        if len(living) < size:
            return partial(self._create_pod, replica_set)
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
        spec = pod["spec"]
        if "deletionTimestamp" in pod["metadata"] or (
            "nodeName" in spec and not self.get(NODE, spec["nodeName"])
        ):
            return partial(self.delete, POD, pod["metadata"]["name"])
        if "nodeName" in spec:
            starts = not serves(pod) and BROKEN not in spec["containers"][0].get("env", ())
            status = {"conditions": [{"type": "Ready", "status": "True"}]}
            return partial(self._change, POD, pod, status=status) if starts else None
        nodes = [
            node["metadata"]["name"]
            for node in self.all(NODE)
            if free[node["metadata"]["name"]] >= gpus(pod)
            and not node["spec"].get("unschedulable")
            and all(taint["key"] == GPU for taint in node["spec"]["taints"])
            and spec.get("nodeSelector", {}).get(POOL_LABEL) in (None, node["metadata"]["labels"][POOL_LABEL])
        ]
        if nodes:  # any node, where the ledger expects the fullest
            return lambda: self._change(
                POD, pod, spec=spec | {"nodeName": self._random.choice(nodes)}, status={}
            )
        status = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
        if not pod.get("status"):
            return partial(self._change, POD, pod, status=status)
        pool = spec.get("nodeSelector", {}).get(POOL_LABEL)
        size = sum(node["metadata"]["labels"][POOL_LABEL] == pool for node in self.all(NODE))
        return partial(self.add_node, pool) if size < self.max_nodes.get(pool, 0) else None


def _resize(sizes, replicas):
    for replica_set, size in sizes:
        replica_set.size, replica_set.sized_for = size, replicas


def _next_sizes(spec, new, old):
    """One pass of the Deployment controller: scale, else grow the new set, else shrink the old ones."""
    replicas, limits = spec["replicas"], spec["strategy"]["rollingUpdate"]
    active = [each for each in (new, *old) if each.size]
    total, most = sum(each.size for each in active), replicas + limits["maxSurge"]
    if any(each.sized_for != replicas for each in active):
        if len(active) == 1 or not replicas:
            return [(each, replicas) for each in active]
        active.sort(key=lambda each: -each.size)
        rest = [(each, round(each.size * most / total)) for each in active[1:]]
        return [(active[0], max(0, most - sum(size for _, size in rest))), *rest]
    if new.size > replicas or (new.size < replicas and total < most):
        return [(new, min(replicas, new.size + max(0, most - total)))]
    least = replicas - limits["maxUnavailable"]
    if total - least - (new.size - new.ready) <= 0:
        return []
    if unhealthy := next((each for each in old if each.ready < each.size), None):
        return [(unhealthy, unhealthy.size - 1)]
    return [(old[0], old[0].size - 1)] if old and sum(each.ready for each in active) > least else []
