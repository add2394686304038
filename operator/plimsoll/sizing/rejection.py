"""Why something will not do: a cause and its figures. messages/rejections.py has the words."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class Verdict(StrEnum):
    """What status says of a candidate that lost."""

    NOT_ALLOWED = "NotAllowed"
    ILLEGAL = "Illegal"
    DOES_NOT_FIT = "DoesNotFit"
    MISSES_SLO = "MissesSLO"
    FAILED_BEFORE = "FailedBefore"
    NEEDS_LEADER_WORKER_SET = "NeedsLeaderWorkerSet"
    NO_ROOM = "NoRoom"
    TOO_FEW_REPLICAS = "TooFewReplicas"
    MAY_MISS_SLO = "MayMissSLO"
    COSTS_MORE = "CostsMore"
    SLOWER = "Slower"
    LOST_TIE = "LostTie"
    NOT_WORTH_MOVING = "NotWorthMoving"
    NOT_OFFERED = "NotOffered"


class Cause(Enum):
    """Each subclass lists the causes of the verdict that it is named for."""


class NotAllowed(Cause):
    """The spec or the pool rules it out."""

    POOL_CLOSED = auto()
    POOL_NO_LONGER_OPEN = auto()
    POOL_NOT_LISTED = auto()
    GPU_NOT_LISTED = auto()
    SPOT = auto()
    SPEC_CHANGED = auto()


class Illegal(Cause):
    """It would not start on any amount of memory."""

    DEGREE_BELOW_ONE = auto()
    SEVERAL_SLICES = auto()
    UNEVEN_NODES = auto()
    TP_WIDER_THAN_NODE = auto()
    ENGINES_WIDER_THAN_NODE = auto()
    ENGINES_IN_STAGES = auto()
    ADAPTERS_ACROSS_NODES = auto()
    ENGINES_ON_OLD_VLLM = auto()
    PARTLY_FILLED_NODES = auto()
    MORE_STAGES_THAN_LAYERS = auto()
    ENCODER_IN_STAGES = auto()
    SHARED_CACHE_PARTED = auto()
    EXPERT_PARALLEL_ON_DENSE = auto()
    TOO_FEW_EXPERTS = auto()
    CONTEXT_PARALLEL_DEGREE = auto()
    CONTEXT_PARALLEL_HEADS = auto()
    CONTEXT_PARALLEL_WINDOW = auto()
    VOCABULARY = auto()
    ATTENTION_HEADS = auto()
    KV_HEADS = auto()
    LINEAR_ATTENTION_HEADS = auto()
    LINEAR_ATTENTION_KEY_HEADS = auto()
    MAMBA_HEADS = auto()
    MAMBA_GROUPS = auto()
    WIDTH = auto()
    QUANTIZATION_BLOCK = auto()
    QUANTIZATION_GROUP = auto()
    WEIGHTS_CAPABILITY = auto()
    SPARSE_ATTENTION_CAPABILITY = auto()
    LATENT_FP8_CAPABILITY = auto()
    SPARSE_FP8_CAPABILITY = auto()
    FP8_CACHE_CAPABILITY = auto()
    FP8_CACHE_BACKEND = auto()
    CONTEXT_BEYOND_MODEL = auto()
    BATCH_BELOW_SEQUENCES = auto()
    BATCH_BELOW_ENCODER_CONTEXT = auto()
    BATCH_BELOW_MEDIA_ITEM = auto()
    SLICE_UTILIZATION = auto()
    NODES_ON_OLD_VLLM = auto()
    ASYNC_STAGES_ON_OLD_VLLM = auto()
    SPECULATING_STAGES_ON_OLD_VLLM = auto()
    EAGLE3_IN_STAGES = auto()
    UNKNOWN_SPECULATION = auto()
    NO_DRAFT_MODEL = auto()
    NO_MTP_LAYER = auto()
    MTP_TOKENS = auto()
    NO_EAGLE3 = auto()
    DRAFT_VOCABULARY = auto()
    DRAFT_WIDTH = auto()
    DRAFT_HEADS = auto()
    OLD_DRIVER = auto()


class DoesNotFit(Cause):
    """It lacks GPU memory."""

    WEIGHTS = auto()
    OVERHEAD = auto()
    MARGIN = auto()
    LONGEST_REQUEST = auto()
    RECURRENT_STATES = auto()
    WARM_UP = auto()
    WARM_UP_OF_PINNED_SEQUENCES = auto()
    DECLARED_REQUEST = auto()


class MissesSLO(Cause):
    """It starts, but is too slow."""

    AT_LIGHTEST_LOAD = auto()
    UNLESS_IDLE = auto()


class FailedBefore(Cause):
    """It was tried."""

    OUT_OF_MEMORY = auto()
    UNSCHEDULABLE = auto()


class NeedsLeaderWorkerSet(Cause):
    """The cluster cannot run a replica on several nodes."""

    NOT_INSTALLED = auto()


class NoRoom(Cause):
    """It works, but has nowhere to run. The first four are made of the others."""

    FOR_REPLICAS = auto()
    ON_PRESENT_NODES = auto()
    ON_PRESENT_OR_NEW_NODES = auto()
    IN_NAMESPACE_OR_POOL = auto()

    QUOTA = auto()
    UNSTATED = auto()
    BELOW_MIN = auto()
    ABOVE_MAX = auto()
    ABOVE_RATIO = auto()
    ABOVE_DEFAULT = auto()

    ALL_PARTITIONED = auto()
    NO_NODES = auto()
    ADDED_NODES_FULL = auto()
    NO_RESOURCE_SLICES = auto()
    FEW_GPUS = auto()
    FEW_SLICES = auto()
    FEW_WHOLE_NODES = auto()
    REPLICA_REQUESTS = auto()
    POD_REQUESTS = auto()

    NODES_UNAVAILABLE = auto()
    NODES_PARTITIONED = auto()
    NODES_WITH_DEVICE_PLUGIN = auto()
    NODES_WITH_DRA = auto()
    NODES_NOT_SELECTED = auto()
    NODES_TAINTED = auto()
    NODES_WITHOUT_SLICE = auto()

    OUT_OF_STOCK = auto()
    NEW_NODE_UNSUITED = auto()
    MAX_NODES = auto()
    SPOT_SHARE = auto()
    HELD = auto()


class TooFewReplicas(Cause):
    """The spec allows fewer than the load takes."""

    BOUNDED = auto()


class MayMissSLO(Cause):
    """It meets the SLO by the estimate, but not at the slow end of its range."""

    IF_SLOW = auto()


class CostsMore(Cause):
    """It works, and another is cheaper."""

    ONE_REPLICA = auto()
    SEVERAL_REPLICAS = auto()
    CARRIES_LESS = auto()
    IDLE_NEW_NODES = auto()
    MORE_FREE_GPUS = auto()


class Slower(Cause):
    """It works, and latency is the objective."""

    THAN_FASTEST = auto()


class LostTie(Cause):
    """It is level with the plan."""

    ON_COST = auto()
    ON_COST_AND_LATENCY = auto()


class NotWorthMoving(Cause):
    """It is as good as the running plan, or better."""

    ON_COST = auto()
    ON_COST_AND_LATENCY = auto()


class NotOffered(Cause):
    """It would work, if the pool had it."""

    SLICE = auto()


class BadProfile(Cause):
    """Of a PerformanceProfile and never of a candidate, so these alone have no verdict."""

    UNREADABLE = auto()
    OTHER_VLLM = auto()
    NOT_GENERATING = auto()
    NO_TIMES = auto()
    ILLEGAL = auto()
    DOES_NOT_FIT = auto()
    BEATS_BANDWIDTH = auto()
    BEATS_ARITHMETIC = auto()
    FAR_FROM_ESTIMATE = auto()
    AT_ODDS_WITH_LOAD = auto()


@dataclass(init=False, slots=True)
class Rejection:
    """`figures` are those that the cause's wording names."""

    cause: Cause
    figures: Mapping[str, object]

    def __init__(self, cause: Cause, /, **figures: object) -> None:
        self.cause, self.figures = cause, figures

    @property
    def verdict(self) -> Verdict:
        """The kind of cause."""
        return Verdict(type(self.cause).__name__)
