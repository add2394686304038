"""What `plimsoll explain -o json` prints."""

from typing import Literal

from plimsoll.api.base import Output
from plimsoll.api.status import Advice, HeadroomSummary, MemoryPlan, Place, Plan, ReplicaLayout
from plimsoll.fleet.change import Change

SavingKind = Literal[
    "fp8Weights", "fp8KVCache", "fp8Both", "fourBit", "shorterContext", "looserSLO", "cacheAware"
]


class ImageLoad(Output):
    """The images in a request, and what they cost."""

    count: int
    """Images in a request."""
    width: int
    """In pixels."""
    height: int
    """In pixels."""
    tokens: int | None = None
    """Of them all, which are part of inputTokens. Absent where the model is not known."""
    encoder_ms: float | None = None
    """The encoder's time for them all, before any correction. Absent where no layout is chosen."""
    encoder_gib: float | None = None
    """What vLLM sets aside on a GPU for the encoder's peak and its cache, whatever is sent."""


class RequestLengths(Output):
    """One class of the declared requests."""

    share: float
    """Its part of all requests, from 0 to 1."""
    input_tokens: int
    """Mean prompt length."""
    output_tokens: int
    """Mean answer length."""
    images: ImageLoad | None = None
    """Its images."""


class Asked(Output):
    """What the spec asks for, with its defaults filled in."""

    load_unit: Literal["requestsPerSecond", "concurrency"]
    """The unit of every load in the explanation."""
    load: float
    """The declared load."""
    requests: list[RequestLengths]
    """The mix."""
    percentile: int
    """Of every time in the explanation."""
    ttft_ms: float | None = None
    """The target for the first token."""
    tpot_ms: float | None = None
    """The target for each later token."""
    latency_ms: float | None = None
    """The target for the last token."""
    objective: str
    """cost or latency."""
    headroom_percent: float
    """The part of each replica's capacity to leave unused."""


class State(Output):
    """Where the resource stands."""

    kind: str
    """Ready, Reconciling, Stalled or Paused."""
    reason: str
    """The cause in one word."""
    message: str
    """The cause and, for a fault, the fix."""


class Split(ReplicaLayout):
    """A replica's layout, with its name."""

    name: str
    """As the report writes it: TP4, PP2×TP8+EP, 1g.10gb."""


class Times(Output):
    """At the declared load and percentile."""

    ttft_ms: float
    """Time to the first token."""
    tpot_ms: float | None = None
    """Time per output token after the first. Absent for a model that writes none."""
    latency_ms: float
    """Time to the last token."""


class GPUMemory(MemoryPlan):
    """One GPU of the plan or, without a plan, of the candidate that comes closest."""

    gpu: str
    """The GPU, or the MIG slice of it."""
    layout: Split
    """With pipeline stages, the figures are those of the stage with least to spare."""
    outside_budget_gib: float
    """What vLLM leaves alone."""
    over_budget_gib: float = 0
    """By how much weights and overhead exceed the budget."""


class Bottleneck(Output):
    """What stops one replica from carrying more, and its state at that load."""

    summary: str
    """All of it in words."""
    limited_by: str
    """ttft, tpot, latency, kv_cache, max_num_seqs or saturation."""
    resource: str
    """memory_bandwidth, compute, kv_cache, interconnect or software."""
    replica_load: float
    """The most that one replica carries within the SLO."""
    running_requests: float | None = None
    """Requests in the batch."""
    kv_cache_percent: int | None = None
    """KV cache in use."""
    memory_bandwidth_percent: int | None = None
    """Of the datasheet's peak."""
    compute_percent: int | None = None
    """Of the datasheet's peak."""


class Considered(Place):
    """A candidate that the planner weighed. One that cannot start has no figures."""

    layout: Split | None = None
    """Absent when the whole pool is ruled out."""
    replicas: int | None = None
    """For the declared load, within the spec's bounds."""
    cost_per_hour: float | None = None
    """Of those replicas."""
    ttft_ms: float | None = None
    """Their time to the first token."""
    tpot_ms: float | None = None
    """Their time per output token after the first."""
    latency_ms: float | None = None
    """Their time to the last token."""
    verdict: str
    """Chosen, or a verdict of status.alternatives."""
    reason: str
    """The numbers behind the verdict."""


class Option(Output):
    """One way to spend the unit that a comparison is made in."""

    name: str
    """The layout and how many of it fill the unit: TP8, TP4×2, PP2×TP4, 8×TP1."""
    layout: Split
    """Of one replica."""
    chosen: bool = False
    """The plan has this layout."""
    replicas_per_unit: float
    """Below 1 when a replica spans nodes."""
    kv_cache_tokens: int | None = None
    """In one replica."""
    load_per_unit: float | None = None
    """Carried within the SLO, with no headroom taken off."""
    units_needed: int | None = None
    """Whole units for the declared load and its headroom."""
    times: Times | None = None
    """With the declared load spread over all the replicas that fill those units."""
    verdict: str | None = None
    """Illegal, DoesNotFit or MissesSLO; or NotOffered for a slice that works, but that the pool lacks."""
    reason: str | None = None
    """The numbers behind the verdict."""


class Comparison(Output):
    """Layouts side by side, whether or not the planner would weigh them, and whatever room there is."""

    pool: str
    """The node pool."""
    gpu: str
    """Its whole GPU."""
    unit: Literal["node", "gpu"]
    """What each option spends: a node or, for MIG slices, one GPU."""
    gpus_per_unit: int
    """The node's width, or 1."""
    options: list[Option]
    """The widest first."""


class Edit(Output):
    """One field of the spec to set."""

    path: str
    """Under spec: precision.weights."""
    value: str | int
    """As the manifest would have it."""


class Saving(Output):
    """An edit that makes the plan cheaper, found by planning again with it."""

    kind: SavingKind
    """Which of the changes that are tried."""
    title: str
    """The change in a few words."""
    edits: list[Edit]
    """Empty when it takes a checkpoint that the catalogue lacks."""
    action: str
    """The edits in words."""
    shape: str
    """The resulting plan in words."""
    cost_per_hour: float
    """Of the resulting plan, at the declared load."""
    saves_per_month: float
    """Against the plan. Savings do not add up."""
    catch: str
    """What it costs in other ways."""


class Savings(Output):
    """The edits that were tried."""

    offers: list[Saving] = []
    """The largest saving first."""
    no_saving: list[str] = []
    """The titles of those that save nothing."""
    notes: list[str] = []
    """What holds for all the offers."""


class CostStep(Output):
    """One step of a cost curve. It starts above the load at which the one before ends, or above 0."""

    up_to_load: float
    """The highest load at this cost."""
    cost_per_hour: float
    """Of the cheapest shape."""
    replicas: int
    """Of that shape."""
    layout: str
    """Its name, as in Split."""


class CostCurve(Output):
    """The least cost of each load on one type of GPU."""

    gpu: str
    """The whole GPU, also where slices of it are used."""
    steps: list[CostStep]
    """By rising load."""


class Swap(Output):
    """A load at which the cheaper of two GPUs changes."""

    load: float
    """Just above it, the GPU that was last the dearer is the cheaper."""
    cheaper_above: str
    """The GPU."""


class CostByLoad(Output):
    """Cost against load, with the SLO and headroom kept, and with as many GPUs as it takes."""

    summary: str
    """Which GPU is cheaper where, in words."""
    up_to_load: float
    """The end of the range searched, which starts at 0."""
    curves: list[CostCurve]
    """The plan's GPU first, then the others from the cheapest at the declared load."""
    swaps: list[Swap] = []
    """Between the first two curves, by rising load."""
    cheaper_at_scale: str | None = None
    """Which of those two carries a unit of load for less, once rounding to replicas no longer counts."""


class BreakEven(Output):
    """Self-hosting against a managed API at the prices given."""

    summary: str
    """The volume below which the API is cheaper, in words."""
    counted: Literal["output", "input"]
    """The tokens that volumes count: input for a model that writes none."""
    tokens_per_day: float | None = None
    """Below this the API is always cheaper. Absent when self-hosting never breaks even."""
    tokens_per_month: float | None = None
    """The same for 730 hours."""
    always_above_tokens_per_day: float | None = None
    """Above this self-hosting is always cheaper. Between the two, each added replica can tip it back."""
    declared_tokens_per_day: float
    """The declared load, all day."""
    api_per_month: float
    """The API's bill at the declared load."""
    self_hosted_per_month: float
    """The plan's GPUs and the fixed cost."""
    fixed_per_month: float
    """As given."""
    assumptions: list[str]
    """What the figures take for granted."""


class RooflinePoint(Output):
    """One kind of step on one GPU of a replica."""

    phase: Literal["decode", "prefill"]
    """A step that only decodes, or one that also holds prompts."""
    at: Literal["declared", "limit"]
    """At the declared load, or at the most that a replica carries."""
    tokens: float
    """In the step."""
    flops_per_byte: float
    """Arithmetic over the bytes of weights and KV cache that it moves."""
    tflops: float
    """Reached over the whole step, overheads included."""


class Roofline(Output):
    """The roof at x FLOPs a byte is min(peak_tflops, x * bandwidth_gb_per_second / 1000)."""

    gpu: str
    """The GPU, or the MIG slice of it."""
    precision: str
    """Of the arithmetic on most weights: fp32, bf16, fp8, int8 or fp4."""
    peak_tflops: float
    """The datasheet's, dense, in that precision."""
    bandwidth_gb_per_second: float
    """The datasheet's."""
    points: list[RooflinePoint]
    """Estimated."""


class Explanation(Output):
    """One InferenceDeployment."""

    namespace: str
    """The resource's."""
    name: str
    """The resource's."""
    model: str | None = None
    """The model's id. Absent when the spec cannot be read, as is `asked`."""
    asked: Asked | None = None
    """What the spec asks for."""
    placed: bool
    """Whether every replica has a place."""
    state: State | None = None
    """As the operator last wrote it; from files, only when something cannot be placed."""
    change: Change | None = None
    """With --cluster, what applying the files would do."""
    plan: Plan | None = None
    """As in status."""
    observed: HeadroomSummary | None = None
    """status.headroom, for a running resource."""
    memory: GPUMemory | None = None
    """How each GPU's memory is spent."""
    bottleneck: Bottleneck | None = None
    """What limits a replica."""
    candidates: list[Considered] = []
    """The chosen one, those that work from the cheapest up, then the rest."""
    comparison: Comparison | None = None
    """The ways to spend a node of the plan's pool."""
    advice: list[Advice] = []
    """As in status: what the operator suggests."""
    savings: Savings | None = None
    """Edits to the spec that would cost less."""
    cost_by_load: CostByLoad | None = None
    """What other loads would cost on each GPU."""
    break_even: BreakEven | None = None
    """With --api-price."""
    roofline: Roofline | None = None
    """Where the plan's steps stand against the GPU's peaks."""
    notes: list[str] = []
    """What is left out or out of date, and why."""


class Explanations(Output):
    """The whole output."""

    deployments: list[Explanation]
    """In the files' order."""
    assumptions: list[str] = []
    """What was taken for granted."""
