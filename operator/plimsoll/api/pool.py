"""The GPUPool resource."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from plimsoll.api.base import Count, Input, Labels, Output, Passthrough, Rule, as_stored

# Exclusive, because the API server rounds a bound down before it compares a whole number such as 0.
_Positive = Annotated[float, Field(gt=0.001, le=1e6)]
_Namespace = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)]


class GPUSpec(Input):
    """A GPU that the catalogue lacks, from its datasheet. Its estimates are extrapolated."""

    name: Annotated[str, Field(min_length=1, max_length=63)] = "custom"
    """What to call it."""
    memory_gib: _Positive
    """The memory that CUDA sees."""
    bandwidth_gb_per_second: _Positive
    """Peak memory bandwidth."""
    bf16_tflops: _Positive
    """Peak dense BF16 rate. Datasheets often print twice this, with sparsity."""
    fp8_tflops: _Positive | None = None
    """Peak dense FP8 rate, if it has FP8."""
    compute_capability: Annotated[float, Field(ge=7, le=99)]
    """The CUDA compute capability, such as 8.6."""
    nvlink_gb_per_second: _Positive | None = None
    """NVLink bandwidth, both directions summed. Default: PCIe only."""


class Toleration(Input):
    """A toleration, as in a pod."""

    key: str | None = None
    """The taint's key. Empty, with Exists, matches every taint."""
    operator: Literal["Exists", "Equal"] | None = None
    """Whether the value must match. Default: Equal."""
    value: str | None = None
    """The taint's value."""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect. Default: any."""
    toleration_seconds: Annotated[int, Field(ge=-(10**15), le=10**15)] | None = None
    """How long a pod stays on a node with a NoExecute taint."""


class Network(Input):
    """What joins the nodes. Only replicas that span nodes use it."""

    gbit_per_second: _Positive | None = None
    """One node's bandwidth to another, in gigabits. Default: a cautious figure, which the plan names."""
    resources: Annotated[dict[str, Count], Field(max_length=16), BeforeValidator(as_stored)] = {}
    """Devices that each pod of such a replica requests, such as vpc.amazonaws.com/efa: 32."""
    pod_template: Passthrough | None = None
    """What else those pods need, such as NCCL variables or IPC_LOCK. It goes over the pool's template."""


class MIG(Input):
    """How a node that does not exist yet will be partitioned. Nodes that exist say so themselves."""

    strategy: Literal["single", "mixed"]
    """single offers slices as nvidia.com/gpu, as GKE does too; mixed as nvidia.com/mig-<profile>."""
    slices_per_node: Annotated[
        dict[str, Count], Field(min_length=1, max_length=16), BeforeValidator(as_stored)
    ]
    """Slices on the whole node by profile, such as 1g.10gb: 56."""
    whole_gpus_per_node: Annotated[int, Field(ge=0, le=128)] = 0
    """GPUs that are left unpartitioned."""

    rules = (
        Rule(
            "self.strategy == 'mixed' || (size(self.slicesPerNode) == 1"
            " && (!has(self.wholeGPUsPerNode) || self.wholeGPUsPerNode == 0))",
            lambda self: (
                self.strategy == "mixed" or (len(self.slices_per_node) == 1 and not self.whole_gpus_per_node)
            ),
            "the single strategy has one profile and no whole GPUs: use mixed",
        ),
    )


class GPUPoolSpec(Input):
    """Nodes of one shape at one price."""

    gpu: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    """A catalogue name: H100-SXM, H100-PCIe, H100-NVL, H200-SXM, H200-NVL, B200, A100-80GB,
    A100-80GB-PCIe, A100-40GB, L40S or L4."""
    gpu_spec: GPUSpec | None = None
    """Describes a GPU that the catalogue lacks."""
    gpus_per_node: Annotated[int, Field(ge=1, le=128)] = 8
    """GPUs on each node."""
    gpu_allocation: Literal["DevicePlugin", "DRA"] | None = None
    """How pods get GPUs: as nvidia.com/gpu, or by a ResourceClaim. State DRA for scaling from zero.
    Default: DRA if the nodes offer GPUs only as ResourceSlices."""
    node_selector: Labels = {}
    """Labels that the pool's nodes have, and no others do. For scaling from zero, use labels that the
    node autoscaler knows. Default: the nvidia.com/gpu.product label of this GPU."""
    tolerations: Annotated[list[Toleration], Field(max_length=32)] = []
    """The nodes' taints, other than nvidia.com/gpu."""
    price_per_gpu_hour: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """What one whole GPU costs an hour; a MIG slice costs its share. Default: a reference price, which
    plans call a placeholder."""
    spot: bool = False
    """Nodes may be taken away, so only deployments with placement.allowSpot use them."""
    max_nodes: Annotated[int, Field(ge=0, le=100_000)] | None = None
    """How far a node autoscaler may grow the pool, from zero too. Default: only the nodes present."""
    reserved_nodes: Annotated[int, Field(ge=0, le=100_000)] = 0
    """Nodes that are paid for whether they are used or not. They are filled first, and billed when idle."""
    namespaces: Annotated[list[_Namespace], Field(min_length=1, max_length=1024)] | None = None
    """Only deployments in these namespaces are placed here. Default: any. One that runs here already is
    not stopped, but cannot grow."""
    pod_template: Passthrough | None = None
    """What every pod here needs, such as a runtime class. A deployment's own template goes over it."""
    network: Network | None = None
    """What joins the nodes, for models that no single node holds."""
    mig: MIG | None = None
    """How new nodes are partitioned, for scaling from zero and for plans made without the Nodes."""

    rules = (
        Rule(
            "has(self.gpu) || has(self.gpuSpec)",
            lambda self: self.gpu is not None or self.gpu_spec is not None,
            "set gpu to a catalogue name, or describe the GPU in gpuSpec",
        ),
        Rule(
            "!has(self.gpuSpec) || (has(self.pricePerGPUHour) && has(self.nodeSelector)"
            " && size(self.nodeSelector) > 0)",
            lambda self: (
                self.gpu_spec is None or (self.price_per_gpu_hour is not None and bool(self.node_selector))
            ),
            "a pool with gpuSpec needs pricePerGPUHour and nodeSelector",
        ),
        Rule(
            "!has(self.mig) || !has(self.gpuAllocation) || self.gpuAllocation != 'DRA'",
            lambda self: self.mig is None or self.gpu_allocation != "DRA",
            "MIG slices are used only through the device plugin: remove mig or gpuAllocation",
        ),
        Rule(
            "!has(self.reservedNodes) || !has(self.maxNodes) || self.reservedNodes <= self.maxNodes",
            lambda self: self.max_nodes is None or self.reserved_nodes <= self.max_nodes,
            "reservedNodes must not exceed maxNodes, which counts the reserved ones too",
        ),
        Rule(
            "!has(self.reservedNodes) || self.reservedNodes == 0 || !has(self.spot) || !self.spot",
            lambda self: not (self.reserved_nodes and self.spot),
            "spot nodes cannot be reserved: remove spot or reservedNodes",
        ),
    )


class SliceCounts(Output):
    """A pool's MIG slices of one profile."""

    profile: str
    """Such as 1g.10gb."""
    total: int = 0
    """Slices on the nodes that can take pods."""
    free: int = 0
    """Those that no pod or booking holds."""
    wanted: int = 0
    """Slices that planned replicas are waiting for."""


class PoolCounts(Output):
    """What a pool has now."""

    nodes: int = 0
    """Nodes that match the selector, usable or not."""
    total_gpus: int = 0
    """Whole GPUs on the nodes that can take pods."""
    free_gpus: int = 0
    """Those that no pod or booking holds."""
    largest_free_replica_gpus: int = 0
    """The most GPUs that one new replica could get on one node."""
    wanted_gpus: int = 0
    """GPUs that planned replicas are waiting for."""
    wanted_nodes: int = 0
    """Nodes that would have to be added for them."""
    slices: list[SliceCounts] | None = None
    """MIG slices, by profile."""
