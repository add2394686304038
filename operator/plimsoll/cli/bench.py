"""`plimsoll bench`."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from plimsoll.errors import PlimsollError

_SERVER, _REQUESTS, _LOAD, _SLO, _EVIDENCE = "Server", "Requests", "Load", "SLO", "Evidence and results"


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


def _time(panel: str, text: str, *names: str) -> Any:
    return _option(panel, text, *names, metavar="DURATION")


def bench(
    url: Annotated[str, _option(_SERVER, "The OpenAI-compatible endpoint to load, with or without /v1.")],
    model: Annotated[str | None, _option(_SERVER, "Default: from /v1/models.")] = None,
    api: Annotated[
        Literal["completions", "chat"] | None, _option(_SERVER, "Default: completions, or else chat.")
    ] = None,
    api_key_env: Annotated[
        str | None, _option(_SERVER, "The variable that holds the API key. Default: OPENAI_API_KEY.")
    ] = None,
    headers: Annotated[
        list[str] | None, _option(_SERVER, "'Name: value'. May be given several times.", "--header", "-H")
    ] = None,
    files: Annotated[
        list[str] | None,
        _option(
            _REQUESTS,
            "Take the mix and SLO from this InferenceDeployment.",
            "--filename",
            "-f",
            metavar="FILE|DIR|-",
        ),
    ] = None,
    name: Annotated[str | None, _option(_REQUESTS, "Which one, if the files hold several.")] = None,
    input_tokens: Annotated[
        str | None, _option(_REQUESTS, "Mean prompt length. Default: 1000.", metavar="N")
    ] = None,
    output_tokens: Annotated[
        str | None, _option(_REQUESTS, "Mean answer length. Default: 250.", metavar="N")
    ] = None,
    spread_percent: Annotated[
        int | None, _option(_REQUESTS, "Lengths vary evenly by this much either way.", min=0, max=100)
    ] = None,
    shared_prefix_percent: Annotated[
        int | None, _option(_REQUESTS, "The share of each prompt that is a common prefix.", min=0, max=99)
    ] = None,
    concurrency: Annotated[
        int | None, _option(_LOAD, "No search: one stage with this many requests in flight.", min=1)
    ] = None,
    rate: Annotated[
        float | None, _option(_LOAD, "No search: one stage of Poisson arrivals a second.")
    ] = None,
    duration: Annotated[str, _time(_LOAD, "The measured time of each stage.")] = "60s",
    warmup: Annotated[
        str | None,
        _time(
            _LOAD,
            "Minimum unmeasured time at the start of each stage. Default: a quarter of --duration, 1s to "
            "10s.",
        ),
    ] = None,
    soak: Annotated[
        str | None,
        _time(_LOAD, "Hold the final load this long. Default: three times --duration after a search."),
    ] = None,
    max_concurrency: Annotated[
        int, _option(_LOAD, "The highest concurrency that the search tries.", min=1)
    ] = 4096,
    stall_timeout: Annotated[
        str, _time(_LOAD, "Fail a request that gets no token for this long, apart from queueing.")
    ] = "15s",
    timeout: Annotated[str, _time(_LOAD, "The longest that a request may take.")] = "10m",
    ttft: Annotated[str | None, _time(_SLO, "Time to the first token.", "--ttft")] = None,
    tpot: Annotated[str | None, _time(_SLO, "Time per output token after the first.", "--tpot")] = None,
    latency: Annotated[str | None, _time(_SLO, "Time to the last token.", "--latency")] = None,
    percentile: Annotated[int | None, _option(_SLO, "50, 90, 95 or 99. Default: 95.")] = None,
    metrics_url: Annotated[
        str | None, _option(_EVIDENCE, "vLLM's metrics. Default: the server's /metrics.")
    ] = None,
    dcgm_url: Annotated[
        str | None, _option(_EVIDENCE, "dcgm-exporter's metrics on the server's node.")
    ] = None,
    dcgm_pod: Annotated[
        str | None, _option(_EVIDENCE, "The pod whose GPUs to read from dcgm-exporter.")
    ] = None,
    price_per_hour: Annotated[
        float | None, _option(_EVIDENCE, "The hourly price of all GPUs behind the URL.")
    ] = None,
    output: Annotated[
        Literal["text", "json", "html"], _option(_EVIDENCE, "How to print it.", "--output", "-o")
    ] = "text",
    output_file: Annotated[
        Path | None, _option(_EVIDENCE, "Keep the result here as JSON, after each stage.")
    ] = None,
    requests: Annotated[
        int | None,
        _option(
            _LOAD,
            "With --concurrency: time this many requests from an idle server, as `vllm bench serve` does.",
            min=1,
        ),
    ] = None,
) -> None:
    """Load-test a server to find its maximum throughput. Exits with 1 if no request succeeds."""
    from plimsoll.bench.client import Patience
    from plimsoll.bench.inputs import read_declared, seconds, with_lengths, with_targets
    from plimsoll.bench.run import Settings
    from plimsoll.bench.session import run_and_report
    from plimsoll.bench.target import parse_target, parse_url
    from plimsoll.reports.bench import bench_report
    from plimsoll.reports.formats.output import print_report
    from plimsoll.sizing.traffic import Load

    _check_numbers(concurrency, rate, price_per_hour)
    if requests and (not concurrency or requests < concurrency or warmup or soak):
        raise PlimsollError(
            f"--requests times {requests:,} requests from an idle server: "
            f"give it a --concurrency of at most {requests:,}, and no --warmup or --soak"
        )
    for option, text in (("--metrics-url", metrics_url), ("--dcgm-url", dcgm_url)):
        if text is not None:
            parse_url(text, option)
    if dcgm_pod and not dcgm_url:
        raise PlimsollError("--dcgm-pod picks GPUs from dcgm-exporter: give --dcgm-url too")
    if api_key_env and not os.environ.get(api_key_env):
        raise PlimsollError("the variable that --api-key-env names is not set: give its name, not the key")
    load = Load("concurrency", concurrency) if concurrency else Load("rate", rate) if rate else None
    demand = read_declared(files or [], name)
    stage_seconds = seconds(duration, "--duration")
    default_soak_seconds = 0 if load else 3 * stage_seconds
    settings = Settings(
        target=parse_target(url, headers or (), os.environ.get(api_key_env or "OPENAI_API_KEY")),
        mix=with_lengths(demand.mix, input_tokens, output_tokens, spread_percent, shared_prefix_percent),
        slo=with_targets(demand.slo, ttft, tpot, latency, percentile),
        load=load,
        model=model,
        preferred_models=demand.served_names,
        api=api,
        stage_seconds=stage_seconds,
        warmup_seconds=seconds(warmup, "--warmup", zero=True)
        if warmup
        else min(10, max(1, stage_seconds / 4)),
        soak_seconds=seconds(soak, "--soak", zero=True) if soak else default_soak_seconds,
        max_concurrency=max_concurrency,
        patience=Patience(seconds(stall_timeout, "--stall-timeout"), seconds(timeout, "--timeout")),
        price_per_hour=price_per_hour,
        metrics_url=metrics_url,
        dcgm_url=dcgm_url,
        dcgm_pod=dcgm_pod,
        requests=requests,
    )
    code = run_and_report(settings, lambda result: print_report(bench_report(result), output), output_file)
    raise typer.Exit(code)


def _check_numbers(concurrency: int | None, rate: float | None, price_per_hour: float | None) -> None:
    if concurrency and rate is not None:
        raise PlimsollError("give --concurrency or --rate, not both")
    if rate is not None and not 0.001 <= rate <= 100_000:
        raise PlimsollError("--rate must be from 0.001 to 100,000 requests a second")
    if price_per_hour is not None and not 0 < price_per_hour < 1e12:
        raise PlimsollError("--price-per-hour must be a number above zero")
