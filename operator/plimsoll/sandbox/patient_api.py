"""The Kubernetes client as the stand-in kubelet uses it: every call waits out an outage."""

import asyncio
import logging
from collections.abc import Callable

from plimsoll.api.base import Object
from plimsoll.api.kinds import SERVICE_ACCOUNT, Kind
from plimsoll.api.units import SECONDS_PER_DAY
from plimsoll.kube.client import ApiError, Client, Query
from plimsoll.kube.list_watch import Mirror, Ref, ref_of
from plimsoll.sandbox.errors import ContainerConfigError

_RETRY_SECONDS = 0.5
_STRATEGIC_MERGE = {"Content-Type": "application/strategic-merge-patch+json"}

_logger = logging.getLogger(__name__)


class PatientApi:
    """Repeats a request until the server decides on it."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def get(self, path: str) -> Object:
        """Empty if it does not exist."""
        while True:
            try:
                return await self._client.get(path) or {}
            except ApiError as error:  # a refusal too: a server that is starting refuses everybody
                _logger.debug("GET %s: %s", path, error)
            await asyncio.sleep(_RETRY_SECONDS)

    async def token(self, namespace: str, account: str) -> str:
        """A ServiceAccount's. It lasts a year, as nothing here renews it."""
        path, spec = (
            SERVICE_ACCOUNT.path(namespace, account, "token"),
            {"expirationSeconds": 365 * SECONDS_PER_DAY},
        )
        try:
            return str((await self._client.request("POST", path, body={"spec": spec}))["status"]["token"])
        except ApiError as error:
            raise ContainerConfigError(f"no token for the ServiceAccount {account}: {error}") from None

    async def send(self, method: str, path: str, body: Object) -> ApiError | None:
        """A write. Returns the refusal, if it was refused."""
        headers = _STRATEGIC_MERGE if method == "PATCH" else None
        while True:
            try:
                await self._client.request(method, path, body=body, headers=headers)
            except ApiError as error:
                is_usual = error.may_pass or error.status in (404, 409)
                _logger.log(logging.DEBUG if is_usual else logging.WARNING, "%s %s: %s", method, path, error)
                if not error.may_pass:
                    return error
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                return None

    async def follow(
        self, kind: Kind, query: Query, changed: Callable[[Object], None], deleted: Callable[[Object], None]
    ) -> None:
        """A mirror for those who know objects by name: one is deleted before another takes its name."""
        known: dict[tuple[str, str], Object] = {}

        def tell(ref: Ref, body: Object | None) -> None:
            key = ref.namespace, ref.name
            if key in known:
                is_same = ref_of(known[key]) == ref
                if (is_same and not body) or (body and not is_same):
                    deleted(known.pop(key))
            if body:
                known[key] = body
                changed(body)

        await Mirror(self._client, kind, tell, query).run()
