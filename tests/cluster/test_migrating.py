"""From hand-written vLLM to Plimsoll, as docs/migrating.md has it."""

import json
import re
import shlex
from itertools import groupby
from pathlib import Path

import urllib3
import yaml

from tests.cluster.harness import is_ready
from tests.cluster.prometheus import Prometheus
from tests.cluster.scenario import ready
from tests.cluster.test_explain import tenant_kubeconfig
from tests.command import plimsoll
from tests.importing.spellings import SPELLINGS, run_import

ROOT = Path(__file__).parents[2]


def run_by_hand(cluster, replicas=2):
    """The example as it is, but for its count."""
    workload, service = yaml.safe_load_all((ROOT / "examples/migrating/hand-written.yaml").read_text())
    workload["spec"]["replicas"] = replicas
    cluster.add_nodes("h100")
    cluster.apply(workload, service)
    cluster.wait_for(lambda: sum(map(is_ready, cluster.list("pods"))) == replicas, "the hand-written pods")


def test_the_service_selects_ready_pods_throughout_the_switch(cluster, operator, tmp_path):
    """The API server stores no endpoint on loopback, so they are worked out from each change."""
    run_by_hand(cluster)
    paths = [f"/api/v1/namespaces/{cluster.namespace}/{each}" for each in ("pods", "services")]
    before = [yaml.safe_load(cluster.kubectl("get", "--raw", each).stdout) for each in paths]

    (tmp_path / "live.yaml").write_text(
        cluster.kubectl("get", "deployments,services,configmaps", "-oyaml").stdout
    )
    done = plimsoll("import", "-f", tmp_path / "live.yaml")
    assert done.code == 0, done.err
    tolerations = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    assert yaml.safe_load(done.out)["spec"]["podTemplate"] == {"spec": {"tolerations": tolerations}}
    cluster.kubectl("apply", "-f", "-", stdin=done.out)
    ready(cluster, "chat-plimsoll", replicas=2)
    new = {each["metadata"]["name"] for each in cluster.pods("chat-plimsoll")}

    patch = re.search(r"kubectl (patch .*)", done.err)[1]
    assert patch.replace(f" -n {cluster.namespace}", "") in (ROOT / "docs/migrating.md").read_text()
    cluster.kubectl(*shlex.split(patch))
    cluster.kubectl("delete", "deployment", "chat")

    cluster.wait_for(lambda: len(cluster.list("pods")) == 2, "the old pods to go")

    objects = {each["metadata"]["name"]: each for listed in before for each in listed["items"]}
    changes = [
        each["object"]
        for path in paths
        for each in cluster.replay(path, before[0]["metadata"]["resourceVersion"])
    ]
    served_by = []
    for changed in sorted(changes, key=lambda each: int(each["metadata"]["resourceVersion"])):
        objects[changed["metadata"]["name"]] = changed
        served_by.append(
            {
                name
                for name, each in objects.items()
                if is_ready(each)
                and "deletionTimestamp" not in each["metadata"]
                and objects["chat"]["spec"]["selector"].items() <= each["metadata"]["labels"].items()
            }
        )
    old = {each["metadata"]["name"] for each in before[0]["items"]}
    assert [names for names, _ in groupby(served_by)] == [old, new]


def test_the_api_server_takes_every_import(cluster, release, tmp_path):
    named = [
        [workload | {"metadata": {"name": name.replace(" ", "-")}}, *others]
        for name, (workload, *others) in SPELLINGS.items()
    ]
    done = run_import(tmp_path, [each for objects in named for each in objects])
    applied = cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=done.out)
    assert len(applied.stdout.splitlines()) == len(SPELLINGS)


def test_an_audit_needs_only_read_rights_and_says_what_it_could_not_read(cluster, tmp_path):
    def audit(*options):
        done = plimsoll("audit", "--kubeconfig", kubeconfig, "--price=h100=2", *options, no_proxy="127.0.0.1")
        assert done.code == 0, done.err
        return json.loads(done.out) if "-ojson" in options else done.out

    def ask_each_pod():
        for pod in pods:
            body = {"model": "chat", "prompt": "a few words " * 20, "max_tokens": 5}
            url = f"http://{pod['status']['podIP']}:8000/v1/completions"
            assert urllib3.request("POST", url, json=body, retries=False, timeout=10).status == 200

    run_by_hand(cluster, replicas=3)
    pods, account = cluster.list("pods"), f"--serviceaccount={cluster.namespace}:tenant"
    kubeconfig = tenant_kubeconfig(cluster, tmp_path / "tenant")
    refused = plimsoll("audit", "--kubeconfig", kubeconfig, no_proxy="127.0.0.1")
    assert (refused.code, "you may not list deployments" in refused.err) == (2, True)

    ask_each_pod()
    kinds = "--resource=deployments,statefulsets,pods,configmaps,horizontalpodautoscalers"
    cluster.kubectl("create", "role", "audit", "--verb=list", kinds)
    cluster.kubectl("create", "rolebinding", "audit", "--role=audit", account)
    narrow = audit("-ojson")
    (found,) = narrow["workloads"]
    assert (found["obstacle"], found["now"], found["load"]["source"]) == (
        "GPUUnknown",
        {"replicas": 3, "gpus": 3},
        "Pods",
    )
    assert {each["kind"] for each in found["risks"]} == {"ProbeKillsStart", "NoReadinessProbe"}
    assert f"only {cluster.namespace}" in narrow["notes"][0]
    assert any("may not list nodes" in each for each in narrow["notes"])

    name = f"audit-{cluster.namespace}"
    cluster.kubectl("create", "clusterrole", name, "--verb=list", f"{kinds},nodes")
    cluster.kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", account)
    own = f"-n{cluster.namespace}"
    (found,) = audit(own, "-ojson")["workloads"]
    assert (found["now"]["costPerMonth"], found["plan"]["replicas"]) == (3 * 2 * 730, 2)
    assert (found["savingPerMonth"], "MeanLoadOnly" in found["doubts"]) == (2 * 730, True)

    targets = [
        {
            "targets": [f"{pod['status']['podIP']}:8000"],
            "labels": {"namespace": cluster.namespace, "pod": pod["metadata"]["name"]},
        }
        for pod in pods[:2]
    ]
    with Prometheus(cluster.sandbox, [{"job_name": "vllm", "static_configs": targets}]) as prometheus:

        def has_history():
            ask_each_pod()
            return prometheus.query("count(count_over_time(vllm:num_requests_running[1m]) > 4) == 2")

        cluster.wait_for(has_history, "five scrapes")
        whole = audit(own, "-ojson", f"--prometheus-url={prometheus.url}")
    (found,) = whole["workloads"]
    assert (found["load"]["source"], found["load"]["unobservedPods"]) == ("Prometheus", 1)
    assert found["load"]["traffic"]["requests"][0]["outputTokens"] == 5
    assert found["load"]["tpotMeanMs"] > 0
    assert {"ShortHistory", "PodsUnobserved"} <= set(found["doubts"])
    assert whole["totals"]["backedSavingPerMonth"] == 0
    assert "cannot be reached" in " ".join(audit(own, f"--prometheus-url={prometheus.url}").split())
