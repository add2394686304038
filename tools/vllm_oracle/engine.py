"""Starts vLLM's engine core, over one process for each pipeline stage."""

import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from vllm.config import VllmConfig, set_current_vllm_config
from vllm.v1.engine.core import EngineCore
from vllm.v1.executor.abstract import Executor
from vllm.v1.executor.multiproc_executor import MultiprocExecutor
from vllm.v1.serial_utils import run_method

from tools.vllm_oracle.blame import StoppedError, UnjudgedError, stopped
from tools.vllm_oracle.cases import Case
from tools.vllm_oracle.device import Node
from tools.vllm_oracle.peers import pretend_peers
from tools.vllm_oracle.rank import Rank
from tools.vllm_oracle.tensors import OnMeta, skip_kernels


def _serve(pipe: Connection, config: VllmConfig, rank: int, node: Node, case: Case) -> None:
    step = "model"
    try:
        skip_kernels()
        pretend_peers(node.count)
        with OnMeta():
            worker = Rank(config, rank, node, case.overhead_bytes)
            worker.start()
            step = "cache"
            while True:
                method, args, kwargs = pipe.recv()
                with set_current_vllm_config(config):
                    pipe.send(run_method(worker, method, args, kwargs))
    except Exception as error:
        pipe.send(stopped(error, step))
        pipe.recv()  # stay until the question has been sent


def start_engine(config: VllmConfig, node: Node, case: Case, found: dict[str, Any]) -> None:
    """Adds Answer's figures to `found` as they appear. Raises StoppedError."""
    parallel, step = config.parallel_config, "model"

    class Stages(Executor):
        def _init_executor(self) -> None:
            if parallel.use_ray:
                raise UnjudgedError("Ray is not pretended")
            MultiprocExecutor._get_parallel_sizes(self)  # its check of the layout
            self.pipes = []
            for rank in range(0, parallel.world_size, parallel.world_size // parallel.pipeline_parallel_size):
                ours, theirs = multiprocessing.Pipe()
                arguments = (theirs, config, rank, node, case)
                multiprocessing.get_context("fork").Process(target=_serve, args=arguments).start()
                theirs.close()
                self.pipes.append(ours)
                found["stages"] = [*found.get("stages", ()), _call(ours, "stage", (), {})]

        def collective_rpc(
            self, method: str | Callable[..., Any], timeout: Any = None, args: Any = (), kwargs: Any = None
        ) -> list[Any]:
            return [_call(pipe, method, args, kwargs or {}) for pipe in self.pipes]

        def initialize_from_config(self, kv_cache_configs: list[Any]) -> None:
            cache = config.cache_config
            if kv_cache_configs[0].kv_cache_groups:
                found.update(block_size=cache.block_size, cache_tokens=cache.kv_cache_size_tokens)
            for pipe, each in zip(self.pipes, kv_cache_configs, strict=True):
                _call(pipe, "initialize_from_config", (each,), {})

        def check_health(self) -> None:
            pass

        def shutdown(self) -> None:
            pass  # the case's whole process group is ended

    class Core(EngineCore):
        def _initialize_kv_caches(self, vllm_config: VllmConfig) -> Any:
            nonlocal step
            step = "cache"
            cache = super()._initialize_kv_caches(vllm_config)
            step = "scheduler"
            return cache

    try:
        Core(config, Stages, collect_stats=False)
    except Exception as error:
        raise stopped(error, step) from error


def _call(pipe: Connection, method: str | Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    pipe.send((method, args, kwargs))
    if isinstance(result := pipe.recv(), StoppedError):
        raise result
    return result
