"""Objects too deep for Python's parser, as our client and kopf read them."""

import asyncio
import json

import kopf
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from kopf._cogs.clients import api, auth
from kopf._cogs.structs.credentials import Vault

from plimsoll.kube.client import Client
from plimsoll.kube.kopf_session import kopf_session
from plimsoll.kube.nesting import read_json
from tests.controller.kubeconfig import use_server

NEIGHBOUR = {"text": '"[{\\ é', "list": [[1], {}]}
DEEP = '{"]": [' * 50_000 + "]}" * 50_000
ITEMS = [json.dumps(NEIGHBOUR, ensure_ascii=False), DEEP, json.dumps(NEIGHBOUR)]
LIST = f"[{', '.join(ITEMS)}]"


def test_only_what_is_too_deep_to_read_is_cut():
    first, cut, last = read_json(LIST.encode())
    assert first == last == NEIGHBOUR
    assert json.dumps(cut) == '{"]": [' * 31 + '{"]": null}' + "]}" * 31
    with pytest.raises(json.JSONDecodeError):
        read_json(b"[" * 100_000)


async def test_kopf_lists_and_watches_past_it_with_json_left_as_it_is(tmp_path, monkeypatch):
    async def answer(request):
        assert request.headers["Authorization"] == "Bearer none"
        return web.json_response(text=LIST if request.path == "/list" else "\n".join([*ITEMS, ""]))

    async def read_as_kopf(session):
        auth.vault_var.set(Vault({"ours": session}))
        options = {"settings": kopf.OperatorSettings(), "logger": None}
        return await api.get("/list", **options), [each async for each in api.stream("/watch", **options)]

    async with RawTestServer(answer) as server:
        use_server(server.port, tmp_path, monkeypatch)
        async with Client() as client:
            session = await kopf_session(client)
            async with session.aiohttp_session:
                listed, watched = await asyncio.create_task(read_as_kopf(session))
            assert listed == await client.request("GET", "/list")
    assert listed[::2] == watched[::2] == [NEIGHBOUR, NEIGHBOUR]
    with pytest.raises(RecursionError):
        json.loads(DEEP)
