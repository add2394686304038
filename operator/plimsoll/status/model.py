"""What `plimsoll status -o json` prints. The field names are public; an unknown figure is left out."""

from typing import Literal

from plimsoll.api.base import Output
from plimsoll.api.pool import PoolCounts
from plimsoll.api.pool_status import PoolBill
from plimsoll.api.status import ScheduleStatus, SleepStatus
from plimsoll.fleet.statement import Statement

Severity = Literal["Problem", "Warning", "Advice"]


class PoolSummary(Output):
    """A GPUPool, or a pool that node labels show."""

    name: str
    source: Literal["GPUPool", "NodeLabels"]
    gpu: str | None = None
    spot: bool = False
    max_nodes: int | None = None
    reserved_nodes: int | None = None
    price_per_gpu_hour: float | None = None
    reference_prices: bool = False
    counts: PoolCounts | None = None
    bill: PoolBill | None = None


class Outgoing(Output):
    """Replicas that a move has yet to replace."""

    pool: str
    gpu: str
    layout: str
    replicas: int
    cost_per_month: float


class Group(Outgoing):
    """Replicas of one shape, in a deployment that has several."""


class DeploymentSummary(Output):
    """An InferenceDeployment, from its status. During a move, the plan's figures are the new shape's."""

    namespace: str
    name: str
    model: str
    state: Literal["Ready", "Reconciling", "Stalled", "Paused", "Pending", "Deleting", "Unknown"]
    reason: str | None = None
    pool: str | None = None
    gpu: str | None = None
    layout: str | None = None
    ready_replicas: int = 0
    planned_replicas: int | None = None  # those with no room too
    cost_per_month: float | None = None
    reference_prices: bool = False
    headroom_percent: int | None = None
    bottleneck: str | None = None
    groups: list[Group] | None = None  # where there are several; pool, gpu and layout are the largest's
    outgoing: list[Outgoing] | None = None
    schedule: ScheduleStatus | None = None
    sleep: SleepStatus | None = None
    cost_per_month_awake: float | None = None  # these two, of a model that can sleep
    cost_per_month_asleep: float | None = None


class Attention(Output):
    """Something to look at."""

    severity: Severity
    kind: Literal["InferenceDeployment", "GPUPool", "Operator"]
    namespace: str | None = None
    name: str
    reason: str
    message: str
    saving_per_month: float | None = None


class Totals(Output):
    """Of the deployments listed."""

    deployments: int
    ready_deployments: int
    cost_per_month: float
    reference_prices: bool


class FleetStatus(Output):
    """The fleet at a glance."""

    namespace: str | None = None  # absent: all of them
    pools: list[PoolSummary]
    deployments: list[DeploymentSummary]
    totals: Totals
    bill: Statement  # with `namespace`, only its deployments' part
    attention: list[Attention]  # the gravest first, then the largest saving
    notes: list[str]  # what could not be read
