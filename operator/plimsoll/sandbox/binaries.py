"""The real programs that the sandbox runs: from PATH, else installed once from conda-forge."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from plimsoll.sandbox.errors import SandboxError
from plimsoll.vllm.router import ROUTER_VERSION

_INSTALLERS = ("micromamba", "mamba", "conda")
_INSTALL_TIMEOUT_SECONDS = 1800


@dataclass(frozen=True, slots=True)
class _Bundle:
    """Packages installed together. Change `folder` with the packages, so that old installs are not reused."""

    folder: str
    packages: tuple[str, ...]
    programs: tuple[str, ...]
    for_make_test: bool = True


_BUNDLES = (
    _Bundle(
        "kubernetes-1.34",
        ("etcd>=3.4.13", "kubernetes-server=1.34", "kubernetes-client=1.34"),
        ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"),
    ),
    _Bundle("bubblewrap-0", ("bubblewrap>=0.8",), ("bwrap",)),
    _Bundle("nginx-1.31", ("nginx=1.31",), ("nginx",)),
    _Bundle("helm-4", ("kubernetes-helm=4",), ("helm",)),
    _Bundle("prometheus-2", ("prometheus>=2.34",), ("prometheus",)),
    _Bundle("actionlint-1", ("actionlint>=1.7,<2",), ("actionlint",)),
    _Bundle("kustomize-5", ("kustomize=5",), ("kustomize",)),
    # buildah does not start without netavark, even on the host's network, and its package does not say so.
    _Bundle("buildah-1", ("buildah=1", "netavark", "runc=1"), ("buildah", "runc"), for_make_test=False),
)


def cache_folder() -> Path:
    """Where installed programs are kept. Deleting it is safe while no sandbox runs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plimsoll"


def find_binary(program: str) -> Path:
    """The path of `program`, installing it first if it is neither on PATH nor in the cache."""
    if on_path := shutil.which(program):
        return Path(on_path).absolute()
    bundle = next(bundle for bundle in _BUNDLES if program in bundle.programs)
    prefix = cache_folder() / bundle.folder
    if not (prefix / ".installed").exists():
        installer = _find_installer(program)
        _once(prefix, lambda: _install(installer, bundle, prefix))
    path = prefix / "bin" / program
    if not path.exists():
        raise SandboxError(f"{path} is missing: delete {prefix} to install it again")
    return path


def find_router() -> Path:
    """The pinned vllm-router, installed from PyPI into an environment of its own if need be."""
    prefix = cache_folder() / f"vllm-router-{ROUTER_VERSION}"
    _once(prefix, lambda: _install_router(prefix))
    return prefix / "bin" / "vllm-router"


def _once(prefix: Path, install: Callable[[], None]) -> None:
    if (finished := prefix / ".installed").exists():
        return
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        lock = (prefix.parent / "install.lock").open("w")
    except OSError as error:
        raise SandboxError(
            f"cannot write to {prefix.parent} ({error.strerror}): set XDG_CACHE_HOME to a writable folder"
        ) from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():  # another caller may have installed it while we waited
            install()
            finished.touch()


def _install_router(prefix: Path) -> None:
    package = f"vllm-router=={ROUTER_VERSION}"
    print(f"Installing {package} from PyPI into {prefix} (once)...", file=sys.stderr, flush=True)
    pip = [str(prefix / "bin" / "python"), "-I", "-m", "pip", "install", "--only-binary=:all:", package]
    for command in ([sys.executable, "-m", "venv", "--clear", str(prefix)], pip):
        try:
            subprocess.run(
                command, capture_output=True, text=True, timeout=_INSTALL_TIMEOUT_SECONDS, check=True
            )
        except subprocess.TimeoutExpired:
            raise SandboxError(f"installing {package} timed out: check that PyPI is reachable") from None
        except subprocess.CalledProcessError as error:
            raise SandboxError(f"could not install {package} from PyPI:\n{error.stderr[-1000:]}") from None


def _find_installer(program: str) -> str:
    # Shell integration often makes these functions, and leaves the program's path in a variable.
    for name in (*_INSTALLERS, os.environ.get("MAMBA_EXE"), os.environ.get("CONDA_EXE")):
        if name and (path := shutil.which(name)):
            return path
    raise SandboxError(f"{program} is not on PATH: install micromamba, mamba or conda, and we will fetch it")


def _install(installer: str, bundle: _Bundle, prefix: Path) -> None:
    packages = " ".join(bundle.packages)
    print(f"Installing {packages} from conda-forge into {prefix} (once)...", file=sys.stderr, flush=True)
    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge", *bundle.packages]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_INSTALL_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SandboxError(f"installing {packages} timed out: check that conda-forge is reachable") from None
    if done.returncode != 0:
        tail = "\n".join(done.stdout.strip().splitlines()[-10:])
        raise SandboxError(
            f"{Path(installer).name} could not install {packages} from conda-forge; fix that, or put "
            f"{', '.join(bundle.programs)} on PATH:\n{tail}"
        )


if __name__ == "__main__":
    # `make test` runs this first, so that a missing installer is one line and not every test's error.
    try:
        for _bundle in _BUNDLES:
            for _program in _bundle.programs if _bundle.for_make_test else ():
                find_binary(_program)
        find_router()
    except SandboxError as _error:
        sys.exit(f"error: {_error}")
