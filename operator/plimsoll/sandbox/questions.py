"""The traffic of `plimsoll demo --vllm`: real pods get no declared traffic, so they are asked something."""

import urllib3

from plimsoll.api.base import Object
from plimsoll.api.names import ENGINE_PORT

QUESTION = "What is the capital of France?"


def ask(resource: Object, pod: Object) -> str:
    """The pod's answer to `QUESTION`, or why it gave none."""
    model = resource["spec"]["model"]
    body = {
        "model": (model.get("servedNames") or [model["id"]])[0],
        "messages": [{"role": "user", "content": QUESTION}],
        "max_tokens": 24,
        "temperature": 0,
    }
    url = f"http://{pod['status']['podIP']}:{ENGINE_PORT}/v1/chat/completions"
    try:
        response = urllib3.request("POST", url, json=body, timeout=120, retries=False)
    except urllib3.exceptions.HTTPError as error:
        return f"(none: {error})"
    if response.status != 200:
        return f"(none: HTTP {response.status}; only a chat model without an API key can be asked)"
    return " ".join(response.json()["choices"][0]["message"]["content"].split())
