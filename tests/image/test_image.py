"""The built image, run as the chart and the example CronJob say."""

import asyncio
import json
import re
from urllib.parse import urlsplit

import pytest
import yaml

from plimsoll.sandbox.cluster import OperatorProcess
from plimsoll.sandbox.processes import free_ports
from tests.bench.known_server import KnownServer
from tests.cluster.harness import OPERATOR_NAMESPACE, REPOSITORY, condition, http_get, scrape, values
from tests.cluster.scenario import ready
from tests.image.container import SERVICE_ACCOUNT, Container
from tests.manifests import infd, pool
from tests.models.mock_hub import MODEL, serving_hub

POD_NAME = "plimsoll-abc12"


@pytest.fixture
def hub():
    with serving_hub() as server:
        yield server


@pytest.fixture
def operator(image, cluster, release, hub):
    """The chart's container, ready, with a pod's credentials and no kubeconfig."""
    (spec,) = release.pod_spec["containers"]
    (port,) = free_ports(1)
    flags = ["--bind-address=127.0.0.1", f"--metrics-port={port}", "--scrape-interval=1s"]
    server = urlsplit(cluster.control_plane.server)
    (user,) = yaml.safe_load(release.kubeconfig.read_text())["users"]
    account = {
        "token": user["user"]["token"],
        "ca.crt": cluster.control_plane.certificate.read_text(),
        "namespace": OPERATOR_NAMESPACE,
    }
    container = Container(
        cluster.sandbox.workspace,
        image,
        release.pod_spec,
        spec | {"args": [*spec["args"], *flags]},
        fields={"metadata.name": POD_NAME},
        environment={
            "KUBERNETES_SERVICE_HOST": server.hostname,
            "KUBERNETES_SERVICE_PORT": str(server.port),
            "HF_ENDPOINT": hub.url,
        },
        files={SERVICE_ACCOUNT: account},
    )
    container.url = f"http://127.0.0.1:{port}"
    cluster.operators.append(container)  # so that a failed wait shows its log
    try:
        OperatorProcess(container.process, container.url).start()
        yield container
    finally:
        container.remove()
    log = container.process.log()
    assert not re.search(r"Traceback|system:serviceaccount:\S+ cannot |Read-only|Permission denied", log), log


def test_a_resource_becomes_ready_and_its_headroom_is_exported(operator, cluster, release):
    cluster.add_nodes("h100")
    cluster.apply(pool("h100"), infd("chat"))
    ready(cluster, "chat", timeout=90, pool="h100")
    assert cluster.leader() == POD_NAME

    def headroom():
        samples = scrape(f"{operator.url}/metrics")
        return values(samples, "plimsoll_headroom_ratio", deployment="chat", resource="kv_cache")

    (ratio,) = cluster.wait_for(headroom, "headroom at /metrics", timeout=90)
    assert 0 < ratio <= 1
    cluster.wait_for(lambda: condition(cluster.get("infd", "chat"), "HeadroomMeasured")["status"] == "True")
    (spec,) = release.pod_spec["containers"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert http_get(operator.url + spec[probe]["httpGet"]["path"]).status == 200


def test_a_config_from_the_hub_is_cached_in_the_volume(operator, cluster):
    cluster.add_nodes("h100")
    cluster.apply(pool("h100"), infd("other", MODEL))
    ready(cluster, "other", timeout=90)
    cached = [file for file in operator.volumes["/var/cache/plimsoll"].rglob("*") if file.is_file()]
    assert any("num_hidden_layers" in file.read_text() for file in cached)


def test_it_runs_unprivileged_and_can_write_only_to_its_volume(operator, image):
    lines = operator.execute("cat", "/proc/1/status").stdout.splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert f"{status['Uid'][0]}:{status['Gid'][0]}" == image.config["User"]
    assert status["Uid"][0] != "0"
    assert (int(status["CapBnd"][0], 16), status["NoNewPrivs"]) == (0, ["1"])
    assert "Read-only file system" in operator.execute("touch", "/tmp/file").stderr
    assert operator.execute("python3", "-c", "import tempfile; tempfile.mkstemp()").returncode == 0


def test_sigterm_ends_it_and_frees_the_lease(operator, cluster):
    """As a container's first process, it gets only the signals that it handles."""
    cluster.wait_for(lambda: cluster.leader() == POD_NAME, "it to lead")
    assert operator.process.stop(grace_seconds=30) == 0
    assert not cluster.leader()


async def test_the_example_cronjob_benchmarks_and_compares(image, sandbox):
    """Its pod has nowhere to write but the results: no temporary folder and no home."""
    example = yaml.safe_load((REPOSITORY / "examples" / "benchmarking" / "cronjob.yaml").read_text())
    pod = example["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    (bench,), (compare,) = pod["initContainers"], pod["containers"]

    def run(spec, files=None):
        container = Container(sandbox.workspace, image, pod, spec, files=files)
        try:
            container.process.start()
            assert container.wait() == 0, container.log()
        finally:
            container.remove()
        return container

    async with KnownServer().running() as server:
        # Of an option given twice, the last counts.
        brief = f"--url={server.url} --concurrency=4 --output-tokens=8 --duration=3s --warmup=0s"
        done = await asyncio.to_thread(run, bench | {"args": [*bench["args"], *brief.split()]})
    measured = json.loads((done.volumes["/results"] / "latest.json").read_text())
    measured["stages"][0]["clientLimited"] = False  # as a busy test machine can make it
    result = json.dumps(measured)
    files = {"/results": {"latest.json": result}, "/baseline": {"baseline.json": result}}
    await asyncio.to_thread(run, compare, files)
