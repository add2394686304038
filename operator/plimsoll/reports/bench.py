"""A bench result in the terminal, as JSON and as a page."""

import json

import typer

from plimsoll.bench.result import Result
from plimsoll.bench.result_text import (
    TEXT_COLUMNS,
    finding_facts,
    latency_rows,
    setting_facts,
    throughput_rows,
)
from plimsoll.reports.html.bench import bench_page
from plimsoll.reports.terminal import Column, new_console, print_facts, print_table


def print_as(output: str, result: Result) -> None:
    """`output` is text, json or html."""
    if output == "text":
        print_result(result)
    else:
        typer.echo(as_json(result) if output == "json" else bench_page(result))


def as_json(result: Result) -> str:
    """What `--output-file` keeps."""
    return json.dumps(result.to_object(), indent=2)


def print_result(result: Result) -> None:
    """The setting, the stages, and what they prove."""
    console = new_console()
    print_facts(console, setting_facts(result))
    if result.stages:
        for headings, *rows in (throughput_rows(result), latency_rows(result)):
            console.print()
            columns = [Column(heading, right=heading not in TEXT_COLUMNS) for heading in headings]
            print_table(console, columns, [(row, "") for row in rows])
    console.print()
    print_facts(console, finding_facts(result))
