"""A task that dies is never passed over in silence."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from plimsoll.controller.loops import Controller, Settings
from plimsoll.rollout.policy import Policy
from plimsoll.telemetry.exporter import FleetMetrics, OperatorMetrics
from plimsoll.vllm.image import DEFAULT_IMAGE


class EmptyCluster:
    async def request(self, *_, **__):
        return {"items": [], "metadata": {"resourceVersion": "1"}}

    @asynccontextmanager
    async def open(self, *_, **__):
        yield await asyncio.Event().wait()


def new_controller():
    fleet, settings = FleetMetrics(), Settings(Policy(DEFAULT_IMAGE, 1, 1), "127.0.0.1", 0, "gpus", 15)
    return Controller(EmptyCluster(), settings, fleet, OperatorMetrics(fleet.registry))


def test_a_worker_that_ends_quietly_fails_the_liveness_probe():
    async def verdicts():
        controller = new_controller()
        running = asyncio.create_task(controller.run())
        await asyncio.sleep(0.05)
        before = controller.not_ready(), controller.not_alive()
        worker = next(task for task in asyncio.all_tasks() if task.get_name() == "work")
        worker.cancel()
        await asyncio.wait([worker])
        after = controller.not_alive()
        running.cancel()
        return before, after

    assert asyncio.run(verdicts()) == ((None, None), "the task work has ended")


def test_a_task_that_fails_ends_them_all(monkeypatch):
    monkeypatch.setattr("plimsoll.controller.loops.export_plans", lambda *_: 1 / 0)

    async def run():
        await asyncio.wait_for(new_controller().run(), 10)

    with pytest.raises(ExceptionGroup) as raised:
        asyncio.run(run())
    assert raised.group_contains(ZeroDivisionError)
