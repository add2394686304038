"""What each GPU of each pipeline stage holds once the model has loaded."""

from dataclasses import dataclass, replace
from functools import lru_cache

from plimsoll.sizing.architecture.layers import Attention, LatentAttention, LayerGroup, Matrix, shard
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
    return _allocated(matrix.bytes)


def _matrices(replica: Replica, hidden: int, group: LayerGroup) -> tuple[Matrix, ...]:
    tp, expert_parallel = replica.tensor_parallel, replica.engine.expert_parallel
    experts = group.experts
    if not (experts and experts.format.dtype == "mxfp4"):
        return group.matrices(hidden, tp, expert_parallel)
    # MXFP4 kernels pad the experts to their tiles: Triton's on Hopper, Marlin's or TensorRT-LLM's elsewhere.
    _, down, router = experts.matrices(hidden, tp, expert_parallel)
    size = _round_up(down.inputs, 64 if replica.gpu.compute_capability == 9 else 128)
    padded = down._replace(inputs=size * (3 if experts.gated else 2), outputs=_round_up(down.outputs, 256))
    return (*replace(group, experts=None).matrices(hidden, tp), padded, router)


def _adapter_rows(replica: Replica, group: LayerGroup) -> int:
    """Values for each unit of rank: every projection gets two factors, fused with others or not."""
    hidden, tp, expert_parallel = (
        replica.model.hidden_size,
        replica.tensor_parallel,
        replica.engine.expert_parallel,
    )
    rows = sum(m.copies * (m.inputs + m.outputs) for m in group.matrices(hidden, tp, expert_parallel))
    fused = 2 * isinstance(group.attention, Attention) + bool(group.mlp and group.mlp.gated)
    if group.experts and group.experts.gated:
        fused += group.experts.matrices(hidden, tp, expert_parallel)[0].copies
    return rows + fused * hidden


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


def _model_bytes(replica: Replica, model: ModelShape, stage: Stage) -> float:
    tp, width = replica.tensor_parallel, model.plain_format.bits / 8
    total = sum(count * _layer_bytes(replica, model, group) for group, count in stage.layers)
    total += model.extra_parameters * width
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
    return total * model.weight_scale + model.rotary_values * width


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
