"""Groups that have lost nodes. LeaderWorkerSet places pods one by one, and removes the last group first."""

from dataclasses import replace

import pytest

from plimsoll.cluster.nodes import Pod
from plimsoll.rollout.choice.target import choose_target
from plimsoll.rollout.multi_node import as_replicas
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.step import HoldReason, next_step
from plimsoll.workload.kinds import read_workload
from plimsoll.workload.observed import EnginePod
from tests.planning.scenes import DEEPSEEK, fleet, node, outcome, pool, resource_and_model

WORKLOAD = read_workload(outcome(DEEPSEEK, "", pool("h100")).objects[0])
NEEDS = outcome(DEEPSEEK, "", pool("h100")).claims[WORKLOAD.workload_id].needs
SERVES, LOADS, HALF, PENDING = (2, True), (2, False), (1, False), (0, False)  # pods with a node, and ready


def step(fields, *groups):
    """The pool has just the nodes that these groups hold."""
    resource, model = resource_and_model(DEEPSEEK, fields)
    pods = [
        EnginePod(
            name := f"{index}-{rank}",
            name,
            WORKLOAD.workload_id,
            WORKLOAD.template_hash,
            node=name if rank < bound else None,
            ready=ready,
            index=index,
            is_worker=rank > 0,
        )
        for index, (bound, ready) in enumerate(groups)
        for rank in range(2)
    ]
    cluster = fleet(pool("h100"), *(node(pod.node, "H100-SXM") for pod in pods if pod.node))
    workloads = [replace(WORKLOAD, replicas=len(groups))]
    snapshot = Snapshot(resource, cluster, workloads=workloads, pods=as_replicas(pods, workloads))
    for pod in pods:
        held = Pod(pod.uid, pod.node, NEEDS.resources, owner=snapshot.owner, workload_id=pod.workload_id)
        cluster.ledger.set_pod(pod.uid, held)
    chosen = choose_target(snapshot, model).decision.chosen
    return next_step(snapshot, chosen)


def test_a_group_gets_all_its_nodes_or_holds_none():
    assert step("", HALF).replicas == 0


@pytest.mark.parametrize(
    ("groups", "replicas"),
    [
        ((HALF, HALF), 1),
        ((SERVES, HALF, HALF), 2),
        ((SERVES, HALF), 1),
        ((HALF, HALF, SERVES), 3),
    ],
)
def test_halves_that_wait_for_each_other_become_one_group_unless_that_stops_another(groups, replicas):
    assert step(f"replicas: {len(groups)}", *groups).replicas == replicas


@pytest.mark.parametrize(
    ("first", "allow_downtime", "replicas"),
    [(SERVES, False, 1), (LOADS, True, 2), (PENDING, False, 2), (PENDING, True, 1)],
)
def test_scaling_down_spares_the_only_group_that_serves(first, allow_downtime, replicas):
    fields = f"replicas: 1, rollout: {{allowDowntime: {allow_downtime}}}"
    assert step(fields, first, SERVES).replicas == replicas


def test_a_move_does_not_stop_the_serving_group_to_be_rid_of_a_pending_one():
    fields = "replicas: 1, placement: {pipelineParallel: 3}, rollout: {allowDowntime: false}"
    taken = step(fields, HALF, SERVES)
    assert (taken.outgoing, taken.hold) == ({WORKLOAD.workload_id: 2}, HoldReason.NO_SPARE_GPUS)
