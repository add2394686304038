"""`plimsoll compare`."""

import math
from dataclasses import replace
from typing import Annotated, Literal

import typer

from plimsoll.errors import PlimsollError

_EXIT_CODES = {None: 0, "passed": 0, "regressed": 1, "notComparable": 2}


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The baseline: JSON of `plimsoll bench` or vLLM's.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The run to judge. `-` is standard input.")],
    max_regression: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Exit with 1 if B is worse by more than this.")
    ] = None,
    allow_unlike: Annotated[
        bool, typer.Option("--allow-unlike", help="Apply the limit even if models or lengths differ.")
    ] = False,
    gpus: Annotated[
        tuple[int, int] | None, typer.Option(metavar="A B", help="The GPUs behind each URL.")
    ] = None,
    price_per_hour: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="A B", help="The hourly price of all GPUs behind each URL."),
    ] = None,
    output: Annotated[
        Literal["text", "json", "html"], typer.Option("--output", "-o", help="How to print it.")
    ] = "text",
) -> None:
    """Compare two benchmark runs. With --max-regression, exits with 1 if B is worse, 2 if not comparable."""
    from plimsoll.bench.compare import compare_runs
    from plimsoll.bench.files import read_stored_run
    from plimsoll.reports.compare import compare_report
    from plimsoll.reports.formats.output import print_report

    limit = None if max_regression is None else _percent(max_regression)
    for option, pair in (("--gpus", gpus), ("--price-per-hour", price_per_hour)):
        if pair and not all(0 < each < 1e9 for each in pair):
            raise PlimsollError(f"{option} takes two numbers above 0, one for A and one for B")
    runs = [read_stored_run(path) for path in (a, b)]
    for index, run in enumerate(runs):
        runs[index] = replace(
            run,
            environment=run.environment.model_copy(update={"gpus": gpus[index]} if gpus else {}),
            price_per_hour=price_per_hour[index] if price_per_hour else run.price_per_hour,
        )
    comparison = compare_runs(runs[0], runs[1], limit, allow_unlike)
    print_report(compare_report(comparison), output)
    raise typer.Exit(_EXIT_CODES[comparison.verdict])


def _percent(text: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise PlimsollError(f"--max-regression {text!r} is not a percentage of 0 or more: write it like 10")
    return percent
