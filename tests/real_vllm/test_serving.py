"""Real models answer through the pods that we render."""

import pytest
from huggingface_hub import snapshot_download

from tests.real_vllm.servers import CHAT, EMBEDDER, RERANKER, claim_of, deploy, resource

QUESTION = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}
ABOUT_PARIS, ABOUT_FISH = "Paris is the capital of France.", "Salmon swim upstream to spawn."


@pytest.fixture(scope="module")
def servers(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    snapshot_download(
        CHAT, local_dir=folder / "smol", allow_patterns=["*.json", "*.txt", "model.safetensors"]
    )
    source = claim_of(cluster, "weights", folder) | {"path": "smol"}
    offline = {"env": [{"name": "HF_HUB_OFFLINE", "value": "1"}]}
    manifests = {
        "embedder": resource("embedder", EMBEDDER),
        "reranker": resource("reranker", RERANKER, {"servedNames": ["ranker"]}),
        "from-volume": resource("from-volume", CHAT, {"source": source}, engine=offline),
    }
    yield dict(zip(manifests, deploy(cluster, *manifests.values()), strict=True))
    for name in manifests:
        cluster.delete("infd", name)


def answer(server, path, body):
    response = server.request(path, body)
    assert response.status == 200, response.data
    return response.json()


@pytest.mark.parametrize("name", ["smol", "alias"])
def test_a_chat_model_answers_under_each_served_name(chat, name):
    found = answer(chat, "/v1/chat/completions", QUESTION | {"model": name, "max_tokens": 12})
    assert "Paris" in found["choices"][0]["message"]["content"]


def test_a_model_from_a_volume_answers_under_its_id_without_the_hub(servers):
    found = answer(servers["from-volume"], "/v1/chat/completions", QUESTION | {"max_tokens": 12})
    assert found["model"] == CHAT
    assert "Paris" in found["choices"][0]["message"]["content"]


def test_an_embedder_puts_like_texts_together(servers):
    texts = ["Which city is France's capital?", ABOUT_PARIS, ABOUT_FISH]
    found = answer(servers["embedder"], "/v1/embeddings", {"input": texts})
    question, *others = (each["embedding"] for each in found["data"])
    paris, fish = (sum(a * b for a, b in zip(question, each, strict=True)) for each in others)
    assert (found["model"], len(question)) == (EMBEDDER, 384)
    assert paris > 0.7 > 0.2 > fish


def test_a_reranker_puts_the_answer_first(servers):
    body = {"query": "What is the capital of France?", "documents": [ABOUT_FISH, ABOUT_PARIS]}
    found = answer(servers["reranker"], "/v1/rerank", body)
    assert (found["model"], [each["index"] for each in found["results"]]) == ("ranker", [1, 0])


def test_pooling_models_report_headroom_too(cluster, servers):
    for name in ("embedder", "reranker"):
        cluster.wait_for(
            lambda name=name: "throughput" in cluster.get("infd", name)["status"]["headroom"], name
        )


def test_the_key_closes_every_path_but_health_and_metrics(chat):
    routes = chat.request("/openapi.json").json()["paths"]
    assert {"/invocations", "/tokenize", "/scale_elastic_ep"} <= routes.keys()
    open_paths = {
        path
        for path, methods in routes.items()
        for method in methods
        for key in (None, "wrong")
        if chat.request(path, "{}", method=method.upper(), key=key).status != 401
    }
    assert open_paths | {"/metrics"} == {"/health", "/health_generate", "/ping", "/metrics"}
    assert chat.request("/metrics", key=None).status == 200
    assert chat.request("/tokenize", {"prompt": "a"}).status == 200


def test_a_browsers_preflight_needs_no_key_and_runs_nothing(chat):
    headers = {"Origin": "http://localhost", "Access-Control-Request-Method": "POST"}
    response = chat.request("/v1/completions", method="OPTIONS", key=None, headers=headers)
    assert (response.status, response.data) == (400, b"Disallowed CORS origin")  # vLLM's own answer
