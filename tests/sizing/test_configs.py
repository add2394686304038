import contextlib
import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll.errors import UnsupportedModelError
from plimsoll.models.catalogue import lookup
from plimsoll.models.sources import shape_from_file
from plimsoll.sizing.architecture.families import FAMILIES
from plimsoll.sizing.architecture.model import shape_from_json, shape_to_json
from plimsoll.sizing.architecture.reading import shape_from_config
from plimsoll.sizing.architecture.towers import WRAPPERS
from plimsoll.sizing.legality import why_illegal
from plimsoll.sizing.memory.estimate import estimate_memory
from tests.sizing.model_configs import LLAMA_8B, MINI_LM, SHARED, SMALL_MOE, decoder, needs_shared, replica

GPT2 = {"model_type": "gpt2", "n_embd": 768, "n_layer": 12, "n_head": 12, "vocab_size": 50257}


@pytest.mark.parametrize(
    ("config", "parameters"),
    [
        (LLAMA_8B, 8_030_261_248),
        (GPT2, 124_439_808),
        (MINI_LM, 22_713_216),
        (decoder("gemma2", 2304, 9216, 26, 8, 256000), 2_614_341_888),
        (decoder("phi3", 3072, 8192, 32, 32, 32064), 3_821_079_552),
        (decoder("gpt_neox", 512, 2048, 6, 8, 50304), 70_426_624),
        (decoder("starcoder2", 3072, 12288, 30, 24, 49152), 3_030_371_328),
        (decoder("olmoe", 2048, 1024, 16, 16, 50304), 6_919_161_856),
        (decoder("mixtral", 4096, 14336, 32, 32, 32000), 46_702_792_704),
    ],
)
def test_parameters_are_those_of_the_published_checkpoint(config, parameters):
    assert shape_from_config(config).parameters == parameters


def test_a_nested_config_takes_its_family_s_dimensions():
    vision = {"hidden_size": 1024, "image_size": 336, "num_hidden_layers": 24}
    llava = {"model_type": "llava", "text_config": {"vocab_size": 32064}, "vision_config": vision}
    assert shape_from_config(llava).parameters == pytest.approx(7_063_427_072, rel=1e-5)


@pytest.mark.parametrize(
    ("changes", "windowed"),
    [
        ({"model_type": "gemma2"}, range(0, 32, 2)),
        ({"model_type": "gemma3_text"}, [layer for layer in range(32) if layer % 6 != 5]),
        ({"model_type": "mistral"}, range(32)),
        ({"model_type": "mistral", "sliding_window": None}, []),
        ({"model_type": "qwen2", "sliding_window": 4096}, []),
        ({"model_type": "qwen2", "sliding_window": 4096, "use_sliding_window": True}, range(28, 32)),
        ({"sliding_window": 9, "layer_types": ["sliding_attention"] + 31 * ["full_attention"]}, [0]),
    ],
)
def test_windows_follow_the_family(changes, windowed):
    groups = shape_from_config(LLAMA_8B | changes).groups
    assert [index for group in groups if group.attention.window for index in group.indices] == list(windowed)


@pytest.mark.parametrize(
    ("changes", "context"),
    [
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, 4096),
        ({"rope_scaling": {"type": "linear", "factor": 4}}, 16384),
        ({"model_type": "gemma3_text", "rope_scaling": {"rope_type": "linear", "factor": 8}}, 4096),
        ({"model_type": "cohere", "model_max_length": 131072}, 131072),
        ({"model_type": "xlm-roberta", "max_position_embeddings": 514}, 512),
    ],
)
def test_context_is_derived_as_vllm_does(changes, context):
    assert shape_from_config(LLAMA_8B | {"max_position_embeddings": 4096} | changes).max_context == context


@pytest.mark.parametrize(
    ("config", "architecture", "task"),
    [
        (LLAMA_8B, "LlamaForCausalLM", "generate"),
        (GPT2, "GPT2LMHeadModel", "generate"),
        (LLAMA_8B, "LlamaModel", "embed"),
        (MINI_LM, "BertForMaskedLM", "embed"),
        (MINI_LM, "BertForSequenceClassification", "score"),
    ],
)
def test_the_task_follows_the_architecture(config, architecture, task):
    assert shape_from_config(config | {"architectures": [architecture]}).task == task


@pytest.mark.parametrize(
    ("outer", "inner", "tied"), [(True, None, True), (False, True, False), (True, False, False)]
)
def test_a_head_is_tied_only_if_no_level_denies_it(outer, inner, tied):
    text = LLAMA_8B | {"tie_word_embeddings": inner}
    config = {"model_type": "llava", "tie_word_embeddings": outer, "text_config": text}
    assert shape_from_config(config).tied_embeddings == tied


def test_an_fp32_checkpoint_loads_at_half_its_download():
    shape = shape_from_config(LLAMA_8B | {"torch_dtype": "float32"})
    assert (shape.weight_dtype, shape.checkpoint_bytes) == ("bf16", 2 * shape.weight_bytes)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "novel", "architectures": ["NovelForCausalLM"]}, "NovelForCausalLM"),
        ({"num_local_experts": 8}, "a llama with num_experts"),
        ({"layer_types": 32 * ["novel_attention"]}, "novel_attention"),
    ],
)
def test_what_we_do_not_understand_needs_both_figures(changes, named):
    config = LLAMA_8B | changes
    for stated in ({}, {"weight_bytes": 10**10}, {"kv_bytes_per_token": 10**5}):
        with pytest.raises(
            UnsupportedModelError, match=f"{named}.*weightBytes and spec.model.kvBytesPerToken"
        ):
            shape_from_config(config, **stated)
    shape = shape_from_config(config, weight_bytes=10**10, kv_bytes_per_token=10**5)
    memory = estimate_memory(replica(shape))
    assert not shape.understood
    assert memory.weights_bytes == pytest.approx(10**10, rel=0.01)
    assert memory.request_bytes == 4096 * 10**5
    assert any("unknown" in reason for reason in memory.extrapolations)


def test_a_missing_dimension_is_named():
    with pytest.raises(UnsupportedModelError, match="hidden_size"):
        shape_from_config(LLAMA_8B | {"hidden_size": None})


def stored(scheme, config=SMALL_MOE, **stated):
    """The dtype of each layer's attention, MLP and experts."""
    shape = shape_from_config(config | {"quantization_config": scheme}, **stated)
    dtypes = {
        index: " ".join(block.format.dtype for block in (group.attention, group.mlp, group.experts) if block)
        for group in shape.groups
        for index in group.indices
    }
    return [dtypes[index] for index in range(2)]


def tensors(weights, targets=("Linear",), **others):
    group = {"targets": list(targets), "weights": weights}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}} | others


W4 = {"num_bits": 4, "type": "int", "group_size": 32}


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ({"quant_method": "fp8", "ignored_layers": ["mlp.gate", "lm_head"]}, 2 * ["fp8 fp8 fp8"]),
        (
            {"quant_method": "awq", "modules_to_not_convert": ["model.layers.0"]},
            ["bf16 bf16 bf16", "int4 int4 int4"],
        ),
        ({"quant_method": "gptq", "bits": 8, "dynamic": {"-:.*attn.*": {}}}, 2 * ["bf16 int8 int8"]),
        ({"quant_method": "mxfp4"}, 2 * ["bf16 bf16 mxfp4"]),
        (tensors(W4, ignore=["re:.*shared_expert.*", "vision.layers.0.self_attn"]), 2 * ["int4 bf16 int4"]),
        (
            tensors({"num_bits": 4, "type": "float", "group_size": 16}, ["re:.*experts.*"]),
            2 * ["bf16 bf16 nvfp4"],
        ),
        (
            {
                "quant_method": "modelopt",
                "quant_algo": "NVFP4",
                "ignore": ["language_model.model.layers.1.self_attn*"],
            },
            ["nvfp4 nvfp4 nvfp4", "bf16 nvfp4 nvfp4"],
        ),
    ],
)
def test_blocks_that_a_scheme_leaves_alone_stay_16_bit(scheme, expected):
    assert stored(scheme) == expected


def test_the_sidecar_declares_fp8_weights_and_cache():
    sidecar = {"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}
    shape = shape_from_config(LLAMA_8B, quant_config=sidecar)
    assert (shape.weight_dtype, shape.kv_dtype) == ("fp8", "fp8")


def test_an_unknown_scheme_needs_the_weights_stated():
    with pytest.raises(UnsupportedModelError, match=r"bitsandbytes.*weightBytes to go on"):
        stored({"quant_method": "bitsandbytes"})
    assert stored({"quant_method": "bitsandbytes"}, LLAMA_8B, weight_bytes=6 * 10**9) == 2 * ["int4 int4"]


@pytest.mark.parametrize("pattern", ["(.*)*x", ".*.*.*.*.*x", 30 * "(.|.)" + "x", "("])
def test_a_pattern_that_could_hang_or_is_broken_is_refused(pattern):
    with pytest.raises(UnsupportedModelError, match="regular expression"):
        stored(tensors(W4, ignore=[f"re:{pattern}"]))


KEYS = """
architectures auto_map block_configs config_groups dtype dynamic group_size head_dim hidden_size ignore
hybrid_override_pattern index_topk intermediate_size kv_cache_scheme layer_types max_position_embeddings
mlp_only_layers no_rope_layers num_attention_heads num_experts num_hidden_layers num_key_value_heads
patch_size per_layer_config quant_algo quantization quantized_layers rope_scaling factor type
sliding_window bits sliding_window_pattern targets text_config vision_config vocab_size weight_block_size
weights compress_ratios hybrid_layer_pattern index_topk_freq index_topk_pattern kda_layers linear_attn_config
moe_layer_freq moe_layers_enum num_nextn_predict_layers sparse_attention_config sparse_attention_freq
swa_head_dim v_head_dim
"""
KEY = st.sampled_from(KEYS.split())
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 70) | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEY, inner, max_size=3),
    max_leaves=5,
)
CHANGES = st.dictionaries(KEY, JUNK, max_size=2)
METHOD = st.sampled_from(["fp8", "awq", "gptq", "modelopt", "compressed-tensors"])


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from([*FAMILIES, *WRAPPERS]), CHANGES, METHOD, CHANGES, st.sampled_from([None, 10**9]))
def test_junk_gives_a_usable_shape_or_our_error(model_type, changes, method, scheme, stated):
    config = (
        decoder(model_type, 64, 128, 4, 4, 100, quantization_config={"quant_method": method} | scheme)
        | changes
    )
    with contextlib.suppress(UnsupportedModelError):
        shape = shape_from_config(config, weight_bytes=stated, kv_bytes_per_token=stated)
        assert estimate_memory(replica(shape, tp=2, pp=2)).weights_bytes > 0
        why_illegal(replica(shape, tp=2))
        assert shape_from_json(shape_to_json(shape)) == shape


@pytest.mark.parametrize("document", [None, [], "llama", 3, {}])
def test_a_document_that_is_no_config_is_refused(document):
    with pytest.raises(UnsupportedModelError, match=r"config\.json"):
        shape_from_config(document)


LATENT = decoder("deepseek_v32", 512, 1024, 8, 8, 1024, num_experts=8, moe_intermediate_size=256)


@pytest.mark.parametrize(
    ("changes", "indexing"),
    [
        ({}, range(8)),
        ({"index_topk_freq": 4, "index_skip_topk_offset": 3}, [0, 1, 2, 6]),
        ({"index_topk_pattern": "FSSFSS"}, [0, 3, 6, 7]),
    ],
)
def test_layers_may_share_an_indexer_but_a_prediction_layer_has_its_own(changes, indexing):
    shape = shape_from_config(LATENT | changes | {"num_nextn_predict_layers": 1})
    assert sorted(i for g in shape.groups if g.attention.index_heads for i in g.indices) == list(indexing)
    assert all(group.attention.top_k for group in shape.groups)
    assert shape.draft_layer.attention.index_heads


@pytest.mark.parametrize(
    ("model_type", "ignored", "dtype"),
    [
        ("qwen3_next", [], "nvfp4"),
        ("qwen3_next", ["mtp*"], "bf16"),
        ("glm4_moe", ["model.layers.4*"], "bf16"),
        ("glm4_moe", ["model.layers.3*"], "nvfp4"),
    ],
)
def test_a_prediction_layer_has_its_own_format(model_type, ignored, dtype):
    scheme = {"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ignored}
    config = SMALL_MOE | {
        "model_type": model_type,
        "num_nextn_predict_layers": 1,
        "quantization_config": scheme,
    }
    shape = shape_from_json(shape_to_json(shape_from_config(config)))
    assert shape.draft_layer.experts.format.dtype == dtype


def test_gemma_s_experts_are_not_part_of_its_mlp():
    scheme = {"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["model.layers.*.mlp*"]}
    assert stored(scheme, SMALL_MOE | {"model_type": "gemma4_text", "top_k_experts": 2}) == 2 * [
        "nvfp4 bf16 nvfp4"
    ]


def test_a_known_class_is_sized_under_any_model_type():
    fork = LLAMA_8B | {"model_type": "novel", "architectures": ["LlamaForCausalLM"], "auto_map": {"a": "b"}}
    shape = shape_from_config(fork)
    assert (shape.parameters, shape.understood, shape.needs_remote_code) == (8_030_261_248, True, True)


@pytest.mark.parametrize(("changes", "share"), [({}, 1 / 2), ({"kv_lora_rank": 256}, 1)])
def test_tp_divides_a_stated_cache_unless_it_is_latent(changes, share):
    config = LLAMA_8B | {"model_type": "novel"} | changes
    shape = shape_from_config(config, weight_bytes=10**10, kv_bytes_per_token=23040)
    assert estimate_memory(replica(shape, tp=2)).request_bytes == 4096 * 23040 * share


@pytest.mark.parametrize(
    ("model", "billions"),
    [
        ("deepseek-ai/DeepSeek-V4-Flash", 284),
        ("XiaomiMiMo/MiMo-V2-Flash", 309),
        ("moonshotai/Kimi-K3", 2800),
        ("mistralai/Voxtral-Mini-3B-2507", 4.7),
    ],
)
def test_recent_models_have_their_publishers_parameters(model, billions):
    assert lookup(model).parameters == pytest.approx(billions * 1e9, rel=0.01)


# Copies that lack the quantization of the checkpoint that was weighed, or the modules that it leaves out.
TRIMMED = ("mistralai/Mistral-Small-4-119B-2603", "nvidia/NVIDIA-Nemotron-3-Ultra-550B-A55B-NVFP4")


@needs_shared
def test_every_reference_config_sizes_and_matches_its_checkpoint():
    folder = SHARED / "model-configs"
    paths = (*folder.glob("*.json"), *folder.glob("stand-ins/*.json"))
    shapes = {path.stem: shape_from_file(path) for path in paths}
    assert all(
        shape.understood and shape_from_json(shape_to_json(shape)) == shape for shape in shapes.values()
    )
    with (folder / "ORIGINS.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["checkpoint_gib"] and row["model"] not in TRIMMED]
    assert len(rows) > 10
    for row in rows:
        shape = shapes[row["model"].replace("/", "--")]
        # A prediction layer may be stored with tables of its own.
        close = 0.006 if shape.draft_layers or len(shape.towers) > 1 else 0.001
        assert shape.checkpoint_bytes / 2**30 == pytest.approx(float(row["checkpoint_gib"]), rel=close), row[
            "model"
        ]
    for sidecar in (folder / "sidecars").iterdir():
        assert shape_from_config(LLAMA_8B, quant_config=json.loads(sidecar.read_text())).kv_dtype == "fp8"


@pytest.mark.parametrize("stated", [False, True])
def test_a_gptq_head_is_quantized_only_by_its_own_switch(stated):
    scheme = {"quant_method": "gptq", "lm_head": stated, "dynamic": {"lm_head": {}}}
    assert bool(shape_from_config(LLAMA_8B | {"quantization_config": scheme}).head_format) == stated
