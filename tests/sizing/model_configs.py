"""Model dimensions for tests, restated from each publisher's config.json."""

from pathlib import Path

import pytest

from plimsoll.models.catalogue import lookup
from plimsoll.sizing.hardware.gpus import find_gpu
from plimsoll.sizing.replica import Engine, Replica

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference data in ../shared is absent")


def decoder(model_type, hidden, intermediate, layers, heads, vocabulary, **others):
    return {
        "model_type": model_type,
        "hidden_size": hidden,
        "intermediate_size": intermediate,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "vocab_size": vocabulary,
    } | others


LLAMA_8B = decoder(
    "llama", 4096, 14336, 32, 32, 128256, num_key_value_heads=8, max_position_embeddings=131072
)
MINI_LM = decoder("bert", 384, 1536, 6, 12, 30522, architectures=["BertModel"])
SMALL_MOE = decoder("qwen2_moe", 512, 1024, 4, 8, 1024, num_experts=8, moe_intermediate_size=256) | {
    "shared_expert_intermediate_size": 512
}


def replica(model, gpu="h100", tp=1, pp=1, kv="bf16", context=4096, seqs=256, tokens=8192, **engine):
    """A replica of a shape or of a catalogue id."""
    shape = lookup(model) if isinstance(model, str) else model
    return Replica(shape, find_gpu(gpu), Engine(context, seqs, tokens, **engine), tp, pp, kv)


GEMMA_4 = {
    "model_type": "gemma4",
    "vision_config": {"hidden_size": 768, "num_hidden_layers": 4},
    "text_config": decoder("gemma4_text", 2560, 10240, 6, 8, 262144, num_key_value_heads=2),
}
