"""The sentence for each cause of a rejection."""

from collections.abc import Callable, Mapping
from string import Formatter
from typing import Any

from plimsoll.api.units import quantity_text
from plimsoll.cluster.nodes import NodeProblem
from plimsoll.messages.figures import TARGET_NAMES, counted, duration, gib, load_words, per_hour
from plimsoll.messages.shapes import TIE_BREAKS, why_doubtful, why_so_many
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.sizing.rejection import (
    BadProfile,
    Cause,
    CostsMore,
    DoesNotFit,
    FailedBefore,
    Illegal,
    LostTie,
    MayMissSLO,
    MissesSLO,
    NeedsLeaderWorkerSet,
    NoRoom,
    NotAllowed,
    NotOffered,
    NotWorthMoving,
    Rejection,
    Slower,
    TooFewReplicas,
)

_HAS = "and the {gpu.name} has {gpu.compute_capability}"
_LEAVES = "TP {tp} leaves {part:,} of the {layer} width of {width:,} on each GPU, which is not a multiple of"
_BUDGET = "vLLM may use {memory.budget_bytes:gib} of its {memory.total_bytes:gib}"
_SPENT = "{memory.weights_bytes:gib} of weights and {memory.overhead_bytes:gib} of overhead a GPU"
_LEFT = _SPENT + " leave {memory.kv_cache_bytes:gib}"
_MARGIN = "a margin of {memory.uncertainty_bytes:gib}"
_WARM_UP = "--gpu-memory-utilization {utilization:g} leaves too little memory for the sampler's warm-up"
_TIME = "P{percentile} {target:target}"
_REQUESTS = "{node} has the GPUs, but {free:resource} free, and a"
_COSTS = "{cost:per_hour} against {plan_cost:per_hour}"
_COSTS_AND_TIMES = _COSTS + " and {seconds:duration} end to end against {plan_seconds:duration}"
_LEVEL = ": a tie (within 3%), and the chosen plan wins because {tie_break:tie_break}"
_STAYS = ", but running pods move only when they must, or on a replan"
_CANNOT_HAVE_RUN = "it cannot have run on {replica.gpus} × {replica.gpu.name}, as "
_WOULD_TAKE = "{tokens_per_second:,.0f} tokens/s would take {usage:.0%} of the "
_BEATS_PHYSICS = (
    " of {replica.gpus} × {replica.gpu.name}, which is beyond the physical limit: check its GPU, layout "
    "and engineArgs, and that it measured one replica with no cached prompts"
)

# After a figure's colon comes a key of _FORMATS, `# noun` to count with it, or one of Python's own formats.
WORDING: Mapping[Cause, str] = {
    NotAllowed.POOL_CLOSED: "it is not open to namespace {namespace}",
    NotAllowed.POOL_NO_LONGER_OPEN: "the pool is no longer open to namespace {namespace}",
    NotAllowed.POOL_NOT_LISTED: "placement.pools leaves it out",
    NotAllowed.GPU_NOT_LISTED: "placement.gpus leaves it out",
    NotAllowed.SPOT: "it is a spot pool, and placement.allowSpot is not set",
    NotAllowed.SPEC_CHANGED: "the spec no longer allows it",
    Illegal.DEGREE_BELOW_ONE: "TP {tp} and PP {pp} must both be at least 1",
    Illegal.ADAPTERS_ACROSS_NODES: "model.adapters cannot be loaded into a replica of {nodes} nodes",
    Illegal.SEVERAL_SLICES: "MIG slices cannot work together, so a replica takes one and not {gpus}",
    Illegal.UNEVEN_NODES: "{nodes} nodes do not divide TP {tp} x PP {pp}, which is {gpus}",
    Illegal.TP_WIDER_THAN_NODE: "TP {tp} is more than the {gpus:# GPU} of a node",
    Illegal.ENGINES_WIDER_THAN_NODE: "DP {dp} × TP {tp} is more than the {gpus:# GPU} of a node",
    Illegal.ENGINES_IN_STAGES: "data-parallel engines are planned only in one stage, on one node",
    Illegal.ENGINES_ON_OLD_VLLM: "data-parallel engines are planned only from vLLM 0.11",
    Illegal.PARTLY_FILLED_NODES: (
        "TP {tp} × PP {pp} neither fits in the {gpus:# GPU} of a node nor fills whole nodes"
    ),
    Illegal.MORE_STAGES_THAN_LAYERS: "PP {pp} is more stages than the model's {layers} layers",
    Illegal.ENCODER_IN_STAGES: "an encoder cannot be split into {pp} pipeline stages",
    Illegal.SHARED_CACHE_PARTED: "PP {pp} separates layers that share a KV cache",
    Illegal.EXPERT_PARALLEL_ON_DENSE: (
        "expert parallelism needs a mixture of experts, and this model is dense"
    ),
    Illegal.TOO_FEW_EXPERTS: "{experts} experts cannot be split across {tp} GPUs",
    Illegal.CONTEXT_PARALLEL_DEGREE: "--decode-context-parallel-size {ways} does not divide TP {tp}",
    Illegal.CONTEXT_PARALLEL_HEADS: (
        "--decode-context-parallel-size {ways} needs that many GPUs for each of the {attention.kv_heads} KV "
        "heads, and must divide the query heads of each; this is TP {tp} with {attention.heads} query heads"
    ),
    Illegal.CONTEXT_PARALLEL_WINDOW: (
        "--decode-context-parallel-size does not support sliding-window attention"
    ),
    Illegal.VOCABULARY: "TP {tp} does not divide the vocabulary of {tokens:,}",
    Illegal.ATTENTION_HEADS: "TP {tp} does not divide the {heads} attention heads",
    Illegal.KV_HEADS: "TP {tp} neither divides nor is a multiple of the {heads} KV heads",
    Illegal.LINEAR_ATTENTION_HEADS: "TP {tp} does not divide the {heads} linear-attention heads",
    Illegal.LINEAR_ATTENTION_KEY_HEADS: "TP {tp} does not divide the {heads} linear-attention key heads",
    Illegal.MAMBA_HEADS: "TP {tp} does not divide the {heads} Mamba heads",
    Illegal.MAMBA_GROUPS: "TP {tp} does not divide the {groups} Mamba groups",
    Illegal.WIDTH: "TP {tp} does not divide the {layer} width of {width:,}",
    Illegal.QUANTIZATION_BLOCK: _LEAVES + " the {dtype} block of {step}",
    Illegal.QUANTIZATION_GROUP: _LEAVES + " the {dtype} group of {step}",
    Illegal.WEIGHTS_CAPABILITY: "{dtype} weights need compute capability {least}, " + _HAS,
    Illegal.SPARSE_ATTENTION_CAPABILITY: "sparse attention needs compute capability 9.0, " + _HAS,
    Illegal.LATENT_FP8_CAPABILITY: "an fp8 KV cache with latent attention needs compute capability 8.9, "
    + _HAS,
    Illegal.SPARSE_FP8_CAPABILITY: "an fp8 KV cache with sparse attention needs compute capability 9.0, "
    + _HAS,
    Illegal.FP8_CACHE_CAPABILITY: (
        "this model's attention runs on vLLM's Triton backend, where an fp8 KV cache needs compute "
        "capability 8.9, " + _HAS
    ),
    Illegal.FP8_CACHE_BACKEND: "the attention backend {backend} takes no fp8 KV cache on the {gpu.name}",
    Illegal.CONTEXT_BEYOND_MODEL: "a context of {tokens:,} tokens is beyond the model's {most:,}",
    Illegal.BATCH_BELOW_SEQUENCES: (
        "max-num-batched-tokens is {engine.max_num_batched_tokens:,}, "
        "below max-num-seqs of {engine.max_num_seqs:,}"
    ),
    Illegal.BATCH_BELOW_ENCODER_CONTEXT: (
        "max-num-batched-tokens is {engine.max_num_batched_tokens:,}, "
        "but an encoder must take its context of {engine.max_context:,} in one step"
    ),
    Illegal.BATCH_BELOW_MEDIA_ITEM: (
        "max-num-batched-tokens is {engine.max_num_batched_tokens:,}, but one image, video or sound of "
        "{tokens:,} tokens must fit in a step: raise it, or turn that input off with --limit-mm-per-prompt"
    ),
    Illegal.SLICE_UTILIZATION: (
        "gpu-memory-utilization is {asked:g}, but CUDA takes {cuda_gib:.2f} GiB of the {gpu.name} first, "
        "which leaves {most:g} at most"
    ),
    Illegal.NODES_ON_OLD_VLLM: "a replica on several nodes needs --nnodes, which came with vLLM 0.11.1",
    Illegal.ASYNC_STAGES_ON_OLD_VLLM: "pipeline stages with --async-scheduling need vLLM 0.15",
    Illegal.SPECULATING_STAGES_ON_OLD_VLLM: "pipeline stages with {method} speculation need vLLM 0.33",
    Illegal.EAGLE3_IN_STAGES: (
        "this vLLM is not known to run eagle3 speculation across the pipeline stages of {family}"
    ),
    Illegal.UNKNOWN_SPECULATION: (
        "this vLLM has no speculative method {method:.40}: use mtp, eagle3, draft_model, ngram or suffix"
    ),
    Illegal.NO_DRAFT_MODEL: "{method} speculation needs a draft: name it as model in --speculative-config",
    Illegal.NO_MTP_LAYER: (
        "mtp speculation needs a multi-token prediction layer, and this model has none that vLLM can run: "
        "use ngram or a draft model"
    ),
    Illegal.MTP_TOKENS: (
        "num_speculative_tokens is {tokens}, which is not a multiple of the {layers} prediction layers"
    ),
    Illegal.NO_EAGLE3: "vLLM cannot run eagle3 speculation on {family}: use another method",
    Illegal.DRAFT_VOCABULARY: (
        "the draft's vocabulary is {draft:,} and the model's is {tokens:,}: use a draft made for this model"
    ),
    Illegal.DRAFT_WIDTH: (
        "the EAGLE head is {draft:,} wide and the model is {width:,}: use a head made for this model"
    ),
    Illegal.DRAFT_HEADS: "TP {tp} does not divide the draft's {heads} attention heads",
    Illegal.OLD_DRIVER: "the image needs NVIDIA driver {least} or later, and the nodes have {newest}",
    DoesNotFit.WEIGHTS: "the weights need {memory.weights_bytes:gib} a GPU, and " + _BUDGET,
    DoesNotFit.OVERHEAD: f"it needs {_SPENT}, and {_BUDGET}",
    DoesNotFit.MARGIN: f"{_LEFT}, less than {_MARGIN}",
    DoesNotFit.LONGEST_REQUEST: (
        _LEFT + " for the KV cache, and one request of {engine.max_context:,} tokens "
        "needs {needed_bytes:gib} and " + _MARGIN
    ),
    DoesNotFit.RECURRENT_STATES: (
        _LEFT + " for the KV cache, and the recurrent states of {engine.max_num_seqs:,} sequences "
        "(--max-num-seqs) need {needed_bytes:gib} and " + _MARGIN
    ),
    DoesNotFit.WARM_UP: _WARM_UP,
    DoesNotFit.WARM_UP_OF_PINNED_SEQUENCES: _WARM_UP + " with --max-num-seqs {sequences}",
    DoesNotFit.DECLARED_REQUEST: "the KV cache does not hold one request of the declared length",
    MissesSLO.AT_LIGHTEST_LOAD: _TIME + " is {reached_and_target_seconds:over}",
    MissesSLO.UNLESS_IDLE: (
        _TIME + " is within {target_seconds:duration} only on an almost idle replica ({load:load}): it would "
        "take {replicas:# replica}"
    ),
    FailedBefore.OUT_OF_MEMORY: (
        "vLLM ran out of GPU memory on {memory_bytes:gib} per replica before, and this option has no more"
    ),
    FailedBefore.UNSCHEDULABLE: "the scheduler recently could not place its pods",
    NeedsLeaderWorkerSet.NOT_INSTALLED: (
        "a replica takes {nodes} nodes: install LeaderWorkerSet, which runs such groups"
    ),
    NoRoom.FOR_REPLICAS: "room for {placed} of {wanted:# replica}: {shortage:why}",
    NoRoom.ON_PRESENT_NODES: "{present:whys}",
    NoRoom.ON_PRESENT_OR_NEW_NODES: "{present:whys}; {new:why}",
    NoRoom.SPOT_SHARE: "placement.maxSpotPercent lets only {percent}% of them be on spot nodes",
    NoRoom.IN_NAMESPACE_OR_POOL: "{quota:why}; and in the pool, {pool:why}",
    NoRoom.QUOTA: (
        "ResourceQuota {name} limits {resource} to {hard:quantity}, others take {others:quantity} and a "
        "replica takes {each:quantity}: raise it to {needed:quantity}"
    ),
    NoRoom.UNSTATED: "{kind} {name} needs {field} on {of:holder}: set it in podTemplate",
    NoRoom.BELOW_MIN: (
        "LimitRange {name} has a min of {least:amount}, and {of:holder} asks for {has:quantity}: "
        "lower the min, or ask for more in podTemplate"
    ),
    NoRoom.ABOVE_MAX: (
        "LimitRange {name} has a max of {most:amount}, and {of:holder} needs {has:quantity}: "
        "raise the max, or ask for less in podTemplate"
    ),
    NoRoom.ABOVE_RATIO: (
        "LimitRange {name} allows a {resource} limit of {most:g} times the request, and {of:holder} has "
        "{has:.3g} times: bring them closer in podTemplate"
    ),
    NoRoom.ABOVE_DEFAULT: (
        "LimitRange {name} gives a default limit of {limit:amount}, and {of:holder} requests {has:quantity}: "
        "set its limit in podTemplate"
    ),
    NoRoom.HELD: "free GPUs on {nodes:# node} are held for an older or higher-priority deployment",
    NoRoom.ALL_PARTITIONED: "all the pool's GPUs are partitioned with MIG",
    NoRoom.NO_NODES: "no node has the labels {labels:labels}",
    NoRoom.ADDED_NODES_FULL: "no more fit on the nodes that the pool can add",
    NoRoom.NO_RESOURCE_SLICES: "no ResourceSlice offers its GPU",
    NoRoom.FEW_GPUS: "{gpus:# GPU} free{counts_own:own}, at most {most} on one node",
    NoRoom.FEW_SLICES: "{slices:# {profile} slice} free{counts_own:own}",
    NoRoom.FEW_WHOLE_NODES: "{nodes:# whole node} free{counts_own:own}, and a replica takes {needed}",
    NoRoom.REPLICA_REQUESTS: _REQUESTS + " replica requests {requested:resource}",
    NoRoom.POD_REQUESTS: _REQUESTS + " pod requests {requested:resource}",
    NoRoom.NODES_UNAVAILABLE: "{nodes:# node} {detail:node_problem}",
    NoRoom.NODES_PARTITIONED: "{nodes:# node} partitioned with MIG",
    NoRoom.NODES_WITH_DEVICE_PLUGIN: "{nodes:# node} with a device plugin, where the pods use DRA",
    NoRoom.NODES_WITH_DRA: "{nodes:# node} with DRA, where the pods use the device plugin",
    NoRoom.NODES_NOT_SELECTED: (
        "{nodes:# node} ruled out by the pod's selectors, its volumes or the driver version"
    ),
    NoRoom.NODES_TAINTED: "{nodes:# node} tainted {detail}",
    NoRoom.NODES_WITHOUT_SLICE: "{nodes:# node} without {detail} slices",
    NoRoom.OUT_OF_STOCK: "the node autoscaler recently failed to add nodes",
    NoRoom.NEW_NODE_UNSUITED: "a new node would not take the pod either",
    NoRoom.MAX_NODES: "maxNodes is {nodes}",
    TooFewReplicas.BOUNDED: "{candidate:why_so_many}, and the spec allows {candidate.planned_replicas:,}",
    MayMissSLO.IF_SLOW: "{candidate:why_doubtful}",
    CostsMore.ONE_REPLICA: _COSTS,
    CostsMore.SEVERAL_REPLICAS: _COSTS + ", for {replicas:# replica}",
    CostsMore.CARRIES_LESS: _COSTS + ": {candidate:why_so_many}",
    CostsMore.IDLE_NEW_NODES: _COSTS + ", with {nodes:# new node} paid in full",
    CostsMore.MORE_FREE_GPUS: "it adds no more to the bill, but takes {gpus:g} GPUs against {plan_gpus:g}",
    Slower.THAN_FASTEST: (
        "{seconds:duration} end to end, over 10% more than the fastest ({fastest_seconds:duration})"
    ),
    LostTie.ON_COST: _COSTS + _LEVEL,
    LostTie.ON_COST_AND_LATENCY: _COSTS_AND_TIMES + _LEVEL,
    NotWorthMoving.ON_COST: _COSTS + _STAYS,
    NotWorthMoving.ON_COST_AND_LATENCY: _COSTS_AND_TIMES + _STAYS,
    NotOffered.SLICE: "the pool has no such slice, and GPUs are never repartitioned for a plan",
    BadProfile.UNREADABLE: "{error}",
    BadProfile.OTHER_VLLM: "it measured vLLM {measured}, and this runs {running:version}: measure again",
    BadProfile.NOT_GENERATING: "profiles measure generation, and this model is not served for it",
    BadProfile.NO_TIMES: (
        "a stage at a fixed rate shows nothing about speed without ttftMeanMs and tpotMeanMs: add them"
    ),
    BadProfile.ILLEGAL: _CANNOT_HAVE_RUN + "{why:why}: check its GPU and layout",
    BadProfile.DOES_NOT_FIT: _CANNOT_HAVE_RUN
    + "the model and one request do not fit: check its GPU and layout",
    BadProfile.BEATS_BANDWIDTH: _WOULD_TAKE + "memory bandwidth" + _BEATS_PHYSICS,
    BadProfile.BEATS_ARITHMETIC: _WOULD_TAKE + "arithmetic" + _BEATS_PHYSICS,
    BadProfile.FAR_FROM_ESTIMATE: (
        "by stages[{stage}].{field}, it takes {factor:.2g} times as long as we estimate, and over {most:g} "
        "times faster or slower is treated as a mistake: check that figure, its unit, the GPU and the "
        "layout"
    ),
    BadProfile.AT_ODDS_WITH_LOAD: (
        "stages[{stage}].{field} is {stated:g}, but that stage's other figures make it {implied:.3g}: "
        "check them, and that its times are in milliseconds"
    ),
}


def rejection_words(rejection: Rejection) -> str:
    """A clause with no capital and no full stop, to go in a table or a longer sentence."""
    return _FORMATTER.vformat(WORDING[rejection.cause], (), rejection.figures)


def _resource_words(quantity: tuple[str, int]) -> str:
    resource, amount = quantity
    if resource == "cpu":
        return f"{amount / 1000:g} CPUs"
    if resource in ("memory", "ephemeral-storage"):
        return f"{amount / GIB:.0f} GiB of {resource}"
    return f"{amount} {resource}"


def _over_words(times: tuple[float, float]) -> str:
    """`420 ms at the lightest load, over the 300 ms target`; `just over` where both round alike."""
    reached, target = map(duration, times)
    return f"{reached} at the lightest load, {'just ' * (reached == target)}over the {target} target"


_NODE_PROBLEMS = {
    NodeProblem.DELETING: "being deleted",
    NodeProblem.CORDONED: "cordoned",
    NodeProblem.SHARES_GPUS: "sharing its GPUs",
    NodeProblem.NOT_READY: "not ready",
    NodeProblem.NO_GPUS: "offering no GPUs",
}
_FORMATS: Mapping[str, Callable[[Any], str]] = {
    "amount": lambda amount: f"{quantity_text(*amount)} {amount[0]}",
    "duration": duration,
    "gib": gib,
    "holder": lambda container: f"container {container}" if container else "the pod",
    "labels": lambda labels: ", ".join(f"{key}={value}" for key, value in labels.items()),
    "load": load_words,
    "node_problem": _NODE_PROBLEMS.__getitem__,
    "over": _over_words,
    "own": lambda counts_own: " (counting this deployment's own)" * counts_own,
    "per_hour": per_hour,
    "quantity": lambda amount: quantity_text(*amount),
    "resource": _resource_words,
    "target": TARGET_NAMES.__getitem__,
    "tie_break": TIE_BREAKS.__getitem__,
    "version": lambda version: ".".join(map(str, version)),
    "why": rejection_words,
    "why_doubtful": why_doubtful,
    "why_so_many": why_so_many,
    "whys": lambda rejections: ", ".join(map(rejection_words, rejections)),
}


class _FigureFormatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("# "):
            return counted(value, format_spec.removeprefix("# "))
        return _FORMATS[format_spec](value) if format_spec in _FORMATS else format(value, format_spec)


_FORMATTER = _FigureFormatter()
