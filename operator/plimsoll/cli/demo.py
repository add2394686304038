"""`plimsoll demo`: the whole path once, from `kubectl apply` to headroom, on simulated GPUs."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plimsoll.cli.options import DEFAULT_NODES, RealVllm
from plimsoll.errors import PlimsollError

if TYPE_CHECKING:
    from plimsoll.sandbox.cluster import Sandbox

_WAIT_SECONDS, _REAL_WAIT_SECONDS = 120, 1200


def demo(
    manifests: Annotated[Path, typer.Argument(exists=True, help="A manifest, or a folder of them.")] = Path(
        "examples"
    ),
    vllm: RealVllm = None,
) -> None:
    """Start the sandbox, apply manifests with kubectl, show where each model went, and stop."""
    from plimsoll.reports.demo import placement
    from plimsoll.reports.formats.output import print_report
    from plimsoll.reports.formats.text.render import print_blocks
    from plimsoll.reports.model import Gap, Note, Strong
    from plimsoll.reports.status import status_report
    from plimsoll.sandbox.cluster import Sandbox
    from plimsoll.sandbox.demo import ask_questions, is_serving, wait_until_settled
    from plimsoll.sandbox.session import parse_nodes, start_operator, starting_message, stopping_on_signals
    from plimsoll.status.summary import summarize

    started = time.monotonic()
    print_blocks(Note(starting_message(vllm)))
    with stopping_on_signals(), Sandbox(vllm=vllm) as cluster:
        cluster.add_nodes(parse_nodes(list(DEFAULT_NODES)))
        operator = start_operator(cluster)
        _kubectl(cluster, "get", "nodes", "-L", "nvidia.com/gpu.product,nvidia.com/gpu.count")
        _kubectl(cluster, "apply", "-f", str(manifests))
        if vllm:
            waiting = "Waiting for vLLM to download and load the model, which takes a minute or two..."
            print_blocks(Gap(), Note(waiting))
        resources = wait_until_settled(cluster, operator, _REAL_WAIT_SECONDS if vllm else _WAIT_SECONDS)
        pods = cluster.api.list("pods")
        answers = [ask_questions(each, pods) if vllm and is_serving(each) else None for each in resources]
        resources = cluster.api.list("inferencedeployments") if vllm else resources
        if not resources:
            raise PlimsollError(f"{manifests} holds no InferenceDeployment: name a file or folder that does")
        print_blocks(Gap(), Note(Strong("The fleet, as `plimsoll status` shows it")))
        print_report(status_report(summarize(resources, cluster.api.list("gpupools"))))
        placements = (placement(each, pods, answer) for each, answer in zip(resources, answers, strict=True))
        typer.echo()
        print_blocks(*placements)
    caveat = (
        "The readings were vLLM's own, but it ran on a CPU: they say nothing of a GPU's speed."
        if vllm
        else "The GPUs were simulated, so the headroom above shows that the metrics flow, and is not a "
        "measurement."
    )
    target = "sandbox-vllm" if vllm else "sandbox"
    stopped = f"Stopped after {time.monotonic() - started:.0f} s. {caveat}"
    print_blocks(Gap(), Note(stopped), Note(f"`make {target}` leaves the same cluster running."))
    if not all(map(is_serving, resources)):
        raise typer.Exit(1)


def _kubectl(cluster: "Sandbox", *arguments: str) -> None:
    from plimsoll.reports.formats.text.render import print_blocks
    from plimsoll.reports.model import Gap, Note, Strong

    print_blocks(Gap(), Note(Strong(f"$ kubectl {' '.join(arguments)}")))
    done = cluster.kubectl(*arguments)
    typer.echo(done.stdout, nl=False)
    if done.returncode != 0:
        raise PlimsollError(f"kubectl failed: {done.stderr.strip()}")
