"""What runs in the cluster, as the controller describes it to telemetry."""

from dataclasses import dataclass
from typing import NamedTuple

from plimsoll.sizing.replica import Replica
from plimsoll.sizing.traffic import SLO, Load, Mix

DeploymentKey = tuple[str, str]  # namespace, name


class Worker(NamedTuple):
    """A pod of a multi-node replica other than its leader. It has GPUs but no vLLM metrics."""

    name: str
    node: str | None  # None until it is scheduled


@dataclass(frozen=True, slots=True)
class ServingPod:
    """One vLLM replica: a pod, or the leader of a group with its workers.

    Only ready ones are scraped; every one on a node costs money, which is the whole group's.
    """

    name: str
    uid: str
    address: str | None  # the pod's IP, once it has one
    port: int
    node: str | None  # None until it is scheduled
    ready: bool
    pool: str
    replica: Replica
    cost_per_hour: float
    oom_restarts: int = 0
    workers: tuple[Worker, ...] = ()
    is_canary: bool = False

    @property
    def members(self) -> tuple[Worker, ...]:
        """Every pod of the replica that exists, the leader first."""
        return Worker(self.name, self.node), *self.workers

    @property
    def size(self) -> int:
        """The pods that a whole replica has."""
        return max(self.replica.nodes, 1 + len(self.workers))

    @property
    def gpus_per_member(self) -> int:
        """GPUs, or MIG instances, that each of those pods holds."""
        return self.replica.gpus // self.size

    @property
    def held_cost_per_hour(self) -> float:
        """Of those of its pods that are on a node."""
        return self.cost_per_hour * sum(1 for each in self.members if each.node) / self.size


class CanaryTerms(NamedTuple):
    """What a canary must do to pass."""

    since: float  # tells one trial from the next
    seconds: float
    requests: int
    most_slowdown: float  # its time over the old pods'
    most_extra_errors: float  # a share of requests


@dataclass(frozen=True, slots=True)
class ServedDeployment:
    """A deployment's pods, which may be of two shapes during a move, and what was declared for it."""

    namespace: str
    name: str
    pods: tuple[ServingPod, ...]
    mix: Mix
    load: Load
    slo: SLO
    headroom_fraction: float
    planned: Replica | None = None  # the shape that replicas are counted in; None: the commonest
    time_factor: float = 1.0  # measured over estimated time of that shape, from its profile
    learnt_factor: float | None = None  # the same, from live traffic
    needed_replicas: float = 0  # for the declared load, with no headroom
    is_split: bool = False  # its shapes stay side by side, and each pod gets the same share
    canary: CanaryTerms | None = None

    def expected_slowdown(self, replica: Replica) -> float:
        """How much slower than the estimate such a replica was measured to be."""
        return (self.learnt_factor or self.time_factor) if replica == self.planned else 1.0

    @property
    def key(self) -> DeploymentKey:
        """What reports are filed under."""
        return self.namespace, self.name


@dataclass(frozen=True, slots=True)
class Exporter:
    """One dcgm-exporter pod."""

    node: str
    address: str
    port: int


class SliceUsage(NamedTuple):
    """A pool's MIG slices of one profile. Wanted ones are planned for, but not there yet."""

    profile: str
    total: int
    free: int
    wanted: int


@dataclass(frozen=True, slots=True)
class PoolUsage:
    """A pool's GPUs. Wanted ones are planned for, but not there yet."""

    name: str
    total_gpus: int
    free_gpus: int
    wanted_gpus: int
    wanted_nodes: int
    slices: tuple[SliceUsage, ...] = ()


class GroupInfo(NamedTuple):
    """A plan's replicas in one pool."""

    pool: str
    gpu: str
    tensor_parallel: int
    pipeline_parallel: int
    replicas: int


@dataclass(frozen=True, slots=True)
class PlanInfo:
    """A deployment's plan, as far as /metrics shows it."""

    namespace: str
    name: str
    model: str
    pool: str
    gpu: str
    tensor_parallel: int
    replicas: int
    ready_replicas: int
    cost_per_hour: float
    pipeline_parallel: int = 1
    groups: tuple[GroupInfo, ...] = ()  # but those that a move is replacing
    created_replicas: int = 0  # ready or not, of any spec


class SleepInfo(NamedTuple):
    """A deployment that may sleep, and its wakers."""

    phase: str | None
    held_requests: int
    refused_requests: int  # since this operator began to lead
    blocked_by: str | None
