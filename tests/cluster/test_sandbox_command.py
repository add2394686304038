"""`plimsoll sandbox` and `plimsoll demo`: their programs, their options and their clean-up."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from plimsoll.errors import PlimsollError
from plimsoll.sandbox.binaries import find_binary
from plimsoll.sandbox.control_plane import etcd_flags
from plimsoll.sandbox.errors import SandboxError
from plimsoll.sandbox.network import claim_subnet
from plimsoll.sandbox.nodes import simulated_node
from plimsoll.sandbox.session import parse_nodes
from plimsoll.sizing.hardware.gpus import GPUS, known_gpu
from tests.cluster.harness import REPOSITORY


def processes_in(folder):
    """Every process of a sandbox has its folder on its command line."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if str(folder).encode() in (process / "cmdline").read_bytes():
                found.append(process.name)
        except OSError:
            continue  # it ended while we looked
    return found


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_the_command_leaves_nothing_behind(tmp_path, number):
    command = [sys.executable, "-m", "plimsoll", "sandbox", "--no-operator", "--nodes=l4=1x2"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as running:
        try:
            assert "simulated" in running.stdout.readline()
            exported = next(line for line in running.stdout if line.startswith("export KUBECONFIG="))
            kubeconfig = Path(exported.strip().partition("=")[2])
            listing = [
                find_binary("kubectl"),
                f"--kubeconfig={kubeconfig}",
                "get",
                "nodes,infd,lws",
                "-ojson",
            ]
            listing.append(f"--cache-dir={kubeconfig.parent / 'kubectl'}")
            (node,) = json.loads(subprocess.check_output(listing, timeout=60))["items"]
            assert node["status"]["allocatable"]["nvidia.com/gpu"] == "2"
            assert len(processes_in(kubeconfig.parent)) == 6  # four parts, the kubelet and the janitor
            running.send_signal(number)
            assert running.wait(30) == (0 if number == signal.SIGINT else -signal.SIGKILL)
        finally:
            running.kill()
    deadline = time.monotonic() + 15
    while (kubeconfig.parent.exists() or processes_in(kubeconfig.parent)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert processes_in(kubeconfig.parent) == []
    assert list(tmp_path.iterdir()) == []


def test_the_demo_places_every_example_and_reads_its_headroom(tmp_path):
    command = [sys.executable, "-m", "plimsoll", "demo", REPOSITORY / "examples"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    applied = len(re.findall(r"^inferencedeployment\S+ created$", done.stdout, re.MULTILINE))
    assert applied > 0
    for line in (r"placed .* on sim-", r"why +\w", r"cost +\$\d", r"headroom +\d+% on simulated"):
        assert len(re.findall(f"^  {line}", done.stdout, re.MULTILINE)) == applied
    assert list(tmp_path.iterdir()) == []


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{text}\n")
    path.chmod(0o755)


def test_a_part_that_fails_is_named_and_nothing_is_left(tmp_path):
    script(tmp_path / "bin" / "kube-apiserver", "echo 'no such flag'; exit 1")
    (tmp_path / "tmp").mkdir()
    changed = {"TMPDIR": str(tmp_path / "tmp"), "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    command = [sys.executable, "-m", "plimsoll", "sandbox"]
    done = subprocess.run(command, env={**os.environ, **changed}, capture_output=True, text=True, timeout=300)
    assert done.returncode == 2
    assert done.stderr.endswith("error: kube-apiserver has exited; its log ends:\nno such flag\n")
    assert list((tmp_path / "tmp").iterdir()) == []
    assert processes_in(tmp_path / "tmp") == []


def test_a_missing_installer_is_one_line(tmp_path, monkeypatch):
    for name in ("PATH", "XDG_CACHE_HOME", "MAMBA_EXE", "CONDA_EXE"):
        monkeypatch.setenv(name, str(tmp_path))
    with pytest.raises(SandboxError, match=r"\Aetcd is not on PATH: install micromamba, mamba or conda.*\Z"):
        find_binary("etcd")


def test_callers_at_once_install_once_and_a_failed_install_is_not_kept(tmp_path):
    calls = tmp_path / "calls"
    environment = {"PATH": str(tmp_path / "bin"), "XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-c", "from plimsoll.sandbox.binaries import find_binary; find_binary('helm')"]
    install = 'mkdir -p "$5/bin"; touch "$5/bin/helm"'
    script(tmp_path / "bin" / "conda", f"{install}; echo 'no network'; exit 1")
    assert "no network" in subprocess.run(command, env=environment, capture_output=True, text=True).stderr

    script(tmp_path / "bin" / "conda", f'echo "$@" >> {calls}; sleep 0.5; {install}')
    callers = [subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) for _ in range(3)]
    assert [caller.wait(60) for caller in callers] == [0, 0, 0]
    (call,) = calls.read_text().splitlines()
    assert re.findall(r"--override-channels|--channel \S+", call) == [
        "--override-channels",
        "--channel conda-forge",
    ]


def test_etcd_flags_follow_its_version():
    assert "--experimental-watch-progress-notify-interval=1s" in etcd_flags((3, 5, 21))
    assert "--watch-progress-notify-interval=1s" in etcd_flags((3, 6, 0))
    with pytest.raises(SandboxError, match="too old"):
        etcd_flags((3, 3, 25))


def test_sandboxes_get_different_subnets():
    (first, held), (second, also_held) = claim_subnet(), claim_subnet()
    with held, also_held:
        assert first != second


@pytest.mark.parametrize("gpu", GPUS.values(), ids=GPUS)
def test_a_simulated_node_is_labelled_as_its_gpu(gpu):
    labels = simulated_node(gpu.name)["metadata"]["labels"]
    assert known_gpu(labels["nvidia.com/gpu.product"]) == gpu
    assert 0 < int(labels["nvidia.com/gpu.memory"]) - gpu.memory_bytes / 2**20 < 1024


def test_mig_nodes_are_labelled_by_their_strategy():
    groups = ["h100=1", "h100=1x4,1g.10gb=7,3g.40gb=2", "a100-40gb=1x2,1g.5gb=14,single"]
    whole, mixed, single = parse_nodes(groups)

    def offered(node):
        return {name: count for name, count in node["status"]["allocatable"].items() if "nvidia" in name}

    def labelled(node, *names):
        return [node["metadata"]["labels"][f"nvidia.com/{name}"] for name in names]

    assert [node["metadata"]["name"] for node in (whole, mixed)] == ["sim-h100-0", "sim-h100-mig-0"]
    assert offered(mixed) == {
        "nvidia.com/gpu": "2",
        "nvidia.com/mig-1g.10gb": "7",
        "nvidia.com/mig-3g.40gb": "2",
    }
    assert labelled(mixed, "mig.strategy", "gpu.count", "mig-3g.40gb.count") == ["mixed", "4", "2"]
    assert labelled(mixed, "gpu.product") == labelled(whole, "gpu.product")
    assert offered(single) == {"nvidia.com/gpu": "14"}
    assert labelled(single, "gpu.product") == ["NVIDIA-A100-SXM4-40GB-MIG-1g.5gb"]
    assert labelled(single, "mig.strategy", "gpu.count", "gpu.memory") == ["single", "14", "4864"]


@pytest.mark.parametrize(
    "groups",
    [
        *(["h100"], ["h100=2x3"], ["v100=1"], ["h100=1", "H100-SXM=1"], ["l4=5000"]),
        *(["h100=1x1,1g.10gb=8"], ["h100=1x1,1g.20gb=5"], ["h100=1,1g.10gb=0"], ["h100=1,1g.5gb=1"]),
        *(["l4=1,1g.10gb=1"], ["h100=1x2,1g.10gb=7,single"], ["h100=1,single"], ["h100-mig-1g.10gb=1"]),
    ],
)
def test_bad_node_groups_are_refused(groups):
    with pytest.raises(PlimsollError):
        parse_nodes(groups)
