"""The last release, taken from this repository's history."""

import io
import shutil
import subprocess
import tarfile

import pytest
import yaml

from tests.cluster.harness import OPERATOR_NAMESPACE, REPOSITORY, Operator, Release, helm

COMMIT = "9e862882804f238c4d3917fb1b81275fde8dfc74"


def unpack(folder):
    """Its operator, CRDs and chart. Skips the test where the history is not at hand."""
    if not shutil.which("git"):
        pytest.skip("git is not installed, and the last release is read from the repository's history")
    command = ["git", "-C", REPOSITORY, "archive", COMMIT, "operator", "crds", "charts"]
    done = subprocess.run(command, capture_output=True, timeout=60)
    if done.returncode:
        pytest.skip(f"this is not a full clone, so it lacks the release {COMMIT[:7]}: {done.stderr.decode()}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (path := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return folder


def crds_of(checkout):
    return [yaml.safe_load(path.read_text()) for path in sorted(checkout.glob("crds/*s.yaml"))]


def operator_of(checkout, cluster, release, *flags):
    """Not yet started. It has its own chart's arguments, and the rights of today's."""
    chart = checkout / "charts" / "plimsoll"
    text = helm(cluster.sandbox, "template", "plimsoll", chart, f"--namespace={OPERATOR_NAMESPACE}").stdout
    (deployment,) = (each for each in yaml.safe_load_all(text) if each and each["kind"] == "Deployment")
    own = Release(deployment["spec"]["template"]["spec"], release.kubeconfig)
    return Operator(cluster, own, flags, {"PYTHONPATH": str(checkout / "operator")})
