"""The Kubernetes client for callers that block, and that name kinds as kubectl does."""

import asyncio
import threading
from collections.abc import Coroutine, Mapping
from contextlib import AsyncExitStack
from typing import Any, Literal, TypeVar

from plimsoll.api.base import Object
from plimsoll.api.kinds import Kind
from plimsoll.kube.client import Access, ApiError, Client, Query

PatchType = Literal["merge", "strategic-merge", "json"]

_DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
_STRICT = {"fieldValidation": "Strict"}
_Result = TypeVar("_Result")


class BlockingApi:
    """`Pod`, `pods` and `po` all work.

    A namespace is ignored for cluster-scoped kinds. `list` with none lists every namespace.
    """

    def __init__(self, access: Access) -> None:
        self._kinds: dict[str, tuple[Kind, bool]] = {}  # and whether it is namespaced
        # In a thread of its own, so that any thread may call, even one that runs a loop.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        self._client = self._wait_for(self._stack.enter_async_context(Client(access=access)))

    def close(self) -> None:
        """Drop the connections, and end the thread."""
        self._wait_for(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait_for(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        query: Query | None = None,
    ) -> Object:
        """One JSON exchange."""
        return self._wait_for(self._client.request(method, path, query, body=body, headers=headers))

    def answers(self, path: str) -> bool:
        """Whether a GET of `path` succeeds."""

        async def ask() -> None:
            async with self._client.open("GET", path) as response:
                await response.read()

        try:
            self._wait_for(ask())
        except ApiError:
            return False
        return True

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        """The object, or None if there is none."""
        return self._wait_for(self._client.get(self.path(kind, name, namespace)))

    def list(self, kind: str, namespace: str | None = None, labels: str = "") -> list[Object]:
        """The objects that match a label selector."""
        path = self.path(kind, None, namespace)
        return list(self.request("GET", path, query={"labelSelector": labels})["items"])

    def create(self, manifest: Object, namespace: str | None = None) -> Object:
        """Create an object. Unlike `apply`, this can give a Node its status."""
        namespace = manifest["metadata"].get("namespace", namespace)
        path = self.path(manifest["kind"], None, namespace)
        return self.request("POST", path, manifest, query=_STRICT)

    def apply(self, manifest: Object, namespace: str | None = None) -> Object:
        """Server-side apply, which refuses unknown fields as kubectl does."""
        metadata = manifest["metadata"]
        path = self.path(manifest["kind"], metadata["name"], metadata.get("namespace", namespace))
        query = _STRICT | {"fieldManager": "plimsoll-sandbox", "force": "true"}
        return self.request("PATCH", path, manifest, {"Content-Type": "application/apply-patch+yaml"}, query)

    def patch(
        self,
        kind: str,
        name: str,
        patch: object,
        namespace: str | None = None,
        *,
        subresource: str | None = None,
        patch_type: PatchType = "merge",
    ) -> Object:
        """Patch an object, or a subresource such as `status`."""
        path = self.path(kind, name, namespace) + (f"/{subresource}" if subresource else "")
        headers = {"Content-Type": f"application/{patch_type}-patch+json"}
        return self.request("PATCH", path, patch, headers, _STRICT)

    def delete(self, kind: str, name: str | None, namespace: str | None = None, **options: object) -> None:
        """Delete an object if it exists, or with no name all of the kind. `options` are DeleteOptions."""
        try:
            self.request("DELETE", self.path(kind, name, namespace), options or None)
        except ApiError as error:
            if error.status != 404:
                raise

    def path(self, kind: str, name: str | None = None, namespace: str | None = None) -> str:
        """The URL path of an object or, with no name, of a collection."""
        if kind.lower() not in self._kinds:
            self._discover()
        if kind.lower() not in self._kinds:
            raise ApiError(400, f"the sandbox's API server has no kind {kind!r}: install its CRD first")
        found, namespaced = self._kinds[kind.lower()]
        return found.path(namespace if namespaced and namespace else "", name or "")

    def _discover(self) -> None:
        for root in ("/api", "/apis"):  # the core group first, so that it wins a shared name such as `events`
            for group in self.request("GET", root, headers=_DISCOVERY)["items"]:
                preferred = group["versions"][0]
                api_version = "/".join(filter(None, (group["metadata"].get("name"), preferred["version"])))
                for entry in preferred.get("resources", ()):
                    kind = Kind(entry["singularResource"], api_version, entry["resource"])
                    for alias in (kind.name, kind.plural, *entry.get("shortNames", ())):
                        self._kinds.setdefault(alias, (kind, entry["scope"] == "Namespaced"))
