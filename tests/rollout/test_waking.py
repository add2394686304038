"""Who is planned again when room appears. The world also plans each one that it leaves asleep, to compare."""

from random import Random

import pytest

from plimsoll.api.kinds import POD
from tests.manifests import gpu_pod
from tests.rollout.test_making_room import counts, model, start, world_of


def filled(world, *sizes):
    for node in list(world.cache.ledger.nodes):
        for index, gpus in enumerate(sizes):
            world.kubernetes.put(POD, gpu_pod(f"job-{node}-{index}", gpus, nodeName=node))
    return [pod["metadata"]["name"] for pod in world.kubernetes.all(POD)]


def test_freed_gpus_wake_only_the_first_that_they_hold():
    world = world_of(h100=1)
    small, _, _, _ = filled(world, 2, 2, 2, 2)
    start(world, model("a", 1, tp=2), model("b", 1, tp=2), model("wide", 1, tp=8))
    world.left_asleep.clear()
    world.kubernetes.delete(POD, small)
    assert counts(world.settle(), "a", "b", "wide") == [1, 0, 0]
    assert set(world.left_asleep) == {"b", "wide"}


def test_a_message_is_out_of_date_only_while_other_gpus_are_free():
    world = world_of(h100=1, h200=1)
    job, *_ = filled(world, 1, 1, 2, 4)
    start(world, model("chat", 1, tp=1, pools=["h200"]))
    wait, pod = world.wait_of("chat"), world.kubernetes.get(POD, job)
    assert not wait.has_old_figures()
    world.kubernetes.delete(POD, job)
    assert (wait.could_end(), wait.has_old_figures()) == (False, True)
    world.kubernetes.put(POD, gpu_pod("another", 1, nodeName=pod["spec"]["nodeName"]))
    assert not wait.has_old_figures()


@pytest.mark.parametrize("seed", range(6))
def test_nobody_sleeps_through_room_in_a_cluster_that_empties(seed):
    draw, world = Random(seed), world_of(seed, h100=2, h200=1)
    jobs, names = filled(world, 1, 1, 2, 4), [f"model-{index}" for index in range(7)]
    for name in names:
        priority = draw.choice([None, None, "batch", "production", "polite"])
        start(world, model(name, draw.choice([1, 1, 3]), tp=draw.choice([1, 2, 4, 8]), priority=priority))
    for job in draw.sample(jobs, len(jobs)):
        world.kubernetes.delete(POD, job)
        world.settle()
    assert sum(counts(world, *names))
    assert world.faults() == world.rules.broken  # of those rules, preemption is the exception
