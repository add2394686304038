"""Loopback addresses for simulated nodes and pods, and the HTTP servers on them."""

import asyncio
import errno
import ipaddress
import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Self

from aiohttp import web

from plimsoll.api.names import ENGINE_PORT
from plimsoll.sandbox.errors import SandboxError

DCGM_PORT = 9400

_CLAIM_PORT = 10249
_SECOND_OCTETS = range(64, 255)


def claim_subnet() -> tuple[str, socket.socket]:
    """A /16 of 127.0.0.0/8 that no other sandbox has, and the socket that holds it until closed."""
    for octet in _SECOND_OCTETS:
        claim = socket.socket()
        try:
            claim.bind((f"127.{octet}.0.1", _CLAIM_PORT + octet))
        except OSError as error:
            claim.close()
            if error.errno == errno.EADDRINUSE:
                continue
            raise SandboxError(
                f"cannot bind 127.{octet}.0.1 ({error.strerror}): the sandbox needs all of 127.0.0.0/8, "
                "so run it on Linux, in WSL or in a Linux container"
            ) from error
        for port, user in ((ENGINE_PORT, "vLLM"), (DCGM_PORT, "dcgm-exporter")):
            try:
                socket.create_server((f"127.{octet}.0.1", port)).close()
            except OSError as error:
                claim.close()
                raise SandboxError(
                    f"a program listens on port {port} of every address, which the simulated {user} needs: "
                    "stop it, or bind it to 127.0.0.1"
                ) from error
        return f"127.{octet}.0.0/16", claim
    raise SandboxError("too many sandboxes are running: stop one")


class Addresses:
    """Hands out a subnet's addresses in turn, so that one given back is not reused soon."""

    def __init__(self, subnet: str) -> None:
        self._subnet = ipaddress.IPv4Network(subnet)
        if not self._subnet.is_loopback:
            raise SandboxError(f"{subnet} is not within 127.0.0.0/8")
        self._taken: set[str] = set()
        self._offset = 1

    def take(self) -> str:
        """An address that nothing holds."""
        for _ in range(self._subnet.num_addresses):
            self._offset = (self._offset + 1) % self._subnet.num_addresses
            address = str(self._subnet[self._offset])
            if address not in self._taken and self._offset % 256 not in (0, 255):
                self._taken.add(address)
                return address
        raise SandboxError(f"every address of {self._subnet} is taken")

    def give_back(self, address: str) -> None:
        """Free an address."""
        self._taken.discard(address)


class Listener:
    """An HTTP server for the length of an `async with`. Leaving it also cuts kept-alive connections."""

    def __init__(
        self,
        respond: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        address: str,
        port: int,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        server = web.Server(respond, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        self._address = address
        self._tls = tls
        self.port = port

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        await web.TCPSite(self._runner, self._address, self.port, ssl_context=self._tls).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(self._runner.cleanup())
