"""Puts on PyTorch's meta device whatever is meant for the GPU: it has a shape and a type, and no values."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental import _config as fx_config
from torch.overrides import TorchFunctionMode
from triton.runtime import Autotuner, JITFunction
from vllm.utils import deep_gemm

from tools.vllm_oracle.blame import UnjudgedError

_META = torch.device("meta")
_MOST_VALUES_READ = 2**22  # scales and indices are read back; anything larger is offloading
_READS = frozenset(
    ("item", "tolist", "numpy", "cpu", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__")
)
_KERNEL_LIBRARIES = ("_C", "_moe_C", "_C_cache_ops", "deep_gemm", "vllm")


def _is_device(value: object, kind: str) -> bool:
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == kind


def _is_meta(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_meta


def _read_back(value: Any) -> Any:
    if not _is_meta(value):
        return value
    if value.numel() > _MOST_VALUES_READ:
        raise UnjudgedError("weights are copied to the host, which is not pretended")
    return torch.ones(value.shape, dtype=value.dtype, device="cpu")


class OnMeta(TorchFunctionMode):
    """A value that is read back from the device is 1."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        device = kwargs.get("device")
        if _is_device(device, "cuda") or isinstance(device, int):
            kwargs["device"] = _META
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        if name == "to":
            args = [_META if _is_device(each, "cuda") else each for each in args]
            if any(_is_device(each, "cpu") for each in (*args, device)):
                args[0] = _read_back(args[0])
        elif name in _READS or (name == "copy_" and not args[0].is_meta):
            args = [_read_back(each) for each in args]
        elif name == "unique" and _is_meta(args[0]):
            return args[0].new_empty(1)
        elif name == "isnan" and _is_meta(args[0]):  # how vLLM looks for a scale that was never loaded
            return torch.tensor(False, device="cpu")
        elif name in ("cuda", "get_cuda_view_from_cpu_tensor"):
            return args[0].to(_META)
        elif name == "pin_memory":
            return args[0]
        elif name == "is_pinned" or (func == torch.Tensor.is_cuda.__get__ and args[0].is_meta):
            return True
        return func(*args, **kwargs)


def _deep_gemm_scales(
    sf: torch.Tensor, mn: int, k: int, recipe: tuple[int, ...], *_: Any, disable_ue8m0_cast: bool, **__: Any
) -> torch.Tensor:
    """DeepGEMM gives no shape for this kernel. On Blackwell it packs a byte for each row and group."""
    if disable_ue8m0_cast or torch.cuda.get_device_capability() < (10, 0):
        return sf
    return sf.new_empty((*sf.shape[:-2], mn, -(-k // (4 * recipe[-1]))), dtype=torch.int32)


def skip_kernels() -> None:
    """A kernel that only fills its arguments has nothing to do. vLLM gives the shapes of most others."""
    torch.compiler.set_stance("force_eager")
    fx_config.meta_nonzero_assume_all_nonzero = True  # as every value is 1
    JITFunction.run = Autotuner.run = lambda *_, **__: None
    deep_gemm._lazy_init()
    deep_gemm._transform_sf_into_required_layout_impl = _deep_gemm_scales
    for schema in torch._C._jit_get_all_schemas():
        name = ".".join(filter(None, (schema.name, schema.overload_name)))
        is_filler = schema.name.partition("::")[0] in _KERNEL_LIBRARIES and not schema.returns
        if is_filler and not torch._C._dispatch_has_kernel_for_dispatch_key(name, "Meta"):
            torch.library.impl(name, "Meta", lambda *_, **__: None)
