"""A model, reduced to what decides its memory and speed."""

import json
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeVar

from plimsoll.errors import PlimsollError
from plimsoll.sizing.architecture.formats import BF16, FP32, KV_VALUE_BYTES, USUAL_FORMATS, Format
from plimsoll.sizing.architecture.layers import (
    MLP,
    Attention,
    CompressedAttention,
    Experts,
    LatentAttention,
    LayerGroup,
    Matrix,
    Recurrent,
    Tower,
    shard,
)

Task = Literal["generate", "embed", "score"]

_JSON_VERSION = 1
_VOCABULARY_PADDING = 64


@dataclass(frozen=True)
class ModelShape:
    """Stored shapes leave out fields that have their default, so a name or a default never changes."""

    family: str  # the language model's model_type
    hidden_size: int
    vocab_size: int
    max_context: int
    groups: tuple[LayerGroup, ...]
    task: Task = "generate"
    tied_embeddings: bool = False
    plain_format: Format = BF16  # of whatever is not quantized: embeddings, norms, towers
    head_format: Format | None = None  # set where the output head is quantized too
    kv_dtype: Literal["fp32", "bf16", "fp8"] = "bf16"  # what --kv-cache-dtype auto gives
    towers: tuple[Tower, ...] = ()
    extra_parameters: int = 0  # outside the layers: position tables, poolers
    rotary_values: int = 0  # in the table of sines and cosines, which loads with the weights
    draft_layers: int = 0  # multi-token prediction layers: downloaded, but loaded only to speculate
    checkpoint_bytes: int = 0  # what is downloaded; quantizing at load leaves it as it is
    needs_remote_code: bool = False
    understood: bool = True  # False: an unknown architecture, sized from stated bytes on a guessed layout
    stated_weight_bytes: int | None = None
    stated_kv_bytes_per_token: int | None = None  # all layers and heads, in `kv_dtype`
    per_layer_inputs: int = 0  # numbers that a token brings to all layers, from a table in `extra_parameters`
    deprecated_quantization: bool = False  # vLLM loads it only when told to
    own_draft_layer: LayerGroup | None = None  # set where a prediction layer is unlike the model's last

    def __hash__(self) -> int:
        return hash((self.weight_bytes, self.max_context))

    @cached_property
    def layers(self) -> int:
        """Layers of the language model."""
        return sum(group.count for group in self.groups)

    @cached_property
    def is_moe(self) -> bool:
        """Whether any layer routes tokens to experts."""
        return any(group.experts for group in self.groups)

    @cached_property
    def draft_layer(self) -> LayerGroup:
        """What a multi-token prediction layer is made of: as a rule, the last layer with attention."""
        last = max(self.groups, key=lambda group: (group.attention is not None, group.indices[-1]))
        return self.own_draft_layer or last

    def embedding(self, tp: int = 1) -> Matrix:
        """One GPU's part of the token table."""
        padded = shard(self.vocab_size, _VOCABULARY_PADDING) * _VOCABULARY_PADDING
        return Matrix(self.hidden_size, shard(padded, tp), self.plain_format)

    def head(self, tp: int = 1) -> Matrix:
        """One GPU's part of the output head. Only generation runs it, and when tied it is the token table."""
        return self.embedding(tp)._replace(format=self.head_format or self.plain_format)

    @property
    def has_own_head(self) -> bool:
        """Whether an output head is loaded besides the token table."""
        return self.task == "generate" and not self.tied_embeddings

    @cached_property
    def parameters(self) -> int:
        """Parameters that are loaded, towers included."""
        in_layers = sum(
            group.count
            * (group.vector_parameters + sum(m.parameters for m in group.matrices(self.hidden_size)))
            for group in self.groups
        )
        tables = self.vocab_size * self.hidden_size * (1 + self.has_own_head)
        return in_layers + tables + self.extra_parameters + sum(tower.parameters for tower in self.towers)

    @cached_property
    def counted_weight_bytes(self) -> int:
        """The size of the weights that follows from the structure, whatever was stated."""
        matrices = sum(g.count * m.bytes for g in self.groups for m in g.matrices(self.hidden_size))
        plain = (
            sum(group.count * group.vector_parameters for group in self.groups)
            + self.extra_parameters
            + sum(tower.parameters for tower in self.towers)
        )
        tables = self.embedding().bytes + (self.head().bytes if self.has_own_head else 0)
        return round(matrices + tables + plain * self.plain_format.bits / 8)

    @cached_property
    def weight_bytes(self) -> int:
        """The whole model, as loaded."""
        return self.stated_weight_bytes or self.counted_weight_bytes

    @cached_property
    def weight_scale(self) -> float:
        """What to multiply each matrix's bytes by so that they add up to a stated size; else 1."""
        return self.weight_bytes / self.counted_weight_bytes

    @cached_property
    def kv_scale(self) -> float:
        """What to multiply each layer's KV bytes by so that they add up to a stated size; else 1."""
        values = sum(group.count * group.attention.kv_values() for group in self.groups if group.attention)
        if not (self.stated_kv_bytes_per_token and values):
            return 1.0
        return self.stated_kv_bytes_per_token / (values * KV_VALUE_BYTES[self.kv_dtype])

    @cached_property
    def formats(self) -> tuple[Format, ...]:
        """The formats of the layers' matrices, the one with most weights first."""
        weights: dict[Format, int] = {}
        for group in self.groups:
            for matrix in group.matrices(self.hidden_size):
                weights[matrix.format] = weights.get(matrix.format, 0) + group.count * matrix.parameters
        return tuple(sorted(weights, key=lambda each: -weights[each]))

    @cached_property
    def weight_dtype(self) -> str:
        """The checkpoint's precision: that of its main quantized format, if it has any."""
        quantized = (each for each in self.formats if each not in (BF16, FP32))
        return next(quantized, self.plain_format).dtype

    @property
    def is_quantized(self) -> bool:
        """vLLM cannot quantize such a checkpoint again."""
        return self.weight_dtype not in ("bf16", "fp32")


_Block = TypeVar("_Block", bound=Attention | LatentAttention | Recurrent | MLP | Experts)


def _stored_as(block: _Block | None, format_: Format) -> _Block | None:
    return replace(block, format=format_) if block else None


def _keeping_stated_share(before: ModelShape, after: ModelShape) -> ModelShape:
    if before.stated_weight_bytes is None:
        return after
    return replace(after, stated_weight_bytes=max(1, round(after.counted_weight_bytes * before.weight_scale)))


@lru_cache(maxsize=1024)
def with_weight_dtype(shape: ModelShape, dtype: str) -> ModelShape:
    """The model quantized at load, or a sibling checkpoint in `dtype` that was made the usual way."""
    dtype = "bf16" if dtype == "fp16" else dtype
    if dtype == shape.weight_dtype:
        return shape
    if dtype not in USUAL_FORMATS:
        raise PlimsollError(f"unknown weight precision {dtype!r}: use one of {', '.join(USUAL_FORMATS)}")
    target = USUAL_FORMATS[dtype]
    plain = FP32 if target == FP32 else BF16
    # Four-bit floating-point checkpoints of sparse models quantize the routed experts alone.
    dense = plain if shape.is_moe and dtype in ("mxfp4", "nvfp4") else target

    def stored(group: LayerGroup) -> LayerGroup:
        return replace(
            group,
            attention=_stored_as(group.attention, dense),
            recurrent=_stored_as(group.recurrent, dense),
            mlp=_stored_as(group.mlp, dense),
            experts=_stored_as(group.experts, target),
        )

    kv_dtype = shape.kv_dtype
    if kv_dtype != "fp8":
        kv_dtype = "fp32" if plain == FP32 else "bf16"
    converted = replace(
        shape,
        groups=tuple(map(stored, shape.groups)),
        own_draft_layer=shape.own_draft_layer and stored(shape.own_draft_layer),
        plain_format=plain,
        head_format=None,
        kv_dtype=kv_dtype,
    )
    return _keeping_stated_share(shape, converted)


@lru_cache(maxsize=1024)
def with_task(shape: ModelShape, task: Task) -> ModelShape:
    """The model served for `task`. Embedding and scoring load no output head."""
    return shape if task == shape.task else replace(shape, task=task)


def with_stated_bytes(
    shape: ModelShape, weight_bytes: int | None = None, kv_bytes_per_token: int | None = None
) -> ModelShape:
    """The model with figures that win over the calculated ones. None leaves a figure as it is."""
    for field, value in (("weightBytes", weight_bytes), ("kvBytesPerToken", kv_bytes_per_token)):
        if value is not None and not 0 < value < 2**60:
            raise PlimsollError(f"spec.model.{field} is {value}: state a positive number of bytes")
    if weight_bytes is not None:
        download = round(shape.checkpoint_bytes * weight_bytes / shape.weight_bytes)
        shape = replace(shape, stated_weight_bytes=weight_bytes, checkpoint_bytes=download)
    if kv_bytes_per_token is not None:
        shape = replace(shape, stated_kv_bytes_per_token=kv_bytes_per_token)
    return shape


def _encode(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_encode(each) for each in value]
    if not is_dataclass(value):
        return value
    pairs = ((field, getattr(value, field.name)) for field in fields(value))
    encoded = {f.name: _encode(each) for f, each in pairs if f.default is MISSING or each != f.default}
    if isinstance(value, LayerGroup):
        encoded["indices"] = _ranges(value.indices)
    return encoded


def _ranges(indices: tuple[int, ...]) -> list[list[int]]:
    """Rising `indices` as [start, stop, step] triples."""
    ranges: list[list[int]] = []
    for index in indices:
        if ranges and (ranges[-1][1] - ranges[-1][0] == 1 or index == ranges[-1][1] - 1 + ranges[-1][2]):
            ranges[-1][1:] = index + 1, index + 1 - ranges[-1][1]
        else:
            ranges.append([index, index + 1, 1])
    return ranges


def _decode(kind: Callable[..., Any], stored: dict[str, Any]) -> Any:
    # Fields that a later release added are passed over, so that a downgrade still reads its workloads.
    known = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: _decode_field(name, value) for name, value in stored.items() if name in known})


def _decode_field(name: str, value: Any) -> Any:
    if name == "indices":
        return tuple(index for triple in value for index in range(*triple))
    if name in ("groups", "towers") and isinstance(value, list):
        return tuple(_decode(LayerGroup if name == "groups" else Tower, each) for each in value)
    if name == "attention":
        latent = CompressedAttention if "compression" in value else LatentAttention
        return _decode(latent if "kv_rank" in value else Attention, value)
    if name.endswith("format"):
        return _decode(Format, value)
    blocks: dict[str, Callable[..., Any]] = {
        "recurrent": Recurrent,
        "mlp": MLP,
        "experts": Experts,
        "own_draft_layer": LayerGroup,
    }
    return _decode(blocks[name], value) if name in blocks else value


def shape_to_json(shape: ModelShape) -> str:
    """A compact, lossless form that every later release opens."""
    return json.dumps({"v": _JSON_VERSION, **_encode(shape)}, separators=(",", ":"))


@lru_cache(maxsize=1024)
def shape_from_json(text: str) -> ModelShape:
    """The shape that `shape_to_json` wrote."""
    try:
        stored = json.loads(text)
        if stored["v"] != _JSON_VERSION:
            raise ValueError(f"its version is {stored['v']}, and this release reads {_JSON_VERSION}")
        shape: ModelShape = _decode(ModelShape, stored)
        if min(shape.weight_bytes, shape.parameters, shape.layers, shape.max_context) <= 0:
            raise ValueError("it is empty")
    except (ValueError, TypeError, KeyError, AttributeError, ArithmeticError, RecursionError) as error:
        raise PlimsollError(
            f"a stored model shape cannot be read ({error}): resolve the model again"
        ) from error
    return shape
