"""A pod whose vLLM is the real one, with its probes and hooks carried out as a kubelet would."""

import asyncio
import shutil
import signal
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import aiohttp

from plimsoll.api.base import Object
from plimsoll.sandbox.errors import ContainerConfigError
from plimsoll.sandbox.pods import cpu
from plimsoll.sandbox.pods.command_line import command_line, environment
from plimsoll.sandbox.pods.container import Container, ContainerProcess, Image, Mount
from plimsoll.sandbox.pods.lifecycle import Pod, Runtime, SimulatedNode
from plimsoll.sandbox.pods.status import now
from plimsoll.sandbox.pods.volumes import volume_folder

_CONFIG_RETRY_SECONDS = 2


class RealPod(Pod):
    """Only the container named `vllm` runs. `cpu` lists what is changed in it."""

    def __init__(self, manifest: Object, node: SimulatedNode, runtime: Runtime, image: Image) -> None:
        super().__init__(manifest, node, runtime)
        self._image = image
        self._folder = runtime.folder / "pods" / manifest["metadata"]["uid"]
        self._log = self._folder / ".log"
        self._running: tuple[Container, ContainerProcess] | None = None

    def log(self, *, previous: bool) -> list[str] | None:
        """The file is read on demand while the container runs."""
        if self._running and not previous:
            self.container.log = self._log.read_text(errors="replace").splitlines()
        return super().log(previous=previous)

    def release(self) -> None:
        """Its own volumes go too."""
        super().release()
        shutil.rmtree(self._folder, ignore_errors=True)

    async def _run_container(self) -> int:
        container, command = await self._configured()
        self._log.write_text("")
        process = await container.start(command)
        self._running = container, process
        self.container.state, self.container.log = {"running": {"startedAt": now()}}, []
        probing = asyncio.create_task(self._supervise(container))
        refreshing = asyncio.create_task(self._refresh_config_maps())
        try:
            code = await process.wait()
            self.log(previous=False)
            return code
        finally:
            probing.cancel()
            refreshing.cancel()
            self._running = None

    async def _refresh_config_maps(self) -> None:
        """A kubelet takes up to a minute or two."""
        while volumes := [each for each in self.manifest["spec"].get("volumes", ()) if "configMap" in each]:
            await asyncio.sleep(_CONFIG_RETRY_SECONDS)
            for volume in volumes:
                with suppress(ContainerConfigError):
                    await volume_folder(self._runtime.api, self.manifest, volume, self._address, self._folder)

    async def _configured(self) -> tuple[Container, list[str]]:
        while True:
            try:
                return await self._configure()
            except ContainerConfigError as error:
                waiting = {"reason": "CreateContainerConfigError", "message": str(error)}
                self.container.state = {"waiting": waiting}
                await self._report()
                await asyncio.sleep(_CONFIG_RETRY_SECONDS)

    async def _configure(self) -> tuple[Container, list[str]]:
        pod, api = self.manifest, self._runtime.api
        cpu.check_fits(pod, self._gpus)
        variables = await environment(api, pod, self._spec, self._address)
        mounts = await self._mounts(self._spec)
        everything = {**cpu.image_environment(Path(self._image.program), self._injected()), **variables}
        container = Container(self._image, mounts, everything, self._user_id(self._spec), self._log)
        return container, [*command_line(self._spec, variables), *cpu.added_arguments(pod, self._address)]

    async def _mounts(self, spec: Object) -> list[Mount]:
        pod, api = self.manifest, self._runtime.api
        self._folder.mkdir(parents=True, exist_ok=True)
        volumes, mounts = {each["name"]: each for each in pod["spec"].get("volumes", ())}, []
        for mount in spec.get("volumeMounts", ()):
            folder = await volume_folder(api, pod, volumes[mount["name"]], self._address, self._folder)
            source = folder / mount.get("subPath", "")
            mounts.append(Mount(source, mount["mountPath"], mount.get("readOnly", False)))
        return mounts

    def _user_id(self, spec: Object) -> int:
        security = {**self.manifest["spec"].get("securityContext", {}), **spec.get("securityContext", {})}
        return int(security.get("runAsUser", 0))

    async def _supervise(self, container: Container) -> None:
        await self._report()
        if await self._hook(container, "postStart") and await self._starts(container):
            readiness = asyncio.create_task(self._follow_readiness(container))
            try:
                async for is_alive in self._verdicts(container, "liveness"):
                    if not is_alive:
                        break
            finally:
                readiness.cancel()
        if not self.terminating:  # or it is being stopped already
            await self._stop_container(self.manifest["spec"]["terminationGracePeriodSeconds"])

    async def _starts(self, container: Container) -> bool:
        return await anext(self._verdicts(container, "startup"))

    async def _follow_readiness(self, container: Container) -> None:
        async for is_ready in self._verdicts(container, "readiness"):
            if is_ready != self.container.ready:
                self.container.ready = is_ready
                await self._report()

    async def _verdicts(self, container: Container, kind: str) -> AsyncIterator[bool]:
        """True for each success, and False for each failure past the threshold. No probe is a success."""
        probe, failed = self._spec.get(f"{kind}Probe", {}), 0
        await asyncio.sleep(probe.get("initialDelaySeconds", 0))
        while True:
            period = asyncio.create_task(asyncio.sleep(probe.get("periodSeconds", 10)))
            failed = 0 if await self._succeeds(container, probe, probe.get("timeoutSeconds")) else failed + 1
            if not failed or failed >= probe["failureThreshold"]:
                yield not failed
            await period

    async def _hook(self, container: Container, name: str) -> bool:
        return await self._succeeds(container, self._spec.get("lifecycle", {}).get(name, {}), None)

    async def _succeeds(self, container: Container, handler: Object, timeout_seconds: float | None) -> bool:
        with suppress(OSError, aiohttp.ClientError):  # a timeout is an OSError
            async with asyncio.timeout(timeout_seconds):
                match handler:
                    case {"exec": {"command": command}}:
                        return await (await container.start(command)).wait() == 0
                    case {"httpGet": get}:
                        url = f"http://{self._address}:{self._port(get['port'])}{get['path']}"
                        async with aiohttp.request("GET", url, allow_redirects=False) as response:
                            return response.status < 400
                    case {"tcpSocket": {"port": port}}:
                        (await asyncio.open_connection(self._address, self._port(port)))[1].close()
                    case {"sleep": {"seconds": seconds}}:
                        await asyncio.sleep(seconds)
                return True
        return False

    def _port(self, port: int | str) -> int:
        named = {each.get("name"): each["containerPort"] for each in self._spec.get("ports", ())}
        return int(named.get(port, port))

    async def _stop_container(self, grace_seconds: float) -> None:
        if self._running:
            await self._stop(self._spec, *self._running, grace_seconds)

    async def _stop(
        self, spec: Object, container: Container, process: ContainerProcess, grace_seconds: float
    ) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(grace_seconds):
                await self._succeeds(container, spec.get("lifecycle", {}).get("preStop", {}), None)
                process.send_signal(signal.SIGTERM)
                await process.wait()
        process.send_signal(signal.SIGKILL)
