"""What each GPU of each pipeline stage holds once the model has loaded."""

from dataclasses import dataclass, replace
from functools import lru_cache

from plimsoll.sizing.architecture.layers import Attention, Experts, LatentAttention, LayerGroup, Matrix, shard
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.hardware.gpus import MIB
from plimsoll.sizing.replica import Lora, Replica

Layers = tuple[tuple[LayerGroup, int], ...]

# Families whose stages hold only the tables that they use, in vLLM 0.10, 0.12, 0.19 and 0.35 alike. Others,
# such as Mixtral, build the token table and the head on every stage, in some releases or in all.
_KEEPS_TABLES_AT_THE_ENDS = frozenset(
    {
        *("deepseek_v2", "deepseek_v3", "deepseek_v32", "glm_moe_dsa", "kimi_k2"),
        *("glm4_moe", "granite", "llama", "minimax_m2", "mistral", "nemotron-nas", "qwen2", "qwen3"),
    }
)
_SPLITS_POSITIONS = frozenset({"bert", "roberta", "xlm-roberta"})

# Each came between two releases that were read. Memory is charged for from the earlier, or until the later.
_PADS_EXPERTS = (0, 21, 0)
_PADS_HOPPER_EXPERTS = (0, 34, 0)
_FREES_MXFP4_SCALES = (0, 27, 0)  # before, Triton's reordered scales are a second copy


@dataclass(frozen=True, slots=True)
class Stage:
    """One pipeline stage: how many layers of each group it runs."""

    layers: Layers
    first: bool
    last: bool


@lru_cache(maxsize=1024)
def stages(model: ModelShape, count: int) -> tuple[Stage, ...]:
    """vLLM deals layers evenly, and gives the remainder to the stages just before the last."""
    count = min(count, model.layers)
    each, extra = divmod(model.layers, count)
    found, start = [], 0
    for stage in range(count):
        stop = start + each + (count - 1 - extra <= stage < count - 1)
        held = ((group, sum(start <= index < stop for index in group.indices)) for group in model.groups)
        found.append(Stage(tuple(pair for pair in held if pair[1]), stage == 0, stage == count - 1))
        start = stop
    return tuple(found)


def _round_up(size: int, step: int) -> int:
    return shard(size, step) * step


def _allocated(size: float) -> float:
    """PyTorch rounds large tensors up to 2 MiB, and reuses the rest only if it is over 1 MiB."""
    spare = -size % (2 * MIB)
    return size + spare if size >= 10 * MIB and spare <= MIB else size


def _loaded_bytes(replica: Replica, matrix: Matrix) -> float:
    format_ = matrix.format
    if format_.block and replica.gpu.fp8_flops is None:
        # Marlin has no block scales, so each row gets its own 16-bit copy.
        return matrix.parameters * (1 + 2 / format_.group)
    if format_.has_zero_points and replica.gpu.compute_capability == 9 and matrix.copies == 1:
        # Hopper's kernel widens them to 16 bits, like the scales.
        return _allocated(matrix.parameters * (int(format_.bits) + 32 / format_.group) / 8)
    return _allocated(matrix.bytes)


def _expert_tile(replica: Replica, experts: Experts) -> int:
    """What the kernel that vLLM picks pads one GPU's part of an expert's width to."""
    capability, version, dtype = replica.gpu.compute_capability, replica.engine.version, experts.format.dtype
    if dtype == "mxfp4":
        return 64 if _runs_triton_mxfp4(replica) else 128
    if version < _PADS_EXPERTS:
        return 1
    if capability >= 10 and dtype in ("bf16", "fp8", "nvfp4") and not experts.format.block:  # TensorRT-LLM
        return {"fp8": 16, "nvfp4": 64}.get(dtype, 128) if experts.gated else 128
    if capability == 9 and dtype == "fp8" and not (experts.gated or experts.format.block):
        return 128  # FlashInfer's CUTLASS
    if dtype == "bf16":
        return 32 if capability == 9 and version >= _PADS_HOPPER_EXPERTS else 1
    return 1 if dtype == "fp32" or (dtype == "fp8" and replica.gpu.fp8_flops) else 64  # Marlin


def _runs_triton_mxfp4(replica: Replica) -> bool:
    return replica.gpu.compute_capability == 9 and replica.model.family == "gpt_oss"


def _matrices(replica: Replica, hidden: int, group: LayerGroup) -> tuple[Matrix, ...]:
    tp, experts = replica.tensor_parallel, group.experts
    if not experts:
        return group.matrices(hidden, tp)
    up, down, router = experts.matrices(hidden, replica.expert_gpus, replica.engine.expert_parallel)
    size, width, format_ = _round_up(down.inputs, _expert_tile(replica, experts)), down.outputs, down.format
    if format_.dtype == "mxfp4" and not _runs_triton_mxfp4(replica):
        width = _round_up(width, 256)
    elif format_.dtype == "mxfp4" and replica.engine.version < _FREES_MXFP4_SCALES:
        format_ = replace(format_, bits=format_.bits + 8 / format_.group)
    up = Matrix(width, size * (2 if experts.gated else 1), format_, up.copies)
    return (
        *replace(group, experts=None).matrices(hidden, tp),
        up,
        Matrix(size, width, format_, up.copies),
        router,
    )


def _adapter_rows(replica: Replica, group: LayerGroup) -> int:
    """Values for each unit of rank: every projection gets two factors, fused with others or not."""
    hidden, tp, expert_parallel = (
        replica.model.hidden_size,
        replica.tensor_parallel,
        replica.engine.expert_parallel,
    )
    rows = sum(
        m.copies * (m.inputs + m.outputs)
        for m in group.matrices(hidden, tp, expert_parallel, replica.data_parallel)
    )
    fused = 2 * isinstance(group.attention, Attention) + bool(group.mlp and group.mlp.gated)
    if group.experts and group.experts.gated:
        fused += group.experts.matrices(hidden, replica.expert_gpus, expert_parallel)[0].copies
    return rows + fused * hidden


def whole_adapter_bytes(model: ModelShape, rank: int) -> int:
    """An adapter of every projection, unsplit and in 16 bits, as on disk and in a worker's host memory."""
    matrices = ((group.count, m) for group in model.groups for m in group.matrices(model.hidden_size, 1))
    # A fused matrix is several projections, each with a factor of its inputs: two on average.
    return 2 * rank * sum(count * m.copies * (2 * m.inputs + m.outputs) for count, m in matrices)


def _adapter_bytes(replica: Replica, stage: Stage, lora: Lora) -> int:
    tables = (replica.model.embedding(), replica.model.head(replica.tensor_parallel))
    rows = sum(count * _adapter_rows(replica, group) for group, count in stage.layers)
    rows += sum(table.inputs + table.outputs for table in tables)
    return 2 * lora.max_adapters * lora.max_rank * rows


def _layer_bytes(replica: Replica, model: ModelShape, group: LayerGroup) -> float:
    total = sum(_loaded_bytes(replica, matrix) for matrix in _matrices(replica, model.hidden_size, group))
    attention = group.attention
    if type(attention) is LatentAttention and attention.format != model.plain_format:
        # Decoding multiplies by the KV up projection in 16 bits, so a quantized one gets a copy.
        total += 2 * attention.matrices(model.hidden_size, replica.tensor_parallel)[2].parameters
    return total + group.vector_parameters * model.plain_format.bits / 8


def _extra_values(model: ModelShape, tp: int) -> float:
    """Some models split their other tables like the token table, but never a layer's own projections."""
    if not (model.per_layer_inputs or model.family in _SPLITS_POSITIONS):
        return model.extra_parameters
    whole = 2 * model.per_layer_inputs * model.hidden_size
    return whole + (model.extra_parameters - whole) / tp


def _model_bytes(replica: Replica, model: ModelShape, stage: Stage) -> float:
    tp, width = replica.tensor_parallel, model.plain_format.bits / 8
    total = sum(count * _layer_bytes(replica, model, group) for group, count in stage.layers)
    total += _extra_values(model, tp) * width
    is_split = replica.pipeline_parallel > 1 and model is replica.model  # a draft model never is
    everywhere = is_split and model.family not in _KEEPS_TABLES_AT_THE_ENDS
    embeds, answers = stage.first or everywhere, stage.last or everywhere
    if embeds:
        total += model.embedding(tp).bytes
    if answers and model.task == "generate" and (model.has_own_head or not embeds):
        total += model.head(tp).bytes
    # Every stage builds the towers, though only the first runs them.
    towers = replica.towers if model is replica.model else model.towers
    total += sum(tower.parameters / (tp if tower.sharded else 1) for tower in towers) * width
    side_inputs = model.per_layer_inputs + model.hidden_size * sum(tower.side_outputs for tower in towers)
    buffers = model.rotary_values + side_inputs * replica.engine.max_num_batched_tokens
    return total * model.weight_scale + buffers * width


def draft_layers(replica: Replica) -> Layers:
    """The layers that speculative decoding adds to the last stage."""
    speculation, model = replica.engine.speculation, replica.model
    if speculation and speculation.draft:
        return stages(speculation.draft, 1)[0].layers
    if not (speculation and "mtp" in speculation.method):
        return ()
    return ((model.draft_layer, max(1, model.draft_layers)),)


def _draft_bytes(replica: Replica) -> float:
    speculation, model = replica.engine.speculation, replica.model
    if speculation and speculation.draft:
        draft = speculation.draft
        # An EAGLE head reads the model's own token table, where it is on the same GPU.
        borrows = speculation.method.startswith("eagle") and replica.pipeline_parallel == 1
        return _model_bytes(replica, draft, replace(stages(draft, 1)[0], first=not borrows))
    # Prediction layers share the token table and head, and add a projection of two hidden states to one.
    projection = 2 * model.hidden_size**2 * 2
    layers = draft_layers(replica)
    # The model's own table is on the first stage, so the last one needs a copy.
    table = model.embedding(replica.tensor_parallel).bytes if layers and replica.pipeline_parallel > 1 else 0
    return table + sum(count * (_layer_bytes(replica, model, group) + projection) for group, count in layers)


def stage_weight_bytes(replica: Replica, stage: Stage) -> float:
    """What vLLM logs as "Model loading took", with adapters and any draft model."""
    lora = replica.engine.lora
    adapters = _adapter_bytes(replica, stage, lora) if lora else 0
    return (
        _model_bytes(replica, replica.model, stage) + adapters + (_draft_bytes(replica) if stage.last else 0)
    )
