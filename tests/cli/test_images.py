"""Images in traffic, from a manifest or an option to the plan, its pods and its advice."""

import json
from dataclasses import replace

import pytest
import yaml

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.resource import Resource
from plimsoll.api.validation import parse_spec
from plimsoll.bench.inputs import read_declared
from plimsoll.errors import PlimsollError
from plimsoll.headroom.estimate import stretched_mix
from plimsoll.models.sources import ModelQuery, resolve_locally
from plimsoll.planning.correction import Correction
from plimsoll.rollout.choice.sticky import spec_hash
from plimsoll.workload.request import declared_mix
from tests.command import plimsoll
from tests.controller.test_traffic_advice import advised, week
from tests.manifests import infd, pool
from tests.rollout.world import World
from tests.sizing.test_images import QWEN, served

PHOTOS = {"count": 2, "width": 1024, "height": 768}
PHOTOS_TOKENS = 2 * 770


def chat(images=PHOTOS, model=QWEN, args=(), rate=20):
    request = {"inputTokens": 200, "outputTokens": 100} | ({"images": images} if images else {})
    traffic = {"requestsPerSecond": rate, "requests": [request]}
    return infd("chat", model, tp=1, traffic=traffic, engine={"args": list(args)})


def said(*arguments):
    done = plimsoll(*arguments)
    return done.code, " ".join((done.out + done.err).split())


@pytest.fixture
def run(tmp_path):
    def command(name, resource, *arguments):
        path = tmp_path / "chat.yaml"
        path.write_text(yaml.safe_dump_all([resource, pool("h100")]))
        return said(name, "-f", path, *arguments)

    return command


def test_explain_and_estimate_show_the_same_images(run):
    options = (QWEN, "--gpu=h100", "--input-tokens=200", "--images=2:1024x768")
    for code, text in (run("explain", chat()), said("estimate", *options)):
        assert code == 0
        assert "1,740 tokens in" in text
        assert "2 of 1024×768 in a request: 1,540 tokens; the encoder takes" in text
        assert "no measured runs with images" in text
        assert "not counted" not in text
    images = json.loads(plimsoll("estimate", *options, "-o", "json").out)["traffic"]["images"]
    assert set(images) == {"count", "width", "height", "tokens", "encoderMs", "encoderGiB"}


@pytest.mark.parametrize(
    ("resource", "is_said"),
    [
        (chat(None), True),
        (chat(None, args=["--language-model-only"]), False),
        (chat(None, args=["--limit-mm-per-prompt.image=0"]), False),
        (chat(None, "Qwen/Qwen3-8B"), False),
    ],
)
def test_a_model_that_takes_images_says_when_none_are_counted(run, resource, is_said):
    code, text = run("plan", resource)
    assert (code, "images are not counted" in text) == (0, is_said)


@pytest.mark.parametrize(
    ("resource", "words"),
    [
        (chat(model="Qwen/Qwen3-8B"), "has no image encoder: leave the images out"),
        (chat(args=["--language-model-only"]), "remove that flag"),
        (chat(args=['--limit-mm-per-prompt={"image": 1}']), "have 1 image, and these have 2: raise"),
        (chat(args=["--limit-mm-per-prompt.image.count=0"]), "have 0 images"),
        (chat(PHOTOS | {"count": 1000}), "have 999 images"),
        (chat(PHOTOS | {"height": 3}), "over 200 times the other"),
        (
            chat(model={"id": QWEN, "maxContext": 1024}),
            "(1,540 of them for images) do not fit a context of 1,024",
        ),
        (chat(PHOTOS | {"count": 400}), "send fewer or smaller images, or use a model with a longer context"),
        (chat({"count": 2, "width": 1024}), "height"),
    ],
)
def test_images_that_vllm_would_turn_away_are_refused(run, resource, words):
    code, text = run("plan", resource)
    assert code != 0
    assert "traffic.requests[0]" in text
    assert words in text


@pytest.mark.parametrize(
    ("model", "option", "words"),
    [
        (QWEN, "1024", "write 1024x768, or 2:1024x768"),
        (QWEN, "0:1024x768", "write 1024x768, or 2:1024x768"),
        (QWEN, "400:1024x768", "of them for images"),
        ("Qwen/Qwen3-8B", "1024x768", "has no image encoder"),
    ],
)
def test_estimate_refuses_them_too(model, option, words):
    code, text = said("estimate", model, "--gpu=h100", "--images", option)
    assert (code != 0, words in text) == (True, True)


def test_bench_does_not_pass_text_off_as_images(tmp_path):
    (path := tmp_path / "chat.yaml").write_text(yaml.safe_dump(chat()))
    with pytest.raises(PlimsollError, match="bench sends only text"):
        read_declared([str(path)], None)


def test_a_profile_does_not_narrow_the_range_of_images():
    replica = served()
    mix = declared_mix(parse_spec(InferenceDeploymentSpec, chat()["spec"]), replica.model)
    text, profiled = (replace(mix[0], images=None),), Correction(profile="measured")
    assert profiled.error(replica, mix, "rate") == Correction().error(replica, mix, "rate")
    assert profiled.error(replica, text, "rate") != Correction().error(replica, text, "rate")


def test_a_spec_without_images_keeps_the_hash_that_it_had():
    assert spec_hash(Resource("default", "chat", chat(None)["spec"])) == "3d4d2f1f2b97"


def test_declaring_images_adds_replicas_and_restarts_none():
    world = World(h100=2).apply(chat(None)).settle()
    before = world.serving("chat")
    assert world.apply(chat()).settle().serving("chat") > before != set()
    assert len(world.workloads("chat")) == 1


def test_observed_prompts_hold_their_images_already():
    model = resolve_locally(ModelQuery(QWEN)).shape
    declared = declared_mix(parse_spec(InferenceDeploymentSpec, chat()["spec"]), model)
    assert stretched_mix(declared, 200 + PHOTOS_TOKENS, 100, None, 32768) == declared
    (longer,) = stretched_mix(declared, 4000, 100, None, 32768)
    assert (longer.input_tokens, longer.image_tokens) == (pytest.approx(4000, rel=0.05), PHOTOS_TOKENS)


@pytest.mark.parametrize(("inputs", "count"), [(200 + PHOTOS_TOKENS, 2), (1000, 1), (300, 0)])
def test_advice_writes_the_text_and_the_images_apart(inputs, count):
    world = World(h100=2).apply(chat(rate=2)).settle()
    advice = advised(world, week(100, inputs=inputs, outputs=100))
    (request,) = yaml.safe_load(advice.message.partition("set traffic: ")[2])["requests"]
    assert request.get("images") == (PHOTOS | {"count": count} if count else None)
    assert request["inputTokens"] + 770 * count == pytest.approx(inputs, rel=0.05)
