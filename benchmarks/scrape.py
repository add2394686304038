"""What one round of scraping costs the operator, and our reader against prometheus_client's.

    python -m benchmarks.scrape [--nodes 1000] [--pods-per-node 1] [--prometheus]

The scrapes are synthetic. A child process serves them on 127.0.0.1, and its CPU time is not counted.
"""

import argparse
import asyncio
import gc
import json
import multiprocessing
import os
import resource
import sys
import time
from dataclasses import replace

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from plimsoll.headroom.fleet import Exporter
from plimsoll.headroom.report import RESOURCES
from plimsoll.sizing.traffic import RequestClass
from plimsoll.telemetry.dcgm import DCGM_METRICS, read_dcgm
from plimsoll.telemetry.exporter import FleetMetrics
from plimsoll.telemetry.exposition import Reader
from plimsoll.telemetry.monitor import Monitor
from plimsoll.telemetry.prometheus import PrometheusSource
from plimsoll.telemetry.prometheus_api import PrometheusSettings
from plimsoll.telemetry.scraper import Limits
from plimsoll.telemetry.vllm import read_vllm
from plimsoll.vllm.metrics import TPOT_FALLBACKS, VLLM_METRICS
from tests.headroom.scenes import REPLICA, deployment, pod
from tests.telemetry.loopback import HOST, Servers, response
from tests.telemetry.synthetic import E2E_BOUNDS, SyntheticEngine, dcgm_text, histogram_lines

GOAL_CPU_SECONDS = 5.0
GPUS_PER_NODE = 8
PODS_PER_DEPLOYMENT = 5
ROUND_SECONDS = 15
ROUNDS = 4
MODELS = 100
READER_SAMPLES = 50


def vllm_page(rounds, model=0):
    """Padded with histograms that we do not read, to the 50 kB and more of a real server."""
    engine = SyntheticEngine(running=20, kv_usage=0.3)
    engine.serve(10 * ROUND_SECONDS * rounds, tpot=0.008)
    unread = (line for n in range(16) for line in histogram_lines(f"vllm:unread_{n}_seconds", E2E_BOUNDS, {}))
    return engine.text().replace("Instruct", f"Instruct-{model}") + "\n".join(unread) + "\n"


def dcgm_page(node, pods_per_node):
    holders = [f"pod-{node}-{gpu % pods_per_node}" for gpu in range(GPUS_PER_NODE)]
    return dcgm_text(holders, node=f"node-{node}")


def series(reader, page, anchor, at, **target):
    """A page as Prometheus would answer with it, under a ServiceMonitor's usual labels."""
    target |= {"job": "monitored", "service": "monitored", "endpoint": "metrics"}
    for name, own, value in reader.read(page):
        yield {"metric": {"__name__": name, **target, **own}, "value": [at, str(value)]}
        if name == anchor:
            yield {"metric": {"plimsoll_scrape_time": "1", **target, **own}, "value": [at, str(at)]}


async def serve_as_prometheus(options, round_number):
    vllm, dcgm = Reader(set(VLLM_METRICS) - set(TPOT_FALLBACKS)), Reader(DCGM_METRICS)

    def result(is_dcgm, index):
        at = 1e9 + index * ROUND_SECONDS
        for node in range(options.nodes):
            if is_dcgm:
                page = dcgm_page(node, options.pods_per_node)
                yield from series(dcgm, page, "DCGM_FI_DEV_GPU_TEMP", at, instance=f"node-{node}:9400")
                continue
            page = vllm_page(index, node // 5 % MODELS)
            for name in (f"pod-{node}-{each}" for each in range(options.pods_per_node)):
                labels = {
                    "namespace": "default",
                    "pod": name,
                    "container": "vllm",
                    "instance": f"{name}:8000",
                }
                yield from series(vllm, page, "vllm:num_requests_running", at, **labels)

    async def answer(request):
        is_dcgm = "DCGM" in (await request.post())["query"]
        found = {"status": "success", "data": {"result": list(result(is_dcgm, round_number.value))}}
        body = json.dumps(found, separators=(",", ":"))
        if round_number.value == 0:
            print(f"answer for {'DCGM' if is_dcgm else 'vLLM'}: {len(body) / 2**20:.0f} MiB", flush=True)
        return web.Response(text=body)

    app = web.Application()
    app.router.add_post("/api/v1/query", answer)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, HOST, 0).start()
    return runner.addresses[0][1]


def serve(options, round_number, pipe):
    async def run():
        if options.prometheus:
            pipe.send(([await serve_as_prometheus(options, round_number)] * MODELS, []))
            await asyncio.sleep(600)
        servers = Servers()
        vllm_ports = []
        for model in range(MODELS):
            pages = [response(vllm_page(each, model)) for each in range(ROUNDS)]
            vllm_ports.append(await servers.sending(lambda pages=pages: pages[round_number.value]))
        ports = [
            await servers.sending(response(dcgm_page(n, options.pods_per_node))) for n in range(options.nodes)
        ]
        pipe.send((vllm_ports, ports))
        await asyncio.sleep(600)

    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, options.nodes + 1024), most_files))
    asyncio.run(run())


def fleet(options, vllm_ports):
    replica = replace(REPLICA, tensor_parallel=GPUS_PER_NODE // options.pods_per_node)
    pods = [
        pod(f"pod-{node}-{index}", node=f"node-{node}", port=vllm_ports[node // 5 % MODELS], replica=replica)
        for node in range(options.nodes)
        for index in range(options.pods_per_node)
    ]
    # Each declares its own mix, so that they share no cached capacity.
    return [
        deployment(
            *pods[at : at + PODS_PER_DEPLOYMENT], name=f"d{at}", mix=(RequestClass(1000, 250, at + 1),)
        )
        for at in range(0, len(pods), PODS_PER_DEPLOYMENT)
    ]


async def note_stalls(stalls):
    """How much CPU time other work takes before a waiting task gets its turn."""
    while True:
        before = time.process_time()
        await asyncio.sleep(0.005)
        stalls.append(time.process_time() - before)


async def rounds(options, round_number, vllm_ports, exporter_ports):
    deployments = fleet(options, vllm_ports)
    exporters = [Exporter(f"node-{node}", HOST, port) for node, port in enumerate(exporter_ports)]
    settings = PrometheusSettings(f"http://{HOST}:{vllm_ports[0]}", query_seconds=120)
    source = PrometheusSource(settings) if options.prometheus else None
    monitor = Monitor(clock=lambda: round_number.value * ROUND_SECONDS, limits=Limits(30, 120), source=source)
    stalls, costs = [], []
    gc.freeze()  # as `plimsoll run` does
    gc.set_threshold(20_000)
    watcher = asyncio.create_task(note_stalls(stalls))
    for round_number.value in range(ROUNDS):
        cpu, kernel, wall = time.process_time(), os.times().system, time.perf_counter()
        reports = await monitor.observe(deployments, exporters)
        costs.append(time.process_time() - cpu)
        print(
            f"round {round_number.value + 1}: {costs[-1]:.2f} CPU s "
            f"({os.times().system - kernel:.2f} in the kernel), {time.perf_counter() - wall:.2f} s"
        )
    watcher.cancel()
    await monitor.close()
    if incomplete := [each for each in reports.values() if each.missing or len(each.ratios) < len(RESOURCES)]:
        sys.exit(
            f"{len(incomplete)} reports are incomplete, so the figures mean nothing: {incomplete[0].missing}"
        )
    print(f"longest hold on the event loop: {max(stalls) * 1000:.0f} CPU ms")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")

    metrics = FleetMetrics()
    metrics.set_headroom(reports)
    cpu = time.process_time()
    size = len(generate_latest(metrics.registry))
    print(f"/metrics: {time.process_time() - cpu:.2f} CPU s, {size / 1e6:.1f} MB")
    return max(costs)


def milliseconds(read, texts):
    started = time.process_time()
    for text in texts:
        read(text)
    return (time.process_time() - started) / len(texts) * 1000


def compare_readers(options):
    # Our reader remembers labels, so nodes must differ as real ones do. A deployment's pods do not.
    for name, texts, read in (
        ("dcgm-exporter", [dcgm_page(n, options.pods_per_node) for n in range(READER_SAMPLES)], read_dcgm),
        (
            "vLLM",
            [vllm_page(n, n // PODS_PER_DEPLOYMENT) for n in range(READER_SAMPLES)],
            lambda text: read_vllm(text, 0),
        ),
    ):
        ours = milliseconds(read, texts)
        theirs = milliseconds(lambda text: list(text_string_to_metric_families(text)), texts)
        print(
            f"{name}, {len(texts[0]) / 1000:.0f} kB: ours {ours:.2f} ms, "
            f"prometheus_client {theirs:.2f} ms ({theirs / ours:.0f}×)"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods-per-node", type=int, choices=(1, 2, 4, 8), default=1)
    parser.add_argument("--prometheus", action="store_true", help="read a stand-in for its query API")
    options = parser.parse_args()
    print(f"{options.nodes} nodes of 8 GPUs, {options.nodes * options.pods_per_node} pods; synthetic scrapes")
    compare_readers(options)

    round_number = multiprocessing.Value("i", 0)
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(options, round_number, theirs), daemon=True)
    server.start()
    theirs.close()
    try:
        worst = asyncio.run(rounds(options, round_number, *ours.recv()))
    finally:
        server.terminate()
        server.join()
    per_thousand = worst * 1000 / options.nodes
    print(f"dearest round: {per_thousand:.2f} CPU s for 1,000 nodes (goal: {GOAL_CPU_SECONDS:g})")
    return int(per_thousand > GOAL_CPU_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
