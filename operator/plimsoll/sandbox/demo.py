"""The demo's questions to a sandbox: whether the models serve yet, and what they answer."""

import time

from plimsoll.api.base import Object
from plimsoll.api.names import RESOURCE_ANNOTATION
from plimsoll.sandbox.cluster import OperatorProcess, Sandbox
from plimsoll.sandbox.questions import QUESTION, ask

_QUESTIONS = 8  # enough to span a few scrapes


def condition(resource: Object, kind: str) -> Object:
    """Empty if it has none of that type."""
    conditions = resource.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == kind), {})


def is_serving(resource: Object) -> bool:
    """Ready, with headroom that has been read from traffic."""
    ready = condition(resource, "Ready").get("status") == "True"
    return ready and "throughput" in resource["status"].get("headroom", {})


def wait_until_settled(cluster: Sandbox, operator: OperatorProcess, seconds: float) -> list[Object]:
    """The resources, once each serves or has stalled, or the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        resources = cluster.api.list("inferencedeployments")
        settled = (
            is_serving(each) or condition(each, "Stalled").get("status") == "True" for each in resources
        )
        if all(settled) or time.monotonic() > deadline:
            return resources
        operator.process.check()
        cluster.kubelet.check()
        time.sleep(0.25)


def pods_of(resource: Object, pods: list[Object]) -> list[Object]:
    return [
        pod
        for pod in pods
        if pod["metadata"]["namespace"] == resource["metadata"]["namespace"]
        and pod["metadata"].get("annotations", {}).get(RESOURCE_ANNOTATION) == resource["metadata"]["name"]
    ]


def ask_questions(resource: Object, pods: list[Object]) -> str:
    """The question, and the last answer to it."""
    for _ in range(_QUESTIONS):
        answer = ask(resource, pods_of(resource, pods)[0])
        time.sleep(1)
    return f"{QUESTION} → {answer}"
