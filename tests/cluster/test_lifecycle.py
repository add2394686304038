"""The main job, from `kubectl apply` to deletion, with the real API server and scheduler."""

import json

from tests.cluster.harness import REPOSITORY, condition
from tests.cluster.scenario import edit, event, kstatus, pod_uids, pools_of, ready, stalled, status, workloads
from tests.manifests import LARGE, LLAMA_2_70B, infd, pool

TINY_CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 32000,
    "max_position_embeddings": 8192,
}


def config_map(text):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "private"},
        "data": {"config.json": text},
    }


def test_the_examples_land_on_the_pools_that_were_planned(cluster, operator):
    cluster.add_nodes("h100", 2)
    cluster.add_nodes("h200", 2)
    cluster.kubectl("apply", "-f", REPOSITORY / "examples")

    ready(cluster, "chat", pool="h100", tensorParallel=1, replicas=1)
    ready(cluster, "llama-70b", pool="h200", tensorParallel=1, replicas=1)
    deepseek = ready(cluster, "deepseek-r1", pool="h200", tensorParallel=8, replicas=1)
    assert [pools_of(cluster, name) for name in ("chat", "llama-70b", "deepseek-r1")] == [
        {"h100"},
        {"h200"},
        {"h200"},
    ]
    assert {each["verdict"] for each in deepseek["alternatives"] if each["pool"] == "h100"} == {"DoesNotFit"}
    assert deepseek["endpoint"] == f"http://deepseek-r1.{cluster.namespace}.svc:8000/v1"
    assert event(cluster, "deepseek-r1", "Planned")["message"] == deepseek["plan"]["reason"]

    header, *rows = (line.split() for line in cluster.kubectl("get", "infd").stdout.splitlines())
    assert header[1:8] == ["MODEL", "POOL", "GPU", "TP", "READY", "COST/H", "HEADROOM%"]
    assert rows[2][:7] == ["llama-70b", "meta-llama/Llama-2-70b-hf", "h200", "H200-SXM", "1", "1", "2.5"]


def test_pools_form_from_node_labels(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("long", **LLAMA_2_70B), infd("whole", LARGE))

    plan = ready(cluster, "long", pool="h100", tensorParallel=2, replicas=1)["plan"]
    assert plan["cost"]["referencePrices"]
    assert ready(cluster, "whole", weights="bf16")["plan"]["tensorParallel"] > 1


def test_a_new_resource_does_not_look_finished_before_the_operator_sees_it(cluster):
    assert kstatus(cluster.apply(infd("chat"))) == "InProgress"
    assert status(cluster, "chat") == {"observedGeneration": -1}


def test_edits_roll_out_and_traffic_edits_restart_nothing(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("chat"))
    ready(cluster, "chat")
    first = pod_uids(cluster, "chat")

    edit(cluster, "chat", traffic={"concurrency": 20})
    assert "20 concurrent" in ready(cluster, "chat")["plan"]["reason"]
    edit(cluster, "chat", scaling={"minReplicas": 2})
    ready(cluster, "chat", replicas=2)
    assert first < pod_uids(cluster, "chat")

    edit(cluster, "chat", engine={"args": ["--enable-auto-tool-choice", "--tool-call-parser=llama3_json"]})
    ready(cluster, "chat")
    assert not first & pod_uids(cluster, "chat")
    last_args = [pod["spec"]["containers"][0]["args"][-1] for pod in cluster.pods("chat")]
    assert last_args == ["--tool-call-parser=llama3_json"] * 2

    edit(cluster, "chat", engine=None)
    ready(cluster, "chat")
    assert "llama3_json" not in json.dumps(cluster.pods("chat"))


def test_children_are_repaired_and_go_with_their_owner(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("llama-3.1-8b"))
    service = ready(cluster, "llama-3.1-8b")["endpoint"].removeprefix("http://").partition(".")[0]
    (workload,) = workloads(cluster, "llama-3.1-8b")
    name = workload["metadata"]["name"]

    cluster.kubectl("scale", f"deployment/{name}", "--replicas=3")
    cluster.wait_for(
        lambda: cluster.get("deployment", name)["spec"] == workload["spec"], "the count to be put back"
    )
    cluster.kubectl("set", "image", f"deployment/{name}", "vllm=other")
    cluster.wait_for(
        lambda: cluster.get("deployment", name)["spec"] == workload["spec"], "the image to be put back"
    )
    selector = cluster.get("service", service)["spec"]["selector"]
    cluster.patch("service", service, {"spec": {"selector": {"also": "this"}}})
    cluster.wait_for(lambda: cluster.get("service", service)["spec"]["selector"] == selector, "the selector")
    for kind, child in (("service", service), ("pdb", service), ("deployment", name)):
        cluster.delete(kind, child)
        cluster.wait_for(
            lambda kind=kind, child=child: cluster.get(kind, child), f"the {kind} to be made again"
        )
    event(cluster, "llama-3.1-8b", "Repaired")
    ready(cluster, "llama-3.1-8b")

    cluster.kubectl("delete", "infd", "llama-3.1-8b")
    kinds = ("deployments", "services", "pdb", "pods")
    cluster.wait_for(lambda: not any(map(cluster.list, kinds)), "everything to go")
    cluster.holds_for(1, lambda: not any(map(cluster.list, kinds)), "nothing coming back")


def test_what_cannot_run_is_stalled_with_its_cause_and_harms_nothing(cluster, new_operator):
    operator = new_operator(environment={"HF_ENDPOINT": "http://127.0.0.1:1"}).start()
    cluster.add_nodes("h100")
    cluster.apply(infd("chat"))
    plan = ready(cluster, "chat")["plan"]
    pods, (workload,) = pod_uids(cluster, "chat"), workloads(cluster, "chat")
    cases = [
        ({"model": "deepseek-ai/DeepSeek-R1"}, "NeedsLeaderWorkerSet", "add a pool with 8 × H200-SXM"),
        ({"model": "nobody/nothing"}, "HubUnreachable", "configFrom"),
        ({"tp": 3}, "IllegalLayout", "remove placement.tensorParallel"),
        ({"engine": {"args": ["-tp", "2"]}}, "InvalidSpec", "use placement.tensorParallel"),
        ({"slo": {"tpot": "1ms"}}, "MissesSLO", "slo.tpot"),
        ({"podTemplate": {"spec": {"restartPolicy": "Never"}}}, "Rejected", "restartPolicy"),
        ({"podTemplate": {"spec": {"nodeSelecter": {"a": "b"}}}}, "InvalidSpec", "nodeSelecter"),
    ]
    for number, (spec, reason, advice) in enumerate(cases):
        cluster.apply(infd(f"new-{number}", **spec), infd("chat", **spec))
        assert advice in stalled(cluster, f"new-{number}", reason)
        assert event(cluster, f"new-{number}", reason)["type"] == "Warning"
        assert not workloads(cluster, f"new-{number}")
        assert "left unchanged" in stalled(cluster, "chat", reason)
        assert status(cluster, "chat")["plan"] == plan
        assert condition(cluster.get("infd", "chat"), "Available")["status"] == "True"
        assert workloads(cluster, "chat") == [workload]

    cluster.apply(infd("chat"))
    ready(cluster, "chat")
    assert pod_uids(cluster, "chat") == pods
    assert "Traceback" not in operator.log()


def test_kubectl_refuses_a_misspelt_field(cluster):
    refused = cluster.kubectl("apply", "-f-", stdin=infd("chat", trafic={"concurrency": 3}), check=False)
    assert 'unknown field "spec.trafic"' in refused.stderr
    assert cluster.get("infd", "chat") is None


def test_a_private_model_is_sized_from_its_config_map_and_outlives_it(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("private", {"id": "acme/private", "configFrom": {"name": "private"}}))
    assert "kubectl create configmap private" in stalled(cluster, "private", "ModelNotFound")
    cluster.apply(config_map("{not json"))
    assert "not valid JSON" in stalled(cluster, "private", "UnsupportedModel")
    cluster.apply(config_map(json.dumps(TINY_CONFIG)))
    ready(cluster, "private", modelSource="ConfigMap", maxContext=8192)
    pods = pod_uids(cluster, "private")

    cluster.delete("configmap", "private")
    operator.restart()
    edit(cluster, "private", replicas=2)
    assert "recorded" in ready(cluster, "private", replicas=2)["plan"]["warnings"][0]
    assert pods < pod_uids(cluster, "private")


def test_a_paused_resource_is_left_alone(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("chat"))
    ready(cluster, "chat")
    edit(cluster, "chat", paused=True, replicas=3)
    assert ready(cluster, "chat", replicas=1)["readyReplicas"] == 1
    assert condition(cluster.get("infd", "chat"), "Paused")["status"] == "True"
    edit(cluster, "chat", paused=False)
    ready(cluster, "chat", replicas=3)


def test_somebody_elses_object_is_never_taken_over(cluster, operator):
    cluster.add_nodes("h100")
    theirs = {"selector": {"app": "theirs"}, "ports": [{"port": 80}]}
    service = cluster.apply(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "chat"}, "spec": theirs}
    )
    cluster.apply(infd("chat"))
    assert "Service chat exists" in stalled(cluster, "chat", "NameClash")
    assert cluster.get("service", "chat") == service
    assert not workloads(cluster, "chat")

    cluster.delete("service", "chat")
    ready(cluster, "chat")


def test_a_pool_with_an_unknown_gpu_says_so(cluster, operator):
    cluster.apply(pool("typo", "H1000"))
    message = cluster.wait_for(lambda: condition(cluster.get("gpupool", "typo"), "Stalled"))["message"]
    assert "unknown GPU 'H1000'" in message


def test_sigterm_ends_the_operator_cleanly(operator):
    assert operator.stop() == 0
    assert "Traceback" not in operator.log()
