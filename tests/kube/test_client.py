"""Logging in with kubeconfigs as people leave them."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from plimsoll.errors import PlimsollError
from plimsoll.kube.client import ApiError, Client
from tests.controller.kubeconfig import use_server

WITHOUT_USERS = {
    "clusters": [{"name": "here", "cluster": {"server": "https://127.0.0.1:1"}}],
    "contexts": [{"name": "staging", "context": {"cluster": "here", "user": "me", "namespace": "models"}}],
}


def log_in(text, folder, monkeypatch):
    (folder / "kubeconfig").write_text(text)
    monkeypatch.setenv("KUBECONFIG", str(folder / "kubeconfig"))
    client = Client("staging")
    asyncio.run(client.log_in())
    return client


@pytest.mark.parametrize(
    "text", ["", "words", "- a list", "clusters: [1, 2]", "token: s3cret: [", json.dumps(WITHOUT_USERS)]
)
def test_a_kubeconfig_that_cannot_be_used_is_named_and_not_quoted(text, tmp_path, monkeypatch):
    with pytest.raises(PlimsollError, match="empty, malformed or lacks its user") as raised:
        log_in(text, tmp_path, monkeypatch)
    assert str(tmp_path) in str(raised.value)
    assert "s3cret" not in str(raised.value)


def test_a_named_context_needs_no_current_one(tmp_path, monkeypatch):
    kubeconfig = WITHOUT_USERS | {"users": [{"name": "me", "user": {"token": "none"}}]}
    assert log_in(json.dumps(kubeconfig), tmp_path, monkeypatch).namespace() == "models"


def test_an_expired_token_is_a_refusal_to_retry_while_the_kubeconfig_is_rewritten(tmp_path, monkeypatch):
    async def refuse(_):
        return web.Response(status=401)

    async def ask():
        app = web.Application()
        app.router.add_get("/api", refuse)
        async with Server(app, host="127.0.0.1") as server:
            use_server(server.port, tmp_path, monkeypatch)
            async with Client() as client:
                (tmp_path / "kubeconfig").write_text("")
                await client.request("GET", "/api")

    with pytest.raises(ApiError) as raised:
        asyncio.run(ask())
    assert raised.value.status == 401
