"""Random changes, with Kubernetes and the operator taking their turns in random order."""

import pytest

from plimsoll.api.kinds import INFERENCE_DEPLOYMENT, NODE, POD
from tests.manifests import SMALL, gpu_pod, infd
from tests.placement_oracle import faults_of_refusals
from tests.rollout.kubernetes_model import MISSING_CLAIM
from tests.rollout.trials import TRIALS
from tests.rollout.world import POLICY, World

POOLS = ("h100", "h200")
LONG_ENOUGH = 2 * POLICY.node_wait_seconds + POLICY.pool_avoid_seconds + 3600
ROUNDS = 3
SOUND = {"model": {"id": SMALL}, "headroomPercent": 15}


def random_spec(world, name):
    """A new resource, or one or two edits to it. Some are broken, and some are slips."""
    random = world.random
    choices = {
        "placement": lambda: (
            {"tensorParallel": random.choice((1, 2, 4, 8))}
            | random.choice(({}, {}, {"pools": [random.choice(POOLS)]}))
        ),
        "replicas": lambda: random.choice((1, 1, 2, 3, 4, 8, 12)),
        "engine": lambda: {
            "env": [{"name": "SETTING", "value": random.choice([*"abcd", "broken", "hangs"])}]
        },
    }
    old = world.resource(name)
    spec = old["spec"] if old else {"rollout": {"allowDowntime": True}} if random.random() < 0.25 else {}
    changed = random.sample(sorted(choices), random.randint(1, 2) if old else 3)
    slip = random.choice(
        [{}] * 8 + [{"model": {"id": SMALL, "cache": MISSING_CLAIM}}, {"headroomPercent": -1}]
    )
    manifest = infd(name)
    manifest["spec"] |= spec | SOUND | slip | {key: choices[key]() for key in changed}
    return manifest


def some_steps(world):
    for _ in range(world.random.choice((0, 3, 10, 30, 100))):
        world.step()


def change_a_node(world, change):
    random, kubernetes = world.random, world.kubernetes
    nodes = [each["metadata"]["name"] for each in kubernetes.all(NODE)]
    node = random.choice(nodes)
    if change == "lose" and len(nodes) > 1:
        for pod in kubernetes.all(POD):
            if pod["spec"].get("nodeName") == node:
                kubernetes.delete(POD, pod["metadata"]["name"])
        kubernetes.delete(NODE, node)
    elif change == "add" and len(nodes) < 4:
        kubernetes.add_node(random.choice(POOLS))
    elif change == "drain":
        kubernetes.cordon(node, random.random() < 0.6)
    elif change == "blip":
        kubernetes.set_health(node, **{random.choice(("ready", "offers_gpus")): False})
        some_steps(world)
        kubernetes.set_health(node)


def change_something(world):
    random, kubernetes = world.random, world.kubernetes
    name = random.choice("abcd")
    change = random.choice(
        ["apply"] * 7 + ["delete", "job", "job", "quota", "restart", "wait", "node", "node", "node"]
    )
    if change == "apply":
        world.apply(random_spec(world, name))
    elif change == "delete" and world.resource(name):
        world.delete(name)
    elif change == "job" and kubernetes.get(POD, f"job-{name}"):
        kubernetes.delete(POD, f"job-{name}")
    elif change == "job":
        kubernetes.put(POD, gpu_pod(f"job-{name}", random.choice((1, 3, 8))))
    elif change == "quota":
        kubernetes.quota_gpus = random.choice((None, 8, 16))
    elif change == "restart":
        world.restart()
    elif change == "wait":
        world.settle(random.choice((60, 3600)))
    elif change == "node":
        change_a_node(world, random.choice(("lose", "add", "drain", "blip", "blip")))


def mend(world):
    """An edit that has been withdrawn waits for another."""
    for resource in world.kubernetes.all(INFERENCE_DEPLOYMENT):
        name, spec = resource["metadata"]["name"], resource["spec"]
        is_broken = spec["engine"]["env"][0]["value"] in ("broken", "hangs") or spec | SOUND != spec
        if is_broken or world.state(name)[0] == "PodsRefused":
            mended = {"engine": {"env": [{"name": "SETTING", "value": f"mended-{world.now}"}]}}
            world.apply(infd(name) | {"spec": spec | SOUND | mended})


def run(seed):
    world = World(seed, h100=2, h200=1)
    if seed % 2:
        world.set_pool("h200", maxNodes=3)
        world.kubernetes.max_nodes["h200"] = 3
    if seed % 3 == 2:  # the dearer pool is then filled first, and plans come back to it
        world.set_pool("h200", reservedNodes=1, **{"maxNodes": 3} if seed % 2 else {})
    trials = world.random.sample(TRIALS, len(TRIALS))
    for turn in range(ROUNDS):
        for _ in range(8):
            change_something(world)
            some_steps(world)
        world.kubernetes.quota_gpus = None
        world.settle(LONG_ENOUGH)
        found = list(faults_of_refusals(*map(world.kubernetes.all, (NODE, POD, INFERENCE_DEPLOYMENT))))
        assert not found, found
        mend(world)
        world.settle(LONG_ENOUGH).survey().settle(LONG_ENOUGH)
        assert not (faults := world.faults()), faults

        # Nothing was waiting for a wake-up, and a restart changes nothing.
        writes = world.writes
        world.events.clear()
        world.restart()
        world.settle()
        assert world.writes == writes, world.events
        for trial in trials[turn::ROUNDS]:
            trial(world)
    assert not world.settle().rules.broken, world.rules.broken


@pytest.mark.parametrize("seed", range(12))
def test_the_rules_hold_at_every_step_and_all_that_fits_runs_at_rest(seed):
    run(seed)
