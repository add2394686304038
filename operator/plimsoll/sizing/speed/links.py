"""What a step spends on moving data between GPUs: inside a node, and across the network."""

from dataclasses import dataclass

from plimsoll.sizing.hardware.gpus import MIB
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.constants import Calibration
from plimsoll.sizing.speed.kernels import AllReduce, nvlink_all_reduce

# Assumed, not measured, and on the slow side: pods' TCP on ordinary Ethernet, with no RDMA.
ASSUMED_NETWORK_BYTES_PER_SECOND = 10e9 / 8
_NETWORK_EFFICIENCY = 0.8
_MESSAGE_SECONDS = 50e-6  # one of NCCL's, between two nodes
_HAND_OVER_SECONDS = 250e-6  # with the Python that describes the tensors or the batch to the other node


@dataclass(frozen=True, slots=True)
class Links:
    """All transfers of a step: a floor, then one time for each token up to the knee and another above."""

    floor_seconds: float
    small_token_seconds: float
    large_token_seconds: float
    knee_tokens: float

    def seconds(self, tokens: float) -> float:
        """The transfers of a step over `tokens` tokens."""
        floor, small, knee = self.floor_seconds, self.small_token_seconds, self.knee_tokens
        if tokens <= knee:
            return floor + tokens * small
        return floor + knee * small + (tokens - knee) * self.large_token_seconds


def nodes_of_a_stage(replica: Replica) -> int:
    """The most nodes that one stage's GPUs are on. Ranks fill a stage first, and a node first."""
    if replica.nodes <= 1:
        return 1
    each, tp = max(1, replica.gpus // replica.nodes), replica.tensor_parallel
    return max((first + tp - 1) // each - first // each + 1 for first in range(0, replica.gpus, tp))


def _network_bytes_per_second(replica: Replica) -> float:
    return (replica.gpu.network_bytes_per_second or ASSUMED_NETWORK_BYTES_PER_SECOND) * _NETWORK_EFFICIENCY


def _all_reduce_in_node(replica: Replica, fit: Calibration, ranks: int | None = None) -> AllReduce:
    ranks = ranks or max(2, min(replica.tensor_parallel, replica.gpus // replica.nodes))
    if measured := nvlink_all_reduce(replica.gpu, ranks):
        return measured
    floor = fit.pcie_hop_seconds * (ranks - 1)
    generation = 2 if replica.gpu.compute_capability >= 9 else 1  # PCIe 5 from Hopper on
    rate = generation * fit.pcie_bytes_per_second * (2 / ranks) ** fit.pcie_contention
    return AllReduce(floor, floor + MIB / rate, rate)


def _ring_across_nodes(replica: Replica) -> tuple[float, float]:
    """What the network adds to one all-reduce of a stage that spans nodes: a floor, and seconds a byte."""
    nodes = nodes_of_a_stage(replica)
    messages = 2 * (nodes - 1)
    return messages * _MESSAGE_SECONDS, messages / nodes / _network_bytes_per_second(replica)


def gather_seconds(replica: Replica, fit: Calibration) -> float:
    """Gathering one sequence's logits from all ranks, which moves half of what reducing them would."""
    if replica.tensor_parallel == 1:
        return 0.0
    byte_seconds = 1 / _all_reduce_in_node(replica, fit).bytes_per_second + _ring_across_nodes(replica)[1]
    return replica.model.vocab_size * byte_seconds


def all_reduce_seconds(replica: Replica, tensor_bytes: float, fit: Calibration) -> float:
    """One all-reduce of a large tensor among a stage's GPUs."""
    link, (floor, byte_seconds) = _all_reduce_in_node(replica, fit), _ring_across_nodes(replica)
    return link.floor_seconds + floor + tensor_bytes * (1 / link.bytes_per_second + byte_seconds)


def step_links(replica: Replica, all_reduces: int, fit: Calibration) -> Links:
    """A step's `all_reduces`, and its hand-overs from stage to stage."""
    token_bytes = 2 * replica.model.hidden_size
    link = _all_reduce_in_node(replica, fit)
    # A pipeline hands on the hidden state and the residual, which costs about as much as reducing them.
    count = all_reduces + 2 * (replica.pipeline_parallel - 1)
    small = (link.mebibyte_seconds - link.floor_seconds) / MIB
    network_floor, network_token = _network_seconds(replica, all_reduces, token_bytes)
    return Links(
        count * link.floor_seconds + network_floor,
        count * token_bytes * small + network_token,
        count * token_bytes / link.bytes_per_second + network_token,
        MIB / token_bytes,
    )


def expert_links(replica: Replica, layers: int, fit: Calibration) -> Links:
    """Data-parallel engines gather all their tokens before each layer of experts, and scatter them after.

    Together that moves what one all-reduce does, in two calls.
    """
    if replica.data_parallel == 1:
        return Links(0.0, 0.0, 0.0, 0.0)
    link = _all_reduce_in_node(replica, fit, replica.expert_gpus)
    token_seconds = layers * 2 * replica.model.hidden_size / link.bytes_per_second
    floor = 2 * layers * link.mebibyte_seconds + _HAND_OVER_SECONDS  # the engines first agree on the step
    return Links(floor, token_seconds, token_seconds, 0.0)


def _network_seconds(replica: Replica, all_reduces: int, token_bytes: int) -> tuple[float, float]:
    """What crossing nodes adds to a step, and to each of its tokens."""
    if replica.nodes <= 1:
        return 0.0, 0.0
    # Each rank sends its own part of the two tensors, so TP does not multiply what a node sends.
    crossings = min(replica.nodes, replica.pipeline_parallel) - 1
    ring_floor, ring_byte = _ring_across_nodes(replica)
    return (
        (crossings + 1) * _HAND_OVER_SECONDS + all_reduces * ring_floor,  # the result returns to the leader
        token_bytes * (2 * crossings / _network_bytes_per_second(replica) + all_reduces * ring_byte),
    )
