"""The pod, what users' templates do to it, and the objects' names."""

import copy
import re
from itertools import pairwise

import pytest
from kubernetes.client import V1Container, V1PodSecurityContext, V1PodSpec

from plimsoll.api.resource import Resource
from plimsoll.api.validation import SpecError
from plimsoll.workload import objects
from plimsoll.workload.merge import merged
from plimsoll.workload.names import label_value, server_selector, service_name
from plimsoll.workload.templates import claim_names
from tests.workload.rendering import RECORD, container, in_container, official, render, spec_of

CLAIM = {"volume": {"persistentVolumeClaim": {"claimName": "models"}}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def named(items):
    return {item["name"]: item for item in items}


def test_the_startup_probe_grows_with_the_checkpoint_and_the_deadline_lies_beyond_it():
    patience = []
    for size in ("16060522496", "690000000000"):
        change = {"model_shape": RECORD.model_shape.replace("16060522496", size)}
        template = render(change)
        probe = container(template)["startupProbe"]
        patience.append(probe["periodSeconds"] * probe["failureThreshold"])
        made = objects.workload(Resource("a", "b", {}), RECORD.model_copy(update=change), template, 1)
        assert made["spec"]["progressDeadlineSeconds"] > patience[-1]
    assert patience == [960, 14_400]


@pytest.mark.parametrize(
    ("version", "args", "sleep", "flag"),
    [
        ("0.35.0", [], 10, "120"),
        ("0.35.0", ["--shutdown-timeout=600"], 10, "600"),
        ("0.17.0", [], 60, None),
        ("0.17.0", ["--shutdown-timeout=600"], 610, None),
    ],
)
def test_requests_get_time_to_finish(version, args, sleep, flag):
    template = render({"image": official(version)}, engine={"args": args})
    words = container(template)["args"]
    assert container(template)["lifecycle"]["preStop"]["exec"]["command"] == ["sleep", str(sleep)]
    assert dict(pairwise(words)).get("--shutdown-timeout") == flag
    assert template["spec"]["terminationGracePeriodSeconds"] > sleep + int(flag or 0)


def test_disk_is_requested_only_for_a_download_to_the_node():
    def disk(**model):
        return container(render(model=model))["resources"]["requests"]["ephemeral-storage"]

    assert (disk(), disk(cache={"claimName": "c"}), disk(source=CLAIM)) == ("26Gi", "10Gi", "10Gi")


def test_a_claim_of_weights_is_read_only_unless_it_is_the_cache_too():
    volumes = named(render(model={"source": CLAIM})["spec"]["volumes"])
    assert volumes["weights"]["persistentVolumeClaim"] == {"claimName": "models", "readOnly": True}
    both = {"source": CLAIM, "cache": {"claimName": "models"}}
    template = render(model=both)
    assert "weights" not in named(template["spec"]["volumes"])
    assert {"name": "cache", "mountPath": "/models", "readOnly": True} in container(template)["volumeMounts"]
    assert claim_names(spec_of(both)) == ["models"]


def test_the_token_stays_in_its_secret_and_users_variables_win():
    template = render(model={"tokenFrom": {"name": "hf"}}, engine={"env": [{"name": "HOME", "value": "/h"}]})
    env = container(template)["env"]
    assert named(env)["HF_TOKEN"]["valueFrom"] == {"secretKeyRef": {"name": "hf", "key": "token"}}
    assert [each["value"] for each in env if each["name"] == "HOME"] == ["/h"]


def test_a_resources_template_goes_over_the_pools_and_under_our_labels():
    pool = {"podTemplate": {"spec": {"runtimeClassName": "nvidia", "priorityClassName": "low"}}}
    own = {
        "metadata": {"labels": {"team": "a", "plimsoll.dev/deployment": "other"}},
        "spec": {"priorityClassName": "high", "containers": [{"name": "proxy", "image": "proxy"}]},
    }
    template = render(pool=pool, podTemplate=own)
    assert (template["spec"]["runtimeClassName"], template["spec"]["priorityClassName"]) == ("nvidia", "high")
    assert list(named(template["spec"]["containers"])) == ["vllm", "proxy"]
    assert {"team": "a", "plimsoll.dev/deployment": "chat"}.items() <= template["metadata"]["labels"].items()


def test_a_template_cannot_take_the_pod_out_of_its_pool():
    label = "cloud.google.com/gke-nodepool"
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]} for zone in "ab"]
    own = {
        "nodeSelector": {label: "other"},
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}},
    }
    pod_spec = render(podTemplate={"spec": own})["spec"]
    assert pod_spec["nodeSelector"] == {label: "h100"}
    first, second = pod_spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert first["matchExpressions"][1:] == second["matchExpressions"][1:]
    assert {"key": label, "operator": "In", "values": ["other"]} in first["matchExpressions"]


def test_a_low_limit_lowers_our_request():
    resources = container(render(podTemplate=in_container(resources={"limits": {"cpu": "1500m"}})))[
        "resources"
    ]
    assert (resources["requests"]["cpu"], resources["limits"]["nvidia.com/gpu"]) == ("1500m", "2")


def test_asking_for_root_is_enough_to_run_as_root():
    template = render(podTemplate=in_container(securityContext={"runAsUser": 0}))
    assert template["spec"]["securityContext"]["runAsNonRoot"] is False


def test_the_hosts_shared_memory_is_never_cleared():
    host = {"spec": {"volumes": [{"name": "shm", "hostPath": {"path": "/dev/shm"}}]}}
    assert "postStart" in container(render())["lifecycle"]
    assert "postStart" not in container(render(podTemplate=host))["lifecycle"]


def test_what_a_chart_leaves_empty_changes_nothing():
    empty = in_container(env=None, resources=None, volumeMounts=None)
    empty["spec"] |= dict.fromkeys(("affinity", "nodeSelector", "tolerations", "volumes"))
    assert render(podTemplate=empty | {"metadata": {"labels": None}}) == render()


@pytest.mark.parametrize(
    ("base", "override", "result"),
    [
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": None, "d": 3}}, {"a": {"c": 2, "d": 3}}),
        ({"httpGet": {}, "periodSeconds": 5}, {"exec": {}}, {"exec": {}, "periodSeconds": 5}),
        ({"httpGet": {}}, {"exec": None}, {"httpGet": {}}),
        ({"tolerations": [{"key": "a"}]}, {"tolerations": [{"key": "b", "value": None}, {"key": "a"}]},
         {"tolerations": [{"key": "a"}, {"key": "b"}]}),
        ({"env": [{"name": "A", "value": "1"}]}, {"env": [{"name": "A", "valueFrom": {}}]},
         {"env": [{"name": "A", "valueFrom": {}}]}),
        ({"other": [1]}, {"other": [2]}, {"other": [2]}),
    ],
)  # fmt: skip
def test_merge_rules(base, override, result):
    before = copy.deepcopy((base, override))
    assert merged(base, override) == result
    assert (base, override) == before


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ({"containers": []}, "podTemplate.containers: a pod template holds metadata and spec"),
        ({"spec": {"nodeSelecter": {}}}, "did you mean nodeSelector?"),
        ({"spec": {"nodeName": "n"}}, "nodeName: it bypasses the scheduler"),
        ({"spec": {"nodeSelector": {"gpu": True}}}, "nodeSelector.gpu: should be text: quote it"),
        ({"spec": {"containers": [{"name": "main"}]}}, "the model's container is named vllm"),
        ({"spec": {"initContainers": [{"name": "vllm", "image": "i"}]}}, "rename this one"),
        (in_container(image="x"), "use engine.image"),
        (in_container(args=None), "use engine.args"),
        (in_container(resources={"limits": {"nvidia.com/gpu": None}}), "use placement.tensorParallel"),
        (in_container(resources={"limits": {"memory": "8GB"}}), "limits.memory: '8GB' is not a Kubernetes"),
        (in_container(volumeMounts=[{"name": "a"}]), "volumeMounts[0].mountPath: is required"),
        (in_container(env=[{"name": "VLLM_DP_SIZE", "value": "2"}]), "env[0]: VLLM_DP_SIZE is not allowed"),
    ],
)
def test_refused_templates(template, message):
    with pytest.raises(SpecError, match=re.escape(message)):
        render(podTemplate=template)


def test_no_real_field_of_a_pod_is_taken_for_a_misspelling():
    pod_spec = dict.fromkeys(V1PodSpec.attribute_map.values())
    pod_spec["securityContext"] = dict.fromkeys(V1PodSecurityContext.attribute_map.values())
    pod_spec["containers"] = [dict.fromkeys(V1Container.attribute_map.values()) | {"name": "a", "image": "a"}]
    assert list(named(render(podTemplate={"spec": pod_spec})["spec"]["containers"])) == ["vllm", "a"]


def test_names_that_a_service_cannot_have_are_cleaned_and_stay_apart():
    names = ["llama-3.1-8b", "llama-3-1-8b", "70b", "a" * 63, "a" * 64, "a" * 253, "a" * 55 + ".b" * 9]
    services = [service_name(name) for name in names]
    assert len(set(services)) == len(names)
    assert all(re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name) for name in services)
    assert all(len(label_value(name)) <= 63 for name in names)
    # Clients have these addresses written down.
    assert services[:3] == ["llama-3-1-8b-2a63d7", "llama-3-1-8b", "m-70b-4c4061"]
    assert label_value("llama-3.1-8b") == "llama-3.1-8b"


def test_the_service_selects_every_shape_and_the_deployment_one():
    resource, template = Resource("team", "chat", {}, uid="u"), render()
    deployment, service = (
        objects.workload(resource, RECORD, template, 1),
        objects.service(resource, server_selector(resource.name)),
    )
    selector = deployment["spec"]["selector"]["matchLabels"]
    assert service["spec"]["selector"].items() < selector.items() <= template["metadata"]["labels"].items()
    assert service["metadata"]["ownerReferences"][0]["uid"] == "u"
    assert objects.endpoint(resource) == "http://chat.team.svc:8000/v1"


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        (None, ["/plimsoll"]),
        ({"value": "/code"}, ["/code:/plimsoll"]),
        ({"valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}, ["$(PLIMSOLL_PYTHONPATH):/plimsoll"]),
    ],
)
def test_the_middleware_joins_the_users_search_path(theirs, expected):
    env = [{"name": "PYTHONPATH", **theirs}] if theirs else []
    variables = container(render({"pod_version": 2}, podTemplate=in_container(env=env)))["env"]
    assert [each["value"] for each in variables if each["name"] == "PYTHONPATH"] == expected


def test_the_rust_front_end_gets_no_middleware():
    engine = {"env": [{"name": "VLLM_USE_RUST_FRONTEND", "value": "1"}]}
    assert "--middleware" in container(render({"pod_version": 2}))["args"]
    assert "--middleware" not in container(render({"pod_version": 2}, engine=engine))["args"]


@pytest.mark.parametrize(
    ("label", "spread_over"),
    [("karpenter.sh/nodepool", []), ("cloud.google.com/gke-nodepool", ["topology.kubernetes.io/zone"])],
)
def test_new_pods_state_no_preference_that_an_autoscaler_would_buy_a_node_for(label, spread_over):

    pod_spec = render({"pod_version": 2}, {"nodeSelector": {label: "h100"}})["spec"]
    assert [each["topologyKey"] for each in pod_spec.get("topologySpreadConstraints", ())] == spread_over
    assert "podAntiAffinity" not in pod_spec["affinity"]


def test_a_bucket_is_streamed_through_the_smallest_buffer_unless_the_user_sizes_it():
    own = {"name": "RUNAI_STREAMER_MEMORY_LIMIT", "value": "8000000000"}

    def limits(**fields):
        variables = container(render({"pod_version": 2}, **fields))["env"]
        return [each["value"] for each in variables if each["name"] == own["name"]]

    bucket = {"source": {"uri": "s3://b/m"}}
    assert (limits(), limits(model=bucket)) == ([], ["0"])
    assert limits(model=bucket, engine={"env": [own]}) == [own["value"]]
    assert limits(model=bucket, podTemplate=in_container(env=[own])) == [own["value"]]
