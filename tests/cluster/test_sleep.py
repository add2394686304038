"""Sleep on the real control plane, with real wakers before the stand-in engine. No client ever retries."""

import threading
import time
from contextlib import contextmanager

import urllib3

from plimsoll.sandbox import controls
from tests.argo import argo_health
from tests.cluster.harness import RESTRICTED, condition, values
from tests.kstatus import kstatus
from tests.manifests import SMALL, infd
from tests.real_vllm.servers import API_KEY, secret
from tests.real_vllm.service import service

KEY = {"Authorization": f"Bearer {API_KEY}"}


def deploy(cluster, idle_for="1s", **spec):
    cluster.add_nodes("h100", 1, gpus=1)
    cluster.patch("namespace", cluster.namespace, {"metadata": {"labels": RESTRICTED}})
    endpoint = {"apiKeyFrom": {"name": "key", "key": "key"}, "networkPolicy": {}}
    manifest = infd("chat", scaling={"minReplicas": 0, "scaleDownAfter": idle_for}, endpoint=endpoint, **spec)
    manifest["metadata"]["annotations"] = {controls.LOAD_FACTOR: "0"}
    cluster.apply(secret("key", API_KEY), manifest)


def phase(cluster, name="chat"):
    return cluster.get("infd", name)["status"]["sleep"]["phase"]


def wait_until_asleep(cluster):
    def asleep():
        return phase(cluster) == "Asleep" and not cluster.list("pods", labels="plimsoll.dev/deployment=chat")

    cluster.wait_for(asleep, "it to sleep", 60)


def complete(pool, headers=KEY, **body):
    body = {"model": SMALL, "prompt": "Once", "max_tokens": 2, **body}
    return pool.request("POST", "/v1/completions", json=body, headers=headers, timeout=60, retries=False)


@contextmanager
def every_moment(ask):
    """Yields the statuses, which come in until it is left."""
    statuses, ended, deadline = [], threading.Event(), time.monotonic() + 120

    def run():
        while not ended.wait(0.1) and time.monotonic() < deadline:
            try:
                statuses.append(ask().status)
            except urllib3.exceptions.HTTPError as error:
                statuses.append(repr(error))

    (thread := threading.Thread(target=run, daemon=True)).start()
    try:
        yield statuses
    finally:
        ended.set()
        thread.join()


def test_it_sleeps_and_wakes_and_neither_switch_loses_a_request(cluster, new_operator):
    operator = new_operator("--scrape-interval=500ms").start()
    drain = {"metadata": {"annotations": {controls.DRAIN_SECONDS: "1"}}}
    deploy(cluster, "3s", podTemplate=drain)
    cluster.wait_for(lambda: condition(cluster.get("infd", "chat"), "Available")["status"] == "True")
    with service(cluster, "chat") as (url, used), urllib3.connection_from_url(url, maxsize=2) as pool:
        # It lists the models all along, on a kept-alive connection where it may. That keeps nothing awake.
        def listing():
            return pool.request("GET", "/v1/models", headers=KEY, retries=False)

        with every_moment(listing) as listings:
            wait_until_asleep(cluster)
            stored = cluster.get("infd", "chat")
            assert (kstatus(stored), argo_health(stored)[0]) == ("Current", "Healthy")
            assert complete(pool, headers={"Authorization": "Bearer wrong"}).status == 401
            operator.restart()
            cluster.holds_for(1.5, lambda: not cluster.pods("chat"), "its sleep")
            assert values(operator.metrics(), "plimsoll_sleep_phase", phase="Asleep") == [1]

            with every_moment(lambda: complete(pool)) as statuses:
                assert complete(pool, stream=True).data.endswith(b"data: [DONE]\n\n")
                (pod,) = cluster.pods("chat")
                cluster.wait_for(lambda: pod["status"]["podIP"] in used, "the wakers to be out of the path")
        assert (set(listings), set(statuses), phase(cluster)) == ({200}, {200}, "Awake")
    wakers = cluster.list("pods", labels="plimsoll.dev/helper=waker")
    assert [each["spec"]["automountServiceAccountToken"] for each in wakers] == [False, False]
    assert not [each for each in cluster.events("chat") if each["reason"] == "Repaired"]


def test_a_caller_is_told_that_there_is_no_room_and_is_answered_once_there_is(cluster, new_operator):
    operator = new_operator("--scrape-interval=500ms").start()
    deploy(cluster)
    wait_until_asleep(cluster)
    cluster.apply(infd("other"))
    cluster.wait_until_ready("other")
    with service(cluster, "chat") as (url, _), urllib3.connection_from_url(url) as pool:
        cluster.patch("infd", "chat", {"spec": {"scaling": {"scaleDownAfter": "1h"}}})
        refused = complete(pool)
        assert (refused.status, refused.headers["Retry-After"]) == (503, "30")
        assert "there is no room for a replica" in refused.json()["error"]["message"]
        cluster.wait_for(
            lambda: condition(cluster.get("infd", "chat"), "Stalled")["reason"] == "ReplicasMissing"
        )
        cluster.wait_for(lambda: values(operator.metrics(), "plimsoll_wake_refused_requests_total") == [1])
        assert values(operator.metrics(), "plimsoll_wake_held_requests") == [0]
        cluster.delete("infd", "other")
        cluster.wait_for(lambda: complete(pool).status == 200, "an answer")
