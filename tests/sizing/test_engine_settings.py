"""Flags that decide whether vLLM starts, or what it loads."""

import json
from dataclasses import replace

import pytest

from plimsoll.messages.rejections import rejection_words
from plimsoll.models.catalogue import lookup
from plimsoll.sizing.architecture.reading import shape_from_config
from plimsoll.sizing.hardware.gpus import find_gpu
from plimsoll.sizing.legality import why_illegal
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.speed.step import StepModel
from plimsoll.vllm.engine_args import engine_with_flags, replica_from_flags
from plimsoll.vllm.flags import read_flags
from tests.sizing.model_configs import GEMMA_4, LLAMA_8B, decoder

LLAMA, GEMMA = shape_from_config(LLAMA_8B), shape_from_config(GEMMA_4)
R1, QWEN_VL = lookup("deepseek-ai/DeepSeek-R1"), lookup("Qwen/Qwen3.6-35B-A3B")
NARROW_HEADS = shape_from_config(decoder("phi3", 3072, 8192, 4, 32, 32064))
FP8 = "--kv-cache-dtype=fp8"


def served(model, *args, gpu="h100", draft=None):
    flags = read_flags(["--max-model-len=2048", *args])
    replica = replica_from_flags(model, find_gpu(gpu), flags)
    return replace(replica, engine=engine_with_flags(replica.engine, flags, draft))


def assert_verdict(replica, words):
    """`words` is None for a legal one."""
    problem = why_illegal(replica)
    assert words in rejection_words(problem) if words else problem is None


@pytest.mark.parametrize(
    ("model", "gpu", "args", "words"),
    [
        (GEMMA, "A100-80GB", [], "8.9"),
        (GEMMA, "L40S", [], None),
        (lookup("openai/gpt-oss-20b"), "A100-80GB", [], "8.9"),
        (NARROW_HEADS, "A100-80GB", [], "8.9"),
        (LLAMA, "A100-80GB", [], None),
        (LLAMA, "A100-80GB", ["--attention-backend=triton_attn"], "TRITON_ATTN"),
        (LLAMA, "L40S", ["-ac.backend=FLASH_ATTN"], "FLASH_ATTN"),
        (LLAMA, "h100", ["-ac.backend=FLASH_ATTN"], None),
    ],
)
def test_an_fp8_cache_needs_a_backend_that_reads_it(model, gpu, args, words):
    assert_verdict(served(model, FP8, *args, gpu=gpu), words)
    assert_verdict(served(model, *args, gpu=gpu), None)


@pytest.mark.parametrize(
    ("model", "args", "words"),
    [
        (GEMMA, [], "2,496"),
        (GEMMA, ['--limit-mm-per-prompt={"video":0}'], None),
        (GEMMA, ['--limit-mm-per-prompt={"video":{"count":1,"num_frames":8}}'], None),
        (GEMMA, ["--language-model-only"], None),
        (QWEN_VL, [], None),
        (QWEN_VL, ["--disable-chunked-mm-input"], "16,384"),
    ],
)
def test_an_item_that_cannot_be_split_must_fit_a_step(model, args, words):
    assert_verdict(served(model, "--max-num-batched-tokens=2048", *args), words)


def test_vllms_own_step_grows_to_the_item():
    assert served(GEMMA, gpu="l4").engine.max_num_batched_tokens == 2496


@pytest.mark.parametrize(
    ("model", "limits", "is_text_only"),
    [
        (QWEN_VL, ['--limit-mm-per-prompt={"image":0,"video":0}'], True),
        (QWEN_VL, ["--limit-mm-per-prompt.image=0", "--limit-mm-per-prompt.video.count=0"], True),
        (QWEN_VL, ["--limit-mm-per-prompt.image=0"], False),
        (lookup("google/gemma-3-27b-it"), ["--limit-mm-per-prompt.image=0"], True),
        (lookup("google/gemma-3-27b-it"), ["--limit-mm-per-prompt.image=2"], False),
    ],
)
def test_a_tower_that_nothing_reaches_takes_no_memory(model, limits, is_text_only):
    expected = served(model, *["--language-model-only"] * is_text_only)
    assert estimate_memory(served(model, *limits)) == estimate_memory(expected)


def test_larger_images_take_more_memory():
    larger = served(QWEN_VL, '--mm-processor-kwargs={"max_pixels":50000000}')
    assert estimate_memory(larger).activation_bytes > estimate_memory(served(QWEN_VL)).activation_bytes


def head(hidden=4096, heads=32, vocabulary=128256):
    return shape_from_config(decoder("llama", hidden, 4096, 1, heads, vocabulary))


@pytest.mark.parametrize(
    ("model", "config", "draft", "words"),
    [
        (LLAMA, {"method": "mtp"}, None, "prediction layer"),
        (LLAMA, {"method": "deepseek_mtp"}, None, "prediction layer"),
        (R1, {"method": "deepseek_mtp"}, None, None),
        (lookup("zai-org/GLM-4.6"), {"method": "mtp"}, None, None),
        (QWEN_VL, {"method": "mtp"}, None, None),
        (replace(R1, draft_layers=2), {"method": "mtp"}, None, "multiple of the 2"),
        (LLAMA, {"method": "ngram"}, None, None),
        (LLAMA, {"method": "medusa", "model": "a/b"}, None, "no speculative method medusa"),
        (LLAMA, {"method": "eagle3"}, None, "needs a draft"),
        (LLAMA, {}, None, "needs a draft"),
        (LLAMA, {"model": "a/b"}, head(2048), None),
        (LLAMA, {"model": "a/b"}, head(vocabulary=128000), "128,000"),
        (LLAMA, {"model": "a/b"}, head(896, 7), "7 attention heads"),
        (LLAMA, {"model": "a/EAGLE-b"}, head(2048), "2,048 wide"),
        (LLAMA, {"model": "a/EAGLE3-b"}, head(2048), None),
        (LLAMA, {"model": "a/EAGLE3-b"}, head(vocabulary=151936), "151,936"),
        (lookup("mistralai/Mixtral-8x7B-v0.1"), {"model": "a/eagle3"}, head(vocabulary=32000), "mixtral"),
    ],
)
def test_speculation_must_suit_the_model(model, config, draft, words):
    config = json.dumps(config | {"num_speculative_tokens": 3})
    assert_verdict(served(model, "-tp=2", "-sc", config, draft=draft), words)


QWEN_MOE = lookup("Qwen/Qwen3-235B-A22B-FP8")  # 4 KV heads


@pytest.mark.parametrize(
    ("model", "tp", "ways", "words"),
    [
        (R1, 8, 8, None),
        (R1, 4, 8, "does not divide TP 4"),
        (QWEN_MOE, 8, 2, None),
        (QWEN_MOE, 8, 4, "each of the 4 KV heads"),
        (QWEN_MOE, 4, 2, "each of the 4 KV heads"),
        (lookup("openai/gpt-oss-120b"), 16, 2, "sliding-window"),
    ],
)
def test_context_parallelism_deals_out_only_copies(model, tp, ways, words):
    assert_verdict(served(model, f"-tp={tp}", f"-dcp={ways}"), words)


@pytest.mark.parametrize(("model", "ways"), [(R1, 8), (QWEN_MOE, 2)])
def test_context_parallelism_multiplies_the_cache_and_costs_exchanges(model, ways):
    plain, dealt = (served(model, "-tp=8", f"-dcp={each}", gpu="h200") for each in (1, ways))
    tokens = estimate_memory(plain).kv_cache_tokens
    assert estimate_memory(dealt).kv_cache_tokens == pytest.approx(ways * tokens, rel=0.001)
    before, after = StepModel(plain), StepModel(dealt)
    assert after.decode_attention(1000).bytes == before.decode_attention(1000).bytes / ways
    assert after.seconds(1, 1, 0) > before.seconds(1, 1, 0)


@pytest.mark.parametrize(
    ("args", "convolution", "state"),
    [
        ([], 2, 4),
        (["--mamba-ssm-cache-dtype=float16"], 2, 2),
        (["--mamba-cache-dtype=bfloat16"], 2, 4),  # the config's FP32 state stands
        (["--mamba-cache-dtype=float32"], 4, 4),
        (["--mamba-cache-dtype=float32", "--mamba-ssm-cache-dtype=bfloat16"], 4, 2),
    ],
)
def test_the_recurrent_state_has_the_types_asked_for(args, convolution, state):
    mixer = next(each.recurrent for each in served(QWEN_VL, *args).model.groups if each.recurrent)
    assert mixer.state_bytes() == 8192 * 3 * convolution + 32 * 128 * 128 * state


def test_an_encoder_in_data_mode_is_whole_on_each_gpu():
    split, whole = (served(QWEN_VL, "-tp=4", f"--mm-encoder-tp-mode={each}") for each in ("weights", "data"))
    more = estimate_memory(whole).weights_bytes - estimate_memory(split).weights_bytes
    assert more == pytest.approx(2 * QWEN_VL.towers[0].parameters * 3 / 4, rel=0.01)


@pytest.mark.parametrize(
    ("args", "is_more"),
    [
        (["--max-cudagraph-capture-size=2048"], True),
        (["-cc.max_cudagraph_capture_size=64"], False),
        (["--cudagraph-capture-sizes", "1", "2", "8"], False),
        (['-cc={"cudagraph_capture_sizes":[1,2]}'], False),
        (["--performance-mode=interactivity"], True),
    ],
)
def test_graphs_take_memory_by_their_sizes(args, is_more):
    usual, stated = (estimate_memory(served(LLAMA, *each)).cuda_graph_bytes for each in ([], args))
    assert stated > usual if is_more else stated < usual


def test_another_kernel_makes_the_estimate_less_sure():
    reasons = estimate_memory(served(R1, "-tp=8", "--moe-backend=triton")).extrapolations
    assert any("--moe-backend" in each for each in reasons)
