"""One GET on a connection of its own, parsed by llhttp.

aiohttp's client takes 2.3 times the CPU for each (benchmarks/plumbing.py), and a round has thousands.
"""

import asyncio
import ipaddress
import socket
from http import HTTPStatus

import httptools

from plimsoll.telemetry.exposition import ScrapeError

_REQUEST = (
    "GET /metrics HTTP/1.1\r\nHost: {}:{}\r\nAccept: text/plain;version=0.0.4\r\n"
    "Accept-Encoding: identity\r\nUser-Agent: plimsoll\r\nConnection: close\r\n\r\n"
)
_LONGEST_HEAD_BYTES = 64 * 2**10
_READ_BYTES = 64 * 2**10
_BROKEN = "the answer was cut short or is not HTTP"


async def fetch_metrics(address: str, port: int, most_bytes: int) -> bytes:
    """The page's body. It goes only to that IP address: no DNS, redirects, proxies or cookies."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        raise ScrapeError(f"{address!r} is not an IP address") from None
    if not 0 < port < 2**16:
        raise ScrapeError(f"{port} is not a port")
    family, host = (socket.AF_INET6, f"[{address}]") if ip.version == 6 else (socket.AF_INET, address)
    loop, problem = asyncio.get_running_loop(), f"cannot connect to port {port}"
    answer = _Answer(most_bytes)
    try:
        with socket.socket(family) as connection:
            connection.setblocking(False)
            await loop.sock_connect(connection, (address, port))
            problem = _BROKEN
            await loop.sock_sendall(connection, _REQUEST.format(host, port).encode())
            while not answer.is_whole:  # and no further, as a proxy may be slow to close
                await asyncio.sleep(0)  # a read does not yield while there is data
                answer.feed(await loop.sock_recv(connection, _READ_BYTES))
            return bytes(answer.body)
    except OSError:
        raise ScrapeError(problem) from None
    finally:
        answer.body.clear()  # it and its parser hold each other until the next collection


class _Answer:
    """The methods named `on_` are the parser's callbacks."""

    def __init__(self, most_bytes: int) -> None:
        self.body, self.is_whole = bytearray(), False
        self._parser = httptools.HttpResponseParser(self)
        self._most_bytes = most_bytes
        self._status = self._bytes_without_body = 0
        self._ends_with_connection = True

    def feed(self, data: bytes) -> None:
        """Empty data is the end of the connection."""
        before, is_broken = len(self.body), False
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            is_broken = not self.is_whole
        if self._status not in (0, HTTPStatus.OK):
            raise ScrapeError(f"it answered HTTP {self._status}")
        if len(self.body) > self._most_bytes:
            raise ScrapeError(f"its answer is over {self._most_bytes:,} bytes")
        self.is_whole |= not data and bool(self._status) and self._ends_with_connection
        # The parser keeps a header until it ends.
        self._bytes_without_body = 0 if len(self.body) > before else self._bytes_without_body + len(data)
        if is_broken or self._bytes_without_body > _LONGEST_HEAD_BYTES or not (data or self.is_whole):
            raise ScrapeError(_BROKEN)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._ends_with_connection &= name.lower() not in (b"content-length", b"transfer-encoding")

    def on_headers_complete(self) -> None:
        self._status = self._status or self._parser.get_status_code()

    def on_body(self, data: bytes) -> None:
        if not self.is_whole:
            self.body += data

    def on_message_complete(self) -> None:
        self.is_whole = True
