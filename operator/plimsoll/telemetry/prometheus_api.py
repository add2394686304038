"""Queries to a Prometheus, within limits, and with a token that no message ever holds."""

import asyncio
import json
import math
import re
import ssl
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp

from plimsoll.errors import PlimsollError
from plimsoll.headroom.report import Missing
from plimsoll.telemetry.exposition import Sample

_TOKEN = re.compile(rb"[\x21-\x7e]{1,65536}")
_URL_FIX = "check --prometheus-url, which is the part before /api/v1/query"

_Answer = TypeVar("_Answer")


@dataclass(frozen=True, slots=True)
class PrometheusSettings:
    """The --prometheus flags, and what one query may cost."""

    url: str
    token_file: Path | None = None
    ca_file: Path | None = None
    query_seconds: float = 20.0
    body_bytes: int = 64 * 2**20  # once decompressed

    def check(self) -> None:
        """Raises PlimsollError for what can be seen to be wrong without asking."""
        try:
            parts = urlsplit(self.url)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        # The URL is not quoted, as it may hold a password.
        if not is_sound or parts.query or parts.fragment:
            raise PlimsollError("--prometheus-url must look like http://prometheus.monitoring:9090[/prefix]")
        if "@" in parts.netloc:
            raise PlimsollError("--prometheus-url must hold no credentials: use --prometheus-token-file")
        if self.ca_file and parts.scheme != "https":
            raise PlimsollError("--prometheus-ca-file needs a --prometheus-url that starts with https://")
        _headers(self.token_file)
        _trust(self.ca_file)


class QueryError(PlimsollError):
    """A query that gave nothing. It never quotes the answer, which could echo the token."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.missing = Missing(reason, message)


class PrometheusAPI:
    """Follows no redirect and uses no proxy, so the token goes to the given host alone."""

    def __init__(self, settings: PrometheusSettings) -> None:
        self._settings = settings
        self._url = settings.url.rstrip("/")

    async def query(self, expression: str) -> tuple[float, list[Sample]]:
        """The time on Prometheus's clock, and the series. One without a name has the name ""."""
        return await self._ask("query", {"query": expression}, _vector)

    async def query_range(self, expression: str, start: float, end: float, step: float) -> dict[float, float]:
        """The finite values of an expression that gives one series, by Unix time."""
        form = {"query": expression, "start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step:g}"}
        return await self._ask("query_range", form, _points)

    async def _ask(
        self, endpoint: str, form: dict[str, str], parse: Callable[[bytearray], _Answer]
    ) -> _Answer:
        seconds = self._settings.query_seconds
        try:
            async with asyncio.timeout(seconds):
                body = await self._post(endpoint, form | {"timeout": f"{seconds:g}"})
        except TimeoutError:
            raise self._unreachable(f"gave no full answer within {seconds:g} s: check its load") from None
        except aiohttp.ClientConnectorCertificateError:
            raise self._unreachable(
                "has a certificate that is not trusted, has expired or is for another name: "
                "give its CA with --prometheus-ca-file"
            ) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            raise self._unreachable(
                "cannot be reached: check that it runs, the scheme and port of --prometheus-url, and any "
                "NetworkPolicy"
            ) from None
        try:
            return await asyncio.to_thread(parse, body)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise self._failed(f"did not answer as its query API does: {_URL_FIX}") from None

    async def _post(self, endpoint: str, form: dict[str, str]) -> bytearray:
        # The files are read and the connection made anew each time, so what rotates is in use at once.
        headers, trust = _headers(self._settings.token_file), _trust(self._settings.ca_file)
        async with (
            aiohttp.ClientSession(
                headers=headers, timeout=aiohttp.ClientTimeout(), trust_env=False
            ) as session,
            session.post(
                f"{self._url}/api/v1/{endpoint}", data=form, ssl=trust, allow_redirects=False
            ) as response,
        ):
            self._check_status(response.status)
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > self._settings.body_bytes:
                    raise self._failed(
                        f"answered with over {self._settings.body_bytes:,} bytes: drop --prometheus-url, so "
                        "that the pods are scraped directly"
                    )
            return body

    def _check_status(self, status: int) -> None:
        if status in (401, 403):
            fix = "check that the token in" if self._settings.token_file else "give a token in"
            raise QueryError(
                "PrometheusRefused",
                f"Prometheus at {self._url} answered HTTP {status}: {fix} --prometheus-token-file "
                f"{'' if self._settings.token_file else 'that '}may run queries",
            )
        if status != 200:
            is_strained = status in (422, 429) or status >= 500
            raise self._failed(
                f"answered HTTP {status}: {'check its log and query limits' if is_strained else _URL_FIX}"
            )

    def _unreachable(self, words: str) -> QueryError:
        return QueryError("PrometheusUnreachable", f"Prometheus at {self._url} {words}")

    def _failed(self, words: str) -> QueryError:
        return QueryError("PrometheusQueryFailed", f"Prometheus at {self._url} {words}")


def _headers(token_file: Path | None) -> dict[str, str]:
    headers = {"User-Agent": "plimsoll", "Accept-Encoding": "gzip"}
    if token_file is None:
        return headers
    try:
        token = token_file.read_bytes().strip()
    except OSError as error:
        raise QueryError(
            "PrometheusRefused", f"cannot read --prometheus-token-file {token_file}: {error.strerror}"
        ) from None
    if not _TOKEN.fullmatch(token):
        raise QueryError(
            "PrometheusRefused", f"--prometheus-token-file {token_file} must hold one token and nothing else"
        )
    return headers | {"Authorization": f"Bearer {token.decode()}"}


def _trust(ca_file: Path | None) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else True
    except OSError:
        raise QueryError(
            "PrometheusUnreachable",
            f"--prometheus-ca-file {ca_file} must be a readable file of PEM certificates",
        ) from None


def _vector(body: bytearray) -> tuple[float, list[Sample]]:
    now = 0.0

    # Shrinks each series as it is read, and lets the event loop's thread have its turns.
    def series(found: dict[str, Any]) -> object:
        nonlocal now
        if not isinstance(labels := found.get("metric"), dict):
            return found
        now, value = found["value"]
        name = sys.intern(labels.pop("__name__", ""))
        return name, {label: sys.intern(text) for label, text in labels.items()}, float(value)

    answer = json.loads(body, object_hook=series)
    samples = answer["data"]["result"]
    if answer["status"] != "success" or not all(isinstance(each, tuple) for each in samples):
        raise ValueError
    return float(now), samples


def _points(body: bytearray) -> dict[float, float]:
    answer = json.loads(body)
    if answer["status"] != "success":
        raise ValueError
    points = ((float(at), float(value)) for each in answer["data"]["result"] for at, value in each["values"])
    return {at: value for at, value in points if math.isfinite(value)}
