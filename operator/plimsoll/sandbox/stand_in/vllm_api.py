"""The stand-in's HTTP API, in vLLM's formats. A word is a token, and every answer says "simulated"."""

import hmac
import json
import time
import uuid
import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, PositiveInt, ValidationError

from plimsoll.api.base import Object
from plimsoll.sandbox.stand_in.adapters import SimulatedAdapters
from plimsoll.sandbox.stand_in.engine import SimulatedEngine
from plimsoll.sandbox.stand_in.vllm_metrics import render_vllm

_WORD = " simulated"
_USUAL_TOKENS = 16
_OPEN_PATHS = ("/health", "/ping", "/metrics")
_Route = tuple[str, Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]]


class _Body(BaseModel):
    model: str | None = None


class _Generation(_Body):
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    stream: bool = False
    stream_options: dict[str, bool] | None = None


class _Completion(_Generation):
    prompt: str | list[int]


class _Chat(_Generation):
    messages: list[Object]


class _Embedding(_Body):
    input: str | list[str]


class _Rerank(_Body):
    query: str
    documents: list[str]


_Parsed = TypeVar("_Parsed", bound=_Body)


def _rendered(prompt: str) -> Object:
    return {"token_ids": [zlib.crc32(word.encode()) % 2**16 for word in prompt.split()]}


class _RefusedError(Exception):
    def __init__(self, code: int, kind: str, param: str, message: str) -> None:
        self.response = web.json_response(
            {"error": {"message": message, "type": kind, "param": param, "code": code}}, status=code
        )


@dataclass(frozen=True, slots=True)
class SimulatedApi:
    """`guarded` is how the paths that need `key` begin."""

    engine: SimulatedEngine
    root: str
    names: Sequence[str]
    key: str
    guarded: str
    renders: bool = False  # with --enable-scale-out
    adapters: SimulatedAdapters | None = None

    @property
    def _adapter_names(self) -> list[str]:
        return sorted(self.adapters.names) if self.adapters else []

    async def respond(self, request: web.BaseRequest) -> web.StreamResponse:
        """Answer a request to port 8000."""
        if self.key and request.path.startswith(self.guarded) and request.path not in _OPEN_PATHS:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, f"Bearer {self.key}".encode()):
                return web.json_response({"error": "Unauthorized"}, status=401)
        method, handler = self._routes().get(request.path, ("", None))
        if handler is None:
            return web.json_response({"detail": "Not Found"}, status=404)
        if method != request.method:
            return web.json_response({"detail": "Method Not Allowed"}, status=405)
        try:
            return await handler(request)
        except _RefusedError as refusal:
            return refusal.response

    def _routes(self) -> dict[str, _Route]:
        by_task: dict[str, dict[str, _Route]] = {
            "generate": {
                "/v1/completions": ("POST", self._complete),
                "/v1/chat/completions": ("POST", self._chat),
                "/v1/completions/render": ("POST", self._render),
                "/v1/chat/completions/render": ("POST", self._render),
            },
            "embed": {"/v1/embeddings": ("POST", self._embed)},
            "score": {"/v1/rerank": ("POST", self._rerank)},
        }
        return {
            **dict.fromkeys(("/health", "/ping"), ("GET", self._health)),
            "/metrics": ("GET", self._metrics),
            "/version": ("GET", self._version),
            "/v1/models": ("GET", self._models),
            **by_task[self.engine.replica.model.task],
        }

    async def _health(self, _: web.BaseRequest) -> web.Response:
        return web.Response()

    async def _metrics(self, _: web.BaseRequest) -> web.Response:
        of_adapters = "".join(self.adapters.metric_lines()) if self.adapters else ""
        return web.Response(text=render_vllm(self.engine, self.names[0]) + of_adapters)

    async def _version(self, _: web.BaseRequest) -> web.Response:
        return web.json_response({"version": ".".join(map(str, self.engine.replica.engine.version))})

    async def _models(self, _: web.BaseRequest) -> web.Response:
        context = self.engine.replica.engine.max_context
        model = {"object": "model", "owned_by": "simulated", "root": self.root, "max_model_len": context}
        cards = [{"id": name, **model} for name in self.names]
        cards += [{"id": name, **model, "parent": self.names[0]} for name in self._adapter_names]
        return web.json_response({"object": "list", "data": cards})

    async def _read(self, request: web.BaseRequest, form: type[_Parsed]) -> _Parsed:
        try:
            body = form.model_validate_json(await request.read())
        except ValidationError as error:
            first = error.errors()[0]
            param = ".".join(("body", *map(str, first["loc"])))
            raise _RefusedError(400, "Bad Request", param, first["msg"]) from None
        if body.model not in (None, *self.names, *self._adapter_names):
            raise _RefusedError(404, "NotFoundError", "model", f"The model `{body.model}` does not exist.")
        return body

    def _tokens(self, input_tokens: int, output_tokens: int) -> AsyncGenerator[int, None]:
        context = self.engine.replica.engine.max_context
        if input_tokens + output_tokens > context:
            param = "max_tokens" if output_tokens > context else "input_tokens"
            message = f"This model's maximum context length is {context} tokens."
            raise _RefusedError(400, "BadRequestError", param, message)
        return self.engine.serve(max(1, input_tokens), output_tokens)

    def _head(self, prefix: str, kind: str) -> Object:
        identity = f"{prefix}-{uuid.uuid4().hex[:16]}"
        return {"id": identity, "object": kind, "created": int(time.time()), "model": self.names[0]}

    async def _complete(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await self._read(request, _Completion)
        prompt = body.prompt.split() if isinstance(body.prompt, str) else body.prompt
        return await self._generate(request, body, len(prompt), self._head("cmpl", "text_completion"))

    async def _chat(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await self._read(request, _Chat)
        words = sum(len(str(each.get("content", "")).split()) for each in body.messages)
        head = self._head("chatcmpl", "chat.completion.chunk" if body.stream else "chat.completion")
        return await self._generate(request, body, words, head)

    async def _render(self, request: web.BaseRequest) -> web.Response:
        """The tokens of a prompt, by which vllm-router routes it."""
        if not self.renders:
            raise _RefusedError(403, "PermissionDeniedError", "", "Scale-out endpoints are disabled.")
        if "chat" in request.path:
            messages = (await self._read(request, _Chat)).messages
            return web.json_response(_rendered(" ".join(str(each.get("content")) for each in messages)))
        return web.json_response([_rendered(str((await self._read(request, _Completion)).prompt))])

    async def _generate(
        self, request: web.BaseRequest, body: _Generation, input_tokens: int, head: Object
    ) -> web.StreamResponse:
        if body.model in self._adapter_names:
            head = head | {"model": body.model}
        count, is_chat = (
            body.max_completion_tokens or body.max_tokens or _USUAL_TOKENS,
            isinstance(body, _Chat),
        )
        usage = {
            "prompt_tokens": input_tokens,
            "total_tokens": input_tokens + count,
            "completion_tokens": count,
        }

        def answer(text: str, finish_reason: str | None, **role: str) -> Object:
            said = {"delta" if body.stream else "message": {**role, "content": text}}
            choice = {"index": 0, **(said if is_chat else {"text": text}), "finish_reason": finish_reason}
            return head | {"choices": [choice]}

        async with aclosing(self._tokens(input_tokens, count)) as tokens:
            if not body.stream:
                text = "".join([_WORD async for _ in tokens])
                return web.json_response(answer(text, "length", role="assistant") | {"usage": usage})
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
            response.force_close()  # as our middleware has it
            await response.prepare(request)

            async def send(event: Object) -> None:
                await response.write(f"data: {json.dumps(event)}\n\n".encode())

            async for number in tokens:
                if is_chat and number == 1:
                    await send(answer("", None, role="assistant"))
                await send(answer(_WORD, "length" if number == count else None))
        if (body.stream_options or {}).get("include_usage"):
            await send(head | {"choices": [], "usage": usage})
        await response.write_eof(b"data: [DONE]\n\n")
        return response

    async def _pool(self, texts: Sequence[str]) -> Object:
        """Reads each text, and returns the usage."""
        counts = [len(text.split()) for text in texts]
        for count in counts:
            async for _ in self._tokens(count, 0):
                pass
        return {"prompt_tokens": sum(counts), "total_tokens": sum(counts)}

    async def _embed(self, request: web.BaseRequest) -> web.Response:
        body = await self._read(request, _Embedding)
        texts = [body.input] if isinstance(body.input, str) else body.input
        vector = [0.0] * self.engine.replica.model.hidden_size
        data = [{"index": index, "object": "embedding", "embedding": vector} for index in range(len(texts))]
        return web.json_response(
            self._head("embd", "list") | {"data": data, "usage": await self._pool(texts)}
        )

    async def _rerank(self, request: web.BaseRequest) -> web.Response:
        body = await self._read(request, _Rerank)
        usage = await self._pool([f"{body.query} {each}" for each in body.documents])
        results = [
            {"index": index, "document": {"text": text}, "relevance_score": 0.0}
            for index, text in enumerate(body.documents)
        ]
        return web.json_response({"model": self.names[0], "usage": usage, "results": results})
