"""`plimsoll bench` against a server whose delays and faults are known."""

import asyncio
import json
import signal
import sys

import pytest

from plimsoll.bench.client import Patience
from plimsoll.bench.result import read_result
from plimsoll.bench.run import Run, Settings
from plimsoll.bench.target import parse_target
from plimsoll.cli.main import main
from plimsoll.errors import PlimsollError
from plimsoll.reports.bench import bench_report
from plimsoll.reports.formats.output import print_report
from plimsoll.sizing.traffic import Load, RequestClass
from tests.bench.known_server import KnownServer

KEY = "sk-do-not-print"


async def measure(server, *, path="", key=None, concurrency=2, tokens=5, **settings):
    async with server.running():
        run = Run(
            Settings(
                parse_target(server.url + path, api_key=key),
                (RequestClass(101, tokens),),
                **{"load": Load("concurrency", concurrency), "stage_seconds": 0.1, "warmup_seconds": 0}
                | settings,
            )
        )
        await run.execute()
        return run.result()


async def test_known_delays_and_ceiling_are_measured_in_a_stage_shorter_than_a_request():
    server = KnownServer(ttft=0.6, tpot=0.05, tokens_per_chunk=4, chat_only=True)
    result = await measure(server, concurrency=8, tokens=11, stage_seconds=0.3, price_per_hour=3.6)
    (stage,) = result.stages
    assert result.api == "chat"
    assert stage.ttft_ms.p50 == pytest.approx(600, rel=0.05)
    assert stage.tpot_ms.p50 == pytest.approx(50, rel=0.05)
    assert stage.output_tokens_per_second == pytest.approx(8 * 11 / 1.1, rel=0.1)
    assert stage.cost_per_million_output_tokens == pytest.approx(12.5, rel=0.1)
    assert (stage.mean_input_tokens, stage.mean_output_tokens, stage.errors) == (101, 11, {})


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("reset", "cut_off"),
        *(
            (each, each)
            for each in ("http_500", "cut_off", "stream_error", "malformed", "not_streamed", "overrun")
        ),
    ],
)
async def test_failures_are_counted_by_kind(fault, kind):
    result = await measure(KnownServer(faults=(None, None, fault)), key=KEY, concurrency=8)
    assert list(result.stages[0].errors) == [kind]
    assert result.stages[0].succeeded
    assert any(kind in each for each in result.warnings)
    assert KEY not in result.model_dump_json()


@pytest.mark.parametrize(("kind", "patience"), [("stalled", Patience(0.3)), ("timeout", Patience(5, 0.4))])
async def test_streams_that_never_end_are_ended(kind, patience):
    result = await measure(KnownServer(faults=(None, None, kind)), patience=patience)
    assert result.stages[0].errors[kind]


async def test_tokens_are_never_guessed(capsys):
    result = await measure(KnownServer(refuses="stream_options"), path="/v1/")
    (stage,) = result.stages
    assert stage.requests_per_second
    assert (stage.output_tokens_per_second, stage.tpot_ms, stage.mean_output_tokens) == (None, None, None)
    print_report(bench_report(result))
    assert "did not always send `usage`" in capsys.readouterr().out


async def test_short_answers_are_noticed():
    result = await measure(KnownServer(refuses="ignore_eos", stops_after=3, prefix=""), tokens=50)
    assert result.stages[0].mean_output_tokens == 3
    assert any("does not honour ignore_eos" in each for each in result.warnings)


async def test_a_server_that_cannot_keep_connections_alive_is_not_blamed():
    result = await measure(KnownServer(one_stream_a_connection=True))
    assert result.stages[0].succeeded == result.stages[0].requests > 0


async def test_an_open_loop_counts_the_queue():
    server = KnownServer(ttft=0.04, slots=1)
    result = await measure(server, load=Load("rate", 50), stage_seconds=0.4)
    assert result.stages[0].requests >= 20
    assert result.stages[0].ttft_ms.p95 > 300


async def test_a_redirect_is_not_followed():
    async with KnownServer().running() as other:
        with pytest.raises(PlimsollError, match="redirects are not followed"):
            await measure(KnownServer(faults=({"Location": f"{other.url}/v1/completions"},)), key=KEY)
    assert not other.requests


async def test_a_wrong_key_is_named_and_not_shown():
    with pytest.raises(PlimsollError, match=r"401 \(\*\*\* is wrong\).*OPENAI_API_KEY"):
        await measure(KnownServer(key="another"), key=KEY)


async def test_requests_must_fit_the_context():
    with pytest.raises(PlimsollError, match="context of 100"):
        await measure(KnownServer(context=100))


async def command(*arguments):
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        "plimsoll",
        "bench",
        "--warmup=0",
        "--duration=200ms",
        *arguments,
        stdout=pipe,
        stderr=pipe,
    )


async def test_ctrl_c_keeps_the_stages_of_a_manifests_search(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    manifest, stored = tmp_path / "chat.yaml", tmp_path / "result.json"
    manifest.write_text(
        "{apiVersion: plimsoll.dev/v1alpha1, kind: InferenceDeployment, metadata: {name: chat}, spec: "
        "{model: {id: a/b}, slo: {ttft: 2s}, traffic: {requests: [{inputTokens: 41, outputTokens: 4}]}}}"
    )
    async with KnownServer(key=KEY, models=("other", "a/b")).running() as server:
        process = await command(
            f"--url={server.url}?token=hush-hush",
            f"-f{manifest}",
            "-HX-Team: search",
            "-ojson",
            f"--output-file={stored}",
        )
        assert b"Stage 1" in await process.stderr.readline()
        process.send_signal(signal.SIGINT)
        out, _ = await process.communicate()
    result = read_result(out.decode())
    assert (process.returncode, result.interrupted, result.model) == (130, True, "a/b")
    assert (result.slo.ttft_ms, result.stages[0].mean_input_tokens, result.url) == (
        2000,
        41,
        f"{server.url}/v1",
    )
    assert read_result(stored.read_text()) == result
    assert server.requests[-1][0]["X-Team"] == "search"


async def test_no_success_is_a_failure():
    async with KnownServer(faults=("http_500",)).running() as server:
        process = await command(f"--url={server.url}", "-ojson")
        out, _ = await process.communicate()
    (stage,) = json.loads(out)["stages"]
    assert process.returncode == 1
    assert stage["errors"] == {"http_500": stage["requests"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--url=127.0.0.1:1", "not an HTTP URL"),
        ("--duration=30", "--duration: '30' is not a duration"),
        ("--rate=nan", "--rate must be"),
        ("--rate=1 --concurrency=1", "not both"),
        ("--input-tokens=0", "--input-tokens"),
        ("-Hnonsense", "not a header"),
        ("--output-file=no/such/folder.json", "cannot write"),
        ("--concurrency=99999999", "open-file limit"),
    ],
)
async def test_bad_input_is_refused_before_any_request(arguments, message, monkeypatch, capsys):
    async with KnownServer().running() as server:
        monkeypatch.setattr(sys, "argv", ["plimsoll", "bench", f"--url={server.url}", *arguments.split()])
        monkeypatch.setattr(
            asyncio.SelectorEventLoop, "add_signal_handler", lambda *_: None
        )  # not the main thread
        with pytest.raises(SystemExit) as stopped:
            await asyncio.to_thread(main)
    assert (stopped.value.code, server.requests) == (2, [])
    assert message in capsys.readouterr().err
