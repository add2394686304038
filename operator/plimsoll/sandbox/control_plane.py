"""Real etcd, kube-apiserver, controller manager and scheduler, on free loopback ports."""

import base64
import json
import re
import secrets
import socket
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from plimsoll.api.base import Object
from plimsoll.kube.client import Access
from plimsoll.sandbox.binaries import find_binary
from plimsoll.sandbox.blocking_api import BlockingApi
from plimsoll.sandbox.errors import SandboxError
from plimsoll.sandbox.processes import Process, Workspace, free_ports

PARTS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")

_Version = tuple[int, ...]


def etcd_flags(version: _Version) -> list[str]:
    """Flags that depend on etcd's version."""
    if version < (3, 4, 13):
        raise SandboxError(
            f"etcd {'.'.join(map(str, version))} is too old: put 3.4.13 or later on PATH, or none at all"
        )
    # Without progress notices, a list that must be no older than a version waits until it times out.
    experimental = "experimental-" if version < (3, 6) else ""
    return ["--unsafe-no-fsync", f"--{experimental}watch-progress-notify-interval=1s"]


def _etcd_version(etcd: Path) -> _Version:
    output = subprocess.run([etcd, "--version"], capture_output=True, text=True, env={}, timeout=60).stdout
    if found := re.search(r"etcd Version: (\d+)\.(\d+)\.(\d+)", output):
        return tuple(map(int, found.groups()))
    raise SandboxError(f"{etcd} does not say its version: put a working etcd on PATH, or none at all")


def _streams_lists(etcd: _Version) -> bool:
    """The API server's WatchList needs progress requests, which older etcd answers wrongly."""
    return etcd >= (3, 5, 13) or (3, 4, 31) <= etcd < (3, 5)


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class ControlPlane:
    """Each of `PARTS` can be stopped, and started again on the same port with the same data."""

    def __init__(self, workspace: Workspace) -> None:
        programs = {part: find_binary(part) for part in PARTS}
        self._folder = workspace.folder
        self._etcd_port, self._peer_port, self._api_port = free_ports(3)
        self.server = f"https://127.0.0.1:{self._api_port}"
        self.token = secrets.token_hex(16)
        self.kubeconfig = self._folder / "kubeconfig"
        # The API server signs this pair itself as it starts; the key also signs ServiceAccount tokens.
        self.certificate = self._folder / "tls" / "apiserver.crt"
        self.key = self._folder / "tls" / "apiserver.key"
        self.access = Access(self.server, str(self.certificate), self.token)
        (self._folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

        etcd = _etcd_version(programs["etcd"])
        flags = {
            "etcd": self._etcd_addresses() + etcd_flags(etcd),
            "kube-apiserver": self._apiserver_flags(etcd),
            "kube-controller-manager": self._client_flags() + self._controller_manager_flags(),
            "kube-scheduler": self._client_flags(),
        }
        self.parts: dict[str, Process] = {
            part: workspace.process(part, [programs[part], *flags[part]], {}) for part in PARTS
        }

    @cached_property
    def api(self) -> BlockingApi:
        """A client with every right. Usable once the API server has started."""
        return BlockingApi(self.access)

    def start(self, crds: Sequence[Object] = ()) -> None:
        """Start every part, and wait until pods can be created."""
        self.start_part("etcd")
        self.start_part("kube-apiserver")
        self.write_kubeconfig(self.kubeconfig, self.token)
        self.start_part("kube-scheduler")
        # The garbage collector looks for new kinds only every 30 s, so they go in before it starts.
        self.install_crds(crds)
        self.start_part("kube-controller-manager")
        self.parts["kube-controller-manager"].wait_until(
            lambda: self.api.answers("/api/v1/namespaces/default/serviceaccounts/default")
        )
        self.parts["kube-scheduler"].check()

    def start_part(self, part: str) -> None:
        """Start one part, and wait for it if others depend on it."""
        process = self.parts[part]
        process.start()
        if part == "etcd":
            process.wait_until(lambda: _accepts(self._etcd_port))
        elif part == "kube-apiserver":
            process.wait_until(lambda: _accepts(self._api_port) and self.api.answers("/readyz"))

    def stop_part(self, part: str) -> None:
        """Kill one part."""
        self.parts[part].stop()

    def install_crds(self, crds: Sequence[Object]) -> None:
        """Apply CustomResourceDefinitions, and wait until they are served."""
        paths = []
        for crd in crds:
            self.api.apply(crd)
            spec = crd["spec"]
            paths.append(f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}")
        self.parts["kube-apiserver"].wait_until(lambda: all(map(self.api.answers, paths)))

    def write_kubeconfig(self, path: Path, token: str, namespace: str = "default") -> None:
        """Write a kubeconfig for this cluster alone."""
        name = "plimsoll-sandbox"
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [
                {"name": name, "cluster": {"server": self.server, "certificate-authority-data": authority}}
            ],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))

    def _etcd_addresses(self) -> list[str]:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        return [
            f"--data-dir={self._folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        ]

    def _apiserver_flags(self, etcd: _Version) -> list[str]:
        return [
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self._api_port}",
            f"--cert-dir={self.certificate.parent}",
            # Endpoints refuse a loopback address, so the server must not publish its own.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--token-auth-file={self._folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.server}",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            # It taints new nodes as not ready, and the controller that lifts the taint is off.
            "--disable-admission-plugins=TaintNodesByCondition",
            # By default logs are fetched from the node's host name, which would go to DNS.
            "--kubelet-preferred-address-types=InternalIP",
            *([] if _streams_lists(etcd) else ["--feature-gates=WatchList=false"]),
        ]

    def _client_flags(self) -> list[str]:
        return [
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]

    def _controller_manager_flags(self) -> list[str]:
        return [
            # Simulated nodes send no heartbeats, so that an idle sandbox makes no writes.
            "--controllers=*,-node-lifecycle-controller",
            "--horizontal-pod-autoscaler-sync-period=1s",
            f"--root-ca-file={self.certificate}",
            f"--service-account-private-key-file={self.key}",
            f"--flex-volume-plugin-dir={self._folder / 'flex'}",
        ]
