"""Answers for a model that sleeps, holds its requests while it wakes, and then passes them on."""

import asyncio
import hmac
import itertools
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from plimsoll.waker.holding import Hall, Limits, RefusedError, Seat, Signal
from plimsoll.waker.protocol import CALLS_PATH, POLL_SECONDS, READY_PATH, Briefing

_PROBE_PATHS = ("/health", "/health_generate", "/ping")
_HOP_BY_HOP = frozenset(
    (
        "connection",
        "expect",
        "keep-alive",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    )
)
_RETRY_AFTER_SECONDS = 30
_REREAD_SECONDS, _RECONNECT_SECONDS, _CONNECT_SECONDS = 0.1, 0.25, 2
_MOST_POLLS = 8
SPARE_CONNECTIONS = 256  # to the servers, beyond those of the requests that were held

_logger = logging.getLogger(__name__)


class Waker:
    """Without `key_file`, the key is the last of `possible_key_files` that exists, as with `envFrom`."""

    def __init__(
        self,
        limits: Limits,
        briefing_file: Path,
        key_file: Path | None,
        server_port: int,
        possible_key_files: Sequence[Path] = (),
    ) -> None:
        self._key_files = [key_file] if key_file else possible_key_files
        self.hall = Hall(limits)
        self._briefing_file, self._key_file, self._server_port = briefing_file, key_file, server_port
        self._briefing: Briefing | None = None
        self._key = b""
        self._briefed, self._turns, self._polls = Signal(), itertools.count(), 0
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=limits.requests + SPARE_CONNECTIONS, force_close=True),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            read_bufsize=2**14,
        )

    async def follow_files(self) -> None:
        """The kubelet rewrites them. A replica would start with the Secret's present key, so we need it."""
        while True:
            with suppress(OSError):
                present = [each for each in self._key_files if self._key_file or each.exists()]
                self._key = present[-1].read_bytes() if present else b""
            with suppress(OSError, ValueError):
                if (briefing := Briefing.from_json(self._briefing_file.read_bytes())) != self._briefing:
                    self._briefing = briefing
                    self._briefed.fire()
            await asyncio.sleep(_REREAD_SECONDS)

    async def respond(self, request: web.Request) -> web.StreamResponse:
        """Every answer closes its connection, so that no client stays with us once the model is awake."""
        try:
            response = await self._answer(request)
        except RefusedError as refusal:
            _logger.warning("refused a request: %s", refusal)
            response = _error(503, refusal.code, f"The model is not awake yet, and {refusal}. Try again.")
        response.force_close()
        return response

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        if request.path in _PROBE_PATHS:
            return web.Response()
        if request.path == "/metrics":
            return web.Response(text="# The model's own metrics are absent while it sleeps.\n")
        if request.path == READY_PATH:
            return web.Response(status=200 if self._briefing and (self._key or not self._key_file) else 503)
        if request.path == CALLS_PATH:
            return await self._calls(request)
        if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
            return self._preflight(request)
        if not self._has_key(request):
            return web.json_response({"error": "Unauthorized"}, status=401)
        if "websocket" in request.headers.get("Upgrade", "").lower():
            with self.hall.call():
                raise RefusedError("cannot_wait", "a WebSocket cannot be held while it wakes")
        if request.method == "POST":
            with self.hall.call():
                return await self._pass_on(request)
        if self._briefing and self._briefing.servers:
            return await self._pass_on(request)
        if self._briefing and (request.method, request.path) == ("GET", "/v1/models"):
            known = {"object": "model", "created": 0, "owned_by": "vllm"}
            known["max_model_len"] = self._briefing.max_context
            models = [{"id": name, **known} for name in self._briefing.models]
            return web.json_response({"object": "list", "data": models})
        return _error(503, "asleep", "The model is not awake, and only a POST wakes it.")

    def _has_key(self, request: web.Request) -> bool:
        if not (self._key_file or self._key):
            return True
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        is_right = hmac.compare_digest(key.encode(errors="surrogateescape"), self._key)
        return bool(self._key) and scheme.lower() == "bearer" and is_right

    def _preflight(self, request: web.Request) -> web.Response:
        """Unanswered, a browser would never send the request that wakes the model."""
        origin, origins = request.headers.get("Origin", ""), self._briefing.origins if self._briefing else ()
        if origin not in origins and "*" not in origins:
            return web.Response(status=400, text="Disallowed CORS origin")
        asked = {
            kind: request.headers.get(f"Access-Control-Request-{kind}", "") for kind in ("Method", "Headers")
        }
        allowed = {"Origin": origin, "Methods": asked["Method"], "Headers": asked["Headers"]}
        return web.Response(headers={f"Access-Control-Allow-{kind}": text for kind, text in allowed.items()})

    async def _calls(self, request: web.Request) -> web.Response:
        if request.query.get("after") == str(self.hall.calls().changes) and self._polls < _MOST_POLLS:
            self._polls += 1
            try:
                await self.hall.changed.wait(POLL_SECONDS)
            finally:
                self._polls -= 1
        return web.Response(text=self.hall.calls().to_json(), content_type="application/json")

    async def _pass_on(self, request: web.Request) -> web.StreamResponse:
        """Nothing is sent to the caller before a server has answered, so a stream too can still get 503."""
        seat, seconds = Seat(self.hall), self.hall.limits.seconds
        try:
            try:
                async with asyncio.timeout(seconds) as patience:
                    await _read(request, seat)
                    answer = await self._ask(request, seat, patience)
            except TimeoutError:
                raise RefusedError(
                    "wake_timed_out", f"the request has waited {seconds:g} s (scaling.wake.timeout)"
                ) from None
            except aiohttp.ClientError as error:
                return _error(502, "server_failed", f"The model's server failed: {type(error).__name__}.")
            async with answer:
                return await _relay(request, answer)
        finally:
            seat.leave()

    async def _ask(
        self, request: web.Request, seat: Seat, patience: asyncio.Timeout
    ) -> aiohttp.ClientResponse:
        """Only a request that reached no server is tried again, so none runs twice."""

        async def body() -> AsyncIterator[bytes]:
            patience.reschedule(None)  # it is connected, and the answer takes what it takes
            async for piece in seat.pieces():
                yield piece

        headers = [pair for pair in _end_to_end(request.headers) if pair[0].lower() != "content-length"]
        headers.append(("Content-Length", str(len(seat.body))))
        while True:
            briefing = self._briefing or Briefing()
            if not briefing.servers:
                if briefing.problem:
                    raise RefusedError("cannot_wake", f"cannot wake: {briefing.problem}")
                await self._briefed.wait(POLL_SECONDS)
                continue
            host = briefing.servers[next(self._turns) % len(briefing.servers)]
            url = f"http://{f'[{host}]' if ':' in host else host}:{self._server_port}{request.rel_url}"
            with suppress(aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
                return await self.session.request(
                    request.method, url, headers=headers, data=body(), allow_redirects=False
                )
            await asyncio.sleep(_RECONNECT_SECONDS)


async def _read(request: web.Request, seat: Seat) -> None:
    head_bytes = len(request.raw_path) + sum(len(name) + len(value) for name, value in request.raw_headers)
    head_bytes *= 2  # it is kept both as it came and decoded
    seat.take(head_bytes + (request.content_length or 0))
    async for piece in request.content.iter_any():
        seat.take(head_bytes + len(seat.body) + len(piece))
        seat.body += piece


async def _relay(request: web.Request, answer: aiohttp.ClientResponse) -> web.StreamResponse:
    response = web.StreamResponse(status=answer.status, headers=_end_to_end(answer.headers))
    response.force_close()
    try:
        await response.prepare(request)
        async for piece in answer.content.iter_any():
            await response.write(piece)
    except (aiohttp.ClientError, ConnectionError):
        if request.transport:
            request.transport.close()  # with no last chunk, so that it does not pass for a whole answer
    return response


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP]


def _error(status: int, code: str, message: str) -> web.Response:
    """In OpenAI's form, which its clients show."""
    error = {"message": message, "type": "ServiceUnavailableError", "param": None, "code": code}
    return web.json_response(
        {"error": error}, status=status, headers={"Retry-After": str(_RETRY_AFTER_SECONDS)}
    )
