import json

import pytest

from plimsoll.errors import PlimsollError
from plimsoll.models.catalogue import lookup, model_ids
from plimsoll.sizing.architecture.model import (
    shape_from_json,
    shape_to_json,
    with_stated_bytes,
    with_task,
    with_weight_dtype,
)
from plimsoll.sizing.architecture.reading import shape_from_config
from tests.sizing.model_configs import LLAMA_8B

LLAMA = shape_from_config(LLAMA_8B)
HEAD_BYTES = 128256 * 4096 * 2

# As the first release wrote it. Never edit this: workloads carry such text.
FIRST_RELEASE = (
    '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":'
    '[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},'
    '"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
)


def test_the_first_release_s_stored_shape_still_opens():
    assert shape_from_json(FIRST_RELEASE) == LLAMA


def test_a_later_release_s_fields_are_passed_over():
    assert shape_from_json(json.dumps(json.loads(FIRST_RELEASE) | {"later": {"a": 1}})) == LLAMA


def test_every_shape_survives_storing():
    for model_id in model_ids():
        shape = with_stated_bytes(with_weight_dtype(lookup(model_id), "fp8"), 10**10, 1000)
        text = shape_to_json(shape)
        assert shape_from_json(text) == shape
        assert hash(shape_from_json(text)) == hash(shape)
        assert len(text) < 3000


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", FIRST_RELEASE.replace('"v":1', '"v":2'), FIRST_RELEASE.replace("14336", '"x"')]
)
def test_a_damaged_stored_shape_is_our_error(text):
    with pytest.raises(PlimsollError, match="stored model shape"):
        shape_from_json(text)


def test_quantizing_leaves_the_tables_and_the_download_alone():
    fp8 = with_weight_dtype(LLAMA, "fp8")
    assert fp8.weight_dtype == "fp8"
    assert fp8.weight_bytes == pytest.approx(9_081_202_432, rel=1e-5)  # RedHatAI's FP8 checkpoint
    assert (fp8.checkpoint_bytes, fp8.parameters) == (LLAMA.checkpoint_bytes, LLAMA.parameters)
    assert with_weight_dtype(fp8, "bf16") == LLAMA == with_weight_dtype(LLAMA, "fp16")


def test_an_unknown_precision_is_refused():
    with pytest.raises(PlimsollError, match="int3"):
        with_weight_dtype(LLAMA, "int3")


def test_an_embedder_loads_no_head():
    assert LLAMA.weight_bytes - with_task(LLAMA, "embed").weight_bytes == HEAD_BYTES


def test_stated_bytes_win_and_follow_a_change_of_precision():
    stated = with_stated_bytes(LLAMA, 2 * LLAMA.weight_bytes)
    assert stated.weight_bytes == 2 * LLAMA.weight_bytes
    assert with_weight_dtype(stated, "fp8").weight_bytes == 2 * with_weight_dtype(LLAMA, "fp8").weight_bytes
    with pytest.raises(PlimsollError, match="kvBytesPerToken"):
        with_stated_bytes(LLAMA, kv_bytes_per_token=0)
