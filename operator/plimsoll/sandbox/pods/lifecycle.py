"""The life of one pod on a simulated node: its address and GPUs, its restarts, and its status."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

from plimsoll.api.base import Object
from plimsoll.api.names import ENGINE_CONTAINER
from plimsoll.sandbox import controls
from plimsoll.sandbox.devices import Device, devices_of, devices_wanted, whole_gpu
from plimsoll.sandbox.dra import claimed_devices
from plimsoll.sandbox.network import Addresses
from plimsoll.sandbox.patient_api import PatientApi
from plimsoll.sandbox.pods.status import ContainerState, now, pod_status
from plimsoll.sandbox.stand_in import failures
from plimsoll.sandbox.stand_in.dcgm import GPUActivity, GPUUse, render_dcgm
from plimsoll.sandbox.stand_in.engine import SimulatedEngine
from plimsoll.sizing.hardware.gpus import GPU, mig_slices

# A real kubelet waits from 10 s to 5 minutes.
_FIRST_BACKOFF_SECONDS = 2
_LAST_BACKOFF_SECONDS = 30

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Runtime:
    """What all pods share."""

    api: PatientApi
    addresses: Addresses
    load_seconds: float
    drain_seconds: float
    on_serving_changed: Callable[["Pod"], None]
    folder: Path


@dataclass(slots=True)
class SimulatedNode:
    """A Node that we stand in for, and which pod holds each of its GPUs and slices."""

    manifest: Object
    address: str
    gpu_holders: dict[Device, "Pod"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The Node's name."""
        return str(self.manifest["metadata"]["name"])

    @property
    def gpu(self) -> GPU | None:
        """Its GPU model, if its labels name one that we know."""
        return whole_gpu(self.manifest)

    def take(self, resources: list[str], pod: "Pod") -> list[Device] | None:
        """Give a pod one free device of each of these resources, or none at all."""
        free = [device for device in devices_of(self.manifest) if device not in self.gpu_holders]
        taken = [
            device
            for resource in dict.fromkeys(resources)
            for device in [each for each in free if each.resource == resource][: resources.count(resource)]
        ]
        if len(taken) < len(resources):
            return None
        self.gpu_holders.update(dict.fromkeys(taken, pod))
        return taken

    async def dcgm_response(self, request: web.BaseRequest) -> web.Response:
        """What its dcgm-exporter answers."""
        if request.path != "/metrics":
            return web.Response(status=200 if request.path == "/health" else 404)
        uses = {device: pod.gpu_use() for device, pod in self.gpu_holders.items()}
        return web.Response(
            text=render_dcgm(self.manifest, self.gpu, devices_of(self.manifest), uses) if self.gpu else ""
        )


class Pod(ABC):
    """Only one container is run: the one named `vllm`, else the first."""

    def __init__(self, manifest: Object, node: SimulatedNode, runtime: Runtime) -> None:
        self.manifest = manifest
        self.node = node
        self._runtime = runtime
        containers = manifest["spec"]["containers"]
        self._spec = next((item for item in containers if item["name"] == ENGINE_CONTAINER), containers[0])
        self.container = ContainerState(self._spec["name"])
        self.engine: SimulatedEngine | None = None  # while a simulated one serves
        self._changed = asyncio.Event()
        self._started_at = now()
        self._address = runtime.addresses.take()
        self._wanted = devices_wanted(manifest)
        self._gpus = len(self._wanted)
        self._devices = node.take(self._wanted, self)
        metadata = manifest["metadata"]
        self._path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"

    @property
    def terminating(self) -> bool:
        """Whether its deletion has been asked for."""
        return "deletionTimestamp" in self.manifest["metadata"]

    @property
    def _gpu(self) -> GPU | None:
        """What it runs on: the node's GPU, or a slice of it."""
        gpu, profile = self.node.gpu, self._devices[0].profile if self._devices else None
        return mig_slices(gpu).get(profile) if gpu and profile else gpu

    def update(self, manifest: Object) -> None:
        """Take note of a newer version of the Pod, or of its Node."""
        self.manifest = manifest
        self._changed.set()

    def release(self) -> None:
        """Give its GPUs and its address back."""
        self.node.gpu_holders = {i: pod for i, pod in self.node.gpu_holders.items() if pod is not self}
        self._runtime.addresses.give_back(self._address)

    def gpu_use(self) -> GPUUse:
        """What each of its GPUs is doing."""
        metadata = self.manifest["metadata"]
        return GPUUse(metadata["namespace"], metadata["name"], self.container.name, self._gpu_activity())

    def log(self, *, previous: bool) -> list[str] | None:
        """The main container's log, of this run or of the last failed one."""
        return self.container.previous_log if previous else self.container.log

    async def run(self) -> None:
        """Run until the Pod is deleted, and then finish the deletion."""
        life = asyncio.create_task(self._live())
        try:
            await self._until(lambda: self.terminating)
            await self._stop_container(self.manifest["metadata"].get("deletionGracePeriodSeconds", 0))
        finally:
            life.cancel()
            with suppress(asyncio.CancelledError):
                await life
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.manifest["metadata"]["uid"]}}
        await self._runtime.api.send("DELETE", self._path, options)

    async def _live(self) -> None:
        try:
            if self._devices is None:
                message = f"Pod was rejected: Node didn't have enough resource: {self._wanted[0]}"
                await self._fail_pod(f"OutOf{self._wanted[0]}", message)
                return
            if claimed := await claimed_devices(self._runtime.api, self.manifest, self._spec):
                self._devices, self._gpus = claimed, len(claimed)
                self.node.gpu_holders.update(dict.fromkeys(claimed, self))
            await self._pull_image()
            while not self.terminating:
                exit_code = await self._run_container()
                if not self.terminating:
                    await self._crash(exit_code, out_of_memory=self._injected() == failures.HOST_OOM)
        except Exception as error:
            # A fault of the simulation must show on the pod, not leave it silently Pending.
            _logger.exception("simulating %s", self._path)
            await self._fail_pod("SimulationFailed", repr(error))

    async def _pull_image(self) -> None:
        if self._injected() == failures.IMAGE_PULL:
            message = f'Back-off pulling image "{self._spec["image"]}": not found (simulated)'
            self.container.state = {"waiting": {"reason": "ImagePullBackOff", "message": message}}
            await self._report()
            await self._until(lambda: self._injected() != failures.IMAGE_PULL)

    @abstractmethod
    async def _run_container(self) -> int:
        """Start the main container, and return its exit code when it dies."""

    @abstractmethod
    async def _stop_container(self, grace_seconds: float) -> None:
        """Let the main container finish its work, in at most this time."""

    def _gpu_activity(self) -> GPUActivity | None:
        return None

    async def _crash(self, exit_code: int, *, out_of_memory: bool) -> None:
        container = self.container
        container.ready = False
        container.previous_log = container.log
        ended = {
            "exitCode": exit_code,
            "reason": "OOMKilled" if out_of_memory else "Error" if exit_code else "Completed",
            "startedAt": container.state["running"]["startedAt"],
            "finishedAt": now(),
        }
        if self._spec.get("terminationMessagePolicy") == "FallbackToLogsOnError" and exit_code:
            ended["message"] = "\n".join((container.log or [])[-80:])[-2048:]  # a kubelet's own limits
        backoff_seconds = min(_FIRST_BACKOFF_SECONDS * 2**container.restarts, _LAST_BACKOFF_SECONDS)
        message = f"back-off {backoff_seconds}s restarting failed container={container.name}"
        container.state = {"waiting": {"reason": "CrashLoopBackOff", "message": message}}
        container.last_state = {"terminated": ended}
        await self._report()
        await asyncio.sleep(backoff_seconds)
        container.restarts += 1

    def _injected(self) -> str | None:
        # A Node's annotation is meant for its GPU workloads, not for its dcgm-exporter.
        holders = (self.manifest, self.node.manifest) if self._gpus else (self.manifest,)
        return failures.injected_kind(controls.annotation(controls.FAIL, *holders), self._gpu, self._gpus)

    async def _until(self, holds: Callable[[], object]) -> None:
        while not holds():
            self._changed.clear()
            await self._changed.wait()

    def _fail_pod(self, reason: str, message: str) -> Awaitable[object]:
        return self._patch_status({"phase": "Failed", "reason": reason, "message": message})

    def _report(self) -> Awaitable[object]:
        status = pod_status(self.manifest, self.container, self.node.address, self._address, self._started_at)
        return self._patch_status(status)

    def _patch_status(self, status: Object) -> Awaitable[object]:
        patch = {"metadata": {"uid": self.manifest["metadata"]["uid"]}, "status": status}
        return self._runtime.api.send("PATCH", f"{self._path}/status", patch)
