import json

import pytest

from plimsoll.errors import ModelNotFoundError, UnsupportedModelError
from plimsoll.models import catalogue
from plimsoll.models.sources import ModelQuery, resolve, resolve_locally, shape_from_file
from tests.sizing.model_configs import LLAMA_8B, MINI_LM, SHARED, needs_shared
from tools.build_catalogue import build

FP8_SIDECAR = json.dumps({"quantization": {"quant_algo": "FP8"}})


# The counts of the published checkpoints' tensors. Towers and routers' biases are within the tolerance.
@pytest.mark.parametrize(
    ("model_id", "parameters"),
    [
        ("meta-llama/Llama-2-70b-hf", 68_976_648_192),
        ("META-LLAMA/meta-llama-3.1-8b-instruct", 8_030_261_248),
        ("meta-llama/Llama-3.1-405B-Instruct", 405_853_388_800),
        ("meta-llama/Llama-3.2-1B", 1_235_814_400),
        ("meta-llama/Llama-3.3-70B-Instruct", 70_553_706_496),
        ("deepseek-ai/DeepSeek-R1", 671_026_419_200),
        ("Qwen/Qwen3-1.7B", 1_720_574_976),
        ("Qwen/Qwen3-4B", 4_022_468_096),
        ("google/gemma-2-27b-it", 27_227_128_320),
        ("google/gemma-3-4b-it", 4_300_079_472),
        ("google/gemma-3-12b-it", 12_187_325_040),
        ("mistralai/Mistral-7B-Instruct-v0.3", 7_248_023_552),
        ("sentence-transformers/all-MiniLM-L6-v2", 22_713_216),
        ("intfloat/e5-small-v2", 33_360_000),
    ],
)
def test_the_catalogue_has_the_real_shapes(model_id, parameters):
    assert catalogue.lookup(model_id).parameters == pytest.approx(parameters, rel=2e-6)


@needs_shared
def test_the_catalogue_is_what_its_script_writes():
    built = [(model_id, shape) for ids, shape in build(SHARED / "model-configs") for model_id in ids]
    assert built == [(model_id, catalogue.lookup(model_id)) for model_id in catalogue.model_ids()]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("qwen3-32b", "Qwen/Qwen3-32B"), ("openai/gpt-os-20b", "openai/gpt-oss-20b"), ("acme/in-house", None)],
)
def test_slips_find_their_model(typed, meant):
    assert catalogue.lookup(typed) is None
    assert catalogue.closest_id(typed) == meant


def test_a_config_map_wins_over_the_catalogue():
    query = ModelQuery("Qwen/Qwen3-8B", config_json=json.dumps(LLAMA_8B), quant_config_json=FP8_SIDECAR)
    found = resolve(query)
    assert (found.source, found.shape.family, found.shape.weight_dtype) == ("ConfigMap", "llama", "fp8")


def test_a_config_map_made_from_windows_files_is_read():
    config, sidecar = (f"\ufeff{text}\r\n" for text in (json.dumps(LLAMA_8B), FP8_SIDECAR))
    found = resolve(ModelQuery("acme/in-house", config_json=config, quant_config_json=sidecar))
    assert (found.shape.family, found.shape.weight_dtype) == ("llama", "fp8")


def test_stated_bytes_win_over_the_catalogue():
    found = resolve(ModelQuery("Qwen/Qwen3-8B", weight_bytes=10**9))
    assert (found.source, found.shape.weight_bytes) == ("Catalogue", 10**9)


def test_an_unlisted_model_is_not_local():
    assert resolve_locally(ModelQuery("acme/in-house")) is None


@pytest.mark.parametrize("text", ["", "{", "null", "[" * 100_000], ids=len)
def test_a_broken_config_map_is_our_error(text):
    with pytest.raises(UnsupportedModelError, match=r"config\.json"):
        resolve_locally(ModelQuery("acme/in-house", config_json=text))


def test_a_file_is_read_with_its_sidecar(tmp_path):
    with pytest.raises(ModelNotFoundError, match="cannot read"):
        shape_from_file(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(MINI_LM))
    assert shape_from_file(tmp_path).weight_dtype == "bf16"
    (tmp_path / "hf_quant_config.json").write_text(FP8_SIDECAR)
    assert shape_from_file(tmp_path / "config.json").weight_dtype == "fp8"


def from_config_map(model_id, **others):
    return resolve(ModelQuery(model_id, config_json=json.dumps(LLAMA_8B), **others)).shape


def test_a_listed_model_whose_format_is_only_in_its_sidecar_needs_no_sidecar():
    shape = from_config_map("nvidia/Llama-3.1-8B-Instruct-FP8")
    assert (shape.weight_dtype, shape.kv_dtype) == ("fp8", "fp8")


@pytest.mark.parametrize("name", ["chat-FP8", "chat-nvfp4-v2", "Chat_AWQ", "chat-quantized.w4a16"])
def test_a_name_that_says_quantized_is_not_sized_as_16_bit(name):
    with pytest.raises(UnsupportedModelError, match=r"add the model's hf_quant_config\.json"):
        from_config_map(f"acme/{name}")
    assert from_config_map(f"acme/{name}", quant_config_json=FP8_SIDECAR).weight_dtype == "fp8"
    assert from_config_map(f"acme/{name}", weight_bytes=9 * 10**9).weight_bytes == 9 * 10**9


@pytest.mark.parametrize("model_id", ["fp8/chat", "acme/chat-fp16", "acme/hawq", "acme/sprint8"])
def test_other_names_say_nothing_of_the_format(model_id):
    assert from_config_map(model_id).weight_dtype == "bf16"
