"""The sandbox at a terminal: the nodes that were asked for, what it says, and how it stops."""

import re
import shlex
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from plimsoll.errors import PlimsollError
from plimsoll.sandbox.cluster import OperatorProcess, Sandbox
from plimsoll.sandbox.nodes import MigStrategy, machine_for, simulated_node
from plimsoll.sizing.hardware.gpus import find_gpu

_MOST_NODES = 1000
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def starting_message(vllm: Path | None) -> str:
    """Says what is real."""
    if vllm:
        return (
            "Starting the sandbox. The control plane is real, and so is vLLM, on this machine's CPU. "
            "The GPUs, kubelets and dcgm-exporter are simulated."
        )
    return (
        "Starting the sandbox. The control plane is real. "
        "The GPUs, kubelets, vLLM and dcgm-exporter are simulated."
    )


def parse_nodes(groups: list[str]) -> list[dict[str, Any]]:
    """Nodes from `GPU=COUNT[xGPUS][,PROFILE=SLICES...][,single][,dra]`, such as `h100=1x1,1g.10gb=7`."""

    nodes: list[dict[str, Any]] = []
    seen = set()
    for group in groups:
        match = re.fullmatch(
            r"([^=]+)=(\d{1,9})(?:x([1248]))?(?:((?:,[\w.]+=\d{1,2})+)(,single)?)?(,dra)?", group
        )
        if not match:
            raise PlimsollError(
                f"--nodes {group}: write GPU=COUNT, such as h100=2, l4=3x1 for 1, 2, 4 or 8 GPUs a node, "
                "h100=1x1,1g.10gb=7 for MIG slices, or h100=2,dra for ResourceSlices"
            )
        gpu, count, gpus = find_gpu(match[1]), int(match[2]), int(match[3] or 8)
        slices = {profile: int(number) for profile, number in re.findall(r",([^=]+)=(\d+)", match[4] or "")}
        strategy: MigStrategy = "single" if match[5] else "mixed"
        pool = machine_for(gpu).pool + ("-mig" if slices else "-dra" if match[6] else "")
        if pool in seen:
            raise PlimsollError(
                f"--nodes names {gpu.name} twice: give each GPU once whole, with slices or with dra"
            )
        if len(nodes) + count > _MOST_NODES:
            raise PlimsollError(f"--nodes asks for too many: the sandbox simulates at most {_MOST_NODES}")
        seen.add(pool)
        nodes += (
            simulated_node(
                gpu.name, index, gpus=gpus, pool=pool, mig=slices, mig_strategy=strategy, dra=bool(match[6])
            )
            for index in range(count)
        )
    return nodes


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """SIGINT, SIGTERM and SIGHUP each raise KeyboardInterrupt, once, so that clean-up is not interrupted."""

    def interrupt(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    earlier = {number: signal.signal(number, interrupt) for number in _STOP_SIGNALS}
    if earlier[signal.SIGHUP] == signal.SIG_IGN:  # under nohup
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def start_operator(cluster: Sandbox, metrics_port: int | None = None) -> OperatorProcess:
    """Start the operator with a short scrape interval, since simulated readings change at once."""
    operator = cluster.operator(
        ["run", "--scrape-interval=2s", "--waker-image=plimsoll-operator"], metrics_port=metrics_port
    )
    operator.start()
    return operator


def watch(cluster: Sandbox, operator: OperatorProcess | None) -> NoReturn:
    """Until a signal comes, or one of the sandbox's processes ends."""
    watched = [*cluster.control_plane.parts.values(), cluster.kubelet]
    watched += [operator.process] if operator else []
    while True:
        time.sleep(0.5)
        for process in watched:
            process.check()


def instructions(
    cluster: Sandbox, node_count: int, operator: OperatorProcess | None, *, is_real: bool
) -> str:
    """What to try in another terminal."""
    lines = [
        "LeaderWorkerSet is installed, with a stand-in for its controller.",
        f"Ready, with {node_count} simulated GPU nodes. In another terminal:",
        "",
        f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}",
    ]
    if not shutil.which("kubectl"):
        lines.append(f'export PATH="$PATH":{shlex.quote(str(cluster.kubectl_path.parent))}')
    lines += ["", "kubectl get nodes -L nvidia.com/gpu.product"]
    if not operator:
        lines.append("plimsoll run")
    lines += [f"kubectl apply -f examples/{'cpu/' * is_real}", "kubectl get infd,pods -o wide"]
    if not is_real:
        lines.append("kubectl annotate infd --all --overwrite sandbox.plimsoll.dev/load-factor=3")
    if operator:
        lines += [f"curl -s {operator.url}/metrics | grep ^plimsoll_", f"tail -f {operator.process.log_path}"]
    return "\n".join([*lines, "", "Ctrl-C stops it and removes everything."])
