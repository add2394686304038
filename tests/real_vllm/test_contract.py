"""What holds for the real vLLM holds for the sandbox's stand-in. Each test runs against both."""

import json
import re

import pytest

from plimsoll.telemetry.vllm import read_vllm
from plimsoll.vllm.metrics import ADAPTER_METRIC, VLLM_METRICS
from tests.cluster.harness import scrape, values

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 3, "ignore_eos": True}
ONCE = {"prompt": "Once upon", "max_tokens": 3, "ignore_eos": True}
# Names that only earlier releases export.
RETIRED = ("vllm:gpu_", "vllm:time_per_output_token_seconds")


@pytest.fixture(params=["chat", "simulated_chat"])
def server(request):
    return request.getfixturevalue(request.param)


def fields(value, path=""):
    """The path and type of each leaf of some JSON."""
    if isinstance(value, dict):
        return {found for key, each in value.items() for found in fields(each, f"{path}.{key}")}
    if isinstance(value, list):
        return {found for each in value for found in fields(each, f"{path}[]")}
    return {(path, type(value))}


def test_health_and_version(server):
    for path in ("/health", "/ping"):
        response = server.request(path, key=None)
        assert (response.status, response.data) == (200, b"")
    assert server.request("/version").json() == {"version": "0.35.0"}


def test_models_are_listed_under_each_name(server):
    listed = server.request("/v1/models").json()["data"]
    root = server.manifest["spec"]["model"]["id"]
    found = [(each["id"], each["root"], each["max_model_len"]) for each in listed]
    assert found == [("smol", root, 1024), ("alias", root, 1024)]


def test_a_whole_answer(server):
    found = server.request(COMPLETIONS, ONCE | {"model": "alias"}).json()
    (choice,) = found["choices"]
    assert (found["object"], found["model"], choice["finish_reason"]) == ("text_completion", "smol", "length")
    assert found["usage"].items() >= {"prompt_tokens": 2, "completion_tokens": 3, "total_tokens": 5}.items()
    assert choice["text"]


@pytest.mark.parametrize(("path", "body"), [(COMPLETIONS, ONCE), (CHAT, HELLO)])
def test_a_stream_ends_with_its_reason_then_usage_then_done(server, path, body):
    *events, done = (text for text, _ in server.stream(path, body))
    *chunks, usage = map(json.loads, events)
    assert (done, usage["choices"], usage["usage"]["completion_tokens"]) == ("[DONE]", [], 3)
    choices = [each["choices"][0] for each in chunks]
    assert [each["finish_reason"] for each in choices] == [None] * (len(choices) - 1) + ["length"]
    if path == CHAT:
        assert choices[0]["delta"] == {"role": "assistant", "content": ""}
    assert len({each["id"] for each in chunks}) == 1


def test_a_stream_closes_its_connection_and_a_whole_answer_does_not(server):
    assert server.request(COMPLETIONS, ONCE | {"stream": True}).headers["Connection"] == "close"
    assert "Connection" not in server.request(COMPLETIONS, ONCE).headers


@pytest.mark.parametrize(
    ("path", "body", "status", "kind", "param"),
    [
        (COMPLETIONS, ONCE | {"model": "other"}, 404, "NotFoundError", "model"),
        (COMPLETIONS, ONCE | {"max_tokens": 5000}, 400, "BadRequestError", "max_tokens"),
        (COMPLETIONS, ONCE | {"prompt": "cat " * 1100}, 400, "BadRequestError", "input_tokens"),
        (CHAT, {}, 400, "Bad Request", "body.messages"),
        (CHAT, '{"model":', 400, "Bad Request", "body"),
    ],
)
def test_a_bad_request(server, path, body, status, kind, param):
    response = server.request(path, body)
    error = response.json()["error"]
    assert (response.status, error["code"], error["type"]) == (status, status, kind)
    assert error["param"].startswith(param)


@pytest.mark.parametrize(
    ("path", "body", "key", "status", "answer"),
    [
        ("/nothing", None, True, 404, {"detail": "Not Found"}),
        ("/v1/embeddings", {"input": "a"}, True, 404, {"detail": "Not Found"}),
        (COMPLETIONS, None, True, 405, {"detail": "Method Not Allowed"}),
        (COMPLETIONS, ONCE, False, 401, {"error": "Unauthorized"}),
        ("/version", None, False, 401, {"error": "Unauthorized"}),
    ],
)
def test_a_wrong_path_method_or_key(server, path, body, key, status, answer):
    response = server.request(path, body, key=server.api_key if key else "wrong")
    assert (response.status, response.json()) == (status, answer)


@pytest.mark.parametrize(("path", "body"), [("/v1/models", None), (COMPLETIONS, ONCE), (CHAT, HELLO)])
def test_the_stand_in_has_no_field_that_the_real_one_lacks(chat, simulated_chat, path, body):
    assert fields(simulated_chat.request(path, body).json()) <= fields(chat.request(path, body).json())
    if body:
        ours, real = (
            [json.loads(text) for text, _ in each.stream(path, body)[:-1]] for each in (simulated_chat, chat)
        )
        assert fields(ours) <= fields(real)


def test_every_series_that_we_read_is_there(server):
    wanted = {name for name in VLLM_METRICS if not name.startswith(RETIRED)}
    wanted.remove(ADAPTER_METRIC)  # our own, in pods that have adapters
    assert wanted <= {each.name for each in scrape(f"{server.url}/metrics")}


def test_the_stand_ins_series_have_the_real_labels_and_buckets(chat, simulated_chat):
    ours, real = (scrape(f"{each.url}/metrics") for each in (simulated_chat, chat))
    settings = "vllm:cache_config_info"
    for name in {each.name for each in ours} - {settings, "http_requests_total"}:  # it has a series a path
        our_labels, real_labels = (
            {frozenset(each.labels.items()) for each in samples if each.name == name}
            for samples in (ours, real)
        )
        assert our_labels == real_labels, name
    our_settings, real_settings = (
        next(s.labels for s in each if s.name == settings) for each in (ours, real)
    )
    assert our_settings.keys() <= real_settings.keys()
    for key in ("cache_dtype", "enable_prefix_caching", "gpu_memory_utilization"):
        assert our_settings[key] == real_settings[key]


def test_a_request_is_counted(cluster, server):
    def counts():
        samples = scrape(f"{server.url}/metrics")
        counters = read_vllm(server.request("/metrics").data.decode(), 0).counters
        finished = sum(values(samples, "vllm:request_success_total", finished_reason="length"))
        return [finished, counters["sized"], counters["input_tokens"], counters["output_tokens"]]

    cluster.wait_for(lambda: values(scrape(f"{server.url}/metrics"), "vllm:num_requests_running") == [0])
    before = counts()
    server.request(COMPLETIONS, ONCE)
    assert [new - old for old, new in zip(before, counts(), strict=True)] == [1, 1, 2, 3]


def test_a_refused_request_counts_as_failed(chat):
    def counts():
        counters = read_vllm(chat.request("/metrics").data.decode(), 0).counters
        return [counters["answered"], counters["failed"]]

    chat.request(COMPLETIONS, ONCE)
    before = counts()
    assert [chat.request(COMPLETIONS, ONCE | more).status for more in ({}, {"model": "none"})] == [200, 404]
    assert [new - old for old, new in zip(before, counts(), strict=True)] == [2, 1]


@pytest.mark.parametrize(
    "line",
    [
        r"\(EngineCore pid=\d+\) INFO .*Loading model from scratch\.\.\.",
        r"\(EngineCore pid=\d+\) INFO .*Model loading took [\d.]+ GiB memory and [\d.]+ seconds",
        r".* [CG]PU KV cache size: [\d,]+ tokens, Maximum concurrency for 1,024 tokens per request: [\d.]+x",
        r"INFO:     Application startup complete\.",
    ],
)
def test_the_log_of_a_start(cluster, server, line):
    assert re.search(f"^{line}$", cluster.kubectl("logs", server.pod).stdout, re.MULTILINE)
