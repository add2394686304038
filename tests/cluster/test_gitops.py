"""What a GitOps tool does to a cluster: applying the same files again, and upgrading the CRDs."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from plimsoll.api.crds import custom_resource_definitions
from plimsoll.cli.main import app
from tests.argo import PATCH
from tests.cluster.harness import OPERATOR_NAMESPACE, REPOSITORY, helm, http_get
from tests.cluster.scenario import pod_uids, ready, versions

EXAMPLES = REPOSITORY / "examples" / "gitops"
FILES = ("-f", EXAMPLES / "pools", "-f", EXAMPLES / "models")
SERVER_SIDE = ("apply", "--server-side", "--force-conflicts")


def test_the_health_checks_patch_argo_cds_settings_and_keep_the_rest(cluster):
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}}
    cluster.apply(settings | {"data": {"url": "kept"}})
    cluster.kubectl("patch", "configmap", "argocd-cm", "--patch-file", PATCH)
    expected = {"url": "kept", **yaml.safe_load(PATCH.read_text())["data"]}
    assert cluster.get("configmap", "argocd-cm")["data"] == expected


@pytest.mark.usefixtures("release")
def test_the_plain_manifests_install_what_the_chart_does(cluster):
    """A dry run, because this cluster has the chart's release under the same names."""
    done = cluster.sandbox.kubectl(*SERVER_SIDE, "--dry-run=server", "-ojson", "-k", REPOSITORY / "deploy")
    assert done.returncode == 0, done.stderr
    objects = json.loads(done.stdout)["items"]
    assert {"Deployment", "ClusterRoleBinding", "Namespace"} <= {each["kind"] for each in objects}
    for each in objects:
        live = cluster.get(each["kind"], each["metadata"]["name"], OPERATOR_NAMESPACE)
        assert all(each.get(part) == live.get(part) for part in ("spec", "rules", "subjects")), each["kind"]


@pytest.mark.usefixtures("release")
def test_no_way_of_removing_the_operator_takes_the_crds(cluster):
    for source in (("-k", REPOSITORY / "deploy"), ("-f", REPOSITORY / "deploy" / "plimsoll.yaml")):
        done = cluster.sandbox.kubectl("delete", "--dry-run=server", "-oname", *source)
        assert "deployment.apps/plimsoll" in done.stdout, done.stderr
        assert "customresourcedefinition" not in done.stdout
    uninstalled = helm(cluster.sandbox, "get", "manifest", "plimsoll", f"-n{OPERATOR_NAMESPACE}").stdout
    kinds = {each["kind"] for each in yaml.safe_load_all(uninstalled) if each}
    assert kinds & {"Deployment", "CustomResourceDefinition", "Namespace"} == {"Deployment"}


@pytest.fixture
def older_crds(cluster, tmp_path):
    """Helm installed one and client-side apply another, so each has the owner that an upgrade would meet."""
    deployments, pools, _ = custom_resource_definitions()
    for crd, field in ((deployments, "readyReplicas"), (pools, "wantedNodes")):
        (version,) = crd["spec"]["versions"]
        del version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"][field]
    (tmp_path / "crds").mkdir()
    (tmp_path / "crds" / "older.yaml").write_text(json.dumps(deployments))
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: older, version: 0.0.1}")
    helm(cluster.sandbox, "install", "older", tmp_path, "--force-conflicts", f"-n{cluster.namespace}")
    cluster.kubectl("apply", "-f-", stdin=pools)

    def published():
        return json.dumps(cluster.api.request("GET", "/openapi/v3/apis/plimsoll.dev/v1alpha1"))

    cluster.wait_for(lambda: '"wantedNodes"' not in published(), "the older CRDs to be published")
    yield
    cluster.control_plane.install_crds(custom_resource_definitions())


@pytest.mark.usefixtures("release", "older_crds")
def test_upgrading_the_crds_loses_nothing_and_syncing_again_changes_nothing(cluster, new_operator):
    operator = new_operator("--scrape-interval=1h")  # so that headroom writes no status
    cluster.delete("lease", "plimsoll", OPERATOR_NAMESPACE)  # an earlier test's operator may hold it
    operator.process.start()
    cluster.add_nodes("h100")
    cluster.kubectl("apply", *FILES)
    stored = resources(cluster)
    complaint = "lack InferenceDeployment.status.readyReplicas, GPUPool.status.wantedNodes. Upgrade"
    cluster.wait_for(lambda: complaint in operator.log(), "the operator to name what the CRDs lack")
    refusal = http_get(f"{operator.url}/readyz")
    assert (refusal.status, complaint in refusal.data.decode()) == (503, True)
    assert cluster.leader() is None
    assert resources(cluster) == stored

    cluster.kubectl(*SERVER_SIDE, "-f-", stdin=CliRunner().invoke(app, ["crds"]).stdout)
    assert cluster.wait_until_ready("h100", "gpupool")["status"]["wantedNodes"] == 0
    assert ready(cluster, "summaries", pool="h100")["readyReplicas"] == 1
    cluster.wait_for(lambda: cluster.get("infd", "chat")["spec"]["replicas"] == 1, "the seeded count")
    for old, new in zip(stored, resources(cluster), strict=True):
        assert new["metadata"]["uid"] == old["metadata"]["uid"]
        assert old["spec"].items() <= new["spec"].items()

    cluster.kubectl("apply", *FILES)
    assert cluster.get("infd", "chat")["metadata"]["generation"] == 2, "only the seed has changed it"
    cluster.patch("infd", "chat", {"spec": {"replicas": 2}}, subresource="scale")  # as the HPA does
    ready(cluster, "chat", pool="h100", replicas=2)
    assert_syncing_changes_nothing(cluster)


def resources(cluster):
    return [*cluster.list("gpupools"), *cluster.list("infd")]


def assert_syncing_changes_nothing(cluster):
    def what_runs():
        objects = [*resources(cluster), *cluster.list("deployments")]
        specs = [(each["metadata"]["generation"], each["spec"]) for each in objects]
        return specs, versions(cluster, "services"), pod_uids(cluster, "chat"), pod_uids(cluster, "summaries")

    def writes_nothing(*flags):
        written = versions(cluster, "infd", "gpupools")
        cluster.kubectl("apply", *flags, *FILES)
        return versions(cluster, "infd", "gpupools") == written

    before = what_runs()
    # Tried again, because a late status is a write too, and so is recording a new field manager.
    cluster.wait_for(writes_nothing, "a client-side apply that writes nothing")
    cluster.wait_for(lambda: writes_nothing("--server-side", "--field-manager=gitops"), "a server-side one")
    assert what_runs() == before
