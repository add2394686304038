"""The safety rules where features meet, on the model of Kubernetes."""

from dataclasses import replace

import pytest

from plimsoll.api.kinds import INFERENCE_DEPLOYMENT, NETWORK_POLICY, NODE, POD
from plimsoll.api.names import PROMOTE_ANNOTATION, WITHDRAW_ANNOTATION
from plimsoll.rollout.endpoint.front import with_helpers_reported
from plimsoll.rollout.snapshot import Sharing
from plimsoll.workload.endpoint.helpers import Helper, HelperState, helper_of
from tests.manifests import infd
from tests.rollout import test_sleep as sleep
from tests.rollout.kubernetes_model import BROKEN
from tests.rollout.test_canary import NEW
from tests.rollout.test_front import ROUTERS, SERVERS, WEB, made, peers, routed
from tests.rollout.test_making_room import counts, model, start, world_of
from tests.rollout.test_overflow import fleet, price
from tests.rollout.test_routed_count import RoutedWorld, agents
from tests.rollout.world import World, plan

GUARDED = {"networkPolicy": {"allowFrom": [WEB]}}


def on_trial(replicas, annotation=None, **spec):
    rollout = {"canary": {"promotion": "Manual"}}
    manifest = infd("chat", tp=1, replicas=replicas, rollout=rollout, **spec)
    manifest["metadata"]["annotations"] = {annotation: "1"} if annotation else {}
    return manifest


def old_and_new(world):
    envs = [pod["spec"]["containers"][0]["env"] for pod in world.pods("chat")]
    assert len(envs) == len(world.serving("chat"))
    new = sum(NEW["env"][0] in each for each in envs)
    return len(envs) - new, new


def two_pools():
    return fleet(cheap=(1, price(2)), dear=(2, price(4)))


def somebody_elses_policy(world, name):
    world.kubernetes.put(NETWORK_POLICY, {"metadata": {"name": name}, "spec": {}})


@pytest.mark.parametrize(
    "slip", [{"objective": "x"}, {"podTemplate": {"spec": {"priorityClassName": "prodution"}}}]
)
def test_a_slip_in_an_edit_does_not_cost_running_replicas_their_priority(slip):
    world, edited = world_of(h100=1), model("chat", 8, priority="production")
    before = start(world, edited).serving("chat")
    edited["spec"] |= slip | {"placement": {"pools": ["none"]}}
    start(world, edited, model("trial", 4, priority="test"))
    assert (world.serving("chat"), counts(world, "trial")) == (before, [0])


def test_resources_of_one_second_keep_off_each_others_waiting_room():
    world = start(world_of(h100=1), model("old", 6))
    for each in (model("large", 1, tp=8), model("small", 2)):
        world.apply(each)
        stored = world.resource(each["metadata"]["name"])
        stored["metadata"]["creationTimestamp"] = "2001-09-09T01:46:50Z"
        world.kubernetes.put(INFERENCE_DEPLOYMENT, stored)
        world.settle().survey().settle()
    assert counts(world, "small") == [0]
    world.delete("old")
    assert counts(world.settle().survey().settle(), "large", "small") == [1, 0]


@pytest.mark.parametrize("seed", range(3))
def test_the_loss_of_the_last_old_pod_promotes_no_canary(seed):
    world = World(seed, h100=1).apply(on_trial(1)).settle()
    (old,) = world.serving("chat")
    world.apply(on_trial(1, engine=NEW)).settle()
    world.kubernetes.delete(POD, old)
    world.reconcile(("default", "chat"))
    assert (old_and_new(world.settle()), world.state("chat")[0]) == ((1, 1), "Canary")


@pytest.mark.parametrize(
    ("is_one_edit", "verdict", "end"),
    [(False, PROMOTE_ANNOTATION, (0, 12)), (True, WITHDRAW_ANNOTATION, (12, 0))],
)
def test_overflow_during_a_canary_has_the_settings_that_are_proven(is_one_edit, verdict, end):
    world = two_pools().apply(on_trial(4)).settle()
    if not is_one_edit:
        world.apply(on_trial(4, engine=NEW)).settle()
    old, new = old_and_new(world.apply(on_trial(12, engine=NEW)).settle(60))
    assert (old + new >= 12, new, world.state("chat")[0]) == (True, 1, "Canary")
    assert old_and_new(world.apply(on_trial(12, verdict, engine=NEW)).settle(60)) == end
    assert world.rules.broken == []


@pytest.mark.parametrize(("replicas", "taken"), [(1, 7), (4, 4), (2, 8)])
def test_a_canary_neither_holds_up_a_preemption_nor_is_promoted_by_it(replicas, taken):
    world = start(world_of(h100=1), on_trial(replicas), on_trial(replicas, engine=NEW))
    assert counts(start(world, model("urgent", taken, priority="production")), "urgent") == [taken]
    world.delete("urgent")
    old, new = old_and_new(world.settle().survey().settle())
    assert (old, world.state("chat")[0]) == (replicas, "Canary" if new else "CanaryWithdrawn")


def test_after_the_loss_of_its_pool_the_old_settings_come_back_and_not_the_canarys():
    world = two_pools().apply(on_trial(4)).settle().apply(on_trial(4, engine=NEW)).settle()
    world.kubernetes.delete(NODE, world.pods("chat")[0]["spec"]["nodeName"])
    assert (old_and_new(world.settle(2000)), world.state("chat")) == ((4, 0), ("CanaryWithdrawn", "dear"))


@pytest.mark.parametrize("nodes", [{"h100": 1}, {"h100": 1, "h200": 1}])
def test_a_broken_edit_made_in_sleep_is_withdrawn_at_the_wake(nodes):
    world = sleep.asleep(**nodes)
    for edit in ({"engine": NEW}, {}, {"engine": NEW}, {"engine": {"env": [BROKEN]}}):
        assert world.apply(sleep.chat(**edit)).after().stands() == sleep.ASLEEP
    world.restart()
    assert (world.call().after(60).stands()[:3], world.briefing.problem) == (
        ("Awake", "Crashing", None),
        None,
    )
    assert old_and_new(world.after(sleep.WINDOW)) == (1, 0)


class FrontedWorld(RoutedWorld):
    """Routers are ready while their Deployment is asked for."""

    def __init__(self, *args, **nodes):
        self.fronts = [None]
        super().__init__(*args, **nodes)

    def snapshot(self, name):
        return replace(super().snapshot(name), front=self.fronts[-1])

    def _apply(self, name, outcome):
        self.ready_routers = 2 * bool(made(outcome.objects, "Deployment", f"{name}-router"))
        front = helper_of(made(outcome.objects, "Service", name)["spec"]["selector"])
        self.fronts += [front] * (front != self.fronts[-1])
        super()._apply(name, outcome)


def test_the_router_stays_until_the_replicas_that_stand_in_for_its_hits_serve():
    plain = len(World(h100=3).apply(agents("Service")).settle().serving("agents"))
    world = FrontedWorld(h100=3).apply(agents("CacheAware")).settle()
    assert len(world.serving("agents")) < plain
    world.apply(agents("Service"))
    while world.fronts[-1] and world.step():
        pass
    assert len(world.serving("agents")) >= plain
    assert (world.settle().fronts, world.ready_routers) == ([None, Helper.ROUTER, None], 0)


def test_the_service_does_not_go_to_and_fro_while_pools_take_an_edit_in_turn():
    world = FrontedWorld(h100=1, h200=1).apply(infd("chat", tp=1, replicas=15)).settle()
    world.apply(infd("chat", tp=1, replicas=15, engine=NEW, endpoint={"routing": "CacheAware"})).settle()
    assert (world.fronts, old_and_new(world)) == ([None, Helper.ROUTER], (0, 15))


def test_a_router_whose_policy_cannot_be_written_is_no_way_past_the_models():
    world = FrontedWorld(h100=1).apply(infd("chat", endpoint={"routing": "CacheAware"})).settle()
    somebody_elses_policy(world, "chat-router")
    world.apply(infd("chat", endpoint={"routing": "CacheAware", **GUARDED})).settle()
    objects = plan(world.snapshot("chat")).objects
    assert world.state("chat")[0] == "NameClash"
    assert made(objects, "Service", "chat")["spec"]["selector"] == SERVERS
    assert {"podSelector": {"matchLabels": ROUTERS}} not in peers(objects, "chat")


def test_a_model_stays_awake_while_its_wakers_policy_cannot_be_written():
    world = sleep.asleep()
    somebody_elses_policy(world, "chat-waker")
    world.apply(sleep.chat(endpoint=GUARDED)).after()
    assert world.idle().stands() == ("Awake", "NameClash", None, 1)


def test_a_frozen_plan_in_several_pools_takes_over_nobodys_object():
    world = two_pools().apply(infd("chat", tp=1, replicas=12)).settle()
    somebody_elses_policy(world, "chat")
    world.apply(infd("chat", tp=1, replicas=12, pools=["none"], endpoint=GUARDED)).settle()
    assert (("chat", "NetworkPolicy") in world.objects, len(world.serving("chat"))) == (False, 12)


def test_a_key_of_its_own_drops_no_request_of_a_model_that_sleeps():
    world = sleep.asleep()
    world.kubernetes.is_loading = lambda _: True
    world.apply(sleep.chat(engine={"args": ["--api-key", "secret"]})).after()
    assert world.stands() == ("Waking", "Waking", Helper.WAKER, 1)
    world.kubernetes.is_loading = lambda _: False
    assert (world.after().stands(), world.helpers) == ((None, "Serving", None, 1), set())


def test_wakers_are_shown_every_place_from_which_vllm_could_get_a_key():
    sources = [
        {"secretRef": {"name": "tokens"}},
        {"configMapRef": {"name": "settings"}, "prefix": "VLLM_"},
        {"secretRef": {"name": "cloud"}, "prefix": "AWS_"},
    ]
    manifest = sleep.chat(podTemplate={"spec": {"containers": [{"name": "vllm", "envFrom": sources}]}})
    objects = plan(sleep.asleep(manifest).snapshot("chat")).objects
    pod = made(objects, "Deployment", "chat-waker")["spec"]["template"]["spec"]
    secret, config_map = pod["volumes"][1]["secret"], pod["volumes"][2]["configMap"]
    assert (secret["secretName"], secret["items"][0]["key"]) == ("tokens", "VLLM_API_KEY")
    assert (config_map["name"], config_map["items"][0]["key"]) == ("settings", "API_KEY")
    files = [each.partition("=")[2] for each in pod["containers"][0]["args"] if "possible-key" in each]
    assert files == [f"{each['mountPath']}/key" for each in pod["containers"][0]["volumeMounts"][1:]]
    assert (len(files), secret["optional"], config_map["optional"]) == (2, True, True)


@pytest.mark.parametrize("is_shared", [False, True])
def test_helpers_that_are_stuck_with_their_old_settings_are_reported(is_shared):
    stuck = HelperState(2, "exceeded quota")
    snapshot = routed(HelperState(2) if is_shared else stuck)
    snapshot = replace(snapshot, sharing=Sharing("models", True, None, stuck) if is_shared else None)
    serving = plan(World(h100=1).apply(infd("chat")).settle().snapshot("chat")).state
    state = with_helpers_reported(snapshot, replace(plan(snapshot), state=serving)).state
    assert (state.notice.reason, "exceeded quota" in state.notice.message) == ("HelperFailed", True)
