"""Specs that vLLM starts only on some GPUs or with more than the usual pod, from manifest to pod."""

import json

import pytest

from plimsoll.api.validation import SpecError
from plimsoll.planning.sizing import size
from plimsoll.vllm.flags import read_flags
from tests.manifests import infd
from tests.planning.scenes import outcome, pool
from tests.rollout.world import World
from tests.sizing.model_configs import GEMMA_4, decoder
from tests.workload.rendering import container, render

SMALL = "Qwen/Qwen3-8B"
QWEN = decoder("qwen3", 1024, 3072, 4, 16, 151669, architectures=["Qwen3ForCausalLM"])
NEW = {"pod_version": 2, "tensor_parallel": 1}


def configured(model_id, config, *others, model=None, **spec):
    data = {"config.json": json.dumps(config)}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data}
    return outcome(
        model_id, {"model": {"configFrom": {"name": "c"}, **(model or {})}, **spec}, config_map, *others
    )


def args_of(result):
    return container(result.objects[0]["spec"]["template"])["args"]


def test_the_step_holds_a_video_unless_video_is_off():
    def step(*args):
        result = configured("a/gemma", GEMMA_4, pool("l4"), engine={"args": list(args)})
        return read_flags(args_of(result))["max-num-batched-tokens"]

    assert (step(), step("--limit-mm-per-prompt.video=0")) == ("2496", "2048")


@pytest.mark.parametrize(
    ("model_id", "embeds"),
    [("Qwen/Qwen3-Embedding-8B", True), ("a/gte-Qwen2-7B-instruct", True), ("a/embedded-coder", False)],
)
def test_an_embedder_with_a_chat_config_is_told_by_its_name(model_id, embeds):
    result = configured(model_id, QWEN)
    assert (read_flags(args_of(result)).get("convert") == "embed") == embeds
    assert (result.decision.request.demand.model.task == "embed") == embeds


def test_a_causal_embedder_may_take_a_prompt_in_parts():
    def planned(*more):
        engine = {"args": ["--max-num-batched-tokens=1024", *more]}
        return configured("Qwen/Qwen3-Embedding-8B", QWEN, engine=engine).plan

    assert (planned().max_num_batched_tokens, planned().max_context) == (1024, 32768)
    for flag in ("--pooler-config.pooling_type=MEAN", "--no-enable-chunked-prefill"):
        with pytest.raises(SpecError, match="in one step"):
            planned(flag)


def test_a_lookup_needs_its_count_of_tokens():
    with pytest.raises(SpecError, match="num_speculative_tokens"):
        outcome(SMALL, "engine: {args: [--spec-method=ngram]}")


def test_a_stated_task_wins_over_the_name():
    result = configured("a/embed", QWEN, model={"task": "generate"})
    assert read_flags(args_of(result))["runner"] == "generate"


@pytest.mark.parametrize(
    ("model_id", "tokens"),
    [("Qwen/Qwen3-Reranker-4B", ["no", "yes"]), ("mixedbread-ai/mxbai-rerank-base-v2", ["0", "1"])],
)
def test_a_known_reranker_is_told_its_tokens(model_id, tokens):
    result = configured(model_id, QWEN, model={"task": "score"})
    assert json.loads(read_flags(args_of(result))["hf-overrides"])["classifier_from_token"] == tokens
    assert any("--chat-template" in each for each in result.plan.warnings)


def test_a_converted_reranker_needs_no_tokens():
    config = QWEN | {"architectures": ["Qwen3ForSequenceClassification"]}
    assert "--hf-overrides" not in args_of(configured("a/Qwen3-Reranker-0.6B-seq-cls", config))


def test_other_rerankers_are_asked_about():
    with pytest.raises(SpecError, match="set it to score"):
        configured("Qwen/Qwen3-Reranker-4B", QWEN)
    with pytest.raises(SpecError, match="classifier_from_token"):
        outcome(SMALL, "model: {task: score}")
    args = ['--hf-overrides={"classifier_from_token":["a"],"method":"no_post_processing"}']
    assert args_of(outcome(SMALL, {"model": {"task": "score"}, "engine": {"args": args}}))[-1:] == args


def connector(name, **extra):
    return {"kv_connector": name, "kv_role": "kv_both", "kv_connector_extra_config": extra}


def transfer(config):
    return ["--kv-transfer-config", json.dumps(config)]


@pytest.mark.parametrize(
    ("args", "memory", "shared"),
    [
        ([], "12Gi", "2Gi"),
        (["--kv-offloading-size", "32"], "44Gi", "34Gi"),
        (["--kv_offloading_size=0.5"], "13Gi", "3Gi"),
        (transfer(connector("OffloadingConnector", cpu_bytes_to_use=2**34)), "28Gi", "18Gi"),
        (["--kv-transfer-config", '{"kv_connector_extra_config":{"cpu_bytes_to_use": 8G}}'], "20Gi", "10Gi"),
        (["--kv-transfer-config.kv_connector_extra_config.cpu_bytes_to_use=8G"], "20Gi", "10Gi"),
        (
            transfer(
                connector(
                    "MultiConnector", connectors=[connector("OffloadingConnector", cpu_bytes_to_use=2**30)]
                )
            ),
            "13Gi",
            "3Gi",
        ),
        (transfer(connector("SimpleCPUOffloadConnector")), "20Gi", "2Gi"),
        (["--mm-processor-cache-type", "shm"], "12Gi", "6Gi"),
        (["--mm-processor-cache-gb", "10"], "24Gi", "2Gi"),
    ],
)
def test_the_pod_has_the_host_memory_that_its_flags_ask_for(args, memory, shared):
    template = render(NEW, engine={"args": args})
    assert container(template)["resources"]["requests"]["memory"] == memory
    assert template["spec"]["volumes"][0]["emptyDir"]["sizeLimit"] == shared
    assert ("postStart" in container(template)["lifecycle"]) == (shared != "2Gi")


def test_room_is_sought_for_the_offloaded_cache():
    result = outcome(SMALL, "engine: {args: [--kv-offloading-size, '500']}")
    assert result.decision.chosen.room_query.needs.resources["memory"] == 512 * 2**30


def test_a_size_that_is_no_number_is_refused():
    with pytest.raises(SpecError, match="number of GiB"):
        outcome(SMALL, "engine: {args: [--kv-offloading-size, lots]}")


def test_first_version_pods_gain_nothing():
    old = NEW | {"pod_version": 1}
    template = render(
        old,
        model={"id": "Qwen/Qwen3-Reranker-4B", "task": "score"},
        engine={"args": ["--kv-offloading-size=1"]},
    )
    assert "--hf-overrides" not in container(template)["args"]
    assert template["spec"]["volumes"] == render(old)["spec"]["volumes"]
    assert container(template)["resources"] == container(render(old))["resources"]


@pytest.mark.parametrize(
    "fields", [{"model": {"id": SMALL, "task": "score"}}, {"engine": {"args": ["--use-fp64-gumbel"]}}]
)
def test_what_runs_is_spared_the_checks_of_a_new_engine(fields, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("plimsoll.rollout.choice.target.check_new_engine", lambda *_: None)
        world = World(h100=1).apply(infd("chat", replicas=1, **fields)).settle()
    before = world.serving("chat")
    world.restart()
    world.apply(infd("chat", replicas=2, **fields)).settle()
    assert before < world.serving("chat")
    assert not World(h100=1).apply(infd("chat", **fields)).settle().serving("chat")


def test_a_running_plan_that_a_new_rule_calls_illegal_keeps_its_pods(monkeypatch):
    engine = {"args": ["--spec-method=mtp", "--spec-tokens=1"]}
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("plimsoll.sizing.legality.speculation_faults", lambda _: ())
        world = World(h100=1).apply(infd("chat", replicas=1, engine=engine)).settle()
    size.cache_clear()
    before = world.serving("chat")
    world.restart()
    world.apply(infd("chat", replicas=2, engine=engine)).settle()
    assert set() < before < world.serving("chat")


def test_a_flag_whose_memory_cannot_be_sized_is_refused():
    assert outcome(SMALL, "engine: {args: [--all2all-backend=auto, --no-enable-trace-replay]}").plan
    with pytest.raises(SpecError, match="--all2all-backend is not allowed here"):
        outcome(SMALL, "engine: {args: [--all2all-backend=deepep_low_latency]}")


def test_the_plan_counts_the_type_of_the_recurrent_state():
    def concurrency(*args):
        spec = {
            "engine": {"args": list(args)},
            "model": {"maxContext": 2048},
            "placement": {"gpus": ["h200"]},
        }
        return outcome("Qwen/Qwen3.6-35B-A3B", spec).plan.memory.max_concurrency

    assert concurrency("--mamba-ssm-cache-dtype=float16") > 1.2 * concurrency()


@pytest.mark.parametrize(
    ("method", "version", "allowed"),
    [("fbgemm_fp8", "0.35.0", True), ("fbgemm_fp8", "0.11.0", False), ("fp8", "0.35.0", False)],
)
def test_a_deprecated_quantization_method_is_allowed(method, version, allowed):
    config = QWEN | {"quantization_config": {"quant_method": method}}
    result = configured("a/chat", config, engine={"image": f"vllm/vllm-openai:v{version}"})
    assert ("--allow-deprecated-quantization" in args_of(result)) == allowed
