"""`plimsoll status`: its summary, its report, and clusters that cannot be read."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from plimsoll.reports.formats.output import print_report
from plimsoll.reports.status import bill_report, status_report
from plimsoll.status.summary import is_held, summarize
from tests.command import plimsoll
from tests.planning.scenes import LLAMA_8B, deployment

LONG = "n" * 63


def holds(kind, reason, message="why"):
    return {"type": kind, "status": "True", "reason": reason, "message": message}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    path = tmp_path_factory.mktemp("status") / "chat.yaml"
    path.write_text(yaml.safe_dump(deployment(LLAMA_8B)))
    plan = json.loads(plimsoll("plan", "-f", path, "-ojson").out)["deployments"][0]["plan"]
    plan["cost"]["perHour"] = 2

    def resource(name, *conditions, generation=1, changes=None, **status):
        return {
            "metadata": {"namespace": "team", "name": name, "generation": generation},
            "spec": {"model": {"id": LLAMA_8B}},
            "status": {
                "observedGeneration": 1,
                "conditions": list(conditions) or [holds("Ready", "Serving")],
                "plan": plan | (changes or {}),
                "readyReplicas": 1,
                **status,
            },
        }

    return resource


def test_what_needs_attention_comes_gravest_first(running, capsys):
    advice = [{"reason": "CheaperPlan", "message": "move", "savingPerMonth": each} for each in (100, 1200)]
    fleet = summarize(
        [
            running("advised", advice=advice),
            running("drifted", holds("Ready", "Serving"), holds("Drifted", "SlowerThanPredicted")),
            running("edited", generation=2),
            running("faulty", holds("Ready", "Serving"), holds("GPUFault", "Xid", "\x1b[2J")),
            running("newer", plan={"pool": 1}),
            running("paused", holds("Ready", "Paused")),
            running("slow", headroom={"percent": 0, "bottleneck": "kv_cache", "sloMissed": True}),
            running("stuck", holds("Stalled", "NoRoom"), changes={"missingReplicas": 2}),
        ]
    )
    assert [(each.name, each.reason, each.saving_per_month) for each in fleet.attention] == [
        ("faulty", "Xid", None),
        ("slow", "SLOMissed", None),
        ("stuck", "NoRoom", None),
        ("drifted", "SlowerThanPredicted", None),
        ("edited", "StatusBehind", None),
        ("newer", "StatusUnreadable", None),
        ("advised", "CheaperPlan", 1200),
        ("advised", "CheaperPlan", 100),
    ]
    assert fleet.to_object()["totals"] == {
        "deployments": 8,
        "readyDeployments": 4,
        "costPerMonth": 7 * 2 * 730,
        "referencePrices": True,
    }
    print_report(status_report(fleet))
    text = " ".join(capsys.readouterr().out.split())
    for part in ("1/3 ~1,460 - Stalled", "0% (KV cache)", "- Paused", "saves $1,200 a month", r"\x1b[2J"):
        assert part in text


def test_a_move_shows_its_destination_and_what_has_yet_to_go(running, capsys):
    still = running("chat")
    plan = still["status"]["plan"]
    shape = {"pool": "old", "gpu": "H200-SXM", "tensorParallel": 4}
    old = plan["groups"][0] | shape | {"replicas": 3, "costPerHour": 30, "outgoing": True}
    totals = {"groups": [*plan["groups"], old], "replicas": 4, "cost": plan["cost"] | {"perHour": 32}}
    fleet = summarize([running("chat", changes=shape | totals)])
    (row,) = fleet.to_object()["deployments"]
    assert row.pop("outgoing") == [
        {"pool": "old", "gpu": "H200-SXM", "layout": "TP4", "replicas": 3, "costPerMonth": 30 * 730}
    ]
    assert ([row], fleet.totals) == (summarize([still]).to_object()["deployments"], summarize([still]).totals)
    print_report(status_report(fleet))
    assert "moving from old TP4 3 ~21,900" in " ".join(capsys.readouterr().out.split())


def test_long_names_stay_whole_within_100_columns(running, capsys):
    counts = {"observedGeneration": 1, "slices": [{"profile": "1g.10gb", "total": 56, "free": 49}]}
    pool = {"metadata": {"name": "p" * 63, "generation": 1}, "spec": {"gpu": "h100"}, "status": counts}
    wide = {"pool": "p" * 63, "pipelineParallel": 2, "tensorParallel": 16, "expertParallel": True}
    headroom = {"percent": 100, "bottleneck": "interconnect"}
    resources = [
        running(f"{LONG[1:]}{at}", holds("Reconciling", "Moving"), changes=wide, headroom=headroom)
        for at in range(2)
    ]
    print_report(
        status_report(summarize([*resources, *(running(f"a{at}", generation=2) for at in range(9))], [pool]))
    )
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 100
    assert {f"{LONG[1:]}1", "p" * 63, "PP2×TP16+EP", "1g.10gb"} <= {*text.split()}
    assert (text.count("StatusBehind"), "and 4 more" in text) == (1, True)


def test_a_lease_is_held_until_it_runs_out_or_is_released():
    spec = {"holderIdentity": "a", "renewTime": "1970-01-01T00:00:10.000000Z", "leaseDurationSeconds": 15}
    assert [is_held({"spec": spec}, now) for now in (0, 80, 90)] == [True, True, False]
    assert not is_held({"spec": spec | {"holderIdentity": ""}}, 10)


def kubeconfig(tmp_path, port):
    (path := tmp_path / "kubeconfig").write_text(
        f"clusters: [{{name: c, cluster: {{server: 'http://127.0.0.1:{port}'}}}}]\n"
        "contexts: [{name: staging, context: {cluster: c}}]\ncurrent-context: staging\n"
    )
    return path


def assert_one_line(done, message):
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


def test_a_cluster_that_cannot_be_read_is_one_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        path = kubeconfig(tmp_path, closed.getsockname()[1])
        assert_one_line(plimsoll("status", "--kubeconfig", path), "did not answer")
    (empty := tmp_path / "empty").touch()
    assert_one_line(plimsoll("status", "--kubeconfig", empty), "kubeconfig")
    assert_one_line(plimsoll("status"), "set KUBECONFIG")
    assert_one_line(plimsoll("status", "-n", "../x"), "is no namespace")
    for command in (["status"], ["explain", "chat"], ["plan", "-f-", "--cluster"]):
        assert_one_line(plimsoll("--context", "stage", f"--kubeconfig={path}", *command), "one of staging")
        assert_one_line(plimsoll(*command, "--kubeconfig", tmp_path / "absent"), "there is no file")


def test_a_cluster_without_the_crds_is_one_line(tmp_path):
    class NotFound(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), NotFound) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        done = plimsoll("status", "--kubeconfig", kubeconfig(tmp_path, server.server_port))
        server.shutdown()
    assert_one_line(done, "lacks Plimsoll's CRDs")


def test_the_bill_is_split_as_far_as_the_user_may_read(running, capsys):
    def holding(name, namespace, cost, **labels):
        group = running(name)["status"]["plan"]["groups"][0] | {"costPerHour": cost}
        found = running(name, changes={"groups": [group]})
        found["metadata"] |= {"namespace": namespace, "labels": labels}
        return found

    def lines(resources, pools, **asked):
        fleet = summarize(resources, pools, **asked)
        print_report(bill_report(fleet))
        return " ".join(capsys.readouterr().out.split())

    bill = {"nodes": 3, "reservedNodes": 1, "perHour": 24, "usedPerHour": 8, "overflowPerHour": 16}
    bill |= {"deploymentsPerHour": 12, "otherPodsPerHour": 4, "idlePerHour": 8}
    spec = {"gpu": "h100", "pricePerGPUHour": 1, "reservedNodes": 1}
    pools = [{"metadata": {"name": "h100"}, "spec": spec, "status": {"observedGeneration": 1, "bill": bill}}]
    ours, theirs = holding("a", "team", 2, owner="search"), holding("b", "other", 10)
    assert "h100 3 1 5,840 0 11,680 17,520" in lines([ours, theirs], pools)
    assert (
        "search 730 0 730 1,460 (no such label) 3,650 0 3,650 7,300 (other pods) 1,460 0 1,460 2,920 "
        "(idle) 0 0 5,840 5,840 Total 5,840 0 11,680 17,520"
    ) in lines([ours, theirs], pools, by="label=owner")
    assert "team 730 0 730 1,460 The part" in lines([ours], pools, by="namespace", namespace="team")
    blind = lines([ours], [], namespace="team")
    assert blind.startswith("POOL $/MONTH h100 1,460 The part")
    assert "only the deployments' own GPUs in h100" in blind


@pytest.mark.parametrize("by", ["", "team", "label", "label=", "label=a=b", "pools"])
def test_a_bad_grouping_is_refused_before_the_cluster_is_read(by):
    assert_one_line(plimsoll("status", "--by", by), "use pool, namespace, or label=KEY")
