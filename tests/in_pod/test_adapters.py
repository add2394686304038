"""The code that pods carry for adapters, against files of the test's own and a mock of vLLM's client."""

import asyncio
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from plimsoll import in_pod
from plimsoll.in_pod import plimsoll_adapters as loader
from tests.in_pod.lora_files import write_adapter

WIDTH = 64


class Client:
    def __init__(self):
        self.output_processor, self.removed = SimpleNamespace(request_states={}), []

    async def collective_rpc(self, method, args):
        return ["", "ValueError: no" if args[0] == "refused" else ""]

    async def remove_lora(self, number):
        self.removed.append(number)


@pytest.fixture
def pod(tmp_path, monkeypatch):
    def request(name, number, folder):
        return SimpleNamespace(lora_int_id=number, lora_path=folder)

    def start():
        models, client = SimpleNamespace(lora_requests={}), Client()
        settings = {"copies": str(tmp_path / "copies"), "maxRank": 8, "maxBytes": 2**16, "hiddenSize": WIDTH}
        state = SimpleNamespace(engine_client=client, openai_serving_models=models)
        return loader.VLLM(state, settings), models.lora_requests, client

    monkeypatch.setattr(loader, "_lora_request", request)
    return start


async def until(holds):
    for _ in range(3000):
        if holds():
            return
        await asyncio.sleep(0.01)
    raise AssertionError("it never came to hold")


def entry(folder, name=None):
    return {
        "name": name or folder.name,
        "version": folder.name,
        "mount": str(folder.parent),
        "path": folder.name,
    }


def test_pure_code_has_the_names_that_the_pods_do():
    theirs = (loader.SETTINGS_VARIABLE, loader.METRIC, loader.PATIENCE_SECONDS)
    assert theirs == (in_pod.ADAPTERS_VARIABLE, in_pod.ADAPTER_METRIC, in_pod.ADAPTER_WAIT_SECONDS)


def test_each_fault_has_its_cause_and_harms_no_other(pod, tmp_path):
    folders = {
        "": write_adapter(tmp_path / "good", WIDTH),
        "NotFound": tmp_path / "absent",
        "VolumeNotMounted": tmp_path / "elsewhere" / "unmounted",
        "RankTooHigh": write_adapter(tmp_path / "high", WIDTH, rank=16),
        "OtherModel": write_adapter(tmp_path / "narrow", WIDTH // 2),
        "Invalid": write_adapter(tmp_path / "garbled", WIDTH),
        "Refused": write_adapter(tmp_path / "refused", WIDTH),
    }
    (folders["Invalid"] / "adapter_config.json").write_text("a secret")
    huge = write_adapter(tmp_path / "huge", WIDTH, layers=100)

    async def run():
        engine, served, _ = pod()
        adapters = loader.Adapters(engine)
        assert not adapters.may_serve()
        adapters.want([entry(each) for each in (*folders.values(), huge)])
        await until(adapters.may_serve)
        return adapters.states, served

    states, served = asyncio.run(run())
    assert [states[each.name]["reason"] for each in folders.values()] == list(folders)
    assert "MiB that the pod's rank allows" in states["huge"]["detail"]
    assert "secret" not in json.dumps(states)
    assert list(served) == ["good"]
    assert list((tmp_path / "copies").iterdir()) == [Path(served["good"].lora_path)]


def test_a_slow_one_delays_a_start_only_so_long_and_a_failed_one_is_tried_again(monkeypatch):
    monkeypatch.setattr(loader, "_FIRST_RETRY_SECONDS", 0.01)
    tries, unloaded = [], []

    async def load(wanted):
        tries.append(wanted["name"])
        if wanted["name"] == "slow":
            await asyncio.Event().wait()
        if tries.count("flaky") < 2:
            raise loader.LoadError("Unreadable", "")

    async def run():
        adapters = loader.Adapters(SimpleNamespace(load=load, unload=unloaded.append), patience_seconds=0.2)
        adapters.want([{"name": name, "version": name} for name in ("slow", "flaky")])
        assert not adapters.may_serve()
        await until(lambda: adapters.may_serve() and adapters.states["flaky"]["state"] == "Loaded")
        adapters.want(None)
        assert (adapters.states["slow"]["state"], unloaded) == ("Loading", [])
        adapters.want([{"name": "later", "version": "1"}])
        assert (adapters.may_serve(), unloaded) == (True, ["slow", "flaky"])

    asyncio.run(run())


def test_a_copy_outlives_its_source_a_failed_update_and_its_last_request(pod, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "_LINGER_SECONDS", 0)
    source = write_adapter(tmp_path / "sql", WIDTH)

    async def run():
        await pod()[0].load(entry(source))
        source.rename(tmp_path / "gone")
        engine, served, client = pod()  # the container has restarted
        await engine.load(entry(source))
        request = served["sql"]
        with pytest.raises(loader.LoadError):
            await engine.load(entry(tmp_path / "v2", "sql"))
        assert served == {"sql": request}
        client.output_processor.request_states["1"] = SimpleNamespace(lora_request=request)
        engine.unload("sql")
        await engine.clear_away()
        assert (served, client.removed, len(list(tmp_path.glob("copies/*")))) == ({}, [], 1)
        client.output_processor.request_states.clear()
        await engine.clear_away()
        assert (client.removed, list(tmp_path.glob("copies/*"))) == ([request.lora_int_id], [])

    asyncio.run(run())
