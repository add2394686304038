"""The CRDs and the rendered objects, judged by the real API server."""

import json
import os
import re

from plimsoll.api.resource import Resource
from plimsoll.api.validation import SpecError, parse_spec
from plimsoll.errors import PlimsollError
from plimsoll.kube.client import ApiError
from plimsoll.manifests.inventory import take_inventory
from plimsoll.manifests.kubectl_yaml import as_yaml
from plimsoll.manifests.reading import read_manifests
from plimsoll.workload import objects
from plimsoll.workload.names import server_selector
from tests.api.mutations import MODELS, mutations
from tests.api.specs import BAD, GOOD, METADATA, YAML_VALUES, manifest
from tests.cluster.harness import REPOSITORY, RESTRICTED
from tests.workload.rendering import RECORD, in_container, official, render

_CLAIM = {"volume": {"persistentVolumeClaim": {"claimName": "models"}}, "path": "m"}
VARIETIES = {
    "chat": {},
    "llama-3.1-8b": {"record": {"tensor_parallel": 1, "image": official("0.8.5")}},
    "70b": {"model": {"source": _CLAIM, "cache": {"claimName": "cache"}, "tokenFrom": {"name": "hf"}}},
    "a" * 253: {"model": {"source": _CLAIM, "cache": {"claimName": "models"}}},
    "bucket": {"model": {"source": {"uri": "s3://b/m"}, "task": "embed"}, "pool": {"spot": True}},
    "texts": {
        "engine": {"env": [{"name": f"V{n}", "value": v} for n, v in enumerate(("y", "1e3", "0o7", "08"))]}
    },
    "merged": {
        "podTemplate": in_container(
            resources={"limits": {"memory": "4Gi"}},
            livenessProbe=None,
            readinessProbe={"tcpSocket": {"port": 8000}},
            volumeMounts=[{"name": "tmp", "mountPath": "/scratch"}],
        )
    },
}


def test_plain_apply_and_explain(cluster):
    cluster.kubectl("apply", "-f", str(REPOSITORY / "crds"))

    def explained(field):
        return cluster.kubectl("explain", field).stdout

    # The API server publishes a changed schema a moment later.
    cluster.wait_for(lambda: "The longest request in tokens" in explained("infd.spec.model.maxContext"))
    cluster.wait_for(lambda: "What one whole GPU costs" in explained("gpupool.spec.pricePerGPUHour"))


def test_a_new_resource_is_not_yet_observed_and_gains_no_defaults(cluster):
    kind, spec = GOOD[0]
    stored = cluster.apply(manifest(kind, spec))
    assert (stored["spec"], stored["status"]) == (spec, {"observedGeneration": -1})


def _is_read(text, file):
    file.write_text(text)
    try:
        take_inventory(read_manifests([str(file)]), "default")
    except PlimsollError:
        return False
    return True


def test_the_api_server_and_the_files_reader_agree(cluster, tmp_path):
    cases = [*((case, True) for case in GOOD), *((case, False) for case, _ in BAD)]
    texts = [
        json.dumps(manifest(*case) | {"metadata": {"name": f"case-{index}"}})
        for index, (case, _) in enumerate(cases)
    ]
    for index, text in enumerate(texts):
        (tmp_path / f"{index}.json").write_text(text)
    done = cluster.kubectl("apply", "--dry-run=server", "--output=name", "-f", str(tmp_path), check=False)
    accepted = {int(line.rpartition("-")[2]) for line in done.stdout.split()}
    disagreements = [
        (case, f"server {index in accepted}, files {read}")
        for index, (case, valid) in enumerate(cases)
        if {read := _is_read(texts[index], tmp_path / "one"), index in accepted} != {valid}
    ]
    assert disagreements == []


def _whole_if_it_can_be(text):
    return int(float(text)) if float(text).is_integer() else float(text)


def _is_accepted(cluster, body):
    body = json.loads(json.dumps(body), parse_float=_whole_if_it_can_be)  # kubectl sends 2.0 as 2
    path = cluster.api.path(body["kind"], None, body["metadata"].get("namespace") or cluster.namespace)
    try:
        cluster.api.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", body)
    except ApiError as error:
        assert error.status in (400, 422), error  # noqa: PT017
        return False
    return True


def test_they_agree_on_metadata(cluster, tmp_path):
    for metadata, valid in METADATA:
        body = manifest(*GOOD[0]) | {"metadata": {"name": "case"} | metadata}
        verdicts = _is_accepted(cluster, body), _is_read(json.dumps(body), tmp_path / "one")
        assert verdicts == (valid, valid), str(metadata)[:200]


def test_they_agree_on_mutations_of_every_field(cluster):
    """PLIMSOLL_ALL_MUTATIONS=1 tries them all, in place of a seeded two for each field."""
    disagreements, verdicts = [], set()
    for kind, spec, change in mutations(None if os.environ.get("PLIMSOLL_ALL_MUTATIONS") else 2):
        try:
            read = bool(parse_spec(MODELS[kind], spec))
        except SpecError as error:
            # A schema can check neither a cron expression nor a zone's name: the operator refuses those.
            if re.search(r"(cron|timeZone) = '", change) and "schedule" in str(error):
                continue
            read = False
        verdicts.add((kind, read))
        if read != _is_accepted(cluster, manifest(kind, spec)):
            disagreements.append(f"{kind} {change}: files {read}, server {not read}")
    assert not disagreements, "\n".join(disagreements)
    assert len(verdicts) == 2 * len(MODELS)


def test_kubectl_reads_the_same_values_from_the_same_text(cluster, tmp_path):
    file = tmp_path / "values.yaml"
    lines = "".join(f"    - {text}\n" for text in YAML_VALUES)
    written = as_yaml({"written": YAML_VALUES}).replace("\n", "\n    ")
    file.write_text(f"{as_yaml(manifest(*GOOD[0]))}  podTemplate:\n    typed:\n{lines}    {written}")
    done = cluster.kubectl("create", "--dry-run=server", "--output=json", "-f", str(file))
    theirs = json.loads(done.stdout)["spec"]["podTemplate"]
    ours = read_manifests([str(file)])[0].body["spec"]["podTemplate"]
    assert ours == theirs
    assert [each is True for each in ours["typed"]] == [each is True for each in theirs["typed"]]
    assert theirs["written"] == YAML_VALUES


def test_rendered_objects_are_accepted_and_their_pods_are_restricted(cluster):
    namespace = cluster.add_namespace("restricted", RESTRICTED)
    cluster.wait_for(lambda: cluster.get("serviceaccount", "default", namespace), "its ServiceAccount")
    made = []
    for index, (name, fields) in enumerate(VARIETIES.items()):
        resource, template = Resource(namespace, name, {}), render(name=name, **fields)
        pod_metadata = template["metadata"] | {"name": f"pod-{index}", "namespace": namespace}
        made += [
            objects.workload(resource, RECORD, template, 1),
            objects.placeholder(resource, template, 1, 0),
            objects.service(resource, server_selector(resource.name)),
            objects.disruption_budget(resource, index % 2),
            {"apiVersion": "v1", "kind": "Pod", **template, "metadata": pod_metadata},
        ]
    command = ("apply", f"--namespace={namespace}", "--dry-run=server", "-f", "-")
    done = cluster.kubectl(*command, stdin="---\n".join(map(as_yaml, made)))
    assert len(done.stdout.splitlines()) == len(made)
    # The one warning is for the Deployment of the longest name.
    assert [line for line in done.stderr.splitlines() if "a DNS label is recommended" not in line] == []
    as_root = made[-1] | {"spec": render(podTemplate=in_container(securityContext={"runAsUser": 0}))["spec"]}
    assert "violates PodSecurity" in cluster.kubectl(*command, stdin=as_root, check=False).stderr
