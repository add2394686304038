"""A change of routing changes the count of a running model, once it has taken effect."""

from dataclasses import replace

from plimsoll.workload.endpoint.helpers import Helper, HelperState, helper_of
from tests.manifests import infd
from tests.rollout.world import World

REQUEST = {"inputTokens": 20_000, "outputTokens": 100, "sharedPrefixPercent": 90, "distinctPrefixes": 60}


class RoutedWorld(World):
    ready_routers = 0

    def snapshot(self, name):
        return replace(super().snapshot(name), helpers={Helper.ROUTER: HelperState(self.ready_routers)})

    def _apply(self, name, outcome):
        servers = [each for each in outcome.objects if not helper_of(each["metadata"].get("labels"))]
        super()._apply(name, replace(outcome, objects=servers))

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
    plain = len(world.serving("agents"))
    waiting = world.apply(agents("CacheAware")).settle(3600).serving("agents")
    assert len(waiting) == plain
    routed = world.routers(2).serving("agents")
    assert set() < routed < waiting
    assert world.routers(0).serving("agents") == routed  # a blip decides nothing
    assert len(world.apply(agents("Service")).settle(3600).serving("agents")) == plain


def test_none_is_given_up_while_pods_from_before_the_router_serve():
    world = RoutedWorld(h100=3).apply(agents("Service")).settle()
    old, world.ready_routers = world.serving("agents"), 2
    world.apply(agents("CacheAware"))
    for _ in range(10_000):
        if not old & (serving := world.serving("agents")):
            break
        assert len(serving) >= len(old) - 1
        world.step()
    assert 0 < len(world.settle(3600).serving("agents")) < len(old) - 1
