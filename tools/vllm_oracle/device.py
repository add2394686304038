"""Answers PyTorch's and Triton's questions about the GPU. vLLM's CUDA platform asks through these."""

from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaDriver

from tools.vllm_oracle.cases import Gpu

# They size kernels' scratch space, and none of the figures. These are an H100's.
_OTHER_PROPERTIES = {
    "multi_processor_count": 132,
    "max_threads_per_multi_processor": 2048,
    "shared_memory_per_block": 49152,
    "shared_memory_per_block_optin": 232448,
    "shared_memory_per_multiprocessor": 233472,
    "L2_cache_size": 50 * 2**20,
    "warp_size": 32,
}


@dataclass
class Node:
    """The GPUs that are pretended, and how much of one is in use."""

    gpu: Gpu
    count: int = 1
    tensor_bytes: int = 0
    other_bytes: int = 0

    def properties(self) -> SimpleNamespace:
        """As `torch.cuda.get_device_properties`."""
        major, minor = divmod(round(self.gpu.compute_capability * 10), 10)
        own = {"name": self.gpu.name, "total_memory": self.gpu.memory_bytes, "major": major, "minor": minor}
        return SimpleNamespace(**own, **_OTHER_PROPERTIES, is_integrated=False)

    def memory(self) -> tuple[int, int]:
        """Free and total."""
        return self.gpu.memory_bytes - self.tensor_bytes - self.other_bytes, self.gpu.memory_bytes


class _Idle:
    """A stream or an event, on a device where nothing runs."""

    cuda_stream = 0
    device = torch.device("cuda:0")

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def _nothing(self, *_: Any, **__: Any) -> None:
        pass

    __exit__ = record = record_event = synchronize = wait = wait_event = wait_stream = _nothing


def pretend_gpus(node: Node) -> None:
    """Later changes to `node` show in the answers."""
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: node.count,
        "_device_count_nvml": lambda: node.count,
        "get_device_properties": node.properties,
        "get_device_name": lambda: node.gpu.name,
        "get_device_capability": lambda: (node.properties().major, node.properties().minor),
        "is_current_stream_capturing": lambda: False,
        "memory_stats": lambda: {f"allocated_bytes.all.{k}": node.tensor_bytes for k in ("peak", "current")},
        **dict.fromkeys(("mem_get_info", "get_memory_info"), node.memory),
        **dict.fromkeys(
            ("memory_allocated", "max_memory_allocated", "memory_reserved"), lambda: node.tensor_bytes
        ),
        **dict.fromkeys(("current_device", "current_device_index"), lambda: 0),
        **dict.fromkeys(("current_stream", "default_stream"), _Idle),
        **dict.fromkeys(("stream", "device_index"), nullcontext),
        **dict.fromkeys(
            ("_lazy_init", "set_device", "set_device_index", "set_stream", "synchronize"), lambda: None
        ),
        **dict.fromkeys(("empty_cache", "empty_host_cache", "reset_peak_memory_stats"), lambda: None),
        "graph_pool_handle": lambda: (0, 0),
    }
    for module in (torch.cuda, torch.accelerator):
        for name, answer in answers.items():
            if hasattr(module, name):
                setattr(module, name, lambda *_, _answer=answer, **__: _answer())
    torch.cuda._exchange_device = torch.cuda._maybe_exchange_device = lambda _: 0
    torch.cuda.Stream = torch.cuda.Event = torch.Stream = torch.Event = _Idle
    target = GPUTarget("cuda", round(node.gpu.compute_capability * 10), _OTHER_PROPERTIES["warp_size"])
    CudaDriver.is_active = staticmethod(lambda: True)
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: target))
