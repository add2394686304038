"""A change of routing changes the count of a running model, and nothing else."""

from dataclasses import replace

from plimsoll.workload.helpers import Helper, HelperState
from tests.manifests import infd
from tests.rollout.world import World

REQUEST = {"inputTokens": 20_000, "outputTokens": 100, "sharedPrefixPercent": 90, "distinctPrefixes": 60}


class RoutedWorld(World):
    ready_routers = 0

    def snapshot(self, name):
        return replace(super().snapshot(name), helpers={Helper.ROUTER: HelperState(self.ready_routers)})

    def routers(self, ready):
        self.ready_routers = ready
        self.reconcile(("default", "agents"))
        return self.settle(3600)


def agents(routing):
    traffic = {"requestsPerSecond": 6, "requests": [REQUEST]}
    return infd(
        "agents", "meta-llama/Llama-3.1-8B-Instruct", tp=1, traffic=traffic, endpoint={"routing": routing}
    )


def test_replicas_are_given_up_once_the_router_is_ready_and_come_back_without_it():
    world = RoutedWorld(h100=3).apply(agents("Service")).settle()
    plain = world.serving("agents")
    assert world.apply(agents("CacheAware")).settle(3600).serving("agents") == plain
    routed = world.routers(2).serving("agents")
    assert set() < routed < plain
    assert world.routers(0).serving("agents") == routed  # a blip decides nothing
    again = world.apply(agents("Service")).settle().serving("agents")
    assert routed < again
    assert len(again) == len(plain)
