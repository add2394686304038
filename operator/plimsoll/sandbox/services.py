"""Stands in for cluster DNS and kube-proxy, on loopback addresses and the engine's port."""

import asyncio
import random
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode

from plimsoll.api.base import Object
from plimsoll.api.kinds import POD, SERVICE
from plimsoll.api.names import ENGINE_PORT
from plimsoll.sandbox.network import Addresses
from plimsoll.sandbox.patient_api import PatientApi


class Services:
    """Each new connection goes to a ready pod, and stays with it to its end."""

    def __init__(self, api: PatientApi, addresses: Addresses) -> None:
        self._api, self._addresses = api, addresses
        self._known: dict[tuple[str, str], str] = {}

    async def address(self, namespace: str, name: str) -> str:
        """What stands for the Service's cluster IP."""
        if (namespace, name) not in self._known:
            address = self._known[namespace, name] = self._addresses.take()
            await asyncio.start_server(partial(self._forward, namespace, name), address, ENGINE_PORT)
        return self._known[namespace, name]

    async def _endpoints(self, namespace: str, name: str) -> list[str]:
        service = await self._api.get(SERVICE.path(namespace, name))
        if not (selector := service.get("spec", {}).get("selector")):
            return []
        query = urlencode({"labelSelector": ",".join(f"{key}={value}" for key, value in selector.items())})
        pods = await self._api.get(f"{POD.path(namespace)}?{query}")
        return [pod["status"]["podIP"] for pod in pods["items"] if _serves(pod)]

    async def _forward(
        self, namespace: str, name: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with suppress(OSError):
            if endpoints := await self._endpoints(namespace, name):
                answer, request = await asyncio.open_connection(random.choice(endpoints), ENGINE_PORT)
                await asyncio.gather(_copy(reader, request), _copy(answer, writer))
        writer.close()


def _serves(pod: Object) -> bool:
    conditions = {(each["type"], each["status"]) for each in pod["status"].get("conditions", ())}
    return ("Ready", "True") in conditions and "deletionTimestamp" not in pod["metadata"]


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(65_536):
            writer.write(data)
            await writer.drain()
    writer.close()
