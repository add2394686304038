"""Which edits of model.adapters replace pods, what the pods are told, and what is refused."""

import json

import pytest
import yaml

from plimsoll.api.kinds import CONFIG_MAP, VOLUME_CLAIM
from plimsoll.api.names import REPLAN_ANNOTATION
from plimsoll.api.resource import Resource
from plimsoll.rollout.endpoint.sharing import share
from plimsoll.vllm.flags import read_flags
from plimsoll.workload.endpoint.shared_url import Member, name_holders
from tests.command import plimsoll
from tests.manifests import SMALL, infd
from tests.planning.scenes import DEEPSEEK
from tests.rollout.kubernetes_model import BROKEN
from tests.rollout.test_overflow import SETTING, fleet, groups, price
from tests.rollout.test_sleep import ASLEEP, SleepyWorld
from tests.rollout.world import POLICY, World, plan

HOUR = 3600


def stored(name, **fields):
    return {"name": name, "source": {"uri": f"s3://tuned/{name}"}, **fields}


def on_claim(name, claim="tuned"):
    return {"name": name, "source": {"volume": {"persistentVolumeClaim": {"claimName": claim}}, "path": name}}


def chat(*adapters, model=None, replicas=2, **spec):
    listed = [stored(each) if isinstance(each, str) else each for each in adapters]
    return infd("chat", {"id": SMALL, "adapters": listed, **(model or {})}, tp=1, replicas=replicas, **spec)


def engine(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def rooms(world):
    """The slots and rank of each workload's pods."""
    flags = [read_flags(engine(each)["args"]) for each in world.workloads("chat")]
    return [
        (int(each["max-loras"]), int(each["max-lora-rank"])) if "enable-lora" in each else None
        for each in flags
    ]


def told(world):
    """The names in the list that each workload's pods follow."""
    lists = []
    for workload in world.workloads("chat"):
        settings = next(
            each["value"] for each in engine(workload)["env"] if each["name"] == "PLIMSOLL_ADAPTERS"
        )
        text = world.objects["chat", "ConfigMap"]["data"][json.loads(settings)["list"].rpartition("/")[2]]
        lists.append([each["name"] for each in json.loads(text)])
    return lists


def status(world):
    return world.resource("chat")["status"]


def put(world, kind, name, **metadata):
    metadata |= {"name": name, "namespace": "default", "uid": name, "resourceVersion": str(1 + len(metadata))}
    world.cache.mirrors[kind].observe({"metadata": metadata, "spec": {"accessModes": ["ReadOnlyMany"]}})
    world.reconcile(("default", "chat"))
    return world.settle()


def test_adapters_come_and_go_with_no_restart_even_the_last():
    world = World(h100=1).apply(chat("sql")).settle()
    pods = world.serving("chat")
    for names in (["sql", "a", "b", "c"], ["b"], [], ["sql"], []):
        world.apply(chat(*names)).settle().restart()
        assert (world.settle().serving("chat"), told(world), rooms(world)) == (pods, [names], [(4, 64)])
    assert [each["reason"] for each in status(world)["advice"]] == ["SpareAdapterRoom"]
    replanned = chat()
    replanned["metadata"]["annotations"] = {REPLAN_ANNOTATION: "1"}
    assert (rooms(world.apply(replanned).settle()), world.faults()) == ([None], [])


def test_room_grows_by_a_safe_rollout_and_goes_when_the_pods_do_anyway():
    world = World(h100=1).apply(chat()).settle()
    assert ("chat", "ConfigMap") not in world.objects
    small = [stored(name, rank=8) for name in "abcde"]
    for adapters, room, is_replaced in (
        (small[:1], (4, 8), True),
        (small, (8, 8), True),
        ([stored("a", rank=20)], (8, 32), True),
        (small[:2], (8, 32), False),
    ):
        before = world.serving("chat")
        world.apply(chat(*adapters)).settle()
        assert (rooms(world), before.isdisjoint(world.serving("chat"))) == ([room], is_replaced)
    world.apply(chat(*small[:2], engine={"args": ["--seed", "1"]})).settle()
    assert (rooms(world), world.faults(), world.outages) == ([(4, 8)], [], [])


def test_they_are_sized_as_the_flags_are_and_given_host_memory_and_disk():
    flags = ["--enable-lora", "--max-loras", "4", "--max-lora-rank", "64"]
    worlds = [
        World(h100=1).apply(each).settle() for each in (chat(), chat("sql"), chat(engine={"args": flags}))
    ]
    plain, ours, by_hand = (status(each)["plan"] for each in worlds)
    assert (ours["memory"], ours["predicted"]) == (by_hand["memory"], by_hand["predicted"])
    assert ours["memory"]["weightsGiB"] > plain["memory"]["weightsGiB"] + 1
    assert ours["predicted"]["tpotMs"] > plain["predicted"]["tpotMs"]
    requests = [engine(each.workloads("chat")[0])["resources"]["requests"] for each in worlds[:2]]
    assert [(each["memory"], each["ephemeral-storage"]) for each in requests] == [
        ("12Gi", "26Gi"),
        ("14Gi", "29Gi"),
    ]


def test_a_users_own_limits_hold_and_restart_nothing():
    limits = {"args": ["--max-loras=2", "--max-lora-rank=16"]}
    world = World(h100=1).apply(chat("a", engine=limits)).settle()
    pods = world.serving("chat")
    world.apply(chat(*"abcde", engine=limits)).settle()
    assert (world.serving("chat"), rooms(world)) == (pods, [(2, 16)])
    assert any("5 adapters share 2 slots" in each for each in status(world)["plan"]["warnings"])


def test_the_list_goes_on_while_another_change_is_withdrawn():
    world = World(h100=1).apply(chat("sql")).settle()
    pods, bad = world.serving("chat"), {"env": [BROKEN]}
    world.apply(chat("sql", engine=bad)).settle(2 * HOUR)
    writes = world.writes
    world.apply(chat("sql", "new", engine=bad)).settle()
    assert (world.serving("chat"), told(world), world.writes) == (pods, [["sql", "new"]], writes)


def test_the_old_model_keeps_its_adapters_until_the_new_one_has_replaced_it():
    world = World(h100=1).apply(chat("old")).settle()
    world.apply(chat("new", model={"id": "Qwen/Qwen2.5-7B-Instruct"}, engine={"env": [BROKEN]})).settle()
    assert sorted(told(world)) == [["new"], ["old"]]
    assert told(world.settle(2 * HOUR)) == [["old"]]


def test_every_pool_follows_the_one_list():
    world = fleet(a=(1, price(2)), b=(1, price(3))).apply(chat("sql")).settle()
    assert groups(world.apply(chat("sql", replicas=12)).settle()) == {"a": 8, "b": 4}
    pods = world.serving("chat")
    for names in (["sql", "more"], []):
        world.apply(chat(*names, replicas=12)).settle()
        assert (world.serving("chat"), told(world)) == (pods, [names, names])


def test_a_claim_is_mounted_only_while_it_exists():
    def claims():
        (workload,) = world.workloads("chat")
        volumes = workload["spec"]["template"]["spec"]["volumes"]
        return [each["persistentVolumeClaim"] for each in volumes if "persistentVolumeClaim" in each]

    world = World(h100=1).apply(chat(on_claim("sql"))).settle()
    assert (len(world.serving("chat")), claims()) == (2, [])
    assert any("claim tuned is missing" in each for each in status(world)["plan"]["warnings"])
    pods = put(world, VOLUME_CLAIM, "tuned").serving("chat")
    assert claims() == [{"claimName": "tuned", "readOnly": True}]
    for adapters in ([on_claim("sql"), on_claim("more")], ["other"]):
        assert world.apply(chat(*adapters)).settle().serving("chat") == pods
    put(world, VOLUME_CLAIM, "tuned", deletionTimestamp="2001-01-01T00:00:00Z")
    assert (claims(), world.outages) == ([], [])


def test_the_models_own_volume_needs_no_new_pods():
    source = {"source": on_claim("base")["source"]}
    world = put(World(h100=1).apply(chat("a", model=source)), VOLUME_CLAIM, "tuned")
    pods = world.serving("chat")
    assert world.apply(chat(on_claim("sql"), model=source)).settle().serving("chat") == pods
    assert '"mount": "/models"' in "".join(world.objects["chat", "ConfigMap"]["data"].values())


def test_no_template_opens_vllms_own_loading():
    opening = {"name": "VLLM_ALLOW_RUNTIME_LORA_UPDATING", "value": "1"}
    template = {"spec": {"containers": [{"name": "vllm", "env": [opening]}]}}
    (workload,) = World(h100=1).apply(chat("sql", podTemplate=template)).settle().workloads("chat")
    assert [each["value"] for each in engine(workload)["env"] if each["name"] == opening["name"]] == ["0"]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (chat("a", "a"), "another adapter is named a"),
        (chat(stored("a") | {"name": SMALL}), "the model or another adapter"),
        (chat({"name": "a"}), "set either id or source"),
        (chat(on_claim("../a") | {"name": "a"}), "points outside the volume"),
        (chat({"name": "a", "source": {"volume": {"hostPath": {"path": "/"}}}}), "administrator's approval"),
        (chat(stored("a", rank=32), engine={"args": ["--max-lora-rank=16"]}), "above --max-lora-rank 16"),
        (chat("a", engine={"args": ["--lora-modules", "b=/b"]}), "list those in model.adapters"),
        (chat("a", engine={"args": ["--worker-extension-cls=a.B"]}), "vLLM accepts only one"),
        (chat("a", engine={"args": ["--api-server-count=2"]}), "adapters of its own"),
        (chat("sql", engine={"image": "vllm/vllm-openai:v0.9.0"}), "loading adapters needs vLLM"),
        (chat("a", engine={"env": [{"name": "VLLM_USE_RUST_FRONTEND", "value": "1"}]}), "Rust front end"),
        (
            chat("a", engine={"env": [{"name": "VLLM_ALLOW_RUNTIME_LORA_UPDATING", "value": "1"}]}),
            "let callers",
        ),
    ],
)
def test_what_is_refused_leaves_the_pods_alone(manifest, words):
    world = World(h100=1).apply(chat("sql")).settle()
    pods = world.serving("chat")
    assert words in plan(world.apply(manifest).settle().snapshot("chat")).state.notice.message
    assert (world.serving("chat"), told(world)) == (pods, [["sql"]])


def test_somebody_elses_config_map_is_not_taken_over():
    world = put(World(h100=1).apply(chat()), CONFIG_MAP, "chat-adapter-list")
    assert world.apply(chat("sql")).settle().state("chat")[0] == "NameClash"
    assert (("chat", "ConfigMap") in world.objects, rooms(world)) == (False, [None])


def test_a_sleeping_model_lists_them_and_wakes_with_todays():
    def sleeper(*names):
        manifest = chat(*names, scaling={"minReplicas": 0})
        del manifest["spec"]["replicas"]
        return manifest

    world = SleepyWorld(h100=1).apply(sleeper("sql")).after().idle()
    world.apply(sleeper("sql", "new")).after()
    assert (world.stands(), list(world.briefing.models)) == (ASLEEP, [SMALL, "sql", "new"])
    assert (len(world.call().serving("chat")), told(world)) == (1, [["sql", "new"]])


def test_a_canary_is_neither_begun_nor_disturbed_by_the_list():
    rollout = {"canary": {"promotion": "Manual"}}
    world = World(h100=1).apply(chat("sql", rollout=rollout)).settle()
    assert told(world.apply(chat("new", rollout=rollout)).settle()) == [["new"]]
    pods = world.apply(chat("new", rollout=rollout, engine=SETTING)).settle().serving("chat")
    world.apply(chat("more", rollout=rollout, engine=SETTING)).settle()
    assert (world.serving("chat"), told(world)) == (pods, [["more"]] * 2)


def test_a_shared_url_routes_them_and_a_taken_name_costs_only_the_adapter():
    def member(name, *adapters):
        resource = Resource("default", name, chat(*adapters, model={"servedNames": [name]})["spec"])
        return Member(resource, [resource.spec])

    parents = {("Service", "default", name): ("default", name) for name in "ab"}
    url = share("models", [member("a", "sql"), member("b", "sql", "legal")], parents)
    assert name_holders(url.members) == {"a": 0, "b": 1, "sql": 0, "legal": 1}
    assert {name: each.message[:29] for name, each in url.refused.items()} == {
        "b": "a already serves the name sql"
    }
    assert "~^legal$" in json.dumps(url.objects(POLICY))


def planned(tmp_path, manifest, *more):
    (path := tmp_path / "head.yaml").write_text(yaml.safe_dump(manifest))
    return " ".join("".join(plimsoll("plan", "-f", path, *more)[1:]).split())


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ([], ["sql"], "the pods get room for 4 adapters of rank 64"),
        (["sql"], ["new"], "loads new and unloads sql; no pod is touched"),
        (["sql"], [on_claim("sql")], "the pods mount other volumes for adapters"),
    ],
)
def test_plan_says_beforehand_whether_pods_are_replaced(tmp_path, before, after, words):
    (base := tmp_path / "base.yaml").write_text(yaml.safe_dump(chat(*before)))
    assert words in planned(tmp_path, chat(*after), "--base", base)


def test_a_replica_across_nodes_is_refused_with_the_cause(tmp_path):
    manifest = infd("r1", {"id": DEEPSEEK, "adapters": [stored("a", rank=8)]}, placement={"gpus": ["h100"]})
    assert "It would fit across nodes, but model.adapters are" in planned(tmp_path, manifest)
