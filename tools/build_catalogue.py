"""Write the built-in catalogue from a folder of config.json files named OWNER--NAME.json.

python tools/build_catalogue.py FOLDER
"""

import json
import sys
from pathlib import Path

from plimsoll.sizing.architecture.model import ModelShape, shape_to_json
from plimsoll.sizing.architecture.reading import shape_from_config

CATALOGUE = Path(__file__).parent.parent / "operator/plimsoll/models/catalogue.json"
CREDIT = (
    "Dimensions restated from the config.json files of each model's publisher, who is named in its id. "
    "No weights or files of theirs are included. Written by tools/build_catalogue.py."
)
FP8_BLOCKS = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
MODELOPT_FP8 = {
    "quantization_config": {"quant_method": "modelopt", "quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}
}
CONTEXT_32K = {"max_position_embeddings": 32768}


def llama(*sizes: str) -> list[str]:
    """Base and Instruct, under the present names and those they were released with."""
    return [
        f"meta-llama/{old}Llama-{size}{tuned}"
        for size in sizes
        for old in ("", "Meta-")
        for tuned in ("", "-Instruct")
    ]


def dimensions(
    hidden: int, intermediate: int, layers: int, heads: int, **others: object
) -> dict[str, object]:
    """How a sibling of another size differs."""
    keys = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    return dict(zip(keys, (hidden, intermediate, layers, heads), strict=True)) | others


# The config to read, the ids that it stands for (its own when none is given), and keys to change in it.
MODELS: list[tuple[str, list[str], dict]] = [
    *(
        (
            f"meta-llama/Llama-2-{size}-hf",
            [f"meta-llama/Llama-2-{size}{chat}-hf" for chat in ("", "-chat")],
            {},
        )
        for size in ("7b", "13b", "70b")
    ),
    *(
        (
            f"meta-llama/Meta-Llama-3-{size}",
            [f"meta-llama/Meta-Llama-3-{size}{end}" for end in ("", "-Instruct")],
            {},
        )
        for size in ("8B", "70B")
    ),
    ("meta-llama/Llama-3.1-8B", [*llama("3.1-8B"), "deepseek-ai/DeepSeek-R1-Distill-Llama-8B"], {}),
    ("meta-llama/Llama-3.1-70B", llama("3.1-70B"), {}),
    ("meta-llama/Llama-3.1-405B", llama("3.1-405B"), {}),
    (
        "meta-llama/Llama-3.2-3B-Instruct",
        ["meta-llama/Llama-3.2-1B", "meta-llama/Llama-3.2-1B-Instruct"],
        dimensions(2048, 8192, 16, 32, head_dim=64),
    ),
    ("meta-llama/Llama-3.2-3B-Instruct", ["meta-llama/Llama-3.2-3B", "meta-llama/Llama-3.2-3B-Instruct"], {}),
    (
        "meta-llama/Llama-3.3-70B-Instruct",
        ["meta-llama/Llama-3.3-70B-Instruct", "deepseek-ai/DeepSeek-R1-Distill-Llama-70B"],
        {},
    ),
    ("meta-llama/Llama-4-Scout-17B-16E-Instruct", [], {}),
    (
        "meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8",
        ["meta-llama/Llama-4-Maverick-17B-128E-Instruct"],
        {"quantization_config": None},
    ),
    ("nvidia/Llama-3.1-70B-Instruct-FP8", [], MODELOPT_FP8),
    ("nvidia/Llama-3.3-70B-Instruct-FP8", [], MODELOPT_FP8),
    ("meta-llama/Llama-3.1-8B", ["nvidia/Llama-3.1-8B-Instruct-FP8"], MODELOPT_FP8),
    ("Qwen/Qwen3.5-397B-A17B", ["Qwen/Qwen3.5-397B-A17B-FP8"], FP8_BLOCKS),
    ("Qwen/Qwen3.5-27B", ["Qwen/Qwen3.5-27B", "Qwen/Qwen3.6-27B"], {}),
    ("Qwen/Qwen3-Coder-480B-A35B-Instruct", ["Qwen/Qwen3-Coder-480B-A35B-Instruct-FP8"], FP8_BLOCKS),
    ("nvidia/Gemma-4-31B-IT-NVFP4", ["google/gemma-4-31B-it"], {"quantization_config": None}),
    ("google/gemma-4-26B-A4B", ["google/gemma-4-26B-A4B", "google/gemma-4-26B-A4B-it"], {}),
    ("RedHatAI/Llama-4-Scout-17B-16E-Instruct-FP8-dynamic", [], {}),
    ("deepseek-ai/DeepSeek-R1", ["deepseek-ai/DeepSeek-R1", "deepseek-ai/DeepSeek-R1-0528"], {}),
    ("deepseek-ai/DeepSeek-V3", [f"deepseek-ai/DeepSeek-V3{end}" for end in ("", "-0324", ".1")], {}),
    (
        "deepseek-ai/DeepSeek-V2-Lite",
        ["deepseek-ai/DeepSeek-V2-Lite", "deepseek-ai/DeepSeek-V2-Lite-Chat"],
        {},
    ),
    ("Qwen/Qwen2.5-7B-Instruct", ["Qwen/Qwen2.5-7B-Instruct", "Qwen/Qwen2.5-Coder-7B-Instruct"], {}),
    ("Qwen/Qwen2.5-14B", [], {}),
    ("Qwen/Qwen2.5-14B", ["Qwen/Qwen2.5-14B-Instruct"], CONTEXT_32K),
    ("Qwen/Qwen2.5-32B", ["Qwen/Qwen2.5-32B", "deepseek-ai/DeepSeek-R1-Distill-Qwen-32B"], {}),
    ("Qwen/Qwen2.5-32B", ["Qwen/Qwen2.5-32B-Instruct", "Qwen/Qwen2.5-Coder-32B-Instruct"], CONTEXT_32K),
    ("Qwen/Qwen3-0.6B", ["Qwen/Qwen3-1.7B"], dimensions(2048, 6144, 28, 16)),
    ("Qwen/Qwen3-0.6B", ["Qwen/Qwen3-4B"], dimensions(2560, 9728, 36, 32)),
    (
        "Qwen/Qwen3-30B-A3B-Instruct-2507",
        [f"Qwen/Qwen3-30B-A3B-{kind}-2507" for kind in ("Instruct", "Thinking")],
        {},
    ),
    (
        "Qwen/Qwen3-235B-A22B-Instruct-2507",
        [f"Qwen/Qwen3-235B-A22B-{kind}-2507" for kind in ("Instruct", "Thinking")],
        {},
    ),
    ("Qwen/Qwen3-235B-A22B-Instruct-2507", ["Qwen/Qwen3-235B-A22B-Instruct-2507-FP8"], FP8_BLOCKS),
    (
        "Qwen/Qwen3-Next-80B-A3B-Thinking",
        [f"Qwen/Qwen3-Next-80B-A3B-{kind}" for kind in ("Instruct", "Thinking")],
        {},
    ),
    ("google/gemma-7b", ["google/gemma-7b", "google/gemma-7b-it"], {}),
    ("google/gemma-2-9b", [], {}),
    ("google/gemma-2-9b", ["google/gemma-2-9b-it"], {"torch_dtype": "bfloat16"}),
    (
        "google/gemma-2-2b-it",
        ["google/gemma-2-27b-it"],
        dimensions(4608, 36864, 46, 32, num_key_value_heads=16, head_dim=128),
    ),
    ("google/gemma-3-27b-it", ["google/gemma-3-27b-it", "google/gemma-3-27b-pt"], {}),
    (
        "google/gemma-3-27b-it",
        ["google/gemma-3-12b-it", "google/gemma-3-12b-pt"],
        {"text_config": dimensions(3840, 15360, 48, 16, num_key_value_heads=8, head_dim=256)},
    ),
    (
        "google/gemma-3-27b-it",
        ["google/gemma-3-4b-it", "google/gemma-3-4b-pt"],
        {"text_config": dimensions(2560, 10240, 34, 8, num_key_value_heads=4, head_dim=256)},
    ),
    ("mistralai/Mistral-7B-v0.1", ["mistralai/Mistral-7B-v0.1", "mistralai/Mistral-7B-Instruct-v0.1"], {}),
    ("mistralai/Mistral-7B-v0.1", ["mistralai/Mistral-7B-Instruct-v0.2"], {"sliding_window": None}),
    (
        "mistralai/Mistral-7B-v0.1",
        ["mistralai/Mistral-7B-v0.3", "mistralai/Mistral-7B-Instruct-v0.3"],
        {"sliding_window": None, "vocab_size": 32768},
    ),
    (
        "allura-org/Mistral-Small-24b-Sertraline-0304",  # a fine-tune, which keeps its parent's shape
        [f"mistralai/Mistral-Small-24B-{kind}-2501" for kind in ("Base", "Instruct")],
        {},
    ),
    (
        "mistralai/Mixtral-8x7B-v0.1",
        ["mistralai/Mixtral-8x7B-v0.1", "mistralai/Mixtral-8x7B-Instruct-v0.1"],
        {},
    ),
    *(
        (model_id, [], {})
        for model_id in (
            "allenai/Olmo-3.1-32B-Instruct",
            "BAAI/bge-reranker-v2-m3",
            "deepseek-ai/DeepSeek-V3.2",
            "deepseek-ai/DeepSeek-V4-Flash",
            "deepseek-ai/DeepSeek-V4-Pro",
            "google/gemma-2-2b-it",
            "google/gemma-4-E4B-it",
            "ibm-granite/granite-3.3-8b-instruct",
            "lambda/Llama-3.3-70B-Instruct-AWQ-4bit",
            "microsoft/phi-4",
            "MiniMaxAI/MiniMax-M2.5",
            "MiniMaxAI/MiniMax-M2.7",
            "mistralai/Devstral-Small-2-24B-Instruct-2512",
            "mistralai/Ministral-3-8B-Instruct-2512-BF16",
            "mistralai/Mistral-Nemo-Instruct-2407",
            "mistralai/Mixtral-8x22B-Instruct-v0.1",
            "mistralai/Voxtral-Mini-3B-2507",
            "moonshotai/Kimi-K2-Instruct",
            "moonshotai/Kimi-K2.5",
            "moonshotai/Kimi-K3",
            "nvidia/Gemma-4-26B-A4B-NVFP4",
            "nvidia/Gemma-4-31B-IT-NVFP4",
            "nvidia/GLM-5.2-NVFP4",
            "nvidia/Kimi-K2.5-NVFP4",
            "nvidia/Llama-3_3-Nemotron-Super-49B-v1",
            "nvidia/MiniMax-M2.5-NVFP4",
            "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16",
            "nvidia/NVIDIA-Nemotron-3-Ultra-550B-A55B-BF16",
            "nvidia/Qwen3.6-27B-NVFP4",
            "nvidia/Qwen3.6-35B-A3B-NVFP4",
            "openai/gpt-oss-120b",
            "openai/gpt-oss-20b",
            "Qwen/Qwen2.5-72B",
            "Qwen/Qwen2.5-72B-Instruct",
            "Qwen/Qwen2.5-VL-7B-Instruct",
            "Qwen/Qwen3-0.6B",
            "Qwen/Qwen3-14B",
            "Qwen/Qwen3-235B-A22B",
            "Qwen/Qwen3-235B-A22B-FP8",
            "Qwen/Qwen3-30B-A3B",
            "Qwen/Qwen3-30B-A3B-FP8",
            "Qwen/Qwen3-32B",
            "Qwen/Qwen3-32B-FP8",
            "Qwen/Qwen3-8B",
            "Qwen/Qwen3-Coder-480B-A35B-Instruct",
            "Qwen/Qwen3-VL-235B-A22B-Instruct",
            "Qwen/Qwen3-VL-30B-A3B-Instruct",
            "Qwen/Qwen3-VL-8B-Instruct",
            "Qwen/Qwen3.5-122B-A10B",
            "Qwen/Qwen3.5-35B-A3B",
            "Qwen/Qwen3.5-397B-A17B",
            "Qwen/Qwen3.5-9B",
            "Qwen/Qwen3.6-35B-A3B",
            "XiaomiMiMo/MiMo-V2-Flash",
            "zai-org/GLM-4.6",
            "zai-org/GLM-4.7",
            "zai-org/GLM-5-FP8",
            "zai-org/GLM-5.2-FP8",
        )
    ),
    ("PrimeIntellect/INTELLECT-3-Base", ["zai-org/GLM-4.5-Air"], {}),  # likewise
]


def mini_bert(layers: int, context: int, vocabulary: int = 30522, head: str = "Model") -> dict[str, object]:
    """`context` is the length that sentence-transformers trained it on, which vLLM keeps to."""
    return dimensions(384, 1536, layers, 12, vocab_size=vocabulary, model_max_length=context) | {
        "model_type": "bert",
        "architectures": [f"Bert{head}"],
        "dtype": "float32",
    }


# Stated here, as their config.json alone does not give their context.
ENCODERS = {
    "cross-encoder/ms-marco-MiniLM-L6-v2": mini_bert(6, 512, head="ForSequenceClassification"),
    "intfloat/e5-small-v2": mini_bert(12, 512),
    "sentence-transformers/all-MiniLM-L6-v2": mini_bert(6, 256),
    "sentence-transformers/all-MiniLM-L12-v2": mini_bert(12, 128),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": mini_bert(12, 128, 250037),
}


def changed(config: dict, changes: dict) -> dict:
    """`config` with `changes` merged in, nested objects key by key."""
    nested = {key for key, value in changes.items() if isinstance(value, dict) and config.get(key)}
    return config | changes | {key: changed(config[key], changes[key]) for key in nested}


def build(folder: Path) -> list[tuple[list[str], ModelShape]]:
    """Each entry's ids and shape."""
    entries = [([model_id], shape_from_config(config)) for model_id, config in ENCODERS.items()]
    for source, ids, changes in MODELS:
        config = json.loads((folder / f"{source.replace('/', '--')}.json").read_text())
        entries.append((ids or [source], shape_from_config(changed(config, changes))))
    return sorted(entries, key=lambda entry: entry[0][0].lower())


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    lines = [
        f'{{"ids":{json.dumps(ids)},"shape":{shape_to_json(shape)}}}'
        for ids, shape in build(Path(sys.argv[1]))
    ]
    models = ",\n".join(lines)
    CATALOGUE.write_text(f'{{"credit":{json.dumps(CREDIT)},"models":[\n{models}\n]}}\n')
    print(f"wrote {len(lines)} models to {CATALOGUE}")


if __name__ == "__main__":
    main()
