"""The real waker as a process, with a server of the test's own behind it."""

import asyncio
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from plimsoll.sandbox.processes import free_ports
from plimsoll.waker.protocol import CALLS_PATH, COMMAND, Briefing, Calls

WAKER, SERVER, NOBODY = "127.0.0.2", "127.0.0.3", "127.0.0.4"


@dataclass
class Running:
    folder: Path
    port: int
    session: aiohttp.ClientSession
    process: asyncio.subprocess.Process | None = None

    def write(self, name, text):
        (self.folder / "new").write_text(text)
        (self.folder / "new").replace(self.folder / name)

    def brief(self, **fields):
        self.write("briefing", Briefing(**fields).to_json())

    def request(self, method, path, key="sesame", headers=None, **options):
        headers = {**({"Authorization": f"Bearer {key}"} if key else {}), **(headers or {})}
        return self.session.request(method, f"http://{WAKER}:{self.port}{path}", headers=headers, **options)

    async def ask(self, method="POST", path="/v1/completions", **options):
        """The whole answer, with its body in `data`."""
        async with self.request(method, path, **options) as answer:
            answer.data = await answer.read()
            return answer

    async def calls(self, query=""):
        return Calls.from_json((await self.ask("GET", CALLS_PATH + query, key=None)).data)

    async def until(self, holds):
        async with asyncio.timeout(30):
            for _ in range(1500):
                with suppress(aiohttp.ClientConnectorError):
                    if holds(await self.calls()):
                        return
                await asyncio.sleep(0.02)


@asynccontextmanager
async def running(folder, seconds=30, requests=3, total_bytes=2**20, possible_keys=()):
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, auto_decompress=False) as session:
        waker = Running(folder, free_ports(1)[0], session)
        waker.brief(models=("chat", "alias"), max_context=4096, origins=("https://app.example",))
        waker.write("key", "sesame")
        waker.process = await asyncio.create_subprocess_exec(
            *(sys.executable, *COMMAND[1:], f"--address={WAKER}", f"--port={waker.port}"),
            *(f"--{name}-file={folder / name}" for name in ["briefing", *["key"] * (not possible_keys)]),
            *(f"--possible-key-file={folder / name}" for name in possible_keys),
            *(f"--timeout-seconds={seconds}", f"--max-requests={requests}", f"--max-bytes={total_bytes}"),
            "--linger-seconds=0.1",
        )
        try:
            await waker.until(lambda _: True)
            yield waker
        finally:
            with suppress(ProcessLookupError):
                waker.process.kill()
            await waker.process.wait()
