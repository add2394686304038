"""The sandbox's two ways of calling the Kubernetes client."""

import asyncio

import certifi
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from plimsoll.api.kinds import POD
from plimsoll.kube.client import Access, ApiError
from plimsoll.sandbox.blocking_api import BlockingApi
from plimsoll.sandbox.patient_api import PatientApi
from tests.controller.kubeconfig import use_server


async def test_no_ambient_kubeconfig_or_proxy_is_used_even_after_a_refusal(tmp_path, monkeypatch):
    heard = []

    async def refuse(request):
        heard.append((request.transport.get_extra_info("sockname")[1], request.headers["Authorization"]))
        return web.Response(status=401)

    async with RawTestServer(refuse) as own, RawTestServer(refuse) as ambient:
        use_server(ambient.port, tmp_path, monkeypatch)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{ambient.port}")
        monkeypatch.setenv("no_proxy", "")
        api = BlockingApi(Access(f"http://127.0.0.1:{own.port}", certifi.where(), "own"))
        for _ in range(2):
            assert not await asyncio.to_thread(api.answers, "/readyz")
        api.close()
        assert heard == [(own.port, "Bearer own")] * 2


class Scripted:
    """A client that gives or raises each answer in turn. Its watches break at once."""

    def __init__(self, *answers):
        self.answers = list(answers)

    async def request(self, *_, **__):
        if not self.answers:
            await asyncio.Event().wait()
        if isinstance(answer := self.answers.pop(0), ApiError):
            raise answer
        return answer

    def open(self, *_, **__):
        raise ApiError(410, "too old")


async def test_a_write_waits_out_an_outage_but_not_a_refusal(monkeypatch):
    monkeypatch.setattr("plimsoll.sandbox.patient_api._RETRY_SECONDS", 0)
    api = PatientApi(Scripted(ApiError(0, "away"), ApiError(503, "starting"), {}, ApiError(403, "no")))
    assert await api.send("POST", POD.path("default"), {}) is None
    assert (await api.send("POST", POD.path("default"), {})).status == 403


async def test_a_pod_made_again_during_an_outage_is_first_deleted():
    def listed(uid, version):
        metadata = {"namespace": "default", "name": "pod", "uid": uid, "resourceVersion": version}
        return {"items": [{"metadata": metadata}], "metadata": {"resourceVersion": version}}

    heard = asyncio.Queue()

    def note(what):
        return lambda pod: heard.put_nowait(f"{what} {pod['metadata']['uid']}")

    api = PatientApi(Scripted(listed("old", "1"), listed("new", "2")))
    following = asyncio.create_task(api.follow(POD, {}, note("changed"), note("deleted")))
    async with asyncio.timeout(10):
        assert [await heard.get() for _ in range(3)] == ["changed old", "deleted old", "changed new"]
    following.cancel()
    assert heard.empty()
