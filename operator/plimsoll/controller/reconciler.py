"""One reconcile: gather, decide, book, write, report."""

import logging
import time
from dataclasses import replace
from functools import partial

from plimsoll.api.kinds import INFERENCE_DEPLOYMENT
from plimsoll.api.resource import Key, Resource
from plimsoll.controller.autoscaler import Autoscaler
from plimsoll.controller.cache import Cache, owner_for
from plimsoll.controller.lookups import RETRY_SECONDS, Lookups, PendingError
from plimsoll.controller.observer import Observer
from plimsoll.controller.writer import NameClashError, RejectedError, Writer
from plimsoll.errors import HubUnreachableError, ModelGatedError, ModelNotFoundError, PlimsollError
from plimsoll.kube.list_watch import Ref
from plimsoll.models.selection import select_model
from plimsoll.rollout.progress import reconciling, stalled, while_paused
from plimsoll.rollout.reconcile import reconcile
from plimsoll.rollout.snapshot import Notice, Outcome, Policy, Snapshot
from plimsoll.rollout.status import differs_materially, status_of
from plimsoll.rollout.target import wants_replan
from plimsoll.telemetry.exporter import OperatorMetrics

_MAY_CURE_ITSELF = (HubUnreachableError, ModelGatedError, ModelNotFoundError, RejectedError)

_logger = logging.getLogger(__name__)


class Reconciler:
    """The I/O around the pure `reconcile`."""

    def __init__(
        self,
        cache: Cache,
        lookups: Lookups,
        writer: Writer,
        observer: Observer,
        autoscaler: Autoscaler,
        policy: Policy,
        metrics: OperatorMetrics,
    ) -> None:
        self._cache, self._lookups, self._writer, self._observer = cache, lookups, writer, observer
        self._autoscaler, self._policy, self._metrics = autoscaler, policy, metrics
        self.wanting_room: set[Key] = set()

    async def reconcile(self, key: Key) -> float | None:
        """Returns the seconds after which it should run again unprompted, if ever."""
        await self._cache.catch_up_on_pools(key)
        resource = self._cache.resources.get(key)
        self._cache.name_clashes.discard(key)
        self.wanting_room.discard(key)
        if resource is None or resource.deleting:
            self._cache.book_as_it_stands(key)
            for holder in (self._lookups, self._writer, self._observer):
                holder.forget(key)
            return None
        config_map = await self._lookups.config_map(resource, self._cache.config_map_versions)

        # Nothing is awaited from the snapshot to the booking, so no two resources get the same GPUs.
        snapshot = self._cache.snapshot(resource, self._policy, time.time())
        with self._metrics.plan_seconds.time():
            outcome = self._decide(snapshot, config_map)
        self._book(snapshot, outcome)

        try:
            await self._writer.carry_out(resource, outcome, snapshot.now)
        except RejectedError as error:
            outcome = _stalled_on(error, snapshot)
            self._book(snapshot, outcome)
        if not (key in self._lookups.reading_logs and _waits_for_logs(resource, outcome)):
            await self._report(snapshot, outcome)
        return None if outcome.wake_at is None else max(0.0, outcome.wake_at - time.time()) + 0.01

    def _decide(self, snapshot: Snapshot, config_map: dict[str, str] | None) -> Outcome:
        resource = snapshot.resource
        try:
            if resource.spec.paused:
                return Outcome(while_paused(snapshot))
            token_from = resource.spec.model.token_from if self._policy.read_hub_tokens else None
            resolve = partial(
                self._lookups.model, resource.key, fresh=wants_replan(snapshot), token_from=token_from
            )
            model = select_model(
                resource.spec, config_map, resolve, snapshot.newest_record, refresh=wants_replan(snapshot)
            )
            causes = self._lookups.crash_causes(resource.key, snapshot.suspects)
            self._observer.note_crashes(resource, snapshot.suspects, causes)
            observed = self._autoscaler.replicas(resource.key)
            snapshot = replace(snapshot, log_diagnoses=causes, observed_replicas=observed)
            outcome = reconcile(snapshot, model)
            advice = [*outcome.advice, *self._observer.advice(snapshot, model, outcome.plan)]
            outcome = replace(outcome, advice=advice)
            self._writer.check_names(resource, outcome)
        except PendingError:
            return Outcome(reconciling("ResolvingModel", "reading the model's config from the Hub"))
        except PlimsollError as error:
            if isinstance(error, NameClashError):
                self._cache.name_clashes.add(resource.key)
            return _stalled_on(error, snapshot)
        except Exception as error:  # our own fault; it must stop neither the others nor what runs
            _logger.exception("%s/%s: planning failed", *resource.key)
            self._metrics.reconcile_errors.inc()
            message = f"planning hit a bug ({type(error).__name__}): report it with the operator's log"
            return Outcome(stalled("InternalError", message))
        return outcome

    def _book(self, snapshot: Snapshot, outcome: Outcome) -> None:
        key = snapshot.resource.key
        if outcome.claims is None:
            self._cache.book_as_it_stands(key)
        else:
            self._cache.ledger.book(owner_for(key), outcome.claims)
        self._cache.note_out_of_stock(outcome.out_of_stock)
        if outcome.wants_room:
            self.wanting_room.add(key)

    async def _report(self, snapshot: Snapshot, outcome: Outcome) -> None:
        resource = snapshot.resource
        headroom, conditions = self._observer.summary(resource)
        if resource.is_valid and resource.spec.paused:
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
        ) | self._observer.traffic_peaks(resource)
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
    was_stalled = any(
        (each["type"], each.get("observedGeneration")) == ("Stalled", resource.generation)
        for each in resource.status.get("conditions", ())
    )
    return notice.reason == "Crashing" or (was_stalled and kind != "Stalled" and outcome.plan is not None)


def _ready_reason(resource: Resource) -> str | None:
    return next(
        (each["reason"] for each in resource.status.get("conditions", ()) if each["type"] == "Ready"), None
    )


def _stalled_on(error: PlimsollError, snapshot: Snapshot) -> Outcome:
    untouched = ". What runs is left as it is." if snapshot.workloads else ""
    wake_at = snapshot.now + RETRY_SECONDS if isinstance(error, _MAY_CURE_ITSELF) else None
    return Outcome(stalled(error.reason, f"{error}{untouched}"), wake_at=wake_at)
