"""vLLM's GPU worker, less what runs the model."""

from typing import Any

import torch
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.model_executor.model_loader.base_loader import BaseModelLoader
from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader
from vllm.model_executor.offloader import NoopOffloader, get_offloader
from vllm.platforms import cuda, current_platform
from vllm.v1.worker.gpu_worker import Worker
from vllm.v1.worker.worker_base import CompilationTimes

from tools.vllm_oracle import figures
from tools.vllm_oracle.blame import UnjudgedError, stopped
from tools.vllm_oracle.cases import Stage
from tools.vllm_oracle.device import Node


class Rank(Worker):
    """It has a process to itself, as vLLM keeps its groups in globals."""

    def __init__(self, config: VllmConfig, rank: int, node: Node, overhead_bytes: int) -> None:
        local_rank = rank % config.parallel_config.local_world_size
        with set_current_vllm_config(config):
            super().__init__(config, local_rank, rank, "env://", is_driver_worker=True)
        self._node, self._overhead_bytes = node, overhead_bytes

    def start(self) -> None:
        """What vLLM's executors do with a new worker."""
        _load_no_weights()
        _miss_no_backend()
        with set_current_vllm_config(self.vllm_config):
            self.init_device()
        if not isinstance(get_offloader(), NoopOffloader):
            raise UnjudgedError("offloading weights to the host is not pretended")
        self.load_model()
        current_platform.update_block_size_for_backend(self.vllm_config)
        runner = self.model_runner
        runner.model_memory_usage = self._node.tensor_bytes = figures.weights_bytes(self._models())
        runner.profile_run = self._profile_run
        runner.profile_cudagraph_memory = lambda: 0

    def stage(self) -> Stage:
        """This rank's figures."""
        return figures.stage_of(self._models(), self.get_kv_cache_layer_configs())

    def compile_or_warm_up_model(self) -> CompilationTimes:
        """Nothing is compiled or captured."""
        return CompilationTimes(language_model=0.0, encoder=0.0)

    def _profile_run(self, **_: Any) -> None:
        self._node.other_bytes = self._overhead_bytes

    def _models(self) -> list[torch.nn.Module]:
        both = (self.model_runner.get_model(), self.model_runner.get_draft_model())
        return [each for each in both if each is not None]


def _miss_no_backend() -> None:
    """vLLM passes over an attention backend that it cannot import, which its makers' image might have."""
    find = cuda._get_attn_backend_class

    def found(backend: Any) -> type:
        try:
            return find(backend)
        except (ImportError, OSError) as error:
            raise UnjudgedError(f"the backend {backend.name} does not load here: {error}") from error

    cuda._get_attn_backend_class = found


def _load_no_weights() -> None:
    """Whichever loader was asked for, vLLM's dummy one fills the model."""
    load_model = BaseModelLoader.load_model

    def load(loader: BaseModelLoader, *args: Any, **kwargs: Any) -> torch.nn.Module:
        step = "model"

        def load_weights(*arguments: Any) -> None:
            nonlocal step
            step = "weights"
            DummyModelLoader.load_weights(DummyModelLoader.__new__(DummyModelLoader), *arguments)

        loader.load_weights = load_weights
        try:
            return load_model(loader, *args, **kwargs)
        except Exception as error:
            raise stopped(error, step) from error

    BaseModelLoader.load_model = load
