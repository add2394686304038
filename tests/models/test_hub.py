import json
import os
import re
from dataclasses import replace

import pytest
from huggingface_hub import constants

from plimsoll.errors import HubUnreachableError, ModelGatedError, ModelNotFoundError, PlimsollError
from plimsoll.models.catalogue import lookup
from plimsoll.models.hub import fetch_shape
from plimsoll.models.selection import select_model
from plimsoll.models.sources import ModelQuery, resolve, shape_from_file
from tests.models.mock_hub import CONFIG, MODEL, gated, serving_hub
from tests.sizing.model_configs import LLAMA_8B
from tests.workload.rendering import spec_of

SUMMARY = f"/api/models/{MODEL}/revision/main?blobs=true"
LLAMA_BYTES = 16_060_522_496


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    return tmp_path / "plimsoll"


@pytest.fixture
def hub(monkeypatch):
    with serving_hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


def listing(**sizes):
    return {"siblings": [{"rfilename": f"{name}.safetensors", "size": size} for name, size in sizes.items()]}


def test_the_hub_is_the_last_source_and_gets_the_token(hub):
    found = resolve(ModelQuery(MODEL), token="secret\n")
    assert (found.source, found.shape.weight_bytes) == ("Hub", LLAMA_BYTES)
    assert {token for _, token in hub.requests} == {"Bearer secret"}


def test_the_sidecar_is_read(hub):
    hub.routes[f"/{MODEL}/resolve/main/hf_quant_config.json"] = {"quantization": {"quant_algo": "FP8"}}
    assert fetch_shape(MODEL).weight_dtype == "fp8"


def test_the_files_size_wins_over_the_config_and_the_user_s_over_both(hub):
    hub.routes[SUMMARY] = listing(model=10**10, vision=10**10, consolidated=2 * 10**10)
    assert fetch_shape(MODEL).weight_bytes == 2 * 10**10
    stated = fetch_shape(MODEL, weight_bytes=10**9)
    assert (stated.weight_bytes, stated.checkpoint_bytes) == (10**9, 2 * 10**10)


def test_a_stored_copy_of_a_tied_head_is_downloaded_but_not_loaded(hub):
    hub.routes |= {CONFIG: LLAMA_8B | {"tie_word_embeddings": True}, SUMMARY: listing(model=LLAMA_BYTES)}
    shape = fetch_shape(MODEL)
    assert (shape.weight_bytes, shape.checkpoint_bytes) == (LLAMA_BYTES - 128256 * 4096 * 2, LLAMA_BYTES)


def test_fp32_files_load_at_half_their_size(hub):
    hub.routes[SUMMARY] = {"safetensors": {"parameters": {"F32": LLAMA_BYTES // 2}}}
    shape = fetch_shape(MODEL)
    assert (shape.weight_bytes, shape.checkpoint_bytes) == (LLAMA_BYTES, 2 * LLAMA_BYTES)


@pytest.mark.parametrize(("tag", "task"), [("feature-extraction", "embed"), ("text-ranking", "score")])
def test_sentence_transformers_are_recognised(hub, tag, task):
    hub.routes[SUMMARY] = {"pipeline_tag": tag}
    hub.routes[f"/{MODEL}/resolve/main/modules.json"] = [{"type": "sentence_transformers.models.Pooling"}]
    hub.routes[f"/{MODEL}/resolve/main/sentence_bert_config.json"] = {"max_seq_length": 256}
    shape = fetch_shape(MODEL)
    assert (shape.task, shape.max_context) == (task, 256)


@pytest.mark.parametrize(
    ("answer", "token", "error", "words"),
    [
        ((401, "RepoNotFound"), None, ModelNotFoundError, "private.*HF_TOKEN.*configFrom"),
        ((403, ""), None, ModelNotFoundError, "not found"),
        ((404, "RevisionNotFound"), None, ModelNotFoundError, "spec.model.revision"),
        ((404, "EntryNotFound"), None, ModelNotFoundError, "GGUF"),
        ((401, "GatedRepo"), None, ModelGatedError, "licence.*HF_TOKEN.*configFrom"),
        ((401, ""), "secret", ModelGatedError, "refused the token"),
        (LLAMA_8B, "sec\nret", ModelGatedError, "characters"),
        ((503, ""), None, HubUnreachableError, "503.*configFrom"),
        ((429, ""), None, HubUnreachableError, "429"),
        (b"<html>", None, HubUnreachableError, "not JSON"),
        (lambda handler: None, None, HubUnreachableError, "could not be reached"),
    ],
)
def test_each_failure_has_its_own_way_out(hub, answer, token, error, words):
    hub.routes[CONFIG] = answer
    with pytest.raises(error, match=words) as raised:
        fetch_shape(MODEL, token=token)
    assert "secret" not in str(raised.value)


def test_a_slip_gets_a_suggestion(hub):
    hub.routes["/Qwen/Qwen3-32/resolve/main/config.json"] = (404, "RepoNotFound")
    with pytest.raises(ModelNotFoundError, match="Did you mean Qwen/Qwen3-32B"):
        fetch_shape("Qwen/Qwen3-32")


def silence(handler):
    handler.server.stopping.wait(10)


def trickle(handler):
    handler.send_response(200)
    handler.end_headers()
    for _ in range(500):
        handler.server.stopping.wait(0.02)
        handler.wfile.write(b" ")


@pytest.mark.parametrize("answer", [silence, trickle])
def test_the_deadline_holds_whatever_the_library_s_settings(hub, monkeypatch, answer):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 10**9)
    hub.routes[CONFIG] = answer
    with pytest.raises(HubUnreachableError, match=r"no full answer in 0\.2 s"):
        fetch_shape(MODEL, timeout_seconds=0.2)


@pytest.mark.parametrize(
    ("model_id", "revision"),
    [
        ("/models/a", "main"),
        ("../a", "main"),
        ("http://127.0.0.1/a", "main"),
        ("a/b?c", "main"),
        ("", "main"),
        (MODEL, ".."),
    ],
)
def test_an_id_is_never_a_path_or_a_url(hub, model_id, revision):
    with pytest.raises(ModelNotFoundError):
        fetch_shape(model_id, revision)
    assert hub.requests == []


def test_the_cache_spares_the_hub_and_outlasts_an_outage(hub, cache):
    first = fetch_shape(MODEL)
    hub.requests.clear()
    hub.routes[CONFIG] = (503, "")
    assert (fetch_shape(MODEL), hub.requests) == (first, [])
    (entry,) = cache.iterdir()
    os.utime(entry, (0, 0))
    assert (fetch_shape(MODEL), len(hub.requests)) == (first, 1)
    entry.write_text("{")
    with pytest.raises(HubUnreachableError):
        fetch_shape(MODEL)


def test_what_a_token_fetched_is_not_served_without_it(hub):
    hub.routes[CONFIG] = gated("secret")
    fetch_shape(MODEL, token="secret")
    for token in (None, "another"):
        with pytest.raises(ModelGatedError):
            fetch_shape(MODEL, token=token)


def test_a_resource_names_no_url_and_no_file(hub, tmp_path, monkeypatch):
    (tmp_path / "local/model").mkdir(parents=True)
    (tmp_path / "local/model/config.json").write_text(json.dumps(LLAMA_8B))
    monkeypatch.chdir(tmp_path)
    with serving_hub() as elsewhere:
        folder = tmp_path / "local/model"
        places = [f"{elsewhere.url}/{MODEL}", str(folder), f"file://{folder}", "./local/model", "local/model"]
        for place in [*places, f"a/../../../{MODEL}/resolve/main", f"{MODEL}/resolve/main/config.json#"]:
            draft = {"args": ["--speculative-config", json.dumps({"model": place})]}
            for fields in (
                {"model": {"id": place}},
                {"model": {"id": MODEL, "revision": place}},
                {"engine": draft},
            ):
                with pytest.raises(PlimsollError):
                    select_model(spec_of(**fields), None, resolve)
        assert elsewhere.requests == []
    asked = [path for path, _ in hub.requests]
    assert "/local/model/resolve/main/config.json" in asked
    assert all(re.fullmatch(r"/(local|acme)/model/resolve/[^/]+/config\.json", path) for path in asked)


def test_the_cache_stays_within_its_size(hub, cache, monkeypatch):
    monkeypatch.setattr("plimsoll.models.hub._MAX_CACHE_BYTES", 16_000)
    for index in range(50):
        fetch_shape(MODEL, token=f"token{index}")
    assert 15_000 < sum(entry.stat().st_size for entry in cache.iterdir()) <= 16_000


def test_a_config_past_the_limit_is_refused(hub, tmp_path):
    hub.routes[CONFIG] = huge = json.dumps(LLAMA_8B).encode() + b" " * 32 * 2**20
    with pytest.raises(PlimsollError, match="larger than 32 MiB"):
        fetch_shape(MODEL)
    (tmp_path / "config.json").write_bytes(huge)
    with pytest.raises(PlimsollError, match="larger than 32 MiB"):
        shape_from_file(tmp_path)


def test_a_cache_that_cannot_be_written_is_no_error(hub, cache):
    cache.write_text("a file where the folder should be")
    assert fetch_shape(MODEL).weight_bytes == LLAMA_BYTES


@pytest.mark.parametrize(
    ("model_id", "parameters", "task", "context"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 134_515_008, "generate", 8192),
        ("sentence-transformers/all-MiniLM-L6-v2", 22_713_216, "embed", 256),
    ],
)
def test_the_real_hub(model_id, parameters, task, context):
    try:
        shape = fetch_shape(model_id)
    except HubUnreachableError as error:
        pytest.skip(str(error))
    assert (shape.parameters, shape.task, shape.max_context) == (parameters, task, context)
    assert shape.weight_bytes == pytest.approx(2 * parameters, rel=0.001)
    if listed := lookup(model_id):
        assert replace(listed, checkpoint_bytes=shape.checkpoint_bytes) == shape
