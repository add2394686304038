"""One round of observation: read our pods and their nodes, and assess each deployment."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from plimsoll.headroom import missing
from plimsoll.headroom.assess import assess
from plimsoll.headroom.canary import CanaryWatch
from plimsoll.headroom.drift import DriftWatch
from plimsoll.headroom.faults import FaultWatch
from plimsoll.headroom.fleet import DeploymentKey, Exporter, ServedDeployment
from plimsoll.headroom.idleness import Idleness
from plimsoll.headroom.readings import Readings
from plimsoll.headroom.report import Headroom, Missing
from plimsoll.headroom.slo import SLOWatch
from plimsoll.headroom.speed import lesson
from plimsoll.headroom.window import History, advance
from plimsoll.telemetry.scraper import Limits
from plimsoll.telemetry.sources import DirectSource, Engines, Nodes, Source

_LESSON_WINDOWS = 0.9  # just under one, as rounds do not fall exactly on time

_logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Memory:
    history: History = field(default_factory=dict)
    drift: DriftWatch = field(default_factory=DriftWatch)
    faults: FaultWatch = field(default_factory=FaultWatch)
    slo: SLOWatch = field(default_factory=SLOWatch)
    idleness: Idleness = field(default_factory=Idleness)
    canary: CanaryWatch | None = None
    taught_at: float | None = None


class Monitor:
    """Keeps the samples that rates need. Run one round at a time; throughput appears in the second."""

    def __init__(
        self,
        *,
        window_seconds: float = 60.0,
        limits: Limits | None = None,
        clock: Callable[[], float] = time.monotonic,
        source: Source | None = None,
    ) -> None:
        self.window_seconds = window_seconds
        self._clock = clock
        self._source = source or DirectSource(limits or Limits(), clock)
        self._memories: dict[DeploymentKey, _Memory] = {}

    async def observe(
        self, deployments: Iterable[ServedDeployment], exporters: Iterable[Exporter]
    ) -> dict[DeploymentKey, Headroom]:
        """A report for every deployment. A target that fails shows in `missing`, and raises nothing."""
        served = list(deployments)
        engines, nodes = await self._source.read(served, list(exporters))
        self._memories = {each.key: self._memories.get(each.key) or _Memory() for each in served}
        reports = {}
        for deployment in served:
            try:
                reports[deployment.key] = self._report(deployment, engines, nodes)
            except Exception:  # one deployment's odd readings must not blank the whole fleet's metrics
                _logger.exception("cannot work out the headroom of %s/%s", *deployment.key)
                reports[deployment.key] = Headroom(missing=(missing.INTERNAL_ERROR,))
            await asyncio.sleep(0)
        return reports

    async def close(self) -> None:
        """Release the connections."""
        await self._source.close()

    def _report(self, deployment: ServedDeployment, engines: Engines, nodes: Nodes) -> Headroom:
        memory, now = self._memories[deployment.key], self._clock()
        results = {pod.uid: engines[pod.uid] for pod in deployment.pods if pod.ready}
        fresh = {uid: None if isinstance(result, Missing) else result for uid, result in results.items()}
        history = memory.history = advance(memory.history, fresh, self.window_seconds)
        memory.idleness = memory.idleness.after(fresh)
        readings = Readings(
            {uid: result if isinstance(result, Missing) else history[uid] for uid, result in results.items()},
            nodes,
        )
        report = assess(deployment, readings)
        memory.drift = memory.drift.after(report.drift, deployment.planned, now, self.window_seconds)
        memory.faults = memory.faults.after(deployment, readings, now, self.window_seconds)
        memory.slo = memory.slo.after(deployment, report, now, self.window_seconds)
        memory.taught_at = now if memory.taught_at is None else memory.taught_at
        if now - memory.taught_at >= _LESSON_WINDOWS * self.window_seconds:
            memory.taught_at, unwell = now, {fault.pod for fault in memory.faults.latches}
            on_trial = {pod.name for pod in deployment.pods if pod.is_canary}
            report = replace(report, lesson=lesson(deployment, readings, unwell | on_trial))
        if terms := deployment.canary:
            if not (memory.canary and memory.canary.since == terms.since):
                memory.canary = CanaryWatch(terms.since)
            memory.canary.take_in(deployment, history, self.window_seconds)
            report = replace(report, canary=memory.canary.comparison(terms))
        return replace(
            report,
            idle_seconds=memory.idleness.seconds,
            adapters={
                pod.name: history[pod.uid][-1].adapters
                for pod in deployment.pods
                if history.get(pod.uid) and history[pod.uid][-1].adapters
            },
            slo=memory.slo.verdict,
            drifted=memory.drift.finding(),
            faults=memory.faults.faults(),
            faulty=memory.faults.finding(),
        )
