"""A scale-down and a rollout under load lose no request. No client here ever retries."""

import json
import threading
import time
from contextlib import contextmanager

import urllib3

from tests.real_vllm.servers import CHAT, START_SECONDS, deploy, resource, wait_until_serving
from tests.real_vllm.service import service

# Tokens, and whether they are streamed. The long ones keep a pod draining while the short ones come back.
CLIENTS = 2 * [(2, False), (4, True)] + [(250, True), (250, False)]


def complete(pool, tokens, streams):
    """Returns what is wrong with the answer, if anything."""
    body = {"model": CHAT, "prompt": "Once", "max_tokens": tokens, "ignore_eos": True, "stream": streams}
    body |= {"stream_options": {"include_usage": True}} if streams else {}
    try:
        response = pool.request("POST", "/v1/completions", json=body, timeout=300, retries=False)
        text = response.data.decode()
        last = text.split("data: ")[-2] if streams and text.endswith("[DONE]\n\n") else text
        return None if json.loads(last).get("usage", {}).get("completion_tokens") == tokens else text
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        return repr(error)


@contextmanager
def load(url, clients):
    """Each client keeps its connection for as long as the server lets it. Yields the answers' faults."""
    answers, ended, deadline = [], threading.Event(), time.monotonic() + 2 * START_SECONDS

    def run(tokens, streams):
        with urllib3.connection_from_url(url, maxsize=1) as pool:
            while not ended.wait(0.5) and time.monotonic() < deadline:
                answers.append(complete(pool, tokens, streams))

    threads = [threading.Thread(target=run, args=each, daemon=True) for each in clients]
    for thread in threads:
        thread.start()
    try:
        yield answers
    finally:
        ended.set()
        for thread in threads:
            thread.join()


def test_no_request_is_lost(cluster):
    def uids():
        return {pod["metadata"]["uid"] for pod in cluster.list("pods", labels="plimsoll.dev/deployment=busy")}

    deploy(cluster, resource("busy", CHAT, replicas=2))
    # The next pod gets a hook that only sleeps, to show below that these clients notice a lost request.
    hook = {"preStop": {"exec": {"command": ["sleep", "10"]}}}
    template = {"spec": {"containers": [{"name": "vllm", "lifecycle": hook}]}}
    with service(cluster, "busy") as (url, used):
        with load(url, CLIENTS) as answers:
            cluster.wait_for(lambda: len(used) == 2 and len(answers) >= 8, "both pods to be busy", 300)
            cluster.patch("infd", "busy", {"spec": {"replicas": 1}})
            cluster.wait_for(lambda: len(uids()) == 1, "a pod to go", 300)
            old = uids()
            cluster.patch("infd", "busy", {"spec": {"podTemplate": template}})
            wait_until_serving(cluster, "busy")
            cluster.wait_for(lambda: not old & uids(), "the old pod to go", 300)
        assert len(used) == 3
        assert [fault for fault in answers if fault] == []

        with load(url, [(2, False), (400, True)]) as answers:
            cluster.wait_for(lambda: answers, "a kept-alive connection", 300)
            cluster.delete("infd", "busy")
            fault = cluster.wait_for(lambda: next(filter(None, answers), None), "a lost request", 300)
        assert json.loads(fault)  # vLLM's own answer on the old connection, and no failure to connect
