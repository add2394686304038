"""A report on standard output. Only the renderer that is asked for is imported."""

import json
from typing import Literal

import typer

from plimsoll.reports.model import Report

Format = Literal["text", "json", "markdown", "html"]


def print_report(report: Report, output: Format = "text") -> None:
    if output == "json":
        typer.echo(json.dumps(report.payload, indent=2, ensure_ascii=report.payload_is_ascii))
    elif output == "markdown":
        from plimsoll.reports.formats.markdown.render import as_markdown

        typer.echo(as_markdown(report).encode(), nl=False)  # UTF-8, whatever the runner's locale
    elif output == "html":
        from plimsoll.reports.formats.html.render import as_html

        typer.echo(as_html(report))
    else:
        from plimsoll.reports.formats.text.render import print_text

        print_text(report)
