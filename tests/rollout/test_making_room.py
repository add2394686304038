"""Preemption, repacking and waiting for a node to empty, on the model of Kubernetes."""

from collections import Counter

import pytest

from plimsoll.api.kinds import NODE, POD, PRIORITY_CLASS, RESOURCE_QUOTA
from plimsoll.cluster.holds import Way
from tests.manifests import gpu_pod, infd, quota
from tests.rollout.world import POLICY, World

WAIT = POLICY.node_wait_seconds
CLASSES = {"batch": -10, "test": 10, "production": 1000}
seeds = pytest.mark.parametrize("seed", range(3))


def world_of(seed=0, **nodes):
    world = World(seed, **nodes)
    for name, value in CLASSES.items():
        world.kubernetes.put(PRIORITY_CLASS, {"metadata": {"name": name}, "value": value})
    polite = {"metadata": {"name": "polite"}, "value": 1000, "preemptionPolicy": "Never"}
    world.kubernetes.put(PRIORITY_CLASS, polite)
    return world


def model(name, replicas, tp=1, priority=None, **spec):
    template = {"podTemplate": {"spec": {"priorityClassName": priority}}} if priority else {}
    return infd(name, tp=tp, replicas=replicas, **template, **spec)


def start(world, *manifests):
    for each in manifests:
        world.now += 1
        world.apply(each).settle().survey().settle()
    return world


def counts(world, *names):
    return [len(world.serving(name)) for name in names]


def events(world, name):
    return [reason for of, reason in world.events if of == name]


@pytest.mark.parametrize("seed", range(6))
def test_a_higher_priority_takes_just_what_it_needs_and_the_victim_gets_it_back(seed):
    world = start(world_of(seed, h100=3), model("batch", 20, priority="batch"))
    before = world.serving("batch")
    start(world, model("chat", 17, priority="production"))
    assert (counts(world, "chat", "batch"), world.serving("batch") < before) == ([17, 7], True)
    assert (world.state("chat")[0], world.state("batch")[0]) == ("Serving", "ReplicasMissing")
    assert ("Preempting" in events(world, "chat"), "Preempted" in events(world, "batch")) == (True, True)
    assert counts(start(world, model("chat", 2, priority="production")), "chat", "batch") == [2, 20]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("batch", "polite"), ("production", "production"), ("test", None), ("batch", "missing")],
)
def test_never_is_obeyed_and_equals_do_not_preempt(theirs, ours):
    world = start(world_of(h100=1), model("first", 8, priority=theirs), model("second", 2, priority=ours))
    assert (counts(world, "first", "second"), world.state("second")[0]) == ([8, 0], "NoRoom")


def test_no_class_outranks_a_negative_one_but_not_a_paused_resource_or_other_peoples_pods():
    world = start(world_of(h100=1), model("batch", 2, priority="batch"), model("paused", 3, priority="batch"))
    world.kubernetes.put(POD, gpu_pod("job", 3, priority=-100))
    start(world, model("paused", 3, priority="batch", paused=True), model("chat", 8))
    assert counts(world, "chat", "batch", "paused") == [2, 0, 3]


def test_free_room_and_pools_that_can_grow_come_first():
    world = start(world_of(h100=1, h200=1), model("batch", 8, priority="batch"))
    world.set_pool("h200", maxNodes=2)
    world.kubernetes.max_nodes["h200"] = 2
    start(world, model("chat", 18))
    assert counts(world, "chat", "batch") == [18, 6]


@seeds
def test_the_lowest_priority_goes_first_and_a_last_replica_goes_last(seed):
    world = start(
        world_of(seed, h100=1),
        *(
            model("lone", 1, priority="batch"),
            model("many", 4, priority="batch"),
            model("test", 3, priority="test"),
        ),
    )
    for wanted, left in ((3, [1, 1, 3]), (6, [0, 0, 2])):
        assert (
            counts(start(world, model("chat", wanted, priority="production")), "lone", "many", "test") == left
        )


@seeds
def test_a_wide_replica_takes_one_node_and_no_more(seed):
    world = start(world_of(seed, h100=2), model("batch", 16, priority="batch"))
    world.apply(model("large", 1, tp=8, priority="production"))
    for _ in range(12):
        world.step()
    world.restart()
    assert counts(world.settle().survey().settle(), "large", "batch") == [1, 8]


def test_nothing_is_taken_where_it_would_not_be_enough():
    world = world_of(h100=1)
    world.kubernetes.put(POD, gpu_pod("job", 1))
    start(world, model("batch", 7, priority="batch"), model("large", 1, tp=8, priority="production"))
    assert counts(world, "large", "batch") == [0, 7]


def test_a_victim_goes_to_a_pool_that_the_other_may_not_use():
    world = start(world_of(h100=1, h200=1), model("batch", 8, priority="batch"))
    start(world, model("chat", 4, priority="production", pools=["h100"]))
    assert counts(world, "chat", "batch") == [4, 8]


def scattered(seed, per_node, **pool):
    """A small replica or more on each of two nodes."""
    world = world_of(seed, h100=2)
    world.set_pool("h100", **pool)
    for node in world.kubernetes.all(NODE):
        name = node["metadata"]["name"]
        world.kubernetes.put(POD, gpu_pod(f"job-{name}", 8 - per_node, nodeName=name))
    spot = {"placement": {"tensorParallel": 1, "allowSpot": True}}
    start(world, model("small", 2 * per_node - 1, None, **spot), model("lone", 1, None, **spot))
    for node in world.kubernetes.all(NODE):
        world.kubernetes.delete(POD, f"job-{node['metadata']['name']}")
    return world.settle()


def fewest_while(world, *names):
    fewest = counts(world, *names)
    for _ in range(3):
        while world.step():
            fewest = list(map(min, fewest, counts(world, *names)))
        world.survey()
    return fewest


def nodes_in_use(world):
    return len(Counter(pod["spec"]["nodeName"] for pod in world.kubernetes.all(POD)))


@pytest.mark.parametrize("seed", range(6))
def test_small_replicas_move_new_one_first_to_open_a_node(seed):
    world = scattered(seed, 3).apply(model("large", 1, tp=8))
    assert fewest_while(world, "small", "lone") == [5, 1]
    assert (counts(world, "large", "small", "lone"), world.faults()) == ([1, 5, 1], [])
    assert "Repacking" in events(world, "large")


def test_nothing_moves_where_the_rest_would_not_fit():
    world = scattered(0, 5)
    before = world.serving("small")
    assert start(world, model("large", 1, tp=4)).serving("large")
    assert len(before - world.serving("small")) <= 1
    before = world.serving("small")
    assert not start(world, model("larger", 1, tp=8)).serving("larger")
    assert world.serving("small") == before


def test_a_move_whose_replacement_does_not_start_is_given_up_for_a_while():
    world = scattered(0, 3)
    before = {name: world.serving(name) for name in ("small", "lone")}
    started = {pod for pods in before.values() for pod in pods}
    world.kubernetes.out_of_memory = lambda pod: pod["metadata"]["name"] not in started
    for _ in range(3):
        start(world, model("large", 1, tp=8))
    assert {name: {pod["metadata"]["name"] for pod in world.pods(name)} for name in before} == before


@seeds
@pytest.mark.parametrize(
    ("pool", "nodes"),
    [
        ({"maxNodes": 4}, 1),
        ({"maxNodes": 4, "reservedNodes": 2}, 2),
        ({"maxNodes": 4, "spot": True}, 2),
        ({}, 2),
    ],
)
def test_a_paid_node_is_emptied_once_the_gain_has_lasted(seed, pool, nodes):
    world = scattered(seed, 2, **pool)
    assert nodes_in_use(world.survey().settle(WAIT - 1).survey().settle()) == 2
    world.settle(2).survey()
    assert (fewest_while(world, "small", "lone"), nodes_in_use(world)) == ([3, 1], nodes)
    assert (world.faults(), world.cache.ledger.holds) == ([], {})


def test_small_replicas_that_come_later_do_not_starve_a_large_one():
    world = start(world_of(h100=1), *(model(f"old-{n}", 2) for n in range(4)), model("large", 1, tp=8))
    for n in range(4):
        world.delete(f"old-{n}")
        start(world, model(f"young-{n}", 2))
    assert counts(world, "large", "young-0") == [1, 0]


def test_the_node_that_is_kept_is_one_at_most_and_yields_to_a_higher_priority():
    world = start(world_of(h100=2), model("old", 1, tp=8), model("small", 4))
    start(world, model("large", 1, tp=8), model("young", 1))
    assert "are held for" in world.resource("young")["status"]["conditions"][0]["message"]
    assert counts(
        start(world, model("small", 5), model("urgent", 2, priority="polite")), "small", "urgent"
    ) == [5, 2]


def test_no_room_is_made_or_kept_for_a_replica_that_its_quota_would_refuse():
    world = start(world_of(h100=1), model("batch", 4, priority="batch"))
    world.kubernetes.put(RESOURCE_QUOTA, quota({"requests.nvidia.com/gpu": "6"}) | {"status": {}})
    start(world, model("large", 1, tp=8, priority="production"))
    assert (counts(world, "large", "batch"), world.cache.ledger.holds) == ([0, 4], {})


def random_priorities(seed):
    """At rest, no replica waits for GPUs that lower priorities hold, and the highest has lost no pod."""
    world = world_of(seed, h100=2, h200=1)
    random, asked = world.random, {}
    for _ in range(8):
        name = random.choice("abcde")
        width, priority = asked.get(name, (random.choice((1, 1, 2, 4, 8)), random.choice([*CLASSES])))[:2]
        asked[name] = width, priority, random.choice((1, 2, 3, 6, 10))
        top = {n: len(world.serving(n)) for n, each in asked.items() if each[1] == "production" and n != name}
        world.now += 1
        world.apply(model(name, asked[name][2], width, priority))
        for _ in range(random.choice((5, 30))):
            world.step()
        if random.random() < 0.3:
            world.restart()
        world.settle().survey().settle(WAIT).survey().settle(WAIT)
        assert all(len(world.serving(n)) >= count for n, count in top.items())
        for name, (width, priority, replicas) in asked.items():
            held = Counter()
            for other in (n for n in asked if CLASSES[asked[n][1]] >= CLASSES[priority]):
                for pod in world.pods(other):
                    held[pod["spec"].get("nodeName")] += asked[other][0]
            nodes = [each["metadata"]["name"] for each in world.kubernetes.all(NODE)]
            could_run = any(8 - held[node] >= width for node in nodes)
            if len(world.serving(name)) < replicas and could_run:
                assert any(hold.way is Way.WAITING for hold in world.cache.ledger.holds.values()), name


@pytest.mark.parametrize("seed", [0, 1, 2, 19])
def test_random_priorities(seed):
    random_priorities(seed)
