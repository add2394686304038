"""`plimsoll explain -f`, as a user runs it."""

import json

import pytest
import yaml

from plimsoll.explanation.model import Explanations
from tests.command import plimsoll
from tests.planning.scenes import DEEPSEEK, LLAMA_8B, deployment, node, pool


@pytest.fixture
def run(tmp_path):
    def command(objects, *arguments, name="explain"):
        path = tmp_path / "manifests.yaml"
        path.write_text(yaml.safe_dump_all(objects))
        done = plimsoll(name, *["-f", path] * bool(objects), *arguments)
        return done.code, done.out + done.err

    return command


def test_the_report_has_every_part_and_fits(run):
    code, text = run([deployment(LLAMA_8B), deployment(DEEPSEEK, name="r1"), pool("h100")])
    assert code == 0
    for part in (
        "Bottleneck",
        "Trust",
        "Candidates",
        "Ruled out",
        "TP4×2",
        "* PP2×TP8",
        "Ways to span nodes",
    ):
        assert part in text
    assert any(set(line) == set(" █▒░·") for line in text.splitlines())
    assert max(map(len, text.splitlines())) <= 100


def test_each_is_explained_against_the_room_that_it_had(run):
    objects = [
        deployment(LLAMA_8B, "objective: latency, placement: {tensorParallel: 4}", name=name)
        for name in "abc"
    ]
    objects += [pool("h100"), pool("h200"), node("one", "H100-SXM", 4), node("two", "H200-SXM", 4)]
    code, text = run(objects, "-ojson")
    explained = Explanations.model_validate_json(text).deployments
    assert (code, [each.placed for each in explained]) == (1, [True, True, False])
    planned = json.loads(run(objects, "-ojson", name="plan")[1])["deployments"]
    for ours, theirs in zip(explained, planned, strict=True):
        losers = {(e.pool, e.verdict, e.reason) for e in ours.candidates if e.verdict != "Chosen"}
        assert losers == {(e["pool"], e["verdict"], e["reason"]) for e in theirs["alternatives"]}
    assert [run(objects, name)[0] for name in "ac"] == [0, 1]


def test_a_wrong_or_missing_name_is_bad_input(run):
    code, text = run([deployment(LLAMA_8B), deployment(LLAMA_8B, name="batch")], "chta")
    assert (code, "name one of chat, batch" in text) == (2, True)
    code, text = run([])
    assert (code, "nothing to explain" in text) == (2, True)


def test_advice_fits_and_an_extrapolated_plan_says_so(run):
    prices = ("--api-price=3", "--api-input-price=0.5", "--fixed-monthly-cost=4000")
    code, text = run([deployment(DEEPSEEK), pool("h100")], *prices)
    assert (code, max(map(len, text.splitlines())) <= 100) == (0, True)
    for part in ("A 4-bit checkpoint would save", "none to compare with", "$4,000 of it fixed", "% or worse"):
        assert part in " ".join(text.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--api-price=0", "--api-price is 0"),
        ("--api-price=nan", "--api-price is nan"),
        ("--api-price=1 --api-input-price=-1", "--api-input-price is -1"),
        ("--api-price=1 --fixed-monthly-cost=inf", "--fixed-monthly-cost is inf"),
        ("--fixed-monthly-cost=0", "give --api-price too"),
    ],
)
def test_bad_prices_are_refused(run, arguments, message):
    code, text = run([deployment(LLAMA_8B)], *arguments.split())
    assert (code, message in text) == (2, True)


def test_users_text_stays_text(run, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("NO_COLOR", "1")
    name = "[red]x[/]\x1b[2J"
    gpu = {
        "name": name,
        "memoryGiB": 80,
        "bandwidthGBPerSecond": 3000,
        "bf16TFLOPS": 900,
        "computeCapability": 9,
    }
    code, text = run(
        [
            deployment(LLAMA_8B),
            pool("p" * 63, {"gpuSpec": gpu, "pricePerGPUHour": 2, "nodeSelector": {"a": "b"}}),
        ]
    )
    assert code == 0, text
    assert r"[red]x[/]\x1b[2J" in text
    assert "\x1b[2J" not in text
    assert "\x1b[3" not in text
