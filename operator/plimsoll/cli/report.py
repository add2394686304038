"""`plimsoll report`."""

from typing import Annotated, Literal

import typer


def report(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A result or page of `plimsoll bench`, or vLLM's JSON. `-` is standard input.",
        ),
    ],
    output: Annotated[
        Literal["text", "json", "html"], typer.Option("--output", "-o", help="How to print it.")
    ] = "text",
) -> None:
    """Print a stored benchmark run again, in any format."""
    from plimsoll.bench.files import read_stored_result
    from plimsoll.reports.bench import bench_report
    from plimsoll.reports.formats.output import print_report

    print_report(bench_report(read_stored_result(file)), output)
