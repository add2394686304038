"""`plimsoll sandbox`: a local cluster with simulated GPUs, left running."""

from typing import Annotated

import typer

from plimsoll.cli.options import DEFAULT_NODES, RealVllm


def sandbox(
    nodes: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GPU=COUNT",
            help="Simulated nodes of 8 GPUs; l4=3x1 gives three of one, h100=1x1,1g.10gb=7 one GPU in "
            "seven MIG slices, and h100=2,dra two that use DRA. Repeat for each GPU.",
            show_default=" ".join(DEFAULT_NODES),
        ),
    ] = None,
    operator: Annotated[bool, typer.Option(help="Run the operator too.")] = True,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The operator's port.", show_default="a free one")
    ] = None,
    load_seconds: Annotated[float, typer.Option(min=0, help="How long a simulated model loads.")] = 2.0,
    drain_seconds: Annotated[float, typer.Option(min=0, help="How long a simulated pod drains.")] = 1.0,
    vllm: RealVllm = None,
) -> None:
    """Run a real local control plane with simulated GPU nodes, until Ctrl-C."""
    from plimsoll.sandbox.cluster import Sandbox
    from plimsoll.sandbox.session import (
        instructions,
        parse_nodes,
        start_operator,
        starting_message,
        stopping_on_signals,
        watch,
    )

    manifests = parse_nodes(nodes or list(DEFAULT_NODES))
    typer.echo(starting_message(vllm))
    try:
        with (
            stopping_on_signals(),
            Sandbox(load_seconds=load_seconds, drain_seconds=drain_seconds, vllm=vllm) as cluster,
        ):
            cluster.install_leader_worker_set()
            cluster.add_nodes(manifests)
            running = start_operator(cluster, metrics_port) if operator else None
            typer.echo(instructions(cluster, len(manifests), running, is_real=bool(vllm)))
            watch(cluster, running)
    except KeyboardInterrupt:
        typer.echo("\nThe sandbox has stopped, and its files are gone.")
