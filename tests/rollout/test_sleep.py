"""Sleep on the model of Kubernetes, and in `plan`. Its wakers are made up; tests/cluster has real ones."""

import json
from dataclasses import replace

import pytest
import yaml

from plimsoll.api.kinds import INFERENCE_DEPLOYMENT
from plimsoll.preview.cost_limit import CostLimit
from plimsoll.preview.plans import Planned, Plans
from plimsoll.rollout.endpoint import sleep
from plimsoll.status.summary import summarize
from plimsoll.waker.protocol import Briefing
from plimsoll.workload.endpoint.helpers import Helper, HelperState, helper_of
from plimsoll.workload.endpoint.waker import WakerPod
from tests.argo import argo_health
from tests.command import plimsoll
from tests.kstatus import kstatus
from tests.manifests import infd
from tests.rollout.kubernetes_model import BROKEN
from tests.rollout.world import POLICY, World, plan

WINDOW = 900


class SleepyWorld(World):
    """All that is said of wakers and idleness is said of "chat"."""

    def __init__(self, **nodes):
        self.idle_since = self.called_at = self.unheard_since = self.briefing = None
        self.image, self.helpers = "operator", set()
        super().__init__(**nodes)

    def signs(self):
        idle_seconds = self.now - (self.idle_since or self.now)
        return sleep.Signs(idle_seconds, self.now, self.called_at, self.unheard_since)

    def front(self):
        service = self.objects.get(("chat", "Service"))
        return service and helper_of(service["spec"]["selector"])

    def snapshot(self, name):
        snapshot = super().snapshot(name)
        if name != "chat":
            return snapshot
        snapshot = replace(
            snapshot,
            policy=replace(snapshot.policy, waker_image=self.image),
            pods=[replace(pod, address="127.0.0.9") for pod in snapshot.pods],
            helpers=dict.fromkeys(self.helpers, HelperState(2)),
            wakers=[WakerPod("waker", "127.0.0.8", True, "")] * (Helper.WAKER in self.helpers),
            front=self.front(),
        )
        return sleep.advanced(snapshot, self.signs())

    def status_of(self, snapshot, outcome):
        outcome = sleep.with_sleep_reported(snapshot, outcome, self.signs())
        if outcome.briefings:
            self.briefing = Briefing.from_json(outcome.briefings["waker"])
        return super().status_of(snapshot, outcome) | sleep.sleep_status(snapshot)

    def _apply(self, name, outcome):
        helpers = [(helper_of(each["metadata"]["labels"]), each) for each in outcome.objects]
        if name == "chat" and outcome.kept is not None:
            self.helpers = {helper for helper, each in helpers if helper and each["kind"] == "Deployment"}
        super()._apply(name, replace(outcome, objects=[each for helper, each in helpers if not helper]))

    def after(self, seconds=0):
        """With a few rounds of scrapes at the end."""
        for step in (seconds, 5, 5, 5):
            self.settle(step).survey().settle()
        return self

    def idle(self):
        self.idle_since = self.now
        return self.after(WINDOW)

    def call(self):
        self.called_at, self.idle_since = self.now, None
        return self.after()

    @property
    def status(self):
        return self.resource("chat")["status"]

    def stands(self):
        """Its phase, the reason of Ready, what the Service selects, and its pods."""
        phase = self.status.get("sleep", {}).get("phase")
        return phase, self.state("chat")[0], self.front(), len(self.pods("chat"))

    def blocked(self):
        return next(
            (each["reason"] for each in self.status["conditions"] if each["type"] == "SleepBlocked"), None
        )


AWAKE, ASLEEP = ("Awake", "Serving", None, 1), ("Asleep", "Asleep", Helper.WAKER, 0)


def chat(scaling=None, **spec):
    return infd("chat", tp=1, scaling={"minReplicas": 0, **(scaling or {})}, **spec)


def asleep(manifest=None, **nodes):
    world = SleepyWorld(**(nodes or {"h100": 1})).apply(manifest or chat()).after()
    assert world.stands() == AWAKE
    assert world.idle().stands() == ASLEEP
    return world


@pytest.mark.parametrize("mode", [{}, {"mode": "Headroom"}])
def test_it_sleeps_in_good_health_through_a_restart_and_wakes_on_a_call(mode):
    world = asleep(chat(mode))
    stored = world.resource("chat")
    assert (kstatus(stored), argo_health(stored)[0]) == ("Current", "Healthy")
    (row,) = summarize([stored]).deployments
    assert (row.cost_per_month, row.sleep.phase) == (0, "Asleep")
    assert 0 < row.cost_per_month_asleep < 2 < 1000 < row.cost_per_month_awake
    writes, world.idle_since, world.unheard_since = world.writes, None, world.now
    world.restart()
    assert (world.after(30).stands(), world.writes) == (ASLEEP, writes)
    world.unheard_since = None
    world.kubernetes.put(INFERENCE_DEPLOYMENT, world.resource("chat") | {"status": {}})
    assert world.after(3600).stands() == ASLEEP
    assert world.call().stands() == AWAKE
    assert world.briefing.servers == ["127.0.0.9"]
    assert world.idle().stands() == ASLEEP


def test_the_replicas_stay_until_a_scrape_after_the_switch_and_a_call_calls_it_off():
    world = SleepyWorld(h100=1).apply(chat()).after(2 * WINDOW)
    assert world.stands() == AWAKE  # nothing proves it idle
    world.idle_since = world.now - 2 * WINDOW
    assert world.survey().settle().survey().settle().stands() == ("FallingAsleep", "Serving", Helper.WAKER, 1)
    pods, world.called_at = world.serving("chat"), world.now
    assert (world.after().stands(), world.serving("chat")) == (AWAKE, pods)


def test_a_schedule_wakes_it_and_keeps_it_awake():
    world = asleep(chat({"schedule": [{"cron": "0 3 * * *", "minReplicas": 1, "duration": "1h"}]}))
    assert world.after(4400).stands() == AWAKE  # the world begins 4,400 s before three
    assert world.after(2000).stands() == AWAKE
    assert world.after(900).stands() == ASLEEP


def test_an_edit_while_asleep_starts_nothing_and_runs_at_the_wake():
    world = asleep().apply(chat(engine={"env": [{"name": "A", "value": "b"}]})).after()
    assert world.stands() == ASLEEP
    (pod,) = world.call().pods("chat")
    assert (world.stands(), len(world.workloads("chat"))) == (AWAKE, 1)
    assert {"name": "A", "value": "b"} in pod["spec"]["containers"][0]["env"]


@pytest.mark.parametrize(
    "edit", [{"slo": {"tpot": "0.01ms"}, "placement": {"pools": ["none"]}}, {"objective": "x"}]
)
def test_a_refused_edit_is_told_at_once_and_the_last_good_spec_still_wakes(edit):
    world, edited = asleep(), chat()
    edited["spec"] |= edit
    assert kstatus(world.apply(edited).after().resource("chat")) == "Failed"
    assert (world.stands()[0], world.pods("chat")) == ("Asleep", [])
    world.kubernetes.is_loading = lambda _: True
    assert (world.call().stands()[0], world.briefing.problem) == ("Waking", None)
    world.kubernetes.is_loading = lambda _: False
    assert (world.after().front(), len(world.serving("chat"))) == (None, 1)


def test_a_wake_with_no_room_says_so_and_is_given_up_with_its_callers():
    world = asleep().apply(infd("other", tp=1, replicas=8)).after()
    assert len(world.serving("other")) == 8  # it gave its GPU back
    assert world.call().stands() == ("Waking", "ReplicasMissing", Helper.WAKER, 0)
    assert "no room" in world.briefing.problem
    assert (world.after(WINDOW).stands(), world.briefing.problem) == (ASLEEP, None)
    world.call().delete("other")
    assert (world.after().stands(), world.briefing.problem) == (AWAKE, None)


def test_it_wakes_in_another_pool_when_its_own_is_full_and_sleeps_from_several():
    world = asleep(h100=1, h200=1)
    own = world.state("chat")[1]
    world.apply(infd("other", tp=1, replicas=8, pools=[own])).after()
    assert world.call().stands() == AWAKE
    assert world.state("chat")[1] != own

    world = SleepyWorld(h100=1, h200=1).apply(chat(traffic={"requestsPerSecond": 250})).after()
    count, cost = len(world.serving("chat")), world.status["plan"]["cost"]
    assert (len(world.status["plan"]["groups"]), cost["awakePerHour"]) == (2, cost["perHour"])
    assert world.idle().stands() == ASLEEP
    assert len(world.call().serving("chat")) == count


def test_pods_that_fail_are_told_to_callers_and_stay_in_sight():
    world = asleep().apply(chat(engine={"env": [BROKEN]}, endpoint={"apiKeyFrom": {"name": "key"}})).after()
    assert world.call().stands() == ("Waking", "Crashing", Helper.WAKER, 1)  # the earlier pods had no key
    assert "Crashing" in world.briefing.problem
    assert world.after(2 * WINDOW).stands()[1] == "Crashing"
    assert world.apply(chat()).call().stands() == AWAKE


def test_a_canary_is_not_promoted_by_falling_asleep():
    rollout = {"canary": {}}
    world = SleepyWorld(h100=1).apply(chat(rollout=rollout)).after()
    world.apply(chat(rollout=rollout, engine={"env": [{"name": "A", "value": "b"}]})).after()
    assert world.idle().stands() == ("Awake", "Canary", None, 2)


def test_the_gpu_ceiling_is_checked_while_it_sleeps_and_spares_what_it_had():
    world = asleep().apply(chat(traffic={"requestsPerSecond": 5000})).after()
    assert world.stands() == ("Asleep", "GPUCeiling", Helper.WAKER, 0)
    assert len(world.call().serving("chat")) == 1

    busy = {"requestsPerSecond": 650}
    world = SleepyWorld(h100=8).apply(chat({"maxReplicas": 64}, traffic=busy)).after()
    had = len(world.apply(chat(traffic=busy)).after().serving("chat"))
    assert world.idle().stands() == ASLEEP
    assert len(world.call().serving("chat")) == had > 32


def test_routers_outlast_their_idle_connections_and_sleep_with_it():
    world = SleepyWorld(h100=1).apply(chat(endpoint={"routing": "CacheAware"})).after()
    assert world.idle().after(45).stands() == ("FallingAsleep", "Serving", Helper.WAKER, 1)
    assert (world.after(45).stands(), world.helpers) == (ASLEEP, {Helper.WAKER})
    assert world.call().stands() == ("Awake", "Serving", Helper.ROUTER, 1)


def test_a_cost_limit_counts_it_awake():
    world = asleep()
    snapshot = replace(world.snapshot("chat"), policy=POLICY)  # as `plan --cluster` has it
    planned = Planned(snapshot.resource, plan(snapshot))
    assert (planned.cost_per_month, CostLimit(1000, Plans([planned], [])).is_exceeded) == (0, True)


def test_without_min_replicas_0_the_wakers_go_once_a_replica_serves():
    world = asleep()
    world.kubernetes.is_loading = lambda _: True
    assert world.apply(infd("chat", tp=1)).after().stands() == ("Waking", "Waking", Helper.WAKER, 1)
    world.kubernetes.is_loading = lambda _: False
    assert (world.after().stands(), world.helpers) == ((None, "Serving", None, 1), set())


def test_a_paused_one_stays_asleep_and_tells_its_callers():
    world = asleep().apply(chat(paused=True)).call()
    assert (world.pods("chat"), "paused" in world.briefing.problem) == ([], True)
    assert world.apply(chat()).call().stands() == AWAKE


def test_it_is_awake_whenever_nothing_could_wake_it():
    world = asleep()
    world.unheard_since = world.now
    assert (world.after(sleep.UNHEARD_SECONDS).idle().stands(), world.blocked()) == (
        AWAKE,
        "WakerUnreachable",
    )
    world.unheard_since, world.image = None, None
    assert (world.idle().stands()[1:], world.blocked()) == (AWAKE[1:], "NoWakerImage")
    world.image = "operator"
    world.apply(chat(engine={"args": ["--api-key", "secret"]})).after()
    assert (world.idle().stands()[1:], world.blocked(), world.helpers) == (AWAKE[1:], "OwnAPIKey", set())


def test_plan_shows_both_costs_and_says_when_it_would_never_sleep(tmp_path):
    file = tmp_path / "models.yaml"
    file.write_text(yaml.safe_dump_all([chat(), infd("fixed", replicas=1, scaling={"minReplicas": 0})]))
    found = json.loads(plimsoll("plan", "-f", file, "-o", "json").out)
    sleeper, fixed = (each["plan"] for each in found["deployments"])
    assert sleeper["cost"]["awakePerHour"] == sleeper["cost"]["perHour"] > 0
    rest = 730 * (fixed["cost"]["perHour"] + sleeper["cost"]["asleepPerHour"])
    assert found["costPerMonthAsleep"] == pytest.approx(rest, abs=0.01)
    assert "never sleeps" in "".join(fixed["warnings"])
    shown = " ".join(plimsoll("plan", "-f", file, "--detail").out.split())
    assert (
        shown.count("asleep (for the waker pods)")
        == shown.count("when every model that can sleep is asleep")
        == 1
    )
