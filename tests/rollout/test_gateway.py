"""A model's route, its weights, and the plan that counts on them, on the model of Kubernetes."""

from copy import deepcopy

import pytest
import yaml

from plimsoll.api.kinds import GATEWAY_KINDS, HTTP_ROUTE, INFERENCE_DEPLOYMENT, INFERENCE_POOL, POD
from plimsoll.workload.endpoint.helpers import helper_of
from plimsoll.workload.names import backend_name, picker_service_name
from tests.command import plimsoll
from tests.manifests import POOL_LABEL, infd, pool
from tests.placement_oracle import serves
from tests.rollout.test_sleep import SleepyWorld
from tests.rollout.world import POLICY, World, plan

GATEWAY = {"gateway": {"name": "llm"}}
KEY = {"apiKeyFrom": {"name": "key"}}
LOAD = {"traffic": {"requestsPerSecond": 70}, "slo": {"tpot": "40ms"}}


class Routed(World):
    """With a Gateway that says `verdicts` of each route, and a check of every write of one."""

    def __init__(self, *arguments, **nodes):
        self.verdicts = {"Accepted": "True", "ResolvedRefs": "True"}
        self.services, self.capacities = {}, []
        super().__init__(*arguments, **nodes)

    def restart(self):
        super().restart()
        for kind in GATEWAY_KINDS:
            self.cache.mirrors[kind].is_installed = True

    def _apply(self, name, outcome):
        super()._apply(name, outcome)
        made = {each["kind"]: deepcopy(each) for each in outcome.objects}
        self.services = {x["metadata"]["name"]: x for x in outcome.objects if x["kind"] == "Service"}
        for kind in GATEWAY_KINDS:
            live, desired = self.kubernetes.get(kind, name), made.get(kind.name)
            if desired and (not live or live["spec"] != desired["spec"]):
                self.kubernetes.put(kind, desired)
            elif live and not desired and outcome.kept is not None:
                self.kubernetes.delete(kind, name)
        if route := self.kubernetes.get(HTTP_ROUTE, name):
            self.answer(HTTP_ROUTE, name, self.verdicts)
            refs = route["spec"]["rules"][0]["backendRefs"]
            assert len(refs) == 1 or all(self.behind(each["name"]) for each in refs)

    def answer(self, kind, name, verdicts):
        conditions = [{"type": k, "status": v, "reason": "Why", "message": "so"} for k, v in verdicts.items()]
        status = {"parents": [{"parentRef": {"name": "llm"}, "conditions": conditions}]}
        if (live := self.kubernetes.get(kind, name)).get("status") != status:
            self.kubernetes.put(kind, live | {"status": status})
        return self

    def behind(self, service):
        selector = self.services[service]["spec"]["selector"].items()
        return [
            x for x in self.kubernetes.all(POD) if serves(x) and selector <= x["metadata"]["labels"].items()
        ]

    def rules_by_path(self, name="chat"):
        rules = self.kubernetes.get(HTTP_ROUTE, name)["spec"]["rules"]
        return {match["path"]["value"]: rule for rule in rules for match in rule["matches"]}

    def backends(self, path="/v1/chat/completions"):
        return self.rules_by_path()[f"/default/chat{path}"]["backendRefs"]

    def shares(self):
        """Of the requests, for one pod of each pool."""
        total, found = sum(each["weight"] for each in self.backends()), {}
        for ref in self.backends():
            for pod in (pods := self.behind(ref["name"])):
                found[pod["spec"]["nodeSelector"][POOL_LABEL]] = ref["weight"] / total / len(pods)
        return found

    def counts(self):
        return {x["pool"]: x["replicas"] for x in self.resource("chat")["status"]["plan"]["groups"]}

    def condition(self, kind="GatewayReady"):
        return next((x for x in self.resource("chat")["status"]["conditions"] if x["type"] == kind), {})

    def needed(self):
        records = (each.record for each in self.snapshot("chat").workloads)
        return {each.pool.name: each.needed_replicas for each in records}


class SleepyRouted(SleepyWorld, Routed):
    def front(self):
        return helper_of(self.services["chat"]["spec"]["selector"]) if self.services else None


def unequal(kind=Routed):
    """Eight weak GPUs that are paid for, and strong ones by the hour."""
    world = kind()
    world.set_pool("ours", gpu="A100-80GB", pricePerGPUHour=2, reservedNodes=1)
    world.set_pool("cloud", gpu="h200", pricePerGPUHour=4)
    world.kubernetes.add_node("ours")
    for _ in range(2):
        world.kubernetes.add_node("cloud")
    return world


def chat(endpoint=GATEWAY, name="chat", **spec):
    return infd(name, tp=1, endpoint=endpoint, **spec)


def test_only_inference_paths_are_routed_each_under_its_own_name_and_with_no_timeout():
    world = Routed(h100=1).apply(chat()).apply(chat(name="chat-v1")).settle()
    rules, other = world.rules_by_path(), world.rules_by_path("chat-v1")
    assert not rules.keys() & other.keys()
    assert all(path.startswith("/default/chat/") for path in rules)
    assert {match["path"]["type"] for rule in rules.values() for match in rule["matches"]} == {"Exact"}
    reached = {rule["filters"][0]["urlRewrite"]["path"]["replaceFullPath"] for rule in rules.values()}
    assert {"/v1/chat/completions", "/v1/embeddings", "/v1/models"} <= reached
    assert not [path for path in reached if "lora" in path or path in ("/metrics", "/invocations", "/sleep")]
    assert {rule["timeouts"]["request"] for rule in rules.values()} == {"0s"}
    assert [(each["name"], each["port"]) for each in world.backends()] == [("chat", 8000)]
    assert "/default/chat/v1" in world.condition()["message"]


def test_unequal_groups_count_in_full_only_while_the_route_is_in_force():
    world = unequal().apply(chat(**LOAD)).settle()
    in_full, needed = world.counts(), world.needed()
    assert needed["ours"] > 2 * needed["cloud"]

    world.verdicts["Accepted"] = "False"
    assert world.survey().settle(POLICY.blip_seconds - 1).counts() == in_full
    by_the_weakest = world.settle(2).counts()
    assert (world.condition()["reason"], world.state("chat")[0]) == ("RouteNotAccepted", "Serving")
    assert sum(by_the_weakest.values()) >= max(world.needed().values())

    world.verdicts["Accepted"] = "True"
    assert world.survey().settle(POLICY.node_wait_seconds).counts() == in_full
    assert in_full["ours"] == 8
    assert in_full["cloud"] < by_the_weakest["cloud"]
    capacity = sum(count / needed[pool] for pool, count in in_full.items())
    assert capacity - 1 / needed["cloud"] < 1 <= capacity
    assert world.shares() == {pool: pytest.approx(1 / capacity / needed[pool], rel=0.01) for pool in needed}
    status = world.resource("chat")["status"]
    assert status["plan"]["predicted"]["holds"]
    assert not status["plan"]["missingReplicas"]
    assert [each for each in status["plan"]["warnings"] if "API key" not in each] == []
    writes = world.writes
    world.restart()
    assert (world.survey().settle(3600).writes, world.state("chat")[0]) == (writes, "Serving")

    world.verdicts["ResolvedRefs"] = "False"
    assert world.survey().settle(POLICY.blip_seconds).counts() == by_the_weakest
    assert world.rules.broken == []


def test_a_route_that_no_gateway_answers_is_not_counted_on_once_a_replica_serves():
    world = unequal()
    world.verdicts = {}
    counts = world.apply(chat(**LOAD)).settle().counts()
    assert world.condition()["reason"] == "RoutePending"
    assert sum(counts.values()) >= max(world.needed().values())


def test_a_gateway_that_misses_a_new_service_at_first_costs_no_cheap_pool():
    world = unequal()
    world.verdicts["ResolvedRefs"], world.kubernetes.is_loading = "False", lambda pod: True
    assert world.apply(chat(**LOAD)).settle().counts() == {"ours": 8, "cloud": 2}


def test_weights_follow_ready_replicas_through_a_rollout_and_a_scale_down():
    world = unequal().apply(chat(**LOAD)).settle()
    counts, ratio = world.counts(), world.shares()["cloud"] / world.shares()["ours"]
    world.kubernetes.is_loading = lambda pod: True
    weak = next(x for x in world.pods("chat") if x["spec"]["nodeSelector"][POOL_LABEL] == "ours")
    world.kubernetes.delete(POD, weak["metadata"]["name"])
    shares = world.settle().shares()
    assert 7 * shares["ours"] + counts["cloud"] * shares["cloud"] == pytest.approx(1)
    assert shares["cloud"] / shares["ours"] == pytest.approx(ratio, rel=0.02)

    world.kubernetes.is_loading = lambda pod: False
    edited = chat(**LOAD, engine={"env": [{"name": "SETTING", "value": "2"}]})
    assert world.settle().apply(edited).settle().counts() == counts
    edited["spec"]["traffic"] = {"requestsPerSecond": 2}
    assert list(world.apply(edited).settle().counts()) == ["ours"]
    assert ([each["name"] for each in world.backends()], list(world.services)) == (["chat"], ["chat"])
    assert world.rules.broken == []


@pytest.mark.parametrize("most", [None, 13])
def test_headroom_mode_holds_a_weighted_count_and_follows_the_load(most):
    scaling = {"mode": "Headroom"} | ({"maxReplicas": most} if most else {})
    world = unequal().apply(chat(**LOAD, scaling=scaling)).settle()
    world.observed["chat"] = 17  # of the weakest shape
    counts, needed = world.survey().settle().counts(), world.needed()
    worth = sum(count * needed["ours"] / needed[pool] for pool, count in counts.items())
    assert sum(counts.values()) < 17 <= worth
    del world.observed["chat"]
    for _ in range(3):
        assert world.survey().settle().counts() == counts


def test_a_strong_replica_stays_until_enough_weak_ones_serve():
    world = unequal().apply(chat(**LOAD)).settle()
    world.kubernetes.add_node("ours")
    world.set_pool("ours", gpu="A100-80GB", pricePerGPUHour=2, reservedNodes=2)
    needed, least = world.settle().needed(), []
    world.now += POLICY.node_wait_seconds
    world.survey()
    while world.step():
        pools = [x["spec"]["nodeSelector"][POOL_LABEL] for x in world.pods("chat") if serves(x)]
        least.append(sum(1 / needed[pool] for pool in pools))
    assert list(world.counts()) == ["ours"]
    assert min(least) >= 1


def test_the_route_of_a_sleeping_model_leads_to_its_wakers_and_is_weighted_again_after():
    world = unequal(SleepyRouted).apply(chat(**LOAD, scaling={"minReplicas": 0})).after()
    awake = world.counts()
    assert len(world.backends()) == 2
    assert (world.idle().stands()[0], [each["name"] for each in world.backends()]) == ("Asleep", ["chat"])
    assert (world.call().stands()[0], world.counts(), len(world.backends())) == ("Awake", awake, 2)


def test_a_canary_in_a_weighted_plan_gets_the_share_of_a_replica_like_it():
    rollout = {"canary": {"promotion": "Manual"}}
    world = unequal().apply(chat(**LOAD, rollout=rollout)).settle()
    world.kubernetes.add_node("ours")
    world.apply(chat(**LOAD, rollout=rollout, engine={"env": [{"name": "SETTING", "value": "2"}]})).settle()
    assert (world.state("chat")[0], len(world.backends())) == ("Canary", 3)
    for ref in world.backends():
        pods = world.behind(ref["name"])
        share = world.shares()[pods[0]["spec"]["nodeSelector"][POOL_LABEL]]
        assert ref["weight"] / 1000 / len(pods) == pytest.approx(share, rel=0.02)


def test_a_model_with_no_key_is_said_and_one_that_is_getting_a_key_is_not_opened_before():
    world = Routed(h100=1).apply(chat({})).settle()
    world.kubernetes.is_loading = lambda pod: True
    world.apply(chat(GATEWAY | KEY)).settle()
    assert (world.condition()["reason"], world.kubernetes.all(HTTP_ROUTE)) == ("AwaitingKey", [])
    world.kubernetes.is_loading = lambda pod: False
    assert (world.settle().condition()["reason"], world.condition("EndpointOpen")) == ("Routed", {})
    assert "/default/chat/pooling" in world.rules_by_path()
    assert world.apply(chat()).settle().condition("EndpointOpen")["reason"] == "NoAPIKey"


def test_paths_that_vllms_own_key_leaves_open_are_not_routed():
    world = Routed(h100=1).apply(chat(engine={"args": ["--api-key=secret"]})).settle()
    rewrites = (rule["filters"][0]["urlRewrite"] for rule in world.rules_by_path().values())
    assert all(each["path"]["replaceFullPath"].startswith("/v1/") for each in rewrites)
    assert world.condition("EndpointOpen") == {}


def test_a_slip_in_the_spec_keeps_the_route():
    world = Routed(h100=1).apply(chat()).settle()
    route = world.kubernetes.get(HTTP_ROUTE, "chat")
    for slip in (chat(headroomPercent=500), chat(pools=["none"])):
        world.kubernetes.put(INFERENCE_DEPLOYMENT, slip)
        assert world.settle().state("chat")[0] != "Serving"
        assert world.kubernetes.get(HTTP_ROUTE, "chat") == route


def test_somebody_elses_route_is_left_alone_and_the_model_runs():
    world = Routed(h100=1)
    world.cache.mirrors[HTTP_ROUTE].observe(
        {"metadata": {"name": "chat", "namespace": "default", "uid": "theirs", "resourceVersion": "1"}}
    )
    world.apply(chat()).settle()
    assert (world.condition()["reason"], world.state("chat")[0]) == ("NameClash", "Serving")
    assert world.kubernetes.all(HTTP_ROUTE) == []


def test_the_network_policy_lets_in_the_gateways_pods_and_no_other_of_its_namespace():
    endpoint = {"gateway": {"name": "llm", "namespace": "edge"}, "networkPolicy": {}}
    world = Routed(h100=1).apply(chat(endpoint)).settle()
    assert {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "edge"}},
        "podSelector": {"matchLabels": {"gateway.networking.k8s.io/gateway-name": "llm"}},
    } in world.objects["chat", "NetworkPolicy"]["spec"]["ingress"][1]["from"]


def test_a_missing_inference_pool_crd_costs_only_the_picker():
    world = Routed(h100=1).apply(chat(GATEWAY | {"routing": "CacheAware"}))
    world.cache.mirrors[INFERENCE_POOL].is_installed = False
    outcome = plan(world.snapshot("chat"))
    assert "inferencepools.inference.networking.k8s.io" in outcome.gateway[1].message
    (route,) = (each for each in outcome.objects if each["kind"] == "HTTPRoute")
    assert {ref["kind"] for rule in route["spec"]["rules"] for ref in rule["backendRefs"]} == {"Service"}
    assert not [each for each in outcome.objects if each["metadata"]["name"] == "chat-picker"]


def test_files_are_planned_and_rendered_with_the_weights_that_the_operator_arrives_at(tmp_path):
    ours = pool("ours", "A100-80GB", pricePerGPUHour=2, reservedNodes=1, maxNodes=1)
    cloud = pool("cloud", "h200", pricePerGPUHour=4, reservedNodes=0, maxNodes=8, gpusPerNode=1)
    (path := tmp_path / "chat.yaml").write_text(yaml.safe_dump_all([ours, cloud, chat(**LOAD)]))
    (route,) = (x for x in yaml.safe_load_all(plimsoll("render", "-f", path).out) if x["kind"] == "HTTPRoute")
    assert route["spec"]["rules"][0]["backendRefs"] == unequal().apply(chat(**LOAD)).settle().backends()


def test_long_names_that_begin_alike_get_services_of_their_own():
    names = ["a" * 62 + "b", "a" * 62 + "c", "a" * 200]
    made = {each for name in names for each in (backend_name(name, "abc123"), picker_service_name(name))}
    assert len(made) == 6
    assert max(map(len, made)) <= 63
