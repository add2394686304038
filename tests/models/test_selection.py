import json

import pytest

from plimsoll.errors import ModelNotFoundError
from plimsoll.models.selection import select_model
from plimsoll.models.sources import resolve_locally
from plimsoll.sizing.architecture.model import shape_from_json
from tests.workload.rendering import MODEL, RECORD, spec_of

PRIVATE = {"id": "team/private", "configFrom": {"name": "config"}}


def config(hidden_size):
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 8, "intermediate_size": 1024, "vocab_size": 1024}
    more = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "max_position_embeddings": 4096}
    return json.dumps({"hidden_size": hidden_size, "torch_dtype": "bfloat16", **sizes, **more})


def unreachable(query):
    raise ModelNotFoundError("the Hub is down")


def record_of(model):
    fields = {"model_shape": model.shape, "model_source": model.source, "model_hash": model.hash}
    return RECORD.model_copy(update=fields)


def test_a_running_model_is_not_looked_up_again_unless_asked():
    first = select_model(spec_of(), None, resolve_locally)
    assert select_model(spec_of(), None, unreachable, record_of(first)) == first
    refreshed = select_model(spec_of(), None, unreachable, record_of(first), refresh=True)
    assert refreshed.shape == first.shape
    assert "the Hub is down" in refreshed.warning


@pytest.mark.parametrize("change", [{"id": "org/other"}, {"revision": "v2"}, {"weightBytes": "20G"}])
def test_another_model_never_borrows_the_record(change):
    record = record_of(select_model(spec_of(), None, resolve_locally))
    with pytest.raises(ModelNotFoundError, match="the Hub is down"):
        select_model(spec_of(change), None, unreachable, record)


def test_an_edited_config_map_counts_and_a_lost_one_only_warns():
    spec = spec_of(PRIVATE)
    first = select_model(spec, {"config.json": config(512)}, resolve_locally)
    edited = select_model(spec, {"config.json": config(1024)}, resolve_locally, record_of(first))
    assert (shape_from_json(edited.shape).hidden_size, edited.source) == (1024, "ConfigMap")
    assert edited.hash != first.hash
    lost = select_model(spec, None, resolve_locally, record_of(first))
    assert (lost.shape, lost.hash) == (first.shape, first.hash)
    assert "which is not there" in lost.warning


@pytest.mark.parametrize(
    ("data", "fix"),
    [(None, "kubectl create configmap config"), (None, "with -f"), ({"other.json": "{}"}, "only other.json")],
)
def test_a_missing_config_names_the_fix(data, fix):
    with pytest.raises(ModelNotFoundError, match=fix):
        select_model(spec_of(PRIVATE), data, resolve_locally)


def test_a_draft_is_a_second_checkpoint_unless_it_is_the_model_itself():
    data = {"config.json": config(1024), "draft_config.json": config(512)}
    spec = spec_of(PRIVATE, engine={"args": ["--speculative-config.model=team/draft"]})
    assert shape_from_json(select_model(spec, data, resolve_locally).draft_shape).hidden_size == 512
    own = spec_of(engine={"args": ["--spec-method=mtp", f"--spec-model={MODEL}"]})
    assert select_model(own, None, resolve_locally).draft_shape is None
