"""vLLM aborts requests that arrive after SIGTERM, so kept-alive connections must be gone by then."""

import os
import time
from typing import Any


class Middleware:
    """Has each answer close its connection, once the preStop hook has begun."""

    def __init__(self, app: Any) -> None:
        self.app, self.started = app, time.time()

    def is_draining(self) -> bool:
        try:  # the file outlives a restart
            return os.stat("/tmp/plimsoll-draining").st_mtime >= self.started
        except OSError:
            return False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def closing(message: Any) -> None:
            if message["type"] == "http.response.start":
                headers = list(message.get("headers", ()))
                # The headers of a stream go out before it is known whether it ends in a drain.
                if self.is_draining() or b"content-length" not in dict(headers):
                    message = {**message, "headers": [*headers, (b"connection", b"close")]}
            await send(message)

        await self.app(scope, receive, closing)
