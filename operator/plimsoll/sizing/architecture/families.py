"""The language-model families we understand, and what their config.json leaves unsaid.

Defaults are those of each family's configuration class in Transformers or vLLM.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Family:
    """How one `model_type` departs from a Llama."""

    defaults: Mapping[str, Any] = field(default_factory=dict)
    layout: str = "decoder"  # a key of family_layers.LAYOUTS
    gated: bool = True  # the MLP has a gate projection
    norms: int = 2  # vectors of the hidden size in each layer; a LayerNorm with a bias is two
    bias: Literal["config", "qkv", "all"] = "config"
    qk_norm: Literal["none", "head", "full"] = "none"
    positions: Literal["rotary", "learned", "none"] = "rotary"
    windows: bool = False  # sliding_window applies, to every layer unless a pattern or layer_types says less
    sparse: bool = False  # may have experts
    latent: bool = False  # uses MLA
    encoder: bool = False  # bidirectional, with no KV cache
    remote_code: bool = False  # its configuration or tokenizer is code in the model's repository

    def having(self, **defaults: Any) -> "Family":
        """This family with more defaults."""
        return replace(self, defaults={**self.defaults, **defaults})


def _context(tokens: int, family: Family | None = None, **defaults: Any) -> Family:
    return (family or Family()).having(max_position_embeddings=tokens, **defaults)


_TIED: dict[str, Any] = {"tie_word_embeddings": True}
_GPT = Family(gated=False, norms=4, bias="all")
_MISTRAL = _context(131072, Family(windows=True), num_key_value_heads=8, sliding_window=4096)
_QWEN2 = _context(32768, Family(bias="qkv", windows=True), use_sliding_window=False, max_window_layers=28)
_QWEN3 = replace(_QWEN2, bias="config", qk_norm="head").having(head_dim=128)
_QWEN3_MOE = replace(_QWEN3, sparse=True).having(head_dim=None, num_key_value_heads=4, num_experts_per_tok=8)
_QWEN3_NEXT = replace(_QWEN3_MOE, layout="delta").having(
    head_dim=256,
    attn_output_gate=True,
    partial_rotary_factor=0.25,
    full_attention_interval=4,
    linear_conv_kernel_dim=4,
    linear_key_head_dim=128,
    linear_value_head_dim=128,
    linear_num_key_heads=16,
    linear_num_value_heads=32,
)
_GEMMA = _context(8192, head_dim=256, vocab_size=256000, **_TIED)
_GEMMA2 = replace(_GEMMA, norms=4, windows=True).having(
    num_key_value_heads=4, sliding_window=4096, sliding_window_pattern=2
)
_GEMMA3 = _context(
    131072,
    replace(_GEMMA2, qk_norm="head"),
    num_attention_heads=8,
    vocab_size=262208,
    sliding_window_pattern=6,
)
_DEEPSEEK = _context(
    4096, Family(sparse=True, latent=True), qk_nope_head_dim=128, qk_rope_head_dim=64
).having(kv_lora_rank=512, v_head_dim=128)
_DEEPSEEK3 = _DEEPSEEK.having(
    q_lora_rank=1536, n_shared_experts=1, first_k_dense_replace=3, num_experts_per_tok=8
)
_GLM = _context(131072, Family(bias="qkv"), head_dim=128, num_key_value_heads=2, partial_rotary_factor=0.5)
_GLM_MOE = replace(_GLM, sparse=True).having(
    head_dim=None, num_key_value_heads=8, n_shared_experts=1, first_k_dense_replace=1, num_experts_per_tok=8
)
_COHERE = _context(8192, Family(norms=1), **_TIED)
_OLMO2 = _context(2048, Family(qk_norm="full"))
_BERT = _context(512, replace(_GPT, positions="learned", encoder=True), type_vocab_size=2, **_TIED)
_REMOTE = Family(remote_code=True)
_SPARSE = Family(sparse=True)
_MIMO2 = _context(32768, replace(_SPARSE, remote_code=True))
_MINIMAX3 = _context(524288, replace(_SPARSE, qk_norm="head"), head_dim=128, index_head_dim=128).having(
    index_block_size=128, index_topk_blocks=16, dense_intermediate_size=12288
)

FAMILIES: dict[str, Family] = {
    "afmoe": _context(
        16384, Family(sparse=True, windows=True, norms=4, qk_norm="head"), attn_output_gate=True
    ),
    "apertus": _context(65536, Family(gated=False, qk_norm="head")),
    "arcee": _context(4096, Family(gated=False)),
    "bailing_moe": _context(32768, replace(_SPARSE, qk_norm="head", remote_code=True)),
    "bert": _BERT,
    "bloom": replace(_GPT, positions="none").having(**_TIED),
    "chatglm": replace(_GLM, remote_code=True, defaults={"partial_rotary_factor": 0.5}),
    "cohere": _COHERE,
    "cohere2": replace(_COHERE, windows=True).having(sliding_window=4096, sliding_window_pattern=4),
    "cohere2_moe": replace(_COHERE, windows=True, sparse=True).having(
        sliding_window=4096, sliding_window_pattern=4
    ),
    "deepseek": _context(2048, replace(_SPARSE, remote_code=True)),
    "deepseek_v2": _DEEPSEEK,
    "deepseek_v3": _DEEPSEEK3,
    "deepseek_v4": replace(_DEEPSEEK3, layout="compressed").having(
        first_k_dense_replace=0, expert_dtype="fp4"
    ),
    "deepseek_v32": _DEEPSEEK3.having(index_topk=2048, index_n_heads=64, index_head_dim=128),
    "dots1": _context(2048, replace(_SPARSE, qk_norm="head")),
    "ernie4_5": _context(131072, head_dim=128, **_TIED),
    "ernie4_5_moe": _context(131072, _SPARSE, first_k_dense_replace=1, **_TIED),
    "exaone": _context(2048, _REMOTE),
    "exaone4": replace(_MISTRAL, qk_norm="head").having(num_key_value_heads=32, sliding_window_pattern=4),
    "exaone_moe": _context(2048, Family(sparse=True, windows=True, qk_norm="head"), sliding_window_pattern=4),
    "falcon": _context(2048, replace(_GPT, bias="config", norms=2), multi_query=True, **_TIED),
    "falcon_h1": _context(8192, Family(layout="falcon_h1"), num_key_value_heads=8, mamba_d_state=256),
    "gemma": _GEMMA,
    "gemma2": _GEMMA2,
    "gemma3_text": _GEMMA3,
    "gemma4_text": replace(_GEMMA3, layout="gemma4", sparse=True).having(
        vocab_size=262144, sliding_window=512, global_head_dim=512
    ),
    "glm": _GLM,
    "glm4": replace(_GLM, norms=4),
    "glm4_moe": _GLM_MOE,
    "glm4_moe_lite": _DEEPSEEK3.having(first_k_dense_replace=1),
    "glm4v_moe_text": _GLM_MOE,
    "glm4v_text": replace(_GLM, norms=4),
    "glm_moe_dsa": _DEEPSEEK3.having(index_topk=2048, index_n_heads=32, index_head_dim=128),
    "gpt2": replace(_GPT, positions="learned").having(n_positions=1024, **_TIED),
    "gpt_bigcode": replace(_GPT, positions="learned").having(n_positions=1024, multi_query=True, **_TIED),
    "gpt_neox": _context(2048, _GPT),
    "gpt_oss": _context(131072, Family(sparse=True, windows=True), head_dim=64, num_key_value_heads=8).having(
        sliding_window=128, sliding_window_pattern=2, attention_bias=True, expert_bias=True
    ),
    "gptj": replace(_GPT, norms=2, bias="config").having(n_positions=2048, mlp_bias=True),
    "granite": _context(2048),
    "granitemoe": _context(2048, _SPARSE),
    "granitemoehybrid": _context(2048, Family(layout="granite_hybrid", sparse=True), mamba_d_state=256),
    "granitemoeshared": _context(2048, _SPARSE),
    "hunyuan_v1_dense": _context(2048, Family(qk_norm="head")),
    "hy_v3": _context(131072, replace(_SPARSE, qk_norm="head"), first_k_dense_replace=1),
    "internlm2": _context(2048, _REMOTE),
    "internlm3": _context(32768, _REMOTE),
    "kimi_k2": replace(_DEEPSEEK3, remote_code=True),
    "kimi_linear": replace(_DEEPSEEK, layout="kimi_delta", positions="none", remote_code=True),
    "llama": _context(2048),
    "llama4_text": _context(131072, Family(layout="llama4", sparse=True), head_dim=128).having(
        num_key_value_heads=8, attention_chunk_size=8192, intermediate_size_mlp=16384, num_experts_per_tok=1
    ),
    "mimo": replace(_QWEN2, remote_code=True),
    "mimo_v2": _MIMO2,
    "mimo_v2_flash": _MIMO2,
    "minimax_m3": _MINIMAX3,
    "minimax_m3_vl_text": _MINIMAX3,
    "minimax_m2": _context(196608, Family(sparse=True, qk_norm="full", remote_code=True), head_dim=128),
    "ministral": _MISTRAL,
    "ministral3": _MISTRAL.having(sliding_window=None, head_dim=128),
    "mistral": _MISTRAL,
    "mistral4": _DEEPSEEK3.having(first_k_dense_replace=0),
    "mixtral": replace(_MISTRAL, sparse=True).having(
        sliding_window=None, num_experts=8, num_experts_per_tok=2
    ),
    "modernbert": _context(8192, Family(encoder=True), **_TIED),
    "nemotron": _context(4096, Family(gated=False, norms=4), partial_rotary_factor=0.5),
    "nemotron-nas": _context(4096, replace(_REMOTE, layout="searched")),
    "nemotron_h": _context(
        4096,
        Family(layout="nemotron_h", gated=False, norms=1, positions="none", sparse=True, remote_code=True),
    ).having(head_dim=128, num_key_value_heads=8),
    "new": _context(8192, Family(encoder=True, norms=4, remote_code=True), attention_bias=True, **_TIED),
    "nomic_bert": _context(2048, Family(encoder=True, norms=4, remote_code=True), **_TIED),
    "olmo": _context(2048, Family(norms=0)),
    "olmo2": _OLMO2,
    "olmo3": replace(_OLMO2, windows=True).having(sliding_window=4096, sliding_window_pattern=4),
    "olmoe": _context(4096, replace(_OLMO2, sparse=True), num_experts=64, num_experts_per_tok=8),
    "opt": _context(2048, replace(_GPT, positions="learned"), **_TIED),
    "phi": _context(2048, replace(_GPT, norms=2), partial_rotary_factor=0.5),
    "phi3": _context(4096, Family(windows=True)),
    "phimoe": _context(
        131072, Family(sparse=True, windows=True, norms=4), num_experts=16, num_experts_per_tok=2
    ),
    "qwen2": _QWEN2,
    "qwen2_5_vl_text": _QWEN2,
    "qwen2_moe": replace(_QWEN2, sparse=True).having(num_experts=60, num_experts_per_tok=4),
    "qwen2_vl_text": _QWEN2,
    "qwen3": _QWEN3,
    "qwen3_5_moe_text": _QWEN3_NEXT,
    "qwen3_5_text": _QWEN3_NEXT,
    "qwen3_moe": _QWEN3_MOE,
    "qwen3_next": _QWEN3_NEXT,
    "qwen3_vl_moe_text": _QWEN3_MOE,
    "qwen3_vl_text": _QWEN3,
    "roberta": _BERT,
    "seed_oss": _context(524288, Family(bias="qkv"), head_dim=128, num_key_value_heads=8),
    "smollm3": _context(32768, num_key_value_heads=4, **_TIED),
    "solar_open": _context(131072, _SPARSE, head_dim=128, n_shared_experts=1),
    "stablelm": _context(4096, Family(norms=4), partial_rotary_factor=0.25),
    "starcoder2": _context(4096, replace(_GPT, windows=True), num_key_value_heads=2, **_TIED),
    "step3p5": _context(128000, Family(sparse=True, qk_norm="head"), head_dim=128, first_k_dense_replace=3),
    "xlm-roberta": _BERT,
}

# A nested text_config is saved as its difference from the class's defaults, dimensions included.
_SEVEN_B = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000}
NESTED_DIMENSIONS: dict[str, dict[str, int]] = {
    "llama": {**_SEVEN_B, "intermediate_size": 11008},
    "mistral": {**_SEVEN_B, "intermediate_size": 14336},
    "qwen2": {**_SEVEN_B, "intermediate_size": 22016, "vocab_size": 151936},
}

_BY_CLASS = {name.replace("_", ""): name for name in FAMILIES}


def family_of_class(architecture: str) -> str | None:
    """vLLM goes by the class, so a model that names a known one is that family under any model_type."""
    stem, generates, rest = architecture.partition("ForCausalLM")
    return _BY_CLASS.get(stem.lower().replace("_", "")) if generates and not rest else None


# For an architecture that we do not know, once its owner has stated its bytes. Only speed depends on it.
GUESS = _context(32768, _SPARSE, **_SEVEN_B, num_experts_per_tok=2)
LATENT_GUESS = replace(GUESS, latent=True).having(qk_nope_head_dim=128, qk_rope_head_dim=64, v_head_dim=128)
