"""`plimsoll init`."""

import json
import re
from dataclasses import replace

import pytest
import yaml

from plimsoll.errors import HubUnreachableError, ModelGatedError, ModelNotFoundError
from plimsoll.models import catalogue, hub
from plimsoll.preview.files import plan_offline, read_inputs
from plimsoll.scaffold.manifest import Wishes, manifest_text, name_for
from plimsoll.scaffold.model import find_model
from plimsoll.sizing.architecture.model import with_task
from tests.command import plimsoll

SMALL = "Qwen/Qwen3-8B"
COMMENTED_BLOCK = re.compile(r"^ +# [a-z]\w*:.*\n(?: +#   .*\n)*", re.MULTILINE)


@pytest.fixture
def plan(tmp_path):
    def planned(text):
        (path := tmp_path / "planned.yaml").write_text(text)
        plans = plan_offline(*read_inputs([str(path)], "default", None))
        assert plans.exit_code == 0, text
        return plans.deployments[0]

    return planned


def hub_answers(monkeypatch, answer):
    def fetch_shape(*_, **__):
        if isinstance(answer, Exception):
            raise answer
        return answer

    monkeypatch.setattr(hub, "fetch_shape", fetch_shape)


def test_every_catalogue_model_gets_a_manifest_that_is_placed(plan):
    # Ids of one shape differ only in name and token, so one of each shape is planned.
    by_shape = {}
    for model_id in catalogue.model_ids():
        model = find_model(model_id)
        by_shape[model.shape] = manifest_text(model, Wishes())
        assert re.fullmatch("[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name_for(model_id))
        assert max(map(len, by_shape[model.shape].splitlines())) <= 100
    for shape, text in by_shape.items():
        assert plan(text).outcome.plan.max_context == min(shape.max_context, 32_768)


def test_each_commented_block_is_valid_alone_and_with_the_others(plan, monkeypatch):
    hub_answers(monkeypatch, replace(catalogue.lookup(SMALL), needs_remote_code=True))
    text = plimsoll("init", "acme/coded").out

    def uncommented(block):
        return re.sub("(?m)^( +)# ", r"\1", block[0])

    blocks = list(COMMENTED_BLOCK.finditer(text))
    assert len(blocks) == 11
    for block in blocks:
        changed = text.replace(block[0], uncommented(block))
        assert plan(changed).resource.raw_spec != yaml.safe_load(text)["spec"]
    plan(COMMENTED_BLOCK.sub(uncommented, text))


def test_the_options_reach_the_plan_and_text_stays_text(tmp_path):
    path = tmp_path / "chat.yaml"
    options = (
        f"--name 1e3 -n no --rate 2.5 --input-tokens 40K --ttft 9s --percentile 99 --file {path}".split()
    )
    assert plimsoll("init", "META-LLAMA/llama-3.1-8b", *options)[:2] == (0, "")
    written = yaml.safe_load(text := path.read_text())
    assert 'name: "1e3"\n  namespace: "no"' in text
    assert written["spec"]["slo"] == {"ttft": "9s", "percentile": 99}
    assert written["spec"]["traffic"]["requestsPerSecond"] == 2.5
    assert written["spec"]["model"]["id"] == "meta-llama/Llama-3.1-8B"
    assert written["spec"]["model"]["tokenFrom"] == {"name": "hf", "key": "token"}
    (planned,) = json.loads(plimsoll("plan", "-f", path, "-ojson").out)["deployments"]
    assert planned["plan"]["maxContext"] > 40 * 1024

    again = plimsoll("init", SMALL, "--file", path)
    assert (again.code, "exists" in again.err, path.read_text()) == (2, True, text)


def test_an_embedding_model_has_its_short_context_and_no_answer(plan, monkeypatch):
    hub_answers(monkeypatch, replace(with_task(catalogue.lookup(SMALL), "embed"), max_context=512))
    resource = plan(plimsoll("init", "acme/7_Embed").out).resource
    assert (resource.name, resource.spec.model.task) == ("model-7-embed", "embed")
    assert resource.raw_spec["traffic"]["requests"] == [{"inputTokens": 512}]


@pytest.mark.parametrize(
    ("error", "note"), [(HubUnreachableError(), "could not be reached"), (ModelGatedError(), "is gated")]
)
def test_a_model_that_cannot_be_read_still_gets_a_manifest(monkeypatch, error, note):
    hub_answers(monkeypatch, error)
    done = plimsoll("init", "acme/private")
    assert (done.code, note in done.err, note in done.out) == (0, True, True)
    assert yaml.safe_load(done.out)["spec"]["model"].keys() == {"id"} | (
        {"tokenFrom"} if note == "is gated" else set()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["qwen3-32b"], "Did you mean Qwen/Qwen3-32B or Qwen/Qwen3-32B-FP8?"),
        (["llama 3.3 70b"], "Did you mean meta-llama/Llama-3.3-70B-Instruct"),
        ([SMALL, "--name", "My Chat\nkind: Pod"], "write it like my-chat-kind-pod"),
        ([SMALL, "--ttft", "1s}\n"], "--ttft: "),
        ([SMALL, "--rate", "0"], "--rate: "),
        ([SMALL, "--rate", "1", "--concurrency", "2"], "only one of"),
        ([SMALL, "--input-tokens", "1M"], "do not fit a context of 40,960"),
    ],
)
def test_bad_input_names_the_fix(monkeypatch, arguments, message):
    hub_answers(monkeypatch, ModelNotFoundError("not found"))
    done = plimsoll("init", *arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err
