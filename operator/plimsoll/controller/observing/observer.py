"""Runs the rounds of scrapes, and keeps what they add up to for each resource's status."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from plimsoll.api.base import Object
from plimsoll.api.resource import Key, Resource
from plimsoll.api.status import AdapterStatus, Advice, LearntSpeed, TrafficPeak
from plimsoll.cluster.pools import Pool
from plimsoll.controller.cache.cluster import Cache
from plimsoll.controller.observing.adapter_status import ADAPTERS_LOADED, adapter_statuses, adapters_condition
from plimsoll.controller.observing.scrape_targets import served_deployment
from plimsoll.fleet.traffic_advice import observed_advice
from plimsoll.headroom import drift, faults, slo
from plimsoll.headroom.canary import evidence
from plimsoll.headroom.fleet import ServedDeployment
from plimsoll.headroom.learning import SpeedWatch
from plimsoll.headroom.peaks import PeakWatch
from plimsoll.headroom.report import Headroom, SLOVerdict
from plimsoll.headroom.slo_words import UNKNOWN, slo_finding
from plimsoll.headroom.summary import summary_of
from plimsoll.rollout.diagnosis import Diagnosis, read_log
from plimsoll.rollout.outcome import Notice, Outcome
from plimsoll.rollout.scaling.replicas import counted_in
from plimsoll.rollout.snapshot import CanaryVerdict, Snapshot
from plimsoll.sizing.replica import Replica
from plimsoll.telemetry.exporter import FleetMetrics
from plimsoll.telemetry.monitor import Monitor
from plimsoll.workload.names import owner_for
from plimsoll.workload.observed import EnginePod
from plimsoll.workload.request import ModelInput

_CONDITION, _DRIFTED, _GPU_FAULT, _SLO_MET = "HeadroomMeasured", "Drifted", "GPUFault", "SLOMet"
_MEASURED = Notice("Measured", "vLLM and dcgm-exporter are scraped")
_Condition = tuple[bool | None, Notice]
_Summary = tuple[Object | None, dict[str, _Condition]]

_logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Memory:
    """What one resource's rounds add up to."""

    uid: str
    peaks: PeakWatch
    speed: SpeedWatch
    watched_since: float
    slo: SLOVerdict | None = None
    slo_words: Notice = _MEASURED  # that stand for it
    canary: CanaryVerdict | None = None
    oom_runs: dict[str, set[int]] = field(default_factory=dict)  # by pod uid; the first run is 0


class Observer:
    """`wake` is called for a resource whose status should show new headroom."""

    def __init__(
        self,
        cache: Cache,
        monitor: Monitor,
        metrics: FleetMetrics,
        wake: Callable[[Key], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._clock = clock
        self._cache, self._monitor, self._metrics, self._wake = cache, monitor, metrics, wake
        self._reports: dict[Key, Headroom] | None = None
        self._rounds = 0
        self._memories: dict[Key, _Memory] = {}

    def forget(self, key: Key) -> None:
        """The resource is gone, and its series go with it."""
        self._metrics.forget(*key)
        self._memories.pop(key, None)

    async def observe(self) -> dict[Key, Headroom]:
        """One round of scrapes."""
        pools = {pool.name: pool for pool in self._cache.pools.current()}
        served = [
            each for resource in self._cache.resources.values() if (each := self._served(resource, pools))
        ]
        reports = await self._monitor.observe(served, list(self._cache.exporters.values()))
        reports = {key: report for key, report in reports.items() if key in self._cache.resources}
        self._metrics.set_headroom(reports)
        self._rounds += 1
        if self._rounds > 1:  # rates need two scrapes; until then, what the last operator wrote stands
            self._reports = reports
            planned = {each.key: each.planned for each in served}
            for resource in self._cache.resources.values():
                is_news = self._remember(resource, reports.get(resource.key), planned.get(resource.key))
                is_news |= self._judge_canary(resource, reports.get(resource.key))
                is_news |= self._adapters(resource) != _adapters_as_written(resource)
                if is_news or self.summary(resource) != _as_written(resource):
                    self._wake(resource.key)
        return reports

    def _remember(self, resource: Resource, report: Headroom | None, planned: Replica | None) -> bool:
        """Returns whether status should now keep more."""
        memory = self._memory(resource)
        before = memory.peaks.days, memory.speed.speeds
        memory.peaks.take_in(report.usage if report else None, self._clock(), self._monitor.window_seconds)
        if report and report.lesson and planned:
            # While an edit waits or rolls out, the pods may run another model than the spec names.
            workloads = self._cache.children.workloads(resource.key)
            if workloads and (record := counted_in(workloads).record) and (spec := record.spec):
                memory.speed.take_in(report.lesson, spec["model"]["id"], planned)
        return before != (memory.peaks.days, memory.speed.speeds)

    def _judge_canary(self, resource: Resource, report: Headroom | None) -> bool:
        """Returns whether the verdict is another than in the last round."""
        memory, found = self._memory(resource), report.canary if report else None
        before, memory.canary = memory.canary, None
        if found and (found.has_passed or found.failed_on):
            memory.canary = CanaryVerdict(found.since, found.has_passed, evidence(found))
        return (before and before[:2]) != (memory.canary and memory.canary[:2])

    def canary(self, resource: Resource) -> CanaryVerdict | None:
        """None while the scrapes cannot tell."""
        return self._memory(resource).canary

    def _adapters(self, resource: Resource) -> list[AdapterStatus]:
        """The last operator's words stand until the pods have been read."""
        if not resource.is_valid:
            return _adapters_as_written(resource)
        if not (model := resource.spec.model).adapters:
            return []
        written = _adapters_as_written(resource)
        if self._reports is None and [each.name for each in written] == [
            each.name for each in model.adapters
        ]:
            return written
        report, pods = (
            (self._reports or {}).get(resource.key),
            self._cache.pods.get(owner_for(resource.key), {}),
        )
        serving = [pod.name for pod in pods.values() if pod.serves]
        missing_claims = self._cache.volumes_of(resource).missing_claims
        return adapter_statuses(model, serving, report.adapters if report else {}, missing_claims)

    def adapters(self, resource: Resource) -> tuple[Object, dict[str, _Condition]]:
        """Their part of status, and their condition."""
        if not (found := self._adapters(resource)):
            return {}, {}
        return {"adapters": [each.to_object() for each in found]}, {
            ADAPTERS_LOADED: adapters_condition(found)
        }

    def summary(self, resource: Resource) -> _Summary:
        """`status.headroom` and its conditions."""
        if self._reports is None:
            return _as_written(resource)
        if (report := self._reports.get(resource.key)) is None:
            return None, {}
        written, before = _as_written(resource)
        missing = Notice(*report.missing[0]) if report.missing else None
        conditions: dict[str, _Condition] = {_CONDITION: (not missing, missing or _MEASURED)}
        watched = (self._clock() - self._memory(resource).watched_since) / self._monitor.window_seconds
        for kind, finding, windows in (
            (_DRIFTED, report.drifted, drift.RAISE_WINDOWS),
            (_GPU_FAULT, report.faulty, faults.RAISE_WINDOWS),
        ):
            if finding:
                conditions[kind] = (True, Notice(*finding))
            elif kind in before and watched <= windows + 1:  # the last operator's, too soon to be seen again
                conditions[kind] = before[kind]
        in_force = self._cache.in_force(resource)
        if (
            in_force.is_valid
            and (targets := in_force.spec.slo)
            and (targets.ttft or targets.tpot or targets.latency)
        ):
            conditions[_SLO_MET] = self._slo_condition(resource, report.slo, before.get(_SLO_MET), watched)
        return summary_of(report, written), conditions

    def _slo_condition(
        self, resource: Resource, verdict: SLOVerdict | None, written: _Condition | None, watched: float
    ) -> _Condition:
        """The last operator's words stand until they can be checked, and then while they agree."""
        memory = self._memory(resource)
        is_early = memory.slo is None and watched <= slo.MISS_WINDOWS + 1
        if written and is_early and (verdict is None or written[0] is False):
            return written
        if verdict is None:
            return None, Notice(*UNKNOWN)
        if memory.slo is None and written and written[1].reason == verdict.cause:
            memory.slo, memory.slo_words = verdict, written[1]
        elif memory.slo is not verdict:
            memory.slo, memory.slo_words = verdict, Notice(*slo_finding(verdict))
        return verdict.is_met, memory.slo_words

    def remembered(self, resource: Resource) -> Object:
        """The parts of status that outlive the operator."""
        memory = self._memory(resource)
        parts = {"trafficPeaks": memory.peaks.days, "learntSpeeds": memory.speed.speeds}
        return {name: [each.to_object() for each in kept] for name, kept in parts.items() if kept}

    def advice(self, snapshot: Snapshot, outcome: Outcome) -> Sequence[Advice]:
        """The outcome's, in the light of the peaks observed."""
        model, days = snapshot.model, self._memory(snapshot.resource).peaks.days
        if not days or not isinstance(model, ModelInput):
            return outcome.advice
        drifted = self.summary(snapshot.resource)[1].get(_DRIFTED)
        may_shrink = not drifted or drifted[1].reason not in drift.WORSE_THAN_PLANNED
        try:
            return observed_advice(snapshot, model, outcome, days, may_shrink=may_shrink)
        except Exception:  # advice is never worth a stalled deployment
            _logger.exception("%s/%s: cannot work out traffic advice", *snapshot.resource.key)
            return outcome.advice

    def note_crashes(
        self, resource: Resource, pods: Iterable[EnginePod], from_logs: Mapping[str, Diagnosis]
    ) -> None:
        """Kubernetes shows only a pod's last exit, so each is counted as it is seen."""
        memory = self._memory(resource)
        before, memory.oom_runs = memory.oom_runs, {}
        for pod in (each for each in pods if each.exit_reason or each.uid in before):
            runs = memory.oom_runs[pod.uid] = before.get(pod.uid, set())
            cause = from_logs.get(pod.uid) or read_log(pod.exit_message)
            if pod.exit_reason == "OOMKilled" or cause.reason == "CUDAOutOfMemory":
                has_restarted = not (pod.has_exited or pod.waiting_reason)
                runs.add(pod.restarts - has_restarted)

    def _memory(self, resource: Resource) -> _Memory:
        memory = self._memories.get(resource.key)
        if memory is None or memory.uid != resource.uid:
            days = tuple(map(TrafficPeak.model_validate, resource.status.get("trafficPeaks", ())))
            speeds = tuple(map(LearntSpeed.model_validate, resource.status.get("learntSpeeds", ())))
            memory = self._memories[resource.key] = _Memory(
                resource.uid, PeakWatch(days), SpeedWatch(speeds), self._clock()
            )
        return memory

    def _served(self, resource: Resource, pools: Mapping[str, Pool]) -> ServedDeployment | None:
        pods = self._cache.pods.get(owner_for(resource.key), {}).values()
        self.note_crashes(resource, pods, {})
        ooms = {uid: len(runs) for uid, runs in self._memory(resource).oom_runs.items()}
        workloads = self._cache.children.workloads(resource.key)
        route = self._cache.route_status(resource.key)
        return served_deployment(self._cache.in_force(resource), workloads, pods, pools, ooms, route)


def _adapters_as_written(resource: Resource) -> list[AdapterStatus]:
    return [AdapterStatus.model_validate(each) for each in resource.status.get("adapters", ())]


def _as_written(resource: Resource) -> _Summary:
    return resource.status.get("headroom"), {
        each["type"]: (
            {"True": True, "False": False}.get(each["status"]),
            Notice(each["reason"], each["message"]),
        )
        for each in resource.status.get("conditions", ())
        if each["type"] in (_CONDITION, _DRIFTED, _GPU_FAULT, _SLO_MET)
    }
