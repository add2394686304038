"""What the Service selects, whom the policies let in, and who may stand behind a shared name."""

import json
from dataclasses import replace

import pytest

from plimsoll.api.resource import Resource
from plimsoll.rollout.endpoint.front import with_helpers_reported
from plimsoll.rollout.endpoint.sharing import share, shared_key
from plimsoll.rollout.snapshot import Sharing
from plimsoll.rollout.steps.withdrawal import attempt
from plimsoll.workload.endpoint.helpers import Helper, HelperState
from plimsoll.workload.endpoint.shared_url import Member
from tests.manifests import SMALL, infd
from tests.rollout.world import POLICY, World, plan

WEB, JOBS = ({"podSelector": {"matchLabels": {"app": name}}} for name in ("web", "jobs"))
ROUTERS = {"plimsoll.dev/helper": "router", "plimsoll.dev/helper-for": "chat"}
SERVERS = {"plimsoll.dev/deployment": "chat", "plimsoll.dev/role": "server"}


def routed(router=None, **endpoint):
    """Two serving replicas that have just been asked for a router."""
    snapshot = World(h100=1).apply(infd("chat", replicas=2)).settle().snapshot("chat")
    spec = snapshot.resource.raw_spec | {"endpoint": {"routing": "CacheAware", **endpoint}}
    helpers = {Helper.ROUTER: router} if router else {}
    return replace(snapshot, resource=replace(snapshot.resource, raw_spec=spec), helpers=helpers)


def made(objects, kind, name):
    return next((each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name)), None)


def peers(objects, name):
    return made(objects, "NetworkPolicy", name)["spec"]["ingress"][-1]["from"]


@pytest.mark.parametrize(
    ("router", "selected"), [(None, SERVERS), (HelperState(0), SERVERS), (HelperState(1), ROUTERS)]
)
def test_the_service_selects_routers_only_while_one_is_ready(router, selected):
    objects = plan(routed(router)).objects
    assert made(objects, "Service", "chat")["spec"]["selector"] == selected
    assert made(objects, "Service", "chat-servers")["spec"]["selector"] == SERVERS


def test_the_router_finds_what_the_service_would_select_and_holds_no_key():
    objects = plan(routed(apiKeyFrom={"name": "the-secret"})).objects
    deployment = made(objects, "Deployment", "chat-router")
    _, router = deployment["spec"]["template"]["spec"]["containers"]
    assert router["command"][-3:] == ["--selector", *map("=".join, SERVERS.items())]
    assert "the-secret" not in json.dumps(deployment)
    assert "--enable-scale-out" in objects[0]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert made(objects, "PodDisruptionBudget", "chat-router")["spec"]["selector"]["matchLabels"] == ROUTERS


def test_taking_routing_back_is_not_the_change_that_was_withdrawn():
    assert attempt(routed()) != attempt(routed(routing="Service"))


def test_routers_let_in_the_callers_of_the_model_and_no_others():
    objects = plan(routed(networkPolicy={"allowFrom": [WEB]})).objects
    assert made(objects, "NetworkPolicy", "chat-router")["spec"]["podSelector"]["matchLabels"] == ROUTERS
    web, operator, routers = peers(objects, "chat")
    assert (web, routers) == (WEB, {"podSelector": {"matchLabels": ROUTERS}})
    assert peers(objects, "chat-router") == [web, operator, routers]


@pytest.mark.parametrize("is_member", [True, False])
def test_a_model_lets_in_the_shared_url_only_as_its_member(is_member):
    snapshot = routed(networkPolicy={"allowFrom": [WEB]}, sharedName="models")
    objects = plan(replace(snapshot, sharing=Sharing("models", is_member, None, HelperState(2)))).objects
    shared = {"podSelector": {"matchLabels": {"plimsoll.dev/shared-name": "models"}}}
    assert [shared in peers(objects, name) for name in ("chat", "chat-router")] == 2 * [is_member]


@pytest.mark.parametrize(
    ("router", "serving_seconds", "reason"),
    [
        (HelperState(1), 0, "Serving"),
        (HelperState(0), 0, "HelperStarting"),
        (HelperState(0, "exceeded quota"), 0, "HelperFailed"),
        (HelperState(0, "timed out", is_late=True), 5, "HelperStarting"),  # the model took that long
        (HelperState(0, "timed out", is_late=True), 100, "HelperFailed"),
        (HelperState(0, "timed out", is_late=True), None, "Serving"),  # asleep, or scaled to zero
    ],
)
def test_a_router_without_pods_is_reported(router, serving_seconds, reason):
    snapshot = routed(router)
    outcome = plan(snapshot)
    outcome = replace(outcome, state=plan(World(h100=1).apply(infd("chat")).settle().snapshot("chat")).state)
    pods = [replace(pod, ready_at=snapshot.now - (serving_seconds or 0)) for pod in snapshot.pods]
    snapshot = replace(snapshot, pods=pods * (serving_seconds is not None))
    assert with_helpers_reported(snapshot, outcome).state.notice.reason == reason


def member(name, allowed=None, model=None):
    spec = {"model": {"id": SMALL, "servedNames": [model or name]}}
    spec |= {} if allowed is None else {"endpoint": {"networkPolicy": {"allowFrom": allowed}}}
    resource = Resource("default", name, spec, uid=name, created=name)
    return Member(resource, [resource.spec])


def shared(*members, taken=()):
    parents = {("Service", "default", each.resource.name): each.resource.key for each in members}
    return share("models", members, parents | dict(taken))


@pytest.mark.parametrize(
    ("oldest", "newcomer", "joins"),
    [
        (None, None, True),
        ([WEB], None, True),
        ([WEB], [JOBS, WEB], True),
        ([WEB, JOBS], [WEB], False),
        ([WEB], [], False),
        (None, [WEB], False),
    ],
)
def test_a_shared_url_brings_no_caller_past_a_policy(oldest, newcomer, joins):
    url = shared(member("b", newcomer), member("a", oldest))
    assert [each.resource.name for each in url.members] == ["a", "b"][: 1 + joins]
    assert list(url.refused) == ["b"] * (not joins)
    objects = url.objects(POLICY)
    assert ("b.default.svc" in json.dumps(objects)) == joins
    assert (
        made(objects, "NetworkPolicy", "models-shared") and peers(objects, "models-shared")[:-1]
    ) == oldest


def test_a_newcomer_cannot_take_a_models_name():
    url = shared(member("a", model="chat"), member("b", model="chat"))
    assert "a already serves the name chat" in url.refused["b"].message


@pytest.mark.parametrize(
    ("parent", "joins"), [(None, False), (("default", "models"), False), (shared_key("default"), True)]
)
def test_somebody_elses_service_is_not_taken_over(parent, joins):
    url = shared(member("a"), taken={("Service", "default", "models"): parent})
    assert (bool(url.objects(POLICY)), list(url.refused)) == (joins, ["a"] * (not joins))
