"""A CUDA driver that finds no device, so that vLLM's compiled extensions load and say what they support."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

# Those that the extensions link against.
_FUNCTIONS = (
    *("cuCtxGetCurrent", "cuCtxSetCurrent", "cuDeviceGetAttribute", "cuDevicePrimaryCtxRetain"),
    *("cuDriverGetVersion", "cuGetErrorString", "cuGetProcAddress_v2", "cuInit", "cuMemAddressFree"),
    *("cuMemAddressReserve", "cuMemCreate", "cuMemGetAllocationGranularity", "cuMemMap", "cuMemRelease"),
    *("cuMemSetAccess", "cuMemUnmap", "cuPointerGetAttribute", "cuTensorMapEncodeTiled"),
)
_CUDA_ERROR_NO_DEVICE = 100


def load_empty_driver() -> None:
    """Call it before PyTorch is imported. It also hides a real driver."""
    source = "".join(f"int {name}() {{ return {_CUDA_ERROR_NO_DEVICE}; }}\n" for name in _FUNCTIONS)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libcuda.so.1")
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-xc", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
