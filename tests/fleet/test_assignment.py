"""Resources that are new together, in `plimsoll plan` and in the operator."""

from random import Random

import pytest

from plimsoll.api.kinds import PRIORITY_CLASS
from plimsoll.controller.arrivals import Arrivals
from tests.cli.planning import planner as planner
from tests.cli.test_plan_base import foretold
from tests.manifests import infd, pool, quota
from tests.rollout.world import World

HIGH = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "high"},
    "value": 9,
}
URGENT = {"podTemplate": {"spec": {"priorityClassName": "high"}}}
ONE_NODE = pool("h100", maxNodes=1)
SMALL_ONES = [infd(name, tp=2, replicas=2) for name in "bc"]


def running(planner, files):
    """Replicas that have room, and their pool."""
    plans = {each["name"]: each["plan"] for each in planner.plan(files).json["deployments"]}
    return {
        name: (plan["replicas"], plan["pool"]) for name, plan in plans.items() if plan and plan["replicas"]
    }


def test_one_that_can_go_elsewhere_leaves_the_cheaper_pool_to_one_that_cannot(planner):
    files = [ONE_NODE, pool("h200", maxNodes=1), infd("a", tp=8), infd("b", tp=8, pools=["h100"])]
    assert running(planner, files) == {"a": (1, "h200"), "b": (1, "h100")}


def test_small_ones_share_a_node_that_none_would_add_for_itself(planner):
    pools = [
        pool("big", "h100", maxNodes=4, pricePerGPUHour=1),
        pool("one", "h100", maxNodes=8, gpusPerNode=1),
    ]
    files = [*pools, *(infd(name, tp=1) for name in "abcdefgh")]
    assert set(running(planner, files).values()) == {(1, "big")}


def test_of_equals_the_most_run(planner):
    assert running(planner, [ONE_NODE, infd("a", tp=8), *SMALL_ONES]).keys() == {"b", "c"}


@pytest.mark.parametrize(
    "limit", [[ONE_NODE], [pool("h100", maxNodes=9), quota({"requests.nvidia.com/gpu": "8"})]]
)
@pytest.mark.parametrize(("tp", "replicas", "fit"), [(8, 1, 1), (1, 8, 8), (1, 12, 8)])
def test_a_higher_priority_loses_nothing_to_lower_ones(planner, limit, tp, replicas, fit):
    files = [*limit, HIGH, *SMALL_ONES, infd("z", tp=tp, replicas=replicas, **URGENT)]
    assert running(planner, files) == {"z": (fit, "h100")}


def test_a_lower_priority_does_not_take_the_quota_that_a_higher_one_needs(planner):
    limits = [pool("h100", maxNodes=9), quota({"requests.nvidia.com/gpu": "8"})]
    files = [*limits, HIGH, infd("a", tp=8), infd("z", tp=1, **URGENT)]
    assert running(planner, files) == {"z": (1, "h100")}


def test_nothing_that_runs_is_moved_for_newcomers(planner):
    base = [infd("a", tp=8)]
    result = foretold(planner, base, [*base, *(infd(name, tp=4, pools=["h100"]) for name in "bc")])
    assert result.actions == {"a": "Unchanged", "b": "Blocked", "c": "Blocked"}


def test_the_operator_places_a_burst_as_the_plan_foretells(planner):
    head = [infd("a", tp=8), infd("b", tp=4, pools=["h100"]), infd("c", tp=4, pools=["h100"])]
    assert set(foretold(planner, [infd("gone")], head).actions.values()) == {"Create", "Delete"}


@pytest.mark.parametrize("seed", range(6))
def test_a_burst_keeps_the_rules_and_a_higher_priority_runs_whole(seed):
    random, world = Random(seed), World(seed, h100=1, h200=1)
    world.kubernetes.put(PRIORITY_CLASS, HIGH)
    for name in "abcde":
        pools = random.choice((None, ["h100"], ["h200"]))
        world.apply(infd(name, tp=random.choice((1, 2, 4)), replicas=random.randint(1, 3), pools=pools))
    world.apply(infd("y", tp=8, **URGENT)).apply(infd("z", tp=4, pools=["h100"], **URGENT)).settle()
    assert (world.state("y"), world.state("z")) == (("Serving", "h200"), ("Serving", "h100"))
    assert not world.rules.broken


def test_room_set_aside_for_one_that_is_deleted_is_given_back():
    world = World(h100=1)
    world.apply(infd("a", tp=8))
    for each in SMALL_ONES:
        world.apply(each)
    world.reconcile(("default", "a"))
    assert not world.workloads("a")
    for name in "bc":
        world.delete(name)
    assert world.settle().state("a") == ("Serving", "h100")


def waits(gaps):
    """Seconds that each resource is told to wait, as they come after these gaps."""
    world = World(h100=1)
    arrivals, told = Arrivals(world.cache), []
    for number, gap in enumerate(gaps):
        world.now += gap
        resource = world.apply(infd(f"m{number}")).cache.resources["default", f"m{number}"]
        told.append(arrivals.seconds_to_wait(resource, world.now))
    return world, arrivals, told


def test_a_resource_that_comes_alone_does_not_wait():
    assert waits([0, 1, 1])[2] == [None] * 3


def test_those_that_follow_wait_for_a_lull():
    world, arrivals, told = waits([0, 0.1, 0.3])
    assert told == [None, 0.5, 0.5]
    second, third = (world.cache.resources["default", name] for name in ("m1", "m2"))
    assert arrivals.seconds_to_wait(second, world.now + 0.25) == 0.25
    assert arrivals.seconds_to_wait(second, world.now + 0.5) == 0
    assert [arrivals.seconds_to_wait(each, world.now + 0.5) for each in (second, third)] == [None, None]


def test_a_steady_stream_keeps_none_waiting_for_ever():
    told = waits([0, 0.125, *[0.25] * 20])[2]
    assert told[-3:] == [0.5, 0.25, 0]
