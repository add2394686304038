"""`plimsoll status`."""

from typing import Annotated, Literal

import typer

from plimsoll.cli.options import Context


def status(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Only this namespace. Default: all of them.")
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="All of them, whatever -n says, as in kubectl.")
    ] = False,
    output: Annotated[
        Literal["text", "json"], typer.Option("--output", "-o", help="How to print it.")
    ] = "text",
    context: Context = None,
) -> None:
    """Show the fleet: pools, deployments, their cost, and what needs attention."""
    from plimsoll.reports.formats.output import print_report
    from plimsoll.reports.status import status_report
    from plimsoll.status.live import read_fleet

    fleet = read_fleet(None if all_namespaces else namespace or None, context)
    print_report(status_report(fleet), output)
