"""The real vllm-router and nginx, run from the rendered pods, in front of the stand-in."""

import json

import openai
import pytest
import urllib3

from plimsoll.sandbox import controls
from tests.cluster.callers import ask, client_of, endpoints, steady_calls, url_of
from tests.cluster.harness import condition, http_get, scrape, values
from tests.manifests import SMALL, infd, pool

KEY = "o$p'e\"n\\ (sesame)"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


def secret(name, key):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"api-key": key}}


def idle(name, model=SMALL, **spec):
    manifest = infd(name, model, **spec)
    manifest["metadata"]["annotations"] = {controls.LOAD_FACTOR: "0"}
    return manifest


def answered(pods):
    return [
        round(sum(values(scrape(f"{url_of(pod)}/metrics"), "vllm:request_success_total"))) for pod in pods
    ]


def status_of(pod, method, path, key=None, body=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return urllib3.request(method, url_of(pod) + path, json=body, headers=headers, retries=False).status


def routers(cluster):
    def both():
        pods = endpoints(cluster, "chat")
        return len(pods) == 2 and all("router" in pod["metadata"]["name"] for pod in pods) and pods

    return cluster.wait_for(both, "two routers behind the Service", 60)


def test_a_router_keeps_prefixes_together_and_opens_nothing(cluster, operator):
    cluster.add_nodes("h100", 1)
    cluster.patch("namespace", cluster.namespace, {"metadata": {"labels": RESTRICTED}})
    endpoint = {"routing": "CacheAware", "apiKeyFrom": {"name": "key"}}
    cluster.apply(pool("h100"), secret("key", KEY), idle("chat", replicas=3, endpoint=endpoint))
    cluster.wait_until_ready("chat", timeout=60)
    router, servers = routers(cluster)[0], cluster.pods("chat")
    client = client_of(router, KEY)
    assert [each.id for each in client.models.list()] == [SMALL]

    cluster.wait_for(lambda: http_get(f"{url_of(router)}/readiness").json()["healthy_workers"] == 3)

    # While one is busy the next prefix goes to another. Once all are idle, only the prefix tells them apart.
    topics = [f"topic-{number} " * 50 for number in range(3)]
    for stream in [ask(client, SMALL, each, tokens=200, stream=True) for each in topics]:
        list(stream)
    counts = []
    for topic in topics:
        before = answered(servers)
        for question in range(4):
            ask(client, SMALL, topic, f"question-{question}")
        counts.append([new - old for old, new in zip(before, answered(servers), strict=True)])
    assert sorted(counts) == [[0, 0, 4], [0, 4, 0], [4, 0, 0]]

    before, body = answered(servers), {"model": SMALL, "prompt": "Hello", "max_tokens": 1}
    for key in (None, "wrong"):
        for path in ("/v1/completions", "/v1/chat/completions", "/invocations", "/generate"):
            assert status_of(router, "POST", path, key, body | {"messages": []}) == 401
        assert status_of(router, "GET", "/v1/models", key) == 401
    assert answered(servers) == before
    removal = f"/remove_worker?url={url_of(servers[0])}"
    for method, path in (
        ("POST", removal),
        ("POST", "/add_worker"),
        ("GET", "/workers"),
        ("POST", "/flush_cache"),
    ):
        assert status_of(router, method, path, KEY) == 404
    with pytest.raises(urllib3.exceptions.NewConnectionError):
        urllib3.request("GET", f"http://{router['status']['podIP']}:30000/workers", retries=False)
    # What the router cannot parse gets the server's own answer.
    assert status_of(router, "POST", "/v1/chat/completions", KEY, {"messages": 3}) == 400

    account = f"--as=system:serviceaccount:{cluster.namespace}:chat-router"
    rights = cluster.kubectl("auth", "can-i", "--list", "--no-headers", account).stdout
    granted = [line.split() for line in rights.splitlines() if not line.startswith((" ", "self"))]
    assert granted == [["pods", "[]", "[]", "[list", "watch]"]]
    cluster.apply(idle("other", podTemplate={"spec": {"serviceAccountName": "chat-router"}}))
    refusal = cluster.wait_for(lambda: condition(cluster.get("infd", "other"), "Stalled"))
    assert "not open to models" in refusal["message"]

    operator.stop()
    cluster.delete("pod", servers[0]["metadata"]["name"])
    cluster.wait_for(
        lambda: len(endpoints(cluster, "chat-servers")) == 3 and servers[0] not in cluster.pods("chat")
    )
    (new,) = (each for each in cluster.pods("chat") if url_of(each) not in map(url_of, servers))
    cluster.wait_for(lambda: url_of(new) in cluster.kubectl("logs", router["metadata"]["name"]).stdout)
    assert ask(client, SMALL).usage.completion_tokens == 1


def test_no_request_fails_as_a_router_comes_and_goes(cluster, operator):
    cluster.add_nodes("h100", 1)
    endpoint = {"networkPolicy": {"allowFrom": [{"podSelector": {"matchLabels": {"app": "web"}}}]}}
    drain = {"metadata": {"annotations": {controls.DRAIN_SECONDS: "2"}}}  # stands for the preStop hook
    cluster.apply(pool("h100"), idle("chat", replicas=2, endpoint=endpoint, podTemplate=drain))
    cluster.wait_until_ready("chat")

    def lets_routers_in():
        return "router" in json.dumps(cluster.get("networkpolicy", "chat")["spec"])

    with steady_calls(cluster, "chat", SMALL, "none") as outcomes:
        cluster.patch("infd", "chat", {"spec": {"endpoint": {"routing": "CacheAware"}}})
        cluster.wait_until_ready("chat", timeout=60)
        router = routers(cluster)[0]
        cluster.wait_for(lambda: router["metadata"]["name"] in outcomes)
        cluster.patch("infd", "chat", {"spec": {"endpoint": {"routing": "Service"}}})
        cluster.wait_for(
            lambda: "deletionTimestamp" in cluster.get("pod", router["metadata"]["name"])["metadata"]
        )
        cluster.wait_until_ready("chat")
        assert lets_routers_in()  # a connection that was kept alive is still served
        assert [each.id for each in client_of(router).models.list()] == [SMALL]
        assert ask(client_of(router), SMALL).usage.completion_tokens == 1
    assert [each for each in outcomes if isinstance(each, Exception)] == []

    cluster.wait_for(lambda: not lets_routers_in(), "the routers to drain", 40)
    for kind in (
        "deployment",
        "role",
        "rolebinding",
        "serviceaccount",
        "networkpolicy",
        "poddisruptionbudget",
    ):
        cluster.wait_for(lambda kind=kind: not cluster.get(kind, "chat-router"), f"the {kind} to go")


def test_one_url_lists_and_routes_the_models_that_ask_for_it(cluster, operator):
    def member(name, served_names, key=None, **more):
        endpoint = {"sharedName": "models", **more} | ({"apiKeyFrom": {"name": key}} if key else {})
        return idle(name, {"id": SMALL, "servedNames": served_names}, endpoint=endpoint)

    def listed(key):
        try:
            return [
                [each.id for each in client_of(pod, key).models.list()]
                for pod in endpoints(cluster, "models")
            ]
        except openai.AuthenticationError:
            return "refused"

    cluster.add_nodes("h100", 1)
    cluster.patch("namespace", cluster.namespace, {"metadata": {"labels": RESTRICTED}})
    cluster.apply(pool("h100"), secret("key", KEY), secret("other", "other-key"))
    cluster.apply(
        member("a", ["org/chat-1.5", "default"], "key"), member("b", ["code"], "other", routing="CacheAware")
    )
    cluster.apply(member("c", ["open"]), idle("private", {"id": SMALL, "servedNames": ["private"]}))
    cluster.apply(member("foreign", ["foreign"]), namespace=cluster.add_namespace("other"))
    cluster.wait_for(lambda: listed(KEY) == 2 * [["org/chat-1.5", "default", "open"]], "the list", 40)
    cluster.wait_for(lambda: listed("other-key") == 2 * [["code", "open"]], "the other key's list")
    assert listed("wrong") == 2 * [["open"]]
    cluster.wait_until_ready("a")
    cluster.wait_until_ready("b")

    proxy = endpoints(cluster, "models")[0]
    client = client_of(proxy, KEY)
    assert ask(client, "default").model == "org/chat-1.5"
    assert [each.model for each in ask(client, "open", tokens=2, stream=True)] == 3 * ["open"]
    assert ask(client_of(proxy, "other-key"), "code").model == "code"
    # Only the top-level field counts, however far into the body it is.
    decoys = {"metadata": {"model": "open"}, "padding": ['{"model": "open"} \\'] * 25_000}
    body = decoys | {"messages": [{"content": '"model": "open"'}], "model": "org/chat-1.5", "max_tokens": 1}
    answer = urllib3.request(
        "POST",
        f"{url_of(proxy)}/v1/chat/completions",
        body=json.dumps(body).replace("/", "\\/"),
        headers={"Authorization": f"Bearer {KEY}"},
    )
    assert answer.json()["model"] == "org/chat-1.5"
    with pytest.raises(openai.NotFoundError) as raised:
        client.audio.transcriptions.create(model="open", file=b"RIFF")
    assert raised.value.response.json() == {"detail": "Not Found"}  # the stand-in's word, so it got there
    with pytest.raises(openai.AuthenticationError):
        ask(client, "code")
    for name in ("private", "foreign", "OPEN", "org/chat-1x5"):
        with pytest.raises(openai.NotFoundError, match="names no model"):
            ask(client, name)

    address = cluster.get("service", "models")["spec"]["clusterIP"]
    with steady_calls(cluster, "models", "code", "other-key") as outcomes:
        cluster.delete("infd", "a")
        cluster.delete("infd", "c")
        cluster.wait_for(lambda: listed("other-key") == 2 * [["code"]], "the others to leave the list")
    assert [each for each in outcomes if isinstance(each, Exception)] == []
    assert cluster.get("service", "models")["spec"]["clusterIP"] == address
    assert listed(KEY) == "refused"
    cluster.patch("infd", "b", {"spec": {"endpoint": {"sharedName": None}}})
    cluster.wait_for(
        lambda: not (cluster.get("service", "models") or cluster.get("deployment", "models-shared"))
    )
