"""ResourceQuotas and LimitRanges, against the API server's own admission."""

import json
from contextlib import suppress

from plimsoll.cluster.admission import Admission, with_resources
from plimsoll.cluster.limit_ranges import limits_from_object
from plimsoll.cluster.needs import Needs, amounts, requests_of
from plimsoll.cluster.nodes import pod_from_object
from plimsoll.cluster.quotas import quota_from_object
from plimsoll.kube.client import ApiError
from tests.cluster.scenario import edit, pod_uids, ready, serving, stalled
from tests.cluster.test_plan_cluster import by_name, plan
from tests.manifests import gpu_pod, infd, limit_range, quota

GPU, SLICE = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"
GPUS = f"requests.{GPU}"
MOST_PODS = 4
OURS = {"cpu": "3", "memory": "12Gi", "ephemeral-storage": "20Gi"}
PROXY = {"name": "proxy", "image": "proxy"}
SMALL = PROXY | {"resources": {"requests": {"cpu": "500m"}, "limits": {"cpu": "1", "memory": "1Gi"}}}
BESIDE_ANY = {"topologyKey": "zone", "namespaceSelector": {}, "labelSelector": {}}


def pod_spec(device=GPU, limits=None, beside=(), **spec):
    resources = {"requests": OURS | {device: "1"}, "limits": {device: "1", **(limits or {})}}
    return {"containers": [{"name": "vllm", "image": "vllm", "resources": resources}, *beside], **spec}


def of_class(operator, *values):
    expression = {"scopeName": "PriorityClass", "operator": operator, "values": list(values)}
    return quota({"pods": "1"}, scopeSelector={"matchExpressions": [expression]})


# The rules, a pod, and how many of it are admitted: as it is written, and once it is fitted.
CASES = {
    "gpus": ([quota({GPUS: "2"})], pod_spec(), 2, 2),
    "gpus-under-names-that-do-not-count": ([quota({GPU: "1", f"limits.{GPU}": "1"})], pod_spec(), 4, 4),
    "slices": ([quota({f"requests.{SLICE}": "3", GPUS: "0"})], pod_spec(SLICE), 3, 3),
    "cpu": ([quota({"cpu": "6500m"})], pod_spec(), 2, 2),
    "two-quotas": ([quota({"requests.memory": "40Gi"}), quota({"pods": "1"}, "few")], pod_spec(), 1, 1),
    "disk": (
        [quota({"requests.ephemeral-storage": "59Gi", "limits.ephemeral-storage": "1"})],
        pod_spec(),
        2,
        2,
    ),
    "count": ([quota({"count/pods": "3"})], pod_spec(), 3, 3),
    "limits": ([quota({"limits.memory": "50Gi", "limits.cpu": "100"})], pod_spec(), 0, 2),
    "own-limit": ([quota({"limits.memory": "50Gi"})], pod_spec(limits={"memory": "16Gi"}), 3, 3),
    "bare-sidecar": ([quota({"requests.cpu": "100"})], pod_spec(beside=[PROXY]), 0, 0),
    "sidecar": ([quota({"cpu": "10"})], pod_spec(initContainers=[SMALL | {"restartPolicy": "Always"}]), 2, 2),
    "init": ([quota({"cpu": "10"})], pod_spec(initContainers=[SMALL]), 3, 3),
    "pod-level": ([quota({"limits.cpu": "10"})], pod_spec(resources={"limits": {"cpu": "5"}}), 2, 2),
    "class": ([of_class("In", "quota-test")], pod_spec(priorityClassName="quota-test"), 1, 1),
    "no-class": ([of_class("In", "quota-test")], pod_spec(), 4, 4),
    "not-class": ([of_class("NotIn", "quota-test")], pod_spec(), 1, 1),
    "any-class": ([of_class("Exists")], pod_spec(), 4, 4),
    "jobs-only": ([quota({"pods": "0"}, scopes=["Terminating"])], pod_spec(), 4, 4),
    "scopes": ([quota({"pods": "1"}, scopes=["NotTerminating", "NotBestEffort"])], pod_spec(), 1, 1),
    "affinity": (
        [quota({"pods": "1"}, scopes=["CrossNamespacePodAffinity"])],
        pod_spec(affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [BESIDE_ANY]}}),
        1,
        1,
    ),
    "low-default": ([limit_range(default={"memory": "512Mi", "cpu": "500m"})], pod_spec(), 0, 4),
    "high-default": (
        [limit_range(default={"memory": "64Gi"}), quota({"limits.memory": "130Gi"})],
        pod_spec(),
        2,
        2,
    ),
    "default-for-sidecar": (
        [limit_range(defaultRequest={"cpu": "2"}), quota({"cpu": "10"})],
        pod_spec(beside=[PROXY]),
        2,
        2,
    ),
    "min": ([limit_range(min={"cpu": "4"}), quota({"cpu": "9"})], pod_spec(), 0, 2),
    "max": ([limit_range(max={"memory": "16Gi"})], pod_spec(), 4, 4),
    "max-over-low-default": ([limit_range(max={"cpu": "4"}, default={"cpu": "1"})], pod_spec(), 0, 4),
    "low-max": ([limit_range(max={"memory": "8Gi"})], pod_spec(), 0, 0),
    "ratio": ([limit_range(maxLimitRequestRatio={"memory": "1.5"})], pod_spec(), 0, 4),
    "ratio-own-limit": (
        [limit_range(maxLimitRequestRatio={"cpu": "2"})],
        pod_spec(limits={"cpu": "9"}),
        0,
        4,
    ),
    "pod-max": ([limit_range("Pod", max={"memory": "14Gi"})], pod_spec(), 0, 4),
    "pod-max-shared": ([limit_range("Pod", max={"cpu": "3200m"})], pod_spec(beside=[SMALL]), 0, 0),
    "pod-min": ([limit_range("Pod", min={"memory": "16Gi"})], pod_spec(), 0, 4),
}


def in_force(cluster, *rules, namespace=None):
    cluster.apply(*rules, namespace=namespace)
    for each in (rule for rule in rules if rule["kind"] == "ResourceQuota"):

        def is_counted(name=each["metadata"]["name"], hard=each["spec"]["hard"]):
            status = cluster.get("resourcequota", name, namespace)["status"]
            return amounts(status.get("hard")) == amounts(hard)

        cluster.wait_for(is_counted)


def pod(name, spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def test_our_verdict_is_that_of_admission(cluster):
    class_ = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1}
    cluster.apply(class_ | {"metadata": {"name": "quota-test"}})
    ours, theirs = {}, {}
    for name, (rules, spec, *_) in CASES.items():
        admission, needs = Admission(), Needs(requests_of(spec), pod_spec=spec, own_requests=tuple(OURS))
        for rule in rules:
            if rule["kind"] == "LimitRange":
                admission.set_limit_range(name, "bounds", limits_from_object(rule))
            else:
                admission.set_quota(name, rule["metadata"]["name"], quota_from_object(rule))
        as_written, fitted = (admission.admit(name, needs, may_add=may) for may in (False, True))
        ours[name] = tuple(
            min(MOST_PODS, admission.query((name, "chat"), "", each, 1, MOST_PODS).replicas())
            for each in (as_written, fitted)
        )
        in_force(cluster, *rules, namespace=(namespace := cluster.add_namespace(name)))
        counts = []
        for tried in [spec, *[with_resources(spec, fitted.added)] * bool(fitted.added)]:
            items = [pod(f"p{len(counts)}-{n}", tried) for n in range(MOST_PODS)]
            for item in items:
                with suppress(ApiError):
                    cluster.apply(item, namespace=namespace)
            counts.append(len(made := cluster.list("pods", namespace)))
        theirs[name] = (counts[0], counts[-1])
        for each in made:
            assert pod_from_object(each).charge == fitted.charge._replace(namespace=namespace), name
    assert ours == theirs == {name: tuple(case[2:]) for name, case in CASES.items()}


def refusals(cluster):
    return [each["message"] for each in cluster.list("events") if each["reason"] == "FailedCreate"]


def test_a_deployment_lives_within_a_quota_and_no_pod_is_refused(cluster, operator):
    cluster.add_nodes("h100")
    in_force(cluster, quota({GPUS: "3", "limits.memory": "1Ti"}), limit_range(default={"memory": "1Gi"}))
    cluster.apply(gpu_pod("job", 1))
    told = by_name(plan(cluster, [infd("chat", tp=1, replicas=3)], "-ojson"))["chat"]
    assert (told["plan"]["replicas"], told["plan"]["missingReplicas"]) == (2, 1)

    cluster.apply(infd("chat", tp=1, replicas=3))
    figures = f"ResourceQuota team limits {GPUS} to 3, others take 1 and a replica takes 1: raise it to 4"
    assert figures in stalled(cluster, "chat", "ReplicasMissing")
    cluster.delete("pod", "job")
    ready(cluster, "chat", replicas=3)

    old, edited = pod_uids(cluster, "chat"), infd("chat", tp=1, replicas=3, engine={"args": ["--seed=1"]})
    assert by_name(plan(cluster, [edited], "-ojson"))["chat"]["change"]["action"] == "Restart"
    cluster.apply(edited)

    def is_replaced():
        assert (
            len([each for each in serving(cluster, "chat") if "deletionTimestamp" not in each["metadata"]])
            >= 2
        )
        return not old & pod_uids(cluster, "chat")

    cluster.wait_for(is_replaced, timeout=90)
    ready(cluster, "chat", replicas=3)
    new = pod_uids(cluster, "chat")
    in_force(cluster, quota({GPUS: "1"}))
    edit(cluster, "chat", replicas=4)
    assert "1 of 4 replicas missing" in stalled(cluster, "chat", "ReplicasMissing")
    assert (pod_uids(cluster, "chat"), refusals(cluster)) == (new, [])


def test_a_later_rule_restarts_nothing_and_a_replan_fits_the_pods_to_it(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("chat", tp=1, replicas=1))
    ready(cluster, "chat")
    old = pod_uids(cluster, "chat")
    in_force(cluster, quota({"limits.memory": "1Ti"}))
    edit(cluster, "chat", replicas=2)
    assert "needs limits.memory on container vllm" in stalled(cluster, "chat", "PodsRefused")
    assert pod_uids(cluster, "chat") == old
    cluster.annotate("infd", "chat", {"plimsoll.dev/replan": "1"})
    ready(cluster, "chat", replicas=2)


def test_plan_cluster_reports_a_name_clash_and_what_it_may_not_list(cluster, operator, tmp_path):
    cluster.add_nodes("h100")
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "chat"}}
    cluster.apply(service | {"spec": {"ports": [{"port": 80}]}})
    done = plan(cluster, [infd("chat")], "-ojson")
    told = by_name(done)["chat"]
    assert (done.returncode, told["change"]["action"], told["problem"]["reason"]) == (
        1,
        "Blocked",
        "NameClash",
    )
    cluster.apply(infd("chat"))
    assert stalled(cluster, "chat", "NameClash") == told["problem"]["message"]
    assert json.loads(done.stdout)["assumptions"] == []

    needed = "inferencedeployments.plimsoll.dev,gpupools.plimsoll.dev,nodes,pods,deployments.apps"
    cluster.kubectl("create", "serviceaccount", "reader")
    cluster.kubectl("create", "clusterrole", name := cluster.namespace, "--verb=list", f"--resource={needed}")
    cluster.kubectl(
        "create", "clusterrolebinding", name, f"--clusterrole={name}", f"--serviceaccount={name}:reader"
    )
    token = cluster.kubectl("create", "token", "reader").stdout.strip()
    cluster.control_plane.write_kubeconfig(kubeconfig := tmp_path / "reader", token, name)
    assumed = json.loads(plan(cluster, [infd("other")], "-ojson", kubeconfig=kubeconfig).stdout)[
        "assumptions"
    ]
    for plural in ("resourcequotas", "limitranges", "services"):
        assert f"You may not list {plural}, so the plan ignores them." in assumed
