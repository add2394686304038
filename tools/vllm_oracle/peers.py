"""Lets one rank believe that the others are there, with PyTorch's fake process group and no socket."""

from typing import Any

import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore
from vllm.distributed import parallel_state
from vllm.distributed.device_communicators.all2all import AgRsAll2AllManager
from vllm.distributed.device_communicators.base_device_communicator import DeviceCommunicatorBase
from vllm.distributed.device_communicators.shm_broadcast import MessageQueue
from vllm.platforms import current_platform

from tools.vllm_oracle.blame import UnjudgedError


class Communicator(DeviceCommunicatorBase):
    """In place of NCCL and the custom all-reduce."""

    ca_comm = pynccl_comm = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.use_all2all:
            if self.all2all_backend != "allgather_reducescatter":
                raise UnjudgedError(f"the all-to-all backend {self.all2all_backend} is not pretended")
            self.all2all_manager = AgRsAll2AllManager(self.cpu_group)


def pretend_peers(gpus_per_node: int) -> None:
    """vLLM still forms its own groups."""
    start, new_group = dist.init_process_group, dist.new_group

    def same_node(group: dist.ProcessGroup, source_rank: int = 0) -> list[bool]:
        nodes = [rank // gpus_per_node for rank in dist.get_process_group_ranks(group)]
        return [node == nodes[source_rank] for node in nodes]

    dist.init_process_group = lambda *, rank, world_size, **_: start(
        "fake", store=FakeStore(), rank=rank, world_size=world_size
    )
    dist.new_group = lambda ranks=None, **_: new_group(ranks, backend="fake")
    parallel_state.in_the_same_node_as = same_node
    MessageQueue.create_from_process_group = lambda *_, **__: None
    current_platform.get_device_communicator_cls = lambda: f"{__name__}.{Communicator.__name__}"
