"""Plans that mend themselves. The engines are simulated, and are the estimate on another clock."""

from dataclasses import replace

import pytest

from plimsoll.api.names import REPLAN_ANNOTATION
from plimsoll.headroom.readings import GPUReading
from tests.manifests import infd
from tests.rollout.live_world import LiveWorld
from tests.rollout.world import POLICY

SLO = {"ttft": "500ms", "tpot": "25ms"}
SLOW, FAST = 1 / 0.7, 1 / 1.3  # 30% fewer and more tokens a second


def chat(name="chat", rate=120, **spec):
    return infd(name, **{"tp": 1, "traffic": {"requestsPerSecond": rate}, "slo": SLO} | spec)


def live(factor=1.0, manifest=None):
    world = LiveWorld(h100=6)
    world.time_factor = lambda _: factor
    return world.apply(manifest or chat()).settle()


def replicas(world, name="chat"):
    return world.status(name)["plan"]["replicas"]


def slo(world):
    return tuple(world.condition("SLOMet")[key] for key in ("status", "reason"))


def test_a_slow_engine_gets_replicas_once_and_keeps_them_across_a_restart():
    world = live(SLOW)
    planned, first = replicas(world), world.serving("chat")
    assert slo(world.run(5)) == ("False", "SlowerEngine")
    assert "against a target of" in world.condition("SLOMet")["message"]
    assert (world.condition("Ready")["status"], replicas(world)) == ("True", planned)

    assert slo(world.run(13)) == ("True", "Met")
    assert world.status()["learntSpeeds"][0]["timeFactor"] == pytest.approx(SLOW, rel=0.05)
    assert world.status()["plan"]["confidence"]["basis"] == "measured"
    grown = world.serving("chat")
    assert first < grown

    before, writes = world.status(), world.writes
    world.restart()
    assert world.run(20).status()["conditions"] == before["conditions"]
    assert (world.serving("chat"), world.writes) == (grown, writes)
    assert [reason for _, reason in world.events] == ["Planned", "SlowerThanPlanned"]


def test_a_fast_engine_loses_no_replica_until_the_advice_is_taken():
    world = live(FAST)
    first, cost = world.serving("chat"), world.status()["plan"]["cost"]["perHour"]
    advice = world.run(10).advice()["FasterThanPlanned"]
    assert world.serving("chat") == first

    manifest = chat()
    manifest["metadata"]["annotations"] = {REPLAN_ANNOTATION: "1"}
    world.apply(manifest).run(15)
    assert world.serving("chat") < first
    assert f"so {replicas(world)} replicas would be enough" in advice["message"]
    assert advice["savingPerMonth"] == pytest.approx((cost - world.status()["plan"]["cost"]["perHour"]) * 730)
    assert (slo(world), world.advice()) == (("True", "Met"), {})


def test_clients_that_wait_for_their_answers_teach_too():
    world = live(SLOW, chat(traffic={"concurrency": 400}))
    planned = replicas(world)
    assert slo(world.run(18)) == ("True", "Met")
    assert replicas(world) > planned


def test_a_reranker_is_timed_by_its_whole_requests():
    traffic = {"requestsPerSecond": 500, "requests": [{"inputTokens": 400}]}
    model = "BAAI/bge-reranker-v2-m3"
    world = live(SLOW, infd("chat", model, tp=1, traffic=traffic, slo={"latency": "200ms"})).run(9)
    assert world.status()["learntSpeeds"][0]["timeFactor"] == pytest.approx(SLOW, rel=0.07)


def test_a_neighbour_of_the_same_model_and_shape_starts_with_what_was_learnt():
    world = live(SLOW)
    planned = replicas(world)
    world.run(9).apply(chat("same")).apply(chat("eager", engine={"args": ["--enforce-eager"]})).settle()
    assert replicas(world, "same") == replicas(world) > planned
    assert world.status("eager")["plan"]["confidence"]["basis"] == "estimated"

    stranger = replace(world.cache.resources["default", "same"], namespace="other")
    assert not world.cache.snapshot(stranger, POLICY, world.now).speeds


def _learnt(world):
    return [each["timeFactor"] for each in world.status().get("learntSpeeds", ())]


def test_one_slow_gpu_teaches_nothing():
    world = live(manifest=chat(rate=35))
    planned = replicas(world)
    world.time_factor = lambda pod: 1.6 if pod == 0 else 1.0
    assert _learnt(world.run(12)) == [pytest.approx(1, abs=0.04)]
    assert replicas(world) == planned


def test_nor_does_a_lone_replica_whose_gpu_is_throttled():
    world = live(1.6, chat(rate=10))
    (pod,) = world.pods("chat")
    hot = GPUReading(
        "GPU-0", namespace="default", pod=pod["metadata"]["name"], dram_active=0.5, clock_events=0x40
    )
    world.gpus = {pod["spec"]["nodeName"]: (hot,)}
    assert _learnt(world.run(10)) == []
    world.gpus = {}
    assert _learnt(world.run(14)) == [pytest.approx(1.6, rel=0.05)]


def test_a_cold_start_teaches_nothing():
    world = live(2.0, chat(rate=60)).run(4)
    world.time_factor = lambda _: 1.0
    assert _learnt(world.run(8)) == [pytest.approx(1, abs=0.04)]
    assert "SlowerThanPlanned" not in [reason for _, reason in world.events]


@pytest.mark.parametrize("load_factor", [0, 0.02, 4])
def test_an_idle_hour_or_a_storm_of_retries_teaches_nothing(load_factor):
    world = live(1.5, chat(rate=40))
    planned, world.load_factor = replicas(world), load_factor
    assert (_learnt(world.run(15)), replicas(world)) == ([], planned)


@pytest.mark.parametrize(
    ("change", "cause"), [({"load_factor": 2}, "MoreLoad"), ({"length_factor": 3}, "LongerRequests")]
)
def test_a_miss_names_its_cause_and_leaves_ready_alone(change, cause):
    world = live(manifest=chat(rate=60))
    assert slo(world.run(1)) == ("True", "Met")
    vars(world).update(change)
    assert slo(world.run(1)) == ("True", "Met")
    assert slo(world.run(4)) == ("False", cause)
    assert world.condition("Ready")["status"] == "True"
    labels = {"namespace": "default", "deployment": "chat", "reason": cause}
    assert world.metrics.registry.get_sample_value("plimsoll_slo_met", labels) == 0

    world.restart()
    assert all(slo(world.run(0.5)) == ("False", cause) for _ in range(8))
    vars(world).update(dict.fromkeys(change, 1))
    assert slo(world.run(5)) == ("True", "Met")


def test_without_targets_there_is_no_verdict_and_without_requests_it_is_unknown():
    assert live(manifest=infd("chat")).run(1).condition("SLOMet") is None
    world = live()
    world.load_factor = 0
    assert slo(world.run(1)) == ("Unknown", "NotMeasured")


def test_growth_stops_at_the_bounds_and_says_so(monkeypatch):
    planned = replicas(live())
    world = live(SLOW, chat(scaling={"maxReplicas": planned + 1})).run(9)
    assert (replicas(world), world.condition("ScalingLimited")["reason"]) == (planned + 1, "MaxReplicas")

    monkeypatch.setattr("tests.rollout.world.POLICY", replace(POLICY, max_gpus=planned + 1))
    world = live(SLOW).run(15)
    assert (replicas(world), world.condition("ScalingLimited")["reason"]) == (planned + 1, "GPUCeiling")
    assert world.condition("Ready")["status"] == "True"


def test_an_engine_too_slow_for_any_count_blocks_no_edit():
    tight = chat(rate=5, slo={"tpot": "12ms"})
    world = live(2.0, tight).run(9)
    assert _learnt(world)
    first = world.serving("chat")
    tight["spec"]["engine"] = {"env": [{"name": "SETTING", "value": "2"}]}
    world.apply(tight).run(6 * len(first))
    assert (world.state("chat")[0], world.serving("chat") & first) == ("Serving", set())
