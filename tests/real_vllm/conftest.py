"""One sandbox whose pods run the real vLLM. These tests fail, and never skip, without it."""

import os
from pathlib import Path

import pytest

from plimsoll.sandbox import controls
from plimsoll.sandbox.cluster import Sandbox
from tests.cluster.harness import Cluster, Operator, install_chart
from tests.real_vllm.servers import API_KEY, CHAT, deploy, resource, secret

SCRAPE_SECONDS = 3


@pytest.fixture(scope="session")
def vllm():
    """The path of the `vllm` program."""
    assert os.environ.get("VLLM"), "run `make test-vllm`, which builds vLLM and names it in VLLM"
    return Path(os.environ["VLLM"])


@pytest.fixture(scope="session")
def cluster(vllm):
    """Shared by all tests, with the operator running. Each test deletes what it alone uses."""
    with Sandbox(load_seconds=0.2, vllm=vllm) as sandbox:
        cluster = Cluster(sandbox, "real")
        cluster.add_nodes("h100", 2)
        cluster.apply(secret("key", API_KEY))
        operator = Operator(cluster, install_chart(sandbox), [f"--scrape-interval={SCRAPE_SECONDS}s"], {})
        operator.start()
        yield cluster
        operator.assert_nothing_was_forbidden()
        assert "Traceback" not in cluster.kubelet_log()


def _chat(name, **fields):
    endpoint = {"apiKeyFrom": {"name": "key", "key": "key"}}
    return resource(
        name, CHAT, {"servedNames": ["smol", "alias"], "maxContext": 1024}, endpoint=endpoint, **fields
    )


@pytest.fixture(scope="session")
def chat(cluster):
    """A chat model from the Hub, behind an API key."""
    return deploy(cluster, _chat("chat"))[0]


@pytest.fixture(scope="session")
def simulated_chat(cluster):
    """The same resource on the stand-in, with none of its declared traffic."""
    manifest = _chat(
        "simulated-chat", podTemplate={"metadata": {"annotations": {controls.ENGINE: "simulated"}}}
    )
    return deploy(cluster, manifest)[0]
