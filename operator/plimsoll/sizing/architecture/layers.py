"""The blocks that layers are made of, and the matrices that each GPU holds for them.

Stored shapes leave out fields that have their default, so a name or a default here never changes.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from plimsoll.sizing.architecture.formats import BF16, Format


class Matrix(NamedTuple):
    """One GPU's part of a weight matrix. `copies` counts experts."""

    inputs: int
    outputs: int
    format: Format
    copies: int = 1

    @property
    def parameters(self) -> int:
        """Weights in all copies."""
        return self.inputs * self.outputs * self.copies

    @property
    def bytes(self) -> float:
        """Size of all copies, scales included."""
        return self.parameters * self.format.bits / 8


def shard(size: int, ways: int) -> int:
    """The largest part of `size` things dealt to `ways` GPUs. A lone KV head is copied to each."""
    return -(-size // ways)


@dataclass(frozen=True, slots=True)
class Attention:
    """Multi-head or grouped-query attention."""

    heads: int
    kv_heads: int
    head_size: int
    window: int | None = None  # sees only this many latest tokens
    chunk: int | None = None  # sees only its own chunk of this many tokens
    value_head_size: int | None = None  # None: head_size
    output_gate: bool = False  # the query projection also makes a gate
    cache: Literal["own", "shared", "none"] = "own"  # shared: reads an earlier layer's. none: an encoder
    format: Format = BF16
    top_k: int | None = None  # sees only this many tokens, which an indexer picks
    index_head_size: int = 0  # of the indexer's one cached key, and of its query for each KV head

    def kv_values(self, tp: int = 1) -> int:
        """Numbers that one token's key and value take on one GPU."""
        return shard(self.kv_heads, tp) * (self.head_size + (self.value_head_size or self.head_size))

    def matrices(self, hidden: int, tp: int = 1) -> tuple[Matrix, ...]:
        """The fused QKV projection, then the output projection."""
        heads = shard(self.heads, tp)
        queries = heads * self.head_size * (2 if self.output_gate else 1)
        indexer = (shard(self.kv_heads, tp) + 1) * self.index_head_size
        return (
            Matrix(hidden, queries + self.kv_values(tp) + indexer, self.format),
            Matrix(heads * (self.value_head_size or self.head_size), hidden, self.format),
        )


@dataclass(frozen=True, slots=True)
class LatentAttention:
    """Multi-head latent attention (MLA). With `top_k`, an indexer picks the tokens to attend to."""

    heads: int
    query_rank: int  # 0: queries are projected in one step
    kv_rank: int
    nope_size: int
    rope_size: int
    value_head_size: int
    top_k: int | None = None
    index_heads: int = 0  # 0 beside `top_k`: it takes the tokens that an earlier layer's indexer picked
    index_head_size: int = 0
    format: Format = BF16
    output_gate: bool = False

    def kv_values(self, tp: int = 1) -> int:
        """Numbers in one token's latent. Every GPU holds all of them, whatever `tp` is."""
        return self.kv_rank + self.rope_size

    def matrices(self, hidden: int, tp: int = 1) -> tuple[Matrix, ...]:
        """Down projections (whole on every GPU), query and KV up projections, the indexer, the output."""
        heads = shard(self.heads, tp)
        gate = heads * self.value_head_size * self.output_gate
        return (
            Matrix(hidden, self.query_rank + self.kv_values() + gate, self.format),
            Matrix(self.query_rank or hidden, heads * (self.nope_size + self.rope_size), self.format),
            Matrix(self.kv_rank, heads * (self.nope_size + self.value_head_size), self.format),
            *self._indexer(hidden, self.index_head_size),
            Matrix(heads * self.value_head_size, hidden, self.format),
        )

    def _indexer(self, hidden: int, key_outputs: int) -> tuple[Matrix, ...]:
        if not self.index_heads:
            return ()
        return (
            Matrix(self.query_rank or hidden, self.index_heads * self.index_head_size, self.format),
            Matrix(hidden, key_outputs + self.index_heads, BF16),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class CompressedAttention(LatentAttention):
    """Heads attend to the latents themselves: a window of the latest, and summaries of all before them."""

    window: int
    compression: int  # tokens in a summary; 0 where the layer has only its window
    output_groups: int
    output_rank: int  # of each group

    @property
    def summarized_tokens(self) -> int:
        """Tokens that one summary is made from. Those that an indexer picks among overlap by half."""
        return self.compression * (2 if self.index_heads else 1)

    def summary_inputs(self, size: int) -> int:
        """Values and their gates, that a token adds to the summaries of `size` numbers that it is part of."""
        return 2 * size * self.summarized_tokens // self.compression if self.compression else 0

    def matrices(self, hidden: int, tp: int = 1) -> tuple[Matrix, ...]:
        """Down and query projections, the summaries', the indexer, then the output in two steps."""
        width, groups = self.kv_values(), shard(self.output_groups, tp)
        summaries = Matrix(hidden, self.summary_inputs(width), BF16)
        return (
            Matrix(hidden, self.query_rank + width, self.format),
            Matrix(self.query_rank, shard(self.heads, tp) * width, self.format),
            *((summaries,) if self.compression else ()),
            *self._indexer(hidden, self.summary_inputs(self.index_head_size)),
            Matrix(self.heads * width // self.output_groups, groups * self.output_rank, self.format),
            Matrix(groups * self.output_rank, hidden, self.format),
        )


@dataclass(frozen=True, slots=True)
class Recurrent:
    """A mixer whose state does not grow: Mamba, gated delta-rule linear attention, or a short convolution."""

    kind: Literal["mamba", "mamba2", "delta", "conv"]
    heads: int
    head_size: int
    state_size: int  # per channel; the key size in linear attention
    groups: int  # B and C groups in Mamba 2; key heads in linear attention
    conv_kernel: int
    fp32_state: bool = False
    format: Format = BF16
    fp32_convolution: bool = False  # only ever by a flag

    def _channels(self, tp: int) -> tuple[int, int]:
        """Channels of the state, and of the convolution."""
        inner = shard(self.heads, tp) * self.head_size
        return inner, inner + 2 * shard(self.groups, tp) * self.state_size

    def state_bytes(self, tp: int = 1, drafted_tokens: int = 0) -> int:
        """One sequence's state on one GPU."""
        inner, convolved = self._channels(tp)
        convolved *= 1 + self.fp32_convolution
        return convolved * (self.conv_kernel - 1 + drafted_tokens) * 2 + inner * self.state_size * (
            4 if self.fp32_state else 2
        )

    def matrices(self, hidden: int, tp: int = 1) -> tuple[Matrix, ...]:
        """Input projections, then the output projection."""
        inner, convolved = self._channels(tp)
        output = Matrix(inner, hidden, self.format)
        if self.kind == "conv":
            return Matrix(hidden, 3 * inner, self.format), output
        if self.kind == "mamba":
            # B, C and the step size come from the channels, the step through a rank of hidden / 16.
            selection = Matrix(inner, 3 * self.state_size + 2 * shard(hidden, 16), self.format)
            return Matrix(hidden, 2 * inner, self.format), selection, output
        gates = shard(self.heads, tp) * (2 if self.kind == "delta" else 1)
        return Matrix(hidden, inner + convolved + gates, self.format), output


@dataclass(frozen=True, slots=True)
class MLP:
    """A dense feed-forward block, or the shared experts of a sparse one."""

    intermediate_size: int
    gated: bool = True
    format: Format = BF16

    def matrices(self, hidden: int, tp: int = 1) -> tuple[Matrix, ...]:
        """The up projection (fused with the gate), then the down projection."""
        size = shard(self.intermediate_size, tp)
        return Matrix(hidden, size * (2 if self.gated else 1), self.format), Matrix(size, hidden, self.format)


@dataclass(frozen=True, slots=True)
class Experts:
    """Routed experts, of which each token uses `active`."""

    count: int
    active: int
    intermediate_size: int
    gated: bool = True
    latent_size: int | None = None  # experts work in this narrower width instead of the hidden size
    format: Format = BF16

    def matrices(self, hidden: int, tp: int = 1, expert_parallel: bool = False) -> tuple[Matrix, ...]:
        """The experts' up and down projections, then the router and any latent projections."""
        copies = shard(self.count, tp) if expert_parallel else self.count
        size = self.intermediate_size if expert_parallel else shard(self.intermediate_size, tp)
        width = self.latent_size or hidden
        return (
            Matrix(width, size * (2 if self.gated else 1), self.format, copies),
            Matrix(size, width, self.format, copies),
            Matrix(hidden, self.count + 2 * (self.latent_size or 0), BF16),
        )


@dataclass(frozen=True, slots=True)
class LayerGroup:
    """Layers that are alike. Each has any of these blocks; `mlp` beside `experts` is the shared experts."""

    indices: tuple[int, ...]
    attention: Attention | LatentAttention | None = None
    recurrent: Recurrent | None = None
    mlp: MLP | None = None
    experts: Experts | None = None
    vector_parameters: int = 0  # norms, biases and convolution taps of one layer

    @property
    def count(self) -> int:
        """Layers in the group."""
        return len(self.indices)

    def matrices(
        self, hidden: int, tp: int = 1, expert_parallel: bool = False, dp: int = 1
    ) -> tuple[Matrix, ...]:
        """Every matrix of one layer on one GPU. Only the routed experts are divided among `dp` engines."""
        dense = (block for block in (self.attention, self.recurrent, self.mlp) if block)
        routed = self.experts.matrices(hidden, tp * dp, expert_parallel) if self.experts else ()
        return (*(matrix for block in dense for matrix in block.matrices(hidden, tp)), *routed)


@dataclass(frozen=True, slots=True)
class Tower:
    """An image or audio encoder with its projector. Text requests never run it."""

    kind: Literal["vision", "audio"]
    parameters: int
    hidden_size: int
    intermediate_size: int
    patches_per_token: int = 1  # encoder positions behind each token that the language model sees
    max_item_tokens: int = 0  # tokens of the largest input, which vLLM profiles with
    sharded: bool = True  # split by tensor parallelism, not copied
    side_outputs: int = 0  # fed to later layers of the language model, each through a buffer of one step
