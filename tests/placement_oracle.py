"""Judges a cluster from its raw objects, at every change and at rest. It shares no code with the operator.

Every resource pins its tensor-parallel degree and replicas, so what it wants is known without the planner.
"""

from collections import Counter, defaultdict

from tests.manifests import POOL_LABEL

GPU = "nvidia.com/gpu"
_WAITS = ("DowntimeForbidden", "DrainBlocked", "Outranked")
_REFUSALS = ("Crashing", "InvalidSpec", "MissingReference", "ProgressDeadlineExceeded")


def gpus(pod):
    return int(pod["spec"]["containers"][0]["resources"]["limits"][GPU])


def owner(pod):
    return pod["metadata"].get("labels", {}).get("plimsoll.dev/deployment")


def _workload(item):
    return item["metadata"]["labels"]["plimsoll.dev/shape"]


def serves(pod):
    ready = any((each["type"], each["status"]) == ("Ready", "True") for each in _conditions(pod))
    return ready and "deletionTimestamp" not in pod["metadata"]


def _conditions(item):
    return item.get("status", {}).get("conditions", ())


def is_ready_node(node):
    return all(each["status"] == "True" for each in _conditions(node) if each["type"] == "Ready")


def _is_evicted(pod):
    return any(each.get("reason") == "EvictionByEvictionAPI" for each in _conditions(pod))


def _allows_downtime(resource):
    return resource["spec"].get("rollout", {}).get("allowDowntime", False)


class Rules:
    """Hears of every change in order, and notes each scale-down or stop that leaves too few serving.

    What served is the most that did since the resource last lost a pod to its node, or was scaled down.
    """

    def __init__(self):
        self.broken = []
        self._served = Counter()
        self._pods, self._sizes = defaultdict(dict), defaultdict(dict)  # by resource, then uid or workload
        self._fewest_wanted, self._allowed = {}, set()  # since it was last Ready, as the operator lags
        self._bound, self._lost = {}, set()  # pods by uid: those on a node, and those whose node has gone

    def hear(self, kind, body, gone):
        metadata, name = body["metadata"], owner(body)
        if kind == "InferenceDeployment":
            self._hear_resource(metadata["name"], None if gone else body)
        elif kind == "Node" and gone:
            for pod in [
                each for each in self._bound.values() if each["spec"]["nodeName"] == metadata["name"]
            ]:
                self._lost.add(pod["metadata"]["uid"])
                self._hear_pod(pod, gone=True)
        elif kind == "Pod":
            self._hear_pod(body, gone or metadata["uid"] in self._lost)
        elif kind == "Deployment" and name:
            before = sum(self._serving(name))
            self._sizes[name][_workload(body)] = 0 if gone else body["spec"]["replicas"]
            self._judge(name, before, is_ordered=True)

    def _hear_pod(self, pod, gone):
        name, uid = owner(pod), pod["metadata"]["uid"]
        self._bound.pop(uid, None)
        if "nodeName" in pod["spec"] and not gone:
            self._bound[uid] = pod
        if not name:
            return
        before = sum(self._serving(name))
        self._pods[name][uid] = _workload(pod) if serves(pod) and not gone else None
        is_stopped = "deletionTimestamp" in pod["metadata"] and uid not in self._lost
        # A drain may add to what a rollout has taken, but the budget keeps the last replica from it.
        is_spare = _is_evicted(pod) and any(self._serving(name))
        self._judge(name, before, is_ordered=is_stopped and not is_spare)

    def _serving(self, name):
        """By workload, less those that a scale-down has doomed."""
        counts = Counter(filter(None, self._pods[name].values()))
        return [min(count, self._sizes[name].get(workload, 0)) for workload, count in counts.items()]

    def _hear_resource(self, name, body):
        if body is None:
            self._fewest_wanted.pop(name, None)
            self._served[name] = 0
            return
        wanted = body["spec"].get("replicas", 1)
        ready = [each for each in _conditions(body) if (each["type"], each["status"]) == ("Ready", "True")]
        if ready and body["status"]["observedGeneration"] == body["metadata"]["generation"]:
            self._fewest_wanted.pop(name, None)
            self._allowed.discard(name)
            self._served[name] = max(self._served[name], min(sum(self._serving(name)), wanted))
        self._fewest_wanted[name] = min(wanted, self._fewest_wanted.get(name, wanted))
        self._served[name] = min(self._served[name], wanted)
        self._allowed |= {name} if _allows_downtime(body) else set()

    def _judge(self, name, before, is_ordered):
        counts, wanted = self._serving(name), self._fewest_wanted.get(name, 0)
        if (serving := sum(counts)) >= before:
            self._served[name] = max([self._served[name], *counts])  # the overlap of a move is no promise
        elif not is_ordered or name in self._allowed or not wanted:
            self._served[name] = serving
        elif serving < (fewest := max(1, min(self._served[name], wanted) - 1)):
            self.broken.append(f"{name} was taken to {serving} serving, and may not go below {fewest}")


def faults(nodes, pods, resources):
    """What is wrong, in words; nothing when all is well."""
    free = Counter({node["metadata"]["name"]: int(node["status"]["allocatable"][GPU]) for node in nodes})
    for pod in pods:
        if node := pod["spec"].get("nodeName"):
            free[node] -= gpus(pod)
    found = [f"{node} is overbooked" for node, left in free.items() if left < 0]
    names = {resource["metadata"]["name"] for resource in resources}
    found += [f"a pod of {owner(pod)} outlives it" for pod in pods if owner(pod) not in {None, *names}]
    for resource in resources:
        name = resource["metadata"]["name"]
        own = [pod for pod in pods if owner(pod) == name]
        is_behind = any(_waits_for_a_node(each) and _age(each) < _age(resource) for each in resources)
        found += [f"{name} {fault}" for fault in _faults_of(resource, own, nodes, free, is_behind)]
    return found


def _age(resource):
    return resource["metadata"]["creationTimestamp"]


def _waits_for_a_node(resource):
    is_short = any(each["reason"] in ("NoRoom", "ReplicasMissing") for each in _conditions(resource))
    return is_short and resource["spec"]["placement"]["tensorParallel"] > 1


def _faults_of(resource, pods, nodes, free, is_behind):
    spec, (ready,) = resource["spec"], (each for each in _conditions(resource) if each["type"] == "Ready")
    width, wanted = spec["placement"]["tensorParallel"], spec["replicas"]
    pool_of = {node["metadata"]["name"]: node["metadata"]["labels"][POOL_LABEL] for node in nodes}
    allowed = spec["placement"].get("pools") or set(pool_of.values())
    right = [
        pod
        for pod in filter(serves, pods)
        if gpus(pod) == width and pool_of.get(pod["spec"]["nodeName"]) in allowed
    ]
    if ready["status"] == "True":
        settings = spec.get("engine", {}).get("env", ())
        current = [
            pod for pod in right if all(each in pod["spec"]["containers"][0]["env"] for each in settings)
        ]
        if not len(pods) == len(current) == wanted:
            yield f"is Ready with {len(pods)} pods, {len(current)} of them as specified, for {wanted} wanted"
        cordoned = {node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")}
        if len(right) == 1 and right[0]["spec"]["nodeName"] in cordoned and not _allows_downtime(resource):
            yield "holds up a drain, and neither leaves nor says so"
        return
    if ready["reason"] in _WAITS:
        yield from _faults_of_waiting(resource, ready["reason"], pods, nodes, free, allowed)
        return
    if ready["reason"] not in ("NoRoom", "ReplicasMissing"):
        yield f"rests at {ready['reason']}: {ready['message']}"
    room = Counter()
    for node in nodes:
        name = node["metadata"]["name"]
        own = sum(gpus(pod) for pod in pods if pod["spec"].get("nodeName") == name)
        usable = 0 if node["spec"].get("unschedulable") else (free[name] + own) // width
        room[pool_of[name]] += usable or sum(pod["spec"]["nodeName"] == name for pod in right)
    possible = min(wanted, sum(room[pool] for pool in allowed))
    kept = is_behind * len(allowed) * (7 // width)  # part of one node a pool, for an older replica
    if possible - kept > len(right) or len(right) >= wanted:
        yield f"runs {len(right)} of {wanted} and {possible} could run, yet says: {ready['message']}"
    promised = resource["status"].get("plan") if ready["reason"] == "ReplicasMissing" else None
    if promised and sum(each["replicas"] for each in promised["groups"] if "outgoing" not in each) > len(
        right
    ):
        yield "counts on GPUs that it does not have"


def _faults_of_waiting(resource, reason, pods, nodes, free, allowed):
    if not any(map(serves, pods)):
        yield "is held back, and has nothing to protect"
    if reason != "Outranked" and _allows_downtime(resource):
        yield "is held back, although it allows downtime"
    width, spare = resource["spec"]["placement"]["tensorParallel"], Counter()
    for node in nodes:
        if not node["spec"].get("unschedulable"):
            spare[node["metadata"]["labels"][POOL_LABEL]] += free[node["metadata"]["name"]] // width
    if len({_workload(pod) for pod in pods if serves(pod)}) == 1:
        for pool in allowed:
            if spare[pool] >= resource["spec"]["replicas"]:
                yield f"waits, although pool {pool} has room for all its replicas"


def faults_of_refusals(nodes, pods, resources):
    """At rest, a change that fails or is refused has cost nothing that serves, nor any scaling."""
    for resource in resources:
        name, wanted = resource["metadata"]["name"], resource["spec"].get("replicas")
        (ready,) = (each for each in _conditions(resource) if each["type"] == "Ready")
        own = [pod for pod in pods if owner(pod) == name]
        good = list(filter(serves, own))
        if ready["reason"] not in _REFUSALS or not wanted or len({*map(_workload, good)}) != 1:
            continue
        failed = [pod for pod in own if _workload(pod) != _workload(good[0])]
        if len(failed) > 1:
            yield f"{name} keeps {len(failed)} pods of a change that failed"
        pool, room = good[0]["spec"]["nodeSelector"][POOL_LABEL], 0
        for node in nodes:
            if node["metadata"]["labels"][POOL_LABEL] == pool and not node["spec"].get("unschedulable"):
                here = [pod for pod in pods if pod["spec"].get("nodeName") == node["metadata"]["name"]]
                free = int(node["status"]["allocatable"][GPU]) - sum(gpus(p) for p in here if p not in failed)
                room += free // gpus(good[0])
        if len(good) > wanted or (len(good) < wanted and room):
            yield f"{name} runs {len(good)} of {wanted}, with room for {room} more, at {ready['reason']}"
