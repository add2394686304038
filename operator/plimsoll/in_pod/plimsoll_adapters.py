"""Keeps vLLM's LoRA adapters as a mounted list wants them, from inside its process."""

import asyncio
import contextlib
import glob
import importlib
import itertools
import json
import logging
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from typing import Any, Protocol

SETTINGS_VARIABLE = "PLIMSOLL_ADAPTERS"
METRIC = "plimsoll_pod_adapter"
PATIENCE_SECONDS = 120  # for which a replica that starts waits for its adapters
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5, 600
_FETCH_SECONDS = 900
_AT_ONCE, _TURN_SECONDS = 4, 10  # fetches; slow ones hold up the others no longer than this
_LINGER_SECONDS = 600  # from a request's admission until the engine knows of it, at the most
_FIRST_ID = 1_000_000  # above those that vLLM gives out

_logger = logging.getLogger("vllm.plimsoll")

Wanted = dict[str, str]  # name, version, and where it is


class LoadError(Exception):
    """Its arguments are a reason in one word, and the detail."""


class Engine(Protocol):
    """What serves the adapters."""

    async def load(self, wanted: Wanted) -> None:
        """Serves it, in place of any of its name. Raises LoadError."""

    def unload(self, name: str) -> None:
        """Takes no more requests for it."""


class Adapters:
    """Each is loaded by a task of its own, so that none waits for another."""

    def __init__(self, engine: Engine, patience_seconds: float = PATIENCE_SECONDS) -> None:
        self._engine, self._waits_until = engine, time.monotonic() + patience_seconds
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._is_listed = False
        self.states: dict[str, dict[str, str]] = {}  # by name, the labels of METRIC

    def want(self, listed: list[Wanted] | None) -> None:
        """None is a list that cannot be read, which changes nothing."""
        self._is_listed = True
        if listed is None:
            return
        wanted = {each["name"]: each for each in listed}
        for name, state in list(self.states.items()):
            if name not in wanted or wanted[name]["version"] != state["version"]:
                self._tasks.pop(name).cancel()
                del self.states[name]
            if name not in wanted:
                self._engine.unload(name)
        for name, each in wanted.items():
            if name not in self.states:
                self._note(each, "Loading")
                self._tasks[name] = asyncio.create_task(self._load(each))

    def may_serve(self) -> bool:
        """Once each has been tried, or the wait is over. A later adapter never takes that back."""
        if self._is_listed and all(each["state"] != "Loading" for each in self.states.values()):
            self._waits_until = 0
        return time.monotonic() >= self._waits_until

    def _note(self, wanted: Wanted, state: str, reason: str = "", detail: str = "") -> None:
        labels = {"adapter": wanted["name"], "version": wanted["version"], "state": state}
        self.states[wanted["name"]] = labels | {"reason": reason, "detail": " ".join(detail.split())[:300]}

    async def _load(self, wanted: Wanted) -> None:
        for tries in itertools.count():
            try:
                await self._engine.load(wanted)
            except LoadError as error:
                self._note(wanted, "Failed", *error.args)
                _logger.warning("The adapter %s is not loaded: %s: %s", wanted["name"], *error.args)
            except Exception as error:
                self._note(wanted, "Failed", "LoadFailed", type(error).__name__)
                _logger.exception("The adapter %s is not loaded", wanted["name"])
            else:
                self._note(wanted, "Loaded")
                return
            await asyncio.sleep(min(_LAST_RETRY_SECONDS, _FIRST_RETRY_SECONDS * 2 ** min(tries, 10)))


def _lora_request(name: str, number: int, folder: str) -> Any:
    request = importlib.import_module("vllm.lora.request").LoRARequest
    return request(lora_name=name, lora_int_id=number, lora_path=folder)


class Worker:
    """Mixed into vLLM's workers. When one raises, the other ranks' replies are left for the next call."""

    def plimsoll_add_adapter(self: Any, name: str, number: int, folder: str) -> str:
        try:
            self.add_lora(_lora_request(name, number, folder))
        except Exception as error:
            with contextlib.suppress(Exception):
                self.remove_lora(number)
            return f"{type(error).__name__}: {error}"
        return ""


class VLLM:
    """An Engine. vLLM may read an adapter again in any step, and dies if it cannot, so it gets a copy."""

    def __init__(self, state: Any, settings: dict[str, Any]) -> None:
        self._client, self._served = state.engine_client, state.openai_serving_models.lora_requests
        self._settings, self._root = settings, settings["copies"]
        self._numbers, self._turns = itertools.count(_FIRST_ID), asyncio.Semaphore(_AT_ONCE)
        self._retired: list[tuple[float, Any]] = []
        self._earlier = sorted(glob.glob(f"{self._root}/*"), key=os.path.getmtime)  # from before a restart
        self._started = time.monotonic()

    async def load(self, wanted: Wanted) -> None:
        name, number, stem = wanted["name"], next(self._numbers), f"{self._root}/{wanted['version']}-"
        copies = [each for each in self._earlier if each.startswith(stem) and not each.endswith(".part")]
        self._earlier = [each for each in self._earlier if each not in copies]
        folder = copies[-1] if copies else stem + uuid.uuid4().hex  # the prefix cache goes by the path
        try:
            if not copies:
                await self._fetch(wanted, folder)
            faults = await self._client.collective_rpc("plimsoll_add_adapter", args=(name, number, folder))
            if any(faults):
                raise LoadError("Refused", next(filter(None, faults)))
        except BaseException:
            for each in (folder, f"{folder}.part"):
                shutil.rmtree(each, ignore_errors=True)
            raise
        self.unload(name)
        self._served[name] = _lora_request(name, number, folder)

    def unload(self, name: str) -> None:
        if request := self._served.pop(name, None):
            self._retired.append((time.monotonic(), request))

    async def clear_away(self) -> None:
        """Frees the adapters that have gone, once no request can need them."""
        due = time.monotonic() - _LINGER_SECONDS
        while self._earlier and self._started <= due:
            shutil.rmtree(self._earlier.pop(), ignore_errors=True)
        for since, request in [each for each in self._retired if each[0] <= due]:
            running = self._client.output_processor.request_states.values()
            if all(each.lora_request != request for each in running):
                self._retired.remove((since, request))
                await self._client.remove_lora(request.lora_int_id)
                shutil.rmtree(request.lora_path, ignore_errors=True)

    async def _fetch(self, wanted: Wanted, folder: str) -> None:
        """In a process of its own, which can hang or die without vLLM."""
        program = os.path.join(os.path.dirname(__file__), "plimsoll_fetch.py")
        job = json.dumps(self._settings | wanted | {"to": folder})
        async with contextlib.AsyncExitStack() as stack:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(stack.enter_async_context(self._turns), _TURN_SECONDS)
            child = await asyncio.create_subprocess_exec(
                sys.executable, program, job, stdout=asyncio.subprocess.PIPE
            )
            try:
                said, _ = await asyncio.wait_for(child.communicate(), _FETCH_SECONDS)
            except asyncio.TimeoutError:  # noqa: UP041 (an image may have Python 3.10)
                raise LoadError("Unreadable", f"it did not arrive in {_FETCH_SECONDS} s") from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    child.kill()
        if child.returncode == 3:
            raise LoadError(*json.loads(said.splitlines()[-1]))
        if child.returncode:
            raise LoadError("Unreadable", f"the download ended with status {child.returncode}")


class Middleware:
    """Starts the loading, and fails the health check until it is over."""

    def __init__(self, app: Any) -> None:
        self.app = app
        self.adapters: Adapters | None = None

    def start(self, state: Any) -> Adapters:
        settings = json.loads(os.environ[SETTINGS_VARIABLE])
        engine = VLLM(state, settings)
        adapters = self.adapters = Adapters(engine)
        self.following = asyncio.create_task(self.follow(settings["list"], adapters, engine))
        importlib.import_module("prometheus_client").REGISTRY.register(self)
        return adapters

    async def follow(self, path: str, adapters: Adapters, engine: VLLM) -> None:
        while True:
            try:
                adapters.want(_read(path))
                await engine.clear_away()
            except Exception:
                _logger.exception("Cannot follow the list of adapters")
            await asyncio.sleep(1)

    def collect(self) -> Iterator[Any]:
        names = ("adapter", "version", "state", "reason", "detail")
        gauge = importlib.import_module("prometheus_client.core").GaugeMetricFamily
        family = gauge(METRIC, "1 for the state of each LoRA adapter in this pod.", labels=names)
        for labels in list(self.adapters.states.values()) if self.adapters else ():
            family.add_metric([labels[name] for name in names], 1)
        yield family

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        adapters, path = self.adapters or self.start(scope["app"].state), scope.get("path", "")
        if path in ("/health", "/ping") and not adapters.may_serve():
            status = 503
        elif "collective_rpc" in path:  # of vLLM's development mode; it reaches every method of a worker
            status = 403
        else:
            await self.app(scope, receive, send)
            return
        await send({"type": "http.response.start", "status": status, "headers": []})
        await send({"type": "http.response.body", "body": b""})


def _read(path: str) -> list[Wanted] | None:
    try:
        with open(path, encoding="utf-8") as file:
            return list(json.load(file))
    except (OSError, ValueError):
        return None
