"""Builds the Dockerfile with buildah, on a Debian root from debootstrap, so that no registry is needed."""

import ast
import fcntl
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from plimsoll.sandbox.binaries import cache_folder, find_binary
from tests.cluster.harness import REPOSITORY

# Its Python is 3.11, like the default base image's. Change the name with the options.
BASE_ARCHIVE = "debian-bookworm-python3.tar"
DEBOOTSTRAP = ("--variant=minbase", "--include=python3,python3-venv,ca-certificates", "bookworm")


@dataclass(frozen=True)
class Image:
    """An image's files, and its settings: User, Env, Entrypoint and Cmd."""

    root: Path
    config: dict


def output_of(*command, environment=None):
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1200
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout.strip()


def base_archive():
    """The base root as a tar file, made once. An archive has no device files for `rm -r` to meet."""
    archive = cache_folder() / BASE_ARCHIVE
    archive.parent.mkdir(parents=True, exist_ok=True)
    with archive.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            debootstrap = shutil.which("debootstrap")
            assert debootstrap, "debootstrap is not on PATH: `apt-get install debootstrap`"
            partial = archive.with_suffix(".partial")
            with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
                root = Path(folder, "root")
                # It mounts /proc and /sys in the root. Those mounts end with this namespace, however it ends.
                output_of("unshare", "--mount", debootstrap, *DEBOOTSTRAP, root)
                unneeded = ("--exclude=./var/cache/apt/*", "--exclude=./var/lib/apt/lists/*")
                output_of("tar", "--create", f"--file={partial}", *unneeded, f"--directory={root}", ".")
            partial.rename(archive)
    return archive


def pip_mounts(folder):
    """Options that lend the build this machine's package index and authorities, and keep them out of it."""
    listed = output_of(sys.executable, "-m", "pip", "config", "list").splitlines()
    found = {name: ast.literal_eval(value) for name, _, value in (line.partition("=") for line in listed)}
    settings = {}
    for name in ("index-url", "trusted-host", "proxy", "cert", "timeout"):
        for section in ("global", "install", ":env:"):  # the later wins, as in pip
            if value := found.get(f"{section}.{name}"):
                settings[name] = " ".join(value.split())
    mounts = []
    if "cert" in settings:
        mounts.append(f"--volume={Path(settings['cert']).resolve()}:/run/pip-authorities:ro")
        settings["cert"] = "/run/pip-authorities"
    file = folder / "pip.conf"
    file.write_text("[global]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items()))
    return [*mounts, f"--volume={file}:/etc/pip.conf:ro"]


def present_limits():
    """Options that keep the build within our own limits. By default buildah asks for higher ones."""
    limits = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
    return ["--ulimit={}={}:{}".format(name, *resource.getrlimit(kind)) for name, kind in limits.items()]


@contextmanager
def built_image():
    """Builds into a store of its own, which goes with the image."""
    assert os.geteuid() == 0, "building and running the image needs root, for debootstrap, buildah and runc"
    archive = base_archive()
    with tempfile.TemporaryDirectory(prefix="plimsoll-image-") as name:
        folder = Path(name)
        policy = folder / "policy.json"
        policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))  # nothing is pulled
        unsigned = f"--signature-policy={policy}"
        # vfs copies and mounts nothing, so it works on any file system and leaves nothing behind.
        store = (f"--root={folder}/store", f"--runroot={folder}/run", "--storage-driver=vfs")
        program = find_binary("buildah")
        # conda-forge's buildah does not look for netavark in its own prefix.
        environment = {
            "CONTAINERS_HELPER_BINARY_DIR": str(program.parents[1] / "lib" / "podman"),
            **os.environ,
        }

        def buildah(*arguments):
            return output_of(program, *store, *arguments, environment=environment)

        base = buildah("from", unsigned, "scratch")
        buildah("add", base, archive, "/")
        buildah("config", "--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", base)
        buildah("commit", unsigned, "--rm", base, "localhost/base")
        options = ["--pull=never", "--isolation=chroot", "--build-arg=BASE_IMAGE=localhost/base"]
        options += [*present_limits(), *pip_mounts(folder)]
        buildah("build", unsigned, *options, "--tag=localhost/operator", REPOSITORY)
        config = json.loads(buildah("inspect", "--type=image", "localhost/operator"))["OCIv1"]["config"]
        container = buildah("from", unsigned, "--pull=never", "localhost/operator")
        yield Image(Path(buildah("mount", container)), config)
