"""Callers of a Service, which reach the pods that it selects."""

import threading
from contextlib import contextmanager

import openai

from tests.cluster.harness import is_ready


def endpoints(cluster, service, namespace=None):
    """The ready pods behind it."""
    selector = cluster.get("service", service, namespace)["spec"]["selector"]
    pods = cluster.list("pods", namespace, ",".join(map("=".join, selector.items())))
    return [pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]]


def url_of(pod):
    return f"http://{pod['status']['podIP']}:8000"


def client_of(pod, key="none"):
    """It never retries, and takes no proxy from the environment."""
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=f"{url_of(pod)}/v1", api_key=key, max_retries=0, timeout=120, http_client=http
    )


def ask(client, model, *contents, tokens=1, **options):
    messages = [{"role": "user", "content": each} for each in contents or ["Hello"]]
    return client.chat.completions.create(model=model, messages=messages, max_tokens=tokens, **options)


@contextmanager
def steady_calls(cluster, service, model, key):
    """Yields the outcomes: the name of the pod that was called, or the error."""
    outcomes, ended, clients = [], threading.Event(), {}

    def call():
        for turn in range(1000):
            name = None
            try:
                pods = endpoints(cluster, service)
                name = (pod := pods[turn % len(pods)])["metadata"]["name"]
                clients[name] = clients.get(name) or client_of(pod, key)
                assert len(list(ask(clients[name], model, tokens=3, stream=True))) == 4
                outcomes.append(name)
            except Exception as error:
                outcomes.append(RuntimeError(name, error, error.__cause__))
            if ended.wait(0.2):
                return

    thread = threading.Thread(target=call, daemon=True)
    thread.start()
    try:
        yield outcomes
    finally:
        ended.set()
        thread.join()
