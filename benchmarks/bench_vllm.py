"""`plimsoll bench` beside `vllm bench serve`, on a vLLM that serves nobody else.

    python -m benchmarks.bench_vllm PATH/TO/vllm http://127.0.0.1:8001

The key, if the server wants one, is in OPENAI_API_KEY. The server's own histograms are the referee: they
time the very requests that a client timed, so they tell its error apart from the machine's changing speed.
Exits with 1 if, with the same prompts and arrivals, the tools are further apart than their repeats are.
"""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from subprocess import PIPE
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from plimsoll.bench.client import Patience, connect
from plimsoll.bench.load import Driver, Timing
from plimsoll.bench.probe import probe
from plimsoll.bench.prompts import prompts
from plimsoll.bench.samples import summarise
from plimsoll.bench.stored import read_either
from plimsoll.bench.target import parse_target
from plimsoll.sizing.traffic import Load, RequestClass

THEIRS, TOGETHER, STEADY = "vllm bench serve", "plimsoll bench --requests", "plimsoll bench"
AGAIN = "vllm bench serve, again"
COMPARED = ("tokens/s", "median TTFT ms", "median TPOT ms", "mean latency ms", "TTFT % of latency")
# vLLM's own command line, once for each line of input. Importing it anew would take half a minute, in which
# a shared machine's speed changes.
RUNNER = """
import contextlib, json, sys
from vllm.entrypoints.cli.main import main
for line in sys.stdin:
    sys.argv = json.loads(line)
    with contextlib.redirect_stdout(sys.stderr):
        main()
    print("ran", flush=True)
"""


@contextmanager
def vllm_command(program):
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [Path(program).with_name("python"), "-c", RUNNER], stdin=PIPE, stdout=PIPE, stderr=log, text=True
        ) as runner,
    ):

        def run(words):
            print(json.dumps(words), file=runner.stdin, flush=True)
            if "ran\n" not in runner.stdout:
                log.seek(0)
                sys.exit(f"error: vllm bench serve failed:\n{log.read()[-2000:]}")

        yield run


def counters(url):
    with build_opener(ProxyHandler({})).open(f"{url}/metrics", timeout=30) as answer:
        families = text_string_to_metric_families(answer.read().decode())
    return {each.name.removeprefix("vllm:"): each.value for family in families for each in family.samples}


def figures(stage, before=None, after=None):
    if stage.errors:
        sys.exit(f"error: {stage.requests - stage.succeeded} of {stage.requests} requests failed")
    ttft, latency = stage.ttft_ms, stage.latency_ms
    values = stage.output_tokens_per_second, ttft.p50, stage.tpot_ms.p50, latency.mean
    found = dict(zip(COMPARED, (*values, 100 * ttft.mean / latency.mean), strict=True))
    if before:
        grown = {name: after[name] - before.get(name, 0) for name in after}
        if (timed := grown["e2e_request_latency_seconds_count"]) != stage.requests:
            sys.exit(f"error: the server timed {timed:g} requests, not {stage.requests}: stop its other load")
        for label, name, ms in (
            ("TTFT", "time_to_first_token", ttft),
            ("latency", "e2e_request_latency", latency),
        ):
            found[f"{label} % over the server's"] = 100 * (
                ms.mean / 1000 / (grown[f"{name}_seconds_sum"] / timed) - 1
            )
        found["prompts % cached"] = (
            100 * grown["prefix_cache_hits_total"] / grown["prefix_cache_queries_total"]
        )
    return found


def theirs(options, vllm, model, batch, salt):
    # ShareGPT's form takes our prompts as they are. The salt gives this run a prefix cache of its own.
    turns = [{"conversations": [{"value": each.text}, {"value": ""}]} for each in batch]
    with tempfile.TemporaryDirectory() as folder:
        data, stored = Path(folder, "prompts.json"), Path(folder, "result.json")
        data.write_text(json.dumps(turns))
        command = [
            *(options.vllm, "bench", "serve", f"--base-url={options.url}", f"--model={options.tokenizer}"),
            *(f"--served-model-name={model}", "--dataset-name=sharegpt", f"--dataset-path={data}"),
            *("--disable-shuffle", "--ignore-eos", f"--sharegpt-output-len={options.output_tokens}"),
            *(f"--num-prompts={len(batch)}", f"--max-concurrency={options.concurrency}"),
            *("--extra-body", json.dumps({"cache_salt": salt}), "--percentile-metrics=ttft,tpot,e2el"),
            *("--save-result", f"--result-filename={stored}"),
        ]
        before = counters(options.url)
        vllm(command)
        return figures(read_either(stored.read_text(), THEIRS).stages[0], before, counters(options.url))


async def ours(options, send, requests, timing):
    """The command's own driver, called here so that it can be given the prompts."""
    before = counters(options.url) if timing.requests else None  # a steady stage leaves some requests out
    driver = Driver(send, iter(requests), Load("concurrency", options.concurrency), timing, random.Random(0))
    stage = summarise(await driver.run(), "single", None, None)
    for _ in range(120):  # until the requests that it dropped have left the server
        await asyncio.sleep(0.5)
        if not (after := counters(options.url))["num_requests_running"]:
            break
    return figures(stage, before, after)


async def measure(options, vllm):
    mix = (RequestClass(options.input_tokens, options.output_tokens),)
    target = parse_target(options.url, api_key=os.environ.get("OPENAI_API_KEY"))
    runs = {THEIRS: [], TOGETHER: [], STEADY: [], AGAIN: []}
    async with connect(target, Patience(stall_seconds=120)) as client:
        server = await probe(client, mix, None, "completions")
        send, model = partial(client.send, server.dialect), server.dialect.model
        fresh = prompts(mix, server.tokenizer, server.context, random.Random())
        for repeat in range(options.repeats):
            batch, salt = list(islice(fresh, options.requests)), uuid.uuid4().hex
            # The order turns round, so that a drift in the machine's speed favours neither tool.
            pair = (TOGETHER, THEIRS) if repeat % 2 else (THEIRS, TOGETHER)
            for name in (*pair, STEADY, *[AGAIN] * (repeat == options.repeats - 1)):
                if name == TOGETHER:
                    found = await ours(options, send, batch, Timing(0, 0, 0, len(batch)))
                elif name == STEADY:
                    found = await ours(
                        options, send, fresh, Timing(options.seconds, 0, server.request_seconds)
                    )
                else:
                    found = theirs(options, vllm, model, batch, salt)
                runs[name].append(found)
                print(
                    f"{repeat + 1} {name}:",
                    *(f"{key} {each:.4g};" for key, each in found.items()),
                    flush=True,
                )
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vllm", help="the program, in a virtual environment")
    parser.add_argument("url", help="without /v1")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    numbers = {
        "repeats": 8,
        "concurrency": 4,
        "requests": 8,
        "seconds": 5,
        "input-tokens": 64,
        "output-tokens": 16,
    }
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if options.repeats < 2:
        parser.error("a spread needs --repeats of 2 or more")
    with vllm_command(options.vllm) as vllm:
        runs = asyncio.run(measure(options, vllm))
    columns = {name: {key: [each[key] for each in done] for key in done[0]} for name, done in runs.items()}
    print("\n| Median (least to most) |", " | ".join(columns), "|\n" + "|-" * (len(columns) + 1) + "|")
    for key in columns[THEIRS]:
        cells = (each.get(key) for each in columns.values())
        words = (f"{median(each):.1f} ({min(each):.1f} to {max(each):.1f})" if each else "" for each in cells)
        print(f"| {key} |", " | ".join(words), "|")
    apart = []
    for key in COMPARED:
        a, b = columns[THEIRS][key], columns[TOGETHER][key]
        gap, spread = abs(median(a) - median(b)), min(max(a) - min(a), max(b) - min(b))
        print(
            f"{key}: {gap / median(a):.1%} apart; the steadier tool's repeats span {spread / median(a):.1%}"
        )
        apart.append(gap > spread)
    return int(any(apart))


if __name__ == "__main__":
    sys.exit(main())
