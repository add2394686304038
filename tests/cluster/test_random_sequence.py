"""A seeded random sequence of changes on the real control plane, judged by an oracle of its own.

PLIMSOLL_SEQUENCE_SEED picks another sequence.
"""

import os
import time
from random import Random

from plimsoll.kube.client import ApiError
from tests.cluster.recording import Recording
from tests.cluster.scenario import edit, ready, versions
from tests.manifests import gpu_pod, infd, pool
from tests.placement_oracle import GPU, faults

POOLS = ("h100", "h200")
FAIL = "sandbox.plimsoll.dev/fail"
QUIET_SECONDS = 4  # longer than --node-wait and the operator's survey of all plans
BREAKAGES = [
    *({"podTemplate": {"metadata": {"annotations": {FAIL: kind}}}} for kind in ("image-pull", "gated")),
    {"model": {"cache": {"claimName": "misspelt"}}},
]
SLIPS = [
    {"engine": {"args": ["--tensor-parallel-size", "2"]}},
    {"placement": {"pools": ["h1000"]}},
    {
        "podTemplate": {
            "spec": {"containers": [{"name": "vllm", "resources": {"requests": {"memory": "64Ti"}}}]}
        }
    },
]


class Sequence:
    """The changes, each a method. They start from a cluster with no GPU to spare."""

    def __init__(self, cluster, operator, recording, random):
        self.cluster, self.operator, self.recording, self.random = cluster, operator, recording, random
        self.jobs = cluster.add_namespace("jobs")  # outside the quota
        self.names, self.spoilt = ["a", "b", "c"], set()
        cluster.add_nodes("h100", 2)
        cluster.add_nodes("h200")
        cluster.apply(*map(pool, POOLS))
        for name, tp, replicas, home in (("a", 8, 1, "h200"), ("b", 4, 2, "h100"), ("c", 2, 4, "h100")):
            cluster.apply(infd(name, tp=tp, replicas=replicas, pools=[home]))
            ready(cluster, name)

    def changes(self):
        often = [self.edit_a_setting, self.edit_the_shape, self.scale, self.queue_a_job]
        twice = [self.break_an_edit, self.slip, self.blip, self.drain, self.create, self.add_a_node]
        once = [self.delete, self.set_a_quota, self.end_a_job, self.lose_a_node, self.operator.restart]
        deck = often * 3 + twice * 2 + once
        return self.random.sample(deck, len(deck))

    def _edit(self, **spec):
        edit(self.cluster, name := self.random.choice(self.names), **spec)
        return name

    def _any(self, kind, namespace=None):
        """The sequence that follows does not depend on how many there are."""
        names, draw = (
            [each["metadata"]["name"] for each in self.cluster.list(kind, namespace)],
            self.random.random(),
        )
        return names[int(draw * len(names))] if names else None

    def _setting(self):
        return {"env": [{"name": "SETTING", "value": f"v{self.random.getrandbits(24)}"}]}

    def _placement(self):
        pools = self.random.choice((POOLS, POOLS, POOLS[:1], POOLS[1:]))
        return {"tensorParallel": self.random.choice((1, 2, 4, 8)), "pools": pools}

    def _lull(self):
        """No operator can answer for a pod that is taken while its own write is on the way."""
        for _ in range(10):
            before = len(self.recording)
            time.sleep(0.4)
            if len(self.recording) == before:
                return

    def edit_a_setting(self):
        self._edit(engine=self._setting())

    def edit_the_shape(self):
        self._edit(placement=self._placement())

    def scale(self):
        self._edit(replicas=self.random.choice((1, 2, 3, 4)))

    def break_an_edit(self):
        self.spoilt.add(self._edit(**self.random.choice(BREAKAGES)))

    def slip(self):
        self.spoilt.add(self._edit(**self.random.choice(SLIPS)))

    def create(self):
        self.names.append(name := f"new-{self.random.getrandbits(16)}")
        rollout = {"allowDowntime": self.random.random() < 0.5}
        self.cluster.apply(infd(name, placement=self._placement(), replicas=2, rollout=rollout))

    def delete(self):
        self.names.remove(name := self.random.choice(self.names))
        self.cluster.delete("infd", name)

    def queue_a_job(self):
        job = gpu_pod(f"job-{self.random.getrandbits(24)}", self.random.choice((1, 2, 3)))
        self.cluster.apply(job, namespace=self.jobs)

    def end_a_job(self):
        if job := self._any("pods", self.jobs):
            self.cluster.delete("pod", job, self.jobs)

    def set_a_quota(self):
        spec = {"hard": {f"requests.{GPU}": str(self.random.choice((16, 24)))}}
        self.cluster.apply(
            {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "gpus"}, "spec": spec}
        )

    def blip(self):
        """The node goes NotReady, or its device plugin restarts."""
        node = self._any("nodes")
        well = self.cluster.get("node", node)["status"]
        unwell = [{"conditions": [{"type": "Ready", "status": "False"}]}, {"allocatable": {GPU: "0"}}]
        self.cluster.patch("node", node, {"status": self.random.choice(unwell)}, subresource="status")
        time.sleep(0.5)
        self.cluster.patch("node", node, {"status": well}, subresource="status")

    def drain(self):
        """As kubectl does it, with three tries at each eviction. The node stays cordoned."""
        self.cluster.patch("node", node := self._any("nodes"), {"spec": {"unschedulable": True}})
        for _ in range(3):
            self._lull()
            for pod in self.cluster.list("pods"):
                if pod["spec"].get("nodeName") == node:
                    self._evict(pod["metadata"]["name"])

    def _evict(self, name):
        path = self.cluster.api.path("pod", name, self.cluster.namespace)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            self.cluster.api.request("POST", f"{path}/eviction", eviction)
        except ApiError as error:
            if error.status not in (404, 429):  # gone, or held by its budget
                raise

    def lose_a_node(self):
        self._lull()
        self.cluster.remove_node(self._any("nodes"))

    def add_a_node(self):
        self.cluster.add_nodes(self.random.choice(POOLS))

    def mend(self):
        self.cluster.delete("resourcequota", "gpus")
        for name in sorted(self.spoilt & {*self.names}):
            sound = {"podTemplate": None, "model": {"cache": None}, "placement": {"pools": POOLS}}
            edit(self.cluster, name, engine=self._setting() | {"args": None}, **sound)


def come_to_rest(sequence):
    cluster = sequence.cluster
    seen = {"versions": None, "since": 0.0}

    def is_right_and_quiet():
        time.sleep(0.4)  # these lists would starve the control plane
        pools = {each["metadata"]["resourceVersion"] for each in cluster.list("gpupools")}
        if (now := (pools, versions(cluster, "infd", "deployments", "services", "pdb", "pods"))) != seen[
            "versions"
        ]:
            seen.update(versions=now, since=time.monotonic())
        pods = [*cluster.list("pods"), *cluster.list("pods", sequence.jobs)]
        resources = cluster.list("infd")
        assert all(each["status"].get("conditions") for each in resources)
        found = faults(cluster.list("nodes"), pods, resources)
        assert not found, found
        return time.monotonic() - seen["since"] >= QUIET_SECONDS

    cluster.wait_for(is_right_and_quiet, "all that fits to run, and every write to stop", timeout=90)


def test_after_random_changes_all_that_fits_runs_and_nothing_flaps(cluster, new_operator):
    """And the rules have held at every step."""
    random = Random(int(os.environ.get("PLIMSOLL_SEQUENCE_SEED", "1")))
    operator = new_operator("--node-wait=3s").start()
    with Recording(cluster) as recording:
        sequence = Sequence(cluster, operator, recording, random)
        for change in (sequence.queue_a_job, *sequence.changes()):
            print(change.__name__)
            change()
            time.sleep(random.choice((0, 0.1, 0.3, 1)))
        assert not recording.broken_rules()
        sequence.mend()
        come_to_rest(sequence)
        assert not recording.broken_rules()
    assert len(cluster.list("pods")) > 2
    assert "Traceback" not in operator.log()
