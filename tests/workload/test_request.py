"""From a spec and its arguments to the planner's input."""

import re

import pytest

from plimsoll.api.resource import Resource
from plimsoll.api.validation import SpecError
from plimsoll.vllm.image import read_image
from plimsoll.workload.request import ModelInput, plan_request
from tests.workload.rendering import MODEL, RECORD, official


def request(version="0.35.0", model=None, args=(), running_context=0, **fields):
    spec = {"model": {"id": MODEL, **(model or {})}, "engine": {"args": list(args)}, **fields}
    return plan_request(
        Resource("default", "chat", spec),
        ModelInput(RECORD.model_shape, "Catalogue", "hash"),
        read_image(official(version)),
        running_context=running_context,
    )


def lengths(tokens_in, tokens_out, **more):
    return {"requests": [{"inputTokens": tokens_in, "outputTokens": tokens_out, **more}]}


def test_defaults():
    demand = request().demand
    assert (demand.load.kind, demand.load.amount, demand.headroom_fraction) == ("concurrency", 8, 0.15)
    assert (demand.mix[0].input_tokens, demand.mix[0].output_tokens) == (1000, 250)
    assert (request().weights, request().kv_caches) == (("bf16",), ("bf16",))
    assert request(precision={"weights": "cheapest"}).weights == ("bf16", "fp8")


@pytest.mark.parametrize(
    ("fields", "context"),
    [
        ({}, 32_768),
        ({"model": {"maxContext": "8K"}}, 8192),
        ({"traffic": lengths(50_000, 1000)}, 51_200),
        ({"traffic": lengths(50_000, 1000, spreadPercent=50)}, 76_800),
        ({"traffic": lengths(120_000, 1000, spreadPercent=50)}, 131_072),
        ({"running_context": 51_200}, 51_200),
        ({"model": {"maxContext": "256K"}, "args": ["--hf-overrides.rope_parameters.factor=2"]}, 262_144),
        (
            {"model": {"maxContext": "256K"}, "args": ['--hf-overrides={"text_config":{"rope_theta":1}}']},
            262_144,
        ),
    ],
)
def test_context(fields, context):
    assert request(**fields).demand.engine.max_context == context


def test_the_default_lengths_yield_to_a_short_context():
    (each,) = request(model={"maxContext": 500}).demand.mix
    assert (each.input_tokens, each.output_tokens) == (400, 100)


def test_tokens_per_day_are_output_tokens_but_input_tokens_for_embeddings():
    traffic = {"tokensPerDay": "86.4M"}
    assert request(traffic=traffic).demand.load.amount == pytest.approx(4)
    embedding = request(traffic=traffic, model={"task": "embed"}).demand
    assert (embedding.load.amount, embedding.mix[0].output_tokens) == (pytest.approx(1), 0)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": {"maxContext": "256K"}}, "maxContext: 262,144 is beyond the model's 131,072"),
        ({"model": {"maxContext": 4096}, "traffic": lengths(4000, 200)}, "raise model.maxContext"),
        ({"traffic": lengths(200_000, 1)}, "use a model with a longer context"),
        ({"version": "0.5.5"}, "engine.image: Plimsoll needs vLLM 0.6.0"),
        ({"version": "0.10.0", "model": {"source": {"uri": "gs://b/m"}}}, "gs:// needs vLLM 0.10.2"),
        ({"version": "0.6.3", "model": {"task": "embed"}}, "model.task: a change of task needs"),
        (
            {"model": {"task": "embed"}, "args": ["--max-num-batched-tokens=512"], "version": "0.10.2"},
            "in one step",
        ),
        ({"model": {"source": {"uri": "s3://b/m"}}, "args": ["--load-format=pt"]}, "read by runai_streamer"),
        ({"engine": {"env": [{"name": "VLLM_MLA_DISABLE", "value": "1"}]}}, "env[0]: VLLM_MLA_DISABLE"),
    ],
)
def test_refused_specs(fields, message):
    with pytest.raises(SpecError, match=re.escape(message)):
        request(**fields)


@pytest.mark.parametrize(
    ("args", "fix"),
    [
        *(
            (spelling, "use placement.tensorParallel")
            for spelling in (
                "--tensor-parallel-size 2",
                "--tensor_parallel_size=2",
                "--tensor-par 2",
                "-tp 2",
                "-tp=2",
                "-t 2",
            )
        ),
        ("--max_model_len 8k", "use model.maxContext"),
        ("-qfp8", "use precision.weights"),
        ("--dtype float32", "use precision.weights"),
        ("--load-format bitsandbytes", "use precision.weights"),
        ("--kv-cache-dtype=fp8", "use precision.kvCache"),
        ("--kv-cache-memory 1G", "--gpu-memory-utilization"),
        ("-dp 2", "use replicas"),
        ("--port 9000", "port 8000"),
        ("--config x.yaml", "put its settings in engine.args"),
        ("--no-enable-chunked-prefill", "cannot size"),
        ("--enable-chunked-prefill=False", "takes no value"),
        ("--trust-remote-code false", "takes no value"),
        ("--hf-overrides.num_hidden_layers 2", "model.configFrom"),
        ("--max-num-seqs", "positive whole number"),
        ("--max-num-seqs 64 --max-num-batched-tokens 32", "at least --max-num-seqs"),
        ("--disable-log-requests", "has no --disable-log-requests"),
        ("--rope-scaling {}", "use --hf-overrides"),
        ("serve x", "not a flag"),
    ],
)
def test_refused_arguments_name_the_fix(args, fix):
    with pytest.raises(SpecError, match=rf"^spec\.engine\.args.*{re.escape(fix)}"):
        request(args=args.split())


def test_a_flag_and_its_value_in_one_item():
    with pytest.raises(SpecError, match=r"args\[1\]: .* is two words"):
        request(args=["--enable-lora", "--max-loras 4"])


@pytest.mark.parametrize(
    "args",
    [
        ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"],
        ["--host", "::", "--port=8000", "-pp", "1", "--no-disable-sliding-window"],
        ["--chat-template", "- {{ a }} -", '--override-generation-config={"top_k": 1}'],
    ],
)
def test_other_arguments_change_no_sizing(args):
    assert request(args=args).demand == request().demand


def test_an_old_image_keeps_its_old_flags_and_counted_flags_count():
    engine = request("0.10.0", args=["--swap-space=4", "--enable_lora", "--max-lora-rank=64"]).demand.engine
    assert (engine.version, engine.lora.max_rank) == ((0, 10, 0), 64)
