import pytest

from plimsoll.errors import PlimsollError
from plimsoll.vllm.flags import (
    count_flag,
    fraction_flag,
    mapping_flag,
    read_flags,
    split_args,
    without_flags,
)
from plimsoll.vllm.releases import parse_version


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("--max-num-seqs 8 --max_num_seqs=9", {"max-num-seqs": "9"}),
        ("--max-num-se 8 --other -1", {"max-num-seqs": "8"}),
        ("--enforce-eager --other x", {"enforce-eager": True}),
        ("--enforce-eager --no_enforce_eager", {"enforce-eager": False}),
        ("--served_model_name a b -O1", {"served-model-name": ("a", "b"), "optimization-level": "1"}),
        ("--served-model-name=a", {"served-model-name": ("a",)}),
        ("-O3", {"optimization-level": "3"}),
        ("-O 0", {"optimization-level": "0"}),
        ("-cc.a=1 --compilation-config.b_c 2.5", {"compilation-config": {"a": "1", "b_c": "2.5"}}),
        ("-cc.a=1 -cc {}", {"compilation-config": {"a": "1"}}),
        ('-cc {"a":1}', {"compilation-config": '{"a":1}'}),
    ],
)
def test_spellings(line, flags):
    assert read_flags(split_args(line)) == flags


def test_dropping_a_flag_takes_its_value_and_nothing_else():
    args = split_args("--seed 1 --max-num-se 8 --enforce-eager --max_num_seqs=9 --other")
    assert without_flags(args, {"max-num-seqs"}) == ["--seed", "1", "--enforce-eager", "--other"]


@pytest.mark.parametrize(("text", "count"), [("8k", 8000), ("8K", 8192), ("32.3k", 32_300), ("7", 7)])
def test_counts(text, count):
    assert count_flag({"n": text}, "n", 1) == count


@pytest.mark.parametrize("text", ["0.9", ".9", "9e-1"])
def test_fractions(text):
    assert fraction_flag({"n": text}, "n", 1) == 0.9


def test_versions():
    assert [parse_version(text) for text in ("v0.10.1.1", "0.11")] == [(0, 10, 1), (0, 11, 0)]


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: read_flags(["--max-num"]), "ambiguous"),
        (lambda: count_flag({"n": "1.5"}, "n", 1), "whole number"),
        (lambda: count_flag({"n": "0"}, "n", 1), "whole number"),
        (lambda: fraction_flag({"n": "90"}, "n", 1), "fraction"),
        (lambda: fraction_flag({"n": "nan"}, "n", 1), "fraction"),
        (lambda: mapping_flag({"n": "[1]"}, "n"), "JSON object"),
        (lambda: split_args("--a 'b"), "cannot split"),
        (lambda: parse_version("latest"), "not a vLLM version"),
    ],
)
def test_bad_values(read, message):
    with pytest.raises(PlimsollError, match=message):
        read()
