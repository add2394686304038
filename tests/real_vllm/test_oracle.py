"""vLLM's own code judges our commands for GPUs. All cases share one run, as importing vLLM is slow."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest
import yaml

from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.memory.kv_cache import cache_layout
from plimsoll.sizing.memory.weights import stage_weight_bytes, stages
from tests.real_vllm.oracle_configs import CONFIGS, LLAMA
from tools.vllm_oracle.cases import Answer, Case, Gpu
from tools.vllm_oracle.client import ask
from tools.vllm_oracle.manifests import rendered

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(
    str(path.relative_to(ROOT))
    for path in (ROOT / "examples").rglob("*.yaml")
    if any(
        each and each.get("kind") == "InferenceDeployment" for each in yaml.safe_load_all(path.read_text())
    )
)
GIB = 2**30
H100 = Gpu("NVIDIA H100", 80 * GIB, 9.0)

# Llama 3.1 8B, by hand: 32 layers of width 4,096, with 8 cache heads of 128.
EMBEDDING = 128256 * 4096
LAYER_MATRICES = 2 * 4096 * 4096 + 2 * 4096 * 1024 + 3 * 4096 * 14336
NORM = 4096
LLAMA_BYTES = 2 * (2 * EMBEDDING + 32 * LAYER_MATRICES + 65 * NORM)
TOKEN_BYTES = 32 * 2 * 8 * 128 * 2

SMALL = "Qwen/Qwen3-1.7B"
MOE_LAYER = CONFIGS["Qwen/Qwen3-30B-A3B-Instruct-2507"] | {"num_hidden_layers": 1}
MODELS = CONFIGS | {
    "llama": CONFIGS["meta-llama/Llama-3.1-8B-Instruct"],
    "ten-experts": MOE_LAYER | {"num_experts": 10},
    "odd-experts": MOE_LAYER | {"moe_intermediate_size": 770},
    "odd-mlp": CONFIGS[SMALL] | {"intermediate_size": 6145},
    "fp8-in-a-sidecar": CONFIGS["meta-llama/Llama-3.1-8B-Instruct"],
    "own-code": LLAMA | {"model_type": "new", "auto_map": {"AutoConfig": "configuration_new.NewConfig"}},
}
SIDECAR = {
    "producer": {"name": "modelopt"},
    "quantization": {"quant_algo": "FP8", "exclude_modules": ["lm_head"]},
}

# Each is (model, flags), and then the step and the words that are expected.
ACCEPTED = {
    "plain": ("llama", "--gpu-memory-utilization 0.5 --block-size 32"),
    "split": ("llama", "-tp 2 -pp 2"),
    "fp8": ("llama", "--quantization fp8_per_tensor --kv-cache-dtype fp8"),
    "sidecar": ("fp8-in-a-sidecar", ""),
    "embedder": ("llama", "--runner pooling --convert embed"),
    "reranker": ("cross-encoder/ms-marco-MiniLM-L6-v2", "--max-model-len 512"),
    "whole experts": ("ten-experts", "-tp 4 --enable-expert-parallel"),
    "lora": (SMALL, "--enable-lora --max-loras 4"),
}
REFUSED = {
    "unknown flag": (SMALL, "--no-such-flag", "arguments", "unrecognized arguments: --no-such-flag"),
    "illegal TP": (SMALL, "-tp 3", "arguments", "divisible by tensor parallel size (3)"),
    "too few GPUs": (SMALL, "-tp 16", "arguments", "larger than the number of available GPUs (8)"),
    "long context": (SMALL, "--max-model-len 50000", "arguments", "greater than the derived max_model_len"),
    "bound of a field": (SMALL, "--gpu-memory-utilization 1.5", "arguments", "less than or equal to 1"),
    "server's flag": (SMALL, "--enable-auto-tool-choice --tool-call-parser x", "arguments", "invalid tool"),
    "worker's flag": (
        SMALL,
        "--headless --api-server-count 2",
        "arguments",
        "cannot be used with --headless",
    ),
    "uneven MLP": ("odd-mlp", "-tp 2", "model", "output_size % self.tp_size"),
    "split experts": ("odd-experts", "-tp 4", "model", "intermediate_size"),
    "wrong backend": (SMALL, "--attention-backend FLASHMLA", "model", "is not valid for this configuration"),
    "small cache": (SMALL, "--gpu-memory-utilization 0.043", "cache", "larger than the available KV cache"),
    "no cache": (SMALL, "--gpu-memory-utilization 0.01", "cache", "No available memory for the cache"),
}
UNJUDGED = {
    "no config": ("absent", "", "arguments", "no config.json"),
    "missing code": ("own-code", "--trust-remote-code", "arguments", "configuration_new.py"),
    "no tokenizer": (SMALL, "--reasoning-parser qwen3", "arguments", "AttributeError"),
    "draft on the Hub": (
        SMALL,
        '--speculative-config {"model":"a/b","num_speculative_tokens":2}',
        "arguments",
        "config",
    ),
    "offloading": (SMALL, "--cpu-offload-gb 1", "model", "not pretended"),
}


def run_oracle(*args, stdin=""):
    command = [sys.executable, "-m", "tools.vllm_oracle", *map(str, args)]
    return subprocess.run(command, input=stdin, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def configs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configs")
    for name, config in MODELS.items():
        (model := folder / name.replace("/", "--")).mkdir()
        (model / "config.json").write_text(json.dumps(config))
    (folder / "fp8-in-a-sidecar" / "hf_quant_config.json").write_text(json.dumps(SIDECAR))
    return folder


@pytest.fixture(scope="module")
def pods(configs, tmp_path_factory):
    """Each example's pods."""
    return {
        example: [
            replace(each, case=replace(each.case, id=f"{example} {each.case.id}"))
            for each in rendered([str(ROOT / example)], configs, tmp_path_factory.mktemp("models"))
        ]
        for example in EXAMPLES
    }


@pytest.fixture(scope="module")
def answers(configs, pods):
    common = ["the/model", "--max-model-len", "4096", "--no-enable-extensible-kv-cache"]
    cases = {
        name: Case(name, str(configs / model.replace("/", "--")), H100, common + flags.split())
        for name, (model, flags, *_) in (ACCEPTED | REFUSED | UNJUDGED).items()
    }
    more = [
        replace(cases["plain"], id="overhead", overhead_bytes=GIB),
        replace(cases["fp8"], id="ampere", gpu=Gpu("NVIDIA A100", 80 * GIB, 8.0)),
        *(pod.case for each in pods.values() for pod in each),
    ]
    lines = "".join(f"{json.dumps(asdict(case))}\n" for case in (*cases.values(), *more))
    done = run_oracle("--vllm", os.environ["VLLM"], stdin=lines)
    assert (done.returncode, done.stderr) == (1, ""), done.stdout
    return {each.id: each for each in map(Answer.from_json, map(json.loads, done.stdout.splitlines()))}


def accepted(answer):
    assert answer.verdict == "accepted", answer
    return answer


@pytest.mark.parametrize("example", EXAMPLES)
def test_vllm_accepts_the_example_and_agrees_with_our_sizing(example, pods, answers):
    assert pods[example]
    for pod in pods[example]:
        answer, replica = accepted(answers[pod.case.id]), pod.replica
        ours = stages(replica.model, replica.pipeline_parallel)
        for stage, theirs in zip(ours, answer.stages, strict=True):
            assert 0.99 <= stage_weight_bytes(replica, stage) / theirs.weights_bytes <= 1.01
            token_bytes = sum(span.token_bytes for span in cache_layout(replica, stage).spans)
            assert token_bytes == theirs.cache_bytes_per_token
        assert estimate_memory(replica).kv_cache_tokens == pytest.approx(answer.cache_tokens, rel=0.03)


def test_a_group_is_judged_as_a_leader_and_a_worker(pods):
    leader, worker = (pod.case for pod in pods["examples/scenarios/across-nodes.yaml"])
    assert "--headless" not in leader.args
    assert "--headless" in worker.args
    assert worker.args[worker.args.index("--node-rank") + 1] == "1"
    assert (leader.gpus, worker.gpus) == (8, 8)


@pytest.mark.parametrize("name", [*REFUSED, *UNJUDGED])
def test_a_failure_is_laid_at_the_right_door(name, answers):
    step, words = (REFUSED | UNJUDGED)[name][2:]
    answer = answers[name]
    assert (answer.verdict, answer.step) == ("refused" if name in REFUSED else "unjudged", step), answer
    assert words in answer.reason


def test_the_figures_are_those_derived_by_hand(answers):
    answer = accepted(answers["plain"])
    (stage,) = answer.stages
    assert (stage.parameter_bytes, stage.cache_bytes_per_token) == (LLAMA_BYTES, TOKEN_BYTES)
    assert (stage.attention_backends, answer.block_size) == (["FLASH_ATTN"], 32)
    assert answer.cache_tokens == pytest.approx((40 * GIB - LLAMA_BYTES) / TOKEN_BYTES, abs=2 * 32)
    assert answer.cache_tokens - answers["overhead"].cache_tokens == GIB / TOKEN_BYTES


def test_each_stage_has_its_share(answers):
    first, last = accepted(answers["split"]).stages
    half = EMBEDDING + 16 * LAYER_MATRICES + 2 * 32 * NORM
    assert (first.parameter_bytes, last.parameter_bytes) == (half, half + 2 * NORM)
    assert first.cache_bytes_per_token == last.cache_bytes_per_token == TOKEN_BYTES / 4


@pytest.mark.parametrize("name", ["fp8", "ampere", "sidecar"])
def test_fp8_halves_the_matrices(name, answers):
    (stage,) = accepted(answers[name]).stages
    assert stage.parameter_bytes == pytest.approx(LLAMA_BYTES - 32 * LAYER_MATRICES, rel=0.001)
    assert stage.cache_bytes_per_token == TOKEN_BYTES / (1 if name == "sidecar" else 2)


def test_the_gpu_decides_the_backend_and_kernels(answers):
    (hopper,), (ampere,) = answers["fp8"].stages, answers["ampere"].stages
    assert (hopper.attention_backends, ampere.attention_backends) == (["FLASH_ATTN"], ["FLASHINFER"])
    assert "CutlassFP8ScaledMMLinearKernel" in set(hopper.kernels) - set(ampere.kernels)


def test_an_embedder_has_no_output_head_and_an_encoder_no_cache(answers):
    assert accepted(answers["embedder"]).stages[0].parameter_bytes == LLAMA_BYTES - 2 * EMBEDDING
    reranker = accepted(answers["reranker"])
    assert (reranker.stages[0].cache_bytes_per_token, reranker.block_size) == (0, None)


def test_expert_parallelism_gives_a_rank_whole_experts(answers):
    experts = 3 * (3 * 2048 * 768)  # 3 of the 10, where splitting each would give 2.5
    others = (2 * 151936 * 2048 + 2 * 2048 * 4096 + 2 * 2048 * 512) // 4 + 10 * 2048
    (stage,) = accepted(answers["whole experts"]).stages
    assert stage.parameter_bytes == pytest.approx(2 * (experts + others), rel=0.001)


def test_adapters_slots_count_as_weights(answers):
    (stage,) = accepted(answers["lora"]).stages
    sides = 2 * (2048 + 2048) + 2 * (2048 + 1024) + 3 * (2048 + 6144)
    assert stage.weights_bytes - stage.parameter_bytes >= 4 * 28 * 16 * sides * 2


def test_an_environment_without_vllm_judges_nothing(configs):
    no_vllm = Path(sys.executable).with_name("vllm")
    (answer,) = ask([Case("a", str(configs / "llama"), H100, ["the/model"])], no_vllm)
    assert answer.verdict == "unjudged"
    assert "No module named" in answer.reason
    done = run_oracle("--vllm", no_vllm, "-f", "examples/chat.yaml", "--configs", configs)
    assert (done.returncode, json.loads(done.stdout)["id"]) == (3, "default/chat")


@pytest.mark.parametrize(
    ("args", "stdin", "words"),
    [
        ((), '{"id": "a"}', "line 1 is not a case"),
        (("-f", "examples/chat.yaml"), "", "no config for meta-llama"),
    ],
)
def test_bad_input_is_named(args, stdin, words):
    done = run_oracle("--vllm", os.environ["VLLM"], *args, stdin=stdin)
    assert done.returncode == 2
    assert words in done.stderr
