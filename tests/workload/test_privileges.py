import re

import pytest

from plimsoll.api.validation import SpecError
from plimsoll.workload.endpoint.access import check_endpoint
from plimsoll.workload.privileges import (
    NotPermittedError,
    check_pool_privileges,
    check_privileges,
    check_service_account,
)
from plimsoll.workload.templates import checked_pool
from plimsoll.workload.user_flags import user_flags
from tests.workload.privileged import BASELINE_REFUSES, HARMLESS, WE_ALSO_REFUSE, pod, sidecar
from tests.workload.rendering import container, in_container, render, spec_of

HOST_MOUNT = [{"name": "host", "mountPath": "/host"}]
AGENT = {"name": "agent", "image": "agent", "volumeMounts": [*HOST_MOUNT, {"name": "run", "mountPath": "/r"}]}
POOL = pod(initContainers=[AGENT], volumes=[{"name": "host", "hostPath": {"path": "/"}}, {"name": "run"}])
POOL["spec"]["resourceClaims"] = [{"name": "monitor", "resourceClaimTemplateName": "monitor"}]


@pytest.mark.parametrize(("field", "template"), (BASELINE_REFUSES | WE_ALSO_REFUSE).items())
def test_privileged_and_host_access_is_refused_by_its_field(field, template):
    with pytest.raises(NotPermittedError, match=f"{re.escape(field)}: .*--allow-privileged"):
        check_privileges("chat", spec_of(podTemplate=template))


@pytest.mark.parametrize("template", HARMLESS)
def test_ordinary_templates_pass(template):
    spec = spec_of(podTemplate=template)
    check_privileges("chat", spec)
    check_pool_privileges(spec, checked_pool("h100", {"gpu": "h100", "podTemplate": POOL}))


def test_the_weights_volume_is_held_to_the_same_line():
    with pytest.raises(NotPermittedError, match=r"spec\.model\.source\.volume\.hostPath"):
        check_privileges("chat", spec_of({"source": {"volume": {"hostPath": {"path": "/"}}}}))


@pytest.mark.parametrize(
    "template",
    [
        pod(initContainers=[{"name": "agent", "image": "mine"}]),
        sidecar(volumeMounts=HOST_MOUNT),
        in_container(volumeMounts=HOST_MOUNT),
        pod(volumes=[{"name": "run", "configMap": {"name": "mine"}}]),
        pod(shareProcessNamespace=True),
        in_container(resources={"claims": [{"name": "monitor"}]}),
    ],
)
def test_a_pools_privileges_cannot_be_borrowed(template):
    spec = spec_of(podTemplate=template)
    check_privileges("chat", spec)
    with pytest.raises(NotPermittedError, match="pool h100"):
        check_pool_privileges(spec, checked_pool("h100", {"gpu": "h100", "podTemplate": POOL}))


@pytest.mark.parametrize("field", ["serviceAccountName", "serviceAccount"])
def test_either_spelling_of_an_account_needs_the_label(field):
    check_service_account("ml", spec_of(podTemplate=pod(**{field: "default"})), ())
    spec = spec_of(podTemplate=pod(**{field: "bucket"}))
    check_service_account("ml", spec, {"bucket"})
    with pytest.raises(NotPermittedError, match=r"bucket --namespace ml plimsoll\.dev/allow-models=true"):
        check_service_account("ml", spec, {"another"})


@pytest.mark.parametrize(
    "fields",
    [
        {"engine": {"args": ["--api_key=other"]}},
        {"engine": {"env": [{"name": "VLLM_API_KEY", "value": ""}]}},
        {"podTemplate": in_container(env=[{"name": "VLLM_API_KEY", "value": ""}])},
    ],
)
def test_nothing_silently_replaces_the_api_key(fields):
    check_endpoint(spec_of(**fields))
    with pytest.raises(SpecError, match="would replace this key"):
        check_endpoint(spec_of(endpoint={"apiKeyFrom": {"name": "keys"}}, **fields))


@pytest.mark.parametrize(
    "peer",
    [{}, {"podSelector": None}, {"podSelector": {"app": "gateway"}}, {"pods": {}}, {"ipBlock": {}}],
)
def test_a_slip_in_a_peer_never_opens_the_endpoint(peer):
    with pytest.raises(SpecError, match=r"allowFrom\[0\]"):
        check_endpoint(spec_of(endpoint={"networkPolicy": {"allowFrom": [peer]}}))


@pytest.mark.parametrize(
    "args", [["--hf-token", "hf_secret"], ["--hf-token hf_secret"], ["--api-key hf_secret"], ["hf_secret"]]
)
def test_a_token_in_the_arguments_is_not_repeated_in_the_refusal(args):
    with pytest.raises(SpecError) as refused:
        user_flags(spec_of(engine={"args": args}))
    assert "hf_secret" not in str(refused.value)


@pytest.mark.parametrize(
    "model",
    [
        {"id": "--trust-remote-code"},
        {"id": "a/b --trust-remote-code"},
        {"id": "a/b\n"},
        {"id": "$(HF_TOKEN)"},
        {"revision": "--trust-remote-code"},
        {"servedNames": ["a", "--trust-remote-code"]},
        {"source": {"uri": "--trust-remote-code"}},
    ],
)
def test_no_field_becomes_a_flag(model):
    with pytest.raises(SpecError):
        spec_of(model)


def test_arguments_meet_no_shell_and_remote_code_is_off_until_asked_for():
    word = "a; `b` | c"
    engine = container(render(engine={"args": ["--chat-template", word]}))
    assert (engine["command"], engine["args"][-1]) == (["vllm", "serve"], word)
    assert "--trust-remote-code" not in engine["args"]
    assert "--trust-remote-code" in container(render(model={"trustRemoteCode": True}))["args"]
