"""The `plimsoll` command. Subcommands import their heavy dependencies only when they run."""

from typing import Annotated

import typer

from plimsoll import __version__
from plimsoll.cli.audit import audit
from plimsoll.cli.bench import bench
from plimsoll.cli.compare import compare
from plimsoll.cli.completion import completion
from plimsoll.cli.crds import crds
from plimsoll.cli.demo import demo
from plimsoll.cli.estimate import estimate
from plimsoll.cli.explain import explain
from plimsoll.cli.import_ import import_
from plimsoll.cli.init import init
from plimsoll.cli.models import models
from plimsoll.cli.options import reads_cluster
from plimsoll.cli.plan import plan
from plimsoll.cli.process import HELP_OPTIONS, run_app
from plimsoll.cli.profile import profile
from plimsoll.cli.render import render
from plimsoll.cli.report import report
from plimsoll.cli.run import run
from plimsoll.cli.sandbox import sandbox
from plimsoll.cli.schema import schema
from plimsoll.cli.status import status
from plimsoll.cli.traffic import traffic

_PLAN, _OPERATE, _MEASURE = "Plan", "Operate", "Measure"
_TRY, _SET_UP = "Try it without GPUs", "Set up"

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
    context_settings={"help_option_names": HELP_OPTIONS},
)
app.command(rich_help_panel=_PLAN)(models)
app.command(rich_help_panel=_PLAN)(init)
app.command(rich_help_panel=_PLAN)(traffic)
app.command(rich_help_panel=_PLAN)(reads_cluster(audit))
app.command("import", rich_help_panel=_PLAN)(import_)
app.command(rich_help_panel=_PLAN)(reads_cluster(plan))
app.command(rich_help_panel=_PLAN)(reads_cluster(explain))
app.command(rich_help_panel=_PLAN)(estimate)
app.command(rich_help_panel=_PLAN)(render)
app.command(rich_help_panel=_OPERATE)(reads_cluster(status))
app.command(rich_help_panel=_OPERATE)(reads_cluster(run))
app.command(rich_help_panel=_MEASURE)(bench)
app.command(rich_help_panel=_MEASURE)(report)
app.command(rich_help_panel=_MEASURE)(compare)
app.command(rich_help_panel=_MEASURE)(profile)
app.command(rich_help_panel=_TRY)(demo)
app.command(rich_help_panel=_TRY)(sandbox)
app.command(rich_help_panel=_SET_UP)(crds)
app.command(rich_help_panel=_SET_UP)(schema)
app.command(rich_help_panel=_SET_UP)(completion)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"plimsoll {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Size and run vLLM on the cheapest GPUs that meet your latency targets."""


def main() -> None:
    """Run the command line; the user's errors end in one message, not a traceback."""
    run_app(app)
