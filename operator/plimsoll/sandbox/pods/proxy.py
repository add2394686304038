"""A pod of the real nginx and the real vllm-router, each run from its rendered command."""

import asyncio
import re
import signal
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from plimsoll.api.base import Object
from plimsoll.api.names import ENGINE_PORT, PROXY_CONTAINER
from plimsoll.sandbox.binaries import find_binary, find_router
from plimsoll.sandbox.errors import ContainerConfigError, SandboxError
from plimsoll.sandbox.pods.command_line import command_line, environment
from plimsoll.sandbox.pods.container import Container, ContainerProcess, Image, Mount, find_image
from plimsoll.sandbox.pods.lifecycle import Runtime, SimulatedNode
from plimsoll.sandbox.pods.real import RealPod
from plimsoll.sandbox.services import Services
from plimsoll.vllm.router import ROUTER_HOST

_SERVICE_NAME = re.compile(r"([-a-z0-9]+)\.([-a-z0-9]+)\.svc\b")


@cache
def _image(container_name: str) -> Image:
    """Installed on first use, as an image is pulled."""
    if container_name != PROXY_CONTAINER:
        return find_image(find_router())
    nginx = find_binary("nginx")
    if (behind_script := nginx.parents[1] / "sbin" / "nginx").exists():  # conda's would keep signals from it
        nginx = behind_script
    return Image(str(find_binary("bwrap")), str(nginx), [str(nginx.parents[1])])


class ProxyPod(RealPod):
    """Pods share the machine's network, so this one gets two addresses of its own: one for its loopback.

    Its status is the first container's, and when one container ends all are started again.
    """

    def __init__(
        self, manifest: Object, node: SimulatedNode, runtime: Runtime, services: Services, api_url: str
    ) -> None:
        super().__init__(manifest, node, runtime, Image("", "", ()))
        self._services, self._api_server = services, urlsplit(api_url)
        self._loopback = runtime.addresses.take()
        self._beside: dict[str, tuple[Object, Container, ContainerProcess]] = {}

    def release(self) -> None:
        """Both addresses."""
        super().release()
        self._runtime.addresses.give_back(self._loopback)

    def _on_own_addresses(self, text: str) -> str:
        listening = text.replace(f"listen {ENGINE_PORT};", f"listen {self._address}:{ENGINE_PORT};")
        return listening.replace(ROUTER_HOST, self._loopback)

    async def _configure(self) -> tuple[Container, list[str]]:
        """The others too, so that none starts before all can."""
        first, *_ = [await self._container_of(each) for each in self.manifest["spec"]["containers"]]
        return first

    async def _container_of(self, spec: Object) -> tuple[Container, list[str]]:
        try:
            image = await asyncio.to_thread(_image, spec["name"])
        except SandboxError as error:
            raise ContainerConfigError(str(error)) from None
        variables = await environment(self._runtime.api, self.manifest, spec, self._address)
        mounts, hosts = await self._mounts(spec), self._folder / f"{spec['name']}.hosts"
        services = set(_SERVICE_NAME.findall(" ".join(variables.values())))
        lines = [f"{await self._services.address(ns, name)} {name}.{ns}.svc\n" for name, ns in services]
        hosts.write_text("".join(lines))
        everything = {
            "PATH": f"{Path(image.program).parent}:/usr/local/bin:/usr/bin:/bin",
            "KUBERNETES_SERVICE_HOST": str(self._api_server.hostname),
            "KUBERNETES_SERVICE_PORT": str(self._api_server.port),
            **{name: self._on_own_addresses(value) for name, value in variables.items()},
        }
        mounts.append(Mount(hosts, "/etc/hosts", read_only=True))
        container = Container(image, mounts, everything, self._user_id(spec), self._log)
        return container, [self._on_own_addresses(word) for word in command_line(spec, variables)]

    async def _supervise(self, container: Container) -> None:
        async with asyncio.TaskGroup() as tasks:
            for spec in self.manifest["spec"]["containers"][1:]:
                tasks.create_task(self._run_beside(spec))
            await super()._supervise(container)

    async def _run_beside(self, spec: Object) -> None:
        container, command = await self._container_of(spec)
        process = await container.start(command)
        self._beside[spec["name"]] = spec, container, process
        try:
            await process.wait()
        finally:
            del self._beside[spec["name"]]
        if self._running and not self.terminating:
            self._running[1].send_signal(signal.SIGKILL)

    async def _stop_container(self, grace_seconds: float) -> None:
        stops = (self._stop(*each, grace_seconds) for each in self._beside.values())
        await asyncio.gather(super()._stop_container(grace_seconds), *stops)
