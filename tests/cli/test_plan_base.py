"""`plimsoll plan --base` and `--max-monthly-cost`."""

import os
from random import Random

import pytest
import yaml

from plimsoll.api.kinds import NODE
from plimsoll.errors import PlimsollError
from plimsoll.preview.cost_limit import parse_amount
from tests.cli.planning import planner as planner
from tests.manifests import LARGE, SMALL, infd, pool
from tests.planning.scenes import DEEPSEEK
from tests.rollout.world import POLICY, World

H100_MONTH = 2.10 * 730
CHAT = infd("chat")
QWEN = "Qwen/Qwen3-8B"
SLICED = {"slicesPerNode": {"3g.40gb": 16}}
ONE_NODE = pool("h100", maxNodes=1)


def test_a_comment_changes_nothing(planner):
    result = planner.plan([f"# a note\n{yaml.safe_dump(CHAT)}"], base=[CHAT])
    assert (result.code, result.actions, result.json["costPerMonthChange"]) == (0, {"chat": "Unchanged"}, 0)


@pytest.mark.parametrize(
    "files",
    [
        [ONE_NODE, infd("a", tp=1, replicas=3), infd("b", tp=4), infd("c", tp=1)],
        [pool("h100", maxNodes=2), infd("r1", DEEPSEEK)],
        [pool("h100", maxNodes=1, mig=SLICED | {"strategy": "mixed"}), infd("chat", replicas=16)],
        [pool("h100", maxNodes=1, mig=SLICED | {"strategy": "single"}), infd("chat", replicas=16)],
        [ONE_NODE, infd("chat", tp=8, podTemplate={"spec": {"nodeSelector": {"zone": "a"}}})],
    ],
    ids=["packed", "across nodes", "mixed slices", "single slices", "own selector"],
)
def test_a_base_that_fills_the_nodes_it_adds_stays_as_it_is(planner, files):
    alone, result = planner.plan(files), planner.plan(files, base=files)
    assert (alone.code, result.code, set(result.actions.values())) == (0, 0, {"Unchanged"})
    assert result.json["costPerMonthWithNewNodes"] == alone.json["costPerMonthWithNewNodes"]


def test_a_price_change_moves_nothing(planner):
    head = [pool("h100", pricePerGPUHour=9), pool("h200"), CHAT]
    assert planner.plan(head).json["deployments"][0]["plan"]["pool"] == "h200"
    result = planner.plan(head, base=[pool("h100"), pool("h200"), CHAT])
    assert result.actions == {"chat": "Unchanged"}
    assert result.json["costPerMonthChange"] == pytest.approx(9 * 730 - H100_MONTH)


def test_pods_stay_when_their_pool_is_removed(planner):
    (entry,) = planner.plan([pool("h200"), CHAT], base=[pool("h100"), CHAT]).json["deployments"]
    assert (entry["change"]["action"], entry["advice"][-1]["reason"]) == ("Unchanged", "PoolGone")


FULL, HALF = infd("a", tp=1, replicas=8, pools=["h100"]), infd("a", tp=1, replicas=4, pools=["h100"])
WHOLE_NODE, DOWNTIME = infd("a", tp=8, pools=["h100"]), {"rollout": {"allowDowntime": True}}
NEWCOMER = infd("b", tp=4, pools=["h100"])


@pytest.mark.parametrize(
    ("base", "head", "actions"),
    [
        ([infd("a", tp=1)], [infd("a", tp=1, traffic={"concurrency": 500})], {"a": "Scale"}),
        ([infd("a")], [infd("a", QWEN)], {"a": "Restart"}),
        ([infd("a")], [infd("a", LARGE)], {"a": "Move"}),
        ([FULL], [NEWCOMER], {"a": "Delete", "b": "Create"}),
        ([FULL], [NEWCOMER, FULL], {"a": "Unchanged", "b": "Blocked"}),
        ([FULL], [NEWCOMER, HALF], {"a": "Scale", "b": "Create"}),
        ([WHOLE_NODE], [infd("a", QWEN, tp=8, pools=["h100"])], {"a": "Blocked"}),
        ([WHOLE_NODE], [infd("a", QWEN, tp=8, pools=["h100"], **DOWNTIME)], {"a": "Restart"}),
        ([WHOLE_NODE], [infd("a", tp=4, pools=["h100"], **DOWNTIME)], {"a": "Move"}),
        ([WHOLE_NODE], [infd("a", QWEN, tp=8)], {"a": "Move"}),
        ([infd("a", tp=1)], [infd("a", LARGE, tp=1)], {"a": "Blocked"}),
    ],
    ids=[
        "traffic",
        "model",
        "larger",
        "swap",
        "full",
        "freed",
        "waits",
        "no surge",
        "no room beside",
        "another pool",
        "cannot fit",
    ],
)
def test_it_foretells_what_the_operator_does(planner, base, head, actions):
    result = foretold(planner, base, head)
    assert result.actions == actions
    assert result.code == ("Blocked" in actions.values())


def foretold(planner, base, head, seed=0):
    """`plan --base`, held to the operator's own cache and reconcile loop on the model of Kubernetes."""
    world, names = World(seed, h100=1, h200=1), {each["metadata"]["name"] for each in (*base, *head)}

    def placed(name):
        return {pod["metadata"]["uid"] for pod in world.pods(name) if "nodeName" in pod["spec"]}

    for each in base:  # one that is paused is taken to have run before
        world.apply(each | {"spec": each["spec"] | {"paused": False}})
    world.settle()
    for each in base:
        world.apply(each)
    world.settle()
    before = {name: placed(name) for name in names}
    for name in sorted(names - {each["metadata"]["name"] for each in head}):
        world.delete(name)
    for each in head:
        world.apply(each)
    world.settle(POLICY.node_wait_seconds)

    nodes = ({"apiVersion": "v1", "kind": "Node"} | node for node in world.kubernetes.all(NODE))
    cluster = [pool("h100"), pool("h200"), *nodes]
    result = planner.plan([*cluster, *head], base=[*cluster, *base])
    assert result.changes.keys() == names
    for entry in result.json["deployments"]:
        name, change = entry["name"], entry["change"]
        stopped, started = before[name] - placed(name), placed(name) - before[name]
        plan = (world.resource(name) or {}).get("status", {}).get("plan")
        replaced = len(stopped) if change["action"] == "Move" else min(len(stopped), len(started))
        assert change["restarts"] == replaced, name
        if change["action"] not in ("Blocked", "Delete"):
            assert (change["action"] != "Unchanged") == bool(stopped or started), name
        assert change["downtime"] == (name in world.outages), name
        assert change["costPerMonthAfter"] == pytest.approx(plan["cost"]["perHour"] * 730 if plan else 0), (
            name
        )
        if entry["plan"] and change["action"] != "Blocked":
            assert (entry["plan"]["groups"], entry["plan"]["replicas"]) == (
                plan["groups"],
                len(placed(name)),
            ), name
    return result


def random_change(random):
    """Three resources on two nodes, before and after one is edited, paused, added or removed."""
    choices = {
        "model": lambda: {"id": random.choice((SMALL, QWEN, LARGE))},
        "placement": lambda: (
            random.choice(({}, {"pools": ["h100"]}, {"pools": ["h200"]}))
            | random.choice(({}, *({"tensorParallel": width} for width in (2, 4, 8))))
        ),
        "replicas": lambda: random.choice((1, 1, 2, 3, 4)),
        "engine": lambda: {"env": [{"name": "SETTING", "value": random.choice("abcd")}]},
        "rollout": lambda: {"allowDowntime": random.random() < 0.3},
        "paused": lambda: random.random() < 0.15,
    }
    base = [infd(name) | {"spec": {key: draw() for key, draw in choices.items()}} for name in "abc"]
    chosen, change = random.choice(base), random.choice(["edit"] * 4 + ["pause", "add", "remove"])
    if change == "add":
        return base[:-1], base
    if change == "remove":
        return base, [each for each in base if each is not chosen]
    spec = chosen["spec"] | {key: choices[key]() for key in random.sample(sorted(choices), 2)}
    spec |= {"paused": not chosen["spec"]["paused"]} if change == "pause" else {}
    return base, [each | {"spec": spec} if each is chosen else each for each in base]


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLIMSOLL_BASE_SEEDS", "30"))))
def test_it_agrees_with_the_operator_on_a_random_change(planner, seed):
    foretold(planner, *random_change(Random(seed)), seed)


def test_a_rollout_that_may_not_stop_the_last_replica_is_blocked(planner):
    head = infd("chat", QWEN, tp=8)
    result = planner.plan([ONE_NODE, head], base=[ONE_NODE, infd("chat", tp=8)])
    assert (result.code, result.actions) == (1, {"chat": "Blocked"})
    assert result.json["deployments"][0]["problem"]["reason"] == "DowntimeForbidden"


@pytest.mark.parametrize("was_paused", [False, True])
def test_a_paused_resource_keeps_its_pods_and_its_cost(planner, was_paused):
    base = CHAT | {"spec": CHAT["spec"] | {"paused": was_paused}}
    result = planner.plan([infd("chat", LARGE, paused=True)], base=[base])
    assert (result.actions, result.json["costPerMonth"]) == ({"chat": "Unchanged"}, H100_MONTH)


def test_a_paused_resource_costs_the_same_with_and_without_a_base(planner):
    files = [infd("chat", paused=True)]
    costs = {planner.plan(files, base=base).json["costPerMonth"] for base in (None, files)}
    assert costs == {H100_MONTH}


@pytest.mark.parametrize("pools", [[], [pool("h100", maxNodes=100)]], ids=["unlimited", "new nodes"])
def test_the_cost_limit_judges_the_declared_traffic_in_headroom_mode(planner, pools):
    def files(rate, **fields):
        return [*pools, infd("chat", tp=1, pools=["h100"], traffic={"requestsPerSecond": rate}, **fields)]

    bill = planner.plan(files(200)).json["costPerMonthWithNewNodes"]
    base, head = (files(rate, scaling={"mode": "Headroom"}) for rate in (20, 200))
    codes = [planner.plan(head, f"--max-monthly-cost={bill - less:.2f}", base=base).code for less in (0, 1)]
    assert codes == [0, 1]


def test_either_side_may_be_empty(planner):
    assert planner.plan([CHAT], base=[]).actions == {"chat": "Create"}
    assert planner.plan([CHAT], base=["", pool("h100")]).actions == {"chat": "Create"}
    result = planner.plan([], base=[CHAT], output="text")
    assert result.code == 0
    assert "Applying this deletes 1 deployment and replaces 0 pods: -$1,533 a month" in result.out
    assert planner.plan([], base=[], output="markdown").code == 0


def test_the_empty_output_of_a_failed_build_does_not_pass_as_a_deletion(planner, tmp_path):
    (empty := tmp_path / "rendered.yaml").touch()
    against = ("--base", planner.folder("base", [CHAT]), "-ojson")
    for source in ("-", empty):
        refused = planner.run("plan", "-f", source, *against)
        assert (refused.code, "no object at all" in refused.err) == (2, True)
    others = '{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}}'
    assert planner.run("plan", "-f", "-", *against, stdin=others).actions == {"chat": "Delete"}


@pytest.mark.parametrize(
    "broken",
    [
        "spec: [",
        infd("b", trafic={}),
        infd("b", LARGE, tp=1),
        infd("b", {"id": QWEN, "configFrom": {"name": "x"}}),
    ],
    ids=["not YAML", "misspelt", "cannot be placed", "no config"],
)
def test_a_change_that_mends_the_base_passes(planner, broken):
    result = planner.plan([CHAT, infd("b")], base=[CHAT, broken])
    assert (result.code, result.actions) == (0, {"chat": "Unchanged", "b": "Create"})
    assert any("assumed not to be running" in each for each in result.json["assumptions"])


def test_a_mended_pool_moves_nothing(planner):
    result = planner.plan([pool("h200"), CHAT], base=[pool("h200", maxNode=1), CHAT])
    assert result.actions == {"chat": "Unchanged"}
    assert result.json["deployments"][0]["plan"]["pool"] == "h200"


def test_a_base_that_makes_no_sense_is_refused(planner, tmp_path):
    head = planner.folder("head", [CHAT])
    overlay = planner.folder("overlay", [CHAT])
    (overlay / "kustomization.yaml").write_text("resources: [00.yaml]\nnamePrefix: prod-\n")
    for arguments, words in (
        (("-f", head, "--base", head, "--cluster"), "both say what runs now"),
        (("-f", "-", "--base", "-"), "cannot both read standard input"),
        (("-f", head, "--base", tmp_path / "typo"), "does not exist"),
        (("-f", head, "--base", tmp_path), "--base"),
        (("-f", head, "--base", overlay), "kustomize"),
    ):
        result = planner.run("plan", *arguments)
        assert result.code == 2
        assert words in " ".join(result.err.split())


def test_amounts_as_people_write_them():
    assert {parse_amount(each) for each in ("5000", "5,000", "$5000", "5k", "5K", "$5,000.00", "0.005M")} == {
        5000
    }
    for each in ("", "000", ",000", "5.000", "5,00", "-5", "nan", "1e9", "5m"):
        with pytest.raises(PlimsollError, match="not an amount"):
            parse_amount(each)


@pytest.mark.parametrize("output", ["text", "json", "markdown"])
def test_the_limit_fails_the_build_and_says_by_how_much(planner, output):
    result = planner.plan([CHAT], "--max-monthly-cost", "1.5k", output=output)
    said = " ".join(result.out.replace("\\$", "$").split())
    assert result.code == 1
    assert "$1,533 a month is $33 over the limit of $1,500. Some prices are placeholders" in said


def test_the_limit_counts_new_nodes_whole(planner):
    files = [pool("h100", maxNodes=1, pricePerGPUHour=1), CHAT]
    assert planner.plan(files, "--max-monthly-cost", "5840").code == 0
    for base in (None, files):
        result = planner.plan(files, "--max-monthly-cost", "5839.99", base=base)
        assert (result.code, result.json["costLimit"]["overBy"]) == (1, 0.01)
        assert "placeholder" not in result.json["costLimit"]["message"]
