"""The status of an InferenceDeployment. `plimsoll plan -o json` prints the same plan and alternatives."""

from typing import Literal

from plimsoll.api.base import Object, Output

SleepPhase = Literal["Awake", "FallingAsleep", "Asleep", "Waking"]


class Condition(Output):
    """One aspect of the resource's state."""

    type: str
    """Ready, Reconciling and Stalled follow kstatus. Others add detail."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """The cause in one word."""
    message: str
    """The cause and, for a fault, the fix."""
    last_transition_time: str = ""
    """When status last changed."""
    observed_generation: int = 0
    """The generation that it describes."""


class MemoryPlan(Output):
    """How each GPU's memory is spent."""

    total_gib: float
    """What CUDA sees."""
    budget_gib: float
    """The part that vLLM may use."""
    weights_gib: float
    """This GPU's share of the weights."""
    overhead_gib: float
    """Activations, CUDA graphs and memory outside PyTorch."""
    kv_cache_gib: float
    """What is left for the KV cache."""
    kv_cache_tokens: int
    """Tokens that a replica's cache holds."""
    max_concurrency: float
    """Requests of maxContext that a replica's cache holds."""


class PredictedTimes(Output):
    """One end of the range of the predicted times."""

    ttft_ms: float
    """Time to the first token."""
    tpot_ms: float
    """Time per output token after the first."""
    latency_ms: float
    """Time to the last token."""


class Predicted(Output):
    """How the replicas together should serve the declared traffic."""

    requests_per_second: float
    """Requests finished."""
    output_tokens_per_second: float
    """Tokens generated."""
    input_tokens_per_second: float
    """Prompt tokens read."""
    percentile: int
    """The percentile of the three times that follow."""
    ttft_ms: float
    """Time to the first token."""
    tpot_ms: float
    """Time per output token after the first."""
    latency_ms: float
    """Time to the last token."""
    low: PredictedTimes | None = None
    """The three times on an engine at the fast end of the estimate's range."""
    high: PredictedTimes | None = None
    """The same at the slow end, which plans are sized for."""
    holds: bool | None = None
    """Whether the replicas keep up and meet the SLO even at the slow end."""
    replica_requests_per_second: float | None = None
    """The highest rate that one replica carries, when the traffic is a rate."""
    replica_concurrency: int | None = None
    """The most requests in flight on one replica, when the traffic is a concurrency."""
    limited_by: str
    """What sets that figure: ttft, tpot, latency, kv_cache, max_num_seqs or saturation."""
    bottleneck: str
    """The resource that runs out first."""
    headroom_percent: int
    """The part of the replicas' capacity that the declared load leaves unused."""
    prefix_hit_percent: float | None = None
    """The part of the prompts' tokens that the prefix cache serves, where the traffic has shared prefixes."""


class Cost(Output):
    """What the plan costs, in the currency of the pools' prices."""

    per_hour: float
    """The replicas' GPUs at their pool's price."""
    per_hour_with_new_nodes: float
    """The same with every node that must be added paid in full. Plans are ranked by this."""
    per_million_output_tokens: float | None = None
    """At the declared load."""
    per_million_input_tokens: float | None = None
    """At the declared load, for embedding and reranking models."""
    awake_per_hour: float | None = None
    """With scaling.minReplicas 0, the replicas that it runs when awake."""
    asleep_per_hour: float | None = None
    """With scaling.minReplicas 0, the CPU and memory of its wakers, at placeholder prices."""
    reference_prices: bool
    """The pool states no price, so these figures are placeholders."""


class Confidence(Output):
    """How far to trust the plan."""

    basis: Literal["estimated", "measured"] = "estimated"
    """Whether a benchmark or live traffic of this model and layout corrected the estimate."""
    profile: str | None = None
    """The PerformanceProfile of the benchmark."""
    time_factor: float | None = None
    """Its times over the estimated ones: above 1 is slower."""
    learnt_time_factor: float | None = None
    """The same from live traffic, which then takes the profile's place."""
    level: Literal["LikeMeasuredRuns", "Extrapolated"]
    """Whether the estimate was checked against runs like this one."""
    latency_error_percent: int
    """The median latency error on such runs or, when extrapolated, on the nearest: it may then be worse."""
    time_factor_low: float | None = None
    """Real times over predicted ones, at the fast end of the range."""
    time_factor_high: float | None = None
    """The same at the slow end."""
    kv_cache_error_gib: float
    """How far off the KV cache size may be."""
    extrapolations: list[str] = []
    """How this differs from the measured runs."""


class Place(Output):
    """Where replicas run, or would."""

    pool: str
    """The node pool."""
    gpu: str
    """Its GPU, or the MIG slice of it."""


class ReplicaLayout(Output):
    """How a replica is laid over GPUs, and in what precision."""

    mig_profile: str | None = None
    """The slice's profile."""
    tensor_parallel: int
    """GPUs that share each layer."""
    pipeline_parallel: int = 1
    """Stages that the layers are split into."""
    data_parallel: int = 1
    """Engines in a replica, each on tensorParallel GPUs with its own KV cache. They share the experts."""
    expert_parallel: bool = False
    """Each GPU holds whole experts, and not a part of every one."""
    nodes_per_replica: int = 1
    """Above 1, each replica is a LeaderWorkerSet group on that many whole nodes."""
    weights: str
    """The precision of the weights."""
    kv_cache: str
    """The precision of the KV cache."""


class PlanGroup(ReplicaLayout, Place):
    """Replicas of one shape."""

    replicas: int
    """How many."""
    cost_per_hour: float
    """Of their GPUs."""
    outgoing: bool | None = None
    """Set on a group that a move is replacing."""


class ScheduleStatus(Output):
    """What scaling.schedule asks for, before the ceilings."""

    min_replicas: int
    """The floor now."""
    ready_by: str | None = None
    """Set while replicas are started early, for this time."""
    next_min_replicas: int | None = None
    """The floor after that."""
    next_at: str | None = None
    """When that one holds, in UTC."""
    summary: str
    """The entries, and what ends each."""


class Plan(ReplicaLayout, Place):
    """What runs, and why. Replicas and cost are totals; the pool, GPU and layout are the largest group's."""

    groups: list[PlanGroup] = []
    """The replicas, by shape: one group for each pool that it runs in, and those that a move is replacing."""
    pools: str | None = None
    """The groups' pools, the largest first, as in h100+h200."""
    replicas: int
    """Replicas placed."""
    missing_replicas: int = 0
    """Replicas wanted, for which there is no room."""
    nodes_to_add: int = 0
    """Nodes that a node autoscaler must supply."""
    max_context: int
    """The longest request, in tokens."""
    max_num_seqs: int
    """The most requests that a replica runs at once, in each of its engines."""
    max_num_batched_tokens: int
    """The most tokens in one step."""
    gpu_memory_utilization: float
    """The part of each GPU that vLLM may use."""
    image: str
    """The vLLM image."""
    model_source: str
    """Where the model's config came from: ConfigMap, Catalogue or Hub."""
    memory: MemoryPlan
    """How each GPU's memory is spent."""
    predicted: Predicted | None = None
    """How it should serve the declared traffic. Absent at zero replicas."""
    cost: Cost
    """What it costs."""
    confidence: Confidence
    """How far to trust it."""
    reason: str
    """Why this plan, in one sentence."""
    warnings: list[str] = []
    """What may go wrong with it."""
    schedule: ScheduleStatus | None = None
    """What scaling.schedule asks for."""

    def with_groups(self, groups: list[PlanGroup]) -> "Plan":
        """Its totals count them all, and its layout is the largest one's."""
        if groups == self.groups:
            return self
        more = sum(each.cost_per_hour for each in groups) - sum(each.cost_per_hour for each in self.groups)
        totals = ("per_hour", "per_hour_with_new_nodes")
        cost = {name: round(getattr(self.cost, name) + more, 4) for name in totals}
        largest_first = sorted(groups, key=lambda each: -each.replicas)
        return self.model_copy(
            update=largest_first[0].model_dump(by_alias=False, exclude={"cost_per_hour", "outgoing"})
            | {
                "groups": groups,
                "pools": "+".join(dict.fromkeys(each.pool for each in largest_first)),
                "replicas": sum(each.replicas for each in groups),
                "cost": self.cost.model_copy(update=cost),
            }
        )

    def without_outgoing(self) -> "Plan":
        """As it will be once a move is over. Its memory, speed and reason are of that shape already."""
        return self.with_groups([each for each in self.groups if not each.outgoing])


class Alternative(Place):
    """A candidate that lost."""

    tensor_parallel: int | None = None
    """GPUs that share each layer. Absent when the whole pool is ruled out."""
    pipeline_parallel: int | None = None
    """Stages that the layers are split into."""
    data_parallel: int | None = None
    """Engines in a replica."""
    expert_parallel: bool | None = None
    """Whether each GPU holds whole experts."""
    nodes_per_replica: int | None = None
    """Nodes that one replica spans."""
    weights: str | None = None
    """The precision of the weights."""
    kv_cache: str | None = None
    """The precision of the KV cache."""
    replicas: int | None = None
    """Replicas that it would need."""
    cost_per_hour: float | None = None
    """What they would cost."""
    latency_ms: float | None = None
    """Their time to the last token, at the SLO's percentile."""
    verdict: str
    """NotAllowed, Illegal, DoesNotFit, MissesSLO, TooFewReplicas, NoRoom, FailedBefore,
    NeedsLeaderWorkerSet, MayMissSLO, CostsMore, Slower, LostTie, or NotWorthMoving for one that beats a
    running plan."""
    reason: str
    """The numbers behind the verdict."""


class Advice(Output):
    """A change that would pay, and that we do not make unasked."""

    reason: str
    """The kind of advice, in one word."""
    message: str
    """What to do, and why."""
    saving_per_month: float | None = None
    """What it would save. Negative when it would cost more."""


class HeadroomSummary(Output):
    """Observed headroom: 0 is none left, 1 is all. It is rewritten only when it changes materially."""

    percent: int | None = None
    """The lesser of throughput and KV cache headroom, in percent."""
    bottleneck: str | None = None
    """What runs out first."""
    throughput: float | None = None
    """Observed load against what the replicas can carry within the SLO."""
    kv_cache: float | None = None
    """KV cache not in use."""
    memory_bandwidth: float | None = None
    """Memory bandwidth not in use, of what can really be reached."""
    compute: float | None = None
    """Tensor core time not in use."""
    vram: float | None = None
    """Memory not allocated. vLLM takes its share at start, so this does not follow load."""
    recommended_replicas: int | None = None
    """Replicas that the observed traffic needs."""
    requests_per_second: float | None = None
    """Requests arriving, served or not."""
    ttft_p95_ms: float | None = None
    """The 95th percentile of the time to the first token."""
    tpot_p95_ms: float | None = None
    """The 95th percentile of the time per output token."""
    slo_missed: bool | None = None
    """Set while vLLM's counts prove that a target is missed."""
    cost_per_million_output_tokens: float | None = None
    """Of the tokens really served."""
    cost_per_million_tokens: float | None = None
    """The same, of input and output together."""
    oom_restarts: int | None = None
    """Times that the current pods ran out of host or GPU memory."""


class TrafficPeak(Output):
    """The busiest minutes of one day."""

    date: str
    """The day, in UTC."""
    observed_hours: int = 0
    """Hours observed, counted six at a time."""
    gpus: float
    """The GPUs that this traffic fills, with no headroom. The peak is where this is highest."""
    requests_per_second: float
    """Requests arriving."""
    concurrency: float
    """Requests in flight."""
    input_tokens: int
    """Mean prompt length."""
    output_tokens: int
    """Mean answer length."""
    shared_prefix_percent: int
    """The part of the prompts that the prefix cache served."""


class LearntSpeed(Output):
    """How fast a model really runs in one shape, from live traffic."""

    model: str
    """Its id, in lower case."""
    gpu: str
    """The GPU, or the MIG slice."""
    tensor_parallel: int
    """GPUs that share each layer."""
    pipeline_parallel: int
    """Stages that the layers are split into."""
    data_parallel: int
    """Engines in a replica."""
    weights: str
    """The precision of the weights."""
    kv_cache: str
    """The precision of the KV cache."""
    engine: str
    """A hash of vLLM's release and of the settings that change its speed."""
    time_factor: float = 1.0
    """A step's observed time over the estimated: above 1 is slower."""
    ttft_factor: float = 1.0
    """The same for the time to the first token."""

    @property
    def setup(self) -> Object:
        """All but the factors."""
        return self.model_dump(exclude={"time_factor", "ttft_factor"})


class DailyLoad(Output):
    """One day's load."""

    date: str
    """The day, in UTC."""
    peaks: str
    """A byte for each ten minutes, on a log scale, in base64."""


class ReplicaStart(Output):
    """How long one replica took to start."""

    pod: str
    """Its name."""
    ready_at: str
    """When it got ready."""
    seconds: int
    """From its creation until then, with the wait for a node."""


class SleepStatus(Output):
    """Where a model with scaling.minReplicas 0 stands."""

    phase: SleepPhase
    """In all but Awake, the wakers stand behind the Service."""
    since: str
    """When that began."""


def stored_phase(status: Object) -> SleepPhase | None:
    """Where the last reconcile left it, of this operator or an earlier one."""
    phase: SleepPhase | None = (status.get("sleep") or {}).get("phase")
    return phase


class AdapterStatus(Output):
    """One of model.adapters."""

    name: str
    """Its name."""
    state: Literal["Loaded", "Loading", "Failed", "Pending"]
    """Loaded in every serving replica, Failed in any, or Pending while none has told of it."""
    replicas: int
    """Serving replicas that have it."""
    reason: str
    """The cause in one word."""
    message: str
    """The cause and, for a failure, the fix."""


class InferenceDeploymentStatus(Output):
    """The plan, its rivals, and how it is doing."""

    observed_generation: int = -1
    """The generation that this status describes."""
    conditions: list[Condition] = []
    """Ready, Reconciling and Stalled as kstatus reads them, and more detail."""
    plan: Plan | None = None
    """What runs, and why."""
    alternatives: list[Alternative] = []
    """The candidates that lost."""
    advice: list[Advice] = []
    """Changes that would pay."""
    headroom: HeadroomSummary | None = None
    """Observed headroom."""
    traffic_peaks: list[TrafficPeak] = []
    """The observed peak of each recent day, on which traffic advice rests."""
    learnt_speeds: list[LearntSpeed] = []
    """Of the shapes that it has run in, the latest first. Plans of this model in the namespace use them."""
    daily_load: list[DailyLoad] = []
    """The last week, from which Headroom mode knows the daily pattern."""
    recent_starts: list[ReplicaStart] = []
    """The latest starts, by which a schedule and Headroom mode act early."""
    sleep: SleepStatus | None = None
    """Where a model with scaling.minReplicas 0 stands."""
    adapters: list[AdapterStatus] = []
    """How each LoRA adapter stands."""
    endpoint: str | None = None
    """The OpenAI-compatible base URL inside the cluster."""
    replicas: int = 0
    """Replicas that exist, of every shape. One that spans nodes counts once."""
    ready_replicas: int = 0
    """Replicas that serve."""
    selector: str | None = None
    """The pods' label selector, for autoscalers."""
