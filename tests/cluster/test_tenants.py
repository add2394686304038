"""What the author of an InferenceDeployment can and cannot get, on the real control plane."""

import base64
import json
import re

import yaml

from tests.cluster.harness import CHART, OPERATOR_NAMESPACE, condition, helm
from tests.cluster.scenario import edit, pod_uids, ready, stalled, status, workloads
from tests.cluster.test_plan_cluster import plan
from tests.manifests import infd, pool
from tests.models.mock_hub import CONFIG, MODEL, gated, serving_hub
from tests.workload.privileged import BASELINE_REFUSES, HARMLESS
from tests.workload.rendering import render

ALLOW_MODELS = "plimsoll.dev/allow-models"


def named(kind, name, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def secret(name, **texts):
    return named(
        "Secret", name, data={key: base64.b64encode(t.encode()).decode() for key, t in texts.items()}
    )


def reason_in(cluster, namespace, name, reason):
    """Waits for the Ready condition's reason in another namespace. Returns its message."""

    def reached():
        found = condition(cluster.get("infd", name, namespace), "Ready")
        return found["reason"] == reason and found["message"]

    return cluster.wait_for(reached, f"{namespace}/{name} to be {reason}")


def test_our_line_is_the_api_servers_baseline_level(cluster):
    namespace = cluster.add_namespace("baseline", {"pod-security.kubernetes.io/enforce": "baseline"})
    cluster.wait_for(lambda: cluster.get("serviceaccount", "default", namespace), "its ServiceAccount")
    pods = []
    for index, template in enumerate([*HARMLESS, *BASELINE_REFUSES.values()]):
        pod = render(podTemplate=template)
        pods.append(named("Pod", "", **pod | {"metadata": pod["metadata"] | {"name": f"pod-{index}"}}))
    command = ("create", "-n", namespace, "--dry-run=server", "--output=name", "-f-")
    done = cluster.kubectl(*command, stdin=named("List", "", items=pods), check=False)
    assert done.stdout.split() == [f"pod/pod-{index}" for index in range(len(HARMLESS))]
    # This API server refuses a privileged container before Pod Security sees it.
    refusals = re.findall("violates PodSecurity|privileged: Forbidden", done.stderr)
    assert len(refusals) == len(BASELINE_REFUSES), done.stderr


def test_host_access_is_refused_and_what_runs_is_left_alone(cluster, new_operator):
    operator = new_operator().start()
    cluster.add_nodes("h100")
    cluster.apply(pool("h100", podTemplate={"spec": {"hostIPC": True}}), infd("chat"))
    ready(cluster, "chat")
    pods, (before,) = pod_uids(cluster, "chat"), workloads(cluster, "chat")
    assert before["spec"]["template"]["spec"]["hostIPC"]

    edit(cluster, "chat", podTemplate={"spec": {"hostPID": True}})
    assert "spec.podTemplate.spec.hostPID" in stalled(cluster, "chat", "NotPermitted")
    assert (pod_uids(cluster, "chat"), workloads(cluster, "chat")[0]["spec"]) == (pods, before["spec"])

    operator.stop()
    new_operator("--allow-privileged").start()
    ready(cluster, "chat")
    assert [pod["spec"].get("hostPID") for pod in cluster.pods("chat")] == [True]


def test_a_service_account_is_allowed_by_its_label(cluster, operator):
    def label(value):
        cluster.patch("serviceaccount", "bucket", {"metadata": {"labels": {ALLOW_MODELS: value}}})

    cluster.add_nodes("h100")
    namesake = named("ServiceAccount", "", metadata={"name": "bucket", "labels": {ALLOW_MODELS: "true"}})
    cluster.apply(namesake, namespace=cluster.add_namespace("other"))
    chat = infd("chat", podTemplate={"spec": {"serviceAccountName": "bucket"}})
    cluster.apply(named("ServiceAccount", "bucket"), chat)
    assert "kubectl label serviceaccount bucket" in stalled(cluster, "chat", "NotPermitted")
    assert not workloads(cluster, "chat")

    label("true")
    ready(cluster, "chat")
    pods = pod_uids(cluster, "chat")
    assert cluster.pods("chat")[0]["spec"]["serviceAccountName"] == "bucket"
    label(None)
    stalled(cluster, "chat", "NotPermitted")
    label("true")
    ready(cluster, "chat")
    assert pod_uids(cluster, "chat") == pods


def test_a_pool_serves_its_namespaces_and_stops_nobody_that_it_drops(cluster, operator):
    cluster.add_nodes("h100")
    cluster.add_nodes("h200")
    other = cluster.add_namespace("other")
    cluster.apply(pool("h100", namespaces=[cluster.namespace]), infd("chat"))
    cluster.apply(infd("chat"), namespace=other)
    ready(cluster, "chat", pool="h100")
    assert f"no pool is open to namespace {other}" in reason_in(cluster, other, "chat", "NoPool")
    pods = pod_uids(cluster, "chat")

    cluster.apply(pool("h100", namespaces=[other]), pool("h200"))
    cluster.wait_until_ready("chat", namespace=other)
    cluster.wait_for(lambda: "PoolClosed" in [each["reason"] for each in status(cluster, "chat")["advice"]])
    ready(cluster, "chat", pool="h100")
    edit(cluster, "chat", replicas=2)
    stalled(cluster, "chat", "PoolClosed")
    assert pod_uids(cluster, "chat") == pods
    assert other not in json.dumps(workloads(cluster, "chat"))

    cluster.annotate("infd", "chat", {"plimsoll.dev/replan": "1"})
    ready(cluster, "chat", pool="h200", replicas=2)


def test_a_quota_shows_in_status_and_keeps_no_gpus_from_others(cluster, operator):
    def set_quota(gpus):
        hard = {"requests.nvidia.com/gpu": str(gpus)}
        cluster.apply(named("ResourceQuota", "gpus", spec={"hard": hard}))
        cluster.wait_for(lambda: cluster.get("resourcequota", "gpus")["status"]["hard"] == hard)

    cluster.add_nodes("h100")
    set_quota(2)
    cluster.apply(infd("greedy", tp=2, replicas=4))
    assert "ResourceQuota gpus limits" in stalled(cluster, "greedy", "ReplicasMissing")

    other = cluster.add_namespace("other")
    cluster.apply(infd("first", tp=4, replicas=1), namespace=other)
    cluster.wait_until_ready("first", namespace=other)
    operator.restart()  # bookings are rebuilt from the workloads
    cluster.apply(infd("second", tp=2, replicas=1), namespace=other)
    cluster.wait_until_ready("second", namespace=other)
    stalled(cluster, "greedy", "ReplicasMissing")
    assert len(cluster.pods("greedy")) == 1

    cluster.delete("infd", "first", other)
    set_quota(6)
    cluster.wait_for(lambda: status(cluster, "greedy")["readyReplicas"] == 3)
    edit(cluster, "greedy", replicas=3)
    assert ready(cluster, "greedy", replicas=3)["readyReplicas"] == 3


def test_a_token_is_read_only_when_allowed_and_serves_only_its_namespace(cluster, new_operator):
    token, wrong = "hf_theRightOne", "hf_theWrongOne"
    cluster.add_nodes("h100")
    other = cluster.add_namespace("other")
    private = infd("private", {"id": MODEL, "tokenFrom": {"name": "hf"}})
    with serving_hub() as hub:
        hub.routes[CONFIG] = gated(token)
        environment = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0"}
        plain = new_operator("--log-level=debug", environment=environment).start()
        cluster.apply(secret("hf", token=token), private)
        assert "--read-hub-tokens" in stalled(cluster, "private", "ModelGated")
        assert {sent for _, sent in hub.requests} == {None}
        plain.stop()

        # The rule and the flag are the ones that the chart's value adds.
        rendered = helm(cluster.sandbox, "template", "plimsoll", CHART, "--set=tenants.readHubTokens=true")
        chart = {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(rendered.stdout) if o}
        rules = [rule for rule in chart["ClusterRole", "plimsoll"]["rules"] if "secrets" in rule["resources"]]
        assert [rule["verbs"] for rule in rules] == [["get"]]
        (container,) = chart["Deployment", "plimsoll"]["spec"]["template"]["spec"]["containers"]
        assert "--read-hub-tokens" in container["args"]
        for namespace in (cluster.namespace, other):
            role = named("Role", "tokens", "rbac.authorization.k8s.io/v1", rules=rules)
            cluster.apply(role, namespace=namespace)
            account = f"--serviceaccount={OPERATOR_NAMESPACE}:plimsoll"
            cluster.kubectl("create", "rolebinding", "tokens", "-n", namespace, "--role=tokens", account)
        reading = new_operator("--log-level=debug", "--read-hub-tokens", environment=environment).start()
        ready(cluster, "private", modelSource="Hub")

        missing = infd("missing", {"id": MODEL, "tokenFrom": {"name": "absent"}})
        cluster.apply(secret("hf", token=wrong), private, infd("bare", MODEL), missing, namespace=other)
        for name in ("private", "bare"):
            assert "is gated" in reason_in(cluster, other, name, "ModelGated")
        assert "Secret absent, which is not there" in reason_in(cluster, other, "missing", "ModelGated")
        assert {sent for _, sent in hub.requests} == {None, f"Bearer {token}", f"Bearer {wrong}"}
    objects = [cluster.list(kind, "") for kind in ("infd", "events", "deployments")]
    told = json.dumps(objects) + plain.log() + reading.log() + str(reading.metrics())
    for text in (token, wrong):
        assert text not in told
        assert base64.b64encode(text.encode()).decode() not in told


def test_the_network_policy_follows_the_spec(cluster, release, new_operator):
    def peers():
        return cluster.get("networkpolicy", "chat")["spec"]["ingress"][1]["from"]

    def allow(labels):
        edit(cluster, "chat", endpoint={"networkPolicy": {"allowFrom": [{"podSelector": labels}]}})

    new_operator("--scraper-namespace=monitoring").start()
    cluster.add_nodes("h100")
    theirs = cluster.apply(named("NetworkPolicy", "chat", "networking.k8s.io/v1", spec={"podSelector": {}}))
    cluster.apply(secret("keys", **{"api-key": "k"}), infd("chat", endpoint={"apiKeyFrom": {"name": "keys"}}))
    ready(cluster, "chat")
    (pod,) = cluster.pods("chat")
    key = {"name": "VLLM_API_KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "api-key"}}}
    assert key in pod["spec"]["containers"][0]["env"]
    assert "plimsoll_key.Middleware" in pod["spec"]["containers"][0]["args"]

    allow({"matchLabels": {"app": "gateway"}})
    assert "NetworkPolicy chat exists" in stalled(cluster, "chat", "NameClash")
    assert cluster.get("networkpolicy", "chat") == theirs
    cluster.delete("networkpolicy", "chat")
    ready(cluster, "chat")
    spec = cluster.get("networkpolicy", "chat")["spec"]
    assert spec["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert spec["ingress"][0] == {"from": [{"podSelector": spec["podSelector"]}]}
    assert spec["ingress"][1]["ports"] == [{"port": 8000, "protocol": "TCP"}]
    gateway, ours, monitoring = peers()
    assert gateway == {"podSelector": {"matchLabels": {"app": "gateway"}}}
    assert monitoring == {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}
    operator_pod = cluster.get("deployment", "plimsoll", OPERATOR_NAMESPACE)["spec"]["template"]
    for selector, selected in (("pod", operator_pod), ("namespace", cluster.get("ns", OPERATOR_NAMESPACE))):
        assert ours[f"{selector}Selector"]["matchLabels"].items() <= selected["metadata"]["labels"].items()

    allow({})  # what is left is a part of what is there, which elsewhere counts as no change
    cluster.wait_for(lambda: peers()[0] == {"podSelector": {}}, "the wider policy")
    cluster.delete("networkpolicy", "chat")
    cluster.wait_for(peers, "the policy to be put back")
    edit(cluster, "chat", endpoint={"networkPolicy": None})
    cluster.wait_for(lambda: not cluster.get("networkpolicy", "chat"), "the policy to go")
    assert pod_uids(cluster, "chat") == {pod["metadata"]["uid"]}


def test_a_deeply_nested_template_stops_nobody_else(cluster, operator):
    def is_planned(name):
        cluster.apply(infd(name))
        return cluster.wait_for(lambda: workloads(cluster, name), f"{name}'s Deployment", 10)

    cluster.add_nodes("h100")
    depth = 2000  # the API server takes 10,000 levels, and Python 3.11 under 1,000
    text = json.dumps(infd("deep", podTemplate={"spec": {"a": "@"}}))
    try:
        cluster.kubectl("create", "-f-", stdin=text.replace('"@"', "[" * depth + "]" * depth))
        path = '--output=jsonpath={.status.conditions[?(@.type=="Stalled")].message}'
        cluster.wait_for(lambda: "is nested 32 deep" in cluster.kubectl("get", "infd", "deep", path).stdout)
        assert is_planned("before")
        operator.restart()
        assert is_planned("after")
        assert "Traceback" not in operator.log()
    finally:
        cluster.kubectl("delete", "infd", "deep", check=False)


def test_the_charts_values_become_flags(sandbox):
    settings = "--set=tenants.allowPrivileged=true,tenants.scraperNamespaces={monitoring,tracing}"
    rendered = helm(sandbox, "template", "plimsoll", CHART, settings).stdout
    (deployment,) = (each for each in yaml.safe_load_all(rendered) if each and each["kind"] == "Deployment")
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    wanted = {"--allow-privileged", "--scraper-namespace=monitoring", "--scraper-namespace=tracing"}
    assert wanted <= set(arguments)
    assert "--read-hub-tokens" not in arguments


def test_a_plan_against_the_cluster_reads_the_accounts_label(cluster):
    cluster.add_nodes("h100")
    cluster.apply(named("ServiceAccount", "bucket"))
    chat = infd("chat", podTemplate={"spec": {"serviceAccountName": "bucket"}})
    refused = plan(cluster, [chat])
    assert (refused.returncode, f"{ALLOW_MODELS}=true" in refused.stderr) == (2, True)
    labelled = named("ServiceAccount", "", metadata={"name": "bucket", "labels": {ALLOW_MODELS: "true"}})
    assert plan(cluster, [chat, labelled]).returncode == 0
