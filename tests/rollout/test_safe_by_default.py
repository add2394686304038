"""No ordinary edit, blip or slip costs an outage or a runaway bill. `faults` checks every step."""

import gc

import pytest

from plimsoll.api.kinds import DEPLOYMENT, GPU_POOL, NODE, POD
from plimsoll.cluster.ledger import Ledger
from tests.manifests import LARGE, gpu_pod, infd, pool
from tests.placement_oracle import gpus
from tests.rollout.kubernetes_model import BROKEN, HANGS, MISSING_CLAIM
from tests.rollout.world import POLICY, World

EDITED = {"env": [{"name": "SETTING", "value": "new"}]}
MISSPELT = {"id": "meta-llama/Llama-3.1-8B-Instruct", "cache": MISSING_CLAIM}
HOUR = 3600
KEY, HEADROOM = ("default", "chat"), {"mode": "Headroom"}
seeds = pytest.mark.parametrize("seed", range(4))


def chat(replicas=8, tp=1, **fields):
    return infd("chat", tp=tp, replicas=replicas, **fields)


def running(manifest, seed=0, **nodes):
    world = World(seed, **nodes).apply(manifest).settle()
    return world, world.serving("chat")


def queue_jobs(world, count=8, **spec):
    for index in range(count):
        world.kubernetes.put(POD, gpu_pod(f"job-{index}", 1, **spec))
    world.settle()


def node_of(world, index=0):
    return world.pods("chat")[index]["spec"]["nodeName"]


def condition(world, kind):
    return next((each for each in world.resource("chat")["status"]["conditions"] if each["type"] == kind), {})


@seeds
def test_each_freed_gpu_goes_to_the_replacement_and_not_to_a_queued_job(seed):
    world, before = running(chat(), seed, h100=1)
    queue_jobs(world)
    world.apply(chat(engine=EDITED)).settle()
    assert (len(world.serving("chat") - before), world.faults()) == (8, [])


def test_nothing_is_given_up_that_a_higher_priority_would_take():
    world, before = running(chat(), h100=1)
    queue_jobs(world, priority=100)
    world.apply(chat(engine=EDITED)).settle(HOUR)
    assert (world.state("chat")[0], world.serving("chat")) == ("Outranked", before)


def test_after_a_gpu_is_lost_in_a_handover_no_other_is_given_up():
    world, _ = running(chat(), h100=1)
    world.apply(chat(engine=EDITED))
    while len(world.serving("chat")) == 8:
        world.step()
    world.kubernetes.put(POD, gpu_pod("quicker", 1, nodeName=node_of(world)))
    assert len(world.settle(HOUR).serving("chat")) == 7
    world.kubernetes.delete(POD, "quicker")
    assert (world.settle().state("chat")[0], world.faults()) == ("Serving", [])


@seeds
@pytest.mark.parametrize("tp", [4, 8])
def test_a_stuck_edit_outlasts_a_blip_and_a_neighbour(tp, seed):
    world, before = running(chat(1, tp), seed, h100=1)
    world.apply(chat(1, tp, model=MISSPELT)).settle()
    world.kubernetes.set_health(node_of(world), offers_gpus=False)
    world.settle(10).kubernetes.set_health(node_of(world))
    world.settle().apply(infd("neighbour", tp=4, replicas=1)).settle(HOUR)
    assert (world.state("chat")[0], world.serving("chat")) == ("MissingReference", before)


@seeds
def test_a_lone_replicas_edit_takes_room_in_another_pool(seed):
    world, before = running(chat(1, 8), seed, h100=1, h200=1)
    world.apply(chat(1, 8, engine={"env": [BROKEN]})).settle(HOUR)
    assert (world.state("chat"), world.serving("chat")) == (("Crashing", "h100"), before)
    world.apply(chat(1, 8, engine=EDITED)).settle()
    assert (world.state("chat"), world.faults()) == (("Serving", "h200"), [])


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [("full", "DowntimeForbidden"), ("cordon", "DrainBlocked"), ("quota", "PodsRefused")],
)
def test_a_lone_replica_waits_for_room_and_says_for_what(obstacle, reason):
    tp = 8 if obstacle == "full" else 1
    world, before = running(chat(1, tp), h100=1)
    world.kubernetes.cordon(node_of(world), obstacle == "cordon")
    world.kubernetes.quota_gpus = 1 if obstacle == "quota" else None
    world.settle().apply(chat(1, tp, engine=EDITED)).settle(HOUR)
    assert (world.state("chat")[0], world.serving("chat")) == (reason, before)
    world.kubernetes.quota_gpus = None
    world.kubernetes.add_node("h100")
    assert (world.settle(2 * HOUR).state("chat")[0], world.faults()) == ("Serving", [])


def test_a_pin_to_a_pool_that_is_too_small_waits_and_the_old_shape_scales():
    world, before = running(chat(pools=["h100"]), h100=2, h200=1)
    world.kubernetes.put(POD, gpu_pod("job", 7, nodeName=world.kubernetes.all(NODE)[2]["metadata"]["name"]))
    world.apply(chat(pools=["h200"])).settle(HOUR)
    assert (world.state("chat"), world.serving("chat")) == (("DowntimeForbidden", "h100"), before)
    assert "room for only 1 of its 8 replicas (1 GPU free" in condition(world, "Stalled")["message"]
    assert len(world.apply(chat(10, pools=["h200"])).settle().serving("chat")) == 10


@pytest.mark.parametrize("steps", range(0, 40, 5))
@pytest.mark.parametrize("unwell", [0, 1])
def test_three_seconds_of_not_ready_during_a_move_decide_nothing(unwell, steps):
    world, _ = running(chat(5, pools=["h100"]), steps, h100=1, h200=1)
    node = world.kubernetes.all(NODE)[unwell]["metadata"]["name"]
    world.apply(chat(5, pools=["h200"]))
    for _ in range(steps):
        world.step()
    world.kubernetes.set_health(node, ready=False)
    world.settle(3).kubernetes.set_health(node)
    while world.step():
        assert (
            sum(
                "nodeName" in pod["spec"] and "deletionTimestamp" not in pod["metadata"]
                for pod in world.pods("chat")
            )
            >= 5
        )
    assert (world.settle(60).state("chat"), world.faults()) == (("Serving", "h200"), [])


@seeds
@pytest.mark.parametrize(("setting", "reason"), [(BROKEN, "Crashing"), (HANGS, "ProgressDeadlineExceeded")])
def test_a_bad_release_is_withdrawn_and_the_good_one_returns_to_full_strength(setting, reason, seed):
    world, _ = running(chat(), seed, h100=1)
    queue_jobs(world)
    world.apply(chat(engine={"env": [setting]})).settle(2 * HOUR)
    assert (world.state("chat")[0], len(world.serving("chat")), len(world.pods("chat"))) == (reason, 8, 8)
    assert "rolled back" in condition(world, "Stalled")["message"]
    assert ("chat", "Withdrawn") in world.events
    writes = world.writes
    world.restart()
    assert (world.settle(24 * HOUR).writes, world.rules.broken) == (writes, [])


@pytest.mark.parametrize("setting", [BROKEN, HANGS])
def test_the_good_release_takes_the_scale_up(setting):
    world, _ = running(chat(4), h100=2)
    world.apply(chat(4, engine={"env": [setting]})).settle()
    world.apply(chat(10, engine={"env": [setting]})).settle()
    assert len(world.serving("chat")) == 10
    assert len(world.pods("chat")) <= 11


@seeds
@pytest.mark.parametrize("nodes", [{"h100": 2}, {"h100": 1, "h200": 1}])
def test_a_lone_replica_is_replaced_before_a_drain_can_take_it(nodes, seed):
    world, _ = running(chat(1), seed, **nodes)
    assert world.objects["chat", "PodDisruptionBudget"]["spec"]["minAvailable"] == 1
    world.kubernetes.cordon(drained := node_of(world))
    assert (world.settle().state("chat")[0], world.faults()) == ("Serving", [])
    assert node_of(world) != drained


def test_a_drain_with_nowhere_to_go_is_said_and_forgotten_with_the_cordon():
    world, before = running(chat(1), h100=1)
    world.kubernetes.cordon(node := node_of(world))
    assert world.settle(HOUR).state("chat")[0] == "DrainBlocked"
    assert node in condition(world, "Stalled")["message"]
    world.kubernetes.cordon(node, False)
    world.reconcile(("default", "chat"))
    assert (world.settle().state("chat")[0], world.serving("chat")) == ("Serving", before)


@pytest.mark.parametrize("order", ["pool first", "resource first", "old pool stays"])
def test_renaming_a_pool_restarts_nothing(order):
    world, before = running(chat(1, 8, pools=["h100"]), h100=1)
    steps = [
        lambda: world.kubernetes.delete(GPU_POOL, "h100"),
        lambda: world.kubernetes.put(GPU_POOL, pool("h100") | {"metadata": {"name": "hopper"}}),
        lambda: world.apply(chat(1, 8, pools=["hopper"])),
    ]
    for step in {"pool first": steps, "resource first": steps[::-1], "old pool stays": steps[1:]}[order]:
        step()
        world.settle()
    assert (world.state("chat"), world.serving("chat")) == (("Serving", "hopper"), before)


def label_pools(*names):
    world = World()
    for name in names:
        world.kubernetes.add_node(name)
    return world.apply(chat(1))


def test_a_resource_that_came_just_before_its_pools_is_planned_again():
    world = label_pools("h100", "h200").settle()
    world.set_pool("h100", namespaces=["others"])
    world.set_pool("h200")
    assert (world.settle().state("chat"), world.rules.broken) == (("Serving", "h200"), [])


def test_it_gives_back_reserved_nodes_on_which_it_does_not_serve_yet():
    world = label_pools("h100")
    world.reconcile(("default", "chat"))
    world.set_pool("h100", namespaces=["others"])
    world.reconcile(("default", "chat"))
    assert (world.settle().state("chat")[0], world.pods("chat")) == ("NoPool", [])


def test_a_clusters_first_pool_moves_nothing_that_has_long_run():
    world = label_pools("h100").settle(HOUR)
    before = world.serving("chat")
    world.set_pool("h100", podTemplate={"metadata": {"labels": {"a": "b"}}})
    assert world.settle().serving("chat") == before


def following(replicas, **fields):
    world = World(h100=6).apply(infd("chat", tp=1, scaling={"mode": "Headroom"} | fields)).settle()
    world.observed["chat"] = replicas
    world.reconcile(("default", "chat"))
    del world.observed["chat"]
    return world


def test_a_deleted_deployment_comes_back_at_the_count_that_it_had():
    world = following(6).settle()
    world.kubernetes.delete(DEPLOYMENT, world.workloads("chat")[0]["metadata"]["name"])
    assert len(world.settle().serving("chat")) == 6


def test_headroom_mode_grows_to_the_ceiling_and_says_so():
    world = following(45)
    assert "scaling.maxReplicas to 45" in condition(world, "ScalingLimited")["message"]
    assert len(world.settle().serving("chat")) == 32
    assert len(following(45, maxReplicas=100).settle().serving("chat")) == 45


def test_a_slip_in_the_traffic_starts_nothing_and_stops_nothing():
    world, before = running(infd("chat", traffic={"requestsPerSecond": 5}), h100=1)
    world.set_pool("h100", maxNodes=1000)
    for name in ("chat", "new"):
        world.apply(infd(name, traffic={"requestsPerSecond": 50_000})).settle(HOUR)
        assert world.state(name)[0] == "GPUCeiling"
    assert "scaling.maxReplicas" in condition(world, "Stalled")["message"]
    assert {pod["metadata"]["name"] for pod in world.kubernetes.all(POD)} == before
    assert not world.cache.ledger.unseated("h100")


def test_what_runs_above_the_ceiling_is_not_cut_and_can_be_edited():
    world, before = running(infd("chat", tp=8, scaling={"minReplicas": 5, "maxReplicas": 5}), h100=6)
    world.apply(infd("chat", tp=8, scaling={"minReplicas": 5})).settle()
    assert (world.state("chat")[0], world.serving("chat")) == ("Serving", before)
    world.apply(infd("chat", tp=8, scaling={"minReplicas": 5}, engine=EDITED)).settle()
    assert len(world.serving("chat") - before) == 5


def test_one_pods_out_of_memory_stops_no_sibling():
    world, before = running(chat(2, None), h100=1, h200=1)
    sick = world.pods("chat")[0]
    world.kubernetes.out_of_memory = lambda pod: pod is sick
    assert world.settle(HOUR).serving("chat") == before - {sick["metadata"]["name"]}
    assert sick["spec"]["nodeName"] in condition(world, "Stalled")["message"]


@seeds
def test_one_bad_node_is_left_and_the_shape_kept(seed):
    world, _ = running(chat(1, None), seed, h100=2)
    bad = node_of(world)
    world.kubernetes.out_of_memory = lambda pod: pod["spec"]["nodeName"] == bad
    (pod,) = world.settle(HOUR).pods("chat")
    assert (world.state("chat")[0], gpus(pod)) == ("Serving", 1)


@pytest.mark.parametrize(("nodes", "reason", "width"), [(1, "CUDAOutOfMemory", 1), (2, "Serving", 2)])
def test_a_shape_is_condemned_only_by_two_nodes(nodes, reason, width):
    world = World(h100=nodes)
    world.kubernetes.out_of_memory = lambda pod: gpus(pod) == 1
    (pod,) = world.apply(chat(1, None)).settle(HOUR).pods("chat")
    assert (world.state("chat")[0], gpus(pod)) == (reason, width)


def test_one_tenants_impossible_request_leaves_the_pool_in_stock():
    world = World()
    world.set_pool("h100", maxNodes=2)
    huge = {"spec": {"containers": [{"name": "vllm", "resources": {"requests": {"memory": "64Ti"}}}]}}
    world.apply(chat(1, podTemplate=huge)).settle(POLICY.node_wait_seconds + 1)
    assert world.state("chat")[0] == "ReplicasMissing"
    world.restart()
    assert not world.settle().cache.out_of_stock


@pytest.mark.parametrize(
    ("message", "seconds"), [("didn't match pod affinity", 0), ("1 Insufficient cpu", 15)]
)
def test_a_pod_that_can_never_be_scheduled_holds_no_gpus(message, seconds):
    world = World(h100=1)
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    job = gpu_pod("job", 8, volumes=[{"persistentVolumeClaim": MISSING_CLAIM}])
    world.kubernetes.put(POD, job | {"status": {"conditions": [refused]}})
    assert world.apply(chat()).settle(seconds).state("chat")[0] == "Serving"


@pytest.mark.parametrize(
    ("slip", "reason"),
    [
        ({"model": LARGE}, "DoesNotFit"),
        ({"engine": {"args": ["--tensor-parallel-size", "2"]}}, "InvalidSpec"),
        ({"headroomPercent": "much"}, "InvalidSpec"),
    ],
)
def test_a_refusal_freezes_that_change_alone(slip, reason):
    world, before = running(chat(2), h100=1)
    callers = [{"podSelector": {"matchLabels": {"app": "gateway"}}}]
    world.objects.clear()
    world.apply(chat(4, endpoint={"networkPolicy": {"allowFrom": callers}}, **slip)).settle()
    assert (world.state("chat")[0], len(world.serving("chat") | before)) == (reason, 4)
    assert callers[0] in world.objects["chat", "NetworkPolicy"]["spec"]["ingress"][1]["from"]
    assert ("chat", "Service") in world.objects


@pytest.mark.parametrize("replicas", [1, 4])
def test_a_withdrawn_release_does_not_return_while_the_good_pods_are_away(replicas):
    world, before = running(chat(replicas), h100=1)
    world.apply(chat(replicas, engine={"env": [BROKEN]})).settle(2 * HOUR)
    for name in before:
        world.kubernetes.delete(POD, name)
    world.reconcile(KEY)
    assert len(world.settle(HOUR).serving("chat")) == replicas


def observing(observed, manifest, **nodes):
    world = World(**nodes).apply(manifest).settle()
    world.observed["chat"] = observed
    world.reconcile(KEY)
    return world.settle()


def test_an_edit_does_not_lift_the_ceiling():
    world = observing(200, infd("chat", tp=8, scaling=HEADROOM), h100=7)
    assert len(world.apply(infd("chat", tp=8, scaling=HEADROOM, engine=EDITED)).settle().serving("chat")) == 4


@pytest.mark.parametrize("meanwhile", ["a replan", "a rollout"])
def test_declaring_less_traffic_does_not_cut_what_the_observed_traffic_needs(meanwhile):
    def declaring(rate, **fields):
        return infd("chat", tp=1, scaling=HEADROOM, traffic={"requestsPerSecond": rate}, **fields)

    world, less = observing(6, declaring(20), h100=1), declaring(2, engine=EDITED)
    if meanwhile == "a rollout":
        world.apply(declaring(20, engine={"env": [HANGS]})).settle(60)
    else:
        less["metadata"]["annotations"] = {"plimsoll.dev/replan": "1"}
    del world.observed["chat"]
    assert len(world.apply(less).settle().serving("chat")) == 6


def test_pods_that_wait_for_a_misspelt_claim_hold_no_gpus():
    world = World(h100=1).apply(chat(model=MISSPELT)).settle(HOUR)
    assert len(world.apply(infd("other", tp=8)).settle().serving("other")) == 1


def test_nodes_that_never_came_are_left_for_others_to_ask_for():
    world = World()
    world.set_pool("h100", maxNodes=2)
    huge = {"spec": {"containers": [{"name": "vllm", "resources": {"requests": {"memory": "64Ti"}}}]}}
    world.apply(chat(2, 8, podTemplate=huge)).settle(60)
    world.apply(infd("other", tp=1)).settle(POLICY.node_wait_seconds + 60)
    assert world.state("other")[0] == "WaitingForNodes"


def test_a_refused_edit_does_not_hide_a_blocked_drain_or_its_cost():
    world, _ = running(chat(1, 8), h100=1)
    cost = world.resource("chat")["status"]["plan"]["cost"]["perHour"]
    world.kubernetes.cordon(node_of(world))
    world.apply(chat(1, 8, headroomPercent=-1)).settle(HOUR)
    assert world.state("chat")[0] == "DrainBlocked"
    assert "headroomPercent" in condition(world, "Stalled")["message"]
    assert world.resource("chat")["status"]["plan"]["cost"]["perHour"] == cost


def test_a_pause_holds_although_the_spec_is_invalid():
    world, before = running(chat(2), h100=1)
    assert world.apply(chat(0, paused=True, headroomPercent=-1)).settle().serving("chat") == before


@pytest.mark.parametrize("steps", [8, 16, 24])
def test_a_restart_of_the_operator_does_not_make_a_blip_count(steps):
    world, _ = running(chat(5), steps, h100=1, h200=1)
    node = node_of(world)
    world.apply(chat(5, engine=EDITED))
    for _ in range(steps):
        world.step()
    world.kubernetes.set_health(node, ready=False)
    world.restart()
    world.settle(3).kubernetes.set_health(node)
    assert world.settle(HOUR).state("chat") == ("Serving", "h100")


def test_a_reconcile_leaves_no_ledger_for_the_collector():
    """The operator seldom collects, and each fork is as large as the cluster."""
    world, _ = running(chat(2), h100=1)

    def ledgers():
        return sum(type(each) is Ledger for each in gc.get_objects())

    gc.disable()
    try:
        before = ledgers()
        for _ in range(5):
            world.reconcile(KEY)
        assert ledgers() <= before + 1
    finally:
        gc.enable()
