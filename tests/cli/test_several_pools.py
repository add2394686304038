"""What each report says of a plan over several pools."""

from copy import deepcopy

import pytest
import yaml
from prometheus_client import generate_latest

from plimsoll.api.resource import Resource
from plimsoll.controller.status_metrics import export_plans
from plimsoll.explanation.assemble import explain_status
from plimsoll.reports.formats.output import print_report
from plimsoll.reports.status import status_report
from plimsoll.status.summary import summarize
from plimsoll.telemetry.exporter import FleetMetrics
from tests.cli.planning import planner as planner
from tests.cli.test_plan_base import QWEN, foretold
from tests.cli.test_plan_bill import said
from tests.manifests import LARGE, infd, pool
from tests.planning.scenes import plans

POOLS = [pool("h100", pricePerGPUHour=2, reservedNodes=1), pool("h200", pricePerGPUHour=3)]


def chat(replicas, *model, **spec):
    return infd("chat", *model, tp=1, replicas=replicas, **spec)


def explain(planner, files, *flags):
    return planner.run("explain", "-f", planner.folder("head", files), *flags)


def stored(replicas):
    (planned,) = plans(*POOLS, chat(replicas)).deployments
    ready = {"type": "Ready", "status": "True", "reason": "Serving", "message": ""}
    status = {"observedGeneration": 0, "conditions": [ready], "plan": planned.outcome.plan.to_object()}
    body = chat(replicas) | {"status": status}
    body["metadata"]["namespace"] = "default"
    return body, planned.outcome.decision


def test_plan_and_render_show_every_group(planner):
    files = [*POOLS, chat(11)]
    assert planner.plan(files).json["deployments"][0]["plan"]["pools"] == "h100+h200"
    text = said(planner.plan(files, output="text"))
    assert "h100: 8 replicas of TP 1, bf16 weights, bf16 KV cache, $16.00/h" in text
    assert "h200: 3 replicas of TP 1, bf16 weights, bf16 KV cache, $9.00/h" in text
    assert "$18,250 a month: $11,680 used, $0 idle reserved and $6,570 overflow" in text
    row = "8 in `h100`: H100-SXM, TP 1, bf16<br>3 in `h200`: H200-SXM, TP 1, bf16 | 11 |"
    assert row in said(planner.plan(files, output="markdown"))
    rendered = list(yaml.safe_load_all(planner.run("render", "-f", planner.folder("head", files)).out))
    assert [each["spec"]["replicas"] for each in rendered if each["kind"] == "Deployment"] == [8, 3]
    assert [each["kind"] for each in rendered].count("Service") == 1


@pytest.mark.parametrize(
    ("base", "head", "action", "summary"),
    [
        (chat(11), chat(11), "Unchanged", "no pod is touched"),
        (chat(6), chat(11), "Scale", "from 6 to 11 replicas (+2 in pool h100, +3 in pool h200)"),
        (chat(11), chat(13), "Scale", "from 11 to 13 replicas (+2 in pool h200)"),
        (chat(11), chat(5), "Scale", "from 11 to 5 replicas (-3 in pool h100, -3 in pool h200)"),
        (chat(11), chat(11, QWEN), "Restart", "the pods' settings change"),
        (chat(11), infd("chat", tp=1, replicas=8, pools=["h200"]), "Move", "KV) and 3 replicas in pool h200"),
    ],
)
def test_a_change_is_foretold(planner, base, head, action, summary):
    change = foretold(planner, [base], [head]).changes["chat"]
    assert change["action"] == action
    assert summary in change["summary"]


def test_status_and_the_metrics_show_every_group(capsys):
    body, _ = stored(11)
    fleet = summarize([body])
    assert [(each.pool, each.replicas) for each in fleet.deployments[0].groups] == [("h100", 8), ("h200", 3)]
    print_report(status_report(fleet))
    text = " ".join(capsys.readouterr().out.split())
    assert "2 pools 0/11 18,250 - Ready h100 TP1 8 11,680 h200 TP1 3 6,570" in text
    export_plans(metrics := FleetMetrics(), [Resource.from_object(body)])
    lines = generate_latest(metrics.registry).decode().splitlines()
    groups = [each for each in lines if each.startswith("plimsoll_group_replicas")]
    assert [('pool="h100"' in each, each.split()[-1]) for each in groups] == [(True, "8.0"), (False, "3.0")]


@pytest.mark.parametrize("is_sized_again", [True, False])
def test_an_explanation_has_every_group_chosen(is_sized_again):
    body, decision = stored(11)
    found = explain_status(Resource.from_object(body), decision if is_sized_again else None, "why")
    chosen = [
        (each.pool, each.replicas, each.cost_per_hour)
        for each in found.candidates
        if each.verdict == "Chosen"
    ]
    assert (chosen, bool(found.notes)) == ([("h100", 8, 16), ("h200", 3, 9)], not is_sized_again)
    assert "a different result" in explain_status(Resource.from_object(body), stored(8)[1]).notes[0]


@pytest.mark.parametrize("scaling", [{}, {"mode": "Headroom"}])
@pytest.mark.parametrize(("most", "rate"), [({}, 24), ({"maxNodes": 3}, 24), ({"maxNodes": 3}, 32)])
def test_a_saving_is_what_the_edit_takes_off_the_bill(planner, scaling, most, rate):
    wanted = {"traffic": {"requestsPerSecond": rate}, "slo": {"tpot": "50ms"}, "scaling": scaling}
    files = [POOLS[0], pool("h200", pricePerGPUHour=3, **most), infd("chat", LARGE, **wanted)]
    (found,) = explain(planner, files, "-ojson", "--api-price=5").json["deployments"]
    before = planner.plan(files).json
    assert found["breakEven"]["selfHostedPerMonth"] == before["costPerMonth"]
    assert found["savings"]["offers"]
    for offer in found["savings"]["offers"]:
        edited = deepcopy(files)
        for edit in offer["edits"]:
            section, field = edit["path"].split(".")
            edited[-1]["spec"].setdefault(section, {})[field] = edit["value"]
        saved = (
            before["bill"]["total"]["costPerMonth"]
            - planner.plan(edited).json["bill"]["total"]["costPerMonth"]
        )
        assert offer["savesPerMonth"] == pytest.approx(saved, abs=1), offer


def test_an_explanation_says_that_the_chosen_rows_are_one_plan(planner):
    files = [*POOLS, chat(11)]
    assert "the chosen rows run together" in said(explain(planner, files))
    assert "drawn at the cost of them all" in explain(planner, files, "-ohtml").out


def test_nothing_is_saved_on_reserved_gpus(planner):
    (found,) = explain(planner, [*POOLS, infd("chat", LARGE)], "-ojson").json["deployments"]
    assert (found["plan"]["pool"], found["savings"]["offers"]) == ("h100", [])
    assert "paid for whether it uses them or not" in found["savings"]["notes"][0]
