"""Background lookups never make status flicker."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from plimsoll.controller import lookups
from plimsoll.controller.lookups import Lookups, PendingError
from plimsoll.models.sources import ModelQuery
from plimsoll.workload.observed import EnginePod

KEY = ("default", "chat")


def test_a_model_that_is_asked_for_again_keeps_its_answer_meanwhile(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 1.0)
    monkeypatch.setattr(lookups, "time", clock)
    monkeypatch.setattr(lookups, "resolve", lambda *_: "its shape")

    async def scenario():
        woken = asyncio.Queue()
        found, query = Lookups(None, woken.put_nowait), ModelQuery("someone/not-in-the-catalogue")
        with pytest.raises(PendingError):
            found.model(KEY, query)
        assert await asyncio.wait_for(woken.get(), 5) == KEY
        clock.monotonic = lambda: 700.0
        assert found.model(KEY, query) == "its shape"
        with pytest.raises(PendingError):
            found.model(KEY, query, fresh=True)
        await asyncio.wait_for(woken.get(), 5)
        found.close()

    asyncio.run(scenario())


def test_a_crash_is_marked_as_unread_until_its_log_has_come():
    @asynccontextmanager
    async def open_log(*_, **__):
        yield SimpleNamespace(text=lambda errors: asyncio.sleep(0, "CUDA out of memory"))

    async def scenario():
        woken = asyncio.Queue()
        found = Lookups(SimpleNamespace(open=open_log), woken.put_nowait)
        pods = [EnginePod("pod", "uid", "shape", "hash", exit_reason="Error")]
        assert (found.crash_causes(KEY, pods), found.reading_logs) == ({}, {KEY})
        await asyncio.wait_for(woken.get(), 5)
        assert found.crash_causes(KEY, pods)["uid"].reason == "CUDAOutOfMemory"
        assert not found.reading_logs

    asyncio.run(scenario())
