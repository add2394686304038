"""The waker's own process, over real connections."""

import asyncio
import gzip
import json

import aiohttp
import pytest
from aiohttp import web

from plimsoll.sandbox.network import Listener
from tests.waker.running import NOBODY, SERVER, running


@pytest.fixture
async def waker(tmp_path):
    async with running(tmp_path) as found:
        yield found


async def echo(request):
    seen = {"path": request.raw_path, "body": (await request.read()).decode(), **request.headers}
    return web.json_response(seen, status=201, headers={"X-Request-Id": "7"})


def refusal(answer):
    assert (answer.status, answer.headers["Retry-After"]) == (503, "30")
    return json.loads(answer.data)["error"]


async def test_only_a_post_with_the_key_is_a_call(waker):
    for path in ("/health", "/ping", "/metrics"):
        assert (await waker.ask("GET", path, key=None)).status == 200
    for key in (None, "wrong", "sésame"):
        assert (
            (await waker.ask(key=key)).status == (await waker.ask("GET", "/v1/models", key=key)).status == 401
        )
    models = json.loads((await waker.ask("GET", "/v1/models")).data)["data"]
    assert [(each["id"], each["max_model_len"]) for each in models] == [("chat", 4096), ("alias", 4096)]
    assert refusal(await waker.ask("GET", "/version"))["code"] == "asleep"
    for origin, status in (("https://app.example", 200), ("https://other.example", 400)):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        assert (await waker.ask("OPTIONS", key=None, headers=headers)).status == status
    assert (await waker.calls()).quiet_seconds is None

    poll = asyncio.create_task(waker.calls("?after=0"))
    await asyncio.sleep(0.2)
    assert not poll.done()
    held = asyncio.create_task(waker.ask())
    assert (await poll).quiet_seconds == 0
    held.cancel()  # a caller who leaves frees its seat
    await waker.until(lambda calls: calls.held == 0 and calls.quiet_seconds)


async def test_a_new_key_counts_at_once_and_an_empty_one_lets_nobody_in(waker):
    for key, statuses in (("other", [401, 200, 401]), ("", [401, 401, 401])):
        waker.write("key", key)
        await asyncio.sleep(0.4)
        asked = ({"Authorization": f"Bearer {each}"} for each in ("sesame", "other", ""))
        assert [(await waker.ask("GET", "/v1/models", headers=each)).status for each in asked] == statuses


async def test_of_the_keys_that_env_from_could_bring_the_last_that_exists_counts(tmp_path):
    async with running(tmp_path, possible_keys=("first", "second", "absent")) as waker:
        for name, statuses in (
            ("unread", [200, 200, 200]),
            ("first", [401, 200, 401]),
            ("second", [401, 401, 200]),
        ):
            waker.write(name, name)
            await asyncio.sleep(0.4)
            asked = [await waker.ask("GET", "/v1/models", key=each) for each in (None, "first", "second")]
            assert [each.status for each in asked] == statuses
        assert ((await waker.ask(key=None)).status, (await waker.calls()).quiet_seconds) == (401, None)


async def test_held_requests_reach_a_server_that_listens_unchanged_even_after_sigterm(waker):
    async def chunks():
        yield b"in "
        yield b"parts"

    bodies = {"whole": b"whole", "in parts": chunks(), "": b""}
    held = [asyncio.create_task(waker.ask(path="/v1/x?a=b%20c", data=each)) for each in bodies.values()]
    await waker.until(lambda calls: calls.held == 3)
    waker.process.terminate()
    await asyncio.sleep(0.3)
    async with Listener(echo, SERVER, waker.port):
        waker.brief(servers=(NOBODY, SERVER))
        answers = await asyncio.gather(*held)
    for body, answer in zip(bodies, answers, strict=True):
        seen = json.loads(answer.data)
        assert (seen["path"], seen["body"], seen["Authorization"]) == ("/v1/x?a=b%20c", body, "Bearer sesame")
        assert (answer.status, answer.headers["X-Request-Id"]) == (201, "7")
        assert answer.headers["Connection"] == "close"
    assert await waker.process.wait() == 0


async def test_each_limit_gives_503_and_the_others_keep_their_seats(tmp_path):
    async def endless():
        for _ in range(64):
            yield bytes(2**16)

    async with running(tmp_path, seconds=1.5, requests=2, total_bytes=2**20) as waker:
        held = [asyncio.create_task(waker.ask(data=bytes(600_000)))]
        await waker.until(lambda calls: calls.held == 1)
        for body in (bytes(600_000), endless()):
            assert refusal(await waker.ask(data=body))["code"] == "too_large_to_wait"
        held.append(asyncio.create_task(waker.ask(data=bytes(400_000))))
        await waker.until(lambda calls: calls.held == 2)
        assert "scaling.wake.maxRequests" in refusal(await waker.ask())["message"]
        assert [refusal(await each)["code"] for each in held] == ["wake_timed_out"] * 2
        calls = await waker.calls()
        assert (calls.held, calls.refused) == (0, 5)

        held = asyncio.create_task(waker.ask(data=bytes(1_000_000)))
        await waker.until(lambda calls: calls.held == 1)
        waker.brief(problem="there is no room")
        assert "cannot wake: there is no room" in refusal(await held)["message"]


async def test_a_stream_flows_as_it_comes_outlasts_the_timeout_and_shows_a_break(tmp_path):
    go_on, asked, packed = asyncio.Event(), [], gzip.compress(b"last")

    async def stream(request):
        asked.append(request.path)
        if request.path == "/dies":
            request.transport.close()
        await asyncio.sleep(0.5)
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"first\n")
        await go_on.wait()
        if request.path == "/breaks":
            request.transport.close()
        await response.write(packed)
        return response

    async with running(tmp_path, seconds=0.3, requests=1) as waker, Listener(stream, SERVER, waker.port):
        waker.brief(servers=(SERVER,))
        await asyncio.sleep(0.3)
        async with waker.request("POST", "/whole") as whole, waker.request("POST", "/breaks") as broken:
            assert await whole.content.readline() == await broken.content.readline() == b"first\n"
            go_on.set()
            assert await whole.read() == packed
            with pytest.raises(aiohttp.ClientPayloadError):
                await broken.read()
        assert (await waker.ask(path="/dies")).status == 502
    assert asked == ["/whole", "/breaks", "/dies"]  # none ran twice
