"""A pod that runs the real waker. It is our own program, so it needs no container."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from plimsoll.api.base import Object
from plimsoll.sandbox.errors import ContainerConfigError
from plimsoll.sandbox.pods.command_line import command_line
from plimsoll.sandbox.pods.container import Container, ContainerProcess, Image
from plimsoll.sandbox.pods.lifecycle import Runtime, SimulatedNode
from plimsoll.sandbox.pods.real import RealPod
from plimsoll.sandbox.pods.volumes import volume_folder
from plimsoll.waker.protocol import COMMAND

_SECRET_SECONDS = 5  # a real kubelet takes a minute or so


def is_waker(pod: Object) -> bool:
    """Whether its command is the waker's."""
    return tuple(pod["spec"]["containers"][0].get("command", ())) == COMMAND


class _OwnPython(Container):
    def __init__(self, log: Path) -> None:
        self._log = log

    async def start(self, command: Sequence[str]) -> ContainerProcess:
        if tuple(command[: len(COMMAND)]) != COMMAND:
            raise OSError("only the waker is run outside a container")
        variables = {name: value for name, value in os.environ.items() if name == "PYTHONPATH"}
        with self._log.open("ab") as log:
            child = await asyncio.create_subprocess_exec(
                sys.executable, *command[1:], env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return ContainerProcess(child, child.pid)


class RealWakerPod(RealPod):
    """Its paths are moved into the pod's folder, and it listens on the pod's address alone."""

    def __init__(self, manifest: Object, node: SimulatedNode, runtime: Runtime) -> None:
        super().__init__(manifest, node, runtime, Image("", "", ()))
        self._updated = asyncio.Event()

    def update(self, manifest: Object) -> None:
        """As with a real kubelet, a change to the pod refreshes its volumes."""
        super().update(manifest)
        self._updated.set()

    async def _mount(self) -> dict[str, Path]:
        pod, api = self.manifest, self._runtime.api
        volumes = {each["name"]: each for each in pod["spec"].get("volumes", ())}
        return {
            mount["mountPath"]: await volume_folder(
                api, pod, volumes[mount["name"]], self._address, self._folder
            )
            for mount in self._spec.get("volumeMounts", ())
        }

    async def _configure(self) -> tuple[Container, list[str]]:
        self._folder.mkdir(parents=True, exist_ok=True)
        words = command_line(self._spec, {})
        for path, folder in (await self._mount()).items():
            words = [word.replace(f"={path}/", f"={folder}/") for word in words]
        return _OwnPython(self._log), [*words, f"--address={self._address}"]

    async def _run_container(self) -> int:
        refreshing = asyncio.create_task(self._refresh())
        try:
            return await super()._run_container()
        finally:
            refreshing.cancel()

    async def _refresh(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SECRET_SECONDS):
                    await self._updated.wait()
            self._updated.clear()
            with suppress(ContainerConfigError):
                await self._mount()
