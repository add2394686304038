"""`plimsoll plan`."""

from typing import Annotated, Literal

import typer

from plimsoll.api.names import DEFAULT_MAX_GPUS
from plimsoll.cli.options import AllowPrivileged, Context, Files, MaxGpus, Namespace, Recursive, VllmImage
from plimsoll.errors import PlimsollError


def plan(
    files: Files,
    recursive: Recursive = False,
    output: Annotated[
        Literal["text", "json", "markdown"], typer.Option("--output", "-o", help="How to print it.")
    ] = "text",
    detail: Annotated[
        bool, typer.Option("--detail", help="With several deployments, show each plan in full too.")
    ] = False,
    base: Annotated[
        list[str] | None,
        typer.Option(
            "--base",
            metavar="FILE|DIR|-",
            help="Take these manifests as running, and show what -f changes. May be given several times.",
        ),
    ] = None,
    cluster: Annotated[
        bool,
        typer.Option("--cluster", help="Plan against the live cluster, and show what applying would change."),
    ] = False,
    max_monthly_cost: Annotated[
        str | None,
        typer.Option(
            "--max-monthly-cost",
            metavar="AMOUNT",
            help="Exit with 1 if a month costs more, such as 5000 or 5k. New nodes count at their full "
            "price.",
        ),
    ] = None,
    traffic_factor: Annotated[
        str | None,
        typer.Option(
            "--traffic-factor",
            metavar="N",
            help="Plan for N times the load, and say what runs out first and how many nodes to reserve.",
        ),
    ] = None,
    context: Context = None,
    namespace: Namespace = "default",
    vllm_image: VllmImage = None,
    allow_privileged: AllowPrivileged = False,
    max_gpus: MaxGpus = DEFAULT_MAX_GPUS,
) -> None:
    """Show where each InferenceDeployment would run, and why. Exits with 1 if one cannot be placed."""
    from plimsoll.preview.cost_limit import CostLimit, parse_amount
    from plimsoll.preview.files import policy_of
    from plimsoll.preview.plan_files import plan_files
    from plimsoll.preview.scaled_traffic import parse_factor
    from plimsoll.reports.formats.output import print_report
    from plimsoll.reports.plan import bad_input_report, plan_report

    try:
        amount = None if max_monthly_cost is None else parse_amount(max_monthly_cost)
        factor = None if traffic_factor is None else parse_factor(traffic_factor)
        policy = policy_of(vllm_image, allow_privileged=allow_privileged, max_gpus=max_gpus)
        if base and cluster:
            raise PlimsollError(
                "--base and --cluster both say what runs now: use --base for earlier files, "
                "or --cluster for the live cluster"
            )
        plans, growth = plan_files(
            files,
            namespace,
            policy,
            recursive=recursive,
            base=base,
            cluster=cluster,
            context=context,
            factor=factor,
        )
    except PlimsollError as error:
        if output == "markdown":
            print_report(bad_input_report(str(error)), output)
        raise
    limit = None if amount is None else CostLimit(amount, plans)
    print_report(plan_report(plans, limit, growth, detail=detail), output)
    if limit and limit.is_exceeded:
        if output != "text":  # which is usually redirected, and a failed build's log should say why
            typer.echo(limit.message, err=True)
        raise typer.Exit(1)
    raise typer.Exit(plans.exit_code)
