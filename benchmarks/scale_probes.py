"""What the scale benchmark measures with: a bare client, and the operator's process."""

import asyncio
import json
import os
import re
import sys
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import aiohttp
import urllib3

from plimsoll.api.base import Object
from plimsoll.sandbox.control_plane import ControlPlane
from plimsoll.sandbox.processes import Workspace, free_ports, is_ambient_setting

_T = TypeVar("_T")
CONNECTIONS = 16  # as many as the operator has workers
WRITE = re.compile(
    r'^apiserver_request_total\{.*resource="(\w+)",scope="\w*",subresource="(\w*)",'
    r'verb="(?:POST|PUT|PATCH|APPLY|DELETE\w*)".*\} (\S+)$',
    re.MULTILINE,
)


async def for_each(items: Iterable[_T], work: Callable[[_T], Awaitable[object]]) -> None:
    remaining = iter(items)

    async def worker() -> None:
        for item in remaining:
            await work(item)

    await asyncio.gather(*(worker() for _ in range(CONNECTIONS)))


class Api:
    """The bare client."""

    def __init__(self, plane: ControlPlane, session: aiohttp.ClientSession) -> None:
        self.blocking, self._session = plane.api, session
        self._server, headers = plane.server, {"Authorization": f"Bearer {plane.token}"}
        self._text = urllib3.PoolManager(ca_certs=str(plane.certificate), headers=headers, timeout=60)

    async def send(self, method: str, path: str, body: object, content_type: str = "json") -> Object:
        headers = {"Content-Type": f"application/{content_type}"}
        async with self._session.request(method, path, data=json.dumps(body), headers=headers) as response:
            answer: Object = await response.json()
            if response.status >= 400:
                raise SystemExit(f"{method} {path}: {answer['message']}")
            return answer

    def path(self, item: Object) -> str:
        return self.blocking.path(item["kind"], item["metadata"]["name"], item["metadata"].get("namespace"))

    async def create(self, item: Object) -> Object:
        return await self.send("POST", self.path(item).rpartition("/")[0], item)

    async def set_status(self, item: Object, status: Object) -> None:
        await self.send("PATCH", f"{self.path(item)}/status", {"status": status}, "merge-patch+json")

    def list(self, kind: str, labels: str = "") -> list[Object]:
        return [item | {"kind": kind} for item in self.blocking.list(kind, None, labels)]

    def writes(self) -> Counter[str]:
        """All that the API server has served so far, refused ones too, by its own count."""
        counts: Counter[str] = Counter()
        metrics = self._text.request("GET", f"{self._server}/metrics").data.decode()
        for plural, subresource, count in WRITE.findall(metrics):
            counts[f"{plural}/{subresource}".rstrip("/")] += int(float(count))
        del counts["leases"]
        return counts

    @asynccontextmanager
    async def watch(self, kind: str) -> AsyncIterator[AsyncIterator[Object]]:
        """The metadata of each change from now on."""
        path = self.blocking.path(kind)

        async def changes(version: str) -> AsyncGenerator[Object, None]:
            headers = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
            for _ in range(100):  # the server closes a watch that falls behind
                url = f"{path}?watch=1&resourceVersion={version}"
                async with self._session.get(url, headers=headers) as response:
                    async for line in response.content:
                        metadata = json.loads(line)["object"]["metadata"]
                        version = metadata["resourceVersion"]
                        yield metadata

        stream = changes(self.blocking.request("GET", f"{path}?limit=1")["metadata"]["resourceVersion"])
        try:
            yield stream
        finally:
            await stream.aclose()


class Operator:
    """`plimsoll run` from a checkout, with what the kernel says of it."""

    def __init__(
        self, workspace: Workspace, plane: ControlPlane, name: str, checkout: Path, *flags: str
    ) -> None:
        (port,) = free_ports(1)
        self._url = f"http://127.0.0.1:{port}"
        environment = {name: value for name, value in os.environ.items() if not is_ambient_setting(name)}
        environment |= {
            "KUBECONFIG": str(plane.kubeconfig),
            "PYTHONPATH": str(checkout / "operator"),
            "HF_HUB_OFFLINE": "1",
            "TMPDIR": str(workspace.folder),
            "no_proxy": "127.0.0.1",
            # The image holds compiled bytecode, which the first start here writes.
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(workspace.folder / f"{name}-bytecode"),
        }
        command = [
            sys.executable,
            "-m",
            "plimsoll",
            "run",
            "--bind-address=127.0.0.1",
            f"--metrics-port={port}",
            *flags,
        ]
        self.process = workspace.process(name, command, environment)

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024

    async def _get(self, path: str) -> str | None:
        self.process.check()
        try:
            async with aiohttp.request("GET", self._url + path) as response:
                return await response.text() if response.ok else None
        except aiohttp.ClientError:
            return None

    async def start(self) -> None:
        """Until it holds the Lease and has loaded its caches: a standby passes /readyz without either."""
        starts = self.process.log().count(": ready, with ")
        self.process.start()
        async with asyncio.timeout(300):
            while self.process.log().count(": ready, with ") == starts:
                self.process.check()
                await asyncio.sleep(0.1)

    async def until_quiet(self, reconciles: int = 0) -> int:
        """Until its queue is empty, after at least so many reconciles. Returns how many it has made."""
        async with asyncio.timeout(600):
            while True:
                before = self.cpu_seconds()
                await asyncio.sleep(1)
                if self.cpu_seconds() - before > 0.1:
                    continue  # asking for its metrics would add to what is measured
                text = await self._get("/metrics") or ""
                depth, done = (
                    float(re.findall(rf"^plimsoll\w*_{name} (\S+)", text, re.MULTILINE)[0])
                    for name in ("queue_depth", "reconciles_total")
                )
                if depth == 0 and done >= reconciles:
                    return int(done)
