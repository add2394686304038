"""Seeded fleets and pools for fleet.py, and `plimsoll plan` run on their files."""

import io
import json
import math
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from plimsoll.api.base import Object
from plimsoll.api.resource import Resource
from plimsoll.cli.main import main
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.pools import assumed_pools
from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.plan import FleetPlan
from plimsoll.models.own_token import resolve_with_own_token
from plimsoll.models.selection import select_model
from plimsoll.planning.choice import likeliest
from plimsoll.rollout.choice.target import first_candidates
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.sandbox.nodes import POOL_LABEL, simulated_node

GPUS_PER_NODE = 8
PRIORITIES = {1000: 20, 100: 40, 10: 40}  # and how often each is drawn

# How often each size is drawn, its highest rate in requests a second, and its models.
SIZES = (
    (
        40,
        60,
        "meta-llama/Llama-3.2-3B-Instruct meta-llama/Llama-3.1-8B-Instruct Qwen/Qwen2.5-7B-Instruct "
        "mistralai/Mistral-7B-Instruct-v0.3 google/gemma-3-12b-it Qwen/Qwen3-14B openai/gpt-oss-20b",
    ),
    (
        30,
        30,
        "mistralai/Mistral-Small-24B-Instruct-2501 google/gemma-3-27b-it Qwen/Qwen3-32B Qwen/Qwen3-32B-FP8 "
        "Qwen/Qwen3-30B-A3B mistralai/Mixtral-8x7B-Instruct-v0.1",
    ),
    (
        22,
        15,
        "meta-llama/Llama-3.3-70B-Instruct nvidia/Llama-3.1-70B-Instruct-FP8 Qwen/Qwen2.5-72B-Instruct "
        "openai/gpt-oss-120b zai-org/GLM-4.5-Air",
    ),
    (8, 8, "mistralai/Mixtral-8x22B-Instruct-v0.1 Qwen/Qwen3-235B-A22B-FP8 deepseek-ai/DeepSeek-R1"),
)
# Tokens in, tokens out, and the first-token targets that suit them.
LENGTHS = (
    (300, 100, ("300ms", "1s")),
    (1000, 250, ("500ms", "2s")),
    (4000, 400, ("2s", "5s")),
    (800, 2000, ("1s", "3s")),
    (12000, 500, ("5s", "10s")),
)
# With tighter targets, a few all but idle deployments would make up most of the usual rule's cost.
TPOT_TARGETS = ("25ms", "40ms", "60ms", "100ms")


class Shape(NamedTuple):
    """A replica that meets the SLO, and how many of it the load needs."""

    gpu: str
    gpus: int
    replicas: int


@dataclass(frozen=True, eq=False)
class Deployment:
    """A resource, with the shapes that would serve it, room aside."""

    name: str
    spec: Object
    priority: int
    max_spot_percent: int
    shapes: Sequence[Shape]


class Pool(NamedTuple):
    """One that `grows` starts with no nodes, and pays for those that it adds whole."""

    name: str
    gpu: str
    price: float
    nodes: int
    reserved: int = 0
    grows: bool = False
    spot: bool = False

    def cost(self, gpus: int) -> float:
        """For an hour, with so many GPUs in use."""
        paid = math.ceil(gpus / GPUS_PER_NODE) * GPUS_PER_NODE if self.grows else gpus
        return self.price * max(paid, self.reserved * GPUS_PER_NODE)


Placement = dict[Deployment, dict[str, int]]  # GPUs by pool, of those that have every replica


def draw_fleet(seed: int, count: int) -> list[Deployment]:
    """In the order of their files. A draw that no shape serves is replaced."""
    rng, unlimited = random.Random(seed), ClusterView(assumed_pools(), Ledger())
    fleet: list[Deployment] = []
    while len(fleet) < count:
        name, spec = f"d{len(fleet):03}", _draw_spec(rng)
        resource = Resource.from_object({"metadata": {"name": name}, "spec": spec})
        model = select_model(resource.spec, None, resolve_with_own_token)
        candidates = first_candidates(Snapshot(resource, unlimited), model)
        sound = [each for each in candidates if each.sizing.verdict is None]
        shapes = [
            Shape(each.pool.name, each.gpus, each.planned_replicas)
            for each in [each for each in sound if each.holds] or likeliest(sound)
        ]
        (priority,) = rng.choices(list(PRIORITIES), list(PRIORITIES.values()))
        if shapes:
            fleet.append(Deployment(name, spec, priority, rng.choice((0, 50, 100)), shapes))
    return fleet


def _draw_spec(rng: random.Random) -> Object:
    ((_, highest_rate, models),) = rng.choices(SIZES, [size[0] for size in SIZES])
    input_tokens, output_tokens, ttft_targets = rng.choice(LENGTHS)
    traffic: Object = {
        "requests": [{"inputTokens": input_tokens, "outputTokens": output_tokens, "spreadPercent": 50}]
    }
    if rng.random() < 0.25:
        traffic["concurrency"] = rng.choice((8, 32, 64, 128))
    else:
        # Longer requests come less often.
        rate = highest_rate * 20 ** -rng.random() * min(1, 2000 / (input_tokens + 2 * output_tokens))
        traffic["requestsPerSecond"] = round(rate, 2)
    slo = {"ttft": rng.choice(ttft_targets), "tpot": rng.choice(TPOT_TARGETS)} if rng.random() < 0.8 else {}
    model: Object = {"id": rng.choice(models.split())}
    # The default context alone would keep the usual rule from starting many models.
    if rng.random() < 0.5:
        model["maxContext"] = 2 ** math.ceil(math.log2(max(4096, 1.5 * (input_tokens + output_tokens))))
    return {"model": model, "traffic": traffic, "slo": slo}


def sized(pools: Sequence[Pool], fleet: Sequence[Deployment]) -> list[Pool]:
    """Nodes are given in percent of what the fleet takes when each has the shape with the fewest GPUs."""
    gpus = sum(min(shape.gpus * shape.replicas for shape in each.shapes) for each in fleet)

    def nodes(percent: int) -> int:
        return math.ceil(percent / 100 * gpus / GPUS_PER_NODE)

    return [each._replace(nodes=nodes(each.nodes), reserved=nodes(each.reserved)) for each in pools]


def manifests(fleet: Sequence[Deployment], pools: Sequence[Pool]) -> Iterator[Object]:
    def ours(kind: str, name: str, spec: Object) -> Object:
        return {"apiVersion": "plimsoll.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}

    for pool in pools:
        spec = {"gpu": pool.gpu, "nodeSelector": {POOL_LABEL: pool.name}, "pricePerGPUHour": pool.price}
        spec |= {"reservedNodes": pool.reserved, "spot": pool.spot}
        yield ours("GPUPool", pool.name, spec | ({"maxNodes": pool.nodes} if pool.grows else {}))
        for index in range(0 if pool.grows else pool.nodes):
            yield simulated_node(pool.gpu, index, pool=pool.name)
    for value in {each.priority for each in fleet}:
        kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        yield kind | {"metadata": {"name": f"p{value}"}, "value": value}
    for each in fleet:
        spec = each.spec | {"podTemplate": {"spec": {"priorityClassName": f"p{each.priority}"}}}
        if each.max_spot_percent:
            spec["placement"] = {"allowSpot": True, "maxSpotPercent": each.max_spot_percent}
        yield ours("InferenceDeployment", each.name, spec)


def write(folder: str, fleet: Sequence[Deployment], pools: Sequence[Pool]) -> Path:
    path = Path(folder, "fleet.yaml")
    path.write_text("\n---\n".join(map(json.dumps, manifests(fleet, pools))))
    return path


def plan(fleet: Sequence[Deployment], pools: Sequence[Pool], planner: Callable[..., FleetPlan]) -> Placement:
    """What `plimsoll plan -o json` places whole, on shapes that the optimum may use too."""
    with (
        TemporaryDirectory() as folder,
        patch.object(sys, "argv", ["plimsoll", "plan", "-f", str(write(folder, fleet, pools)), "-o", "json"]),
        patch("plimsoll.preview.files.plan_fleet", planner),
        redirect_stdout(io.StringIO()) as out,
        suppress(SystemExit),
    ):
        main()
    plans = {each["name"]: each["plan"] for each in json.loads(out.getvalue())["deployments"]}
    gpu_of, placed = {pool.name: pool.gpu for pool in pools}, Placement()
    for each in fleet:
        if (made := plans[each.name]) and not made["missingReplicas"]:
            enough = {(one.gpu, one.gpus) for one in each.shapes if one.replicas <= made["replicas"]}
            groups = [(one["pool"], _gpus(one), one["replicas"]) for one in made["groups"]]
            if all((gpu_of[pool], gpus) in enough for pool, gpus, _ in groups):
                placed[each] = {pool: gpus * replicas for pool, gpus, replicas in groups}
    return placed


def _gpus(group: Object) -> int:
    return math.prod(group.get(key, 1) for key in ("tensorParallel", "pipelineParallel", "dataParallel"))
