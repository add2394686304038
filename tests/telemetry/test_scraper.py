import asyncio
import gzip
import socket

import pytest
from aiohttp import test_utils, web

from plimsoll.telemetry.exposition import ScrapeError
from plimsoll.telemetry.scraper import Limits, Scraper, Target
from tests.telemetry.loopback import HOST, response

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


async def scrape(*ports, address=HOST, rounds=1, **limits):
    scraper = Scraper(Limits(**limits))
    for _ in range(rounds):
        results = await scraper.scrape([Target(address, port, str) for port in ports])
    return [f"error: {each}" if isinstance(each, ScrapeError) else each for each in results]


async def test_targets_are_fetched_at_once_and_keep_their_order(servers):
    everyone = asyncio.Barrier(3)

    def answering(text):
        async def answer(writer):
            await everyone.wait()
            writer.write(response(text))

        return answer

    ports = [await servers.start(answering(text)) for text in "abc"]
    assert await scrape(*ports) == ["a", "b", "c"]
    assert servers.requests[ports[0]][0].startswith(b"GET /metrics HTTP/1.1")


async def test_no_more_connections_than_the_limit(servers):
    open_now = most = 0

    async def answer(writer):
        nonlocal open_now, most
        open_now += 1
        most = max(most, open_now)
        await asyncio.sleep(0.02)
        open_now -= 1
        writer.write(response("a"))

    assert await scrape(*[await servers.start(answer)] * 9, connections=3) == ["a"] * 9
    assert most <= 3


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (response("no", "503 Service Unavailable"), "it answered HTTP 503"),
        (response("a 12345\n")[:-3], "cut short or is not HTTP"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\na 1\n\r\n", "cut short or is not HTTP"),
        (CHUNKED + b"2\r\na 1\r\n0\r\n\r\n", "cut short or is not HTTP"),
        (CHUNKED + b"-4\r\na 1\n\r\n0\r\n\r\n", "cut short or is not HTTP"),
        (CHUNKED + b"4\r\na 1\n\r\n" * 251, "over 1,000 bytes"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "cut short or is not HTTP"),
        (b"", "cut short or is not HTTP"),
        (response("a", headers=f"X: {'y' * 200_000}\r\n"), "cut short or is not HTTP"),
        (response("a" * 1001), "over 1,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_broken_target_spoils_only_its_own_result(servers, data, problem):
    bad, good = await scrape(await servers.sending(data), await servers.page(lambda: "fine"), body_bytes=1000)
    assert problem in bad
    assert good == "fine"


@pytest.mark.parametrize(
    "data",
    [
        response("a 1\nb 2\n"),
        b"HTTP/1.1 200 OK\r\ncontent-length:8\r\n\r\na 1\nb 2\n",
        CHUNKED + b"3\r\na 1\r\n05;note=x\r\n\nb 2\n\r\n0\r\n\r\n",
    ],
)
@pytest.mark.parametrize("piece_bytes", [1, 1000])
async def test_an_answer_is_whole_in_any_pieces_and_before_the_connection_closes(servers, data, piece_bytes):
    async def answer(writer):
        for at in range(0, len(data), piece_bytes):
            writer.write(data[at : at + piece_bytes])
            await asyncio.sleep(0.001)
        await asyncio.sleep(30)

    assert await scrape(await servers.start(answer)) == ["a 1\nb 2\n"]


async def test_a_real_server_s_chunks_are_joined():
    async def page(request):
        await (answer := web.StreamResponse()).prepare(request)
        for line in lines:
            await answer.write(line.encode())
        return answer

    lines, app = [f"a{'b' * n} 1\n" for n in range(0, 90_000, 9_000)], web.Application()
    app.router.add_get("/metrics", page)
    async with test_utils.TestServer(app, host=HOST) as server:
        assert await scrape(server.port) == ["".join(lines)]


async def test_a_stream_without_a_length_is_cut_off_at_the_limit(servers):
    port = await servers.sending(b"HTTP/1.1 200 OK\r\n\r\n" + b"#" * 500_000)
    assert await scrape(port, body_bytes=100_000) == ["error: its answer is over 100,000 bytes"]


async def test_a_compressed_answer_is_not_inflated(servers):
    port = await servers.sending(response(gzip.compress(b"#" * 2**22), headers="Content-Encoding: gzip\r\n"))
    (text,) = await scrape(port)
    assert len(text) < 10_000
    assert b"Accept-Encoding: identity" in servers.requests[port][0]


async def test_a_trickle_does_not_extend_the_time_limit(servers):
    async def trickle(writer):
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        for _ in range(500):
            writer.write(b"#")
            await writer.drain()
            await asyncio.sleep(0.02)

    assert await scrape(await servers.start(trickle), target_seconds=0.2) == [
        "error: no full answer within 0.2 s"
    ]


async def test_a_round_ends_on_time_with_what_it_has(servers):
    ports = await servers.page(lambda: "fine"), await servers.hanging()
    assert await scrape(*ports, round_seconds=1) == ["fine", "error: the round of scrapes ran out of its 1 s"]


async def test_targets_that_hang_go_last_in_the_next_round(servers):
    hanging = await servers.hanging()

    async def answer(writer):
        writer.write(response(f"after {len(servers.requests[hanging])}"))

    results = await scrape(hanging, await servers.start(answer), rounds=2, connections=1, target_seconds=0.5)
    assert results[1] == "after 1"


async def test_targets_that_a_round_did_not_reach_go_first_in_the_next(servers):
    first, hanging = await servers.page(lambda: "fine"), await servers.hanging()
    await scrape(first, hanging, rounds=2, connections=1, round_seconds=0.5)
    assert (len(servers.requests[first]), len(servers.requests[hanging])) == (1, 2)


async def test_redirects_and_proxies_are_not_followed(servers, monkeypatch):
    elsewhere = await servers.page(lambda: "elsewhere")
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"http://{HOST}:{elsewhere}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    port = await servers.sending(
        response("", "302 Found", f"Location: http://{HOST}:{elsewhere}/metrics\r\n")
    )
    assert await scrape(port) == ["error: it answered HTTP 302"]
    assert servers.requests[elsewhere] == []


async def test_a_closed_port():
    with socket.socket() as held:  # bound but not listening, so that nothing else can be there
        held.bind((HOST, 0))
        port = held.getsockname()[1]
        assert await scrape(port) == [f"error: cannot connect to port {port}"]


@pytest.mark.parametrize("address", ["localhost", "", f"{HOST}/other?"])
async def test_only_ip_addresses_are_scraped(servers, address):
    port = await servers.page(lambda: "fine")
    assert await scrape(port, address=address) == [f"error: {address!r} is not an IP address"]
    assert servers.requests[port] == []
