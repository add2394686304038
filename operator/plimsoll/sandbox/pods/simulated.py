"""A pod in which nothing runs: it loads, serves or crashes as its plan and its annotations say."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial

from aiohttp import web

from plimsoll.api.base import Object
from plimsoll.api.names import ENGINE_CONTAINER, ENGINE_PORT
from plimsoll.sandbox import controls
from plimsoll.sandbox.network import DCGM_PORT, Listener
from plimsoll.sandbox.pods.command_line import command_line, environment, stored_data
from plimsoll.sandbox.pods.lifecycle import Pod, Runtime, SimulatedNode
from plimsoll.sandbox.pods.ranks import Rank, World, resolves_to
from plimsoll.sandbox.pods.status import now
from plimsoll.sandbox.stand_in import failures
from plimsoll.sandbox.stand_in.dcgm import GPUActivity
from plimsoll.sandbox.stand_in.vllm import SimulatedVLLM

_FOLLOWER_POLL_SECONDS = 0.1


class SimulatedPod(Pod):
    """`followers` is shared by all: the headless pods that have loaded, and their ranks."""

    def __init__(
        self, manifest: Object, node: SimulatedNode, runtime: Runtime, followers: dict["SimulatedPod", Rank]
    ) -> None:
        super().__init__(manifest, node, runtime)
        self._all_followers = followers
        self._leader: SimulatedPod | None = None  # of a follower, once they have met
        self._followers: list[SimulatedPod] = []

    def _gpu_activity(self) -> GPUActivity | None:
        engine = (self._leader or self).engine
        return engine.gpu_activity() if engine else None

    async def _stop_container(self, grace_seconds: float) -> None:
        if self.engine or self in self._all_followers:
            self._runtime.on_serving_changed(self)
            drain_seconds = self._seconds(controls.DRAIN_SECONDS, self._runtime.drain_seconds)
            await asyncio.sleep(min(drain_seconds, grace_seconds))

    async def _run_container(self) -> int:
        failure = await self._simulate()
        self.container.log = [*(self.container.log or ()), *failures.crash_log(failure)]
        return failure.exit_code

    async def _simulate(self) -> failures.Failure:
        """Start the main container, and return when it dies."""
        container = self.container
        container.state = {"running": {"startedAt": now()}}
        container.log = [f"This container is simulated: no process runs, and {self.node.name} has no GPUs."]
        vllm = None
        if container.name == ENGINE_CONTAINER:
            pod, api = self.manifest, self._runtime.api
            variables = await environment(api, pod, self._spec, self._address, all_optional=True)
            words = command_line(self._spec, variables)
            vllm = SimulatedVLLM(pod, self._spec["image"], words, variables, self._gpu, self._gpus)
            container.log += vllm.loading_log()
            container.ready = vllm.rank.headless and not self._probes_a_port()
            await self._report()
            await asyncio.sleep(self._seconds(controls.LOAD_SECONDS, self._runtime.load_seconds))
            if vllm.failure:
                return vllm.failure
        if self._injected() == failures.NEVER_READY:
            await self._report()
            await self._until(lambda: self._injected() != failures.NEVER_READY)
        if vllm and vllm.rank.headless:
            kind = await self._follow(vllm.rank)
        else:
            if vllm and vllm.rank.world.nodes > 1:
                await self._gather(vllm.rank.world)
            kind = self._injected_crash() or await self._serve(vllm)
        return failures.failure_of(kind, vllm.model if vllm else "", self._gpu)

    def _probes_a_port(self) -> bool:
        probes = (self._spec.get(f"{kind}Probe", {}) for kind in ("startup", "readiness", "liveness"))
        return any(probe.keys() & {"httpGet", "tcpSocket", "grpc"} for probe in probes)

    async def _follow(self, rank: Rank) -> str:
        """Be a leader's to find until a crash is injected, and return its kind."""
        self._all_followers[self] = rank
        try:
            await self._until(self._injected_crash)
            return self._injected_crash() or failures.HOST_OOM
        finally:
            del self._all_followers[self]
            leader, self._leader = self._leader, None
            if leader:
                leader._changed.set()

    async def _gather(self, world: World) -> None:
        """Wait for one follower of each rank, or for a crash to be injected."""
        waiting = f"Waiting for {world.nodes - 1} more nodes at {world.master_address}:{world.master_port}"
        self.container.log = [*(self.container.log or ()), waiting]
        while not self._injected_crash():
            if self._find_followers(world) and await resolves_to(
                self._runtime.api, world.master_address, self.manifest, self._address
            ):
                self._followers = self._find_followers(world)  # one may have gone meanwhile
                for follower in self._followers:
                    follower._leader = self
                if self._followers:
                    return
            await asyncio.sleep(_FOLLOWER_POLL_SECONDS)

    def _find_followers(self, world: World) -> list["SimulatedPod"]:
        """All of them, or none."""
        metadata = self.manifest["metadata"]

        def may_follow(pod: SimulatedPod) -> bool:
            theirs = pod.manifest["metadata"]
            # An earlier leader of the same name leaves its followers behind for a moment.
            leaders = {each["uid"] for each in theirs.get("ownerReferences", ()) if each["kind"] == "Pod"}
            is_ours = theirs["namespace"] == metadata["namespace"] and leaders <= {metadata["uid"]}
            return is_ours and not pod.terminating

        ranks = self._all_followers
        found = [pod for pod, rank in ranks.items() if rank.world == world and may_follow(pod)]
        return found if sorted(ranks[pod].index for pod in found) == list(range(1, world.nodes)) else []

    def _fatal_event(self) -> str | None:
        lost = any(follower._leader is not self for follower in self._followers)
        return self._injected_crash() or (failures.FOLLOWER_LOST if lost else None)

    async def _serve(self, vllm: SimulatedVLLM | None) -> str:
        """Be Ready until a crash is injected or a follower goes, and return which."""
        listener: AbstractAsyncContextManager[object] = nullcontext()
        if vllm:
            listener = Listener(partial(self._respond, vllm), self._address, ENGINE_PORT)
            self.container.log = [*(self.container.log or ()), *vllm.ready_log()]
        elif self.manifest["metadata"].get("labels", {}).get("app") == controls.DCGM_APP:
            listener = Listener(self.node.dcgm_response, self._address, DCGM_PORT)
        async with self._adapters_followed(vllm), listener:
            try:
                self.engine = vllm.engine if vllm else None
                self._runtime.on_serving_changed(self)
                self.container.ready = True
                await self._report()
                await self._until(self._fatal_event)
                return self._fatal_event() or failures.HOST_OOM
            finally:
                self.engine = None
                self.container.ready = False
                self._runtime.on_serving_changed(self)

    async def _respond(self, vllm: SimulatedVLLM, request: web.BaseRequest) -> web.StreamResponse:
        response = await vllm.api.respond(request)
        if self.terminating:
            response.force_close()  # as our middleware has it
        return response

    @asynccontextmanager
    async def _adapters_followed(self, vllm: SimulatedVLLM | None) -> AsyncIterator[None]:
        if not (vllm and vllm.adapters):
            yield
            return
        read = partial(stored_data, self._runtime.api, self.manifest, "configMap", optional=True)
        following = asyncio.create_task(vllm.adapters.follow(read))
        try:
            await vllm.adapters.tried()
            yield
        finally:
            following.cancel()

    def _injected_crash(self) -> str | None:
        kind = self._injected()
        return None if kind in (failures.IMAGE_PULL, failures.NEVER_READY) else kind

    def _seconds(self, annotation: str, default: float) -> float:
        return controls.number(annotation, default, self.manifest, self.node.manifest)
