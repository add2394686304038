"""The examples' models, with the dimensions restated from each publisher's config.json."""

from tests.sizing.model_configs import LLAMA_8B, MINI_LM, decoder

BLOCK_FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
LLAMA = {"architectures": ["LlamaForCausalLM"], "torch_dtype": "bfloat16"}


def qwen3(hidden, intermediate, layers, heads, **others):
    return (
        decoder("qwen3", hidden, intermediate, layers, heads, 151936, head_dim=128, num_key_value_heads=8)
        | {"architectures": ["Qwen3ForCausalLM"], "torch_dtype": "bfloat16", "max_position_embeddings": 40960}
        | others
    )


def qwen3_moe(*dimensions, **others):
    return qwen3(
        *dimensions,
        model_type="qwen3_moe",
        architectures=["Qwen3MoeForCausalLM"],
        num_key_value_heads=4,
        num_experts=128,
        num_experts_per_tok=8,
        norm_topk_prob=True,
        max_position_embeddings=262144,
        **others,
    )


def yarn(factor):
    return {"rope_type": "yarn", "factor": factor, "original_max_position_embeddings": 4096}


LLAMA_70B = (
    LLAMA_8B
    | LLAMA
    | {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80, "num_attention_heads": 64}
)
CONFIGS = {
    "meta-llama/Llama-3.1-8B-Instruct": LLAMA_8B | LLAMA,
    "meta-llama/Llama-3.1-70B-Instruct": LLAMA_70B,
    "meta-llama/Llama-3.3-70B-Instruct": LLAMA_70B,
    "meta-llama/Llama-2-70b-hf": decoder("llama", 8192, 28672, 80, 64, 32000, num_key_value_heads=8)
    | LLAMA
    | {"torch_dtype": "float16", "max_position_embeddings": 4096},
    "HuggingFaceTB/SmolLM2-135M-Instruct": decoder("llama", 576, 1536, 30, 9, 49152, num_key_value_heads=3)
    | LLAMA
    | {"tie_word_embeddings": True, "max_position_embeddings": 8192},
    "Qwen/Qwen3-1.7B": qwen3(2048, 6144, 28, 16, tie_word_embeddings=True),
    "Qwen/Qwen3-8B": qwen3(4096, 12288, 36, 32),
    "Qwen/Qwen3-32B": qwen3(5120, 25600, 64, 64),
    "Qwen/Qwen3-30B-A3B-Instruct-2507": qwen3_moe(2048, 6144, 48, 32, moe_intermediate_size=768),
    "Qwen/Qwen3-235B-A22B-Instruct-2507-FP8": qwen3_moe(
        *(4096, 12288, 94, 64),
        moe_intermediate_size=1536,
        quantization_config=BLOCK_FP8
        | {"modules_to_not_convert": ["lm_head", *(f"model.layers.{n}.mlp.gate" for n in range(94))]},
    ),
    "deepseek-ai/DeepSeek-R1": decoder(
        *("deepseek_v3", 7168, 18432, 61, 128, 129280),
        architectures=["DeepseekV3ForCausalLM"],
        torch_dtype="bfloat16",
        max_position_embeddings=163840,
        rope_scaling=yarn(40.0),
        q_lora_rank=1536,
        kv_lora_rank=512,
        qk_nope_head_dim=128,
        qk_rope_head_dim=64,
        v_head_dim=128,
        first_k_dense_replace=3,
        moe_intermediate_size=2048,
        n_routed_experts=256,
        n_shared_experts=1,
        num_experts_per_tok=8,
        n_group=8,
        topk_group=4,
        topk_method="noaux_tc",
        scoring_func="sigmoid",
        quantization_config=BLOCK_FP8,
    ),
    "openai/gpt-oss-20b": decoder(
        *("gpt_oss", 2880, 2880, 24, 64, 201088),
        architectures=["GptOssForCausalLM"],
        max_position_embeddings=131072,
        rope_scaling=yarn(32.0) | {"beta_fast": 32.0, "beta_slow": 1.0},
        head_dim=64,
        num_key_value_heads=8,
        num_local_experts=32,
        num_experts_per_tok=4,
        sliding_window=128,
        layer_types=["sliding_attention", "full_attention"] * 12,
        quantization_config={"quant_method": "mxfp4"},
    ),
    "cross-encoder/ms-marco-MiniLM-L6-v2": MINI_LM
    | {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "LABEL_0"}},
}
