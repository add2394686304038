"""Reserved GPUs, and one resource over several pools, on the model of Kubernetes."""

import pytest

from plimsoll.api.kinds import DEPLOYMENT, NODE, POD
from tests.manifests import POOL_LABEL, infd
from tests.rollout.kubernetes_model import BROKEN
from tests.rollout.world import POLICY, World

WAIT = POLICY.node_wait_seconds
SETTING = {"env": [{"name": "SETTING", "value": "2"}]}


def fleet(**pools):
    """Each pool is its nodes, and its spec. All are H100s unless it says otherwise."""
    world = World()
    for name, (nodes, spec) in pools.items():
        world.set_pool(name, **{"gpu": "h100"} | spec)
        world.kubernetes.max_nodes[name] = spec.get("maxNodes", 0)
        for _ in range(nodes):
            world.kubernetes.add_node(name)
    return world


def price(dollars, **spec):
    return {"pricePerGPUHour": dollars, **spec}


def chat(replicas, name="chat", placement=None, **spec):
    return infd(name, replicas=replicas, placement={"tensorParallel": 1} | (placement or {}), **spec)


def groups(world, name="chat"):
    """What status says, which must be what serves."""
    plan = world.resource(name)["status"]["plan"]
    said = {each["pool"]: each["replicas"] for each in plan["groups"]}
    serving = [pod for pod in world.pods(name) if pod["metadata"]["name"] in world.serving(name)]
    pools = [pod["spec"]["nodeSelector"][POOL_LABEL] for pod in serving]
    assert said == {pool: pools.count(pool) for pool in pools}
    assert plan["replicas"] == len(serving)
    assert plan["cost"]["perHour"] == pytest.approx(sum(each["costPerHour"] for each in plan["groups"]))
    assert world.rules.broken == []
    return said


def events(world):
    return [reason for _, reason in world.events]


def test_reserved_gpus_fill_first_though_another_pool_is_cheaper_and_the_rest_overflows():
    world = fleet(ours=(1, price(3, reservedNodes=1)), cloud=(2, price(2)))
    assert groups(world.apply(chat(5)).settle()) == {"ours": 5}
    assert groups(world.apply(chat(7, "other")).settle(), "other") == {"ours": 3, "cloud": 4}
    assert (world.state("other")[0], world.faults()) == ("Serving", [])


def test_only_the_reserved_part_of_a_pool_goes_before_a_cheaper_one():
    world = fleet(ours=(3, price(3, reservedNodes=1)), cloud=(2, price(2)))
    assert groups(world.apply(chat(12)).settle()) == {"ours": 8, "cloud": 4}


@pytest.mark.parametrize("spec", [price(0), price(2, reservedNodes=4)])
def test_gpus_that_cost_nothing_more_are_not_wasted(spec):
    def gpus(world):
        load = {"traffic": {"requestsPerSecond": 12}, "slo": {"tpot": "30ms"}}
        plan = world.apply(infd("chat", "Qwen/Qwen3-32B", **load)).settle().resource("chat")["status"]["plan"]
        return plan["replicas"] * plan["tensorParallel"]

    assert gpus(fleet(ours=(4, spec))) == gpus(fleet(ours=(4, price(2))))


def test_growth_overflows_without_a_restart_and_the_dearest_goes_first():
    world = fleet(cheap=(1, price(1)), middle=(1, price(2)), dear=(1, price(3)))
    first = world.apply(chat(6)).settle().serving("chat")
    assert groups(world.apply(chat(20)).settle()) == {"cheap": 8, "middle": 8, "dear": 4}
    assert groups(world.apply(chat(10)).settle()) == {"cheap": 8, "middle": 2}
    assert groups(world.apply(chat(8)).settle()) == {"cheap": 8}
    assert first < world.serving("chat")
    assert (len(world.workloads("chat")), events(world)[:2]) == (1, ["Planned", "Overflow"])
    assert "Moving" not in events(world)


def test_what_no_pool_holds_is_missing_and_each_pool_says_why():
    world = fleet(a=(1, price(1)), b=(1, price(2))).apply(chat(20)).settle()
    assert (groups(world), world.state("chat")[0]) == ({"a": 8, "b": 8}, "ReplicasMissing")
    message = world.resource("chat")["status"]["conditions"][0]["message"]
    assert all(words in message for words in ("4 of 20 replicas missing", "in pool a,", "in pool b,"))
    world.kubernetes.add_node("a")
    assert groups(world.settle()) == {"a": 12, "b": 8}


LARGE = "meta-llama/Llama-3.3-70B-Instruct"


def test_each_group_has_its_own_layout():
    world = fleet(h200=(1, price(1, gpu="h200")), h100=(2, price(2)))
    world.apply(infd("chat", {"id": LARGE, "maxContext": 100_000}, replicas=6)).settle()
    layouts = {
        each["pool"]: each["tensorParallel"] for each in world.resource("chat")["status"]["plan"]["groups"]
    }
    assert (groups(world), layouts) == ({"h200": 4, "h100": 2}, {"h200": 2, "h100": 4})


def test_the_weakest_shape_sets_the_count():
    def plan(**pools):
        manifest = infd(
            "chat",
            tp=1,
            traffic={"requestsPerSecond": 280},
            slo={"tpot": "15ms"},
            scaling={"maxReplicas": 99},
        )
        world = fleet(**pools).apply(manifest)
        world.reconcile(("default", "chat"))
        return world.resource("chat")["status"]["plan"]

    strong, weak = plan(h200=(9, price(1, gpu="h200"))), plan(h100=(9, price(2)))
    both = plan(h200=(1, price(1, gpu="h200")), h100=(9, price(2)))
    assert 8 < strong["replicas"] < weak["replicas"] == both["replicas"]
    assert [each["replicas"] for each in both["groups"]] == [8, weak["replicas"] - 8]
    assert both["predicted"] == weak["predicted"]
    assert "the slowest replicas, in pool h100, set the count" in both["reason"]


def spot_fleet(**spot):
    world = fleet(spot=(1, price(1, spot=True, **spot)), cloud=(2, price(2)))
    return world.apply(chat(8, placement={"allowSpot": True, "maxSpotPercent": 50})).settle()


def test_spot_is_used_up_to_its_share_and_a_lower_share_moves_only_the_excess():
    world = spot_fleet()
    assert groups(world) == {"spot": 4, "cloud": 4}
    before = world.serving("chat")
    world.apply(chat(8, placement={"allowSpot": True, "maxSpotPercent": 30})).settle()
    assert (groups(world), len(before & world.serving("chat"))) == ({"spot": 2, "cloud": 6}, 6)
    assert groups(world.apply(chat(8)).settle()) == {"cloud": 8}


def test_with_only_spot_nodes_the_share_is_what_is_missing():
    world = fleet(spot=(1, price(1, spot=True)))
    world.apply(chat(4, placement={"allowSpot": True, "maxSpotPercent": 50})).settle()
    assert (groups(world), world.state("chat")[0]) == ({"spot": 2}, "ReplicasMissing")
    assert "maxSpotPercent" in world.resource("chat")["status"]["conditions"][0]["message"]


def lose_nodes(world, pool):
    for node in world.kubernetes.all(NODE):
        if node["metadata"]["labels"][POOL_LABEL] == pool:
            world.kubernetes.delete(NODE, node["metadata"]["name"])


@pytest.mark.parametrize("may_grow", [False, True])
def test_a_lost_spot_node_is_covered_at_once_and_the_replicas_return_when_room_lasts(may_grow):
    world = spot_fleet(**{"maxNodes": 1} if may_grow else {})
    world.kubernetes.max_nodes["spot"] = 0
    lose_nodes(world, "spot")
    assert groups(world.settle()) == {"cloud": 8}

    world.kubernetes.add_node("spot")
    assert groups(world.survey().settle(WAIT - 1)) == {"cloud": 8}
    world.restart()
    assert groups(world.settle(2)) == {"spot": 4, "cloud": 4}
    assert events(world).count("Returning") == 1


def test_room_that_does_not_last_brings_nothing_back():
    world = fleet(cheap=(1, price(1)), dear=(1, price(2))).apply(chat(4, "other")).settle()
    before = world.apply(chat(8)).settle().serving("chat")
    for _ in range(3):
        world.apply(chat(1, "other")).settle(WAIT * 0.6)
        world.apply(chat(4, "other")).settle().survey().settle(60)
    assert world.serving("chat") == before
    world.delete("other")
    assert groups(world.settle(WAIT + 1)) == {"cheap": 8}


def test_a_stock_out_is_covered_from_the_next_pool_and_what_runs_stays():
    world = fleet(cheap=(1, price(1, maxNodes=3)), dear=(2, price(2)))
    world.kubernetes.max_nodes["cheap"] = 1
    first = world.apply(chat(8)).settle().serving("chat")
    assert world.apply(chat(16)).settle().state("chat")[0] == "WaitingForNodes"
    assert groups(world.settle(WAIT + 1)) == {"cheap": 8, "dear": 8}
    assert first < world.serving("chat")

    states = {world.settle(300).state("chat")[0] for _ in range(24)}  # tries to return come to nothing
    assert (states, len(world.serving("chat"))) == ({"Serving"}, 16)
    world.kubernetes.max_nodes["cheap"] = 3
    assert groups(world.settle(4 * WAIT)) == {"cheap": 16}


def test_a_whole_plan_goes_to_reserved_gpus_that_stay_idle():
    world = fleet(ours=(1, price(3, reservedNodes=1)), cloud=(1, price(2))).apply(chat(8, "other")).settle()
    assert groups(world.apply(chat(1)).settle()) == {"cloud": 1}
    world.delete("other")
    assert groups(world.survey().settle(WAIT + 1)) == {"ours": 1}
    assert world.outages == []


def full():
    return fleet(a=(1, price(1)), b=(1, price(2))).apply(chat(16)).settle()


@pytest.mark.parametrize("seed", range(3))
def test_an_edit_on_full_pools_takes_one_replica_at_a_time_across_all_groups(seed):
    world = full()
    world.random.seed(seed)
    before, fewest = world.serving("chat"), 16
    world.apply(chat(16, engine=SETTING))
    while world.step():
        fewest = min(fewest, len(world.serving("chat")))
    assert (fewest, before & world.serving("chat"), world.faults()) == (15, set(), [])


def test_a_bad_release_reaches_one_group_is_withdrawn_and_all_groups_go_on_scaling():
    world = fleet(a=(1, price(1)), b=(2, price(2))).apply(chat(12)).settle()
    world.apply(chat(12, engine={"env": [BROKEN]})).settle(WAIT + 60)
    assert (world.state("chat")[0], groups(world)) == ("Crashing", {"a": 8, "b": 4})
    assert groups(world.apply(chat(20, engine={"env": [BROKEN]})).settle()) == {"a": 8, "b": 12}
    assert groups(world.apply(chat(6, engine={"env": [BROKEN]})).settle()) == {"a": 6}
    assert events(world).count("Withdrawn") == 1


def test_a_refused_edit_does_not_stop_overflow():
    world = fleet(a=(1, price(1)), b=(1, price(2))).apply(chat(6)).settle()
    world.apply(chat(12, engine={"args": ["--tensor-parallel-size=2"]})).settle()
    assert (world.state("chat")[0], groups(world)) == ("InvalidSpec", {"a": 8, "b": 4})


def test_a_pin_to_one_pool_waits_for_room_there_and_then_moves_only_the_other_group():
    world = full()
    before = world.serving("chat")
    world.apply(chat(16, placement={"pools": ["b"]})).settle()
    assert (world.state("chat")[0], world.serving("chat")) == ("DowntimeForbidden", before)
    world.kubernetes.add_node("b")
    assert (groups(world.settle()), len(before & world.serving("chat"))) == ({"b": 16}, 8)


def test_a_wider_shape_that_no_one_pool_holds_is_reached_safely():
    world = fleet(a=(1, price(1)), b=(1, price(2))).apply(chat(8)).settle()
    world.apply(chat(8, placement={"tensorParallel": 2})).settle()
    assert (groups(world), world.faults()) == ({"a": 4, "b": 4}, [])


def test_groups_outlive_a_restart_a_blip_and_a_deleted_workload_and_scale_to_zero():
    world = full()
    before, writes = world.serving("chat"), world.writes
    world.restart()
    assert world.settle().writes == writes
    node = world.kubernetes.all(NODE)[0]["metadata"]["name"]
    world.kubernetes.set_health(node, ready=False)
    world.settle(10).kubernetes.set_health(node)
    assert world.settle().serving("chat") == before

    world.kubernetes.delete(DEPLOYMENT, world.workloads("chat")[0]["metadata"]["name"])
    world.rules.broken.clear()
    assert len(world.settle().serving("chat")) == 16
    world.apply(chat(0)).settle()
    assert (world.kubernetes.all(POD), world.state("chat")[0]) == ([], "ScaledToZero")


def test_headroom_mode_follows_the_load_over_pools_and_stops_at_the_ceiling():
    world = (
        fleet(a=(1, price(1)), b=(8, price(2)))
        .apply(infd("chat", tp=1, scaling={"mode": "Headroom"}))
        .settle()
    )
    for observed, expected in (
        (12, {"a": 8, "b": 4}),
        (None, {"a": 8, "b": 4}),
        (500, {"a": 8, "b": 24}),
        (3, {"a": 3}),
    ):
        world.observed["chat"] = observed
        assert groups(world.survey().settle().survey().settle()) == expected


def growing_spot_fleet():
    world = fleet(spot=(2, price(1, spot=True, maxNodes=3)), cloud=(0, price(2, maxNodes=2)))
    world.kubernetes.max_nodes["spot"] = 0  # no spot node comes
    return world.apply(chat(16, placement={"allowSpot": True})).settle()


@pytest.mark.parametrize("is_unready_first", [False, True])
def test_a_lost_spot_node_is_covered_by_a_new_node_elsewhere_without_waiting_for_another(is_unready_first):
    world = growing_spot_fleet()
    node = world.kubernetes.all(NODE)[0]["metadata"]["name"]
    if is_unready_first:
        world.kubernetes.set_health(node, ready=False)
        world.settle(30)
    world.kubernetes.delete(NODE, node)
    assert groups(world.settle(60)) == {"spot": 8, "cloud": 8}
    world.kubernetes.max_nodes["spot"] = 3
    assert groups(world.settle(WAIT + 1)) == {"spot": 16}


@pytest.mark.parametrize("edit", [{}, {"headroomPercent": 20}])
def test_growth_does_wait_for_a_new_spot_node(edit):
    world = growing_spot_fleet().apply(chat(24, placement={"allowSpot": True}, **edit)).settle(WAIT / 2)
    assert (world.state("chat")[0], len(world.workloads("chat"))) == ("WaitingForNodes", 1)


def test_a_return_stops_no_loading_replica_for_one_that_has_no_node():
    world = fleet(cheap=(1, price(1)), dear=(2, price(2))).apply(chat(16)).settle()
    world.set_pool("cheap", gpu="h100", **price(1, maxNodes=2))  # though no node comes
    served = world.survey().settle(WAIT - 60).serving("chat")
    world.kubernetes.is_loading = lambda pod: pod["metadata"]["name"] not in served
    dear = next(pod for pod in world.pods("chat") if pod["spec"]["nodeSelector"][POOL_LABEL] == "dear")
    world.kubernetes.delete(POD, dear["metadata"]["name"])
    placed = {pod["metadata"]["name"] for pod in world.settle().pods("chat")}
    world.settle(120)
    assert (len(placed), "Returning" in events(world)) == (16, True)
    assert placed < {pod["metadata"]["name"] for pod in world.pods("chat")}


@pytest.mark.parametrize("mode", ["Planned", "Headroom"])
def test_a_return_to_fewer_and_stronger_replicas_keeps_all_the_weak_until_they_serve(mode):
    world = fleet(h200=(1, price(1, gpu="h200")), h100=(9, price(2)))
    load = {"traffic": {"requestsPerSecond": 280}, "slo": {"tpot": "15ms"}}
    world.apply(infd("chat", tp=1, scaling={"mode": mode, "maxReplicas": 99}, **load)).settle()
    before, weak = world.serving("chat"), groups(world)
    world.kubernetes.is_loading = lambda pod: pod["metadata"]["name"] not in before
    for _ in range(3):
        world.kubernetes.add_node("h200")
    world.survey().settle(WAIT + 1)
    assert ("Returning" in events(world), world.serving("chat")) == (True, before)

    world.kubernetes.is_loading = lambda pod: False
    alone = fleet(h200=(4, price(1, gpu="h200"))).apply(world.resource("chat") | {"status": {}})
    assert groups(world.settle()) == groups(alone.settle())
    assert len(world.serving("chat")) < sum(weak.values())
