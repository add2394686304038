"""From hand-written vLLM to Plimsoll, as docs/migrating.md has it."""

import re
import shlex
from itertools import groupby
from pathlib import Path

import yaml

from plimsoll.api.names import MODEL_SHAPE_ANNOTATION
from plimsoll.models import catalogue
from plimsoll.sizing.architecture.model import shape_to_json
from tests.cluster.harness import is_ready
from tests.cluster.scenario import ready
from tests.command import plimsoll
from tests.importing.spellings import SPELLINGS, run_import
from tests.manifests import SMALL

ROOT = Path(__file__).parents[2]


def run_by_hand(cluster):
    """The example, and the annotation that the sandbox simulates its engine from."""
    workload, service = yaml.safe_load_all((ROOT / "examples/migrating/hand-written.yaml").read_text())
    annotations = {MODEL_SHAPE_ANNOTATION: shape_to_json(catalogue.lookup(SMALL))}
    workload["spec"]["template"]["metadata"]["annotations"] = annotations
    cluster.add_nodes("h100")
    cluster.apply(workload, service)
    cluster.wait_for(lambda: sum(map(is_ready, cluster.list("pods"))) == 2, "the hand-written pods")


def test_the_service_selects_ready_pods_throughout_the_switch(cluster, operator, tmp_path):
    """The API server stores no endpoint on loopback, so they are worked out from each change."""
    run_by_hand(cluster)
    paths = [f"/api/v1/namespaces/{cluster.namespace}/{each}" for each in ("pods", "services")]
    before = [yaml.safe_load(cluster.kubectl("get", "--raw", each).stdout) for each in paths]

    (tmp_path / "live.yaml").write_text(
        cluster.kubectl("get", "deployments,services,configmaps", "-oyaml").stdout
    )
    done = plimsoll("import", "-f", tmp_path / "live.yaml")
    assert done.code == 0, done.err
    tolerations = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    assert yaml.safe_load(done.out)["spec"]["podTemplate"] == {"spec": {"tolerations": tolerations}}
    cluster.kubectl("apply", "-f", "-", stdin=done.out)
    ready(cluster, "chat-plimsoll", replicas=2)
    new = {each["metadata"]["name"] for each in cluster.pods("chat-plimsoll")}

    patch = re.search(r"kubectl (patch .*)", done.err)[1]
    assert patch.replace(f" -n {cluster.namespace}", "") in (ROOT / "docs/migrating.md").read_text()
    cluster.kubectl(*shlex.split(patch))
    cluster.kubectl("delete", "deployment", "chat")

    cluster.wait_for(lambda: len(cluster.list("pods")) == 2, "the old pods to go")

    objects = {each["metadata"]["name"]: each for listed in before for each in listed["items"]}
    changes = [
        each["object"]
        for path in paths
        for each in cluster.replay(path, before[0]["metadata"]["resourceVersion"])
    ]
    served_by = []
    for changed in sorted(changes, key=lambda each: int(each["metadata"]["resourceVersion"])):
        objects[changed["metadata"]["name"]] = changed
        served_by.append(
            {
                name
                for name, each in objects.items()
                if is_ready(each)
                and "deletionTimestamp" not in each["metadata"]
                and objects["chat"]["spec"]["selector"].items() <= each["metadata"]["labels"].items()
            }
        )
    old = {each["metadata"]["name"] for each in before[0]["items"]}
    assert [names for names, _ in groupby(served_by)] == [old, new]


def test_the_api_server_takes_every_import(cluster, release, tmp_path):
    named = [
        [workload | {"metadata": {"name": name.replace(" ", "-")}}, *others]
        for name, (workload, *others) in SPELLINGS.items()
    ]
    done = run_import(tmp_path, [each for objects in named for each in objects])
    applied = cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=done.out)
    assert len(applied.stdout.splitlines()) == len(SPELLINGS)
