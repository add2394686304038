"""The leader's long-running tasks, wired together."""

import asyncio
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from plimsoll.api.kinds import GPU_POOL, INFERENCE_DEPLOYMENT
from plimsoll.api.resource import Key, Resource
from plimsoll.controller.cache.cluster import Cache
from plimsoll.controller.cache.pools import pool_status
from plimsoll.controller.consolidator import Consolidator
from plimsoll.controller.leadership import LeaseSettings
from plimsoll.controller.lookups import Lookups
from plimsoll.controller.observing.autoscaler import Autoscaler
from plimsoll.controller.observing.observer import Observer
from plimsoll.controller.observing.sleepers import Sleepers
from plimsoll.controller.queue import WorkQueue
from plimsoll.controller.reconciler import Reconciler
from plimsoll.controller.status_metrics import export_plans, export_pools
from plimsoll.controller.writer import StaleError, Writer
from plimsoll.fleet.bill import bill_of, holdings_of
from plimsoll.kube.client import ApiError, Client
from plimsoll.rollout.policy import Policy
from plimsoll.telemetry.exporter import FleetMetrics, OperatorMetrics
from plimsoll.telemetry.monitor import Monitor
from plimsoll.telemetry.prometheus import PrometheusSource
from plimsoll.telemetry.prometheus_api import PrometheusSettings
from plimsoll.workload.names import owner_for

WATCHED_BY_KOPF = (INFERENCE_DEPLOYMENT, GPU_POOL)
_WORKERS = 16
_SURVEY_SECONDS = 0.5
_ADVICE_SECONDS_PER_RESOURCE = 0.1  # keeps rethinking all plans to a few percent of a core
_REWORDING_SECONDS_PER_WAIT = 0.5  # likewise for the free GPUs that waiting resources' messages quote
_SHORTEST_PAUSE_SECONDS = 2.0
_MAX_RETRY_SECONDS = 30

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Settings:
    """The flags of `plimsoll run`."""

    policy: Policy
    bind_address: str
    metrics_port: int
    dcgm_namespace: str
    scrape_seconds: float
    prometheus: PrometheusSettings | None = None
    lease: LeaseSettings = field(default_factory=LeaseSettings)
    unhealthy_after_seconds: float = 180
    context: str | None = None  # of the kubeconfig


class Controller:
    """All that the operator does in one spell as leader. It starts from nothing, and lists the cluster."""

    def __init__(
        self, client: Client, settings: Settings, fleet_metrics: FleetMetrics, metrics: OperatorMetrics
    ) -> None:
        self._settings = settings
        self.cache = Cache(client, settings.dcgm_namespace, self._enqueue)
        self._queue = WorkQueue(self.cache.rank, self._could_use_room)
        self._fleet_metrics, self._metrics = fleet_metrics, metrics
        self._metrics.queue_depth.set_function(self._queue.__len__)
        source = PrometheusSource(settings.prometheus) if settings.prometheus else None
        self._monitor = Monitor(window_seconds=4 * settings.scrape_seconds, source=source)
        self._lookups = Lookups(client, self._queue.add)
        self._writer = Writer(client, self.cache)
        when_free = partial(self._queue.add, routine=True)
        self._observer = Observer(self.cache, self._monitor, self._fleet_metrics, when_free)
        self._autoscaler = Autoscaler(self.cache, self._queue.add, self._monitor.window_seconds)
        self._sleepers = Sleepers(self.cache, self._queue.add)
        self._reconciler = Reconciler(
            self.cache,
            self._lookups,
            self._writer,
            self._observer,
            self._autoscaler,
            settings.policy,
            self._metrics,
            self._sleepers,
        )
        self._mirrors = [*self.cache.mirrors.values(), *self.cache.event_mirrors]
        self._failures: dict[Key, int] = {}
        self._room_seen = 0
        self._started = False
        self._tasks: list[asyncio.Task[None]] = []
        self._busy_since: dict[Key, float] = {}

    def not_ready(self) -> str | None:
        """Why it cannot act on the cluster now."""
        problem = next((mirror.problem for mirror in self._mirrors if mirror.problem), None)
        return problem or (None if self._started else "the caches are loading")

    def not_alive(self) -> str | None:
        """Why a restart, which hands over to another replica, is called for."""
        if ended := next((task for task in self._tasks if task.done()), None):
            return f"the task {ended.get_name()} has ended"
        limit_seconds = self._settings.unhealthy_after_seconds
        long_ago = time.monotonic() - limit_seconds
        for mirror in self._mirrors:
            if mirror.problem and mirror.problem_since < long_ago:
                return f"for over {limit_seconds:g} s: {mirror.problem}"
        for key, since in self._busy_since.items():
            if since < long_ago:
                return f"a worker has been stuck on {'/'.join(key)} for over {limit_seconds:g} s"
        return None

    async def _caches_current(self) -> None:
        while behind := next((mirror for mirror in self._mirrors if mirror.problem), None):
            await behind.current.wait()

    async def run(self) -> None:
        """Until cancelled. If any task dies, all do, so that the pod is restarted."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for mirror in self._mirrors:
                    watch = mirror.run_beside_kopf if mirror.kind in WATCHED_BY_KOPF else mirror.run
                    self._tasks.append(tasks.create_task(watch(), name=f"watching {mirror.kind.plural}"))
                await self._caches_current()
                self.cache.restore_bookings()
                self._started = True
                self._enqueue([*self.cache.resources, *self.cache.sharing.keys()])
                _logger.info(
                    "ready, with %d InferenceDeployments and %d nodes",
                    len(self.cache.resources),
                    len(self.cache.ledger.nodes),
                )
                for loop in (self._survey, self._scrape, *[self._work] * _WORKERS):
                    self._tasks.append(tasks.create_task(loop(), name=loop.__name__.lstrip("_")))
        finally:
            self._fleet_metrics.clear()
            self._metrics.queue_depth.set_function(lambda: 0)
            self._lookups.close()
            await self._monitor.close()
            await self._sleepers.close()

    def _enqueue(self, keys: Iterable[Key]) -> None:
        if not self._started:
            return
        for key in keys:
            self._queue.add(key)
        if self._room_seen != self.cache.ledger.room_changes:
            self._room_seen = self.cache.ledger.room_changes
            for key in self._reconciler.waits:
                self._queue.add_for_room(key)

    def _could_use_room(self, key: Key) -> bool:
        return (wait := self._reconciler.waits.get(key)) is not None and wait.could_end()

    async def _work(self) -> None:
        while True:
            key = await self._queue.take()
            await self._caches_current()
            self._busy_since[key] = time.monotonic()
            self._metrics.reconciles.inc()
            new = None if self.cache.children.inventory(key) else self.cache.resources.get(key)
            try:
                self._queue.add_after(key, await self._reconciler.reconcile(key))
                if new and self._has_only_begun(new):
                    self._queue.put_off(key)
                self._failures.pop(key, None)
            except Exception as error:
                self._retry(key, error)
            finally:
                del self._busy_since[key]
                self._queue.done(key)
            self._enqueue(())
            await asyncio.sleep(0)  # a reconcile that wrote nothing has not let the watches run

    def _has_only_begun(self, resource: Resource) -> bool:
        """Its first objects coming back tell nothing new, and others may still be waiting for theirs."""
        workloads = self.cache.children.workloads(resource.key)
        is_unchanged = self.cache.resources.get(resource.key) == resource
        return bool(workloads) and is_unchanged and owner_for(resource.key) not in self.cache.pods

    def _retry(self, key: Key, error: Exception) -> None:
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        if isinstance(error, StaleError) or (isinstance(error, ApiError) and error.status in (404, 409)):
            _logger.debug("%s/%s: the cache was behind: %s", *key, error)
        else:
            self._metrics.reconcile_errors.inc()
            _logger.warning(
                "%s/%s: will try again: %s", *key, error, exc_info=not isinstance(error, ApiError)
            )
        self._queue.add_after(key, min(_MAX_RETRY_SECONDS, 0.05 * 2 ** min(failures, 10)))

    async def _survey(self) -> None:
        """Keeps pools' status and metrics, and every plan's advice, in step with the cluster."""
        advised, advised_at = self._cluster_state(), time.monotonic()
        unreworded_since: float | None = None
        consolidator, consolidated_at = Consolidator(self.cache, self._settings.policy), advised_at
        while True:
            await self._caches_current()
            self.cache.pending_pods.release_unused_room(self._settings.policy, time.time())
            if time.monotonic() - consolidated_at >= self._settings.policy.answer_seconds / 2:
                consolidated_at = time.monotonic()
                consolidator.look(time.time())
            self._enqueue(())
            await self._report_pools()
            export_plans(self._fleet_metrics, self.cache.resources.values())
            self._fleet_metrics.set_sleepers(self._sleepers.infos())
            pause_seconds = max(
                _SHORTEST_PAUSE_SECONDS, _ADVICE_SECONDS_PER_RESOURCE * len(self.cache.resources)
            )
            if advised != self._cluster_state() and time.monotonic() - advised_at >= pause_seconds:
                is_restocked = advised[1] != self._cluster_state()[1]
                advised, advised_at = self._cluster_state(), time.monotonic()
                self._think_again(is_restocked=is_restocked)
                unreworded_since = unreworded_since or advised_at
            delay_seconds = (
                _REWORDING_SECONDS_PER_WAIT * len(self._reconciler.waits) - _SHORTEST_PAUSE_SECONDS
            )
            if unreworded_since and time.monotonic() - unreworded_since >= delay_seconds:
                unreworded_since = None
                for key, wait in self._reconciler.waits.items():
                    if wait.has_old_figures():
                        self._queue.add(key, routine=True)
            await asyncio.sleep(_SURVEY_SECONDS * (1 + len(self.cache.ledger.nodes) / 250))

    def _think_again(self, *, is_restocked: bool) -> None:
        for key in self.cache.resources:
            wait = self._reconciler.waits.get(key)
            if wait and (is_restocked or wait.could_end()):
                self._queue.add(key)
            elif not wait or wait.could_make_room():
                self._queue.add(key, routine=True)

    def _cluster_state(self) -> tuple[int, list[bool]]:
        now = time.time()
        return self.cache.ledger.gpu_changes, [until > now for until in self.cache.out_of_stock.values()]

    async def _report_pools(self) -> None:
        pools = self.cache.pools
        counts = {pool.name: pools.counts(pool) for pool in pools.current()}
        export_pools(self._fleet_metrics, counts)
        bill = bill_of(self.cache.view(time.time()), holdings_of(self.cache.resources.values()))
        self._fleet_metrics.set_bill(bill)
        for name, declared in list(pools.declared.items()):
            status = pool_status(declared, counts.get(name), bill.pools.get(name), time.time())
            if status != declared.status:
                try:
                    await self._writer.status(GPU_POOL, declared.ref, status)
                except ApiError as error:
                    _logger.debug("GPUPool %s: its status will be written later: %s", name, error)

    async def _scrape(self) -> None:
        while True:
            began, began_at = time.monotonic(), time.time()
            try:
                with self._metrics.scrape_seconds.time():
                    reports = await self._observer.observe()
                    self._autoscaler.take_in(reports, time.time())
                    self._sleepers.take_in(reports, began_at)
            except Exception:  # headroom is never worth the operator's life
                _logger.exception("a round of scrapes failed")
            await asyncio.sleep(max(0.0, began + self._settings.scrape_seconds - time.monotonic()))
