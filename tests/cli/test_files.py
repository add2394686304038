"""Files as people keep them: folders, streams, near misses and spreadsheets."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
import yaml

from plimsoll.errors import PlimsollError
from plimsoll.estimate.cases import answer_cases
from plimsoll.estimate.csv_table import as_cell
from plimsoll.manifests.inventory import take_inventory
from plimsoll.manifests.reading import read_manifests

CHAT = """\
apiVersion: plimsoll.dev/v1alpha1
kind: InferenceDeployment
metadata:
  name: chat
spec:
  model:
    id: a/b
    maxContext: 8K
"""
JSON = json.dumps(yaml.safe_load(CHAT) | {"metadata": {"name": "chat", "annotations": {"a": "\\😀\x85"}}})
SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: s, labels: {a: b, a: b}}\n"
OTHERS = {
    "values.yaml": "model: {id: a/b}\nkind: small\n",
    "ci.yml": "on: [push]\njobs: {a: {script: !reference [b, c]}}\nenv:\n  A: ${{ secrets.A }}\n",
    "pool.yaml": "apiVersion: other.io/v1\nkind: GPUPool\nmetadata: {name: a}\nspec: {capacity: 1}\n",
    "empty.json": '{"apiVersion": "v1", "kind": "List", "items": null}',
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(files):
    for name, content in files.items():
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return take_inventory(read_manifests(["."]), "default")


@pytest.mark.parametrize(
    "files",
    [{"m.yaml": CHAT.encode(encoding)} for encoding in ("utf-16-le", "utf-16-be", "utf-32")]
    + [
        {"m.json": f'{{"kind": "Secret"}}{JSON}\n{{"kind": "Secret"}}\n'},
        {"m.yaml": f"\ufeff{SERVICE}---\n\ufeff{CHAT}"},
        {"m.yaml": CHAT, "kustomization.yaml": "resources: [./m.yaml]"},
        {"m.yaml": CHAT, **OTHERS},
    ],
)
def test_the_clean_files_result(files):
    found = read(files)
    ((resource, _),) = found.resources.values()
    assert (resource.name, resource.spec.model.max_context, found.pools) == ("chat", 8192, {})


def test_json_keeps_its_text_and_its_lines():
    Path("m.json").write_text(f"{{}}\n\n{JSON}\n")
    manifest = read_manifests(["m.json"])[1]
    assert (manifest.body, manifest.where()) == (json.loads(JSON), "m.json:3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHAT.replace("plimsoll.dev/v1alpha1", "plimsoll.io/v1"), "1: apiVersion: should be plimsoll.dev"),
        (CHAT.replace("plimsoll.dev", "serving.example.com"), "1: apiVersion: should be plimsoll.dev"),
        (CHAT.replace("plimsoll.dev/", "").replace("ment", "mnt"), "did you mean InferenceDeployment?"),
        (CHAT.replace("apiV", "apiv").replace("kind", "Kind"), "1: apiversion: unknown field; did you mean"),
        (CHAT.partition("ment\n")[2], "1: kind: is required"),
        ("apiVersion:plimsoll.dev/v1alpha1\nkind:GPUPool\n", "1: this is a string"),
        ("apiVersion: v1\nkind: node\n", "2: kind: did you mean Node?"),
        ("kind: List\nItems: [{}]\n", "1: a List holds its objects in a list named items"),
        (
            "kind: ConfigMap\nmetadata: {name: a}\ndata:\n  config.json: {}\n",
            "4: data.config.json: should be",
        ),
        (CHAT + "    <<: {maxContext: 1K}\n", "9: kubectl lets this << override the maxContext above it"),
        (CHAT + "    revision: 01234598\n", "9: spec.model.revision: should be text, not 1234598: quote it"),
        (CHAT + "    servedNames: [no]\n", "9: spec.model.servedNames[0]: should be text: quote it"),
        (CHAT + '    "\\e[2J": 1\n', "9: spec.model.\\x1b[2J: unknown field"),
        (CHAT + "  slo: {ttft: .5 Secs}\n", "did you mean 0.5s?"),
        (CHAT.replace("8K", "8,192"), "did you mean 8192?"),
        (CHAT.replace("8K", "70GiB"), "did you mean 70Gi?"),
        (CHAT.replace("a/b", "https://huggingface.co/a/b"), "7: spec.model.id: should be a Hugging Face id"),
        (CHAT.replace("a/b", "'{{ .Values.id }}'"), "render the template first"),
        (
            "# ééé 日本\n" + CHAT.replace("a/b", '"a/é'),
            "8: not valid YAML (found unexpected end of stream): close",
        ),
        (
            f"// exported\n{json.dumps({'a': 1}, indent=1)}",
            "1: not valid YAML (mapping values are not allowed in this context): remove the comment",
        ),
        ("a: *b", "1: not valid YAML (found undefined alias): define its anchor above"),
        ("a: &b 1\nc: &b 2", "2: this anchor's name is taken"),
        (CHAT.replace("a/b", "'a/b"), "7: not valid YAML (found unexpected end of stream): close the quote"),
        (CHAT.replace("chat", "chat\n  labels: {model: a/b}"), "5: metadata.labels.model: 'a/b' should be"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_near_miss_is_never_passed_over(text, message):
    with pytest.raises(PlimsollError, match=rf"^m\.yaml:.*{re.escape(message)}"):
        read({"m.yaml": text})


@pytest.mark.parametrize(
    ("name", "text", "fix"),
    [
        ("kustomization.yaml", "resources: [m.yaml]\nnamespace: prod", "kubectl kustomize"),
        ("kustomization.yaml", "resources: [../base, m.yaml]", "kubectl kustomize"),
        ("Chart.yaml", "name: a", "helm template"),
    ],
)
def test_a_folder_that_must_be_rendered_is_not_read_as_it_lies(name, text, fix):
    with pytest.raises(PlimsollError, match=fix):
        read({"m.yaml": CHAT, name: text})


def test_one_run_names_every_fault_with_its_own_line():
    with pytest.raises(PlimsollError) as caught:
        read({"a.yaml": CHAT.replace("8K", "0") + "  paused: maybe\n", "b.yaml": CHAT.replace("chat", "C")})
    assert [line.split()[0] for line in str(caught.value).split("\n")] == [
        "a.yaml:8:",
        "a.yaml:9:",
        "b.yaml:4:",
    ]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "@A1", "+A1", "-1+A1", "--enforce-eager")),
        *((text, text) for text in ("-1.5", "-", "a=b", "café", "'=1", "two\nlines")),
        ("a;=1+1", "a;'=1+1"),
        ("\x1b[2J\u202e", "\\x1b[2J\\u202e"),
    ],
)
def test_a_cell_stays_text(text, cell):
    assert as_cell(text) == cell


def test_the_answers_to_a_spreadsheets_table_can_be_asked_again(capsys):
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 1024}
    config |= {
        "num_hidden_layers": 2,
        "num_attention_heads": 8,
        "intermediate_size": 4096,
        "vocab_size": 32000,
    }
    Path("c.json").write_text(json.dumps(config | {"max_position_embeddings": 4096}))
    Path("cases.csv").write_text(
        "=name;config;gpu;tensor parallel;engine_args;gpu_memory_utilization;load_kind;load;input_tokens;"
        "output_tokens\n#1;c.json;h100;2;--max-num-seqs 64;0,85;rate;2,500;1.024;256\n"
    )
    answer_cases("cases.csv")
    first = capsys.readouterr()
    assert "The column tensor_parallel is not read; did you mean tp?" in first.err
    [row] = csv.DictReader(io.StringIO(first.out))
    assert (row["'=name"], row["engine_args"], row["load"]) == ("#1", "'--max-num-seqs 64", "2.5")
    assert (row["pred_outcome"], row["pred_error"]) == ("started", "")
    Path("cases.csv").write_text(first.out)
    answer_cases("cases.csv")
    assert capsys.readouterr().out == first.out
