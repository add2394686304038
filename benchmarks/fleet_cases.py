"""Seeded fleets for fleet.py, and the real planner run over them."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.names import GPU_RESOURCE
from plimsoll.api.resource import Resource
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.nodes import node_from_object
from plimsoll.cluster.pools import assumed_pools, pool_from_spec
from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.plan import plan_fleet
from plimsoll.models.own_token import resolve_with_own_token
from plimsoll.models.selection import select_model
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.snapshot import Policy, Snapshot
from plimsoll.rollout.target import choose_target
from plimsoll.workload.request import ModelInput

DEPLOYMENTS = 50
GPUS_PER_NODE = 8
UNBOUNDED = Policy(holds_at_max_gpus=False)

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
    """All the replicas of one deployment."""

    pool: str
    gpus_per_replica: int
    replicas: int
    cost_per_hour: float

    @property
    def gpus(self) -> int:
        return self.gpus_per_replica * self.replicas


@dataclass(frozen=True, eq=False)
class Deployment:
    """A resource, with the planner's verdict on each pool and TP, room aside."""

    resource: Resource
    model: ModelInput
    candidates: Sequence[Candidate]
    working: Sequence[Shape]  # the cheapest first

    @property
    def demand(self) -> int:
        """Its weight in a fleet: the cheapest shape's cents an hour."""
        return round(100 * self.working[0].cost_per_hour)


Placement = dict[Deployment, Shape]  # only those with every replica placed
Nodes = Mapping[str, int]  # by pool


def shape_of(candidate: Candidate) -> Shape:
    return Shape(candidate.pool.name, candidate.gpus, candidate.planned_replicas, candidate.list_cost)


def draw_fleet(seed: int) -> tuple[list[Deployment], int]:
    """The deployments in arrival order, and how many draws were dropped because no shape serves them."""
    rng, unlimited = random.Random(seed), ClusterView(assumed_pools(), Ledger())
    fleet: list[Deployment] = []
    dropped = 0
    while len(fleet) < DEPLOYMENTS:
        body = {"metadata": {"name": f"d{len(fleet):02}"}, "spec": _draw_spec(rng)}
        resource = Resource.from_object(body, "default")
        model = select_model(resource.spec, None, resolve_with_own_token)
        candidates = choose_target(Snapshot(resource, unlimited), model).decision.candidates
        working = [shape_of(each) for each in candidates if each.sizing.verdict is None]
        if working:
            working.sort(key=lambda shape: shape.cost_per_hour)
            fleet.append(Deployment(resource, model, candidates, working))
        else:
            dropped += 1
    return fleet, dropped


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


def size_pools(fleet: Sequence[Deployment], supply_ratio: float, h200_share: float) -> Nodes:
    """Nodes for `supply_ratio` times the GPUs that every deployment's cheapest shape takes."""
    nodes = math.ceil(supply_ratio * sum(each.working[0].gpus for each in fleet) / GPUS_PER_NODE)
    h200 = round(nodes * h200_share)
    return {"h100": nodes - h200, "h200": h200}


def plan_in_order(
    fleet: Sequence[Deployment], nodes: Nodes, *, book_partial: bool = True, one_large_node: bool = False
) -> tuple[Placement, list[Shape]]:
    """Reconciles and books each in turn. Returns the whole placements, and what the partial ones hold."""
    ledger = Ledger()
    pools = [
        pool_from_spec(name, {"gpu": name, "gpusPerNode": GPUS_PER_NODE, "nodeSelector": {"pool": name}})
        for name in nodes
    ]
    for name, count in nodes.items():
        for index, gpus in enumerate([count * GPUS_PER_NODE] if one_large_node else [GPUS_PER_NODE] * count):
            metadata = {"name": f"{name}-{index:03}", "labels": {"pool": name}}
            node = node_from_object({"metadata": metadata, "status": {"allocatable": {GPU_RESOURCE: gpus}}})
            ledger.set_node(node.name, node)
    whole: Placement = {}
    partial: list[Shape] = []
    for deployment in fleet:
        snapshot = Snapshot(
            deployment.resource, ClusterView(pools, ledger), UNBOUNDED, model=deployment.model
        )
        (outcome,) = plan_fleet([snapshot], snapshot.view).outcomes.values()
        if (plan := outcome.plan) is None or (plan.missing_replicas and not book_partial):
            continue
        ledger.book(snapshot.owner, outcome.claims or {})
        price = next(pool.price_per_gpu_hour for pool in pools if pool.name == plan.pool)
        cost = plan.replicas * (plan.tensor_parallel * price)
        shape = Shape(plan.pool, plan.tensor_parallel, plan.replicas, cost)
        if plan.missing_replicas:
            partial.append(shape)
        else:
            whole[deployment] = shape
    return whole, partial
