"""Every kustomization, and every folder that the GitOps examples name, built by the real kustomize."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from plimsoll import __version__
from plimsoll.api.crds import custom_resource_definitions
from plimsoll.sandbox.binaries import find_binary

REPOSITORY = Path(__file__).parents[2]
GITOPS = REPOSITORY / "examples" / "gitops"
NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
NEVER_PRUNED = {
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


def load(text):
    return [each for each in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if each]


def run(program, *arguments, folder):
    done = subprocess.run([find_binary(program), *arguments], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), "a deprecated field is a warning on stderr"
    return done.stdout


def build(folder):
    return load(run("kustomize", "build", folder=folder))


def by_name(objects):
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def operator_image(objects):
    (container,) = by_name(objects)["Deployment", "plimsoll"]["spec"]["template"]["spec"]["containers"]
    return container["image"]


@pytest.fixture
def checkout(tmp_path):
    for folder in ("crds", "deploy", "examples"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    return tmp_path


def test_kustomize_and_kubectl_build_every_kustomization_alike():
    roots = (REPOSITORY / each for each in ("charts", "crds", "deploy", "examples"))
    folders = {file.parent for root in roots for name in NAMES for file in root.rglob(name)}
    assert {REPOSITORY / "crds", REPOSITORY / "deploy"} <= folders
    for folder in folders:
        assert build(folder) == load(run("kubectl", "kustomize", folder=folder)), folder


def test_the_crds_are_marked_never_to_be_pruned_and_otherwise_unchanged():
    expected = custom_resource_definitions()
    for crd in expected:
        crd["metadata"]["annotations"] = crd["metadata"].get("annotations", {}) | NEVER_PRUNED
    assert by_name(build(REPOSITORY / "crds")) == by_name(expected)


def test_deploy_is_the_plain_manifest_with_the_namespace_first_and_no_crd_to_delete():
    built = build(REPOSITORY / "deploy")
    plain = load((REPOSITORY / "deploy" / "plimsoll.yaml").read_text(encoding="utf-8"))
    assert by_name(built) == by_name(plain)
    assert "CustomResourceDefinition" not in {each["kind"] for each in built}
    assert built[0]["kind"] == "Namespace"


def test_new_name_replaces_the_image_and_keeps_its_tag(checkout):
    file = checkout / "deploy" / "kustomization.yaml"
    file.write_text(file.read_text().replace("newName: plimsoll-operator", "newName: localhost:5000/mine"))
    built = build(file.parent)
    assert operator_image(built) == f"localhost:5000/mine:{__version__}"
    (pod,) = (each["spec"]["template"]["spec"] for each in built if each["kind"] == "Deployment")
    assert {"name": "PLIMSOLL_WAKER_IMAGE", "value": operator_image(built)} in pod["containers"][0]["env"]


def test_the_folders_of_the_flux_example_build_with_its_settings(checkout):
    """Flux writes a kustomization where there is none, and adds its `images` and `targetNamespace` to it."""
    example = load((GITOPS / "flux" / "plimsoll.yaml").read_text())
    crds, operator, pools, models = (each["spec"] for each in example if each["kind"] == "Kustomization")

    def as_flux(spec):
        folder = checkout / spec["path"]
        file = next((folder / name for name in NAMES if (folder / name).exists()), folder / NAMES[0])
        if not file.exists():
            run("kustomize", "create", "--autodetect", "--recursive", folder=folder)
        settings = {"images": spec.get("images"), "namespace": spec.get("targetNamespace")}
        given = {name: value for name, value in settings.items() if value}
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | given))
        return by_name(build(folder))

    def files(spec):
        found = (REPOSITORY / spec["path"]).glob("*.yaml")
        return by_name(each for file in found for each in load(file.read_text()))

    assert operator_image(as_flux(operator).values()) == f"{operator['images'][0]['newName']}:{__version__}"
    assert as_flux(crds).keys() == files(crds).keys() != set()
    assert as_flux(pools) == files(pools) != {}
    expected = files(models)
    for each in expected.values():
        each["metadata"]["namespace"] = models["targetNamespace"]
    assert as_flux(models) == expected != {}
    assert ("Namespace", models["targetNamespace"]) in by_name(example)


def test_argo_cds_health_checks_work_as_a_patch_and_keep_other_settings(tmp_path):
    patch = shutil.copy(GITOPS / "argocd" / "argocd-cm.yaml", tmp_path / "patch.yaml")
    (checks,) = load(patch.read_text())
    (tmp_path / "theirs.yaml").write_text(yaml.safe_dump(checks | {"data": {"url": "kept"}}))
    (tmp_path / "kustomization.yaml").write_text("{resources: [theirs.yaml], patches: [{path: patch.yaml}]}")
    (built,) = build(tmp_path)
    assert built["data"] == {"url": "kept", **checks["data"]}
