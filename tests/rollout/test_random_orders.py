"""Random changes, with Kubernetes and the operator taking their turns in random order."""

import pytest

from plimsoll.api.kinds import INFERENCE_DEPLOYMENT, NODE, POD
from tests.manifests import gpu_pod, infd
from tests.placement_oracle import owner
from tests.rollout.kubernetes_model import BROKEN
from tests.rollout.world import POLICY, World

POOLS = ("h100", "h200")
LONG_ENOUGH = 2 * POLICY.node_wait_seconds + POLICY.pool_avoid_seconds + 1


def random_spec(world, name):
    """A new resource, or one or two edits to it."""
    random = world.random
    choices = {
        "placement": lambda: (
            {"tensorParallel": random.choice((1, 2, 4, 8))}
            | random.choice(({}, {}, {"pools": [random.choice(POOLS)]}))
        ),
        "replicas": lambda: random.choice((1, 1, 2, 3, 4)),
        "engine": lambda: {"env": [{"name": "SETTING", "value": random.choice(("a", "b", "c", "broken"))}]},
    }
    old = world.resource(name)
    spec = old["spec"] if old else {"rollout": {"allowDowntime": random.random() < 0.7}}
    changed = random.sample(sorted(choices), random.randint(1, 2) if old else 3)
    manifest = infd(name)
    manifest["spec"] |= spec | {key: choices[key]() for key in changed}
    return manifest


def change_something(world, disturbed):
    random, kubernetes = world.random, world.kubernetes
    name, nodes = random.choice("abcd"), kubernetes.all(NODE)
    change = random.choice(["apply"] * 6 + ["delete", "job", "lose", "add", "cordon", "restart"])
    if change == "apply":
        world.apply(random_spec(world, name))
    elif change == "delete" and world.resource(name):
        world.delete(name)
        disturbed.add(name)
    elif change == "job" and kubernetes.get(POD, f"job-{name}"):
        kubernetes.delete(POD, f"job-{name}")
    elif change == "job":
        kubernetes.put(POD, gpu_pod(f"job-{name}", random.choice((1, 3, 8))))
    elif change == "lose" and len(nodes) > 1:
        lost = random.choice(nodes)["metadata"]["name"]
        disturbed.update(owner(pod) for pod in kubernetes.all(POD) if pod["spec"].get("nodeName") == lost)
        kubernetes.delete(NODE, lost)
    elif change == "add" and len(nodes) < 4:
        kubernetes.add_node(random.choice(POOLS))
    elif change == "cordon":
        node = random.choice(nodes)
        kubernetes.put(NODE, node | {"spec": node["spec"] | {"unschedulable": random.random() < 0.5}})
    elif change == "restart":
        world.restart()


def mend(world):
    for resource in world.kubernetes.all(INFERENCE_DEPLOYMENT):
        if BROKEN in resource["spec"]["engine"]["env"]:
            mended = {"engine": {"env": [BROKEN | {"value": "mended"}]}}
            world.apply(infd(resource["metadata"]["name"]) | {"spec": resource["spec"] | mended})


def run(seed, rounds=4):
    world = World(seed, h100=2, h200=1)
    if seed % 2:
        world.set_pool("h200", maxNodes=3)
        world.kubernetes.max_nodes["h200"] = 3
    for _ in range(rounds):
        disturbed = set()  # those that lost pods through no choice of ours
        for _ in range(6):
            change_something(world, disturbed)
            for _ in range(world.random.choice((0, 3, 10, 30, 100))):
                world.step()
        mend(world)
        world.settle(LONG_ENOUGH)
        assert not world.faults()
        for name in set(world.outages) - disturbed:
            assert (name, "Downtime") in world.events, f"{name} stopped serving unannounced"
            assert world.resource(name)["spec"]["rollout"]["allowDowntime"]
        world.outages.clear()
        world.events.clear()

        # Nothing was waiting for a wake-up, and a restart changes nothing.
        writes = world.writes
        world.restart()
        world.settle()
        assert world.writes == writes, world.events


@pytest.mark.parametrize("seed", [*range(8), 127, 132, 643, 681])  # the larger ones once found faults
def test_it_comes_to_rest_with_all_that_fits_running_and_no_unannounced_outage(seed):
    run(seed)
