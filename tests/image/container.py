"""A pod's container under runc, set up from the pod's spec as a kubelet would.

It differs in sharing the host's network, to reach the sandbox, and in having no seccomp profile.
"""

import json
import os
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from plimsoll.sandbox.binaries import find_binary

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Container:
    """Not yet started. `files` fills volumes, by mount path; the others are empty."""

    def __init__(self, workspace, image, pod, container, *, fields=None, environment=None, files=None):
        self.name = f"plimsoll-test-{uuid.uuid4().hex[:8]}"
        self._folder = Path(tempfile.mkdtemp(dir=workspace.folder))
        self._runc = [find_binary("runc"), f"--root={self._folder}/state"]
        security = pod["securityContext"] | container["securityContext"]
        assert security["capabilities"] == {"drop": ["ALL"]}, "no capability is given below"
        paths = [mount["mountPath"] for mount in container["volumeMounts"]]
        files = files or {}
        self.volumes = {path: self._volume(files.get(path, {}), security) for path in (*paths, *files)}

        variables = dict(entry.split("=", 1) for entry in image.config["Env"])
        for entry in container.get("env", ()):
            source = entry.get("valueFrom")
            variables[entry["name"]] = fields[source["fieldRef"]["fieldPath"]] if source else entry["value"]
        variables |= environment or {}
        limit = container["resources"]["limits"]["memory"]
        config = {
            "ociVersion": "1.0.2",
            "hostname": self.name,
            "root": {"path": str(image.root), "readonly": security["readOnlyRootFilesystem"]},
            "process": {
                "args": [*container.get("command", image.config["Entrypoint"]), *container["args"]],
                "env": [f"{name}={value}" for name, value in variables.items()],
                "cwd": image.config.get("WorkingDir") or "/",
                "user": {"uid": security["runAsUser"], "gid": security["runAsGroup"]},
                "capabilities": {},
                "noNewPrivileges": not security["allowPrivilegeEscalation"],
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
                *(
                    _bind(folder, path, read_only=path in files or _is_read_only(container, path))
                    for path, folder in self.volumes.items()
                ),
            ],
            "linux": {
                "namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts")],
                "cgroupsPath": f"/{self.name}",
                "resources": {"memory": {"limit": int(limit.removesuffix("Mi")) * 2**20}},
            },
        }
        (self._folder / "config.json").write_text(json.dumps(config))
        # runc passes signals on to the container's first process, and ends with its status.
        command = [*self._runc, "run", f"--bundle={self._folder}", self.name]
        self.process = workspace.process(self.name, command, {"PATH": os.environ["PATH"]})

    def _volume(self, files, security):
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        os.chown(folder, 0, security["fsGroup"])
        folder.chmod(0o2777)
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o640)
        return folder

    def execute(self, *command):
        """As `kubectl exec`."""
        command = [*self._runc, "exec", self.name, *command]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)

    def wait(self, timeout_seconds=120):
        """Its exit status, which is that of a kill if it takes longer."""
        deadline = time.monotonic() + timeout_seconds
        while self.process.running and time.monotonic() < deadline:
            time.sleep(0.1)
        return self.process.stop()

    def log(self, last_lines=None):
        """What it has printed."""
        return self.process.log(last_lines)

    def remove(self):
        """Killing runc alone would leave the container running."""
        subprocess.run([*self._runc, "delete", "--force", self.name], capture_output=True, timeout=60)
        self.process.stop()


def _is_read_only(container, path):
    return any(mount.get("readOnly") for mount in container["volumeMounts"] if mount["mountPath"] == path)


def _bind(folder, path, *, read_only):
    options = ["bind", "ro" if read_only else "rw"]
    return {"destination": path, "type": "bind", "source": str(folder), "options": options}
