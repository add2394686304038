"""A list-watch that hands each change on and keeps only resource versions."""

import asyncio
import logging
import random
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Mapping
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.kinds import Kind
from plimsoll.kube.client import ApiError, Client, Query
from plimsoll.kube.nesting import read_json

_PAGE_SIZE = 100  # larger pages set the peak of memory, as each is parsed whole
_WATCH_SECONDS = 60
_WATCH_GRACE_SECONDS = 15  # a watch that the server has not ended by then has gone silent
_DELIVERY_SECONDS = 5
_INSTALL_POLL_SECONDS = 3
_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.1, 5
_REMEMBERED_DELETIONS = 2000
_METADATA_ONLY = "application/json;as={};g=meta.k8s.io;v=v1"

_logger = logging.getLogger(__name__)


class Ref(NamedTuple):
    """Which object."""

    namespace: str
    name: str
    uid: str


Listener = Callable[[Ref, Object | None], None]  # None: it is gone


def ref_of(body: Object) -> Ref:
    """The object's identity."""
    metadata = body["metadata"]
    return Ref(metadata.get("namespace", ""), metadata["name"], metadata["uid"])


async def pages(
    client: Client, path: str, query: Query, headers: Mapping[str, str] | None = None
) -> AsyncIterator[Object]:
    """A list, a page at a time."""
    asked = {**query, "limit": _PAGE_SIZE}
    while True:
        page = await client.request("GET", path, asked, headers=headers)
        yield page
        if not (token := page.get("metadata", {}).get("continue")):
            return
        asked["continue"] = token


class Mirror:
    """Changes may also come from our own writes and from kopf, in any order; the newest wins."""

    def __init__(
        self,
        client: Client,
        kind: Kind,
        listener: Listener,
        query: Query | None = None,
        *,
        metadata_only: bool = False,
        on_installed: Callable[[], None] | None = None,
    ) -> None:
        """With `on_installed` the cluster may lack the kind, and it is called when that changes."""
        self.kind = kind
        self.is_installed, self._on_installed = on_installed is None, on_installed
        self.loaded = asyncio.Event()
        self.problem: str | None = f"{kind.plural} are loading"  # why it may be out of date
        self.problem_since = time.monotonic()
        self.current = asyncio.Event()  # set while there is no problem
        self._announced: dict[Ref, int] | None = None  # versions that kopf has yet to deliver
        self._client, self._listener, self._query = client, listener, dict(query or {})
        self._metadata_only = metadata_only
        self._versions: dict[Ref, int] = {}
        self._deleted: OrderedDict[str, None] = OrderedDict()

    def observe(self, body: Object) -> None:
        """Takes in an object, unless a later state of it is known."""
        ref, version = ref_of(body), int(body["metadata"]["resourceVersion"])
        if self._is_news(ref, version):
            self._versions[ref] = version
            self._tell(ref, body)

    def forget(self, ref: Ref) -> None:
        """Takes in a deletion."""
        self._deleted[ref.uid] = None
        if len(self._deleted) > _REMEMBERED_DELETIONS:
            self._deleted.popitem(last=False)
        if self._versions.pop(ref, None):
            self._tell(ref, None)

    def version_of(self, ref: Ref) -> str:
        """The latest resource version seen; "0" for an object that has gone."""
        return str(self._versions.get(ref, 0))

    def _tell(self, ref: Ref, body: Object | None) -> None:
        try:
            self._listener(ref, body)
        except Exception:  # one odd object must not blind us to the rest
            _logger.exception("skipping %s %s/%s", self.kind.name, ref.namespace, ref.name)

    def _headers(self, kind: str, *, metadata_only: bool = False) -> dict[str, str]:
        return {"Accept": _METADATA_ONLY.format(kind)} if metadata_only or self._metadata_only else {}

    async def relist(self) -> str:
        """Lists, and counts as current from then on. Returns the version to watch from, if any."""
        try:
            listed_at = await self.list_once()
        except ApiError as error:
            if error.status != 404 or self._on_installed is None:
                raise
            listed_at = ""
            for ref in list(self._versions):
                self.forget(ref)
        if self._on_installed and self.is_installed != bool(listed_at):
            self.is_installed = bool(listed_at)
            self._on_installed()
        self.problem = None
        self.current.set()
        self.loaded.set()
        return listed_at

    async def list_once(self) -> str:
        """Reads everything, a page at a time, and drops what has gone. Returns the list's version."""
        seen, headers = set(), self._headers("PartialObjectMetadataList")
        async for page in pages(self._client, self.kind.path(), self._query, headers):
            for item in page.get("items") or ():
                seen.add(item["metadata"]["uid"])
                self.observe(item)
        listed_at: str = page["metadata"]["resourceVersion"]
        for ref, version in list(self._versions.items()):
            if ref.uid not in seen and version <= int(listed_at):
                self.forget(ref)
        return listed_at

    async def run_beside_kopf(self) -> None:
        """kopf delivers changes, but reports neither a deletion that it missed nor a watch that broke.

        So metadata is watched here as well, and everything is listed when kopf falls behind that.
        """
        self._announced = {}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.run())
            while True:
                due, self._announced = self._announced, {}
                await asyncio.sleep(_DELIVERY_SECONDS)
                if any(self._is_news(ref, version) for ref, version in due.items()):
                    try:
                        await self.relist()
                    except ApiError:
                        self._announced = due | self._announced

    def _is_news(self, ref: Ref, version: int) -> bool:
        return version > self._versions.get(ref, 0) and ref.uid not in self._deleted

    async def run(self) -> None:
        """Watches for ever, and lists again after any failure."""
        version, delay = "", _FIRST_BACKOFF_SECONDS
        while True:
            try:
                if version := version or await self.relist():
                    version = await self._watch(version)
                else:
                    await asyncio.sleep(_INSTALL_POLL_SECONDS)
                delay = _FIRST_BACKOFF_SECONDS
            except ApiError as error:
                if self.problem is None:
                    self.problem_since = time.monotonic()
                    self.current.clear()
                if delay == _FIRST_BACKOFF_SECONDS and error.status != 410:
                    _logger.warning("cannot watch %s, and will keep trying: %s", self.kind.plural, error)
                self.problem, version = f"cannot watch {self.kind.plural}: {error}", ""
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, _MAX_BACKOFF_SECONDS)

    async def _watch(self, version: str) -> str:
        query: Query = {
            **self._query,
            "watch": "1",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        async with self._client.open(
            "GET",
            self.kind.path(),
            query,
            headers=self._headers("PartialObjectMetadata", metadata_only=self._announced is not None),
            timeout_seconds=_WATCH_SECONDS + _WATCH_GRACE_SECONDS,
        ) as response:
            async for line in response.content:
                if not line.endswith(b"\n"):
                    break  # cut off in the middle of an event, which the next watch sends again
                event = read_json(line)
                body = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(body.get("code", 500), body.get("message", ""))
                version = body["metadata"]["resourceVersion"]
                if event["type"] == "DELETED":
                    self.forget(ref_of(body))
                elif event["type"] == "BOOKMARK":
                    continue
                elif self._announced is None:
                    self.observe(body)
                else:
                    self._announced[ref_of(body)] = int(version)
        return version
