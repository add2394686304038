"""The operator's process. kopf runs it, and delivers the events of our own resources."""

import asyncio
import itertools
import logging
import signal
import time
from collections.abc import Callable, Collection
from typing import Any

import kopf

from plimsoll.api.kinds import PROFILE, Kind
from plimsoll.api.names import GROUP, VERSION
from plimsoll.controller.installed_crds import APPLY_CRDS, OPENAPI_PATH, outdated_crds
from plimsoll.controller.leadership import Election
from plimsoll.controller.loops import WATCHED_BY_KOPF, Controller, Settings
from plimsoll.errors import PlimsollError
from plimsoll.kube.client import ApiError, Client
from plimsoll.kube.kopf_session import kopf_session
from plimsoll.kube.list_watch import ref_of
from plimsoll.telemetry.exporter import FleetMetrics, OperatorMetrics
from plimsoll.telemetry.server import serve

_RETRY_SECONDS = 1
_KOPF_RETRY_SECONDS = 3
_CRD_CHECK_SECONDS = 60
_SERVER_START_SECONDS = 30  # an API server refuses everybody until it has read its roles

_logger = logging.getLogger(__name__)


async def run_operator(settings: Settings) -> None:
    """Until SIGTERM or Ctrl-C."""
    stop = asyncio.Event()
    _set_on_signals(stop)
    # The Lease has connections of its own, so that a busy pool cannot hold up its renewal.
    async with Client(settings.context) as lease_client:
        election = Election(lease_client, settings.lease)
        async with Client(settings.context, may_write=election.leads) as client:
            replica = _Replica(client, election, settings)
            async with serve(
                replica.fleet_metrics.registry,
                settings.bind_address,
                settings.metrics_port,
                alive=replica.not_alive,
                ready=replica.not_ready,
            ):
                await replica.run(stop)


def _set_on_signals(stop: asyncio.Event) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)


async def _until_one_ends(*ours: asyncio.Task[Any], others: Collection[asyncio.Task[Any]] = ()) -> None:
    """Then ends all of `ours`, and raises if one of them failed."""
    try:
        await asyncio.wait([*ours, *others], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in ours:
            task.cancel()
        outcomes = await asyncio.gather(*ours, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome


class _Replica:
    """Stands by and leads by turns. A standby holds no cache, so a new leader cannot act on an old one."""

    def __init__(self, client: Client, election: Election, settings: Settings) -> None:
        self._client, self._election, self._settings = client, election, settings
        self._controller: Controller | None = None
        self._waiting_for: str | None = None
        self.fleet_metrics = FleetMetrics(max_age_seconds=max(300, 3 * settings.scrape_seconds))
        self._metrics = OperatorMetrics(self.fleet_metrics.registry)
        self._metrics.leader.set_function(election.leads)
        self._metrics.ready.set_function(lambda: self.not_ready() is None)

    def not_alive(self) -> str | None:
        """An API server that is away is no reason for a restart: it ends the lead long before."""
        return self._controller.not_alive() if self._controller else None

    def not_ready(self) -> str | None:
        """A standby is ready when it could take over, or a rolling update would never end."""
        if controller := self._controller:
            return controller.not_ready()
        return self._waiting_for or self._election.problem

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set, or a task fails."""
        await _until_one_ends(asyncio.create_task(self._check_installed()), asyncio.create_task(stop.wait()))
        if stop.is_set():
            return
        kopf_tasks = await kopf.spawn_tasks(
            registry=_handlers(self._client, lambda: self._controller),
            settings=_kopf_settings(),
            standalone=True,
            clusterwide=True,
            stop_flag=stop,
        )
        _set_on_signals(stop)  # kopf has put in its own handlers, which fail on a second signal
        try:
            await _until_one_ends(asyncio.create_task(self._take_turns()), others=kopf_tasks)
        finally:
            await self._election.release()
            stop.set()
            # kopf would give every other task 5 s to end, idle connections to our port included.
            await kopf.run_tasks(kopf_tasks, ignored=asyncio.all_tasks())

    async def _take_turns(self) -> None:
        while True:
            await self._wait_for_current_crds()
            await self._election.win()
            self._controller = Controller(self._client, self._settings, self.fleet_metrics, self._metrics)
            try:
                await _until_one_ends(
                    asyncio.create_task(self._controller.run()),
                    asyncio.create_task(self._election.hold()),
                    asyncio.create_task(self._until_crds_are_outdated()),
                )
            finally:
                self._controller = None
            if self._waiting_for:
                await self._election.release()  # in a rollback, an older replica can work with them

    async def _check_crds(self) -> str | None:
        """Without an answer, the last one stands: an outage is not for this check to report."""
        try:
            problem = outdated_crds(await self._client.request("GET", OPENAPI_PATH))
        except ApiError as error:
            _logger.debug("the CRDs' version is not known: %s", error)
            return self._waiting_for
        if problem and problem != self._waiting_for:
            _logger.error("%s", problem)
        self._waiting_for = problem
        return problem

    async def _wait_for_current_crds(self) -> None:
        """Older ones would drop part of each status, and it would be written for ever.

        As this replica is not ready meanwhile, a rolling update leaves the earlier operator in charge.
        """
        while await self._check_crds():  # noqa: ASYNC110 (the document cannot be watched)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _until_crds_are_outdated(self) -> None:
        while True:
            await asyncio.sleep(_CRD_CHECK_SECONDS)
            if await self._check_crds():
                return

    async def _check_installed(self) -> None:
        unchecked, believed_from = [*WATCHED_BY_KOPF, PROFILE], 0.0
        while unchecked:
            try:
                await self._client.request("GET", unchecked[0].path(), {"limit": 1})
                del unchecked[0]
            except ApiError as error:
                if error.may_pass:
                    believed_from = time.monotonic() + _SERVER_START_SECONDS
                elif time.monotonic() >= believed_from:
                    fix = (
                        f"install the CRDs with `kubectl apply -f crds/`, or {APPLY_CRDS}"
                        if error.status == 404
                        else "check the kubeconfig and its rights"
                    )
                    raise PlimsollError(f"cannot list {unchecked[0].plural}: {error}: {fix}") from None
                if not self._waiting_for:
                    _logger.warning("waiting for the API server: %s", error)
                self._waiting_for = f"waiting for the API server: {error}"
                await asyncio.sleep(_RETRY_SECONDS)
        self._waiting_for = None


def _kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # so that we need no right to watch CRDs and namespaces
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 10
    settings.watching.chunk_size = 100
    settings.networking.error_backoffs = itertools.repeat(_KOPF_RETRY_SECONDS)  # or an outage would end it
    return settings


def _handlers(client: Client, leader: Callable[[], Controller | None]) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()
    logins = itertools.count()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        if next(logins):  # kopf asks again as soon as it is refused
            await asyncio.sleep(_RETRY_SECONDS)
        return await kopf_session(client)

    for kind in WATCHED_BY_KOPF:
        _deliver_events(registry, kind, leader)
    return registry


def _deliver_events(
    registry: kopf.OperatorRegistry, kind: Kind, leader: Callable[[], Controller | None]
) -> None:
    @kopf.on.event(GROUP, VERSION, kind.plural, registry=registry, id=kind.plural)
    async def deliver(event: kopf.RawEvent, **_: Any) -> None:
        if (controller := leader()) is None:
            return
        mirror, body = controller.cache.mirrors[kind], dict(event["object"])
        if event["type"] == "DELETED":
            mirror.forget(ref_of(body))
        else:
            mirror.observe(body)
