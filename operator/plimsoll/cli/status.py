"""`plimsoll status`."""

from typing import Annotated, Literal

import typer

from plimsoll.cli.options import Context


def status(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Only this namespace. Default: all of them.")
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="All namespaces, even if -n is given.")
    ] = False,
    by: Annotated[
        str | None,
        typer.Option(
            "--by", metavar="pool|namespace|label=KEY", help="Show the bill, with a line for each of these."
        ),
    ] = None,
    output: Annotated[
        Literal["text", "json"], typer.Option("--output", "-o", help="How to print it.")
    ] = "text",
    context: Context = None,
) -> None:
    """Show the fleet: pools, deployments, their cost, and what needs attention."""
    from plimsoll.reports.formats.output import print_report
    from plimsoll.reports.status import bill_report, status_report
    from plimsoll.status.live import read_fleet

    fleet = read_fleet(None if all_namespaces else namespace or None, context, by)
    print_report((bill_report if by else status_report)(fleet), output)
