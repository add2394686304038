"""One GET on a connection of its own. A general client would spend half of a round of scrapes on it."""

import asyncio
import ipaddress
import re
import socket

from plimsoll.telemetry.exposition import ScrapeError

_REQUEST = (
    "GET /metrics HTTP/1.1\r\nHost: {}:{}\r\nAccept: text/plain;version=0.0.4\r\n"
    "Accept-Encoding: identity\r\nUser-Agent: plimsoll\r\nConnection: close\r\n\r\n"
)
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})[ \r]")
_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*(\d{1,18})[ \t]*\r\n", re.IGNORECASE)
_CHUNKED = re.compile(rb"\r\ntransfer-encoding:[ \t]*chunked[ \t]*\r\n", re.IGNORECASE)
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})[ \t]*[;\r]")
_LONGEST_HEAD_BYTES = 16 * 2**10
_READ_BYTES = 64 * 2**10
_BROKEN = "the answer was cut short or is not HTTP"


async def fetch_metrics(address: str, port: int, most_bytes: int) -> bytearray:
    """The page's body. It goes only to that IP address: no DNS, redirects, proxies or cookies."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        raise ScrapeError(f"{address!r} is not an IP address") from None
    if not 0 < port < 2**16:
        raise ScrapeError(f"{port} is not a port")
    family, host = (socket.AF_INET6, f"[{address}]") if ip.version == 6 else (socket.AF_INET, address)
    loop, problem = asyncio.get_running_loop(), f"cannot connect to port {port}"
    try:
        with socket.socket(family) as connection:
            connection.setblocking(False)
            await loop.sock_connect(connection, (address, port))
            problem = _BROKEN
            await loop.sock_sendall(connection, _REQUEST.format(host, port).encode())
            return await _Answer(connection, most_bytes).body()
    except OSError:
        raise ScrapeError(problem) from None


class _Answer:
    """Read no further than its end, as a proxy may be slow to close."""

    def __init__(self, connection: socket.socket, most_bytes: int) -> None:
        self._connection, self._most_bytes = connection, most_bytes
        self._unread = bytearray()

    async def body(self) -> bytearray:
        head = await self._through(b"\r\n\r\n")
        if not (status := _STATUS.match(head)):
            raise ScrapeError(_BROKEN)
        if status[1] != b"200":
            raise ScrapeError(f"it answered HTTP {int(status[1])}")
        if _CHUNKED.search(head):
            return await self._chunks()
        if length := _LENGTH.search(head):
            return await self._exactly(self._allowed(int(length[1])))
        while await self._read_more():
            self._allowed(len(self._unread))
        return await self._exactly(self._allowed(len(self._unread)))

    async def _chunks(self) -> bytearray:
        body = bytearray()
        while line := _CHUNK_SIZE.match(await self._through(b"\r\n")):
            if not (size := int(line[1], 16)):
                return body
            self._allowed(len(body) + size)
            body += await self._exactly(size)
            if await self._exactly(2) != b"\r\n":
                break
        raise ScrapeError(_BROKEN)

    def _allowed(self, size: int) -> int:
        if size > self._most_bytes:
            raise ScrapeError(f"its answer is over {self._most_bytes:,} bytes")
        return size

    async def _through(self, end: bytes) -> bytearray:
        while (at := self._unread.find(end, 0, _LONGEST_HEAD_BYTES)) < 0:
            if len(self._unread) >= _LONGEST_HEAD_BYTES or not await self._read_more():
                raise ScrapeError(_BROKEN)
        return await self._exactly(at + len(end))

    async def _exactly(self, size: int) -> bytearray:
        while len(self._unread) < size:
            if not await self._read_more():
                raise ScrapeError(_BROKEN)
        taken = self._unread[:size]
        del self._unread[:size]
        return taken

    async def _read_more(self) -> bool:
        await asyncio.sleep(0)  # a read does not yield while there is data, and a target may never run dry
        data = await asyncio.get_running_loop().sock_recv(self._connection, _READ_BYTES)
        self._unread += data
        return bool(data)
