"""`plimsoll traffic`."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from plimsoll.cli.options import panel_option
from plimsoll.cli.process import print_message
from plimsoll.errors import PlimsollError

if TYPE_CHECKING:
    from plimsoll.api.deployment import Request
    from plimsoll.traffic.observed import Observed

_LOGS, _HISTORY = "Logs", "Prometheus"


def traffic(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...", help="CSV or JSON, plain, gzipped or in a tar. `-` is standard input."
        ),
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only requests for this model.")] = None,
    percentile: Annotated[
        int,
        typer.Option(
            metavar="N", help="The SLO's percentile: 50, 90, 95 or 99. A higher one counts rarer bursts."
        ),
    ] = 95,
    output: Annotated[
        Literal["text", "json"], typer.Option("--output", "-o", help="How to print it.")
    ] = "text",
    column: Annotated[
        list[str] | None,
        panel_option(
            _LOGS, "ROLE=NAME", "The column or key of time, input, output and others. May be repeated."
        ),
    ] = None,
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns", "min", "h", "d"] | None,
        panel_option(_LOGS, "UNIT", "The unit of numeric timestamps: s, ms, us, ns, min, h or d."),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        panel_option(_LOGS, "dmy|mdy", "Whether the day or the month comes first in dates like 01/02/2025."),
    ] = None,
    input_tokens: Annotated[
        str | None, panel_option(_LOGS, "TOKENS", "For a table that has no lengths.")
    ] = None,
    output_tokens: Annotated[str | None, panel_option(_LOGS, "TOKENS", "Likewise.")] = None,
    prometheus_url: Annotated[
        str | None, panel_option(_HISTORY, "URL", "The Prometheus to read vLLM's history from.")
    ] = None,
    prometheus_token_file: Annotated[
        Path | None, panel_option(_HISTORY, "FILE", "A file with a bearer token for Prometheus.")
    ] = None,
    prometheus_ca_file: Annotated[
        Path | None, panel_option(_HISTORY, "FILE", "The CA certificates for Prometheus's TLS.")
    ] = None,
    selector: Annotated[
        list[str] | None,
        panel_option(
            _HISTORY, "LABEL=VALUE", "Only series with this label, as namespace=chat. May be repeated."
        ),
    ] = None,
    days: Annotated[float | None, panel_option(_HISTORY, "N", "Days of history to read. Default: 7.")] = None,
) -> None:
    """Work out spec.traffic from request logs, or from vLLM's history in Prometheus."""
    from plimsoll.reports.formats.output import print_report
    from plimsoll.reports.traffic import traffic_report
    from plimsoll.request_logs.columns import parse_choices
    from plimsoll.request_logs.reading import Hints, read_logs
    from plimsoll.traffic.summary import summarise

    if bool(files) == bool(prometheus_url):
        raise PlimsollError("give either log files or --prometheus-url")
    if files and (prometheus_token_file or prometheus_ca_file or selector or days is not None):
        raise PlimsollError(
            "--selector, --days and the --prometheus flags need --prometheus-url, and no file"
        )
    if prometheus_url and (column or time_unit or date_order):
        raise PlimsollError("--column, --time-unit and --date-order are for files: drop them")
    if percentile not in (50, 90, 95, 99):
        raise PlimsollError("--percentile must be 50, 90, 95 or 99")
    lengths, logs = _lengths(input_tokens, output_tokens), None
    if prometheus_url:
        labels = [*(selector or ()), *([f"model_name={model}"] if model else ())]
        observed = _history(prometheus_url, prometheus_token_file, prometheus_ca_file, labels, days)
    else:
        hints = Hints(parse_choices(column or ()), time_unit, date_order, model)
        with _progress(files or ()) as on_bytes, _rare_collections():
            logs = read_logs(files or (), hints, on_bytes)
        observed = logs.observed
    summary = summarise(observed, lengths, percentile)
    if lengths and summary.input_tokens:
        raise PlimsollError("the input already has token counts: drop --input-tokens and --output-tokens")
    report = traffic_report(summary, logs, has_given_lengths=bool(lengths))
    print_report(report, output)
    for each in report.findings if output == "json" else ():
        print_message(f"warning: {each.text}")


def _lengths(input_tokens: str | None, output_tokens: str | None) -> "Request | None":
    from plimsoll.api.deployment import Request
    from plimsoll.api.units import parse_count
    from plimsoll.arguments import parse_option

    if input_tokens is None and output_tokens is None:
        return None
    if input_tokens is None or output_tokens is None:
        raise PlimsollError("--input-tokens and --output-tokens go together: give both")
    return Request.model_validate(
        {
            "inputTokens": parse_option("--input-tokens", input_tokens, parse_count),
            "outputTokens": parse_option("--output-tokens", output_tokens, parse_count),
        }
    )


def _history(
    url: str, token_file: Path | None, ca_file: Path | None, labels: Sequence[str], days: float | None
) -> "Observed":
    import asyncio

    from plimsoll.telemetry.history import DEFAULT_DAYS, MOST_DAYS, label_is, read_history
    from plimsoll.telemetry.prometheus_api import PrometheusAPI, PrometheusSettings

    settings = PrometheusSettings(url, token_file, ca_file, query_seconds=120)
    settings.check()
    if days is not None and not 0 < days <= MOST_DAYS:
        raise PlimsollError(f"--days must be above 0 and at most {MOST_DAYS}")
    if unsplit := [each for each in labels if "=" not in each]:
        raise PlimsollError(f"--selector {unsplit[0]} must be LABEL=VALUE, such as namespace=chat")
    matchers = [label_is(*each.split("=", 1)) for each in labels]
    return asyncio.run(read_history(PrometheusAPI(settings), matchers, days or DEFAULT_DAYS))


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Records form no cycles, and looking for some among each batch takes a good part of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def _progress(paths: Sequence[str]) -> Iterator[Callable[[int], None] | None]:
    """A bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    sizes = [Path(each).stat().st_size if Path(each).is_file() else 0 for each in paths]
    columns = ("Reading", BarColumn(), DownloadColumn(binary_units=True), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=sum(sizes) if all(sizes) else None)
        yield partial(bar.advance, task)
