"""What random changes seldom line up, done to whatever cluster they have left. Each checks its own rule."""

from plimsoll.api.kinds import INFERENCE_DEPLOYMENT, NODE, POD
from tests.manifests import gpu_pod, infd
from tests.placement_oracle import gpus
from tests.rollout.kubernetes_model import BROKEN, HANGS

HOURS = 3 * 3600


def _on_the_largest(trial):
    """Of the resources that are Ready, if there is one. Its spec is put back afterwards."""

    def run(world):
        names = [each["metadata"]["name"] for each in world.settle().kubernetes.all(INFERENCE_DEPLOYMENT)]
        if ready := [name for name in names if world.state(name)[0] == "Serving"]:
            name = max(ready, key=lambda each: len(world.serving(each)))
            spec = world.resource(name)["spec"]
            trial(world, name, lambda **fields: world.apply(infd(name) | {"spec": spec | fields}))
            world.apply(infd(name) | {"spec": spec})

    return run


def _new_setting(world):
    return {"env": [{"name": "SETTING", "value": f"trial-{world.writes}"}]}


@_on_the_largest
def edit_during_a_blip(world, name, edit):
    def decided():
        return {each["metadata"]["name"]: each["spec"]["replicas"] for each in world.workloads(name)}

    before, node = decided(), world.pods(name)[0]["spec"]["nodeName"]
    world.kubernetes.set_health(node, **{world.random.choice(("ready", "offers_gpus")): False})
    edit(engine=_new_setting(world)).settle(10)
    assert decided() == before, f"{name} was planned on what a blip showed"
    world.kubernetes.set_health(node)
    world.settle()


@_on_the_largest
def edit_before_a_queue(world, name, edit):
    """Jobs take the spare GPUs, and more wait for any that the edit gives up."""
    kubernetes, jobs, before = world.kubernetes, [], len(world.serving(name))
    while sum("nodeName" not in kubernetes.get(POD, job)["spec"] for job in jobs) < 2:
        jobs.append(f"queued-{len(jobs)}")
        kubernetes.put(POD, gpu_pod(jobs[-1], 2 if len(jobs) % 4 else 1))
        world.settle()
    edit(engine=_new_setting(world)).settle()
    assert len(world.serving(name)) == before, f"{name} lost GPUs that it gave up for an edit"
    for job in jobs:
        kubernetes.delete(POD, job)


@_on_the_largest
def release_badly(world, name, edit):
    before = len(world.serving(name))
    edit(engine={"env": [world.random.choice((BROKEN, HANGS))]}, rollout={}).settle(HOURS)
    placed = [pod for pod in world.pods(name) if "nodeName" in pod["spec"]]
    assert len(world.serving(name)) == len(placed) == before, f"{name}'s bad release was not withdrawn"


@_on_the_largest
def pin_to_whole_nodes_elsewhere(world, name, edit):
    before, other = len(world.serving(name)), "h200" if world.state(name)[1] == "h100" else "h100"
    edit(placement={"tensorParallel": 8, "pools": [other]}, rollout={}).settle()
    assert len(world.serving(name)) == before, f"{name} moved to a pool that is too small"


def arrive_together(world):
    """Both are planned before either has a pod, and each wants more than there is."""
    kubernetes, names = world.settle().kubernetes, ("first", "second")
    kubernetes.add_node("h100")
    nodes = [each["metadata"]["name"] for each in kubernetes.all(NODE) if "h100" in each["metadata"]["name"]]
    free = 8 * len(nodes) - sum(
        gpus(pod) for pod in kubernetes.all(POD) if pod["spec"].get("nodeName") in nodes
    )
    for name in names:
        world.apply(infd(name, tp=1, pools=["h100"], replicas=free + 1)).reconcile(("default", name))
    asked = sum(each["spec"]["replicas"] for name in names for each in world.workloads(name))
    assert asked <= free, f"{asked} GPUs were given out, of {free}"
    for name in names:
        world.delete(name)


def displace_a_lone_replica(world):
    """It fills a node, and is edited or drained when another pool has just gained one."""
    kubernetes = world.settle().kubernetes
    kubernetes.add_node("h100")
    world.apply(infd("lone", tp=8, replicas=1)).reconcile(("default", "lone"))
    if world.settle().state("lone")[0] == "Serving":
        node = world.pods("lone")[0]["spec"]["nodeName"]
        kubernetes.add_node("h200")
        if world.random.random() < 0.5:
            kubernetes.cordon(node)
        else:
            world.apply(infd("lone", tp=8, replicas=1, engine=_new_setting(world)))
        found = [each for each in world.settle(HOURS).faults() if each.startswith("lone ")]
        assert not found, found
    world.delete("lone")


def slip_in_the_traffic(world):
    """A pool that can grow far is no reason to ask for thousands of replicas."""
    world.settle().set_pool("h100", maxNodes=1000)
    world.apply(infd("slip", traffic={"requestsPerSecond": world.random.choice((5_000, 50_000))}))
    world.reconcile(("default", "slip"))
    assert not world.workloads("slip"), "a slip took a fleet"
    world.delete("slip")
    world.set_pool("h100")


TRIALS = (
    *(edit_during_a_blip, edit_before_a_queue, release_badly, pin_to_whole_nodes_elsewhere),
    *(arrive_together, displace_a_lone_replica, slip_in_the_traffic),
)
