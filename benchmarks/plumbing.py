"""Our own plumbing beside the library that could replace it: CPU milliseconds, in one run.

python -m benchmarks.plumbing
"""

import asyncio
import io
import multiprocessing
import socket
import time
import tracemalloc

import aiohttp
import rich.table
import yaml
from rich.console import Console

from benchmarks.input_samples import cluster_dump
from plimsoll.manifests.documents import Allowance
from plimsoll.manifests.json_documents import read_json
from plimsoll.manifests.yaml_documents import read_yaml
from plimsoll.reports.formats.html.chart import draw_chart
from plimsoll.reports.formats.text.tables import print_table
from plimsoll.reports.model import Column, Row, Table
from plimsoll.reports.pictures import Axis, Chart, Point, Series
from plimsoll.telemetry.fetch import fetch_metrics

FETCHES = 1000


def milliseconds(work):
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def peak_mib(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def show(name, ours, theirs, measure=milliseconds):
    first, second = measure(ours), measure(theirs)
    print(f"{name:50} ours {first:7.1f}, theirs {second:7.1f}: {second / first:.1f} times", flush=True)


def manifests():
    text, small, as_json = (
        "".join(cluster_dump(*each)) for each in ((50, "yaml"), (10, "yaml"), (50, "json"))
    )
    show(
        "YAML, beside CSafeLoader",
        lambda: read_yaml(text, "", Allowance()),
        lambda: yaml.load(text, yaml.CSafeLoader),
    )
    show(
        "  peak MiB",
        lambda: read_yaml(small, "", Allowance()),
        lambda: yaml.load(small, yaml.CSafeLoader),
        peak_mib,
    )
    show(
        "JSON, beside reading it as YAML",
        lambda: read_json(as_json, "", Allowance()),
        lambda: read_yaml(as_json, "", Allowance()),
    )


def tables():
    rows, console = (
        [[f"model-{at}", *"1234567"] for at in range(1000)],
        Console(file=io.StringIO(), width=100),
    )
    theirs = rich.table.Table(*"abcdefgh", box=None)
    for row in rows:
        theirs.add_row(*row)
    ours = Table([Column(each) for each in "abcdefgh"], [Row(each) for each in rows])
    show(
        "1,000 rows, beside rich.table", lambda: print_table(console, ours, ""), lambda: console.print(theirs)
    )


def charts():
    def theirs():
        from matplotlib.figure import Figure

        figure = Figure()
        figure.subplots().plot(range(20), range(20), marker="o")
        figure.savefig(io.StringIO(), format="svg")

    points = [Point(at, at, [str(at)]) for at in range(20)]
    chart = Chart("a", Axis("x"), Axis("y"), [Series("a", points, "blue", "circle", line="solid")], [])
    show("A chart, beside matplotlib with its import", lambda: draw_chart(chart), theirs)


def _serve(listener):
    for _ in range(2 * FETCHES):
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 60000\r\n\r\n" + b"#" * 60_000)


def scrapes():
    async def ours():
        for _ in range(FETCHES):
            await fetch_metrics("127.0.0.1", port, 2**20)

    async def theirs():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session:
            for _ in range(FETCHES):
                async with session.get(f"http://127.0.0.1:{port}/metrics") as answer:
                    await answer.read()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        multiprocessing.Process(target=_serve, args=(listener,), daemon=True).start()
        show("1,000 scrapes, beside aiohttp", lambda: asyncio.run(ours()), lambda: asyncio.run(theirs()))


if __name__ == "__main__":
    for each in (scrapes, tables, charts, manifests):
        each()
