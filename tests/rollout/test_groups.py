from dataclasses import replace

import pytest

from plimsoll.rollout.diagnosis import diagnose
from plimsoll.rollout.multi_node import MultiNodeHistory, as_replicas
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.kinds import read_workload
from plimsoll.workload.observed import EnginePod
from tests.planning.scenes import DEEPSEEK, fleet, outcome, pool, resource_and_model

WORKLOAD = read_workload(outcome(DEEPSEEK, "", pool("h100")).objects[0])
LEADER = EnginePod(
    "r1-0", "l", WORKLOAD.workload_id, WORKLOAD.template_hash, "a", "127.0.0.2", ready=True, index=0
)
WORKER = replace(LEADER, name="r1-0-1", uid="w", node="b", address="127.0.0.3", is_worker=True)


def crashed(pod, uid):
    return replace(pod, uid=uid, ready=False, restarts=1, exit_reason="Error")


def test_a_group_is_one_replica_at_its_leaders_address():
    (group,) = as_replicas([WORKER, LEADER], [WORKLOAD])
    assert (group.serves, group.address, group.pods) == (True, LEADER.address, (LEADER, WORKER))


@pytest.mark.parametrize(
    "pods",
    [
        [LEADER],
        [WORKER],
        [LEADER, replace(WORKER, terminating=True)],
        [LEADER, replace(WORKER, ready=False)],
        [replace(LEADER, ready=False), WORKER],
    ],
)
def test_a_part_of_a_group_does_not_serve(pods):
    assert [each.serves for each in as_replicas(pods, [WORKLOAD])] == [False]


def test_a_worker_without_a_node_leaves_its_group_without_one():
    (group,) = as_replicas([LEADER, replace(WORKER, node=None, unschedulable="no GPUs")], [WORKLOAD])
    assert (group.node, group.unschedulable) == (None, "no GPUs")


def test_crashes_are_counted_across_new_pods_until_the_group_serves():
    history = MultiNodeHistory()
    for pod in (crashed(WORKER, "1"), replace(crashed(WORKER, "1"), terminating=True), crashed(WORKER, "2")):
        history.take_in(None, pod)
    history.take_in(LEADER, LEADER)  # it has yet to notice
    assert [(each.uid, each.restarts) for each in history.crashes([WORKLOAD])] == [("2", 2)]
    history.take_in(replace(LEADER, ready=False), LEADER)
    assert history.crashes([WORKLOAD]) == []


@pytest.mark.parametrize("change", [{"template_hash": "new"}, {"replicas": 0}])
def test_a_crash_is_forgotten_with_its_group(change):
    history = MultiNodeHistory()
    history.take_in(None, crashed(LEADER, "1"))
    assert history.crashes([replace(WORKLOAD, **change)]) == []


def test_pods_that_are_never_made_count_as_refused():
    history = MultiNodeHistory()

    def failure(pods, now):
        return history.with_refusals([WORKLOAD], {WORKLOAD.workload_id: pods}, now)[0].creation_failure

    assert (failure(1, 1000), history.next_change(1000)) == (None, 1120)
    assert "has 1 of its 2 pods" in failure(1, 1120)
    assert (failure(2, 1121), failure(1, 1122)) == (None, None)


def test_one_exit_is_no_crash_loop():
    history = MultiNodeHistory()
    history.take_in(LEADER, replace(crashed(LEADER, "1"), waiting_reason="CrashLoopBackOff"))
    assert [diagnose(each, None) for each in history.crashes([WORKLOAD])] == [None]


@pytest.mark.parametrize(("unschedulable", "is_blamed"), [("no GPUs", False), (None, True)])
def test_a_leader_is_not_blamed_for_giving_up_on_a_worker_without_a_node(unschedulable, is_blamed):
    leader = replace(crashed(LEADER, "1"), restarts=2)
    pods = as_replicas([leader, replace(WORKER, ready=False, unschedulable=unschedulable)], [WORKLOAD])
    snapshot = Snapshot(resource_and_model(DEEPSEEK)[0], fleet(), pods=pods)
    assert bool(snapshot.troubles(WORKLOAD.workload_id)) == is_blamed
