"""The whole sandbox: control plane, CRDs, stand-in kubelet and, if wanted, the operator."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import urllib3
import yaml

from plimsoll.api.base import Object
from plimsoll.api.crds import custom_resource_definitions
from plimsoll.kube.client import ApiError
from plimsoll.sandbox.binaries import find_binary
from plimsoll.sandbox.control_plane import ControlPlane
from plimsoll.sandbox.controls import DCGM_NAMESPACE
from plimsoll.sandbox.dra import driver_objects
from plimsoll.sandbox.errors import SandboxError
from plimsoll.sandbox.leader_worker_set.objects import CRD_NAME, PLURAL, minimal_crd
from plimsoll.sandbox.network import claim_subnet
from plimsoll.sandbox.pods.container import find_image
from plimsoll.sandbox.processes import Process, Workspace, free_ports, is_ambient_setting


@dataclass(frozen=True, slots=True)
class OperatorProcess:
    """`plimsoll run`, as a child process."""

    process: Process
    url: str

    def start(self) -> None:
        """Start it, and wait for its readiness probe."""
        self.process.start()
        self.process.wait_until(self.is_ready)

    def is_ready(self) -> bool:
        """Whether /readyz answers 200."""
        try:
            return urllib3.request("GET", f"{self.url}/readyz", timeout=2, retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False


@contextmanager
def _api_errors_for_the_user() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise SandboxError(f"a request to the sandbox's API server failed: {error}") from error


class Sandbox:
    """A cluster with no nodes yet, for the length of a `with`. It never reads another kubeconfig.

    With `vllm`, the path of that program, pods run it on the CPU.
    """

    def __init__(
        self, *, load_seconds: float = 1.0, drain_seconds: float = 0.2, vllm: Path | None = None
    ) -> None:
        image = asdict(find_image(vllm)) if vllm else None
        self._pods = {"load_seconds": load_seconds, "drain_seconds": drain_seconds, "image": image}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(_api_errors_for_the_user())
            self.subnet, claim = claim_subnet()
            stack.enter_context(claim)
            self.kubectl_path = find_binary("kubectl")
            self.workspace = Workspace()
            stack.callback(self.workspace.close)
            self.control_plane = ControlPlane(self.workspace)
            self.kubeconfig = self.control_plane.kubeconfig
            self.control_plane.start(custom_resource_definitions())
            self.api = self.control_plane.api
            stack.callback(self.api.close)
            self.create_namespace(DCGM_NAMESPACE)
            self.kubelet = self._start_kubelet()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *raised: Any) -> None:
        self._cleanup.__exit__(*raised)

    def environment(self, kubeconfig: Path | None = None) -> dict[str, str]:
        """This process's environment, with the sandbox's credentials and caches in place of the user's."""
        folder = self.workspace.folder
        inherited = {name: value for name, value in os.environ.items() if not is_ambient_setting(name)}
        no_proxy = ",".join(filter(None, (os.environ.get("no_proxy"), "127.0.0.1", "127.0.0.0/8")))
        return {
            **inherited,
            "KUBECONFIG": str(kubeconfig or self.kubeconfig),
            "KUBECACHEDIR": str(folder / "kubectl"),
            "KUBERC": "off",
            "TMPDIR": str(folder),  # a killed child cannot remove its own temporary files
            "HF_HOME": str(folder / "huggingface"),
            **{f"HELM_{kind}_HOME": str(folder / "helm") for kind in ("CACHE", "CONFIG", "DATA")},
            "NO_PROXY": no_proxy,
            "no_proxy": no_proxy,
            "PYTHONUNBUFFERED": "1",
        }

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Run the real kubectl against this cluster."""
        return subprocess.run(
            [self.kubectl_path, *arguments],
            input=stdin,
            env=self.environment(),
            capture_output=True,
            text=True,
            timeout=300,
        )

    def create_namespace(self, name: str, labels: Mapping[str, str] = {}) -> None:
        """Create a namespace, and wait until it admits pods."""
        metadata = {"name": name, "labels": dict(labels)}
        self.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        self.api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}, name)

    def add_nodes(self, nodes: Sequence[Object]) -> None:
        """Create Nodes (see `simulated_node`), and wait until the stand-in kubelet has taken them on."""
        created = [self.api.create(node) for node in nodes]
        for published in (each for node in created for each in driver_objects(node)):
            self.api.apply(published)
        waiting = {node["metadata"]["name"] for node in created}

        def registered() -> bool:
            found = (node for node in self.api.list("nodes") if node["status"].get("addresses"))
            return waiting <= {node["metadata"]["name"] for node in found}

        self.kubelet.wait_until(registered)

    def install_leader_worker_set(self, crd: Path | None = None) -> None:
        """Install the CRD in this file, or a minimal one. The stand-in controller then starts."""
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the real CRD is over a megabyte
        self.control_plane.install_crds([yaml.load(crd.read_text(), loader) if crd else minimal_crd()])

        def discovered() -> bool:
            try:
                return bool(self.api.path(PLURAL))
            except ApiError:
                return False

        self.kubelet.wait_until(discovered)

    def has_leader_worker_set(self) -> bool:
        """Whether the CRD is installed."""
        return self.api.get("customresourcedefinition", CRD_NAME) is not None

    def uninstall_leader_worker_set(self) -> None:
        """Remove the CRD, if it is there, and with it every LeaderWorkerSet. Their pods follow."""
        self.api.delete("customresourcedefinition", CRD_NAME)
        self.kubelet.wait_until(lambda: not self.has_leader_worker_set())

    def operator(
        self,
        arguments: Sequence[str] = ("run",),
        *,
        name: str = "operator",
        kubeconfig: Path | None = None,
        environment: Mapping[str, str] = {},
        metrics_port: int | None = None,
    ) -> OperatorProcess:
        """The operator on a loopback port, not yet started."""
        port = metrics_port or free_ports(1)[0]
        command = [sys.executable, "-m", "plimsoll", *arguments]
        command += ["--bind-address=127.0.0.1", f"--metrics-port={port}"]
        process = self.workspace.process(name, command, {**self.environment(kubeconfig), **environment})
        return OperatorProcess(process, f"http://127.0.0.1:{port}")

    def _start_kubelet(self) -> Process:
        settings = self.workspace.folder / "kubelet.json"
        control_plane = self.control_plane
        access = {"access": control_plane.access, "key": str(control_plane.key), "subnet": self.subnet}
        settings.write_text(json.dumps({**access, **self._pods, "folder": str(self.workspace.folder)}))
        command = [sys.executable, "-m", "plimsoll.sandbox.kubelet", str(settings)]
        kubelet = self.workspace.process("simulated-kubelet", command, self.environment())
        kubelet.start()
        return kubelet
