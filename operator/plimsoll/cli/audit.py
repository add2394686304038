"""`plimsoll audit`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from plimsoll.cli.options import Context, Tpot, Ttft, panel_option
from plimsoll.errors import PlimsollError

_HISTORY = "Prometheus"


def audit(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Only this namespace. Default: all of them.")
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="All namespaces, even if -n is given.")
    ] = False,
    output: Annotated[
        Literal["text", "json", "html"], typer.Option("--output", "-o", help="How to print it.")
    ] = "text",
    price: Annotated[
        list[str] | None,
        typer.Option(metavar="GPU=DOLLARS", help="What a GPU costs an hour, as h100=2.50. May be repeated."),
    ] = None,
    prometheus_url: Annotated[
        str | None, panel_option(_HISTORY, "URL", "The Prometheus to read vLLM's history from.")
    ] = None,
    prometheus_token_file: Annotated[
        Path | None, panel_option(_HISTORY, "FILE", "A file with a bearer token for Prometheus.")
    ] = None,
    prometheus_ca_file: Annotated[
        Path | None, panel_option(_HISTORY, "FILE", "The CA certificates for Prometheus's TLS.")
    ] = None,
    days: Annotated[float | None, panel_option(_HISTORY, "N", "Days of history to read. Default: 7.")] = None,
    ttft: Ttft = None,
    tpot: Tpot = None,
    context: Context = None,
) -> None:
    """Show the cost, risks and possible savings of vLLM workloads not managed by Plimsoll. Read-only."""
    from plimsoll.api.units import parse_duration_seconds
    from plimsoll.arguments import check_namespace, parse_option
    from plimsoll.audit.run import Settings, parse_prices, run_audit
    from plimsoll.reports.audit import audit_report
    from plimsoll.reports.formats.output import print_report
    from plimsoll.telemetry.history import DEFAULT_DAYS, MOST_DAYS
    from plimsoll.telemetry.prometheus_api import PrometheusSettings

    check_namespace(namespace or None)
    targets = {name: text for name, text in (("ttft", ttft), ("tpot", tpot)) if text is not None}
    for name, text in targets.items():
        if parse_option(f"--{name}", text, parse_duration_seconds) <= 0:
            raise PlimsollError(f"--{name} must be longer than zero")
    prometheus = None
    if prometheus_url:
        prometheus = PrometheusSettings(
            prometheus_url, prometheus_token_file, prometheus_ca_file, query_seconds=120
        )
        prometheus.check()
    elif prometheus_token_file or prometheus_ca_file or days is not None:
        raise PlimsollError("--days and the --prometheus flags need --prometheus-url")
    if days is not None and not 0 < days <= MOST_DAYS:
        raise PlimsollError(f"--days must be above 0 and at most {MOST_DAYS}")
    scope = None if all_namespaces else namespace or None
    settings = Settings(scope, context, prometheus, days or DEFAULT_DAYS, parse_prices(price or ()), targets)
    print_report(audit_report(run_audit(settings)), output)
