"""One tenant's trouble stays its own."""

from dataclasses import replace

import pytest

from tests.manifests import infd
from tests.rollout.world import POLICY, World, plan


def test_refused_pods_do_not_make_a_pool_look_out_of_stock():
    world = World()
    world.set_pool("h100", maxNodes=2)
    world.apply(infd("chat", tp=8))
    late = replace(world.settle().snapshot("chat"), now=world.now + POLICY.node_wait_seconds + 1)
    assert list(plan(late).out_of_stock) == ["h100"]

    refused = replace(late.workloads[0], creation_failure="exceeded quota", created_pods=0)
    outcome = plan(replace(late, workloads=[refused], pods=[]))
    assert (outcome.state.notice.reason, outcome.out_of_stock) == ("PodsRefused", {})
    assert [claim.count for claim in outcome.claims.values()] == [0]


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        ('0/4 nodes are available: persistentvolumeclaim "models" not found.', "MissingReference"),
        ("0/4 nodes are available: pod has unbound immediate PersistentVolumeClaims.", "Unschedulable"),
    ],
)
def test_a_missing_volume_is_named_and_does_not_make_a_pool_look_out_of_stock(refusal, reason):
    world = World()
    world.set_pool("h100", maxNodes=2)
    world.apply(infd("chat", tp=8))
    late = replace(world.settle().snapshot("chat"), now=world.now + POLICY.node_wait_seconds + 1)
    pods = [replace(pod, unschedulable=refusal) for pod in late.pods]
    outcome = plan(replace(late, pods=pods))
    assert (outcome.state.notice.reason, outcome.out_of_stock) == (reason, {})


def test_a_pool_that_has_become_invalid_is_not_called_gone():
    world = World()
    world.set_pool("h100", maxNodes=2)
    world.apply(infd("chat"))
    snapshot = world.settle().snapshot("chat")
    snapshot = replace(snapshot, view=replace(snapshot.view, pools=[], invalid_pools=["h100"]))
    outcome = plan(snapshot)
    assert outcome.plan.pool == "h100"
    assert "kubectl describe gpupool h100" in outcome.advice[-1].message
