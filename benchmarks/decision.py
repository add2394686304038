"""Time one whole decision over two pools in a warm process, and `plimsoll plan` from a cold start.

python benchmarks/decision.py
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml

from plimsoll.api.resource import Resource
from plimsoll.cluster.labels import PRODUCT_LABEL, PRODUCT_NAMES
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.nodes import node_from_object
from plimsoll.cluster.pools import discovered_pools
from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.plan import plan_fleet
from plimsoll.models.own_token import resolve_with_own_token
from plimsoll.models.selection import select_model
from plimsoll.rollout.snapshot import Snapshot

RATE = """
traffic:
  requestsPerSecond: 20
  requests:
    - {weight: 9, inputTokens: 1000, outputTokens: 250, spreadPercent: 50}
    - {weight: 1, inputTokens: 7000, outputTokens: 500}
slo: {ttft: 2s, tpot: 50ms, latency: 60s}
"""
CASES = {
    "8B, default traffic": ("meta-llama/Llama-3.1-8B-Instruct", "{}"),
    "8B, rate, mix, 3 targets": ("meta-llama/Llama-3.1-8B-Instruct", RATE),
    "70B, rate, mix, 3 targets": ("meta-llama/Llama-3.3-70B-Instruct", RATE),
    "70B, the same, any precision": (
        "meta-llama/Llama-3.3-70B-Instruct",
        RATE + "precision: {weights: cheapest, kvCache: cheapest}",
    ),
    "DeepSeek-R1, default traffic": ("deepseek-ai/DeepSeek-R1", "{}"),
    "70B, refused, with remedies": ("meta-llama/Llama-3.3-70B-Instruct", "slo: {tpot: 2ms}"),
}
NODES_PER_POOL = 16
DECISIONS, STARTS = 21, 5


def two_pools() -> ClusterView:
    """Empty nodes of 8 H100s and of 8 H200s."""
    ledger = Ledger()
    for gpu in ("H100-SXM", "H200-SXM"):
        for index in range(NODES_PER_POOL):
            metadata = {"name": f"{gpu}-{index}", "labels": {PRODUCT_LABEL: PRODUCT_NAMES[gpu]}}
            node = node_from_object({"metadata": metadata, "status": {"allocatable": {"nvidia.com/gpu": 8}}})
            ledger.set_node(node.name, node)
    return ClusterView(discovered_pools(ledger.nodes.values()), ledger)


def empty_caches() -> None:
    """Every memoised function in the package."""
    for name, module in list(sys.modules.items()):
        if name.startswith("plimsoll."):
            for each in vars(module).values():
                if hasattr(each, "cache_clear") and each.__module__.startswith("plimsoll."):
                    each.cache_clear()


def cpu_seconds() -> float:
    """Of this process and its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[[], object], repeats: int, before: Callable[[], None] = lambda: None) -> str:
    """The median wall and CPU times."""
    walls, cpus = [], []
    for _ in range(repeats):
        before()
        wall, cpu = time.perf_counter(), cpu_seconds()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_seconds() - cpu)
    return f"{statistics.median(walls) * 1000:7.1f} /{statistics.median(cpus) * 1000:6.1f}"


def main() -> None:
    fleet = two_pools()
    print(f"{'median ms, wall / CPU':<32}{'caches empty':>15}{'caches full':>15}")
    for title, (model_id, fields) in CASES.items():
        body = {"metadata": {"name": "chat"}, "spec": {"model": {"id": model_id}} | yaml.safe_load(fields)}
        wanted = Resource.from_object(body, "default")
        model = select_model(wanted.spec, None, resolve_with_own_token)
        decide = partial(plan_fleet, [Snapshot(wanted, fleet, model=model)], fleet)
        print(f"{title:<32}{timed(decide, DECISIONS, empty_caches)}{timed(decide, DECISIONS)}")
    command = [sys.executable, "-m", "plimsoll", "plan", "-f", Path(__file__).parents[1] / "examples"]
    with tempfile.TemporaryDirectory() as bytecode:
        # An installed package has its bytecode compiled, which the first run here does.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
        start = partial(subprocess.run, command, check=True, capture_output=True, env=env)
        start()
        print(f"{'plimsoll plan -f examples, cold':<32}{timed(start, STARTS)}")


if __name__ == "__main__":
    main()
