"""The spec of an InferenceDeployment. Field docstrings become `kubectl explain` text."""

import math
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from plimsoll.api.base import DNS_NAME_PATTERN, Count, Duration, Input, Passthrough, Rule
from plimsoll.api.cron import checked_cron, checked_zone
from plimsoll.api.units import SECONDS_PER_DAY, parse_duration_seconds
from plimsoll.sizing.traffic import SLO, Images, Load, Mix, Prefixes, RequestClass

_DEFAULT_CONCURRENCY = 8
_MAX_REPLICAS = 10_000
MOST_EDGE_PIXELS = 100_000

# These reach vLLM's command line, so none may start with a dash.
_ID_PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_./:@+-]*$", max_length=253)]
_ServedName = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9_/][A-Za-z0-9_./:@+-]*$", max_length=253)
]  # or a path
_HubId = Annotated[str, Field(pattern=rf"^{_ID_PART}(/{_ID_PART})?$", max_length=200)]
_ObjectName = Annotated[str, Field(pattern=DNS_NAME_PATTERN, max_length=253)]
_Hostname = Annotated[str, Field(pattern=rf"^(\*\.)?{DNS_NAME_PATTERN[1:]}", max_length=253)]
_Key = Annotated[str, Field(pattern=r"^[-._a-zA-Z0-9]+$", max_length=253)]
VllmVersion = Annotated[str, Field(pattern=r"^v?[0-9]{1,4}\.[0-9]{1,4}(\.[0-9]{1,4})*$", max_length=30)]
_Precision = Literal["native", "fp8", "cheapest"]


class ConfigReference(Input):
    """A ConfigMap in this namespace that holds the model's config.json."""

    name: _ObjectName
    """The ConfigMap's name."""
    key: _Key = "config.json"
    """The key of the config. A key named hf_quant_config.json beside it is read too."""


class TokenReference(Input):
    """A Secret in this namespace that holds a Hugging Face token."""

    name: _ObjectName
    """The Secret's name."""
    key: _Key = "token"
    """The key of the token."""


class WeightSource(Input):
    """Where the weights come from."""

    uri: Annotated[str, Field(pattern=r"^(s3|gs|az)://[^ ]+$", max_length=1024)] | None = None
    """A folder of safetensors in a bucket (s3://, gs:// or az://), streamed at start."""
    volume: Passthrough | None = None
    """A pod volume, such as {persistentVolumeClaim: {claimName: models}}. It is mounted read-only."""
    path: Annotated[str, Field(max_length=1024)] | None = None
    """The model's folder inside the volume. Default: its root."""

    rules = (
        Rule(
            "has(self.uri) != has(self.volume)",
            lambda self: (self.uri is None) != (self.volume is None),
            "set either uri or volume",
        ),
        Rule(
            "!has(self.path) || has(self.volume)",
            lambda self: self.path is None or self.volume is not None,
            "path goes with volume; put a bucket's folder in uri",
        ),
    )


class Cache(Input):
    """A volume that keeps downloads and compiled graphs between starts."""

    claim_name: _ObjectName
    """A PersistentVolumeClaim in this namespace. Replicas on several nodes need ReadWriteMany."""


class Adapter(Input):
    """A LoRA adapter, as PEFT saves it: adapter_config.json and adapter_model.safetensors."""

    name: _Word
    """The model name that clients ask for."""
    id: _HubId | None = None
    """Its Hugging Face id. The pods download it with model.tokenFrom."""
    revision: _Word = "main"
    """A branch, tag or commit on the Hub."""
    source: WeightSource | None = None
    """A bucket or a volume, in place of id. A volume that the pods do not yet mount replaces them."""
    rank: Annotated[int, Field(ge=1, le=512)] | None = None
    """Its rank, r. The pods keep room for the highest. Default: 64, or 16 for a mixture of experts."""

    rules = (
        Rule(
            "has(self.id) != has(self.source)",
            lambda self: (self.id is None) != (self.source is None),
            "set either id or source",
        ),
    )


class ModelSpec(Input):
    """The model, and where to get it."""

    id: _HubId
    """The Hugging Face id, such as meta-llama/Llama-3.3-70B-Instruct. Any such name with configFrom."""
    revision: _Word = "main"
    """A branch, tag or commit on the Hub."""
    task: Literal["generate", "embed", "score"] | None = None
    """What the model is served for. Default: what its config says."""
    served_names: Annotated[list[_ServedName], Field(min_length=1, max_length=16)] | None = None
    """The names that clients ask for. Default: the id."""
    max_context: Count | None = None
    """The longest request in tokens, prompt and answer together (8192, 32K). Default: the model's,
    capped at 32K unless a declared request is longer. It never shrinks by itself."""
    config_from: ConfigReference | None = None
    """Size from this config.json, for private models and closed networks. Default: the built-in
    catalogue, then the Hub."""
    token_from: TokenReference | None = None
    """The token that the pods download a gated model with. The operator sizes with it too, if it runs
    with --read-hub-tokens."""
    source: WeightSource | None = None
    """Where the pods get the weights. Default: the Hub."""
    cache: Cache | None = None
    """Keeps downloads and compiled graphs between starts."""
    adapters: Annotated[list[Adapter], Field(max_length=64)] = []
    """LoRA adapters, served beside the model. They come and go with no restart, but for the first,
    and one that outgrows the room in the pods."""
    trust_remote_code: bool = False
    """Lets vLLM run Python code that ships with the model."""
    weight_bytes: Count | None = None
    """The size of the loaded weights (140G, 65Gi), in place of our figure. With kvBytesPerToken it
    lets an architecture that we do not know be sized."""
    kv_bytes_per_token: Count | None = None
    """KV cache per token over all layers and GPUs, at 16 bits, in place of our figure."""


class Precision(Input):
    """Precision never drops unless it is asked for here."""

    weights: _Precision = "native"
    """native keeps the checkpoint's, fp8 quantizes at load, cheapest takes whichever costs less."""
    kv_cache: _Precision = "native"
    """The same choice for the KV cache."""


class TextRequest(Input):
    """One kind of request."""

    weight: Annotated[float, Field(gt=0, le=1e9)] = 1
    """Its share of the mix, relative to the others."""
    input_tokens: Count = 1000
    """Mean prompt length."""
    output_tokens: Count = 250
    """Mean answer length. Embedding and reranking models have none."""
    spread_percent: Annotated[int, Field(ge=0, le=100)] = 0
    """Lengths vary evenly by this much either side of their means."""
    shared_prefix_percent: Annotated[int, Field(ge=0, le=99)] = 0
    """The part of the prompt that is a shared prefix."""

    def request_class(self) -> RequestClass:
        """In the sizing engine's terms."""
        spread, shared = self.spread_percent / 100, self.shared_prefix_percent / 100
        return RequestClass(self.input_tokens, self.output_tokens, self.weight, spread, shared)


class RequestImages(Input):
    """The images in each request. Their tokens are added to inputTokens, which is then the text alone."""

    count: Annotated[int, Field(ge=1, le=10_000)] = 1
    """Images in a request."""
    width: Annotated[int, Field(ge=1, le=MOST_EDGE_PIXELS)]
    """In pixels, as sent."""
    height: Annotated[int, Field(ge=1, le=MOST_EDGE_PIXELS)]
    """In pixels, as sent."""


class Request(TextRequest):
    """One kind of request."""

    distinct_prefixes: Annotated[int, Field(ge=1, le=10**9)] = 1
    """How many prefixes are in use at one time at this load: prompts, documents or conversations."""
    requests_per_prefix: Annotated[float, Field(gt=1, le=1e9)] | None = None
    """Mean requests with a prefix before another replaces it, as a conversation's turns. Default: no end."""
    prefix_set: Annotated[str, Field(min_length=1, max_length=63)] | None = None
    """Kinds of request that give the same name here share their prefixes. Default: each has its own."""
    images: RequestImages | None = None
    """The images in each request. Their tokens are added to inputTokens, which is then the text alone."""

    def request_class(self) -> RequestClass:
        """In the sizing engine's terms. The images' tokens depend on the model, so they are not yet in it."""
        text, images = super().request_class(), self.images
        if self.shared_prefix_percent and (self.distinct_prefixes > 1 or self.requests_per_prefix):
            uses = self.requests_per_prefix or math.inf
            text = replace(text, prefixes=Prefixes(self.distinct_prefixes, uses, self.prefix_set or ""))
        return replace(text, images=Images(images.count, images.width, images.height)) if images else text


class Traffic(Input):
    """The peak load to size for. Default: 8 concurrent requests of 1000 tokens in and 250 out."""

    requests_per_second: Annotated[float, Field(gt=0, le=1e7)] | None = None
    """Requests arrive at random at this mean rate."""
    concurrency: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """This many requests are always in flight."""
    tokens_per_day: Count | None = None
    """Output tokens a day (200M), spread evenly over it. Input tokens for embedding and reranking."""
    requests: Annotated[list[Request], Field(min_length=1, max_length=32)] | None = None
    """A weighted mix of lengths."""

    rules = (
        Rule(
            "[has(self.requestsPerSecond), has(self.concurrency), has(self.tokensPerDay)]"
            ".filter(given, given).size() <= 1",
            lambda self: [self.requests_per_second, self.concurrency, self.tokens_per_day].count(None) >= 2,
            "set only one of requestsPerSecond, concurrency and tokensPerDay",
        ),
    )

    def mix(self) -> Mix:
        """The requests, in the sizing engine's terms."""
        return tuple(request.request_class() for request in self.requests or [Request()])

    def load(self, mix: Mix | None = None) -> Load:
        """The load on all replicas together. `mix` stands in for the declared one."""
        if self.requests_per_second:
            return Load("rate", self.requests_per_second)
        if self.tokens_per_day:
            mix = mix or self.mix()
            tokens = sum(each.weight * (each.output_tokens or each.input_tokens) for each in mix)
            tokens_per_request = tokens / sum(each.weight for each in mix)
            return Load("rate", self.tokens_per_day / SECONDS_PER_DAY / tokens_per_request)
        return Load("concurrency", self.concurrency or _DEFAULT_CONCURRENCY)


class LatencyTargets(Input):
    """Latency targets. Each is optional."""

    ttft: Duration | None = None
    """Time to the first token (500ms)."""
    tpot: Duration | None = None
    """Time per output token after the first (40ms)."""
    latency: Duration | None = None
    """Time to the last token (30s)."""
    percentile: Literal[50, 90, 95, 99] = 95
    """The share of requests that must meet the targets."""

    def targets(self) -> SLO:
        """The targets, in the sizing engine's terms."""
        ttft, tpot, latency = (
            parse_duration_seconds(text) if text else None for text in (self.ttft, self.tpot, self.latency)
        )
        return SLO(ttft, tpot, latency, self.percentile)


class Placement(Input):
    """Limits and pins. A pin is obeyed against our estimate, unless vLLM would certainly refuse it."""

    pools: Annotated[list[_Word], Field(max_length=64)] | None = None
    """Only these pools."""
    gpus: Annotated[list[Annotated[str, Field(max_length=100)]], Field(max_length=64)] | None = None
    """Only these GPUs (H200-SXM, h100) and their MIG slices, or only these slices (H100-SXM-MIG-2g.20gb)."""
    tensor_parallel: Annotated[int, Field(ge=1, le=128)] | None = None
    """Exactly this many GPUs share each layer."""
    pipeline_parallel: Annotated[int, Field(ge=1, le=128)] | None = None
    """Exactly this many pipeline stages. 1 also keeps a replica on one node."""
    allow_spot: bool = False
    """Lets spot pools be used."""
    max_spot_percent: Annotated[int, Field(ge=0, le=100)] = 100
    """With allowSpot, the largest share of the replicas that may be on spot nodes, rounded down."""
    allow_mig: bool = True
    """Lets MIG slices be used."""


class ScheduleEntry(Input):
    """A floor under the replica count, from the times that a cron expression names."""

    cron: Annotated[str, Field(max_length=200), AfterValidator(checked_cron)]
    """When the replicas must be ready, as in a CronJob: "0 8 * * 1-5". With * for the minute, the
    hours in which they must be: "* 8-17 * * 1-5"."""
    time_zone: Annotated[str, Field(max_length=64), AfterValidator(checked_zone)] = "UTC"
    """An IANA name, such as Europe/Berlin."""
    min_replicas: Annotated[int, Field(ge=0, le=_MAX_REPLICAS)]
    """The fewest replicas from then on. It never lowers scaling.minReplicas."""
    duration: Duration | None = None
    """How long it holds. Default: until another entry with no duration fires or, if there is none,
    until midnight."""


class Wake(Input):
    """What each of a sleeping model's two wakers holds while it wakes. Past a limit, callers get 503."""

    timeout: Duration = "5m"
    """The longest that a request waits."""
    max_requests: Annotated[int, Field(ge=1, le=10_000)] = 100
    """The most requests that wait."""
    max_bytes: Count = 64 * 2**20
    """The most that their bodies and headers take together (64Mi)."""


class Scaling(Input):
    """Who sets the replica count."""

    mode: Literal["Planned", "Headroom", "External"] | None = None
    """Planned sizes for the declared traffic, Headroom follows the observed traffic, and External
    obeys spec.replicas for an HPA or KEDA. Default: spec.replicas if it is set, else Planned."""
    min_replicas: Annotated[int, Field(ge=0, le=_MAX_REPLICAS)] = 1
    """The fewest replicas that we choose. With 0 an idle model sleeps, and a request wakes it."""
    max_replicas: Annotated[int, Field(ge=1, le=_MAX_REPLICAS)] | None = None
    """The most replicas that we choose."""
    scale_down_after: Duration = "15m"
    """In Headroom mode, replicas go only once they have not been needed for this long. With
    minReplicas 0, the model sleeps once it has had no request for this long."""
    schedule: Annotated[list[ScheduleEntry], Field(max_length=32)] = []
    """Times at which more replicas must be ready, in Planned and Headroom mode."""
    wake: Wake = Field(default_factory=Wake)
    """With minReplicas 0, the limits on requests that wait for the model to wake."""

    rules = (
        Rule(
            "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",
            lambda self: self.max_replicas is None or self.min_replicas <= self.max_replicas,
            "minReplicas must not exceed maxReplicas",
        ),
    )


class Canary(Input):
    """A trial of each edit that replaces the pods, on a few replicas beside the running ones."""

    percent: Annotated[int, Field(ge=1, le=50)] = 10
    """Its share of the replicas, and so of the traffic. At least one replica is started."""
    duration: Duration = "10m"
    """How long it must serve before it can pass."""
    min_requests: Annotated[int, Field(ge=1, le=10**9)] = 100
    """Requests that it must answer before it can pass."""
    max_slowdown_percent: Annotated[float, Field(ge=0, le=10_000)] = 20
    """How much longer its mean TTFT and TPOT may be than the running pods', at like load."""
    max_extra_error_percent: Annotated[float, Field(ge=0, le=100)] = 1
    """The share of requests that it may fail, beyond the share that the running pods fail."""
    promotion: Literal["Automatic", "Manual"] = "Automatic"
    """Manual waits for the annotation plimsoll.dev/promote. One that fails is withdrawn either way."""


class Rollout(Input):
    """How changes reach the pods."""

    allow_downtime: bool = False
    """Lets a change or a node drain stop the last serving replica, or several at once, when there are
    no spare GPUs. Otherwise it waits for room, and the resource says Stalled."""
    max_surge: Annotated[int, Field(ge=1, le=_MAX_REPLICAS)] = 1
    """New replicas that an edit starts at a time on spare GPUs, once its first one serves."""
    canary: Canary | None = None
    """Tries each edit on a share of the traffic first."""


class EnvVar(Input):
    """An environment variable, as in a pod."""

    name: Annotated[str, Field(min_length=1, max_length=253)]
    """Its name."""
    value: str | None = None
    """Its value."""
    value_from: Passthrough | None = None
    """A Secret, ConfigMap or field to read it from."""

    rules = (
        Rule(
            "!has(self.valueFrom) || !has(self.value) || size(self.value) == 0",
            lambda self: self.value_from is None or not self.value,
            "set either value or valueFrom",
        ),
    )


class EngineSpec(Input):
    """The vLLM server."""

    image: _Word | None = None
    """The container image. Default: the operator's, as it was when this was planned."""
    version: VllmVersion | None = None
    """The vLLM version in the image (0.19.0), which decides its flags. Default: read from the tag."""
    args: Annotated[list[Annotated[str, Field(max_length=65_536)]], Field(max_length=256)] = []
    """More vLLM arguments, one word an item. Those that change sizing are taken into account, or
    refused with the field to use."""
    env: Annotated[list[EnvVar], Field(max_length=256)] = []
    """More environment variables."""


class ApiKeyReference(Input):
    """A Secret in this namespace that holds an API key."""

    name: _ObjectName
    """The Secret's name."""
    key: _Key = "api-key"
    """The Secret's key that holds it."""


class NetworkPolicySpec(Input):
    """Shuts out all but these peers, the operator's scrapes and the resource's own pods."""

    allow_from: Annotated[list[Passthrough], Field(max_length=64)] = []
    """Who may reach port 8000: peers as in a NetworkPolicy (podSelector, namespaceSelector, ipBlock)."""


class GatewayReference(Input):
    """A Gateway that serves the model at /NAMESPACE/NAME/v1."""

    name: Annotated[str, Field(pattern=DNS_NAME_PATTERN, max_length=63)]
    """The Gateway's name."""
    namespace: Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)] | None = None
    """Its namespace. Default: this one."""
    section_name: _ObjectName | None = None
    """One of its listeners. Default: all that allow the route."""
    hostnames: Annotated[list[_Hostname], Field(max_length=16)] = []
    """The hosts to answer for. Default: those of the listeners."""
    picker: bool = True
    """With routing: CacheAware, makes an InferencePool and its endpoint picker. Otherwise the route leads
    to the Service and its router."""


class EndpointSpec(Input):
    """Who may call the model."""

    api_key_from: ApiKeyReference | None = None
    """The bearer token that every path but those of health and metrics demands."""
    network_policy: NetworkPolicySpec | None = None
    """Makes a NetworkPolicy for the pods. The cluster's network plugin must enforce it."""
    gateway: GatewayReference | None = None
    """Writes an HTTPRoute to this Gateway, for the inference paths alone."""
    routing: Literal["Service", "CacheAware"] = "Service"
    """Service spreads connections at random. CacheAware runs vllm-router behind the same name, which
    sends a prompt to the replica that has its prefix cached. A change replaces the pods."""
    shared_name: Annotated[str, Field(pattern=r"^[a-z]([-a-z0-9]*[a-z0-9])?$", max_length=56)] | None = None
    """Also serves the model at a Service of this name, which lists and routes all the models of this
    namespace that give the same one."""


class InferenceDeploymentSpec(Input):
    """A model, its traffic and its latency targets."""

    model: ModelSpec
    """The model, and where to get it."""
    precision: Precision = Field(default_factory=Precision)
    """Whether weights and KV cache may be quantized."""
    traffic: Traffic = Field(default_factory=Traffic)
    """The peak load to size for. Default: 8 concurrent requests of 1000 tokens in and 250 out."""
    slo: LatencyTargets = Field(default_factory=LatencyTargets)
    """Latency targets."""
    objective: Literal["cost", "latency"] = "cost"
    """cost takes the cheapest plan; latency the cheapest within 10% of the fastest."""
    headroom_percent: Annotated[int, Field(ge=0, le=90)] = 15
    """The part of each replica's capacity to leave unused at the declared load."""
    placement: Placement = Field(default_factory=Placement)
    """Limits and pins."""
    replicas: Annotated[int, Field(ge=0, le=_MAX_REPLICAS)] | None = None
    """The /scale target. Obeyed when scaling.mode is unset or External, otherwise ignored."""
    scaling: Scaling = Field(default_factory=Scaling)
    """Who sets the replica count, and within what bounds."""
    rollout: Rollout = Field(default_factory=Rollout)
    """How changes reach the pods."""
    engine: EngineSpec = Field(default_factory=EngineSpec)
    """The vLLM image, arguments and environment."""
    endpoint: EndpointSpec = Field(default_factory=EndpointSpec)
    """Who may call the model. Default: anything that can reach the Service."""
    pod_template: Passthrough | None = None
    """A pod template (metadata and spec) merged over the generated pod. The container is named vllm."""
    paused: bool = False
    """Stops reconciling. Pods keep running."""

    @property
    def leaves_count_to_us(self) -> bool:
        """As against spec.replicas, or an autoscaler that sets it."""
        mode = self.scaling.mode
        return mode in ("Planned", "Headroom") or (mode is None and self.replicas is None)
