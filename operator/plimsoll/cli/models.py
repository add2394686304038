"""`plimsoll models`."""

from typing import Annotated, Literal

import typer


def models(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[WORD]...", help="Only models whose line has all of these: qwen fp8, embed."),
    ] = None,
    output: Annotated[
        Literal["text", "json"], typer.Option("--output", "-o", help="How to print it.")
    ] = "text",
) -> None:
    """List or search the built-in models, which need no Hub. Exits with 1 if none matches."""
    from plimsoll.models.catalogue import closest_id, search
    from plimsoll.reports.formats.output import print_report
    from plimsoll.reports.models import models_report

    found = search(words or [])
    print_report(models_report(found, None if found else closest_id("-".join(words or []))), output)
    raise typer.Exit(0 if found else 1)
