"""Builds a vLLM that runs on an x86 CPU from its makers' PyPI packages, and prints the path of its `vllm`.

    python tools/build_vllm.py

The first run needs g++ 12 or later and 10 GB under $XDG_CACHE_HOME/plimsoll; later runs answer at once.
Prefer the makers' own CPU build where you can reach it. PyPI's wheel has no CPU kernels, so they are compiled
from the source package, less oneDNN, which its build fetches from the internet. The server, scheduler,
metrics and flags are as released.
"""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from plimsoll.sandbox.binaries import cache_folder

_REQUIREMENTS = Path(__file__).with_name("vllm-requirements.txt")
_VERSION = re.findall(r"^vllm==(.+)$", _REQUIREMENTS.read_text(), re.MULTILINE)[0]
_SOURCE_SHA256 = "758a8282ddf63ef398bed8a94f4721f7030c97b87a9224ff3fae7039d83a538a"
_INSTALLERS = ("uv==0.13.15", "unearth==0.19.0")  # pip cannot fetch a source package without building it

_COMPILER_FLAGS = (
    *("-std=gnu++20", "-O1", "-fPIC", "-fopenmp", "-mavx2", "-mf16c", "-w"),
    *("-DVLLM_CPU_EXTENSION", "-DVLLM_NUMA_DISABLED", "-DVLLM_STANDALONE_CPU_MRV2"),
    "-DTORCH_EXTENSION_NAME=_C_AVX2",
)
# (pattern, replacement). Each must match exactly once.
_WITHOUT_ONEDNN = ((r"#if[^#]*?// Helper function to release oneDNN handlers.*?#endif", ""),)
_PLATFORM_EDITS = (
    # PyPI has no triton-cpu, so x86 takes the model runner that other processors do.
    (r"cls.get_cpu_architecture\(\) == CpuArchEnum.X86 and not HAS_TRITON", "False"),
    (r"not HAS_TRITON and cls.get_cpu_architecture\(\) != CpuArchEnum.X86", "not HAS_TRITON"),
    # Only the AVX2 kernels are built.
    (r"if torch.cpu._is_avx512_supported\(\)(?=:\s+if torch.cpu._is_avx512_bf16)", "if False"),
)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"error: {Path(command[0]).name} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def _edit(path: Path, edits: tuple[tuple[str, str], ...]) -> None:
    text = path.read_text()
    for pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, text, flags=re.DOTALL)
        if count != 1:
            sys.exit(f"error: {path} has {count} matches of {pattern}: mend this script for vLLM {_VERSION}")
    path.unlink()  # it may be a hard link into uv's cache
    path.write_text(text)


def _install(prefix: Path, work: Path) -> Path:
    """The wheels go into `prefix`. Returns the unpacked source package."""
    tools = work / "installers" / "bin"
    _say(f"[1/4] Installing vLLM {_VERSION} and PyTorch (4 GB to download)")
    _run(sys.executable, "-m", "venv", tools.parent)
    _run(tools / "pip", "install", *_INSTALLERS)
    _run(tools / "uv", "venv", "--python", sys.executable, prefix)
    # The pods see this folder read-only, and start three times faster with the bytecode there.
    _run(tools / "uv", "pip", "install", "--compile-bytecode", "--python", prefix, "-r", _REQUIREMENTS)
    _say("[2/4] Fetching vLLM's source package")
    _run(tools / "unearth", "--no-binary", "--download", work, f"vllm=={_VERSION}")
    archive = work / f"vllm-{_VERSION}.tar.gz"
    if hashlib.sha256(archive.read_bytes()).hexdigest() != _SOURCE_SHA256:
        sys.exit(f"error: {archive.name} is not the file that this script pins: check your package index")
    with tarfile.open(archive) as opened:
        opened.extractall(work, filter="data")
    return work / f"vllm-{_VERSION}"


def _kernel_sources(source: Path) -> list[Path]:
    cmake = (source / "cmake" / "cpu_extension.cmake").read_text()
    listed = re.findall(r'"(\S+)"', re.findall(r"set\(VLLM_EXT_SRC_AVX2([^)]*)\)", cmake)[0])
    standalone_runner = ["csrc/cpu/block_table.cpp", "csrc/cpu/input_batch.cpp"]
    return [source / name for name in (*listed, *standalone_runner) if "dnnl" not in name]


def _compile(prefix: Path, source: Path) -> None:
    python = prefix / "bin" / "python"
    query = "import sysconfig; print(sysconfig.get_path('purelib'), sysconfig.get_path('include'), sep='\\n')"
    packages, headers = map(Path, _run(python, "-c", query).splitlines())
    torch, kernels = packages / "torch", source / "csrc" / "cpu"
    _run(python, "generate_cpu_attn_dispatch.py", cwd=kernels)
    _edit(kernels / "torch_bindings.cpp", _WITHOUT_ONEDNN)
    includes = (kernels.parent, headers, torch / "include", torch / "include/torch/csrc/api/include")

    def compiled(path: Path) -> Path:
        output = path.with_suffix(".o")
        _run("g++", *_COMPILER_FLAGS, *(f"-I{each}" for each in includes), "-c", path, "-o", output)
        return output

    sources, objects = _kernel_sources(source), []
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:  # each takes up to 3 GB
        for output in pool.map(compiled, sources):
            objects.append(output)
            _say(f"[3/4] Compiled {len(objects)} of {len(sources)} CPU kernels")
    libraries = (f"-L{torch / 'lib'}", "-ltorch", "-ltorch_cpu", "-lc10", "-Wl,-rpath,$ORIGIN/../torch/lib")
    _run("g++", "-shared", "-fopenmp", *objects, *libraries, "-o", packages / "vllm" / "_C_AVX2.abi3.so")
    _edit(packages / "vllm" / "platforms" / "cpu.py", _PLATFORM_EDITS)
    _say("[4/4] Checking that the kernels load")
    check = "import vllm.platforms.cpu as c, torch; c.CpuPlatform.import_kernels(); torch.ops._C.rms_norm"
    _run("env", "VLLM_TARGET_DEVICE=cpu", python, "-c", check)


def main() -> None:
    """Build it unless this recipe has been built already."""
    recipe = repr((_REQUIREMENTS.read_text(), _COMPILER_FLAGS, _WITHOUT_ONEDNN, _PLATFORM_EDITS)).encode()
    prefix = cache_folder() / f"vllm-{_VERSION}"
    stamp, digest = prefix / ".built", hashlib.sha256(recipe).hexdigest()
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "vllm.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != digest:
            if platform.machine() != "x86_64" or not shutil.which("g++"):
                sys.exit(
                    "error: building vLLM needs an x86-64 processor and g++: install g++, or install "
                    "the makers' CPU build and name it with VLLM=/path/to/vllm"
                )
            _say(f"Building vLLM for the CPU into {prefix} (once; about ten minutes on two cores)")
            shutil.rmtree(prefix, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix="plimsoll-vllm-") as work:
                _compile(prefix, _install(prefix, Path(work)))
            stamp.write_text(digest)
    print(prefix / "bin" / "vllm")


if __name__ == "__main__":
    main()
