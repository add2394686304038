"""Where readings come from, and the default: the pods themselves."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from plimsoll.headroom import missing
from plimsoll.headroom.fleet import Exporter, ServedDeployment, ServingPod
from plimsoll.headroom.readings import EngineSample, GPUReading
from plimsoll.headroom.report import Missing
from plimsoll.telemetry.dcgm import read_dcgm
from plimsoll.telemetry.exposition import ScrapeError
from plimsoll.telemetry.scraper import Limits, Scraper, Target
from plimsoll.telemetry.vllm import read_vllm

Engines = Mapping[str, EngineSample | Missing]  # by pod UID, for every ready pod
Nodes = Mapping[str, tuple[GPUReading, ...] | Missing]


class Source(Protocol):
    """What fails shows as Missing, and raises nothing."""

    async def read(
        self, deployments: Sequence[ServedDeployment], exporters: Sequence[Exporter]
    ) -> tuple[Engines, Nodes]:
        """The latest of the ready pods, and of all pods' nodes, their workers' too."""

    async def close(self) -> None:
        """Release the connections."""


class DirectSource:
    """Scrapes vLLM and dcgm-exporter."""

    def __init__(self, limits: Limits, clock: Callable[[], float]) -> None:
        self._clock = clock
        # Apart, so that exporters which hang cannot crowd out vLLM, whose readings matter more.
        self._vllm, self._dcgm = Scraper(limits), Scraper(limits)

    async def read(
        self, deployments: Sequence[ServedDeployment], exporters: Sequence[Exporter]
    ) -> tuple[Engines, Nodes]:
        """The node of a pod that is not ready is read too, as a GPU's fault may be the cause."""
        pods = [pod for deployment in deployments for pod in deployment.pods]
        in_use = {member.node for pod in pods for member in pod.members}
        return await asyncio.gather(
            self._scrape_engines([pod for pod in pods if pod.ready]),
            self._scrape_nodes([exporter for exporter in exporters if exporter.node in in_use]),
        )

    async def close(self) -> None:
        """It keeps no connection between rounds."""

    async def _scrape_engines(self, pods: list[ServingPod]) -> Engines:
        def read(text: str) -> EngineSample:
            return read_vllm(text, self._clock())

        results = await self._vllm.scrape([Target(pod.address or "", pod.port, read) for pod in pods])
        return {
            pod.uid: missing.vllm_failed(pod, str(result)) if isinstance(result, ScrapeError) else result
            for pod, result in zip(pods, results, strict=True)
        }

    async def _scrape_nodes(self, exporters: list[Exporter]) -> Nodes:
        results = await self._dcgm.scrape([Target(each.address, each.port, read_dcgm) for each in exporters])
        nodes: dict[str, tuple[GPUReading, ...] | Missing] = {}
        for exporter, result in zip(exporters, results, strict=True):
            # A node has two exporters while one replaces the other: any that answers will do.
            if isinstance(result, ScrapeError):
                nodes.setdefault(exporter.node, missing.dcgm_failed(exporter, str(result)))
            else:
                nodes[exporter.node] = result
        return nodes
