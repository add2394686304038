"""Past a limit, a file is refused before it costs much. Within it, lines are still right."""

import json
from pathlib import Path

import pytest
import yaml

from plimsoll.bench.compare import compare_runs
from plimsoll.bench.stored import read_run
from plimsoll.errors import HubUnreachableError, PlimsollError, UnsupportedModelError
from plimsoll.estimate.cases import read_cases
from plimsoll.manifests.reading import read_manifests
from plimsoll.models.limits import Reading
from plimsoll.models.sources import ModelQuery, resolve_locally
from tests.bench.stored_runs import result, stage, vllm_result
from tests.sizing.model_configs import LLAMA_8B


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*contents):
    for at, each in enumerate(contents):
        Path(f"{at}.yaml").write_bytes(each.encode() if isinstance(each, str) else each)
    return read_manifests(["."])


def aliased(times):
    return f"kind: A\na: &a {'x' * 400_000}\nb: [{'*a, ' * times}]\n"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (lambda: [aliased(10_000)], "0.yaml:3: the manifests hold aliases that expand to more than 16 MiB"),
        (lambda: [aliased(8)], "0.yaml:1: this object is larger than 3 MiB"),
        (lambda: [aliased(6)] * 8, "6.yaml:3: the manifests hold aliases"),
        (lambda: [f"a: [{'1,' * 5_000_000}]"], "more than 5,000,000 values"),
        (lambda: ["- 1\r" * 5_000_000], "more than 5,000,000 values"),
        (lambda: [f"[{'{},' * 2_500_000}1]"], "more than 5,000,000 values"),
        (lambda: [f"[{'1,' * 200_000}1]"], "more than 200,000 objects"),
        (lambda: ['{"kind": ' + "[" * 200 + "]" * 200 + "}"], "nested more than 100 deep"),
        (lambda: ["[" * 200 + "]" * 200], "nested more than 100 deep"),
        (lambda: ["%TAG !a! b\n---\na: 1"], "does not read a %TAG line"),
        (lambda: ['{"a":\n"\\ud83d"}'], r"0.yaml:2: \\ud83d is half of a character"),
        (lambda: ['{"kind": "Pod", "spec": {"a": 1,\n"a": 2}}'], "0.yaml:2: a is given twice"),
    ],
    ids=lambda each: each[-25:] if isinstance(each, str) else "",
)
def test_manifests_past_a_limit_are_refused(files, words):
    with pytest.raises(PlimsollError, match=words):
        read(*files())


def test_a_file_past_the_limit_is_refused():
    with Path("huge.yaml").open("wb") as file:
        file.truncate(256 * 2**20 + 1)
    with pytest.raises(PlimsollError, match="larger than 256 MiB"):
        read()


def test_a_large_file_that_is_no_object_is_passed_over():
    assert len(read(json.dumps({"lockfile": "x" * 4_000_000}))) == 1


@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda body: json.dumps(body, indent="\t")])
def test_a_field_in_a_list_has_its_line(dump):
    items = [{"a": [[], {}, "]"], "b": [{"c": f"mark{at}"}]} for at in range(3)]
    text = dump({"items": items, "kind": "List"})
    marked = [f"0.yaml:{number}" for number, line in enumerate(text.split("\n"), 1) if "mark" in line]
    assert [each.where(("b", 0, "c", "missing")) for each in read(text)] == marked


def test_a_field_that_an_alias_brings_has_its_anchors_line():
    (manifest,) = read("a: &a\n  x: 1\nb: *a\nc:\n  <<: *a\n  z: 2\n")
    assert manifest.body["c"] == {"x": 1, "z": 2}
    assert [manifest.where(path) for path in ("bx", "cx", "cz")] == ["0.yaml:2", "0.yaml:2", "0.yaml:6"]


def test_a_byte_that_is_not_utf_8_is_read_as_kubectl_reads_it_and_refused_in_a_table():
    assert read("a: café".encode("cp1252"))[0].body == {"a": "caf\ufffd"}
    Path("c.csv").write_bytes("config,gpu,name\na,b,café".encode("cp1252"))
    with pytest.raises(PlimsollError, match="line 2: not UTF-8 text: save it as UTF-8"):
        read_cases("c.csv")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("config,gpu" + "\na,b" * 100_000, "100,000 lines"),
        ("config,gpu" + "," * 999, "1,000 columns"),
        ("config,gpu" + "," * 998 + "\na" * 3000, "3,000,000 cells"),
    ],
    ids=["lines", "columns", "cells"],
)
def test_a_table_past_a_limit_is_refused(text, words):
    Path("c.csv").write_text(text)
    with pytest.raises(PlimsollError, match=words):
        read_cases("c.csv")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (lambda: json.dumps(result(*[stage()] * 2001)), "2,000 stages"),
        (lambda: json.dumps(vllm_result()) * 2001, "2,000 runs"),
        (lambda: json.dumps(result(warnings=["x" * 2**22])), "larger than 4 MiB"),
        (lambda: "[" + "1," * 6_000_000, "6,000,000 values"),
    ],
)
def test_a_result_past_a_limit_is_refused(text, words):
    with pytest.raises(PlimsollError, match=words):
        read_run(text(), "a")


def test_each_of_many_stages_at_one_load_finds_its_like():
    def run(order, drift):
        stages = (stage(1000 + at, meanInputTokens=100 + 10 * at + drift) for at in order)
        return read_run(json.dumps(result(*stages)), "a")

    sections = compare_runs(run(range(400), 0), run(reversed(range(400)), 3)).sections
    assert [(each.figures[0].a, each.figures[0].b) for each in sections] == [
        (n, n) for n in range(1000, 1400)
    ]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"junk": [0] * 500_000}, "500,000 values"),
        ({"layer_types": ["full_attention"] * 5000}, "at most 4,096"),
        ({f"key{at}": 1 for at in range(3000)}, "at most 2048"),
        ({"quantization_config": {"quant_method": "fp8", "ignore": ["*a*"] * 5000}}, "too many quantization"),
        (
            {"quantization_config": {"quant_method": "gptq", "dynamic": {at: {} for at in range(5000)}}},
            "too many",
        ),
    ],
    ids=["values", "list", "keys", "globs", "patterns"],
)
def test_a_config_that_would_hold_up_the_operator_is_refused(fields, words):
    with pytest.raises(UnsupportedModelError, match=words):
        resolve_locally(ModelQuery("a/b", config_json=json.dumps(LLAMA_8B | fields)))


def test_large_answers_of_the_hub_take_turns_and_small_ones_do_not_wait():
    large = b" " * 2**20
    with Reading(1) as first:
        first.count("a", large)
        with Reading(0) as second:
            second.count("b", b"{}")
            with pytest.raises(HubUnreachableError, match="timed out while other models"):
                second.count("b", large)
    with Reading(0) as third:
        third.count("c", large)
