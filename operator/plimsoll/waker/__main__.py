"""`python3 -m plimsoll.waker`, as the operator renders it."""

import argparse
import asyncio
import logging
import resource
import signal
from pathlib import Path

from aiohttp import web

from plimsoll.waker.holding import Limits
from plimsoll.waker.protocol import LINGER_SECONDS
from plimsoll.waker.server import Waker


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="plimsoll.waker", description="Stands in for a sleeping model.")
    parser.add_argument("--address", help="to listen on; default: all")
    parser.add_argument("--port", type=int, required=True, help="its own, and the servers'")
    parser.add_argument("--briefing-file", type=Path, required=True)
    parser.add_argument("--key-file", type=Path)
    parser.add_argument("--possible-key-file", type=Path, action="append", default=[], help="may be absent")
    parser.add_argument("--timeout-seconds", type=float, required=True)
    parser.add_argument("--max-requests", type=int, required=True)
    parser.add_argument("--max-bytes", type=int, required=True)
    parser.add_argument("--linger-seconds", type=float, default=LINGER_SECONDS)
    return parser.parse_args()


async def _serve(given: argparse.Namespace) -> None:
    limits = Limits(given.timeout_seconds, given.max_requests, given.max_bytes)
    waker = Waker(limits, given.briefing_file, given.key_file, given.port, given.possible_key_file)
    stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    application = web.Application()
    application.router.add_route("*", "/{path:.*}", waker.respond)
    runner = web.AppRunner(
        application,
        access_log=None,
        handler_cancellation=True,  # a caller who leaves gives up its seat, or its place on the GPU
        auto_decompress=False,
        read_bufsize=2**14,
        shutdown_timeout=0.1,
    )
    await runner.setup()
    async with waker.session, asyncio.TaskGroup() as tasks:
        following = tasks.create_task(waker.follow_files())
        await web.TCPSite(runner, given.address, given.port, backlog=1024).start()
        await stopping.wait()
        await asyncio.sleep(given.linger_seconds)
        while waker.hall.in_hand:  # it still listens, as the operator must hear of those that wait
            await waker.hall.changed.wait(1)
        await runner.cleanup()
        following.cancel()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    _, _most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (_most_files, _most_files))
    asyncio.run(_serve(_arguments()))
