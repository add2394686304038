"""Reads the figures off a model that vLLM has built."""

import re
from collections.abc import Iterable, Iterator

import torch
from vllm.model_executor.models.utils import StageMissingLayer
from vllm.model_inspection import collect_layer_backends
from vllm.v1.kv_cache_interface import KVCacheLayerConfig, MambaSpec

from tools.vllm_oracle.cases import Stage

_HOLDS_WEIGHTS = re.compile(r"^vllm\.(model_executor|models|lora|v1\.attention)\.|triton_kernels")


def _device_bytes(tensors: Iterable[torch.Tensor]) -> int:
    """Views and tied weights count once."""
    storages = [each.untyped_storage() for each in tensors if each.is_meta]
    return sum({each._cdata: each.nbytes() for each in storages}.values())


def _reachable(models: list[torch.nn.Module]) -> Iterator[torch.Tensor]:
    """LoRA's slots and some kernels' scales are neither parameters nor buffers."""
    waiting: list[object] = list(models)
    seen = set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen or isinstance(
            value, StageMissingLayer
        ):  # it stands for a part that is not loaded
            continue
        seen.add(id(value))
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, torch.nn.Module) or _HOLDS_WEIGHTS.search(type(value).__module__):
            waiting += getattr(value, "__dict__", {}).values()


def weights_bytes(models: list[torch.nn.Module]) -> int:
    """All that the model and any draft model keep on the GPU."""
    return _device_bytes(_reachable(models))


def stage_of(models: list[torch.nn.Module], layers: dict[str, KVCacheLayerConfig]) -> Stage:
    """Call it before the cache is allocated, which the layers then keep too."""
    backends = [each for model in models for each in collect_layer_backends(model)]
    specs = [each.spec for each in layers.values()]
    return Stage(
        parameter_bytes=_device_bytes(each for model in models for each in model.parameters()),
        weights_bytes=weights_bytes(models),
        attention_backends=sorted({each.backend for each in backends if each.kind == "attention"}),
        kernels=sorted({each.backend for each in backends if each.kind != "attention"}),
        cache_bytes_per_token=sum(
            each.page_size_bytes / each.block_size for each in specs if not isinstance(each, MambaSpec)
        ),
        state_bytes=sum(each.page_size_bytes for each in specs if isinstance(each, MambaSpec)),
    )
