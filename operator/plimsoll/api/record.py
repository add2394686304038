"""The plan as it is recorded on a workload, so that it outlives the status and the operator."""

from typing import Literal

from pydantic import ValidationError

from plimsoll.api.base import Object, Output

LATEST_POD_VERSION = 2  # 2 adds our middleware, limits the buffer for buckets, and drops the spread

# What pods without a node wait for. Surge is the scheduler too, for one replica of a rollout.
Wait = Literal["Room", "Nodes", "Scheduler", "Surge"]


class RecordedPool(Output):
    """The pool as it was when the pods were planned. Later edits to it restart nothing."""

    name: str
    spec: Object
    from_labels: bool | None = None  # there was no GPUPool


class RecordedSlice(Output):
    """The MIG slice that each pod takes."""

    profile: str
    resource: str
    node_label: tuple[str, str] | None = None


class Failure(Output):
    """A shape that did not work, and is not tried again."""

    cause: Literal["OutOfMemory", "Unschedulable"]
    pool: str
    gpus: int
    memory_bytes: int  # of all the replica's GPUs
    data_parallel: int | None = None  # its engines, if several
    until: float | None = None  # Unix time; None lasts until the model or its flags change


class Strike(Output):
    """A pod that ran out of GPU memory. Its node is suspected until the shape fails on another."""

    node: str
    memory_bytes: int  # of all the replica's GPUs


class Served(Output):
    """What served when a change began, and so what it may not fall far below."""

    replicas: int
    gpus: int


class Withdrawal(Output):
    """A change whose pods never got ready, or whose canary failed."""

    attempt: str  # a hash of what was asked for; any other spec is tried afresh
    workload_id: str
    reason: str
    message: str
    since: float  # Unix time
    retry_at: float | None = None
    tries: int = 1
    was_canary: bool | None = None  # so its pods' being ready proves nothing


class Trial(Output):
    """A canary that has yet to be promoted."""

    since: float  # Unix time
    promote: str | None = None  # the annotations as they were then
    withdraw: str | None = None


class AdapterRoom(Output):
    """What the pods keep for LoRA adapters, loaded or not."""

    slots: int
    rank: int
    adapter_bytes: int  # of one whole adapter of that rank, in 16 bits
    volumes: list[Object] = []


class PlanRecord(Output):
    """All that is needed to render the same pods again, with no planner and no Hub."""

    format: Literal[1] = 1
    sequence: int  # the highest among a resource's workloads is the one to keep
    pool: RecordedPool
    tensor_parallel: int
    pipeline_parallel: int = 1
    expert_parallel: bool = False  # by our choice; a user's own flag is in the spec
    data_parallel: int = 1
    nodes: int = 1  # of one replica
    slice: RecordedSlice | None = None
    weights: str
    kv_cache: str
    max_context: int
    max_num_seqs: int
    max_num_batched_tokens: int
    gpu_memory_utilization: float
    pod_version: int = 1  # which pod is rendered; a later one reaches only pods that restart anyway
    added_resources: Object | None = None  # without which a quota or LimitRange would refuse the pod
    adapters: AdapterRoom | None = None
    image: str
    image_is_default: bool
    needed_replicas: float  # for the declared load, before rounding and bounds
    served_before_sleep: bool | None = None  # so it stays, at zero, behind an edit that has yet to run
    is_routed: bool | None = None  # that count has the prefix hits of cache-aware routing
    followed_replicas: int | None = None  # for the observed load, in Headroom mode; room permitting
    model_source: str
    model_shape: str
    draft_shape: str | None = None
    # Hashes of what the plan was made from.
    spec_hash: str
    model_hash: str
    sizing_hash: str
    profiles_hash: str | None = None
    replan: str | None = None  # the last value of the replan annotation that was acted on
    short_since: float | None = None  # Unix time since which replicas have had no node
    waiting_for: Wait | None = None  # `short_since` starts again when this changes
    failures: list[Failure] = []
    strikes: list[Strike] = []
    suspect_nodes: list[str] = []  # which the pods keep off
    spec: Object | None = None  # of the resource, to go on from when a later one is refused
    group: int | None = None  # of a plan over several pools; each has its own line of workloads
    is_overflow: bool | None = None  # it is here because a cheaper pool had no room
    cheaper_since: float | None = None  # Unix time since which there has been cheaper room
    stays_until: float | None = None  # Unix time; a replacement for one of its pods would not start
    served: Served | None = None
    withdrawn: Withdrawal | None = None
    trial: Trial | None = None
    out_of_stock: dict[str, float] = {}  # pools not to grow, until a Unix time

    def to_annotation(self) -> str:
        """Compact JSON."""
        return self.model_dump_json(by_alias=True, exclude_none=True)

    @classmethod
    def from_annotation(cls, text: str | None) -> "PlanRecord | None":
        """None when it is missing or was spoilt by an edit; the resource is then planned again."""
        try:
            return cls.model_validate_json(text or "")
        except ValidationError:
            return None
