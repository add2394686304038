"""`plimsoll explain`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from plimsoll.api.names import DEFAULT_MAX_GPUS
from plimsoll.cli.options import AllowPrivileged, Context, MaxGpus, Recursive, VllmImage
from plimsoll.errors import PlimsollError

if TYPE_CHECKING:
    from plimsoll.sizing.architecture.model import ModelShape


def explain(
    name: Annotated[
        str | None, typer.Argument(help="The InferenceDeployment. With -f, the default is all in the files.")
    ] = None,
    files: Annotated[
        list[str] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE|DIR|-",
            help="Explain these manifests, not what runs. May be given several times.",
        ),
    ] = None,
    recursive: Recursive = False,
    output: Annotated[
        Literal["text", "json", "html"], typer.Option("--output", "-o", help="How to print it.")
    ] = "text",
    cluster: Annotated[
        bool, typer.Option("--cluster", help="With -f, plan the files against the live cluster.")
    ] = False,
    context: Context = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            help="Default: the kubeconfig context's. With -f, the namespace for objects without one.",
        ),
    ] = None,
    api_price: Annotated[
        float | None,
        typer.Option(
            "--api-price",
            metavar="DOLLARS",
            help="Compare with a managed API at this price per million output tokens "
            "(input tokens, for a model that writes none).",
        ),
    ] = None,
    api_input_price: Annotated[
        float | None,
        typer.Option(
            "--api-input-price",
            metavar="DOLLARS",
            help="The API's price per million input tokens. Default: they are free.",
        ),
    ] = None,
    fixed_monthly_cost: Annotated[
        float | None,
        typer.Option(
            "--fixed-monthly-cost",
            metavar="DOLLARS",
            help="What self-hosting costs besides GPUs, such as people and the control plane.",
        ),
    ] = None,
    vllm_image: VllmImage = None,
    allow_privileged: AllowPrivileged = False,
    max_gpus: MaxGpus = DEFAULT_MAX_GPUS,
) -> None:
    """Explain one plan: memory, bottleneck, alternatives, savings. Exits with 1 if it cannot be placed."""
    from plimsoll.explanation.assemble import Market
    from plimsoll.explanation.break_even import ApiPrices
    from plimsoll.preview.files import read_inputs
    from plimsoll.reports.explain.report import explain_report
    from plimsoll.reports.formats.output import print_report

    if api_price is None and (api_input_price, fixed_monthly_cost) != (None, None):
        raise PlimsollError(
            "--api-input-price and --fixed-monthly-cost are for the comparison with a managed API: "
            "give --api-price too"
        )
    prices = None if api_price is None else ApiPrices(api_price, api_input_price, fixed_monthly_cost or 0.0)
    market = Market(_checkpoints_named_after, prices)
    inventory, policy = read_inputs(
        files or [],
        namespace or "default",
        vllm_image,
        allow_privileged=allow_privileged,
        max_gpus=max_gpus,
        recursive=recursive,
    )
    if files:
        from plimsoll.preview.explain_files import explain_files

        found = explain_files(
            inventory, policy, name, namespace, cluster=cluster, context=context, market=market
        )
    elif name:
        from plimsoll.preview.explain_cluster import explain_live

        found = explain_live(name, namespace, policy, context, market)
    else:
        raise PlimsollError(
            "nothing to explain: name an InferenceDeployment in the cluster, or a file with -f"
        )
    print_report(explain_report(found), output)
    raise typer.Exit(int(not all(each.placed for each in found.deployments)))


def _checkpoints_named_after(model_id: str) -> "dict[str, ModelShape]":
    """A quantized checkpoint has its model's name and a suffix, under any owner."""
    from plimsoll.models import catalogue

    stem = f"{model_id.rpartition('/')[2].lower()}-"
    named = (each for each in catalogue.model_ids() if each.rpartition("/")[2].lower().startswith(stem))
    return {each: shape for each in named if (shape := catalogue.lookup(each))}
