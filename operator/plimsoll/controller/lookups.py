"""Slow lookups, made in the background so that they hold up no other resource."""

import asyncio
import base64
import os
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from plimsoll.api.deployment import TokenReference
from plimsoll.api.kinds import CONFIG_MAP, POD, SECRET
from plimsoll.api.names import ENGINE_CONTAINER
from plimsoll.api.resource import Key, Resource
from plimsoll.errors import HubUnreachableError, ModelGatedError, PlimsollError
from plimsoll.kube.client import ApiError, Client
from plimsoll.models.sources import ModelQuery, ResolvedModel, resolve, resolve_locally
from plimsoll.rollout.diagnosis import Diagnosis, has_crashed, read_log
from plimsoll.workload.observed import EnginePod

_T = TypeVar("_T")
RETRY_SECONDS = 30
_KEEP_SECONDS = 600
# The cause comes well before the end of vLLM's log, under the tracebacks of every worker.
_LOG_TAIL_LINES, _LOG_TAIL_BYTES = 2000, 2**20


class PendingError(Exception):
    """The answer is being fetched, and the resource is queued again when it comes."""


@dataclass
class _Entry(Generic[_T]):
    answer: _T | Exception | None = None
    fresh_until: float = 0.0
    task: asyncio.Task[None] | None = None
    waiting: set[Key] = field(default_factory=set)


class _Memo(Generic[_T]):
    def __init__(self, wake: Callable[[Key], None], *, refusals_last: bool = True) -> None:
        self._wake, self._refusals_last = wake, refusals_last
        self._entries: dict[Hashable, _Entry[_T]] = {}

    def get(
        self, question: Hashable, fetch: Callable[[], Awaitable[_T]], asker: Key, *, fresh: bool = False
    ) -> _T:
        entry = self._entries.setdefault(question, _Entry())
        if entry.fresh_until <= time.monotonic():
            entry.waiting.add(asker)
            entry.task = entry.task or asyncio.create_task(self._fetch(entry, fetch))
        # An old answer or failure stands while it is tried again, so that status does not flicker.
        if isinstance(entry.answer, Exception):
            raise entry.answer.with_traceback(None)
        if entry.answer is None or (fresh and entry.task):
            raise PendingError
        return entry.answer

    async def _fetch(self, entry: _Entry[_T], fetch: Callable[[], Awaitable[_T]]) -> None:
        try:
            entry.answer, keep_seconds = await fetch(), _KEEP_SECONDS
        except Exception as error:  # raised in the reconcile that asks next
            is_lasting = isinstance(error, PlimsollError) and not isinstance(error, HubUnreachableError)
            is_lasting &= self._refusals_last
            entry.answer, keep_seconds = error, _KEEP_SECONDS if is_lasting else RETRY_SECONDS - 1
        now = time.monotonic()
        entry.fresh_until, entry.task = now + keep_seconds, None
        self._entries = {
            question: each
            for question, each in self._entries.items()
            if each.task or each.fresh_until + _KEEP_SECONDS > now
        }
        while entry.waiting:
            self._wake(entry.waiting.pop())


class Lookups:
    """Models on the Hub, ConfigMaps, and crashed pods' logs."""

    def __init__(self, client: Client, wake: Callable[[Key], None]) -> None:
        self._client = client
        self._models: _Memo[ResolvedModel] = _Memo(wake)
        # Secrets are not watched, so a token that is put right is found only by asking again.
        self._private_models: _Memo[ResolvedModel] = _Memo(wake, refusals_last=False)
        self._logs: _Memo[Diagnosis] = _Memo(wake)
        self._config_maps: dict[Key, tuple[str, dict[str, str]]] = {}  # by the resource that uses it
        self.reading_logs: set[Key] = set()  # resources with a crash whose cause is not known yet
        self._hub_threads = ThreadPoolExecutor(16, "hub")

    def close(self) -> None:
        """Drops the fetches that have not begun."""
        self._hub_threads.shutdown(wait=False, cancel_futures=True)

    def forget(self, key: Key) -> None:
        """The resource is gone."""
        self._config_maps.pop(key, None)
        self.reading_logs.discard(key)

    def model(
        self, asker: Key, query: ModelQuery, *, fresh: bool = False, token_from: TokenReference | None = None
    ) -> ResolvedModel:
        """Raises PendingError while the Hub is first asked or, with `fresh`, asked again."""
        if local := resolve_locally(query):
            return local
        fetch = partial(self._ask_hub, query, asker[0], token_from)
        if token_from:  # what one namespace's token may read is an answer for no other
            return self._private_models.get((query, asker[0], token_from), fetch, asker, fresh=fresh)
        return self._models.get(query, fetch, asker, fresh=fresh)

    async def _ask_hub(
        self, query: ModelQuery, namespace: str, token_from: TokenReference | None
    ) -> ResolvedModel:
        token = await self._token(namespace, token_from) if token_from else os.environ.get("HF_TOKEN")
        return await asyncio.get_running_loop().run_in_executor(self._hub_threads, resolve, query, token)

    async def _token(self, namespace: str, reference: TokenReference) -> str:
        """Never empty: the Hub's library would then use the operator's own."""
        named = f"model.tokenFrom names the Secret {reference.name}"
        try:
            secret = await self._client.get(SECRET.path(namespace, reference.name))
        except ApiError as error:
            fix = "give the operator the right to get Secrets" if error.status == 403 else "it is tried again"
            raise ModelGatedError(f"{named}, which could not be read ({error}): {fix}") from None
        if secret is None:
            raise ModelGatedError(f"{named}, which is not there: create it")
        encoded = (secret.get("data") or {}).get(reference.key) or ""
        if not (token := base64.b64decode(encoded).decode(errors="replace").strip()):
            raise ModelGatedError(f"{named}, which has nothing under the key {reference.key}: add the token")
        return token

    async def config_map(self, resource: Resource, versions: Mapping[Key, str]) -> dict[str, str] | None:
        """The data of `model.configFrom`, read once for each version of it."""
        reference = resource.spec.model.config_from if resource.is_valid else None
        if reference is None or (version := versions.get((resource.namespace, reference.name))) is None:
            return None
        if self._config_maps.get(resource.key, ("",))[0] != version:
            body = await self._client.get(CONFIG_MAP.path(resource.namespace, reference.name))
            if body is None:
                return None
            self._config_maps[resource.key] = (version, body.get("data") or {})
        return self._config_maps[resource.key][1]

    def last_config_map(self, key: Key) -> dict[str, str] | None:
        """What `config_map` last read for the resource."""
        return self._config_maps[key][1] if key in self._config_maps else None

    def crash_causes(self, asker: Key, pods: Iterable[EnginePod]) -> dict[str, Diagnosis]:
        """What the logs read so far say, by pod uid. The others are fetched meanwhile."""
        causes = {}
        self.reading_logs.discard(asker)
        for pod in filter(has_crashed, pods):
            try:
                causes[pod.uid] = self._logs.get(
                    (pod.uid, pod.restarts), partial(self._read_log, asker[0], pod), asker
                )
            except PendingError:
                self.reading_logs.add(asker)
            except ApiError:
                continue  # its termination message has to do
        return causes

    async def _read_log(self, namespace: str, pod: EnginePod) -> Diagnosis:
        query = {
            "container": ENGINE_CONTAINER,
            "previous": str(not pod.has_exited).lower(),
            "tailLines": str(_LOG_TAIL_LINES),
            "limitBytes": str(_LOG_TAIL_BYTES),
        }
        async with self._client.open(
            "GET", POD.path(namespace, pod.name, "log"), query, timeout_seconds=10
        ) as response:
            return read_log(await response.text(errors="replace"))
