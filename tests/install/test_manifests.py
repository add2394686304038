"""The plain manifests and the GitOps examples, without a cluster."""

from itertools import pairwise
from pathlib import Path

import yaml

from deploy.generate import MANIFEST, plain_manifest
from plimsoll.api.crds import custom_resource_definitions

REPOSITORY = Path(__file__).parents[2]


def documents(pattern):
    files = sorted(REPOSITORY.glob(pattern))
    assert files, f"nothing matches {pattern}"
    return [each for file in files for each in yaml.safe_load_all(file.read_text(encoding="utf-8"))]


def test_the_plain_manifest_is_current():
    assert MANIFEST.read_text(encoding="utf-8") == plain_manifest(), "run `make manifests`"


def test_the_kustomization_lists_every_crd():
    (kustomization,) = documents("crds/Kustomization")
    files = [f"{crd['spec']['names']['plural']}.yaml" for crd in custom_resource_definitions()]
    assert kustomization["resources"] == sorted(files)


def test_argo_cd_syncs_pools_first_and_ignores_only_autoscaled_counts():
    operator, models = (each["spec"] for each in documents("examples/gitops/argocd/applications.yaml"))
    assert all((REPOSITORY / source["path"]).is_dir() for source in operator["sources"])
    synced = [each for source in models["sources"] for each in documents(f"{source['path']}/*.yaml")]

    def waves(kind):
        annotations = (each["metadata"].get("annotations", {}) for each in synced if each["kind"] == kind)
        return [int(each.get("argocd.argoproj.io/sync-wave", 0)) for each in annotations]

    assert max(waves("GPUPool")) < min(waves("InferenceDeployment"))
    external = [each for each in synced if each["spec"].get("scaling", {}).get("mode") == "External"]
    assert [each["name"] for each in models["ignoreDifferences"]] == [
        each["metadata"]["name"] for each in external
    ]
    assert not any("replicas" in each["spec"] for each in external)


def test_flux_waits_for_the_crds_the_operator_then_the_pools():
    steps = [each for each in documents("examples/gitops/flux/*.yaml") if each["kind"] == "Kustomization"]
    kinds = [{each["kind"] for each in documents(f"{step['spec']['path']}/*.yaml")} for step in steps]
    order = ("CustomResourceDefinition", "Deployment", "GPUPool", "InferenceDeployment")
    assert not steps[0]["spec"]["prune"]
    for found, kind in zip(kinds, order, strict=True):
        assert kind in found
    for earlier, later in pairwise(steps):
        assert earlier["spec"]["wait"]
        assert later["spec"]["dependsOn"] == [{"name": earlier["metadata"]["name"]}]
