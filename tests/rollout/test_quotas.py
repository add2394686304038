"""Scaling and changes under a ResourceQuota or a LimitRange, in many orders of events."""

import pytest

from plimsoll.api.kinds import LIMIT_RANGE, POD
from tests.manifests import gpu_pod, infd, limit_range
from tests.rollout.kubernetes_model import BROKEN, HANGS
from tests.rollout.test_overflow import fleet, groups, price
from tests.rollout.world import World

HOUR = 3600
EDITED = {"args": ["--seed=1"]}
seeds = pytest.mark.parametrize("seed", range(4))


def chat(replicas, tp=1, name="chat", **spec):
    return infd(name, tp=tp, replicas=replicas, **spec)


def running(seed, gpus, *manifests, nodes=1):
    world = World(seed, h100=nodes)
    world.kubernetes.set_quota(gpus)
    for each in manifests:
        world.apply(each).settle()
    return world


def said(world, name="chat"):
    condition = world.resource(name)["status"]["conditions"][0]
    return f"{condition['reason']}: {condition['message']}"


def fewest_serving(world):
    """On the way to rest."""
    fewest = len(world.serving("chat"))
    for _ in range(3000):
        if not world.step():
            return fewest
        fewest = min(fewest, len(world.serving("chat")))
    raise AssertionError("it does not come to rest")


@seeds
def test_as_many_run_as_the_quota_allows_and_more_when_it_is_raised(seed):
    world = running(seed, 5, chat(4, tp=2))
    assert len(world.serving("chat")) == world.workloads("chat")[0]["spec"]["replicas"] == 2
    assert said(world).startswith(
        "ReplicasMissing: 2 of 4 replicas missing, as there is no room in its namespace: ResourceQuota "
        "gpus limits requests.nvidia.com/gpu to 5, others take 0 and a replica takes 2: raise it to 8."
    )
    world.kubernetes.set_quota(8)
    assert (world.settle().state("chat")[0], len(world.serving("chat"))) == ("Serving", 4)


@seeds
def test_resources_applied_together_share_it_and_one_that_goes_wakes_the_other(seed):
    world = running(seed, 4)
    world.apply(chat(3, name="first")).apply(chat(3)).settle()
    assert (len(world.serving("first")), len(world.serving("chat"))) == (3, 1)
    assert "others take 3 and a replica takes 1: raise it to 6" in said(world)
    world.delete("first")
    assert len(world.settle().serving("chat")) == 3


@seeds
def test_a_quota_lowered_below_what_runs_stops_nothing(seed):
    world = running(seed, 4, chat(4))
    before = world.serving("chat")
    world.kubernetes.set_quota(1)
    world.settle(HOUR).restart()
    assert (world.settle(HOUR).state("chat")[0], world.serving("chat")) == ("Serving", before)
    world.apply(chat(4, engine=EDITED)).settle(HOUR)
    assert world.serving("chat") == before
    assert said(world).startswith(
        "DowntimeForbidden: The change is on hold because only 1 of its 4 replicas would"
    )


@seeds
@pytest.mark.parametrize(
    ("before", "after", "gpus"),
    [((3, 1), (3, 1), 3), ((4, 2), (4, 2), 8), ((2, 2), (4, 1), 4), ((4, 1), (2, 2), 4)],
    ids=["edit", "edit on a full node", "narrower", "wider"],
)
def test_a_change_at_a_full_quota_goes_a_replica_at_a_time(seed, before, after, gpus):
    world = running(seed, gpus, chat(*before), chat(1, name="waiting"))
    old = world.serving("chat")
    world.apply(chat(*after, engine=EDITED))
    assert fewest_serving(world) >= min(before[0], after[0]) - 1
    assert (world.state("chat")[0], len(world.serving("chat") - old)) == ("Serving", after[0])
    assert (world.rules.broken, world.pods("waiting")) == ([], [])
    assert ("chat", "Withdrawn") not in world.events


@seeds
def test_a_lone_replica_waits_for_quota_unless_downtime_is_allowed(seed):
    world = running(seed, 1, chat(1))
    old = world.serving("chat")
    world.apply(chat(1, engine=EDITED)).settle(HOUR)
    assert world.serving("chat") == old
    assert said(world).startswith("DowntimeForbidden: The change is on hold because there is no quota")
    assert "raise it to 2, or set rollout.allowDowntime to true" in said(world)
    world.apply(chat(1, engine=EDITED, rollout={"allowDowntime": True})).settle()
    assert (world.state("chat")[0], len(world.serving("chat") - old)) == ("Serving", 1)


@seeds
def test_no_replica_is_given_up_when_a_waiting_pod_would_get_its_gpus(seed):
    world = running(seed, 8, chat(4, tp=2))
    old = world.serving("chat")
    world.kubernetes.put(POD, job := gpu_pod("job", 2))
    job["metadata"]["namespace"] = "elsewhere"
    world.kubernetes.put(POD, job)
    world.settle().apply(chat(4, tp=2, engine=EDITED)).settle(HOUR)
    assert (world.state("chat")[0], world.serving("chat")) == ("DowntimeForbidden", old)
    world.kubernetes.delete(POD, "job")
    assert (world.settle().state("chat")[0], len(world.serving("chat") - old)) == ("Serving", 4)


@seeds
@pytest.mark.parametrize("fault", [BROKEN, HANGS], ids=["crashes", "hangs"])
def test_a_broken_change_gives_its_quota_back(seed, fault):
    world = running(seed, 3, chat(3))
    world.apply(chat(3, engine={"env": [fault]}))
    assert fewest_serving(world) == 2
    assert len(world.settle(2 * HOUR).serving("chat")) == len(world.pods("chat")) == 3
    assert "The change was rolled back" in said(world)


def test_a_drain_of_a_lone_replica_says_that_it_waits_for_quota():
    world = running(0, 1, chat(1), nodes=2)
    world.kubernetes.cordon(node := world.pods("chat")[0]["spec"]["nodeName"])
    assert said(world.settle(HOUR)).startswith(
        f"DrainBlocked: The eviction of the only replica from node {node}"
    )
    world.kubernetes.set_quota(2)
    assert world.settle().pods("chat")[0]["spec"]["nodeName"] != node


@pytest.mark.parametrize("by", ["edit", "replan"])
def test_a_new_limit_range_reaches_only_pods_that_are_replaced_anyway(by):
    def limits():
        return {
            pod["spec"]["containers"][0]["resources"]["limits"].get("memory") for pod in world.pods("chat")
        }

    world = running(0, 8, chat(2))
    old = world.serving("chat")
    world.kubernetes.put(LIMIT_RANGE, limit_range(default={"memory": "1Gi"}))
    assert (world.settle(HOUR).serving("chat"), limits()) == (old, {None})
    changed = chat(2, engine=EDITED) if by == "edit" else chat(2)
    changed["metadata"]["annotations"] = {"plimsoll.dev/replan": "1"} if by == "replan" else {}
    world.apply(changed).settle()
    fitted = world.serving("chat")
    assert (limits(), fitted & old) == ({"24Gi"}, set())
    world.kubernetes.delete(LIMIT_RANGE, "bounds")
    assert world.settle(HOUR).serving("chat") == fitted


def over_two_pools(gpus, replicas):
    world = fleet(cheap=(1, price(1)), dear=(1, price(2)))
    world.kubernetes.set_quota(gpus)
    return world.apply(chat(replicas)).settle()


def test_groups_in_several_pools_share_one_quota():
    world = over_two_pools(11, 14)
    assert groups(world) == {"cheap": 8, "dear": 3}
    assert sum(each["spec"]["replicas"] for each in world.workloads("chat")) == 11
    assert "3 of 14 replicas missing" in said(world)
    assert "to 11, others take 0 and a replica takes 1: raise it to 14" in said(world)
    before = world.serving("chat")
    world.kubernetes.set_quota(4)
    assert world.settle(HOUR).serving("chat") == before
    world.kubernetes.set_quota(14)
    assert (groups(world.settle()), world.state("chat")[0]) == ({"cheap": 8, "dear": 6}, "Serving")


@pytest.mark.parametrize("replicas", [9, 11])
def test_groups_take_an_edit_at_a_full_quota(replicas):
    world = over_two_pools(replicas, replicas)
    old = world.serving("chat")
    assert fewest_serving(world.apply(chat(replicas, engine=EDITED))) == replicas - 1
    assert (groups(world), world.serving("chat") & old) == ({"cheap": 8, "dear": replicas - 8}, set())


def test_overflow_returns_only_as_far_as_there_is_quota_to_spare():
    world = over_two_pools(11, 11)
    world.kubernetes.add_node("cheap")
    assert (groups(world.settle(2 * HOUR)), world.state("chat")[0]) == ({"cheap": 8, "dear": 3}, "Serving")
    assert ("chat", "Returning") not in world.events
    world.kubernetes.set_quota(12)
    assert groups(world.settle(2 * HOUR)) == {"cheap": 11}


def test_a_move_out_of_a_pool_at_a_full_quota_waits_and_says_for_what():
    world = over_two_pools(11, 11)
    world.kubernetes.add_node("cheap")
    before = world.serving("chat")
    world.apply(chat(11, pools=["cheap"])).settle(HOUR)
    assert world.serving("chat") == before
    assert said(world).startswith("DowntimeForbidden: The change is on hold because there is no quota")
    world.apply(chat(11, pools=["cheap"], rollout={"allowDowntime": True}))
    assert (fewest_serving(world), groups(world)) == (10, {"cheap": 11})
