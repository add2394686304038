import pytest

from plimsoll.messages.cautions import cautions
from plimsoll.messages.rejections import rejection_words
from plimsoll.sizing.architecture.reading import shape_from_config
from plimsoll.sizing.legality import why_illegal
from plimsoll.sizing.memory.estimate import estimate_memory
from tests.sizing.model_configs import MINI_LM, decoder, replica

AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128}
QWEN_72B_AWQ = shape_from_config(decoder("qwen2", 8192, 29568, 80, 64, 152064, quantization_config=AWQ))
ENCODER = shape_from_config(MINI_LM)
LLAMA, BLOCK_FP8 = "meta-llama/Llama-3.1-70B", "Qwen/Qwen3-235B-A22B-FP8"
OLD = (0, 19, 0)


@pytest.mark.parametrize(
    ("candidate", "words"),
    [
        (replica(LLAMA, tp=6), "TP 6 does not divide the 64 attention heads"),
        (replica("microsoft/phi-4", tp=4), "10 KV heads"),
        (replica("Qwen/Qwen3-14B", tp=5), "8 KV heads"),
        (
            replica(shape_from_config(decoder("llama", 640, 640, 2, 10, 151936)), tp=5),
            "vocabulary of 151,936",
        ),
        (replica(shape_from_config(decoder("llama", 64, 129, 2, 2, 64)), tp=2), "MLP width of 129"),
        (replica(QWEN_72B_AWQ, tp=2), "14,784 of the MLP width of 29,568"),
        (replica(BLOCK_FP8, tp=8, version=OLD), "192 of the expert width of 1,536"),
        (replica("nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", tp=16), "8 Mamba groups"),
        (replica(LLAMA, expert_parallel=True), "dense"),
        (replica("mistralai/Mixtral-8x7B-v0.1", tp=16, expert_parallel=True), "8 experts"),
        (replica(LLAMA, pp=81), "80 layers"),
        (replica(LLAMA, context=131073), "131,073 tokens is beyond the model's 131,072"),
        (replica(LLAMA, seqs=512, tokens=256), "below max-num-seqs of 512"),
        (replica(ENCODER, context=512, tokens=256), "in one step"),
        (replica(ENCODER, context=512, pp=2), "encoder"),
        (replica("zai-org/GLM-5-FP8", "A100-80GB", tp=8), "sparse attention"),
        (replica("deepseek-ai/DeepSeek-V2-Lite", "A100-80GB", kv="fp8"), "8.9"),
    ],
)
def test_what_vllm_refuses_is_named_with_its_numbers(candidate, words):
    assert words in rejection_words(why_illegal(candidate))


@pytest.mark.parametrize(
    "candidate",
    [
        replica(LLAMA, tp=16),
        replica(QWEN_72B_AWQ),
        replica(BLOCK_FP8, tp=4, version=OLD),
        replica(BLOCK_FP8, tp=8, version=OLD, expert_parallel=True),
        replica("deepseek-ai/DeepSeek-R1", tp=8),
        replica("openai/gpt-oss-120b", tp=8),
        replica("ibm-granite/granite-3.3-8b-instruct", tp=4),
    ],
)
def test_what_vllm_runs_is_legal(candidate):
    assert why_illegal(candidate) is None
    assert cautions(candidate) == ()


def test_only_a_bad_split_is_an_invalid_tp():
    assert estimate_memory(replica(LLAMA, tp=6)).outcome == "invalid_tp"
    assert estimate_memory(replica(LLAMA, tp=4, context=131073)).outcome == "started"


@pytest.mark.parametrize(
    ("candidate", "words"),
    [
        (replica(BLOCK_FP8, tp=8), "slower kernels"),
        (replica(BLOCK_FP8, "A100-80GB", tp=4), "no FP8 arithmetic"),
    ],
)
def test_a_legal_replica_may_have_a_catch(candidate, words):
    assert why_illegal(candidate) is None
    assert words in " ".join(cautions(candidate))
