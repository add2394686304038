"""ResourceSlices and ResourceClaims as the ledger gets them, and plans made from files that hold them."""

import random
from copy import deepcopy

import pytest
import yaml

from plimsoll.api.names import DRA_RESOURCE
from plimsoll.cluster.dra.tracker import DeviceTracker
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.nodes import NodeProblem, node_from_object
from plimsoll.cluster.pools import discovered_pools
from plimsoll.sandbox.dra import driver_objects
from plimsoll.sandbox.nodes import simulated_node
from tests.cli.planning import planner as planner
from tests.manifests import POOL_LABEL, claiming_pod, gpu_pod, infd, manifest, pool, resource_claim

NODE = simulated_node("h100", dra=True)
NAME = NODE["metadata"]["name"]
CLASS, SLICE = driver_objects(NODE)


def gpu_slice(name="slice", gpus=range(8), generation=1, **changes):
    """`changes` are merged into devices, by names such as gpu_0."""
    made = deepcopy(SLICE) | {"metadata": {"name": name}}
    made["spec"]["pool"]["generation"] = generation
    made["spec"]["devices"] = [made["spec"]["devices"][n] | changes.get(f"gpu_{n}", {}) for n in gpus]
    return made


def allocated(name, *gpus, **result):
    results = [{"driver": "gpu.nvidia.com", "pool": NAME, "device": f"gpu-{n}", **result} for n in gpus]
    return resource_claim(name, len(gpus)) | {"status": {"allocation": {"devices": {"results": results}}}}


class World:
    def __init__(self, *objects):
        self.ledger = Ledger()
        self.tracker = DeviceTracker(self.ledger.set_node, self.ledger.set_pod)
        for each in objects:
            self.put(each)

    def put(self, body, *, gone=False):
        name, given = body["metadata"]["name"], None if gone else body
        match body["kind"]:
            case "Node":
                self.tracker.set_node(name, given and node_from_object(given))
            case "ResourceSlice":
                self.tracker.set_slice(name, given)
            case "ResourceClaim":
                self.tracker.set_claim(("default", name), name, given)
            case "DeviceClass":
                self.tracker.set_class(name, given)
            case "Pod":
                self.tracker.set_pod(name, given and given | {"metadata": given["metadata"] | {"uid": name}})

    @property
    def free_of_total(self):
        node = self.ledger.nodes[NAME]
        return self.ledger.free(node, DRA_RESOURCE, {}), node.gpus


def ours(reserved_for):
    claim = allocated("ours", 0, 1)
    claim["metadata"] |= {
        "annotations": {"resource.kubernetes.io/pod-claim-name": "plimsoll-2x-h100-sxm-r580"},
        "ownerReferences": [{"uid": "pod"}],
    }
    claim["status"]["reservedFor"] = [{"uid": each} for each in reserved_for]
    return claim


OUR_POD = claiming_pod("pod", "ours", nodeName=NAME)
OUR_POD["spec"]["resourceClaims"][0]["name"] = "plimsoll-2x-h100-sxm-r580"
MIG = {"attributes": {"type": {"string": "mig"}, "productName": {"string": "NVIDIA H100 80GB HBM3"}}}
TAINTED = {"taints": [{"key": "xid", "effect": "NoSchedule"}]}
ONE_CARD = {"consumesCounters": [{"counterSet": "card-0"}]}
OWN_CLASS = CLASS | {"metadata": {"name": "fast"}}
WAITS = claiming_pod("a", "c")
CASES = {
    "empty": ([gpu_slice()], (8, 8)),
    "in two slices": ([gpu_slice("a", range(4)), gpu_slice("b", range(4, 8))], (8, 8)),
    "a stale generation": ([gpu_slice("old"), gpu_slice("new", range(6), 2), allocated("c", 0, 7)], (5, 6)),
    "MIG and tainted": ([gpu_slice(gpu_0=MIG, gpu_1=TAINTED), allocated("c", 0, 1, 2)], (5, 6)),
    "a part of a whole GPU": ([gpu_slice(gpu_0=ONE_CARD, gpu_1=MIG | ONE_CARD), allocated("c", 1)], (6, 7)),
    "two claims on one GPU": ([gpu_slice(), allocated("c", 0, 1), allocated("d", 1)], (6, 8)),
    "admin access": ([gpu_slice(), allocated("c", *range(8), adminAccess=True)], (8, 8)),
    "another driver": ([gpu_slice(), allocated("c", 0, driver="nic.example.com")], (8, 8)),
    "shared": ([gpu_slice(), allocated("c", 0, 1), claiming_pod("b", "c", nodeName=NAME), WAITS], (6, 8)),
    "pending without a pod": ([gpu_slice(), resource_claim("c", 3)], (8, 8)),
    "pending and shared": ([gpu_slice(), resource_claim("c", 3), WAITS, claiming_pod("b", "c")], (5, 8)),
    "bound first": ([gpu_slice(), resource_claim("c", 3), claiming_pod("a", "c", nodeName=NAME)], (5, 8)),
    "gated": (
        [gpu_slice(), resource_claim("c", 3), claiming_pod("a", "c", schedulingGates=[{"name": "q"}])],
        (8, 8),
    ),
    "all of a node": ([gpu_slice(), resource_claim("c", None, allocationMode="All"), WAITS], (0, 8)),
    "its own class": (
        [gpu_slice(), OWN_CLASS, resource_claim("c", 2, deviceClassName="fast"), WAITS],
        (6, 8),
    ),
    "no GPU class": ([gpu_slice(), resource_claim("c", 2, deviceClassName="nic"), WAITS], (8, 8)),
    "waits for a device plugin": ([gpu_slice(), gpu_pod("a", 4)], (8, 8)),
    "ours": ([gpu_slice(), OUR_POD, ours(["pod"])], (6, 8)),
    "ours, kept by another pod": ([gpu_slice(), ours(["other"])], (6, 8)),
}


@pytest.mark.parametrize("case", CASES)
def test_free_gpus_whatever_the_order_and_nothing_is_left_behind(case):
    objects, expected = [NODE, *CASES[case][0]], CASES[case][1]
    for seed in range(8):
        shuffle = random.Random(seed).shuffle
        shuffle(objects)
        world = World(*objects)
        assert world.free_of_total == expected
        shuffle(objects)
        for each in objects:
            world.put(each, gone=True)
        assert not [
            table for table in vars(world.tracker).values() if table and isinstance(table, dict | set)
        ]
        world.put(NODE)
        world.put(gpu_slice())
        assert world.free_of_total == (8, 8)


def test_a_driver_that_restarts_leaves_its_node_unwell_but_in_its_pool():
    world = World(NODE, SLICE)
    (found,) = discovered_pools(world.ledger.nodes.values())
    world.put(SLICE, gone=True)
    (node,) = world.ledger.selected_nodes(found.membership)
    assert node.problem is NodeProblem.NO_GPUS


def test_beside_a_device_plugin_gpus_count_once_and_claims_still_take_them():
    both = simulated_node("h100")
    world = World(both, SLICE, allocated("c", 0, 1))
    node = world.ledger.nodes[NAME]
    assert (node.gpus, world.ledger.free(node, "nvidia.com/gpu", {})) == (8, 6)
    assert not discovered_pools([node])[0].uses_claims


def test_the_two_ways_form_separate_pools():
    world = World(NODE, SLICE, simulated_node("h100", 1))
    members = {
        each.name: [node.name for node in world.ledger.selected_nodes(each.membership)]
        for each in discovered_pools(world.ledger.nodes.values())
    }
    assert members == {"h100": ["sim-h100-1"], "h100-dra": [NAME]}


def rendered(planner, *objects):
    done = planner.run("render", "-f", planner.folder("head", objects))
    assert done.code == 0, done.err
    return {each["kind"]: each for each in yaml.safe_load_all(done.out)}


BARE = NODE | {"metadata": {"name": NAME}}


@pytest.mark.parametrize(
    "cluster",
    [
        [BARE, SLICE],
        [SLICE, BARE, manifest("GPUPool", "p", {"gpu": "h100"})],
        [NODE, SLICE, pool("h100")],
        [manifest("GPUPool", "p", {"gpu": "h100", "gpuAllocation": "DRA"})],
    ],
    ids=["no labels", "a pool without a selector", "a pool with one", "stated"],
)
def test_render_gives_a_claim_in_place_of_the_resource(planner, cluster):
    made = rendered(planner, *cluster, infd("chat", tp=2))
    pod, template = made["Deployment"]["spec"]["template"]["spec"], made["ResourceClaimTemplate"]
    (claim,), resources = pod["resourceClaims"], pod["containers"][0]["resources"]
    assert claim["resourceClaimTemplateName"] == template["metadata"]["name"]
    assert resources["claims"] == [{"name": claim["name"]}]
    assert "nvidia.com/gpu" not in resources["requests"] | resources["limits"]
    assert pod["nodeSelector"].keys() <= {POOL_LABEL}
    assert template["spec"]["spec"]["devices"]["requests"][0]["exactly"]["count"] == 2


def old_driver():
    made = gpu_slice()
    for device in made["spec"]["devices"]:
        device["attributes"]["driverVersion"] = {"version": "550.54.15"}
    return made


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ([NODE, SLICE, allocated("c", *range(5))], "3 GPUs"),
        ([NODE, old_driver()], "550"),
        ([simulated_node("h100"), pool("h100", gpuAllocation="DRA")], "with a device plugin"),
        ([NODE, SLICE, pool("h100", gpuAllocation="DevicePlugin")], "with DRA"),
    ],
)
def test_a_refusal_says_why(planner, cluster, words):
    done = planner.plan([*cluster, infd("chat", tp=4)])
    assert done.code == 1
    assert words in done.out


def test_a_base_and_new_nodes_are_played_through(planner):
    base = [pool("h100", gpuAllocation="DRA", maxNodes=1), infd("chat", tp=4, replicas=2)]
    edited = infd("chat", tp=4, replicas=2, engine={"args": ["--seed=1"]})
    done = planner.plan([base[0], edited, infd("late")], base=base)
    plain = pool("h100", maxNodes=1)
    assert done.actions == planner.plan([plain, edited, infd("late")], base=[plain, base[1]]).actions
    assert done.actions["late"] == "Blocked" != done.actions["chat"]


def test_one_deployment_runs_both_ways_and_others_claims_are_on_the_bill(planner):
    by_claim = pool("h100", reservedNodes=1, pricePerGPUHour=2)
    cluster = [NODE, SLICE, allocated("c", 0, 1, 2, 3), by_claim, simulated_node("h200"), pool("h200")]
    done = planner.plan([*cluster, infd("chat", tp=4, replicas=3)]).json
    groups = done["deployments"][0]["plan"]["groups"]
    assert {each["pool"]: each["replicas"] for each in groups} == {"h100": 1, "h200": 2}
    (line,) = (each for each in done["bill"]["lines"] if each["name"] == "h100")
    assert (line["usedPerMonth"], line["idleReservedPerMonth"]) == (8 * 2 * 730, 0)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (SLICE | {"apiVersion": "resource.k8s.io/v1beta1"}, "should be resource.k8s.io/v1"),
        (SLICE | {"spec": {"driver": "gpu.nvidia.com"}}, "kubectl explain ResourceSlice"),
        (infd("b", podTemplate={"spec": {"resourceClaims": [{"name": "plimsoll-1x-any-r0"}]}}), "rename"),
    ],
)
def test_bad_input_is_named(planner, body, words):
    done = planner.plan([NODE, body, infd("chat")])
    assert done.code == 2
    assert words in done.err + done.out
