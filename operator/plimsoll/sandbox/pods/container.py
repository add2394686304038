"""A real container: bubblewrap over this machine's programs, with the pod's user and volumes."""

import asyncio
import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from plimsoll.sandbox.binaries import find_binary
from plimsoll.sandbox.errors import SandboxError

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/sys", "/run/systemd/resolve")


@dataclass(frozen=True, slots=True)
class Image:
    """What stands in for an image: its program, and the folders that it reads."""

    bwrap: str
    program: str
    folders: Sequence[str]


def find_image(vllm: Path) -> Image:
    """Raises SandboxError unless this machine can run that program in a container."""
    vllm, bwrap = vllm.absolute(), find_binary("bwrap")
    query = "import json, sys; print(json.dumps([sys.prefix, sys.base_prefix, *sys.path]))"
    try:
        found = subprocess.check_output([vllm.with_name("python"), "-I", "-c", query], timeout=60)
    except (OSError, subprocess.SubprocessError):
        raise SandboxError(
            f"{vllm} has no working python beside it: name the vllm program of a virtual environment"
        ) from None
    trial = subprocess.run([bwrap, "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True)
    if trial.returncode != 0:
        raise SandboxError(
            f"this machine cannot make containers ({trial.stderr.decode().strip()}): "
            "allow user namespaces, or install the distribution's bubblewrap package"
        )
    named = [*map(Path, json.loads(found)), vllm.parent]
    # Behind a symbolic link, the program's first line may name its python by either path.
    folders = {str(each) for folder in named for each in (folder, folder.resolve())}
    return Image(str(bwrap), str(vllm), sorted(folders))


@dataclass(frozen=True, slots=True)
class Mount:
    """A folder of this machine, at `path` in the container."""

    source: Path
    path: str
    read_only: bool


class Container:
    """Runs commands as `user_id`, with no capabilities. Of the machine's files they see only the image."""

    def __init__(
        self, image: Image, mounts: Sequence[Mount], variables: Mapping[str, str], user_id: int, log: Path
    ) -> None:
        words = [image.bwrap, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--as-pid-1"]
        words += ["--die-with-parent", "--uid", str(user_id), "--gid", "0", "--cap-drop", "ALL"]
        words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--chdir", "/"]
        for folder in _SYSTEM_FOLDERS:
            words += ["--ro-bind-try", folder, folder]
        for mount in sorted(mounts, key=lambda each: each.path):
            words += ["--ro-bind" if mount.read_only else "--bind", str(mount.source), mount.path]
        for folder in image.folders:  # last, as they may lie under /tmp or /home
            words += ["--ro-bind-try", folder, folder]
        self._words, self._variables, self._log = words, variables, log

    async def start(self, command: Sequence[str]) -> "ContainerProcess":
        """Each command has a process namespace of its own, and so leaves nothing behind."""
        reading, writing = os.pipe()
        with self._log.open("ab") as log, os.fdopen(reading, "rb") as info:
            try:
                child = await asyncio.create_subprocess_exec(
                    *(*self._words, "--info-fd", str(writing), "--", *command),
                    env=self._variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(writing,),
                )
            finally:
                os.close(writing)
            told = await asyncio.to_thread(info.read)
        return ContainerProcess(child, json.loads(told)["child-pid"] if told else child.pid)


@dataclass(frozen=True, slots=True)
class ContainerProcess:
    """Process 1 of a container, and the bubblewrap that waits for it."""

    wrapper: asyncio.subprocess.Process
    pid: int

    def send_signal(self, number: signal.Signals) -> None:
        """Nothing happens once it has ended."""
        if self.wrapper.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def wait(self) -> int:
        """Its exit code. It is killed if the wait is cancelled."""
        try:
            return await self.wrapper.wait()
        finally:
            self.send_signal(signal.SIGKILL)
