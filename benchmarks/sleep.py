"""What sleeping models cost, how long a wake takes, and a waker's memory.

python -m benchmarks.sleep [cost] [wake] [memory]

The wakers, the operator and the control plane are real; the kubelet and the engine are simulated.
It needs Linux, for /proc.
"""

import argparse
import asyncio
import json
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3
import yaml

from plimsoll.api.deployment import Wake
from plimsoll.sandbox import controls
from plimsoll.sandbox.cluster import Sandbox
from plimsoll.workload.endpoint.waker import memory_limit_mib
from tests.cluster.harness import Cluster, Operator, install_chart, is_ready
from tests.command import plimsoll
from tests.manifests import SMALL, infd, pool
from tests.waker.running import running

MODELS, PRICE_PER_GPU_HOUR = 30, 2.60
WAKES, LOAD_SECONDS = 5, 2
MIB = 2**20


def cost() -> None:
    nodes = pool("h200", gpusPerNode=1, maxNodes=MODELS, pricePerGPUHour=PRICE_PER_GPU_HOUR)
    rare = {"traffic": {"requestsPerSecond": 0.01}, "scaling": {"minReplicas": 0}}
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump_all([nodes, *(infd(f"model-{n}", **rare) for n in range(MODELS))], file)
        found = json.loads(plimsoll("plan", "-f", file.name, "-o", "json").out)
    awake, asleep = found["costPerMonth"], found["costPerMonthAsleep"]
    print(f"{MODELS} models: ${awake:,.0f} a month awake, ${asleep:,.2f} asleep")
    print(f"each awake for an hour a day: ${asleep + awake / 24:,.0f}")


def one_wake(cluster: Cluster) -> tuple[float, float, float]:
    """Seconds until the workload is scaled, from then until its pod is ready, and from then to the answer."""
    own = "plimsoll.dev/deployment=chat"
    cluster.wait_for(
        lambda: (
            cluster.get("infd", "chat")["status"]["sleep"]["phase"] == "Asleep"
            and not cluster.list("pods", labels=own)
        ),
        timeout=120,
    )
    address = cluster.list("pods", labels="plimsoll.dev/helper=waker")[0]["status"]["podIP"]

    def ask() -> float:
        body = {"model": SMALL, "prompt": "Once", "max_tokens": 1}
        answer = urllib3.request("POST", f"http://{address}:8000/v1/completions", json=body, timeout=60)
        assert answer.status == 200, answer.data
        return time.monotonic()

    def when(holds) -> float:
        while not holds() and time.monotonic() < began + 60:
            time.sleep(0.02)
        return time.monotonic()

    with ThreadPoolExecutor() as threads:
        began, answered = time.monotonic(), threads.submit(ask)
        scaled = when(lambda: cluster.list("deployments", labels="plimsoll.dev/shape")[0]["spec"]["replicas"])
        ready = when(lambda: any(map(is_ready, cluster.list("pods", labels=own))))
        return scaled - began, ready - scaled, answered.result() - ready


def wake() -> None:
    with Sandbox(load_seconds=LOAD_SECONDS, drain_seconds=0.1) as sandbox:
        cluster = Cluster(sandbox, "sleep")
        cluster.add_nodes("h100", 1)
        Operator(cluster, install_chart(sandbox), ["--scrape-interval=1s"], {}).start()
        manifest = infd("chat", scaling={"minReplicas": 0, "scaleDownAfter": "1s"})
        manifest["metadata"]["annotations"] = {controls.LOAD_FACTOR: "0"}
        cluster.apply(manifest)
        wakes = [one_wake(cluster) for _ in range(WAKES)]
    columns = {
        "request to scaled (ours)": [each[0] for each in wakes],
        f"scaled to ready (Kubernetes, and a simulated load of {LOAD_SECONDS} s)": [
            each[1] for each in wakes
        ],
        "ready to answer (ours)": [each[2] for each in wakes],
        "our share": [each[0] + each[2] for each in wakes],
        "in all": [sum(each) for each in wakes],
    }
    for title, seconds in columns.items():
        print(f"{title}: median {statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s")


async def memory() -> None:
    limits = Wake()
    body = bytes(limits.max_bytes // limits.max_requests - 2048)
    with tempfile.TemporaryDirectory() as folder:
        async with running(Path(folder), 300, limits.max_requests, limits.max_bytes) as waker:
            status, sent = Path(f"/proc/{waker.process.pid}/status"), []
            for count in (0, 25, 50, 75, 100, 200, 400):
                sent += [asyncio.create_task(waker.ask(data=body)) for _ in range(count - len(sent))]
                await waker.until(lambda calls, count=count: calls.held + calls.refused == count)
                await asyncio.sleep(1)
                peak_kib = int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1])  # noqa: ASYNC240
                held = (await waker.calls()).held
                held_mib = held * len(body) / MIB
                print(f"{count} sent, {held} held, {held_mib:.0f} MiB: peak {peak_kib / 1024:.0f} MiB")
            for each in sent:
                each.cancel()
    print(f"the pod's limit: {memory_limit_mib(limits)} MiB")


if __name__ == "__main__":
    parts = {"cost": cost, "wake": wake, "memory": lambda: asyncio.run(memory())}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; default: all")
    names = parser.parse_args().parts or list(parts)
    if unknown := set(names) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in names:
        parts[name]()
