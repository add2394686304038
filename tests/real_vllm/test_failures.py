"""Real failures get the right cause in status."""

import json

import pytest
from huggingface_hub import snapshot_download

from plimsoll.sandbox import controls
from tests.cluster.harness import condition
from tests.real_vllm.servers import CHAT, START_SECONDS, claim_of, resource, secret

CAUSES = {
    "long-context": "ContextTooLong",
    "small-cache": "KVCacheTooSmall",
    "unknown-flag": "BadArguments",
    "missing-revision": "WeightsNotFound",
    "missing-folder": "WeightsNotFound",
    "no-weight-files": "WeightsNotFound",
    "forbidden-weights": "WeightsUnreadable",
    "truncated-weights": "WeightsUnreadable",
    "no-gpu": "NoGPU",
    "empty-key": "BadAPIKey",
}


def annotated(name, value):
    return {"metadata": {"annotations": {name: value}}}


@pytest.fixture(scope="module")
def manifests(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("broken")
    for name in ("bare", "forbidden", "truncated"):
        snapshot_download(CHAT, local_dir=folder / name, allow_patterns=["*.json", "*.txt"])
    (folder / "forbidden" / "model.safetensors").touch(mode=0)
    (folder / "truncated" / "model.safetensors").write_bytes((10_000).to_bytes(8, "little") + b'{"model')
    volume = claim_of(cluster, "broken", folder)
    # The operator is told of a longer context than the checkpoint has.
    config = json.loads((folder / "bare" / "config.json").read_text()) | {"max_position_embeddings": 16_384}
    data = {"config.json": json.dumps(config)}
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config"}, "data": data})
    cluster.apply(secret("empty", ""))
    stated = {"configFrom": {"name": "config"}, "maxContext": 1024}
    fields = {
        "long-context": {"model": stated | {"maxContext": 16_384}},
        # With the shape pinned, there is no larger one to move to.
        "small-cache": {
            "placement": {"tensorParallel": 1, "pipelineParallel": 1},
            "podTemplate": annotated(controls.KV_CACHE_BYTES, "20e6"),
        },
        "unknown-flag": {"engine": {"args": ["--make-it-fast"]}},
        "missing-revision": {"model": stated | {"revision": "no-such-branch"}},
        "missing-folder": {"model": {"source": volume | {"path": "absent"}}},
        "no-weight-files": {"model": {"source": volume | {"path": "bare"}}},
        "forbidden-weights": {"model": {"source": volume | {"path": "forbidden"}}},
        "truncated-weights": {"model": {"source": volume | {"path": "truncated"}}},
        "no-gpu": {"podTemplate": annotated(controls.FAIL, "no-gpu")},
        "empty-key": {"endpoint": {"apiKeyFrom": {"name": "empty", "key": "key"}}},
    }
    return {name: resource(name, CHAT, **fields[name]) for name in CAUSES}


@pytest.fixture(scope="module")
def outcomes(cluster, manifests):
    """Each one's Stalled condition and log. Two run at a time, and go as soon as they have stalled."""
    waiting, running, found = list(manifests), [], {}

    def all_have_stalled():
        while waiting and len(running) < 2:
            running.append(waiting.pop())
            cluster.apply(manifests[running[-1]])
        for name in list(running):
            if stalled := condition(cluster.get("infd", name), "Stalled"):
                selector = f"--selector=plimsoll.dev/deployment={name}"
                log = cluster.kubectl("logs", "--previous", selector, "--tail=400", check=False)
                found[name] = stalled, log.stdout
                cluster.delete("infd", name)
                running.remove(name)
        return not (waiting or running)

    cluster.wait_for(all_have_stalled, "each to stall", 2 * START_SECONDS)
    return found


@pytest.mark.parametrize("name", CAUSES)
def test_the_cause_is_in_status(outcomes, name):
    stalled, log = outcomes[name]
    assert stalled["reason"] == CAUSES[name], log
