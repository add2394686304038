"""Lease election: one replica acts, and stops doing so well before another may start."""

import asyncio
import hashlib
import logging
import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from plimsoll.api.base import Object
from plimsoll.api.kinds import Kind
from plimsoll.errors import PlimsollError
from plimsoll.kube.client import ApiError, Client

LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases")
LEASE_NAME = "plimsoll"
# Shares of the duration. At 15 s a standby looks every 1 s; the leader renews every 2 s, and acts for 10.
_LOOK, _RENEW, _ACT = 1 / 15, 2 / 15, 2 / 3
_RELEASE_SECONDS = 2

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LeaseSettings:
    """With no namespace it is the pod's or the kubeconfig's; with no identity, this process's."""

    namespace: str | None = None
    identity: str | None = None
    duration_seconds: int = 15


def _uptime_seconds() -> float:
    """A monotonic clock that, where the system has one, also runs while the machine is suspended."""
    clock = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if clock is None else time.clock_gettime(clock)


def _process_table() -> str:
    """Names the processes whose ids we can look up. A host name alone can be shared by containers."""
    try:
        table = Path("/proc/sys/kernel/random/boot_id").read_bytes() + bytes(
            Path("/proc/self/ns/pid").readlink()
        )
    except OSError:
        table = secrets.token_bytes()
    return f"{socket.gethostname()}_{hashlib.sha256(table).hexdigest()[:12]}"


def _has_died(identity: str) -> bool:
    table, _, pid = identity.rpartition("_")
    if table == _process_table() and pid.isdecimal():
        try:
            os.kill(int(pid), 0)
        except (OSError, OverflowError) as error:
            return isinstance(error, ProcessLookupError)
    return False


class Election:
    """No two clocks are compared: a Lease runs out when we have seen it unchanged for its duration."""

    def __init__(
        self, client: Client, settings: LeaseSettings, clock: Callable[[], float] = _uptime_seconds
    ) -> None:
        self._client, self._clock, self._seconds = client, clock, settings.duration_seconds
        self._namespace = settings.namespace or client.namespace()
        self._path = LEASE.path(self._namespace, LEASE_NAME)
        self.identity = settings.identity or f"{_process_table()}_{os.getpid()}"
        self.problem: str | None = "the Lease has not been read yet"
        self._has_answered = False
        self._seen: Object = {}  # the Lease as it last was
        self._seen_at = 0.0
        self._acts_until = float("-inf")

    def leads(self) -> bool:
        """Whether a write may start now."""
        return self._clock() < self._acts_until

    @property
    def _holder(self) -> str:
        return self._seen.get("spec", {}).get("holderIdentity") or ""

    async def win(self) -> None:
        """Returns once we lead."""
        announced = None
        while True:
            await self._try(self._seconds * _ACT, may_take=True)
            if self.leads():
                _logger.info("leading, as %s", self.identity)
                return
            if self.problem is None and announced != self._holder:
                announced = self._holder
                _logger.info("standing by: %s holds the Lease %s/%s", announced, self._namespace, LEASE_NAME)
            await asyncio.sleep(self._seconds * _LOOK)

    async def hold(self) -> None:
        """Renews the Lease, and returns once we no longer lead."""
        while self.leads():
            pause_seconds = self._seconds * (_LOOK if self.problem else _RENEW)
            await asyncio.sleep(min(pause_seconds, self._acts_until - self._clock()))
            if self.leads():  # half of what is left, so that one lost request does not cost the lead
                await self._try((self._acts_until - self._clock()) / 2, may_take=False)
        _logger.warning(
            "no longer leading: %s", self.problem or "the Lease was not renewed in time, or was taken"
        )

    async def release(self) -> None:
        """Lets a standby take over at once. Our writes must have ended."""
        self._acts_until = float("-inf")
        with suppress(ApiError, TimeoutError):  # then it runs out by itself
            async with asyncio.timeout(_RELEASE_SECONDS):
                lease = await self._client.get(self._path)
                if lease and lease["spec"].get("holderIdentity") == self.identity:
                    lease["spec"]["holderIdentity"] = ""
                    await self._client.request("PUT", self._path, body=lease)

    async def _try(self, timeout_seconds: float, *, may_take: bool) -> None:
        problem = None
        try:
            async with asyncio.timeout(timeout_seconds):
                await self._take_or_renew(may_take=may_take)
            self._has_answered = True
        except TimeoutError:
            problem = "the API server did not answer"
        except ApiError as error:
            if error.status in (403, 404, 422) and not self._has_answered:
                raise PlimsollError(
                    f"cannot hold the Lease {self._namespace}/{LEASE_NAME}: {error}: grant get, create and "
                    "update of leases there, or name another namespace with --lease-namespace"
                ) from None
            problem = str(error)
        if problem and not self.problem:
            _logger.warning("cannot reach the Lease, and will keep trying: %s", problem)
        self.problem = problem and f"cannot reach the Lease: {problem}"

    async def _take_or_renew(self, *, may_take: bool) -> None:
        # A Lease that was deleted stays as we saw it, since its holder may still be acting.
        lease = await self._client.get(self._path)
        if lease and lease["metadata"]["resourceVersion"] != self._seen.get("metadata", {}).get(
            "resourceVersion"
        ):
            self._seen, self._seen_at = lease, self._clock()
        if self._holder != self.identity:
            self._acts_until = float("-inf")
            if not (may_take and self._is_free()):  # another may have led meanwhile, so this spell is over
                return
        sent_at = self._clock()
        try:
            self._seen = await self._write(lease)
        except ApiError as error:
            if error.status != 409:
                raise
        else:  # others count from when they see it, which is no sooner than we sent it
            self._acts_until = sent_at + self._seconds * _ACT

    def _is_free(self) -> bool:
        if not self._holder or _has_died(self._holder):
            return True
        seconds: int = self._seen["spec"].get("leaseDurationSeconds") or self._seconds
        return self._clock() - self._seen_at >= seconds

    async def _write(self, lease: Object | None) -> Object:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = (lease or {}).get("spec", {})
        if spec.get("holderIdentity") != self.identity:
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = spec | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._seconds,
            "renewTime": now,
        }
        if lease:  # its resource version lets only one contender through
            return await self._client.request("PUT", self._path, body=lease | {"spec": spec})
        body = {"metadata": {"name": LEASE_NAME}, "spec": spec}
        return await self._client.request("POST", LEASE.path(self._namespace), body=body)
