"""One reconcile: gather, decide, book, write, report."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from plimsoll.api.kinds import INFERENCE_DEPLOYMENT
from plimsoll.api.resource import Key, Resource
from plimsoll.controller.arrivals import Arrivals
from plimsoll.controller.cache.cluster import Cache
from plimsoll.controller.lookups import RETRY_SECONDS, Lookups, PendingError
from plimsoll.controller.observing.autoscaler import Autoscaler
from plimsoll.controller.observing.observer import Observer
from plimsoll.controller.observing.sleepers import Sleepers
from plimsoll.controller.shared_urls import keep_shared_urls
from plimsoll.controller.writer import RejectedError, Writer
from plimsoll.errors import HubUnreachableError, ModelGatedError, ModelNotFoundError, PlimsollError
from plimsoll.fleet.plan import plan_fleet
from plimsoll.fleet.waiting import RoomWatch
from plimsoll.kube.list_watch import Ref
from plimsoll.models.selection import select_model
from plimsoll.rollout.choice.target import wants_replan
from plimsoll.rollout.endpoint import gateway_conditions, sleep
from plimsoll.rollout.endpoint.front import with_helpers_reported
from plimsoll.rollout.endpoint.sharing import shared_key
from plimsoll.rollout.name_clash import NameClashError
from plimsoll.rollout.outcome import Notice, Outcome, stalled
from plimsoll.rollout.policy import Policy
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.status import differs_materially, status_of
from plimsoll.telemetry.exporter import OperatorMetrics

_MAY_CURE_ITSELF = (HubUnreachableError, ModelGatedError, ModelNotFoundError, RejectedError)

_logger = logging.getLogger(__name__)


class Reconciler:
    """The I/O around the pure `plan_fleet`."""

    def __init__(
        self,
        cache: Cache,
        lookups: Lookups,
        writer: Writer,
        observer: Observer,
        autoscaler: Autoscaler,
        policy: Policy,
        metrics: OperatorMetrics,
        sleepers: Sleepers,
    ) -> None:
        self._sleepers = sleepers
        self._cache, self._lookups, self._writer, self._observer = cache, lookups, writer, observer
        self._autoscaler, self._policy, self._metrics = autoscaler, policy, metrics
        self._arrivals = Arrivals(cache)
        self.waits: dict[Key, RoomWatch] = {}  # of those that want room

    async def reconcile(self, key: Key) -> float | None:
        """Returns the seconds after which it should run again unprompted, if ever."""
        if key == shared_key(key[0]):
            return await keep_shared_urls(key, self._cache, self._writer, self._policy)
        await self._cache.catch_up_on_pools(key)
        resource = self._cache.resources.get(key)
        self._cache.name_clashes.discard(key)
        self.waits.pop(key, None)
        if resource is None or resource.deleting:
            self._cache.book_as_it_stands(key)
            self._cache.refused_routes.discard(key)
            for holder in (self._lookups, self._writer, self._observer, self._arrivals, self._sleepers):
                holder.forget(key)
            return None
        config_map = await self._lookups.config_map(resource, self._cache.config_map_versions)
        if (seconds := self._arrivals.seconds_to_wait(resource, time.time())) is not None:
            self._snapshot_of(resource)  # its model is looked up meanwhile
            return seconds

        snapshot, outcome = self._decide(resource, config_map)
        try:
            outcome = await self._carry_out(snapshot, outcome)
        except RejectedError as error:
            snapshot, outcome = self._decide(resource, config_map, error)
            with suppress(RejectedError):
                outcome = await self._carry_out(snapshot, outcome)
        if not (key in self._lookups.reading_logs and _waits_for_logs(resource, outcome)):
            await self._report(snapshot, outcome)
        return None if outcome.wake_at is None else max(0.0, outcome.wake_at - time.time()) + 0.01

    async def _carry_out(self, snapshot: Snapshot, outcome: Outcome) -> Outcome:
        """A route that cannot be written is reported, and the plan stops counting on its weights."""
        key, refused_routes = snapshot.resource.key, self._cache.refused_routes
        refusal = await self._writer.carry_out(snapshot.resource, outcome, snapshot.now)
        if (key in refused_routes) != (refusal is not None):
            refused_routes ^= {key}
            self._cache.look_again([key])
        if refusal is None:
            return outcome
        wake_at = min(outcome.wake_at or math.inf, snapshot.now + RETRY_SECONDS)
        return replace(outcome, gateway=gateway_conditions.refused(str(refusal)), wake_at=wake_at)

    def _decide(
        self, resource: Resource, config_map: dict[str, str] | None, refusal: PlimsollError | None = None
    ) -> tuple[Snapshot, Outcome]:
        """Nothing is awaited from the snapshot to the booking, so no two resources get the same GPUs."""
        key, snapshot = resource.key, self._cache.snapshot(resource, self._policy, time.time())
        try:
            with self._metrics.plan_seconds.time():
                signs = self._sleepers.signs(key, snapshot.now)
                snapshot = self._with_lookups(sleep.advanced(snapshot, signs), config_map)
                self._set_room_aside(snapshot)
                outcome = self._plan(replace(snapshot, model=refusal) if refusal else snapshot, signs)
        except Exception as error:  # our own fault; it must stop neither the others nor what runs
            _logger.exception("%s/%s: planning failed", *key)
            self._metrics.reconcile_errors.inc()
            if not snapshot.workloads:  # room may have been set aside for it
                self._cache.book_as_it_stands(key)
            message = f"planning hit a bug ({type(error).__name__}): report it with the operator's log"
            return snapshot, Outcome(stalled("InternalError", message))
        self._cache.book(snapshot.owner, outcome)
        if outcome.wants_room:
            self.waits[key] = RoomWatch(snapshot, outcome)
        outcome = replace(outcome, decision=None)  # it holds a fork of the ledger
        if isinstance(outcome.error, _MAY_CURE_ITSELF):
            outcome = replace(outcome, wake_at=min(outcome.wake_at or math.inf, snapshot.now + RETRY_SECONDS))
        return snapshot, outcome

    def _set_room_aside(self, snapshot: Snapshot) -> None:
        try:
            self._arrivals.set_room_aside(snapshot, self._snapshot_of)
        except Exception:  # another resource may be the cause, and this one can be planned by itself
            _logger.exception("%s/%s: planning it with other new resources failed", *snapshot.resource.key)
            self._metrics.reconcile_errors.inc()

    def _snapshot_of(self, resource: Resource) -> Snapshot:
        snapshot = self._cache.snapshot(resource, self._policy, time.time())
        if resource.is_paused:
            return snapshot
        return self._with_model(snapshot, self._lookups.last_config_map(resource.key))

    def _with_lookups(self, snapshot: Snapshot, config_map: dict[str, str] | None) -> Snapshot:
        resource = snapshot.resource
        if resource.is_paused:
            return snapshot
        causes = self._lookups.crash_causes(resource.key, snapshot.suspects)
        self._observer.note_crashes(resource, snapshot.suspects, causes)
        snapshot = replace(
            snapshot,
            log_diagnoses=causes,
            canary=self._observer.canary(resource),
            is_reading_logs=resource.key in self._lookups.reading_logs,
            observed_replicas=self._autoscaler.replicas(resource.key),
        )
        return self._with_model(snapshot, config_map)

    def _with_model(self, snapshot: Snapshot, config_map: dict[str, str] | None) -> Snapshot:
        resource, is_fresh = snapshot.resource, wants_replan(snapshot)
        try:
            token_from = resource.spec.model.token_from if self._policy.read_hub_tokens else None
            resolve = partial(self._lookups.model, resource.key, fresh=is_fresh, token_from=token_from)
            model = select_model(resource.spec, config_map, resolve, snapshot.newest_record, refresh=is_fresh)
        except PendingError:
            return snapshot
        except PlimsollError as error:
            return replace(snapshot, model=error)
        return replace(snapshot, model=model)

    def _plan(self, snapshot: Snapshot, signs: sleep.Signs) -> Outcome:
        resource = snapshot.resource
        outcome = plan_fleet([snapshot], snapshot.view, explained=[resource.key]).outcomes[resource.key]
        outcome = sleep.with_sleep_reported(snapshot, outcome, signs)
        if outcome.gateway and outcome.gateway[1].reason == NameClashError.reason:
            self._cache.name_clashes.add(resource.key)
        if isinstance(outcome.error, NameClashError):
            self._cache.name_clashes.add(resource.key)
            return outcome
        outcome = with_helpers_reported(snapshot, outcome)
        return replace(outcome, advice=self._observer.advice(snapshot, outcome))

    async def _report(self, snapshot: Snapshot, outcome: Outcome) -> None:
        resource = snapshot.resource
        headroom, conditions = self._observer.summary(resource)
        adapters, of_adapters = self._observer.adapters(resource)
        conditions |= of_adapters
        if resource.is_paused:
            conditions["Paused"] = (
                True,
                Notice("Paused", "spec.paused is set, so nothing is changed or repaired"),
            )
        has_workloads = bool(snapshot.workloads)
        status = status_of(
            resource,
            outcome,
            snapshot.pods,
            has_workloads=has_workloads,
            more_conditions=conditions,
            headroom=headroom,
            now=snapshot.now,
        )
        status |= self._observer.remembered(resource) | self._autoscaler.remembered(resource)
        status |= sleep.sleep_status(snapshot) | adapters
        if not differs_materially(resource.status, status):
            return
        self._cache.expect_status(resource.key, status)
        await self._writer.status(INFERENCE_DEPLOYMENT, Ref(*resource.key, resource.uid), status)
        kind, notice = outcome.state
        if kind != "Reconciling" and notice.reason != _ready_reason(resource):
            await self._writer.events(
                resource, "Warning" if kind == "Stalled" else "Normal", [notice], snapshot.now
            )


def _waits_for_logs(resource: Resource, outcome: Outcome) -> bool:
    """Whether status should stay as it is for the moment that a crashed pod's log takes to read.

    Without the log, a known crash looks like an unknown one, or like a slow start.
    """
    kind, notice = outcome.state
    stored = resource.condition("Stalled")
    was_stalled = stored is not None and stored.get("observedGeneration") == resource.generation
    return notice.reason == "Crashing" or (was_stalled and kind != "Stalled" and outcome.plan is not None)


def _ready_reason(resource: Resource) -> str | None:
    ready = resource.condition("Ready")
    return ready["reason"] if ready else None
