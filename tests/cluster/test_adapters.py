"""Adapters on the real control plane, in the stand-in engine."""

from tests.cluster.harness import condition, http_get, values
from tests.cluster.scenario import edit, pod_uids, ready, serving, status
from tests.rollout.test_adapters import chat, stored


def models(pod):
    return [
        each["id"] for each in http_get(f"http://{pod['status']['podIP']}:8000/v1/models").json()["data"][1:]
    ]


def test_adapters_come_and_go_and_reach_a_new_pod_with_the_operator_down(cluster, new_operator):
    def reach(**wanted):
        def states():
            return {each["name"]: each["reason"] for each in status(cluster, "chat").get("adapters", ())}

        cluster.wait_for(lambda: states() == wanted, f"adapters to be {wanted}")
        return condition(cluster.get("infd", "chat"), "AdaptersLoaded")

    cluster.add_nodes("h100")
    operator = new_operator("--scrape-interval=500ms")
    operator.start()
    cluster.apply(chat("sql"))
    ready(cluster, "chat")
    pods = pod_uids(cluster, "chat")
    assert reach(sql="Loaded")["status"] == "True"

    edit(cluster, "chat", model={"adapters": [stored(name) for name in ("new", "broken", "slow")]})
    failed = reach(new="Loaded", broken="Invalid", slow="Loading")
    assert (failed["status"], failed["reason"]) == ("False", "AdapterFailed")
    assert "broken is in 0 of 2 serving replicas" in failed["message"]
    assert ([models(each) for each in serving(cluster, "chat")], pod_uids(cluster, "chat")) == (
        [["new"]] * 2,
        pods,
    )
    ready(cluster, "chat")
    cluster.wait_for(
        lambda: values(operator.metrics(), "plimsoll_adapter_state", state="Failed"), "the metric"
    )

    data = cluster.get("configmap", "chat-adapter-list")["data"]
    cluster.patch("configmap", "chat-adapter-list", {"data": dict.fromkeys(data, "spoilt")})
    cluster.wait_for(lambda: cluster.get("configmap", "chat-adapter-list")["data"] == data, "its repair")

    operator.kill()
    cluster.delete("pod", cluster.pods("chat")[0]["metadata"]["name"])
    (fresh,) = cluster.wait_for(
        lambda: [each for each in serving(cluster, "chat") if each["metadata"]["uid"] not in pods],
        "a new pod",
    )
    assert models(fresh) == ["new"]
