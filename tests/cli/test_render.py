"""`plimsoll render`."""

import json

import pytest
import yaml

from tests.cli import planning
from tests.manifests import infd

planner = planning.planner


@pytest.fixture
def render(planner):
    return lambda manifest, *flags: planner.run(
        "render", "-f", "-", "--namespace=team", *flags, stdin=json.dumps(manifest)
    )


def test_standard_output_holds_the_objects_and_nothing_else(render):
    done = render(infd("chat"))
    made = [(each["kind"], each["metadata"]["namespace"]) for each in yaml.safe_load_all(done.out)]
    assert made == [("Deployment", "team"), ("Service", "team"), ("PodDisruptionBudget", "team")]
    assert done.code == 0
    assert "placeholder prices" in done.err


def test_what_cannot_be_placed_gives_1_and_no_objects(render):
    done = render(infd("chat", "deepseek-ai/DeepSeek-R1", tp=1))
    assert (done.code, done.out) == (1, "")
    assert "team/chat: " in done.err


def test_bad_input_gives_2_and_one_line(render):
    done = render(infd("chat", trafic={}))
    assert (done.code, done.out) == (2, "")
    assert done.err == "error: stdin:1: spec.trafic: unknown field; did you mean traffic?\n"


def test_render_holds_the_same_line_as_the_operator(render):
    template = {"spec": {"hostIPC": True, "serviceAccountName": "bucket"}}
    chat = infd("chat", podTemplate=template, endpoint={"networkPolicy": {}})
    refused = render(chat)
    assert (refused.code, refused.out) == (2, "")
    assert "stdin:1: spec.podTemplate.spec.hostIPC" in refused.err
    done = render(chat, "--allow-privileged", "--operator-namespace=sizer")
    assert "Assuming that the ServiceAccount team/bucket has the label" in done.err
    *_, policy = yaml.safe_load_all(done.out)
    (operator,) = policy["spec"]["ingress"][1]["from"]
    assert operator["namespaceSelector"] == {"matchLabels": {"kubernetes.io/metadata.name": "sizer"}}


def test_a_namespace_that_kubernetes_refuses_is_bad_input(render):
    done = render(infd("chat"), "-n", "Team A")
    assert (done.code, done.out, "'Team A' is no namespace" in done.err) == (2, "", True)


@pytest.mark.parametrize("command", ["plan", "explain", "render"])
def test_every_preview_warns_of_the_gpu_ceiling_that_it_is_given(planner, command):
    def said(rate, *flags):
        manifest = infd("chat", traffic={"requestsPerSecond": rate})
        done = planner.run(command, "-f", "-", *flags, stdin=json.dumps(manifest))
        assert done.code == 0
        return " ".join((done.out + done.err).split())

    assert "the operator starts no more than 32 for" in said(1000)
    assert "the operator starts no more" not in said(1000, "--max-gpus=500")
    assert "the operator starts no more than 2 for" in said(100, "--max-gpus=2")
