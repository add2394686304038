"""vLLM demands the API key on some paths only, and on none if it is empty."""

import hmac
import os
from typing import Any

OPEN_PATHS = ("/health", "/health_generate", "/ping", "/metrics")
KEY = os.environ.get("VLLM_API_KEY", "").encode()
if not KEY or KEY.strip() != KEY:
    raise ValueError("The API key is empty, or has white space around it")


class Middleware:
    """Demands the key on every path but those of probes and scrapes."""

    def __init__(self, app: Any) -> None:
        self.app = app

    def admits(self, scope: Any) -> bool:
        if scope["type"] == "lifespan" or scope["path"] in OPEN_PATHS:
            return True
        headers = dict(scope["headers"])
        if scope.get("method") == "OPTIONS" and b"access-control-request-method" in headers:
            return True  # a browser's preflight, which carries no key
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(key, KEY)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if self.admits(scope):
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            headers = [(b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": 401, "headers": headers})
            await send({"type": "http.response.body", "body": b'{"error":"Unauthorized"}'})
