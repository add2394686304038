"""JSON over the official client's credentials and transport. Its typed models cost more than they give."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode
from urllib.request import getproxies

import aiohttp
import yaml
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration

from plimsoll.api.base import Object
from plimsoll.api.names import MANAGER
from plimsoll.errors import PlimsollError
from plimsoll.kube.nesting import read_json

_TIMEOUT_SECONDS = 30
_MAX_RETRY_AFTER_SECONDS = 60
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
Query = Mapping[str, str | int]


class ApiError(Exception):
    """The API server's refusal, or with status 0 its absence."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def may_pass(self) -> bool:
        """Whether the server is away or overloaded, rather than saying no."""
        return self.status in (0, 408, 429) or self.status >= 500


class Access(NamedTuple):
    """One server, and all that it takes to log in there."""

    server: str
    certificate_file: str
    token: str


class Client:
    """One connection pool to the API server."""

    def __init__(
        self,
        context: str | None = None,
        *,
        access: Access | None = None,
        may_write: Callable[[], bool] = lambda: True,
    ) -> None:
        """With `access` it takes nothing from its surroundings: no kubeconfig, ServiceAccount or proxy."""
        self._context, self._access, self._may_write = context, access, may_write
        self._context_namespace: str | None = None
        self._quiet_until = 0.0  # by the server's Retry-After
        self.configuration = Configuration()
        self._api: ApiClient | None = None

    async def __aenter__(self) -> "Client":
        await self.log_in()
        # Otherwise aiohttp looks for a proxy and a .netrc in two threads, for every request.
        has_proxy = not self._access and bool(getproxies().keys() & {"http", "https"})
        self.configuration.client_session_kwargs = {"trust_env": has_proxy}
        self._api = ApiClient(self.configuration)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._api:
            await self._api.close()

    async def log_in(self) -> None:
        """KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config. A context needs a kubeconfig."""
        if self._access:
            self.configuration.host, self.configuration.ssl_ca_cert, token = self._access
            self.configuration.api_key["BearerToken"] = f"Bearer {token}"
            return
        path = os.environ.get("KUBECONFIG") or None
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and not (path or self._context):
                config.load_incluster_config(self.configuration)
                return
            loader = await config.load_kube_config(
                path, self._context, self.configuration, persist_config=False
            )
            self._context_namespace = str(loader.current_context["context"].get("namespace") or "default")
        except (config.ConfigException, OSError) as error:
            raise PlimsollError(
                f"no cluster to talk to ({error}): set KUBECONFIG to a kubeconfig file"
            ) from None
        # The library checks nothing that it reads, and YAML's errors quote the line, which may hold a token.
        except (yaml.YAMLError, TypeError, AttributeError, KeyError, ValueError):
            raise PlimsollError(
                f"the kubeconfig {path or '~/.kube/config'} is empty, malformed or lacks its user: "
                "check it with `kubectl config view`"
            ) from None

    def namespace(self) -> str:
        """That of the kubeconfig's context, or the pod's."""
        return self._context_namespace or _POD_NAMESPACE.read_text().strip()

    async def authorization(self) -> str | None:
        """The Authorization header; the client reads a rotated token again."""
        header: str | None = await self.configuration.get_api_key_with_prefix("BearerToken", "authorization")
        return header

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        timeout_seconds: float = _TIMEOUT_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, not yet read. Every failure is an ApiError."""
        assert self._api, "use the client in `async with`"
        url = self.configuration.host + path + (f"?{urlencode(query)}" if query else "")
        sent = {"User-Agent": MANAGER, **(headers or {})}
        if (pause_seconds := self._quiet_until - time.monotonic()) > 0:
            await asyncio.sleep(pause_seconds)
        if authorization := await self.authorization():
            sent["Authorization"] = authorization
        if method != "GET" and not self._may_write():
            raise ApiError(0, "not written, because this replica's Lease may have run out")
        timeout = aiohttp.ClientTimeout(total=timeout_seconds, sock_connect=10)
        try:
            reply = await self._api.rest_client.request(method, url, sent, body, _request_timeout=timeout)
            async with reply.response as response:
                if response.status == 401:  # a plugin's token has expired; the retry gets a new one
                    with suppress(PlimsollError):  # the kubeconfig may be half rewritten
                        await self.log_in()
                if response.status >= 400:
                    self._heed(response.headers.get("Retry-After", ""))
                    raise ApiError(response.status, _message(await response.text()))
                yield response
        except (aiohttp.ClientError, TimeoutError, json.JSONDecodeError) as error:
            raise ApiError(
                0, f"the API server at {self.configuration.host} did not answer ({error!r})"
            ) from None

    def _heed(self, retry_after: str) -> None:
        if retry_after.isdecimal():
            until = time.monotonic() + min(float(retry_after), _MAX_RETRY_AFTER_SECONDS)
            self._quiet_until = max(self._quiet_until, until)

    async def request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Object:
        """One JSON exchange."""
        async with self.open(method, path, query, body=body, headers=headers) as response:
            answer: Object = read_json(await response.read())
            return answer

    async def get(self, path: str) -> Object | None:
        """None if it does not exist."""
        try:
            return await self.request("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def apply(self, path: str, body: Object, *, force: bool = True) -> Object:
        """Server-side apply."""
        query = {"fieldManager": MANAGER, "force": str(force).lower()}
        return await self.request(
            "PATCH", path, query, body=body, headers={"Content-Type": "application/apply-patch+yaml"}
        )

    async def merge(self, path: str, patch: Object) -> Object:
        """A merge patch, for one field of an object that we are not applying whole."""
        headers = {"Content-Type": "application/merge-patch+json"}
        return await self.request("PATCH", path, {"fieldManager": MANAGER}, body=patch, headers=headers)


def _message(text: str) -> str:
    try:
        return str(json.loads(text)["message"])
    except (ValueError, KeyError, TypeError):
        return text[:500]
