"""What the observer remembers from one round, and one operator, to the next."""

from functools import partial
from types import SimpleNamespace

from plimsoll.api.resource import Resource
from plimsoll.api.status import TrafficPeak
from plimsoll.controller.observing.observer import Observer
from plimsoll.headroom.report import Headroom
from plimsoll.rollout.diagnosis import read_log
from plimsoll.telemetry.exporter import FleetMetrics
from plimsoll.workload.observed import EnginePod
from tests.manifests import infd
from tests.rollout.world import World

PEAK = TrafficPeak(
    date="2027-01-16",
    gpus=1,
    requests_per_second=5,
    concurrency=15,
    input_tokens=1000,
    output_tokens=250,
    shared_prefix_percent=0,
)


def test_each_out_of_memory_exit_counts_once_and_no_other_does():
    observer, resource = Observer(None, None, None, None), Resource("default", "chat", {})
    pod = partial(EnginePod, "a", "uid", "shape", "hash", exit_reason="Error")
    cuda = "torch.OutOfMemoryError: CUDA out of memory."
    for seen, log, expected in [
        (pod(restarts=7, exit_reason="OOMKilled"), "", 1),
        (pod(restarts=7, has_exited=True), "", 1),
        (pod(restarts=8, has_exited=True, exit_message=cuda), "", 2),
        (pod(restarts=8, waiting_reason="CrashLoopBackOff", exit_message=cuda), "", 2),
        (pod(restarts=9, exit_message=cuda), "", 2),
        (pod(restarts=9, has_exited=True), cuda, 3),
        (pod(restarts=10, ready=True), "", 3),
    ]:
        observer.note_crashes(resource, [seen], {"uid": read_log(log)} if log else {})
        assert len(observer._memory(resource).oom_runs["uid"]) == expected


async def test_a_new_operator_keeps_the_last_ones_findings_only_until_it_could_have_seen_them():
    world = World(h100=1)
    world.apply(infd("chat"))
    world.settle()
    drifted = {"type": "Drifted", "status": "True", "reason": "TokensSlower", "message": "slow"}
    resource = world.cache.resources["default", "chat"]
    resource.status["conditions"].append(drifted)
    resource.status["trafficPeaks"] = [PEAK.to_object()]

    async def observe(*_):
        return {resource.key: Headroom()}

    monitor = SimpleNamespace(observe=observe, window_seconds=60)
    observer = Observer(world.cache, monitor, FleetMetrics(), lambda _: None)
    for _ in range(2):
        await observer.observe()
    assert observer.remembered(resource) == {"trafficPeaks": resource.status["trafficPeaks"]}
    assert observer.summary(resource)[1]["Drifted"] == (True, ("TokensSlower", "slow"))
    observer._memory(resource).watched_since -= 7 * 60
    assert "Drifted" not in observer.summary(resource)[1]
