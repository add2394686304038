"""The real reconciler and writer on the model of Kubernetes, where a test chooses the order of events."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from plimsoll.api.kinds import GPU_POOL, INFERENCE_DEPLOYMENT, POD
from plimsoll.controller.cache.children import CHILD_KINDS
from plimsoll.controller.lookups import Lookups
from plimsoll.controller.observing.autoscaler import Autoscaler
from plimsoll.controller.observing.observer import Observer
from plimsoll.controller.observing.sleepers import Sleepers
from plimsoll.controller.reconciler import Reconciler
from plimsoll.controller.writer import Writer
from plimsoll.kube.client import ApiError
from plimsoll.telemetry.exporter import FleetMetrics, OperatorMetrics
from tests.manifests import infd
from tests.rollout.world import POLICY, World

KEY = ("default", "chat")


class Client:
    """Writes of the kinds in `conflicts` fail, and so does each DELETE if that is among them."""

    def __init__(self, world):
        self.world, self.events, self.conflicts = world, [], set()

    async def get(self, _):
        return self.world.resource("chat")

    async def apply(self, _, body, force):
        if body["kind"] in self.conflicts:
            raise ApiError(409, "the object has been modified")
        self.world.kubernetes.put(CHILD_KINDS[body["kind"]], body)
        return self.world.kubernetes.get(CHILD_KINDS[body["kind"]], body["metadata"]["name"])

    async def merge(self, path, patch):
        pod = self.world.kubernetes.get(POD, path.split("/")[6])
        self.world.kubernetes.put(POD, pod | {"status": pod["status"] | patch["status"]})
        return self.world.kubernetes.get(POD, pod["metadata"]["name"])

    async def request(self, method, path, *_, body=None, **__):
        if method in self.conflicts:
            raise ApiError(409, "the object has been modified")
        if path.endswith("/events"):
            self.events.append(body["reason"])
        elif path.endswith("/status"):
            self.world.kubernetes.put(
                INFERENCE_DEPLOYMENT, self.world.resource("chat") | {"status": body[1]["value"]}
            )
            return self.world.resource("chat")
        return {"items": self.world.kubernetes.all(GPU_POOL), "metadata": {"resourceVersion": "0"}}

    @asynccontextmanager
    async def open(self, *_, **__):
        yield SimpleNamespace(text=lambda errors: asyncio.sleep(0, "You are trying to access a gated repo"))


def new_operator(world, client, wake=lambda _: None):
    world.restart()
    cache, metrics = world.cache, FleetMetrics()
    parts = Lookups(client, wake), Writer(client, cache), Observer(cache, None, metrics, wake)
    own = OperatorMetrics(metrics.registry)
    return Reconciler(cache, *parts, Autoscaler(cache, wake), POLICY, own, Sleepers(cache, wake))


def serving_on_a_full_node():
    world = World(h100=1)
    world.apply(infd("chat", tp=8))
    return world.settle(), Client(world)


async def test_a_new_operator_leaves_a_crash_stalled_while_it_reads_the_log():
    world, client = serving_on_a_full_node()
    [pod] = world.pods("chat")
    crashed = {"name": "vllm", "restartCount": 0, "state": {"terminated": {"reason": "Error", "exitCode": 1}}}
    world.kubernetes.put(POD, pod | {"status": {"containerStatuses": [crashed]}})
    reasons, woken = [], asyncio.Queue()
    for _ in range(2):
        operator = new_operator(world, client, woken.put_nowait)
        await operator.reconcile(KEY)
        reasons.append(world.state("chat")[0])
        await asyncio.wait_for(woken.get(), 5)
        await operator.reconcile(KEY)
        reasons.append(world.state("chat")[0])
    assert reasons == ["Starting", *["ModelAccessDenied"] * 3]
    assert client.events == ["ModelAccessDenied"]


@pytest.mark.parametrize("change", [{"tp": 8, "engine": {"env": [{"name": "A", "value": "b"}]}}, {"tp": 4}])
async def test_downtime_is_announced_once_although_a_later_write_conflicts(change):
    world, client = serving_on_a_full_node()
    world.apply(infd("chat", rollout={"allowDowntime": True}, **change))
    world.reconcile(KEY)  # the new pod is made, and waits
    while actions := world.kubernetes.actions():
        actions[0]()
    operator = new_operator(world, client)
    await operator.reconcile(KEY)  # it is promised the node
    client.conflicts.add("DELETE")
    with pytest.raises(ApiError):
        await operator.reconcile(KEY)
    client.conflicts.clear()
    await operator.reconcile(KEY)
    assert client.events.count("Downtime") == 1


def test_the_observed_traffic_is_followed_while_the_spec_is_invalid():
    world, woken = World(h100=1), []
    world.apply(infd("chat", scaling={"mode": "Headroom"})).settle()
    world.apply(infd("chat", scaling={"mode": "Headroom"}, headroomPercent=-1)).settle()
    autoscaler = Autoscaler(world.cache, woken.append)
    for second in (0, 30, 60, 90):
        autoscaler.take_in({KEY: SimpleNamespace(needed_replicas=2.5)}, world.now + second)
    assert (autoscaler.replicas(KEY), set(woken)) == (3, {KEY})
